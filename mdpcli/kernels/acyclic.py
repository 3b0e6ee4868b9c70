"""Total values of a model without cycles, with their errors, in one depth-first search."""

from math import inf

from mdpcli.kernels.residuals import UNDERFLOW, Equation
from mdpcli.linalg.arrays import EPSILON, NONE, Indices, Numbers
from mdpcli.runtime.jit import kernel

OPEN, DONE = 1, 2


@kernel
def _settle(equation: Equation, size: Numbers, state: int, values: Numbers, errors: Numbers, policy: Indices) -> bool:
    """Back up a state whose successors are done. False if it has a loop other than staying put for nothing."""
    first_row, first_entry, target, probability, reward, _, _, rounding = equation
    value = low = high = -inf
    for row in range(first_row[state], first_row[state + 1]):
        q, error, magnitude, length = reward[row], 0.0, abs(size[row]), first_entry[row + 1] - first_entry[row]
        touches = magnitude
        for entry in range(first_entry[row], first_entry[row + 1]):
            if target[entry] == state and (length > 1 or size[row] != 0):
                return False
            q += probability[entry] * values[target[entry]]
            error += probability[entry] * errors[target[entry]]
            magnitude += probability[entry] * abs(values[target[entry]])
            touches += abs(values[target[entry]]) + errors[target[entry]]
        error += (rounding + (length + 6) * EPSILON) * (magnitude + error) + UNDERFLOW * (touches > 0)
        if not abs(q) + error < inf:
            return False
        high = max(high, q + error)
        if q - error > 2 * value - low or low == -inf:  # Only a row that is surely better displaces an earlier one.
            value, low, policy[state] = q, q - error, row
    if first_row[state] == first_row[state + 1]:
        policy[state] = NONE
    else:
        values[state], errors[state] = value, max(high - value, value - low) * (1 + EPSILON)
    return True


@kernel
def solve_depth_first(
    equation: Equation, size: Numbers, values: Numbers, errors: Numbers, policy: Indices, mark: Indices, path: Indices
) -> bool:
    """False at the first cycle. `values`, `errors` and `mark` start as zeros.

    While a state is open, its `policy` holds the edge to go on from.
    """
    first_row, first_entry, target = equation.first_row, equation.first_entry, equation.target
    for root in range(len(values) - 1, -1, -1):
        depth = 0 if mark[root] else 1
        path[0] = root
        while depth:
            state = path[depth - 1]
            edge, end = (
                policy[state] if mark[state] else first_entry[first_row[state]],
                first_entry[first_row[state + 1]],
            )
            while edge < end and (mark[target[edge]] == DONE or target[edge] == state):
                edge = edge + 1
            if edge < end:
                if mark[target[edge]]:
                    return False
                mark[state], policy[state], path[depth] = OPEN, edge, target[edge]
                depth += 1
            elif _settle(equation, size, state, values, errors, policy):
                mark[state] = DONE
                depth -= 1
            else:
                return False
    return True
