"""A model's tables as JSON and CSV."""

import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from mdpcli.analysis.pair_tables import PairTable, StateTable, Tables
from mdpcli.linalg.arrays import Indices, owners
from mdpcli.render.data import Columns, Keyed, in_pieces, question_json
from mdpcli.wording import fraction_text


def as_json(tables: Tables) -> dict[str, Any]:
    model, start = tables.model, tables.model.start

    def encode(states: Indices) -> Iterator[str]:
        return (json.dumps(_state_json(own, tables), default=fraction_text) for own in tables.of_states(states))

    data = {
        **question_json(model),
        "start": dict(zip(model.states.take(start.states), start.probability.tolist(), strict=True)),
        "terminal": model.states.take(np.flatnonzero(model.rows.terminal)),
        "states": Keyed(model.states, tables.states, encode),
    }
    if model.final is not None:
        data["final"] = Keyed.numbers(model.states, tables.states, model.final)
    return data


def as_csv(tables: Tables) -> Iterator[Columns]:
    """One line for each outcome, in the columns that a CSV model has."""
    model = tables.model
    for rows in list(in_pieces(tables.rows)) or [tables.rows]:
        moves, reward = model.dynamics.outcomes(rows).merged()
        for begin, end in pairwise([*range(0, max(len(moves.target), 1), 200_000), len(moves.target)]):
            row = rows[owners(moves.first)[begin:end]]
            yield {
                "state": model.states.take(model.rows.row_state[row]),
                "action": model.actions.take(model.row_action[row]),
                "next": model.states.take(moves.target[begin:end]),
                "probability": moves.probability[begin:end],
                model.objective.amount: reward[begin:end],
            }


def _state_json(own: StateTable, tables: Tables) -> dict[str, Any]:
    def pair_json(pair: PairTable) -> dict[str, Any]:
        data = {"next": pair.next, "mean_reward": pair.mean_reward}
        if not tables.means_only:
            data["rewards"] = [{"p": p, "reward": reward} for reward, p in pair.rewards.items()]
        if pair.joint:
            data["joint"] = [{"p": p, "next": name, "reward": reward} for (name, reward), p in pair.joint.items()]
        return data

    if not own.pairs:
        return {}
    if tables.model.is_chain:
        return pair_json(own.pairs[0])
    data: dict[str, Any] = {"actions": {pair.action: pair_json(pair) for pair in own.pairs}}
    if tables.weights is not None:
        policy = {pair.action: pair.weight for pair in own.pairs if pair.weight}
        data |= {"policy": policy, "next": own.next, "mean_reward": own.mean_reward}
    return data
