"""Follows play through the blocks of a step, to show how it comes to a case that is wrong."""

from collections.abc import Sequence
from math import prod

import numpy as np

from mdpcli.lang.program import Space
from mdpcli.linalg.arrays import Mask, mask_of
from mdpcli.model import Names, SparseDynamics
from mdpcli.model.dynamics.stages import Stage
from mdpcli.model.variables import embed, project
from mdpcli.spec.variables.cases import draw_names
from mdpcli.spec.variables.layout import as_stage
from mdpcli.spec.variables.tabulation import Table


class Step:
    """The actions, laid out as `rows` that lead to cells, and the stages so far. A chain has no `names` of actions."""

    def __init__(self, space: Space, actions: Sequence[Table], rows: SparseDynamics, names: Names | None) -> None:
        self.space, self.actions, self.rows, self.names = space, actions, rows, names
        self.stages, self.matrices = list[Table](), list[Stage]()

    def add(self, stage: Table) -> None:
        self.stages.append(stage)
        self.matrices.append(as_stage(stage))

    @property
    def strays(self) -> bool:
        return any(table.strays for table in (*self.actions, *self.stages))

    def reached(self) -> Mask:
        """The cells that play can be in at this point."""
        box = mask_of(self.rows.moves.target, prod(self.space.shape)).reshape(self.space.shape)
        for stage in self.matrices:
            box = stage.reach(box)
        return box

    def whence(self, axes: tuple[int, ...], combination: int) -> str:
        box = _having(self.space, axes, combination)
        values = self.space.name(int(box.argmax())).split(",")
        at = ", when the stage starts from " + ",".join(values[axis] for axis in axes) if axes else ","
        return f", after {self._pair(self._goals(box)[0])[0]}{at}"

    def escape(self) -> str | None:
        """Words a step that ends in a combination that `where` leaves out, if there is one."""
        space = self.space
        if space.states.state_cell is None or not (outside := self.reached() & ~space.is_state).any():
            return None
        end, draws = int(outside.argmax()), []
        goals = self._goals(_having(space, tuple(range(len(space.shape))), end))
        pair, cell = self._pair(goals[0])
        for tables, goal in zip([self.actions, *([stage] for stage in self.stages)], goals, strict=True):
            drawn, cell = next(filter(None, (self._draws(table, cell, goal) for table in tables)))
            draws += drawn
        return pair + f" with {', '.join(draws)}" * bool(draws) + f" can lead to {space.name(end)}"

    def _goals(self, box: Mask) -> list[Mask]:
        """The cells from which play can come into `box`: after the action, and after each stage."""
        goals = [box]
        for stage in reversed(self.matrices):
            goals.insert(0, stage.expect(goals[0].astype(float)) > 0)
        return goals

    def _pair(self, goal: Mask) -> tuple[str, int]:
        """Words the first state and action that lead into `goal`, and gives that state's cell."""
        moves, pairs, states = self.rows.moves, self.rows.pairs, self.space.states
        row = np.searchsorted(moves.first, goal.ravel()[moves.target].argmax(), side="right") - 1
        state = pairs.row_state[row]
        action = "" if self.names is None else f" under {self.names[pairs.row_action[row]]}"
        return f"state {states[state]}{action}", int(np.ravel_multi_index(states.coordinates(state), states.shape))

    def _draws(self, table: Table, cell: int, goal: Mask) -> tuple[list[str], int] | None:
        """The first draws, such as `d=3`, with which a block leads from a cell into `goal`, and the cell reached."""
        shape, axes = self.space.shape, table.axes
        combination = project(shape, axes, np.array([cell]))
        for piece, _ in table.pieces(combination):
            cells = piece.full(cell - embed(shape, axes, combination) + embed(shape, axes, piece.target))
            for case in map(tuple, np.argwhere(goal.ravel()[cells] & (piece.probability > 0))):
                return draw_names(piece.cases.block, piece.drawn, case), int(cells[case])
        return None


def in_state(space: Space, axes: tuple[int, ...], combination: int) -> str:
    return f", in state {space.name(int((_having(space, axes, combination) & space.is_acting).argmax()))}"


def _having(space: Space, axes: tuple[int, ...], combination: int) -> Mask:
    return space.full(space.along(axes, np.arange(prod(space.shape[axis] for axis in axes)) == combination))
