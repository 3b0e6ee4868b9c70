"""The statements of a Cassandra file, such as `T: a : s : t 0.5`, and the T, O and R tables that they fill.

Line ends mean nothing in this format. Entries assign in order, so the last one to cover a cell wins.
"""

import math
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple, TypeAlias

from mdpcli.diagnostics import Span
from mdpcli.formats.columns import fits_a_double, fraction
from mdpcli.formats.refusals import line_span, refuse
from mdpcli.formats.sums import ROUNDED_SUM
from mdpcli.model import Names
from mdpcli.wording import among

MOST_BYTES = 32 * 2**20
KEYWORDS = {"discount", "values", "states", "actions", "observations", "start", "T", "O", "R"}
TOKEN = re.compile(r"[^\s:*]+|[:*]")

_fraction = lru_cache(maxsize=4096)(fraction)

MOST_CELLS = 10_000_000  # That the entries of T, or of O, set.
MOST_PAIRS = 1_000_000

Pattern: TypeAlias = tuple[int | None, ...]  # None is the wildcard.
Distribution: TypeAlias = dict[int, Fraction]


class Token(NamedTuple):
    text: str
    file: str
    line: int
    column: int

    @property
    def span(self) -> Span:
        return Span(self.file, self.line, self.column, self.line, self.column + len(self.text))

    def number(self) -> Fraction:
        number = _fraction(self.text)
        if number is None or not fits_a_double(number):
            refuse("bad-number", f"{self.text[:40]} is not a number that a double can hold", self.span)
        return number

    def probability(self) -> Fraction:
        number = self.number()
        if not 0 <= number.numerator <= number.denominator * (1 + ROUNDED_SUM):
            refuse("probability-range", f"the probability {self.text} is not between 0 and 1", self.span)
        return number


class Statement(NamedTuple):
    head: Token
    key: str  # The keyword, or `start include` or `start exclude`.
    body: list[Token]  # What follows the keyword's colon.

    @property
    def span(self) -> Span:
        return _through(self.head, [token for token in self.body if token.line == self.head.line])


def _through(first: Token, others: list[Token]) -> Span:
    last = (others[-1] if others else first).span
    return first.span._replace(end_line=last.end_line, end_column=last.end_column)


def read_statements(path: Path) -> list[Statement]:
    file = str(path)
    if path.stat().st_size > MOST_BYTES:
        refuse("too-large", f"a Cassandra file may have {MOST_BYTES >> 20} MB", line_span(file, 1))
    lines = path.read_text("utf-8-sig", errors="replace").split("\n")
    tokens = [
        Token(match[0], file, number, match.start() + 1)
        for number, line in enumerate(lines, 1)
        for match in TOKEN.finditer(line.partition("#")[0])
    ]
    texts = [token.text for token in tokens] + ["", ""]
    starts = [
        at
        for at, text in enumerate(texts)
        if text in KEYWORDS and texts[at + 1] in (":", "include", "exclude") and texts[at - 1] != ":"
    ]
    if starts[:1] != [0]:
        span = tokens[0].span if tokens else line_span(file, 1)
        refuse("syntax", "this is not the start of a Cassandra file", span, "one begins like `discount: 0.95`")
    statements = []
    for start, end in pairwise([*starts, len(tokens)]):
        colon = start + (1 if texts[start + 1] == ":" else 2)
        if texts[colon] != ":" or (colon > start + 1 and texts[start] != "start"):
            refuse("syntax", f"a colon must follow {texts[start]}", tokens[start].span)
        statements.append(Statement(tokens[start], " ".join(texts[start:colon]), tokens[colon + 1 : end]))
    return statements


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
                    span = _through(values[at], values[at : at + size])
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
