"""Reads a Cassandra file. A POMDP gives its underlying MDP, in which rewards still depend on what is observed."""

import re
from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np

from mdpcli.diagnostics import Diagnostic, Span, SpecError
from mdpcli.formats.cassandra.statements import (
    MOST_PAIRS,
    Axis,
    Distribution,
    Probabilities,
    Rewards,
    Statement,
    check_size,
    read_statements,
)
from mdpcli.formats.draft import Draft, Places, weighted_start
from mdpcli.formats.refusals import MOST_REPORTED, hidden_state_warning, line_span, refuse
from mdpcli.formats.sums import is_far_off, sum_problem
from mdpcli.linalg.arrays import indices, offsets
from mdpcli.linalg.matrix import Sparse
from mdpcli.model import Criterion, Listed, Numbered, Outcomes


def read_cassandra(path: Path) -> Draft:
    statements = read_statements(path)
    preamble = _preamble(statements, str(path))
    is_pomdp = "observations" in preamble
    states, actions = _axis(preamble["states"]), _axis(preamble["actions"])
    seen = _axis(preamble["observations"]) if is_pomdp else Axis("observation", Numbered(1))
    state_count, action_count = len(states.names), len(actions.names)
    check_size(state_count * action_count, MOST_PAIRS, "state-action pairs", preamble["states"].span)
    start = _start(preamble.get("start"), states, is_pomdp)
    moves, sightings = Probabilities(actions, states, states, reset=start), Probabilities(actions, states, seen)
    rewards = Rewards([actions, states, states, seen], is_pomdp)
    _assign(statements, {"T": moves, "O": sightings if is_pomdp else None, "R": rewards})
    if is_pomdp:
        _rescale_observations(sightings, preamble["observations"].span)

    pairs = [(action, state) for state in range(state_count) for action in range(action_count)]
    rows = [_outcomes(pair, moves, sightings, rewards) for pair in pairs]
    target, probability, reward = np.array([outcome for row in rows for outcome in row], object).reshape(-1, 3).T
    outcomes = Outcomes(Sparse(offsets(list(map(len, rows))), indices(target), probability), reward)
    listed, reward = outcomes.merged() if rewards.mention_observations else outcomes
    row_spans = [moves.spans.get(pair, preamble["states"].span) for pair in pairs]
    weights = np.bincount(list(start), list(map(float, start.values())), state_count)
    first_state = weighted_start(weights, preamble["start"].span if "start" in preamble else None)
    return Draft(
        states.names,
        actions.names,
        offsets([action_count] * state_count),
        indices([action for action, _ in pairs]),
        listed._replace(probability=listed.probability.astype(float)),
        reward.astype(float),
        minimize=_minimizes(preamble["values"]),
        criterion=_criterion(preamble["discount"]) if "discount" in preamble else None,
        start=first_state._replace(explicit=is_pomdp or "start" in preamble),
        exact=lambda: (listed.probability, reward),
        places=Places(str(path), lambda state: row_spans[state * action_count], row_spans.__getitem__),
        warnings=(hidden_state_warning(preamble["observations"].span),) if is_pomdp else (),
    )


def _preamble(statements: list[Statement], file: str) -> dict[str, Statement]:
    preamble: dict[str, Statement] = {}
    for statement in statements:
        key = statement.head.text
        if key not in "TOR" and preamble.setdefault(key, statement) is not statement:
            refuse("duplicate-key", f"{key} is given twice", statement.span)
    for key in ("values", "states", "actions"):
        if key not in preamble:
            refuse("missing-key", f"the file has no `{key}:`", line_span(file, 1))
    return preamble


