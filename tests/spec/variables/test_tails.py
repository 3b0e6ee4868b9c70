"""Draws without end, against closed forms and long sums."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import mdpcli
from mdpcli.api.loading import load_text
from mdpcli.diagnostics import PrecisionError, SpecError
from tests.spec.helpers import only_problem


def once(draws, reward):
    block = f'{{random: {{{draws}}}, reward: "{reward}"}}'
    return load_text(
        f"horizon: 1\nparams: {{pay: [1, 2, 7]}}\nvariables: {{x: 0..2}}\nstart: {{x: 2}}\nthen: [{block}]"
    )


def is_proven(result, true):
    """The true value is itself a double."""
    return abs(result.start_value - true) <= (result.error_bound + 1e-13) * max(abs(true), 1)


@pytest.mark.parametrize(
    ("draws", "reward", "mean"),
    [
        ("k: geometric(0.5)", "1.9 ** k", 10),
        ("k: geometric(0.5)", "(-1.9) ** k", 0.5 / 1.95),
        ("k: geometric(0.5)", "1.94 ** k", 0.5 / 0.03),
        ("k: geometric(0.5)", "(1 + 0.45 * x) ** k", 10),
        ("k: geometric(0.5)", "(x / 2) ** k", 1),
        ("k: geometric(0.5)", "exp(0.6 * k)", 0.5 / (1 - math.exp(0.6) / 2)),
        ("k: geometric(0.5)", "3.5 ** (k // 2)", 6),
        ("k: geometric(0.5)", "k * 1.8 ** k", 45),
        ("k: geometric(0.5)", "k ** 12", 28091567595),
        ("k: geometric(0.5)", "2 ** 100 * (k == 100)", 0.5),
        ("k: geometric(0.5)", "2 ** min(k, 200)", 101),
        ("k: geometric(0.5)", "1.9 ** k if k % 2 else 0", 0.475 / (1 - 0.95**2)),
        ("k: geometric(0.5)", "1 / (k + 1)", math.log(2)),
        ("k: geometric(0.5)", "pay[k % 3]", 15 / 7),
        ("k: geometric(0.5), j: geometric(0.5)", "1.7 ** (k + j)", (0.5 / 0.15) ** 2),
        ("k: geometric(0.5), c: bernoulli(0.25)", "c * 1.9 ** k", 2.5),
        ("k: geometric(1 / (x + 1))", "1.45 ** k", 10),
        ("k: geometric(1)", "5 ** k", 1),
        ("d: poisson(3)", "1e28 * (d > 40)", 1e28 * stats.poisson.sf(40, 3)),
        ("d: poisson(x / 2)", "10 ** d", math.exp(9)),
        ("d: poisson(3)", "1e40 * max(d - 50, 0)", 1e40 * stats.poisson.sf(np.arange(50, 99), 3).sum()),
        ("d: poisson(3)", "log(d + 1) + sqrt(d)", stats.poisson.expect(lambda d: np.log(d + 1) + d**0.5, (3,))),
        ("d: poisson(3), e: poisson(2)", "(d - e) ** 2", 6),
    ],
)
def test_a_reward_that_grows_has_its_mean(draws, reward, mean):
    result = mdpcli.solve(once(draws, reward), relative=True)
    assert is_proven(result, mean)
    assert result.start_value == pytest.approx(mean, rel=1e-8)


@pytest.mark.parametrize(
    ("draws", "reward"),
    [
        ("k: geometric(0.5)", "2 ** k"),
        ("k: geometric(0.5)", "(-2) ** k"),
        ("k: geometric(0.5)", "1e-30 * 3 ** k"),
        ("k: geometric(0.5)", "1.5 ** k * 1.5 ** k"),
        ("k: geometric(0.5)", "2 ** k if k > 300 else 0"),
        ("k: geometric(0.5)", "1 / (k - 100)"),
        ("k: geometric(x / 4 + 0.4)", "1.7 ** k"),
        ("d: poisson(0.1)", "exp(d * d / 1000)"),
        ("d: poisson(1)", "d ** d"),
    ],
)
def test_a_reward_without_a_mean_is_refused(draws, reward):
    with pytest.raises(SpecError) as refusal:
        once(draws, reward)
    assert "min(" in refusal.value.diagnostics[0].help


def overflowing(rest, failed="d > 25", draw="poisson(3)"):
    return load_text(f"""
