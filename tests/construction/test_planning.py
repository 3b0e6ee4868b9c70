"""Plain blocks of several shapes: how they are factored, what is refused, and their values against closed forms."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

import mdpcli
from mdpcli.api.loading import load_text
from mdpcli.construction import building
from mdpcli.construction.tables import collector, tabulation
from mdpcli.diagnostics import SpecError
from tests.conftest import SPECS
from tests.spec.helpers import model_of, only_problem


def entries(model):
    return [len(factor.rows.moves.target) for factor in model.dynamics.factoring.factors]


def is_proven(result, true):
    return (np.abs(result.values - true) <= result.errors + 1e-12 * np.abs(true)).all()


def test_a_post_decision_state_is_found():
    model = model_of("""
variables: {x: 0..999}
actions:
  order:
    choose: {n: "0..min(99, 999 - x)"}
    random: {d: "uniform(0, 49)"}
    cost: n + max(d - x - n, 0)
    next: {x: "max(x - d + n, 0)"}""")
    assert sum(entries(model)) < 2 * model.dynamics.pair_count < model.dynamics.flat_size / 10


def test_separate_products_are_chosen_and_drawn_one_by_one():
    text = """
params: {count: 4}
variables:
  x[i < count]: 0..9
actions:
  order:
    choose:
      n[i < count]: 0..9 - x[i]
    random:
      d[i < count]: poisson(2)
    reward: sum(3 * min(x[i] + n[i], d[i]) - n[i] - x[i] / 4 for i in range(count))
    next:
      x[i]: max(x[i] + n[i] - d[i], 0)
gamma: 0.9"""
    model, one = load_text(text), mdpcli.solve(load_text(text, set={"count": 1}), tolerance=1e-12).values
    assert sum(entries(model)) < model.dynamics.pair_count / 10
    assert is_proven(mdpcli.solve(model), np.sum(list(itertools.product(one, repeat=4)), axis=1))


def test_a_long_sum_of_draws_keeps_a_running_total():
    block = {"random": {"d[i < 30]": "uniform(1, 6)"}, "reward": "x", "next": {"x": "sum(d) == 105"}}
    ways = np.polynomial.polynomial.polypow([0, *[1 / 6] * 6], 30)
    result = mdpcli.solve(load_text(f"horizon: 2\nvariables: {{x: 0..1}}\nthen: [{block}]"))
    assert is_proven(result, ways[105] + np.arange(2))


def test_a_budget_leaves_few_of_many_choices():
    model = model_of("""
variables:
  sick[i < 12]: 0..1
actions:
  act:
    choose:
      treat[i < 12]: 0..1
    when: sum(treat) <= 1
    random:
      stays[i < 12]: bernoulli(0.2 if treat[i] else 0.9 if sick[i] else 0.3 * sick[(i + 1) % 12])
    cost: sum(sick)
    next:
      sick[i]: stays[i]""")
    assert len(model.actions) == 13
    assert sum(entries(model)) < 2 * model.dynamics.pair_count


THINNED = """
variables: {x: 0..20, y: 0..20}
actions:
  go:
    choose: {n: 0..2}
    random: {%s}
    reward: 2 * min(urgent, x) - max(urgent - y, 0) - n
    next: {x: "min(max(x - urgent, 0) + n, 20)", y: x}
