"""Plays episodes.

Each episode has its own random stream, and each draw inverts a cumulative distribution. So an episode depends on
its seed alone: not on the other episodes, the threads, or whether a guide table shortens the search.
"""

from typing import NamedTuple

import numpy as np

from mdpcli.linalg.arrays import NONE, Indices, Mask, Numbers
from mdpcli.linalg.matrix import Sparse
from mdpcli.runtime.jit import kernel

LANES = 512  # Episodes that take each part of a step together, so that one works while another waits for memory.
WORD = 2**64 - 1


class Categorical(NamedTuple):
    """A distribution over the entries of each row, with a reward for each entry or else for each row.

    The guide table (Chen and Asau 1974) cuts [0, 1) into `spread` slots for each entry of a row. A slot holds the
    entry where the search may begin, and the probability before it. Without a guide, `spread` is 0.
    """

    moves: Sparse
    reward: Numbers = np.empty(0)
    spread: int = 0
    slot_entry: Indices = np.empty(0, np.uint32)
    slot_below: Numbers = np.empty(0)


class Choices(NamedTuple):
    """A policy: the row for each state at `rows[step * stride + state]`, or without `rows`, a draw among them."""

    rows: Indices
    stride: int
    mixed: Categorical


class Events(NamedTuple):
    """The stages, end to end. An outcome's target is how far it moves the cell."""

    outcomes: Categorical
    first_row: Indices
    first_axis: Indices
    axis_stride: Indices
    axis_size: Indices
    cell_state: Indices  # Empty when every cell is a state.


class Episodes(NamedTuple):
    """Where each episode stands."""

    stream: Indices
    state: Indices
    total: Numbers
    length: Indices


class Lanes(NamedTuple):
    """The step that each lane is taking. Its row is NONE once its episode has ended."""

    chance: Numbers
    row: Indices
    entry: Indices
    reward: Numbers


class History(NamedTuple):
    """What happened, episode by episode and step by step. Empty when nobody asks."""

    row: Indices
    state: Indices
    reward: Numbers


@kernel
def fill_guide(begin: int, end: int, table: Categorical) -> None:
    (first, _, probability), _, spread, slot_entry, slot_below = table
    for group in range(begin, end):
        entry, last, below = first[group], first[group + 1] - 1, 0.0
        base, slots = entry * spread, (last + 1 - entry) * spread
        for slot in range(slots):
            while entry < last and int((below + probability[entry]) * slots) < slot:
                below += probability[entry]
                entry += 1
            slot_entry[base + slot] = entry
            slot_below[base + slot] = below


@kernel
def draw(table: Categorical, streams: Indices, chances: Numbers, groups: Indices, entries: Indices) -> None:
    """For each lane, the entry of its group at which the probabilities add up to more than a random chance."""
    for lane in range(len(streams)):  # SplitMix64, in a loop of its own that compiles to vector instructions.
        bits = streams[lane] = (streams[lane] + 0x9E3779B97F4A7C15) & WORD
        bits = ((bits ^ bits >> 30) * 0xBF58476D1CE4E5B9) & WORD
        bits = ((bits ^ bits >> 27) * 0x94D049BB133111EB) & WORD
        chances[lane] = ((bits ^ bits >> 31) >> 11) * 2.0**-53
    (first, _, probability), _, spread, slot_entry, slot_below = table
    for lane in range(len(streams)):
        group, chance = groups[lane], chances[lane]
        if group == NONE:
            continue
        entry, last, below = first[group], first[group + 1] - 1, 0.0
        if spread:
            slot = entry * spread + int(chance * ((last + 1 - entry) * spread))
            entry, below = slot_entry[slot], slot_below[slot]
        while below + probability[entry] <= chance and entry < last:
            below += probability[entry]
            entry += 1
        entries[lane] = entry


@kernel
def choose(choices: Choices, step: int, ends: Mask, streams: Indices, states: Indices, now: Lanes) -> int:
    """Pick each lane's row, or NONE if its episode has ended. Returns how many go on."""
    rows, plan, going = now.row, choices.rows[step * choices.stride :], 0
    for lane in range(len(states)):
        state = states[lane]
        rows[lane] = NONE if ends[state] else plan[state] if len(plan) else state
        going += rows[lane] != NONE
    if not len(plan):
        draw(choices.mixed, streams, now.chance, rows, rows)
    return going


@kernel
def move(actions: Categorical, streams: Indices, states: Indices, now: Lanes) -> None:
    chances, rows, entries, rewards = now
    draw(actions, streams, chances, rows, entries)
    payers = entries if len(actions.reward) == len(actions.moves.target) else rows
    for lane in range(len(states)):
        if rows[lane] != NONE:
            states[lane], rewards[lane] = actions.moves.target[entries[lane]], actions.reward[payers[lane]]


@kernel
def pass_stages(events: Events, streams: Indices, cells: Indices, now: Lanes) -> None:
    """Carry the cells that the moves led to on to states."""
    chances, rows, entries, rewards = now
    for stage in range(len(events.first_row)):
        for lane in range(len(cells)):
            row = 0
            for axis in range(events.first_axis[stage], events.first_axis[stage + 1]):
                row = row * events.axis_size[axis] + cells[lane] // events.axis_stride[axis] % events.axis_size[axis]
            entries[lane] = NONE if rows[lane] == NONE else events.first_row[stage] + row
        draw(events.outcomes, streams, chances, entries, entries)
        for lane in range(len(cells)):
            if rows[lane] != NONE:
                cells[lane] += events.outcomes.moves.target[entries[lane]]
                rewards[lane] += events.outcomes.reward[entries[lane]]
    for lane in range(len(cells) if len(events.cell_state) else 0):
        if rows[lane] != NONE:
            cells[lane] = events.cell_state[cells[lane]]


@kernel
def play(
    begin: int,
    end: int,
    episodes: Episodes,
    discounts: Numbers,
    choices: Choices,
    actions: Categorical,
    events: Events,
    ends: Mask,
    scratch: Lanes,
    log: History,
) -> None:
    """Advance these episodes by one step for each of `discounts`, or until they end."""
    now = Lanes(scratch.chance[begin:], scratch.row[begin:], scratch.entry[begin:], scratch.reward[begin:])
    for low in range(begin, end, LANES):
        high = min(low + LANES, end)
        streams, states = episodes.stream[low:high], episodes.state[low:high]
        totals, lengths = episodes.total[low:high], episodes.length[low:high]
        for step in range(len(discounts)):
            if not choose(choices, step, ends, streams, states, now):
                break
            move(actions, streams, states, now)
            pass_stages(events, streams, states, now)
            discount = discounts[step]
            for lane in range(len(states)):
                if now.row[lane] != NONE:
                    totals[lane] += discount * now.reward[lane]
                    lengths[lane] += 1
            for lane in range(len(states) if len(log.row) else 0):
                line = (low + lane) * len(discounts) + step
                log.row[line], log.state[line], log.reward[line] = now.row[lane], states[lane], now.reward[lane]
