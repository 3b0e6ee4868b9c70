"""Signs that hold in the model as written, whatever rounding did."""

import numpy as np

from mdpcli.model import Rows
from mdpcli.model.arrays import Mask, Numbers, mask_of
from mdpcli.solvers.graph import Graph


def free_rows(rows: Rows) -> Mask:
    """The rows that never pay. A fair bet is not one: repeated for ever, its sum has no limit."""
    return (rows.reward if rows.reward_size is None else rows.reward_size) == 0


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
    may_gain = graph.search_back(mask_of(state[~free & ~losing_rows(rows)], size)).reached
    free &= ~may_gain[state]
    if not free.any():
        return free
    ways = np.bincount(state[free], minlength=size)
    must_pay = graph.spread((ways == 0) & ~rows.terminal, ways, free).reached
    return graph.staying(must_pay, free & ~must_pay[state])


def _doubt(rows: Rows) -> Numbers | int:
    return 0 if rows.is_exact or rows.reward_size is None else rows.rounding * rows.reward_size
