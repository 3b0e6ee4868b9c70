"""Both tails of the gamma distribution, in long doubles, each with a small relative error however thin it is.

The normal, lognormal and Weibull laws are transforms of it. SciPy has it too, but takes longer to import than most
models take to solve, and states no error. The formulas are 5.11.1, 8.7.1 and 8.9.2 of the NIST Digital Library of
Mathematical Functions, the last by its even part.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpcli.construction.draws.drawn import LONG_EPSILON
from mdpcli.linalg.arrays import Numbers

_STIRLING = (1, 12), (-1, 360), (1, 1260), (-1, 1680), (1, 1188), (-691, 360360), (1, 156)
_SHIFT = 20  # From here on, what Stirling's series leaves out is below 1e-21.


class Split(NamedTuple):
    """The masses on both sides of a point. `error` is absolute, and apart from their own last place."""

    below: Numbers
    above: Numbers
    error: Numbers


def gamma_split(shape: Numbers, point: Numbers, blur: Numbers | float) -> Split:
    """`blur` is the relative error of the point, in units of LONG_EPSILON.

    The error allows 8 units for each term, and for each unit of size in the exponent. The logarithm of a tail changes
    by at most shape + point + 1 times as much as that of the point.
    """
    log_gamma = _log_gamma(np.asarray(shape, np.longdouble))
    a, x = np.broadcast_arrays(np.asarray(shape, np.longdouble), np.minimum(point, 1e100))
    is_low, sums, terms = x < a + 1, np.empty(x.shape, np.longdouble), np.empty(x.shape)
    sums[is_low], terms[is_low] = _series(a[is_low], x[is_low])
    sums[~is_low], terms[~is_low] = _continued_fraction(a[~is_low], x[~is_low])
    power = a * np.log(x)
    tail = np.minimum(np.exp(power - x - log_gamma) * sums, 1)
    units = 8 * (np.abs(power) + x + np.abs(log_gamma) + terms + 4 * _SHIFT) + blur * (a + x + 1)
    error = np.where(tail > 0, tail * units * LONG_EPSILON, 0)
    return Split(np.where(is_low, tail, 1 - tail), np.where(is_low, 1 - tail, tail), error)


def _log_gamma(shape: Numbers) -> Numbers:
    z, pi = shape + _SHIFT, 4 * np.arctan(np.longdouble(1))
    series = sum(top / (bottom * z ** (2 * k + 1)) for k, (top, bottom) in enumerate(_STIRLING))
    product = np.prod([shape + k for k in range(_SHIFT)], axis=0)
    return (z - 0.5) * np.log(z) - z + np.log(2 * pi) / 2 + series - np.log(product)


def _series(a: Numbers, x: Numbers) -> tuple[Numbers, Numbers]:
    def step(n: int, total: Numbers, term: Numbers, a: Numbers, x: Numbers) -> tuple[Numbers, ...]:
        term = term * x / (a + n)
        return total + term, term, a, x

    return _limits(step, 1 / a, 1 / a, a, x)


def _continued_fraction(a: Numbers, x: Numbers) -> tuple[Numbers, Numbers]:
    """As the sum of the changes between its convergents (Steed's method)."""

    def step(n: int, total: Numbers, term: Numbers, quotient: Numbers, a: Numbers, x: Numbers) -> tuple[Numbers, ...]:
        part = n * (n - a) * quotient
        quotient = 1 / (x - a + (2 * n + 1) - part)
        term = term * part * quotient
        return total + term, term, quotient, a, x

    first = 1 / (x - a + 1)
    return _limits(step, first, first, first, a, x)


def _limits(step: Callable[..., tuple[Numbers, ...]], *state: Numbers) -> tuple[Numbers, Numbers]:
    """Sums and how many terms they took. The state starts with the sum and its last term."""
    limits, counts, open, n = state[0].copy(), np.zeros(len(state[0])), np.arange(len(state[0])), 0
    while len(open):
        for _ in range(4):
            state = step(n := n + 1, *state)
        limits[open], counts[open] = state[0], n
        goes_on = np.abs(state[1]) > LONG_EPSILON * state[0]
        open, state = open[goes_on], tuple(array[goes_on] for array in state)
    return limits, counts
