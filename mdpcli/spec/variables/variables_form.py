"""Reads the top level of a `variables` spec into a `Program`, and has its model built."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod

import numpy as np

from mdpcli.lang.arithmetic import ZERO, Number
from mdpcli.lang.evaluator import Scope
from mdpcli.lang.parser import DECIMAL
from mdpcli.lang.program import Block, Bounds, Domain, Program, Space
from mdpcli.linalg.arrays import Mask, indices
from mdpcli.model import Model, Objective, Start
from mdpcli.spec import common, limits
from mdpcli.spec.keys import TEXT, Key, either, list_of, map_of, payoff_keys, record
from mdpcli.spec.reading import Fields, Reading
from mdpcli.spec.tree import Node
from mdpcli.spec.variables.blocks import ACTION_KEYS, STAGE_KEYS, VALUES, read_block, read_values
from mdpcli.spec.variables.cases import range_end
from mdpcli.spec.variables.construction import build
from mdpcli.spec.variables.vocabulary import Vocabulary
from mdpcli.wording import choices

FINAL_KEYS = payoff_keys("An expression for what is paid at the horizon.", TEXT)
KEYS = {
    "variables": Key(
        "Each variable with its range, such as `0..20`, or its list of names.",
        VALUES,
        guesses=("states", "state", "vars"),
    ),
    "where": Key("Only the combinations for which this holds are states.", TEXT, guesses=("constraint", "constraints")),
    "actions": Key("Each action with what it does.", map_of(either(record(ACTION_KEYS), {"type": "null"}))),
    "then": Key("Stages that follow any action, in order.", list_of(record(STAGE_KEYS)), guesses=("stages", "after")),
    "terminal": common.KEYS["terminal"]._replace(about="The states for which this holds end an episode.", schema=TEXT),
    "start": common.KEYS["start"]._replace(about="A value for each variable.", schema=either(TEXT, map_of(TEXT))),
    "final": common.KEYS["final"]._replace(schema=record(FINAL_KEYS)),
}


def read(reading: Reading, top: Fields) -> Model | None:
    words = Vocabulary(reading)
    with np.errstate(all="ignore"), words.reporting():
        return build(program) if (program := _read_program(words, top)) else None
    return None


def _read_program(words: Vocabulary, top: Fields) -> Program | None:
    reading, domains = words.reading, _read_domains(words, top["variables"])
    if domains is None:
        return None
    actions, stages = _read_actions(words, top, domains), _read_stages(words, top, domains)
    space = _read_space(words, top, domains) if words.is_sound else None
    if space is None:
        return None
    final = _read_final(words.inner(), top["final"], space) if "final" in top else None
    start = _read_start(words, top["start"], space) if "start" in top else None
    spans = {
        key: (top[key] if key == "where" else top[key].key).span for key in {"variables", "actions", "where"} & {*top}
    }
    objective = Objective(reading.criterion, reading.minimize, is_stated=False)
    return Program(space, actions, stages, start or Start(), final, objective, spans)


def _read_domains(words: Vocabulary, node: Node) -> dict[str, Domain] | None:
    """Those that are right. Declares the variables and their named values."""
    given = words.reading.mapping(node, "variables", "such as {n: 0..20, weather: [dry, wet]}")
    if not given:
        if given is not None:
            words.report("wrong-type", "there are no variables", node, "such as {n: 0..20}")
        return None
    words.unseen = dict.fromkeys(given, "a range depends on params alone; leave out combinations with `where`")
    found = {name: read_values(words, value, name) for name, value in given.items()}
    domains = {name: values for name, values in found.items() if isinstance(values, Domain)}
    for name, values in found.items():
        words.declare(name, given[name].key, "a variable", values)
        if isinstance(values, Bounds):
            with words.reporting():
                low, high = (range_end(Scope(words.notes).evaluate(end)).item() for end in values)
                if low > high:
                    words.report("out-of-range", f"the range of {name} is empty: {low}..{high}", given[name])
                domains[name] = Domain(range(low, high + 1))
    sizes = [len(domains[name].values) for name in given if name in domains]
    if len(given) > limits.AXES:
        words.report("too-large", f"there are {len(given)} variables; the limit is {limits.AXES}", node)
    elif prod(sizes) > limits.COMBINATIONS:
        count = " x ".join(f"{size:,}" for size in sizes) + f" = {prod(sizes):,}" * (len(sizes) > 1)
        message = f"the variables have {count} combinations; the limit is {limits.COMBINATIONS:,}"
        words.report("too-large", message, node)
    return {name: domains[name] for name in given if name in domains}


def _read_actions(words: Vocabulary, top: Fields, domains: Mapping[str, Domain]) -> tuple[Block | None, ...]:
    reading, example = words.reading, "such as `wait: {}` or `add: {when: n < 9, next: {n: n + 1}}`"
    if "actions" not in top and "then" in top:  # A Markov chain.
        return (Block("", top["then"].key.span),)
    given = reading.mapping(top["actions"], "actions", example) if "actions" in top else {}
    if given == {}:
        key = top.get("actions", top["variables"]).key
        reading.report("missing-key", "a spec with variables needs actions", key, example)
    for name, node in (given or {}).items():
        if "(" in name:
            help = "list its parameters under choose"
            reading.report("wrong-type", f"{name} cannot be the name of an action", node.key, help)
            return ()
    return tuple(read_block(words, node, name, domains, is_action=True) for name, node in (given or {}).items())


def _read_stages(words: Vocabulary, top: Fields, domains: Mapping[str, Domain]) -> tuple[Block | None, ...]:
    given = words.reading.sequence(top["then"], "then", "start each stage with a dash") if "then" in top else []
    if given is None:
        return (None,)
    return tuple(read_block(words, node, f"stage {at}", domains, is_action=False) for at, node in enumerate(given, 1))


def _read_space(words: Vocabulary, top: Fields, domains: Mapping[str, Domain]) -> Space | None:
    space = Space(domains, *np.ones((2,) + (1,) * len(domains), bool))
    is_state = _read_condition(words, top["where"], space) if "where" in top else space.is_state
    if is_state is None:
        return None
    if not is_state.any():
        words.report("out-of-range", "`where` holds for no combination of the variables", top["where"])
        return None
    space = replace(space, is_state=is_state)
    is_terminal = _read_condition(words, top["terminal"], space) if "terminal" in top else ~is_state
    return None if is_terminal is None else replace(space, is_acting=is_state & ~is_terminal)


def _read_condition(words: Vocabulary, node: Node, space: Space) -> Mask | None:
    if not node.is_text or DECIMAL.fullmatch(node.value):  # A number would hold everywhere, not name a state.
        first = space.name(0).replace("=", " == ").replace(",", " and ")
        words.reading.wrong_type(node, node.place, "a condition", f"such as `{first}`")
    elif formula := words.formula(node, f"`{node.place}`"):
        with words.reporting():
            return space.evaluate(formula, space.is_state, words.notes).truth() & space.everywhere
    return None


def _read_final(words: Vocabulary, node: Node, space: Space) -> Number | None:
    """0 at terminals."""
    reading = words.reading
    if reading.criterion_given and reading.criterion.horizon is None:
        reading.report("missing-key", "final needs a horizon", node.key, "add `horizon: N`, or remove final")
    if node.is_text and node.value:
        reading.wrong_type(node, "final", "a mapping", f'write {{reward: "{node.value.strip()}"}}, or cost')
        return None
    payoff = reading.payoff(reading.fields(node, FINAL_KEYS, "final") or {})
    if payoff and (formula := words.formula(payoff, f"the final {payoff.place}")):
        with words.reporting():
            return space.evaluate(formula, space.is_acting, words.notes).finite().where(space.is_acting, ZERO)
    return None


def _read_start(outer: Vocabulary, node: Node, space: Space) -> Start | None:
    """A value for each variable, as in {a: 0, b: cap}, or else states by name."""
    if not node.is_mapping or any("=" in name for name in node.value):
        return common.read_start(outer.reading, node, space.states)
    words, domains, values = outer.inner(space.domains, "a state is given by numbers and params"), space.domains, []
    words.kinds = {name: kind for name, kind in outer.kinds.items() if name not in domains}
    for name, value in node.items():
        if (domain := domains.get(name)) is None:
            words.report("unknown-name", f"in the start: {name} is not a variable", value.key, choices(name, domains))
        elif formula := words.formula(value, "the start", False, domain.values if domain.has_names else ()):
            with words.reporting():
                position = domain.position(Scope(words.notes).evaluate(formula), name, "unknown-state")
                values.append(f"{name}={domain.values[position.item()]}")
    if (missing := [name for name in domains if name not in node.value]) and set(node.value) <= set(domains):
        words.report("missing-key", f"the start needs a value for {' and '.join(missing)}", node)
    if words.is_sound and (state := space.states.find(",".join(values))) is not None:
        return Start(indices([state]), explicit=True)
    if words.is_sound:
        words.report("unknown-state", f"the start is {','.join(values)}, which `where` leaves out", node)
    return None
