"""Passes that read one value array and write another, so that threads can share them."""

from math import inf
from typing import Any

from mdpcli.kernels.jit import kernel
from mdpcli.model.arrays import EPSILON, NONE, Indices, Mask, Numbers

UNDERFLOW = 1e-300  # More than a row can lose to gradual underflow.


@kernel
def _mean(row: int, first_entry: Indices, target: Indices, probability: Numbers, values: Numbers) -> Any:
    mean = 0
    for entry in range(first_entry[row], first_entry[row + 1]):
        mean += probability[entry] * values[target[entry]]
    return mean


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
    height: Numbers,
    rise: float,
    favourite: Indices,
    improved: Numbers,
    policy: Indices,
) -> tuple[Any, Any, Any, Any, int]:
    """The Bellman backup of `values`, whose mean after any stages is `ahead`.

    A later row is chosen only if it wins by `margin`. Returns the least change under the chosen rows, the
    greatest change under any, the least and greatest new value of a state that acts, and the longest row.
    """
    low, high, least, greatest, longest = inf, -inf, inf, -inf, 0
    skipping = len(height) > 0
    for state in range(begin, end):
        best = chosen = hopeless = -inf
        choice = first_row[state]
        if skipping and favourite[state] != NONE:
            row = favourite[state]
            hopeless = reward[row] + gamma * _mean(row, first_entry, target, probability, ahead) - margin - rise
        for row in range(first_row[state], first_row[state + 1]):
            if skipping and height[row] < hopeless and row != favourite[state]:
                continue
            q = reward[row] + gamma * _mean(row, first_entry, target, probability, ahead)
            if skipping:
                height[row] = q - rise
            best, longest = max(best, q), max(longest, first_entry[row + 1] - first_entry[row])
            choice = row if q > chosen + margin else choice
            chosen = q if q > chosen + margin else chosen
        if first_row[state] == first_row[state + 1]:
            best = chosen = values[state]
            choice = NONE
        else:
            least, greatest = min(least, best), max(greatest, best)
        improved[state], policy[state] = best, choice
        low, high = min(low, chosen - values[state]), max(high, best - values[state])
    return low, high, least, greatest, longest


@kernel
def best_rewards(begin: int, end: int, first_row: Indices, reward: Numbers, height: Numbers, policy: Indices) -> None:
    """The first backup from zero, which need not read any transition."""
    for state in range(begin, end):
        best, choice = -inf, NONE
        for row in range(first_row[state], first_row[state + 1]):
            height[row] = reward[row]
            if reward[row] > best:
                best, choice = reward[row], row
        policy[state] = choice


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
    for row in range(begin, end):
        value = reward[row] + gamma * _mean(row, first_entry, target, probability, ahead)
        change = value - previous[row]
        q[row] = value
        low, high = min(low, change), max(high, change)
    return low, high


@kernel
def advantages(
    begin: int,
    end: int,
    first_row: Indices,
    first_entry: Indices,
    target: Indices,
    probability: Numbers,
    reward: Numbers,
    gamma: Any,
    leak: Any,
    rounding: float,
    values: Numbers,
    advantage: Numbers,
    error: Numbers,
) -> None:
    """q - v for each row, and a bound on its rounding error.

    Probabilities add up to 1 as written, so the mean is taken of differences between values. The error then
    scales with those, which can be many digits smaller than the values.
    """
    for state in range(begin, end):
        own = values[state]
        for row in range(first_row[state], first_row[state + 1]):
            mean = 0
            size = distance = abs(leak * own)
            for entry in range(first_entry[row], first_entry[row + 1]):
                difference = values[target[entry]] - own
                mean += probability[entry] * difference
                size += probability[entry] * abs(difference)
                distance += abs(difference)
            advantage[row] = reward[row] + gamma * mean - leak * own
            length = first_entry[row + 1] - first_entry[row]
            error[row] = (rounding + (length + 6) * EPSILON) * size + 3 * EPSILON * abs(reward[row])
            if distance > 0:
                error[row] += UNDERFLOW


@kernel
def charge_rows(
    begin: int,
    end: int,
    first_row: Indices,
    advantage: Numbers,
    error: Numbers,
    margin: Numbers,
    tight: Mask,
    charge: Numbers,
    largest: Numbers,
) -> None:
    """Mark the rows within `margin` of their state's best, and say how much error each row can bring.

    A tight row is charged in both directions, as a policy may take it. `largest` is a state's greatest such charge.
    """
    for state in range(begin, end):
        best = -inf
        for row in range(first_row[state], first_row[state + 1]):
            best = max(best, advantage[row])
        largest[state] = 0
        for row in range(first_row[state], first_row[state + 1]):
            tight[row] = advantage[row] >= best - margin[state]
            charge[row] = (abs(advantage[row]) if tight[row] else advantage[row]) + error[row]
            if tight[row]:
                largest[state] = max(largest[state], charge[row])
