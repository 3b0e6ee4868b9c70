"""A grid as its own map: heat for values, arrows for actions, and an episode's path."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from rich.console import Console
from rich.text import Text

from mdpcli.linalg.arrays import Indices
from mdpcli.model import Model
from mdpcli.model.grid import PLAIN, GridCells
from mdpcli.render.sheets import Paint, Sheet
from mdpcli.render.text import Parts, fitted, safe
from mdpcli.render.view import View

GLYPHS = {"left": "←", "up": "↑", "down": "↓", "right": "→", "stay": "•"}
EVERY_WAY = "←↑↓→"
MOST_PATH_CELLS = 18  # Along each side.


@fitted
def paired_maps(console: Console, grid: GridCells, titles: tuple[str, str, str], values: Paint, moves: Paint) -> Parts:
    """Side by side in one map if that fits, or else in a map each. The `titles` are of values, moves and both."""

    def both(states: Indices) -> list[Text]:
        firsts, seconds = values(states), moves(states)
        width = max(second.cell_len for second in seconds)
        return [
            Text(f"{first.plain} {second.plain}{' ' * (width - second.cell_len)} ", first.style)
            for first, second in zip(firsts, seconds, strict=True)
        ]

    def brief(states: Indices) -> list[Text]:
        return [Text(cell.plain.replace(EVERY_WAY, "*"), cell.style) for cell in moves(states)]

    together, whole = grid_sheet(grid, titles[2], both), grid_sheet(grid, titles[1], moves)
    shortened = grid_sheet(grid, titles[1], brief)
    if together.fits(console.width):
        yield together
        return
    yield from (grid_sheet(grid, titles[0], values), "")
    if not whole.fits(console.width) and shortened.fits(console.width):
        yield from (shortened, Text(f"* = {EVERY_WAY}", "dim"))
    else:
        yield whole


def grid_sheet(grid: GridCells, title: str, paint: Paint, window: tuple[slice, slice] = (slice(None),) * 2) -> Sheet:
    rows, columns = (range(1, size + 1)[part] for size, part in zip(grid.shape, window, strict=True))
    return Sheet(title, grid.state_at[window], paint, rows, columns, hole="░")


def grid_text(view: View, grid: GridCells) -> Parts:
    model, name = view.model, view.landscape[0]
    values = partial(view.heat_cells, columns=grid.shape[1])

    def policy(states: Indices) -> list[Text]:
        moves = [arrows(model, view.played_at(state)) for state in states]
        return list(map(Text, marked(grid, states, moves), (cell.style for cell in values(states))))

    moves = ("best move" if view.result.is_optimal else "move") + view.at_step
    titles = (name.capitalize(), moves.capitalize(), f"{name.capitalize()} and {moves}")
    yield paired_maps(grid, titles, values, policy)
    if view.gain_varies:
        yield Text("The gain differs by cell, so the bias is not drawn: see --state or --format csv.", "dim")


def path_text(model: Model, grid: GridCells, states: Indices, actions: Indices) -> Parts:
    """The moves made in each cell, in the part of the map around as much of the path as fits."""
    places = grid.coordinates(states)
    spreads = [np.maximum.accumulate(place) - np.minimum.accumulate(place) for place in places]
    length = min(int(np.count_nonzero(spread < MOST_PATH_CELLS)) for spread in spreads)
    down, across = (_around(place[:length], size) for place, size in zip(places, grid.shape, strict=True))
    made: dict[int, set[int]] = {}
    for state, action in zip(states[: length - 1].tolist(), actions.tolist(), strict=False):
        made.setdefault(state, set()).add(action)
    styles = {**dict.fromkeys(made, "cyan"), int(states[0]): "bold cyan", int(states[length - 1]): "bold reverse cyan"}

    def paint(cells: Indices) -> list[Text]:
        texts = marked(grid, cells, [arrows(model, made.get(state, ())) for state in cells.tolist()])
        return [Text(text or "·", styles.get(state, "dim")) for text, state in zip(texts, cells.tolist(), strict=True)]

    ends = [safe(model.states[states[position]]) for position in (0, length - 1)]
    which = "Moves" if length == len(states) else f"The first {length - 1:,} moves"
    yield grid_sheet(grid, f"{which} of episode 1, from {ends[0]} to {ends[1]}", paint, (down, across))


def arrows(model: Model, actions: Iterable[int]) -> str:
    moves = set(map(model.name_of, actions))
    return "".join(glyph for move, glyph in GLYPHS.items() if move in moves)


def marked(grid: GridCells, states: Indices, texts: list[str]) -> list[str]:
    """Each text after its cell's own character, unless that is the plain one."""
    symbols = grid.symbols[grid.coordinates(states)].tolist()
    return [text if symbol == PLAIN else safe(symbol) + text for symbol, text in zip(symbols, texts, strict=True)]


def _around(place: Indices, size: int) -> slice:
    middle = (int(place.min()) + int(place.max()) + 1) // 2
    start = max(min(middle - MOST_PATH_CELLS // 2, size - MOST_PATH_CELLS), 0)
    return slice(start, start + MOST_PATH_CELLS)
