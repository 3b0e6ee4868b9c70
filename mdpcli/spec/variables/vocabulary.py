"""Reads formulas, and keeps track of the names that they may use."""

import copy
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from typing import Any, Self

from mdpcli.diagnostics import Span, SpecError
from mdpcli.lang.arithmetic import Number
from mdpcli.lang.calculator import is_infinite
from mdpcli.lang.expressions import Expression, ExpressionError, Formula, constant, resolve
from mdpcli.lang.parser import is_name, parse
from mdpcli.lang.program import Domain
from mdpcli.spec.reading import Reading
from mdpcli.spec.tree import Node
from mdpcli.spec.variables.draws import FAMILIES
from mdpcli.wording import choices, closest

LABEL = "a named value"
_TRUTHS = {"false": "0", "true": "1"}
_LISTED_NUMBER = re.compile(r"[-+]?[0-9]{1,99}(\.[0-9]{1,99}|/[1-9][0-9]{0,99})?")  # In a list, 1e3 and 5% are names.


class Vocabulary:
    """The names that are in sight at some point of a spec. None may shadow another."""

    def __init__(self, reading: Reading) -> None:
        self.reading, self.notes = reading, reading.calculator.notes
        self.kinds = dict.fromkeys(reading.params, "a param")
        # A name whose declaration is wrong, and has been reported, has no meaning.
        self.meanings = {name: constant(value) for name, value in reading.params.items() if value is not None}
        self.labels: dict[str, int | None] = {}  # The position of each in its list; None if that is not just one.
        self.unseen: dict[str, str] = {}  # Names that are defined out of sight, each with help.
        self.is_sound = True

    def inner(self, unseen: Collection[str] = (), help: str = "") -> Self:
        """For a part of the spec whose own names are local, and that does not see these names, or not yet."""
        inner = copy.copy(self)
        inner.kinds, inner.meanings, inner.labels = dict(self.kinds), dict(self.meanings), dict(self.labels)
        inner.unseen, inner.is_sound = self.unseen | dict.fromkeys(unseen, help), True
        return inner

    def report(self, code: str, message: str, where: Node | Span | None, help: str | None = None) -> None:
        self.is_sound = False
        self.reading.report(code, message, where, help)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Report what goes wrong inside, and go on after it."""
        try:
            yield
        except SpecError as error:
            self.is_sound = False
            for problem in error.diagnostics:  # Aliases can put one expression in several blocks.
                self.reading.report(*problem, cause=problem.span and (problem.span, problem.help))

    def declare(self, name: str, key: Node | None, kind: str, definition: Any) -> None:
        """The definition gives the type: a `Domain`, a `Formula`, None if it is wrong, and otherwise a number."""
        self.is_sound &= definition is not None
        if not is_name(name) or name.lower() in _TRUTHS:
            self.report("wrong-type", f"{name} cannot be the name of {kind}", key, "use letters, digits and _")
        if self._is_new(name, key, kind) and definition is not None:
            is_label = definition.labels if isinstance(definition, Formula) else getattr(definition, "has_names", False)
            self.meanings[name] = Expression("name", value=name, type="name" if is_label else "number")

    def declare_label(self, name: str, position: int | None, node: Node | None = None) -> int:
        """Its code. Several lists may share a named value."""
        if name not in self.labels and self._is_new(name, node, LABEL):
            self.meanings[name] = Expression("constant", value=Fraction(len(self.labels)), type="name")
        self.labels[name] = position if self.labels.get(name, position) == position else None
        return int(self.meanings[name].value) if self.kinds[name] == LABEL else -len(self.labels)

    def _is_new(self, name: str, node: Node | None, kind: str) -> bool:
        if name in self.kinds:
            self.report("duplicate-name", f"{name} is already {self.kinds[name]}", node, "give it another name")
            return False
        self.kinds[name] = kind
        return True

    def listed(self, values: Mapping[str, Node | None]) -> Domain:
        """A list of numbers, or else of names, which this declares."""
        numerals = [_TRUTHS.get(text.lower(), text) for text in values]
        if all(map(_LISTED_NUMBER.fullmatch, numerals)):
            return Domain(tuple(values), Number.of(*map(Fraction, numerals)))
        codes = [self.declare_label(name, position, node) for position, (name, node) in enumerate(values.items())]
        return Domain(tuple(map(str, values)), Number.of(*codes), has_names=True)

    def formula(self, node: Node, what: str, is_number: bool = True, labels: Collection[Any] = ()) -> Formula | None:
        """One of `labels`, such as `very-low`, needs no quotes."""
        if node.is_text and node.value in labels:
            return self.resolved(Expression("name", (), str(node.value), (0, len(node.value))), node, what, is_number)
        if node.is_text and node.value not in self.kinds and is_infinite(node.value):
            self.report("bad-number", f"in {what}: {node.value} is not a finite number", node)
            return None
        return self.resolved(self.parsed(node, what), node, what, is_number)

    def parsed(self, node: Node, what: str, text: str | None = None, calls: tuple[str, ...] = ()) -> Expression | None:
        """`text` stands in for the node's own, with the same offsets."""
        text = self.reading.text(node, what, "an expression") if text is None else text
        try:
            return None if text is None else parse(str(text), (*FAMILIES, *calls))
        except ExpressionError as error:
            self.reading.report_expression(error, node, what)
            return None

    def resolved(self, tree: Expression | None, node: Node, what: str, is_number: bool = True) -> Formula | None:
        """The formula, if all its names are known, its types fit and it draws nothing."""
        if tree is not None:
            parts = list(tree.parts())
            spans = {place: node.within(*place) for place in {part.place for part in parts}}
            formula = Formula(tree, str(node.value), what, spans)
            if all([self._is_known(part, formula) for part in parts]):  # noqa: C419 - Each reports for itself.
                with self.reporting():
                    return resolve(formula, self.meanings, self.labels, is_number)
        self.is_sound = False
        return None

    def _is_known(self, part: Expression, formula: Formula) -> bool:
        """A misspelling is reported wherever it stands, and a name that is defined nowhere only once."""
        name, span = part.value, formula.spans[part.place]
        if part.operator == "call":
            help = f'draw it under random, as in `random: {{d: "{formula.quote(part)}"}}`, and use d here'
            self.report("bad-expression", f"in {formula.what}: a distribution is not a value", span, help)
        elif part.operator == "name" and name not in self.kinds:
            message = f"in {formula.what}: {name} is not defined" + " here" * (name in self.unseen)
            help = self.unseen.get(name) or choices(name, self.kinds) or f"add {name} to params"
            is_missing = name not in self.unseen and not closest(name, self.kinds)
            self.reading.report("unknown-name", message, span, help, cause=is_missing and name)
        return part.operator != "call" and (part.operator != "name" or (name in self.kinds and name in self.meanings))
