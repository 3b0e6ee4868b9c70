"""Finds the states that a caller names."""

from fractions import Fraction

import numpy as np

from mdpcli.diagnostics import UsageError
from mdpcli.linalg.arrays import indices
from mdpcli.model import Model, Start
from mdpcli.wording import among


def find_state(model: Model, state: int | str) -> int:
    """The position of a state, given by name or by position."""
    if not isinstance(state, str):
        if not 0 <= state < len(model.states):
            raise UsageError(f"the states' positions are 0 to {len(model.states) - 1:,}, not {state}")
        return int(state)
    position = model.states.find(state)
    if position is None:
        raise UsageError(f"there is no state {state!r}; {among(state, model.states)}")
    return position


def find_start(model: Model, state: int | str | None) -> Start:
    """That one state, or else the model's own start."""
    if state is None:
        return model.start
    certain = np.array([Fraction(1) if model.is_exact else 1.0])
    return Start(indices([find_state(model, state)]), certain, explicit=True)
