"""Writes a model as CSV, in decimals: a spreadsheet would take 1/3 for a date."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from mdpcli.formats.csv.csv_text import cell, inert, lines
from mdpcli.formats.writers.listing import Listing, decimals, joined
from mdpcli.linalg.arrays import owners


def csv_text(listing: Listing) -> Iterator[str]:
    """A terminal state becomes one that stays where it is for nothing."""
    model = listing.model
    states = listing.state_names(_speller(listing, model.states))
    actions = None if model.is_chain else listing.action_names(_speller(listing, listing.used_actions[0]))
    yield f"state,{'' if model.is_chain else 'action,'}next,probability,{listing.paid}\n"
    for block in listing.blocks():
        (first, target, probability), reward = block.outcomes
        row, own = owners(first), states[block.states]
        columns: list[Any] = [
            own[owners(block.first_row)[row]],
            states[target],
            decimals(probability),
            decimals(reward),
        ]
        if actions is not None:
            columns.insert(1, actions[block.rows][row])
        texts = joined(lines(columns), first[block.first_row], "\n")
        for state in np.flatnonzero(model.rows.terminal[block.states]).tolist():
            texts[state] = f"{own[state]},{'' if model.is_chain else 'stay,'}{own[state]},1,0"
        yield "\n".join(texts) + "\n"


def _speller(listing: Listing, names: Iterable[str]) -> Callable[[str], str]:
    renamed = listing.renaming(names, lambda name: unicodedata.normalize("NFC", inert(name)).strip() or "_")
    return lambda name: cell(renamed(name))
