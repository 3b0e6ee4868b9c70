"""Policies as rules: in each state, the first rule whose `when` holds says what to `do`."""

import re
from collections import defaultdict
from fractions import Fraction

import numpy as np

from mdpcli.diagnostics import Diagnostic, SpecError
from mdpcli.lang.program import Domain, Space
from mdpcli.linalg.arrays import NONE, Indices, Mask, Numbers, indices
from mdpcli.model import Model, Policy
from mdpcli.model.variables import Assignments
from mdpcli.spec.keys import DISTRIBUTION, TEXT, Key
from mdpcli.spec.reading import Fields, Reading
from mdpcli.spec.tree import Node
from mdpcli.spec.variables.vocabulary import Vocabulary
from mdpcli.wording import choices

RULE_KEYS = {
    "when": Key("The rule applies where this holds. Default: everywhere.", TEXT, guesses=("if", "condition")),
    "do": Key("An action, such as `move(n=a - b)`.", DISTRIBUTION, required=True, guesses=("action", "then", "else")),
}


@np.errstate(all="ignore")
def read_rules(reading: Reading, node: Node, model: Model) -> Policy | None:
    rules = _Rules(reading, model)
    taken: list[tuple[Indices, Fraction]] = []
    is_sound = True
    for number, rule in enumerate(node.elements(), start=1):
        fields, rows = reading.fields(rule, RULE_KEYS, f"rule {number}"), None
        with rules.words.reporting():
            rows = rules.apply(fields, f"rule {number}")
        is_sound &= rows is not None
        taken += rows or []
    if not is_sound:
        return None
    left = np.flatnonzero(rules.space.by_state(rules.unmatched))
    if len(open_ := left[np.diff(model.rows.first_row)[left] > 1]):
        others = f", nor to {len(open_) - 1:,} more" * (len(open_) > 1)
        message = f"no rule applies to state {model.states[open_[0]]}{others}"
        reading.report("policy-incomplete", message, node, "end with a rule that has no `when`")
        return None
    return _policy(model, [*taken, (model.rows.first_row[left], Fraction(1))])


def _policy(model: Model, taken: list[tuple[Indices, Fraction]]) -> Policy:
    if all(share == 1 for _, share in taken):
        chosen = np.full(len(model.states), NONE)
        for rows, _ in taken:
            chosen[model.rows.row_state[rows]] = rows
        return model.policy_taking(indices(chosen))

    def weights(kind: type[float | Fraction]) -> Numbers:
        total = np.full(model.rows.row_count, kind(0))
        for rows, share in taken:
            total[rows] += kind(share)
        return total

    return model.policy_mixing(weights(float), lambda: weights(Fraction))


