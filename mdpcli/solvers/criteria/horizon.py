"""Finite horizon: backward induction, from the last step to the first (Puterman, section 4.5)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise, repeat

import numpy as np

from mdpcli.graph.pairs import Choice, Pairs
from mdpcli.linalg.arrays import EPSILON, Bounded, Indices, Numbers, members, reduce_groups
from mdpcli.model.dynamics import Backup
from mdpcli.runtime import progress
from mdpcli.runtime.jit import kernel
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.settings import Log, NotCertified, Settings, Solution

Plan = Callable[[], Iterator[Indices]]


class Induction:
    """The best values of each step, or those of the policies that `given` yields from the last step to the first."""

    def __init__(self, problem: Problem, steps: int, final: Numbers, settings: Settings, given: Plan | None) -> None:
        self.problem, self.steps, self.final, self.settings, self.given = problem, steps, final, settings, given
        self.negligible = settings.tolerance / max(steps, 1) / 4  # The share of a value that a step may lose.

    def solve(self, log: Log) -> Solution:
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
        bound = self.settings.bound(values, errors) if error else 0.0
        if bound > self.settings.tolerance:
            errors, later_errors = self._errors_state_by_state()
            bound = self.settings.bound(values, errors)
        if bound > self.settings.tolerance:
            raise NotCertified(bound)
        ahead = Bounded(later[0], later_errors)
        return Solution(values, errors, bound, "backward-induction", policy, visits_once=True, ahead=ahead)

    def backups(self) -> Iterator[Backup]:
        values, margin = self.final, 0.0
        if not (self.given or self.problem.is_exact):
            margin = self._margin(self.problem.backup(values))
        for policy in self.given() if self.given else repeat(None, self.steps):
            if policy is None:
                step = self.problem.backup(values, margin)
                margin = self._margin(step)
            else:
                step = (
                    self.problem.following(policy)
                    .backup(values)
                    ._replace(choice=Choice.of_rows(self.problem.pairs, policy))
                )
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
            margin = np.zeros(len(states), object)
            if not self.problem.is_exact:
                margin = np.minimum(2 * step.noise, self.negligible * self.settings.scale(step.improved[states]))
            _narrow(first, q, margin, actions, running, later, work=len(rows) + 1)
        table[0] = (own := Pairs(first, actions)).actions_of(own.first_marked(running))
        for earlier, line in pairwise(table):
            np.copyto(line, earlier, where=line < 0)
        return table[:-1]

    def _margin(self, step: Backup) -> float:
        """Rounding must not break ties, but that of a large value must not make them among small ones."""
        return step.noise and min(step.noise, self.negligible * max(self.settings.floor, step.least, -step.greatest))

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
def _narrow(first: Indices, q: Numbers, margin: Numbers, actions: Indices, running: Indices, later: Indices) -> None:
    """Keep the rows that tie for best. If none would be left, the first is the `later` action; start anew."""
    for state in range(len(later)):
        best, leader, goes_on = -np.inf, -1, False
        for row in range(first[state], first[state + 1]):
            best = max(best, q[row])
        for row in range(first[state], first[state + 1]):
            leader = actions[row] if running[row] and leader < 0 else leader
            goes_on |= running[row] and q[row] + margin[state] >= best
        for row in range(first[state], first[state + 1]):
            running[row] = q[row] + margin[state] >= best and (running[row] or not goes_on)
        if leader >= 0 and not goes_on:
            later[state] = leader
