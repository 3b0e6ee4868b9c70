"""Strict JSON and CSV, written in pieces so that a million values take little time and memory."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import orjson

from mdpcli.linalg.arrays import Indices
from mdpcli.model import Model, Names
from mdpcli.render.numbers import fraction
from mdpcli.render.text import safe

PIECE = 50_000

Columns = Mapping[str, Any]


class Keyed:
    """A JSON object with a key for each of `states`. `encode` gives the JSON texts of some of those states' values."""

    def __init__(self, names: Names, states: Indices, encode: Callable[[Indices], Iterable[str]]) -> None:
        self.names = names
        self.states = states
        self.encode = encode

    @classmethod
    def numbers(cls, names: Names, states: Indices, values: Any) -> Keyed:
        """`values` holds a number for every state of the model."""
        return cls(names, states, lambda some: json_numbers(values[some]))

    def pieces(self, indent: str) -> Iterator[str]:
        for position, some in enumerate(in_pieces(self.states)):
            entries = map(": ".join, zip(json_strings(self.names.take(some)), self.encode(some), strict=True))
            yield ("," if position else "") + indent + ("," + indent).join(entries)


def question_json(model: Model) -> dict[str, str]:
    return {"criterion": model.criterion.name, "objective": "minimize" if model.objective.minimize else "maximize"}


def in_pieces(items: Any) -> Iterator[Any]:
    return (items[start : start + PIECE] for start in range(0, len(items), PIECE))


def json_text(data: Any) -> Iterator[str]:
    """Dicts, lists, iterators, `Keyed` objects, NumPy numbers, Fractions and infinities as JSON."""
    for piece in _json(data, "\n"):
        yield piece.replace("##[", "#\\u0023[")  # To a CI runner, that would start a command anywhere in a line.
    yield "\n"


def json_strings(texts: Iterable[str]) -> Iterator[str]:
    return map(json.encoder.encode_basestring_ascii, texts)


def json_numbers(values: Any) -> list[str]:
    return _number_texts(values, lambda value: json.dumps(_plain(value)))


def csv_text(blocks: Columns | Iterable[Columns]) -> Iterator[str]:
    """Columns by their headers, or several such blocks of rows. A column is an array, or a list."""
    for position, columns in enumerate([blocks] if isinstance(blocks, Mapping) else blocks):
        if position == 0:
            yield ",".join(_csv_cells(list(columns))) + "\n"
        for piece in zip(*map(in_pieces, columns.values()), strict=True):
            yield "\n".join(map(",".join, zip(*map(_csv_cells, piece), strict=True))) + "\n"


def _json(value: Any, indent: str) -> Iterator[str]:
    inner = indent + "  "
    if isinstance(value, Keyed):
        yield "{"
        yield from value.pieces(inner)
        yield indent + "}" if len(value.states) else "}"
    elif _is_one_line(value, depth=len(indent) // 2):
        yield json.dumps(_plain(value))
    else:
        is_object = isinstance(value, Mapping)
        yield "{" if is_object else "["
        for position, item in enumerate(value):
            yield ("," if position else "") + inner + (f"{json.dumps(str(item))}: " if is_object else "")
            yield from _json(value[item] if is_object else item, inner)
        yield indent + ("}" if is_object else "]")


def _is_one_line(value: Any, depth: int) -> bool:
    """Lists of plain things stay on one line, and so do objects of them below the top two levels."""
    if isinstance(value, Mapping):
        return not value or (depth > 1 and _is_one_line(list(value.values()), depth))
    if isinstance(value, list | tuple):
        return all(not isinstance(item, Mapping) and _is_one_line(item, depth) for item in value)
    return not isinstance(value, Keyed | Iterator)


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return float(value) + 0.0 if math.isfinite(value) else None if math.isnan(value) else str(float(value))
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return fraction(value) if isinstance(value, Fraction) else value


def _number_texts(values: Any, spell: Callable[[Any], str]) -> list[str]:
    """Finite doubles and integers in bulk, and anything else by `spell`."""
    if values.dtype.kind not in "fiu" or not len(values):
        return list(map(spell, values.tolist()))
    # Adding 0 turns -0.0 into 0.0, and makes the array contiguous.
    texts = orjson.dumps(values + 0, option=orjson.OPT_SERIALIZE_NUMPY).decode()[1:-1].split(",")
    for position in np.flatnonzero(~np.isfinite(values)).tolist():
        texts[position] = spell(values[position])
    return texts


def _csv_cells(column: Any) -> list[str]:
    if isinstance(column, np.ndarray):
        is_mask = column.dtype == bool
        return np.where(column, "true", "false").tolist() if is_mask else _number_texts(column, _csv_cell)
    if set(map(type, column)) == {str} and _are_harmless(column):
        return [f'"{text}"' if "," in text else text for text in column]
    return list(map(_csv_cell, column))


def _are_harmless(texts: list[str]) -> bool:
    """Whether at most their commas need care: a quick test of a whole column."""
    joined = '"'.join(["", *texts])
    return joined.isprintable() and joined.count('"') == len(texts) and not re.search('"[-=+@: ]|##', joined)


def _csv_cell(value: Any) -> str:
    if not isinstance(value, str):
        value = _plain(value)
        return "" if value is None else value if isinstance(value, str) else json.dumps(value)
    text = safe(value).replace("##[", "##\\[")
    # An apostrophe keeps a spreadsheet from running a name as a formula.
    if text.lstrip().startswith(("=", "+", "-", "@", "::")) and not re.fullmatch(r"[-+]?[\d.]+", text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text
