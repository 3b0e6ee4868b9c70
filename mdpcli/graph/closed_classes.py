"""The closed classes of a chain whose moves are not listed, by searches that take a whole set of states at a time."""

from __future__ import annotations

from collections.abc import Callable
from math import gcd
from typing import NamedTuple

import numpy as np

from mdpcli.linalg.arrays import Indices, Mask, indices, mask_of
from mdpcli.runtime import progress


class SearchTooLong(Exception):
    """The paths are too long, or the classes too many, for a pass over all states at each step."""


class ClosedClass(NamedTuple):
    states: Indices
    period: int


class Supports:
    """The states that come `after` some of a set, and those `before`. All searches together may take so many passes."""

    def __init__(self, after: Callable[[Mask], Mask], before: Callable[[Mask], Mask], passes: float) -> None:
        self.after, self.before, self.passes = after, before, passes

    def reachable(self, seeds: Mask) -> Mask:
        return self._closure(self.after, seeds, np.ones_like(seeds))

    def reaching(self, seeds: Mask, among: Mask | None = None) -> Mask:
        """The states that may lead to the seeds, by paths that stay `among` some."""
        return self._closure(self.before, seeds, np.ones_like(seeds) if among is None else among)

    def closed_classes(self, known: Mask, likeliest: Callable[[Mask], int]) -> list[ClosedClass]:
        """Those outside the `known` ones. `likeliest` guesses a recurrent state, among those that some lead to.

        A state is recurrent if all that it reaches can reach it. Either way, the states that can reach it are in no
        other closed class. So they are set aside, and what is left is closed too.
        """
        found, left = [], ~self.reaching(known)
        hopeful = left
        while left.any():
            seed = mask_of(indices([likeliest(hopeful)]), len(left))
            level, period = self._levels(seed)
            hopeful = left = left & ~self.reaching(seed, left)
            if (beyond := left & (level >= 0)).any():
                hopeful = beyond & (level == level[beyond].max())
            else:
                found.append(ClosedClass(indices(np.flatnonzero(level >= 0)), period))
        return found

    def _levels(self, seed: Mask) -> tuple[Indices, int]:
        """The steps to each state, or -1; and the gcd of the moves' departures from them, which is a class's period."""
        level, frontier, period, depth = np.where(seed, 0, np.int32(-1)), seed, 0, 0
        while frontier.any():
            entered, depth = self._pass(self.after, frontier), depth + 1
            level[frontier := entered & (level < 0)] = depth
            if period != 1:
                period = gcd(period, int(np.gcd.reduce(depth - level[entered])))
        return level, period

    def _closure(self, step: Callable[[Mask], Mask], seeds: Mask, among: Mask) -> Mask:
        frontier, unseen = seeds, among & ~seeds
        while frontier.any() and unseen.any():
            unseen ^= (frontier := self._pass(step, frontier) & unseen)
        return among & ~unseen

    def _pass(self, step: Callable[[Mask], Mask], states: Mask) -> Mask:
        progress.report("finding the classes")
        self.passes -= 1
        if self.passes < 0:
            raise SearchTooLong
        return step(states)
