"""The passes on which a certificate rests: residuals, with all that rounding may have done to them."""

from math import inf
from typing import NamedTuple

from mdpcli.linalg.arrays import EPSILON, Indices, Mask, Numbers
from mdpcli.runtime.jit import kernel

UNDERFLOW = 1e-300  # More than a row can lose to gradual underflow.


class Equation(NamedTuple):
    """A flat problem in doubles."""

    first_row: Indices
    first_entry: Indices
    target: Indices
    probability: Numbers
    reward: Numbers
    gamma: float
    leak: float  # 1 - gamma
    rounding: float  # Of the probabilities.


@kernel
def _advantage(equation: Equation, values: Numbers, state: int, row: int) -> tuple[float, float]:
    """q - v, and a bound on the error of working it out.

    Probabilities add up to 1 as written, so the mean is taken of differences between values. The error then
    scales with those, which can be many digits smaller than the values.
    """
    _, first_entry, target, probability, reward, gamma, leak, rounding = equation
    own, mean = values[state], 0.0
    size = distance = abs(leak * own)
    for entry in range(first_entry[row], first_entry[row + 1]):
        difference = values[target[entry]] - own
        mean += probability[entry] * difference
        size += probability[entry] * abs(difference)
        distance += abs(difference)
    error = (rounding + (first_entry[row + 1] - first_entry[row] + 6) * EPSILON) * size + 3 * EPSILON * abs(reward[row])
    return reward[row] + gamma * mean - leak * own, error + UNDERFLOW * (distance > 0)


@kernel
def advantages(begin: int, end: int, equation: Equation, values: Numbers, advantage: Numbers, error: Numbers) -> None:
    """Each row's advantage. Its error is added to `error`."""
    for state in range(max(begin, 0), end):
        for row in range(equation.first_row[state], equation.first_row[state + 1]):
            advantage[row], more = _advantage(equation, values, state, row)
            error[row] += more


@kernel
def charge_rows(
    begin: int,
    end: int,
    equation: Equation,
    values: Numbers,
    doubt: Numbers,
    doubt_unit: float,
    scale: Numbers,
    margin: float,
    tight: Mask,
    charge: Numbers,
    largest: Numbers,
) -> float:
    """How much error each row can bring, if its reward is off by `doubt` units.

    A state's best row is tight, and so is any within `margin` x `scale` of 0. A policy may take those, so they are
    charged in both directions. `largest` gets each state's greatest such charge. Returns its greatest share of scale.
    """
    worst = 0.0
    for state in range(max(begin, 0), end):
        best, best_charge, most = -inf, 0.0, 0.0
        best_row = equation.first_row[state]
        for row in range(equation.first_row[state], equation.first_row[state + 1]):
            advantage, error = _advantage(equation, values, state, row)
            error += doubt_unit * abs(doubt[row])
            tight[row] = advantage >= -margin * scale[state]
            charge[row] = (abs(advantage) if tight[row] else advantage) + error
            most = max(most, charge[row])
            if not advantage <= best:
                best, best_charge, best_row = advantage, abs(advantage) + error, row
        if equation.first_row[state] < equation.first_row[state + 1]:
            tight[best_row], charge[best_row] = True, best_charge
        largest[state] = max(most, best_charge)
        worst = max(worst, largest[state] / (scale[state] + UNDERFLOW))
    return worst


@kernel
def overcharge(first_row: Indices, slack: Numbers, times: float, charge: Numbers) -> None:
    for state in range(len(slack)):
        for row in range(first_row[state], first_row[state + 1]):
            charge[row] += times * slack[state]


@kernel
def covers(begin: int, end: int, equation: Equation, errors: Numbers, slack: Numbers, times: float) -> bool:
    """Whether `errors` surely cover the charges that are the rewards, less what was overcharged."""
    for state in range(max(begin, 0), end):
        for row in range(equation.first_row[state], equation.first_row[state + 1]):
            excess, error = _advantage(equation, errors, state, row)
            if not (excess + error <= times * slack[state] and errors[state] >= 0):
                return False
    return True
