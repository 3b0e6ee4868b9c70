"""Action values, and the actions that the bound cannot tell from the best."""

from __future__ import annotations

import numpy as np

from mdpcli.linalg.arrays import Indices, Numbers, mask_of
from mdpcli.model import Model
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.result import Details
from mdpcli.solvers.run import Answer

BIAS_NOISE = 1e-7


def action_values(model: Model, answer: Answer, ahead: Numbers, ahead_errors: Numbers) -> Details:
    """`ahead` is what the next state is worth: the answer's own values, unless there is a horizon."""
    problem, gaining, losing = Problem.of(model), ahead == np.inf, ahead == -np.inf
    if not (gaining.any() or losing.any()):
        q, q_errors = _with_errors(problem, ahead, ahead_errors)
    else:
        q, q_errors = _with_errors(problem, np.where(gaining | losing, problem.zeros(), ahead), ahead_errors)
        unpaid = Problem.of(model.flat).unpaid()
        may_gain, may_lose = (unpaid.q(problem.zeros() + states) > 0 for states in (gaining, losing))
        q[may_gain], q[may_lose], q[may_gain & may_lose] = np.inf, -np.inf, np.nan
    return Details(
        model.as_written(q), q_errors, _near_best(model, q, q_errors, answer.values, answer.errors, answer.policy)
    )


def average_action_values(model: Model, answer: Answer, bias: Numbers) -> Details:
    """The best rows keep the gain, and among those collect no less on the way than the policy does."""
    problem, state = Problem.of(model), model.rows.row_state
    next_gain, gain_errors = _with_errors(problem.unpaid(), answer.values, answer.errors)
    noise = np.zeros(len(bias)) if problem.rows.is_exact else BIAS_NOISE * np.maximum(np.abs(bias), 1) + answer.errors
    q, q_errors = _with_errors(problem, bias, noise)
    q = q - answer.values[state]
    keeps_gain = _near_best(model, next_gain, gain_errors, answer.values, answer.errors, answer.policy)
    return Details(
        model.as_written(q), q_errors, keeps_gain & _near_best(model, q, q_errors, bias, noise, answer.policy)
    )


def _with_errors(problem: Problem, values: Numbers, errors: Numbers) -> tuple[Numbers, Numbers]:
    if problem.rows.is_exact:
        return problem.q(values), np.zeros(problem.rows.row_count)
    return problem.q(values), problem.q_error(values, errors)


def _near_best(
    model: Model, q: Numbers, q_errors: Numbers, values: Numbers, errors: Numbers, policy: Indices
) -> Numbers:
    with np.errstate(invalid="ignore"):
        most, least = (q, values) if model.rows.is_exact else (q + q_errors, values - errors)
        near = most >= least.take(model.rows.row_state)
    return near | mask_of(policy, len(q))