"""


@pytest.mark.parametrize("criterion", ["gamma: 0.9", "criterion: average", "horizon: 5"])
def test_a_thinned_count_is_a_count_with_a_smaller_mean(factored, criterion):
    thinned = load_text(THINNED % 'come: poisson(5), urgent: "binomial(come, 0.4)"' + criterion)
    result, true = mdpcli.solve(thinned), mdpcli.solve(load_text(THINNED % "urgent: poisson(2)" + criterion))
    assert (np.abs(result.values - true.values) <= result.errors + true.errors).all()


@pytest.mark.parametrize(("reward", "mean"), [("k", 2), ("(k - 1) ** 2", 3), ("1e25 * (k > 30)", None)])
def test_a_tail_that_is_handed_on_is_bounded_or_refused(reward, mean):
    block = f'{{random: {{d: poisson(5), k: "binomial(d, 0.4)"}}, reward: "{reward}"}}'
    text = f"horizon: 1\nvariables: {{x: 0..1}}\nthen: [{block}]"
    if mean is None:
        only_problem(text, "too-large", "poisson(5)", "no bound was found")
    else:
        assert is_proven(mdpcli.solve(load_text(text)), mean)


@pytest.mark.parametrize("rest", ["gamma: 1\nterminal: x", "gamma: 0.5\nreachable: true"])
def test_a_tail_that_is_handed_on_hides_no_transition(rest):
    text = (
        "variables: {x: 0..1}\nactions: {a: {random: {d: geometric(0.5)}, reward: 1}}\nthen: [{next: {x: d > 400}}]\n"
    )
    with pytest.raises(SpecError, match="cannot all be listed"):
        load_text(text + rest)


@pytest.mark.parametrize(
    ("block", "value"),
    [
        ('{reward: "sqrt(x) + (10**12 * x * x - 10**12 * y * y)"}', 2 * math.sqrt(2)),
        ('{reward: z, next: {z: "(1000 * x - 1000 * y) + sqrt(x) == sqrt(x)"}}', 1),
        ('{reward: "((1000 * x - 1000 * y) + sqrt(x)) * y - y * sqrt(y)"}', 0),
        ('{reward: "2 ** min(floor(10**20 * z / 3), 2)"}', 2),
    ],
)
def test_a_sum_that_is_rounded_is_added_up_as_written(every_factoring, block, value):
    result = mdpcli.solve(load_text(f"gamma: 0.5\nvariables: {{x: 2..2, y: 2..2, z: 0..1}}\nactions: {{a: {block}}}"))
    assert abs(result.values[0] - value) <= result.errors[0] + 1e-15


def test_a_stage_adds_up_what_an_earlier_one_gave():
    stages = [f"{{random: {{d: bernoulli(0.5)}}, reward: x, next: {{{name}: (x + y + d) % 21}}}}" for name in "xy"]
    model = load_text(f"horizon: 1\nvariables: {{x: 0..20, y: 0..20}}\nthen: [{', '.join(stages)}]")
    x, y = np.indices((21, 21)).reshape(2, -1)
    assert is_proven(mdpcli.solve(model), x + ((x + y) % 21 + (x + y + 1) % 21) / 2)


def test_a_fault_is_found_among_many_that_play_never_meets():
    text = """
variables:
  x[i < 8]: 0..1
  y: 0..2
actions: {a: {next: {x: 0}}, b: {next: {x: 0}}}
then:
  - random: {d: bernoulli(0.5)}
    next:
      x[i]: x[i] + d
      y: y + d"""
    only_problem(text, "out-of-range", "y + d", "is 3")


@pytest.mark.parametrize(("reward", "is_wrong"), [("1 / (a - 3 * x) - b", True), ("a / x - b", False)])
def test_a_fault_among_listed_states_counts_if_its_action_is_available(reward, is_wrong):
    text = f"""
reachable: true
variables: {{x: 0..9, y: 0..99999}}
actions:
  wait: {{next: {{x: (x + 1) % 10}}}}
  go:
    choose: {{a: 1..40 + x, b: 0..9}}
    when: b < x
    random: {{d: "uniform(0, 20)"}}
    reward: {reward}
    next: {{x: (b + d) % 10}}"""
    if is_wrong:
        only_problem(text, "bad-number", "1 / (a - 3 * x)", "in state x=1,y=0 under go(a=3,b=0)")
    else:
        assert len(model_of(text).states) == 10


def test_a_fault_in_a_later_factor_shows_its_state_choice_and_draws(factored):
    text = """
