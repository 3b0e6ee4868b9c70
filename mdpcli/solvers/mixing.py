"""The method for problems that mix quickly: modified policy iteration, watching the span of the changes.

Adding a constant to all values changes no choice, so only differences between values have to converge. Where
they do so quickly, parallel passes in the states' own order beat anything that first studies the graph.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from mdpcli import progress
from mdpcli.kernels.bellman import best_rewards
from mdpcli.model.arrays import INDEX, Numbers
from mdpcli.solvers.krylov import krylov
from mdpcli.solvers.problem import Backup, Ceilings, Problem
from mdpcli.solvers.run import Run
from mdpcli.solvers.selection import Packed

ROUNDS = 40
FIRST_EVALUATION = 0.2
EVALUATION = 0.03  # How far each round shrinks the span.
SLOW = 0.93  # Sweeps that shrink the span by less give way to a Krylov method.
WINDOW = 6
KRYLOV_ITERATIONS = 15
STAGED_PATIENCE = 30  # The alternative, multiplying the stages out, may not fit.


def iterate_while_quick(problem: Problem, run: Run, wanted_span: Callable[[Backup], float]) -> Iterator[Backup]:
    """Backups of ever better values. Ends as soon as the problem shows itself to be slow."""
    rows, patience = problem.rows, STAGED_PATIENCE if problem.stages else 1
    ceilings = Ceilings(np.empty(rows.row_count), 0.0, np.empty(problem.size, INDEX))
    best_rewards.over(
        problem.size, rows.first_row, rows.reward, ceilings.height, ceilings.favourite, work=rows.row_count
    )
    chain, before, wanted, noise, quick = problem.chain(ceilings.favourite), problem.zeros(), 0.0, 0.0, True
    values, span = chain.reward, np.ptp(chain.reward)
    goal = FIRST_EVALUATION * span
    for _ in range(ROUNDS * patience):
        values, quick = _evaluate(problem, chain, values, span, goal, KRYLOV_ITERATIONS * patience)
        rise = ceilings.rise + problem.discount * (values - before).max()
        ceilings = ceilings._replace(rise=rise + 4 * noise + 1e-9 * (abs(rise) + abs(ceilings.rise)))
        step = problem.backup(values, wanted / 8, ceilings)
        run.record()
        yield step
        if not quick:
            return
        if not np.array_equal(step.policy, ceilings.favourite):
            chain, ceilings = problem.chain(step.policy), ceilings._replace(favourite=step.policy)
        before, values, span, noise, wanted = values, step.improved, step.high - step.low, step.noise, wanted_span(step)
        goal = max(EVALUATION * span, wanted / 4, noise)


def _evaluate(
    problem: Problem, chain: Packed, values: Numbers, span: float, goal: float, patience: int
) -> tuple[Numbers, bool]:
    """Values that a policy's sweep changes by a span of at most `goal`, and whether they were found."""
    spans, buffers = [span], (np.empty(problem.size), np.empty(problem.size))
    # Sweeps that are cheap beside a backup may as well go on.
    free = max(WINDOW, 2 * problem.work // (len(chain.target) + problem.size))
    while len(spans) <= free or spans[-1] < SLOW**WINDOW * spans[-1 - WINDOW]:
        before, values = values, buffers[len(spans) % 2]
        low, high = problem.apply(chain, before, before, values)
        spans.append(high - low)
        if spans[-1] <= goal:
            return values, True
        progress.report("solving")
    change, apply = values - before, problem.operator(chain)
    if not problem.rows.terminal.any():
        # The constant direction is the slowest, and of no interest unless terminals pin it.
        change, apply = change - change.mean(), _deflated(apply, problem.discount)
    correction, _, converged = krylov(apply, change, min(0.1, goal / spans[-1]), patience)
    return (before + correction, True) if converged else (values, False)


def _deflated(apply: Callable[[Numbers], Numbers], discount: float) -> Callable[[Numbers], Numbers]:
    return lambda x: apply(x) + discount * x.mean()
