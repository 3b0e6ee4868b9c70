"""Works out what was probably meant."""

from collections.abc import Collection, Iterable
from itertools import islice

import numpy as np

from mdpcli.model import Names
from mdpcli.spec.keys import Keys

MOST_COMPARED = 2_000
MOST_LISTED = 12


def closest(name: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    from difflib import get_close_matches

    by_folded = {other.casefold(): other for other in islice(known, MOST_COMPARED)}
    folded = name.casefold()[:100]
    # Two letters swapped leave too little in common in a short name.
    swapped = [other for other in by_folded if len(other) == len(folded) and sorted(other) == sorted(folded)]
    matches = get_close_matches(folded, by_folded, n=1, cutoff=cutoff) or swapped
    return by_folded[matches[0]] if matches else None


def choices(name: str, known: Collection[str]) -> str | None:
    """Help for a name that is not among `known`: the likely one, or else the first few."""
    if match := closest(name, known):
        return f"did you mean {match}?"
    return f"choose from {listing(known)}" if len(known) else None


def listing(names: Collection[str]) -> str:
    shown = ", ".join(islice(names, MOST_LISTED))
    return shown if len(names) <= MOST_LISTED else f"{shown} and {len(names) - MOST_LISTED:,} more"


def among(name: str, names: Names) -> str | None:
    """Help for a name that is not among `names`, of which there may be millions."""
    if len(names) > MOST_COMPARED:
        return f"the names are like {names[len(names) // 2]}"
    return choices(name, names.take(np.arange(len(names))))


def meaning(name: str, keys: Keys) -> str | None:
    """The key that someone who wrote `name` had in mind."""
    meant = {guess: key for key, definition in keys.items() for guess in definition.guesses} | {k: k for k in keys}
    folded = name.lower().replace("-", "_").replace(" ", "_")
    if folded in meant:
        return meant[folded]
    match = closest(folded, keys) or closest(folded, meant, cutoff=0.85)
    return meant[match] if match else None
