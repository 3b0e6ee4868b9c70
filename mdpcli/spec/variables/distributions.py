"""The named distributions, as tables with a row for each set of arguments, in doubles or Fractions."""

from __future__ import annotations

from collections.abc import Callable
from math import log
from typing import NamedTuple

import numpy as np

from mdpcli.linalg.arrays import EPSILON, Mask, Numbers
from mdpcli.model.outcomes import never_zero
from mdpcli.spec.variables.arithmetic import UNIT, ZERO, Number

TAIL = 1e-13  # An infinite tail is folded into the last value that is kept, once it is lighter than this.


class Chances(NamedTuple):
    """The probabilities of `lowest`, `lowest` + 1, ..., each within `rounding` times itself."""

    probability: Numbers
    rounding: float
    lowest: Number = ZERO


class Requirement(NamedTuple):
    """What the argument at a position must be. `holds` sees all the arguments."""

    position: int
    code: str
    wording: str
    holds: Callable[..., Mask]


class Family(NamedTuple):
    parameters: tuple[str, ...]
    requirements: tuple[Requirement, ...]
    width: Callable[..., float]  # How many values the table will have, found without building it.
    table: Callable[..., Chances]  # Takes a column for each argument, then whether to give Fractions.


def signature(family: str) -> str:
    return f"{family}({', '.join(FAMILIES[family].parameters)})"


def _is_probability(chance: Number) -> Mask:
    return chance.compare(np.greater_equal, ZERO) & chance.compare(np.less_equal, UNIT)


def _bernoulli(chance: Number, exact: bool) -> Chances:
    return Chances(np.hstack([(UNIT - chance).real(exact), chance.real(exact)]), 2 * EPSILON)


def _binomial(trials: Number, chance: Number, exact: bool) -> Chances:
    count = trials.floor().top.astype(np.int64)
    values = np.arange(count.max() + 1)
    success, failure = chance.real(exact), (UNIT - chance).real(exact)
    weights = _from_ratios(np.maximum(count - values, 0) * success, (values + 1) * failure)
    possible = (values <= count) & ((values == 0) | (success > 0)) & ((values == count) | (failure > 0))
    return Chances(_only(possible, weights), 12 * len(values) * EPSILON)


def _poisson(mean: Number, exact: bool) -> Chances:
    rate = mean.doubles()
    values = np.arange(int(rate.max() + 10 * rate.max() ** 0.5) + 30)
    weights = _from_ratios(rate, values + 1.0)
    from_here = np.cumsum(weights[:, ::-1], axis=1)[:, ::-1]
    last = np.count_nonzero(from_here >= TAIL * from_here[:, :1], axis=1, keepdims=True) - 1
    kept = np.where(values == last, from_here, weights)[:, : last.max() + 1]
    chances = Number.plain(_only(values[: kept.shape[1]] <= last, kept)).real(exact)
    return Chances(chances / chances.sum(axis=1, keepdims=True), (kept.shape[1] + 2) * EPSILON)


def _poisson_width(mean: Number) -> float:
    highest = mean.doubles().max()
    return highest if highest > 1e6 else _poisson(Number.plain(np.array([[highest]])), False).probability.size


def _geometric(chance: Number, exact: bool) -> Chances:
    last = _last_failure(chance).astype(np.int64)
    values = np.arange(last.max() + 1)
    from_here = (UNIT - chance).real(exact) ** values
    weights = np.where(values == last, from_here, from_here * chance.real(exact))
    return Chances(_only(values <= last, weights), 4 * (len(values) + 2) * EPSILON)


def _last_failure(chance: Number) -> Numbers:
    return np.floor(log(TAIL) / np.log1p(-np.minimum(chance.doubles(), 1)))


def _uniform(low: Number, high: Number, exact: bool) -> Chances:
    count = (high - low + UNIT).floor()
    possible = np.arange(count.top.max()) < count.top
    return Chances((Number.plain(possible) / count).real(exact), EPSILON, low.floor())


def _from_ratios(up: Numbers, down: Numbers) -> Numbers:
    """Weights with w[k + 1] / w[k] = up[k] / down[k], built outward from 1 at their one peak so as not to overflow."""
    larger = np.maximum(up, down)
    larger[larger == 0] += 1
    falling, rising = up / larger, np.where(up > down, down, larger) / larger
    weights = np.cumprod(rising[:, ::-1], axis=1)[:, ::-1]
    weights[:, 1:] *= np.cumprod(falling, axis=1)[:, :-1]
    return weights


def _only(possible: Mask, weights: Numbers) -> Numbers:
    """The possible values' shares of the weight."""
    kept = weights * possible
    return np.where(possible, never_zero(kept / kept.sum(axis=1, keepdims=True)), kept)


def _chance(position: int) -> Requirement:
    return Requirement(position, "probability-range", "from 0 to 1", lambda *all: _is_probability(all[position]))


def _whole(position: int) -> Requirement:
    return Requirement(position, "out-of-range", "a whole number", lambda *all: all[position].is_whole())


_NOT_NEGATIVE = Requirement(0, "out-of-range", "0 or more", lambda first, *_: first.top >= 0)
_POSITIVE = Requirement(0, "probability-range", "above 0", lambda first: first.top > 0)
_IN_ORDER = Requirement(1, "out-of-range", "at least lo", lambda low, high: low.compare(np.less_equal, high))

FAMILIES = {
    "bernoulli": Family(("p",), (_chance(0),), lambda chance: 2, _bernoulli),
    "binomial": Family(
        ("n", "p"), (_whole(0), _NOT_NEGATIVE, _chance(1)), lambda trials, _: trials.doubles().max() + 1, _binomial
    ),
    "poisson": Family(("mean",), (_NOT_NEGATIVE,), _poisson_width, _poisson),
    "geometric": Family(("p",), (_chance(0), _POSITIVE), lambda chance: _last_failure(chance).max() + 1, _geometric),
    "uniform": Family(
        ("lo", "hi"), (_whole(0), _whole(1), _IN_ORDER), lambda low, high: (high - low).doubles().max() + 1, _uniform
    ),
}
