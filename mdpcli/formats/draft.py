"""A model's arrays as they were read, and the checks that every import passes on its way to a model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, NoReturn

import numpy as np

from mdpcli.diagnostics import Diagnostic, Span, SpecError
from mdpcli.formats.sums import EXACT_SUM, ROUNDED_SUM, sum_help
from mdpcli.kernels.checking import survey_rows
from mdpcli.model import Criterion, Model, Names, Origin, Outcomes, Rows, Start
from mdpcli.model.arrays import (
    EPSILON,
    Indices,
    Mask,
    Numbers,
    as_fractions,
    indices,
    members,
    offsets,
    owners,
    reduce_groups,
)

MOST_REPORTED = 10  # Of one kind of problem.

Locator = Callable[[int], Span | None]


class Places(NamedTuple):
    """Where each state, row and entry stands in a file."""

    file: str | None = None
    state: Locator = lambda _: None
    row: Locator = lambda _: None
    entry: Locator = lambda _: None


@dataclass(frozen=True, eq=False)
class Draft:
    """Laid out like `Rows`, but unchecked, and with rewards or costs as written."""

    states: Names
    actions: Names
    first_row: Indices
    row_action: Indices
    first_entry: Indices
    target: Indices
    probability: Numbers
    reward: Numbers  # One for each row, or one for each entry.
    terminal: Mask | None = None  # The states that may be without rows.
    undeclared: int = 0  # How many of the last states occur only as next states.
    minimize: bool = False
    is_chain: bool = False
    criterion: Criterion | None = None
    start: Start = field(default_factory=Start)
    final: Numbers | None = None
    name: str | None = None
    description: str | None = None
    # Gives probability and reward in Fractions. None when the doubles are the numbers as written.
    exact: Callable[[], tuple[Numbers, Numbers]] | None = None
    rounding: float = EPSILON  # How far the doubles may be from those, relative to their size.
    places: Places = field(default_factory=Places)
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def pays_by_entry(self) -> bool:
        return len(self.reward) != len(self.row_action)

    def pair(self, row: int) -> str:
        state = self.states[_group_of(self.first_row, row)]
        return f"state {state}" + ("" if self.is_chain else f" under action {self.actions[self.row_action[row]]}")

    def ending_at(self, states: Indices) -> Draft:
        """With these states terminal. They may do no more than stay where they are for nothing."""
        ends = np.zeros(len(self.states), bool)
        ends[states] = True
        row = owners(self.first_entry)
        state = owners(self.first_row)[row]
        possible = ends[state] & (self.probability != 0)
        moves, pays = self.target != state, (self.reward if self.pays_by_entry else self.reward[row]) != 0
        found = [
            Diagnostic(code, f"{self.pair(at)} {fault}, but the state is terminal", self.places.row(at), fix)
            for code, faulty, fault, fix in [
                ("terminal-has-transitions", moves, "moves on", "a terminal state may only loop to itself"),
                (
                    "terminal-has-reward",
                    pays & ~np.isin(row, row[possible & moves]),
                    "pays",
                    "pay it on the move that enters the state",
                ),
            ]
            for at in np.unique(row[possible & faulty])[:MOST_REPORTED].tolist()
        ]
        if found:
            raise SpecError(*found)
        return self.without_rows_of(ends)

    def without_rows_of(self, states: Mask) -> Draft:
        """With these states terminal, whatever rows they had."""
        terminal = states if self.terminal is None else states | self.terminal
        return replace(self.keeping(~states[owners(self.first_row)]), terminal=terminal)

    def keeping(self, kept: Mask) -> Draft:
        """With just these rows."""
        rows = indices(np.flatnonzero(kept))
        first_entry, entries = members(self.first_entry, rows)
        paid, places, exact = entries if self.pays_by_entry else rows, self.places, self.exact

        def pick(probability: Numbers, reward: Numbers) -> tuple[Numbers, Numbers]:
            return probability[entries], reward[paid]

        probability, reward = pick(self.probability, self.reward)
        return replace(
            self,
            first_row=offsets(kept)[self.first_row],
            row_action=self.row_action[rows],
            first_entry=first_entry,
            target=self.target[entries],
            probability=probability,
            reward=reward,
            exact=(lambda: pick(*exact())) if exact else None,
            places=places._replace(row=lambda at: places.row(rows[at]), entry=lambda at: places.entry(entries[at])),
        )


def build(draft: Draft) -> Model:
    """Check the draft and make it a model, which shares every array that need not change."""
    arrays = draft.first_entry, draft.target, draft.probability, len(draft.states)
    parts = survey_rows.over(len(draft.row_action), *arrays, work=len(draft.target))
    faults, worst, longest = map(max, zip(*parts, strict=True))
    noise = (longest + 2) * EPSILON
    with np.errstate(all="ignore"):
        is_clean = not faults and worst <= noise and np.isfinite(draft.reward.sum())
        found = _dead_ends(draft) + ([] if is_clean else _faults(draft))
    if any(problem.severity == "error" for problem in found):
        raise SpecError(*found, *draft.warnings)
    # A row that misses 1 by mere noise is left as it is, and that much further from the model as written.
    rounding = draft.rounding + (worst + noise if is_clean else 0)
    model = _model(draft, rescale=not is_clean, rounding=rounding)
    origin = Origin(draft.places.file, draft.places.state, (*draft.warnings, *found))
    return replace(model, origin=origin, exact=lambda: _model(_in_fractions(draft), rescale=True, rounding=0))


def _model(draft: Draft, *, rescale: bool, rounding: float) -> Model:
    reward, final = draft.reward, draft.final
    if draft.minimize:
        reward, final = 0 - reward, None if final is None else 0 - final
    by_entry = reward if draft.pays_by_entry else np.broadcast_to(0.0, draft.target.shape)
    outcomes = Outcomes(draft.first_entry, draft.target, draft.probability, by_entry)
    if rescale:
        outcomes = outcomes.rescaled()
        rounding += (int(np.diff(outcomes.first).max(initial=0)) + 2) * EPSILON
    if draft.pays_by_entry:
        rows = Rows.from_outcomes(draft.first_row, outcomes, rounding)
    else:
        rows = Rows(draft.first_row, *outcomes[:3], reward, rounding=rounding + draft.rounding)
    return Model(
        draft.states,
        draft.actions,
        draft.row_action,
        rows,
        draft.criterion or Criterion(),
        minimize=draft.minimize,
        is_chain=draft.is_chain,
        start=draft.start,
        final=final,
        joint=(lambda: outcomes) if draft.pays_by_entry else None,
        name=draft.name,
        description=draft.description,
    )


def _in_fractions(draft: Draft) -> Draft:
    probability, reward = draft.exact() if draft.exact else map(as_fractions, (draft.probability, draft.reward))
    shares = as_fractions(draft.start.probability)
    return replace(
        draft,
        probability=probability,
        reward=reward,
        start=draft.start._replace(probability=shares / shares.sum()),
        final=None if draft.final is None else as_fractions(draft.final),
    )


def refuse(code: str, message: str, span: Span | None = None, fix: str | None = None) -> NoReturn:
    raise SpecError(Diagnostic(code, message, span, fix)) from None


def hidden_state_warning(span: Span | None) -> Diagnostic:
    message = "this is a POMDP, and is read as its underlying MDP, in which the state is known"
    return Diagnostic("partially-observable", message, span, "the values are an optimistic bound on the POMDP's")


def first_few(faulty: Mask) -> list[int]:
    return np.flatnonzero(faulty)[:MOST_REPORTED].tolist()


def uniform_start(states: Indices) -> Start:
    return Start(states, np.full(len(states), 1 / len(states)), explicit=True) if len(states) else Start()


def weighted_start(weights: Numbers, span: Span | None = None) -> Start:
    """The start with a probability for each state."""
    if not (weights >= 0).all():
        refuse("probability-range", "the start has a probability outside 0 to 1", span)
    if abs((total := weights.sum()) - 1) * (1 - 1e-6) > ROUNDED_SUM:
        refuse("probability-sum", f"the start adds up to {total:.12g}, not 1", span)
    states = indices(np.flatnonzero(weights))
    return Start(states, weights[states] / total, explicit=True)


def _group_of(first: Indices, element: int) -> int:
    return int(np.searchsorted(first, element, side="right")) - 1


def _dead_ends(draft: Draft) -> list[Diagnostic]:
    stuck = draft.first_row[1:] == draft.first_row[:-1]
    if draft.terminal is not None:
        stuck &= ~draft.terminal
    fix = "if episodes end there, list it under `terminal`, or give it an action that stays there and pays 0"

    def problem(state: int) -> Diagnostic:
        name, span = draft.states[state], draft.places.state(state)
        if state < len(stuck) - draft.undeclared:
            return Diagnostic("dead-end", f"state {name} has no actions", span, fix)
        return Diagnostic(
            "unknown-state", f"{name} only ever occurs as a next state", span, f"check the spelling; {fix}"
        )

    return list(map(problem, first_few(stuck)))


def _faults(draft: Draft) -> list[Diagnostic]:
    if (draft.first_entry[1:] < draft.first_entry[:-1]).any():
        return [Diagnostic("wrong-type", "the offsets of the rows are not ascending")]
    probability, places = draft.probability, draft.places

    def at_entries(code: str, faulty: Mask, numbers: Numbers, message: str) -> list[Diagnostic]:
        return [
            Diagnostic(
                code, message.format(draft.pair(_group_of(draft.first_entry, at)), numbers[at]), places.entry(at)
            )
            for at in first_few(faulty)
        ]

    finite = np.isfinite(probability)
    in_range = (probability >= 0) & (probability <= 1 + ROUNDED_SUM)
    found = at_entries("bad-number", ~finite, probability, "{} has the probability {}")
    found += at_entries(
        "probability-range", finite & ~in_range, probability, "{} has the probability {}, outside 0 to 1"
    )
    found += at_entries("unknown-state", draft.target >= len(draft.states), draft.target, "{} leads to no state: {}")
    unpaid = ~np.isfinite(draft.reward)
    if draft.pays_by_entry:
        found += at_entries("bad-number", unpaid, draft.reward, "{} pays {}")
    else:
        fix = "leave out the pair if the action is not available"
        found += [
            Diagnostic("bad-number", f"{draft.pair(row)} pays {draft.reward[row]}", places.row(row), fix)
            for row in first_few(unpaid)
        ]
    return found + _bad_sums(draft, reduce_groups(np.logical_and, in_range, draft.first_entry, empty=True))


def _bad_sums(draft: Draft, judged: Mask) -> list[Diagnostic]:
    sums = reduce_groups(np.add, draft.probability, draft.first_entry)
    # Noise in the sum must not push a row that is just on a threshold, such as three times 0.33333, over it.
    miss = np.where(judged, np.abs(sums - 1) * (1 - 1e-6), 0)

    def says(row: int) -> str:
        return f"next states of {draft.pair(row)} add up to {sums[row]:.12g}, not 1"

    def mend(row: int) -> str:
        return sum_help(draft.probability[draft.first_entry[row] : draft.first_entry[row + 1]].tolist())

    found = [
        Diagnostic("probability-sum", says(row), draft.places.row(row), mend(row))
        for row in first_few(miss > ROUNDED_SUM)
    ]
    rounded = np.flatnonzero((miss > EXACT_SUM) & (miss <= ROUNDED_SUM))
    if len(rounded):
        row, others = int(rounded[0]), len(rounded) - 1
        done = f"they were rescaled, as were those of {others:,} more" if others else "they were rescaled"
        found.append(Diagnostic("rounded-probabilities", says(row), draft.places.row(row), done))
    return found
