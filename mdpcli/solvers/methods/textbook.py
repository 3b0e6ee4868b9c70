"""The textbook methods. Each yields the backups of ever better values; its caller says when that is enough."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from mdpcli.linalg.arrays import Indices, Numbers
from mdpcli.runtime import progress
from mdpcli.runtime.jit import in_background
from mdpcli.solvers.methods.linear import Equations
from mdpcli.solvers.problem import Backup, Problem
from mdpcli.solvers.run import NotCertified, Run

MOST_SWEEPS = 1_000_000
POLICY_SWEEPS = 20
TOO_SLOW = "the method converges too slowly on this model"


def value_iteration(problem: Problem, run: Run) -> Iterator[Backup]:
    """Back up again and again, from zero."""
    values = problem.zeros()
    while True:
        step = problem.backup(values)
        values = step.improved
        run.record(values, step.policy)
        yield step


def policy_iteration(problem: Problem, run: Run) -> Iterator[Backup]:
    """Alternate evaluation and improvement until no action is strictly better."""
    equations, policy = Equations(problem, run.allowance), _first_policy(problem)
    while True:
        values = equations.solve(problem.chain(policy))
        run.record(values, policy)
        step = problem.backup(values)
        yield step
        improved = improve(problem, step, policy)
        if problem.gamma == 1 and not problem.rows.is_exact:
            improved = problem.graph.steer(improved, problem.rows.terminal)
        if np.array_equal(improved, policy):
            return
        policy = improved


def modified_policy_iteration(problem: Problem, run: Run) -> Iterator[Backup]:
    """Follow each backup with some sweeps of its policy."""
    values = problem.zeros()
    if problem.gamma == 1:
        # Without a discount, only values that start too low are sure to converge.
        values = next(policy_iteration(problem, run.aside())).values
    while True:
        step = problem.backup(values)
        run.record(step.improved, step.policy)
        yield step
        values, chain = step.improved, problem.chain(step.policy)
        for _ in range(POLICY_SWEEPS):
            before, values = values, np.empty_like(values)
            problem.apply(chain, before, before, values)


def linear_program(problem: Problem, run: Run) -> Iterator[Backup]:
    """The least values that no row improves on."""
    values = least_upper_values(problem)
    step = problem.backup(values)
    run.record(values, step.policy)
    yield step


METHODS: dict[str, Callable[[Problem, Run], Iterator[Backup]]] = {
    "value-iteration": value_iteration,
    "policy-iteration": policy_iteration,
    "modified-policy-iteration": modified_policy_iteration,
    "linear-program": linear_program,
}


def improve(problem: Problem, step: Backup, policy: Indices) -> Indices:
    """The backup's rows where they beat the policy's. Switching on a tie would let rounding cycle for ever."""
    own = np.empty_like(step.values)
    problem.apply(problem.chain(policy), step.values, step.values, own)
    unsolved = 0 if problem.rows.is_exact else 2 * np.ptp(own - step.values) * (problem.gamma < 1)
    return np.where(step.improved - own > 2 * step.noise + unsolved, step.policy, policy)


def least_upper_values(problem: Problem, label: Indices | None = None) -> Numbers:
    """HiGHS's answer to: minimize the sum of v, where v >= q for every row.

    With the `label` of each state's end component, minimize instead the sum of their gains g, where g + v >= q.
    """
    from scipy import sparse
    from scipy.optimize import linprog

    rows, size, row_count = problem.rows, problem.size, problem.rows.row_count
    if not (unit := np.abs(rows.reward).max(initial=0)):
        return problem.zeros()

    def selector(columns: Indices) -> sparse.csr_array:
        return sparse.csr_array((np.ones(row_count), columns.astype(int), np.arange(row_count + 1)))

    moves = sparse.csr_array(
        (rows.probability, rows.target.astype(int), rows.first_entry.astype(int)), (row_count, size)
    )
    own = selector(rows.row_state)
    own.resize(row_count, size)
    matrix, cost = problem.discount * moves - own, np.ones(size)
    if label is not None:
        gains = selector(label[rows.row_state])
        matrix, cost = sparse.hstack([matrix, -gains]), np.append(np.zeros(size), np.ones(gains.shape[1]))
    bounds = np.tile([-np.inf, np.inf], (len(cost), 1))
    bounds[:size][rows.terminal] = 0
    progress.report("solving the linear program")
    result = in_background(lambda: linprog(cost, A_ub=matrix, b_ub=-rows.reward / unit, bounds=bounds))
    if result.x is None:
        raise NotCertified(reason="HiGHS could not solve the linear program in doubles")
    return result.x[:size] * unit


def iterate(steps: Iterator[Backup], states: int, shortfall: Callable[[Backup], float]) -> tuple[Backup, bool]:
    """The first step whose shortfall is at most 1, or else the last, and whether the method was given up on.

    A method is given up on when its rate shows that it would take more than `MOST_SWEEPS`.
    """
    checked_at, before = max(500, 2 * states), np.inf
    for number in count(1):
        if (following := next(steps, None)) is None:
            break
        step, missing = following, shortfall(following)
        if not missing > 1 or step.high - step.low <= step.noise / 8:
            break
        if number == checked_at:
            if missing * (missing / before) ** (2 * MOST_SWEEPS / number - 2 if missing < before else 0) > 1:
                return step, True
            checked_at, before = 2 * number, missing
    return step, False


def _first_policy(problem: Problem) -> Indices:
    """The first action everywhere, changed where needed so that it ends."""
    policy = problem.rows.first_of_each_state()
    return problem.graph.steer(policy, problem.rows.terminal) if problem.gamma == 1 else policy
