"""Total return: gamma is 1. The graph sets aside what is infinite, and the rest fades out like a discount."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from mdpcli.diagnostics import Diagnostic
from mdpcli.linalg.arrays import NONE, Indices, Mask, Numbers, look_up, mask_of
from mdpcli.model import Model
from mdpcli.solvers import findings
from mdpcli.solvers.criteria.classification import Classification
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.proofs.acyclic import solve_acyclic
from mdpcli.solvers.proofs.certificate import Certified
from mdpcli.solvers.proofs.plateaus import solve_ending
from mdpcli.solvers.run import Answer, Run, Undefined
from mdpcli.solvers.structure.end_components import end_components
from mdpcli.solvers.structure.graph import Graph
from mdpcli.solvers.structure.reduction import Reduction
from mdpcli.solvers.structure.selection import first_marked


def solve_total(model: Model, run: Run) -> Answer:
    problem = Problem.of(model.flat)
    if run.method == "auto" and not problem.rows.is_exact and (answer := solve_acyclic(problem, run)):
        nowhere = np.zeros(problem.size, bool)
        return answer._replace(
            find_warnings=lambda model: _endless_policy(model, problem.graph, answer.policy, nowhere)
        )
    reduction = Reduction(problem.rows)
    kinds = Classification(reduction, run)
    found, finite_source = _solve_finite(kinds, run)
    source = reduction.source[kinds.finite_rows]
    policy = _attaining_policy(reduction, found.tight, source, finite_source)
    if (infinite := reduction.lift(kinds.gaining | kinds.losing)).any():
        policy = np.where(infinite, _infinite_policy(reduction, kinds), policy)

    def lift(values: Numbers) -> Numbers:
        values = values.copy()
        values[kinds.gaining], values[kinds.losing] = np.inf, -np.inf
        return reduction.lift(values)

    def find_warnings(model: Model) -> list[Diagnostic]:
        return _infinite_values(model, reduction, kinds) + _endless_policy(model, reduction.original, policy, infinite)

    run.retrace(lift, source, policy)
    return Answer(lift(found.values), reduction.lift(found.errors), policy, found.bound, find_warnings)


def diagnose_total(model: Model, run: Run) -> list[Diagnostic]:
    """The warnings about infinite values. Solves only if a cycle adds up to exactly 0."""
    reduction = Reduction(model.flat.rows)
    kinds = Classification(reduction, run)
    if kinds.even.any():
        _solve_finite(kinds, run)
    return _infinite_values(model, reduction, kinds)


def _solve_finite(kinds: Classification, run: Run) -> tuple[Certified, Indices]:
    graph, source = kinds.graph.keeping(kinds.finite_rows)
    problem = Problem(graph.rows, Fraction(1), graph=graph)
    found = solve_ending(problem, run)
    if kinds.even.any():
        # Going round such a cycle costs nothing, and its sums come back above a negative value for ever.
        cycles = end_components(problem.graph, found.tight)
        for state in np.flatnonzero(cycles.holds & (found.values < 0))[:1]:
            raise Undefined(state, np.flatnonzero(cycles.label == cycles.label[state]), "no-limit")
    return found, source


def _attaining_policy(reduction: Reduction, finite_tight: Mask, source: Indices, finite_source: Indices) -> Indices:
    """Each state's first tight row, unless following those would go round in circles and never collect."""
    graph, rows = reduction.original, reduction.original.rows
    tight = mask_of(source[finite_tight], rows.row_count) | reduction.idle | reduction.looping
    policy = first_marked(rows, tight)
    if not (reduction.looping.any() or rows.is_exact):
        return policy
    stops = finite_source[finite_tight & (source == NONE)]
    may_stop = reduction.lift(mask_of(reduction.graph.rows.row_state[stops], reduction.graph.rows.state_count))
    rests = first_marked(rows, reduction.idle | reduction.looping & may_stop[rows.row_state])
    may_rest = rows.terminal | (rests != NONE) & mask_of(rows.row_state[_taken(policy, reduction)], len(policy))
    classes, closed = graph.closed_classes(policy)
    closed &= ~mask_of(classes.label[~may_rest], len(closed))
    arrives = graph.search_back(closed[classes.label], mask_of(policy, rows.row_count)).reached
    policy = np.where(arrives | (rests == NONE), policy, rests)
    return graph.steer(policy, arrives | (rests != NONE), tight)


def _taken(policy: Indices, reduction: Reduction) -> Mask:
    """The free rows that a policy takes."""
    return mask_of(policy, len(reduction.idle)) & (reduction.idle | reduction.looping)


def _infinite_policy(reduction: Reduction, kinds: Classification) -> Indices:
    """Towards an endless gain where there is one. Every row is as bad as another where the loss is endless."""
    graph, rows = reduction.original, reduction.original.rows
    policy = first_marked(rows, mask_of(look_up(reduction.source, kinds.policy), rows.row_count))
    policy = graph.steer(policy, policy != NONE, reduction.looping)
    return np.where(policy == NONE, rows.first_row[:-1], policy)


def _infinite_values(model: Model, reduction: Reduction, kinds: Classification) -> list[Diagnostic]:
    losing_cycles = kinds.losing[kinds.components.leader]
    return [
        findings.infinite_value(model, sign, reduction.lift(states), kinds.cycle(int(states.argmax()), cycles))
        for sign, states, cycles in ((1, kinds.gaining, kinds.positive), (-1, kinds.losing, losing_cycles))
        if states.any()
    ]


def _endless_policy(model: Model, graph: Graph, policy: Indices, infinite: Mask) -> list[Diagnostic]:
    ends = model.flat.ends | infinite
    endless = ~graph.search_back(ends, mask_of(policy, graph.rows.row_count)).reached
    return [findings.endless_policy(model, endless)] if endless.any() else []
