"""Approximate answers to a chain's sparse equations, for a caller that checks them.

Direct factors suit banded and grid-like chains, on which iteration crawls. They fill in on a well-connected chain,
where iteration is quick. The bandwidth tells the two apart.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from mdpcli import progress
from mdpcli.model.arrays import Numbers
from mdpcli.solvers.linear import krylov

WIDEST_BAND = 1_200
HUB_DEGREE = 1_000
REDUCTION = 1e-8
PATIENCE = 400
MOST_FILL = 20

Solve = Callable[[Numbers, bool], Numbers]


class Approximate:
    """Solves `matrix @ x = given`, or the same with the transpose, for a diagonally dominant matrix."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        self.is_narrow = _bandwidth(matrix) <= WIDEST_BAND
        self.has_stalled = False

    def solve(self, given: Numbers, transposed: bool) -> Numbers:
        progress.report("solving the chain's equations")
        try:
            if self.is_narrow:
                return self._factors(given, transposed)
            if not self.has_stalled:
                x, converged = self._iterate(self._sweeps, given, transposed)
                self.has_stalled = not converged
                if converged:
                    return x
            return self._iterate(self._partial_factors, given, transposed)[0]
        except RuntimeError:  # Singular in doubles.
            return np.zeros_like(given)

    def _iterate(self, precondition: Solve, given: Numbers, transposed: bool) -> tuple[Numbers, bool]:
        matrix = self.matrix.T if transposed else self.matrix
        return krylov(matrix.dot, given, REDUCTION, PATIENCE, lambda x: precondition(x, transposed))

    @cached_property
    def _factors(self) -> Solve:
        return _solver(linalg.splu(self.matrix.tocsc(), diag_pivot_thresh=0))

    @cached_property
    def _partial_factors(self) -> Solve:
        return _solver(linalg.spilu(self.matrix.tocsc(), 1e-3, MOST_FILL, diag_pivot_thresh=0))

    @cached_property
    def _sweeps(self) -> Solve:
        """A Gauss-Seidel sweep each way. With the classes in order, that is exact for a chain without cycles."""
        order = np.argsort(csgraph.connected_components(self.matrix, connection="strong")[1], kind="stable")
        ordered = self.matrix[order][:, order]
        diagonal, back = ordered.diagonal(), np.argsort(order)
        lower, upper = (
            _solver(linalg.splu(triangle(ordered, format="csc"), "NATURAL", diag_pivot_thresh=0, relax=1, panel_size=1))
            for triangle in (sparse.tril, sparse.triu)
        )

        def sweep(given: Numbers, transposed: bool) -> Numbers:
            first, second = (upper, lower) if transposed else (lower, upper)
            return second(diagonal * first(given[order], transposed), transposed)[back]

        return sweep


def _solver(factors: Any) -> Solve:
    return lambda given, transposed: factors.solve(given, "T" if transposed else "N")


def _bandwidth(matrix: Any) -> int:
    """After reordering, and without a few hubs such as a state that all others restart in, which cost little."""
    graph = (matrix + matrix.T).tocsr()
    hubs = np.diff(graph.indptr) > HUB_DEGREE
    if hubs.all():
        return len(hubs)
    graph = graph[~hubs][:, ~hubs] if hubs.any() else graph
    position = np.argsort(csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True))
    rows, columns = graph.tocoo().coords
    return int(np.abs(position[rows] - position[columns]).max(initial=0) + hubs.sum())
