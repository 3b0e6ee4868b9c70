"""The value of a plain number: a numeral, or an expression over params."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Mapping
from fractions import Fraction

import numpy as np

from mdpcli.diagnostics import Diagnostic
from mdpcli.lang.evaluator import Notes, Scope
from mdpcli.lang.expressions import Expression, ExpressionError, Formula, Param, constant, resolve
from mdpcli.lang.parser import numeral, parse
from mdpcli.wording import closest

_MISWRITTEN = re.compile(r"[-+]?[$€£]?[0-9][0-9.,:_ ]*[%$€£]?")
_LEAST, _MOST = Fraction(1, 2**1074), Fraction(sys.float_info.max)


def is_infinite(text: str) -> bool:
    """Whether the text means to be a number that is not finite."""
    return text.strip().lstrip("+-.").lower() in ("nan", "inf", "infinity", "∞")


class Calculator:
    """A param whose value is None is wrong, and has been reported: to use it is an error without diagnostics."""

    def __init__(self, params: Mapping[str, Param | None]) -> None:
        self.params = params
        self.to_come: Collection[str] | None = ()  # The names of all params; None if they cannot be told.
        self.notes = Notes()

    def number(self, text: str) -> Fraction:
        """Raises `ExpressionError`."""
        if (value := numeral(text)) is None:
            value = self._evaluated(text)
        if value and not _LEAST <= abs(value) <= _MOST:
            raise ExpressionError(Diagnostic("bad-number", f"{text} is beyond the range of double precision"))
        return value

    @np.errstate(all="ignore")
    def _evaluated(self, text: str) -> Fraction:
        if is_infinite(text) and text not in self.params:
            raise ExpressionError(Diagnostic("bad-number", f"{text} is not a finite number"))
        if _MISWRITTEN.fullmatch(text):
            help = "a number has a decimal point, no separators and no unit"
            raise ExpressionError(Diagnostic("bad-number", f"{text} is not a number", None, help))
        tree = parse(text)
        formula = resolve(Formula(tree, text), {part.value: self._meaning(part) for part in tree.names()})
        return Scope(self.notes).evaluate(formula).value().item()

    def _meaning(self, part: Expression) -> Expression:
        name, cause = part.value, None
        if (value := self.params.get(name)) is not None:
            return constant(value)
        if name in self.params or self.to_come is None:
            raise ExpressionError
        if is_infinite(name):
            problem = Diagnostic("bad-number", f"{name} is not a finite number")
        elif name in self.to_come:
            problem = Diagnostic(
                "unknown-name", f"{name} is not defined yet", None, "a param can use only those above it"
            )
        else:
            # Each misspelling needs mending where it stands, while a param that is missing is added once.
            match = closest(name, self.params)
            help = f"did you mean {match}?" if match else f"write a number, or add {name} to params"
            problem, cause = (
                Diagnostic("unknown-name", f"there is no param {name}", None, help),
                None if match else name,
            )
        raise ExpressionError(problem, place=part.place, cause=cause)
