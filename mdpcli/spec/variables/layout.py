"""Spreads the actions' small tables over all states, and a stage's over all its combinations."""

from collections.abc import Sequence
from math import prod

import numpy as np

from mdpcli.lang.arithmetic import UNIT, ZERO
from mdpcli.lang.program import Space
from mdpcli.linalg.arrays import INDEX, Indices, indices, members, offsets, owners
from mdpcli.linalg.matrix import Sparse, stacked
from mdpcli.model import Names, Outcomes, Pairs, SparseDynamics
from mdpcli.model.dynamics.stages import Stage
from mdpcli.model.outcomes import joined
from mdpcli.model.variables import Calls, embed
from mdpcli.spec.variables.tabulation import Table


def size(space: Space, tables: Sequence[Table]) -> int:
    """The number of entries that `lay_out` would make."""
    each = (
        np.diff(t.rows.moves.first[t.rows.pairs.first_row]) @ space.count(t.axes, space.is_acting).ravel()
        for t in tables
    )
    return int(sum(each))


def lay_out(space: Space, tables: Sequence[Table], is_chain: bool) -> tuple[SparseDynamics, Names | None]:
    """Rows whose targets are cells, and the names of their actions."""
    first_row, source = _sources(space, tables)
    cells, parts = space.states.state_cell, [table.rows for table in tables]
    row_cell = owners(first_row) if cells is None else np.repeat(cells, np.diff(first_row))

    def spread(own: Sequence[Sparse]) -> tuple[Sparse, Indices]:
        """The moves of all rows, and where each entry came from."""
        local = stacked([moves._replace(target=_shifts(space, t, moves)) for t, moves in zip(tables, own, strict=True)])
        if len(local.target) == local.row_count:
            first, entry, start = np.arange(len(source) + 1, dtype=INDEX), source, row_cell
        else:
            first, entry = members(local.first, source)
            start = np.repeat(row_cell, np.diff(first))
        moves = local.at(first, entry)
        np.add(moves.target, start, out=moves.target)
        return moves, entry

    def joint() -> Outcomes:
        moves, entry = spread([part.all_outcomes.moves for part in parts])
        return Outcomes(moves, np.concatenate([part.all_outcomes.reward for part in parts])[entry])

    reward, sizes = np.concatenate([part.reward for part in parts]), np.concatenate([p.reward_size for p in parts])
    first_action = offsets([len(table.actions) for table in tables])
    actions = np.concatenate([part.pairs.row_action + first for part, first in zip(parts, first_action, strict=False)])
    rows = SparseDynamics(
        Pairs(first_row, actions[source]),
        spread([part.moves for part in parts])[0],
        reward[source],
        None if (sizes == np.abs(reward)).all() else sizes[source],
        max(part.rounding for part in parts),
        joint if any(part.joint for part in parts) else None,
    )
    return rows, None if is_chain else Calls(name for table in tables for name in table.actions)


def as_stage(table: Table) -> Stage:
    """Combinations that play never brings here stay where they are."""
    rows, pairs = table.rows, table.rows.pairs
    if not pairs.terminal.any():
        return Stage(table.axes, rows)
    idle = indices(np.flatnonzero(pairs.terminal))
    order = indices(np.argsort(np.append(pairs.row_state, idle)))
    one, zero = (np.repeat(number.real(rows.moves.is_exact), len(idle)) for number in (UNIT, ZERO))
    staying = Outcomes(Sparse(np.arange(len(idle) + 1), idle, one), zero)
    reward, size = (np.append(own, zero)[order] for own in (rows.reward, rows.reward_size))
    moves, whole = stacked([rows.moves, staying.moves]).take(order), Pairs(np.arange(len(order) + 1, dtype=INDEX))
    joint = rows.joint and (lambda: joined([rows.all_outcomes, staying]).take(order))
    return Stage(table.axes, SparseDynamics(whole, moves, reward, size, rows.rounding, joint))


def _sources(space: Space, tables: Sequence[Table]) -> tuple[Indices, Indices]:
    """Each state's first row, and for each row its position among those of all the tables."""
    counts = [space.along(table.axes, np.diff(table.rows.pairs.first_row)) * space.is_acting for table in tables]
    before = offsets([table.rows.pairs.row_count for table in tables])
    firsts = [space.along(table.axes, table.rows.pairs.first_row[:-1] + before[at]) for at, table in enumerate(tables)]
    first_row = offsets(space.by_state(sum(counts[1:], counts[0])))

    def by_cell_and_table(boxes: list[Indices]) -> Indices:
        return np.stack(list(map(space.full, boxes)), axis=-1).ravel()

    first = by_cell_and_table(firsts)
    if max(count.max() for count in counts) <= 1:
        return first_row, first[by_cell_and_table([count > 0 for count in counts])].astype(np.intp)
    count = by_cell_and_table(counts)
    # Unsigned differences may wrap, and wrap back in the sum.
    return first_row, np.repeat(first - offsets(count)[:-1], count) + np.arange(first_row[-1], dtype=INDEX)


def _shifts(space: Space, table: Table, moves: Sparse) -> Indices:
    """How far each outcome moves the cell. A step back wraps around, and wraps back when it is added."""
    cells = embed(space.shape, table.axes, np.arange(prod(space.shape[axis] for axis in table.axes)))
    own = np.repeat(indices(cells), np.diff(moves.first[table.rows.pairs.first_row]))
    return indices(cells)[moves.target] - own
