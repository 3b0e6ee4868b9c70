"""A finite Markov decision process, with the question that is asked of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from mdpcli.diagnostics import Diagnostic, Span
from mdpcli.linalg.arrays import Indices, Mask, Numbers, as_fractions, indices, members, reduce_groups
from mdpcli.model.names import Names
from mdpcli.model.rows import Outcomes, Rows, decimal_outcomes

if TYPE_CHECKING:
    from mdpcli.model.policy import Policy
    from mdpcli.model.stages import Stages


class Criterion(NamedTuple):
    """How rewards add up to a value."""

    gamma: Fraction = Fraction(1)
    horizon: int | None = None
    average: bool = False

    @property
    def name(self) -> Literal["discounted", "total", "finite-horizon", "average"]:
        if self.average:
            return "average"
        if self.horizon is not None:
            return "finite-horizon"
        return "total" if self.gamma == 1 else "discounted"


class Start(NamedTuple):
    """The distribution of the first state. `explicit` if a spec or source gave it."""

    states: Indices = indices([0])
    probability: Numbers = np.ones(1)
    explicit: bool = False


class Origin(NamedTuple):
    """Where a model was read from, so that later findings can point there."""

    file: str | None = None
    locate: Callable[[int], Span | None] = lambda state: None
    warnings: tuple[Diagnostic, ...] = ()
    params: Mapping[str, Any] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Rewards in `rows`, `joint` and `final` are maximized; a model of costs stores them negated."""

    states: Names
    actions: Names
    row_action: Indices
    rows: Rows
    criterion: Criterion
    minimize: bool = False
    is_chain: bool = False  # One nameless action in each state.
    start: Start = field(default_factory=Start)
    final: Numbers | None = None
    # With stages, a row's targets are cells that the stages carry on to states. `rows.reward` is the mean of
    # the whole step, and `joint` holds the action's own part.
    stages: Stages | None = None
    # Builds p(next, reward). None when every row pays its mean for sure.
    joint: Callable[[], Outcomes] | None = None
    # Builds the same states and rows in Fractions. None when the doubles are the model as written.
    exact: Callable[[], Model] | None = None
    irrational: str | None = None  # A function, such as sqrt, that was taken at double precision.
    policy: Policy | Literal["optimal"] | None = None
    policies: Mapping[str, Policy | Literal["optimal"]] = field(default_factory=dict)
    name: str | None = None
    description: str | None = None
    origin: Origin = field(default_factory=Origin)

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        return f"<Model{name}: {len(self.states):,} states, {self.rows.row_count:,} pairs, {self.criterion.name}>"

    @property
    def sign(self) -> int:
        """Turns a stored reward into the reward or cost that was written."""
        return -1 if self.minimize else 1

    def as_written(self, rewards: Any) -> Any:
        """Stored rewards as the rewards or costs that were written. Never -0."""
        return 0 - rewards if self.minimize else rewards

    def action_name(self, row: int) -> str | None:
        return None if self.is_chain else self.actions[self.row_action[row]]

    def find_row(self, state: int, action: int) -> int | None:
        return next((row for row in self.rows.of_state(state) if self.row_action[row] == action), None)

    @cached_property
    def outcomes(self) -> Outcomes:
        return self.joint() if self.joint else self.rows.outcomes()

    @cached_property
    def ends(self) -> Mask:
        """The states that end an episode: terminals and, without a horizon, those that only loop for nothing."""
        rows = self.rows
        if self.criterion.horizon is not None:
            return rows.terminal
        idle = rows.size_of_reward == 0
        free = indices(np.flatnonzero(idle))
        first, entries = members(rows.first_entry, free)
        target = self.stages.sure_state(rows.target[entries]) if self.stages else rows.target[entries]
        idle[free] = reduce_groups(np.logical_and, target == np.repeat(rows.row_state[free], np.diff(first)), first)
        return reduce_groups(np.logical_and, idle, rows.first_row, empty=True)

    @cached_property
    def flat(self) -> Model:
        """The model with its stages multiplied out. Raises `too-large` at once if that would not fit."""
        return self.stages.flatten(self) if self.stages else self

    @cached_property
    def in_fractions(self) -> Model:
        """The model as written, flat, with Fractions for its numbers."""
        if self.rows.is_exact:
            return self.flat
        if self.exact:
            return replace(self.exact(), name=self.name, origin=self.origin, criterion=self.criterion).flat
        outcomes = decimal_outcomes(self.flat.outcomes)
        shares = as_fractions(self.start.probability)
        return replace(
            self.flat,
            rows=Rows.from_outcomes(self.rows.first_row, outcomes),
            joint=lambda: outcomes,
            start=self.start._replace(probability=shares / shares.sum()),
            final=None if self.final is None else as_fractions(self.final),
        )
