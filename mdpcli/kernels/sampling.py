"""Plays episodes.

Each episode has its own random stream, and each draw inverts a cumulative distribution. So an episode depends on
its seed alone: not on the other episodes, the threads, or whether a guide table shortens the search.
"""

from typing import NamedTuple

import numpy as np

from mdpcli.kernels.jit import kernel
from mdpcli.model.arrays import Indices, Mask, Numbers

LANES = 16  # Episodes that take turns, so that one works while another waits for memory.
WORD = 2**64 - 1


class Lottery(NamedTuple):
    """A distribution over each group of entries.

    The guide table cuts [0, 1) into `spread` slots for each entry of a group. A slot holds the entry where the search
    may begin, and the probability before it. Without a guide, `spread` is 0.
    """

    first: Indices
    probability: Numbers
    spread: int = 0
    slot_entry: Indices = np.empty(0, np.uint32)
    slot_below: Numbers = np.empty(0)


class Choices(NamedTuple):
    """A policy: the row for each state at `rows[step * stride + state]`, or without `rows`, a lottery over them."""

    rows: Indices
    stride: int
    lottery: Lottery


class Moves(NamedTuple):
    """The outcomes of the actions. There is a reward for each outcome, or else one for each row."""

    lottery: Lottery
    target: Indices
    reward: Numbers


class Events(NamedTuple):
    """The stages, end to end. An outcome moves the cell by its `shift`."""

    lottery: Lottery
    shift: Indices
    reward: Numbers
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


class Log(NamedTuple):
    """What happened, episode by episode and step by step. Empty when nobody asks."""

    row: Indices
    state: Indices
    reward: Numbers


@kernel
def fill_guide(begin: int, end: int, lottery: Lottery) -> None:
    first, probability, spread, slot_entry, slot_below = lottery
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
def draw(lottery: Lottery, group: int, streams: Indices, episode: int) -> int:
    """An entry of the group, by the episode's next SplitMix64 number."""
    bits = streams[episode] = (streams[episode] + 0x9E3779B97F4A7C15) & WORD
    bits = ((bits ^ bits >> 30) * 0xBF58476D1CE4E5B9) & WORD
    bits = ((bits ^ bits >> 27) * 0x94D049BB133111EB) & WORD
    chance = ((bits ^ bits >> 31) >> 11) * 2.0**-53

    first, probability, spread, slot_entry, slot_below = lottery
    entry, last, below = first[group], first[group + 1] - 1, 0.0
    if spread:
        slot = entry * spread + int(chance * ((last + 1 - entry) * spread))
        entry, below = slot_entry[slot], slot_below[slot]
    while below + probability[entry] <= chance and entry < last:
        below += probability[entry]
        entry += 1
    return entry


@kernel
def pass_stages(events: Events, cell: int, reward: float, streams: Indices, episode: int) -> tuple[int, float]:
    """The state that the stages carry a cell to, and the step's reward with theirs added."""
    for stage in range(len(events.first_row)):
        row = 0
        for axis in range(events.first_axis[stage], events.first_axis[stage + 1]):
            row = row * events.axis_size[axis] + cell // events.axis_stride[axis] % events.axis_size[axis]
        outcome = draw(events.lottery, events.first_row[stage] + row, streams, episode)
        cell += events.shift[outcome]
        reward += events.reward[outcome]
    return events.cell_state[cell] if len(events.cell_state) else cell, reward


@kernel
def play(
    begin: int,
    end: int,
    playing: Indices,
    episodes: Episodes,
    discounts: Numbers,
    choices: Choices,
    moves: Moves,
    events: Events,
    ends: Mask,
    log: Log,
) -> None:
    """Advance the episodes `playing[begin:end]` by one step for each of `discounts`, or until they end."""
    streams, states, totals, lengths = episodes
    paid_by_outcome = len(moves.reward) == len(moves.target)
    for block in range(begin, end, LANES):
        for step in range(len(discounts)):
            for lane in range(block, min(block + LANES, end)):
                episode = playing[lane]
                state = states[episode]
                if ends[state]:
                    continue
                if len(choices.rows):
                    row = choices.rows[step * choices.stride + state]
                else:
                    row = draw(choices.lottery, state, streams, episode)
                outcome = draw(moves.lottery, row, streams, episode)
                state, reward = moves.target[outcome], moves.reward[outcome if paid_by_outcome else row]
                if len(events.first_row):
                    state, reward = pass_stages(events, state, reward, streams, episode)
                states[episode] = state
                totals[episode] += discounts[step] * reward
                lengths[episode] += 1
                if len(log.row):
                    line = lane * len(discounts) + step
                    log.row[line], log.state[line], log.reward[line] = row, state, reward
