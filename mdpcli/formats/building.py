"""The one way from a draft to a model, which every import takes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpcli.diagnostics import SpecError
from mdpcli.formats.checks import dead_ends, faults
from mdpcli.formats.draft import Draft
from mdpcli.formats.survey import survey_rows
from mdpcli.linalg.arrays import (
    EPSILON,
    as_fractions,
)
from mdpcli.model import Criterion, Model, Origin, Outcomes, Rows


def build(draft: Draft) -> Model:
    """Check the draft and make it a model, which shares every array that need not change."""
    arrays = draft.first_entry, draft.target, draft.probability, len(draft.states)
    parts = survey_rows.over(len(draft.row_action), *arrays, work=len(draft.target))
    is_faulty, worst, longest = map(max, zip(*parts, strict=True))
    noise = (longest + 2) * EPSILON
    with np.errstate(all="ignore"):
        is_clean = not is_faulty and worst <= noise and np.isfinite(draft.reward.sum())
        found = dead_ends(draft) + ([] if is_clean else faults(draft))
    if any(problem.severity == "error" for problem in found):
        raise SpecError(*found, *draft.warnings)
    # A row that misses 1 by mere noise is left as it is, and that much further from the model as written.
    rounding = draft.rounding + (worst + noise if is_clean else 0)
    model = _model(draft, rescale=not is_clean, rounding=rounding)
    origin = Origin(draft.places.file, draft.places.state, (*draft.warnings, *found))
    return replace(model, origin=origin, exact=lambda: _model(_in_fractions(draft), rescale=True, rounding=0))


def _model(draft: Draft, *, rescale: bool, rounding: float) -> Model:
    reward, final = draft.reward, draft.final
    if draft.minimize:
        reward, final = 0 - reward, None if final is None else 0 - final
    by_entry = reward if draft.pays_by_entry else np.broadcast_to(0.0, draft.target.shape)
    outcomes = Outcomes(draft.first_entry, draft.target, draft.probability, by_entry)
    if rescale:
        outcomes = outcomes.rescaled()
        rounding += (int(np.diff(outcomes.first).max(initial=0)) + 2) * EPSILON
    if draft.pays_by_entry:
        rows = Rows.from_outcomes(draft.first_row, outcomes, rounding)
    else:
        rows = Rows(draft.first_row, *outcomes[:3], reward, rounding=rounding + draft.rounding)
    return Model(
        draft.states,
        draft.actions,
        draft.row_action,
        rows,
        draft.criterion or Criterion(),
        minimize=draft.minimize,
        is_chain=draft.is_chain,
        start=draft.start,
        final=final,
        joint=(lambda: outcomes) if draft.pays_by_entry else None,
        name=draft.name,
        description=draft.description,
    )


def _in_fractions(draft: Draft) -> Draft:
    probability, reward = draft.exact() if draft.exact else map(as_fractions, (draft.probability, draft.reward))
    shares = as_fractions(draft.start.probability)
    return replace(
        draft,
        probability=probability,
        reward=reward,
        start=draft.start._replace(probability=shares / shares.sum()),
        final=None if draft.final is None else as_fractions(draft.final),
    )
