"""The best long-run reward per step inside each end component.

For any values h, a component's best gain lies between the least and the greatest of Th - h over its states, and
the greedy policy earns at least the least (Odoni 1969; Puterman, theorem 8.5.5). The advantages under h are Th - h
row by row, each with its rounding error.
"""

from typing import NamedTuple

import numpy as np

from mdpcli.graph.end_components import Members
from mdpcli.linalg.arrays import Indices, Numbers, look_up, reduce_groups
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.settings import Settings


class Gains(NamedTuple):
    low: Numbers  # For each component.
    high: Numbers
    values: Numbers  # The h that proves them.
    policy: Indices  # Earns `low` without leaving; NONE outside the components.
    is_noise: bool = False  # Whether no other h would make the bounds much closer.


def gain_bounds(advantages: Problem, error: Numbers, values: Numbers, members: Members, settings: Settings) -> Gains:
    """From the problem whose rewards are the advantages under `values`. The policy takes the first of near ties."""
    advantage, pairs = advantages.reward, advantages.pairs
    best, state = reduce_groups(np.maximum, advantage, pairs.first_row), pairs.row_state
    spans = members.spans(best)
    doubt = spans[members.label[state]] + 4 * error
    margin = np.minimum(doubt, settings.tolerance / 8 * settings.scale(best)[state])
    policy = pairs.first_marked(advantage >= best[state] - margin)
    low = members.over_components(np.minimum, look_up(advantage - 2 * error, policy, 0))
    high = members.over_components(np.maximum, reduce_groups(np.maximum, advantage + 2 * error, pairs.first_row))
    return Gains(low, high, values, policy, bool((8 * spans <= high - low).all()))
