"""Writes a model as CSV, in decimals: a spreadsheet would take 1/3 for a date."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from mdpcli.formats.csv.csv_text import cell, inert, lines
from mdpcli.formats.listing import Listing, decimals, joined
from mdpcli.linalg.arrays import owners


def csv_model_text(listing: Listing) -> Iterator[str]:
    """A terminal state becomes one that stays where it is for nothing."""
    model = listing.model
    states = listing.state_names(_speller(listing, model.states))
    actions = None if model.is_chain else listing.action_names(_speller(listing, listing.used_actions[0]))
    yield f"state,{'' if model.is_chain else 'action,'}next,probability,{listing.paid}\n"
    for batch in listing.batches():
        (first, target, probability), reward = batch.outcomes
        row, own = owners(first), states[batch.states]
        source = own[owners(batch.first_row)[row]]
        columns: list[Any] = [source, states[target], decimals(probability), decimals(reward)]
        if actions is not None:
            columns.insert(1, actions[batch.rows][row])
        texts = joined(lines(columns), first[batch.first_row], "\n")
        for state in np.flatnonzero(model.rows.terminal[batch.states]).tolist():
            texts[state] = f"{own[state]},{'' if model.is_chain else 'stay,'}{own[state]},1,0"
        yield "\n".join(texts) + "\n"


def _speller(listing: Listing, names: Iterable[str]) -> Callable[[str], str]:
    renamed = listing.renaming(names, lambda name: unicodedata.normalize("NFC", inert(name)).strip() or "_")
    return lambda name: cell(renamed(name))
