from fractions import Fraction
from math import sqrt

import numpy as np
import pytest

import mdpcli
from mdpcli.model import Schedule
from tests.sample_models import bundled, spec

RARE = "{gamma: 1, terminal: [z], chain: {a: [{p: 0.9995, next: z, reward: 1}, {p: 0.0005, next: z, reward: -10000}]}}"
WALK = """
gamma: 1
variables: {x: 0..%d}
start: {x: %d}
terminal: x == 0 or x == %d
then: [{random: {up: bernoulli(0.5)}, cost: 1, next: {x: x + 1 if up else x - 1}}]
"""
STAGED = """
variables: {x: 0..3, y: 0..2, z: 0..2}
where: not (x == 3 and z == 2)
start: {x: 1, y: 1, z: 1}
actions:
  go: {random: {d: bernoulli(1/4)}, reward: 100 * d, next: {y: "min(y + d, 2)"}}
  rest: {reward: 20 + 3 * x}
then:
  - {random: {d: bernoulli(1/3)}, reward: 10 * d, next: {x: "x + d if x < 2 else 0", z: "max(z - d, 0)"}}
  - {random: {d: "uniform(0, y)"}, reward: 9 * d - z, next: {y: y - d}}
"""
SWITCH = "{criterion: average, chain: {a: {a: 0.99, b: 0.01}, b: {a: 0.01, b: 0.99}}, rewards: {a: 1}}"
CLASSES = "{criterion: average, chain: {a: {a: 0.9, b: 0.0999, c: 0.0001}, b: b, c: c}, rewards: {b: 1, c: -900}}"
STARTS = "{gamma: 0.9, start: {a: 0.999, b: 0.001}, chain: {a: a, b: b}, rewards: {a: 1, b: 1000}}"


def exact(model, policy=None):
    return mdpcli.rollout(model, policy, episodes=1, max_steps=1).exact


def brute_force(model, policy, steps):
    """From the first two moments about zero, with every outcome listed."""
    gamma, size = float(model.criterion.gamma), len(model.states)
    moves, reward = model.dynamics.outcomes(np.arange(model.rows.row_count))
    row = np.repeat(np.arange(moves.row_count), moves.lengths)
    mean = np.zeros(size) if model.final is None else model.final
    square = mean**2
    for step in reversed(range(steps)):
        chance = model.row_weights(policy[step] if isinstance(policy, Schedule) else policy)[row] * moves.probability
        later, later_square = gamma * mean[moves.target], gamma**2 * square[moves.target]
        mean = np.bincount(model.rows.row_state[row], chance * (reward + later), size)
        square = np.bincount(model.rows.row_state[row], chance * (reward**2 + 2 * reward * later + later_square), size)
    states, probability, _ = model.start
    return sqrt(square[states] @ probability - (mean[states] @ probability) ** 2)


@pytest.mark.parametrize(
    ("text", "variance"),
    [
        (RARE, 10_001**2 * Fraction("0.0005") * Fraction("0.9995")),
        (WALK % (40, 20, 40), Fraction(2 * 20**2 * (20**2 - 1), 3)),
        (STARTS, 9990**2 * Fraction("0.001") * Fraction("0.999")),
        ("{gamma: 1, terminal: [z], chain: {a: {a: 0.999999, z: 0.000001}}, costs: {a: 1}}", 10**12 - 10**6),
        ("{gamma: 0.9, chain: {a: b, b: a}, rewards: {a: 1, b: 7}}", 0),
        # The second moment is 1e20 times the variance.
        ("{gamma: 0.5, chain: {a: a}, rewards: {a: {10000000001: 0.5, 9999999999: 0.5}}}", Fraction(4, 3)),
        # An infinite value that the start cannot reach, and a class that idles for nothing.
        ("{gamma: 1, chain: {a: {a: 0.5, b: 0.5}, b: c, c: b, d: d}, rewards: {a: 1, d: 1}}", 2),
    ],
)
def test_the_deviation_is_within_its_bound_of_a_closed_form(text, variance):
    deviation, error, _ = exact(spec(text)).deviation
    assert abs(deviation - sqrt(variance)) <= error <= 0.01 * max(1, deviation)
    assert deviation == pytest.approx(sqrt(variance), rel=1e-9)


@pytest.mark.parametrize("policy", ["optimal", "uniform"])
@pytest.mark.parametrize(
    "model",
    [
        lambda: bundled("student"),
        lambda: bundled("recycling-robot"),
        lambda: bundled("machine-replacement", gamma=0.9),
        lambda: spec(STAGED + "gamma: 0.8"),
        lambda: spec(STAGED + "horizon: 6\nfinal: {reward: 50 * y}"),
    ],
)
def test_the_deviation_agrees_with_brute_force(model, policy):
    found = exact(model := model(), policy)
    deviation, error, _ = found.deviation
    assert deviation == pytest.approx(brute_force(model, found.policy, model.criterion.horizon or 600), rel=1e-9)
    assert error < 1e-8 * max(1, deviation)


@pytest.mark.parametrize("size", [1e-200, 1e200])
@pytest.mark.parametrize("criterion", ["horizon: 1", "gamma: 0"])
def test_the_deviation_scales_with_the_rewards(criterion, size):
    model = spec(f"{criterion}\nchain: {{a: a}}\nrewards: {{a: {{0: 0.5, {size}: 0.5}}}}")
    assert exact(model).deviation.number / size == pytest.approx(0.5)


