"""The one evaluator. It works a formula out for many cases at once, and a plain number is a single case.

Both sides of a condition are worked out for all cases. So each part is given `live`, the cases in which Python
would get to it, and only those can be at fault.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from mdpcli.diagnostics import Diagnostic, Span
from mdpcli.lang.arithmetic import UNIT, ZERO, Number
from mdpcli.lang.expressions import RELATIONS, Expression, Formula
from mdpcli.linalg.arrays import Mask
from mdpcli.wording import shown

Case: TypeAlias = tuple[int, ...]
ALL = np.ones(1, bool)

_RELATIONS = dict(
    zip(RELATIONS, (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal), strict=True)
)
_OPERATIONS: dict[str, Callable[..., Number]] = {
    "+": operator.add,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
    "**": operator.pow,
    "neg": operator.neg,
    "abs": abs,
    "floor": Number.floor,
    "ceil": lambda number: -(-number).floor(),
    "min": lambda left, right: left.extreme(np.minimum, right),
    "max": lambda left, right: left.extreme(np.maximum, right),
}


class Notes:
    """What evaluating has to tell besides values."""

    def __init__(self) -> None:
        self.irrational: str | None = None  # Something, such as sqrt, that was taken at double precision.
        self.warnings: dict[Span | None, Diagnostic] = {}  # The first at each place.


class Scope(NamedTuple):
    """The cases to evaluate: the names' values broadcast against each other. `witness` words one of them."""

    notes: Notes
    values: Mapping[str, Number] = {}
    witness: Callable[[Case], str] = lambda case: ""
    live: Mask = ALL
    outside: list[Mask] | None = None  # If given, no case is at fault, and those that leave a range are added here.

    def evaluate(self, formula: Formula) -> Evaluation:
        return Evaluation(self, formula)

    def first(self, mask: Mask, live: Mask | None = None) -> Case | None:
        """The index of the first live case in a mask, padded on the left to suit an array of any depth."""
        if not mask.any() or not (mask := mask & (self.live if live is None else live)).any():
            return None
        return (0,) * 64 + tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))


def written(value: Number, case: Case, labels: Sequence[str] = ()) -> str:
    """One case of a value, for a message."""
    return labels[int(value.at(case))] if labels else shown(value.at(case))


