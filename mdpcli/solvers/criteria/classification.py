"""Which total returns are finite, infinite or undefined. The graph decides, except on cycles of mixed signs."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from mdpcli.graph.end_components import EndComponents, surely_reaching
from mdpcli.linalg.arrays import INDEX, NONE, Indices, Mask
from mdpcli.solvers.criteria.components import narrowing_gains, staying_in
from mdpcli.solvers.problem import SparseProblem
from mdpcli.solvers.settings import Cycle, Log, NotCertified, Settings, Undefined


class Classification:
    """Sorts the states of a problem that has no free loops, by the signs of its end components. Raises Undefined."""

    def __init__(self, problem: SparseProblem, components: EndComponents, settings: Settings, log: Log) -> None:
        self.problem, self.graph, self.components = problem, problem.graph, components
        self.gaining = self.losing = np.zeros(problem.size, bool)
        self.safe_rows = np.ones(problem.pairs.row_count, bool)
        self.policy = np.full(problem.size, NONE, INDEX)  # Attains +inf where that is the value.
        self.positive = self.even = np.zeros(len(components.leader), bool)
        if len(components.leader):
            self._sign_components(settings.aside(), log.aside())
            self._sort_states()

    @cached_property
    def finite_rows(self) -> Mask:
        """The rows of finite states that risk no endless loss."""
        return self.safe_rows & ~self.gaining[self.problem.pairs.row_state] if self.gaining.any() else self.safe_rows

    def cycles(self) -> list[Cycle]:
        """A cause of each kind of infinite value that there is."""
        kinds = (1, self.gaining, self.positive), (-1, self.losing, self.losing[self.components.leader])
        return [
            Cycle(sign, states, self._cycle(int(states.argmax()), why)) for sign, states, why in kinds if states.any()
        ]

    def _cycle(self, state: int, chosen: Mask) -> Indices:
        """The states of a chosen component that `state` can reach."""
        moves, label, goal = self.problem.moves, self.components.label, self.components.states_of(chosen)
        search = self.graph.search_back(goal)
        distance = np.full(self.problem.size, NONE)
        distance[search.order] = np.arange(len(search.order))
        while not goal[state]:
            targets = moves.target[moves.entries(search.via[state])]
            state = targets[distance[targets].argmin()]
        return np.flatnonzero(label == label[state])

    def _sign_components(self, settings: Settings, log: Log) -> None:
        problem, pairs, components = self.problem, self.problem.pairs, self.components
        gains, free = problem.gaining_rows() & components.inside, problem.free_rows()
        self.positive = ~components.having(pairs, ~gains & ~free)
        if self.positive.any():
            self.policy = pairs.first_marked(gains & components.states_of(self.positive)[pairs.row_state])
            self.policy = self.graph.steer(self.policy, self.policy != NONE, components.inside)
        mixed = ~self.positive & components.having(pairs, ~problem.losing_rows() & ~free)
        if not mixed.any():
            return
        inside, members = staying_in(problem, components, components.states_of(mixed))
        for low, high, _, policy, _ in narrowing_gains(inside, members, settings, log):
            if problem.is_exact or ((low > 0) | (high < 0))[mixed].all():
                self.positive, self.even = self.positive | mixed & (low > 0), mixed & (low == 0)
                self.policy = np.where(components.states_of(mixed & (low > 0)), policy, self.policy)
                return
        raise NotCertified

    def _sort_states(self) -> None:
        graph, pairs, components = self.graph, self.problem.pairs, self.components
        positive = components.states_of(self.positive)
        safe = surely_reaching(graph, components, pairs.terminal | positive)
        if not safe.all():
            self.safe_rows = graph.staying(safe, safe[pairs.row_state])
        if positive.any():
            towards = graph.search_back(positive, self.safe_rows)
            self.gaining, self.policy = towards.reached, np.where(positive, self.policy, towards.via)
            for state in np.flatnonzero(graph.search_back(positive).reached & ~self.gaining)[:1]:
                raise Undefined(state, self._cycle(state, self.positive), "both-infinities")
        self.losing = ~safe
        if self.even.any():
            bounded = surely_reaching(graph, components, pairs.terminal | positive | components.states_of(self.even))
            for state in np.flatnonzero(bounded & ~safe)[:1]:
                raise Undefined(state, self._cycle(state, self.even), "no-limit")
