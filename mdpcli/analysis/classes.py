"""The communicating classes of a Markov chain, and their periods."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array

from mdpcli.model import Rows
from mdpcli.model.arrays import Indices, Mask, offsets, owners


class Classes:
    """Classes are numbered in the order of their first states. A terminal state counts as looping to itself."""

    def __init__(self, rows: Rows) -> None:
        terminals = np.flatnonzero(rows.terminal)
        self._source = np.append(rows.row_state[owners(rows.first_entry)], terminals)
        self._target = np.append(rows.target, terminals)
        self._size = rows.state_count
        _, labels = csgraph.connected_components(self._graph, connection="strong")
        firsts = np.unique(labels, return_index=True)[1]
        self.leaders = np.sort(firsts)
        self.of_state: Indices = np.searchsorted(self.leaders, firsts)[labels]
        self._within = self.of_state[self._source] == self.of_state[self._target]
        self.closed: Mask = np.bincount(self.of_state[self._source[~self._within]], minlength=len(self)) == 0
        self.first = offsets(np.bincount(self.of_state))
        self.members = np.argsort(self.of_state, kind="stable")

    def __len__(self) -> int:
        return len(self.leaders)

    def states(self, number: int) -> Indices:
        return self.members[self.first[number] : self.first[number + 1]]

    @cached_property
    def periods(self) -> Indices:
        """0 for a state that never returns. Every cycle's length is a sum of its moves' departures from the levels."""
        source, target = self._source[self._within], self._target[self._within]
        level = _distances(self._graph_of(source, target), self.leaders).astype(np.int64)
        periods = np.zeros(len(self), np.int64)
        np.gcd.at(periods, self.of_state[source], level[source] + 1 - level[target])
        return periods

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
