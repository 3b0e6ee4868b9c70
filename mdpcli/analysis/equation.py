"""The Bellman equation at one state, with its numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from mdpcli.analysis.tables import row_weights, step_outcomes
from mdpcli.linalg.arrays import Indices, Numbers, indices
from mdpcli.model import Model
from mdpcli.model.outcomes import UNPAID, merged
from mdpcli.solvers.result import Result


class Backup(NamedTuple):
    """q = reward + gamma x sum(probability x value of the next state); under the average criterion, less the gain."""

    action: str | None
    reward: Any
    next: Indices
    probability: Numbers
    q: Any
    q_error: float
    weight: Any  # The policy's probability of this action.
    best: bool


@dataclass(frozen=True, eq=False, repr=False)
class Equation:
    """`next_values` are values, or under a horizon those of step 1, or under the average criterion biases."""

    result: Result
    state: int
    backups: list[Backup]
    next_values: Numbers
    next_errors: Numbers

    @property
    def model(self) -> Model:
        return self.result.model

    @property
    def value(self) -> Any:
        return self.result.values[self.state]

    def __repr__(self) -> str:
        return f"<Equation at {self.model.states[self.state]}: value {self.value}, {len(self.backups):,} actions>"


def equation(result: Result, state: int, next_values: Numbers, next_errors: Numbers) -> Equation:
    model = result.model
    weights = row_weights(result.policy, model.rows.is_exact)

    def backup(row: int) -> Backup:
        outcomes = merged(step_outcomes(model, indices([row]))._replace(reward=UNPAID))
        return Backup(
            model.action_name(row),
            model.as_written(model.rows.reward[row]),
            outcomes.target,
            outcomes.probability,
            result.q[row],
            float(result.q_errors[row]),
            weights[row],
            bool(result.optimal[row]),
        )

    return Equation(result, state, list(map(backup, model.rows.of_state(state))), next_values, next_errors)
