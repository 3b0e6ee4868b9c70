"""Reads CSV as spreadsheets save it: one line for each outcome, below a header."""

import csv
import re
import unicodedata
from array import array
from collections.abc import Iterator
from functools import partial
from itertools import chain, compress, islice, repeat, zip_longest
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from mdpcli.diagnostics import Diagnostic, Span, SpecError
from mdpcli.formats.columns import Column, Lines, Numerals
from mdpcli.formats.csv.csv_text import FORMULA
from mdpcli.formats.draft import Draft, Places
from mdpcli.formats.refusals import first_few, line_span, refuse
from mdpcli.linalg.arrays import Indices, indices, offsets
from mdpcli.linalg.matrix import Sparse
from mdpcli.model import Listed
from mdpcli.runtime import progress

SPELLINGS = {
    "state": "state states from",
    "action": "action actions",
    "next": "next nextstate to",
    "probability": "probability probabilities prob p",
    "reward": "reward rewards",
    "cost": "cost costs",
}
MEANINGS = {spelling: name for name, spellings in SPELLINGS.items() for spelling in spellings.split()}
NAMING = ("state", "action", "next")
REQUIRED = {"state", "next", "probability"}
ENDINGS = {"done", "terminal", "terminated", "is_terminal"}  # Passing over such a column would change the model.
HEADER_HELP = "the columns are state, action, next, probability, and reward or cost"
MOST_TITLE_LINES = 100
LONGEST_LINE = 1 << 20
BLOCK = 500  # Rows at a time: few enough to stay in the processor's cache, and out of the garbage collector's way.

GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([.,'\s])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?")  # Such as 1,234.5.
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


class Header(NamedTuple):
    delimiter: str
    names: list[str | None]  # None for a column that means nothing to us.
    span: Span


def read_csv(path: Path) -> Draft:
    widths = array("I")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = chain.from_iterable(_batches(file, widths, str(path)))
            header = _header(lines, str(path))
            columns, line = _cells(lines, header)
    except UnicodeDecodeError:
        refuse("syntax", "the file is not UTF-8 text", line_span(str(path), 1), "save it as CSV UTF-8")
    return _draft(header, columns, Lines(str(path), line, indices(widths)[line - 1]))


def _batches(file: IO[str], widths: "array[int]", name: str) -> Iterator[Iterator[str]]:
    """Lines, of which it notes the widths."""
    while batch := list(islice(iter(partial(file.readline, LONGEST_LINE), ""), 20)):
        widths.extend(map(len, map(str.rstrip, batch)))
        if max(map(len, batch)) == LONGEST_LINE:
            refuse("too-large", f"a line may have {LONGEST_LINE:,} characters", line_span(name, len(widths)))
        yield map(partial(unicodedata.normalize, "NFC"), batch)  # Names that look the same are the same.


def _header(lines: Iterator[str], file: str) -> Header:
    """The first line that names the columns, under any of the usual separators."""
    nearest, missing = line_span(file, 1), REQUIRED
    for number, line in enumerate(islice(lines, MOST_TITLE_LINES), 1):
        span = line_span(file, number, len(line.rstrip()))
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            names = [MEANINGS.get(re.sub(r"[\s_-]", "", cell.lower())) for cell in cells]
            if REQUIRED.issubset(names):
                _check_columns(cells, names, span)
                return Header(delimiter, names, span)
            if len(REQUIRED.difference(names)) < len(missing):
                nearest, missing = span, REQUIRED.difference(names)
    message = f"there is no header with a column for {', '.join(sorted(missing))}"
    raise SpecError(Diagnostic("missing-key", message, nearest, HEADER_HELP))


def _check_columns(cells: list[str], names: list[str | None], span: Span) -> None:
    for name in SPELLINGS:
        if names.count(name) > 1:
            refuse("duplicate-key", f"there are two columns for {name}", span)
    if "reward" in names and "cost" in names:
        fix = "subtract one from the other, in a single column"
        refuse("mixed-objective", "there is a column of rewards and one of costs", span, fix)
    for cell in cells:
        if cell.strip().lower() in ENDINGS:
            fix = "remove it, lead those rows to a state of their own, and let that stay where it is for 0"
            refuse("unknown-key", f"the column {cell.strip()} cannot end episodes", span, fix)
    # A column of notes does no harm, but one that may be a misspelt action or reward cannot be passed over.
    if "action" not in names or not ("reward" in names or "cost" in names):
        for cell, meaning in zip(cells, names, strict=True):
            if cell.strip() and not meaning:
                refuse("unknown-key", f"the column {cell.strip()} is not known", span, HEADER_HELP)


def _cells(lines: Iterator[str], header: Header) -> tuple[dict[str, Column], Indices]:
    """The known columns, and the line of each row."""
    columns = {name: Column(forgetful=name not in NAMING) for name in header.names if name}
    numbers = array("I")
    for rows, starts in _blocks(lines, header):
        cells = [list(map(str.strip, column)) for column in zip_longest([""] * len(header.names), *rows, fillvalue="")]
        if any(map(any, cells[len(header.names) :])):
            line = next(compress([0, *starts], map(any, zip(*cells[len(header.names) :], strict=True))))
            fix = f"put quotes around a cell that holds `{header.delimiter}`"
            refuse("syntax", "this row has more cells than the header", line_span(header.span.file, line), fix)
        known = {name: column[1:] for name, column in zip(header.names, cells, strict=False) if name}
        filled = list(map(any, zip(*known.values(), strict=True)))
        numbers.extend(compress(starts, filled))
        for name, column in known.items():
            columns[name].extend(compress(column, filled))
        progress.report(f"reading line {starts[-1]:,}")
    if not numbers:
        refuse("missing-key", "no rows follow the header", header.span)
    return columns, indices(numbers)


def _blocks(lines: Iterator[str], header: Header) -> Iterator[tuple[list[list[str]], list[int]]]:
    """Rows, with the lines that they start on."""
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    below_header = line = header.span.line + 1
    while True:
        rows, starts = [], []
        try:
            for row in islice(reader, BLOCK):
                rows.append(row)
                starts.append(line)
                line = below_header + reader.line_num
        except csv.Error as error:
            span = line_span(header.span.file, line)
            refuse("syntax", f"this row is not CSV: {error}", span, "is a quote left open?")
        if not rows:
            return
        yield rows, starts


def _draft(header: Header, columns: dict[str, Column], lines: Lines) -> Draft:
    found = [
        Diagnostic("missing-key", f"this row has no {name}", lines(row), "fill in every row, also below merged cells")
        for name in NAMING
        if name in columns and "" in columns[name].texts
        for row in first_few(columns[name].codes == columns[name].texts.index(""))
    ]
    nothing = Column(repeat("", len(lines.number)))
    actions, paid = columns.get("action", nothing), columns.get("reward") or columns.get("cost", nothing)
    chances, rewards = _with_decimal_points([columns["probability"], paid], header.delimiter, lines, found)
    rewards = rewards._replace(texts=[text or "0" for text in rewards.texts])
    probability, reward = chances.doubles(lines, found), rewards.doubles(lines, found)
    if found:
        raise SpecError(*found)

    sources, targets = columns["state"], columns["next"]
    states = Column(sources.texts + targets.texts)
    target = states.codes[len(sources.texts) :][targets.codes]
    # Rows are grouped by state, and within a state they keep the order in which its actions first appear.
    pairs = sources.codes.astype(np.int64) << 32 | actions.codes
    _, first_seen, pair, sizes = np.unique(pairs, return_index=True, return_inverse=True, return_counts=True)
    order = np.lexsort((first_seen[pair], sources.codes))
    row_order = np.lexsort((first_seen, sources.codes[first_seen]))
    heads = first_seen[row_order]
    mentions = np.concatenate([_first_uses(sources), _first_uses(targets)])[_first_uses(states)]
    return Draft(
        _names(states),
        _names(actions),
        offsets(np.bincount(sources.codes[heads], minlength=len(states.texts))),
        actions.codes[heads],
        Sparse(offsets(sizes[row_order]), target[order], probability[order]),
        reward[order],
        undeclared=len(states.texts) - len(sources.texts),
        minimize="cost" in columns,
        has_rewards="cost" in columns or "reward" in columns,
        is_chain="action" not in columns,
        exact=lambda: (chances.fractions()[order], rewards.fractions()[order]),
        places=Places(lines.file, lines.take(mentions), lines.take(heads), lines.take(order)),
    )


def _first_uses(column: Column) -> Indices:
    """Codes are handed out in order, so a new one is higher than all before it."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(column.codes), prepend=-1))


def _names(column: Column) -> Listed:
    return Listed(text[1:] if text.startswith("'") and FORMULA.match(text) else text for text in column.texts)


def _with_decimal_points(
    columns: list[Column], delimiter: str, lines: Lines, found: list[Diagnostic]
) -> list[Numerals]:
    """Whether 1,234 or 1.234 is over a thousand is for the file's other numbers to tell."""
    if delimiter != ";" and not any(re.search(r"[,'\s]", "".join(column.texts)) for column in columns):
        return [Numerals(column.texts, column.codes) for column in columns]
    sure = "".join(_ungrouped(text) for column in columns for text in column.texts if not THOUSANDS.fullmatch(text))
    marks = {mark for mark in ".," if mark in sure}
    for column in columns:
        unsure = [bool((match := THOUSANDS.fullmatch(text)) and {match[1]} != marks) for text in column.texts]
        for row in first_few(np.array(unsure)[column.codes]):
            text = column.texts[column.codes[row]]
            fix = f"write {re.sub('[.,]', '', text)} or {text}0"
            found.append(Diagnostic("bad-number", f"{text} may or may not have a thousands separator", lines(row), fix))
    return [Numerals([_ungrouped(text).replace(",", ".") for text in column.texts], column.codes) for column in columns]


def _ungrouped(text: str) -> str:
    match = None if THOUSANDS.fullmatch(text) else GROUPED.fullmatch(text)
    return match[1].replace(match[2], "") + (match[3] or "") if match else text
