"""Total return: gamma is 1. The graph sets aside what is free or infinite, and the rest fades out like a discount."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

import numpy as np

from mdpcli.graph.end_components import EndComponents, end_components
from mdpcli.linalg.arrays import Mask, Numbers, mask_of
from mdpcli.solvers import strategy
from mdpcli.solvers.criteria.classification import Classification
from mdpcli.solvers.criteria.ending import solve_ending
from mdpcli.solvers.criteria.surely_ending import solve_surely_ending, sure_ends
from mdpcli.solvers.methods.depth_first import solve_acyclic
from mdpcli.solvers.methods.textbook import value_iteration
from mdpcli.solvers.problem import Problem, SparseProblem
from mdpcli.solvers.reductions.idling import without_free_loops, without_zeros
from mdpcli.solvers.reductions.reduction import Reduction, restriction
from mdpcli.solvers.settings import TRACED_SWEEPS, Cycle, Iterate, Log, NotCertified, Settings, Solution, Undefined

SWEEPS_SHOWN = 10  # At least, in a trace of values that grow for ever.


class _Sorted(NamedTuple):
    busy: Reduction  # To the problem in which no policy idles for nothing.
    kinds: Classification  # Of that problem's states.
    every_step_costs: bool  # And every state can end, as in a shortest-path problem.

    def cycles(self) -> tuple[Cycle, ...]:
        return tuple(cycle._replace(infinite=self.busy.states_back(cycle.infinite)) for cycle in self.kinds.cycles())


def solve_total(problem: Problem, settings: Settings, log: Log, start: Numbers | None = None) -> Solution:
    """Where the graph is dear and every policy ends, backups will do."""
    reached = np.inf
    if strategy.tries_total_by_backups(problem, settings):
        try:
            return solve_surely_ending(problem, settings, log, start)
        except NotCertified as failure:
            reached, log.iterations, log.trace[:] = failure.bound, 0, []
    return _with_graph(problem.flat_to_improve_on(reached) if reached < np.inf else problem.flat, settings, log, start)


def _with_graph(problem: SparseProblem, settings: Settings, log: Log, start: Numbers | None) -> Solution:
    """With tight rows, but no policy: `quickest` makes one of them. Only backward induction gives its own."""
    if strategy.tries_depth_first(problem, settings) and (found := solve_acyclic(problem, settings, log)):
        return found
    states = _sort_states(problem, settings, log)
    found, finite = _solve_finite(states, settings, log, start)
    found, log.trace[:] = finite.invert(found)._replace(cycles=states.cycles()), finite.invert_trace(log.trace)
    if found.cycles:
        # Towards an endless gain where there is one. Every row is as bad as another where the loss is endless.
        endless = mask_of(states.busy.policy_back(states.kinds.policy), problem.pairs.row_count)
        np.copyto(found.tight, endless, where=found.infinite[problem.pairs.row_state])
        for sign, infinite, _ in found.cycles:
            for values in (found.values, *(iterate.values for iterate in log.trace)):
                values[infinite] = sign * np.inf
    if log.trace and settings.method == "value-iteration" and finite.problem is not problem:
        log.trace[:] = _textbook_sweeps(problem, settings, ~found.infinite, log.trace[-1].number)
    return found


def infinite_totals(problem: Problem, settings: Settings, log: Log) -> tuple[Cycle, ...]:
    """Solves only if a cycle adds up to exactly 0, to see whether that leaves the total undefined."""
    if strategy.tries_total_by_backups(problem, settings) and sure_ends(problem) is not None:
        return ()
    states = _sort_states(problem.flat, settings, log)
    if states.kinds.even.any():
        _solve_finite(states, settings, log, None)
    return states.cycles()


def _textbook_sweeps(problem: Problem, settings: Settings, finite: Mask, least: int) -> list[Iterate]:
    """A trace shows the sweeps of the model itself, not those of what it was reduced to."""
    log, least = Log(tracing=True), least if finite.all() else max(least, SWEEPS_SHOWN)
    for step in islice(value_iteration(problem, log), max(least, TRACED_SWEEPS)):
        settled = np.abs(step.improved - step.values) <= settings.tolerance * settings.scale(step.improved)
        if log.iterations >= least and settled[finite].all():
            break
    return log.trace


def _sort_states(problem: SparseProblem, settings: Settings, log: Log) -> _Sorted:
    busy = without_zeros(problem)
    problem = busy.problem
    if problem.losing_rows().all() and len(problem.graph.nearest_end_first) == problem.size:
        return _Sorted(busy, Classification(problem, EndComponents.none(problem.pairs), settings, log), True)
    components = end_components(problem.graph)
    busy = busy.then(without_free_loops(problem, components.inside))
    if busy.problem is not problem:
        components = end_components(busy.problem.graph)
    return _Sorted(busy, Classification(busy.problem, components, settings, log), False)


def _solve_finite(states: _Sorted, settings: Settings, log: Log, start: Numbers | None) -> tuple[Solution, Reduction]:
    """The solution of the states that have a finite total, and the reduction to those."""
    busy, kinds, every_step_costs = states
    finite = busy.then(restriction(busy.problem, kinds.finite_rows))
    always_ends = not (every_step_costs or len(kinds.components.leader))
    # Where every step costs, sweeps from zero would have to count them all up.
    method = strategy.with_graph(finite.problem, settings, every_step_costs, always_ends)
    found = solve_ending(finite.problem, settings, log, method, finite.apply(start))
    if kinds.even.any():
        # Going round such a cycle costs nothing, and its sums come back above a negative value for ever.
        cycles = end_components(finite.problem.graph, found.tight)
        for state in np.flatnonzero(cycles.holds & (found.values < 0))[:1]:
            raise Undefined(state, np.flatnonzero(cycles.label == cycles.label[state]), "no-limit")
    return found, finite
