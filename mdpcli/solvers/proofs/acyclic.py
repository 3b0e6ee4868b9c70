"""Where no state can be visited twice, each value and its error follow from those of its successors."""

from __future__ import annotations

import numpy as np

from mdpcli.kernels.acyclic import solve_depth_first
from mdpcli.linalg.arrays import INDEX
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.run import Answer, Run


def solve_acyclic(problem: Problem, run: Run) -> Answer | None:
    """For an undiscounted problem in doubles. None if it has a cycle, or if this bound is too wide."""
    rows, count = problem.rows, problem.size
    values, errors, policy = np.zeros(count), np.zeros(count), np.empty(count, INDEX)
    size = rows.signed_size_of_reward
    scratch = np.zeros(count, np.uint8), np.empty(count, INDEX)
    if not solve_depth_first(problem.equation, size, values, errors, policy, *scratch, work=3 * problem.work):
        return None
    if (bound := run.bound(values, errors)) > run.tolerance:
        return None
    run.method_used = "backward-induction"
    run.record()
    return Answer(values, errors, policy, bound)
