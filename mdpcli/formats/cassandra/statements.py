"""Cuts a Cassandra file into statements, such as `T: a : s : t 0.5`. Line ends mean nothing in this format."""

import re
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from mdpcli.diagnostics import Span
from mdpcli.formats.columns import fits_a_double, fraction
from mdpcli.formats.refusals import line_span, refuse
from mdpcli.formats.sums import ROUNDED_SUM

MOST_BYTES = 32 * 2**20
KEYWORDS = {"discount", "values", "states", "actions", "observations", "start", "T", "O", "R"}
TOKEN = re.compile(r"[^\s:*]+|[:*]")

_fraction = lru_cache(maxsize=4096)(fraction)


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
        return through(self.head, [token for token in self.body if token.line == self.head.line])


def through(first: Token, others: list[Token]) -> Span:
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
