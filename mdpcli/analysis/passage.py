"""Expected times and visits in a set of states that a Markov chain surely leaves.

With Q the moves between different states of the set, and D each state's chance of moving at all, the times t solve
(D - Q) t = 1, and the visits x from an inflow b solve x (D - Q) = b. D is a sum, never 1 minus a self-loop, so a
relative error e in the probabilities changes these by at most about 2 n e, however slowly the chain leaves.

The bandwidth, after reordering, picks the way. A small or banded set is eliminated without subtraction, which is
accurate in every number. A grid-like one gets sparse LU, though a large one only if BiCGSTAB stalls. A
well-connected one, where LU would fill in, gets BiCGSTAB alone.
These two are refined in long doubles, and trusted only as far as their residual goes.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph, csr_array, diags_array, linalg

from mdpcli.analysis.factors import Edges, Elimination, eliminated
from mdpcli.diagnostics import Diagnostic, SpecError
from mdpcli.linalg.arrays import Indices, Mask, Numbers
from mdpcli.linalg.equations import DROPS, FACTOR_WORK
from mdpcli.linalg.krylov import bicgstab
from mdpcli.linalg.matrix import UNDERFLOW
from mdpcli.runtime import progress

LONG_EPSILON = float(np.finfo(np.longdouble).eps)
CHEAP_FOR_LU = 400
WIDEST_FOR_LU = 1_200
HUB_DEGREE = 1_000
MOST_REFINEMENTS = 12
REDUCTION = 1e-8
SHORT_PATIENCE = 150
PATIENCE = 500


class Solved(NamedTuple):
    """Within `rounding` times themselves, `values` solve equations that are each off by at most their `residual`."""

    values: Numbers
    residual: Numbers
    rounding: float = 0.0


def totals(groups: Indices, values: Numbers, count: int) -> Numbers:
    """`np.bincount` for any type of number."""
    sums = np.zeros(count, values.dtype)
    np.add.at(sums, groups, values)
    return sums


class Passage:
    """The set `inside`. With `by_residual` it is never eliminated, as a long elimination has a wide bound."""

    def __init__(self, edges: Edges, inside: Mask, by_residual: bool) -> None:
        source, target, probability = edges
        self.size, self.by_residual = int(inside.sum()), by_residual
        position = np.cumsum(inside) - 1
        within, leaving = inside[source] & inside[target], inside[source] & ~inside[target]
        self.edges = Edges(position[source[within]], position[target[within]], probability[within])
        self.exits = totals(position[source[leaving]], probability[leaving], self.size)

    def times(self) -> Solved:
        return self._solve(np.ones(self.size, self.exits.dtype), transposed=False)

    def visits(self, inflow: Numbers) -> Solved:
        return self._solve(inflow, transposed=True)

    def _solve(self, given: Numbers, transposed: bool) -> Solved:
        if not self.size:
            return Solved(given, np.zeros(0))
        if given.dtype == object:
            if not self._elimination:
                message = "this chain is too large for exact arithmetic"
                raise SpecError(Diagnostic("too-large", message, help="leave out --exact"))
            return Solved(self._elimination.solve(given, transposed), np.zeros(self.size))
        if self.by_residual or not self._elimination:
            return self._refine(given, transposed)
        values = self._elimination.solve(given, transposed)
        return Solved(values, np.full(self.size, UNDERFLOW * values.max()), self._elimination.rounding)

    def _refine(self, given: Numbers, transposed: bool) -> Solved:
        matrix = self._matrix.T.tocsr() if transposed else self._matrix
        terms = np.diff(matrix.indptr) + np.diff(self._matrix.indptr) + 3
        values, residual, noise = np.zeros_like(given), given, np.zeros_like(given)
        for _ in range(MOST_REFINEMENTS):
            progress.report("solving the chain's equations")
            size = np.abs(residual).max()
            if size <= noise.max():
                break
            better = values + size * self._approximate((residual / size).astype(float), transposed)
            left = given - matrix @ better
            if values.any() and not np.abs(left).max() < size / 2:
                break
            values, residual = better, left
            noise = terms * LONG_EPSILON * (given + abs(matrix) @ np.abs(values))
        return Solved(values, np.abs(residual) + noise)

    @cached_property
    def _elimination(self) -> Elimination | None:
        order, width = self._band
        return eliminated(self.edges, self.exits, order) if self.size * width**2 <= 2 * FACTOR_WORK else None

    def _approximate(self, given: Numbers, transposed: bool) -> Numbers:
        """By the first way that does not stall, or else by the last."""
        while True:
            values, converged = self._ways[0](given, transposed)
            if converged or len(self._ways) == 1:
                return values
            del self._ways[0]

    @cached_property
    def _ways(self) -> list[Callable[[Numbers, bool], tuple[Numbers, bool]]]:
        width = self._band[1]
        if width > WIDEST_FOR_LU:
            return [self._iterate_plainly, partial(self._iterate, PATIENCE)]
        return [self._by_lu] if width <= CHEAP_FOR_LU else [partial(self._iterate, SHORT_PATIENCE), self._by_lu]

    def _by_lu(self, given: Numbers, transposed: bool) -> tuple[Numbers, bool]:
        return (self._lu.solve(given, "T" if transposed else "N"), True) if self._lu else (np.zeros_like(given), False)

    def _iterate_plainly(self, given: Numbers, transposed: bool) -> tuple[Numbers, bool]:
        matrix, diagonal = self._doubles.T if transposed else self._doubles, self._doubles.diagonal()
        values, _, converged = bicgstab(matrix.dot, given, REDUCTION, SHORT_PATIENCE, lambda x: x / diagonal)
        return values, converged

    def _iterate(self, patience: int, given: Numbers, transposed: bool) -> tuple[Numbers, bool]:
        matrix = self._doubles.T if transposed else self._doubles
        precondition = partial(self._rough.solve, transposed=transposed) if self._rough else None
        values, _, converged = bicgstab(matrix.dot, given, REDUCTION, patience, precondition)
        return values, converged

    @cached_property
    def _lu(self) -> Any:
        try:
            return linalg.splu(self._doubles.tocsc(), diag_pivot_thresh=0)
        except RuntimeError:  # Singular in doubles.
            return None

    @cached_property
    def _rough(self) -> Elimination | None:
        """With the classes in order, even rough factors are exact for the moves between them."""
        classes, order = csgraph.connected_components(self._doubles, connection="strong")[1], self._band[0]
        return eliminated(self.edges, self.exits, order[np.argsort(classes[order], kind="stable")], DROPS[1])

    @cached_property
    def _doubles(self) -> Any:
        return self._matrix.astype(float)

    @cached_property
    def _matrix(self) -> Any:
        source, target, probability = self.edges
        moving = totals(source, probability, self.size) + self.exits
        return (diags_array(moving) - csr_array((probability, (source, target)), shape=(self.size,) * 2)).tocsr()

    @cached_property
    def _band(self) -> tuple[Indices, int]:
        """An order with a narrow band, and its width. Hubs, such as a state that all others restart in, go last."""
        source, target, _ = self.edges
        hubs = np.bincount(np.append(source, target), minlength=self.size) > HUB_DEGREE
        plain = ~hubs[source] & ~hubs[target]
        source, target = source[plain], target[plain]
        graph = csr_array((np.ones(len(source), bool), (source, target)), shape=(self.size,) * 2)
        order = csgraph.reverse_cuthill_mckee(graph)
        order = order[np.argsort(hubs[order], kind="stable")]
        position = np.argsort(order)
        return order, int(np.abs(position[source] - position[target]).max(initial=0) + hubs.sum())
