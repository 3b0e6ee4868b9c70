"""Follows play through the stages, to show how it comes to a case that is wrong."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mdpcli.linalg.arrays import Mask
from mdpcli.model.dynamics.stages import Stage
from mdpcli.spec.variables.blocks import Block
from mdpcli.spec.variables.layout import Layout
from mdpcli.spec.variables.space import Space
from mdpcli.spec.variables.tables import find_draw


def reached(space: Space, laid: Layout, stages: Sequence[Stage]) -> Mask:
    """The cells that play can be in after an action and these stages."""
    box = np.zeros(space.shape, bool)
    box.ravel()[laid.rows.moves.target] = True
    for stage in stages:
        box = stage.reach(box)
    return box


def _having(space: Space, axes: tuple[int, ...], combination: int) -> Mask:
    own = np.arange(np.prod([space.shape[axis] for axis in axes], dtype=int)) == combination
    return space.full(space.along(axes, own))


def in_state(space: Space, block: Block, combination: int) -> str:
    cell = (_having(space, space.axes(block.words), combination) & space.is_acting).argmax()
    return f", in state {space.name(int(cell))}"


def after_action(space: Space, laid: Layout, stages: Sequence[Stage], axes: tuple[int, ...], combination: int) -> str:
    box = _having(space, axes, combination)
    values = space.name(int(box.argmax())).split(",")
    at = ", when the stage starts from " + ",".join(values[axis] for axis in axes) if axes else ","
    return f", after {_pair(space, laid, _first_row(laid, _goals(stages, box)[0]))}{at}"


def escape(space: Space, laid: Layout, actions: Sequence[Block], stages: Sequence[tuple[Block, Stage]]) -> str | None:
    """Words a step that ends in a combination that `where` leaves out, if there is one."""
    matrices = [stage for _, stage in stages]
    outside = reached(space, laid, matrices) & ~space.is_state
    if not outside.any():
        return None
    end = int(outside.argmax())
    goals = _goals(matrices, _having(space, tuple(range(len(space.shape))), end))
    row = _first_row(laid, goals[0])
    cell = int(np.ravel_multi_index(space.states.coordinates(laid.rows.pairs.row_state[row]), space.shape))
    draws: list[str] = []
    for blocks, goal in zip([actions, *([block] for block, _ in stages)], goals, strict=True):
        drawn, cell = next(filter(None, (find_draw(block, space, cell, goal) for block in blocks)))
        draws += drawn
    return _pair(space, laid, row) + f" with {', '.join(draws)}" * bool(draws) + f" can lead to {space.name(end)}"


def _goals(stages: Sequence[Stage], box: Mask) -> list[Mask]:
    """The cells from which play can come into `box`: after the action, and after each of these stages."""
    goals = [box]
    for stage in reversed(stages):
        goals.insert(0, stage.expect(goals[0].astype(float)) > 0)
    return goals


def _first_row(laid: Layout, goal: Mask) -> int:
    return int(np.searchsorted(laid.rows.moves.first, goal.ravel()[laid.rows.moves.target].argmax(), side="right")) - 1


def _pair(space: Space, laid: Layout, row: int) -> str:
    state = f"state {space.states[laid.rows.pairs.row_state[row]]}"
    return state if laid.actions is None else f"{state} under {laid.actions[laid.rows.pairs.row_action[row]]}"
