"""Vector arithmetic, fused so that each reads its arrays once."""

from math import inf

from mdpcli.linalg.arrays import Numbers
from mdpcli.runtime.jit import kernel


@kernel
def two_dots(shared: Numbers, a: Numbers, b: Numbers) -> tuple[float, float]:
    with_a = with_b = 0.0
    for i in range(len(shared)):
        with_a += shared[i] * a[i]
        with_b += shared[i] * b[i]
    return with_a, with_b


@kernel
def advance(length: float, along: Numbers, image: Numbers, x: Numbers, residual: Numbers) -> float:
    """Returns the new residual's squared norm."""
    norm = 0.0
    for i in range(len(x)):
        x[i] += length * along[i]
        residual[i] -= length * image[i]
        norm += residual[i] * residual[i]
    return norm


@kernel
def turn(beta: float, omega: float, image: Numbers, residual: Numbers, direction: Numbers) -> None:
    for i in range(len(direction)):
        direction[i] = residual[i] + beta * (direction[i] - omega * image[i])


@kernel
def greatest_rise(begin: int, end: int, before: Numbers, after: Numbers) -> float:
    rise = -inf
    for i in range(max(begin, 0), end):
        rise = max(rise, after[i] - before[i])
    return rise
