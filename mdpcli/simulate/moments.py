"""Carries a mean and a variance back through a step, one draw at a time, by the law of total variance.

Only differences from a mean are squared, so nothing cancels, and stages are never multiplied out. Rounding acts as a
small change to each reward. By Minkowski's inequality, n such changes move a mean or a standard deviation by at most
the root of n times the sum of their mean squares, which is carried along as the doubt.
"""

from typing import NamedTuple

import numpy as np

from mdpcli.linalg.arrays import NONE, TINY, Indices, Numbers, indices, look_up, owners
from mdpcli.linalg.matrix import Sparse, row_rounding
from mdpcli.model import Dynamics
from mdpcli.runtime.jit import kernel


class Moments(NamedTuple):
    """Of what is still to be paid, from each state or cell."""

    mean: Numbers
    variance: Numbers
    doubt: Numbers


class StepMoments:
    """Amounts are in units of `scale`, or their squares could leave the range of doubles."""

    def __init__(self, dynamics: Dynamics, largest_value: float) -> None:
        moves, reward, later, self.cell_state = dynamics.draws()
        cells = np.arange(dynamics.pairs.state_count if self.cell_state is None else len(self.cell_state))
        draws = [(moves, reward), *(stage.outcomes for stage in later)]
        largest = max(largest_value, *(np.abs(reward).max(initial=0) for _, reward in draws))
        self.scale = float(np.ldexp(1.0, np.frexp(largest)[1] - 1))
        self.draws = [(moves, reward / self.scale) for moves, reward in draws]
        self.rounding = 4 * (dynamics.rounding + row_rounding(max(moves.longest_row() for moves, _ in draws)))
        self.stage_rows = []
        for _, strides, sizes in later:
            rows = np.zeros_like(cells)
            for stride, size in zip(strides, sizes, strict=True):
                rows = rows * size + cells // stride % size
            self.stage_rows.append(indices(rows))

    def far_share(self) -> float:
        """How much of a draw's largest mean square may come from outcomes that add next to nothing to a mean."""
        shares = [0.0]
        for moves, reward in self.draws:
            if len(reward) > moves.row_count:
                row, paid = owners(moves.first), moves.probability * np.abs(reward)
                squares, is_far = paid * np.abs(reward), paid < 1e-12 * np.bincount(row, paid)[row]
                shares.append(np.bincount(row, squares * is_far).max() / (np.bincount(row, squares).max() + TINY))
        return float(max(shares))

    def before(self, rows: Indices, after: Moments, gamma: float) -> Moments:
        """From each state, which takes its one of `rows` and then gets `after`, discounted."""
        after = Moments(gamma * after.mean, gamma**2 * after.variance, gamma**2 * after.doubt)
        if self.cell_state is not None:
            after = Moments(*(look_up(column, self.cell_state, 0) for column in after))
        for position, taken in reversed(list(enumerate([rows, *self.stage_rows]))):
            moves, reward = self.draws[position]
            after = draw_back(taken, moves, reward, after, self.rounding, shifts=position > 0)
        return after


def draw_back(rows: Indices, moves: Sparse, reward: Numbers, after: Moments, rounding: float, shifts: bool) -> Moments:
    """The moments before one draw. With `shifts`, a target is counted from the cell that draws it."""
    before, work = Moments(*np.empty((3, len(rows)))), 4 * len(rows) * len(moves.target) // max(moves.row_count, 1)
    _draw_back.over(len(rows), rows, moves, reward, after, rounding, int(shifts), before, work=work)
    return before


@kernel
def _draw_back(
    begin: int,
    end: int,
    rows: Indices,
    moves: Sparse,
    reward: Numbers,
    after: Moments,
    rounding: float,
    shifts: int,
    before: Moments,
) -> None:
    first, target, probability = moves
    by_entry = len(reward) == len(target)
    for cell in range(begin, end):
        row, mean, variance, doubt = rows[cell], 0.0, 0.0, 0.0
        if row != NONE:
            for entry in range(first[row], first[row + 1]):
                paid, to = reward[entry if by_entry else row], cell * shifts + target[entry]
                mean += probability[entry] * (paid + after.mean[to])
            for entry in range(first[row], first[row + 1]):
                paid, to = reward[entry if by_entry else row], cell * shifts + target[entry]
                surprise, error = paid + after.mean[to] - mean, rounding * (abs(paid) + abs(after.mean[to]))
                variance += probability[entry] * (surprise * surprise + after.variance[to])
                doubt += probability[entry] * (error * error + after.doubt[to])
        before.mean[cell], before.variance[cell], before.doubt[cell] = mean, variance, doubt
