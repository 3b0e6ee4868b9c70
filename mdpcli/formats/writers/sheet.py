"""Writes a model as CSV, in decimals: a spreadsheet would take 1/3 for a date."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from mdpcli.formats.sheet import FORMULA
from mdpcli.formats.writers.listing import Listing, decimals, joined, printable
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
        columns = [own[owners(block.first_row)[row]], states[target], decimals(probability), decimals(reward)]
        if actions is not None:
            columns.insert(1, actions[block.rows][row])
        lines = joined(list(map(",".join, zip(*columns, strict=True))), first[block.first_row], "\n")
        for state in np.flatnonzero(model.rows.terminal[block.states]).tolist():
            lines[state] = f"{own[state]},{'' if model.is_chain else 'stay,'}{own[state]},1,0"
        yield "\n".join(lines) + "\n"


def _speller(listing: Listing, names: Iterable[str]) -> Callable[[str], str]:
    renamed = listing.renaming(names, lambda name: unicodedata.normalize("NFC", printable(name)).strip() or "_")

    def cell(name: str) -> str:
        text = renamed(name)
        text = "'" + text if FORMULA.match(text) else text
        # Semicolons too, or a spreadsheet that splits at them would find a formula behind one.
        return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text or ";" in text else text

    return cell
