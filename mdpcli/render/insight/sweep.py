"""A sweep, point by point."""

from typing import Any

import numpy as np
from rich.text import Text

from mdpcli.analysis.sensitivity import Point, Sweep
from mdpcli.diagnostics import Diagnostic
from mdpcli.render.data import Columns
from mdpcli.render.diagnostic_views import diagnostics_json
from mdpcli.render.numbers import aligned
from mdpcli.render.phrases import value_name
from mdpcli.render.tables import END_ROWS, MOST_ROWS, cut_note, cut_table, kept, value_cells
from mdpcli.render.text import GLUE, Parts, count, glued, safe
from mdpcli.wording import compact

MOST_SWITCHES = 2


def as_text(sweep: Sweep, digits: int) -> Parts:
    rows, names = sweep.rows, sweep.varied or list(sweep.rows[0].set)
    measure = value_name(sweep.average, sweep.minimize)
    fixed = {name: value for name, value in rows[0].set.items() if name not in names}
    facts = [count(len(rows), "point"), *([_settings(fixed)] if fixed else [])]
    subject = f"the {'' if sweep.is_chain else 'optimal '}{measure} by {safe(', '.join(names))}"
    yield Text.assemble((safe(sweep.name), "bold"), f": {subject}")
    yield from (Text(", ".join(facts), "dim"), "")

    notable = _notable(rows)
    shown = [notable[position] for position in kept(len(notable))]
    solved = [point for point in shown if not point.fault]
    values = iter(value_cells([p.start_value for p in solved], [p.start_error for p in solved], digits, sweep.minimize))
    columns: list[list[Any]] = [_column([point.set[name] for point in shown]) for name in names]
    headers = [*map(safe, names), glued(f"start {measure}")]
    columns.append([Text("failed", "red") if point.fault else next(values) for point in shown])
    if not sweep.is_chain:
        headers.append("policy")
        columns.append(list(map(_change, shown)))
    made = cut_table(headers, columns, len(notable), right=range(len(names) + 1))
    among = "Every change is among them. " if len(shown) == len(notable) and not sweep.is_chain else ""
    yield from (made, *cut_note(len(shown), len(rows), "points", f"{among}--format csv gives all."))

    changes, failures = sum(point.policy_changed for point in rows), sum(bool(point.fault) for point in rows)
    if failures:
        yield from ("", Text(f"{count(failures, 'point')} failed.", "red"))
    if len(rows) - failures > 1 and not sweep.is_chain:
        yield ""
        yield f"The policy changes at {count(changes, 'point')}." if changes else "One policy is optimal throughout."


def as_json(sweep: Sweep) -> dict[str, Any]:
    def point_json(point: Point) -> dict[str, Any]:
        data: dict[str, Any] = {
            "set": point.set,
            "start_value": point.start_value,
            "start_error": None if point.fault else point.start_error,
            "policy_changed": point.policy_changed,
            "states_changed": point.switch_count,
        }
        if point.diagnostics:
            data["diagnostics"] = diagnostics_json(point.diagnostics)["diagnostics"]
        return data

    return {"objective": "minimize" if sweep.minimize else "maximize", "rows": map(point_json, sweep.rows)}


def as_csv(sweep: Sweep) -> Columns:
    rows = sweep.rows
    results = {
        "start_value": [point.start_value for point in rows],
        "policy_changed": [point.policy_changed for point in rows],
        "states_changed": [point.switch_count for point in rows],
        "failure": [point.fault.code if point.fault else None for point in rows],
    }
    # A param may have the name of a result.
    return {"set " * (name in results) + name: [point.set[name] for point in rows] for name in rows[0].set} | results


def problems(sweep: Sweep) -> list[Diagnostic]:
    """The first problem of each code, with the point where it arose and how many others have it."""
    by_code: dict[str, list[tuple[Point, Diagnostic]]] = {}
    for point in sweep.rows:
        for code, problem in {problem.code: problem for problem in reversed(point.diagnostics)}.items():
            by_code.setdefault(code, []).append((point, problem))
    return [
        problem._replace(message=f"at {_settings(point.set)}{_and_more(len(others))}: {problem.message}")
        for (point, problem), *others in by_code.values()
    ]


def _and_more(points: int) -> str:
    return f" and {count(points, 'more point')}" if points else ""


def _notable(rows: list[Point]) -> list[Point]:
    """Of many points: each change or failure, the ends, and if those are few, some evenly spaced ones."""
    if len(rows) <= MOST_ROWS:
        return rows
    marked = np.flatnonzero([point.policy_changed or bool(point.fault) for point in rows])
    spaced = np.linspace(0, len(rows) - 1, 2 if len(marked) > END_ROWS else END_ROWS + 1).astype(int)
    return [rows[position] for position in np.union1d(spaced, marked)]


def _column(values: list[Any]) -> list[str]:
    if any(isinstance(value, str) for value in values):
        return list(map(safe, values))
    enough = (texts for digits in range(4, 17) if len(set(texts := aligned(values, digits=digits))) == len(set(values)))
    return list(map(glued, next(enough, aligned(values, digits=17))))


def _change(point: Point) -> Text:
    if point.fault:
        return Text(point.fault.code, "red")
    if not point.policy_changed:
        return Text("")
    if not point.switches:
        return Text.assemble(("▸ ", "cyan"), "changes at later steps, or among ties")
    shown = point.switches[: MOST_SWITCHES if point.switch_count <= MOST_SWITCHES else 1]
    switches = ", ".join(
        f"{compact(state)}: {compact(before)} →{GLUE}{compact(after)}" for state, before, after in shown
    )
    rest = point.switch_count - len(shown)
    return Text.assemble((glued("▸ "), "cyan"), switches, (" " + glued(f"and {rest:,} more") if rest else "", "dim"))


def _settings(settings: dict[str, Any]) -> str:
    texts = {name: f"{value:.12g}" if isinstance(value, float) else value for name, value in settings.items()}
    return safe(", ".join(f"{name}={text}" for name, text in texts.items()))
