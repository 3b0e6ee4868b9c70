"""Smaller sets of rows cut from larger ones."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdpcli.kernels import rows as kernels
from mdpcli.linalg.arrays import INDEX, Indices, Mask, Numbers, indices, offsets
from mdpcli.model import Rows


class Packed(NamedTuple):
    """Rows laid end to end, without their grouping by state."""

    first_entry: Indices
    target: Indices
    probability: Numbers
    reward: Numbers


def filled(rows: Rows, size: int, number: int = 0) -> Numbers:
    """An array of the same kind of number as `rows`."""
    if rows.is_exact:
        return np.full(size, Fraction(number))
    return np.full(size, float(number)) if number else np.zeros(size)


def pack(rows: Rows, picked: Indices) -> Packed:
    """Copies of the picked rows. NONE picks an empty row that pays nothing."""
    count = len(picked)
    first = np.empty(count + 1, INDEX)
    kernels.measure_rows(rows.first_entry, picked, first, work=count)
    size, kind = int(first[-1]), rows.probability.dtype
    packed = Packed(first, np.empty(size, INDEX), np.empty(size, kind), filled(rows, count))
    source = rows.first_entry, rows.target, rows.probability, rows.reward
    kernels.copy_rows.over(count, *source, picked, *packed, work=size + count)
    return packed


def regroup(rows: Rows, picked: Indices, first_row: Indices) -> Rows:
    """The picked rows, given to states by `first_row`."""
    size = None if rows.reward_size is None else rows.reward_size.take(picked)
    return Rows(first_row, *pack(rows, picked), reward_size=size, rounding=rows.rounding)


def keep(rows: Rows, marked: Mask) -> tuple[Rows, Indices]:
    """The marked rows, and their numbers in `rows`. A state that is left with none becomes terminal."""
    if marked.all():
        return rows, np.arange(rows.row_count, dtype=INDEX)
    picked = indices(np.flatnonzero(marked))
    return regroup(rows, picked, offsets(marked).take(rows.first_row)), picked


def first_marked(rows: Rows, marked: Mask) -> Indices:
    """The policy that takes each state's first marked row."""
    policy = np.empty(rows.state_count, INDEX)
    kernels.first_marked(rows.first_row, marked, policy, work=rows.row_count + len(policy))
    return policy
