"""The value of each action, for the terminal."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from mdpcli.linalg.arrays import Indices, members, owners
from mdpcli.render.numbers import aligned
from mdpcli.render.tables import cut_note, cut_table, fits, kept, starred_cells
from mdpcli.render.text import Parts, fitted, glued, safe, titled
from mdpcli.render.view import View

MOST_COLUMNS = 12
MOST_PAIRS = 60


@fitted
def q_text(console: Console, view: View) -> Parts:
    """A column for each action if those fit, else a line for each pair."""
    rows, acting = view.model.rows, view.acting
    yield titled("Action values q(s, a)", "* marks the best" if view.result.is_optimal else "")
    if len(view.model.actions) <= MOST_COLUMNS and fits(made := _by_state(view), console):
        yield from (made, *cut_note(len(kept(len(acting))), len(acting)))
        return
    pairs = members(rows.first_row, acting)[1]
    shown = pairs[kept(len(pairs), MOST_PAIRS)]
    actions = [safe(view.model.action_name(row)) for row in shown]
    columns = view.names(rows.row_state[shown]), actions, _cells(view, shown)
    yield cut_table(["state", "action", glued("q ")], columns, len(pairs), right=[2])
    yield from cut_note(len(shown), len(pairs), "pairs")


def _by_state(view: View) -> Table:
    model, shown = view.model, view.acting[kept(len(view.acting))]
    first, rows = members(model.rows.first_row, shown)
    columns = [[Text()] * len(shown) for _ in model.actions]
    for action, line, cell in zip(model.row_action[rows], owners(first), _cells(view, rows), strict=True):
        columns[action][line] = cell
    headers = [glued(safe(action) + " ") for action in model.actions]
    return cut_table(["state", *headers], [view.names(shown), *columns], len(view.acting), range(1, len(headers) + 1))


def _cells(view: View, rows: Indices) -> list[Text]:
    result = view.result
    texts = aligned(result.q[rows], result.q_errors[rows], view.digits)
    return starred_cells(texts, view.played[rows] & result.is_optimal)
