"""A staged chain as a plain one that takes a step for each stage, which is far smaller than their product."""

from __future__ import annotations

import numpy as np

from mdpcli.diagnostics import Diagnostic, SpecError
from mdpcli.linalg.arrays import indices, mask_of, offsets
from mdpcli.model import Model, Rows
from mdpcli.model.outcomes import joined, take, unpaid
from mdpcli.model.stages import Stages
from mdpcli.model.variables import embed, project

MOST_MOVES = 30_000_000


def unrolled(chain: Model, stages: Stages) -> Rows:
    """The chain's own states come first, then for each stage the cells that it can start from. Ends have no rows."""
    acts, shape = ~chain.ends, stages.shape
    layers = [take(unpaid(chain.rows), chain.rows.first_row[:-1][acts])]
    count = len(acts)
    for stage in stages.sequence:
        is_entered = mask_of(layers[-1].target, len(stages.cell_state))
        layers[-1] = layers[-1]._replace(target=count + offsets(is_entered)[layers[-1].target])
        cells = np.flatnonzero(is_entered)
        combination = project(shape, stage.axes, cells)
        sizes = np.diff(stage.rows.first_entry)[combination]
        _check_size(sum(len(layer.target) for layer in layers) + int(sizes.sum()))
        moves = take(unpaid(stage.rows), combination)
        shift = embed(shape, stage.axes, np.arange(stage.rows.row_count))
        layers.append(
            moves._replace(target=indices(np.repeat(cells - shift[combination], sizes) + shift[moves.target]))
        )
        count += len(cells)
    layers[-1] = layers[-1]._replace(target=stages.cell_state[layers[-1].target])
    first, target, probability, _ = joined(layers)
    first_row = offsets(np.append(acts, np.ones(count - len(acts), bool)))
    rounding = max(chain.rows.rounding, *(stage.rows.rounding for stage in stages.sequence))
    return Rows(first_row, first, target, probability, np.zeros(len(first) - 1), rounding=rounding)


def _check_size(moves: int) -> None:
    if moves > MOST_MOVES:
        message = f"the chain has {moves:,} moves or more, stage by stage; the limit is {MOST_MOVES:,}"
        raise SpecError(Diagnostic("too-large", message, help="make the ranges smaller, or sample it with rollout"))
