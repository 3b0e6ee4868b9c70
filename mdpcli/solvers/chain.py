"""The Markov reward process that a stationary policy makes of a model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpcli.linalg.arrays import EPSILON, INDEX, NONE, indices, mask_of, members, offsets, reduce_groups
from mdpcli.model import Deterministic, Listed, Model, Outcomes, Rows, Stochastic
from mdpcli.solvers.structure.selection import filled, regroup


def induced_chain(model: Model, policy: Deterministic | Stochastic) -> Model:
    """The model with one row in each state that acts: the policy's mixture of its rows."""
    rows = model.rows
    if isinstance(policy, Deterministic):
        picked = policy.rows[policy.rows != NONE]
        weights, taken = filled(rows, len(picked), 1), offsets(policy.rows != NONE)
        mixed = regroup(rows, picked, taken)
    else:
        every_weight = policy.exact_weights if rows.is_exact else policy.weights
        picked = indices(np.flatnonzero(every_weight > 0))
        weights, taken = every_weight[picked], offsets(mask_of(picked, rows.row_count))[rows.first_row]
        mixed = _mixture(regroup(rows, picked, taken), weights)

    def joint() -> Outcomes:
        outcomes = model.outcomes
        first, source = members(outcomes.first, picked)
        probability = outcomes.probability[source] * np.repeat(weights, np.diff(first))
        return Outcomes(first[np.unique(taken)], outcomes.target[source], probability, outcomes.reward[source])

    return replace(
        model,
        actions=Listed([""]),
        row_action=np.zeros(mixed.row_count, INDEX),
        rows=mixed,
        is_chain=True,
        joint=joint,
        exact=lambda: induced_chain(model.in_fractions, policy),
        policy=None,
        policies={},
    )


def _mixture(rows: Rows, weights: np.ndarray) -> Rows:
    first = np.unique(rows.first_row)
    most = int(np.diff(first).max(initial=0))
    return Rows(
        first_row=offsets(~rows.terminal),
        first_entry=rows.first_entry[first],
        target=rows.target,
        probability=rows.probability * np.repeat(weights, np.diff(rows.first_entry)),
        reward=reduce_groups(np.add, weights * rows.reward, first),
        reward_size=reduce_groups(np.add, weights * rows.size_of_reward, first),
        rounding=rows.rounding + (2 * most + 6) * EPSILON,
    )
