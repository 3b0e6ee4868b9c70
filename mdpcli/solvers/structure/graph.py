"""What can happen, whatever the probabilities: components, reachability, and policies that get somewhere."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpcli.kernels import graph as kernels
from mdpcli.kernels.rows import longest_row
from mdpcli.linalg.arrays import INDEX, NONE, Indices, Mask, indices, mask_of
from mdpcli.model import Model, Rows
from mdpcli.solvers.structure.selection import keep, pack


class Components(NamedTuple):
    """Strongly connected components, numbered so that no move leads to a higher number."""

    label: Indices  # The component of each state.
    order: Indices  # The states, grouped by component.
    first: Indices


class Spread(NamedTuple):
    """The states that a backward search reached, nearest first, and the row by which each did."""

    order: Indices
    via: Indices

    @property
    def reached(self) -> Mask:
        return mask_of(self.order, len(self.via))


class Graph:
    """Remembers the structure of some rows, which does not change with their rewards."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.always_ends = False  # Set once a search has shown that every policy does.
        self.mixes_slowly = False  # Set once sweeps over the whole of it have been given up on.
        self.work = len(rows.target) + rows.state_count

    @cached_property
    def components(self) -> Components:
        return strong_components(self.rows)

    @cached_property
    def longest_row(self) -> int:
        count = self.rows.row_count
        return int(max(longest_row.over(count, self.rows.first_entry, work=count // 4)))

    @cached_property
    def predecessors(self) -> tuple[Indices, Indices]:
        rows = self.rows
        first_in, row_in = np.zeros(rows.state_count + 2, INDEX), np.empty(len(rows.target), INDEX)
        kernels.transpose(rows.first_entry, rows.target, first_in, row_in, work=2 * self.work)
        return first_in[:-1], row_in

    @cached_property
    def nearest_end_first(self) -> Indices:
        """The states that can reach a terminal, by component and then by distance."""
        return self.by_component(self.search_back(self.rows.terminal).order)

    def keeping(self, marked: Mask) -> tuple[Graph, Indices]:
        """The graph of the marked rows, and their numbers here."""
        rows, source = keep(self.rows, marked)
        return self if rows is self.rows else Graph(rows), source

    def by_component(self, states: Indices) -> Indices:
        return states.take(np.argsort(self.components.label.take(states), kind="stable"))

    def search_back(self, goal: Mask, usable: Mask | None = None) -> Spread:
        """The states from which usable rows may lead to the goal."""
        return self.spread(goal, np.ones(self.rows.state_count, INDEX), usable)

    def spread(self, seeds: Mask, needed: Indices, usable: Mask | None, owner: Indices | None = None) -> Spread:
        """Grow `seeds` by each state that owns `needed` usable rows which may lead into them."""
        size = self.rows.state_count
        queue, via, queued = np.empty(size, INDEX), np.full(size, NONE, INDEX), int(np.count_nonzero(seeds))
        queue[:queued] = np.flatnonzero(seeds)
        if 0 < queued < size:
            usable = np.ones(self.rows.row_count, bool) if usable is None else usable.copy()
            owner = self.rows.row_state if owner is None else owner
            needed = indices(needed) * ~seeds
            queued = kernels.spread_back(*self.predecessors, owner, usable, needed, queue, queued, via, work=self.work)
        return Spread(queue[:queued], via)

    def staying(self, label: Indices | Mask, among: Mask | None = None) -> Mask:
        """The rows that surely keep their state's label."""
        rows = self.rows
        inside = np.ones(rows.row_count, bool) if among is None else among.copy()
        self.cut_leaving(indices(label), inside)
        return inside

    def cut_leaving(self, label: Indices, inside: Mask) -> Mask:
        """Unmark the rows that may change their state's label. Returns the states that lost a row."""
        rows, touched = self.rows, np.zeros(self.rows.state_count, bool)
        kernels.cut_leaving(rows.first_row, rows.first_entry, rows.target, label, inside, touched, work=self.work)
        return touched

    def steer(self, policy: Indices, goal: Mask, usable: Mask | None = None) -> Indices:
        """`policy`, but with usable rows towards the goal in the states from which it would never get there."""
        arrives = self.search_back(goal, mask_of(policy, self.rows.row_count))
        if len(arrives.order) == len(policy):
            return policy
        via = self.search_back(arrives.reached, usable).via
        return np.where(via == NONE, policy, via)

    def closed_classes(self, policy: Indices) -> tuple[Components, Mask]:
        """The components of a policy's chain, and which of them it never leaves."""
        chain = pack(self.rows, policy)
        components = components_of(chain.first_entry, chain.target)
        leaves = self.cut_leaving(components.label, mask_of(policy, self.rows.row_count))
        return components, ~mask_of(components.label[leaves], len(components.first) - 1)


def strong_components(rows: Rows) -> Components:
    return components_of(rows.first_entry.take(rows.first_row), rows.target)


def components_of(first_edge: Indices, target: Indices) -> Components:
    size = len(first_edge) - 1
    label, order, first = np.empty(size, INDEX), np.empty(size, INDEX), np.zeros(size + 1, INDEX)
    scratch = np.zeros(4 * size, INDEX)
    count = kernels.strong_components(first_edge, target, label, order, first, scratch, work=len(target) + 4 * size)
    return Components(label, order, first[: count + 1])


def reachable(model: Model, states: Indices) -> Mask:
    """The states that some policy may reach from `states`."""
    rows, stages = model.rows, model.stages
    reached, first_edge = mask_of(indices(states), rows.state_count), rows.first_entry[rows.first_row]
    if stages is None:
        queue, queued = np.empty(rows.state_count, INDEX), int(np.count_nonzero(reached))
        queue[:queued] = np.flatnonzero(reached)
        kernels.spread_forward(first_edge, rows.target, queue, queued, reached, work=len(rows.target))
        return reached
    frontier = reached
    while frontier.any():
        cells = mask_of(rows.target[np.repeat(frontier, np.diff(first_edge))], int(np.prod(stages.shape)))
        frontier = stages.reach(cells) & ~reached
        reached = reached | frontier
    return reached
