"""Discounted return: gamma below 1."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpcli.linalg.arrays import NONE, Numbers
from mdpcli.model import Model
from mdpcli.solvers.methods.mixing import iterate_while_quick
from mdpcli.solvers.methods.ordered import solve_in_order
from mdpcli.solvers.methods.textbook import METHODS, TOO_SLOW, iterate
from mdpcli.solvers.problem import Backup, Problem
from mdpcli.solvers.proofs.certificate import span_bound
from mdpcli.solvers.proofs.contracting import solve_contracting
from mdpcli.solvers.run import FULL_PRECISION, Answer, NotCertified, Run, flat
from mdpcli.solvers.structure.selection import first_marked
from mdpcli.solvers.structure.zeros import rows_worth_zero, without_states

MATRIX_METHODS = ("policy-iteration", "linear-program")


def solve_discounted(model: Model, run: Run) -> Answer:
    """Try for the span bound, which one backup gives, and failing that bound each state by itself."""
    problem, start = Problem.of(model.flat if run.method in MATRIX_METHODS else model), None
    if not problem.leak:  # Gamma is too near 1 for a double.
        raise NotCertified
    small = run.polishes(problem.work)
    if not problem.rows.is_exact and run.method not in MATRIX_METHODS and (problem.stages or not small):
        goal = _SpanGoal(problem, run, min(run.tolerance, 100 * FULL_PRECISION) if small else run.tolerance)
        step = _quickly(goal) if run.method == "auto" else _by_named_method(goal)
        shift, error, scale = span_bound(problem, run, step)
        if error <= run.tolerance * scale:
            errors = np.broadcast_to(error, problem.size)
            answer = Answer(step.improved + shift, errors, step.policy, error and error / scale)
            return answer if scale > 1 and not run.relative else _with_exact_zeros(model, problem, answer)
        model = flat(model, error / scale if scale else np.inf)
        start = step.improved + (0 if run.method == "auto" else shift)
    return _state_by_state(Problem.of(model.flat), run, start)


class _SpanGoal(NamedTuple):
    problem: Problem
    run: Run
    tolerance: float

    def wanted_span(self, step: Backup) -> float:
        return self.tolerance * span_bound(self.problem, self.run, step).scale * self.problem.leak

    def shortfall(self, step: Backup) -> float:
        _, error, scale = span_bound(self.problem, self.run, step)
        return error / (self.tolerance * scale or np.finfo(float).tiny)


def _quickly(goal: _SpanGoal) -> Backup:
    problem, run, _ = goal
    run.method_used = "modified-policy-iteration"
    step, _ = iterate(iterate_while_quick(problem, run, goal.wanted_span), problem.size, goal.shortfall)
    wanted = goal.wanted_span(step)
    if goal.shortfall(step) <= 1 or problem.stages or wanted < 16 * step.noise:
        return step
    run.method_used = "ordered-policy-iteration"
    # Sweeps from below carry good news outward at once, whereas bad news would have to go round every cycle.
    below = (step.improved + step.low / problem.leak) * ~problem.rows.terminal
    values = solve_in_order(problem, run, np.full(problem.size, wanted / 2), FULL_PRECISION, below)
    return problem.backup(values, wanted / 8)


def _by_named_method(goal: _SpanGoal) -> Backup:
    problem, run, tolerance = goal
    step, given_up = iterate(METHODS[run.method](problem, run), problem.size, goal.shortfall)
    if given_up and not run.relative:
        raise NotCertified(goal.shortfall(step) * tolerance, TOO_SLOW)
    first_of_ties = problem.backup(step.values, goal.wanted_span(step) / 2)
    return first_of_ties if goal.shortfall(first_of_ties) <= 1 else step


def _with_exact_zeros(model: Model, problem: Problem, answer: Answer) -> Answer:
    """A value within its error of 0 may be exactly 0, which only the graph can tell."""
    values, errors, policy = answer[:3]
    if not ((np.abs(values) <= errors) & (values != 0)).any():
        return answer
    zero = model.ends
    if not problem.stages:
        idle = first_marked(problem.rows, rows_worth_zero(problem.graph))
        zero, policy = zero | (idle != NONE), np.where(idle == NONE, policy, idle)
    return answer._replace(values=np.where(zero, 0, values), errors=errors * ~zero, policy=policy)


def _state_by_state(problem: Problem, run: Run, start: Numbers | None) -> Answer:
    rows = problem.rows
    tight = rows_worth_zero(problem.graph)
    graph, source = without_states(problem.graph, tight)
    if start is not None:
        start = np.where(graph.rows.terminal, 0, start) if np.isfinite(start).all() else None
    found = solve_contracting(Problem(graph.rows, problem.gamma, graph=graph), run, start)
    tight[source] = found.tight
    policy = first_marked(rows, tight)
    run.retrace(lambda values: values, source, policy)
    return Answer(found.values, found.errors, policy, found.bound)
