"""Evaluates an expression for many cases at once.

Both sides of a condition are worked out for all cases. So each part is given `live`, the cases in which Python
would get to it, and only those can be at fault.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mdpcli.diagnostics import Diagnostic, SpecError
from mdpcli.linalg.arrays import Indices, Mask, offsets
from mdpcli.spec.numbers import OPERATORS, TOO_MANY_DIGITS, Param
from mdpcli.spec.variables.arithmetic import UNIT, ZERO, Number
from mdpcli.spec.variables.formulas import Formula, Vocabulary
from mdpcli.spec.variables.values import Domain, Value, written

Case: TypeAlias = tuple[int, ...]
ALL = np.ones(1, bool)
_RELATIONS: dict[type, np.ufunc] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_EXACT: dict[str, Callable[..., Number]] = {
    "min": lambda *all: reduce(lambda a, b: a.extreme(np.minimum, b), all),
    "max": lambda *all: reduce(lambda a, b: a.extreme(np.maximum, b), all),
    "clamp": lambda x, low, high: x.extreme(np.maximum, low).extreme(np.minimum, high),
    "abs": abs,
    "floor": Number.floor,
    "ceil": Number.ceil,
}


class Fault(SpecError):
    """An expression goes wrong in some case."""


class Scope(NamedTuple):
    """The cases to evaluate: the names' values broadcast against each other. `witness` words one of them."""

    words: Vocabulary
    values: Mapping[str, Value] = {}
    witness: Callable[[Case], str] = lambda case: ""
    live: Mask = ALL

    def evaluate(self, formula: Formula) -> Evaluation:
        return Evaluation(self, formula)

    def first(self, mask: Mask, live: Mask | None = None) -> Case | None:
        """The index of the first live case in a mask, padded on the left to suit an array of any depth."""
        if not mask.any() or not (mask := mask & (self.live if live is None else live)).any():
            return None
        return (0,) * 64 + tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))