class _Rules:
    """Works from the model's names alone, as a policy file is read without the spec."""

    def __init__(self, reading: Reading, model: Model) -> None:
        assert isinstance(model.states, Assignments)
        self.reading, self.model, self.words = reading, model, Vocabulary(reading)
        words, variables = self.words, model.states.variables
        domains = {name: Domain(v) if isinstance(v, range) else words.listed(dict.fromkeys(v)) for name, v in variables}
        for name, domain in domains.items():
            words.declare(name, None, "a variable", domain)
        is_state = model.states.state_at != NONE
        self.unmatched = is_state.copy()
        self.unmatched[is_state] = ~model.rows.terminal
        self.space = Space(domains, is_state, self.unmatched)
        found: dict[str, dict[str, dict[str, None]]] = {}  # Each action with the values of its parameters.
        for action in model.actions:
            name, _, given = action.partition("(")
            family = found.setdefault(name, defaultdict(dict))
            for pair in filter(None, given.removesuffix(")").split(",")):
                parameter, _, value = pair.partition("=")
                family[parameter][value] = None
        self.families = {name: {key: words.listed(v) for key, v in family.items()} for name, family in found.items()}

    def apply(self, fields: Fields | None, what: str) -> list[tuple[Indices, Fraction]] | None:
        """The rows that a rule takes, with their probability. After a wrong rule, later ones apply nowhere."""
        unmatched, self.unmatched = self.unmatched, np.zeros_like(self.unmatched)
        if fields is None:
            return None
        words, applies = self.words.inner(), unmatched
        if "when" in fields:
            when = words.formula(fields["when"], f"the `when` of {what}")
            applies = unmatched & (self.space.evaluate(when, unmatched, words.notes).truth() if when else False)
        if words.is_sound:
            self.unmatched = unmatched & ~applies
        shares = self.reading.distribution(fields["do"], f"the actions of {what}") or []
        taken = [(self._rows(node, what, applies & (share > 0)), share) for node, share in shares]
        if not words.is_sound or not taken or any(rows is None for rows, _ in taken):
            return None
        return [(rows, share) for rows, share in taken if rows is not None and share]

    def _rows(self, node: Node, what: str, applies: Mask) -> Indices | None:
        actions = self._actions(node, what, applies)
        if actions is None:
            return None
        rows, wanted = self.model.rows, self.space.by_state(np.where(applies, actions, NONE))
        found = np.flatnonzero(self.model.row_action == wanted[rows.row_state])
        is_missing = self.space.by_state(applies).copy()
        is_missing[rows.row_state[found]] = False
        if is_missing.any():
            state = int(is_missing.argmax())
            action = node.value if wanted[state] == NONE else self.model.actions[wanted[state]]
            available = [self.model.actions[self.model.row_action[row]] for row in rows.of_state(state)]
            message = f"in {what}: {action} is not available in state {self.model.states[state]}"
            raise SpecError(Diagnostic("unknown-action", message, node.span, choices("", available)))
        return found

    def _actions(self, node: Node, what: str, applies: Mask) -> Indices | None:
        """The action that `do` names in each cell, or NONE."""
        name = node.value.partition("(")[0].strip()
        if name not in self.families:
            message = f"in {what}: there is no action {name}"
            raise SpecError(Diagnostic("unknown-action", message, node.span, choices(name, self.families)))
        if (action := self.model.actions.find(node.value.removesuffix("()"))) is not None:
            return np.array([action])
        # An action's name need not be one that an expression could hold.
        stand_in, family = re.sub(r"\W|^\d", "_", name), self.families[name]
        words = self.words.inner()
        if (call := words.parsed(node, what, node.value.replace(name, stand_in, 1), (stand_in,))) is None:
            return None
        given = {word.value: word.operands[0] for word in call.operands if word.operator == "keyword"}
        if call.value != stand_in or len(given) < len(call.operands) or set(given) != set(family):
            help = f"write {name}({', '.join(f'{key}=...' for key in family)})" if family else f"write {name}"
            message = f"in {what}: there is no action {node.value}"
            raise SpecError(Diagnostic("unknown-action", message, node.span, help))
        formulas = [words.resolved(given[key], node, what, is_number=False) for key in family]
        if not words.is_sound:
            return None
        evaluations = (self.space.evaluate(formula, applies, words.notes) for formula in filter(None, formulas))
        pairs = zip(evaluations, family.items(), strict=True)
        return self._find(name, [domain.position(value, key, "unknown-action") for value, (key, domain) in pairs])

    def _find(self, name: str, positions: list[Indices]) -> Indices:
        family = self.families[name]
        shape = [len(domain.values) for domain in family.values()]
        codes, which = np.unique(np.ravel_multi_index(positions, shape), return_inverse=True)
        found = []
        for chosen in zip(*np.unravel_index(codes, shape), strict=True):
            given = (f"{key}={domain.values[at]}" for (key, domain), at in zip(family.items(), chosen, strict=True))
            action = self.model.actions.find(f"{name}({','.join(given)})")
            found.append(NONE if action is None else action)
        return np.array(found)[which]
