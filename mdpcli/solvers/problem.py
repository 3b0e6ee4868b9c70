"""The Bellman equation that every method solves: v(s) = max over rows of r + gamma * sum p(t) v(t)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdpcli.kernels import bellman
from mdpcli.kernels.rows import restrict_rows
from mdpcli.model import Model, Rows
from mdpcli.model.arrays import EPSILON, INDEX, NONE, Indices, Numbers, offsets
from mdpcli.solvers.graph import Graph
from mdpcli.solvers.selection import Packed, filled, pack, regroup

if TYPE_CHECKING:
    from mdpcli.model.stages import Stages


class Backup(NamedTuple):
    """One application of the Bellman operator."""

    values: Numbers
    improved: Numbers
    policy: Indices
    low: Any  # The least change, under the policy.
    high: Any  # The greatest change.
    least: Any  # The range of the improved values, terminals aside.
    greatest: Any
    noise: float  # How far rounding may have moved an improved value or a change.
    margin: float  # How far the policy's rows may be below the best.


class Ceilings(NamedTuple):
    """No row's q is above its `height` plus the `rise`. A backup skips rows that cannot win, and updates the rest."""

    height: Numbers
    rise: float
    favourite: Indices  # The row of each state to try first.


class Problem:
    """Rows with a discount, in doubles or in Fractions."""

    def __init__(self, rows: Rows, gamma: Fraction, stages: Stages | None = None, graph: Graph | None = None) -> None:
        self.rows, self.gamma, self.stages = rows, gamma, stages
        self.graph = graph or Graph(rows)
        self.discount: Any = gamma if rows.is_exact else float(gamma)
        # Rounding gamma first would lose most of the digits of 1 - gamma.
        self.leak: Any = 1 - gamma if rows.is_exact else float(1 - gamma)
        self.size = rows.state_count
        self.work = len(rows.target) + rows.row_count + self.size
        self.arrays = rows.first_row, rows.first_entry, rows.target, rows.probability, rows.reward

    @classmethod
    def of(cls, model: Model) -> Problem:
        return cls(model.rows, Fraction(1) if model.criterion.average else model.criterion.gamma, model.stages)

    def paying(self, reward: Numbers, gamma: Fraction | None = None) -> Problem:
        """The same transitions with other rewards."""
        rows = replace(self.rows, reward=reward, reward_size=None)
        return Problem(rows, self.gamma if gamma is None else gamma, self.stages, self.graph)

    def following(self, policy: Indices) -> Problem:
        """The problem with no rows but the policy's."""
        acts = policy != NONE
        return Problem(regroup(self.rows, policy[acts], offsets(acts)), self.gamma, self.stages)

    def zeros(self) -> Numbers:
        return filled(self.rows, self.size)

    def ahead(self, values: Numbers) -> Numbers:
        """The values that the rows' targets lead to."""
        return self.stages.expect(values) if self.stages else values

    def backup(self, values: Numbers, margin: Any = 0.0, ceilings: Ceilings | None = None) -> Backup:
        """Among rows within `margin` of each other, the policy takes the first."""
        improved, policy = np.empty_like(values), np.empty(self.size, INDEX)
        skipping = ceilings or Ceilings(np.empty(0), 0.0, policy)
        margin = 0 if self.rows.is_exact else float(margin)
        arguments = *self.arrays, self.discount, self.ahead(values), values, margin, *skipping, improved, policy
        lows, highs, leasts, greatests, longests = zip(
            *bellman.backup.over(self.size, *arguments, work=self.work), strict=True
        )
        low, high, least, greatest = min(lows), max(highs), min(leasts), max(greatests)
        noise = 0.0
        if not self.rows.is_exact and least <= greatest:
            # A row that could win has |r| <= |q| + |v|, so a huge penalty on another row costs no accuracy.
            magnitude = 3 * max(-least, greatest) + 2 * max(-low, high) + margin
            noise = (self.rounding + (max(longests) + 6) * EPSILON) * magnitude + self._cancelled
            noise += bellman.UNDERFLOW * (magnitude > 0)
        return Backup(values, improved, policy, low, high, least, greatest, noise, margin)

    def q(self, values: Numbers) -> Numbers:
        q = filled(self.rows, self.rows.row_count)
        self.apply(Packed(*self.arrays[1:]), values, q, q)
        return q

    def q_error(self, values: Numbers) -> Numbers:
        """How far rounding may have moved each of `q(values)`."""
        rows = self.rows
        size = self.paying(rows.size_of_reward).q(np.abs(values))
        return (self.rounding + (np.diff(rows.first_entry) + 6) * EPSILON) * size + bellman.UNDERFLOW * (size > 0)

    def chain(self, policy: Indices) -> Packed:
        return pack(self.rows, policy)

    def apply(self, packed: Packed, values: Numbers, previous: Numbers, result: Numbers) -> tuple[Any, Any]:
        """Fill `result` with the packed rows' q. Returns the range of its change from `previous`."""
        arguments = *packed, self.discount, self.ahead(values), previous, result
        parts = bellman.row_values.over(len(result), *arguments, work=len(packed.target) + len(result))
        return min(low for low, _ in parts), max(high for _, high in parts)

    def operator(self, chain: Packed) -> Callable[[Numbers], Numbers]:
        """x -> x - gamma P x, for a policy's rows."""

        def apply(x: Numbers) -> Numbers:
            result = np.empty_like(x)
            arguments = *chain._replace(reward=x), -self.discount, self.ahead(x), x, result
            bellman.row_values.over(self.size, *arguments, work=len(chain.target) + self.size)
            return result

        return apply

    def advantages(self, values: Numbers) -> tuple[Numbers, Numbers]:
        """q - v for each row of a flat problem, and how far its arithmetic may be off."""
        if self.rows.is_exact:
            return self.q(values) - values[self.rows.row_state], np.zeros(self.rows.row_count)
        advantage, error = np.empty(self.rows.row_count), np.empty(self.rows.row_count)
        arguments = *self.arrays, self.discount, self.leak, self.rows.rounding, values, advantage, error
        bellman.advantages.over(self.size, *arguments, work=2 * self.work)
        return advantage, error

    def restricted(self, states: Indices, values: Numbers) -> Problem:
        """The problem of `states` alone, numbered from 1. Other states pay their `values` and become state 0."""
        rows, position = self.rows, np.zeros(self.size, INDEX)
        position[states] = np.arange(1, len(states) + 1)
        begin, end = rows.first_row.take(states), rows.first_row[1:].take(states)
        first_row = np.append(INDEX(0), offsets(end - begin))
        count, size = int(first_row[-1]), int((rows.first_entry.take(end) - rows.first_entry.take(begin)).sum())
        packed = Packed(np.empty(count + 1, INDEX), np.empty(size, INDEX), np.empty(size), np.empty(count))
        restrict_rows(states, position, *self.arrays, self.discount, values, *packed, work=size + count)
        return Problem(Rows(first_row, *packed), self.gamma)

    @cached_property
    def rounding(self) -> float:
        return self.rows.rounding + (self.stages.rounding if self.stages else 0)

    @cached_property
    def _cancelled(self) -> float:
        """The most that a mean reward may have lost to cancellation between its outcomes."""
        rows = self.rows
        if rows.reward_size is None:
            return 0.0
        return rows.rounding * float((rows.reward_size - np.abs(rows.reward)).max(initial=0))
