"""Solves a policy's equations, x = given + gamma P x, by whichever way suits their size."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpcli import progress
from mdpcli.kernels.elimination import eliminate, substitute
from mdpcli.model.arrays import INDEX, Indices, Numbers, owners
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.run import NotCertified
from mdpcli.solvers.selection import Packed

DENSE_STATES = 400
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
        self.fullest_tried = False
        self.exact_work = PATIENT_EXACT_WORK if patient else EXACT_WORK

    def solve(self, chain: Packed, given: Numbers, reduction: float = 1e-13) -> Numbers:
        """Iterative ways stop once the residual has shrunk by `reduction`, or shrinks no more."""
        problem = self.problem
        if problem.rows.is_exact:
            factors = self._factor(chain, 0.0)
            if factors is None:
                raise NotCertified(reason="the model is too large for exact arithmetic")
            return factors.solve(given)
        if problem.size <= DENSE_STATES:
            try:
                return np.linalg.solve(self._dense(chain), given)
            except np.linalg.LinAlgError:
                pass  # Singular to LAPACK, but elimination without subtraction copes.
        factors = self._factor(chain, self.drops[0]) or self._factor(chain, np.inf)
        x = np.zeros_like(given)
        while True:
            patience = ITERATIONS if len(self.drops) > 1 else 25 * ITERATIONS
            x, converged = krylov(self._operator(chain), given, reduction, patience, factors and factors.solve, x)
            if converged or len(self.drops) == 1:
                return x
            fuller = self._factor(chain, self.drops[1])
            factors, self.drops = (fuller, self.drops[1:]) if fuller else (factors, self.drops[:1])

    def _dense(self, chain: Packed) -> Numbers:
        size = self.problem.size
        cells = owners(chain.first_entry).astype(int) * size + chain.target
        moves = np.bincount(cells, self.problem.discount * chain.probability, size * size).reshape(size, size)
        np.fill_diagonal(moves, 0)
        leaving = np.where(np.diff(chain.first_entry) > 0, self.problem.leak + moves.sum(1), 1)
        return np.diag(leaving) - moves

    def _operator(self, chain: Packed) -> Callable[[Numbers], Numbers]:
        unpaid = chain._replace(reward=self.problem.zeros())

        def apply(x: Numbers) -> Numbers:
            result = np.empty_like(x)
            self.problem.apply(unpaid, x, x, result)
            return np.subtract(x, result, out=result)

        return apply

    def _factor(self, chain: Packed, drop: float) -> Factors | None:
        """None if that takes too much work."""
        problem, rows, size = self.problem, self.problem.rows, self.problem.size
        room, kind = 2 * len(chain.target) + 4 * size, chain.probability.dtype
        factors = Factors(np.zeros(2 * size + 1, INDEX), np.empty(room, INDEX), np.empty(room, kind), problem.zeros())
        scratch = problem.zeros(), problem.zeros(), np.empty(size, INDEX), np.empty(size, INDEX)
        done, spent, slice_of_work = 0, 0, 2_000 if rows.is_exact else 20_000_000
        while done < size:
            if factors.first[2 * done] + size > len(factors.column):
                factors = factors._replace(column=np.tile(factors.column, 2), weight=np.tile(factors.weight, 2))
            settings = problem.discount, problem.leak, drop, LOST, slice_of_work
            done, work = eliminate(
                done, *chain[:3], *settings, *factors, *scratch, work=50 * (len(chain.target) + size)
            )
            progress.report("solving")
            if rows.is_exact:
                # Arithmetic on long Fractions costs about the square of their length.
                self.exact_work -= int(work * (1 + factors.pivot[done - 1].denominator.bit_length() / 1000) ** 2)
            spent += work
            if self.exact_work < 0 or spent > FACTOR_WORK:
                return None
        return factors


def krylov(
    apply: Callable[[Numbers], Numbers],
    given: Numbers,
    reduction: float,
    patience: int,
    precondition: Callable[[Numbers], Numbers] | None = None,
    start: Numbers | None = None,
) -> tuple[Numbers, bool]:
    """BiCGSTAB's answer to apply(x) = given, and whether it got there."""
    from scipy.sparse.linalg import LinearOperator, bicgstab

    # SciPy's tests for a breakdown are absolute.
    unit, shape = np.abs(given).max(), (len(given), len(given))
    if not 0 < unit < np.inf:
        return np.zeros_like(given), True
    x, failure = bicgstab(
        LinearOperator(shape, apply, dtype=float),
        given / unit,
        x0=None if start is None else start / unit,
        rtol=reduction,
        maxiter=patience,
        M=precondition and LinearOperator(shape, precondition, dtype=float),
        callback=lambda _: progress.report("solving"),
    )
    return (x * unit, not failure) if np.isfinite(x).all() else (np.zeros_like(given), False)
