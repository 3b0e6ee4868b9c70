"""A small matrix, multiplied with the middle axis of a three-dimensional array in whichever way is quickest."""

from __future__ import annotations

from functools import cached_property
from math import ceil
from typing import Any

import numpy as np

from mdpcli.linalg.arrays import Numbers, owners
from mdpcli.linalg.matrix import Sparse

STRIP = 40  # Rows, at most. Stock and queues change by a little, so a strip of their matrix spans few columns.
DENSE_SPEEDUP = 24  # How many dense multiplications cost as much as a sparse one, given many columns.
CALL_WORK = 3_000  # And how many sparse ones as much as starting a dense product.
SCIPY_WORK = 50_000  # Products smaller than this do not repay importing SciPy.


class AxisProduct:
    """Products with square `rows`, which repeat no target."""

    def __init__(self, rows: Sparse) -> None:
        self.rows = rows

    def times(self, values: Numbers) -> Numbers:
        rows, method = self.rows, self._method(values)
        if method == "sparse":
            return _by_columns(self._sparse, values)
        if method == "plain":
            return np.add.reduceat(values[:, rows.target] * rows.probability[:, None], rows.first[:-1], axis=1)
        if values.shape[0] > 1 and 1 < values.shape[2] < 8:  # Would be very many tiny products.
            columns = values.swapaxes(0, 1)
            return self.times(columns.reshape(1, rows.row_count, -1)).reshape(columns.shape).swapaxes(0, 1)
        result = np.empty(values.shape)
        for (own, reached), strip in zip(self._extents, self._strips, strict=True):
            _dense_product(strip, values[:, reached], out=result[:, own])
        return result

    def forward(self, values: Numbers) -> Numbers:
        """The product with the transposed matrix."""
        rows, method, result = self.rows, self._method(values), np.zeros(values.shape)
        if method == "sparse":
            return _by_columns(self._sparse.T, values)
        if method == "plain":
            leaving = values.swapaxes(0, 1)[owners(rows.first)] * rows.probability[:, None, None]
            np.add.at(result.swapaxes(0, 1), rows.target, leaving)
            return result
        for (own, reached), strip in zip(self._extents, self._strips, strict=True):
            result[:, reached] += _dense_product(strip.T, values[:, own], np.empty_like(result[:, reached]))
        return result

    def work(self, columns: int) -> float:
        """What a product costs, in sparse multiplications."""
        dense_work = self._area * columns / min(columns + 2, DENSE_SPEEDUP) + CALL_WORK * (len(self._extents) - 1)
        return min(dense_work, len(self.rows.target) * columns)

    def _method(self, values: Numbers) -> str:
        if self.rows.is_exact:
            return "plain"
        columns = values.size // self.rows.row_count
        work = len(self.rows.target) * columns
        return "dense" if self.work(columns) < work else "plain" if work < SCIPY_WORK else "sparse"

    @cached_property
    def _extents(self) -> list[tuple[slice, slice]]:
        """The rows and the columns of each strip; a single strip if cutting would save little."""
        count, target = self.rows.row_count, self.rows.target
        height = ceil(count / ceil(count / STRIP))  # Equal strips, as a sliver costs almost a whole one.
        starts = self.rows.first[:-1:height]
        lows, highs = np.minimum.reduceat(target, starts), np.maximum.reduceat(target, starts) + 1
        if (highs - lows).mean() > 0.8 * count:
            return [(slice(0, count), slice(0, count))]
        edges = zip(range(0, count, height), lows.tolist(), highs.tolist(), strict=True)
        return [(slice(top, min(top + height, count)), slice(low, high)) for top, low, high in edges]

    @cached_property
    def _area(self) -> int:
        return sum((own.stop - own.start) * (reached.stop - reached.start) for own, reached in self._extents)

    @cached_property
    def _strips(self) -> list[Numbers]:
        rows, strips = self.rows, []
        for own, reached in self._extents:
            first = rows.first[own.start : own.stop + 1]
            entries = slice(first[0], first[-1])
            strips.append(np.zeros((own.stop - own.start, reached.stop - reached.start)))
            strips[-1][owners(first), rows.target[entries] - reached.start] = rows.probability[entries]
        return strips

    @cached_property
    def _sparse(self) -> Any:
        from scipy.sparse import csr_array

        rows = self.rows
        layout = rows.target.view(np.int32), rows.first.view(np.int32)
        return csr_array((rows.probability, *layout), shape=(rows.row_count,) * 2)


def _dense_product(matrix: Numbers, values: Numbers, out: Numbers) -> Numbers:
    if values.shape[2] == 1:
        np.matmul(values[:, :, 0], matrix.T, out=out[:, :, 0])
        return out
    return np.matmul(matrix, values, out=out)


def _by_columns(matrix: Any, values: Numbers) -> Numbers:
    columns = values.swapaxes(0, 1)
    return (matrix @ columns.reshape(len(columns), -1)).reshape(columns.shape).swapaxes(0, 1)