def test_a_variance_that_rests_on_a_cut_tail_is_not_given():
    text = "{horizon: 1, variables: {x: 0..0}, actions: {play: {random: {k: geometric(0.5)}, reward: %s ** k}}}"
    heavy = mdpcli.rollout(spec(text % 1.5), seed=1)
    assert (heavy.exact_value, heavy.exact_deviation, heavy.interval) == (pytest.approx(2), None, None)
    assert "may be infinite" in heavy.margin.reason
    assert exact(spec(text % 1.1)).deviation.number == pytest.approx(sqrt(1 / (2 - 1.21) - 1 / (2 - 1.1) ** 2))


def test_the_spread_of_an_average_is_that_of_its_martingale():
    # The bias is +-25, so each step's surprise has the variance 50^2 x 0.01 x 0.99.
    assert exact(spec(SWITCH)).spread(400) == pytest.approx(sqrt(24.75 / 400), rel=1e-5)
    assert mdpcli.rollout(spec(SWITCH), episodes=2, max_steps=5).exact_deviation is None


@pytest.mark.parametrize(
    ("text", "policy", "max_steps"),
    [
        (RARE, None, None),
        (STARTS, None, 25),
        (WALK % (12, 6, 12), None, 40),
        (SWITCH, None, 100),
        (CLASSES, None, 200),
        (STAGED + "criterion: average", "uniform", 10),
        (STAGED + "horizon: 12\ngamma: 0.7\nfinal: {reward: 50 * y}", None, 8),
    ],
)
def test_intervals_cover_the_exact_value(text, policy, max_steps):
    first = mdpcli.rollout(spec(text), policy, episodes=2, max_steps=max_steps)
    runs = [
        mdpcli.rollout(first.model, first.policy, episodes=150, max_steps=max_steps, seed=seed) for seed in range(30)
    ]
    assert sum(run.interval[0] <= first.exact_value <= run.interval[1] for run in runs) >= 26


def test_the_margin_is_chebyshevs():
    rollout = mdpcli.rollout(spec(RARE), seed=1)
    assert rollout.std_error == 0
    assert rollout.interval == pytest.approx((1 - 22.357324, 1 + 22.357324))


@pytest.mark.parametrize(
    ("text", "max_steps", "reason"),
    [
        ("{gamma: 0.99, chain: {a: a}, rewards: {a: 1}}", 1, "cutting episodes short moves the mean by -99;"),
        ("{horizon: 5, chain: {a: a}, rewards: {a: 1}, final: {a: 100}}", 3, "moves the mean by -102;"),
        ("{criterion: average, chain: {a: b, b: b}, costs: {a: 51, b: 1}}", 10, "start and stop moves the mean by 5;"),
        ("{gamma: 1, chain: {a: a}, rewards: {a: 1}}", 3, "infinite"),
        ("{gamma: 1, chain: {a: b, b: a}, rewards: {a: 1, b: -1}}", 3, "unknown"),
    ],
)
def test_an_interval_that_would_say_nothing_gives_way_to_the_reason(text, max_steps, reason):
    rollout = mdpcli.rollout(spec(text), max_steps=max_steps)
    assert rollout.interval is None
    assert reason in rollout.margin.reason


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("{chain: {a: b, b: a}}", 20),
        ("{criterion: average, chain: {a: b, b: a}, costs: {a: 3}}", 10_000),
        (SWITCH, 50_000),
        ("{gamma: 1, chain: {a: a}, rewards: {a: 1}}", 10_000),
        (WALK % (300, 150, 300), 400_000),
        (WALK % (3000, 1500, 3000), 100_000),
        ("{gamma: 0, chain: {a: a}, rewards: {a: 1}}", 1),
        ("{gamma: 0.5, chain: {a: a}, rewards: {a: 1}}", 21),
        ("{gamma: 0.5, chain: {a: a}, rewards: {a: 1e-9}}", 20),
        ("{gamma: 0.99999, chain: {a: a}, rewards: {a: 1}}", 100_000),
        ("{gamma: 0.999999, chain: {a: {a: 0.99995, z: 0.00005}, z: z}, rewards: {a: 1}}", 400_000),
    ],
)
def test_default_lengths(text, steps):
    assert exact(spec(text)).default_steps() == pytest.approx(steps, rel=0.3 * (steps > 10**5))


def test_returns_need_no_solve(monkeypatch):
    model = bundled("recycling-robot")
    monkeypatch.delattr("mdpcli.solvers.driver.solve")
    assert len(mdpcli.rollout(model, "uniform", episodes=3, max_steps=5).returns) == 3


def test_the_command_shows_an_interval_though_no_episode_met_the_rare_event(mdp, tmp_path):
    (path := tmp_path / "rare.yaml").write_text(RARE)
    shown = " ".join(mdp("rollout", path, "--seed", 1).out.split())
    assert "Mean return 1 ± 23 (at least 90% confidence) Exact value -4.0005 Exact deviation 223.573" in shown
    assert mdp("rollout", path, "--format", "json").json["exact_deviation"] == pytest.approx(223.57324426)
