"""Reads expressions, and keeps track of the names that they may use."""

from __future__ import annotations

import ast
import copy
from collections.abc import Collection, Iterator
from typing import NamedTuple

from mdpcli.diagnostics import Span
from mdpcli.spec.expressions import FUNCTIONS, RESERVED, ExpressionError, offsets, parse
from mdpcli.spec.numbers import NOT_FINITE
from mdpcli.spec.reading import Reading
from mdpcli.spec.tree import Node
from mdpcli.spec.variables.distributions import FAMILIES
from mdpcli.spec.variables.values import Domain
from mdpcli.wording import choices, closest

CALLABLE = {**FUNCTIONS, **dict.fromkeys(FAMILIES, (0, 99))}
LABEL = "a named value"


class Formula(NamedTuple):
    tree: ast.expr
    node: Node
    what: str  # As in "the reward of move".

    def span(self, part: ast.expr) -> Span | None:
        return self.node.within(*offsets(part))

    def text(self, part: ast.expr) -> str:
        return " ".join(self.node.value[slice(*offsets(part))].split())


class Vocabulary:
    """The names that are in sight at some point of a spec. None may shadow another."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.kinds = dict.fromkeys(reading.params, "a param")
        self.places: dict[str, int | None] = {}  # Of each named value in its list; None if that is not one place.
        self.used: set[str] = set()
        self.unseen: dict[str, str] = {}  # Names that are defined out of sight, each with help.
        self.is_sound = True

    def inner(self, unseen: Collection[str] = (), help: str = "") -> Vocabulary:
        """For a part of the spec whose own names are local, and that does not see these names, or not yet."""
        inner = copy.copy(self)
        inner.kinds, inner.places, inner.used = dict(self.kinds), dict(self.places), set()
        inner.unseen = self.unseen | dict.fromkeys(unseen, help)
        inner.is_sound = True
        return inner

    def report(self, code: str, message: str, where: Node | Span | None, help: str | None = None) -> None:
        self.is_sound = False
        self.reading.report(code, message, where, help)

    def declare(self, key: Node, kind: str) -> None:
        name = key.value
        if not name.isidentifier() or name in RESERVED or name.lower() in ("true", "false"):
            self.report("wrong-type", f"{name} cannot be the name of {kind}", key, "use letters, digits and _")
        elif name in self.kinds:
            self.report("duplicate-name", f"{name} is already {self.kinds[name]}", key, "give it another name")
        self.kinds.setdefault(name, kind)

    def declare_label(self, name: str, place: int | None, node: Node | None = None) -> None:
        """Several lists may share a named value."""
        if self.kinds.setdefault(name, LABEL) != LABEL:
            self.report("duplicate-name", f"{name} is already {self.kinds[name]}", node, "give it another name")
        self.places[name] = place if self.places.get(name, place) == place else None

    def formula(self, node: Node, what: str, domain: Domain | None = None) -> Formula | None:
        """An expression. If it is to give one of `domain`, a name such as `very-low` needs no quotes."""
        if domain and node.value in domain.names:
            return Formula(ast.Name(node.value, col_offset=0, end_col_offset=len(node.value)), node, what)
        if node.is_text and node.value not in self.kinds and node.value.lstrip("+-.").lower() in NOT_FINITE:
            self.report("bad-number", f"in {what}: {node.value} is not a finite number", node)
            return None
        return self.checked(self.reading.expression(node, what, CALLABLE), node, what)

    def formula_within(self, node: Node, start: int, end: int, what: str) -> Formula | None:
        try:
            tree = parse(" " * start + node.value[start:end], CALLABLE)
        except ExpressionError as error:
            self.report(
                error.code, f"in {what}: {error.message}", node.within(*error.offsets or (start, end)), error.help
            )
            return None
        tree.col_offset = max(tree.col_offset, start)
        return self.checked(tree, node, what)

    def checked(self, tree: ast.expr | None, node: Node, what: str) -> Formula | None:
        """The formula, if all its names are known and it draws nothing."""
        if tree is None:
            self.is_sound = False
            return None
        formula, is_sound = Formula(tree, node, what), True
        for part in _names_and_calls(tree):
            if isinstance(part, ast.Name):
                self.used.add(part.id)
                if part.id not in self.kinds:
                    self._report_unknown(part, formula)
                # A param that is wrong has been reported.
                is_sound &= part.id in self.kinds and self.reading.params.get(part.id, ()) is not None
            elif called(part) in FAMILIES:
                help = f'draw it under random, as in `random: {{d: "{formula.text(part)}"}}`, and use d here'
                self.report("bad-expression", f"in {what}: a distribution is not a value", formula.span(part), help)
                is_sound = False
        self.is_sound &= is_sound
        return formula if is_sound else None

    def _report_unknown(self, part: ast.Name, formula: Formula) -> None:
        """A misspelling is reported wherever it stands, and a name that is defined nowhere only once."""
        name = part.id
        message = f"in {formula.what}: {name} is not defined" + " here" * (name in self.unseen)
        help = self.unseen.get(name) or choices(name, self.kinds) or f"add {name} to params"
        is_missing = name not in self.unseen and not closest(name, self.kinds)
        self.reading.report("unknown-name", message, formula.span(part), help, cause=is_missing and name)


def called(part: ast.AST) -> str:
    """The name of the function, if this is a call."""
    return part.func.id if isinstance(part, ast.Call) and isinstance(part.func, ast.Name) else ""


def _names_and_calls(tree: ast.expr) -> Iterator[ast.Name | ast.Call]:
    functions = [part.func for part in ast.walk(tree) if isinstance(part, ast.Call)]
    return (part for part in ast.walk(tree) if isinstance(part, ast.Name | ast.Call) and part not in functions)
