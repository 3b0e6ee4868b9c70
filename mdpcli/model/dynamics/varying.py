"""Dynamics that differ from step to step, one of which is held at a time. `protocol` says what members mean."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from mdpcli.linalg.arrays import Mask
from mdpcli.model.dynamics.protocol import Dynamics


class VaryingDynamics:
    """What is not given here is that of step 0."""

    varies = True

    def __init__(self, of_step: Callable[[int], Dynamics], steps: int, rounding: float, largest_reward: Any) -> None:
        self._first, self._later, self.steps = of_step(0), lru_cache(1)(of_step), steps
        self.rounding, self.largest_reward = rounding, largest_reward

    def __getattr__(self, member: str) -> Any:
        if member.startswith("_"):
            raise AttributeError(member)
        return getattr(self._first, member)

    def at(self, step: int) -> Dynamics:
        return self._later(step) if step else self._first

    @property
    def negated(self) -> VaryingDynamics:
        return VaryingDynamics(lambda step: self.at(step).negated, self.steps, self.rounding, self.largest_reward)

    @property
    def flat(self) -> Any:
        return VaryingDynamics(lambda step: self.at(step).flat, self.steps, self.rounding, self.largest_reward)

    def description(self) -> list[str]:
        return [*self._first.description(), "The factors that read step are tabulated again as the steps go by."]

    def reachable(self, seeds: Mask) -> Mask:
        """By the moves of any steps, in any order."""
        step = unchanged = 0
        while unchanged < self.steps and not seeds.all():
            reached = self.at(step).reachable(seeds)
            step, unchanged, seeds = (step + 1) % self.steps, 1 + unchanged * (reached == seeds).all(), reached
        return seeds
