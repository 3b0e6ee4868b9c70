"""Solves a flat problem in which play fades out: by a discount, or as every policy ends or loses without bound."""

from __future__ import annotations

from collections import deque

import numpy as np

from mdpcli.linalg.arrays import Numbers
from mdpcli.solvers.methods.ordered import solve_in_order
from mdpcli.solvers.methods.textbook import METHODS, TOO_SLOW, iterate, policy_iteration
from mdpcli.solvers.problem import Backup, Problem
from mdpcli.solvers.proofs.certificate import Certified, OtherProof, Search, certify
from mdpcli.solvers.run import FULL_PRECISION, NotCertified, Run

USUAL_LENGTH = 1e4  # A first guess at the steps over which residuals add up, when no discount limits them.


def solve_contracting(
    problem: Problem, run: Run, start: Numbers | None = None, other_proof: OtherProof | None = None
) -> Certified:
    """`start` is what a named method has found so far, or a hint for `auto`."""
    if problem.rows.is_exact:
        return _solve_exactly(problem, run)
    share = max(run.tolerance * max(problem.leak / 16, 1 / USUAL_LENGTH / 4), FULL_PRECISION)
    if run.polishes(problem.work):
        share = FULL_PRECISION
    allowed = np.full(problem.size, share * run.floor)
    search: Search = solve_in_order if run.method == "auto" else _by_named_method
    if run.method == "auto":
        run.method_used = "ordered-policy-iteration"
        values = solve_in_order(problem, run, allowed, share, start)
    else:
        values = search(problem, run, allowed, share) if start is None else start
    return certify(problem, run, values, share, search, other_proof)


def _solve_exactly(problem: Problem, run: Run) -> Certified:
    run.method_used = "policy-iteration"
    values = deque(policy_iteration(problem, run), maxlen=1)[0].values
    return Certified(values, np.zeros(problem.size), problem.q(values) == values[problem.rows.row_state], 0.0)


def _by_named_method(problem: Problem, run: Run, allowed: Numbers, share: float) -> Numbers:
    def shortfall(step: Backup) -> float:
        room = np.maximum(allowed, share * np.abs(step.improved)) + np.finfo(float).tiny
        with np.errstate(over="ignore"):
            return float((np.abs(step.improved - step.values) / room).max())

    step, given_up = iterate(METHODS[run.method](problem, run), problem.size, shortfall)
    if given_up:
        raise NotCertified(reason=TOO_SLOW)
    return step.improved
