"""A typed trajectory, step by step."""

import math
from typing import Any

from rich.table import Table
from rich.text import Text

from mdpcli.analysis.scoring import Score
from mdpcli.render.data import Columns
from mdpcli.render.numbers import aligned, number
from mdpcli.render.phrases import heading
from mdpcli.render.returns import worked_sum
from mdpcli.render.tables import cut_note, cut_table, facts_table, kept
from mdpcli.render.text import Parts, count, formula, glued
from mdpcli.wording import compact

FIELDS = ("state", "action", "reward", "next", "probability")


def as_text(score: Score) -> Parts:
    model, paid = score.model, score.model.objective.amount
    positions = kept(len(score.steps))
    steps = [score.steps[position] for position in positions]
    yield from (heading(model, f"a trajectory of {count(len(score.steps), 'step')}"), "")
    star = ["*" if step.is_random else " " for step in steps] if any(s.is_random for s in steps) else [""] * len(steps)
    columns = {
        "step": list(map(str, positions + 1)),
        "state": [compact(step.state) for step in steps],
        **({} if model.is_chain else {"action": [compact(step.action) for step in steps]}),
        "next": [compact(step.next) for step in steps],
        paid: [glued(text + mark) for text, mark in zip(aligned(step.reward for step in steps), star, strict=True)],
        "probability": list(map(glued, aligned(step.probability for step in steps))),
    }
    made = cut_table(columns, columns.values(), len(score.steps), right=[0, len(columns) - 2, len(columns) - 1])
    yield from (made, *cut_note(len(steps), len(score.steps), "steps", "--format csv gives all."))
    if "*" in star:
        yield Text(f"* The mean of a random {paid}, given the next state.", "dim")
    yield from ("", _summary(score, paid))


def as_json(score: Score) -> dict[str, Any]:
    return {
        "return": score.value,
        "total": score.total,
        "probability": score.probability,
        "log_probability": score.log_probability,
        "ended": score.has_ended,
        **({} if score.final is None else {"final": score.final}),
        "steps": ({field: getattr(step, field) for field in FIELDS} for step in score.steps),
    }


def as_csv(score: Score) -> Columns:
    return {field: [getattr(step, field) for step in score.steps] for field in FIELDS}


def _summary(score: Score, paid: str) -> Table:
    criterion = score.model.criterion
    made = facts_table()

    def add(label: str, working: str, value: str, note: str = "") -> None:
        worked = "" if working in ("", value) else f"{working} = "
        made.add_row(label, formula((worked, ""), (value, "bold"), (note, "dim")))

    if score.final is not None:
        add(f"Final {paid}", "", number(score.final))
    add(f"Total {paid}", worked_sum(score.rewards, discounted=False), number(score.total))
    if criterion.average:
        add("Per step", f"{number(score.total)} / {max(len(score.steps), 1)}", number(score.value))
    elif criterion.gamma != 1:
        add("Discounted", worked_sum(score.rewards, discounted=True), number(score.value))
    given = "the first state" if score.model.is_chain else "the first state and the actions"
    add("Probability", "", _probability(score), f", given {given}")
    return made


def _probability(score: Score) -> str:
    if score.model.is_exact or score.probability > 1e-300:
        return number(score.probability)
    exponent, rest = divmod(score.log_probability / math.log(10), 1)
    return f"{10**rest:.4g}e{exponent:.0f}"
