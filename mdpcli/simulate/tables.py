"""Lays a model out for the sampling kernel, sharing the model's own arrays where it can."""

import math

import numpy as np

from mdpcli.linalg.arrays import INDEX, indices, offsets, owners
from mdpcli.model import Model
from mdpcli.model.variables import embed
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


def moves_of(model: Model) -> Moves:
    if model.joint:
        first, target, probability, reward = model.outcomes
        return Moves(Lottery(first, probability), target, reward)
    rows = model.rows
    return Moves(Lottery(rows.first_entry, rows.probability), rows.target, rows.reward)


def events_of(model: Model) -> Events:
    if not model.stages:
        return NO_EVENTS
    shape, sequence = model.stages.shape, model.stages.sequence
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    joints = [stage.joint() for stage in sequence]
    axes = [axis for stage in sequence for axis in stage.axes]
    shifts = [
        embed(shape, stage.axes, joint.target) - embed(shape, stage.axes, owners(joint.first))
        for stage, joint in zip(sequence, joints, strict=True)
    ]
    return Events(
        Lottery(
            offsets(np.concatenate([np.diff(joint.first) for joint in joints])),
            np.concatenate([joint.probability for joint in joints]),
        ),
        shift=np.concatenate(shifts),
        reward=np.concatenate([joint.reward for joint in joints]),
        first_row=offsets([len(joint.first) - 1 for joint in joints])[:-1],
        first_axis=offsets([len(stage.axes) for stage in sequence]),
        axis_stride=np.array([strides[axis] for axis in axes], np.int64),
        axis_size=np.array([shape[axis] for axis in axes], np.int64),
        cell_state=NO_INDICES if model.stages.state_cell is None else model.stages.cell_state,
    )
