"""The key that declares a name. `stock[i < n]` declares a family, whose elements are `stock[0]`, `stock[1]`, ..."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from mdpcli.lang.expressions import Expression, ExpressionError, Formula
from mdpcli.lang.parser import parse
from mdpcli.lang.unrolling import Bound
from mdpcli.spec.reading import Reading
from mdpcli.spec.tree import Node

ELEMENT = 10  # What it costs to declare one, in the parts of a `Budget`.


class Family(NamedTuple):
    """Without indices, it is one plain name."""

    name: str
    indices: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()

    def elements(self) -> Iterator[tuple[str, Bound]]:
        """Each with the values of the indices."""
        for at in product(*map(range, self.shape)):
            yield element_name(self.name, at), dict(zip(self.indices, map(Fraction, at), strict=True))

    def nested(self, of: Callable[[str], Any] = str, at: tuple[int, ...] = ()) -> Any:
        """Something for each element at or under `at`, in lists as the family is indexed."""
        if len(at) == len(self.shape):
            return of(element_name(self.name, at))
        return [self.nested(of, (*at, position)) for position in range(self.shape[len(at)])]


def element_name(name: str, at: tuple[int, ...]) -> str:
    return name + "".join(f"[{position}]" for position in at)


def declared_name(key: str) -> str:
    return key.partition("[")[0].strip() if key.endswith("]") else key


@np.errstate(all="ignore")
def read_family(reading: Reading, key: Node, cost: int = ELEMENT) -> Family | None:
    text, name = str(key.value), declared_name(key.value)
    if name == text:
        return Family(name)
    try:
        tree = part = parse(text)
        limits: list[Expression] = []
        while part.operator == "index":
            part, limit = part.operands
            limits.insert(0, limit)
        indices = tuple(limit.operands[0].value for limit in limits if _is_limit(limit))
        if part.operator != "name" or not 0 < len(set(indices)) == len(limits) <= 2:
            help = f"write {name}[i < 3] for {name}[0], {name}[1] and {name}[2], or {name}[r < 2][c < 3] for a table"
            reading.report("bad-expression", f"{text} declares no family", key, help)
            return None
        unroller = reading.calculator.unroller(Formula(tree, text), [limit.operands[1] for limit in limits], {})
        shape = tuple(unroller.whole(limit.operands[1], {}) for limit in limits)
        if min(shape) < 0:
            reading.report("out-of-range", f"{text} has the length {min(shape)}, which is below 0", key)
            return None
        unroller.spend(cost * prod(shape) + shape[0])
    except ExpressionError as error:
        reading.report_expression(error, key, f"the family {name}")
        return None
    return Family(name, indices, shape if shape[0] else (0,) * len(shape))


def _is_limit(part: Expression) -> bool:
    return part.operator == "<" and part.operands[0].operator == "name"
