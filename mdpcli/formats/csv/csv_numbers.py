"""Reads exact numbers from CSV: a column as a list, a column by another as a mapping, or a whole file as a matrix."""

import re
from fractions import Fraction
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np

from mdpcli.diagnostics import Diagnostic, SpecError
from mdpcli.formats.columns import Column, Lines
from mdpcli.formats.csv import csv_cells
from mdpcli.formats.csv.csv_cells import Header, folded
from mdpcli.formats.refusals import line_span, refuse
from mdpcli.lang.expressions import Param
from mdpcli.linalg.arrays import Numbers
from mdpcli.wording import listing

_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s*(%|/\s*\d+)?")  # As any spreadsheet may write it.
_TOTALS = {"total", "totals", "total:", "grandtotal", "sum"}


def read_list(path: Path, column: str) -> tuple[Fraction, ...]:
    """A column may end before the others do, but has no gaps."""
    cells, delimiter, lines = _columns(path, [column])
    rows = np.arange(_length(cells[0]))
    return tuple(_numbers(cells[:, rows], delimiter, lines.take(rows))[0])


def read_mapping(path: Path, column: str, by: str) -> dict[int, Param]:
    cells, delimiter, lines = _columns(path, [column, by])
    rows = np.flatnonzero((cells[:, : _length(cells[0])] != "").any(axis=0))
    lines, mapping = lines.take(rows), {}
    for row, (value, key) in enumerate(_numbers(cells[:, rows], delimiter, lines).T):
        if key.denominator != 1:
            refuse("bad-number", f"{by} is {cells[1, rows[row]]}, but a key must be a whole number", lines(row))
        if key in mapping:
            refuse("duplicate-key", f"{by} {key} is given twice", lines(row), "keep one row for each key")
        mapping[int(key)] = value
    return mapping


def read_matrix(path: Path) -> tuple[tuple[Fraction, ...], ...]:
    with csv_cells.opened(path) as (text, widths):
        head = list(islice(text, csv_cells.MOST_TITLE_LINES))
        ways = [[csv_cells.split(line, delimiter) for line in head] for delimiter in csv_cells.DELIMITERS]
        # Split at its decimal commas, a row has more cells, but less of it stands in numbers.
        scores = [sum(len(cell) for row in way if row[1:] for cell in row if _is_number(cell)) for way in ways]
        best = scores.index(max(scores))
        names = list(map(str, range(max(map(len, ways[best]), default=0))))
        header = Header(csv_cells.DELIMITERS[best], names, [*names], line_span(str(path), 0))
        if not any(cell.strip() for row in ways[best] for cell in row):
            refuse("missing-key", "the file has no numbers", line_span(str(path), 1))
        columns, lines = csv_cells.read_columns(chain(head, text), header, widths)
    cells = _table(columns, lines, names).T
    used = np.flatnonzero((cells != "").any(axis=0))
    rows, side = _without_names(cells := cells[:, used[0] : used[-1] + 1], lines)
    return tuple(map(tuple, _numbers(cells[rows, side:].T, header.delimiter, lines.take(rows)).T))


def _without_names(cells: Numbers, lines: Lines) -> tuple[Numbers, int]:
    """The rows below any title and headings, and how many columns of names there are along the side."""
    is_number = np.vectorize(_is_number, [bool])
    top = next((at for at, row in enumerate(cells) if is_number(row).any()), None)
    if top is None:
        refuse("missing-key", "the file has no numbers", lines(0))
    corner, *rest = cells[top]
    has_words = not is_number(cells[top:, 0]).any()
    has_headings = top > 0 and all(cells[top - 1, 1:])
    is_counting = all(map(str.isdecimal, rest)) and all(a < b for a, b in pairwise(map(int, rest)))
    if is_counting and not has_headings and not _is_number(corner) and top + 1 < len(cells):
        if not (corner and has_words):
            return np.arange(top + 1, len(cells)), 1
        if len(rest) > 1 and int(rest[0]) <= 1 and int(rest[-1]) - int(rest[0]) < len(rest):
            fix = "if they are headings, empty the first cell; if not, add a row of headings in words"
            refuse("syntax", "these may be headings or numbers", lines(top), fix)
    return np.arange(top, len(cells)), int(has_words or (has_headings and not cells[top - 1, 0]))


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def _columns(path: Path, wanted: list[str]) -> tuple[Numbers, str, Lines]:
    """The cells of those columns, in each row that holds anything at all."""

    def help(cells: list[str]) -> str | None:
        return f"the columns are {listing([cell.strip() for cell in cells if cell.strip()])}" if any(cells) else None

    meanings = {folded(name): name for name in wanted}
    with csv_cells.opened(path) as (text, widths):
        header = csv_cells.find_header(
            text, str(path), meanings.values(), lambda cell: meanings.get(folded(cell)), help
        )
        places = [_place(header, name) for name in wanted]
        header = header._replace(names=list(map(str, range(len(header.cells)))))
        columns, lines = csv_cells.read_columns(text, header, widths)
    cells = _table(columns, lines, list(map(str, places)))
    if not cells[0].any():
        refuse("missing-key", f"the column {wanted[0]} is empty", header.span)
    return cells, header.delimiter, lines


def _place(header: Header, name: str) -> int:
    """Letter case counts only where it tells two columns apart."""
    places = [at for at, cell in enumerate(header.cells) if cell.strip() == name]
    places = places or [at for at, cell in enumerate(header.cells) if folded(cell) == folded(name)]
    if len(places) > 1:
        refuse("duplicate-key", f"there are two columns for {name}", header.span)
    return places[0]


def _table(columns: dict[str, Column], lines: Lines, wanted: list[str]) -> Numbers:
    if any(folded(column.texts[column.codes[-1]]) in _TOTALS for column in columns.values()):
        refuse("syntax", "a row of totals would be read as one more row of data", lines(-1), "remove it")
    return np.stack([np.array(columns[name].texts, object)[columns[name].codes] for name in wanted])


def _length(column: Numbers) -> int:
    return int(np.flatnonzero(column != "")[-1]) + 1


def _numbers(columns: Numbers, delimiter: str, lines: Lines) -> Numbers:
    found: list[Diagnostic] = []
    places = lines.take(np.tile(np.arange(columns.shape[1]), len(columns)))
    [numerals] = csv_cells.with_decimal_points([Column(columns.flat)], delimiter, places, found)
    numerals.doubles(places, found)
    if found:
        raise SpecError(*found)
    return numerals.fractions().reshape(columns.shape)
