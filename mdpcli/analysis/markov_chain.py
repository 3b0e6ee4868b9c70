"""Where a Markov chain spends its time, and where and when it ends. Every number comes with a bound on its error."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from mdpcli.analysis.factored_chain import FactoredChain
from mdpcli.analysis.flat_chain import FlatChain, UnrolledChain
from mdpcli.diagnostics import Diagnostic, SpecError
from mdpcli.graph.chain_graph import Classes
from mdpcli.graph.closed_classes import SearchTooLong
from mdpcli.linalg.allowance import AllowanceSpent
from mdpcli.linalg.arrays import Bounded, Mask
from mdpcli.model import Dynamics, Model, Policy, Schedule, Start
from mdpcli.runtime import progress
from mdpcli.solvers.settings import NotCertified
from mdpcli.solvers.strategy import DEAR

AIM = 1e-3  # The share of the tolerance at which refining may stop.
CHEAP_MOVES, MOST_MOVES = 2_000_000, 30_000_000  # To multiply out at once, and where passes fail.

Chain = FlatChain | FactoredChain | UnrolledChain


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
    ways, ends = _ways(model.under(policy).dynamics, start, AIM * tolerance), model.dynamics.absorbing()
    problems: list[Diagnostic] = []

    def proven(subject: str, find: Callable[[Chain], Bounded]) -> Bounded | None:
        progress.report(f"finding the {subject}")
        closest, reason = np.inf, "the chain takes too long to cross"
        for chain in filter(None, (way() for way in ways)):
            try:
                if (bound := _bound(found := find(chain))) <= tolerance:
                    return found
                closest = min(closest, bound)
            except NotCertified as failure:
                reason = failure.reason or reason
            except SearchTooLong:
                continue
        reached = f"the bound reached is {closest:.0e}" if closest < 1 else reason
        problems.append(Diagnostic("precision-not-reached", f"the {subject} are not within {tolerance:g}: {reached}"))
        return None

    if not (chain := next(filter(None, (way() for way in ways)), None)):
        message = "this chain is too large to multiply out, and its paths are too long to follow otherwise"
        raise SpecError(Diagnostic("too-large", message, help="make the ranges smaller, or sample it with rollout"))
    try:
        long_run = proven("long-run shares", lambda chain: chain.long_run())
        steps = proven("steps to the end", lambda chain: chain.steps_to(ends))
    except AllowanceSpent:
        message = "this chain is too large for exact arithmetic"
        raise SpecError(Diagnostic("too-large", message, help="leave out --exact")) from None
    varies = isinstance(policy, Schedule)
    return Analysis(model, start, ends, chain.classes, chain.reached, long_run, steps, tuple(problems), varies)


def _ways(chain: Dynamics, start: Start, aim: float) -> list[Callable[[], Chain | None]]:
    """The best first. Each is set up when it is first needed, and is None if the chain is too large for it.

    With its moves listed, a chain shows its transient classes, and may be as slow as it likes.
    """

    def attempt(make: Callable[[Dynamics, Start, float], Chain]) -> Chain | None:
        with suppress(SearchTooLong, SpecError):
            return make(chain, start, aim)
        return None

    flat, factored, unrolled = (cache(partial(attempt, kind)) for kind in (FlatChain, FactoredChain, UnrolledChain))
    if chain.flat_size <= DEAR * chain.size:
        return [flat]
    if chain.flat_size <= CHEAP_MOVES:
        return [flat, factored]
    return [factored, flat if chain.flat_size <= MOST_MOVES else unrolled]


def _bound(found: Bounded) -> float:
    """The largest error, on the scale of max(1, value)."""
    if not found.errors.any():
        return 0.0
    bound = (found.errors / np.where(np.isinf(found.values), 1, np.maximum(found.values, 1))).max()
    return np.inf if np.isnan(bound) else float(bound)
