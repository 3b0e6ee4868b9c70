"""The Bellman equation that every method solves: v(s) = max over rows of r + gamma * sum p(t) v(t)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdpcli.kernels import bellman
from mdpcli.kernels.bellman import Ceilings
from mdpcli.kernels.residuals import UNDERFLOW, Equation, advantages
from mdpcli.kernels.rows import restrict_rows
from mdpcli.linalg.arrays import EPSILON, INDEX, NONE, Indices, Numbers, offsets
from mdpcli.model import Model, Rows
from mdpcli.solvers.structure.graph import Graph
from mdpcli.solvers.structure.selection import Packed, filled, pack, regroup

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
        self.equation = Equation(*self.arrays, float(gamma), float(1 - gamma), rows.rounding)

    @classmethod
    def of(cls, model: Model) -> Problem:
        return cls(model.rows, Fraction(1) if model.criterion.average else model.criterion.gamma, model.stages)

    def paying(self, reward: Numbers, gamma: Fraction | None = None) -> Problem:
        """The same transitions with other rewards."""
        rows = replace(self.rows, reward=reward, reward_size=None)
        return Problem(rows, self.gamma if gamma is None else gamma, self.stages, self.graph)

    def unpaid(self) -> Problem:
        return self.paying(filled(self.rows, self.rows.row_count))

    def following(self, policy: Indices) -> Problem:
        """The problem with no rows but the policy's."""
        acts = policy != NONE
        return Problem(regroup(self.rows, policy[acts], offsets(acts)), self.gamma, self.stages)

    def zeros(self) -> Numbers:
        return filled(self.rows, self.size)

    def ahead(self, values: Numbers) -> Numbers:
        """The values that the rows' targets lead to."""
        return self.stages.expect(values) if self.stages else values

    def backup(self, values: Numbers, margin: Any = 0.0) -> Backup:
        """Among rows within `margin` of each other, the policy takes the first."""
        return self.back_up_from(values, self.ahead(values), margin, None)

    def back_up_from(self, values: Numbers, ahead: Numbers | None, margin: Any, ceilings: Ceilings | None) -> Backup:
        """Without `ahead`, the values are all 0 and no transition is read."""
        improved, policy = np.empty_like(values), np.empty(self.size, INDEX)
        gamma, ahead = (0.0, values) if ahead is None else (self.discount, ahead)
        margin = 0 if self.rows.is_exact else float(margin)
        arguments = *self.arrays, gamma, ahead, values, margin, ceilings, improved, policy
        parts = bellman.backup.over(self.rows.first_row, *arguments, work=self.work)
        lows, highs, leasts, greatests = zip(*parts, strict=True)
        low, high, least, greatest = min(lows), max(highs), min(leasts), max(greatests)
        noise = 0.0
        if not self.rows.is_exact and least <= greatest:
            # A row that could win has |r| <= |q| + |v|, so a huge penalty on another row costs no accuracy.
            magnitude = 3 * max(-least, greatest) + 2 * max(-low, high) + margin
            noise = (self.rows.rounding + (self.graph.longest_row + 6) * EPSILON) * magnitude + self._cancelled
            if self.stages:
                noise += self.stages.rounding * (max(-least, greatest) + max(-low, high)) * (1 + 1e-6)
            noise += UNDERFLOW * (magnitude > 0)
        return Backup(values, improved, policy, low, high, least, greatest, noise, margin)

    def q(self, values: Numbers) -> Numbers:
        q = filled(self.rows, self.rows.row_count)
        self.apply(Packed(*self.arrays[1:]), values, q, q)
        return q

    def q_error(self, values: Numbers, errors: Numbers) -> Numbers:
        """How far each of `q(values)` may be from the truth, if the values may be off by `errors`."""
        unit, size = self.rounding + (self.graph.longest_row + 6) * EPSILON, self.rows.size_of_reward
        doubt = (errors + unit * np.abs(values) + UNDERFLOW * (values != 0)) * (1 + 2 * unit)
        return self.paying(unit * size).q(doubt)

    def chain(self, policy: Indices) -> Packed:
        return pack(self.rows, policy)

    def apply(
        self, packed: Packed, values: Numbers, previous: Numbers, result: Numbers, ahead: Numbers | None = None
    ) -> tuple[Any, Any]:
        """Fill `result` with the packed rows' q. Returns the range of its change from `previous`."""
        arguments = *packed, self.discount, self.ahead(values) if ahead is None else ahead, previous, result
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

    def shaped(self, values: Numbers, error: Numbers) -> Problem:
        """The problem of what `values` lack: its rewards are q - v. Their rounding is added to `error`."""
        advantage = np.empty(self.rows.row_count)
        advantages.over(self.size, self.equation, values, advantage, error, work=2 * self.work)
        return self.paying(advantage)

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
