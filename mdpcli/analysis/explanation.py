"""The Bellman equation at one state, with its numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from mdpcli.linalg.arrays import Indices, Numbers, indices
from mdpcli.model import Model
from mdpcli.solvers.result import Result


class ActionValue(NamedTuple):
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
    backups: list[ActionValue]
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


def equation(result: Result, state: int) -> Equation:
    model, ahead = result.model, result.ahead  # Refuses first if that is a bias without a proof.
    weights, optimal = model.row_weights(result.policy), result.optimal_in(indices([state]))

    def backup(row: int) -> ActionValue:
        moves, _ = model.dynamics.outcomes(indices([row])).moves.merged()
        return ActionValue(
            model.action_name(row),
            model.dynamics.reward[row],
            moves.target,
            moves.probability,
            result.q[row],
            float(result.q_errors[row]),
            weights[row],
            bool(optimal[row]),
        )

    return Equation(result, state, list(map(backup, model.rows.of_state(state))), *ahead)