variables: {{failed: 0..2}}
terminal: failed > 0
then: [{{random: {{d: {draw}}}, reward: "{rest}", next: {{failed: "{failed}"}}}}]
gamma: 1""")


@pytest.mark.parametrize("cap", [25, 60, 400])
def test_what_is_rare_happens_in_the_end(cap):
    assert mdpcli.solve(overflowing(f"d > {cap}", f"d > {cap}")).start_value == pytest.approx(1, abs=1e-6)


def test_the_wait_for_what_is_rare():
    assert is_proven(mdpcli.solve(overflowing(1), relative=True), 1 / stats.poisson.sf(25, 3))


def test_a_fair_game_stays_fair_however_long_it_lasts():
    assert mdpcli.solve(overflowing("d - 3")).start_value == pytest.approx(0, abs=1e-6)


def test_events_too_rare_for_a_double_keep_their_odds():
    weights = [Fraction(3**d, math.factorial(d)) for d in range(301, 360)]
    model = overflowing("d > 301", "(d > 300) + (d > 301)")
    assert mdpcli.solve(model).start_value == pytest.approx(float(sum(weights[1:]) / sum(weights)), abs=1e-9)


def test_the_long_run_ends_where_only_a_far_value_leads():
    model = load_text("""
criterion: average
variables: {broken: 0..1}
then: [{random: {k: geometric(0.5)}, reward: broken, next: {broken: broken or k > 60}}]""")
    assert list(mdpcli.solve(model).values) == pytest.approx([1, 1])


@pytest.mark.parametrize(
    ("after", "step"),
    [
        ("min(n + a, 60)", lambda n, a, b: np.minimum(n + a, 60)),
        ("n + a - max(n + a - 60, 0)", lambda n, a, b: np.minimum(n + a, 60)),
        ("n - min(n, a)", lambda n, a, b: n - np.minimum(n, a)),
        ("(n + a) % 61", lambda n, a, b: (n + a) % 61),
        ("a % 3", lambda n, a, b: a % 3),
        ("clamp(n + a - b, 0, 60)", lambda n, a, b: np.clip(n + a - b, 0, 60)),
        ("min(max(n - b, 0) + a, 60)", lambda n, a, b: np.minimum(np.maximum(n - b, 0) + a, 60)),
    ],
)
def test_each_probability_is_right_however_small(after, step):
    block = f'{{random: {{a: poisson(3), b: geometric(0.7)}}, next: {{n: "{after}"}}}}'
    first, target, probability = load_text(f"variables: {{n: 0..60}}\nactions: {{go: {block}}}").dynamics.moves
    a, b = np.meshgrid(np.arange(200), np.arange(200))
    weights = stats.poisson.pmf(a, 3) * stats.geom.pmf(b + 1, 0.7)
    for n in (0, 30, 60):
        row = slice(first[n], first[n + 1])
        true = np.bincount(step(n, a, b).ravel(), weights.ravel(), 61)
        assert np.bincount(target[row], probability[row], 61) == pytest.approx(true, rel=1e-11, abs=0)


def test_a_next_state_that_cannot_be_bounded_is_refused():
    text = 'variables: {n: 0..9}\nactions: {go: {random: {d: poisson(3)}, next: {n: "9 * (d % 2)"}}}'
    only_problem(text, "too-large", "poisson(3)", "no last value")


def test_unless_a_discount_bounds_its_harm_and_no_state_is_lost():
    actions = '{go: {random: {d: poisson(1)}, reward: n, next: {n: "2 * (d % 2)"}}, step: {next: {n: 1}}}'
    model = load_text(f"gamma: 0.5\nvariables: {{n: 0..2}}\nactions: {actions}")
    assert is_proven(mdpcli.evaluate(model, "go"), 1 - math.exp(-2))


def queue(criterion, pay=1, start=0):
    block = f'{{random: {{d: poisson(3)}}, reward: "{pay} * max(n - 900, 0)", next: {{n: "min(n + d, 1200)"}}}}'
    return load_text(f"{criterion}\nvariables: {{n: 0..1200}}\nstart: {{n: {start}}}\nactions: {{go: {block}}}")


def test_what_strays_in_a_stage_is_in_the_error_too():
    stage = '{random: {d: poisson(3)}, reward: n == 1200, next: {n: "min(n + d, 1200)"}}'
    model = load_text(f"gamma: 0.5\nvariables: {{n: 0..1200}}\nthen: [{stage}]")
    assert model.dynamics.flat.moves.lengths[0] < 100
    assert model.dynamics.reward_size[0] > 0


def test_a_long_tail_is_cut_only_where_its_remainder_is_in_the_error():
    cut, whole = queue("gamma: 0.5"), queue("gamma: 0.5", start=1)
    assert cut.dynamics.moves.lengths[0] < 100
    assert whole.dynamics.moves.lengths[0] == 1201  # The start does not lead to every state.
    assert (cut.dynamics.reward_size > 0).all()
    assert mdpcli.solve(cut).values == pytest.approx(mdpcli.solve(whole).values, abs=2e-6)
    for model in (queue("gamma: 0.5", pay=1e19), queue("gamma: 1"), queue("criterion: average")):
        assert model.dynamics.moves.lengths[0] == 1201


@pytest.mark.parametrize(
    "rest",
    [
        "variables: {n: 0..40}\nthen: [{random: {d: poisson(3)}, reward: n, next: {n: d}}]",
        "variables: {n: 0..40}\nthen: [{random: {d: poisson(3)}, let: {r: sqrt(40 - d)}, reward: n, next: {n: d}}]",
        "variables: {n: 0..50}\nwhere: n <= 40\nthen: [{random: {d: poisson(3)}, reward: n, next: {n: d}}]",
        "variables: {n: 0..45, m: 5..5}\nwhere: n+m <= 45\nthen: [{random: {d: poisson(3)}, reward: n, next: {n: d}}]",
        "variables: {n: -9..40}\nthen: [{random: {d: poisson(3)}, reward: n, next: {n: d - 9}}, {next: {n: n + 9}}]",
    ],
)
def test_a_far_value_that_leaves_a_range_joins_the_last_that_stays_inside(rest):
    model = load_text("gamma: 0.5\n" + rest)
    first, target, probability = model.dynamics.flat.moves
    assert model.states[target[first[1] - 1]].startswith("n=40")
    assert probability[first[1] - 1] == pytest.approx(stats.poisson.sf(39, 3), rel=1e-11, abs=0)
    assert mdpcli.solve(model).values[-1] == pytest.approx(43)


def test_two_tails_may_leave_a_range_together():
    block = "{random: {a: poisson(1), b: poisson(2)}, reward: n, next: {n: a + b}}"
    first, _, probability = load_text(f"gamma: 0.5\nvariables: {{n: 0..40}}\nthen: [{block}]").dynamics.flat.moves
    assert probability[: first[1]][:40] == pytest.approx(stats.poisson.pmf(np.arange(40), 3), rel=1e-11, abs=0)
    assert math.fsum(probability[: first[1]]) == pytest.approx(1, abs=1e-14)


def test_a_far_value_may_leave_a_list():
    block = '{random: {d: poisson(3)}, reward: "pay[d]"}'
    model = load_text(f"horizon: 1\nparams: {{pay: {list(range(30))}}}\nvariables: {{n: 0..0}}\nthen: [{block}]")
    assert mdpcli.solve(model).start_value == pytest.approx(3, abs=1e-12)


def test_a_value_that_is_not_far_may_leave_nothing():
    start = "variables: {n: 0..50}\nthen: [{random: {d: poisson(3)}, next: {n: d + 40}}]"
    only_problem(start, "out-of-range", "d + 40", "is 51")
    only_problem("where: n < 9\n" + start.replace(" + 40", ""), "out-of-range", "n < 9", "with d=9 can lead to n=9")


@pytest.mark.parametrize(
    ("reward", "mean"),
    [
        ("k", 2),
        ("min(k, 100)", 2 - 2 * Fraction(2, 3) ** 100),
        ("max(k - 100, 0) / 7", 2 * Fraction(2, 3) ** 100 / 7),
        ("k > 200", Fraction(2, 3) ** 201),
    ],
)
def test_exact_is_exact(reward, mean):
    assert mdpcli.solve(once("k: geometric(1/3)", reward), exact=True).start_value == mean


@pytest.mark.parametrize("reward", ["k * k", "1.25 ** k", "k % 2", "1 / (k + 1)"])
def test_or_refuses(reward):
    with pytest.raises(SpecError, match=r"not-rational.*infinite tail"):
        mdpcli.solve(once("k: geometric(1/3)", reward), exact=True)


def test_a_mean_of_exactly_0_is_not_taken_for_a_loss():
    text = "gamma: 1\nvariables: {x: 0..1}\nterminal: x\n"
    text += "then: [{random: {k: geometric(0.5)}, reward: %s, next: {x: k > 80}}]"
    assert mdpcli.solve(load_text(text % "k - 1")).start_value == 0
    with pytest.raises(PrecisionError):
        mdpcli.solve(load_text(text % "k * k - 3"))
