"""A rectangle of characters that can say where each one was written."""

import re
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from mdpcli.diagnostics import Span
from mdpcli.linalg.arrays import Mask
from mdpcli.spec import limits
from mdpcli.spec.reading import Reading
from mdpcli.spec.tree import Node

_WALL_AND_CELLS = re.compile(r" +#( +\S)* *$", re.MULTILINE)


class Line(NamedTuple):
    node: Node
    start: int
    text: str

    @property
    def span(self) -> Span | None:
        return self.node.within(self.start, self.start + len(self.text))


class Drawing(NamedTuple):
    lines: list[Line]
    symbols: np.ndarray[Any, Any]

    def span(self, row: int, column: int) -> Span | None:
        node, start, text = self.lines[row]
        at = start + next(islice(re.finditer(r"\S", text), column, None)).start()
        return node.within(at, at + 1)

    def first(self, mask: Mask) -> tuple[int, int]:
        return divmod(int(mask.argmax()), mask.shape[1])


def read_drawing(reading: Reading, node: Node, what: str) -> Drawing | None:
    """A block of text, or a list of rows. Spaces and empty lines are ignored."""
    parts = node.elements() if node.is_list else [node]
    help = "write `|`, then a line for each row"
    if wrong := [part for part in parts if not part.is_text]:
        reading.wrong_type(wrong[0], what, "text", help)
        return None
    lines = [Line(part, m.start(), m[0].rstrip()) for part in parts for m in re.finditer(r"\S.*", part.value)]
    rows = ["".join(line.text.split()) for line in lines]
    if not rows:
        reading.report("bad-map", f"{what} is empty", node, help)
        return None
    if len(rows) == 1 and (span := lines[0].span) and span.end_line > span.line:
        reading.report("bad-map", f"YAML joins the rows of {what} into one", node.key, help)
        return None
    if cut := next((part for part in parts if _is_cut_at_a_wall(part)), None):
        reading.report("bad-map", f"YAML takes the rest of this row of {what} for a comment", cut, help)
        return None
    lengths = np.array(list(map(len, rows)))
    if lengths.sum() > limits.MAP_CELLS:
        reading.report("too-large", f"{what} has {lengths.sum():,} cells; the limit is {limits.MAP_CELLS:,}", node.key)
        return None
    usual = lengths[np.bincount(lengths)[lengths].argmax()]
    uneven = np.flatnonzero(lengths != usual)
    for row in uneven[:3]:
        message = (
            f"row {row + 1} of {what} has {lengths[row]} cells, and row {(lengths == usual).argmax() + 1} has {usual}"
        )
        reading.report("bad-map", message, lines[row].span, "a cell is one character, and spaces are ignored")
    return None if len(uneven) else Drawing(lines, np.array(rows).view("U1").reshape(len(rows), -1))


def _is_cut_at_a_wall(row: Node) -> bool:
    """Whether the row has no quotes, and what follows it on its line looks more like cells than like words."""
    text = row.value
    return getattr(text, "plain", False) and bool(_WALL_AND_CELLS.match(row.document.source, text.end))