variables: {x: 0..3}
actions:
  go:
    choose: {n: 0..1}
    random: {a: "binomial(n, 0.5)", b: "binomial(a + 1, 0.5)"}
    next: {x: "3 + b - 1 if x == 2 else 0"}"""
    only_problem(text, "out-of-range", "3 + b - 1 if x == 2 else 0", "in state x=2 under go(n=1) with a=1, b=2")


@pytest.mark.parametrize(
    ("text", "part", "saying"),
    [
        ('{random: {d: "uniform(1, 900)"}, next: {x: x * y * d % 1000}}', "x * y * d % 1000", "ties together"),
        ("{choose: {n: 1..900}, reward: (x * n + y) % 7}", "(x * n + y) % 7", "ties together x, y, n"),
    ],
)
def test_a_formula_that_ties_too_much_is_refused_before_anything_is_built(monkeypatch, text, part, saying):
    monkeypatch.delattr(tabulation.Tabulation, "table")
    spec = f"variables: {{x: 0..9999, y: 0..999}}\nactions: {{a: {text}}}"
    only_problem(spec, "too-large", part, saying)
    with pytest.raises(SpecError) as refusal:
        model_of(spec)
    assert "reachable: true" in refusal.value.diagnostics[0].help


@pytest.mark.parametrize("search_work", [0, 10**9])
def test_states_are_found_alike_one_by_one_and_by_passes(monkeypatch, search_work):
    monkeypatch.setattr(building, "SEARCH_WORK", search_work)
    model = model_of("""
reachable: true
variables: {x: 0..40, y: 0..6}
start: {x: 1, y: 0}
terminal: x > 34
actions: {go: {choose: {n: 0..1}, random: {d: bernoulli(0.5)}, next: {x: x + 3 + 3 * n, y: (y + 2 * d) % 4}}}""")
    assert list(model.states) == [f"x={x},y={y}" for x in range(1, 41, 3) for y in (0, 2) if (x, y) != (1, 2)]


def test_a_box_too_large_for_a_number_is_searched():
    model = model_of("""
reachable: true
variables:
  cell[i < 70]: 0..2
start: {cell: 0}
terminal: cell[69] == 2
then:
  - cost: 1
    next:
      cell[i]: cell[i - 1] if i else 2""")
    assert len(model.states) == 71
    assert mdpcli.solve(model).start_value == pytest.approx((1 - 0.9**70) / 0.1)


def test_steps_are_tabulated_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr("mdpcli.construction.recipe.WINDOW_ENTRIES", 7)
    block = '{random: {d: "binomial(2, 1 / (step + 2))"}, reward: d * step, next: {x: d}}'
    result = mdpcli.solve(load_text(f"horizon: 9\nvariables: {{x: 0..2}}\nthen: [{block}]"))
    assert is_proven(result, sum(2 * step / (step + 2) for step in range(9)))


def test_a_fault_at_a_late_step_is_found_when_loading():
    text = "horizon: 900\nvariables: {x: 0..2}\nactions: {go: {reward: x / (700 - step)}}"
    only_problem(text, "bad-number", "x / (700 - step)", "in state x=0 at step 700")


def test_merging_results_early_gives_the_same_model(monkeypatch):
    settings = {"life": 3, "most": 4}
    whole = mdpcli.load(SPECS / "perishable.yaml", settings).dynamics.flat
    monkeypatch.setattr(tabulation, "PIECE", 200)
    monkeypatch.setattr(collector, "LOOSE_RESULTS", 0)
    pieced = mdpcli.load(SPECS / "perishable.yaml", settings).dynamics.flat
    for own, same in zip(*((*rows.moves, rows.reward) for rows in (pieced, whole)), strict=True):
        np.testing.assert_allclose(own, same, rtol=1e-12)


def test_a_weekday_that_goes_round_takes_few_backups(factored):
    model = load_text("""
gamma: 0.999
variables: {day: 0..6, x: 0..59, y: 0..59}
then:
  - random: {a: "binomial(59, 0.5)", b: "binomial(59, 0.3)"}
    reward: day + (x > 35) + y
    next: {day: (day + 1) % 7, x: a, y: b}""")
    result, (day, x, y) = mdpcli.solve(model), np.indices((7, 60, 60)).reshape(3, -1)
    week = sum(0.999**later * ((day + later) % 7) for later in range(7)) / (1 - 0.999**7)
    assert is_proven(result, week + (x > 35) + y + 999 * (stats.binom.sf(35, 59, 0.5) + 17.7))
    assert (result.method, result.iterations < 30) == ("accelerated-value-iteration", True)
