"""Reads CSV as spreadsheets save it: with titles, any usual separator, empty rows and decimal commas."""

import csv
import re
import unicodedata
from array import array
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, compress, islice, zip_longest
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from mdpcli.diagnostics import Diagnostic, Span, SpecError
from mdpcli.formats.columns import Column, Lines, Numerals
from mdpcli.formats.refusals import first_few, line_span, refuse
from mdpcli.linalg.arrays import indices
from mdpcli.runtime import progress

DELIMITERS = "\t|;,"  # On a tie the first is taken, so that a lone column may have decimal commas.
MOST_TITLE_LINES = 100
LONGEST_LINE = 1 << 20
BLOCK = 500  # Rows at a time: few enough to stay in the processor's cache, and out of the garbage collector's way.

GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([.,'\s])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?")  # Such as 1,234.5.
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


class Header(NamedTuple):
    delimiter: str
    cells: list[str]
    names: list[str | None]  # None for a column that means nothing to us.
    span: Span


@contextmanager
def opened(path: Path) -> Iterator[tuple[Iterator[str], "array[int]"]]:
    """The lines, and the widths of those that have been read."""
    widths = array("I")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield chain.from_iterable(_batches(file, widths, str(path))), widths
    except UnicodeDecodeError:
        refuse("syntax", "the file is not UTF-8 text", line_span(str(path), 1), "save it as CSV UTF-8")


def _batches(file: IO[str], widths: "array[int]", name: str) -> Iterator[Iterator[str]]:
    """Lines, of which it notes the widths."""
    while batch := list(islice(iter(partial(file.readline, LONGEST_LINE), ""), 20)):
        widths.extend(map(len, map(str.rstrip, batch)))
        if max(map(len, batch)) == LONGEST_LINE:
            refuse("too-large", f"a line may have {LONGEST_LINE:,} characters", line_span(name, len(widths)))
        yield map(partial(unicodedata.normalize, "NFC"), batch)  # Names that look the same are the same.


def folded(name: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFC", name).lower())


def split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])


def find_header(
    lines: Iterator[str],
    file: str,
    required: Collection[str],
    meaning: Callable[[str], str | None],
    help: Callable[[list[str]], str | None],
) -> Header:
    """The first line that names the columns, under any of the usual separators. `help` sees the nearest miss."""
    nearest, missing = Header("", [], [], line_span(file, 1)), set(required)
    for number, line in enumerate(islice(lines, MOST_TITLE_LINES), 1):
        span = line_span(file, number, len(line.rstrip()))
        ways = [(delimiter, split(line, delimiter)) for delimiter in DELIMITERS]
        for delimiter, cells in sorted(ways, key=lambda way: -len(way[1])):
            header = Header(delimiter, cells, list(map(meaning, cells)), span)
            if not (absent := set(required).difference(header.names)):
                return header
            if (len(absent), -sum(map(bool, cells))) < (len(missing), -sum(map(bool, nearest.cells))):
                nearest, missing = header, absent
    message = f"there is no header with a column for {', '.join(sorted(missing))}"
    raise SpecError(Diagnostic("missing-key", message, nearest.span, help(nearest.cells)))


def read_columns(
    lines: Iterator[str], header: Header, widths: "array[int]", repeating: Collection[str] = ()
) -> tuple[dict[str, Column], Lines]:
    """The known columns, and the line of each row."""
    columns = {name: Column(forgetful=name not in repeating) for name in header.names if name}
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
    return columns, Lines(header.span.file, indices(numbers), indices(widths)[indices(numbers) - 1])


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


def with_decimal_points(columns: list[Column], delimiter: str, lines: Lines, found: list[Diagnostic]) -> list[Numerals]:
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
