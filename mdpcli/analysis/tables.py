"""A model by name, as the textbooks tabulate it. Numbers have the sign they were written with."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mdpcli.diagnostics import Diagnostic
from mdpcli.linalg.arrays import Indices, Numbers, indices, members, offsets
from mdpcli.model import Model, Outcomes, Policy, Schedule, Stochastic
from mdpcli.model.outcomes import merged, take

MOST_STAGED_OUTCOMES = 2_000_000
STATES_AT_A_TIME = 5_000

Key = TypeVar("Key")


class Pair(NamedTuple):
    """A state with one of its actions. `joint` is None when the reward says nothing about the next state."""

    state: str
    action: str | None
    weight: Any  # π(a|s), or None without a policy.
    next: dict[str, Any]
    mean_reward: Any
    rewards: dict[Any, Any]
    joint: dict[tuple[str, Any], Any] | None


class StateTable(NamedTuple):
    """The pairs of one state, and what the policy makes of them. A terminal state has none."""

    state: str
    pairs: list[Pair]

    @property
    def next(self) -> dict[str, Any]:
        """The state's row of the policy's transition matrix."""
        return _add_up((name, pair.weight * p) for pair in self.pairs if pair.weight for name, p in pair.next.items())

    @property
    def mean_reward(self) -> Any:
        return sum(pair.weight * pair.mean_reward for pair in self.pairs if pair.weight)


@dataclass(frozen=True, eq=False, repr=False)
class Tables:
    """Yields a `StateTable` for each of `states`, made on demand."""

    model: Model
    states: Indices
    weights: Numbers | None  # The policy's probability of each row; under a horizon, at step 0.
    varies_by_step: bool = False
    diagnostics: tuple[Diagnostic, ...] = ()  # Why there is no policy.
    means_only: bool = False  # Whether the distributions of rewards were replaced by their means.

    @property
    def rows(self) -> Indices:
        return members(self.model.rows.first_row, self.states)[1]

    def pairs(self, rows: Indices) -> list[Pair]:
        model, outcomes = self.model, step_outcomes(self.model, rows)
        entries = list(
            zip(
                model.states.take(outcomes.target),
                outcomes.reward.tolist(),
                outcomes.probability.tolist(),
                strict=True,
            )
        )
        return [
            _pair(state, None if model.is_chain else action, weight, mean, entries[begin:end])
            for state, action, weight, mean, (begin, end) in zip(
                model.states.take(model.rows.row_state[rows]),
                model.actions.take(model.row_action[rows]),
                [None] * len(rows) if self.weights is None else self.weights[rows].tolist(),
                model.as_written(model.rows.reward[rows]).tolist(),
                pairwise(outcomes.first.tolist()),
                strict=True,
            )
        ]

    def of_states(self, states: Indices, played_only: bool = False) -> Iterator[StateTable]:
        for start in range(0, len(states), STATES_AT_A_TIME):
            some = states[start : start + STATES_AT_A_TIME]
            first, rows = members(self.model.rows.first_row, some)
            if played_only and self.weights is not None:
                played = self.weights[rows] > 0
                first, rows = offsets(played)[first], rows[played]
            pairs = self.pairs(rows)
            for name, (begin, end) in zip(self.model.states.take(some), pairwise(first.tolist()), strict=True):
                yield StateTable(name, pairs[begin:end])

    def affordable(self) -> Tables:
        """These tables, or with mean rewards only where stages multiply into too many (next, reward) pairs."""
        rows = self.rows
        if not self.model.stages or not len(rows):
            return self
        sample = rows[np.unique(np.linspace(0, len(rows) - 1, 8).astype(int))]
        if len(step_outcomes(self.model, sample).target) / len(sample) * len(rows) <= MOST_STAGED_OUTCOMES:
            return self
        return replace(self, model=replace(self.model.flat, joint=None), means_only=True)

    def __iter__(self) -> Iterator[StateTable]:
        return self.of_states(self.states)

    def __repr__(self) -> str:
        return f"<Tables of {len(self.states):,} states>"


def row_weights(policy: Policy, exact: bool) -> Numbers:
    """The probability of each row at the first step."""
    policy = policy.first if isinstance(policy, Schedule) else policy
    if not exact:
        return policy.weights
    return (policy if isinstance(policy, Stochastic) else Stochastic(policy.model, policy.weights)).exact_weights


def step_outcomes(model: Model, rows: Indices) -> Outcomes:
    """p(next, reward) of these rows over a whole step, with no outcome twice."""
    if model.stages:
        outcomes = model.stages.outcomes(model, indices(rows))
        outcomes = outcomes._replace(reward=_without_noise(outcomes.reward))
    else:
        outcomes = take(model.outcomes, rows)
    return merged(outcomes._replace(reward=model.as_written(outcomes.reward)))


def _without_noise(rewards: Numbers) -> Numbers:
    """Stages reach one sum of rewards by many roads, which round differently."""
    distinct, position = np.unique(rewards, return_inverse=True)
    return np.array([float(f"{reward:.14g}") for reward in distinct.tolist()])[position]


def _pair(state: str, action: str | None, weight: Any, mean: Any, outcomes: list[tuple[str, Any, Any]]) -> Pair:
    targets = _add_up((name, p) for name, _, p in outcomes)
    rewards = dict(sorted(_add_up((reward, p) for _, reward, p in outcomes).items()))
    independent = len(rewards) == 1 or (
        len(outcomes) == len(targets) * len(rewards)
        and all(math.isclose(p, targets[name] * rewards[reward], rel_tol=1e-12) for name, reward, p in outcomes)
    )
    joint = None if independent else {(name, reward): p for name, reward, p in outcomes}
    return Pair(state, action, weight, targets, mean, rewards, joint)


def _add_up(parts: Iterable[tuple[Key, Any]]) -> dict[Key, Any]:
    sums: dict[Key, Any] = defaultdict(int)
    for key, part in parts:
        sums[key] += part
    return dict(sums)
