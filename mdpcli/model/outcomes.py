"""Picks, joins and merges the rows of `Outcomes`."""

from collections.abc import Sequence

import numpy as np

from mdpcli.linalg.arrays import EPSILON, Indices, Numbers, indices, members, offsets, owners, reduce_groups
from mdpcli.model.rows import Outcomes, Rows

NOISE = 4 * EPSILON  # Sampled rewards that are this close, such as 0.1 + 0.2 and 0.3, are the same.
TINY = float(np.finfo(float).tiny)
UNPAID = np.zeros(0)  # In place of the rewards of outcomes, where only their transitions are wanted.


def unpaid(rows: Rows) -> Outcomes:
    return Outcomes(rows.first_entry, rows.target, rows.probability, UNPAID)


def take(outcomes: Outcomes, rows: Indices) -> Outcomes:
    first, entry = members(outcomes.first, rows)
    reward = outcomes.reward[entry] if len(outcomes.reward) else outcomes.reward
    return Outcomes(first, outcomes.target[entry], outcomes.probability[entry], reward)


def joined(pieces: Sequence[Outcomes]) -> Outcomes:
    """The rows of each piece in turn."""
    firsts, *columns = zip(*pieces, strict=True)
    return Outcomes(offsets(np.concatenate([np.diff(first) for first in firsts])), *map(np.concatenate, columns))


def merged(outcomes: Outcomes) -> Outcomes:
    """With one outcome in each row for each target and reward."""
    first, target, probability, reward = outcomes
    span = int(target.max(initial=0)) + 1
    keys = owners(first) * np.int64(span) + target
    if (keys[1:] > keys[:-1]).all():
        return outcomes
    if not len(reward) and probability.dtype != object and (len(first) - 1) * span <= 4 * len(target):
        sums = np.bincount(keys, probability)  # Quicker than sorting.
        keys = np.flatnonzero(sums)
        return Outcomes(
            indices(np.searchsorted(keys, np.arange(len(first)) * span)), indices(keys % span), sums[keys], reward
        )
    ranks = np.unique(reward, return_inverse=True)[1] if reward.dtype == object else reward
    order = np.lexsort((ranks, keys) if len(reward) else (keys,))
    is_new = np.ones(len(keys), bool)
    is_new[1:] = np.diff(keys[order]) != 0
    if len(reward):
        is_new[1:] |= np.abs(np.diff(ranks[order])) > NOISE * np.abs(ranks[order[1:]])
    runs, kept = indices(np.append(np.flatnonzero(is_new), len(keys))), order[is_new]
    sums = reduce_groups(np.add, probability[order], runs)
    return Outcomes(offsets(is_new)[first], target[kept], sums, reward[kept] if len(reward) else reward)


def never_zero(probability: Numbers) -> Numbers:
    """An outcome too rare for a double stays possible."""
    return probability if probability.dtype == object else np.maximum(probability, TINY)
