"""The communicating classes of a Markov chain, and their periods."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array

from mdpcli.linalg.arrays import Indices, Mask, offsets, owners
from mdpcli.model import SparseDynamics


class Classes:
    """Classes are numbered in the order of their first states. A period is 0 for a state that never returns."""

    def __init__(self, of_state: Indices, closed: Mask, periods: Indices) -> None:
        self.of_state, self.closed, self.periods = of_state, closed, periods
        self.first = offsets(np.bincount(of_state))
        self.members = np.argsort(of_state, kind="stable")
        self.leaders = self.members[self.first[:-1]]

    def __len__(self) -> int:
        return len(self.closed)

    def states(self, number: int) -> Indices:
        return self.members[self.first[number] : self.first[number + 1]]

    def of_first(self, count: int, pace: int) -> Classes:
        """The classes of the first states alone, when a step between two of these is `pace` moves."""
        kept = np.count_nonzero(self.leaders < count)
        # Rounded up for terminals, whose loop is one move.
        return Classes(self.of_state[:count], self.closed[:kept], -(-self.periods[:kept] // pace))


class Graph:
    """A chain's moves. A terminal state counts as looping to itself."""

    def __init__(self, rows: SparseDynamics) -> None:
        terminals = np.flatnonzero(rows.pairs.terminal)
        self._source = np.append(rows.pairs.row_state[owners(rows.moves.first)], terminals)
        self._target = np.append(rows.moves.target, terminals)
        self._size = rows.pairs.state_count

    def classes(self) -> Classes:
        _, labels = csgraph.connected_components(self._graph, connection="strong")
        firsts = np.unique(labels, return_index=True)[1]
        leaders = np.sort(firsts)
        of_state = np.searchsorted(leaders, firsts)[labels]
        within = of_state[self._source] == of_state[self._target]
        closed = np.bincount(of_state[self._source[~within]], minlength=len(leaders)) == 0
        # Every cycle's length is a sum of its moves' departures from the levels.
        source, target = self._source[within], self._target[within]
        level = _distances(self._graph_of(source, target), leaders).astype(np.int64)
        periods = np.zeros(len(leaders), np.int64)
        np.gcd.at(periods, of_state[source], level[source] + 1 - level[target])
        return Classes(of_state, closed, periods)

    def reached_from(self, states: Indices) -> Mask:
        return np.isfinite(_distances(self._graph, states))

    def leading_to(self, states: Indices) -> Mask:
        return np.isfinite(_distances(self._graph.T, states))

    @cached_property
    def _graph(self) -> Any:
        return self._graph_of(self._source, self._target)

    def _graph_of(self, source: Indices, target: Indices) -> Any:
        ends = source.astype(np.int32), target.astype(np.int32)
        return csr_array((np.ones(len(source)), ends), shape=(self._size,) * 2)


def _distances(graph: Any, sources: Indices) -> np.ndarray:
    if not len(sources):
        return np.full(graph.shape[0], np.inf)
    return csgraph.dijkstra(graph, indices=sources, unweighted=True, min_only=True)
