"""Where a Markov chain spends its time, and where and when it ends. Every number comes with a bound on its error."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpcli.analysis.classes import Classes, Graph
from mdpcli.analysis.factors import Edges
from mdpcli.analysis.passage import Passage, totals
from mdpcli.diagnostics import Diagnostic
from mdpcli.linalg.arrays import Indices, Mask, Numbers, mask_of, owners
from mdpcli.model import Model, SparseDynamics, Start
from mdpcli.runtime import progress

SETTLING_SWEEPS = 30
MOST_PINNINGS = 3
WELL_PINNED = 1e-8


class Bounded(NamedTuple):
    """A number for each state, and how far it may be from the truth."""

    values: Numbers
    errors: Numbers

    @property
    def bound(self) -> float:
        """The largest error, on the scale of max(1, value)."""
        if not self.errors.any():
            return 0.0
        bound = (self.errors / np.where(np.isinf(self.values), 1, np.maximum(self.values, 1))).max()
        return np.inf if np.isnan(bound) else float(bound)


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """A part that could not be proven within the tolerance is None, and `diagnostics` says so.

    `long_run` is each state's share of all time, seen from `start`; at an end, that is the chance of ending there.
    `steps_to_end` is infinite where the chain may never end.
    """

    model: Model
    start: Start
    classes: Classes
    reached: Mask
    long_run: Bounded | None
    steps_to_end: Bounded | None
    diagnostics: tuple[Diagnostic, ...]
    varies_by_step: bool  # The policy does, and this is the chain of its step 0.

    @property
    def error_bound(self) -> float:
        return max((part.bound for part in (self.long_run, self.steps_to_end) if part), default=0.0)

    @property
    def ends_in(self) -> dict[str, float] | None:
        """The chance of ending in each end that can be reached."""
        if self.long_run is None:
            return None
        ends = np.flatnonzero(self.model.ends & self.reached)
        return dict(zip(self.model.states.take(ends), self.long_run.values[ends].tolist(), strict=True))

    def __repr__(self) -> str:
        return f"<Analysis: {len(self.classes):,} classes, {self.classes.closed.sum():,} of them closed>"


def analyze_chain(model: Model, induced: Model, start: Start, tolerance: float, varies_by_step: bool) -> Analysis:
    """`induced` is the chain that a policy induces on `model`."""
    moves, pace = induced.dynamics.unrolled(induced.ends)
    chain = _Chain(moves, start, len(model.states), pace)
    problems: list[Diagnostic] = []

    def proven(subject: str, find: Callable[[bool], Bounded]) -> Bounded | None:
        bound = np.inf
        for by_residual in (False, True):
            progress.report(f"finding the {subject}")
            with np.errstate(all="ignore"):
                found = find(by_residual)
            if found.bound <= tolerance:
                return found
            bound = min(bound, found.bound)
        reached = f"the bound reached is {bound:.0e}" if bound < 1 else "the chain takes too long to cross"
        problems.append(Diagnostic("precision-not-reached", f"the {subject} are not within {tolerance:g}: {reached}"))
        return None

    long_run = proven("long-run shares", chain.long_run)
    steps = proven("steps to the end", partial(chain.steps_to, model.ends))
    classes, reached = chain.classes.of_first(chain.own, chain.pace), chain.reached[: chain.own]
    return Analysis(model, start, classes, reached, long_run, steps, tuple(problems), varies_by_step)


class _Chain:
    """The first `own` states are the model's. One of its steps is `pace` moves, through the others."""

    def __init__(self, rows: SparseDynamics, start: Start, own: int, pace: int) -> None:
        self.own, self.pace = own, pace
        progress.report("finding the classes")
        self.rows, self.size, self.graph = rows, rows.pairs.state_count, Graph(rows)
        self.classes = self.graph.classes()
        self.kind = object if rows.moves.is_exact else np.longdouble
        self.one = Fraction(1) if rows.moves.is_exact else 1
        source = rows.pairs.row_state[owners(rows.moves.first)]
        moves = source != rows.moves.target
        self.edges = Edges(source[moves], rows.moves.target[moves], rows.moves.probability[moves].astype(self.kind))
        self.start = totals(start.states, start.probability.astype(self.kind), self.size)
        self.reached = self.graph.reached_from(start.states)
        self.recurrent = self.classes.closed[self.classes.of_state]

    def long_run(self, by_residual: bool) -> Bounded:
        """The chance of entering each closed class, spread by the class's stationary distribution."""
        entered, missed = (part[self.classes.of_state] for part in self._entered(by_residual))
        shares, errors = self._stationary(by_residual)
        errors = np.where(self.recurrent & self.reached, missed * (shares + errors) + entered * errors, 0)
        scale = np.where(self.rows.pairs.terminal, 1, self.pace).astype(self.kind)
        return self._rounded(np.clip(entered * shares * scale, 0, 1), errors * scale)

    def steps_to(self, ends: Mask, by_residual: bool) -> Bounded:
        ends = mask_of(np.flatnonzero(ends), self.size)
        endless = self.graph.leading_to(np.flatnonzero(self.recurrent & ~ends))
        inside = ~endless & ~ends
        steps, errors = np.zeros(self.size, self.kind), np.zeros(self.size, self.kind)
        steps[inside], errors[inside] = _times(Passage(self.edges, inside, by_residual))
        found = self._rounded(steps * self.one / self.pace, errors / self.pace)
        found.values[endless[: self.own]] = np.inf
        return found

    def _rounded(self, values: Numbers, errors: Numbers) -> Bounded:
        """For the model's own states, in doubles, allowing for the rounding of its probabilities."""
        values, errors = values[: self.own], errors[: self.own]
        if self.rows.moves.is_exact:
            return Bounded(values + Fraction(), np.zeros(self.own))
        values = values.astype(float)
        return Bounded(values, errors.astype(float) + 8 * self.size * self.rows.rounding * np.abs(values))

    def _entered(self, by_residual: bool) -> Bounded:
        """For each class, the chance of entering it for good."""
        of_state, count = self.classes.of_state, len(self.classes)
        possible = self.classes.closed & self.reached[self.classes.leaders]
        if possible.sum() == 1:
            return Bounded(possible.astype(int).astype(self.kind), np.zeros(count))
        inside = self.reached & ~self.recurrent
        visits = np.zeros(self.size, self.kind)
        visits[inside], residual, rounding = Passage(self.edges, inside, by_residual).visits(self.start[inside])
        entered = np.where(possible, totals(of_state, self.start + self._flow(visits), count), 0)
        # The residual is probability that was put in the wrong place, and all of it ends up in some closed class.
        return Bounded(entered, residual.sum() + rounding * entered)

    def _stationary(self, by_residual: bool) -> Bounded:
        """Each closed class's own shares.

        They are in proportion to the visits between two returns to one state, the pin. That is only well
        conditioned if the pin is visited often, so a poor guess is tried again with what it revealed.
        """
        of_state, count = self.classes.of_state, len(self.classes)
        wanted = self.recurrent & self.reached
        guess = self._settled(wanted)
        for _ in range(MOST_PINNINGS):
            pins = mask_of(self._largest_of_each_class(guess), self.size)
            inside, visits = wanted & ~pins, pins.astype(int).astype(self.kind)
            passage = Passage(self.edges, inside, by_residual)
            visits[inside], residual, rounding = passage.visits(self._flow(visits * wanted)[inside])
            sums, misplaced = totals(of_state, visits, count), np.zeros(count)
            if residual.any():
                # Probability that is misplaced in a state goes on to make that state's time of visits.
                times, errors = _times(passage)
                misplaced = totals(of_state[inside], residual * (np.abs(times) + errors), count) / np.abs(sums)
            if misplaced.max() < WELL_PINNED or np.abs(visits).max() <= 10:
                break
            guess = np.abs(visits)
        shares = visits * self.one / sums[of_state]
        return Bounded(shares, 2 * (misplaced[of_state] + rounding * np.abs(shares)))

    def _settled(self, states: Mask) -> Numbers:
        """A rough idea of where the chain gathers: some sweeps of the balance equations, from equal shares."""
        source, target, probability = self.edges.source, self.edges.target, self.edges.probability.astype(float)
        moving, shares = np.bincount(source, probability, self.size), states.astype(float)
        for _ in range(SETTLING_SWEEPS):
            arriving = np.bincount(target, shares[source] * probability, self.size)
            shares = (shares + arriving / np.where(moving > 0, moving, 1)) / 2
        return shares

    def _largest_of_each_class(self, values: Numbers) -> Indices:
        return np.lexsort((-values, self.classes.of_state))[self.classes.first[:-1]]

    def _flow(self, amounts: Numbers) -> Numbers:
        """What arrives in each state from the others in one step."""
        source, target, probability = self.edges
        return totals(target, amounts[source] * probability, self.size)


def _times(passage: Passage) -> Bounded:
    """The inverse of D - Q has no negative entry, so a residual of at most r moves the times t by at most r t."""
    times, residual, rounding = passage.times()
    if times.dtype == object:
        return Bounded(times, residual)
    worst = residual.max(initial=0) + rounding
    return Bounded(times, np.abs(times) * worst / (1 - worst) if worst < 1 else np.full(len(times), np.inf))
