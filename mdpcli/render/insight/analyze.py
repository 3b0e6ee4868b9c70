"""A Markov chain's classes, long-run shares and endings."""

from itertools import pairwise
from typing import Any

import numpy as np
from rich.console import Console
from rich.text import Text

from mdpcli.analysis.markov_chain import Analysis
from mdpcli.linalg.arrays import EPSILON, Bounded, Indices
from mdpcli.model.grid import GridCells
from mdpcli.render.data import Columns, Keyed
from mdpcli.render.maps import grid_sheet
from mdpcli.render.numbers import aligned, number
from mdpcli.render.phrases import from_start, heading
from mdpcli.render.tables import MOST_ROWS, THE_REST, Bar, cut_note, cut_table, heat_cells, kept, table, value_cells
from mdpcli.render.text import Parts, count, fitted, glued, titled
from mdpcli.wording import compact

MOST_CLASSES = 8
MOST_NAMED = 6
LIKELIEST = 12


def as_text(analysis: Analysis, policy_name: str, states: Indices, digits: int) -> Parts:
    model, start, classes = analysis.model, analysis.start, analysis.classes
    yield heading(model, f"the Markov chain under {policy_name}" if policy_name else "the Markov chain")
    if model.criterion.horizon is not None:
        kept_policy = ", with the actions of step 0" if analysis.varies_by_step and not model.is_chain else ""
        yield Text(f"The chain is followed past the horizon{kept_policy}.", "yellow")
    yield from ("", *_classes(analysis))
    where = from_start(model, start.states)
    settled = classes.closed[classes.of_state] & analysis.reached
    if shares := analysis.long_run:
        for title, header, among in (
            (f"Long-run share of time {where}", "share", settled & ~analysis.ends),
            (f"Where it ends {where}", "probability", settled & analysis.ends),
        ):
            if among[states].any():
                yield from ("", Text(title, "bold"), *_shares(analysis, shares, states[among[states]], header, digits))
        if analysis.ends.any() and (endless := settled & ~analysis.ends).any():
            # The errors of very many states can add up to more than those of the ends.
            own, ended = ((shares.values[some].sum(), shares.errors[some].sum()) for some in (endless, analysis.ends))
            never = number(*(own if own[1] <= ended[1] + EPSILON else (1 - ended[0], ended[1] + EPSILON)), digits)
            yield from ("", Text.assemble(f"The chance {where} that it never ends: ", (never, "bold")))
    if analysis.steps_to_end and analysis.ends.any():
        yield from ("", _steps(analysis, analysis.steps_to_end, states, where, digits))


def as_json(analysis: Analysis, states: Indices) -> dict[str, Any]:
    model, classes = analysis.model, analysis.classes
    names = model.states.take(classes.members)

    def by_state(part: Bounded | None, some: Indices) -> Keyed | None:
        return Keyed.numbers(model.states, some, part.values) if part else None

    facts = pairwise(classes.first.tolist()), classes.closed.tolist(), classes.periods.tolist()
    lump = classes.closed.argmin()
    return {
        "classes": (
            {"states": names[begin:end], "closed": closed, "period": period or None}
            for (begin, end), closed, period in zip(*facts, strict=True)
            if closed or not classes.lumped
        ),
        **({"transient": names[classes.first[lump] : classes.first[lump + 1]]} if classes.lumped else {}),
        "long_run": by_state(analysis.long_run, states),
        "ends_in": by_state(analysis.long_run, states[analysis.ends[states]]),
        "steps_to_end": by_state(analysis.steps_to_end, states),
        "error_bound": analysis.error_bound,
    }


