"""Multiplies stages out, for the questions that need every transition or every outcome."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from mdpcli.diagnostics import Diagnostic, SpecError
from mdpcli.linalg.arrays import Indices, Numbers, indices, mask_of, members, offsets
from mdpcli.linalg.matrix import NOISE, Sparse, stacked
from mdpcli.model.dynamics.stages import Stages
from mdpcli.model.outcomes import Outcomes, never_zero
from mdpcli.model.variables import embed, project
from mdpcli.runtime.progress import report

MAX_TRANSITIONS = 100_000_000
MAX_EXACT_TRANSITIONS = 2_000_000
MAX_UNROLLED_MOVES = 30_000_000
BYTES_PER_TRANSITION = 12
PIECE = 1_000_000  # Outcomes in memory at a time, before they are merged.
SAMPLE = 32  # Rows that are multiplied out to estimate the rest.

Layer = Outcomes | tuple[Sparse, None]  # Without rewards where only the transitions are wanted.


def multiply_out(stages: Stages, layers: Sequence[Layer], rows: Indices, limit: int) -> tuple[Sparse, Numbers | None]:
    """Some rows of the first layer, which lead to cells, followed by a layer for each stage."""
    (own, paid), *later = layers
    limit = MAX_EXACT_TRANSITIONS if own.is_exact else limit

    def after_each_stage(part: Indices) -> Iterator[tuple[Sparse, Numbers | None, int]]:
        first, entries = members(own.first, part)
        moves, reward = own.at(first, entries), None if paid is None else paid[entries]
        for stage, (table, more) in zip(stages.sequence, later, strict=True):
            combination = project(stages.shape, stage.axes, moves.target)
            sizes = table.lengths[combination]
            _check_size(int(sizes.sum()), limit)
            step, entries = _stage_moves(stages, stage.axes, table, moves.target, combination)
            probability = never_zero(np.repeat(moves.probability, sizes) * step.probability)
            reward = None if reward is None or more is None else _sum(np.repeat(reward, sizes), more[entries])
            moves, reward = Sparse(step.first[moves.first], step.target, probability).merged(reward)
            yield moves, reward, len(entries)

    sample = rows[spread_sample(len(rows), SAMPLE)]
    estimate = widest = 0
    for moves, _, paths in after_each_stage(sample):
        estimate, widest = len(moves.target) * len(rows) // max(len(sample), 1), max(widest, paths)
        if estimate > limit and len(moves.target) > PIECE // 4:
            break
    _check_size(estimate, limit)

    pieces, rewards, total = [], [], 0
    step = max(PIECE * len(sample) // max(widest, 1), 1)
    for start in range(0, max(len(rows), 1), step):
        report("Multiplying out the stages", start / max(len(rows), 1))
        *_, (piece, reward, _) = after_each_stage(rows[start : start + step])
        pieces.append(piece._replace(target=stages.cell_state[piece.target]))
        rewards += [] if reward is None else [reward]
        total += len(piece.target)
        _check_size(total, limit)
    return stacked(pieces), np.concatenate(rewards) if rewards else None


def unroll(stages: Stages, own: Sparse, count: int) -> Sparse:
    """Rows that lead to cells, then a row for each cell that each stage can start from, as states from `count` on.

    That is far smaller than the stages' product.
    """
    layers = [own]
    for stage in stages.sequence:
        is_entered = mask_of(layers[-1].target, len(stages.cell_state))
        layers[-1] = layers[-1]._replace(target=count + offsets(is_entered)[layers[-1].target])
        cells, table = np.flatnonzero(is_entered), stage.rows.moves
        combination = project(stages.shape, stage.axes, cells)
        size = sum(len(layer.target) for layer in layers) + int(table.lengths[combination].sum())
        if size > MAX_UNROLLED_MOVES:
            message = f"the chain has {size:,} moves or more, stage by stage; the limit is {MAX_UNROLLED_MOVES:,}"
            raise SpecError(Diagnostic("too-large", message, help="make the ranges smaller, or sample it with rollout"))
        layers.append(_stage_moves(stages, stage.axes, table, cells, combination)[0])
        count += len(cells)
    layers[-1] = layers[-1]._replace(target=stages.cell_state[layers[-1].target])
    return stacked(layers)


def _stage_moves(
    stages: Stages, axes: tuple[int, ...], table: Sparse, cells: Indices, combination: Indices
) -> tuple[Sparse, Indices]:
    """A row for each of these cells, which leads to cells, and its entries in the stage's table."""
    first, entries = members(table.first, combination)
    cell_of = embed(stages.shape, axes, np.arange(table.row_count))
    target = np.repeat(cells - cell_of[combination], np.diff(first)) + cell_of[table.target[entries]]
    return Sparse(first, indices(target), table.probability[entries]), entries


def _sum(paid: Numbers, more: Numbers) -> Numbers:
    """Rewards that cancel, such as 0.1 + 0.2 and -0.3, add up to 0. The bound rests on the rows' means, not these."""
    total = paid + more
    return total if total.dtype == object else np.where(np.abs(total) <= NOISE * np.abs(paid), 0, total)


def spread_sample(count: int, size: int) -> Indices:
    """Positions in steps of the golden ratio, since even steps could keep hitting the same action or value."""
    return np.unique((np.arange(size if count else 0) * 0.6180339887 % 1 * count).astype(int))


def _check_size(transitions: int, limit: int) -> None:
    if transitions > limit:
        memory = transitions * BYTES_PER_TRANSITION / 1e9
        size = f"some {transitions:.2g} outcomes" + f" ({memory:,.0f} GB)" * (memory >= 1)
        message = f"this needs the stages multiplied out, into {size}, which is past the limit of {limit:,}"
        help = "make the ranges smaller; solving with a gamma below 1 or a horizon keeps the stages apart"
        raise SpecError(Diagnostic("too-large", message, help=help))
