"""Adds the rewards of the stages to those of the actions."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mdpcli.diagnostics import SpecError
from mdpcli.linalg.arrays import EPSILON, Indices, Numbers, reduce_groups
from mdpcli.model import Model, Rows
from mdpcli.model.flatten import MAX_EXACT_TRANSITIONS, whole_outcomes
from mdpcli.model.stages import Stages
from mdpcli.spec.variables.space import Space


def with_stage_rewards(space: Space, rows: Rows, stages: Stages) -> Rows:
    """With the mean reward of the whole step."""

    def whole_step(of: Callable[[Rows], Numbers]) -> Numbers:
        box = np.zeros((1,) * len(space.shape), rows.reward.dtype)
        for stage in reversed(stages.sequence):
            if any(box.shape[axis] > 1 for axis in stage.axes):
                shape = [space.shape[axis] if axis in stage.axes else size for axis, size in enumerate(box.shape)]
                box = stage.expect(np.broadcast_to(box, shape))
            box = box + space.along(stage.axes, of(stage.rows))
        later = space.full(box).ravel()[rows.target]
        if len(later) > rows.row_count:
            later = np.add.reduceat(later * rows.probability, rows.first_entry[:-1])
        return np.add(later, of(rows), out=later)

    parts = [rows, *(stage.rows for stage in stages.sequence)]
    has_one_sign = any(all(_has_sign(part, sign) for part in parts) for sign in (1, -1))
    return replace(
        rows,
        reward=whole_step(lambda part: part.reward),
        reward_size=None if has_one_sign else whole_step(lambda part: part.size_of_reward),
        rounding=2 * rows.rounding + stages.rounding + len(parts) * EPSILON,
    )


def _has_sign(rows: Rows, sign: int) -> bool:
    """Whether no outcome pays against this sign, so that nothing cancels."""
    if rows.reward_size is None:
        return bool(rows.reward.min(initial=0) >= 0 if sign > 0 else rows.reward.max(initial=0) <= 0)
    return bool((rows.reward_size == sign * rows.reward).all())


def without_cancelled(model: Model) -> Model:
    """A step whose blocks surely cancel, such as a fee and its refund, never pays. Only Fractions can tell."""
    rows = model.rows
    if rows.reward_size is None:
        return model
    free = np.flatnonzero((rows.reward_size > 0) & (np.abs(rows.reward) <= rows.rounding * rows.reward_size))
    with suppress(SpecError):  # Too large to tell. The sizes are then merely cautious.
        if len(free):
            free = _never_paying(model, free)
        if len(free) and model.exact and not rows.is_exact:
            free = free[model.exact().rows.size_of_reward[free] == 0]
        if len(free):
            reward, size = rows.reward.copy(), rows.reward_size.copy()
            reward[free] = size[free] = size[free] * 0
            return replace(model, rows=replace(rows, reward=reward, reward_size=size))
    return model


def _never_paying(model: Model, rows: Indices) -> Indices:
    assert model.stages
    outcomes = whole_outcomes(model, model.stages, rows, MAX_EXACT_TRANSITIONS)
    return rows[~reduce_groups(np.logical_or, outcomes.reward != 0, outcomes.first)]
