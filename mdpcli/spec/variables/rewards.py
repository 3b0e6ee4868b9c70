"""Finds the steps whose blocks surely cancel, such as a fee and its refund. They never pay."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mdpcli.diagnostics import SpecError
from mdpcli.linalg.arrays import reduce_groups
from mdpcli.model import Quantities
from mdpcli.model.dynamics.factored import FactoredDynamics
from mdpcli.model.dynamics.flatten import MAX_EXACT_TRANSITIONS


def without_cancelled(dynamics: FactoredDynamics, exact: Callable[[], Quantities] | None) -> FactoredDynamics:
    """Only Fractions can tell, so doubles need the `exact` quantities."""
    rows = dynamics.actions
    if rows.gross_reward is None:
        return dynamics
    free = np.flatnonzero((rows.reward_size > 0) & (np.abs(rows.reward) <= rows.rounding * rows.reward_size))
    with suppress(SpecError):  # Too large to tell. The sizes are then merely cautious.
        if len(free):
            moves, paid = dynamics.multiplied_out(free, MAX_EXACT_TRANSITIONS)
            free = free[~reduce_groups(np.logical_or, paid != 0, moves.first)]
        if len(free) and exact:
            free = free[exact().dynamics.reward_size[free] == 0]
        if len(free):
            reward, size = rows.reward.copy(), rows.reward_size.copy()
            reward[free] = size[free] = size[free] * 0
            return replace(dynamics, actions=replace(rows, reward=reward, gross_reward=size))
    return dynamics
