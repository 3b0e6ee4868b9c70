"""Random stages that follow every action, kept as small matrices over their own variables."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from mdpcli.linalg.arrays import NONE, Indices, Mask, Numbers
from mdpcli.linalg.matrix import row_rounding
from mdpcli.linalg.strips import AxisProduct
from mdpcli.model.dynamics.sparse import SparseDynamics
from mdpcli.model.variables import cell_states


@dataclass(frozen=True, eq=False)
class Stage:
    """One row for each combination of the variables on `axes` (ascending, the last fastest), leading to another.

    No row repeats a target. A combination that play never meets may just stay where it is.
    """

    axes: tuple[int, ...]
    rows: SparseDynamics

    def expect(self, box: Numbers) -> Numbers:
        """The mean of `box` after this stage, from each cell."""
        return self._along_axes(box, self.product.times)

    def forward(self, box: Numbers) -> Numbers:
        """What arrives in each cell, given a mass on each."""
        return self._along_axes(box, self.product.forward)

    def reach(self, box: Mask) -> Mask:
        """The cells that this stage can lead to from those in `box`."""
        return self.forward(box.astype(float)) > 0

    def agreed(self, box: Indices) -> Indices:
        """For each cell, the entry of `box` at all the cells that it can lead to, or NONE if they differ."""
        starts, sizes, target = self.rows.moves.first[:-1], self.rows.moves.lengths, self.rows.moves.target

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
        result = operation(moved.reshape(prod(moved.shape[:first]), self.rows.moves.row_count, -1))
        return np.moveaxis(result.reshape(moved.shape), together, self.axes)

    @cached_property
    def _only_pays(self) -> bool:
        return np.array_equal(self.rows.moves.target, np.arange(self.rows.moves.row_count))

    @cached_property
    def product(self) -> AxisProduct:
        return AxisProduct(self.rows.moves)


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
        each = (stage.rows.rounding + row_rounding(int(stage.rows.moves.lengths.max())) for stage in self.sequence)
        return float(np.expm1(sum(each)))

    @cached_property
    def work(self) -> int:
        """Of `expect`, in multiplications."""
        return int(sum(stage.product.work(prod(self.shape) // stage.rows.moves.row_count) for stage in self.sequence))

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

    def forward(self, cells: Numbers, each: Callable[[Stage, Numbers], Numbers] = Stage.forward) -> Numbers:
        """What arrives in each state from the cells: their mass or, with `Stage.reach`, whether anything does."""
        box = cells.reshape(self.shape)
        for stage in self.sequence:
            box = each(stage, box)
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
