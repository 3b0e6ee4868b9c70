"""The method for problems that mix quickly: modified policy iteration, watching the span of the changes.

Adding a constant to all values changes no choice, so only differences between values have to converge. Where
they do so quickly, parallel passes in the states' own order beat anything that first studies the graph.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from mdpcli import progress
from mdpcli.model.arrays import Numbers
from mdpcli.solvers.linear import krylov
from mdpcli.solvers.problem import Backup, Problem
from mdpcli.solvers.run import Run
from mdpcli.solvers.selection import Packed

ROUNDS = 40
EVALUATION = 0.03  # How far each round shrinks the span.
SLOW = 0.93  # Sweeps that shrink the span by less give way to a Krylov method.
WINDOW = 6
KRYLOV_ITERATIONS = 15
STAGED_PATIENCE = 30  # The alternative, multiplying the stages out, may not fit.


def iterate_while_quick(problem: Problem, run: Run, wanted_span: Callable[[Backup], float]) -> Iterator[Backup]:
    """Backups of ever better values. Ends as soon as the problem shows itself to be slow."""
    patience = STAGED_PATIENCE if problem.stages else 1
    values: Numbers | None = problem.zeros()
    margin = 0.0
    for _ in range(ROUNDS * patience):
        if values is None:
            return
        step = problem.backup(values, margin)
        run.record()
        yield step
        wanted = wanted_span(step)
        margin = wanted / 8
        goal = max(EVALUATION * (step.high - step.low), wanted / 4, step.noise)
        values = _evaluate(problem, problem.chain(step.policy), step, goal, KRYLOV_ITERATIONS * patience)


def _evaluate(problem: Problem, chain: Packed, step: Backup, goal: float, patience: int) -> Numbers | None:
    """Values that a policy's sweep changes by a span of at most `goal`; None if those are slow to find."""
    values, spare, spans = step.improved.copy(), np.empty(problem.size), [step.high - step.low]
    while len(spans) <= WINDOW or spans[-1] < SLOW**WINDOW * spans[-1 - WINDOW]:
        low, high = problem.apply(chain, values, values, spare)
        values, spare = spare, values
        spans.append(high - low)
        if spans[-1] <= goal:
            return values
        progress.report("solving")
    unpaid = chain._replace(reward=problem.zeros())
    # The constant direction is the slowest, and of no interest unless terminals pin it.
    deflation = 0.0 if problem.rows.terminal.any() else problem.discount

    def apply(x: Numbers) -> Numbers:
        result = np.empty_like(x)
        problem.apply(unpaid, x, x, result)
        return x - result + deflation * x.mean()

    change = values - spare
    if deflation:
        change -= change.mean()
    correction, converged = krylov(apply, change, min(0.1, goal / spans[-1]), patience)
    return spare + correction if converged else None
