"""The states of a map: one for each cell that is no wall, row by row."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from mdpcli.linalg.arrays import INDEX, NONE, Indices, indices
from mdpcli.model.names import Names

WALL, PLAIN = "#", "."
MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1), "stay": (0, 0)}
ARROWS = {"up": "^", "right": ">", "down": "v", "left": "<", "stay": "o"}


class GridCells(Names):
    """`r1c1`, `r1c2`, ... or, if numbered, `s1`, `s2`, ... The model's actions are keys of MOVES."""

    def __init__(self, symbols: np.ndarray[Any, Any], numbered: bool = False) -> None:
        self.symbols = symbols  # The map: a character for each row and column.
        self.numbered = numbered
        self.state_cell = indices(np.flatnonzero(symbols != WALL))
        self.state_at = np.full(symbols.shape, NONE, INDEX)  # NONE at walls.
        self.state_at.ravel()[self.state_cell] = np.arange(len(self.state_cell))

    @property
    def shape(self) -> tuple[int, int]:
        return self.symbols.shape

    def __len__(self) -> int:
        return len(self.state_cell)

    def coordinates(self, states: Indices | slice = slice(None)) -> tuple[Indices, Indices]:
        """The row and the column of each state, from 0."""
        return np.divmod(self.state_cell[states].astype(np.intp), self.shape[1])

    def take(self, positions: Indices) -> list[str]:
        if self.numbered:
            return [f"s{position + 1}" for position in positions.tolist()]
        rows, columns = self.coordinates(positions)
        return [f"r{row}c{column}" for row, column in zip((rows + 1).tolist(), (columns + 1).tolist(), strict=True)]

    def find(self, name: str) -> int | None:
        if self.numbered:
            match = re.fullmatch(r"s([1-9][0-9]{0,9})", name)
            return int(match[1]) - 1 if match and int(match[1]) <= len(self) else None
        match = re.fullmatch(r"r([1-9][0-9]{0,9})c([1-9][0-9]{0,9})", name)
        if not match or int(match[1]) > self.shape[0] or int(match[2]) > self.shape[1]:
            return None
        state = int(self.state_at[int(match[1]) - 1, int(match[2]) - 1])
        return None if state == NONE else state
