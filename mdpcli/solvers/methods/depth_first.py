"""Backward induction where no state can be visited twice, in one depth-first search.

Each value and its error follow from those of its successors, so this method carries its own bound.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from mdpcli.linalg.arrays import EPSILON, INDEX, NONE, Indices, Numbers
from mdpcli.linalg.matrix import Sparse, row_rounding, row_underflow
from mdpcli.runtime.jit import kernel
from mdpcli.solvers.problem import SparseProblem
from mdpcli.solvers.settings import Log, Settings, Solution

OPEN, DONE = 1, 2


class _Rows(NamedTuple):
    first_row: Indices
    moves: Sparse
    reward: Numbers
    size: Numbers
    rounding: float


def solve_acyclic(problem: SparseProblem, settings: Settings, log: Log) -> Solution | None:
    """For an undiscounted problem in doubles. None if it has a cycle, or if this bound is too wide."""
    dynamics, count = problem.dynamics, problem.size
    rows = _Rows(problem.pairs.first_row, problem.moves, problem.reward, dynamics.signed_reward_size, dynamics.rounding)
    values, errors, policy = np.zeros(count), np.zeros(count), np.empty(count, INDEX)
    scratch = np.zeros(count, np.uint8), np.empty(count, INDEX)
    if not _search(rows, values, errors, policy, *scratch, work=3 * problem.work):
        return None
    if (bound := settings.bound(values, errors)) > settings.tolerance:
        return None
    log.record()
    return Solution(values, errors, bound, "backward-induction", problem.choosing(policy), visits_once=True)


@kernel
def _settle(rows: _Rows, state: int, values: Numbers, errors: Numbers, policy: Indices) -> bool:
    """Back up a state whose successors are done. False if it has a loop other than staying put for nothing."""
    first_row, (first_entry, target, probability), reward, size, rounding = rows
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
        error += (rounding + row_rounding(length)) * (magnitude + error) + row_underflow(touches)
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
def _search(rows: _Rows, values: Numbers, errors: Numbers, policy: Indices, mark: Indices, path: Indices) -> bool:
    """False at the first cycle. `values`, `errors` and `mark` start as zeros.

    While a state is open, its `policy` holds the edge to go on from.
    """
    first_row, first_entry, target = rows.first_row, rows.moves.first, rows.moves.target
    for root in range(len(values) - 1, -1, -1):
        depth = 0 if mark[root] else 1
        path[0] = root
        while depth:
            state = path[depth - 1]
            edge = policy[state] if mark[state] else first_entry[first_row[state]]
            end = first_entry[first_row[state + 1]]
            while edge < end and (mark[target[edge]] == DONE or target[edge] == state):
                edge = edge + 1
            if edge < end:
                if mark[target[edge]]:
                    return False
                mark[state], policy[state], path[depth] = OPEN, edge, target[edge]
                depth += 1
            elif _settle(rows, state, values, errors, policy):
                mark[state] = DONE
                depth -= 1
            else:
                return False
    return True
