"""Builds the model of a map, in doubles or Fractions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdpcli.linalg.arrays import INDEX, NONE, Indices, Mask, Numbers, indices, offsets
from mdpcli.model import Criterion, Listed, Model, Origin, Outcomes, Rows, Start
from mdpcli.model.grid import MOVES, GridCells

TURNS = ("forward", "right", "back", "left")
COMPASS = ("up", "right", "down", "left")  # Clockwise, like TURNS.


class Jump(NamedTuple):
    to: int
    pays: Fraction


@dataclass(frozen=True, eq=False)
class World:
    """Amounts are as written, rewards or costs. The mappings are by the cells' characters."""

    cells: GridCells
    moves: Sequence[str]
    slip: Mapping[str, Fraction]
    step: Fraction
    bump: Fraction
    pays: Mapping[str, Fraction]
    jumps: Mapping[str, Jump]
    is_terminal: Mask
    starts: Indices
    criterion: Criterion
    minimize: bool
    origin: Origin

    def build(self, exact: bool = False) -> Model:
        first_row = offsets(~self.is_terminal * len(self.moves))
        starts = self.starts if len(self.starts) else indices([0])
        return Model(
            self.cells,
            Listed(self.moves),
            np.tile(np.arange(len(self.moves), dtype=INDEX), np.count_nonzero(~self.is_terminal)),
            Rows.from_outcomes(first_row, self._outcomes(exact)),
            self.criterion,
            self.minimize,
            start=Start(starts, _numbers([Fraction(1, len(starts))], exact).repeat(len(starts)), len(self.starts) > 0),
            joint=(lambda: self._outcomes(exact)) if len(self.slip) > 1 else None,
            exact=lambda: self.build(exact=True),
            origin=self.origin,
        )

    def _outcomes(self, exact: bool) -> Outcomes:
        ways = [self._ways(move) for move in self.moves]
        directions = [list(MOVES).index(direction) for way in ways for direction in way]
        target, reward = (table.take(directions, axis=1).ravel() for table in self._landings(exact))
        acting = len(target) // len(directions)
        chances = _numbers([chance for way in ways for chance in way.values()], exact)
        return Outcomes(
            offsets(np.tile(indices(list(map(len, ways))), acting)), target, np.tile(chances, acting), reward
        )

    def _ways(self, move: str) -> dict[str, Fraction]:
        """The directions that a move can really take."""
        if move not in COMPASS:
            return {move: Fraction(1)}
        return {COMPASS[(COMPASS.index(move) + TURNS.index(turn)) % 4]: chance for turn, chance in self.slip.items()}

    def _landings(self, exact: bool) -> tuple[Indices, Numbers]:
        """For each state that acts and each of MOVES, where a step that way ends and what it pays."""
        symbols, acting = self.cells.symbols.ravel()[self.cells.state_cell], indices(np.flatnonzero(~self.is_terminal))

        def paid(amount: Fraction) -> Numbers:
            return _numbers([-amount if self.minimize else amount], exact)

        on_entering = paid(self.step).repeat(len(symbols))
        for symbol, amount in self.pays.items():
            on_entering[symbols == symbol] = paid(self.step + amount)
        fenced = np.pad(self.cells.state_at, 1, constant_values=NONE)
        rows, columns = self.cells.coordinates(acting)
        neighbour = np.column_stack([fenced[rows + 1 + down, columns + 1 + right] for down, right in MOVES.values()])
        target = np.where(neighbour == NONE, acting[:, None], neighbour)
        reward = np.where(neighbour == NONE, paid(self.step + self.bump), on_entering[target])
        for symbol, jump in self.jumps.items():
            jumping = symbols[acting] == symbol
            target[jumping], reward[jumping] = jump.to, paid(jump.pays)
        return target, reward


def _numbers(values: Sequence[Fraction], exact: bool) -> Numbers:
    return np.array(values, object if exact else float)
