"""Joins neighbouring factors whose product is about as small as they are, which saves a frame."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpcli.linalg.arrays import EPSILON, Numbers, indices
from mdpcli.linalg.matrix import Sparse
from mdpcli.model.dynamics.sparse import SparseDynamics
from mdpcli.model.factors.expansion import MAX_TRANSITIONS, Paths, through
from mdpcli.model.factors.factor import Factor, Passage, dense
from mdpcli.model.factors.factoring import Leg
from mdpcli.model.outcomes import Outcomes

MOST_PATHS = 5_000_000
MOST_GROWTH = 1.5


def composed(leg: Leg) -> Leg:
    """With each draw summed out that only the next factor reads, such as a count that is then thinned."""
    factors = list(leg.factors[:1])
    for factor in leg.factors[1:]:
        factors[-1:] = [both] if (both := _product(factors[-1], factor)) else [factors[-1], factor]
    return replace(leg, factors=tuple(factors))


def _product(first: Factor, second: Factor) -> Factor | None:
    own, other = first.rows, second.rows
    is_chained = bool(first.writes) and second.reads == first.writes and second.drops == {*second.reads}
    if not is_chained or first.digit or first.is_sure or not second.is_full:
        return None
    if other.moves.lengths[own.moves.target].sum(dtype=np.int64) > MOST_PATHS:
        return None

    def both(moves: Sparse, paid: Numbers | None) -> Paths:
        paths = Paths(moves._replace(target=moves.target.astype(np.int64)), paid, own.reward, own.reward_size)
        paths = through(
            Passage(second, second.reads, dense(second.writes)), paths, own.pairs.row_state, MAX_TRANSITIONS
        )
        return paths._replace(moves=paths.moves._replace(target=indices(paths.moves.target)))

    def joint() -> Outcomes:
        moves, paid, *_ = both(*own.all_outcomes)
        assert paid is not None
        return Outcomes(moves, paid)

    moves, _, reward, size, widest, _ = both(own.moves, None)
    if len(moves.target) > MOST_GROWTH * (len(own.moves.target) + len(other.moves.target)):
        return None
    rounding = own.rounding + other.rounding + (widest + 2) * EPSILON
    rows = SparseDynamics(
        own.pairs, moves, reward, size, rounding, joint if own.joint or other.largest_reward else None
    )
    title = first.title + f" and {second.title.rpartition(', ')[2]}" * (not second.is_sure)
    return replace(first, title=title, writes=second.writes, rows=rows)