class Evaluation(NamedTuple):
    """Its methods raise `ExpressionError`, and expect NumPy's warnings to be off."""

    scope: Scope
    formula: Formula

    def value(self) -> Number:
        return self._value(self.formula.tree, self.scope.live)

    def truth(self) -> Mask:
        return self.value().top != 0

    def finite(self) -> Number:
        """A number that a double can hold, and 0 in cases that do not count."""
        number = self.value()
        if number.top.dtype != object or np.abs(number.top).max() < 2**1000:
            return number
        is_finite = np.isfinite(number.doubles())
        self.require(is_finite, "bad-number", "is beyond the range of double precision")
        return number.where(is_finite, ZERO)

    def require(
        self,
        holds: Mask,
        code: str,
        problem: str,
        value: Number | None = None,
        help: str | None = None,
        part: Expression | None = None,
        live: Mask | None = None,
    ) -> None:
        """Fault the first live case that fails. `value` fills the `{}` in `problem`."""
        if self.scope.outside is None and (case := self.scope.first(~holds, live)):
            found = "" if value is None else written(value, case, () if part else self.formula.labels)
            part = part or self.formula.tree
            if found == self.formula.quote(part):  # Not "4 is 4".
                problem, found = problem.replace("{}, not", "not"), "given"
            raise self.formula.error(code, problem.replace("{}", found, 1) + self.scope.witness(case), part, help)

    def note_outside(self, is_inside: Mask, live: Mask) -> None:
        if self.scope.outside is not None:
            self.scope.outside.append(live & ~is_inside)

    def _value(self, part: Expression, live: Mask) -> Number:
        if part.operator == "name":
            return self.scope.values[part.value]
        if part.operator not in ("if", "and", "or"):
            return self.apply(part, [self._value(operand, live) for operand in part.operands], live)
        test = self._value(part.operands[0], live)
        holds, (yes, no) = test.top != 0, part.branches()
        sides = [
            self._value(branch, live & taken) if branch else test
            for branch, taken in ((yes, holds), (no, ~holds))
            if taken.any()
        ]
        return sides[0].where(holds, sides[1]) if len(sides) > 1 else sides[0]

    def apply(self, part: Expression, operands: list[Number], live: Mask) -> Number:
        """The value of a part that needs all its operands, from theirs."""
        try:
            value = self._computed(part, operands, live)
        except OverflowError:
            raise self.formula.error("too-large", "has too many digits to work out exactly", part) from None
        if value.is_exact:
            return value
        is_finite = np.isfinite(value.top)
        self.require(is_finite, "bad-number", "has no finite value", part=part, live=live)
        return (value if is_finite.all() else value.where(is_finite, UNIT)).snapped()

    def _computed(self, part: Expression, operands: list[Number], live: Mask) -> Number:
        match part.operator:
            case "constant":
                return Number.of(part.value)
            case "index":
                return self._element(part, operands, live)
            case "position":
                return self._position(part, operands[0], live)
            case "exp" | "log" | "sqrt":
                self.scope.notes.irrational = part.operator
                return Number.plain(getattr(np, part.operator)(operands[0].doubles()))
            case "+" | "*" | "/" | "%" | "**":
                return self._arithmetic(part, operands[0], operands[1], live)
            case relation if relation in _RELATIONS:
                return Number.plain(operands[0].compare(_RELATIONS[relation], operands[1]))
        return _OPERATIONS[part.operator](*operands)

    def _arithmetic(self, part: Expression, left: Number, right: Number, live: Mask) -> Number:
        if part.operator in ("/", "%"):
            is_divisor = right.top != 0
            self.require(is_divisor, "bad-number", "divides by zero", part=part, live=live)
            right = right if is_divisor.all() else right.where(is_divisor, UNIT)
        elif part.operator == "**":
            is_defined = (left.top != 0) | (right.top >= 0)
            self.require(is_defined, "bad-number", "divides by zero", part=part, live=live)
            right = right.where(_needed(live & is_defined, left, right), ZERO)
            if not right.is_whole().all():
                self.scope.notes.irrational = "a fractional power"
        operation = _OPERATIONS[part.operator]
        try:
            return operation(left, right)
        except OverflowError:  # As 0.999 ** 10000 does, which a double holds well.
            if part.operator == "%":
                raise
            is_power = part.operator == "**"
            rounded = left.rounded_power(right) if is_power else operation(Number.plain(left.doubles()), right)
            if self.scope.outside is None and self.scope.first(~np.isfinite(rounded.top), live):
                raise
            self.scope.notes.irrational = "a number with too many digits"
            return rounded

    def _element(self, part: Expression, indices: list[Number], live: Mask) -> Number:
        """At each depth of the list, `items` are those that some case picks, and `which` is each case's."""
        items, which = [part.value], np.zeros(1, int)
        for operand, index in zip(part.operands, indices, strict=True):
            lists = [item if isinstance(item, tuple) else () for item in items]
            lengths, whole = np.array(list(map(len, lists))), index.floor().top
            is_there = index.is_whole() & (whole >= 0) & (whole < lengths[which])
            self.note_outside(is_there, live)
            if case := self.scope.first(~is_there, live):
                name = self.formula.text[part.place[0] : operand.place[0]].rpartition("[")[0]
                length = int(Number.plain(lengths[which]).at(case))
                problem = f"is {{}}, but {name} " + (f"has length {length}" if length else "is no list with elements")
                self.require(is_there, "out-of-range", problem, index, "lists are indexed from 0", operand, live)
            width = int(lengths.max())
            picked, which = np.unique(np.where(is_there, which * width + whole, -1).astype(int), return_inverse=True)
            items = [lists[at // width][at % width] if at >= 0 else 0 for at in picked.tolist()]
        is_number = np.array([not isinstance(item, tuple) for item in items])[which]
        help = f"pick one, as in {self.formula.quote(part)}[0]"
        self.require(is_number, "wrong-type", "is a list, not a number", None, help, part, live)
        return Number.of(*(0 if isinstance(item, tuple) else item for item in items)).take(which)

    def _position(self, part: Expression, code: Number, live: Mask) -> Number:
        positions = np.array([-1 if position is None else position for _, position in part.value])[code.top]
        if case := self.scope.first(positions < 0, live):
            problem = f"is {part.value[int(code.at(case))][0]}, which has no one place in a list"
            self.require(positions >= 0, "wrong-type", problem, part=part, live=live)
        return Number.plain(positions)


def _needed(live: Mask, *operands: Number) -> Mask:
    """Whether any live case uses each combination of the operands: a mask no larger than their result."""
    shape = np.broadcast(*(array for operand in operands for array in (operand.top, operand.bottom))).shape
    shape = (1,) * (live.ndim - len(shape)) + shape
    unused = tuple(axis for axis in range(-live.ndim, 0) if shape[axis] == 1)
    return np.asarray(live.any(axis=unused, keepdims=True))
