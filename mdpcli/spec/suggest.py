"""Did you mean."""

from collections.abc import Collection, Iterable
from itertools import islice

MOST_COMPARED = 2_000
MOST_LISTED = 12


def closest(name: str, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    by_folded = {other.casefold(): other for other in islice(known, MOST_COMPARED)}
    folded = name.casefold()[:100]
    # Two letters swapped leave too little in common in a short name.
    swapped = [other for other in by_folded if len(other) == len(folded) and sorted(other) == sorted(folded)]
    matches = get_close_matches(folded, by_folded, n=1, cutoff=0.7) or swapped
    return by_folded[matches[0]] if matches else None


def choices(name: str, known: Collection[str]) -> str | None:
    """Help for a name that is not among `known`: the likely one, or else the first few."""
    if match := closest(name, known):
        return f"did you mean {match}?"
    return f"choose from {listing(known)}" if len(known) else None


def listing(names: Collection[str]) -> str:
    shown = ", ".join(islice(names, MOST_LISTED))
    return shown if len(names) <= MOST_LISTED else f"{shown} and {len(names) - MOST_LISTED:,} more"
