"""Random stages that follow every action, kept as small matrices over their own variables."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from mdpcli.linalg.arrays import EPSILON, NONE, Indices, Mask, Numbers
from mdpcli.model.matrix import Matrix
from mdpcli.model.rows import Outcomes, Rows
from mdpcli.model.variables import cell_states

if TYPE_CHECKING:
    from mdpcli.model.model import Model


@dataclass(frozen=True, eq=False)
class Stage:
    """One row for each combination of the variables on `axes` (ascending, the last fastest), leading to another.

    No row repeats a target. A combination that play never meets may just stay where it is.
    """

    axes: tuple[int, ...]
    rows: Rows
    joint: Callable[[], Outcomes]

    def expect(self, box: Numbers) -> Numbers:
        """The mean of `box` after this stage, from each cell."""
        return self._along_axes(box, self._matrix.times)

    def reach(self, box: Mask) -> Mask:
        """The cells that this stage can lead to from those in `box`."""
        return self._along_axes(box.astype(float), self._matrix.leads_to) > 0

    def agreed(self, box: Indices) -> Indices:
        """For each cell, the entry of `box` at all the cells that it can lead to, or NONE if they differ."""
        starts, sizes, target = self.rows.first_entry[:-1], np.diff(self.rows.first_entry), self.rows.target

        def compare(entries: Indices) -> Indices:
            common = entries[:, target[starts]]
            undecided, rank = np.flatnonzero(sizes > 1), 1
            while len(undecided):  # Most rows are settled by their second target.
                same = common[:, undecided] == entries[:, target[starts[undecided] + rank]]
                common[:, undecided] = still = np.where(same, common[:, undecided], NONE)
                rank += 1
                undecided = undecided[(sizes[undecided] > rank) & (still != NONE).any(axis=(0, 2))]
            return common

        return self._along_axes(box, compare)

    def _along_axes(self, box: Numbers, operation: Callable[[Numbers], Numbers]) -> Numbers:
        """Apply an operation on the middle axis of (before, combinations, after), copying only if need be."""
        if self._only_pays:
            return box
        count, first = len(self.axes), self.axes[0] if self.axes else 0
        together = tuple(range(first, first + count))
        moved = np.moveaxis(box, self.axes, together)
        result = operation(moved.reshape(prod(moved.shape[:first]), self.rows.row_count, -1))
        return np.moveaxis(result.reshape(moved.shape), together, self.axes)

    @cached_property
    def _only_pays(self) -> bool:
        return np.array_equal(self.rows.target, np.arange(self.rows.row_count))

    @cached_property
    def _matrix(self) -> Matrix:
        return Matrix(self.rows)


@dataclass(frozen=True, eq=False)
class Stages:
    """A cell is a flat position in the box of all the variables' combinations, the last variable fastest."""

    shape: tuple[int, ...]
    state_cell: Indices | None  # None when every cell is a state.
    sequence: tuple[Stage, ...]

    @cached_property
    def cell_state(self) -> Indices:
        """NONE for a cell that is no state. No step ends in one."""
        return cell_states(self.shape, self.state_cell)

    @cached_property
    def rounding(self) -> float:
        """`expect(values)` is within this times `expect(|values|)` of its value in the model as written."""
        each = (s.rows.rounding + (int(np.diff(s.rows.first_entry).max()) + 2) * EPSILON for s in self.sequence)
        return float(np.expm1(sum(each)))

    def expect(self, values: Numbers) -> Numbers:
        """For each cell, the mean of the states' finite `values` after all stages. No rewards, no discount."""
        box = values
        if self.state_cell is not None:
            box = np.zeros(prod(self.shape), values.dtype)
            box[self.state_cell] = values
        box = box.reshape(self.shape)
        for stage in reversed(self.sequence):
            box = stage.expect(box)
        return box.flatten() if np.may_share_memory(box, values) else box.ravel()

    def reach(self, cells: Mask) -> Mask:
        """The states that the stages can lead to from these cells."""
        box = cells.reshape(self.shape)
        for stage in self.sequence:
            box = stage.reach(box)
        return box.ravel() if self.state_cell is None else box.ravel()[self.state_cell]

    def sure_state(self, cells: Indices) -> Indices:
        """The state that each cell surely ends in, or NONE where that is random."""
        return self._sure_states[cells]

    @cached_property
    def _sure_states(self) -> Indices:
        box = self.cell_state.reshape(self.shape)
        for stage in reversed(self.sequence):
            box = stage.agreed(box)
        return box.ravel()

    def outcomes(self, model: Model, rows: Indices) -> Outcomes:
        """p(next state, reward) over the whole step, for a few of the model's rows."""
        from mdpcli.model.flatten import whole_outcomes

        return whole_outcomes(model, self, rows)

    def flatten(self, model: Model) -> Model:
        """The same states and rows without stages, in doubles or Fractions."""
        from mdpcli.model.flatten import flatten

        return flatten(model, self)
