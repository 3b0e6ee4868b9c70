"""Values and policies over variables, shown by how many of the variables vary."""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np
from rich.console import Console, RenderableType
from rich.text import Text

from mdpcli.linalg.arrays import NONE, Indices
from mdpcli.model import Deterministic
from mdpcli.model.variables import Assignments
from mdpcli.render.action_cells import long_cells, short_cells
from mdpcli.render.policies import action_shares, policy_title, row_ranges, variable_ranges
from mdpcli.render.sheets import MOST_LINES, Sheet
from mdpcli.render.slices import Slice
from mdpcli.render.tables import MOST_ROWS
from mdpcli.render.text import fitted, safe
from mdpcli.render.view import View

FEWEST_STATES = 7  # Fewer are read best as a plain table.
MOST_POLICY_COLUMNS = 25
FOLD = 10  # The values of a single variable in each row of its sheet.

Parts = Iterator[RenderableType]


def variables_text(view: View, names: Assignments, plain: Parts) -> Parts:
    """Ranges for one variable, sheets for two, shares for more. The `plain` table serves where sheets do not."""
    part = Slice(names, view.states)
    with_policy = isinstance(view.policy, Deterministic) and not view.model.is_chain
    if len(view.states) < FEWEST_STATES:
        yield from plain
    elif len(part.variables) == 2 and 4 * len(part.states) >= prod(part.shape):
        yield from _two_variables(view, part, with_policy)
    elif len(part.variables) == 1 and with_policy:
        yield from _one_variable(view, part)
        yield from plain
    elif len(part.variables) > 2 and len(view.states) > MOST_ROWS:
        if with_policy:
            yield from action_shares(view)
        yield from plain
        yield Text(f"To see two variables as a table, fix the others: --state {safe(part.plane)}", "dim")
    else:
        yield from plain


def _one_variable(view: View, part: Slice) -> Parts:
    """The policy as ranges; if it has none and the table will be cut, folded into a sheet."""
    name, values = part.variables[0]
    if not isinstance(values, range):
        return
    if ranges := variable_ranges(view, part):
        yield from (*ranges, "")
    elif len(part.states) > MOST_ROWS:
        box = np.pad(part.state_at, (values[0] % FOLD, -(values[-1] + 1) % FOLD), constant_values=NONE)
        tens = range(values[0] - values[0] % FOLD, values[-1] + 1, FOLD)
        units = [f"+{unit}" for unit in range(FOLD)]
        yield from (_policy_sheet(view, part, box.reshape(-1, FOLD), tens, units, safe(name)), *_ties(view), "")


def _two_variables(view: View, part: Slice, with_policy: bool) -> Parts:
    (down, across), box = part.variables, part.state_at
    if 2 * len(down.values) < len(across.values) <= MOST_LINES:  # Lines are cheaper than columns.
        down, across, box = across, down, box.T
    frame = down.values, across.values, safe(f"{down.name}\\{across.name}")
    if with_policy:
        ranges = row_ranges(view, part) if len(across.values) > MOST_POLICY_COLUMNS else []
        yield from (*(ranges or [_policy_sheet(view, part, box, *frame)]), *_ties(view), "")
    title = view.landscape[0].capitalize() + part.where
    yield Sheet(title, box, partial(view.heat_cells, columns=len(across.values)), *frame)


@fitted
def _policy_sheet(console: Console, view: View, part: Slice, box: Indices, *frame: Any) -> Parts:
    """With the actions' names if those fit, else with short cells and their key."""

    def sheet(cells: dict[int, Text]) -> Sheet:
        title = policy_title(view, part)
        return Sheet(title, box, lambda states: [cells[action] for action in view.actions[states].tolist()], *frame)

    used = np.unique(view.actions[part.states]).tolist()
    if (named := sheet(long_cells(view, used))).fits(console.width):
        yield named
    else:
        cells, key = short_cells(view, used)
        yield from (sheet(cells), Text(key, "dim"))


def _ties(view: View) -> Parts:
    model = view.model
    best = np.bincount(model.rows.row_state[view.played], minlength=len(model.states))
    if view.result.is_optimal and (ties := np.count_nonzero(((best > 1) & ~model.ends)[view.states])):
        yield Text(f"Other actions tie in {ties:,} of these states: see --state or --format csv.", "dim")
