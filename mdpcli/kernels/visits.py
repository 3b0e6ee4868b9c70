"""Runs the factors of `elimination` the other way, for x = b + x P: the visits that an inflow b makes."""

from mdpcli.linalg.arrays import Indices, Numbers
from mdpcli.runtime.jit import kernel


@kernel
def spread(first: Indices, column: Indices, weight: Numbers, pivot: Numbers, x: Numbers) -> None:
    """Turns the inflow in `x` into the visits."""
    for state in range(len(x)):
        x[state] /= pivot[state]
        for entry in range(first[2 * state + 1], first[2 * state + 2]):
            x[column[entry]] += weight[entry] * x[state]
    for state in range(len(x) - 1, -1, -1):
        for entry in range(first[2 * state], first[2 * state + 1]):
            x[column[entry]] += weight[entry] * x[state]
