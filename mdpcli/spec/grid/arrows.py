"""Policies drawn as a map of arrows."""

import numpy as np

from mdpcli.model import Deterministic, Model, Policy
from mdpcli.model.grid import ARROWS, GridCells
from mdpcli.spec import limits
from mdpcli.spec.grid.drawing import read_drawing
from mdpcli.spec.reading import Reading
from mdpcli.spec.tree import Node

MEANINGS = {arrow: move for move, arrow in ARROWS.items()} | {"↑": "up", "→": "right", "↓": "down", "←": "left"}


def read_arrows(reading: Reading, node: Node, model: Model) -> Policy | None:
    cells, drawing = model.states, read_drawing(reading, node, "the arrow map")
    assert isinstance(cells, GridCells)
    if drawing is None:
        return None
    if drawing.symbols.shape != cells.shape:
        message = "the arrow map is {} by {} cells, and the map {} by {}".format(*drawing.symbols.shape, *cells.shape)
        reading.report("policy-incomplete", message, node, "walls and terminals take a character too, any will do")
        return None
    symbols, actions = drawing.symbols.ravel()[cells.state_cell], np.full(len(cells), -1)
    for arrow, move in MEANINGS.items():
        if (action := model.actions.find(move)) is not None:
            actions[symbols == arrow] = action
    if len(model.actions) == 1:
        actions[~np.isin(symbols, list(MEANINGS))] = 0
    is_wrong = (actions < 0) & ~model.rows.terminal
    help = "the arrows are " + ", ".join(f"{ARROWS[move]} for {move}" for move in model.actions)
    for symbol in list(dict.fromkeys(symbols[is_wrong].tolist()))[: limits.REPEATS]:
        state = int((is_wrong & (symbols == symbol)).argmax())
        where = drawing.span(*divmod(int(cells.state_cell[state]), cells.shape[1]))
        if symbol in MEANINGS:
            reading.report(
                "unknown-action", f"{MEANINGS[symbol]} in {cells[state]} is not among the moves", where, help
            )
        else:
            reading.report("policy-incomplete", f"{cells[state]} has {symbol}, which is no arrow", where, help)
    return None if is_wrong.any() else Deterministic(cells, model.actions, np.where(model.rows.terminal, -1, actions))
