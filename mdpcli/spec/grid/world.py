"""Works out the numbers of a map, in doubles or Fractions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpcli.linalg.arrays import INDEX, NONE, Indices, Mask, Numbers, indices, offsets
from mdpcli.linalg.matrix import Sparse
from mdpcli.model import Outcomes, Pairs, Quantities, SparseDynamics, Start
from mdpcli.model.grid import MOVES, GridCells

TURNS = ("forward", "right", "back", "left")
COMPASS = ("up", "right", "down", "left")  # Clockwise, like TURNS.


class Jump(NamedTuple):
    to: int
    pays: Fraction


@dataclass(frozen=True, eq=False)
class World:
    """The mappings are by the cells' characters."""

    cells: GridCells
    moves: Sequence[str]
    slip: Mapping[str, Fraction]
    step: Fraction
    bump: Fraction
    pays: Mapping[str, Fraction]
    jumps: Mapping[str, Jump]
    is_terminal: Mask
    starts: Indices

    def quantities(self, exact: bool) -> Quantities:
        row_action = np.tile(np.arange(len(self.moves), dtype=INDEX), np.count_nonzero(~self.is_terminal))
        pairs = Pairs(offsets(~self.is_terminal * len(self.moves)), row_action)
        count = len(self.starts)
        start = Start(self.starts, np.full(count, Fraction(1, count)), explicit=True) if count else Start()
        return Quantities(SparseDynamics.from_outcomes(pairs, partial(self._outcomes, exact)), start)

    def _outcomes(self, exact: bool) -> Outcomes:
        ways = [self._ways(move) for move in self.moves]
        directions = [list(MOVES).index(direction) for way in ways for direction in way]
        target, reward = (table.take(directions, axis=1).ravel() for table in self._landings(exact))
        acting = len(target) // len(directions)
        chances = _numbers([chance for way in ways for chance in way.values()], exact)
        return Outcomes(
            Sparse(offsets(np.tile(indices(list(map(len, ways))), acting)), target, np.tile(chances, acting)), reward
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
            return _numbers([amount], exact)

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
