"""Which total returns are finite, infinite or undefined. The graph decides, except on cycles of mixed signs."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from mdpcli.linalg.arrays import INDEX, NONE, Indices, Mask
from mdpcli.solvers.methods.relative import Inside
from mdpcli.solvers.proofs.gains import narrowing_gains
from mdpcli.solvers.run import NotCertified, Run, Undefined
from mdpcli.solvers.structure.end_components import surely_reaching
from mdpcli.solvers.structure.reduction import Reduction
from mdpcli.solvers.structure.selection import first_marked
from mdpcli.solvers.structure.zeros import free_rows, gaining_rows, losing_rows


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
