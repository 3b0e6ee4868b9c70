"""The values after each iteration, as textbooks print them."""

import numpy as np
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.text import Text

from mdpcli.linalg.arrays import Indices, Numbers
from mdpcli.model.grid import GridCells
from mdpcli.render.maps import arrows, grid_sheet, paired_maps
from mdpcli.render.numbers import aligned, are_long, doubles, number
from mdpcli.render.tables import cut_note, cut_table, heat_cells, kept
from mdpcli.render.text import Parts, fitted, glued, titled
from mdpcli.render.view import View
from mdpcli.solvers.settings import Iterate
from mdpcli.wording import compact

MOST_MAPPED_CELLS = 200
MOST_MAPS = 6
MOST_STATES = 20
ADVICE = "Get more with --format csv."


def trace_text(view: View) -> Parts:
    trace, grid = view.result.trace, view.model.states
    if isinstance(grid, GridCells) and view.is_whole and len(grid) <= MOST_MAPPED_CELLS:
        shown = [sweep for sweep in trace if len(trace) <= MOST_MAPS or sweep.number in (0, 1, 2, 3, 10)]
        for sweep in shown:
            if sweep is not shown[0]:
                yield ""
            yield _map(view, grid, sweep)
        yield from cut_note(len(shown), len(trace), "iterations", ADVICE)
    else:
        yield _trace_table(view)


def change(before: Iterate, after: Iterate) -> float | None:
    """The largest change of a finite value in one iteration; None across a gap in the trace."""
    if after.number != before.number + 1:
        return None
    with np.errstate(invalid="ignore"):
        moved = np.abs(doubles(after.values) - doubles(before.values))
    return float(moved[np.isfinite(moved)].max(initial=0))


def _brief(values: Numbers) -> Numbers:
    return doubles(values) if are_long(values) else values


def _map(view: View, grid: GridCells, sweep: Iterate) -> RenderableType:
    def values(states: Indices) -> list[Text]:
        return heat_cells(_brief(sweep.values[states]), None, 5, view.model.objective.minimize, view.model.ends[states])

    title, choice = f"Iteration {sweep.number:,}", sweep.choice
    if choice is None or not view.result.is_optimal:
        return grid_sheet(grid, title, values)

    def moves(states: Indices) -> list[Text]:
        return [Text("" if action < 0 else arrows(view.model, [action])) for action in choice.actions[states].tolist()]

    return paired_maps(grid, (title, "Its moves", title), values, moves)


@fitted
def _trace_table(console: Console, view: View) -> Parts:
    """A line for each iteration, and a column for as many states as fit."""
    trace = view.result.trace
    positions = kept(len(trace)).tolist()
    sweeps = [trace[position] for position in positions]
    changes = [change(trace[at - 1], trace[at]) for at in positions]
    moved = ["" if size is None else number(size, digits=2) for size in changes]
    columns = [("k", [f"{sweep.number:,}" for sweep in sweeps]), ("change", moved)]
    acting = view.acting if view.is_whole else view.states
    for state in acting[:MOST_STATES]:
        columns.insert(-1, (compact(view.model.states[state]), _column(view, state, sweeps)))
        width = sum(max(map(cell_len, [header, *cells])) + 2 for header, cells in columns) - 2
        if width > console.width and len(columns) > 3:
            del columns[-2]
            break
    headers, cells = zip(*columns, strict=True)
    yield from (titled("After k iterations"), cut_table(headers, cells, len(trace), right=range(len(columns))))
    yield from cut_note(len(sweeps), len(trace), "iterations", ADVICE)
    yield from cut_note(len(columns) - 2, len(acting))


def _column(view: View, state: int, sweeps: list[Iterate]) -> list[str]:
    model = view.model
    cells = aligned(_brief(np.array([sweep.values[state] for sweep in sweeps])), digits=view.digits - 1)
    if view.result.is_optimal and not model.is_chain:
        actions = [-1 if sweep.choice is None else sweep.choice.actions[state] for sweep in sweeps]
        names = ["" if action < 0 else compact(model.actions[action]) for action in actions]
        width = max(map(len, names))
        cells = [f"{cell} {name:{width}}" for cell, name in zip(cells, names, strict=True)] if width else cells
    return list(map(glued, cells))