def _axis(statement: Statement) -> Axis:
    kind, texts = statement.key.removesuffix("s"), [token.text for token in statement.body]
    if len(texts) == 1 and re.fullmatch(r"0*[1-9][0-9]{0,17}", texts[0]):
        check_size(int(texts[0]), MOST_PAIRS, statement.key, statement.span)
        return Axis(kind, Numbered(int(texts[0])))
    if texts in ([], ["0"]):
        refuse("syntax", f"expected a count of {statement.key} or their names", statement.span)
    names = Listed(texts)
    for position, token in enumerate(statement.body):
        # A name made of digits could not be told from another's position.
        if not re.fullmatch(r"[^\W\d][\w.-]*", token.text) and token.text != str(position):
            refuse("syntax", f"{token.text} is not a name", token.span, "a name starts with a letter")
        if names.find(token.text) != position:
            refuse("duplicate-key", f"the {kind} {token.text} is listed twice", token.span)
    return Axis(kind, names)


def _minimizes(values: Statement) -> bool:
    word = " ".join(token.text for token in values.body).removesuffix("s")
    if word not in ("reward", "cost"):
        refuse("syntax", "expected `values: reward` or `values: cost`", values.span)
    return word == "cost"


def _criterion(discount: Statement) -> Criterion:
    if len(discount.body) != 1:
        refuse("syntax", "expected one number after `discount:`", discount.span)
    if not 0 <= (gamma := discount.body[0].number()) <= 1:
        refuse("gamma-range", f"the discount {discount.body[0].text} is not between 0 and 1", discount.span)
    return Criterion(gamma)


def _start(start: Statement | None, states: Axis, is_pomdp: bool) -> Distribution:
    count = len(states.names)
    if start is None:
        chosen = set(range(count if is_pomdp else 1))
    elif (texts := [token.text for token in start.body]) == ["uniform"]:
        chosen = set(range(count))
    elif start.key == "start" and re.match(r"[-+.\d]", "".join(texts)) and (is_pomdp or not _is_index(texts)):
        if len(texts) != count:
            refuse("syntax", f"the start needs {count} probabilities, not {len(texts)}", start.span)
        return {state: token.probability() for state, token in enumerate(start.body)}
    else:
        chosen = {state for token in start.body for state in states.covered(states.find(token))}
        chosen = set(range(count)) - chosen if start.key == "start exclude" else chosen
        if not chosen:
            refuse("syntax", "the start has no state", start.span)
    return dict.fromkeys(sorted(chosen), Fraction(1, len(chosen)))


def _is_index(texts: list[str]) -> bool:
    return len(texts) == 1 and texts[0].isdecimal()


def _assign(statements: list[Statement], tables: dict[str, Probabilities | Rewards | None]) -> None:
    found: list[Diagnostic] = []
    for statement in statements:
        try:
            if table := tables.get(statement.key):
                table.assign(statement)
            elif statement.key == "O":
                refuse("missing-key", "an O entry needs `observations:`", statement.span)
        except SpecError as error:
            found += error.diagnostics
            if len(found) >= MOST_REPORTED or found[-1].code == "too-large":
                break
    if found:
        raise SpecError(*found)


def _rescale_observations(sightings: Probabilities, declaration: Span) -> None:
    actions, states, _ = sightings.axes
    found: list[Diagnostic] = []
    for pair in product(actions.covered(None), states.covered(None)):
        row = sightings.rows.get(pair, {})
        if not is_far_off(total := sum(row.values(), Fraction(0))):
            sightings.rows[pair] = {seen: chance / total for seen, chance in row.items() if chance}
            continue
        which = f"observations in state {states.names[pair[1]]} after action {actions.names[pair[0]]}"
        found.append(sum_problem(which, list(row.values()), sightings.spans.get(pair, declaration)))
        if len(found) == MOST_REPORTED:
            break
    if found:
        raise SpecError(*found)


def _outcomes(
    pair: tuple[int, int], moves: Probabilities, sightings: Probabilities, rewards: Rewards
) -> list[tuple[int, Fraction, Fraction]]:
    """Each next state with a probability and a reward. What is observed depends on the state arrived in."""
    possible = [(target, chance) for target, chance in moves.rows.get(pair, {}).items() if chance]
    if not rewards.mention_observations:
        return [(target, chance, rewards.at(*pair, target, 0)) for target, chance in possible]
    return [
        (target, chance * share, rewards.at(*pair, target, seen))
        for target, chance in possible
        for seen, share in sightings.rows[pair[0], target].items()
    ]
