"""Policies as rules: in each state, the first rule whose `when` holds says what to `do`."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from fractions import Fraction
from functools import cached_property

import numpy as np

from mdpcli.diagnostics import Diagnostic
from mdpcli.linalg.arrays import NONE, Indices, Mask, Numbers, indices
from mdpcli.model import Model, Policy
from mdpcli.model.variables import Assignments
from mdpcli.spec.reading import Fields, Reading
from mdpcli.spec.tree import Node
from mdpcli.spec.variables.evaluation import Fault
from mdpcli.spec.variables.form import reporting
from mdpcli.spec.variables.formulas import CALLABLE, Vocabulary, called
from mdpcli.spec.variables.keys import RULE_KEYS
from mdpcli.spec.variables.space import Space
from mdpcli.spec.variables.values import Domain
from mdpcli.wording import choices


@np.errstate(all="ignore")
def read_rules(reading: Reading, node: Node, model: Model) -> Policy | None:
    rules = _Rules(reading, model)
    taken: list[tuple[Indices, Fraction]] = []
    is_sound = True
    for number, rule in enumerate(node.elements(), start=1):
        fields, rows = reading.fields(rule, RULE_KEYS, f"rule {number}"), None
        with reporting(reading):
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
        self.reading, self.model = reading, model
        domains = {name: Domain(values) for name, values in model.states.variables}
        is_state = model.states.state_at != NONE
        self.unmatched = is_state.copy()
        self.unmatched[is_state] = ~model.rows.terminal
        self.space = Space(domains, is_state, self.unmatched)
        self.words = Vocabulary(reading)
        self.words.kinds |= dict.fromkeys(domains, "a variable")
        for domain in (*domains.values(), *(d for family in self.families.values() for d in family.values())):
            for place, name in enumerate(domain.names):
                self.words.declare_label(name, place)

    @cached_property
    def families(self) -> dict[str, dict[str, Domain]]:
        """Each action with the values of its parameters."""
        found: dict[str, dict[str, dict[str, None]]] = {}
        for action in self.model.actions:
            name, _, given = action.partition("(")
            family = found.setdefault(name, defaultdict(dict))
            for pair in filter(None, given.removesuffix(")").split(",")):
                parameter, _, value = pair.partition("=")
                family[parameter][value] = None
        return {name: {key: Domain(tuple(values)) for key, values in family.items()} for name, family in found.items()}

    def apply(self, fields: Fields | None, what: str) -> list[tuple[Indices, Fraction]] | None:
        """The rows that a rule takes, with their probability. After a wrong rule, later ones apply nowhere."""
        unmatched, self.unmatched = self.unmatched, np.zeros_like(self.unmatched)
        if fields is None:
            return None
        words, applies = self.words.inner(), unmatched
        if "when" in fields:
            when = words.formula(fields["when"], f"the `when` of {what}")
            applies = unmatched & (self.space.scope(words, unmatched).evaluate(when).truth() if when else False)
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
            raise Fault(Diagnostic("unknown-action", message, node.span, choices("", available)))
        return found

    def _actions(self, node: Node, what: str, applies: Mask) -> Indices | None:
        """The action that `do` names in each cell, or NONE."""
        name = node.value.partition("(")[0].strip()
        if name not in self.families:
            message = f"in {what}: there is no action {name}"
            raise Fault(Diagnostic("unknown-action", message, node.span, choices(name, self.families)))
        if (action := self.model.actions.find(node.value.removesuffix("()"))) is not None:
            return np.array([action])
        # An action's name need not be one that an expression could hold.
        stand_in, family = re.sub(r"\W|^\d", "_", name), self.families[name]
        masked = Node(node.document, node.value.replace(name, stand_in, 1), node.parent, node.place, node.is_key)
        call = self.reading.expression(masked, what, {**CALLABLE, stand_in: (0, 99)})
        if call is None:
            return None
        given = {word.arg: word.value for word in call.keywords} if isinstance(call, ast.Call) else {}
        if not isinstance(call, ast.Call) or called(call) != stand_in or call.args or set(given) != set(family):
            help = f"write {name}({', '.join(f'{key}=...' for key in family)})" if family else f"write {name}"
            raise Fault(Diagnostic("unknown-action", f"in {what}: there is no action {node.value}", node.span, help))
        words = self.words.inner()
        formulas = [words.checked(given[key], node, what) for key in family]
        if not words.is_sound:
            return None
        scope = self.space.scope(words, applies)
        pairs = zip(filter(None, formulas), family.items(), strict=True)
        positions = [scope.evaluate(formula).position(*parameter, "unknown-action") for formula, parameter in pairs]
        return self._find(name, positions)

    def _find(self, name: str, positions: list[Indices]) -> Indices:
        family = self.families[name]
        shape = [len(domain) for domain in family.values()]
        codes, which = np.unique(np.ravel_multi_index(positions, shape), return_inverse=True)
        found = []
        for chosen in zip(*np.unravel_index(codes, shape), strict=True):
            given = (f"{key}={domain.values[at]}" for (key, domain), at in zip(family.items(), chosen, strict=True))
            action = self.model.actions.find(f"{name}({','.join(given)})")
            found.append(NONE if action is None else action)
        return np.array(found)[which]
