"""Which total returns are finite, infinite or undefined. The graph decides, except on cycles of mixed signs."""

from __future__ import annotations

from functools import cached_property
from typing import Literal

import numpy as np

from mdpcli.model import Rows
from mdpcli.model.arrays import INDEX, NONE, Indices, Mask, Numbers, look_up
from mdpcli.solvers.end_components import EndComponents, collapse, end_components, surely_reaching
from mdpcli.solvers.gains import Inside, narrowing_gains
from mdpcli.solvers.graph import Graph
from mdpcli.solvers.run import NotCertified, Run
from mdpcli.solvers.selection import filled, first_marked
from mdpcli.solvers.zeros import free_rows, gaining_rows, losing_rows, rows_worth_zero, without_states


class Undefined(Exception):
    """The best total from `state` has no value, because of the cycle through `cycle`."""

    def __init__(self, state: int, cycle: Indices, cause: Literal["no-limit", "both-infinities"]) -> None:
        self.state, self.cycle, self.cause = state, cycle, cause


class Reduction:
    """The model without its free loops. States worth 0 become terminal, and the rest of them may stop."""

    def __init__(self, rows: Rows) -> None:
        self.original = Graph(rows)
        self.idle = rows_worth_zero(self.original)
        if not _worth_cutting(self.original, self.idle):
            self.idle[:] = False
        self.graph, self.source = without_states(self.original, self.idle)
        self.components = _components_that_matter(self.graph)
        self.looping, self.leaders = np.zeros(rows.row_count, bool), None
        if not (free := free_rows(self.graph.rows) & self.components.inside).any():
            return
        loops = end_components(self.graph, free)
        if len(loops.leader):
            self.looping[self.source[loops.inside]] = True
            nothing = filled(rows, len(loops.leader))
            merged, source, self.leaders = collapse(self.graph.rows, loops, nothing, nothing)
            self.graph, self.source = Graph(merged), look_up(self.source, source)
            self.components = end_components(self.graph)

    def lift(self, per_state: Numbers) -> Numbers:
        return per_state if self.leaders is None else per_state.take(self.leaders)


def _worth_cutting(graph: Graph, idle: Mask) -> bool:
    """A few idle rows that lie on no cycle do not repay copying all the others: sweeps find them exactly."""
    if not 0 < np.count_nonzero(idle) < len(idle) // 100:
        return True
    rows, (label, _, first) = graph.rows, graph.components
    home = label[rows.row_state[idle]]
    return bool((first[home + 1] - first[home] > 1).any() or graph.staying(label, idle).any())


def _components_that_matter(graph: Graph) -> EndComponents:
    """None do if every row loses and every state can end, as in a shortest-path problem."""
    if losing_rows(graph.rows).all() and len(graph.nearest_end_first) == graph.rows.state_count:
        graph.mixes_slowly = True  # Sweeps from zero would have to count up every step.
        return EndComponents.none(graph.rows)
    return end_components(graph)


class Classification:
    """Sorts the states of rows that have no free loops. Raises Undefined."""

    def __init__(self, reduction: Reduction, run: Run) -> None:
        self.graph, self.components, rows = reduction.graph, reduction.components, reduction.graph.rows
        self.gaining = self.losing = np.zeros(rows.state_count, bool)
        self.safe_rows = np.ones(rows.row_count, bool)
        self.policy = np.full(rows.state_count, NONE, INDEX)  # Attains +inf where that is the value.
        self.positive = self.even = np.zeros(len(self.components.leader), bool)
        if len(self.components.leader):
            self._sign_components(run)
            self._sort_states()

    @cached_property
    def finite_rows(self) -> Mask:
        """The rows of finite states that risk no endless loss."""
        return self.safe_rows & ~self.gaining[self.graph.rows.row_state] if self.gaining.any() else self.safe_rows

    def cycle(self, state: int, chosen: Mask) -> Indices:
        """The states of a chosen component that `state` can reach."""
        rows, components = self.graph.rows, self.components
        goal = components.states_of(chosen)
        via = self.graph.search_back(goal)
        distance = np.full(rows.state_count, NONE)
        distance[via.order] = np.arange(len(via.order))
        while not goal[state]:
            targets = rows.target[rows.entries(via.via[state])]
            state = targets[distance[targets].argmin()]
        return np.flatnonzero(components.label == components.label[state])

    def _sign_components(self, run: Run) -> None:
        rows, components = self.graph.rows, self.components
        gains, free = gaining_rows(rows) & components.inside, free_rows(rows)
        self.positive = ~components.having(rows, ~gains & ~free)
        if self.positive.any():
            self.policy = first_marked(rows, gains & components.states_of(self.positive)[rows.row_state])
            self.policy = self.graph.steer(self.policy, self.policy != NONE, components.inside)
        mixed = ~self.positive & components.having(rows, ~losing_rows(rows) & ~free)
        if not mixed.any():
            return
        for low, high, _, policy in narrowing_gains(Inside(rows, components, mixed), run.aside()):
            if rows.is_exact or ((low > 0) | (high < 0))[mixed].all():
                self.positive, self.even = self.positive | mixed & (low > 0), mixed & (low == 0)
                self.policy = np.where(components.states_of(mixed & (low > 0)), policy, self.policy)
                return
        raise NotCertified

    def _sort_states(self) -> None:
        graph, rows, components = self.graph, self.graph.rows, self.components
        positive = components.states_of(self.positive)
        safe = surely_reaching(graph, components, rows.terminal | positive)
        if not safe.all():
            self.safe_rows = graph.staying(safe, safe[rows.row_state])
        if positive.any():
            towards = graph.search_back(positive, self.safe_rows)
            self.gaining, self.policy = towards.reached, np.where(positive, self.policy, towards.via)
            for state in np.flatnonzero(graph.search_back(positive).reached & ~self.gaining)[:1]:
                raise Undefined(state, self.cycle(state, self.positive), "both-infinities")
        self.losing = ~safe
        if self.even.any():
            bounded = surely_reaching(graph, components, rows.terminal | positive | components.states_of(self.even))
            for state in np.flatnonzero(bounded & ~safe)[:1]:
                raise Undefined(state, self.cycle(state, self.even), "no-limit")
