"""The method for slowly mixing problems: one strongly connected component at a time, successors first.

Most components settle in a few Gauss-Seidel sweeps. The others are sorted by distance from where play heads,
and solved by policy iteration whose improvement step is such sweeps.
"""

from __future__ import annotations

import numpy as np

from mdpcli.kernels import sweeps
from mdpcli.model.arrays import EPSILON, INDEX, NONE, Indices, Numbers, mask_of, reduce_groups
from mdpcli.solvers.linear import DENSE_STATES, Equations
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.run import Run, is_small

BLOCK_STATES = 4000  # Small components that are slow are solved together, to share the overhead.
SWEEPS_IN_PLACE = 40
SWEEPS_PER_ROUND = 4
EVALUATION = 0.01  # How far each round shrinks the policy's residual.
SETBACKS = 12


def solve_in_order(problem: Problem, run: Run, allowed: Numbers, share: float, start: Numbers | None = None) -> Numbers:
    """Values whose residual is within `allowed`, or `share` of the value, as far as doubles permit.

    Without a discount, some policy must end from every state, and all others lose without bound.
    """
    values = problem.zeros() if start is None else start.copy()
    policy = np.full(problem.size, NONE, INDEX)
    _, order, first = problem.graph.components
    patience = 3 if is_small(problem.work) else SWEEPS_IN_PLACE
    arguments = order, *problem.arrays, problem.discount, problem.leak, allowed, share, values, policy
    component, nearest_first = 0, None
    run.record()
    while True:
        component = sweeps.settle_components(
            component, first, BLOCK_STATES, patience, *arguments, work=3 * problem.work
        )
        if component == len(first) - 1:
            return values
        begin, size = int(first[component]), int(first[component + 1] - first[component])
        room = DENSE_STATES - 1 if is_small(problem.work) else BLOCK_STATES
        component = int(np.searchsorted(first, begin + max(size, room), side="right")) - 1
        if nearest_first is None:
            nearest_first = _by_distance(problem, values)
        states = nearest_first[begin : first[component]]
        states = states[~problem.graph.rows.terminal[states]]
        block = problem.restricted(states, values)
        solved = _solve_block(block, run, np.append(0, allowed[states]), share, np.append(0, values[states]))
        values[states] = solved[1:]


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


def _solve_block(block: Problem, run: Run, allowed: Numbers, share: float, values: Numbers) -> Numbers:
    order, policy = np.arange(block.size, dtype=INDEX), np.full(block.size, NONE, INDEX)
    arguments = order, *block.arrays, block.discount, block.leak, allowed, share, values, policy
    equations, setbacks, fewest = Equations(block), 0, block.size
    if block.gamma == 1:
        sweeps.first_guess(*block.arrays, values, policy, work=block.work)
    while setbacks < SETBACKS and not equations.stuck:
        run.record()
        for _ in range(SWEEPS_PER_ROUND):
            if not (unsettled := sweeps.sweep(0, block.size, *arguments, work=block.work)):
                return values
        if block.gamma == 1:
            ending = block.graph.steer(policy, block.rows.terminal)
            setbacks += not np.array_equal(ending, policy)
            policy[:] = ending
        evaluated = equations.solve(block.chain(policy), values, EVALUATION)
        if not np.isfinite(evaluated).all():
            break
        # Values only rise from round to round, until rounding has the last word.
        rise = (evaluated - values).sum()
        setbacks += unsettled >= fewest and rise <= 1000 * EPSILON * np.abs(values).sum()
        values[:], fewest = evaluated, min(fewest, unsettled)
    return values