def as_csv(analysis: Analysis, states: Indices) -> Columns:
    classes, own = analysis.classes, analysis.classes.of_state[states]
    parts = {"long_run": analysis.long_run, "steps_to_end": analysis.steps_to_end}
    return {
        "state": analysis.model.states.take(states),
        "class": np.where(classes.closed, classes.closed.cumsum().astype(str), "")[own].tolist()
        if classes.lumped
        else own + 1,
        "closed": classes.closed[own],
        "period": [str(period or "") for period in classes.periods[own].tolist()],
        **{name: part.values[states] if part else [None] * len(states) for name, part in parts.items()},
    }


def _classes(analysis: Analysis) -> Parts:
    """The closed classes and then the transient ones, each with the largest first."""
    model, classes = analysis.model, analysis.classes
    sizes, closed = np.diff(classes.first).astype(int), int(classes.closed.sum())
    summary = f"{closed:,} closed, {len(classes) - closed:,} transient" if len(classes) > 1 else "one: irreducible"
    if classes.lumped:
        summary = f"{closed:,} closed; the transient ones are not told apart"
    yield titled("Classes", summary)
    made = table("kind", "period", "size", "states", right=[1, 2])
    for kind, among in (("closed", classes.closed), ("transient", ~classes.closed)):
        ranked = np.flatnonzero(among)[np.argsort(-sizes[among], kind="stable")]
        shown = len(ranked) if len(ranked) <= MOST_CLASSES else MOST_CLASSES // 2
        for own in ranked[:shown]:
            states = classes.states(own)
            names = [glued(compact(name)) for name in model.states.take(states[:MOST_NAMED])]
            separator = "; " if any("," in name for name in names) else ", "
            made.add_row(
                Text("end" if analysis.ends[states[0]] else kind, "cyan" if kind == "closed" else ""),
                str(classes.periods[own] or ("" if classes.lumped else "-")),
                f"{len(states):,}",
                separator.join(names + ["..."] * (len(states) > MOST_NAMED)),
            )
        if len(rest := ranked[shown:]):
            more = count(len(rest), "more class", "more classes")
            made.add_row(kind, "", f"{sizes[rest].sum():,}", f"in {more}", style="dim")
    yield made


def _shares(analysis: Analysis, shares: Bounded, states: Indices, header: str, digits: int) -> Parts:
    shown = states
    if len(states) > MOST_ROWS:
        shown = states[np.argsort(-shares.values[states], kind="stable")[:LIKELIEST]]
    values = shares.values[shown]
    made = table("state", header, *[""] * (len(shown) > 1), right=[1])
    texts = aligned(values, shares.errors[shown], digits)
    for name, text, value in zip(analysis.model.states.take(shown), texts, values, strict=True):
        made.add_row(compact(name), glued(text), *[Bar(float(value / (values.max() or 1)), 30)] * (len(shown) > 1))
    yield from (made, *cut_note(len(shown), len(states), "states", f"These are the largest. {THE_REST}"))


@fitted
def _steps(console: Console, analysis: Analysis, steps: Bounded, states: Indices, where: str, digits: int) -> Parts:
    model, start, title = analysis.model, analysis.start, "Expected steps to the end"
    values, errors = steps
    going = states[~analysis.ends[states]]

    def paint(some: Indices) -> list[Text]:
        return heat_cells(values[some], errors[some], digits - 3, True, analysis.ends[some])

    grid = model.states if isinstance(model.states, GridCells) and len(states) == len(model.states) else None
    if grid and (sheet := grid_sheet(grid, title, paint)).fits(console.width):
        yield sheet
    elif len(going):
        shown = going[kept(len(going))]
        cells = map(compact, model.states.take(shown)), value_cells(values[shown], errors[shown], digits, True)
        made = cut_table(["state", "steps"], cells, len(going), right=[1])
        yield from (Text(title, "bold"), made, *cut_note(len(shown), len(going)))
    if (values[states] == np.inf).any():
        yield Text("inf: from there it may never end.", "dim")
    mean = number(values[start.states] @ start.probability, errors[start.states].max(), digits)
    yield from ("", Text.assemble(f"Expected steps {where}: ", (mean, "bold")))
