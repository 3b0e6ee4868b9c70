"""The best long-run reward per step inside each end component.

For any values h, a component's best gain lies between the least and the greatest of Th - h over its states, and
the greedy policy earns at least the least. So a method only has to find a good h.
"""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdpcli.linalg.arrays import Indices, Numbers, look_up, reduce_groups
from mdpcli.solvers.methods.relative import SEARCHES, Inside, policy_iteration
from mdpcli.solvers.run import Run
from mdpcli.solvers.structure.selection import first_marked

# Each is kept for as long as it narrows the bounds quickly.
LEAKS = [Fraction(1, 10**digits) for digits in (3, 5, 7, 9, 11, 13)]


class Gains(NamedTuple):
    low: Numbers  # For each component.
    high: Numbers
    values: Numbers  # The h that proves them.
    policy: Indices  # Earns `low` without leaving; NONE outside the components.


def narrowing_gains(inside: Inside, run: Run) -> Iterator[Gains]:
    """Ever closer bounds on the gains, for as long as doubles give them. Fractions give them at once."""
    problem, rows = inside.problem, inside.problem.rows
    if rows.is_exact:
        gain, values, policy = policy_iteration(inside, problem, run)
        yield Gains(gain, gain, values, look_up(inside.source, policy))
        return
    values, error = problem.zeros(), rows.rounding * rows.size_of_reward
    level, widest = 0, np.inf
    while True:
        advantage, state = problem.rows.reward, rows.row_state
        best = reduce_groups(np.maximum, advantage, rows.first_row)
        spread = inside.over_components(np.maximum, best) - inside.over_components(np.minimum, best)
        margin = np.minimum(spread[inside.row_label] + 4 * error, run.tolerance / 8 * run.scale(best)[state])
        policy = first_marked(rows, advantage >= best[state] - margin)
        low = inside.over_components(np.minimum, np.append(advantage - 2 * error, 0)[np.minimum(policy, len(error))])
        high = inside.over_components(np.maximum, reduce_groups(np.maximum, advantage + 2 * error, rows.first_row))
        yield Gains(low, high, values, look_up(inside.source, policy))
        # As in a certificate, each round solves for what the last one left over.
        centred = problem.paying(advantage - inside.over_components(np.minimum, best)[inside.row_label])
        level, widest = level + (not spread.max() < widest / 100), spread.max()
        if level == len(LEAKS):
            return
        correction = SEARCHES[run.method](inside, centred, run, LEAKS[level], inside.over_states(spread))
        correction -= inside.over_states(correction[inside.components.leader])
        problem, values = problem.shaped(correction, error), values + correction
