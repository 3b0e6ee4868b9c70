"""Strict JSON, written in pieces so that a million values take little time and memory."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any, Self

import numpy as np

from mdpcli.formats.csv.csv_text import Columns as Columns
from mdpcli.formats.csv.csv_text import in_pieces, number_texts
from mdpcli.linalg.arrays import Indices
from mdpcli.model import Model, Names
from mdpcli.wording import fraction_text


class Keyed:
    """A JSON object with a key for each of `states`. `encode` gives the JSON texts of some of those states' values."""

    def __init__(self, names: Names, states: Indices, encode: Callable[[Indices], Iterable[str]]) -> None:
        self.names = names
        self.states = states
        self.encode = encode

    @classmethod
    def numbers(cls, names: Names, states: Indices, values: Any) -> Self:
        """`values` holds a number for every state of the model."""
        return cls(names, states, lambda some: json_numbers(values[some]))

    def pieces(self, indent: str) -> Iterator[str]:
        for position, some in enumerate(in_pieces(self.states)):
            entries = map(": ".join, zip(json_strings(self.names.take(some)), self.encode(some), strict=True))
            yield ("," if position else "") + indent + ("," + indent).join(entries)


class Encoded(str):
    """A value that is JSON already."""


def question_json(model: Model) -> dict[str, str]:
    return {"criterion": model.criterion.name, "objective": "minimize" if model.objective.minimize else "maximize"}


def json_text(data: Any) -> Iterator[str]:
    """Dicts, lists, iterators, `Keyed` objects, NumPy numbers, Fractions and infinities as JSON."""
    for piece in _json(data, "\n"):
        yield piece.replace("##[", "#\\u0023[")  # To a CI runner, that would start a command anywhere in a line.
    yield "\n"


def json_strings(texts: Iterable[str]) -> Iterator[str]:
    return map(json.encoder.encode_basestring_ascii, texts)


def json_numbers(values: Any) -> list[str]:
    return number_texts(values, lambda value: json.dumps(_plain(value)))


def _json(value: Any, indent: str) -> Iterator[str]:
    inner = indent + "  "
    if isinstance(value, Encoded):
        yield value
    elif isinstance(value, Keyed):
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
    return fraction_text(value) if isinstance(value, Fraction) else value
