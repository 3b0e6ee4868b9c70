"""Works out a draw: for each case, the values that can come up and their probabilities, in doubles or Fractions."""

from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from math import log
from typing import NamedTuple

import numpy as np

from mdpcli.formats.sums import EXACT_SUM, is_far_off, is_off, sum_problem
from mdpcli.lang.arithmetic import UNIT, Number
from mdpcli.lang.evaluator import Scope
from mdpcli.lang.expressions import ExpressionError
from mdpcli.lang.program import Draw
from mdpcli.linalg.arrays import EPSILON, Mask, Numbers
from mdpcli.model.outcomes import never_zero

FAR = 1e-13  # A value of an infinite tail is far out if it and those after it have less mass than this.


class Tail(NamedTuple):
    """Of a draw without end, whose last column stands for all the values from there on."""

    is_far: Mask
    ratio: Number  # Past the last column, no probability is more than this times the one before it.


class Drawn(NamedTuple):
    """A row for each case, or one for all, and a column for each value."""

    values: Number
    probability: Numbers
    rounding: float  # Relative to each probability.
    tail: Tail | None = None


class Requirement(NamedTuple):
    """What the argument at a position must be. `holds` sees all the arguments."""

    position: int
    code: str
    wording: str
    holds: Callable[..., Mask]


class Family(NamedTuple):
    parameters: tuple[str, ...]
    requirements: tuple[Requirement, ...]
    width: Callable[..., float]  # How many values it has that are not far out, found without building the table.
    table: Callable[..., Drawn]  # Takes the values 0, 1, ..., whether to give Fractions, and the arguments.
    is_endless: bool = False


def signature(family: str) -> str:
    return f"{family}({', '.join(FAMILIES[family].parameters)})"


def is_endless(draw: Draw) -> bool:
    return draw.family is not None and FAMILIES[draw.family].is_endless


def width(draw: Draw, scope: Scope) -> float:
    """The fewest columns that a table needs."""
    return float(FAMILIES[draw.family].width(*_arguments(draw, scope))) if draw.family else len(draw.values)


def tabulate(draw: Draw, scope: Scope, width: int, exact: bool) -> Drawn:
    """The scope's cases stand in one column."""
    if draw.family is None:
        return _listed(draw, scope, exact)
    if draw.family == "poisson":
        scope.notes.irrational = draw.family
    return FAMILIES[draw.family].table(np.arange(width)[None], exact, *_arguments(draw, scope))


def _arguments(draw: Draw, scope: Scope) -> list[Number]:
    assert draw.family
    family = FAMILIES[draw.family]
    evaluations = list(map(scope.evaluate, draw.arguments))
    numbers = [evaluation.finite().rearranged(np.atleast_2d) for evaluation in evaluations]
    for position, code, wording, holds in family.requirements:
        help = f"in {signature(draw.family)}, {family.parameters[position]} must be {wording}"
        evaluations[position].require(holds(*numbers), code, f"is {{}}, not {wording}", numbers[position], help)
    return numbers


def _listed(draw: Draw, scope: Scope, exact: bool) -> Drawn:
    chances = []
    for evaluation in map(scope.evaluate, draw.arguments):
        chance = evaluation.finite()
        is_valid = (chance.top >= 0) & (chance.doubles() <= 1 + EXACT_SUM)
        evaluation.require(is_valid, "probability-range", "is {}, not from 0 to 1", chance)
        chances.append(chance)
    total = reduce(Number.__add__, chances)
    sums = total.doubles()
    if case := scope.first(is_far_off(sums)) or scope.first(is_off(sums)):
        problem = sum_problem(f"the probabilities of {draw.values[0].what}", [c.at(case) for c in chances], draw.span)
        problem = problem._replace(message=problem.message + (scope.witness(case) if sums.size > 1 else ""))
        if problem.severity == "error":
            raise ExpressionError(problem)
        scope.notes.warnings.setdefault(draw.span, problem)
    probability = Number.side_by_side([chance / total for chance in chances]).real(exact)
    pairs = zip(draw.values, chances, strict=True)
    values = [scope._replace(live=chance.top > 0).evaluate(value).value() for value, chance in pairs]
    return Drawn(Number.side_by_side(values), probability, (2 if total.is_exact else len(chances) + 2) * EPSILON)


