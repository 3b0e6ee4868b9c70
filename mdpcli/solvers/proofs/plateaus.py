"""A second proof for totals, where many free rows tie so closely that play could dawdle almost for ever.

The usual certificate charges rounding for every step of the longest such play, which on a slippery map can be 1e30
steps. Instead, the values are bounded from above by those of a model in which each plateau of nearly equal values is
one state, and from below by those of a single policy that does not dawdle.
"""

from __future__ import annotations

from contextlib import suppress
from fractions import Fraction
from functools import partial

import numpy as np

from mdpcli.linalg.arrays import EPSILON, NONE, Numbers, indices, mask_of, reduce_groups
from mdpcli.solvers.methods.ordered import solve_in_order
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.proofs.certificate import Certified
from mdpcli.solvers.proofs.contracting import solve_contracting
from mdpcli.solvers.run import FULL_PRECISION, NotCertified, Run
from mdpcli.solvers.structure.end_components import EndComponents, collapse, end_components
from mdpcli.solvers.structure.graph import Graph, strong_components
from mdpcli.solvers.structure.selection import keep
from mdpcli.solvers.structure.zeros import free_rows

# How far a plateau's neighbours may differ, and the chance to be cut off that makes the policy hurry.
ATTEMPTS = ((1e-9, Fraction(1, 10**10)), (1e-11, Fraction(1, 10**12)), (1e-7, Fraction(1, 10**14)))


def solve_ending(problem: Problem, run: Run) -> Certified:
    """Solves an undiscounted problem in which every policy ends or loses without bound, by either proof."""
    return solve_contracting(problem, run, other_proof=partial(_across_plateaus, problem, run))


def _across_plateaus(problem: Problem, run: Run, rough: Numbers) -> Certified | None:
    if not free_rows(problem.rows).any() or not np.isfinite(rough).all():
        return None
    low, high, policy = np.full(problem.size, -np.inf), np.full(problem.size, np.inf), None
    aside, estimate = run.aside(run.tolerance / 8), None
    worst = 2 * min(rough.min(), 0)  # What being cut off pays, so that putting off a loss is no gain.
    allowed = np.full(problem.size, -FULL_PRECISION * worst)
    for flatness, leak in ATTEMPTS:
        hurried = problem.paying(problem.rows.reward + float(leak) * worst, 1 - leak)
        estimate = solve_in_order(hurried, aside, allowed, FULL_PRECISION, estimate)
        with suppress(NotCertified):
            candidate = problem.graph.steer(hurried.backup(estimate).policy, problem.rows.terminal)
            earned = solve_contracting(problem.following(candidate), aside)
            low, policy = earned.values - earned.errors, candidate
        if policy is None:
            continue
        with suppress(NotCertified):
            high = np.minimum(high, _above(problem, aside, low, flatness))
        values, errors = (low + high) / 2, (high - low) / 2 + 2 * EPSILON * (np.abs(low) + np.abs(high))
        if (bound := run.bound(values, errors)) <= run.tolerance:
            run.method_used = "ordered-policy-iteration"
            return Certified(values, errors, mask_of(policy, problem.rows.row_count), bound)
    return None


def _above(problem: Problem, run: Run, estimate: Numbers, flatness: float) -> Numbers:
    """Free movement within a plateau, and a stop there that pays the estimate, can only raise the values."""
    rows, free = problem.rows, free_rows(problem.rows)
    ahead, own = estimate[rows.target], estimate[rows.row_state]
    rise = reduce_groups(np.maximum, ahead, rows.first_entry) - own
    fall = own - reduce_groups(np.minimum, ahead, rows.first_entry)
    level = free & (np.maximum(rise, fall) <= flatness * run.scale(own))
    label, order, first = strong_components(keep(rows, level)[0])
    wide = np.diff(first) > 1
    if not wide.any():
        raise NotCertified
    number = np.where(wide, np.cumsum(wide) - 1, NONE)
    plateaus = EndComponents(indices(number[label]), problem.graph.staying(label, free), order[first[:-1][wide]])
    leaders = np.arange(problem.size)
    while len(plateaus.leader):  # Merging can close further free loops.
        prize = estimate[plateaus.leader]
        rows, _, merged = collapse(rows, plateaus, prize, np.abs(prize) + np.finfo(float).tiny)
        leaders, estimate = merged[leaders], np.append(estimate, 0)
        plateaus = end_components(Graph(rows), free_rows(rows))
    found = solve_contracting(Problem(rows, Fraction(1)), run)
    return (found.values + found.errors)[leaders]
