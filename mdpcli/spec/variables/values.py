"""What an expression gives, and the sets of values that a variable or a choice can take."""

from __future__ import annotations

import re
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property
from typing import TypeAlias

import numpy as np

from mdpcli.linalg.arrays import Indices, Mask, Numbers
from mdpcli.spec.variables.arithmetic import Number
from mdpcli.wording import listing, shown

Value: TypeAlias = "Number | Numbers"  # Numbers in bulk, or an array of names.

_TRUTHS = {"false": "0", "true": "1"}
_NUMERAL = re.compile(r"[-+]?[0-9]{1,99}(\.[0-9]{1,99}|/[1-9][0-9]{0,99})?")


def rearranged(value: Value, move: Callable[[Numbers], Numbers]) -> Value:
    return value.rearranged(move) if isinstance(value, Number) else move(value)


def element(array: Numbers, case: tuple[int, ...]) -> Numbers:
    """The one element that broadcasting would put at this index."""
    index = tuple(at if size > 1 else 0 for at, size in zip(case[-array.ndim :], array.shape, strict=True))
    return np.array([array[index]], array.dtype)


def written(value: Value, case: tuple[int, ...]) -> str:
    """One case of a value, for a message."""
    one = rearranged(value, lambda array: element(array, case))
    return shown(one.doubles().item()) if isinstance(one, Number) else one.item()


class Domain:
    """A range of integers, a list of numbers, or a list of names."""

    def __init__(self, values: range | tuple[str, ...]) -> None:
        self.values = values
        numerals = [] if isinstance(values, range) else [_TRUTHS.get(text.lower(), text) for text in values]
        self.has_names = not all(map(_NUMERAL.fullmatch, numerals))
        self.names = tuple(map(str, values)) if self.has_names else ()
        self._numerals = numerals

    def __len__(self) -> int:
        return len(self.values)

    def __str__(self) -> str:
        values = self.values
        return f"{values[0]}..{values[-1]}" if isinstance(values, range) else f"[{listing(values)}]"

    def at(self, positions: Indices) -> Value:
        if isinstance(self.values, range):
            return Number.plain(positions + np.int64(self.values.start))
        return rearranged(self._listed, lambda array: array[positions])

    def locate(self, value: Value) -> tuple[Indices, Mask]:
        """The position of each case of a value of the right kind, and whether it is really there."""
        if isinstance(self.values, range):
            assert isinstance(value, Number)
            whole = value.floor().top
            is_there = value.is_whole() & (whole >= self.values.start) & (whole < self.values.stop)
            return np.where(is_there, whole, self.values.start).astype(np.int64) - self.values.start, is_there
        keys, wanted = (part.doubles() if isinstance(part, Number) else part for part in (self._listed, value))
        order = np.argsort(keys)
        # Numbers go to the nearest one listed.
        borders = keys[order][:-1] if self.has_names else keys[order][:-1] + np.diff(keys[order]) / 2
        positions = order[np.searchsorted(borders, wanted)]
        found = self.at(positions)
        if isinstance(found, Number) and isinstance(value, Number):
            return positions, found.compare(np.equal, value)
        return positions, np.asarray(found == value)

    @cached_property
    def _listed(self) -> Value:
        return np.array(self.values) if self.has_names else Number.of(*map(Fraction, self._numerals))
