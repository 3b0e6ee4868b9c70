"""The combinations of settings that a sweep visits."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np

from mdpcli.diagnostics import UsageError
from mdpcli.lang.calculator import Calculator
from mdpcli.lang.expressions import ExpressionError

MOST_POINTS = 100_000


def grid_of(settings: Mapping[str, Any]) -> list[dict[str, str]]:
    """Every combination, the last name fastest. Values are text, which `load` reads exactly."""
    if not settings:
        raise UsageError("say what to sweep, such as --set fee=6,12,24 or --set gamma=0.5..0.99:10")
    lists = [_values(name, given) for name, given in settings.items()]
    _check_size(math.prod(map(len, lists)))
    return [dict(zip(settings, values, strict=True)) for values in product(*lists)]


def as_number(value: str) -> int | float | str:
    """A setting as a number, unless it is a list or a formula of other params."""
    number = _number(value)
    return value if number is None else int(number) if number.denominator == 1 else float(number)


def _values(name: str, given: Any) -> list[str]:
    if isinstance(given, str):
        values = [value for part in _parts(given) for value in _spread(name, part)]
    else:
        values = list(map(str, given if np.iterable(given) else [given]))
    if not values or "" in values:
        raise UsageError(f"a value of {name} is missing in {given!r}")
    return values


def _parts(text: str) -> list[str]:
    """Split at the commas outside brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]


def _spread(name: str, part: str) -> list[str]:
    """`1..5` is the whole numbers, and `0..1:5` five evenly spaced ones. Both include their ends."""
    if not (match := re.fullmatch(r"(.*?)\.\.([^:]*)(?::(.*))?", part)):
        return [part]
    low, high = _number(match[1]), _number(match[2])
    if low is None or high is None:
        raise UsageError(f"a range has a number at each end, as in {name}=0.5..0.9:5, unlike {part}")
    if match[3] is None and not low.denominator == high.denominator == 1:
        raise UsageError(f"say how many points {part} has, as in {name}={part}:10")
    count = abs(high - low) + 1 if match[3] is None else _number(match[3])
    if count is None or count.denominator != 1 or count < (1 if low == high else 2):
        raise UsageError(f"after the colon of {part} comes the number of points, which is at least 2")
    _check_size(int(count))
    return [str(low + (high - low) * point / max(int(count) - 1, 1)) for point in range(int(count))]


def _number(text: str) -> Fraction | None:
    try:
        return Calculator({}).number(text.strip())
    except ExpressionError:
        return None


def _check_size(points: int) -> None:
    if points > MOST_POINTS:
        raise UsageError(f"a sweep has at most {MOST_POINTS:,} points, and this one would have {points:,}")
