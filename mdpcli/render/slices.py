"""States that are combinations of variables, shown by how many of the variables vary among them."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator
from functools import partial
from math import prod

import numpy as np
from rich.console import RenderableType
from rich.text import Text

from mdpcli.model import Deterministic
from mdpcli.model.arrays import NONE, Indices
from mdpcli.model.variables import Assignments, Variable
from mdpcli.render.policies import action_shares, runs, span, variable_ranges
from mdpcli.render.sheets import Paint, Sheet, row_step
from mdpcli.render.tables import MOST_ROWS, colour, table
from mdpcli.render.text import glued, listing, safe
from mdpcli.render.view import View

FEWEST_STATES = 7  # Fewer are read best as a plain table.
MOST_POLICY_COLUMNS = 25
MOST_RANGES = 5
COLOURS = ["#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#0072b2", "#b8a900"]  # Okabe and Ito's hues.
_ARGUMENT = re.compile(r"(?<==)[^,)]+")


class Slice:
    """Some states, in the box of just the variables that vary among them."""

    def __init__(self, names: Assignments, states: Indices) -> None:
        self.states = np.sort(states)
        self.variables: list[Variable] = []
        self.places: list[Indices] = []
        self.fixed: list[str] = []
        for variable, place in zip(names.variables, names.coordinates(self.states), strict=True):
            if place.min() == place.max():
                self.fixed.append(f"{variable.name}={variable.values[place[0]]}")
            else:
                self.variables.append(variable)
                self.places.append(place)

    @property
    def where(self) -> str:
        return f" at {safe(','.join(self.fixed))}" if self.fixed else ""

    @property
    def shape(self) -> list[int]:
        return [len(variable.values) for variable in self.variables]

    @property
    def state_at(self) -> Indices:
        box = np.full(self.shape, NONE)
        box[tuple(self.places)] = self.states
        return box

    @property
    def plane(self) -> str:
        """A pattern for `--state` that leaves the first two variables, through a state near the middle."""
        middle = np.argmin(sum(np.abs(place - size // 2) for place, size in zip(self.places, self.shape, strict=True)))
        others = zip(self.variables[2:], self.places[2:], strict=True)
        return ",".join([*self.fixed, *(f"{name}={values[place[middle]]}" for (name, values), place in others)])


def variables_text(view: View, names: Assignments, plain: Iterator[RenderableType]) -> Iterator[RenderableType]:
    """Ranges for one variable, sheets for two, shares for more. The `plain` table serves where sheets do not."""
    part, policy = Slice(names, view.states), view.policy
    if len(view.states) < FEWEST_STATES:
        yield from plain
    elif len(part.variables) == 2 and 4 * len(part.states) >= prod(part.shape):
        yield from _sheets(view, part)
    elif len(part.variables) == 1 and isinstance(policy, Deterministic):
        yield from variable_ranges(view, policy, part.states, part.variables[0], part.places[0])
        yield from plain
    elif len(part.variables) > 2 and len(view.states) > MOST_ROWS:
        if isinstance(policy, Deterministic):
            yield from action_shares(view, policy)
        yield from plain
        yield Text(f"To see two variables as a table, fix the others: --state {safe(part.plane)}", "dim")
    else:
        yield from plain


def _sheets(view: View, part: Slice) -> Iterator[RenderableType]:
    down, across = part.variables

    def sheet(title: str, paint: Paint) -> Sheet:
        corner = safe(f"{down.name}\\{across.name}")
        return Sheet(title + part.where, part.state_at, paint, down.values, across.values, corner)

    if isinstance(view.policy, Deterministic):
        actions = np.where(view.model.ends, -1, view.policy.actions)
        title = "Policy" + view.at_step
        if len(across.values) > MOST_POLICY_COLUMNS and (ranges := _row_ranges(view, part, actions, title)):
            yield from ranges
        else:
            used = np.unique(actions[part.states])
            cells, legend = _short_names(view, used[used >= 0])
            if used[0] < 0:
                cells[-1] = Text("·", "dim")
                legend.append("· = the end")
            yield sheet(title, lambda states: [cells[action] for action in actions[states].tolist()])
            yield Text(listing(list(map(glued, legend)), len(string.ascii_letters)), "dim")
        if view.result.is_optimal and (ties := _count_ties(view, part.states)):
            yield Text(f"Other actions tie in {ties:,} of these states: see --state or --format csv.", "dim")
        yield ""
    yield sheet(view.landscape[0].capitalize(), partial(view.heat_cells, columns=len(across.values)))


def _row_ranges(view: View, part: Slice, actions: Indices, title: str) -> list[RenderableType]:
    """Each row as ranges, if they are few. Unlike a thinned sheet, this keeps a policy's thresholds exact."""
    down, across = part.variables
    step = row_step(len(down.values))
    made = table(safe(down.name), f"{safe(across.name)}: action", right=[0])
    for label, row in zip(down.values[::step], part.state_at[::step], strict=True):
        places = np.flatnonzero(row != NONE)
        taken = actions[row[places]]
        if len(stretches := runs(taken)) > MOST_RANGES:
            return []
        texts = [
            f"{span(across.values[places[first]], across.values[places[last]])}: "
            + ("(end)" if taken[first] < 0 else view.model.actions[taken[first]])
            for first, last in stretches
        ]
        made.add_row(safe(label), listing(list(map(glued, texts))))
    note = f"  one row in {step:,}; --plot draws all" if step > 1 else ""
    return [Text.assemble((title + part.where, "bold"), (note, "dim")), made]


def _short_names(view: View, actions: Indices) -> tuple[dict[int, Text], list[str]]:
    """A short cell for each action, and the key to them: `wait` is w and `buy(n=3)` b3, or 3 if all calls are buys."""
    families: dict[str, dict[int, list[str]]] = {}
    for action, name in zip(actions.tolist(), map(safe, view.model.actions.take(actions)), strict=True):
        families.setdefault(_ARGUMENT.sub("...", name), {})[action] = _ARGUMENT.findall(name)
    calls = sum("..." in family for family in families)
    cells, legend, free = {}, [], list(string.ascii_letters)
    for position, (family, members) in enumerate(families.items()):
        if calls == 1 and "..." in family:
            legend.append(f"a cell holds what is chosen in {family}")
            # Choices ascend, so their order can be a scale of colours.
            for rank, (action, arguments) in enumerate(members.items()):
                cells[action] = Text(",".join(arguments), colour((rank + 0.5) / len(members)))
            continue
        # The last word tells send_x from send_y.
        initials = [word[0] for word in reversed(re.findall("[A-Za-z]+", family.partition("(")[0]))]
        letter = next((letter for letter in [*initials, *family, *free] if letter in free), family)
        free = [other for other in free if other != letter]
        legend.append(f"{letter}{'...' * ('...' in family)} = {family}")
        for action, arguments in members.items():
            cells[action] = Text(letter + ",".join(arguments), COLOURS[position % len(COLOURS)])
    return cells, legend


def _count_ties(view: View, states: Indices) -> int:
    model = view.model
    best = np.bincount(model.rows.row_state[view.played], minlength=len(model.states))
    return int(np.count_nonzero((best[states] > 1) & ~model.ends[states]))
