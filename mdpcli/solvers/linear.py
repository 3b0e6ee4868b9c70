"""Solves a policy's equations, v = r + gamma P v, by whichever way suits their size."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mdpcli import progress
from mdpcli.kernels.elimination import eliminate, substitute
from mdpcli.model.arrays import EPSILON, INDEX, Indices, Numbers, owners
from mdpcli.solvers.krylov import krylov
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.run import NotCertified
from mdpcli.solvers.selection import Packed

DENSE_STATES = 99  # Above this, LAPACK starts threads that cost more than they save.
# Ever fuller factors, each tried once the one before has needed too many iterations.
DROPS = (0.03, 1e-3, 1e-5, 0.0)
ITERATIONS = 40
LOST = 0.02  # Dropped weight mostly stays put, which keeps row sums and so the slowest modes.
FACTOR_WORK = 500_000_000
EXACT_WORK = 3_000_000  # Operations on short Fractions: some seconds' worth.
PATIENT_EXACT_WORK = 100_000_000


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

    def __init__(self, problem: Problem, patient: bool = False) -> None:
        self.problem = problem
        self.drops = list(DROPS)
        self.exact_work = PATIENT_EXACT_WORK if patient else EXACT_WORK
        self.complete = True  # Whether the last factors left nothing out.
        self.stuck = False  # Whether the last solve fell short, with no fuller factors to be had.

    def solve(self, chain: Packed, guess: Numbers | None = None, reduction: float = 1e-13) -> Numbers:
        """The values of a policy's rows. An iterative way stops once the guess's residual has shrunk by `reduction`."""
        problem = self.problem
        if problem.rows.is_exact:
            if factors := self.factor(chain, 0.0):
                return factors.solve(chain.reward)
            raise NotCertified(reason="the model is too large for exact arithmetic")
        if problem.size <= DENSE_STATES:
            with suppress(np.linalg.LinAlgError):  # Elimination without subtraction copes with those.
                return np.linalg.solve(self._dense(chain), chain.reward)
        factors = self.factor(chain, self.drops[0]) or self.factor(chain, np.inf)
        values, apply = problem.zeros() if guess is None else guess.copy(), problem.operator(chain)
        residual = chain.reward - apply(values)
        # Rounding noise in large values must not drown what is left to do in small ones.
        residual[np.abs(residual) <= 4 * EPSILON * np.abs(values)] = 0
        goal = reduction * np.abs(residual).max()
        while not (factors and self.complete):
            patience, precondition = ITERATIONS if len(self.drops) > 1 else 25 * ITERATIONS, factors and factors.solve
            more, residual, converged = krylov(apply, residual, reduction, patience, precondition)
            values += more
            self.stuck = not converged
            if converged or len(self.drops) == 1:
                return values
            fuller, reduction = self.factor(chain, self.drops[1]), min(0.5, goal / np.abs(residual).max())
            factors, self.drops = (fuller, self.drops[1:]) if fuller else (factors, self.drops[:1])
        self.stuck = False
        return factors.solve(chain.reward)

    def factor(self, chain: Packed, drop: float) -> Factors | None:
        """None if that takes too much work."""
        problem, exact, size = self.problem, self.problem.rows.is_exact, self.problem.size
        room, kind = 3 * len(chain.target) + 4 * size, chain.probability.dtype
        factors = Factors(np.zeros(2 * size + 1, INDEX), np.empty(room, INDEX), np.empty(room, kind), problem.zeros())
        scratch = problem.zeros(), problem.zeros(), np.empty(size, INDEX), np.empty(size, INDEX)
        settings = problem.discount, problem.leak, drop, LOST, 2_000 if exact else 20_000_000
        done, spent, complete = 0, 0, True
        while done < size:
            if factors.first[2 * done] + size > len(factors.column):
                factors = factors._replace(column=np.tile(factors.column, 2), weight=np.tile(factors.weight, 2))
            done, work, dropped = eliminate(done, *chain[:3], *settings, *factors, *scratch, work=20 * room)
            progress.report("solving")
            if exact:
                # Arithmetic on long Fractions costs about the square of their length.
                self.exact_work -= int(work * (1 + factors.pivot[done - 1].denominator.bit_length() / 1000) ** 2)
            spent, complete = spent + work, complete and not dropped
            if self.exact_work < 0 or spent > FACTOR_WORK:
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
