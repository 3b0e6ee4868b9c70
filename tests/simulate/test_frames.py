"""Draws whose frames change, and differ by action, against their outcomes counted by hand."""

from dataclasses import dataclass, fields, replace

import numpy as np
import pytest

import mdpcli
from mdpcli.api.loading import load_text
from mdpcli.linalg.arrays import indices
from mdpcli.linalg.matrix import Sparse
from mdpcli.model import Outcomes, SparseDynamics
from mdpcli.model.outcomes import Draws, StageDraw
from mdpcli.runtime import jit
from mdpcli.simulate import moments

# `long` tosses a coin c and then a die d, `short` has only the die, and `none` draws nothing.
SPEC = """
horizon: 3
variables: {x: 0..2}
actions:
  long:
    random: {c: bernoulli(0.25), d: "uniform(0, 2)"}
    reward: 1 + 10 * c + 100 * c * d
    next: {x: (x + c * d) % 3}
  short: {random: {d: "uniform(0, 2)"}, reward: 2 + 100 * d, next: {x: (x + d) % 3}}
  none: {reward: x, next: {x: 2 - x}}
"""


def outcomes(rows):
    first = indices(np.cumsum([0, *map(len, rows)]))
    target, probability, reward = zip(*(outcome for row in rows for outcome in row), strict=True)
    return Outcomes(Sparse(first, np.array(target, np.int64), np.array(probability)), np.array(reward, float))


def framed(flat, gap):
    """The coin starts from the cell x * gap, and the die from 2 x + c. Its box has the states in reverse."""
    coin = StageDraw(outcomes([[(0, 0.75, 0), (1, 0.25, 10)]]), (), (), ((gap, 2 * np.arange(3)),), 3 * gap, 1)
    rolls = [[(2 - (x + c * d) % 3, 1 / 3, 100 * c * d) for d in range(3)] for x in range(3) for c in range(2)]
    die = StageDraw(outcomes([*rolls, [], []]), (2, 1), (4, 2), (), 8, -1)

    @dataclass(frozen=True, eq=False)
    class Framed(SparseDynamics):
        def keeping(self, pairs):
            return cast(super().keeping(pairs))

        def draws(self):
            pairs = zip(self.pairs.row_state.tolist(), self.pairs.row_action.tolist(), strict=True)
            rows = [[[(x * gap, 1.0, 1)], [(2 * x + 1, 1.0, 2)], [(x, 1.0, x)]][action] for x, action in pairs]
            return Draws(*outcomes(rows), [coin, die], indices([2, 1, 0]), np.array([0, 1, -1])[self.pairs.row_action])

    def cast(sparse):
        return Framed(*(getattr(sparse, field.name) for field in fields(sparse)))

    return replace(flat, dynamics=cast(flat.dynamics.flat))


POLICIES = ["optimal", "uniform", "long", "none", {"x=0": "short", "x=1": "none", "x=2": "long"}]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("policy", POLICIES)
def test_samples_and_moments_follow_the_frames(policy, compiled, monkeypatch):
    monkeypatch.setattr(jit, "INTERPRETED_WORK", -1 if compiled else np.inf)
    monkeypatch.setattr(jit, "TRIFLING_WORK", -1)
    model = load_text(SPEC)
    flat = mdpcli.rollout(replace(model, dynamics=model.dynamics.flat), policy, episodes=2, seed=0)
    played = mdpcli.rollout(framed(model, 5), policy, episodes=3000, seed=0)
    assert played.exact_deviation == pytest.approx(flat.exact_deviation, rel=1e-12)
    assert abs(played.mean_return - flat.exact_value) <= 4 * flat.exact_deviation / 3000**0.5
    assert played.returns.std() == pytest.approx(flat.exact_deviation, rel=0.1)
    shorter = mdpcli.rollout(framed(model, 5), policy, episodes=2, seed=0)
    assert shorter.returns.tolist() == played.returns[:2].tolist()


def test_a_frame_too_large_for_moments_is_still_sampled():
    model = load_text(SPEC)
    small, large = (mdpcli.rollout(framed(model, gap), "long", episodes=50, seed=1) for gap in (5, 2**40))
    assert large.returns.tolist() == small.returns.tolist() and large.exact_value == small.exact_value
    assert large.exact_deviation is None and f"{moments.MOST_CELLS:,}" in large.exact.deviation.reason