def _bernoulli(values: Numbers, exact: bool, chance: Number) -> Drawn:
    return Drawn(Number.plain(values), chance.where(values == 1, UNIT - chance).real(exact), 2 * EPSILON)


def _binomial(values: Numbers, exact: bool, trials: Number, chance: Number) -> Drawn:
    count = trials.floor().top.astype(np.int64)
    success, failure = chance.real(exact), (UNIT - chance).real(exact)
    weights = _from_ratios(np.maximum(count - values, 0) * success, (values + 1) * failure)
    possible = (values <= count) & ((values == 0) | (success > 0)) & ((values == count) | (failure > 0))
    return Drawn(Number.plain(values), _only(possible, weights), 12 * values.size * EPSILON)


def _uniform(values: Numbers, exact: bool, low: Number, high: Number) -> Drawn:
    count = (high - low + UNIT).floor()
    return Drawn(low.floor() + Number.plain(values), (Number.plain(values < count.top) / count).real(exact), EPSILON)


def _geometric(values: Numbers, exact: bool, chance: Number) -> Drawn:
    from_here = (UNIT - chance).real(exact) ** values
    weights = np.where(values == values.size - 1, from_here, from_here * chance.real(exact))
    probability = _only((values == 0) | ((UNIT - chance).top > 0), weights)
    tail = Tail(values >= _geometric_widths(chance), UNIT - chance)
    return Drawn(Number.plain(values), probability, 4 * (values.size + 2) * EPSILON, tail)


def _geometric_widths(chance: Number) -> Numbers:
    return np.floor(log(FAR) / np.log1p(-np.minimum(chance.doubles(), 1))) + 1


def _poisson(values: Numbers, exact: bool, mean: Number) -> Drawn:
    count, rate = values.size, mean.doubles()
    further = np.arange(1.0, count + 7 * rate.max() ** 0.5 + 30)  # Past which no digit of the tail's mass changes.
    # Decimals do not underflow, and unlike Fractions stay short.
    decimals, fractions = (np.vectorize(kind, [object]) if exact else np.asarray for kind in (Decimal, Fraction))
    weights = _from_ratios(decimals(rate), decimals(further))
    from_here = np.cumsum(weights[:, ::-1], axis=1)[:, ::-1][:, :count]
    weights = np.where(values == count - 1, from_here, weights[:, :count])
    probability = _only((values == 0) | (rate > 0), fractions(weights))
    tail = Tail((from_here / from_here[:, :1]).astype(float) < FAR, mean / Number.of(count))
    return Drawn(Number.plain(values), probability, (count + 2) * EPSILON, tail)


def _poisson_width(mean: Number) -> float:
    if (highest := mean.doubles().max(keepdims=True)) > 1e6:
        return (highest + 8 * highest**0.5).item()
    tail = _poisson(np.arange(int((highest + 8 * highest**0.5).item()) + 30)[None], False, Number.plain(highest)).tail
    return float(np.count_nonzero(~tail.is_far)) if tail else 0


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
    def holds(*all: Number) -> Mask:
        return (all[position].top >= 0) & all[position].compare(np.less_equal, UNIT)

    return Requirement(position, "probability-range", "from 0 to 1", holds)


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
    "poisson": Family(("mean",), (_NOT_NEGATIVE,), _poisson_width, _poisson, True),
    "geometric": Family(("p",), (_chance(0), _POSITIVE), lambda p: _geometric_widths(p).max(), _geometric, True),
    "uniform": Family(
        ("lo", "hi"), (_whole(0), _whole(1), _IN_ORDER), lambda low, high: (high - low).doubles().max() + 1, _uniform
    ),
}
