"""The factors of a step as a sampler takes them: a row for each pair, and then one draw for each later factor."""

from itertools import islice

import numpy as np

from mdpcli.linalg.arrays import INDEX, Indices
from mdpcli.linalg.matrix import Sparse
from mdpcli.model.factors.expansion import MAX_TRANSITIONS, follow
from mdpcli.model.factors.factor import Passage, cells_in, stride_of
from mdpcli.model.factors.factoring import Factoring
from mdpcli.model.outcomes import Draws, Outcomes, StageDraw, joined


def draws_of(factoring: Factoring, states: Indices, actions: Indices) -> Draws:
    later, entry, place, parts, row = (
        list[StageDraw](),
        np.empty(len(states), np.int32),
        np.empty(len(states), INDEX),
        [],
        0,
    )

    def added(passages: list[Passage], then: int) -> int:
        for passage in reversed(passages):
            later.append(_stage_draw(passage, then))
            then = len(later) - 1
        return then

    stages = added(factoring.stages.passages if factoring.stages else [], -1)
    for branch, which in list(factoring.by_branch(actions)) or [(factoring.branches[0], states)]:
        count = len(branch.choosing)
        paths = next(
            islice(follow(factoring, branch, states[which], actions[which], True, MAX_TRANSITIONS), count, None)
        )
        assert paths.paid is not None
        parts.append(Outcomes(paths.moves, paths.paid))
        entry[which], place[which] = added(branch.passages[count:], stages), np.arange(row, row := row + len(which))
    return Draws(*(joined(parts).take(place) if len(parts) > 1 else parts[0]), later, factoring.cell_state, entry)


def _stage_draw(passage: Passage, then: int) -> StageDraw:
    factor, frame = passage.factor, passage.before
    (first, target, probability), reward = (
        factor.rows.all_outcomes if factor.rows.joint or not factor.is_sure else (factor.rows.moves, factor.rows.reward)
    )
    moves = Sparse(first[factor.rows.pairs.first_row], passage.columns[target], probability)
    strides, sizes = list[int](), list[int]()
    for axis in factor.reads:  # Neighbours are read as one, as each costs two divisions.
        stride, size = stride_of(frame, axis), axis.size
        if strides and strides[-1] == stride * size:
            strides.pop()
            size *= sizes.pop()
        strides.append(stride)
        sizes.append(size)
    return StageDraw(
        Outcomes(moves, reward), tuple(strides), tuple(sizes), passage.carried.parts, cells_in(frame), then
    )
