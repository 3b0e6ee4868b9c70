"""The tables of `rounded(law)`: the masses between k - 1/2 and k + 1/2, each from the side that does not cancel."""

from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from math import log
from typing import NamedTuple

import numpy as np

from mdpcli.construction.draws.drawn import FAR, LONG_EPSILON, Drawn, Tail, geometric_excess, shares
from mdpcli.construction.draws.incomplete_gamma import Split, gamma_split
from mdpcli.lang.arithmetic import UNIT, Number
from mdpcli.linalg.arrays import EPSILON, TINY, Mask, Numbers
from mdpcli.model.outcomes import never_zero

_FAR_DEVIATIONS = 7.3488  # A normal has less than FAR beyond this.
_FIRST_VALUES = 50_000


class Edges(NamedTuple):
    """What a law has to say at each k + 1/2."""

    split: Split
    limit: Numbers | float = 0  # Of each mass over the one before. That ratio never rises above it, only falls to it.
    power: Numbers | float = 0  # From here on, the mass above x falls as fast as x ** -power, or faster.
    has_zero: Mask | bool = True


class Law(NamedTuple):
    edges: Callable[..., Edges]
    far_point: Callable[..., Numbers]  # There is less than FAR above it.
    scales: tuple[int, ...] = ()  # Where one of these arguments is 0, so is the value.
    share: float = 1  # Of the mass of the draw that a user wrote.

    def width(self, *arguments: Number) -> float:
        """A heavy tail is far out only after millions of values. Most formulas settle long before, or follow it."""
        is_zero, numbers = self._proper(arguments)
        return float(np.where(is_zero, 1, np.clip(np.floor(self.far_point(*numbers) + 1.5), 2, _FIRST_VALUES)).max())

    def table(self, values: Numbers, exact: bool, *arguments: Number) -> Drawn:
        is_zero, numbers = self._proper(arguments)
        count = values.size
        points = np.arange(count + 1, dtype=np.longdouble)[None] + 0.5
        split, limit, power, has_zero = self.edges(points, *numbers)
        below, above, error = (_after(first, part) for first, part in zip((0, 1, 0), split, strict=True))
        is_high = above[:, :-1] < below[:, 1:]
        mass = np.abs(np.where(is_high, np.diff(above), np.diff(below)))
        slack = error[:, :-1] + error[:, 1:] + 2 * LONG_EPSILON * np.minimum(above[:, :-1], below[:, 1:])
        most, least = mass + slack + TINY, np.maximum(mass - slack, 0)
        ratio = np.maximum(np.fmin.reduce(most[:, 1:] / least[:, :-1], axis=1, keepdims=True), limit)
        ratio = np.where(is_zero, 0, never_zero(np.where(ratio == 1, 1, ratio * (1 + 4 * EPSILON)).astype(float)))

        # The tail's excess is the sum of the masses above its edges, over its own mass.
        goes_on = np.fmin((above + error + TINY)[:, [count]] / np.maximum(above - error, 0)[:, [count - 1]], 1)
        further = points[:, [count - 1]] / np.maximum(np.broadcast_to(power, mass.shape)[:, [count - 1]] - 1, 0)
        excess = np.fmin(geometric_excess(ratio), (goes_on * (1 + further) * (1 + 1e-6)).astype(float))

        weights = np.where(values == count - 1, above[:, :count], mass[:, :count])
        relative = np.where(is_zero, 0, slack[:, :count] / np.maximum(weights, TINY))
        weights = np.where(is_zero, values == 0, weights)
        possible = np.where(is_zero, values == 0, (values > 0) | has_zero | (count == 1))
        probability = shares(possible, np.vectorize(_fraction, [object])(weights) if exact else weights)
        tail = Tail(np.where(is_zero, values > 0, above[:, :count] * self.share < FAR), Number.plain(ratio), excess)
        return Drawn(Number.plain(values), probability, float(relative.max() + count * LONG_EPSILON + EPSILON), tail)

    def _proper(self, arguments: tuple[Number, ...]) -> tuple[Mask, list[Numbers]]:
        is_zero = reduce(np.logical_or, [arguments[at].top == 0 for at in self.scales], np.zeros((1, 1), bool))
        return is_zero, [UNIT.where(is_zero, argument).long_doubles() for argument in arguments]


def _after(first: int, columns: Numbers) -> Numbers:
    return np.insert(columns, 0, first, axis=1)


def _fraction(weight: np.longdouble) -> Fraction:
    """Not 0, but it may be too small for any double."""
    return max(Fraction(*weight.as_integer_ratio()), Fraction(1, 2**1200))


def _gamma(points: Numbers, shape: Numbers, scale: Numbers) -> Edges:
    return Edges(gamma_split(shape, points / scale, 2), np.exp(-1 / scale))


def _gamma_far_point(shape: Numbers, scale: Numbers) -> Numbers:
    """Where Chernoff's bound is FAR, from above."""
    point = shape + np.sqrt(-2 * log(FAR) * shape) - log(FAR)
    for _ in range(3):
        point = shape * (1 + np.log(point / shape)) - log(FAR)
    return point * scale


def _weibull(points: Numbers, shape: Numbers, scale: Numbers) -> Edges:
    hazard = (points / scale) ** shape
    split = gamma_split(np.ones(1), hazard, 2 + shape * (2 + np.abs(np.log(points / scale))))
    return Edges(split, shape < 1, shape * hazard)


def _lognormal(points: Numbers, mu: Numbers, sigma: Numbers) -> Edges:
    z = (np.log(points) - mu) / sigma
    _, outside, error = gamma_split(np.full(1, 0.5), z**2 / 2, 6)
    shift = 2 * LONG_EPSILON * (np.abs(np.log(points)) + np.abs(mu)) / sigma
    tail, error = outside / 2, (error + outside * (LONG_EPSILON + (np.abs(z) + 1) * shift)) / 2
    return Edges(Split(np.where(z < 0, tail, 1 - tail), np.where(z < 0, 1 - tail, tail), error), 1, z / sigma)


def _half_normal(points: Numbers, room: Numbers, deviation: Numbers) -> Edges:
    """The distance from round(mean), on one side of the mean. There the distance 0 has `room`, from 0 to 1."""
    return Edges(gamma_split(np.full(1, 0.5), ((points - 0.5 + room) / deviation) ** 2 / 2, 8), has_zero=room > 0)


GAMMA = Law(_gamma, _gamma_far_point, (0, 1))
WEIBULL = Law(_weibull, lambda shape, scale: scale * (-log(FAR)) ** (1 / shape), (1,))
EXPONENTIAL = Law(lambda points, mean: _gamma(points, np.ones(1), mean), lambda mean: -log(FAR) * mean, (0,))
LOGNORMAL = Law(_lognormal, lambda mu, sigma: np.exp(mu + _FAR_DEVIATIONS * sigma))
HALF_NORMAL = Law(_half_normal, lambda room, deviation: _FAR_DEVIATIONS * deviation + 0.5 - room, (1,), share=0.5)
