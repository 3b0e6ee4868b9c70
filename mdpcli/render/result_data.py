"""Values and policies as JSON, CSV and policy files."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from mdpcli.graph.pairs import Choice, Pairs
from mdpcli.linalg.arrays import Indices, Numbers, members
from mdpcli.model import Deterministic, Model, Schedule, Stochastic
from mdpcli.render.data import Columns, Keyed, in_pieces, json_numbers, json_text, question_json
from mdpcli.render.policies import step_ranges
from mdpcli.render.view import View


class Actions:
    """Writes actions in bulk, with each name spelt once."""

    def __init__(self, view: View, spell: Callable[[Any], str]) -> None:
        self.view, self.model = view, view.model
        self.spell = spell

    @cached_property
    def texts(self) -> Any:
        return np.array([self.spell(None if self.model.is_chain else name) for name in self.model.actions], object)

    def taken(self, choice: Choice | None, states: Indices) -> list[str]:
        """Blank without a choice."""
        return [""] * len(states) if choice is None else self.texts[choice.actions[states]].tolist()

    def of_step(self, states: Indices, actions: Indices, some: Indices) -> list[str]:
        """For `some` of the ascending `states`, given the action of each of those."""
        return self.texts[actions[np.searchsorted(states, some)]].tolist()

    def joined(self, states: Indices, pairs: Pairs, pattern: str, numbers: Numbers | None = None) -> list[str]:
        """For each state, its actions in a table, each with the number of its row if there is one, in `pattern`."""
        first, rows = members(pairs.first_row, states)
        texts = self.texts[pairs.row_action[rows]].tolist()
        if numbers is not None:
            texts = list(map(": ".join, zip(texts, json_numbers(numbers[rows]), strict=True)))
        return [pattern % ", ".join(texts[start:stop]) for start, stop in pairwise(first.tolist())]

    def of_policy(self, policy: Deterministic | Stochastic, states: Indices) -> list[str]:
        """For states that act."""
        if isinstance(policy, Deterministic):
            return self.texts[policy.actions[states]].tolist()
        if self.model.is_chain:
            return [self.texts[0]] * len(states)
        return self.joined(states, policy.pairs, "{%s}", self.model.row_weights(policy, policy.pairs))

    def with_q(self, states: Indices) -> list[str]:
        pairs = self.model.pairs_of(states)
        return self.joined(states, pairs, "{%s}", self.view.result.q_of(pairs).values)


def result_json(view: View) -> dict[str, Any]:
    model, result, names = view.model, view.result, view.model.states
    acting, actions = view.acting, Actions(view, json.dumps)
    gamma = model.criterion.gamma
    data: dict[str, Any] = {
        **question_json(model),
        "gamma": int(gamma) if gamma.denominator == 1 else float(gamma),
        **({} if model.criterion.horizon is None else {"horizon": model.criterion.horizon}),
        "method": result.method,
        "iterations": result.iterations,
        "error_bound": result.error_bound,
        "start_value": result.start_value,
        "values": Keyed.numbers(names, view.states, result.values),
    }
    if result.bias is not None:
        data["bias_error"] = float(result.ahead.errors.max())
        data["bias"] = Keyed.numbers(names, view.states, result.bias)
    data |= _policy_json(view, acting)
    if result.is_optimal:
        data["optimal_actions"] = Keyed(names, acting, lambda some: actions.joined(some, view.played, "[%s]"))
    if view.with_q and not model.is_chain:
        data["q"] = Keyed(names, acting, actions.with_q)
    if result.trace:
        data["trace"] = (
            {"iteration": sweep.number, "values": Keyed.numbers(names, view.states, sweep.values)}
            | ({} if sweep.choice is None else {"policy": Keyed(names, acting, partial(actions.taken, sweep.choice))})
            for sweep in result.trace
        )
    if result.warnings:
        data["warnings"] = [{"code": warning.code, "message": warning.message} for warning in result.warnings]
    return data


def policy_file(view: View, as_json: bool) -> Iterator[str]:
    """The whole policy, whichever states are in view."""
    model = view.model
    acting = np.flatnonzero(~model.terminal)
    if as_json:
        yield from json_text(_policy_json(view, acting))
        return
    actions = Actions(view, _yaml_name)

    def lines(policy: Deterministic | Stochastic, indent: str) -> Iterator[str]:
        for some in in_pieces(acting):
            pairs = zip(map(_yaml_name, model.states.take(some)), actions.of_policy(policy, some), strict=True)
            yield "".join(f"{indent}{state}: {action}\n" for state, action in pairs)

    yield "policy:\n" if len(acting) else "policy: {}\n"
    yield from lines(view.policy, "  ")
    if isinstance(schedule := view.result.policy, Schedule) and len(acting):
        yield "policy_by_step:\n"
        for step in range(len(schedule)):
            yield f"  - # step {step}\n"
            yield from lines(schedule[step], "    ")


def result_csv(view: View) -> Iterator[Columns]:
    """A line for each state; for each pair with q; for each iteration and state with a trace."""
    model, result = view.model, view.result
    actions = Actions(view, lambda name: name or "")
    value_name = "gain" if model.criterion.average else "value"
    if result.trace:
        for sweep in result.trace:
            for some in in_pieces(view.states):
                columns = {"iteration": np.full(len(some), sweep.number), "state": model.states.take(some)}
                columns["value"] = sweep.values[some]
                if not model.is_chain:
                    columns["action"] = _where_acting(model, some, partial(actions.taken, sweep.choice))
                yield columns
    elif view.with_q and not model.is_chain:
        for some in in_pieces(view.states):
            rows = members((pairs := model.pairs_of(some)).first_row, some)[1]
            states, taken = pairs.row_state[rows], pairs.row_action[rows]
            marks = (
                view.played.holds(states, taken) if result.is_optimal else model.row_weights(view.policy, pairs)[rows]
            )
            yield {
                "state": model.states.take(states),
                value_name: result.values[states],
                "action": actions.texts[taken].tolist(),
                "q": result.q_of(pairs).values[rows],
                "optimal" if result.is_optimal else "probability": marks,
            }
    else:
        by_step = (
            result.policy.table(view.states) if isinstance(result.policy, Schedule) and not model.is_chain else None
        )
        for places in in_pieces(range(len(view.states))):
            piece = slice(places.start, places.stop)
            yield _state_columns(
                view, view.states[piece], actions, value_name, None if by_step is None else by_step[:, piece]
            )


def _state_columns(view: View, states: Indices, actions: Actions, value_name: str, by_step: Indices | None) -> Columns:
    model, result = view.model, view.result
    columns = {"state": model.states.take(states), value_name: result.values[states]}
    if result.bias is not None:
        columns["bias"] = result.bias[states]
    if model.is_chain:
        return columns
    columns["action"] = _where_acting(model, states, lambda some: actions.of_policy(view.policy, some))
    if result.is_optimal:
        columns["optimal_actions"] = actions.joined(states, view.played, "%s")
    if by_step is not None:
        ranges = step_ranges(model, by_step[:, ~model.terminal[states]])
        columns["policy_by_step"] = _where_acting(model, states, lambda _: list(map(", ".join, ranges)))
    return columns


def _policy_json(view: View, acting: Indices) -> dict[str, Any]:
    model, actions = view.model, Actions(view, json.dumps)
    data: dict[str, Any] = {"policy": Keyed(model.states, acting, lambda some: actions.of_policy(view.policy, some))}
    if isinstance(schedule := view.result.policy, Schedule):
        table = schedule.table(ascending := np.sort(acting))
        steps = (Keyed(model.states, acting, partial(actions.of_step, ascending, line)) for line in table)
        data["policy_by_step"] = steps
    return data


def _where_acting(model: Model, states: Indices, write: Callable[[Indices], list[str]]) -> list[str]:
    """A column that is blank at terminals."""
    column, acts = np.full(len(states), "", object), ~model.terminal[states]
    column[acts] = write(states[acts])
    return column.tolist()


def _yaml_name(name: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_=,.()-]*", name):
        return name
    return '"' + name.encode("unicode_escape").decode().replace('"', '\\"') + '"'
