"""Where a Markov chain spends its time, and where and when it ends. Every number comes with a bound on its error."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np

from mdpcli.analysis.factored_chain import FactoredChain
from mdpcli.analysis.hitting import JumpChain, StoppedChain, absorption_probabilities, stationary_distribution
from mdpcli.diagnostics import Diagnostic, SpecError
from mdpcli.graph.chain_graph import ChainGraph, Classes
from mdpcli.graph.closed_classes import SearchTooLong
from mdpcli.linalg.allowance import AllowanceSpent
from mdpcli.linalg.arrays import EPSILON, Bounded, Mask, Numbers, filled, mask_of
from mdpcli.model import Dynamics, Model, Policy, Schedule, SparseDynamics, Start
from mdpcli.runtime import progress
from mdpcli.solvers.settings import NotCertified
from mdpcli.solvers.strategy import DEAR

AIM = 1e-3  # The share of the tolerance at which refining may stop.
CHEAP_MOVES, MOST_MOVES = 2_000_000, 30_000_000  # To multiply out at once, and as a last resort.


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """A part that could not be proven within the tolerance is None, and `diagnostics` says so.

    `long_run` is each state's share of all time, seen from `start`; at an end, that is the chance of ending there.
    `steps_to_end` is infinite where the chain may never end.
    """

    model: Model
    start: Start
    ends: Mask  # Terminal and absorbing states, whatever the criterion.
    classes: Classes
    reached: Mask
    long_run: Bounded | None
    steps_to_end: Bounded | None
    diagnostics: tuple[Diagnostic, ...]
    varies_by_step: bool  # The policy does, and this is the chain of its step 0.

    @property
    def error_bound(self) -> float:
        return max((_bound(part) for part in (self.long_run, self.steps_to_end) if part), default=0.0)

    @property
    def ends_in(self) -> dict[str, float] | None:
        """The chance of ending in each end that can be reached."""
        if self.long_run is None:
            return None
        ends = np.flatnonzero(self.ends & self.reached)
        return dict(zip(self.model.states.take(ends), self.long_run.values[ends].tolist(), strict=True))

    def __repr__(self) -> str:
        count = f"{len(self.classes):,}" + " or more" * self.classes.lumped
        return f"<Analysis: {count} classes, {self.classes.closed.sum():,} of them closed>"


@np.errstate(all="ignore")
def analyze_chain(model: Model, policy: Policy, start: Start, tolerance: float) -> Analysis:
    progress.report("finding the classes")
    first, *others = _ways(model.under(policy).dynamics, start, AIM * tolerance)
    ends, problems = model.dynamics.absorbing(), list[Diagnostic]()

    def proven(subject: str, find: Callable[[Chain], Bounded]) -> Bounded | None:
        progress.report(f"finding the {subject}")
        closest = np.inf
        for way in (first, *others):
            with suppress(NotCertified, SearchTooLong, SpecError):
                if (bound := _bound(found := find(way()))) <= tolerance:
                    return found
                closest = min(closest, bound)
        reached = f"the bound reached is {closest:.0e}" if closest < 1 else "the chain takes too long to cross"
        problems.append(Diagnostic("precision-not-reached", f"the {subject} are not within {tolerance:g}: {reached}"))
        return None

    try:
        chain = first()
    except SearchTooLong:
        if not others:
            message = "this chain is too large to multiply out, and has too many closed classes or too long paths"
            raise SpecError(
                Diagnostic("too-large", message, help="make the ranges smaller, or sample it with rollout")
            ) from None
        chain = (first := others.pop())()
    try:
        long_run = proven("long-run shares", lambda chain: chain.long_run())
        steps = proven("steps to the end", lambda chain: chain.steps_to(ends))
    except AllowanceSpent:
        message = "this chain is too large for exact arithmetic"
        raise SpecError(Diagnostic("too-large", message, help="leave out --exact")) from None
    varies = isinstance(policy, Schedule)
    return Analysis(model, start, ends, chain.classes, chain.reached, long_run, steps, tuple(problems), varies)


def _ways(chain: Dynamics, start: Start, aim: float) -> list[Callable[[], Chain]]:
    """The best first. With its moves listed, a chain shows its transient classes, and may be as slow as it likes."""
    listed, factored = cache(lambda: FlatChain(chain.flat, start, aim)), cache(lambda: FactoredChain(chain, start, aim))
    if chain.flat_size <= DEAR * chain.size:
        return [listed]
    if chain.flat_size <= CHEAP_MOVES:
        return [listed, factored]
    return [factored, listed] if chain.flat_size <= MOST_MOVES else [factored]


class FlatChain:
    """One whose moves are all listed."""

    def __init__(self, rows: SparseDynamics, start: Start, aim: float) -> None:
        self.rows, moves = rows, rows.moves
        self.graph = ChainGraph(moves._replace(first=moves.first[rows.pairs.first_row]))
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


Chain = FlatChain | FactoredChain


def _bound(found: Bounded) -> float:
    """The largest error, on the scale of max(1, value)."""
    if not found.errors.any():
        return 0.0
    bound = (found.errors / np.where(np.isinf(found.values), 1, np.maximum(found.values, 1))).max()
    return np.inf if np.isnan(bound) else float(bound)
