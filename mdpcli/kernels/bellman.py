"""Passes that read one value array and write another, so that threads can share them."""

from math import inf
from typing import Any, NamedTuple

from mdpcli.linalg.arrays import NONE, Indices, Numbers
from mdpcli.runtime.jit import kernel


class Ceilings(NamedTuple):
    """What lets a backup skip rows: none has a q above its `height` plus the `rise`, and a `favourite`'s is known."""

    height: Numbers
    rise: float
    favourite: Indices
    favourite_q: Numbers


@kernel
def _mean(row: int, first_entry: Indices, target: Indices, probability: Numbers, values: Numbers) -> Any:
    """In two halves, which the processor works on side by side."""
    even = odd = 0
    entry, end = first_entry[row], first_entry[row + 1]
    while entry + 1 < end:
        even += probability[entry] * values[target[entry]]
        odd += probability[entry + 1] * values[target[entry + 1]]
        entry = entry + 2
    if entry < end:
        even += probability[entry] * values[target[entry]]
    return even + odd


@kernel
def backup(
    begin: int,
    end: int,
    first_row: Indices,
    first_entry: Indices,
    target: Indices,
    probability: Numbers,
    reward: Numbers,
    gamma: Any,
    ahead: Numbers,
    values: Numbers,
    margin: Any,
    ceilings: Ceilings | None,
    improved: Numbers,
    policy: Indices,
) -> tuple[Any, Any, Any, Any]:
    """The Bellman backup of `values`, whose mean after any stages is `ahead`.

    A later row is chosen only if it wins by `margin`. Returns the least change under the chosen rows, the
    greatest change under any, and the least and greatest new value of a state that acts.
    """
    low, high, least, greatest = inf, -inf, inf, -inf
    for state in range(max(begin, 0), end):
        best = chosen = -inf
        choice = first_row[state]
        if ceilings is not None:
            favourite, known = ceilings.favourite[state], ceilings.favourite_q[state]
            hopeless = known - margin - ceilings.rise
        for row in range(first_row[state], first_row[state + 1]):
            if ceilings is not None and row == favourite:
                q = known
            elif ceilings is not None and ceilings.height[row] < hopeless:
                continue
            else:
                q = reward[row] + gamma * _mean(row, first_entry, target, probability, ahead) if gamma else reward[row]
            if ceilings is not None:
                ceilings.height[row] = q - ceilings.rise
            best = q if q > best else best
            choice = row if q > chosen + margin else choice
            chosen = q if q > chosen + margin else chosen
        policy[state] = choice
        if first_row[state] == first_row[state + 1]:
            best = chosen = values[state]
            policy[state] = NONE
        else:
            least, greatest = min(least, best), max(greatest, best)
        improved[state] = best
        change = best - values[state]
        # After an overflow it may be NaN, which max would pass over.
        low, high = min(low, chosen - values[state]), max(high, change) if change == change else inf
    return low, high, least, greatest


@kernel
def row_values(
    begin: int,
    end: int,
    first_entry: Indices,
    target: Indices,
    probability: Numbers,
    reward: Numbers,
    gamma: Any,
    ahead: Numbers,
    previous: Numbers,
    q: Numbers,
) -> tuple[Any, Any]:
    """Each row's reward plus its discounted mean of `ahead`. Returns the range of the change from `previous`."""
    low, high = inf, -inf
    for row in range(max(begin, 0), end):
        value = reward[row] + gamma * _mean(row, first_entry, target, probability, ahead)
        change = value - previous[row]
        q[row] = value
        low, high = min(low, change), max(high, change)
    return low, high
