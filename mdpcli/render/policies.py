"""Policies in few words: as ranges of steps, as ranges of a variable, and as shares of the states."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from rich.console import RenderableType
from rich.text import Text

from mdpcli.linalg.arrays import Indices
from mdpcli.model import Model, Schedule
from mdpcli.render.sheets import row_step
from mdpcli.render.tables import MOST_ROWS, Bar, add_rows, cut_note, kept, table
from mdpcli.render.text import glued, listing, safe
from mdpcli.render.view import View

if TYPE_CHECKING:
    from mdpcli.render.slices import Slice

MOST_RANGES = 5
MOST_CHOICES = 20_000_000  # States x steps that are searched for a change of action.


def runs(*sequences: Indices) -> list[tuple[int, int]]:
    """The first and last position of each stretch in which no sequence changes."""
    changes = np.any([sequence[1:] != sequence[:-1] for sequence in sequences], axis=0)
    edges = [0, *(np.flatnonzero(changes) + 1).tolist(), len(sequences[0])]
    return [(start, stop - 1) for start, stop in pairwise(edges) if stop]


def span(first: object, last: object) -> str:
    return str(first) if first == last else f"{first}..{last}"


def step_ranges(model: Model, actions: Indices) -> Iterator[list[str]]:
    """For each state, `0..2: invest`, `3: harvest`, given its column of a table of actions by step."""
    names = list(model.actions)
    for own in actions.T:
        yield [f"{span(first, last)}: {names[own[first]]}" for first, last in runs(own)]


def later_steps(view: View, schedule: Schedule) -> Iterator[RenderableType]:
    """The states whose action depends on the step. Among optimal ones, a mere tie is no change."""
    searched_all = len(view.states) * len(schedule) <= MOST_CHOICES
    states = view.states if searched_all else view.states[kept(len(view.states))]
    choices = view.result.steady_actions(states) if view.result.is_optimal else schedule.table(states)
    changing = np.flatnonzero((choices != choices[:1]).any(axis=0) | (not searched_all))
    changing = changing[~view.model.rows.terminal[states[changing]]]
    if searched_all and not len(changing):
        yield Text("The same actions serve at every step.")
        return
    shown = changing[kept(len(changing))]
    total = len(changing) if searched_all else len(view.states)
    ranges = step_ranges(view.model, choices[:, shown])
    texts = [listing(list(map(glued, parts)), 5) for parts in ranges]
    made = table("state", "steps: action")
    add_rows(made, zip(view.names(states[shown]), texts, strict=True), total)
    yield Text("Where the action depends on the step" if searched_all else "The action at each step", "bold")
    yield made
    yield from cut_note(len(shown), total)


def policy_title(view: View, part: Slice) -> str:
    return "Policy" + view.at_step + part.where


def variable_ranges(view: View, part: Slice) -> list[RenderableType]:
    """`n 0..3: admit`, for one variable, unless that would be about as long as the table."""
    (name, values), places, actions = part.variables[0], part.places[0], view.actions[part.states]
    stretches = runs(actions, places - np.arange(len(places)))
    if len(stretches) > len(actions) / 2:
        return []
    shown = [stretches[position] for position in kept(len(stretches))]
    spans = [span(values[places[first]], values[places[last]]) + ":" for first, last in shown]
    lines = [
        Text.assemble(f"  {safe(name)} {text:{max(map(len, spans))}} ", (view.action_name(actions[first]), "cyan"))
        for text, (first, _) in zip(spans, shown, strict=True)
    ]
    if len(shown) < len(stretches):
        lines.insert(len(shown) // 2, Text("  ...", "dim"))
    return [Text(policy_title(view, part), "bold"), *lines, *cut_note(len(shown), len(stretches), "ranges")]


def row_ranges(view: View, part: Slice) -> list[RenderableType]:
    """For two variables, each row as ranges, if they are few. Unlike a thinned sheet, this keeps thresholds exact."""
    (down, across), box = part.variables, part.state_at
    actions = np.append(view.actions, -2)[np.minimum(box, len(view.actions))]  # -2 where there is no state.
    bands, step = runs(*actions.T), 1
    if len(bands) > MOST_ROWS:
        step = row_step(len(box))
        bands = [(row, row) for row in range(0, len(box), step)]
    made = table(safe(down.name), f"{safe(across.name)}: action", right=[0])
    for top, bottom in bands:
        texts = [
            f"{span(across.values[first], across.values[last])}: {view.action_name(actions[top, first])}"
            for first, last in runs(actions[top])
            if actions[top, first] != -2
        ]
        if len(texts) > MOST_RANGES:
            return []
        if texts:
            made.add_row(safe(span(down.values[top], down.values[bottom])), listing(list(map(glued, texts))))
    note = f"  one row in {step:,}; --plot draws all" if step > 1 else ""
    return [Text.assemble((policy_title(view, part), "bold"), (note, "dim")), made]


def action_shares(view: View) -> Iterator[RenderableType]:
    """How many states take each action."""
    actions = view.actions[view.states]
    counts = np.bincount(actions[actions >= 0], minlength=1)
    used = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    made = table("action" + view.at_step, "states", "", right=[1])
    for action in used[:10].tolist():
        made.add_row(view.action_name(action), f"{counts[action]:,}", Bar(counts[action] / counts.max(), 24))
    yield made
    yield from cut_note(len(used[:10]), len(used), "actions", "")
    yield ""
