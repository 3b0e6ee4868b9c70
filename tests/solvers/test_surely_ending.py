"""Totals of models that are not multiplied out."""

from fractions import Fraction

import numpy as np
import pytest

import mdpcli
from mdpcli.diagnostics import MdpError
from mdpcli.model.dynamics.factored import FactoredDynamics
from mdpcli.model.dynamics.kept import KeptDynamics
from mdpcli.solvers import driver, strategy
from mdpcli.solvers.criteria import surely_ending
from tests.sample_models import spec


@pytest.fixture(autouse=True)
def dear(factored, monkeypatch):
    monkeypatch.setattr(strategy, "graph_is_dear", lambda problem: hasattr(problem.dynamics, "whole"))
    monkeypatch.setattr(strategy, "SMALL_SIZE", 0)
    monkeypatch.setattr(surely_ending, "affordable_passes", lambda _: 3000)


@pytest.fixture
def never_flat(monkeypatch):
    for kind in FactoredDynamics, KeptDynamics:
        monkeypatch.setattr(kind, "flat", property(lambda _: pytest.fail("multiplied out")))


def random_total(seed, always_ends):
    """Two variables that move by tables. Play ends at x = 0, in a terminal or in a free loop."""
    rng = np.random.default_rng(seed)
    reward, to = rng.integers(rng.choice([-3, 0]), 3, (4, 3)), rng.integers(0, 4, (2, 4, 3))
    ends = rng.choice([0.02, 0.3, 1] if always_ends else [0, 0, 0.5], (4, 3))
    loops = seed % 3 == 0
    return spec(f"""
gamma: 1
params: {{r: {reward.tolist()}, to: {to.tolist()}, p: {ends.tolist()}}}
variables: {{x: 0..3, y: 0..2}}
{"" if loops else "terminal: x == 0"}
actions:
  go:
    choose: {{a: "0..min(2, y + 1)"}}
    random: {{coin: bernoulli(0.3), stop: "bernoulli(p[x][a])", wind: "uniform(0, 1)"}}
    {"cost" if seed % 2 else "reward"}: "r[x][a] * (y + 1) / 10 if x > 0 else 0"
    next:
      x: "0 if stop or x == 0 else max(1, to[coin][x][a])"
      y: "(y + wind) % 3 if x > 0 else y"
""")


def assert_within(result, truth):
    for value, error, true in zip(result.values, result.errors, truth, strict=True):
        assert value == true or abs(Fraction(value) - true) <= error


@pytest.mark.parametrize("tolerance", [1e-2, 1e-9])
@pytest.mark.parametrize("seed", range(12))
def test_values_policy_and_ties_against_fractions(seed, tolerance):
    model = random_total(seed, always_ends=True)
    result, exact = mdpcli.solve(model, tolerance=tolerance), mdpcli.solve(model, exact=True)
    assert result.method == strategy.ACCELERATED and result.error_bound <= tolerance
    assert_within(result, exact.values)
    assert_within(result, mdpcli.evaluate(model, result.policy, exact=True).values)
    assert (result.optimal >= exact.optimal).all()
    for row in np.flatnonzero(result.optimal & ~exact.optimal):
        actions, state = result.answer.attained.choice.actions.copy(), model.rows.row_state[row]
        actions[state] = model.rows.row_action[row]
        earned = mdpcli.evaluate(model, model.deterministic(actions), exact=True).values[state]
        assert abs(earned - exact.values[state]) <= tolerance * max(1, abs(exact.values[state]))
    uniform = mdpcli.evaluate(model, "uniform", tolerance=tolerance)
    assert uniform.method == strategy.ACCELERATED
    assert_within(uniform, mdpcli.evaluate(model, "uniform", exact=True).values)


def test_policies_that_need_not_end_are_left_to_the_graph():
    kinds = set()
    for seed in range(30):
        model = random_total(seed, always_ends=False)
        try:
            exact = mdpcli.solve(model, exact=True)
        except MdpError:
            with pytest.raises(MdpError, match="undefined"):
                mdpcli.solve(model)
            continue
        result, is_infinite = mdpcli.solve(model), np.isinf(exact.values.astype(float)).any()
        assert_within(result, exact.values)
        assert bool(driver.diagnose(model)) == is_infinite
        kinds.add((is_infinite, result.method == strategy.ACCELERATED))
    assert kinds >= {(True, False), (False, False)}


COINS = """
gamma: 1
variables: {left: 0..40, "up[i < 3]": 0..1}
terminal: left == 0
start: {left: 40, up: 0}
actions:
  toss: &toss
    random: {"new[i < 3]": bernoulli(0.5)}
    reward: sum(up)
    next: {left: left - 1, "up[i]": "new[i]"}
  again: *toss
"""


@pytest.mark.parametrize("options", [{}, {"trace": True}, {"method": "value-iteration"}])
def test_a_deep_acyclic_model_needs_no_graph(never_flat, options):
    model = spec(COINS)
    result = mdpcli.solve(model, **options)
    assert abs(result.start_value - 39 * 1.5) <= result.start_error < 1e-4
    assert result.optimal.all() and not result.warnings and not driver.diagnose(model)
    assert bool(result.trace) == ("trace" in options)


def test_a_rollout_needs_no_graph(never_flat):
    exact = mdpcli.rollout(spec(COINS.replace("40", "9")), episodes=10, seed=1).exact
    assert exact.value.number == pytest.approx(8 * 1.5)
    assert exact.deviation.number == pytest.approx((8 * 0.75) ** 0.5)
