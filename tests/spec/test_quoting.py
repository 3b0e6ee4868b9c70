"""What YAML takes apart for want of quotes is shown in quotes, and is read once it has them."""

import pytest

from mdpcli.api.loading import load_text
from mdpcli.diagnostics import SpecError
from mdpcli.spec.files import parse


def faults(text):
    try:
        return parse(text, "spec.yaml").document.problems
    except SpecError as error:
        return error.diagnostics


@pytest.mark.parametrize(
    ("around", "unquoted"),
    [
        ("variables: {%s: 0..5}", "stock[i < 3]"),
        ("variables: {day: 0..6, %s: [a, b]}", "on_[r < 4][c < min(n, 5)]"),
        ("variables: {\n  day: 0..6,\n  %s: 0..1}", "up[i < n]"),
        ("then:\n  - {cost: 1, next: {%s: 0}}", "tile[gap]"),
        ("next: {x: %s, y: 1}", "min(stock[0], 3) + 1"),
        ("next: {x: %s}", "-pay[lambda]"),
        ("choose: {n: %s}", "0..most[day]"),
        ("reward: %s", "[1, 5, 2][day]"),
        ("reward: %s  # by day\nnext: {}", "[1, 5, 2][day] * n"),
        ("let: {x: %s, y: 2}", "[1, 5][day]"),
        ("let:\n  p: %s", "[0.9, 0.1] if well else [0.3, 0.7]"),
        ("let:\n  p: %s", "[a[0], a[1]][k]"),
        ("let:\n  p: %s\n  q: 1", "[stock[i] for i in range(3)]"),
        ("let:\n  p: %s", "[2 * i for i in range(3)]"),
        ("let:\n  p: %s", "[x for x in xs]"),
        ("let:\n  p: %s", "[0 for x in xs]"),
        ("let: {p: %s, q: 1}", "[min(i, 2) for i in range(1, 4) if i != 2]"),
        ("let:\n  p: %s", "[x for x in [1, 2]]"),
        ("reward: %s", "sum(stock[i + 1: ])"),
        ("reward: %s\nnext: {}", "sum(stock[a : b]) + 1"),
        ("reward:\n  %s", "sum(stock[1: 3])"),
        ("policy:\n  - do: %s", "order(n=sum(stock[1: 3]))"),
        ("then: [{reward: %s}]", "sum(stock[1: 3])"),
    ],
)
def test_the_hint_is_the_whole_mend(around, unquoted):
    [fault] = faults(around % unquoted)
    line = (around % unquoted).splitlines()[fault.span.line - 1]
    assert line[fault.span.column - 1 : fault.span.end_column - 1] == unquoted
    assert fault.help == f'put it in quotes: "{unquoted}"'
    assert not faults(around % f'"{unquoted}"')


@pytest.mark.parametrize(
    "text",
    ["states: [wait for bus in rain]", "p: [sum(x for x in xs), 2]", 'p: ["a for a in b"]', "x[i < 3]: s[i + 1:]"],
)
def test_what_needs_no_quotes_is_left_alone(text):
    assert not faults(text)


@pytest.mark.parametrize(
    "text", ["chain: [[0.5, 0.5] [1, 0]]", "chain: [[0.5, 0.5][1, 0]]", "a: x[0]: 1", "a: [b, c] d"]
)
def test_other_slips_are_not_blamed_on_quotes(text):
    [fault] = faults(text)
    assert "put it in quotes" not in (fault.help or "")


@pytest.mark.parametrize(
    "rest",
    [
        "  v: [p for x in xs]",
        "  v: 0..1\nlet:\n  w: [p for x in xs]",
        "  v: 0..1\nactions:\n  a:\n    choose:\n      n: [p for x in xs]",
    ],
)
def test_a_comprehension_that_reads_like_a_name_is_found_where_formulas_stand(rest):
    with pytest.raises(SpecError) as refusal:
        load_text(f"params: {{p: 1, xs: [1]}}\nthen: [{{}}]\nvariables:\n{rest}")
    [problem] = refusal.value.diagnostics
    assert "quotes" in problem.help
