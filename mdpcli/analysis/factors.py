"""Elimination without subtraction, for the moves within a set of states and the chances of leaving it."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdpcli.linalg.allowance import AllowanceSpent
from mdpcli.linalg.arrays import EPSILON, Indices, Numbers, indices, offsets
from mdpcli.linalg.equations import Factors, LinearSolver
from mdpcli.linalg.matrix import Sparse


class Edges(NamedTuple):
    """A chain's moves between different states, in long doubles or Fractions."""

    source: Indices
    target: Indices
    probability: Numbers


class Elimination(NamedTuple):
    """The factors have the states in `order`, and then one that stands for everything outside."""

    factors: Factors
    order: Indices

    def solve(self, given: Numbers, transposed: bool) -> Numbers:
        x = np.append(given[self.order], 0).astype(self.factors.pivot.dtype)
        x = self.factors.solve_transposed(x) if transposed else self.factors.solve(x)
        values = np.empty_like(given)
        values[self.order] = x[:-1]
        return values

    @property
    def rounding(self) -> float:
        """The relative error of each number that full factors give.

        Removing a state rounds each row that leads to it by about its number of moves, and a relative change in one
        row changes times and visits by at most twice as much.
        """
        first, column = self.factors.first.astype(np.int64), self.factors.column
        lengths = np.diff(first)
        is_multiplier = np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)
        moves = lengths[1::2]
        if not moves[:-1].all():  # Underflow has closed a state's last way out.
            return np.inf
        return 2 * EPSILON * float(moves[column[: first[-1]][is_multiplier]].sum() + 5 * first[-1])


def eliminated(edges: Edges, exits: Numbers, order: Indices, drop: float = 0.0) -> Elimination | None:
    """Full factors, or with `drop` ones without their small entries. None if they take too much work."""
    size, position, leaving = len(order), np.argsort(order), np.flatnonzero(exits)
    source = position[np.append(edges.source, leaving)]
    by_source = np.argsort(source, kind="stable")
    kind = object if exits.dtype == object else float
    chain = Sparse(
        offsets(np.bincount(source, minlength=size + 1)),
        indices(np.append(position[edges.target], np.full(len(leaving), size))[by_source]),
        np.append(edges.probability, exits[leaving])[by_source].astype(kind),
    )
    try:
        factors = LinearSolver(Fraction(1)).factor(chain, drop)
    except AllowanceSpent:
        return None
    return factors and Elimination(factors, order)
