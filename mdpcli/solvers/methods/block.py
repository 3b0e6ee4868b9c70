"""Policy iteration on some states of a problem, with Gauss-Seidel sweeps as its improvement step."""

from __future__ import annotations

import numpy as np

from mdpcli.kernels.sweeps import Sweeping, first_guess, sweep
from mdpcli.linalg.arrays import EPSILON, INDEX, NONE, Indices, Numbers
from mdpcli.solvers.methods.linear import Equations
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.run import Run

# Sweeps that shrink the excess by less give way to an evaluation, and much sooner to one that is exact and cheap.
SLOW, SLOW_BESIDE_EXACT = 0.7, 0.1
MOST_SWEEPS = 30
EVALUATION = 0.01  # How far each round shrinks the policy's residual.
SETBACKS = 12
ASTRAY = 1e5  # A policy that loses so many times more than was guessed hardly ever ends.


class Block:
    """A copy of `states`, which come nearest to where play heads first. All other values are taken as known."""

    def __init__(self, whole: Problem, states: Indices, sweeping: Sweeping) -> None:
        self.states = states[~whole.graph.rows.terminal.take(states)]
        self.problem = problem = whole.restricted(self.states, sweeping.values)
        self.may_not_end = whole.gamma == 1 and not whole.graph.always_ends
        self.equations, self.order = Equations(problem), np.arange(problem.size, dtype=INDEX)
        self.values, self.policy = np.append(0, sweeping.values.take(self.states)), np.full(problem.size, NONE, INDEX)
        allowed = np.append(0, sweeping.allowed.take(self.states))
        settings = problem.discount, problem.leak, allowed, sweeping.share
        self.sweeping = Sweeping(*problem.arrays, *settings, self.values, self.policy)

    def improve(self, run: Run, rounds: int, afresh: bool, limit: float) -> bool:
        """Whether the values settled, or came as near to it as they will, within so many rounds.

        They also count as done once one is past the `limit`.
        """
        problem, values, setbacks, least = self.problem, self.values, 0, np.inf
        guessing = afresh and problem.gamma == 1 and (values.min() < 0 or problem.rows.reward.max() < 0)
        if guessing:  # Sweeps would have to count up every step of a loss.
            first_guess(self.sweeping, work=problem.work)
        for _ in range(rounds):
            run.record()
            if not (excess := self._sweep_while_quick()) > 0:
                return True
            if self.may_not_end:
                ending = problem.graph.steer(self.policy, problem.rows.terminal)
                setbacks += ending is not self.policy
                self.policy[:] = ending
            evaluated = self.equations.solve(problem.chain(self.policy), values, EVALUATION / 10**setbacks)
            if guessing and (self.equations.stuck or not np.abs(evaluated).max() < ASTRAY * np.abs(values).max()):
                evaluated, guessing, setbacks, excess = self._values_in_haste(), False, 3, np.inf
            if not np.isfinite(evaluated).all():
                return True
            # Values rise from round to round, unless evaluations are too rough or rounding has the last word.
            setbacks += excess >= least and (evaluated - values).sum() <= 1000 * EPSILON * np.abs(values).sum()
            values[:], least = evaluated, min(least, excess)
            if setbacks >= SETBACKS or self.equations.stuck or values.max() > limit:
                return True
        return False

    def try_heading_for_the_best(self) -> None:
        """Keep what a policy earns that goes straight to the first states, wherever that is more.

        Under a slight discount, the news of a better place to stay would otherwise creep on by a few states a round.
        """
        problem = self.problem
        sweep(0, problem.size, self.order, self.sweeping, work=problem.work)
        regret = problem.rows.reward - problem.leak * self.values[1:].max()
        first_guess(self.sweeping._replace(reward=regret, values=self.values.copy()), work=problem.work)
        earned = self.equations.solve(problem.chain(self.policy), self.values, EVALUATION)
        np.fmax(self.values, earned, out=self.values)

    def _values_in_haste(self) -> Numbers:
        """What a policy earns that only tries to get nearer the end. Improving on it never goes astray again."""
        problem, self.equations = self.problem, Equations(self.problem)
        nearer = problem.unpaid().backup(-self.order.astype(float)).policy
        return self.equations.solve(problem.chain(problem.graph.steer(nearer, problem.rows.terminal)))

    def _sweep_while_quick(self) -> float:
        excess, slow = np.inf, SLOW if self.equations.fills_in else SLOW_BESIDE_EXACT
        for _ in range(MOST_SWEEPS):
            before, excess = excess, sweep(0, self.problem.size, self.order, self.sweeping, work=self.problem.work)
            if not 0 < excess < slow * before:
                break
        return excess
