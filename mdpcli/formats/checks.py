"""What can be wrong with the arrays of a draft."""

from __future__ import annotations

from bisect import bisect_right

import numpy as np

from mdpcli.diagnostics import Diagnostic
from mdpcli.formats.draft import Draft
from mdpcli.formats.problems import first_few
from mdpcli.formats.sums import EXACT_SUM, ROUNDED_SUM, miss, sum_problem
from mdpcli.linalg.arrays import (
    Mask,
    Numbers,
    reduce_groups,
)


def dead_ends(draft: Draft) -> list[Diagnostic]:
    stuck = draft.first_row[1:] == draft.first_row[:-1]
    if draft.terminal is not None:
        stuck &= ~draft.terminal
    fix = "if episodes end there, list it under `terminal`, or give it an action that stays there and pays 0"

    def problem(state: int) -> Diagnostic:
        name, span = draft.states[state], draft.places.state(state)
        if state < len(stuck) - draft.undeclared:
            return Diagnostic("dead-end", f"state {name} has no actions", span, fix)
        return Diagnostic(
            "unknown-state", f"{name} only ever occurs as a next state", span, f"check the spelling; {fix}"
        )

    return list(map(problem, first_few(stuck)))


def faults(draft: Draft) -> list[Diagnostic]:
    if (draft.first_entry[1:] < draft.first_entry[:-1]).any():
        return [Diagnostic("wrong-type", "the offsets of the rows are not ascending")]
    probability, places = draft.probability, draft.places

    def at_entries(code: str, faulty: Mask, numbers: Numbers, message: str) -> list[Diagnostic]:
        return [
            Diagnostic(
                code, message.format(draft.pair(bisect_right(draft.first_entry, at) - 1), numbers[at]), places.entry(at)
            )
            for at in first_few(faulty)
        ]

    finite = np.isfinite(probability)
    in_range = (probability >= 0) & (probability <= 1 + ROUNDED_SUM)
    found = at_entries("bad-number", ~finite, probability, "{} has the probability {}")
    found += at_entries(
        "probability-range", finite & ~in_range, probability, "{} has the probability {}, outside 0 to 1"
    )
    found += at_entries("unknown-state", draft.target >= len(draft.states), draft.target, "{} leads to no state: {}")
    unpaid = ~np.isfinite(draft.reward)
    if draft.pays_by_entry:
        found += at_entries("bad-number", unpaid, draft.reward, "{} pays {}")
    else:
        fix = "leave out the pair if the action is not available"
        found += [
            Diagnostic("bad-number", f"{draft.pair(row)} pays {draft.reward[row]}", places.row(row), fix)
            for row in first_few(unpaid)
        ]
    return found + _bad_sums(draft, reduce_groups(np.logical_and, in_range, draft.first_entry, empty=True))


def _bad_sums(draft: Draft, judged: Mask) -> list[Diagnostic]:
    first, probability = draft.first_entry, draft.probability
    misses = np.where(judged, miss(reduce_groups(np.add, probability, first)), 0)

    def problem(row: int) -> Diagnostic:
        shares = probability[first[row] : first[row + 1]].tolist()
        return sum_problem(f"next states of {draft.pair(row)}", shares, draft.places.row(row))

    found = list(map(problem, first_few(misses > ROUNDED_SUM)))
    if len(rounded := np.flatnonzero((misses > EXACT_SUM) & (misses <= ROUNDED_SUM))):
        others = f", as were those of {len(rounded) - 1:,} more" * (len(rounded) > 1)
        found.append(problem(int(rounded[0]))._replace(help=f"they were rescaled{others}"))
    return found
