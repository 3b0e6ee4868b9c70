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

from mdpcli.kernels.bellman import charge_rows
from mdpcli.kernels.sweeps import TINY
from mdpcli.model.arrays import EPSILON, Mask, Numbers
from mdpcli.solvers.ordered import solve_in_order
from mdpcli.solvers.problem import Backup, Problem
from mdpcli.solvers.run import NotCertified, Run, is_small

ROUNDS = 4

# Finds values of a problem whose residual at each state is within the given amount, or share of the value.
Search = Callable[[Problem, Run, Numbers, float], Numbers]


class Certified(NamedTuple):
    values: Numbers
    errors: Numbers
    tight: Mask  # Any policy of these rows attains the values.
    bound: float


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


def certify(problem: Problem, run: Run, values: Numbers, share: float, search: Search) -> Certified:
    """Bound each of `values`, found to `share`, and correct them for as long as that is needed and helps.

    A correction solves the problem whose rewards are the advantages. It has the same best policies, and all the
    digits of a double to spend on what is left.
    """
    reward_error = problem.rows.rounding * problem.rows.size_of_reward
    correction, summing_error, best = values, EPSILON * np.abs(values), np.inf
    for _ in range(ROUNDS):
        advantage, error = problem.advantages(correction)
        problem, reward_error, scale = problem.paying(advantage), reward_error + error, run.scale(values)
        errors, tight = _enclose(problem, run.aside(), reward_error, scale, share)
        errors += summing_error
        bound = run.bound(values, errors)
        if bound <= run.tolerance:
            return Certified(values, errors, tight, bound)
        if np.inf > bound > best / 2 or not np.isfinite(values).all():
            break
        best, run.tracing = min(best, bound), False
        share *= min(1e-3, max(1e-9, run.tolerance / bound / 100))
        correction = search(problem, run, share * scale, 1e-14)
        values = values + correction
        summing_error += EPSILON * np.abs(values)
    raise NotCertified(min(best, bound))


def _enclose(problem: Problem, run: Run, error: Numbers, scale: Numbers, share: float) -> tuple[Numbers, Mask]:
    """The e and the tight rows of the module's docstring, where the rewards are advantages. Infinite if none."""
    rows = problem.rows
    tight, charge, own = np.empty(rows.row_count, bool), np.empty(rows.row_count), np.empty(problem.size)
    arguments = rows.first_row, rows.reward, error, 4 * share * scale, tight, charge, own
    charge_rows.over(problem.size, *arguments, work=2 * rows.row_count)
    shares, checked = own / (scale + TINY), problem.paying(charge)
    # Overcharging leaves room for a rough solution: most room if it is the same share everywhere, and large.
    attempts = [(10 * shares.max(), 0.0, 0.9), (shares.mean(), 1.0, 0.25), (shares.mean(), 1.0, 1e-4)]
    for common, individual, room in attempts[is_small(problem.work) :] if np.isfinite(own).all() else []:
        slack = common * scale + own if individual else common * scale
        overcharged = problem.paying(charge + slack.take(problem.graph.rows.row_state))
        errors = solve_in_order(overcharged, run, room * slack, 4 * EPSILON)
        excess, noise = checked.advantages(errors)
        if (
            (excess <= -noise).all()
            and errors.min() >= 0
            and (individual or (errors <= run.tolerance / 2 * scale).all())
        ):
            return errors, tight
    return np.full(problem.size, np.inf), tight
