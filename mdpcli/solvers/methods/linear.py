"""Solves a policy's equations, v = r + gamma P v, by whichever way suits their size."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from mdpcli.kernels.elimination import eliminate, substitute
from mdpcli.linalg.arrays import EPSILON, INDEX, Indices, Numbers, owners
from mdpcli.runtime import progress
from mdpcli.solvers.methods.krylov import krylov
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.run import Allowance
from mdpcli.solvers.structure.selection import Packed

DENSE_STATES = 99  # Above this, LAPACK starts threads that cost more than they save.
DROPS = (np.inf, 0.03, 1e-3, 1e-5, 0.0)  # Ever fuller factors, from those with no fill to complete ones.
LOST = 0.02  # Where little is dropped, it mostly stays put, which keeps row sums and so the slowest modes.
ITERATIONS = 8  # Before fuller factors are first considered.
MOST_ITERATIONS = 2000
CHEAP_WORK = 12  # Complete factors that take this many operations an entry beat any iteration.
FACTOR_WORK = 500_000_000


class Factors(NamedTuple):
    first: Indices
    column: Indices
    weight: Numbers
    pivot: Numbers

    def solve(self, given: Numbers) -> Numbers:
        x = np.empty_like(given)
        substitute(*self, given, x, work=int(self.first[-1]) + 2 * len(x))
        return x


class Equations:
    """Solves for one policy of a problem after another, and remembers how full the factors had to be."""

    def __init__(self, problem: Problem, allowance: Allowance | None = None) -> None:
        self.problem = problem
        self.allowance = allowance or Allowance(asked=True)
        self.level = 0  # In DROPS.
        self.fills_in = False  # Whether complete factors have proved dear.
        self.complete = True  # Whether the last factors left nothing out.
        self.stuck = False  # Whether the last solve fell short.

    def solve(self, chain: Packed, guess: Numbers | None = None, reduction: float = 1e-13) -> Numbers:
        """The values of a policy's rows. An iterative way stops once the guess's residual has shrunk by `reduction`."""
        problem, self.stuck = self.problem, False
        if problem.rows.is_exact:
            factors = self.factor(chain, 0.0)
            assert factors is not None
            values = factors.solve(chain.reward)
            # For that, and for the improvement that follows.
            self.allowance.spend(
                2 * (int(factors.first[-1]) + problem.work), max(values, key=attrgetter("denominator"))
            )
            return values
        if problem.size <= DENSE_STATES:
            with suppress(np.linalg.LinAlgError):  # Elimination without subtraction copes with those.
                return np.linalg.solve(self._dense(chain), chain.reward)
        if not self.fills_in and (factors := self.factor(chain, 0.0, CHEAP_WORK * len(chain.target))):
            return factors.solve(chain.reward)
        self.fills_in = True
        return self._iterate(chain, problem.zeros() if guess is None else guess.copy(), reduction)

    def _iterate(self, chain: Packed, values: Numbers, reduction: float) -> Numbers:
        """BiCGSTAB, started anew with fuller factors whenever those cost much less than the iterations so far."""
        apply, factors = self.problem.operator(chain), self.factor(chain, DROPS[self.level])

        def until_fuller() -> Iterator[None]:
            nonlocal factors
            cost, check = len(chain.target) + (int(factors.first[-1]) if factors else 0), ITERATIONS << 2 * self.level
            for done in range(MOST_ITERATIONS):
                if done == check and self.level + 1 < len(DROPS):
                    check *= 3
                    if fuller := self.factor(chain, DROPS[self.level + 1], done**0.5 * cost):
                        factors, self.level = fuller, self.level + 1
                        return
                yield

        residual = chain.reward - apply(values)
        # Rounding noise in large values must not drown what is left to do in small ones.
        residual[np.abs(residual) <= 4 * EPSILON * np.abs(values)] = 0
        goal = reduction * np.abs(residual).max()
        while not (factors and self.complete):
            level = self.level
            more, residual, converged = krylov(apply, residual, reduction, until_fuller(), factors and factors.solve)
            values += more
            self.stuck = not converged and self.level == level
            if converged or self.stuck:
                return values
            reduction = min(0.5, goal / np.abs(residual).max())
        return factors.solve(chain.reward)

    def factor(self, chain: Packed, drop: float, budget: float = FACTOR_WORK) -> Factors | None:
        """None as soon as the rows done so far show that all would take more than `budget` operations.

        Fractions are limited by the allowance instead, which raises NotCertified.
        """
        problem, exact, size = self.problem, self.problem.rows.is_exact, self.problem.size
        room, kind = 2 * len(chain.target) + 4 * size, chain.probability.dtype
        factors = Factors(np.zeros(2 * size + 1, INDEX), np.empty(room, INDEX), np.empty(room, kind), problem.zeros())
        scratch = problem.zeros(), problem.zeros(), np.empty(size, INDEX), np.empty(size, INDEX)
        budget = min(budget, FACTOR_WORK) + 100_000
        settings = (
            problem.discount,
            problem.leak,
            drop,
            LOST if drop < np.inf else 1.0,
            2_000 if exact else int(budget / 8),
        )
        done, spent, complete = 0, 0, True
        while done < size:
            if factors.first[2 * done] + size > len(factors.column):
                factors = factors._replace(column=np.tile(factors.column, 2), weight=np.tile(factors.weight, 2))
            done, work, dropped = eliminate(done, *chain[:3], *settings, *factors, *scratch, work=10 * room)
            progress.report("solving")
            if exact:
                self.allowance.spend(work, factors.pivot[done - 1])
            spent, complete = spent + work, complete and not dropped
            if not exact and done < size and spent > budget * max(done / size, 0.1):
                return None
        self.complete = complete
        return factors

    def _dense(self, chain: Packed) -> Numbers:
        size = self.problem.size
        cells = owners(chain.first_entry).astype(int) * size + chain.target
        moves = np.bincount(cells, self.problem.discount * chain.probability, size * size).reshape(size, size)
        np.fill_diagonal(moves, 0)
        leaving = np.where(np.diff(chain.first_entry) > 0, self.problem.leak + moves.sum(1), 1)
        return np.diag(leaving) - moves
