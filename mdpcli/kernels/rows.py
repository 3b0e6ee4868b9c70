"""Picking and copying rows."""

from mdpcli.linalg.arrays import NONE, Indices, Mask, Numbers
from mdpcli.runtime.jit import kernel


@kernel
def first_marked(first_row: Indices, marked: Mask, choice: Indices) -> None:
    """Each state's first marked row, or NONE."""
    for state in range(len(choice)):
        choice[state] = NONE
        for row in range(first_row[state], first_row[state + 1]):
            if marked[row]:
                choice[state] = row
                break


@kernel
def longest_row(begin: int, end: int, first_entry: Indices) -> int:
    longest = first_entry[0]
    for row in range(max(begin, 0), end):
        longest = max(longest, first_entry[row + 1] - first_entry[row])
    return longest


@kernel
def measure_rows(first_entry: Indices, picked: Indices, packed: Indices) -> None:
    """Where the picked rows start when laid end to end. NONE picks an empty row."""
    packed[0] = total = 0
    for position in range(len(picked)):
        row = picked[position]
        if row != NONE:
            total += first_entry[row + 1] - first_entry[row]
        packed[position + 1] = total


@kernel
def restrict_rows(
    states: Indices,
    position: Indices,
    first_row: Indices,
    first_entry: Indices,
    target: Indices,
    probability: Numbers,
    reward: Numbers,
    gamma: float,
    values: Numbers,
    new_first_entry: Indices,
    new_target: Indices,
    new_probability: Numbers,
    new_reward: Numbers,
) -> None:
    """Copy the rows of `states` with their targets renumbered. A target whose position is 0 pays its value."""
    new_first_entry[0] = new_row = place = 0
    for state in states:
        for row in range(first_row[state], first_row[state + 1]):
            outside = 0.0
            for entry in range(first_entry[row], first_entry[row + 1]):
                new_target[place], new_probability[place] = position[target[entry]], probability[entry]
                if not position[target[entry]]:
                    outside += probability[entry] * values[target[entry]]
                place += 1
            new_reward[new_row] = reward[row] + gamma * outside
            new_row += 1
            new_first_entry[new_row] = place


@kernel
def copy_rows(
    begin: int,
    end: int,
    first_entry: Indices,
    target: Indices,
    probability: Numbers,
    reward: Numbers,
    picked: Indices,
    packed: Indices,
    new_target: Indices,
    new_probability: Numbers,
    new_reward: Numbers,
) -> None:
    for position in range(begin, end):
        row = picked[position]
        if row == NONE:
            continue
        new_reward[position] = reward[row]
        place = packed[position]
        for entry in range(first_entry[row], first_entry[row + 1]):
            new_target[place], new_probability[place] = target[entry], probability[entry]
            place += 1


@kernel
def refill_slots(
    begin: int,
    end: int,
    first_entry: Indices,
    target: Indices,
    probability: Numbers,
    reward: Numbers,
    policy: Indices,
    held: Indices,
    first_slot: Indices,
    slot_target: Indices,
    slot_probability: Numbers,
    slot_reward: Numbers,
) -> bool:
    """Copy the policy's rows into their states' slots, unless `held` there. Stops at one that does not fit."""
    for state in range(begin, end):
        row = policy[state]
        if row != held[state]:
            source, slot = first_entry[row], first_slot[state]
            length, room = first_entry[row + 1] - source, first_slot[state + 1] - slot
            if length > room:
                return True
            for i in range(length):
                slot_target[slot + i], slot_probability[slot + i] = target[source + i], probability[source + i]
            for i in range(length, room):
                slot_probability[slot + i] = 0
            held[state], slot_reward[state] = row, reward[row]
    return False
