"""Shapes that people give a table when they guess the format, each answered with the right way to write it.

A `report_` function that returns a bool says whether it found such a shape.
"""

from __future__ import annotations

import re
from collections.abc import Collection

from mdpcli.spec.reading import Reading
from mdpcli.spec.suggest import choices, listing
from mdpcli.spec.tree import Node

_NUMBER = re.compile(r"[-+]?[\d.]+(/\d+|%|e-?\d+)?")
_NESTED = "nest them by state, then action, then next state:\ntransitions:\n  {}:\n    {}: {{{}: {}, ...}}"
_ROLES = {
    "s1": ("from", "state", "s", "source", "src"),
    "go": ("action", "a"),
    "s2": ("to", "next", "next_state", "s'", "target", "dst"),
    "0.8": ("p", "prob", "probability"),
}


def report_table(reading: Reading, body: Node, listed: Collection[str] | None, is_chain: bool) -> bool:
    """`transitions` or `chain` as a whole."""
    what = "chain" if is_chain else "transitions"
    help = _NESTED.format(*_ROLES)
    if is_chain:
        help = "such as\nchain:\n  s1: {s1: 0.2, s2: 0.8}"
    if body.is_empty:
        reading.report("missing-key", f"{what} has no states", body, f"indent them below it; {help}")
    elif not body.is_mapping:
        reading.wrong_type(body, what, "a mapping from states", _flat_help(body) or help)
    elif listed and not any(name in listed for name in body.value):
        reading.report("unknown-state", f"no key of {what} is among the states", body.first_key, help)
    elif not is_chain and all(_is_chain_entry(value, body.value) for value in body.value.values()):
        help = f"write chain for a model without actions, or else {help}"
        reading.report("wrong-type", "transitions has no actions below its states", body.key, help)
    else:
        return False
    return True


def _flat_help(body: Node) -> str | None:
    """The first entry of a flat list, in the nested way."""
    first = body.value[0] if body.is_list else None
    if isinstance(first, dict):
        names = [next((first[key] for key in keys if key in first), usual) for usual, keys in _ROLES.items()]
        return _NESTED.format(*names) if all(isinstance(name, str) for name in names) else None
    if isinstance(first, list) and all(isinstance(cell, str) for cell in first):
        if all(map(_NUMBER.fullmatch, first)) and len(first) == len(body.value):
            return "for a matrix without actions, write chain in place of transitions"
        return _NESTED.format(*first) if len(first) >= 4 else None
    return None


def _is_chain_entry(value: object, states: Collection[str]) -> bool:
    if isinstance(value, dict):
        return bool(value) and all(_is_share(share, states) for share in value.values())
    return isinstance(value, str) and value in states


def _is_share(value: object, states: Collection[str]) -> bool:
    return isinstance(value, str) and value not in states and bool(re.fullmatch(r"0?\.\d+|1\.0|\d+(/\d+|%)", value))


def report_names(reading: Reading, node: Node, what: str) -> dict[str, Node] | None:
    """Something else where a list of names belongs. Returns the names that were meant, if that is plain."""
    names = {}
    if node.is_mapping:
        names = {name: value.key for name, value in node.items()}
    elif not node.is_empty and not node.value.isdigit():
        names = dict.fromkeys(re.findall(r"[^,\s]+", node.value), node)
    reading.wrong_type(node, what, "a list of names", f"write {what}: [{listing(names or ['a', 'b'])}]")
    return names if names and what == "terminal" else None


def report_actions(reading: Reading, node: Node, state: str, states: Collection[str]) -> bool:
    """The entry of one state under `transitions`."""
    what = f"the entry of {state}"
    if not node.is_mapping:
        target = node.value if node.is_text and node.value in states else state
        reading.wrong_type(node, what, "a mapping from actions", f"such as {state}: {{go: {target}}}")
    elif _is_chain_entry(node.value, states) and all(name in states for name in node.value):
        help = f"put an action between them: {state}: {{go: {{...}}}}"
        reading.report("wrong-type", f"{what} has next states where its actions belong", node, help)
    else:
        return False
    return True


def report_outcomes(reading: Reading, node: Node, pair: str, states: Collection[str], is_chain: bool) -> bool:
    """What an action leads to."""
    what = f"what {pair} leads to"
    if node.is_mapping and any(key in ("next", "to", "next_state") and key not in states for key in node.value):
        help = "put it in [ ], such as [{next: s2, reward: 1}]"
        reading.report("wrong-type", f"the outcome of {pair} is not in a list", node, help)
    elif node.is_mapping and (extra := [key for key in ("reward", "cost") if key in node.value and key not in states]):
        help = f"move it under {extra[0]}s, or list the outcomes, such as [{{p: 1, next: s2, {extra[0]}: 1}}]"
        reading.report("wrong-type", f"{pair} has a {extra[0]} among its next states", node[extra[0]].key, help)
    elif node.is_mapping and any(isinstance(share, dict | list) for share in node.value.values()):
        help = "to pay by next state, list the outcomes, such as [{p: 0.8, next: s2, reward: 1}, ...]"
        if is_chain and not all(name in states for name in node.value):
            help = "for a model with actions, write transitions in place of chain"
        reading.report("wrong-type", f"each next state of {pair} must have just a probability", node, help)
    elif is_chain and node.is_mapping and node.value and _is_action_entry(node.value, states):
        help = "for a model with actions, write transitions in place of chain"
        reading.report("wrong-type", f"{pair} has actions, but a chain has none", node, help)
    elif not node.value or (node.is_list and not all(isinstance(outcome, dict) for outcome in node.value)):
        help = "such as s2, or {s1: 0.2, s2: 0.8}, or [{p: 0.2, next: s1, reward: 1}, ...]"
        reading.wrong_type(node, what, "a state, a distribution or a list of {p, next, reward}", help)
    elif node.is_list and all(outcome and all(key in states for key in outcome) for outcome in node.value):
        reading.report("wrong-type", f"next states of {pair} are a list, not a mapping", node, "drop the dashes or [ ]")
    else:
        return False
    return True


def _is_action_entry(entry: dict[str, object], states: Collection[str]) -> bool:
    return all(key not in states and to in states and not _NUMBER.fullmatch(str(to)) for key, to in entry.items())


def report_amounts(reading: Reading, node: Node, what: str, states: Collection[str]) -> bool:
    """A reward or cost, or a distribution of them."""
    keys = node.value if node.is_mapping else ()
    if named := [key for key in keys if key in states and key not in reading.params and not _NUMBER.fullmatch(key)]:
        help = (
            f"to pay by next state, list the outcomes where they are given: [{{p: ..., next: {named[0]}, reward: ...}}]"
        )
        reading.report("wrong-type", f"{what} has the state {named[0]} where an amount belongs", node, help)
    elif node.is_list or not node.value:
        reading.wrong_type(node, what, "a number or a distribution", "such as 5, or {10: 0.5, 0: 0.5}")
    else:
        return False
    return True


def report_unknown_action(
    reading: Reading, key: Node, state: str, actions: Collection[str], states: Collection[str]
) -> None:
    """A key below a state under `rewards`."""

    def help() -> str | None:
        if _NUMBER.fullmatch(key.value) and not any(map(_NUMBER.fullmatch, actions)):
            return f"a distribution of amounts goes below an action: {next(iter(actions))}: {{{key.value}: ...}}"
        if key.value in states:
            return f"to pay by next state, list the action's outcomes: [{{p: ..., next: {key.value}, reward: ...}}]"
        return choices(key.value, actions)

    reading.report("unknown-action", f"{state} has no action {key.value}", key, help)
