"""Reads the assertions under `expect`."""

from fractions import Fraction
from typing import NamedTuple

from mdpcli.spec.keys import NUMBER, TEXT, Key, either, map_of
from mdpcli.spec.policy_reader import POLICY, Choice, PolicyReader
from mdpcli.spec.tree import Node

WITHIN = Fraction(1, 10**6)

EXPECTATION = {
    "state": Key("Where the claim holds. Default: the start.", either(TEXT, map_of(TEXT)), guesses=("s", "at", "from")),
    "policy": Key("The policy that is checked. Default: the optimal one.", POLICY),
    "value": Key("The value that is expected.", NUMBER, guesses=("v", "equals", "return", "start_value")),
    "at_least": Key("The lowest value that passes.", NUMBER, guesses=("min", "above")),
    "at_most": Key("The highest value that passes.", NUMBER, guesses=("max", "below")),
    "within": Key("How far off the value may be. Default 1e-6.", NUMBER, guesses=("tolerance", "tol", "epsilon")),
    "action": Key("An action that must be among the best, or that the policy takes.", TEXT, guesses=("a", "best")),
}
CLAIMS = ("value", "at_least", "at_most", "action")


class Expectation(NamedTuple):
    """One claim: `kind` is its key, and `expected` a number, or the position of an action."""

    kind: str
    expected: Fraction | int
    state: int | None
    policy: Choice
    policy_name: str | None
    within: Fraction
    node: Node


def read_expectations(policies: PolicyReader, node: Node) -> list[Expectation]:
    entries = policies.reading.sequence(node, "expect", "such as [{state: s1, value: 6}]") or []
    return [expectation for entry in entries for expectation in _read_entry(policies, entry)]


def _read_entry(policies: PolicyReader, entry: Node) -> list[Expectation]:
    reading, model = policies.reading, policies.model
    fields = reading.fields(entry, EXPECTATION, "an expectation")
    if fields is None:
        return []
    if not fields.keys() & CLAIMS and len(fields) == len(entry.value):
        reading.report("missing-key", "this expectation claims nothing", entry, f"add one of {', '.join(CLAIMS)}")
    state = reading.state(fields["state"], model.states, "the expectation's state") if "state" in fields else None
    policy = policies.read(fields["policy"], "the expectation's policy") if "policy" in fields else "optimal"
    name = None if "policy" not in fields else str(fields["policy"].value) if fields["policy"].is_text else "given"
    within = reading.number(fields["within"], "within") if "within" in fields else WITHIN
    if within is not None and within < 0:
        reading.report("out-of-range", "within cannot be negative", fields["within"])

    expectations = []
    for kind in [kind for kind in CLAIMS if kind in fields]:
        node = fields[kind]
        expected: Fraction | int | None = None
        if kind != "action":
            expected = reading.number(node, kind)
        elif state is not None or "state" not in fields:
            expected = _read_action(policies, node, model.start.states.tolist() if state is None else [state])
        if expected is not None and policy is not None and within is not None:
            expectations.append(Expectation(kind, expected, state, policy, name, within, node))
    return expectations


def _read_action(policies: PolicyReader, node: Node, states: list[int]) -> int | None:
    name = policies.reading.text(node, "the expected action")
    if name is None:
        return None
    action = policies.model.actions.find(name)
    for state in states:
        is_missing = action is None or policies.model.find_row(state, action) is None
        if is_missing and state not in policies.reading.unsure:
            policies.report_unknown_action(node, state)
            return None
    return action
