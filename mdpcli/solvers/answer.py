"""A model's solution under its criterion, and what follows from it. Each part is worked out when first asked for."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpcli.diagnostics import MdpError
from mdpcli.linalg.allowance import Allowance, AllowanceSpent
from mdpcli.linalg.arrays import Bounded, Indices, Mask, Numbers, mask_of
from mdpcli.model import Model, Policy, Schedule
from mdpcli.solvers import strategy
from mdpcli.solvers.criteria.average import solve_average
from mdpcli.solvers.criteria.bias import bias_of, width
from mdpcli.solvers.criteria.discounted import solve_discounted
from mdpcli.solvers.criteria.horizon import Induction
from mdpcli.solvers.criteria.total import solve_total
from mdpcli.solvers.fallback import in_doubles_or_fractions
from mdpcli.solvers.problem import Problem, final_rewards
from mdpcli.solvers.quickest import is_timed_by_its_rewards, quickest_policy
from mdpcli.solvers.settings import FULL_PRECISION, Log, NotCertified, Settings, Solution, Undefined
from mdpcli.solvers.ties import Ties, action_values, ties_by_bias, ties_by_value

TIE_ALLOWANCE, BIAS_ALLOWANCE = 0.05, 0.5  # The shares of the usual arithmetic in Fractions that these are worth.
MOST_DEVIATIONS = 8  # Rows in doubt that are worth an evaluation each.
FADING = "discounted", "total"
# From a further solve, which leaves the first as it is.
NO_HELP = NotCertified, AllowanceSpent, Undefined, MdpError, OverflowError


class Attained(NamedTuple):
    """A policy, with errors that also cover its values."""

    policy: Indices
    errors: Numbers
    bound: float


class Answer:
    """The best values, or those of the `given` policy. Its numbers are rewards, of the model's own kind."""

    def __init__(
        self, model: Model, settings: Settings, log: Log, given: Policy | None, start: Numbers | None = None
    ) -> None:
        self.model, self.settings, self.given = model, settings, given
        self.criterion = model.criterion.name
        solved = Problem.of(model if given is None or isinstance(given, Schedule) else model.under(given))
        self.problem = solved if given is None else Problem.of(model)
        if model.criterion.horizon is not None:
            plan = (lambda: map(model.rows_taken, given.backward())) if isinstance(given, Schedule) else None
            self.induction = Induction(solved, model.criterion.horizon, final_rewards(model), settings, plan)
            self.found = self.induction.solve(log)
        elif model.criterion.average:
            self.found = solve_average(solved, settings, log)
        else:
            self.found = (solve_total if solved.gamma == 1 else solve_discounted)(solved, settings, log, start)

    @cached_property
    @np.errstate(all="ignore")
    def attained(self) -> Attained:
        """A total's policy is chosen last, to be quick. Ties that the solution does not vouch for are evaluated."""
        found = self.found
        if self.criterion != "total" or self.given is not None:
            return Attained(found.policy, found.errors, found.bound)
        proven = found.tight if len(found.tight) else mask_of(found.policy, len(self.problem.reward))
        if is_timed_by_its_rewards(self.problem, found.errors):
            return Attained(self.problem.pairs.first_marked(proven), found.errors, found.bound)
        policy = self._quickest(proven | self._settled.optimal & ~found.infinite[self.problem.pairs.row_state])
        if not (mask_of(policy, len(proven)) & ~proven).any():
            return Attained(policy, found.errors, found.bound)
        with suppress(*NO_HELP):
            settings = self.settings.aside()._replace(closer=found.bound)
            earned = solve_total(self.problem.flat.following(policy), settings, Log())
            gaps = np.where(earned.values == found.values, 0, np.abs(earned.values - found.values)).astype(float)
            errors = np.maximum(found.errors, gaps + earned.errors)
            if (bound := settings.bound(found.values, errors) if errors.any() else 0.0) <= settings.tolerance:
                return Attained(policy, errors, bound)
        return Attained(found.policy if len(found.policy) else self._quickest(proven), found.errors, found.bound)

    @cached_property
    def policy(self) -> Policy:
        if self.given is not None:
            return self.given
        first, pairs = self.model.policy_taking(self.attained.policy), self.model.rows
        if self.criterion != "finite-horizon":
            return first
        induction = self.induction
        return Schedule(first, induction.steps, lambda: (pairs.actions_of(step.policy) for step in induction.backups()))

    @cached_property
    def bias(self) -> Bounded | None:
        """The policy's, with as close a bound as could be proven."""
        chain, found = self.model.under(self.policy), None

        def attempt(used: Model) -> None:
            nonlocal found
            allowance = Allowance(asked=chain.is_exact, share=1 if chain.is_exact else BIAS_ALLOWANCE)
            found = bias_of(Problem.of(used), self.settings.tolerance, Log(allowance))
            found = found if chain.is_exact else rounded(found)
            if not width(found) <= self._bias_tolerance:
                raise NotCertified

        with suppress(*NO_HELP):
            in_doubles_or_fractions(chain, attempt)
        return found

    @property
    def has_bias(self) -> bool:
        """Whether its bound is close enough to report it."""
        return self.criterion == "average" and self.bias is not None and width(self.bias) <= self._bias_tolerance

    @property
    def _bias_tolerance(self) -> float:
        return max(self.settings.tolerance, Settings().tolerance)

    @cached_property
    def ahead(self) -> Bounded:
        """What q reads as the worth of the next state. Raises NotCertified if that is a bias that is not proven."""
        if self.criterion != "average":
            return self.found.ahead or Bounded(self.found.values, self.found.errors)
        if self.bias is None or not self.has_bias:
            raise NotCertified(np.inf if self.bias is None else width(self.bias))
        return self.bias

    @cached_property
    def q(self) -> Bounded:
        q = action_values(self.problem, self.ahead)
        if self.criterion != "average":
            return q
        state = self.problem.pairs.row_state
        return Bounded(q.values - self.found.values[state], q.errors + self.found.errors[state])

    def ties(self, states: Indices | None = None) -> Ties:
        """Solved further if some action of these states, by default of any, is in doubt."""
        ties, state = self._first_ties, self.problem.pairs.row_state

        def in_doubt(ties: Ties) -> Indices:
            rows = np.flatnonzero(ties.in_doubt)
            return rows if states is None else rows[np.isin(state[rows], states)]

        if self.given is not None:  # No other action is claimed to attain the values.
            return Ties(ties.optimal | ties.in_doubt, np.zeros_like(ties.optimal))
        ties = (self._settled if len(in_doubt(ties)) else ties).including(self.attained.policy)
        # A gain alone cannot tell the actions of a state that is seldom visited.
        if len(rows := in_doubt(ties)) <= MOST_DEVIATIONS and (self.criterion in FADING or self.has_bias):
            for row in rows:
                with suppress(*NO_HELP):
                    ties.optimal[row], ties.in_doubt[row] = self._loses_little(row), False
        return ties

    @cached_property
    @np.errstate(all="ignore")
    def _first_ties(self) -> Ties:
        found = self.found if self.given is None else Solution(*self.found[:4])
        if self.criterion != "average":
            return ties_by_value(self.problem, found, self.q, self.settings)
        return ties_by_bias(self.problem, found, self.bias, self.settings)

    @cached_property
    def _settled(self) -> Ties:
        """By as close a solution as a tie needs, and then, in a small model, by Fractions."""
        ties, problem, settings = self._first_ties, self.problem, self.settings.aside()
        aim = max(settings.tolerance * problem.leak / 8, FULL_PRECISION)
        could_be_closer = self.criterion in FADING and self.found.bound > 100 * FULL_PRECISION
        if could_be_closer and ties.in_doubt.any():
            with suppress(*NO_HELP), np.errstate(all="ignore"):
                closer = Answer(self.model, settings._replace(closer=aim), Log(), None, self.found.values)
                ties = ties.with_closer(closer._first_ties)
        if ties.in_doubt.any() and strategy.is_small(problem) and not strategy.graph_is_dear(problem):
            with suppress(*NO_HELP):
                exact = Answer(self.model.in_fractions, settings, Log(Allowance(share=TIE_ALLOWANCE)), None)
                ties = ties.with_closer(exact._first_ties)
        return ties

    @np.errstate(all="ignore")
    def _loses_little(self, row: int) -> bool:
        """Evaluates the policy with this row at every visit. Raises NotCertified if the loss is near the tolerance."""
        state, policy, settings = self.problem.pairs.row_state[row], self.attained.policy.copy(), self.settings.aside()
        policy[state] = row
        closer, log = settings._replace(closer=settings.tolerance / 8), Log(Allowance(share=TIE_ALLOWANCE))
        deviating = self.model.policy_taking(policy)
        earned = in_doubles_or_fractions(self.model, lambda used: Answer(used, closer, log, deviating).found)
        best, doubt = self.found.values[state], self.found.errors[state] + earned.errors[state]
        excess = best - earned.values[state] - settings.tolerance * max(abs(best), settings.floor)
        if -doubt < excess <= doubt:
            raise NotCertified
        return bool(excess <= 0)

    def _quickest(self, tight: Mask) -> Indices:
        problem, rests = self.problem.flat, self.found.rests
        if rests is None:  # Only backward induction has its own policy, and that can only rest where it is.
            loops = problem.graph.staying(np.arange(problem.size), mask_of(self.found.policy, len(tight)))
            rests = mask_of(problem.pairs.row_state[loops], problem.size)
        return quickest_policy(problem, tight, rests, self.found.infinite)


def rounded(numbers: Bounded) -> Bounded:
    """In doubles, with their rounding added to the errors."""
    if numbers.values.dtype != object:
        return numbers
    try:
        doubles = numbers.values.astype(float)
    except OverflowError:
        raise NotCertified(reason="a value is too large for a double; --exact gives it as a fraction") from None
    return Bounded(doubles, numbers.errors + np.where(doubles == numbers.values, 0, np.abs(np.spacing(doubles))))
