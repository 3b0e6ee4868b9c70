"""The analysis of a chain by passes alone, for one that is too large to multiply out.

The bounds rest on N = (I - Q)^-1, as those of `hitting.py` do. A part raises NotCertified if it takes too long.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from mdpcli.graph.chain_graph import Classes
from mdpcli.linalg.arrays import EPSILON, Bounded, Mask, mask_of, offsets
from mdpcli.model import Dynamics, Start
from mdpcli.solvers import anchors
from mdpcli.solvers.settings import NotCertified
from mdpcli.solvers.subchain import Subchain

ROUNDS = 3
MOST_CLASSES = 200  # Closed ones of several states, among those that are reached.


class FactoredChain:
    """It finds the closed classes, and leaves the transient states in one lump. Raises SearchTooLong."""

    def __init__(self, chain: Dynamics, start: Start, aim: float) -> None:
        self.chain, self.aim, self.supports = chain, aim, anchors.supports_of(chain)
        self.start = np.bincount(start.states, start.probability, chain.state_count)
        self.start_rounding = (len(start.states) + 4) * EPSILON
        self.stuck, self.larger = anchors.closed_classes(chain)
        self.recurrent = self.stuck.copy()
        for states, _ in self.larger:
            self.recurrent[states] = True
        self.reached = self.supports.reachable(mask_of(start.states, chain.state_count))

    @cached_property
    def classes(self) -> Classes:
        leader, periods = np.arange(len(self.stuck)), self.stuck.astype(np.int32)
        leader[~self.recurrent] = self.recurrent.argmin()
        for states, period in self.larger:
            leader[states], periods[states[0]] = states[0], period
        leads = mask_of(leader, len(leader))
        return Classes(offsets(leads)[leader], self.recurrent[leads], periods[leads], lumped=not self.recurrent.all())

    def long_run(self) -> Bounded:
        """The chance of entering each closed class, spread by the class's stationary distribution."""
        reached = [own for own in self.larger if self.reached[own.states[0]]]
        if len(reached) > MOST_CLASSES:
            raise NotCertified(reason=f"the start leads to {len(reached):,} closed classes, each with its own solve")
        entered, missed = self._absorption()
        values, errors = (part[self.classes.of_state] * (self.stuck & self.reached) for part in (entered, missed))
        for states, period in reached:
            own, part = self.classes.of_state[states[0]], mask_of(states, len(values))
            shares, doubt = stationary_distribution(Subchain(self.chain, part, period=period), self.aim)
            values[states] = entered[own] * shares
            errors[states] = missed[own] * (shares + doubt) + entered[own] * (doubt + EPSILON * shares)
        return Bounded(np.minimum(values, 1), errors)

    def steps_to(self, ends: Mask) -> Bounded:
        """t = N 1, and infinite where the chain may settle elsewhere. A residual of at most e moves t by e t."""
        endless = self.supports.reaching(self.recurrent & ~ends) if ends.any() else ~ends
        going = Subchain(self.chain, ~endless & ~ends, leaves=True)
        times, residual, share = np.zeros(going.size), np.ones(going.size), 0.0
        for _ in range(ROUNDS if going.size else 0):
            times += going.totals(residual, self.aim)
            residual, error = going.change(times)
            residual += 1
            if (share := np.abs(residual).max() * (1 + 4 * EPSILON) + error) <= self.aim + 2 * error:
                break
        if not share < 1:
            raise NotCertified
        return Bounded(np.where(endless, np.inf, going.spread(times)), going.spread(times * (share / (1 - share))))

    def _absorption(self) -> Bounded:
        """For each class, the chance of entering it for good, from the visits to transient states.

        Their residual is probability that was put in the wrong place. All of it ends up in some closed class, so no
        class's chance is off by more than its sum.
        """
        classes = self.classes
        possible = classes.closed & self.reached[classes.leaders]
        if possible.sum() == 1:
            return Bounded(1.0 * possible, np.zeros(len(classes)))
        passing = Subchain(self.chain, self.reached & ~self.recurrent, leaves=True)
        arriving, missed = self.start, self.start_rounding
        if passing.size:
            visits = np.maximum(passing.visits(inflow := passing.of(self.start), self.aim), 0)
            residual, errors = passing.imbalance(inflow, visits)
            arriving = arriving + passing.arriving(visits)
            missed += (np.abs(residual) + errors).sum() * (1 + passing.forward_rounding)
        entered = np.bincount(classes.of_state, arriving) * possible
        return Bounded(entered, missed + 2 * passing.forward_rounding * entered)


def stationary_distribution(part: Subchain, aim: float) -> Bounded:
    """That of a closed class, from any x >= 0 whose imbalance xP - x is at most e in size, rounding included.

    Let v be the multiple of the true distribution that equals x at an anchor, and Q hold the moves among the other
    states. There (v - x)(I - Q) = xP - x, so |v - x| <= e N, which adds up to e t for the mean times t = N 1 to the
    anchor. That is far too much for any one state, so the visits e N are found too. For any y >= 0 that is 0 at the
    anchor, e N = y + (e + yQ - y) N, and the last term adds up to at most L, the sum of t max(e + yQ - y, 0).
    So |v - x| <= y + L in each state, and E = L + sum y in all. With S = sum x, a share x / S is then off by at most
    (y + L + E x / S) / (S - E). No sum here has more terms than `forward_rounding` allows for.
    """
    shares = anchors.closer_shares(part, anchors.SETTLED)
    anchor, times, unit = shares.argmax(), anchors.times_to_fullest(part, shares), part.forward_rounding
    shares = anchors.closer_shares(part, max(aim / times.max() / shares.max() / 8, unit / 4), shares)
    imbalance, doubt = part.imbalance(0, shares)
    doubt += np.abs(imbalance)
    doubt[anchor] = 0
    doubt[anchor] = -doubt.sum()  # With that taken out at the anchor, visits are found as quickly as shares are.
    visits = part.visits(doubt, aim / times.max())
    visits = np.maximum(visits - visits[anchor] / shares[anchor] * shares, 0)
    visits[anchor] = doubt[anchor] = 0
    beyond = (np.maximum(np.add(*part.imbalance(doubt, visits)), 0) * times).sum()
    total, misplaced = shares.sum(), visits.sum() + beyond
    if not misplaced < total / 2:
        raise NotCertified
    shares /= total
    return Bounded(
        shares, (visits + beyond + misplaced * shares) / (total - misplaced) * (1 + 8 * unit) + unit * shares
    )
