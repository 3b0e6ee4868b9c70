"""The exact value of a number, or of an expression over params."""

from __future__ import annotations

import ast
import math
import operator
import re
import sys
from collections.abc import Callable, Collection, Mapping
from decimal import Context
from fractions import Fraction
from itertools import pairwise
from typing import Any, TypeAlias

from mdpcli.linalg.arrays import EPSILON
from mdpcli.spec import limits
from mdpcli.spec.expressions import DECIMAL, ExpressionError, parse
from mdpcli.wording import closest, shown

Param: TypeAlias = "Fraction | tuple[Param, ...]"

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_EXACT: dict[str, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "abs": abs,
    "floor": math.floor,
    "ceil": math.ceil,
    "clamp": lambda x, low, high: min(max(x, low), high),
}
_MISWRITTEN = re.compile(r"[-+]?[$€£]?[0-9][0-9.,:_ ]*[%$€£]?")
NOISE = 8 * EPSILON  # Doubles that are this close, relative to their size, count as equal.
TOO_MANY_DIGITS = "a number with too many digits"
NOT_FINITE = {"nan", "inf", "infinity", "∞"}


class Double(Fraction):
    """A number that was taken at double precision, or worked out from one. Its last few bits are noise."""

    @classmethod
    def near(cls, value: Fraction | float) -> Double:
        """A short decimal if there is one within the noise, so that floor(log(1000) / log(10)) is 3."""
        exact, short = Fraction(value), Fraction(shown(value))
        return cls(short if abs(short - exact) <= NOISE * abs(exact) else exact)


class AlreadyReported(Exception):
    """The expression uses a param that is itself wrong."""


class Calculator:
    """A param whose value is None is wrong, and has been reported."""

    def __init__(self, params: Mapping[str, Param | None]) -> None:
        self.params = params
        self.to_come: Collection[str] | None = ()  # The names of all params; None if they cannot be told.
        self.irrational: str | None = None  # A function that was taken at double precision.

    def number(self, text: str) -> Fraction:
        """Raises `ExpressionError` or `AlreadyReported`."""
        if text.strip().lstrip("+-.").lower() in NOT_FINITE and text not in self.params:
            raise ExpressionError("bad-number", f"{text} is not a finite number")
        if _MISWRITTEN.fullmatch(text) and not DECIMAL.fullmatch(text.rstrip("% ")):
            help = "a number has a decimal point, no separators and no unit"
            raise ExpressionError("bad-number", f"{text} is not a number", help=help)
        value = self.evaluate(parse(text))
        if value and not Fraction(1, 2**1074) <= abs(value) <= sys.float_info.max:
            raise ExpressionError("bad-number", f"{text} is beyond the range of double precision")
        return value

    def evaluate(self, part: ast.expr) -> Fraction:
        try:
            value = self._value(part)
        except ZeroDivisionError:
            raise ExpressionError("bad-number", "division by zero", part) from None
        except (OverflowError, ValueError):
            raise ExpressionError("bad-number", "this has no finite value", part) from None
        if isinstance(value, tuple):
            raise ExpressionError("wrong-type", "a list stands where a number is needed", part, "pick one, as in x[0]")
        value = value if isinstance(value, Fraction) else Fraction(value)
        _check_size(_bits(value), part)
        return value

    def _value(self, part: ast.expr) -> Any:
        evaluate = self.evaluate
        match part:
            case ast.Name():
                return self._param(part)
            case ast.UnaryOp():
                return _apply(type(part.op), evaluate(part.operand))
            case ast.BinOp(op=ast.Pow()):
                return self._power(evaluate(part.left), evaluate(part.right), part)
            case ast.BinOp():
                return _apply(type(part.op), evaluate(part.left), evaluate(part.right))
            case ast.BoolOp():
                for operand in part.values:
                    if bool(value := evaluate(operand)) == isinstance(part.op, ast.Or):
                        break
                return value
            case ast.Compare():
                pairs = zip(part.ops, pairwise(map(evaluate, [part.left, *part.comparators])), strict=True)
                return all(OPERATORS[type(op)](_apply(ast.Sub, *sides), 0) for op, sides in pairs)
            case ast.IfExp():
                return evaluate(part.body if evaluate(part.test) else part.orelse)
            case ast.Subscript():
                return self._element(part)
            case ast.Call(func=ast.Name(id=name)) if name in _EXACT:
                return _EXACT[name](*map(evaluate, part.args))
            case ast.Call(func=ast.Name(id=name)):
                self.irrational = name
                return Double.near(getattr(math, name)(evaluate(part.args[0])))
        assert isinstance(part, ast.Constant)
        return part.value

    def _param(self, part: ast.Name) -> Param:
        if part.id not in self.params:
            if part.id.lower() in NOT_FINITE:
                raise ExpressionError("bad-number", f"{part.id} is not a finite number", part)
            if self.to_come is None:
                raise AlreadyReported
            if part.id in self.to_come:
                help: str | None = "a param can use only those above it"
                raise ExpressionError("unknown-name", f"{part.id} is not defined yet", part, help)
            # Each misspelling needs mending where it stands, while a param that is missing is added once.
            match = closest(part.id, self.params)
            help = f"did you mean {match}?" if match else f"write a number, or add {part.id} to params"
            raise ExpressionError(
                "unknown-name", f"there is no param {part.id}", part, help, None if match else part.id
            )
        value = self.params[part.id]
        if value is None:
            raise AlreadyReported
        return value

    def _element(self, part: ast.Subscript) -> Param:
        values, position = self._value(part.value), self.evaluate(part.slice)
        if not isinstance(values, tuple):
            raise ExpressionError("wrong-type", "only a list can be indexed", part.value)
        if position.denominator != 1 or not 0 <= position < len(values):
            raise ExpressionError("out-of-range", f"the index {position} is not in 0..{len(values) - 1}", part.slice)
        return values[int(position)]

    def _power(self, base: Fraction, exponent: Fraction, part: ast.expr) -> Fraction:
        if exponent.denominator != 1:
            self.irrational = "a fractional power"
            return Double.near(math.pow(base, exponent))
        bits = (_bits(base) - 1) * abs(exponent.numerator)
        if bits + abs(exponent) > limits.NUMBER_BITS:
            digits = Context(prec=60, traps=[])
            rounded = float(digits.power(digits.divide(base.numerator, base.denominator), exponent.numerator))
            if 0 < abs(rounded) < math.inf and base.denominator > 1:
                self.irrational = TOO_MANY_DIGITS
                return Double.near(rounded)
        _check_size(bits, part)
        return _apply(ast.Pow, base, exponent)


def _apply(operation: type, *operands: Fraction) -> Any:
    """Exactly, unless there is a `Double` among the operands."""
    if not any(isinstance(operand, Double) for operand in operands):
        return OPERATORS[operation](*operands)
    if operation is ast.FloorDiv:
        return math.floor(_apply(ast.Div, *operands))
    if operation is ast.Mod:
        return _apply(ast.Sub, operands[0], Double(operands[1] * _apply(ast.FloorDiv, *operands)))
    value = OPERATORS[operation](*operands)
    cancels = operation in (ast.Add, ast.Sub) and abs(value) < NOISE * abs(operands[0])
    return Double.near(0 if cancels else value)


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _check_size(bits: int, part: ast.expr) -> None:
    if bits > limits.NUMBER_BITS:
        raise ExpressionError("too-large", f"this number needs more than {limits.NUMBER_BITS:,} bits", part)
