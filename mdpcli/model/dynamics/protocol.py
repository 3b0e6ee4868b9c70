"""What may be asked of a model's transitions and rewards, however they are held."""

from __future__ import annotations

from typing import Any, Protocol, Self

from mdpcli.graph.pairs import Pairs
from mdpcli.linalg.arrays import Indices, Mask, Numbers
from mdpcli.model.dynamics.bellman import Backup, PolicyOperator
from mdpcli.model.dynamics.sparse import SparseDynamics
from mdpcli.model.outcomes import Draws, Outcomes


class Dynamics(Protocol):
    """In doubles or in Fractions. A row is a (state, action) pair, and a policy here is a row for each state.

    Error bounds are for the model as written, so doubles say how far from it they may be: a mean reward by
    `rounding` times its `reward_size`, and the mean of any values by `rounding` times that of their sizes.
    """

    @property
    def pairs(self) -> Pairs: ...
    @property
    def reward(self) -> Numbers:
        """The mean of each row."""

    @property
    def reward_size(self) -> Numbers:
        """At least the mean of |reward|, and 0 only for a row that never pays."""

    @property
    def rounding(self) -> float: ...
    @property
    def size(self) -> int:
        """How many numbers are held."""

    @property
    def work(self) -> int:
        """What a backup costs, in multiplications."""

    @property
    def flat_size(self) -> float:
        """About the size of `flat`, without making it."""

    @property
    def flat(self) -> SparseDynamics:
        """With every transition listed. Raises `too-large` at once if that would not fit."""

    @property
    def negated(self) -> Self:
        """With the signs of the mean rewards turned."""

    def backup(self, values: Numbers, gamma: Any, margin: Any) -> Backup:
        """The Bellman operator. Among rows within `margin` of each other, the policy takes the first."""

    def q(self, values: Numbers, gamma: Any) -> Numbers:
        """r + gamma P v, for each row."""

    def q_error(self, values: Numbers, errors: Numbers, gamma: float) -> Numbers:
        """How far each of `q` may be from the truth, if the values may be off by `errors`."""

    def advantages(self, values: Numbers, gamma: float, leak: float, error: Numbers) -> Numbers:
        """q - v, for each row. How far that may be off, for rewards that are taken as exact, is added to `error`."""

    def forward(self, mass: Numbers) -> Numbers:
        """What arrives in each state, given a mass on each row."""

    def policy_operator(self, gamma: float) -> PolicyOperator: ...
    def with_reward(self, reward: Numbers, size: Numbers | None = None) -> Self: ...
    def under(self, rows: Indices, first: Indices, weights: Numbers | None = None) -> Self:
        """The chain in which each state takes its group of `rows`, by default of one, with these probabilities."""

    def reachable(self, seeds: Mask) -> Mask:
        """The states that some policy may reach from the seeds."""

    def absorbing(self) -> Mask:
        """The terminals, and the states that only loop for nothing."""

    def outcomes(self, rows: Indices) -> Outcomes:
        """p(next state, reward) of these rows."""

    def cost_of_outcomes(self, rows: Indices) -> float:
        """About how many of their outcomes are not held, and would have to be worked out."""

    def draws(self) -> Draws:
        """A step as a sampler takes it."""

    def unrolled(self, ends: Mask) -> tuple[SparseDynamics, int]:
        """As sparse rows that begin with the same states, and the moves in one step. The `ends` may lose theirs."""
