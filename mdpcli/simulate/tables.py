"""Lays a model out for the sampling kernel, sharing the model's own arrays where it can."""

import numpy as np

from mdpcli.linalg.arrays import INDEX, indices, offsets
from mdpcli.model.outcomes import Draws, joined
from mdpcli.simulate.playing import Events, Lottery, Moves, fill_guide

GUIDE_SLOTS = 2**22  # Past this, a guide table gets only one slot for each entry.
WIDEST_SPREAD = 8
NO_INDICES, NO_INTEGERS, NO_NUMBERS = indices([]), np.empty(0, np.int64), np.empty(0)
NO_LOTTERY = Lottery(indices([0]), NO_NUMBERS)
NO_EVENTS = Events(NO_LOTTERY, NO_INTEGERS, NO_NUMBERS, NO_INDICES, NO_INDICES, NO_INTEGERS, NO_INTEGERS, NO_INDICES)


def search_length(lottery: Lottery) -> int:
    """About how many entries one draw looks at."""
    return 1 if lottery.spread else len(lottery.probability) // (2 * len(lottery.first)) + 1


def guided(lottery: Lottery, draws: int) -> Lottery:
    """With a guide table, once searching without one would cost more than filling it."""
    entries = len(lottery.probability)
    spread = max(1, min(WIDEST_SPREAD, GUIDE_SLOTS // max(entries, 1)))
    slots = entries * spread
    if lottery.spread or not 0 < 4 * slots < draws * search_length(lottery):
        return lottery
    lottery = lottery._replace(spread=spread, slot_entry=np.empty(slots, INDEX), slot_below=np.empty(slots))
    fill_guide.over(len(lottery.first) - 1, lottery, work=slots)
    return lottery


def moves_of(draws: Draws) -> Moves:
    return Moves(Lottery(draws.moves.first, draws.moves.probability), draws.moves.target, draws.reward)


def events_of(draws: Draws) -> Events:
    if not draws.later:
        return NO_EVENTS
    moves, reward = joined([draw.outcomes for draw in draws.later])
    return Events(
        Lottery(moves.first, moves.probability),
        shift=moves.target,
        reward=reward,
        first_row=offsets([draw.outcomes.moves.row_count for draw in draws.later])[:-1],
        first_axis=offsets([len(draw.sizes) for draw in draws.later]),
        axis_stride=np.array([stride for draw in draws.later for stride in draw.strides], np.int64),
        axis_size=np.array([size for draw in draws.later for size in draw.sizes], np.int64),
        cell_state=NO_INDICES if draws.cell_state is None else draws.cell_state,
    )
