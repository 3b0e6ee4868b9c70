"""Multiplies a model's stages out, for the questions that need its whole graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from mdpcli.diagnostics import Diagnostic, SpecError
from mdpcli.linalg.arrays import EPSILON, Indices, Numbers, indices, members
from mdpcli.model.outcomes import NOISE, joined, merged, never_zero, take, unpaid
from mdpcli.model.rows import Outcomes
from mdpcli.model.variables import embed, project
from mdpcli.runtime.progress import report

if TYPE_CHECKING:
    from mdpcli.model.model import Model
    from mdpcli.model.stages import Stages

MAX_TRANSITIONS = 100_000_000
MAX_EXACT_TRANSITIONS = 2_000_000
BYTES_PER_TRANSITION = 12
PIECE = 1_000_000  # Outcomes in memory at a time, before they are merged.
SAMPLE = 32  # Rows that are multiplied out to estimate the rest.


def flatten(model: Model, stages: Stages) -> Model:
    rows = model.rows
    own, tables = unpaid(rows), [unpaid(stage.rows) for stage in stages.sequence]
    whole = _multiply_out(stages, own, tables, np.arange(rows.row_count), MAX_TRANSITIONS)
    # A merged probability adds at most one term for each entry that the row had before the stage.
    terms, before = 0, _longest(own)
    for table in tables:
        terms, before = terms + before + 1, min(before * _longest(table), len(stages.cell_state))
    flat = replace(
        rows,
        first_entry=whole.first,
        target=whole.target,
        probability=whole.probability,
        rounding=rows.rounding + stages.rounding + terms * EPSILON,
    )
    return replace(
        model, rows=flat, stages=None, joint=partial(whole_outcomes, model, stages, np.arange(rows.row_count))
    )


def whole_outcomes(model: Model, stages: Stages, rows: Indices, limit: int = MAX_TRANSITIONS) -> Outcomes:
    """p(next state, reward) of these rows, over the action and all stages."""
    return _multiply_out(stages, model.outcomes, [stage.joint() for stage in stages.sequence], rows, limit)


def _multiply_out(stages: Stages, own: Outcomes, tables: Sequence[Outcomes], rows: Indices, limit: int) -> Outcomes:
    limit = MAX_EXACT_TRANSITIONS if own.probability.dtype == object else limit

    def after_each_stage(part: Indices) -> Iterator[tuple[Outcomes, int]]:
        outcomes = take(own, part)
        for stage, table in zip(stages.sequence, tables, strict=True):
            paths = _follow(outcomes, table, stages.shape, stage.axes, check=partial(_check_size, limit=limit))
            outcomes = merged(paths)
            yield outcomes, len(paths.target)

    sample = rows[spread_sample(len(rows), SAMPLE)]
    estimate = widest = 0
    for outcomes, paths in after_each_stage(sample):
        estimate, widest = len(outcomes.target) * len(rows) // max(len(sample), 1), max(widest, paths)
        if estimate > limit and len(outcomes.target) > PIECE // 4:
            break
    _check_size(estimate, limit)

    pieces, total = [], 0
    step = max(PIECE * len(sample) // max(widest, 1), 1)
    for start in range(0, max(len(rows), 1), step):
        report("Multiplying out the stages", start / max(len(rows), 1))
        *_, (piece, _) = after_each_stage(rows[start : start + step])
        pieces.append(piece._replace(target=stages.cell_state[piece.target]))
        total += len(piece.target)
        _check_size(total, limit)
    return joined(pieces)


def _follow(
    outcomes: Outcomes, table: Outcomes, shape: tuple[int, ...], axes: tuple[int, ...], check: Callable[[int], None]
) -> Outcomes:
    """Each outcome followed by each outcome of a stage."""
    combination = project(shape, axes, outcomes.target)
    sizes = np.diff(table.first)[combination]
    check(int(sizes.sum()))
    first, entry = members(table.first, combination)
    others = outcomes.target - embed(shape, axes, combination)
    probability = np.repeat(outcomes.probability, sizes) * table.probability[entry]
    return Outcomes(
        first[outcomes.first],
        indices(np.repeat(others, sizes) + embed(shape, axes, table.target[entry])),
        never_zero(probability),
        _sum(np.repeat(outcomes.reward, sizes), table.reward[entry]) if len(outcomes.reward) else outcomes.reward,
    )


def _sum(paid: Numbers, more: Numbers) -> Numbers:
    """Rewards that cancel, such as 0.1 + 0.2 and -0.3, add up to 0. The bound rests on the rows' means, not these."""
    total = paid + more
    return total if total.dtype == object else np.where(np.abs(total) <= NOISE * np.abs(paid), 0, total)


def spread_sample(count: int, size: int) -> Indices:
    """Positions in steps of the golden ratio, since even steps could keep hitting the same action or value."""
    return np.unique((np.arange(size if count else 0) * 0.6180339887 % 1 * count).astype(int))


def _longest(outcomes: Outcomes) -> int:
    return int(np.diff(outcomes.first).max(initial=0))


def _check_size(transitions: int, limit: int) -> None:
    if transitions > limit:
        memory = transitions * BYTES_PER_TRANSITION / 1e9
        size = f"some {transitions:.2g} outcomes" + f" ({memory:,.0f} GB)" * (memory >= 1)
        message = f"this needs the stages multiplied out, into {size}, which is past the limit of {limit:,}"
        help = "make the ranges smaller; solving with a gamma below 1 or a horizon keeps the stages apart"
        raise SpecError(Diagnostic("too-large", message, help=help))
