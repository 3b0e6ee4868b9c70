"""Sample episodes."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdpcli.api.arguments import checked, find_start
from mdpcli.api.solving import evaluate, resolve_policy
from mdpcli.diagnostics import Diagnostic, MdpError, UsageError
from mdpcli.model import Model, Policy, Start
from mdpcli.simulate.result import Expected, Rollout
from mdpcli.simulate.sampler import Sampler, default_length

MOST_EPISODES = 50_000_000
MOST_STEPS = 10**12


@checked
def rollout(
    model: Model,
    policy: Any = None,
    *,
    episodes: int = 1000,
    max_steps: int | None = None,
    start: int | str | None = None,
    seed: int | None = None,
    tolerance: float = 1e-6,
    relative: bool = False,
) -> Rollout:
    """Play episodes under `policy`: by default the spec's own, else the optimal one.

    `start` is a state's name or position. An episode depends only on the seed and its own position, so a longer run
    begins with the episodes of a shorter one.
    """
    if not 1 <= episodes <= MOST_EPISODES:
        raise UsageError(f"the number of episodes must be from 1 to {MOST_EPISODES:,}, not {episodes:,}")
    if max_steps is not None and max_steps < 1:
        raise UsageError(f"the most steps of an episode must be at least 1, not {max_steps:,}")
    if seed is not None and seed < 0:
        raise UsageError(f"the seed must be 0 or more, not {seed}")
    if not 0 < tolerance < np.inf:
        raise UsageError(f"the tolerance must be a positive number, not {tolerance}")
    seed = int.from_bytes(os.urandom(4)) if seed is None else seed
    first = find_start(model, start)
    steps = _length(model, int(episodes), max_steps, tolerance)
    policy = resolve_policy(model, policy, tolerance=tolerance, relative=relative)
    sampler = Sampler(model, policy, first, seed, steps)
    find_expected = partial(_expected, model, policy, first, tolerance=tolerance, relative=relative)
    return Rollout(model, policy, first, seed, steps, *sampler.sample(int(episodes)), sampler.replay, find_expected)


def _length(model: Model, episodes: int, max_steps: int | None, tolerance: float) -> int:
    steps = default_length(model, tolerance) if max_steps is None else int(max_steps)
    if model.criterion.horizon is not None:
        steps = min(steps, model.criterion.horizon)
    if steps * episodes > MOST_STEPS and not model.ends.any():
        raise UsageError(
            f"{episodes:,} episodes of {steps:,} steps are past the limit of {MOST_STEPS:.0e} steps in all; "
            "lower --episodes or --max-steps"
        )
    return steps


def _expected(model: Model, policy: Policy, start: Start, **accuracy: Any) -> Expected:
    try:
        result = replace(evaluate(model, policy, **accuracy), model=replace(model, start=start))
    except MdpError as refusal:
        return Expected(None, diagnostics=tuple(refusal.diagnostics))
    if np.isnan(result.start_value):
        reason = Diagnostic("undefined-total", "the start leads both to endless gain and to endless loss")
        return Expected(None, diagnostics=(reason,))
    return Expected(float(result.start_value), result.start_error, result.warnings)
