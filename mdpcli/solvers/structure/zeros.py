"""Signs that hold in the model as written, whatever rounding did."""

import numpy as np

from mdpcli.linalg.arrays import Indices, Mask, Numbers, mask_of, offsets
from mdpcli.model import Rows
from mdpcli.solvers.structure.graph import Graph


def free_rows(rows: Rows) -> Mask:
    """The rows that never pay. A fair bet is not one: repeated for ever, its sum has no limit."""
    return rows.signed_size_of_reward == 0


def losing_rows(rows: Rows) -> Mask:
    return rows.reward < -_doubt(rows)


def gaining_rows(rows: Rows) -> Mask:
    return rows.reward > _doubt(rows)


def rows_worth_zero(graph: Graph) -> Mask:
    """The rows that can pay nothing for ever, in the states from which no gain can be reached."""
    rows = graph.rows
    free = free_rows(rows)
    if not free.any():
        return free
    size, state = rows.state_count, rows.row_state
    losing = losing_rows(rows)
    if (hopeful := ~free & ~losing).any():
        free &= ~graph.search_back(mask_of(state[hopeful], size)).reached.take(state)
    if not (free.any() and losing.any()):
        return free
    ways = np.diff(offsets(free).take(rows.first_row))
    must_pay = graph.spread((ways == 0) & ~rows.terminal, ways, free).reached
    return graph.staying(must_pay, free & ~must_pay.take(state))


def without_states(graph: Graph, marked: Mask) -> tuple[Graph, Indices]:
    """The graph in which every state with a marked row is terminal, and the originals of its rows."""
    state = graph.rows.row_state
    return graph.keeping(~mask_of(state[marked], graph.rows.state_count).take(state) if marked.any() else ~marked)


def _doubt(rows: Rows) -> Numbers | int:
    return 0 if rows.is_exact or rows.reward_size is None else rows.rounding * rows.reward_size
