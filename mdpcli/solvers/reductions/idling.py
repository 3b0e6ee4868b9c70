"""Reductions after which no policy can idle for nothing. The graph decides them, whatever rounding did."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpcli.graph.end_components import end_components
from mdpcli.linalg.arrays import Mask, filled, mask_of, offsets
from mdpcli.solvers.problem import SparseProblem
from mdpcli.solvers.reductions.reduction import Reduction, quotient, restriction


def rows_worth_zero(problem: SparseProblem) -> Mask:
    """The rows that can pay nothing for ever, in the states from which no gain can be reached."""
    graph, pairs, free = problem.graph, problem.pairs, problem.free_rows()
    if not free.any():
        return free
    state, losing = pairs.row_state, problem.losing_rows()
    if (hopeful := ~free & ~losing).any():
        free &= ~graph.search_back(mask_of(state[hopeful], problem.size)).reached.take(state)
    if not (free.any() and losing.any()):
        return free
    ways = np.diff(offsets(free).take(pairs.first_row))
    must_pay = graph.attract((ways == 0) & ~pairs.terminal, ways, free).reached
    return graph.staying(must_pay, free & ~must_pay.take(state))


def without_zeros(problem: SparseProblem) -> Reduction:
    """With the states that are worth exactly 0 as terminals."""
    idle, state = rows_worth_zero(problem), problem.pairs.row_state
    if not idle.any() or (problem.gamma == 1 and not _worth_cutting(problem, idle)):
        return Reduction(problem, problem)
    zero = mask_of(state[idle], problem.size)
    return replace(restriction(problem, ~zero.take(state)), neutral=idle, at_rest=zero)


def without_free_loops(problem: SparseProblem, among: Mask) -> Reduction:
    """With each end component of free rows as one state, which may stop for nothing."""
    if (free := problem.free_rows() & among).any() and len((loops := end_components(problem.graph, free)).leader):
        nothing = filled(len(loops.leader), 0, problem.reward)
        return quotient(problem, loops, nothing, nothing)
    return Reduction(problem, problem)


def _worth_cutting(problem: SparseProblem, idle: Mask) -> bool:
    """A few idle rows that lie on no cycle do not repay copying all the others: sweeps find them exactly."""
    if np.count_nonzero(idle) >= len(idle) // 100:
        return True
    label, _, first = problem.graph.components
    home = label[problem.pairs.row_state[idle]]
    return bool((first[home + 1] - first[home] > 1).any() or problem.graph.staying(label, idle).any())
