"""Finite horizon: backward induction, from the last step to the first."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import repeat
from operator import attrgetter

import numpy as np

from mdpcli.linalg.arrays import EPSILON, Indices, Numbers, reduce_groups
from mdpcli.model import Model, Schedule
from mdpcli.runtime import progress
from mdpcli.solvers.problem import Backup, Problem
from mdpcli.solvers.run import Answer, NotCertified, Run


class Induction:
    """The best values of each step, or those of a given schedule."""

    def __init__(self, model: Model, schedule: Schedule | None = None) -> None:
        self.model, self.problem, self.schedule = model, Problem.of(model), schedule
        self.steps = model.criterion.horizon or 0
        self.final = self.problem.zeros() if model.final is None else model.final.copy()
        # The values of step 1, from which q follows, and their errors.
        self.next_values, self.next_errors = self.final, np.zeros(self.problem.size)

    def solve(self, run: Run) -> Answer:
        problem, values, policy = self.problem, self.final, self.problem.rows.first_row[:-1]
        run.method_used = "backward-induction"
        error = previous_error = 0.0 if problem.rows.is_exact else float(self._final_errors().max())
        for done, step in enumerate(self._backward()):
            self.next_values, values, policy = step.values, step.improved, step.policy
            previous_error, error = (
                error,
                float(problem.discount) * error * (1 + 4 * EPSILON) + step.noise + step.margin,
            )
            if problem.rows.is_exact:
                run.allowance.spend(2 * problem.work, max(values, key=attrgetter("denominator")))
            run.record(values, policy)
            progress.report("solving", done / self.steps)
        errors, self.next_errors = error * ~problem.rows.terminal, np.full(problem.size, previous_error)
        bound = run.bound(values, errors) if error else 0.0
        if bound > run.tolerance:
            errors = self._errors_state_by_state()
            bound = run.bound(values, errors)
        if bound > run.tolerance:
            raise NotCertified(bound)
        return Answer(values, errors, policy, bound)

    def policies(self) -> Iterator[Indices]:
        return (step.policy for step in self._backward())

    def _backward(self) -> Iterator[Backup]:
        values, margin = self.final, 0.0
        if not (self.schedule or self.problem.rows.is_exact):
            margin = self.problem.backup(values).noise  # Rounding must not break ties.
        for policy in self.schedule.backward() if self.schedule else repeat(None, self.steps):
            if policy is None:
                step = self.problem.backup(values, margin)
                margin = step.noise
            else:
                step = self.problem.following(policy).backup(values)._replace(policy=policy)
            values = step.improved
            yield step

    def _final_errors(self) -> Numbers:
        return self.problem.rows.rounding * np.abs(self.final)

    def _errors_state_by_state(self) -> Numbers:
        """Slower, but a large value in one state is no longer charged to all."""
        problem, rows, errors = self.problem, self.problem.rows, self._final_errors()
        for step in self._backward():
            self.next_errors = errors
            doubt = problem.q_error(step.values, errors)
            gap = problem.q(step.values) - step.improved[rows.row_state]
            taken = step.policy[~rows.terminal]
            errors = np.zeros(problem.size) if self.schedule else reduce_groups(np.maximum, gap + doubt, rows.first_row)
            errors[~rows.terminal] = np.maximum(errors[~rows.terminal], np.abs(gap[taken]) + doubt[taken])
        return errors
