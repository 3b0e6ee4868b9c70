"""The analysis of a chain whose moves are all listed."""

from __future__ import annotations

import numpy as np

from mdpcli.analysis.hitting import JumpChain, StoppedChain, absorption_probabilities, stationary_distribution
from mdpcli.graph.chain_graph import ChainGraph, Classes
from mdpcli.linalg.arrays import EPSILON, Bounded, Mask, Numbers, filled, mask_of
from mdpcli.model import Dynamics, Start


class FlatChain:
    def __init__(self, chain: Dynamics, start: Start, aim: float) -> None:
        self.rows, moves = chain.flat, chain.flat.moves
        self.graph = ChainGraph(moves._replace(first=moves.first[self.rows.pairs.first_row]))
        self.classes, self.jumps = self.graph.classes(), JumpChain.of(self.graph, aim)
        self.recurrent = self.classes.closed[self.classes.of_state]
        self.start = filled(self.graph.size, 0, moves.probability)
        np.add.at(self.start, start.states, start.probability.astype(self.start.dtype))
        self.reached = self.graph.reachable(mask_of(start.states, self.graph.size))

    def long_run(self) -> Bounded:
        """The chance of entering each closed class, spread by the class's stationary distribution."""
        classes, settled = self.classes, self.recurrent & self.reached
        absorbed = absorption_probabilities(self.jumps, classes, self.start, self.reached)
        entered, missed = (part[classes.of_state] for part in absorbed)
        shares, errors = stationary_distribution(self.jumps, classes, settled)
        errors = np.where(settled, missed * (np.abs(shares) + errors) + np.abs(entered) * errors, 0)
        return self._as_written(np.clip(entered * shares, 0, 1), errors)

    def steps_to(self, ends: Mask) -> Bounded:
        """The mean steps to closed states: infinite where the chain may settle elsewhere."""
        endless = self.graph.search_back(self.recurrent & ~ends).reached
        steps = self._as_written(*StoppedChain(self.jumps, ~endless & ~ends).hitting_times(self.jumps.aim))
        steps.values[endless] = np.inf
        return steps

    def _as_written(self, values: Numbers, errors: Numbers) -> Bounded:
        """Allowing for the rounding of the model's probabilities.

        A time, a chance of absorption or a share is a ratio of two sums of products, which take at most one move from
        each of the n states (the matrix tree theorem; O'Cinneide 1993). So a relative error d in each probability
        changes it by at most 2 n d, and a product of two by 4 n d, to first order. Dividing into jumps adds EPSILON
        to d. The sums that follow a solve have at most a term for each move and two for each state.
        """
        size = self.graph.size
        if self.rows.moves.is_exact:
            return Bounded(values + filled(size, 0, values), np.zeros(size))
        share = 4 * size * (self.rows.rounding + EPSILON) + (len(self.rows.moves.target) + 2 * size) * EPSILON
        return Bounded(values, errors + np.expm1(share) * (np.abs(values) + errors))


class UnrolledChain:
    """A last resort, which lists the moves of each stage. A step is `pace` moves, through states that are added."""

    def __init__(self, chain: Dynamics, start: Start, aim: float) -> None:
        rows, self.pace = chain.unrolled(chain.absorbing())
        self.whole, self.own = FlatChain(rows, start, aim), chain.state_count
        classes, self.reached = self.whole.classes, self.whole.reached[: self.own]
        kept = np.count_nonzero(classes.leaders < self.own)
        periods = -(-classes.periods[:kept] // self.pace)  # Rounded up for terminals, whose loop is one move.
        self.classes = Classes(classes.of_state[: self.own], classes.closed[:kept], periods)

    def long_run(self) -> Bounded:
        pace = np.where(self.whole.rows.terminal[: self.own], 1, self.pace)
        shares, errors = (part[: self.own] * pace for part in self.whole.long_run())
        return Bounded(np.minimum(shares, 1), errors)

    def steps_to(self, ends: Mask) -> Bounded:
        moves = self.whole.steps_to(mask_of(np.flatnonzero(ends), self.whole.graph.size))
        return Bounded(*(part[: self.own] / self.pace for part in moves))
