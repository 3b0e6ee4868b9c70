"""Reads the top level of a `variables` spec."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from mdpcli.diagnostics import SpecError
from mdpcli.linalg.arrays import Mask, indices
from mdpcli.model import Model, Start
from mdpcli.spec import common
from mdpcli.spec.expressions import DECIMAL
from mdpcli.spec.reading import Fields, Reading
from mdpcli.spec.tree import Node
from mdpcli.spec.variables.arithmetic import ZERO, Number
from mdpcli.spec.variables.blocks import Block, read_block
from mdpcli.spec.variables.building import Plan, build
from mdpcli.spec.variables.evaluation import Scope
from mdpcli.spec.variables.formulas import Vocabulary
from mdpcli.spec.variables.keys import FINAL_KEYS
from mdpcli.spec.variables.space import Space, read_domains
from mdpcli.spec.variables.values import Domain
from mdpcli.wording import choices


@np.errstate(all="ignore")
def read(reading: Reading, top: Fields) -> Model | None:
    words = Vocabulary(reading)
    found = read_domains(words, top["variables"])
    if found is None:
        return None
    domains = {name: domain for name, domain in found.items() if domain}
    actions = _read_actions(words, top, domains)
    stages = _read_stages(words, top["then"], domains) if "then" in top else []
    space = _read_space(words, top, domains) if words.is_sound else None
    if space is None:
        return None
    final = _read_final(words, top["final"], space) if "final" in top else None
    start = _read_start(words, top["start"], space) if "start" in top else None
    with reporting(reading):
        return build(Plan(reading, top, space, actions, stages, start or Start(), final))
    return None


@contextmanager
def reporting(reading: Reading) -> Iterator[None]:
    """Report what goes wrong inside, and go on after it."""
    try:
        yield
    except SpecError as error:
        for problem in error.diagnostics:  # Aliases can put one expression in several blocks.
            reading.report(*problem, cause=problem.span and (problem.span, problem.help))


def _read_actions(words: Vocabulary, top: Fields, domains: dict[str, Domain]) -> list[Block | None]:
    reading, example = words.reading, "such as `wait: {}` or `add: {when: n < 9, next: {n: n + 1}}`"
    if "actions" not in top and "then" in top:  # A Markov chain.
        return [Block("", top["then"], words.inner(), {}, None, {}, {}, None, {})]
    given = reading.mapping(top["actions"], "actions", example) if "actions" in top else {}
    if given == {}:
        reading.report(
            "missing-key", "a spec with variables needs actions", top.get("actions", top["variables"]).key, example
        )
    for name, node in (given or {}).items():
        if "(" in name:
            reading.report(
                "wrong-type", f"{name} cannot be the name of an action", node.key, "list its parameters under choose"
            )
            return []
    return [read_block(words, node, name, domains, is_action=True) for name, node in (given or {}).items()]


def _read_stages(words: Vocabulary, node: Node, domains: dict[str, Domain]) -> list[Block | None]:
    given = words.reading.sequence(node, "then", "start each stage with a dash")
    if given is None:
        return [None]
    return [read_block(words, stage, f"stage {at + 1}", domains, is_action=False) for at, stage in enumerate(given)]


def _read_space(words: Vocabulary, top: Fields, domains: dict[str, Domain]) -> Space | None:
    space = Space.of(domains)
    is_state = _condition(words, top["where"], space) if "where" in top else space.is_state
    if is_state is None:
        return None
    if not is_state.any():
        words.report("out-of-range", "`where` holds for no combination of the variables", top["where"])
        return None
    space = replace(space, is_state=is_state)
    is_terminal = _condition(words, top["terminal"], space) if "terminal" in top else ~is_state
    return None if is_terminal is None else replace(space, is_acting=is_state & ~is_terminal)


def _condition(outer: Vocabulary, node: Node, space: Space) -> Mask | None:
    words, first = outer.inner(), space.name(0).replace("=", " == ").replace(",", " and ")
    if not node.is_text or DECIMAL.fullmatch(node.value):  # A number would hold everywhere, not name a state.
        words.reading.wrong_type(node, node.place, "a condition", f"such as `{first}`")
    elif formula := words.formula(node, f"`{node.place}`"):
        with reporting(words.reading):
            holds = space.scope(words, space.is_state).evaluate(formula).truth()
            return holds & np.ones_like(space.is_state, shape=(1,) * len(space.shape))
    return None


def _read_final(outer: Vocabulary, node: Node, space: Space) -> Number | None:
    """0 at terminals."""
    reading, words = outer.reading, outer.inner()
    if reading.criterion_given and reading.criterion.horizon is None:
        reading.report("missing-key", "final needs a horizon", node.key, "add `horizon: N`, or remove final")
    if node.is_text and node.value:
        reading.wrong_type(node, "final", "a mapping", f'write {{reward: "{node.value.strip()}"}}, or cost')
        return None
    payoff = reading.payoff(reading.fields(node, FINAL_KEYS, "final") or {})
    if payoff and (formula := words.formula(payoff, f"the final {payoff.place}")):
        with reporting(reading):
            paid = space.scope(words, space.is_acting).evaluate(formula).finite()
            return paid.where(space.is_acting, ZERO)
    return None


def _read_start(words: Vocabulary, node: Node, space: Space) -> Start | None:
    """A value for each variable, or else states by name."""
    if node.is_mapping and not any("=" in name for name in node.value):
        name = _read_assignment(words, node, space, "the start")
        state = None if name is None else space.states.find(name)
        if name is not None and state is None:
            words.reading.report("unknown-state", f"the start is {name}, which `where` leaves out", node)
        return None if state is None else Start(indices([state]), explicit=True)
    return common.read_start(words.reading, node, space.states)


def _read_assignment(words: Vocabulary, node: Node, space: Space, what: str) -> str | None:
    """The name of the combination that a mapping such as {a: 0, b: cap} gives."""
    reading, given, values = words.reading, dict(node.items()), {}
    constants = words.inner(space.domains, "a state is given by numbers and params")
    constants.kinds = {name: kind for name, kind in words.kinds.items() if name not in space.domains}
    for name, value in given.items():
        if name not in space.domains:
            reading.report(
                "unknown-name", f"in {what}: {name} is not a variable", value.key, choices(name, space.domains)
            )
        elif formula := constants.formula(value, what, domain := space.domains[name]):
            with reporting(reading):
                position = Scope(constants).evaluate(formula).position(name, domain, "unknown-state")
                values[name] = domain.values[position.item()]
    missing = [name for name in space.domains if name not in given]
    if missing and set(given) <= set(space.domains):
        reading.report("missing-key", f"{what} needs a value for {' and '.join(missing)}", node)
    return ",".join(f"{name}={value}" for name, value in values.items()) if len(values) == len(space.domains) else None
