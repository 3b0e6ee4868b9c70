"""Reads actions and stages. Both are blocks: choose, when, random, let, then reward and next."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from mdpcli.lang.expressions import Formula, constant
from mdpcli.lang.parser import FUNCTIONS
from mdpcli.lang.program import Block, Bounds, Domain, Draw
from mdpcli.spec.keys import DISTRIBUTION, TEXT, Key, either, list_of, map_of, payoff_keys
from mdpcli.spec.tree import Node
from mdpcli.spec.variables.draws import FAMILIES, signature
from mdpcli.spec.variables.vocabulary import Vocabulary
from mdpcli.wording import choices, shown

VALUES = map_of(either({"type": "string"}, list_of(TEXT)))
STAGE_KEYS = {
    "random": Key(
        "Independent draws, such as `d: poisson(3)`.",
        map_of(DISTRIBUTION),
        guesses=("draw", "draws", "sample", "noise"),
    ),
    "let": Key("Names for expressions, read from top to bottom.", map_of(TEXT), guesses=("define", "with", "where")),
    **payoff_keys("What this block pays, as an expression.", TEXT),
    "next": Key(
        "The variables that change, each with an expression for its new value.",
        map_of(TEXT),
        guesses=("update", "effect", "effects", "set", "transition", "next_state"),
    ),
}
ACTION_KEYS = {
    "choose": Key(
        "The action's parameters, each with a range or a list: one action for each value.",
        VALUES,
        guesses=("params", "parameters", "args", "for", "choice"),
    ),
    "when": Key("The action is available where this holds.", TEXT, guesses=("if", "guard", "condition", "requires")),
    **STAGE_KEYS,
}
_EXAMPLES = {"choose": "n: 0..3", "random": "d: poisson(3)", "let": "sold: n - 1", "next": "n: n + 1"}


def read_block(
    outer: Vocabulary, node: Node, name: str, domains: Mapping[str, Domain], is_action: bool
) -> Block | None:
    reading = outer.reading
    fields = reading.fields(node, ACTION_KEYS if is_action else STAGE_KEYS, name)
    if fields is None:
        return None
    choose, random, let, next = (
        reading.mapping(fields[key], f"the `{key}` of {name}", f"such as {{{example}}}") if key in fields else {}
        for key, example in _EXAMPLES.items()
    )
    if choose is None or random is None or let is None:
        return None
    own = [*choose, *random, *let]
    words = outer.inner(own, "a block is read in the order choose, when, random, let; draws do not see each other")
    outer.unseen |= dict.fromkeys(own, f"it is local to {name}; only variables carry over")
    words.is_sound = next is not None and len(fields) == len(node.value if node.is_mapping else ())

    read: dict[str, Any] = {"choose": {}, "let": {}, "next": {}}
    for key, value in choose.items():
        read["choose"][key] = read_values(words, value, f"{key} of {name}")
        words.declare(key, value.key, "a choice", read["choose"][key])
    if "when" in fields:
        read["when"] = words.formula(fields["when"], f"the `when` of {name}")
    read["random"] = {key: _read_draw(words, value, f"the draw {key} of {name}") for key, value in random.items()}
    for key, draw in read["random"].items():
        words.declare(key, random[key].key, "a draw", draw.values[0] if draw and draw.values else draw)
    for key, value in let.items():
        read["let"][key] = words.formula(value, f"let {key} of {name}", is_number=False)
        words.declare(key, value.key, "defined by let", read["let"][key])
    if payoff := reading.payoff(fields):
        read["reward"] = _read_result(words, payoff, f"the {payoff.place} of {name}", is_number=True)
    for key, value in (next or {}).items():
        if words.kinds.get(key) != "a variable":
            help = "put a space after the colon" if ":" in key else choices(key, domains)
            words.report("unknown-name", f"in the `next` of {name}: {key} is not a variable", value.key, help)
        if ":" not in key:
            read["next"][key] = _read_result(words, value, f"the next {key} of {name}", False, domains.get(key))
    return Block(name, node.key.span, **read) if words.is_sound else None


def read_values(words: Vocabulary, node: Node, what: str) -> Bounds | Domain | None:
    """`lo..hi`, a list, or a param that is a list."""
    if node.is_list:
        return _read_list(words, node, what)
    if node.is_text and (dots := node.value.find("..")) >= 0:
        what, texts = f"the range of {what}", (node.value[:dots], " " * (dots + 2) + node.value[dots + 2 :])
        low, high = (words.resolved(words.parsed(node, what, text), node, what) for text in texts)
        return low and high and Bounds(low, high)
    param: Any = words.reading.params.get(node.value, ()) if node.is_text else ()
    if isinstance(param, tuple) and param and all(isinstance(number, Fraction) for number in param):
        return words.listed(dict.fromkeys(map(_numeral, param)))
    if param is not None:
        help = "write 0..20, which includes both ends, or [low, high]; a constant goes under params"
        words.reading.wrong_type(node, what, "a range or a list", help)
    return None


def _numeral(number: Any) -> str:
    """A decimal if that is exact, else a fraction."""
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
            values[str(text)] = element
    if not node.value:
        words.report("wrong-type", f"{what} has no values", node)
    if not values:
        return None
    domain, positions = words.listed(values), np.arange(len(values))
    if (twice := domain.locate(domain.at(positions))[0] != positions).any():
        words.report("duplicate-name", f"{domain.values[twice.argmax()]} is listed twice for {what}", node)
    return domain if len(values) == len(node.value) else None


def _read_draw(words: Vocabulary, node: Node, what: str) -> Draw | None:
    if node.is_mapping and node.value:
        return _read_listed_draw(words, node, what)
    function = re.match(r"(\w+) *\(", node.value) if node.is_text else None
    if not node.is_text or ".." in node.value or (function and function[1] not in {*FUNCTIONS, *FAMILIES}):
        help = f"write {', '.join(map(signature, FAMILIES))}, or such as {{0: 0.25, 1: 0.75}}"
        code = "bad-expression" if function else "wrong-type"
        words.report(code, f"{what} is no distribution that mdp knows", node, help)
        return None
    tree = words.parsed(node, what)
    if tree and tree.operator == "call":
        given = [operand for operand in tree.operands if operand.operator != "keyword"]
        if not len(given) == len(tree.operands) == len(FAMILIES[tree.value].parameters):
            message = f"in {what}: write {signature(tree.value)}, with arguments by position"
            words.report("bad-expression", message, node)
        arguments: Any = tuple(words.resolved(argument, node, what) for argument in given)
        return Draw(tree.value, arguments, span=node.span)
    if tree and any(part.operator == "call" for part in tree.parts()):
        words.report("bad-expression", f"in {what}: a distribution must stand alone", node, "do the rest under let")
        return None
    value = words.resolved(tree, node, what, is_number=False)
    return value and Draw(None, (Formula(constant(Fraction(1)), "", what),), (value,), node.span)


def _read_listed_draw(words: Vocabulary, node: Node, what: str) -> Draw | None:
    outcomes = [chance for _, chance in node.items()]
    if glued := [chance for chance in outcomes if ":" in chance.place and chance.value == ""]:
        words.report("syntax", f"{glued[0].place} is read as one word", glued[0], "put a space after each colon")
        return None
    for key, chance in node.items():  # A name is declared by standing here.
        is_taken = key in words.kinds or key in words.unseen or key.lower() in ("true", "false")
        if key.isidentifier() and not is_taken:
            words.declare_label(key, None, chance.key)
    labels = [label for label in words.labels if not label.isdecimal()]
    values: Any = tuple(words.formula(chance.key, what, False, labels) for chance in outcomes)
    chances: Any = tuple(words.formula(chance, what) for chance in outcomes)
    if None in values or getattr(node.value, "flawed", False):
        return None
    if 0 < len(names := [value.text for value in values if value.labels]) < len(values):
        help = f"{names[0]} is no param or variable, so it is read as a name"
        words.report("wrong-type", f"{what} mixes names and numbers", node, help)
        return None
    return Draw(None, chances, values, node.span)


def _read_result(
    words: Vocabulary, node: Node, what: str, is_number: bool, domain: Domain | None = None
) -> Formula | None:
    if node.is_mapping or node.is_list:
        words.is_sound = False
        help = "draw what is random under `random`, as in {d: {0: 0.25, 1: 0.75}}, and use d here"
        words.reading.wrong_type(node, what, "an expression", help)
        return None
    return words.formula(node, what, is_number, domain.values if domain and domain.has_names else ())
