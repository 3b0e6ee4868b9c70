"""Checks a model's arrays at the speed of memory. These only tell whether something is wrong, not what."""

from mdpcli.linalg.arrays import Indices, Numbers
from mdpcli.linalg.matrix import Sparse
from mdpcli.runtime.jit import kernel


@kernel
def survey_rows(
    begin: int, end: int, rows: Sparse, reward: Numbers, state_count: int, own: Sparse, own_reward: Numbers
) -> tuple[int, float, int]:
    """How many entries are out of range or zero, how far from 1 a row's sum gets, and the longest row.

    Unless they are empty, `own` and `own_reward` get a copy, so that the arrays are read only once.
    """
    faults, worst, longest, copies = 0, 0.0, 0, len(own_reward) > 0
    for row in range(begin, end):
        start, stop = rows.first[row], rows.first[row + 1]
        if not start < stop <= len(rows.target):
            return 1, worst, longest
        if copies:
            own.first[row + 1], own_reward[row] = stop, reward[row]
        total = 0.0
        for entry in range(start, stop):
            target, probability = rows.target[entry], rows.probability[entry]
            if copies:
                own.target[entry], own.probability[entry] = target, probability
            total += probability
            faults += not (probability > 0) & (target < state_count)
        worst = max(worst, abs(total - 1))
        longest = max(longest, stop - start)
    return faults, worst, longest


@kernel
def group_pairs(begin: int, end: int, state: Indices, action: Indices, first_row: Indices, row_action: Indices) -> int:
    """Fill in the rows of pairs that are strictly ascending, and count the actions. Any other order gives -1."""
    state_count, action_count = len(first_row) - 1, 0
    last_state, last_action = (state[begin - 1], action[begin - 1]) if begin else (-1, -1)
    for row in range(begin, end):
        if state[row] != last_state:
            if not -1 <= last_state < state[row] < state_count:
                return -1
            while last_state < state[row]:
                last_state += 1
                first_row[last_state] = row
            last_action = -1
        if action[row] <= last_action or last_state < 0:
            return -1
        last_action = row_action[row] = action[row]
        action_count = max(action_count, last_action + 1)
    return action_count
