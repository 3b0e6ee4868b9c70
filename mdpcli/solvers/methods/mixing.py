"""The method for problems that mix quickly: modified policy iteration, watching the span of the changes.

Adding a constant to all values changes no choice, so only differences between values have to converge. Where
they do so quickly, parallel passes in the states' own order beat anything that first studies the graph.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import inf, log
from typing import NamedTuple

import numpy as np

from mdpcli.kernels.bellman import Ceilings
from mdpcli.kernels.rows import measure_rows, refill_slots
from mdpcli.kernels.vectors import greatest_rise
from mdpcli.linalg.arrays import INDEX, NONE, Indices, Numbers, offsets
from mdpcli.runtime import progress
from mdpcli.solvers.methods.krylov import krylov
from mdpcli.solvers.methods.ordered import solve_in_order
from mdpcli.solvers.problem import Backup, Problem
from mdpcli.solvers.run import FULL_PRECISION, Run
from mdpcli.solvers.structure.selection import Packed

BUDGET = 85  # Somewhat more than the ordered method costs, in backups.
AVERAGE_BUDGET = 250
STAGED_BUDGET = 20_000  # The alternative, multiplying the stages out, may not fit.
WARM_UP = 8
SETBACK = 50  # A new policy may well widen the span for a while.
ROUGHEST, FINEST = 0.2, 0.01  # How far a round's sweeps shrink the span.
SLOW = 0.93  # Sweeps that shrink the span by less are slow.
SMALL_CHAIN = 0.05  # A policy with this share of the problem is cheap enough to solve in order.
WINDOW = 5
KRYLOV_ITERATIONS = 12


def iterate_while_quick(problem: Problem, run: Run, wanted_span: Callable[[Backup], float]) -> Iterator[Backup]:
    """Backups of ever better values. Ends as soon as the problem shows itself to be slow."""
    chain, values, span = _Chain(problem), problem.zeros(), inf
    ceilings = Ceilings(np.zeros(problem.rows.row_count), 0.0, chain.held, np.full(problem.size, -inf))
    step = problem.back_up_from(values, None, 0.0, ceilings)
    budget = STAGED_BUDGET if problem.stages else BUDGET if problem.gamma < 1 else AVERAGE_BUDGET
    history: list[tuple[float, float]] = []
    while True:
        run.record()
        yield step
        wanted, before, span = max(wanted_span(step), step.noise), span, step.high - step.low
        # While backups still change the policy more than they gain, a close evaluation is wasted.
        reduction = min(ROUGHEST, max(FINEST, span / before / 3)) if before < inf else ROUGHEST
        history.append((chain.spent, span))
        # Forecasts are rough, so early on only a very bad one ends the attempt.
        if not 0 < wanted < inf or _forecast(history, wanted) * chain.spent > budget**2:
            problem.graph.mixes_slowly = True
            return
        values, ahead, known = chain.evaluate(step, max(reduction * span, 0.9 * wanted))
        climb = max(greatest_rise.over(problem.size, step.values, values, work=problem.size))
        rise = ceilings.rise + problem.discount * climb + 4 * step.noise + 1e-9 * (abs(climb) + abs(ceilings.rise))
        ceilings = Ceilings(ceilings.height, rise, chain.held, known)
        step = problem.back_up_from(values, ahead, wanted / 8, ceilings)


def _forecast(history: list[tuple[float, float]], wanted: float) -> float:
    """The work still to do, in backups, if the span goes on shrinking as in the second half of the work so far."""
    spent, span = history[-1]
    if spent < WARM_UP:
        return 0
    then, before = next(past for past in reversed(history) if past[0] <= spent / 2)
    return (spent - then) * max(log(span / wanted), 1) / log(before / span) if 0 < span < before else SETBACK * spent


class _Swept(NamedTuple):
    values: Numbers
    ahead: Numbers
    q: Numbers  # Of the policy's rows.


class _Chain:
    """The rows of the latest policy, each in a slot that its state's next row may reuse."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.packed: Packed | None = None
        self.held = np.full(problem.size, NONE, INDEX)
        self.spent = 0.0  # In backups.
        self.tries_krylov = True

    def evaluate(self, step: Backup, goal: float) -> _Swept:
        """Values that the backup's policy changes by a span of about `goal`. Rougher if those are slow to find."""
        problem, packed = self.problem, self._follow(step.policy)
        cost = (len(packed.target) + problem.size) / problem.work + bool(problem.stages)
        spans = [step.high - step.low]

        def sweep(values: Numbers, q: Numbers) -> _Swept:
            progress.report("solving")
            ahead = problem.ahead(values)
            low, high = problem.apply(packed, values, values, q, ahead)
            spans.append(high - low)
            return _Swept(values, ahead, q)

        swept = sweep(step.improved, np.empty(problem.size))
        in_order = cost < SMALL_CHAIN and problem.gamma < 1
        # Sweeps that are cheap beside a backup may as well go on.
        least = WINDOW if in_order else max(WINDOW, 2 / cost)
        while spans[-1] > goal and (len(spans) <= least or spans[-1] < SLOW**WINDOW * spans[-1 - WINDOW]):
            swept = sweep(swept.q, np.empty(problem.size) if swept.values is step.improved else swept.values)
        self.spent += 1 + cost * len(spans)
        if not spans[-1] > goal:
            return swept
        if in_order:
            allowed = np.full(problem.size, goal * FINEST)
            return sweep(
                solve_in_order(problem.following(step.policy), Run(inf), allowed, FULL_PRECISION, swept.q), swept.q
            )
        correction = self._by_krylov(packed, swept.q - swept.values, min(0.1, goal / spans[-1]), cost)
        return swept if correction is None else sweep(swept.values + correction, swept.q)

    def _by_krylov(self, packed: Packed, change: Numbers, reduction: float, cost: float) -> Numbers | None:
        """Quick where only a few directions are slow. Not tried again once it has failed."""
        problem, apply = self.problem, self.problem.operator(packed)
        if not self.tries_krylov:
            return None
        patience = KRYLOV_ITERATIONS * (20 if problem.stages else 1)
        if problem.rows.has_terminals:
            x, _, self.tries_krylov = krylov(apply, change, reduction, patience)
        else:
            # The constant direction is the slowest, and of no interest unless terminals pin it.
            x, _, self.tries_krylov = krylov(lambda x: apply(x) + x.mean(), change - change.mean(), reduction, patience)
        self.spent += 2 * cost * KRYLOV_ITERATIONS
        return x if self.tries_krylov else None

    def _follow(self, policy: Indices) -> Packed:
        if self.packed is None or self._refill(self.packed, policy):
            self.packed = None  # Freed before the next is made.
            first = np.empty(len(policy) + 1, INDEX)
            measure_rows(self.problem.rows.first_entry, policy, first, work=len(first))
            lengths = np.diff(first)
            first = offsets(np.minimum(lengths + lengths // 8 + 1, self.problem.graph.longest_row))
            self.packed = Packed(first, np.zeros(first[-1], INDEX), np.zeros(first[-1]), self.problem.zeros())
            self.held[:] = NONE
            self._refill(self.packed, policy)
        return self.packed

    def _refill(self, packed: Packed, policy: Indices) -> bool:
        """Whether some row did not fit its slot."""
        arguments = *self.problem.arrays[1:], policy, self.held, *packed
        return any(refill_slots.over(len(policy), *arguments, work=len(packed.target)))
