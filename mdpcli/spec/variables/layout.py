"""Spreads the actions' small tables over all states."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from mdpcli.linalg.arrays import INDEX, Indices, indices, members, offsets, owners
from mdpcli.model import Outcomes, Rows
from mdpcli.model.outcomes import joined
from mdpcli.model.variables import embed
from mdpcli.spec.variables.space import Space
from mdpcli.spec.variables.tables import Table


class Layout(NamedTuple):
    """The targets of its rows are cells."""

    rows: Rows
    row_action: Indices
    joint: Callable[[], Outcomes]


def size(space: Space, tables: Sequence[Table]) -> int:
    """The number of entries that `lay_out` would make."""
    each = (np.diff(t.rows.first_entry[t.rows.first_row]) @ space.count(t.axes, space.is_acting) for t in tables)
    return int(sum(each))


def lay_out(space: Space, tables: Sequence[Table]) -> Layout:
    first_row, source = _sources(space, tables)
    cells = space.states.state_cell
    row_cell = owners(first_row) if cells is None else np.repeat(cells, np.diff(first_row))

    def spread(parts: Sequence[Outcomes]) -> tuple[Outcomes, Indices]:
        """Outcomes for all rows, less their rewards, and where each came from."""
        pairs = zip(tables, parts, strict=True)
        local = joined([part._replace(target=_shifts(space, table, part)) for table, part in pairs])
        if len(local.target) == len(local.first) - 1:
            first, entry, start = np.arange(len(source) + 1, dtype=INDEX), source, row_cell
        else:
            first, entry = members(local.first, source)
            start = np.repeat(row_cell, np.diff(first))
        target = local.target[entry]
        target += start
        return Outcomes(first, target, local.probability[entry], local.reward), entry

    def joint() -> Outcomes:
        outcomes, entry = spread([table.joint() for table in tables])
        return outcomes._replace(reward=outcomes.reward[entry])

    locals_ = [table.rows for table in tables]
    moves, _ = spread([Outcomes(rows.first_entry, rows.target, rows.probability, rows.reward) for rows in locals_])
    sizes = np.concatenate([rows.size_of_reward for rows in locals_])
    reward_size = None if (sizes == np.abs(moves.reward)).all() else sizes[source]
    rows = Rows(first_row, *moves[:3], moves.reward[source], reward_size, max(rows.rounding for rows in locals_))
    first_action = offsets([len(table.actions) for table in tables])
    actions = np.concatenate([table.row_action + first for table, first in zip(tables, first_action, strict=False)])
    return Layout(rows, actions[source], joint)


def _sources(space: Space, tables: Sequence[Table]) -> tuple[Indices, Indices]:
    """Each state's first row, and for each row its position among those of all the tables."""
    counts = [space.along(table.axes, np.diff(table.rows.first_row)) * space.is_acting for table in tables]
    before = offsets([table.rows.row_count for table in tables])
    firsts = [space.along(table.axes, table.rows.first_row[:-1] + before[at]) for at, table in enumerate(tables)]
    first_row = offsets(space.by_state(sum(counts[1:], counts[0])))

    def by_cell_and_table(boxes: list[Indices]) -> Indices:
        return np.stack(list(map(space.full, boxes)), axis=-1).ravel()

    first = by_cell_and_table(firsts)
    if max(count.max() for count in counts) <= 1:
        return first_row, first[by_cell_and_table([count > 0 for count in counts])].astype(np.intp)
    count = by_cell_and_table(counts)
    # Unsigned differences may wrap, and wrap back in the sum.
    return first_row, np.repeat(first - offsets(count)[:-1], count) + np.arange(first_row[-1], dtype=INDEX)


def _shifts(space: Space, table: Table, outcomes: Outcomes) -> Indices:
    """How far each outcome moves the cell. A step back wraps around, and wraps back when it is added."""
    cells = embed(space.shape, table.axes, np.arange(prod(space.shape[axis] for axis in table.axes)))
    own = np.repeat(indices(cells), np.diff(outcomes.first[table.rows.first_row]))
    return indices(cells)[outcomes.target] - own
