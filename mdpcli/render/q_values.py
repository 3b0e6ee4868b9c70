"""The value of each action, for the terminal."""

from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from mdpcli.linalg.arrays import Indices, members
from mdpcli.render.numbers import aligned
from mdpcli.render.tables import add_rows, cut_note, fits, kept, starred_cells, table
from mdpcli.render.text import fitted, glued, safe
from mdpcli.render.view import View

MOST_COLUMNS = 12
MOST_PAIRS = 60


@fitted
def q_text(console: Console, view: View) -> Iterator[RenderableType]:
    """A column for each action if those fit, else a line for each pair."""
    rows = view.model.rows
    key = "  * marks the best" if view.result.is_optimal else ""
    yield Text.assemble(("Action values q(s, a)", "bold"), (key, "dim"))
    acting = view.states[~rows.terminal[view.states]]
    if len(view.model.actions) <= MOST_COLUMNS:
        made = _by_state(view, acting)
        if fits(made, console):
            yield made
            yield from cut_note(len(kept(len(acting))), len(acting))
            return
    pairs = members(rows.first_row, acting)[1]
    shown = pairs[kept(len(pairs), MOST_PAIRS)]
    actions = [safe(view.model.action_name(row)) for row in shown]
    made = table("state", "action", glued("q "), right=[2])
    add_rows(made, zip(view.names(rows.row_state[shown]), actions, _cells(view, shown), strict=True), len(pairs))
    yield made
    yield from cut_note(len(shown), len(pairs), "pairs")


def _by_state(view: View, acting: Indices) -> Table:
    model, shown = view.model, acting[kept(len(acting))]
    rows = members(model.rows.first_row, shown)[1]
    lines: dict[int, list[Text]] = {state: [Text()] * len(model.actions) for state in shown.tolist()}
    for row, cell in zip(rows, _cells(view, rows), strict=True):
        lines[int(model.rows.row_state[row])][model.row_action[row]] = cell
    headers = [glued(safe(action) + " ") for action in model.actions]
    made = table("state", *headers, right=range(1, len(headers) + 1))
    add_rows(made, ([safe(model.states[state]), *line] for state, line in lines.items()), len(acting))
    return made


def _cells(view: View, rows: Indices) -> list[Text]:
    result = view.result
    texts = aligned(result.q[rows], result.q_errors[rows], view.digits)
    return starred_cells(texts, view.played[rows] & result.is_optimal)
