"""The method for slowly mixing problems: one strongly connected component at a time, successors first.

Most components settle in a few Gauss-Seidel sweeps. The others are sorted by distance from where play heads,
and solved by policy iteration whose improvement step is such sweeps.
"""

from __future__ import annotations

import numpy as np

from mdpcli.kernels.sweeps import Sweeping, first_guess, settle_components, sweep
from mdpcli.model.arrays import EPSILON, INDEX, NONE, Indices, Numbers, mask_of, reduce_groups
from mdpcli.solvers.linear import DENSE_STATES, Equations
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.run import Run, is_small

BLOCK_STATES = 4000  # Small components that are slow are solved together, to share the overhead.
PATIENCE = 1000  # Visits to states that any component gets in place.
SLOW = 0.7  # Sweeps that shrink the excess by less give way to an evaluation.
MOST_SWEEPS = 30
EVALUATION = 0.01  # How far each round shrinks the policy's residual.
SETBACKS = 12


def solve_in_order(problem: Problem, run: Run, allowed: Numbers, share: float, start: Numbers | None = None) -> Numbers:
    """Values whose residual is within `allowed`, or `share` of the value, as far as doubles permit.

    Without a discount, some policy must end from every state, and all others lose without bound.
    """
    values = problem.zeros() if start is None else start.copy()
    policy = np.full(problem.size, NONE, INDEX)
    _, order, first = problem.graph.components
    sweeping = Sweeping(*problem.arrays, problem.discount, problem.leak, allowed, share, values, policy)
    small = is_small(problem.work)
    patience, room = (0, DENSE_STATES - 1) if small else (PATIENCE, BLOCK_STATES)
    # A start comes from sweeps that were too slow, so large components will be.
    largest = problem.size if start is None else room
    component, nearest_first = 0, None
    run.record()
    while True:
        component = settle_components(component, first, order, patience, largest, sweeping, work=3 * problem.work)
        if component < len(first) - 1:
            begin, component = first[component], _end_of_block(first, component, room)
            if nearest_first is None:
                nearest_first = _by_distance(problem, values)
            _solve_block(problem, run, nearest_first[begin : first[component]], sweeping)
        if component == len(first) - 1:
            return values


def _end_of_block(first: Indices, slow: int, room: int) -> int:
    """The component after the last with a cycle that fits into `room` states along with the slow one."""
    fitting = first[slow : max(slow + 2, int(first.searchsorted(first[slow] + INDEX(room), side="right")))]
    return slow + int(np.flatnonzero(np.diff(fitting) > 1)[-1]) + 1


def _by_distance(problem: Problem, values: Numbers) -> Indices:
    """The states of each component by their distance from the end or, if there is none, from its best state."""
    graph = problem.graph
    label, order, first = graph.components
    if len(graph.nearest_end_first) == problem.size:
        return graph.nearest_end_first
    best = reduce_groups(np.maximum, values[order], first)
    peaks = np.full(len(best), NONE, INDEX)
    candidates = np.flatnonzero((values == best[label]) & ~mask_of(graph.nearest_end_first, problem.size))
    peaks[label[candidates]] = candidates
    return graph.by_component(graph.search_back(graph.rows.terminal | mask_of(peaks, problem.size)).order)


def _solve_block(problem: Problem, run: Run, states: Indices, whole: Sweeping) -> None:
    states = states[~problem.graph.rows.terminal.take(states)]
    block = problem.restricted(states, whole.values)
    order, policy = np.arange(block.size, dtype=INDEX), np.full(block.size, NONE, INDEX)
    allowed, values = np.append(0, whole.allowed.take(states)), np.append(0, whole.values.take(states))
    sweeping = Sweeping(*block.arrays, block.discount, block.leak, allowed, whole.share, values, policy)
    equations, setbacks, least = Equations(block), 0, np.inf
    if block.gamma == 1 and values.min() < 0:  # Otherwise the values so far are below the truth, as is best.
        first_guess(sweeping, work=block.work)
    while setbacks < SETBACKS and not equations.stuck:
        run.record()
        excess = np.inf
        for _ in range(MOST_SWEEPS):
            before, excess = excess, sweep(0, block.size, order, sweeping, work=block.work)
            if not 0 < excess < SLOW * before:
                break
        if not excess > 0:
            break
        if block.gamma == 1 and not problem.graph.always_ends:
            ending = block.graph.steer(policy, block.rows.terminal)
            setbacks += ending is not policy
            policy[:] = ending
        evaluated = equations.solve(block.chain(policy), values, EVALUATION)
        if not np.isfinite(evaluated).all():
            break
        # Values only rise from round to round, until rounding has the last word.
        setbacks += excess >= least and (evaluated - values).sum() <= 1000 * EPSILON * np.abs(values).sum()
        values[:], least = evaluated, min(least, excess)
    whole.values[states] = values[1:]
