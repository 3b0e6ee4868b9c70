"""The numbers of a model: one sparse row for each (state, action) pair, grouped by state."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpcli.linalg.arrays import (
    EPSILON,
    INDEX,
    NONE,
    Indices,
    Mask,
    Numbers,
    as_fractions,
    indices,
    offsets,
    owners,
    reduce_groups,
)


class Outcomes(NamedTuple):
    """The joint distribution p(next, reward) of each row. A row may repeat a next state."""

    first: Indices
    target: Indices
    probability: Numbers
    reward: Numbers

    def rescaled(self) -> Outcomes:
        """Without impossible outcomes, and with each row divided by its sum."""
        first, target, probability, reward = self
        possible = probability > 0
        if not possible.all():
            first = offsets(possible)[first]
            target, probability, reward = target[possible], probability[possible], reward[possible]
        sums = reduce_groups(np.add, probability, first)
        return Outcomes(first, target, probability / np.repeat(sums, np.diff(first)), reward)


@dataclass(frozen=True, eq=False)
class Rows:
    """Transitions and mean rewards, in doubles or in Fractions. Rewards are maximized: a cost is stored negated.

    A state without rows is terminal. Every row has entries; their probabilities are positive, add up to 1
    as written, and may repeat a target.

    Error bounds are for the model as written, so doubles say how far from it they may be: a probability by
    `rounding` times itself, and a reward by `rounding` times its `reward_size`.
    """

    first_row: Indices
    first_entry: Indices
    target: Indices
    probability: Numbers
    reward: Numbers
    # At least the mean of |reward|, and 0 only for a row that never pays. None stands for |reward| itself.
    reward_size: Numbers | None = None
    rounding: float = 4 * EPSILON

    @classmethod
    def from_outcomes(cls, first_row: Indices, outcomes: Outcomes, rounding: float = EPSILON) -> Rows:
        """Rows for `outcomes.rescaled()`, given the relative error of the numbers before rescaling."""
        first, target, probability, reward = outcomes
        paid = probability * reward
        # A product that underflows must not pass for a row that never pays.
        size = np.abs(paid) if paid.dtype == object else np.maximum(np.abs(paid), 1e-290 * (reward != 0))
        longest = int(np.diff(first).max(initial=0))
        return cls(
            first_row,
            first,
            target,
            probability,
            reward=reduce_groups(np.add, paid, first),
            reward_size=reduce_groups(np.add, size, first),
            rounding=3 * rounding + (longest + 2) * EPSILON,
        )

    @property
    def state_count(self) -> int:
        return len(self.first_row) - 1

    @property
    def row_count(self) -> int:
        return len(self.first_entry) - 1

    @property
    def is_exact(self) -> bool:
        return self.probability.dtype == object

    @cached_property
    def row_state(self) -> Indices:
        return owners(self.first_row)

    @cached_property
    def terminal(self) -> Mask:
        return self.first_row[1:] == self.first_row[:-1]

    @cached_property
    def has_terminals(self) -> bool:
        return bool(self.terminal.any())

    @cached_property
    def size_of_reward(self) -> Numbers:
        return np.abs(self.reward) if self.reward_size is None else self.reward_size

    @property
    def signed_size_of_reward(self) -> Numbers:
        """`size_of_reward` but for its sign, which needs no copy."""
        return self.reward if self.reward_size is None else self.reward_size

    def first_of_each_state(self) -> Indices:
        """NONE at terminals."""
        return np.where(self.terminal, INDEX(NONE), self.first_row[:-1])

    def of_state(self, state: int) -> range:
        return range(self.first_row[state], self.first_row[state + 1])

    def entries(self, row: int) -> slice:
        return slice(self.first_entry[row], self.first_entry[row + 1])

    def merged(self) -> Rows:
        """With each row's targets ascending and none repeated."""
        keys = owners(self.first_entry).astype(np.uint64) << np.uint64(32) | self.target
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        is_new = np.ones(len(keys), bool)
        is_new[1:] = keys[1:] != keys[:-1]
        runs = indices(np.append(np.flatnonzero(is_new), len(keys)))
        return replace(
            self,
            first_entry=offsets(is_new)[self.first_entry],
            target=self.target[order[is_new]],
            probability=reduce_groups(np.add, self.probability[order], runs),
            rounding=self.rounding + (int(np.diff(runs).max(initial=1)) - 1) * EPSILON,
        )

    def outcomes(self) -> Outcomes:
        """The joint form, when every row pays its mean reward for sure."""
        paid = np.repeat(self.reward, np.diff(self.first_entry))
        return Outcomes(self.first_entry, self.target, self.probability, paid)


def decimal_outcomes(outcomes: Outcomes) -> Outcomes:
    """Outcomes that were given as doubles, in Fractions."""
    exact = outcomes._replace(probability=as_fractions(outcomes.probability), reward=as_fractions(outcomes.reward))
    return exact.rescaled()
