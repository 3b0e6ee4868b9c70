"""Among tied actions the policy takes the first listed, even where rounding favours another."""

import pytest

import mdpcli
from mdpcli.api.loading import load_text
from mdpcli.api.solving import METHOD_NAMES

# In doubles, the mean of the second reward is the greater.
SAME_MEAN = """
terminal: [z]
transitions: {a: {sure: z, risky: z}}
rewards: {a: {sure: 0.15, risky: {0.1: 0.5, 0.2: 0.5}}}
"""


def mirrored_square(side, criterion):
    """On its diagonal, right and down are equally good."""
    drawn = f"    {'.' * side}\n" * (side - 1) + f"    {'.' * (side - 1)}G\n"
    rules = "  cells: {G: {terminal: true}}\n  step: -1\n  slip: {forward: 0.8, left: 0.1, right: 0.1}"
    return load_text(f"{criterion}\ngrid:\n  map: |\n{drawn}{rules}")


@pytest.mark.parametrize("method", METHOD_NAMES)
@pytest.mark.parametrize("criterion", ["gamma: 0", "gamma: 0.9", "gamma: 1", "criterion: average"])
def test_rewards_with_the_same_mean(criterion, method):
    result = mdpcli.solve(load_text(criterion + SAME_MEAN), method=method)
    assert result.policy["a"] == "sure"
    assert result.optimal.all()


def test_every_step_of_a_horizon():
    policy = mdpcli.solve(load_text("horizon: 3" + SAME_MEAN)).policy
    assert [policy[step]["a"] for step in range(3)] == ["sure"] * 3


@pytest.mark.parametrize(("side", "method"), [(60, "auto"), *((20, method) for method in METHOD_NAMES)])
@pytest.mark.parametrize("criterion", ["gamma: 0.99", "gamma: 1"])
def test_diagonal_of_a_mirrored_square(criterion, side, method):
    policy = mdpcli.solve(mirrored_square(side, criterion), method=method).policy
    assert {policy[f"r{i}c{i}"] for i in range(1, side)} == {"right"}
