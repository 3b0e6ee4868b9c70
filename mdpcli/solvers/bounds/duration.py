"""The bound that one backup gives on totals, where every policy ends.

Let w be 0 at the ends, and w - P w >= m > 0 for every row of the other states. Then w falls by m a step on average and
is bounded, so every policy ends, within a mean of N = w / m steps, and 1 + P N <= N. Let v be 0 at the ends, and let no
change Tv - v be above e, nor any under the backup's policy below -e. Then T(v + e N) <= v + e N, and the policy's
operator does not lower v - e N. Each operator draws all values to its fixed point, so the optimal values and the
policy's lie between those two. One more step puts them within e (N - 1) of the backup as it would be without rounding
or a margin, and so within e N of the real one, if e also covers those.
"""

from mdpcli.linalg.arrays import EPSILON, Numbers
from mdpcli.model.dynamics import Backup


def total_errors(step: Backup, duration: Numbers) -> Numbers:
    """Of the improved values, given the N above."""
    return (max(step.high, -step.low, step.margin) + step.noise) * (1 + 4 * EPSILON) * duration
