"""A model by name, as the textbooks tabulate it. Numbers have the sign they were written with."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from mdpcli.diagnostics import Diagnostic
from mdpcli.linalg.arrays import Indices, Numbers, members, offsets
from mdpcli.model import Model

MOST_STAGED_OUTCOMES = 2_000_000
STATES_AT_A_TIME = 5_000

Key = TypeVar("Key")


class PairTable(NamedTuple):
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
    pairs: list[PairTable]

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

    def pairs(self, rows: Indices) -> list[PairTable]:
        model, (moves, rewards) = self.model, self.model.dynamics.outcomes(rows).merged()
        entries = list(
            zip(
                model.states.take(moves.target),
                rewards.tolist(),
                moves.probability.tolist(),
                strict=True,
            )
        )
        return [
            _pair(state, None if model.is_chain else action, weight, mean, entries[begin:end])
            for state, action, weight, mean, (begin, end) in zip(
                model.states.take(model.rows.row_state[rows]),
                model.actions.take(model.row_action[rows]),
                [None] * len(rows) if self.weights is None else self.weights[rows].tolist(),
                model.dynamics.reward[rows].tolist(),
                pairwise(moves.first.tolist()),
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
        if self.model.dynamics.cost_of_outcomes(self.rows) <= MOST_STAGED_OUTCOMES:
            return self
        means = replace(self.model.dynamics.flat, joint=None)
        return replace(self, model=replace(self.model, dynamics=means), means_only=True)

    def __iter__(self) -> Iterator[StateTable]:
        return self.of_states(self.states)

    def __repr__(self) -> str:
        return f"<Tables of {len(self.states):,} states>"


def _pair(state: str, action: str | None, weight: Any, mean: Any, outcomes: list[tuple[str, Any, Any]]) -> PairTable:
    targets = _add_up((name, p) for name, _, p in outcomes)
    rewards = dict(sorted(_add_up((reward, p) for _, reward, p in outcomes).items()))
    independent = len(rewards) == 1 or (
        len(outcomes) == len(targets) * len(rewards)
        and all(math.isclose(p, targets[name] * rewards[reward], rel_tol=1e-12) for name, reward, p in outcomes)
    )
    joint = None if independent else {(name, reward): p for name, reward, p in outcomes}
    return PairTable(state, action, weight, targets, mean, rewards, joint)


def _add_up(parts: Iterable[tuple[Key, Any]]) -> dict[Key, Any]:
    sums: dict[Key, Any] = defaultdict(int)
    for key, part in parts:
        sums[key] += part
    return dict(sums)
