"""States that are combinations of the values of variables."""

from __future__ import annotations

import re
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from mdpcli.linalg.arrays import INDEX, NONE, Indices, indices
from mdpcli.model.names import Listed, Names


class Variable(NamedTuple):
    name: str
    values: range | tuple[str, ...]

    def find(self, text: str) -> int | None:
        """The position of a value, as it is written in a state's name."""
        if isinstance(self.values, tuple):
            return self.values.index(text) if text in self.values else None
        if re.fullmatch(r"-?[0-9]{1,19}", text) and int(text) in self.values:
            return self.values.index(int(text))
        return None


class Assignments(Names):
    """`a=10,b=3`. A cell is a flat position in the box of all combinations, the last variable fastest."""

    def __init__(self, variables: tuple[Variable, ...], state_cell: Indices | None = None) -> None:
        self.variables = variables
        self.shape = tuple(len(variable.values) for variable in variables)
        self.state_cell = state_cell  # Ascending. None when every cell is a state.

    def __len__(self) -> int:
        return prod(self.shape) if self.state_cell is None else len(self.state_cell)

    @cached_property
    def state_at(self) -> Indices:
        """The box, with the state of each cell, or NONE."""
        return cell_states(self.shape, self.state_cell).reshape(self.shape)

    def coordinates(self, states: Indices) -> tuple[Indices, ...]:
        """For each variable, the position of its value in each of these states."""
        return np.unravel_index(states if self.state_cell is None else self.state_cell[states], self.shape)

    def take(self, positions: Indices) -> list[str]:
        if not len(positions):
            return []
        columns = []
        for (name, values), places in zip(self.variables, self.coordinates(positions), strict=True):
            used, place = np.unique(places, return_inverse=True)
            columns.append(np.array([f"{name}={values[at]}" for at in used.tolist()], object)[place].tolist())
        return list(map(",".join, zip(*columns, strict=True)))

    def fixed_by(self, pattern: str) -> dict[int, int] | None:
        """The position that `x=0,y=3` gives to each axis that it names; None if it is no such pattern."""
        axes = {variable.name: axis for axis, variable in enumerate(self.variables)}
        fixed: dict[int, int] = {}
        for part in pattern.split(","):
            name, _, text = part.partition("=")
            axis = axes.get(name.strip())
            if axis is None or axis in fixed or (position := self.variables[axis].find(text.strip())) is None:
                return None
            fixed[axis] = position
        return fixed

    def find(self, name: str) -> int | None:
        fixed = self.fixed_by(name)
        if fixed is None or len(fixed) < len(self.shape):
            return None
        cell = 0
        for axis, size in enumerate(self.shape):
            cell = cell * size + fixed[axis]
        state = cell if self.state_cell is None else int(self.state_at.flat[cell])
        return None if state == NONE else state

    def select(self, pattern: str) -> Indices:
        """The slice in which the named variables have the given values."""
        fixed = self.fixed_by(pattern)
        if fixed is None or len(fixed) == len(self.shape):
            return super().select(pattern)
        states = self.state_at[tuple(fixed.get(axis, slice(None)) for axis in range(len(self.shape)))].ravel()
        return indices(states[states != NONE])


class Calls(Listed):
    """Actions such as `move(n=3,to=b)`, which are also found when written with spaces."""

    def find(self, name: str) -> int | None:
        position = super().find(name)
        return super().find(re.sub(r" *([(,=)]) *", r"\1", name)) if position is None else position


def cell_states(shape: tuple[int, ...], state_cell: Indices | None) -> Indices:
    """The state of each cell of a box, or NONE."""
    if state_cell is None:
        return np.arange(prod(shape), dtype=INDEX)
    states = np.full(prod(shape), NONE, INDEX)
    states[state_cell] = np.arange(len(state_cell))
    return states


def project(shape: tuple[int, ...], axes: tuple[int, ...], cells: Indices) -> Indices:
    """Each cell's position among the combinations of the variables on `axes`."""
    combinations = np.zeros(np.shape(cells), np.intp)
    for axis in axes:
        combinations = combinations * shape[axis] + cells // prod(shape[axis + 1 :]) % shape[axis]
    return combinations


def embed(shape: tuple[int, ...], axes: tuple[int, ...], combinations: Indices) -> Indices:
    """The cell of each combination of the variables on `axes`, with all others at their first value."""
    cells = np.zeros(np.shape(combinations), np.intp)
    for axis in reversed(axes):
        combinations, position = np.divmod(combinations, shape[axis])
        cells += position.astype(np.intp) * prod(shape[axis + 1 :])
    return cells
