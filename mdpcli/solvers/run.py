"""What one solve is asked for, the record that it keeps, and how it may end."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from mdpcli.diagnostics import Diagnostic, SpecError
from mdpcli.linalg.arrays import NONE, Indices, Numbers, look_up
from mdpcli.model import Model
from mdpcli.runtime import progress
from mdpcli.solvers.result import Sweep

SMALL_WORK = 20_000  # Up to here, all the digits that doubles hold cost next to nothing.
FULL_PRECISION = 1e-14
EXACT_WORK = 4_000_000  # Operations on short Fractions: some seconds' worth.
ASKED_EXACT_WORK = 120_000_000
TRACED_SWEEPS = 1000
TRACED_VALUES = 10_000_000


def is_small(work: int) -> bool:
    return work <= SMALL_WORK


class NotCertified(Exception):
    """Doubles did not prove the tolerance. `reason` is given if Fractions would not help."""

    def __init__(self, bound: float = np.inf, reason: str | None = None) -> None:
        self.bound, self.reason = bound, reason


class Undefined(Exception):
    """The best total from `state` has no value, because of the cycle through `cycle`."""

    def __init__(self, state: int, cycle: Indices, cause: Literal["no-limit", "both-infinities"]) -> None:
        self.state, self.cycle, self.cause = state, cycle, cause


class Allowance:
    """How much more arithmetic on Fractions may be done: more if they were asked for than as a last resort."""

    def __init__(self, asked: bool = False) -> None:
        self.left = ASKED_EXACT_WORK if asked else EXACT_WORK

    def spend(self, operations: int, typical: Fraction) -> None:
        """Arithmetic on long Fractions costs about the square of their length."""
        self.left -= int(operations * (1 + typical.denominator.bit_length() / 1000) ** 2)
        if self.left < 0:
            raise NotCertified(reason="the model is too large for exact arithmetic")


def flat(model: Model, bound: float) -> Model:
    """The model with its stages multiplied out, to improve on a bound."""
    try:
        return model.flat
    except SpecError:
        raise NotCertified(bound, "a closer bound needs the stages multiplied out, which would not fit") from None


class Answer(NamedTuple):
    """What each criterion's solver returns, with rewards maximized."""

    values: Numbers
    errors: Numbers
    policy: Indices
    bound: float
    find_warnings: Callable[[Model], list[Diagnostic]] = lambda model: []


class Run:
    def __init__(
        self,
        tolerance: float,
        relative: bool = False,
        method: str = "auto",
        tracing: bool = False,
        allowance: Allowance | None = None,
    ) -> None:
        self.tolerance, self.relative, self.method, self.tracing = tolerance, relative, method, tracing
        self.allowance = allowance or Allowance()
        self.floor = 0.0 if relative else 1.0
        self.method_used = method
        self.iterations = 0
        self.trace: list[Sweep] = []

    def aside(self, tolerance: float | None = None) -> Run:
        """A run for a question on the way, which leaves no record in this one."""
        return Run(tolerance or self.tolerance, self.relative, allowance=self.allowance)

    def scale(self, values: Numbers) -> Numbers:
        """What the tolerance multiplies."""
        size = np.abs(values)
        return np.maximum(size, self.floor, out=size)

    def bound(self, values: Numbers, errors: Numbers) -> float:
        """The largest error on the scale of the tolerance, which is set by the true value."""
        with np.errstate(all="ignore"):
            least = np.abs(values)
            least -= errors
            np.maximum(least, self.floor or np.finfo(float).smallest_subnormal, out=least)
            worst = float(np.divide(errors, least, out=least).max(initial=0))
        return np.inf if np.isnan(worst) else worst

    def polishes(self, work: int) -> bool:
        """Whether to go for full precision, well past the tolerance."""
        return self.method == "auto" and is_small(work)

    def retrace(self, lift: Callable[[Numbers], Numbers], source: Indices, policy: Indices) -> None:
        """Restate the trace of a reduced problem, whose rows came from `source`. `policy` fills its gaps."""
        for position, (number, values, rows) in enumerate(self.trace):
            rows = None if rows is None else look_up(source, rows[: len(policy)])
            self.trace[position] = Sweep(
                number, lift(values), None if rows is None else np.where(rows == NONE, policy, rows)
            )

    def record(self, values: Numbers | None = None, policy: Indices | None = None) -> None:
        """Count an iteration. A long trace keeps its first sweeps and its last."""
        self.iterations += 1
        progress.report("solving")
        if self.tracing and values is not None:
            room = max(3, min(TRACED_SWEEPS, TRACED_VALUES // len(values)))
            self.trace[room:] = []
            self.trace.append(Sweep(self.iterations, values.copy(), policy))
