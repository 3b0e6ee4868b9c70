"""Proofs that values are near the truth, however they were found.

Write a(row) = q - v for the advantage of a row under values v. If some e >= 0 satisfies

    e(s) >= a + gamma P e   for every row, and   e(s) >= |a| + gamma P e   for the rows called tight,

then v + e is above the optimal values, and v - e is below those of every policy of tight rows. With rounding
errors added to a, such an e solves a decision problem of its own. It is found roughly, and then checked.

With a discount, a constant e often does, and one backup gives it: that is the span bound.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpcli.kernels.residuals import UNDERFLOW, charge_rows, covers, overcharge
from mdpcli.linalg.arrays import EPSILON, Mask, Numbers
from mdpcli.solvers.methods.ordered import solve_in_order
from mdpcli.solvers.problem import Backup, Problem
from mdpcli.solvers.run import FULL_PRECISION, NotCertified, Run, is_small

ROUNDS = 4
USELESS = 0.1  # A bound this wide is not worth finding.
TIE = 1e-11  # Rounding in a direct solve can part tied rows by this share of their value.
# Whether all states are overcharged alike, and by how many times the residual that is then allowed.
ATTEMPTS = ((True, 1.1), (False, 4.0), (False, 1e4))

# Finds values of a problem whose residual at each state is within the given amount, or share of the value.
Search = Callable[[Problem, Run, Numbers, float], Numbers]


class Certified(NamedTuple):
    values: Numbers
    errors: Numbers
    tight: Mask  # Any policy of these rows attains the values.
    bound: float


# Tried once on the values so far, if residuals seem to add up without bound.
OtherProof = Callable[[Numbers], Certified | None]


class SpanBound(NamedTuple):
    """A backup's improved values, plus `shift`, are within `error` of the optimal values and of its policy's."""

    shift: float
    error: float
    scale: float  # No value that is not terminal has a smaller scale for the tolerance.


def span_bound(problem: Problem, run: Run, step: Backup) -> SpanBound:
    reach = problem.discount / problem.leak
    # Changes on both sides of zero call for no shift, which leaves the states that are worth 0 at exactly 0.
    middle = 0.0 if step.low <= 0 <= step.high else (step.low + step.high) / 2
    shift = reach * middle
    error = reach * max(step.high - middle, middle - step.low) + step.noise / problem.leak + step.margin
    error += 4 * EPSILON * (abs(shift) + error)
    return SpanBound(shift, error, max(run.floor, step.least + shift - error, -(step.greatest + shift + error)))


def certify(
    problem: Problem, run: Run, values: Numbers, share: float, search: Search, other_proof: OtherProof | None = None
) -> Certified:
    """Bound each of `values`, found to `share`, and correct them for as long as that is needed and helps.

    A correction solves the problem whose rewards are the advantages. It has the same best policies, and all the
    digits of a double to spend on what is left.
    """
    rows = problem.rows
    doubt = _Doubt(rows.signed_size_of_reward, rows.rounding)
    correction, summing_error, best, largest = values, 0.0, np.inf, np.inf
    margin = max(4 * share, min(TIE, run.tolerance * (problem.leak or 1) / 16))
    for _ in range(ROUNDS):
        scale = run.scale(values)
        errors, tight, worst = _enclose(problem, run.aside(), correction, doubt, scale, margin)
        errors += summing_error
        bound = run.bound(values, errors)
        if bound <= run.tolerance:
            return Certified(values, errors, tight, bound)
        if other_proof and bound == np.inf:
            if found := other_proof(values):
                return found
            other_proof = None
        if not (bound < best / 2 or worst < largest / 1000) or not np.isfinite(values).all():
            break
        best, largest, run.tracing = min(best, bound), worst, False
        share = min(share, worst) * min(1e-3, max(1e-9, run.tolerance / bound / 100))
        margin, doubt = 4 * share, _Doubt(doubt.unit * np.abs(doubt.amount), 1.0)
        problem = problem.shaped(correction, doubt.amount)
        correction = search(problem, run, share * scale, FULL_PRECISION)
        values = values + correction
        summing_error = summing_error + EPSILON * np.abs(values)
    raise NotCertified(min(best, bound))


class _Doubt(NamedTuple):
    """Each row's reward may be off by `unit` times the size of its `amount`."""

    amount: Numbers
    unit: float


def _enclose(
    problem: Problem, run: Run, values: Numbers, doubt: _Doubt, scale: Numbers, margin: float
) -> tuple[Numbers, Mask, float]:
    """The e and the tight rows of the module's docstring, and the largest residual's share of its scale.

    The e is infinite if there seems to be none.
    """
    rows, work = problem.rows, 2 * problem.work
    tight, charge, slack = np.empty(rows.row_count, bool), np.empty(rows.row_count), np.empty(problem.size)
    charging = problem.equation, values, *doubt, scale, margin, tight, charge, slack
    charged, limit = problem.paying(charge), max(run.tolerance, USELESS) * scale.max()

    def is_close(errors: Numbers) -> bool:
        return bool((errors <= run.tolerance / 2 * scale).all())

    def holds(errors: Numbers, overcharged: float) -> bool:
        return all(covers.over(problem.size, charged.equation, errors, slack, overcharged, work=work))

    if not is_small(problem.work) and (cheapest := -rows.reward.max(initial=-np.inf)) > 0:
        # Where every step costs, errors add up no faster than costs do, so a share of the values will do.
        worst = max(charge_rows.over(problem.size, *charging, work=work))
        errors = np.abs(values) * (2 * slack.max() / cheapest)
        if is_close(errors) and holds(errors, 0.0):
            return errors, tight, worst
    # Overcharging leaves room for a rough solution. It is quickest by one large share everywhere, and closest by
    # each state's own charge.
    for alike, times in ATTEMPTS[is_small(problem.work) :]:
        worst = max(charge_rows.over(problem.size, *charging, work=work))
        if not np.isfinite(slack).all():
            break
        if alike:
            np.multiply(scale, 10 * worst, out=slack)
        else:
            slack += scale * min((slack / (scale + UNDERFLOW)).mean(), margin)
            slack /= times
        overcharge(rows.first_row, slack, times, charge, work=rows.row_count)
        errors = solve_in_order(charged, run, slack, 4 * EPSILON, limit=limit)
        if not (alike or errors.max() <= limit):
            break
        if (not alike or is_close(errors)) and holds(errors, times):
            return errors, tight, worst
    return np.full(problem.size, np.inf), tight, worst
