"""A model's arrays as they were read, before any check."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mdpcli.diagnostics import Diagnostic, Span, SpecError
from mdpcli.formats.refusals import MOST_REPORTED, Locator, refuse
from mdpcli.formats.sums import is_far_off, sum_problem
from mdpcli.linalg.arrays import EPSILON, Indices, Mask, Numbers, indices, members, offsets, owners
from mdpcli.model import Criterion, Names, Start


class Places(NamedTuple):
    """Where each state, row and entry stands in a file."""

    file: str | None = None
    state: Locator = lambda _: None
    row: Locator = lambda _: None
    entry: Locator = lambda _: None


@dataclass(frozen=True, eq=False)
class Draft:
    """Laid out like `SparseDynamics`, but unchecked."""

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
    has_rewards: bool = True  # False if the file has no place for them.
    is_chain: bool = False
    criterion: Criterion | None = None
    step_limit: int | None = None  # Where an environment cuts its episodes.
    start: Start = field(default_factory=Start)
    final: Numbers | None = None
    name: str | None = None
    description: str | None = None
    # Gives probability and reward in Fractions. None when the doubles are the numbers as written.
    exact: Callable[[], tuple[Numbers, Numbers]] | None = None
    rounding: float = EPSILON  # How far the doubles may be from those, relative to their size.
    is_borrowed: bool = False  # The entries and the rewards of rows may be arrays that their owner will change.
    places: Places = field(default_factory=Places)
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def pays_by_entry(self) -> bool:
        return len(self.reward) != len(self.row_action)

    def pair(self, row: int) -> str:
        state = self.states[bisect_right(self.first_row, row) - 1]
        return f"state {state}" + ("" if self.is_chain else f" under action {self.actions[self.row_action[row]]}")

    def within_step_limit(self, asked: Criterion) -> Criterion:
        if self.step_limit is None:
            return asked
        if asked.average or (asked.horizon or 0) > self.step_limit:
            wanted = "the long run" if asked.average else f"the horizon of {asked.horizon:,}"
            message = f"max_episode_steps cuts episodes after {self.step_limit:,} steps, before {wanted}"
            refuse("conflicting-keys", message, self.places.state(0), "keep one of the two")
        return asked._replace(horizon=asked.horizon or self.step_limit)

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


def uniform_start(states: Indices) -> Start:
    return Start(states, np.full(len(states), 1 / len(states)), explicit=True) if len(states) else Start()


def weighted_start(weights: Numbers, span: Span | None = None) -> Start:
    """The start with a probability for each state."""
    if not (weights >= 0).all():
        refuse("probability-range", "the start has a probability outside 0 to 1", span)
    states, total = indices(np.flatnonzero(weights)), weights.sum()
    if is_far_off(total):
        raise SpecError(sum_problem("start states", weights[states].tolist(), span))
    return Start(states, weights[states] / total, explicit=True)
