"""Takes the free loops out of a model, so that no policy of the rest can idle for nothing."""

from __future__ import annotations

import numpy as np

from mdpcli.linalg.arrays import Mask, Numbers, look_up
from mdpcli.model import Rows
from mdpcli.solvers.structure.end_components import EndComponents, collapse, end_components
from mdpcli.solvers.structure.graph import Graph
from mdpcli.solvers.structure.selection import filled
from mdpcli.solvers.structure.zeros import free_rows, losing_rows, rows_worth_zero, without_states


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
