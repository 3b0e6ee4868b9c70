"""Reads actions and stages. Both are blocks: choose, when, random, let, then reward and next."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdpcli.spec.numbers import Param
from mdpcli.spec.reading import Fields
from mdpcli.spec.tree import Node
from mdpcli.spec.variables.distributions import FAMILIES, signature
from mdpcli.spec.variables.formulas import CALLABLE, Formula, Vocabulary, called
from mdpcli.spec.variables.keys import ACTION_KEYS, STAGE_KEYS
from mdpcli.spec.variables.values import Domain
from mdpcli.wording import choices, shown


class Bounds(NamedTuple):
    low: Formula
    high: Formula


class NamedDraw(NamedTuple):
    family: str
    arguments: list[Formula]


class ListedDraw(NamedTuple):
    node: Node
    what: str
    values: list[Formula]
    chances: list[Formula]


@dataclass(frozen=True, eq=False)
class Block:
    name: str
    node: Node
    words: Vocabulary
    choose: dict[str, Bounds | Domain]
    when: Formula | None
    random: dict[str, NamedDraw | ListedDraw]
    let: dict[str, Formula]
    reward: Formula | None
    next: dict[str, Formula]


def read_block(outer: Vocabulary, node: Node, name: str, domains: dict[str, Domain], is_action: bool) -> Block | None:
    reading = outer.reading
    keys = ACTION_KEYS if is_action else STAGE_KEYS
    fields = reading.fields(node, keys, name)
    if fields is None:
        return None
    examples = {"choose": "n: 0..3", "random": "d: poisson(3)", "let": "sold: n - 1", "next": "n: n + 1"}
    parts = {
        key: reading.mapping(fields[key], f"the `{key}` of {name}", f"such as {{{example}}}") if key in fields else {}
        for key, example in examples.items()
    }
    choose, random, let, next = (part or {} for part in parts.values())
    if None in (parts["choose"], parts["random"], parts["let"]):
        return None
    own = [*choose, *random, *let]
    words = outer.inner(own, "a block is read in the order choose, when, random, let; draws do not see each other")
    outer.unseen |= dict.fromkeys(own, f"it is local to {name}; only variables carry over")
    words.is_sound = parts["next"] is not None and len(fields) == len(node.value if node.is_mapping else ())

    options = {}
    for key, value in choose.items():
        options[key] = read_values(words, value, f"{key} of {name}")
        words.declare(value.key, "a choice")
    when = words.formula(fields["when"], f"the `when` of {name}") if "when" in fields else None
    draws = {key: _read_draw(words, value, f"the draw {key} of {name}") for key, value in random.items()}
    for value in random.values():
        words.declare(value.key, "a draw")
    formulas = {}
    for key, value in let.items():
        formulas[key] = words.formula(value, f"let {key} of {name}")
        words.declare(value.key, "defined by let")
    payoff = reading.payoff(fields)
    reward = payoff and _read_value(words, payoff, f"the {payoff.place} of {name}")
    changes = _read_changes(words, next, name, domains)
    if not words.is_sound:
        return None
    return Block(name, node, words, options, when, draws, formulas, reward, changes)  # type: ignore[arg-type]


def read_values(words: Vocabulary, node: Node, what: str) -> Bounds | Domain | None:
    """`lo..hi`, a list, or a param that is a list."""
    if node.is_list:
        return _read_list(words, node, what)
    if node.is_text and (dots := node.value.find("..")) >= 0:
        low = words.formula_within(node, 0, dots, f"the range of {what}")
        high = words.formula_within(node, dots + 2, len(node.value), f"the range of {what}")
        return Bounds(low, high) if low and high else None
    param = words.reading.params.get(node.value, ()) if node.is_text else ()
    if isinstance(param, tuple) and param and all(isinstance(number, Fraction) for number in param):
        return Domain(tuple(map(_numeral, dict.fromkeys(param))))
    words.is_sound = False
    if param is not None:
        words.reading.wrong_type(
            node,
            what,
            "a range or a list",
            "write 0..20, which includes both ends, or [low, high]; a constant goes under params",
        )
    return None


def _numeral(number: Param) -> str:
    """A decimal if that is exact, else a fraction."""
    assert isinstance(number, Fraction)
    return shown(number) if "e" not in shown(number) and Fraction(shown(number)) == number else str(number)


def _read_list(words: Vocabulary, node: Node, what: str) -> Domain | None:
    values: dict[str, Node] = {}
    for element in node.elements():
        text = words.reading.text(element, f"a value of {what}")
        if text is not None and ".." in text:
            words.report("wrong-type", f"{text} stands in a list", element, "a range takes no brackets")
        elif text is not None and re.search(r"[,=()]|^\s|\s$", text):
            words.report("wrong-type", f"{text} cannot be a value of {what}", element, "leave out , = ( and )")
        elif text in values:
            words.report("duplicate-name", f"{text} is listed twice for {what}", element)
        elif text is not None:
            values[text] = element
    if not node.value:
        words.report("wrong-type", f"{what} has no values", node)
    domain = Domain(tuple(values))
    for place, name in enumerate(domain.names):
        words.declare_label(name, place, values[name])
    is_whole = 0 < len(values) == len(node.value)
    if is_whole and (twice := domain.locate(domain.at(np.arange(len(values))))[0] != np.arange(len(values))).any():
        words.report("duplicate-name", f"{domain.values[twice.argmax()]} is listed twice for {what}", node)
    words.is_sound &= is_whole
    return domain if is_whole else None


def _read_draw(words: Vocabulary, node: Node, what: str) -> NamedDraw | ListedDraw | None:
    if node.is_mapping and node.value:
        outcomes = [chance for _, chance in node.items()]
        if glued := [chance for chance in outcomes if ":" in chance.place and chance.value == ""]:
            words.report("syntax", f"{glued[0].place} is read as one word", glued[0], "put a space after each colon")
            return None
        values = [_read_outcome(words, chance.key, what) for chance in outcomes]
        chances = [words.formula(chance, what) for chance in outcomes]
        words.is_sound &= not getattr(node.value, "flawed", False)
        return ListedDraw(node, what, values, chances)  # type: ignore[arg-type]
    function = re.match(r"(\w+) *\(", node.value) if node.is_text else None
    if not node.is_text or ".." in node.value or (function and function[1] not in CALLABLE):
        help = f"write {', '.join(map(signature, FAMILIES))}, or such as {{0: 0.25, 1: 0.75}}"
        code = "bad-expression" if function else "wrong-type"
        words.report(code, f"{what} is no distribution that mdp knows", node, help)
        return None
    tree = words.reading.expression(node, what, CALLABLE)
    if isinstance(tree, ast.Call) and (family := called(tree)) in FAMILIES:
        if tree.keywords or len(tree.args) != len(FAMILIES[family].parameters):
            words.report("bad-expression", f"in {what}: write {signature(family)}, with arguments by position", node)
        return NamedDraw(family, [words.checked(argument, node, what) for argument in tree.args])  # type: ignore[misc]
    if tree and any(called(part) in FAMILIES for part in ast.walk(tree)):
        words.report("bad-expression", f"in {what}: a distribution must stand alone", node, "do the rest under let")
        return None
    value = words.checked(tree, node, what)
    return value and ListedDraw(node, what, [value], [value._replace(tree=ast.Constant(Fraction(1)))])  # type: ignore[arg-type]


def _read_outcome(words: Vocabulary, key: Node, what: str) -> Formula | None:
    """An expression, or a name, which is declared by standing here."""
    if (
        key.value.isidentifier()
        and key.value not in {*words.kinds, *words.unseen}
        and key.value.lower() not in ("true", "false")
    ):
        words.declare_label(key.value, None, key)
    is_name = key.value in words.places and not key.value.isdecimal()
    return words.formula(key, what, Domain((key.value,)) if is_name else None)


def _read_value(words: Vocabulary, node: Node, what: str, domain: Domain | None = None) -> Formula | None:
    if node.is_mapping or node.is_list:
        words.is_sound = False
        help = "draw what is random under `random`, as in {d: {0: 0.25, 1: 0.75}}, and use d here"
        words.reading.wrong_type(node, what, "an expression", help)
        return None
    return words.formula(node, what, domain)


def _read_changes(words: Vocabulary, next: Fields, name: str, domains: dict[str, Domain]) -> dict[str, Formula | None]:
    for variable, value in next.items():
        words.used.add(variable)
        if words.kinds.get(variable) != "a variable":
            help = "put a space after the colon" if ":" in variable else choices(variable, domains)
            words.report("unknown-name", f"in the `next` of {name}: {variable} is not a variable", value.key, help)
    return {
        variable: _read_value(words, value, f"the next {variable} of {name}", domains.get(variable))
        for variable, value in next.items()
        if ":" not in variable
    }
