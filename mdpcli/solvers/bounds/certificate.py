"""A bound for each state, where play fades out by a discount or by ending.

Write a(row) = q - v for the advantage of a row under values v. If some e >= 0 satisfies

    e(s) >= a + gamma P e   for every row, and   e(s) >= |a| + gamma P e   for the rows called tight,

then T(v + e) <= v + e, so v + e is above the optimal values; and v - e is below those of every policy of tight rows
(Puterman, theorem 6.2.2; the check is that of optimistic value iteration, Hartmanns and Kaminski 2020). Each a is
widened by its rounding error. Such an e solves a decision problem of its own, whose rewards are called charges. The
caller's search proposes one, and the proof is the check of every inequality in `_covers`.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf

import numpy as np

from mdpcli.linalg.arrays import Indices, Mask, Numbers
from mdpcli.linalg.matrix import UNDERFLOW
from mdpcli.runtime.jit import kernel
from mdpcli.solvers.problem import Problem

USELESS = 0.1  # A bound this wide is not worth finding.
# Whether all states are overcharged alike, and by how many times the residual that is then allowed.
ATTEMPTS = ((True, 1.1), (False, 4.0), (False, 1e4))

# Values of a problem whose residuals are about within what is allowed. It may give up on values past the limit.
Proposal = Callable[[Problem, Numbers, float], Numbers]


class Certificate:
    """For `values` of a problem whose rewards may each be off by `doubt`, an array that this takes over.

    Each state's best row is tight, and so is any whose advantage is within `margin` x `scale` of 0.
    """

    def __init__(self, problem: Problem, values: Numbers, doubt: Numbers, scale: Numbers, margin: float) -> None:
        self.problem, self.values, self.scale, self.margin = problem, values, scale, margin
        self.advantage, self.error = problem.advantages(values, doubt), doubt
        self.tight, self._slack = np.empty(len(doubt), bool), np.empty(problem.size)
        self._charged = problem.with_reward(np.empty(len(doubt)))
        self.worst = self._charge()  # The largest residual, as a share of its state's scale.

    def errors(self, propose: Proposal, enough: float, hurry: bool) -> Numbers:
        """The e above, or infinities if there seems to be none. In a `hurry`, any within `enough` x scale will do."""
        problem, scale, slack = self.problem, self.scale, self._slack
        limit = max(2 * enough, USELESS) * scale.max()
        if hurry and (cheapest := -problem.reward.max(initial=-np.inf)) > 0:
            # Where every step costs, errors add up no faster than costs do, so a share of the values will do.
            errors = np.abs(self.values) * (2 * slack.max() / cheapest)
            if (errors <= enough * scale).all() and self._holds(errors, 0.0):
                return errors
        # Overcharging leaves room for a rough solution. It is quickest by one large share everywhere, and closest by
        # each state's own charge.
        for alike, times in ATTEMPTS[not hurry :]:
            if not np.isfinite(slack).all():
                break
            if alike:
                np.multiply(scale, 10 * self.worst, out=slack)
            else:
                slack += scale * min((slack / (scale + UNDERFLOW)).mean(), self.margin)
                slack /= times
            _overcharge(problem.pairs.first_row, slack, times, self._charged.reward, work=len(self.tight))
            errors = propose(self._charged, slack, limit)
            if not (alike or errors.max() <= limit):
                break
            if (not alike or (errors <= enough * scale).all()) and self._holds(errors, times):
                return errors
            self._charge()
        return np.full(problem.size, np.inf)

    def _charge(self) -> float:
        first_row, given = self.problem.pairs.first_row, (self.advantage, self.error, self.scale, self.margin)
        found = self.tight, self._charged.reward, self._slack
        return max(_charge_rows.over(first_row, first_row, *given, *found, work=len(self.tight)))

    def _holds(self, errors: Numbers, overcharged: float) -> bool:
        first_row, rounding = self.problem.pairs.first_row, np.zeros(len(self.tight))
        excess = self._charged.advantages(errors, rounding)
        arguments = first_row, excess, rounding, errors, self._slack, overcharged
        return all(_covers.over(first_row, *arguments, work=len(excess)))


@kernel
def _charge_rows(
    begin: int,
    end: int,
    first_row: Indices,
    advantage: Numbers,
    error: Numbers,
    scale: Numbers,
    margin: float,
    tight: Mask,
    charge: Numbers,
    largest: Numbers,
) -> float:
    """A policy may take any tight row, so those are charged in both directions. `largest` gets each state's most."""
    worst = 0.0
    for state in range(max(begin, 0), end):
        best, best_charge, most, best_row = -inf, 0.0, 0.0, first_row[state]
        for row in range(first_row[state], first_row[state + 1]):
            tight[row] = advantage[row] >= -margin * scale[state]
            charge[row] = (abs(advantage[row]) if tight[row] else advantage[row]) + error[row]
            most = max(most, charge[row])
            if not advantage[row] <= best:
                best, best_charge, best_row = advantage[row], abs(advantage[row]) + error[row], row
        if first_row[state] < first_row[state + 1]:
            tight[best_row], charge[best_row] = True, best_charge
        largest[state] = max(most, best_charge)
        worst = max(worst, largest[state] / (scale[state] + UNDERFLOW))
    return worst


@kernel
def _overcharge(first_row: Indices, slack: Numbers, times: float, charge: Numbers) -> None:
    for state in range(len(slack)):
        for row in range(first_row[state], first_row[state + 1]):
            charge[row] += times * slack[state]


@kernel
def _covers(
    begin: int,
    end: int,
    first_row: Indices,
    excess: Numbers,
    rounding: Numbers,
    e: Numbers,
    slack: Numbers,
    times: float,
) -> bool:
    """Whether e surely covers the charges, less what was overcharged. `excess` is charge + gamma P e - e."""
    for state in range(max(begin, 0), end):
        for row in range(first_row[state], first_row[state + 1]):
            if not (excess[row] + rounding[row] <= times * slack[state] and e[state] >= 0):
                return False
    return True
