"""Expected times and visits in a set of states that a Markov chain surely leaves.

With Q the moves between different states of the set, and D each state's chance of moving at all, the times t solve
(D - Q) t = 1, and the visits x from an inflow b solve x (D - Q) = b. D is a sum, never 1 minus a self-loop, so a
relative error e in the probabilities changes these by at most about 2 n e, however slowly the chain leaves.

A small set is solved by the elimination of Grassmann, Taksar and Heyman, which never subtracts and so needs no check.
A large one is solved approximately, refined in long doubles, and returned with its residual.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from mdpcli import progress
from mdpcli.analysis.approximate import Approximate
from mdpcli.model.arrays import Indices, Mask, Numbers

LONG_EPSILON = float(np.finfo(np.longdouble).eps)
MOST_REFINEMENTS = 12


class Edges(NamedTuple):
    """A chain's moves between different states, in long doubles or Fractions."""

    source: Indices
    target: Indices
    probability: Numbers


class Solved(NamedTuple):
    """`values` solve the equations, each of them off by at most its `residual`."""

    values: Numbers
    residual: Numbers


def totals(groups: Indices, values: Numbers, count: int) -> Numbers:
    """`np.bincount` for any type of number."""
    sums = np.zeros(count, values.dtype)
    np.add.at(sums, groups, values)
    return sums


class Passage:
    """The set `inside`. It is solved by elimination if it has at most `dense` states."""

    def __init__(self, edges: Edges, inside: Mask, dense: int) -> None:
        source, target, probability = edges
        self.size = int(inside.sum())
        position = np.cumsum(inside) - 1
        within, leaving = inside[source] & inside[target], inside[source] & ~inside[target]
        self.edges = Edges(position[source[within]], position[target[within]], probability[within])
        self.exit = totals(position[source[leaving]], probability[leaving], self.size)
        self.eliminates = self.size <= dense

    def times(self) -> Solved:
        return self._solve(np.ones(self.size, self.exit.dtype), transposed=False)

    def visits(self, inflow: Numbers) -> Solved:
        return self._solve(inflow, transposed=True)

    def _solve(self, given: Numbers, transposed: bool) -> Solved:
        if self.eliminates:
            return Solved(self._substitute(given, transposed), np.zeros(self.size))
        return self._refine(given, transposed)

    def _substitute(self, given: Numbers, transposed: bool) -> Numbers:
        table, pivots = self._eliminated
        table, values = table.T if transposed else table, given.copy()
        for state in range(self.size):
            values[state] = (values[state] + table[state, :state] @ values[:state]) / pivots[state]
        for state in reversed(range(self.size)):
            values[state] += table[state, state + 1 :] @ values[state + 1 :] / pivots[state]
        return values

    @cached_property
    def _eliminated(self) -> tuple[Numbers, Numbers]:
        """Remove each state in turn, and hand its moves to the states that lead to it."""
        table = np.zeros((self.size, self.size + 1), self.exit.dtype)
        np.add.at(table, self.edges[:2], self.edges.probability)
        table[:, -1] = self.exit
        pivots = np.zeros_like(self.exit)
        for state in range(self.size):
            progress.report("eliminating states", state / self.size)
            later = slice(state + 1, None)
            pivots[state] = table[state, later].sum()
            sources = state + 1 + np.flatnonzero(table[later, state])
            table[sources, later] += np.outer(table[sources, state] / pivots[state], table[state, later])
        return table[:, :-1], pivots

    @cached_property
    def _matrix(self) -> Any:
        source, target, probability = self.edges
        moving = totals(source, probability, self.size) + self.exit
        return (diags_array(moving) - csr_array((probability, (source, target)), shape=(self.size,) * 2)).tocsr()

    @cached_property
    def _approximate(self) -> Approximate:
        return Approximate(self._matrix.astype(float))

    def _refine(self, given: Numbers, transposed: bool) -> Solved:
        matrix = self._matrix.T.tocsr() if transposed else self._matrix
        terms = np.diff(matrix.indptr) + np.diff(self._matrix.indptr) + 3
        values, residual, noise = np.zeros_like(given), given, np.zeros_like(given)
        for _ in range(MOST_REFINEMENTS):
            size = np.abs(residual).max()
            if size <= noise.max():
                break
            better = values + size * self._approximate.solve((residual / size).astype(float), transposed)
            left = given - matrix @ better
            if values.any() and not np.abs(left).max() < size / 2:
                break
            values, residual = better, left
            noise = terms * LONG_EPSILON * (given + abs(matrix) @ np.abs(values))
        return Solved(values, np.abs(residual) + noise)
