"""Finite horizon: backward induction, from the last step to the first (Puterman, section 4.5)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise, repeat

import numpy as np

from mdpcli.graph.pairs import Pairs
from mdpcli.linalg.arrays import EPSILON, Bounded, Indices, Numbers, members, reduce_groups
from mdpcli.model.dynamics import Backup
from mdpcli.runtime import progress
from mdpcli.runtime.jit import kernel
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.settings import Log, NotCertified, Settings, Solution


class Induction:
    """The best values of each step, or those of the policies that `given` yields from the last step to the first."""

    def __init__(
        self, problem: Problem, steps: int, final: Numbers, given: Callable[[], Iterator[Indices]] | None = None
    ) -> None:
        self.problem, self.steps, self.final, self.given = problem, steps, final, given

    def solve(self, settings: Settings, log: Log) -> Solution:
        """Each step adds its own rounding, and its policy's margin, to the discounted error of the next."""
        problem, values, policy = self.problem, self.final, self.problem.pairs.first_of_each_state()
        error = 0.0 if problem.is_exact else float(self._final_errors().max())
        later = values, error
        for done, step in enumerate(self.backups()):
            later, values, policy = (step.values, error), step.improved, step.policy
            error = float(problem.discount) * error * (1 + 4 * EPSILON) + step.noise + step.margin
            if problem.is_exact:
                log.allowance.spend(2 * problem.work, values)
            log.record(values, policy)
            progress.report("solving", done / self.steps)
        errors, later_errors = error * ~problem.pairs.terminal, np.full(problem.size, later[1])
        bound = settings.bound(values, errors) if error else 0.0
        if bound > settings.tolerance:
            errors, later_errors = self._errors_state_by_state()
            bound = settings.bound(values, errors)
        if bound > settings.tolerance:
            raise NotCertified(bound)
        ahead = Bounded(later[0], later_errors)
        return Solution(values, errors, bound, "backward-induction", policy, visits_once=True, ahead=ahead)

    def backups(self) -> Iterator[Backup]:
        values, margin = self.final, 0.0
        if not (self.given or self.problem.is_exact):
            margin = self.problem.backup(values).noise  # Rounding must not break ties.
        for policy in self.given() if self.given else repeat(None, self.steps):
            if policy is None:
                step = self.problem.backup(values, margin)
                margin = step.noise
            else:
                step = self.problem.following(policy).backup(values)._replace(policy=policy)
            values = step.improved
            yield step

    def steady_actions(self, states: Indices) -> Indices:
        """An optimal action for each step in each of `states`, which changes from step to step as seldom as can be.

        Going backward, a state's actions stay in the running for as long as each ties for best.
        """
        pairs = self.problem.pairs
        first, rows = members(pairs.first_row, states)
        running, actions = np.ones(len(rows), bool), pairs.row_action[rows]
        table = np.full((self.steps + 1, len(states)), -1, np.min_scalar_type(-int(actions.max(initial=0)) - 1))
        for later, step in zip(table[:0:-1], self.backups(), strict=True):
            q = self.problem.q(step.values)[rows]
            _narrow(first, q, step.margin, actions, running, later, work=len(rows) + 1)
        table[0] = (own := Pairs(first, actions)).actions_of(own.first_marked(running))
        for earlier, line in pairwise(table):
            np.copyto(line, earlier, where=line < 0)
        return table[:-1]

    def _final_errors(self) -> Numbers:
        return self.problem.dynamics.rounding * np.abs(self.final)

    def _errors_state_by_state(self) -> tuple[Numbers, Numbers]:
        """Those of step 0 and of step 1. Slower, but a large value in one state is no longer charged to all."""
        problem, pairs, acts = self.problem, self.problem.pairs, ~self.problem.pairs.terminal
        errors = later = self._final_errors()
        for step in self.backups():
            later, doubt, taken = errors, problem.q_error(step.values, errors), step.policy[acts]
            gap = problem.q(step.values) - step.improved[pairs.row_state]
            errors = np.zeros(problem.size) if self.given else reduce_groups(np.maximum, gap + doubt, pairs.first_row)
            errors[acts] = np.maximum(errors[acts], np.abs(gap[taken]) + doubt[taken])
        return errors, later


@kernel
def _narrow(first: Indices, q: Numbers, margin: float, actions: Indices, running: Indices, later: Indices) -> None:
    """Keep the rows that tie for best. If none would be left, the first is the `later` action; start anew."""
    for state in range(len(later)):
        best, leader, goes_on = -np.inf, -1, False
        for row in range(first[state], first[state + 1]):
            best = max(best, q[row])
        for row in range(first[state], first[state + 1]):
            leader = row if running[row] and leader < 0 else leader
            goes_on |= running[row] and q[row] + margin >= best
        for row in range(first[state], first[state + 1]):
            running[row] = q[row] + margin >= best and (running[row] or not goes_on)
        if leader >= 0 and not goes_on:
            later[state] = actions[leader]
