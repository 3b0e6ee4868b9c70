"""The one way from a draft to a model, which every import takes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpcli.diagnostics import SpecError
from mdpcli.formats.checks import dead_ends, faults
from mdpcli.formats.draft import Draft
from mdpcli.formats.survey import survey_rows
from mdpcli.linalg.arrays import EPSILON, as_fractions
from mdpcli.linalg.matrix import Sparse
from mdpcli.model import Criterion, Model, Objective, Origin, Outcomes, Pairs, Quantities, SparseDynamics, assemble


def build(draft: Draft) -> Model:
    """Check the draft and make it a model, which shares every array that need not change and is not borrowed."""
    draft, is_faulty, worst, longest = _surveyed(draft)
    noise = (longest + 2) * EPSILON
    with np.errstate(all="ignore"):
        is_clean = not is_faulty and worst <= noise and np.isfinite(draft.reward.sum())
        found = dead_ends(draft) + ([] if is_clean else faults(draft))
    if any(problem.severity == "error" for problem in found):
        raise SpecError(*found, *draft.warnings)
    # A row that misses 1 by mere noise is left as it is, and that much further from the model as written.
    rounding = draft.rounding + (worst + noise if is_clean else 0)
    return assemble(
        draft.states,
        None if draft.is_chain else draft.actions,
        _quantities(draft, rescale=not is_clean, rounding=rounding),
        lambda: _quantities(_in_fractions(draft), rescale=True, rounding=0),
        Objective(draft.criterion or Criterion(), draft.minimize, draft.has_rewards),
        Origin(draft.places.file, draft.places.state, (*draft.warnings, *found), {}, draft.name, draft.description),
    )


def _surveyed(draft: Draft) -> tuple[Draft, int, float, int]:
    """The draft with arrays of its own, and what `survey_rows` finds."""
    given = draft.first_entry, draft.target, draft.probability, draft.reward
    own = [np.zeros(len(array) * draft.is_borrowed, array.dtype) for array in given]
    arrays = Sparse(*given[:3]), draft.reward, len(draft.states), Sparse(*own[:3]), own[3]
    parts = survey_rows.over(len(draft.row_action), *arrays, work=len(draft.target))
    is_faulty, worst, longest = map(max, zip(*parts, strict=True))
    if draft.is_borrowed:
        first, target, probability, reward = map(np.copy, given) if is_faulty else own  # A fault may stop the survey.
        draft = replace(draft, first_entry=first, target=target, probability=probability, reward=reward)
    return draft, is_faulty, worst, longest


def _quantities(draft: Draft, *, rescale: bool, rounding: float) -> Quantities:
    pairs, by_entry = Pairs(draft.first_row, draft.row_action), draft.pays_by_entry
    paid = draft.reward if by_entry else np.broadcast_to(0.0, draft.target.shape)
    outcomes = Outcomes(Sparse(draft.first_entry, draft.target, draft.probability), paid)
    if rescale:
        outcomes = outcomes.rescaled()
        rounding += (int(outcomes.moves.lengths.max(initial=0)) + 2) * EPSILON
    if by_entry:
        dynamics = SparseDynamics.from_outcomes(pairs, lambda: outcomes, rounding)
    else:
        dynamics = SparseDynamics(pairs, outcomes.moves, draft.reward, rounding=rounding + draft.rounding)
    return Quantities(dynamics, draft.start, draft.final)


def _in_fractions(draft: Draft) -> Draft:
    probability, reward = draft.exact() if draft.exact else map(as_fractions, (draft.probability, draft.reward))
    shares = as_fractions(draft.start.probability.astype(float))
    return replace(
        draft,
        probability=probability,
        reward=reward,
        start=draft.start._replace(probability=shares / shares.sum()),
        final=None if draft.final is None else as_fractions(draft.final),
    )
