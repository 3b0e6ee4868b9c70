"""The graph of a problem's transitions: components, reachability, and policies that get somewhere."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpcli.graph import searches
from mdpcli.graph.pairs import Pairs
from mdpcli.linalg.arrays import INDEX, NONE, Indices, Mask, indices, mask_of
from mdpcli.linalg.matrix import Sparse


class Components(NamedTuple):
    """Strongly connected components, numbered so that no move leads to a higher number."""

    label: Indices  # The component of each state.
    order: Indices  # The states, grouped by component.
    first: Indices


class Attractor(NamedTuple):
    """The states that a backward search reached, nearest first, and the row by which each did."""

    order: Indices
    via: Indices

    @property
    def reached(self) -> Mask:
        return mask_of(self.order, len(self.via))


class Graph:
    """Remembers the structure of some rows, which does not change with their rewards. A policy is a row a state."""

    def __init__(self, pairs: Pairs, moves: Sparse) -> None:
        self.pairs, self.moves = pairs, moves
        self.size = pairs.state_count
        self.work = len(moves.target) + self.size

    @cached_property
    def components(self) -> Components:
        """By Tarjan's algorithm (1972)."""
        size, work = self.size, self.work + 3 * self.size
        label, order, first = np.empty(size, INDEX), np.empty(size, INDEX), np.zeros(size + 1, INDEX)
        edges = self._first_edge(), self.moves.target
        count = searches.strong_components(*edges, label, order, first, np.zeros(4 * size, INDEX), work=work)
        return Components(label, order, first[: count + 1])

    @cached_property
    def closed(self) -> Mask:
        """The components that no row leaves."""
        label, _, first = self.components
        leaves = self.cut_leaving(label, np.ones(self.pairs.row_count, bool))
        return ~mask_of(label[leaves], len(first) - 1)

    @cached_property
    def predecessors(self) -> tuple[Indices, Indices]:
        """The rows that lead into each state, as offsets and rows."""
        first_in, row_in = np.zeros(self.size + 2, INDEX), np.empty(len(self.moves.target), INDEX)
        searches.transpose(self.moves.first, self.moves.target, first_in, row_in, work=2 * self.work)
        return first_in[:-1], row_in

    @cached_property
    def nearest_end_first(self) -> Indices:
        """The states that can reach a terminal, by component and then by distance."""
        return self.by_component(self.search_back(self.pairs.terminal).order)

    def keeping(self, marked: Mask) -> Graph:
        return Graph(self.pairs.keeping(marked), self.moves.take(indices(np.flatnonzero(marked))))

    def by_component(self, states: Indices) -> Indices:
        return states.take(np.argsort(self.components.label.take(states), kind="stable"))

    def reachable(self, seeds: Mask) -> Mask:
        """The states that some policy may reach from the seeds."""
        reached = seeds.copy()
        searches.spread_forward(self._first_edge(), self.moves.target, *as_queue(seeds), reached, work=self.work)
        return reached

    def search_back(self, goal: Mask, usable: Mask | None = None) -> Attractor:
        """The states from which usable rows may lead to the goal."""
        return self.attract(goal, np.ones(self.size, INDEX), usable)

    def attract(self, seeds: Mask, needed: Indices, usable: Mask | None, owner: Indices | None = None) -> Attractor:
        """Grow `seeds` by each state that owns `needed` usable rows which may lead into them."""
        (queue, queued), via = as_queue(seeds), np.full(self.size, NONE, INDEX)
        if 0 < queued < self.size:
            usable = np.ones(self.pairs.row_count, bool) if usable is None else usable.copy()
            owner = self.pairs.row_state if owner is None else owner
            needed = indices(needed) * ~seeds
            queued = searches.spread_back(*self.predecessors, owner, usable, needed, queue, queued, via, work=self.work)
        return Attractor(queue[:queued], via)

    def staying(self, label: Indices | Mask, among: Mask | None = None) -> Mask:
        """The rows that surely keep their state's label."""
        inside = np.ones(self.pairs.row_count, bool) if among is None else among.copy()
        self.cut_leaving(indices(label), inside)
        return inside

    def cut_leaving(self, label: Indices, inside: Mask) -> Mask:
        """Unmark the rows that may change their state's label. Returns the states that lost a row."""
        touched, (first, target, _) = np.zeros(self.size, bool), self.moves
        searches.cut_leaving(self.pairs.first_row, first, target, label, inside, touched, work=self.work)
        return touched

    def steer(self, policy: Indices, goal: Mask, usable: Mask | None = None) -> Indices:
        """`policy`, but with usable rows towards the goal in the states from which it would never get there."""
        arrives = self.search_back(goal, mask_of(policy, self.pairs.row_count))
        if len(arrives.order) == len(policy):
            return policy
        via = self.search_back(arrives.reached, usable).via
        return np.where(via == NONE, policy, via)

    def _first_edge(self) -> Indices:
        return self.moves.first.take(self.pairs.first_row)


def as_queue(states: Mask) -> tuple[Indices, int]:
    """Room for every state, which begins with these; and how many they are."""
    queue, queued = np.empty(len(states), INDEX), int(np.count_nonzero(states))
    queue[:queued] = np.flatnonzero(states)
    return queue, queued
