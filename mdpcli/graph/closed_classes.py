"""The closed classes of a chain whose moves are not listed, by searches that take a whole set of states at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpcli.linalg.arrays import INDEX, Indices, Mask, indices, mask_of
from mdpcli.runtime import progress


class SearchTooLong(Exception):
    """The paths are too long for a pass over all states at each step."""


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
        """Those outside the `known` ones. `likeliest` guesses a recurrent state among some that are never left.

        A state is recurrent if all that it reaches can reach it. Either way, the states that can reach it are in no
        other closed class. So they are set aside, and what is left is closed too. Mostly nothing is.
        """
        left = ~self.reaching(known)
        if not left.any():
            return []
        guess = likeliest(left)
        seed = mask_of(indices([guess]), len(left))
        found = self._classes_of(seed, np.broadcast_to(guess, len(left)))
        left &= ~self.reaching(seed, left)
        found = [] if left[found[0].states].any() else found
        return found + self._classes_of(*self._leaders(left)) if left.any() else found

    def _leaders(self, closed: Mask) -> tuple[Mask, Indices]:
        """The first state of each closed class in a closed set; and for each recurrent state, that of its class.

        One search for each bit finds the first state that a state can reach, however many the classes are. It can go
        wrong only where a move leads to a state with another answer, and no recurrent state leads to such a move.
        """
        own = np.arange(len(closed), dtype=INDEX)
        leader, splits = np.zeros_like(own), np.zeros_like(closed)
        for bit in reversed(range((len(closed) - 1).bit_length())):
            lower = self.reaching(closed & (own >> bit == leader >> bit), closed)
            if (higher := closed & ~lower).any():
                leader[higher] += 1 << bit
                splits |= lower & self._pass(self.before, higher)
        return closed & ~self.reaching(splits, closed) & (leader == own), leader

    def _classes_of(self, seeds: Mask, leader: Indices) -> list[ClosedClass]:
        """What each seed reaches, where it is the `leader`, with the period that this has if it is a class.

        A cycle's length is the sum of its moves' departures from the search's levels, so their gcd is the period.
        """
        level, periods, frontier, depth = np.where(seeds, 0, np.int32(-1)), np.zeros(len(seeds), np.int32), seeds, 0
        while frontier.any():
            entered, depth = self._pass(self.after, frontier), depth + 1
            level[frontier := entered & (level < 0)] = depth
            if (periods[seeds] != 1).any():
                np.gcd.at(periods, leader[entered], depth - level[entered])
        members = indices(np.flatnonzero(level >= 0))
        members = members[np.argsort(leader[members], kind="stable")]
        groups = np.split(members, np.flatnonzero(np.diff(leader[members])) + 1)
        return list(map(ClosedClass, groups, periods[seeds].tolist()))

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
