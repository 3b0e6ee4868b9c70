"""The type of a reduction, and its two elementary kinds: leaving rows out, and merging states."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdpcli.graph.end_components import EndComponents
from mdpcli.graph.pairs import Pairs
from mdpcli.linalg.arrays import INDEX, NONE, Indices, Mask, Numbers, filled, indices, look_up, mask_of, offsets
from mdpcli.linalg.matrix import Sparse, stacked
from mdpcli.solvers.problem import SparseProblem
from mdpcli.solvers.settings import Iterate, Solution


@dataclass(frozen=True, eq=False)
class Reduction:
    """`problem` stands for `original`. States keep their numbers, though there may be more, which are terminal."""

    original: SparseProblem
    problem: SparseProblem
    source: Indices | None = None  # The original of each row, or NONE for one that stops. None if each is its own.
    leaders: Indices | None = None  # The state that stands for each original one. None if each does for itself.
    neutral: Mask | None = None  # Original rows that were left out because taking them loses nothing.
    at_rest: Mask | None = None  # Original states that became terminal because staying there for ever is best.

    def then(self, further: Reduction) -> Reduction:
        """This reduction, followed by one of its `problem`."""
        if further.problem is further.original:
            return self
        return Reduction(
            self.original,
            further.problem,
            self.source if further.source is None else self.rows_back(further.source),
            self.leaders if further.leaders is None else self.states_back(further.leaders),
            self.neutral if further.neutral is None else self.tight_back(further.neutral),
            self.at_rest if further.at_rest is None else _either(self.at_rest, self.states_back(further.at_rest)),
        )

    def invert(self, solution: Solution) -> Solution:
        """The original's solution, with tight rows and no policy. Where a stop is tight, play may rest."""
        rests = self.at_rest
        if len(self._stops):
            stops = self.problem.pairs.row_state[self._stops[solution.tight[self._stops]]]
            rests = _either(rests, self.states_back(mask_of(stops, self.problem.size)))
        values, errors = self.states_back(solution.values), self.states_back(solution.errors)
        return Solution(
            values, errors, solution.bound, solution.method, tight=self.tight_back(solution.tight), rests=rests
        )

    def invert_trace(self, trace: list[Iterate]) -> list[Iterate]:
        return [
            Iterate(at, self.states_back(values), choice and self.original.choosing(self.policy_back(choice.rows)))
            for at, values, choice in trace
        ]

    def policy_back(self, policy: Indices) -> Indices:
        """Where it takes no row of a state's own: a neutral one towards such a row, or else any."""
        pairs = self.original.pairs
        own = pairs.first_marked(mask_of(self.rows_back(policy), pairs.row_count))
        if self.neutral is not None:
            own = self.original.graph.steer(own, own != NONE, self.neutral)
            own = np.where(own == NONE, pairs.first_marked(self.neutral), own)
        return np.where(own == NONE, pairs.first_of_each_state(), own)

    def apply(self, values: Numbers | None) -> Numbers | None:
        """A guess at the original's values as one at the smaller problem's."""
        if values is None:
            return None
        guess = np.where(self.problem.pairs.terminal, 0, np.resize(values, self.problem.size))
        return guess if np.isfinite(guess).all() else None

    def states_back(self, per_state: Numbers) -> Numbers:
        return per_state if self.leaders is None else per_state.take(self.leaders)

    def rows_back(self, rows: Indices) -> Indices:
        return rows if self.source is None else look_up(self.source, rows)

    def tight_back(self, tight: Mask) -> Mask:
        """The originals of some rows, and the neutral ones."""
        own = tight if self.source is None else mask_of(self.source[tight], self.original.pairs.row_count)
        return _either(self.neutral, own)

    @cached_property
    def _stops(self) -> Indices:
        return indices([] if self.leaders is None else np.flatnonzero(self.source == NONE))


def restriction(problem: SparseProblem, kept: Mask) -> Reduction:
    """With just some rows. A state that is left with none becomes terminal."""
    smaller = problem.keeping(kept)
    return Reduction(problem, smaller, None if smaller is problem else indices(np.flatnonzero(kept)))


def quotient(problem: SparseProblem, components: EndComponents, prize: Numbers, prize_size: Numbers) -> Reduction:
    """With each end component as one state, its leader, which may also stop for its `prize` (de Alfaro 1999).

    Play can go anywhere inside a component, so the rows inside are neutral if they pay nothing.
    """
    rows, count, end, leaders = problem.dynamics, len(prize), problem.size, components.leaders()
    stops = Sparse(np.arange(count + 1, dtype=INDEX), np.full(count, end, INDEX), filled(count, 1, rows.reward))
    extended = replace(
        rows,
        moves=stacked([rows.moves._replace(target=leaders[rows.moves.target]), stops]),
        reward=np.append(rows.reward, prize),
        gross_reward=np.append(rows.reward_size, prize_size),
        joint=None,
    )
    kept = np.flatnonzero(np.append(~components.inside, np.ones(count, bool)))
    owner = np.append(leaders[rows.pairs.row_state], components.leader)[kept]
    kept = indices(kept[np.argsort(owner, kind="stable")])
    merged = extended.regrouped(kept, Pairs(offsets(np.bincount(owner, minlength=end + 1))))
    source = np.where(kept < rows.pairs.row_count, kept, INDEX(NONE))
    return Reduction(problem, SparseProblem(merged, problem.gamma), source, leaders, components.inside)


def _either(some: Mask | None, others: Mask) -> Mask:
    return others if some is None else some | others
