"""The method for slowly mixing problems: one strongly connected component at a time, successors first.

Most components settle in a few Gauss-Seidel sweeps. The others are sorted by distance from where play heads,
and solved by policy iteration whose improvement step is such sweeps.
"""

from __future__ import annotations

import numpy as np

from mdpcli.kernels import sweeps
from mdpcli.model.arrays import EPSILON, INDEX, NONE, Indices, Numbers, indices, mask_of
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
    label, order, first = problem.graph.components
    patience = 3 if is_small(problem.work) else SWEEPS_IN_PLACE
    arguments = order, *problem.arrays, problem.discount, problem.leak, allowed, share, values, policy
    component = 0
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
        states = order[begin : first[component]]
        states = _sorted_by_distance(problem, states[~problem.graph.rows.terminal[states]], label, values)
        block = problem.restricted(states, values)
        values[states] = _solve_block(block, run, np.append(0, allowed[states]), share, np.append(0, values[states]))[
            1:
        ]


def _sorted_by_distance(problem: Problem, states: Indices, label: Indices, values: Numbers) -> Indices:
    """Each component's states by their distance from its exits or, if it has none, from its best state."""
    block = problem.restricted(states, values)
    goal = mask_of(indices([0]), block.size)
    order = block.graph.search_back(goal).order
    if len(order) < block.size:
        closed = np.flatnonzero(~mask_of(order, block.size)[1:])
        best_first = closed[np.argsort(-values[states[closed]], kind="stable")]
        goal[1 + best_first[np.unique(label[states[best_first]], return_index=True)[1]]] = True
        order = block.graph.search_back(goal).order
    states = states[order[1:] - 1]
    return states[np.argsort(label[states], kind="stable")]


def _solve_block(block: Problem, run: Run, allowed: Numbers, share: float, values: Numbers) -> Numbers:
    order, policy = np.arange(block.size, dtype=INDEX), np.full(block.size, NONE, INDEX)
    arguments = order, *block.arrays, block.discount, block.leak, allowed, share, values, policy
    equations, setbacks, fewest = Equations(block), 0, block.size
    if block.gamma == 1:
        sweeps.first_guess(*block.arrays, values, policy, work=block.work)
    while setbacks < SETBACKS:
        run.record()
        for _ in range(SWEEPS_PER_ROUND):
            if not (unsettled := sweeps.sweep(0, block.size, *arguments, work=block.work)):
                return values
        if block.gamma == 1:
            ending = block.graph.steer(policy, block.rows.terminal)
            setbacks += not np.array_equal(ending, policy)
            policy[:] = ending
        chain, residual = block.chain(policy), np.empty(block.size)
        block.apply(chain, values, values, residual)
        residual -= values
        largest = np.abs(residual).max()
        if not np.isfinite(largest):
            break
        # Rounding noise in large values must not drown what is left to do in small ones.
        residual[np.abs(residual) <= 4 * EPSILON * np.abs(values)] = 0
        correction = equations.solve(chain, residual, EVALUATION)
        values += correction
        is_noise = largest <= 1000 * EPSILON * np.abs(values).max()
        setbacks += (unsettled >= fewest and is_noise) or correction.sum() < 0
        fewest = min(fewest, unsettled)
    return values