class Evaluation:
    def __init__(self, scope: Scope, formula: Formula) -> None:
        self.scope, self.formula = scope, formula
        self.reading = scope.words.reading

    def value(self) -> Value:
        return self._value(self.formula.tree, self.scope.live)

    def number(self) -> Number:
        return self._number(self.formula.tree, self.scope.live)

    def truth(self) -> Mask:
        return self.number().top != 0

    def finite(self) -> Number:
        """A number that a double can hold, and 0 in cases that do not count."""
        number = self.number()
        if number.top.dtype != object or np.abs(number.top).max() < 2**1000:
            return number
        is_finite = np.isfinite(number.doubles())
        self.require(is_finite, "bad-number", "is beyond the range of double precision")
        return number.where(is_finite, ZERO)

    def position(self, name: str, domain: Domain, code: str = "out-of-range") -> Indices:
        """Where the value stands among those that `name` can take."""
        value = self.value()
        if isinstance(value, Number) == domain.has_names:
            kind = "a number" if domain.has_names else "a name"
            raise self._fault("wrong-type", f"is {kind}, but {name} takes {domain}", self.formula.tree)
        positions, is_there = domain.locate(value)
        help = None
        if isinstance(value, Number) and isinstance(domain.values, range):
            self.require(value.is_whole(), code, "is {}, not a whole number", value, "round it with floor or ceil")
            help = "nothing is clamped by itself: use min, max or clamp" if self.scope.values else None
        self.require(is_there, code, f"is {{}}, but {name} takes {domain}", value, help)
        return positions

    def require(
        self,
        holds: Mask,
        code: str,
        problem: str,
        value: Value | None = None,
        help: str | None = None,
        part: ast.expr | None = None,
        live: Mask | None = None,
    ) -> None:
        """Fault the first live case that fails. `value` fills the `{}` in `problem`."""
        if case := self.scope.first(~holds, live):
            part, found = part or self.formula.tree, "" if value is None else written(value, case)
            if found == self.formula.text(part):  # Not "4 is 4".
                problem, found = problem.replace("{}, not", "not"), "given"
            raise self._fault(code, problem.replace("{}", found, 1) + self.scope.witness(case), part, help)

    def _fault(self, code: str, problem: str, part: ast.expr, help: str | None = None) -> Fault:
        formula = self.formula
        return Fault(Diagnostic(code, f"in {formula.what}: {formula.text(part)} {problem}", formula.span(part), help))

    def _number(self, part: ast.expr, live: Mask) -> Number:
        value = self._value(part, live)
        if not isinstance(value, Number):
            raise self._fault("wrong-type", "is a name, not a number", part, "compare names with == or !=")
        return value

    def _value(self, part: ast.expr, live: Mask) -> Value:
        try:
            value = self._compute(part, live)
        except OverflowError:
            raise self._fault("too-large", "has too many digits to work out exactly", part) from None
        if isinstance(value, Number) and not value.is_exact and not (is_finite := np.isfinite(value.top)).all():
            self.require(is_finite, "bad-number", "has no finite value", part=part, live=live)
            return value.where(is_finite, UNIT)
        return value

    def _compute(self, part: ast.expr, live: Mask) -> Value:
        match part:
            case ast.Name(id=name) if name in self.scope.values:
                return self.scope.values[name]
            case ast.Name(id=name) if name not in self.reading.params:
                return np.array([name])
            case ast.Name() | ast.Subscript():
                return self._param(part, live)
            case ast.UnaryOp(op=ast.Not()):
                return Number.plain(self._number(part.operand, live).top == 0)
            case ast.UnaryOp():
                number = self._number(part.operand, live)
                return -number if isinstance(part.op, ast.USub) else number
            case ast.BinOp():
                return self._arithmetic(part, self._number(part.left, live), self._number(part.right, live), live)
            case ast.BoolOp():
                result = self._number(part.values[0], live)
                for operand in part.values[1:]:
                    goes_on = (result.top != 0) == isinstance(part.op, ast.And)
                    result = self._number(operand, live & goes_on).where(goes_on, result)
                return result
            case ast.Compare():
                return self._comparison(part, live)
            case ast.IfExp():
                holds = self._number(part.test, live).top != 0
                yes, no = self._value(part.body, live & holds), self._value(part.orelse, live & ~holds)
                if isinstance(yes, Number) and isinstance(no, Number):
                    return yes.where(holds, no)
                if isinstance(yes, Number) or isinstance(no, Number):
                    raise self._fault("wrong-type", "mixes a name and a number", part)
                return np.where(holds, yes, no)
            case ast.Call(func=ast.Name(id=name)):
                arguments = [self._number(argument, live) for argument in part.args]
                if name in _EXACT:
                    return _EXACT[name](*arguments)
                self.reading.calculator.irrational = name
                return Number.plain(getattr(np, name)(arguments[0].doubles()))
        assert isinstance(part, ast.Constant) and isinstance(part.value, Fraction)
        return Number.of(part.value)

    def _arithmetic(self, part: ast.BinOp, left: Number, right: Number, live: Mask) -> Number:
        if isinstance(part.op, ast.Div | ast.FloorDiv | ast.Mod):
            is_divisor = right.top != 0
            self.require(is_divisor, "bad-number", "divides by zero", part=part, live=live)
            right = right.where(is_divisor, UNIT)
        elif isinstance(part.op, ast.Pow):
            is_defined = (left.top != 0) | (right.top >= 0)
            self.require(is_defined, "bad-number", "divides by zero", part=part, live=live)
            right = right.where(_needed(live & is_defined, left, right), ZERO)
            if not right.is_whole().all():
                self.reading.calculator.irrational = "a fractional power"
        operation = OPERATORS[type(part.op)]
        try:
            return operation(left, right)
        except OverflowError:  # As 0.999 ** 10000 does, which a double holds well.
            if isinstance(part.op, ast.FloorDiv | ast.Mod):
                raise
            is_power = isinstance(part.op, ast.Pow)
            rounded = left.rounded_power(right) if is_power else operation(Number.plain(left.doubles()), right)
            if self.scope.first(~np.isfinite(rounded.top), live):
                raise
            self.reading.calculator.irrational = TOO_MANY_DIGITS
            return rounded

    def _comparison(self, part: ast.Compare, live: Mask) -> Number:
        left, holds = self._value(part.left, live), ALL
        for operator, operand in zip(part.ops, part.comparators, strict=True):
            right, relation = self._value(operand, live & holds), _RELATIONS[type(operator)]
            if isinstance(left, Number) and isinstance(right, Number):
                holds = holds & left.compare(relation, right)
            elif isinstance(left, Number) or isinstance(right, Number):
                raise self._fault("wrong-type", "compares a name with a number", part)
            elif isinstance(operator, ast.Eq | ast.NotEq):
                holds = holds & relation(left, right)
            else:
                raise self._fault("wrong-type", "puts names in order", part, "compare names with == or !=")
            left = right
        return Number.plain(holds)

    def _param(self, part: ast.expr, live: Mask) -> Number:
        candidates, which = self._elements(part, live)
        if any(isinstance(candidate, tuple) for candidate in candidates):
            is_number = np.array([not isinstance(candidate, tuple) for candidate in candidates])[which]
            help = f"pick one, as in {self.formula.text(part)}[0]"
            self.require(is_number, "wrong-type", "is a list, not a number", None, help, part, live)
        numbers = (0 if isinstance(candidate, tuple) else candidate for candidate in candidates)
        return Number.of(*numbers).rearranged(lambda array: array[which])

    def _elements(self, part: ast.expr, live: Mask) -> tuple[list[Param], Indices]:
        """All that a param holds at this depth of indexing, and which of them each case picks."""
        if not isinstance(part, ast.Subscript):
            if not isinstance(part, ast.Name) or (param := self.reading.params.get(part.id)) is None:
                raise self._fault("wrong-type", "is not a list", part, "only lists from params can be indexed")
            return [param], np.zeros(1, int)
        outer, which = self._elements(part.value, live)
        lists: list[Any] = [candidate if isinstance(candidate, tuple) else () for candidate in outer]
        if not any(lists):
            raise self._fault("wrong-type", "is not a list with elements", part.value)
        first = offsets(list(map(len, lists))).astype(int)
        index, length = self._index(part.slice, live), Number.plain(np.diff(first)[which])
        whole = index.floor().top
        is_there = index.is_whole() & (whole >= 0) & (whole < length.top)
        if case := self.scope.first(~is_there, live):
            problem = f"is {{}}, but {self.formula.text(part.value)} has length {written(length, case)}"
            self.require(is_there, "out-of-range", problem, index, "lists are indexed from 0", part.slice, live)
        return [inner for one in lists for inner in one], np.where(is_there, first[which] + whole, 0).astype(int)

    def _index(self, part: ast.expr, live: Mask) -> Number:
        """A name stands for its position in the list that declares it."""
        value = self._value(part, live)
        if isinstance(value, Number):
            return value
        names, which = np.unique(value, return_inverse=True)
        places = np.array([self.scope.words.places.get(name) for name in names.tolist()], float)[which]
        self.require(
            ~np.isnan(places), "wrong-type", "is {}, which has no one place in a list", value, None, part, live
        )
        return Number.plain(np.nan_to_num(places).astype(int))


def _needed(live: Mask, *operands: Number) -> Mask:
    """Whether any live case uses each combination of the operands: a mask no larger than their result."""
    shape = np.broadcast(*(array for operand in operands for array in (operand.top, operand.bottom))).shape
    shape = (1,) * (live.ndim - len(shape)) + shape
    unused = tuple(axis for axis in range(-live.ndim, 0) if shape[axis] == 1)
    return np.asarray(live.any(axis=unused, keepdims=True))
