"""Solutions of a Markov chain's equations, with what it takes to bound their error.

A slow chain magnifies a residual by its time to end, so residuals are taken in twice the precision of doubles.
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from mdpcli.linalg.allowance import Allowance
from mdpcli.linalg.arrays import EPSILON, Indices, Numbers
from mdpcli.linalg.equations import FACTOR_WORK, Factors, LinearSolver
from mdpcli.linalg.matrix import UNDERFLOW, Sparse
from mdpcli.runtime.jit import kernel

MOST_REFINEMENTS = 12
DEEPEST_REDUCTION = 1e-11  # What one solve in doubles is asked for.
WIDEST_FOR_LU = 1_200  # In a wider band, LU would fill the memory.
BAND_PER_ITERATION = 12  # On a grid, LU costs as much as some iterations for each this much of the band.
PATIENCE = 600
THIN = 64
SPLITTER = 2.0**27 + 1


class Solved(NamedTuple):
    """Within `rounding` times themselves, `values` solve equations that are each off by at most their `residual`."""

    values: Numbers
    residual: Numbers
    rounding: float


def is_narrow(size: int, band: int) -> bool:
    """Whether elimination within this band is affordable."""
    return size * band**2 <= 2 * FACTOR_WORK


class ProvingSolver(LinearSolver):
    """For one undiscounted chain, which surely ends in its last state. A state stays with the chance its row leaves."""

    def __init__(self, chain: Sparse, band: int) -> None:
        narrow = is_narrow(chain.row_count, band)
        super().__init__(Fraction(1), Allowance(asked=narrow))
        self.chain, self.lu_fits = chain, band <= WIDEST_FOR_LU
        self.patience = band // BAND_PER_ITERATION + 1 if self.lu_fits else PATIENCE
        # Fuller factors serve several solves here, but in a well-connected chain they gain nothing.
        self.generosity = 4 if 10 * band < chain.row_count else 1
        self.lu: Any = None
        self.eliminated = self.complete_factors(chain, at_any_price=narrow)

    def factor(self, chain: Sparse, drop: float, budget: float = FACTOR_WORK) -> Factors | None:
        factors = super().factor(chain, drop, budget * (self.generosity if drop else 1))
        self.kept = factors or self.kept
        return factors

    def proven(
        self, given: Numbers, transposed: bool, error: Callable[[Numbers, Numbers], float], aim: float
    ) -> Solved:
        """x = b + P x, or if `transposed` x = b + x P, for a b >= 0, in all states but the last.

        Elimination is accurate in every number, but a long one cannot vouch for that. Otherwise x is refined until
        the `error` of it and its residual is within `aim`, or for as long as that helps.
        """
        if not self.eliminated:
            return self._refined(given, transposed, error, aim)
        values = self.solve(self.chain, given, transposed=transposed)
        if self.chain.is_exact:
            return Solved(values, np.zeros(len(values)), 0.0)
        # Repeated targets are added up, and what a row loses to underflow changes it by that much of some value.
        rounding = self.eliminated.rounding + EPSILON * len(self.chain.target)
        direct = Solved(values, np.full(len(values), UNDERFLOW * values.max()), rounding)
        if rounding <= 100 * aim:
            return direct
        refined = self._refined(given, transposed, error, aim)
        return refined if error(refined.values, refined.residual) < rounding else direct

    def _refined(
        self, given: Numbers, transposed: bool, error: Callable[[Numbers, Numbers], float], aim: float
    ) -> Solved:
        high, low = np.zeros_like(given), np.zeros_like(given)  # x is their sum.
        residual = bound = given
        for done in range(MOST_REFINEMENTS):
            if (excess := error(high, bound) / aim) <= 1:
                break
            # A solve shrinks the 2-norm, which must be enough to shrink the largest entry.
            reduction = max(DEEPEST_REDUCTION, min(0.1 / excess, 0.25 / len(given) ** 0.5))
            step = low + self._correction(residual, reduction, transposed)
            step[-1] = 0
            total = high + step
            parts = total, step - (total - high)
            left, noise = _residual(self.chain, given, parts, transposed)
            left[-1] = 0
            if done and not np.abs(left).max() < np.abs(residual).max() / 2:
                break
            (high, low), residual, bound = parts, left, np.abs(left) + noise
        return Solved(high + low, bound, EPSILON)

    def _correction(self, residual: Numbers, reduction: float, transposed: bool) -> Numbers:
        """Iterations stall where a chain has several wells. SciPy's LU does not, and fills in less than a band."""
        if self.lu is None:
            step = self.solve(self.chain, residual, None, reduction, transposed)
            if not (self.stuck and self.lu_fits):
                return step
            self.lu, self.lu_fits = _sparse_lu(self.chain), False
            if self.lu is None:
                return step
        return self.lu.solve(residual, "T" if transposed else "N")


def _sparse_lu(chain: Sparse) -> Any:
    """None if the chain is singular in doubles."""
    from scipy.sparse import csr_array, eye_array, linalg

    size, (first, target, probability) = chain.row_count, chain
    moves = csr_array((probability, target.astype(np.int32), first.astype(np.int32)), (size, size))
    matrix = (eye_array(size) - moves).tocsc()
    # Minimum degree fills in least, but takes quadratic time over a state with many moves.
    is_thin = max(chain.longest_row(), np.diff(matrix.indptr).max()) <= THIN
    order = {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}} if is_thin else {}
    try:
        return linalg.splu(matrix, diag_pivot_thresh=0, **order)
    except RuntimeError:
        return None


def _residual(chain: Sparse, given: Numbers, parts: tuple[Numbers, ...], transposed: bool) -> tuple[Numbers, Numbers]:
    """That of the sum of the parts, and its error.

    Each product and each sum is split into a double and exactly what that loses (Dekker 1971; Ogita, Rump and Oishi
    2005). Only adding up the losses rounds, by at most EPSILON / 2 of each sum, and `sizes` adds up those sums
    (Higham, Accuracy and Stability of Numerical Algorithms, section 3.3). So does joining the losses to the rest.
    """
    sums, losses, sizes = given.copy(), np.zeros_like(given), np.zeros_like(given)
    for part in filter(np.any, parts):
        _add_flows(*chain, part, transposed, sums, losses, sizes, work=10 * len(chain.target))
    residual = sums + losses
    return residual, EPSILON * (sizes + np.abs(residual)) + UNDERFLOW


@kernel
def _add_flows(
    first: Indices,
    target: Indices,
    probability: Numbers,
    x: Numbers,
    transposed: bool,
    sums: Numbers,
    losses: Numbers,
    sizes: Numbers,
) -> None:
    for state in range(len(x)):
        for entry in range(first[state], first[state + 1]):
            other = int(target[entry])
            _add_product(-probability[entry], x[state], state, sums, losses, sizes)
            read, written = (state, other) if transposed else (other, state)
            _add_product(probability[entry], x[read], written, sums, losses, sizes)


@kernel
def _add_product(a: float, b: float, at: int, sums: Numbers, losses: Numbers, sizes: Numbers) -> None:
    a_high, b_high = SPLITTER * a - (SPLITTER * a - a), SPLITTER * b - (SPLITTER * b - b)
    a_low, b_low, product = a - a_high, b - b_high, a * b
    lost = a_low * b_low - (product - a_high * b_high - a_low * b_high - a_high * b_low)
    total = sums[at] + product
    added = total - sums[at]
    lost += (sums[at] - (total - added)) + (product - added)
    sums[at] = total
    losses[at] += lost
    sizes[at] += abs(lost) + abs(losses[at])
