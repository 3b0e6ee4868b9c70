"""End components: strongly connected sets of states and rows in which play can stay for ever."""

from __future__ import annotations

from dataclasses import replace
from math import isqrt
from typing import NamedTuple

import numpy as np

from mdpcli.kernels.graph import seal_traps
from mdpcli.linalg.arrays import INDEX, NONE, Indices, Mask, Numbers, indices, look_up, mask_of, offsets
from mdpcli.model import Rows
from mdpcli.solvers.structure.graph import Graph, strong_components
from mdpcli.solvers.structure.selection import filled, keep, regroup


class EndComponents(NamedTuple):
    label: Indices  # The component of each state, or NONE.
    inside: Mask  # The rows that belong to a component.
    leader: Indices  # One state of each component.

    @classmethod
    def none(cls, rows: Rows) -> EndComponents:
        return cls(np.full(rows.state_count, NONE, INDEX), np.zeros(rows.row_count, bool), indices([]))

    @property
    def holds(self) -> Mask:
        return self.label != NONE

    def states_of(self, chosen: Mask) -> Mask:
        """The states of the chosen components."""
        return np.append(chosen, False)[np.minimum(self.label, len(chosen))]

    def having(self, rows: Rows, marked: Mask) -> Mask:
        """The components that hold a marked row."""
        return mask_of(self.label[rows.row_state[marked & self.inside]], len(self.leader))

    def leaders(self) -> Indices:
        """The leader of each state's component; a state outside them leads itself."""
        return np.where(self.holds, look_up(self.leader, self.label), np.arange(len(self.label), dtype=INDEX))


def end_components(graph: Graph, among: Mask | None = None) -> EndComponents:
    """The maximal end components of some rows: cut the rows that leave a strong component, until none does."""
    rows = graph.rows
    inside = np.ones(rows.row_count, bool) if among is None else among.copy()
    label, budget = np.zeros(rows.state_count, INDEX), 0
    if inside.any():
        label = graph.components.label
        touched = graph.cut_leaving(label, inside)
        if among is not None:
            touched |= mask_of(rows.row_state[~among], rows.state_count)
        while touched.any() and inside.any():
            _seal_traps(graph, inside, touched, budget)
            if inside.any():
                label = strong_components(keep(rows, inside)[0]).label
                touched = graph.cut_leaving(label, inside)
                budget = min(4 * budget + 8, isqrt(graph.work))
    if not inside.any():
        graph.always_ends |= among is None
        return EndComponents.none(rows)
    members = np.flatnonzero(mask_of(rows.row_state[inside], rows.state_count))
    _, first, number = np.unique(label[members], return_index=True, return_inverse=True)
    numbers = np.full(rows.state_count, NONE, INDEX)
    numbers[members] = number
    return EndComponents(numbers, inside, indices(members[first]))


def _seal_traps(graph: Graph, inside: Mask, touched: Mask, budget: int) -> None:
    rows, size = graph.rows, graph.rows.state_count
    stack, stacked = np.empty(size, INDEX), int(np.count_nonzero(touched))
    stack[:stacked] = np.flatnonzero(touched)
    structure = rows.first_row, rows.first_entry, rows.target, *graph.predecessors, rows.row_state
    scratch = stack, stacked, np.empty(size, INDEX), np.zeros(size, bool)
    seal_traps(*structure, budget, inside, touched, *scratch, work=2 * graph.work)


def surely_reaching(graph: Graph, components: EndComponents, goal: Mask) -> Mask:
    """The states from which some policy reaches the goal with probability 1.

    The goal holds the terminals and whole components. Play that avoids it stays in a component, so a component
    is lost once all its exits risk a lost state, and any other state once all its rows do.
    """
    rows, leaders = graph.rows, components.leaders()
    follows = leaders != np.arange(len(leaders))
    # A leader answers for its component's exits; once it is lost, the rows inside pass that on.
    owner = np.where(components.inside, rows.row_state, leaders[rows.row_state])
    usable = ~components.inside | follows[rows.row_state]
    needed = np.where(follows, 1, np.bincount(owner[usable], minlength=len(leaders)))
    return ~graph.spread((needed == 0) & ~goal, needed * ~goal, usable, owner).reached


class Quotient(NamedTuple):
    """Rows in which each component is one state, its leader, with a further row that stops."""

    rows: Rows
    source: Indices  # The original of each row, NONE for a stop.
    leaders: Indices  # The state that stands for each original state.


def collapse(rows: Rows, components: EndComponents, prize: Numbers, prize_size: Numbers) -> Quotient:
    """Merge each component, whose stop pays its `prize` and leads to a new, last state."""
    count, end, leaders = len(prize), rows.state_count, components.leaders()
    extended = Rows(
        rows.first_row,
        np.append(rows.first_entry, rows.first_entry[-1] + np.arange(1, count + 1, dtype=INDEX)),
        np.append(leaders[rows.target], np.full(count, end, INDEX)),
        np.append(rows.probability, filled(rows, count, 1)),
        np.append(rows.reward, prize),
        np.append(rows.size_of_reward, prize_size),
    )
    picked = np.flatnonzero(np.append(~components.inside, np.ones(count, bool)))
    owner = np.append(leaders[rows.row_state], components.leader)[picked]
    picked = indices(picked[np.argsort(owner, kind="stable")])
    merged = regroup(replace(extended, rounding=rows.rounding), picked, offsets(np.bincount(owner, minlength=end + 1)))
    return Quotient(merged, np.where(picked < rows.row_count, picked, INDEX(NONE)), leaders)
