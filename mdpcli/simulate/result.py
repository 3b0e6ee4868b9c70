"""What a rollout returns. Numbers here are rewards or costs with the sign they were written with."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mdpcli.diagnostics import Diagnostic
from mdpcli.linalg.arrays import Indices, Mask, Numbers
from mdpcli.model import Model, Policy, Start

NORMAL_QUANTILE = 1.959963984540054  # For a two-sided 95% interval.


class Trajectory(NamedTuple):
    """One episode, or its first steps. Step i takes `rows[i]` from `states[i]` to `states[i + 1]`."""

    states: Indices
    rows: Indices
    rewards: Numbers
    length: int  # Of the whole episode.
    value: float  # The return of the whole episode.
    final: float | None  # Paid on reaching the horizon, before discounting.
    truncated: bool


class Expected(NamedTuple):
    """The policy's value from the start, which may be infinite; or None, with the reason."""

    value: float | None
    error: float = 0.0
    diagnostics: tuple[Diagnostic, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Rollout:
    """Sampled episodes. Under the average criterion, a return is the total reward over `max_steps`."""

    model: Model
    policy: Policy
    start: Start
    seed: int
    max_steps: int
    returns: Numbers
    lengths: Indices
    last_states: Indices
    replay: Callable[[int, int], list[tuple[Indices, Indices, Numbers]]]
    find_expected: Callable[[], Expected]

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @cached_property
    def cut_short(self) -> Mask:
        """The episodes that `max_steps` cut off. Reaching the horizon is not being cut off."""
        return ~self.model.ends[self.last_states] & (self.max_steps != self.model.criterion.horizon)

    @property
    def truncated(self) -> int:
        return int(self.cut_short.sum())

    @cached_property
    def mean_return(self) -> float:
        # Centred on one sample, so that equal returns have exactly that mean and no spread.
        return float(self.returns[0] + (self.returns - self.returns[0]).mean())

    @cached_property
    def std_error(self) -> float | None:
        """The standard error of the mean; None for a single episode."""
        if self.episodes == 1:
            return None
        offsets = self.returns - self.returns[0]
        scale = 2.0 ** (math.frexp(abs(offsets).max())[1] - 1)  # Or squares could leave the range of doubles.
        return float((offsets / scale).std(ddof=1)) / math.sqrt(self.episodes) * scale

    @property
    def interval(self) -> tuple[float, float] | None:
        """A 95% confidence interval for the mean, by the normal approximation."""
        if self.std_error is None:
            return None
        margin = NORMAL_QUANTILE * self.std_error
        return self.mean_return - margin, self.mean_return + margin

    @cached_property
    def expected(self) -> Expected:
        """Worked out on first use, as it needs a solve."""
        return self.find_expected()

    @property
    def exact_value(self) -> float | None:
        return self.expected.value

    def trajectories(self, count: int, steps: int | None = None) -> list[Trajectory]:
        """The first `count` episodes, played again from their seeds, up to `steps` steps each if that is given."""
        played = self.replay(min(count, self.episodes), self.max_steps if steps is None else min(steps, self.max_steps))
        return [
            Trajectory(*path, int(self.lengths[i]), float(self.returns[i]), self._final(i), bool(self.cut_short[i]))
            for i, path in enumerate(played)
        ]

    def _final(self, episode: int) -> float | None:
        model, state = self.model, self.last_states[episode]
        if model.final is None or self.cut_short[episode] or model.ends[state]:
            return None
        return float(model.final[state])

    def __repr__(self) -> str:
        return (
            f"<Rollout: {self.episodes:,} episodes, mean return {self.mean_return:.6g}, "
            f"{self.truncated:,} cut short, seed {self.seed}>"
        )
