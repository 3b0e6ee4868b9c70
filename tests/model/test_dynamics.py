"""The two implementations of the transition operator."""

import numpy as np

from mdpcli.api.loading import load_text


def test_a_long_search_through_stages_finds_what_the_listed_rows_reach():
    dynamics = load_text("""
variables: {n: 0..400}
terminal: n == 300
actions: {wait: {}, drop: {when: n > 1, next: {n: n - 2}}}
then: [{random: {d: bernoulli(0.5)}, next: {n: "min(n + 2 * d, 400)"}}]""").dynamics
    seeds = np.arange(401) == 0
    assert np.flatnonzero(dynamics.reachable(seeds)).tolist() == list(range(0, 301, 2))
    assert dynamics.flat.reachable(seeds).tolist() == dynamics.reachable(seeds).tolist()
