"""Where a Markov chain spends its time, and where and when it ends. Every number comes with a bound on its error."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdpcli import progress
from mdpcli.analysis.classes import Classes
from mdpcli.analysis.passage import LONG_EPSILON, Edges, Passage, totals
from mdpcli.diagnostics import Diagnostic, SpecError
from mdpcli.model import Model, Rows, Start
from mdpcli.model.arrays import Indices, Mask, Numbers, owners

ALWAYS_ELIMINATED = 200
MOST_ELIMINATED = 2_000  # Tried when the residuals prove too little.
MOST_EXACT_STATES = ALWAYS_ELIMINATED
SETTLING_SWEEPS = 30
MOST_PINNINGS = 3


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


def analyze_chain(model: Model, rows: Rows, start: Start, tolerance: float, varies_by_step: bool) -> Analysis:
    """`rows` are those of the chain that a policy induces on `model`."""
    chain = _Chain(rows, start)
    problems: list[Diagnostic] = []

    def proven(subject: str, find: Callable[[int], Bounded]) -> Bounded | None:
        for dense in (ALWAYS_ELIMINATED, MOST_ELIMINATED):
            progress.report(f"finding the {subject}")
            with np.errstate(all="ignore"):
                found = chain.rounded(find(dense), dense)
            if (bound := found.bound) <= tolerance:
                return found
        reached = f"the bound reached is {bound:.0e}" if bound < 1 else "the chain takes too long to cross"
        problems.append(Diagnostic("precision-not-reached", f"the {subject} are not within {tolerance:g}: {reached}"))
        return None

    long_run = proven("long-run shares", chain.long_run)
    steps = proven("steps to the end", lambda dense: chain.steps_to(model.ends, dense))
    return Analysis(model, start, chain.classes, chain.reached, long_run, steps, tuple(problems), varies_by_step)


class _Chain:
    def __init__(self, rows: Rows, start: Start) -> None:
        if rows.is_exact and rows.state_count > MOST_EXACT_STATES:
            message = f"exact analysis takes at most {MOST_EXACT_STATES} states, not {rows.state_count:,}"
            raise SpecError(Diagnostic("too-large", message, help="leave out --exact"))
        progress.report("finding the classes")
        self.rows, self.size, self.classes = rows, rows.state_count, Classes(rows)
        self.kind = object if rows.is_exact else np.longdouble
        source = rows.row_state[owners(rows.first_entry)]
        moves = source != rows.target
        self.edges = Edges(source[moves], rows.target[moves], rows.probability[moves].astype(self.kind))
        self.start = totals(start.states, start.probability.astype(self.kind), self.size)
        self.reached = self.classes.reached_from(start.states)
        self.recurrent = self.classes.closed[self.classes.of_state]

    def long_run(self, dense: int) -> Bounded:
        """The chance of entering each closed class, spread by the class's stationary distribution."""
        entered, missed = self._entered(dense)
        shares, misplaced = self._stationary(dense)
        of_state = self.classes.of_state
        errors = missed * (shares + misplaced[of_state]) + (entered * misplaced)[of_state]
        return Bounded(entered[of_state] * shares, np.where(self.recurrent & self.reached, errors, 0))

    def steps_to(self, ends: Mask, dense: int) -> Bounded:
        endless = self.classes.leading_to(np.flatnonzero(self.recurrent & ~ends))
        inside = ~endless & ~ends
        times, residual = Passage(self.edges, inside, dense).times()
        steps, errors = np.zeros(self.size, self.kind), np.zeros(self.size)
        steps[endless], steps[inside] = np.inf, times
        # The inverse of D - Q has no negative entry, so a residual of at most r moves t by at most r t.
        if (worst := residual.max(initial=0)) != 0:
            errors[inside] = np.abs(times) * worst / (1 - worst) if worst < 1 else np.inf
        return Bounded(steps, errors)

    def rounded(self, found: Bounded, dense: int) -> Bounded:
        """In doubles, allowing for the rounding of the model and of elimination."""
        if self.rows.is_exact:
            values = np.array([v if v == np.inf else Fraction(v) for v in found.values], object)
            return Bounded(values, np.zeros(self.size))
        values = np.maximum(found.values, 0).astype(float)
        relative = 8 * self.size * self.rows.rounding + 2 * min(self.size, dense) ** 3 * LONG_EPSILON
        errors = found.errors.astype(float) + np.where(np.isinf(found.values), 0, relative * values)
        return Bounded(values, errors)

    def _entered(self, dense: int) -> tuple[Numbers, float]:
        """The chance of entering each class for good, and a bound on the errors' sum."""
        of_state, count = self.classes.of_state, len(self.classes)
        possible = self.classes.closed & self.reached[self.classes.leaders]
        if possible.sum() == 1:
            return possible.astype(int).astype(self.kind), 0
        inside = self.reached & ~self.recurrent
        visits = np.zeros(self.size, self.kind)
        visits[inside], residual = Passage(self.edges, inside, dense).visits(self.start[inside])
        # The residual is probability that was put in the wrong place, and all of it ends up in some closed class.
        return np.where(possible, totals(of_state, self.start + self._flow(visits), count), 0), residual.sum()

    def _stationary(self, dense: int) -> tuple[Numbers, Numbers]:
        """Each closed class's own shares, and a bound on the sum of each class's errors.

        Shares are in proportion to the visits between two returns to one state, the pin. That is only well
        conditioned if the pin is visited often, so a poor guess is tried again with what it revealed.
        """
        of_state, count = self.classes.of_state, len(self.classes)
        wanted = self.recurrent & self.reached
        guess = np.ones(self.size) if self.rows.is_exact else self._settled(wanted)
        for _ in range(MOST_PINNINGS):
            pins = np.zeros(self.size, bool)
            pins[self._largest_of_each_class(guess)] = True
            inside, visits = wanted & ~pins, pins.astype(int).astype(self.kind)
            passage = Passage(self.edges, inside, dense)
            visits[inside], residual = passage.visits(self._flow(visits)[inside])
            sums, misplaced = totals(of_state, visits, count), np.zeros(count)
            if residual.any():
                # Probability that is misplaced in a state goes on to make that state's time of visits.
                times, off = passage.times()
                longest = times / (1 - off.max()) if off.max() < 1 else np.full(passage.size, np.inf)
                misplaced = 2 * totals(of_state[inside], residual * longest, count) / np.abs(sums)
            if misplaced.max() < 1e-9 or np.abs(visits).max() <= 2:
                break
            guess = np.abs(visits)
        return visits / sums[of_state], misplaced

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
