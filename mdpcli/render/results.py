"""Values and policies for the terminal."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from mdpcli.model import Listed, Schedule
from mdpcli.render.numbers import are_long, doubles, number
from mdpcli.render.phrases import from_start, heading, proof
from mdpcli.render.tables import add_rows, cut_note, kept, table, value_cells
from mdpcli.render.text import count
from mdpcli.render.view import View

Parts = Iterator[RenderableType]


def result_text(view: View) -> Parts:
    """A heading, the sections that apply, and the proof's summary. Sections are imported only where they do."""
    yield heading(view.model, view.subject)
    if view.result.trace:
        from mdpcli.render.traces import trace_text

        yield from ("", *trace_text(view))
    yield from ("", *_in_its_own_shape(view))
    if isinstance(view.result.policy, Schedule) and not view.model.is_chain:
        from mdpcli.render.policies import later_steps

        yield from ("", *later_steps(view, view.result.policy))
    if view.with_q and not view.model.is_chain:
        from mdpcli.render.q_values import q_text

        yield from ("", q_text(view))
    yield from ("", *_summary(view))


def _in_its_own_shape(view: View) -> Parts:
    needs_lines = view.model.is_exact and are_long(view.result.values[view.states])
    if not isinstance(view.model.states, Listed) and not needs_lines:
        from mdpcli.model.grid import GridCells
        from mdpcli.model.variables import Assignments
        from mdpcli.render.maps import grid_text
        from mdpcli.render.variable_sheets import variables_text

        if isinstance(view.model.states, GridCells) and view.is_whole:
            return grid_text(view, view.model.states)
        if isinstance(view.model.states, Assignments):
            return variables_text(view, view.model.states, value_table(view))
    return value_table(view)


def value_table(view: View) -> Parts:
    model, result = view.model, view.result
    shown = view.states[kept(len(view.states))]
    columns: dict[str, list] = {"state": view.names(shown), view.value_name: view.value_cells(shown)}
    if are_long(result.values[shown]):
        columns["about"] = value_cells(doubles(result.values[shown]), minimize=model.objective.minimize)
    if result.bias is not None:
        columns["bias"] = value_cells(result.bias[shown], result.ahead.errors[shown], minimize=model.objective.minimize)
    numeric = range(1, len(columns))
    if not model.is_chain:
        header = ("best action" if result.is_optimal else "action") + view.at_step
        columns[header] = [view.action_cell(state) for state in shown]
    made = table(*columns, right=numeric)
    add_rows(made, zip(*columns.values(), strict=True), len(view.states))
    yield made
    yield from cut_note(len(shown), len(view.states))


def _summary(view: View) -> Parts:
    result, where = view.result, from_start(view.model, view.model.start.states)
    value = number(result.start_value, result.start_error, view.digits)
    yield Text.assemble(f"{view.value_name.capitalize()} {where}: ", (value, "bold"))
    work = f"{result.method.replace('-', ' ')}, {count(result.iterations, 'iteration')}"
    yield Text(f"{proof(view.model, result.error_bound)} ({work})", "dim")
    if view.model.criterion.average and result.bias is None:
        yield Text("The bias is left out, as it could not be proven within the tolerance.", "dim")
