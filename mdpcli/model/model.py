"""A finite Markov decision process, and the one function that assembles it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mdpcli.diagnostics import Diagnostic, Span, SpecError
from mdpcli.graph.pairs import Pairs
from mdpcli.linalg.arrays import INDEX, NONE, Indices, Mask, Numbers, filled, indices, offsets, owners
from mdpcli.linalg.matrix import Sparse
from mdpcli.model.dynamics import Dynamics
from mdpcli.model.names import Names, NoActions
from mdpcli.model.objective import Criterion, Objective
from mdpcli.model.policy import Deterministic, Policies, Policy, Schedule, Stochastic, at_first_step


class Start(NamedTuple):
    """The distribution of the first state. `explicit` if a spec or source gave it."""

    states: Indices = indices([0])
    probability: Numbers = np.array([Fraction(1)])
    explicit: bool = False


class Quantities(NamedTuple):
    """All the numbers of a model, in doubles or in Fractions. Amounts have the sign that they were written with."""

    dynamics: Dynamics
    start: Start = Start()
    final: Numbers | None = None  # What each state pays at the end of a horizon.


class Origin(NamedTuple):
    """Where a model was read from, and what was said about it there."""

    file: str | None = None
    locate: Callable[[int], Span | None] = lambda state: None
    warnings: tuple[Diagnostic, ...] = ()
    params: Mapping[str, Any] = {}
    name: str | None = None
    description: str | None = None
    irrational: str | None = None  # A function, such as sqrt, that was taken at double precision.
    inputs: tuple[Path, ...] = ()  # The files that were read.
    allowed: frozenset[str] = frozenset()  # The codes of the warnings that the spec silences.

    def heeded(self, found: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
        return tuple(problem for problem in found if problem.code not in self.allowed)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    states: Names
    actions: Names
    dynamics: Dynamics
    start: Start
    final: Numbers | None
    exact: Callable[[], Quantities]  # Builds those three again, in Fractions.
    objective: Objective
    origin: Origin
    policies: Policies = field(default_factory=Policies)

    def __repr__(self) -> str:
        name = f" {self.origin.name!r}" if self.origin.name else ""
        return f"<Model{name}: {len(self.states):,} states, {self.rows.row_count:,} pairs, {self.criterion.name}>"

    @property
    def criterion(self) -> Criterion:
        return self.objective.criterion

    @property
    def rows(self) -> Pairs:
        return self.dynamics.pairs

    @property
    def row_action(self) -> Indices:
        return self.rows.row_action

    @property
    def is_chain(self) -> bool:
        return isinstance(self.actions, NoActions)

    @property
    def is_exact(self) -> bool:
        return self.dynamics.is_exact

    @cached_property
    def ends(self) -> Mask:
        """The states that end an episode: terminals and, without a horizon, those that only loop for nothing."""
        return self.dynamics.absorbing() if self.criterion.horizon is None else self.rows.terminal

    @cached_property
    def in_fractions(self) -> Model:
        """The model as written, with every transition listed."""
        if self.is_exact:
            return self
        dynamics, start, final = self.exact()
        return replace(self, dynamics=dynamics.flat, start=start, final=final)

    def action_name(self, row: int) -> str | None:
        return None if self.is_chain else self.actions[self.row_action[row]]

    def find_row(self, state: int, action: int) -> int | None:
        row = int(self.rows.find(indices([state]), np.array([action]))[0])
        return None if row == NONE else row

    def policy_taking(self, rows: Indices) -> Deterministic:
        """From a row for each state, and NONE at terminals."""
        return Deterministic(self.states, self.actions, self.rows.actions_of(rows))

    def policy_mixing(self, weights: Numbers, exact: Callable[[], Numbers]) -> Stochastic:
        """From the probability of each row. `exact` builds those in Fractions, or any multiple within a state."""
        taken = weights > 0
        choices = Sparse(offsets(taken)[self.rows.first_row], self.row_action[taken], weights[taken])
        return Stochastic(self.states, self.actions, choices, cache(lambda: choices.rescaled(exact()[taken])))

    def uniform_policy(self) -> Stochastic:
        counts = np.diff(self.rows.first_row)[self.rows.row_state]
        return self.policy_mixing(1 / counts, lambda: np.full(len(counts), Fraction(1)))

    def rows_taken(self, actions: Indices) -> Indices:
        """The row of each state's action, and NONE at terminals."""
        return self.rows.find(np.arange(len(actions), dtype=INDEX), actions)

    def row_weights(self, policy: Policy) -> Numbers:
        """The probability of each row at the first step."""
        rows, (_, _, probability) = self._choices(policy)
        weights = filled(self.rows.row_count, 0, probability)
        weights[rows] = probability
        return weights

    def under(self, policy: Policy) -> Model:
        """The Markov reward process that the first step of a policy makes of the model."""

        def restricted(model: Model) -> Quantities:
            rows, (first, _, probability) = model._choices(policy)
            weights = probability if isinstance(policy, Stochastic) else None
            return Quantities(model.dynamics.under(rows, first, weights), model.start, model.final)

        return Model(
            self.states,
            NoActions(),
            *restricted(self),
            lambda: restricted(self.in_fractions),
            self.objective,
            self.origin,
        )

    def adopt(self, policy: Policy) -> Policy:
        """A policy in this model's own numbering. Raises `policy-mismatch`."""
        if isinstance(policy, Schedule) and policy.steps != self.criterion.horizon:
            horizon = self.criterion.horizon or "endless"
            raise _mismatch(f"it is for {policy.steps:,} steps, and the model's horizon is {horizon}")
        if policy.states is self.states and policy.action_names is self.actions:
            return policy
        acts = at_first_step(policy).distribution(np.zeros(0)).lengths > 0
        if list(policy.states) != list(self.states) or (acts == self.rows.terminal).any():
            raise _mismatch("it is for a model with other states")
        found = map(self.actions.find, policy.action_names)
        position = np.array([len(self.actions) if action is None else action for action in found])
        for step in map(policy.first.with_actions, policy.backward()) if isinstance(policy, Schedule) else [policy]:
            first, action, _ = step.distribution(np.zeros(0))
            for entry in np.flatnonzero(self.rows.find(state := owners(first), position[action]) == NONE)[:1]:
                name = policy.action_names[action[entry]]
                raise _mismatch(f"{self.states[state[entry]]} has no action {name}" if name else "it is a chain's")
        return policy.renumbered(self.states, self.actions, position)

    def _choices(self, policy: Policy) -> tuple[Indices, Sparse]:
        choices = at_first_step(policy).distribution(self.dynamics.reward)
        return self.rows.find(owners(choices.first), choices.target), choices


def assemble(
    states: Names,
    actions: Names | None,
    quantities: Quantities,
    exact: Callable[[], Quantities],
    objective: Objective,
    origin: Origin,
) -> Model:
    """The model that every form and format ends in. Without `actions` it is a chain."""
    dynamics, start, final = quantities
    start = start._replace(probability=start.probability.astype(float))
    return Model(states, NoActions() if actions is None else actions, dynamics, start, final, exact, objective, origin)


def _mismatch(reason: str) -> SpecError:
    return SpecError(Diagnostic("policy-mismatch", f"the policy does not fit the model: {reason}"))
