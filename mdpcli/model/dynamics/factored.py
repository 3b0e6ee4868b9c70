"""Dynamics as a product of small factors, which is never multiplied out. `protocol` says what each member means."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from math import prod
from typing import Any

import numpy as np

from mdpcli.diagnostics import SpecError
from mdpcli.graph.pairs import Pairs
from mdpcli.linalg.arrays import EPSILON, INDEX, Indices, Mask, Numbers, indices, mask_of
from mdpcli.model.dynamics import flatten
from mdpcli.model.dynamics.bellman import Backup, BellmanOperator, PolicyOperator, SlotOperator
from mdpcli.model.dynamics.sparse import SparseDynamics
from mdpcli.model.dynamics.stages import Stage, Stages
from mdpcli.model.outcomes import Draws, Outcomes, StageDraw
from mdpcli.model.variables import embed

LONG_SEARCH = 32  # Steps.


@dataclass(frozen=True, eq=False)
class FactoredDynamics:
    """An action leads to a cell, and the stages carry that on to a state."""

    actions: SparseDynamics  # With the mean reward of the whole step, but only the action's own in its outcomes.
    stages: Stages

    @classmethod
    def of(cls, actions: SparseDynamics, stages: Stages) -> FactoredDynamics:
        """From actions that have only their own rewards."""

        def whole_step(amount: Callable[[SparseDynamics], Numbers]) -> Numbers:
            box = np.zeros((1,) * len(stages.shape), actions.reward.dtype)
            for stage in reversed(stages.sequence):
                shape = [size if axis in stage.axes else 1 for axis, size in enumerate(stages.shape)]
                if any(box.shape[axis] > 1 for axis in stage.axes):
                    box = stage.expect(np.broadcast_to(box, np.maximum(box.shape, shape)))
                box = box + amount(stage.rows).reshape(shape)
            later = np.broadcast_to(box, stages.shape).ravel()[actions.moves.target]
            if len(later) > actions.moves.row_count:
                later = np.add.reduceat(later * actions.moves.probability, actions.moves.first[:-1])
            return np.add(later, amount(actions), out=later)

        parts = [actions, *(stage.rows for stage in stages.sequence)]
        has_one_sign = any(all(_has_sign(part, sign) for part in parts) for sign in (1, -1))
        summed = replace(
            actions,
            reward=whole_step(lambda part: part.reward),
            gross_reward=None if has_one_sign else whole_step(lambda part: part.reward_size),
            rounding=2 * actions.rounding + stages.rounding + len(parts) * EPSILON,
            joint=actions.joint or (lambda: actions.all_outcomes),
        )
        return cls(summed, stages)

    @property
    def state_count(self) -> int:
        return self.actions.state_count

    @property
    def terminal(self) -> Mask:
        return self.actions.terminal

    @property
    def pair_count(self) -> int:
        return self.actions.pair_count

    @property
    def is_exact(self) -> bool:
        return self.actions.is_exact

    @property
    def largest_reward(self) -> Any:
        return self.actions.largest_reward

    @property
    def varies(self) -> bool:
        return self.actions.varies

    def at(self, step: int) -> FactoredDynamics:
        return self

    def description(self) -> list[str]:
        return []

    def offers(self, states: Indices, actions: Indices) -> Mask:
        return self.actions.offers(states, actions)

    def first_actions(self) -> Indices:
        return self.actions.first_actions()

    def action_counts(self) -> Indices:
        return self.actions.action_counts()

    def pairs_of(self, states: Indices) -> Pairs:
        return self.actions.pairs_of(states)

    def keeping(self, pairs: Pairs) -> FactoredDynamics:
        return self if pairs is self.pairs else FactoredDynamics(self.actions.keeping(pairs), self.stages)

    def successors(self, rows: Mask) -> Mask:
        moves = self.actions.moves
        cells = mask_of(moves.target[np.repeat(rows, moves.lengths)], prod(self.stages.shape))
        return self.stages.forward(cells, Stage.reach)

    def may_enter(self, states: Mask) -> Mask:
        box = np.append(states, False)[np.minimum(self.stages.cell_state, len(states))].reshape(self.stages.shape)
        for stage in reversed(self.stages.sequence):
            box = stage.expect(box.astype(float)) > 0
        return self.actions.may_enter(box.ravel())

    @property
    def pairs(self) -> Pairs:
        return self.actions.pairs

    @property
    def reward(self) -> Numbers:
        return self.actions.reward

    @property
    def reward_size(self) -> Numbers:
        return self.actions.reward_size

    @property
    def rounding(self) -> float:
        return self.actions.rounding + self.stages.rounding

    @property
    def size(self) -> int:
        return self.actions.size + sum(len(stage.rows.moves.target) for stage in self.stages.sequence)

    @property
    def work(self) -> int:
        return self.actions.work + self.stages.work

    @property
    def flat_size(self) -> float:
        branching = prod(len(stage.rows.moves.target) / stage.rows.moves.row_count for stage in self.stages.sequence)
        dense = self.pairs.row_count * self.pairs.state_count
        return self.size + min(len(self.actions.moves.target) * (branching - 1), dense)

    @cached_property
    def flat(self) -> SparseDynamics:
        tables = [self.actions.moves, *(stage.rows.moves for stage in self.stages.sequence)]
        rows = np.arange(self.pairs.row_count)
        moves, _ = flatten.multiply_out(self.stages, [(table, None) for table in tables], rows, flatten.MAX_TRANSITIONS)
        # A merged probability adds at most one term for each entry that the row had before the stage.
        terms, before = 0, tables[0].longest_row()
        for table in tables[1:]:
            terms, before = terms + before + 1, min(before * table.longest_row(), prod(self.stages.shape))
        rounding = self.rounding + terms * EPSILON
        return replace(
            self.actions,
            moves=moves,
            rounding=rounding,
            joint=lambda: self.multiplied_out(rows, flatten.MAX_TRANSITIONS),
        )

    @cached_property
    def negated(self) -> FactoredDynamics:
        return FactoredDynamics(self.actions.negated, self.stages)

    @cached_property
    def _bellman(self) -> BellmanOperator:
        stages = self.stages
        return self.actions.bellman._replace(
            ahead=stages.expect, ahead_rounding=stages.rounding, ahead_work=stages.work
        )

    def backup(self, values: Numbers, gamma: Any, margin: Any) -> Backup:
        return self._bellman.apply(values, gamma, margin)

    def q(self, values: Numbers, gamma: Any) -> Numbers:
        return self.actions.q(self.stages.expect(values), gamma)

    def q_error(self, values: Numbers, errors: Numbers, gamma: float) -> Numbers:
        return self._bellman.q_error(self.reward_size, values, errors, gamma)

    def advantages(self, values: Numbers, gamma: float, leak: float, error: Numbers) -> Numbers:
        own = values.take(self.pairs.row_state)
        error += self._bellman.q_error(np.abs(self.reward), values, np.zeros(1), gamma) + EPSILON * np.abs(own)
        return self.q(values, gamma) - own

    def forward(self, mass: Numbers) -> Numbers:
        return self.stages.forward(self.actions.moves.forward(mass, prod(self.stages.shape)))

    def policy_operator(self, gamma: float) -> PolicyOperator:
        return SlotOperator(self._bellman, gamma)

    def with_reward(self, reward: Numbers, size: Numbers | None = None) -> FactoredDynamics:
        return FactoredDynamics(self.actions.with_reward(reward, size), self.stages)

    def under(self, rows: Indices, first: Indices, weights: Numbers | None = None) -> FactoredDynamics:
        return FactoredDynamics(self.actions.under(rows, first, weights), self.stages)

    def reachable(self, seeds: Mask) -> Mask:
        """Each step costs a pass over all cells, so a search that goes on for long turns to the unrolled graph."""
        first, target, _ = self.actions.moves
        reached, frontier, edges = seeds, seeds, np.diff(first[self.pairs.first_row])
        for steps in count():
            if not frontier.any():
                break
            if steps == LONG_SEARCH:
                with suppress(SpecError):
                    unrolled = self.unrolled(self.pairs.terminal)[0]
                    return unrolled.reachable(mask_of(np.flatnonzero(reached), unrolled.pairs.state_count))[
                        : len(seeds)
                    ]
            cells = mask_of(target[np.repeat(frontier, edges)], prod(self.stages.shape))
            frontier = self.stages.forward(cells, Stage.reach) & ~reached
            reached = reached | frontier
        return reached

    def absorbing(self) -> Mask:
        return self.actions.absorbing(self.stages.sure_state)

    def multiplied_out(self, rows: Indices, limit: int) -> Outcomes:
        layers = [self.actions.all_outcomes, *(stage.rows.all_outcomes for stage in self.stages.sequence)]
        moves, reward = flatten.multiply_out(self.stages, layers, rows, limit)
        assert reward is not None
        return Outcomes(moves, reward)

    def outcomes(self, rows: Indices) -> Outcomes:
        # Stages reach one sum of rewards by many roads, which round differently.
        moves, reward = self.multiplied_out(rows, flatten.MAX_TRANSITIONS)
        distinct, position = np.unique(reward, return_inverse=True)
        return Outcomes(moves, np.array([float(f"{amount:.14g}") for amount in distinct.tolist()])[position])

    def cost_of_outcomes(self, rows: Indices) -> float:
        sample = rows[flatten.spread_sample(len(rows), 8)]
        return len(self.outcomes(sample).merged().reward) / max(len(sample), 1) * len(rows)

    def draws(self) -> Draws:
        shape, later = self.stages.shape, []
        strides, count = [prod(shape[axis + 1 :]) for axis in range(len(shape))], len(self.stages.sequence)
        for then, stage in enumerate(self.stages.sequence, 1):
            moves, reward = stage.rows.all_outcomes
            outcomes = Outcomes(moves._replace(target=embed(shape, stage.axes, moves.target)), reward)
            read = tuple(strides[a] for a in stage.axes), tuple(shape[a] for a in stage.axes)
            carried = tuple((s, s * np.arange(shape[a])) for a, s in enumerate(strides) if a not in stage.axes)
            later.append(StageDraw(outcomes, *read, carried, prod(shape), then if then < count else -1))
        cell_state = None if self.stages.state_cell is None else self.stages.cell_state
        return Draws(*self.actions.all_outcomes, later, cell_state, np.zeros(self.pair_count, np.int32))

    def unrolled(self, ends: Mask) -> tuple[SparseDynamics, int]:
        kept = ~ends[self.pairs.row_state]
        moves = flatten.unroll(self.stages, self.actions.moves.take(indices(np.flatnonzero(kept))), len(ends))
        first_row = self.pairs.keeping(kept).first_row
        pairs = Pairs(np.append(first_row[:-1], np.arange(first_row[-1], moves.row_count + 1, dtype=INDEX)))
        rounding = max(self.actions.rounding, *(stage.rows.rounding for stage in self.stages.sequence))
        return SparseDynamics(pairs, moves, np.zeros(moves.row_count), rounding=rounding), 1 + len(self.stages.sequence)


def _has_sign(rows: SparseDynamics, sign: int) -> bool:
    """Whether no outcome pays against this sign, so that nothing cancels."""
    if rows.gross_reward is None:
        return bool(rows.reward.min(initial=0) >= 0 if sign > 0 else rows.reward.max(initial=0) <= 0)
    return bool((rows.gross_reward == sign * rows.reward).all())
