"""Policies in few words: as ranges of steps, as ranges of a variable, and as shares of the states."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from rich.console import RenderableType
from rich.text import Text

from mdpcli.model import Deterministic, Model, Schedule
from mdpcli.model.arrays import Indices
from mdpcli.render.tables import add_rows, bar, cut_note, kept, table
from mdpcli.render.text import glued, listing, safe
from mdpcli.render.view import View

if TYPE_CHECKING:
    from mdpcli.model.variables import Variable

MOST_CHOICES = 20_000_000  # States x steps that are searched for a change of action.


def runs(*sequences: Indices) -> list[tuple[int, int]]:
    """The first and last position of each stretch in which no sequence changes."""
    changes = np.any([sequence[1:] != sequence[:-1] for sequence in sequences], axis=0)
    edges = [0, *(np.flatnonzero(changes) + 1).tolist(), len(sequences[0])]
    return [(start, stop - 1) for start, stop in pairwise(edges) if stop]


def span(first: object, last: object) -> str:
    return str(first) if first == last else f"{first}..{last}"


def step_ranges(model: Model, states: Indices, choices: Indices) -> Iterator[list[str]]:
    """For each state, `0..2: invest`, `3: harvest`, given its column of a schedule's choices."""
    names = list(model.actions)
    for row, own in zip(model.rows.first_row[states].tolist(), choices.T, strict=True):
        yield [f"{span(first, last)}: {names[model.row_action[row + int(own[first])]]}" for first, last in runs(own)]


def later_steps(view: View, schedule: Schedule) -> Iterator[RenderableType]:
    """The states whose action depends on the step."""
    searched_all = len(view.states) * len(schedule) <= MOST_CHOICES
    states = view.states if searched_all else view.states[kept(len(view.states))]
    choices = schedule.choices(states)
    changing = np.flatnonzero((choices != choices[:1]).any(axis=0) | (not searched_all))
    changing = changing[~view.model.rows.terminal[states[changing]]]
    if searched_all and not len(changing):
        yield Text("The same actions serve at every step.")
        return
    shown = changing[kept(len(changing))]
    total = len(changing) if searched_all else len(view.states)
    ranges = step_ranges(view.model, states[shown], choices[:, shown])
    texts = [listing(list(map(glued, parts)), 5) for parts in ranges]
    made = table("state", "steps: action")
    add_rows(made, zip(view.names(states[shown]), texts, strict=True), total)
    yield Text("Where the action depends on the step" if searched_all else "The action at each step", "bold")
    yield made
    yield from cut_note(len(shown), total)


def variable_ranges(
    view: View, policy: Deterministic, states: Indices, variable: Variable, places: Indices
) -> Iterator[RenderableType]:
    """`n 0..3: admit`, for states in which one variable ascends, unless that would be as long as the table."""
    actions = np.where(view.model.ends[states], -1, policy.actions[states])
    stretches = runs(actions, places - np.arange(len(places)))
    if len(stretches) > len(states) / 2 or not isinstance(variable.values, range):
        return
    shown = [stretches[position] for position in kept(len(stretches))]
    spans = [span(variable.values[places[first]], variable.values[places[last]]) + ":" for first, last in shown]
    yield Text("Policy" + view.at_step, "bold")
    for position, (text, (first, _)) in enumerate(zip(spans, shown, strict=True)):
        if len(shown) < len(stretches) and position == len(shown) // 2:
            yield Text("  ...", "dim")
        action = "(end)" if actions[first] < 0 else safe(view.model.actions[actions[first]])
        yield Text.assemble(f"  {safe(variable.name)} {text.ljust(max(map(len, spans)))} ", (action, "cyan"))
    yield from cut_note(len(shown), len(stretches), "ranges")
    yield ""


def action_shares(view: View, policy: Deterministic) -> Iterator[RenderableType]:
    """How many states take each action."""
    actions = policy.actions[view.states]
    counts = np.bincount(actions[actions >= 0], minlength=1)
    used = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    made = table("action" + view.at_step, "states", "", right=[1])
    for action in used[:10].tolist():
        made.add_row(safe(view.model.actions[action]), f"{counts[action]:,}", bar(counts[action] / counts.max(), 24))
    yield made
    yield from cut_note(len(used[:10]), len(used), "actions", "")
    yield ""
