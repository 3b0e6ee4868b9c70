"""Models from arrays and environments, and models to files."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from mdpcli.diagnostics import Diagnostic, UsageError
from mdpcli.formats.building import build
from mdpcli.formats.draft import Draft, weighted_start
from mdpcli.formats.problems import refuse
from mdpcli.linalg.arrays import indices
from mdpcli.model import Criterion, Listed, Model, Names, Start

State = int | str


class Options(TypedDict, total=False):
    """The keys of a spec that arrays do not hold. A state is given by its position or its name."""

    gamma: float | Fraction
    horizon: int
    criterion: Literal["average"]
    minimize: bool  # The rewards are costs.
    states: Sequence[str]
    actions: Sequence[str]
    start: State | Mapping[State, float]
    terminal: State | Iterable[State]


def from_pairs(state: Any, action: Any, transitions: Any, reward: Any, **options: Unpack[Options]) -> Model:
    """A model from QuantEcon's pair layout: pair i is `(state[i], action[i])`, with `transitions[i]` and `reward[i]`.

    The model may share the memory of `transitions` and `reward`: it never changes them, and neither should you.
    """
    from mdpcli.formats.matrices import read_pairs

    return _finish(read_pairs(state, action, transitions, reward), options)


def from_matrices(P: Any, R: Any, **options: Unpack[Options]) -> Model:
    """A model from pymdptoolbox's layout: `P[action][state, next]`, and `R[state]`, `R[state, action]` or like P."""
    from mdpcli.formats.matrices import read_matrices

    return _finish(read_matrices(P, R), options)


def from_gymnasium(env: Any, **options: Unpack[Options]) -> Model:
    """A model from a toy-text environment. States and actions keep their numbers, and a last state `done` is added."""
    from mdpcli.formats.gym import read_environment

    return _finish(read_environment(env), options)


def save(model: Model, path: str | os.PathLike[str]) -> list[Diagnostic]:
    """Write a model in the format of the path's suffix. Returns warnings that say what the format cannot hold."""
    return _save(model, Path(path), also_lost=[])


def convert(source: str, target: Path, set: Mapping[str, Any] | None = None) -> tuple[Model, list[Diagnostic]]:
    """Load and save. Returns the model, and the warnings of both steps."""
    from mdpcli.api.loading import read_tree
    from mdpcli.formats.writers import format_of
    from mdpcli.spec.loader import read_spec

    format_of(target)
    if source != "-" and target.exists() and target.samefile(source):
        raise UsageError(f"{target} is the file that is read, and writing it would lose the original")
    model, expectations = read_spec(read_tree(source), Path(source).parent, set)
    return model, [*model.origin.warnings, *_save(model, target, ["the assertions"] if expectations else [])]


def _save(model: Model, target: Path, also_lost: list[str]) -> list[Diagnostic]:
    from mdpcli.formats.writers import write
    from mdpcli.spec import files, limits

    warnings = write(model, target, also_lost)
    if target.suffix.lower() in files.SUFFIXES and target.stat().st_size > limits.FILE_BYTES:
        message = f"{target.name} is too large to be read back: a spec may have {limits.FILE_BYTES >> 20} MB"
        warnings.append(Diagnostic("lossy-conversion", message, help="write an .npz file instead"))
    return warnings


def _finish(draft: Draft, options: Options) -> Model:
    if unknown := sorted(options.keys() - Options.__optional_keys__):
        raise TypeError(f"unexpected keyword {unknown[0]!r}; the keywords are {', '.join(Options.__annotations__)}")
    states = _renamed(draft.states, options.get("states"), "states")
    draft = replace(
        draft,
        states=states,
        actions=_renamed(draft.actions, options.get("actions"), "actions"),
        criterion=_criterion(options.get("gamma"), options.get("horizon"), options.get("criterion")),
        minimize=bool(options.get("minimize")),
        start=_start(states, options["start"]) if "start" in options else draft.start,
    )
    if "terminal" in options:
        given = options["terminal"]
        terminal = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        draft = draft.ending_at(indices([_position(states, state) for state in terminal]))
    return build(draft)


def _criterion(gamma: Any, horizon: Any, criterion: Any) -> Criterion:
    if criterion is not None:
        if criterion != "average" or gamma is not None or horizon is not None:
            refuse("wrong-type", "criterion can only be 'average', in place of gamma and horizon")
        return Criterion(average=True)
    if gamma is None and horizon is None:
        refuse("missing-key", "give gamma, horizon or criterion='average': there is no default discount")
    if horizon is not None and not (isinstance(horizon, Integral) and int(horizon) >= 1):
        refuse("bad-number", f"horizon is {horizon!r}, not a whole number of steps from 1 up")
    gamma = 1 if gamma is None else gamma
    if not isinstance(gamma, Real) or isinstance(gamma, bool) or not math.isfinite(gamma):
        refuse("bad-number", f"gamma is {gamma!r}, not a number")
    discount = Fraction(str(gamma))
    if not 0 <= discount <= 1:
        refuse("gamma-range", f"gamma is {gamma}, outside 0 to 1")
    return Criterion(discount, None if horizon is None else int(horizon))


def _renamed(numbered: Names, names: Sequence[str] | None, kind: str) -> Names:
    if names is None:
        return numbered
    listed = Listed(map(str, names))
    if len(listed) != len(numbered) or len(set(listed)) != len(listed):
        refuse("wrong-type", f"{kind} must hold {len(numbered)} different names")
    return listed


def _position(states: Names, state: State) -> int:
    position = int(state) if isinstance(state, Integral) and not isinstance(state, bool) else states.find(str(state))
    if position is None or not 0 <= position < len(states):
        refuse("unknown-state", f"{state!r} is not a state")
    return position


def _start(states: Names, given: State | Mapping[State, float]) -> Start:
    shares = given if isinstance(given, Mapping) else {given: 1}
    weights = np.zeros(len(states))
    np.add.at(weights, indices([_position(states, state) for state in shares]), list(map(float, shares.values())))
    return weighted_start(weights)
