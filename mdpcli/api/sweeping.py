"""Solve one spec over a grid of settings."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np

from mdpcli.analysis.sensitivity import Point, Snapshot, Sweep
from mdpcli.api.arguments import checked
from mdpcli.api.loading import read_tree
from mdpcli.api.solving import evaluate, solve
from mdpcli.diagnostics import Diagnostic, MdpError, SpecError, UsageError
from mdpcli.lang.calculator import Calculator
from mdpcli.lang.expressions import ExpressionError
from mdpcli.model import Model
from mdpcli.runtime import progress
from mdpcli.runtime.workers import in_processes, on_cluster
from mdpcli.spec.loader import read_spec
from mdpcli.spec.tree import Node

Settings = dict[str, str]

MOST_POINTS = 100_000


@dataclass(frozen=True)
class Parcel:
    """A spec that can travel to a worker, parsed once for all points. `files` is None where its folder is at hand."""

    root: Node
    files: dict[str, bytes] | None

    @classmethod
    def of(cls, path: str | os.PathLike[str], with_source: bool) -> Self:
        root = read_tree(path)
        return cls(root, _source_files(root) if with_source else None)

    @property
    def file(self) -> str:
        return self.root.document.file

    @contextmanager
    def loaded(self, settings: dict[str, str]) -> Iterator[Model]:
        home = Path(self.file).parent
        if self.files is None:
            yield read_spec(self.root, home, settings).model
            return
        with TemporaryDirectory() as folder:
            for name, data in self.files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(data)
            try:
                yield read_spec(self.root, Path(folder), settings).model
            except MdpError as error:
                raise type(error)(*(_moved(problem, folder, str(home)) for problem in error.diagnostics)) from None


def _source_files(root: Node) -> dict[str, bytes]:
    """The file that `source` names, if the spec may read it. Otherwise the reader will say what is wrong."""
    source = root.value.get("source") if root.is_mapping else None
    name = source.get("file") if isinstance(source, dict) else None
    if not isinstance(name, str) or Path(name).is_absolute() or ".." in Path(name).parts:
        return {}
    folder = Path(root.document.file).parent
    if not os.path.isfile(folder / name):  # noqa: PTH113 - Path.is_file raises for a name that is too long.
        return {}
    is_allowed = not root.document.is_text or (folder / name).resolve().is_relative_to(folder.resolve())
    return {str(name): (folder / name).read_bytes()} if is_allowed else {}


def _moved(problem: Diagnostic, folder: str, home: str) -> Diagnostic:
    """Pointing at the user's file instead of the worker's copy."""
    span = problem.span and problem.span._replace(file=str(Path(problem.span.file.replace(folder, home))))
    return problem._replace(message=problem.message.replace(folder, home), span=span)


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
        blank = Point({name: _as_number(value) for name, value in settings.items()})
        if isinstance(answer, Exception):
            failures.append(answer)
            point = blank._replace(diagnostics=_diagnostics(answer))
        else:
            if kept and answer.best is None and answer.differs_from(kept):
                with progress.listening(None), parcel.loaded(settings) as model:
                    answer = answer.judging(kept, model)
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


def grid_of(settings: Mapping[str, Any]) -> list[dict[str, str]]:
    """Every combination, the last name fastest. Values are text, which `load` reads exactly."""
    if not settings:
        raise UsageError("say what to sweep, such as --set fee=6,12,24 or --set gamma=0.5..0.99:10")
    lists = [_values(name, given) for name, given in settings.items()]
    _check_size(math.prod(map(len, lists)))
    return [dict(zip(settings, values, strict=True)) for values in product(*lists)]


def _as_number(value: str) -> int | float | str:
    """A setting as a number, unless it is a list or a formula of other params."""
    number = _number(value)
    return value if number is None else int(number) if number.denominator == 1 else float(number)


def _values(name: str, given: Any) -> list[str]:
    if isinstance(given, str):
        values = [value for part in _parts(given) for value in _spread(name, part)]
    else:
        values = list(map(str, given if np.iterable(given) else [given]))
    if not values or "" in values:
        raise UsageError(f"a value of {name} is missing in {given!r}")
    return values


def _parts(text: str) -> list[str]:
    """Split at the commas outside brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]


def _spread(name: str, part: str) -> list[str]:
    """`1..5` is the whole numbers, and `0..1:5` five evenly spaced ones. Both include their ends."""
    if not (match := re.fullmatch(r"(.*?)\.\.([^:]*)(?::(.*))?", part)):
        return [part]
    low, high = _number(match[1]), _number(match[2])
    if low is None or high is None:
        raise UsageError(f"a range has a number at each end, as in {name}=0.5..0.9:5, unlike {part}")
    if match[3] is None and not low.denominator == high.denominator == 1:
        raise UsageError(f"say how many points {part} has, as in {name}={part}:10")
    count = abs(high - low) + 1 if match[3] is None else _number(match[3])
    if count is None or count.denominator != 1 or count < (1 if low == high else 2):
        raise UsageError(f"after the colon of {part} comes the number of points, which is at least 2")
    _check_size(int(count))
    return [str(low + (high - low) * point / max(int(count) - 1, 1)) for point in range(int(count))]


def _number(text: str) -> Fraction | None:
    try:
        return Calculator({}).number(text.strip())
    except ExpressionError:
        return None


def _check_size(points: int) -> None:
    if points > MOST_POINTS:
        raise UsageError(f"a sweep has at most {MOST_POINTS:,} points, and this one would have {points:,}")
