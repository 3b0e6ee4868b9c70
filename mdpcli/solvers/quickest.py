"""A quick policy among those that attain a total. The first of tied rows may dawdle for 1e21 steps, or for ever."""

from __future__ import annotations

import numpy as np

from mdpcli.graph.end_components import end_components, surely_reaching
from mdpcli.linalg.arrays import NONE, Indices, Mask, Numbers
from mdpcli.model import SparseDynamics
from mdpcli.model.outcomes import never_zero
from mdpcli.solvers import strategy
from mdpcli.solvers.problem import Problem, SparseProblem
from mdpcli.solvers.reductions.reduction import restriction
from mdpcli.solvers.settings import FULL_PRECISION, Log, Settings

# For each step: how far the least times may be off, and what an earlier row may lose. Together, a tenth.
ROUGHLY, PATIENCE = 0.02, 0.05


def quickest_policy(problem: SparseProblem, tight: Mask, rests: Mask, infinite: Mask) -> Indices:
    """Of the `tight` rows. It ends where any such policy surely can, and elsewhere stays in `rests` for nothing.

    Its mean time is within a tenth of the least, and among rows that are about as quick it takes the first.
    """
    pairs, graph, state = problem.pairs, problem.graph, problem.pairs.row_state
    policy = pairs.first_marked(tight)
    if np.count_nonzero(tight) == np.count_nonzero(policy != NONE):
        return policy
    stops = problem.dynamics.absorbing() | infinite
    usable = tight & ~stops[state]
    if (rests & ~stops).any():
        walk = graph.keeping(usable)
        ends = surely_reaching(walk, end_components(walk), stops)
        resting = pairs.first_marked(graph.staying(rests | stops, tight & problem.free_rows()))
        policy, stops = np.where(rests & ~ends, resting, policy), stops | rests & ~ends
        usable = np.where(ends[state], graph.staying(ends, usable), usable & ~stops[state])
    walking = restriction(problem, usable)
    hurried = walking.problem.graph.steer(_least_time(walking.problem), stops)
    return np.where(stops, policy, walking.rows_back(hurried))


def is_timed_by_its_rewards(problem: Problem, errors: Numbers) -> bool:
    """Whether all steps cost about the same, and far more than the errors, so that any optimal policy is quick."""
    cheapest, dearest = -problem.reward.max(initial=-np.inf), -problem.reward.min(initial=0)
    return bool(errors.max() / ROUGHLY < cheapest and dearest / (1 + PATIENCE) <= cheapest < np.inf)


def _least_time(problem: SparseProblem) -> Indices:
    if not (count := len(problem.reward)):
        return problem.pairs.first_of_each_state()
    moves = problem.moves._replace(probability=never_zero(problem.moves.probability.astype(float, copy=False)))
    timed = SparseProblem(SparseDynamics(problem.pairs, moves, np.full(count, -1.0)), problem.gamma, problem.graph)
    search = strategy.with_graph(timed, Settings(), sweeps_fail=True).search
    with np.errstate(all="ignore"):
        return timed.backup(search(timed, Log(), np.full(timed.size, ROUGHLY), FULL_PRECISION, None), PATIENCE).policy
