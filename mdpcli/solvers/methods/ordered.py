"""The method for slowly mixing problems: one strongly connected component at a time, successors first.

Most components settle in a few Gauss-Seidel sweeps. The others are sorted by distance from where play heads, and
solved as blocks.
"""

from __future__ import annotations

import numpy as np

from mdpcli.kernels.sweeps import Sweeping, settle_components
from mdpcli.linalg.arrays import INDEX, NONE, Indices, Numbers, mask_of, reduce_groups
from mdpcli.solvers.methods.block import Block
from mdpcli.solvers.methods.linear import DENSE_STATES
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.run import Run, is_small

BLOCK_STATES = 4000  # Small components that are slow are solved together, to share the overhead.
PATIENCE = 1000  # Visits to states that any component gets in place.
ROUNDS = 16  # Of policy iteration, before a block is sorted anew.
ATTEMPTS = 6


def solve_in_order(
    problem: Problem, run: Run, allowed: Numbers, share: float, start: Numbers | None = None, limit: float = np.inf
) -> Numbers:
    """Values whose residual is within `allowed`, or `share` of the value, as far as doubles permit.

    Without a discount, some policy must end from every state, and all others lose without bound. Values above
    the `limit` are of no use, and are not worked out.
    """
    graph, values = problem.graph, problem.zeros() if start is None else start.copy()
    _, order, first = graph.components
    sweeping = Sweeping(*problem.arrays, problem.discount, problem.leak, allowed, share, values, np.empty_like(order))
    patience, room = (0, DENSE_STATES - 1) if is_small(problem.work) else (PATIENCE, BLOCK_STATES)
    largest = room if graph.mixes_slowly else problem.size
    component, nearest_first = 0, None
    run.record()
    while True:
        component = settle_components(component, first, order, patience, largest, sweeping, work=3 * problem.work)
        if component == len(first) - 1:
            return values
        begin, component = first[component], _end_of_block(first, component, room)
        graph.mixes_slowly |= bool(first[component] - begin > room)
        for attempt in range(ATTEMPTS):
            if nearest_first is None or attempt:
                nearest_first = _by_distance(problem, values)
            block = Block(problem, nearest_first[begin : first[component]], sweeping)
            if attempt and problem.gamma < 1:
                block.try_heading_for_the_best()
            finished = block.improve(run, ROUNDS << 2 * attempt, not attempt, limit)
            values[block.states] = block.values[1:]
            if finished:
                break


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
