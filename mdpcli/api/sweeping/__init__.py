"""Solve one spec over a grid of settings."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Any

from mdpcli.analysis.sensitivity import Point, Snapshot, Sweep
from mdpcli.api.arguments import checked
from mdpcli.api.solving import evaluate, solve
from mdpcli.api.sweeping.parcel import Parcel
from mdpcli.api.sweeping.points import as_number, grid_of
from mdpcli.diagnostics import Diagnostic, MdpError, SpecError, UsageError
from mdpcli.runtime import progress
from mdpcli.runtime.workers import in_processes, on_cluster

Settings = dict[str, str]


@checked
def sweep(
    path: str | os.PathLike[str],
    set: Mapping[str, Any],
    *,
    jobs: int = 1,
    cluster: str | None = None,
    tolerance: float = 1e-6,
    relative: bool = False,
) -> Sweep:
    """Solve a spec for every combination of `set`, which maps names to lists of values, `6,12` or `0.5..0.99:10`.

    `jobs` local processes share the work, or the workers of the Dask scheduler at `cluster`. A point that fails
    keeps its diagnostics, and the others go on; only a fault that is the same at every point is raised.
    """
    if jobs < 1:
        raise UsageError(f"the number of jobs must be at least 1, not {jobs}")
    if cluster and jobs > 1:
        raise UsageError("give --jobs or --cluster, not both: a cluster has its own workers")
    grid, parcel = grid_of(set), Parcel.of(path, with_source=bool(cluster))
    accuracy: dict[str, Any] = {"tolerance": tolerance, "relative": relative}
    work = partial(_solve_point, accuracy)
    if cluster:
        answers = on_cluster(work, parcel, grid, cluster)
    else:
        answers = in_processes(work, parcel, grid, jobs) if jobs > 1 else (work(parcel, point) for point in grid)
    with closing(answers):
        return _follow(parcel, grid, answers, accuracy)


def _solve_point(accuracy: dict[str, Any], parcel: Parcel, settings: Settings) -> Snapshot | Exception:
    try:
        with progress.listening(None), parcel.loaded(settings) as model:
            return Snapshot.of(solve(model, **accuracy))
    except (MdpError, UsageError) as refusal:
        return refusal
    except MemoryError:
        return SpecError(Diagnostic("too-large", "this point needs more memory than the machine has"))


def _follow(parcel: Parcel, grid: list[Settings], answers: Iterator[Any], accuracy: dict[str, Any]) -> Sweep:
    """Keep a policy for as long as it stays optimal, so that a mere change among ties is not marked."""
    points, failures = [], []
    kept: Snapshot | None = None
    progress.report(f"solving {len(grid):,} points", 0)
    for settings, answer in zip(grid, answers, strict=True):
        blank = Point({name: as_number(value) for name, value in settings.items()})
        if isinstance(answer, Exception):
            failures.append(answer)
            point = blank._replace(diagnostics=_diagnostics(answer))
        else:
            point = answer.point(blank, kept)
            if kept and answer.leaves_doubt_about(kept, point):
                holds = _still_optimal(parcel, settings, kept, answer, accuracy)
                point = answer.point(blank, None) if holds else point._replace(policy_changed=True)
            if not kept or point.policy_changed or not answer.fits(kept):
                kept = answer
        points.append(point)
        progress.report(f"solving {len(grid):,} points", len(points) / len(grid))
    if kept is None and len(set(map(str, failures))) == 1 and isinstance(failures[0], MdpError | UsageError):
        raise failures[0]
    varied = [name for name in grid[0] if any(settings[name] != grid[0][name] for settings in grid)]
    if kept is None:
        return Sweep(points, varied, parcel.file, minimize=False, average=False)
    return Sweep(points, varied, kept.name, kept.minimize, kept.criterion.average, kept.is_chain)


def _still_optimal(parcel: Parcel, settings: Settings, old: Snapshot, new: Snapshot, accuracy: dict[str, Any]) -> bool:
    try:
        with progress.listening(None), parcel.loaded(settings) as model:
            return new.is_attained_by(evaluate(model, old.policy(model), **accuracy))
    except MdpError:
        return False


def _diagnostics(failure: Exception) -> tuple[Diagnostic, ...]:
    if isinstance(failure, MdpError):
        return tuple(failure.diagnostics)
    return (Diagnostic("bad-setting" if isinstance(failure, UsageError) else "worker-failed", str(failure)),)
