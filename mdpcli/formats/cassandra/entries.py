"""The T, O and R tables of a Cassandra file. Entries assign in order, so the last one to cover a cell wins."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import product
from typing import NamedTuple, TypeAlias

from mdpcli.diagnostics import Span
from mdpcli.formats.cassandra.statements import Statement, Token, through
from mdpcli.formats.refusals import refuse
from mdpcli.model import Names
from mdpcli.wording import among

MOST_CELLS = 10_000_000  # That the entries of T, or of O, set.
MOST_PAIRS = 1_000_000

Pattern: TypeAlias = tuple[int | None, ...]  # None is the wildcard.
Distribution: TypeAlias = dict[int, Fraction]


class Axis(NamedTuple):
    kind: str  # State, action or observation.
    names: Names

    def find(self, token: Token) -> int | None:
        """By name or by number. None for the wildcard."""
        if token.text == "*":
            return None
        position = self.names.find(token.text)
        if position is None and token.text.isdecimal() and len(token.text) < 12:
            position = int(token.text)
        if position is None or position >= len(self.names):
            code = "unknown-name" if self.kind == "observation" else f"unknown-{self.kind}"
            refuse(code, f"there is no {self.kind} {token.text}", token.span, among(token.text, self.names))
        return position

    def covered(self, position: int | None) -> Sequence[int]:
        return range(len(self.names)) if position is None else [position]


def check_size(count: int, most: int, what: str, span: Span) -> None:
    if count > most:
        refuse("too-large", f"this makes {count:,} {what}, and a Cassandra file may have {most:,}", span)


def _address(statement: Statement, axes: Sequence[Axis]) -> tuple[Pattern, list[Token]]:
    """The leading `a : s : t` of an entry, and the values after it."""
    body, count = statement.body, 1
    while len(body) > 2 * count and body[2 * count - 1].text == ":":
        count += 1
    if not body or count > len(axes):
        form = " : ".join(axis.kind.upper() for axis in axes)
        refuse("syntax", f"expected at most `{statement.key}: {form}`, then values", statement.span)
    return tuple(map(Axis.find, axes, body[: 2 * count : 2])), body[2 * count - 1 :]


def _expect_values(statement: Statement, values: list[Token], axes: Sequence[Axis]) -> None:
    if len(values) != (count := math.prod(len(axis.names) for axis in axes)):
        refuse("syntax", f"this entry needs {count:,} number{'s' * (count > 1)}, not {len(values):,}", statement.span)


class Probabilities:
    """T or O: a sparse distribution for each action and state."""

    def __init__(self, actions: Axis, states: Axis, outcomes: Axis, reset: Distribution | None = None) -> None:
        self.axes = actions, states, outcomes
        self.reset = reset
        self.rows: dict[tuple[int, int], Distribution] = {}
        self.spans: dict[tuple[int, int], Span] = {}
        self.cells_set = 0

    def assign(self, statement: Statement) -> None:
        pattern, values = _address(statement, self.axes)
        size, word = len(self.axes[2].names), values[0].text if len(values) == 1 else None
        action, state, outcome = (*pattern, None, None)[:3]
        if word == "uniform" and len(pattern) < 3:
            self._set_rows(action, state, dict.fromkeys(range(size), Fraction(1, size)), statement.span)
        elif word == "reset" and len(pattern) == 2 and self.reset:
            self._set_rows(action, state, self.reset, statement.span)
        elif word == "identity" and len(pattern) == 1 and size == len(self.axes[1].names):
            for state in range(size):
                self._set_rows(action, state, {state: Fraction(1)}, statement.head.span)
        else:
            _expect_values(statement, values, self.axes[len(pattern) :])
            chances = [token.probability() for token in values]
            if outcome is not None:
                for pair in self._pairs(action, state, 1, statement.span):
                    self.rows.setdefault(pair, {})[outcome] = chances[0]
            elif len(pattern) == 3:
                self._set_rows(action, state, dict.fromkeys(range(size * bool(chances[0])), chances[0]), statement.span)
            else:
                for at in range(0, len(values), size):
                    row = {outcome: chance for outcome, chance in enumerate(chances[at : at + size]) if chance}
                    span = through(values[at], values[at : at + size])
                    self._set_rows(action, state if len(pattern) == 2 else at // size, row, span)

    def _set_rows(self, action: int | None, state: int | None, row: Distribution, span: Span) -> None:
        for pair in self._pairs(action, state, len(row), span):
            self.rows[pair] = dict(row)

    def _pairs(self, action: int | None, state: int | None, cells: int, span: Span) -> Iterable[tuple[int, int]]:
        actions, states = self.axes[0].covered(action), self.axes[1].covered(state)
        self.cells_set += len(actions) * len(states) * max(cells, 1)
        check_size(self.cells_set, MOST_CELLS, "cells", span)
        pairs = dict.fromkeys(product(actions, states), span)
        self.spans.update(pairs)
        return pairs


class Rewards:
    """R, kept as rules: its wildcards could cover actions x states x states x observations cells."""

    def __init__(self, axes: Sequence[Axis], has_observations: bool) -> None:
        self.axes = axes
        self.has_observations = has_observations
        self.rules: dict[Pattern, tuple[int, Fraction]] = {}
        self.shapes: set[tuple[bool, ...]] = set()  # Which places the rules name.
        self.count = 0

    @property
    def mention_observations(self) -> bool:
        return self.has_observations and any(shape[3] for shape in self.shapes)

    def assign(self, statement: Statement) -> None:
        pattern, values = _address(statement, self.axes)
        free = self.axes[len(pattern) :]
        _expect_values(statement, values, free)
        self.shapes.add((*(place is not None for place in pattern), *(True for _ in free)))
        self.count += 1
        for rest, token in zip(product(*(axis.covered(None) for axis in free)), values, strict=True):
            self.rules[*pattern, *rest] = self.count, token.number()

    def at(self, *cell: int) -> Fraction:
        patterns = (
            tuple(at if named else None for at, named in zip(cell, shape, strict=True)) for shape in self.shapes
        )
        return max(filter(None, map(self.rules.get, patterns)), default=(0, Fraction(0)))[1]
