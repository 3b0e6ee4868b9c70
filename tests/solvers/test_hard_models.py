"""Models that are long, slow or nearly singular, against closed forms."""

import random
from collections import Counter
from fractions import Fraction
from math import inf

import numpy as np
import pytest

import mdpcli
from mdpcli.api.loading import load_text
from tests.solvers.models import model_of

HALF = Fraction(1, 2)


def action(reward, *moves):
    """Each move is a next state and its probability."""
    chances = Counter()
    for state, probability in moves:
        chances[state] += Fraction(probability)
    return Fraction(reward), chances


def assert_solves(table, truth, gamma=1, **options):
    """With the states shuffled, the values and those of the policy are the truth."""
    order = random.Random(0).sample(range(len(table)), len(table))
    place = np.argsort(order).tolist()
    shuffled = [[(r, {place[t]: p for t, p in moves.items()}) for r, moves in table[state]] for state in order]
    model, truth = model_of(shuffled, gamma), np.array(truth, float)[order]
    best = mdpcli.solve(model, **options)
    own = mdpcli.evaluate(model, best.policy, **options)
    rounding = np.abs(np.spacing(truth))
    assert best.error_bound <= 1e-6
    assert (np.abs(best.values - truth) <= best.errors + rounding).all()
    assert (np.abs(own.values - truth) <= 2 * best.errors + own.errors + rounding).all()


def test_length_of_a_long_random_walk():
    size = 5000
    table = [[], *([action(-1, (s - 1, HALF), (s + 1, HALF))] for s in range(1, size)), []]
    assert_solves(table, [-s * (size - s) for s in range(size + 1)])


def test_ruin_probabilities_keep_their_digits():
    size, up = 600, Fraction(1, 3)
    table = [[], *([action(up * (s == size - 1), (s - 1, 1 - up), (s + 1, up))] for s in range(1, size)), []]
    assert_solves(table, [*(Fraction(2**s - 1, 2**size - 1) for s in range(size)), 0], relative=True)


def test_a_gambler_who_may_stake_nothing_still_plays():
    goal = 60

    def stakes(s):
        return [action(HALF * (s + n == goal), (s - n, HALF), (s + n, HALF)) for n in range(min(s, goal - s) + 1)]

    assert_solves([[], *map(stakes, range(1, goal)), []], [*(s / goal for s in range(goal)), 0])


def test_a_chain_of_free_loops_is_walked_only_as_far_as_pays():
    size, prize = 4000, 700
    table = [[action(0, (s ^ 1, 1)), action(-1, (min(s + 2, size), 1))] for s in range(size)]
    truth = [max(0, prize - (size // 2 - s // 2)) for s in range(size)]
    assert_solves([*table, [action(prize, (size + 1, 1))], []], [*truth, prize, 0])


@pytest.mark.parametrize("size", [50, 3000])
@pytest.mark.parametrize("leak", [Fraction(1, 10**6), Fraction(1, 10**12)])
def test_slow_leak_from_a_ring(size, leak):
    def onward(s, reward):
        return action(reward, ((s + 1) % size, 1 - leak), (size, leak))

    assert_solves([*([onward(s, 1), onward(s, 2)] for s in range(size)), []], [2 / leak] * size + [0])


@pytest.mark.parametrize("size", [300, 8000])
def test_cheap_gamble_that_would_almost_never_end(size):
    """Gambling all the way takes 2^size steps, which overflows."""
    table = [[action(-1, (s + 1, HALF), (0, HALF)), action(-100, (s + 1, 1))] for s in range(size)]
    passing = [min(2 ** min(s + 1, 7), 100) for s in range(size)]
    assert_solves([*table, []], [*-np.cumsum(passing[::-1])[::-1], 0])


@pytest.mark.parametrize(("lap", "value"), [(-1, 293), (1, inf)])
def test_sign_of_a_long_cycle_rests_on_one_unit(lap, value):
    size = 300
    table = [[action(-1 if s else size - 1 + lap, ((s + 1) % size, 1)), action(-5, (size, 1))] for s in range(size)]
    assert mdpcli.solve(model_of([*table, []])).values[0] == pytest.approx(value)


def test_a_fair_bet_repeated_for_ever_has_no_total():
    bet = "gamma: 1\nterminal: [out]\ntransitions: {a: {bet: a, quit: out}}\nrewards: {a: {bet: {1: .5, -1: .5}, quit: "
    result = mdpcli.solve(load_text(bet + "2}}"))
    assert (result.start_value, result.policy["a"]) == (2, "quit")
    with pytest.raises(mdpcli.SpecError, match="undefined-total"):
        mdpcli.evaluate(result.model, "bet")
    with pytest.raises(mdpcli.SpecError, match="undefined-total"):
        mdpcli.solve(load_text(bet + "-2}}"))


def test_gain_of_a_long_periodic_ring():
    size = 5000
    table = [[action(Fraction(1, 2), (s, 1)), action(size * (s == 0), ((s + 1) % size, 1))] for s in range(size)]
    assert_solves(table, [1] * size, gamma=None)


def test_gain_between_two_distant_ends():
    size = 2000
    walk = [[action(5, (s - 1, HALF), (s + 1, HALF))] for s in range(1, size)]
    table = [[action(-1, (0, 1))], *walk, [action(3, (size, 1))]]
    assert_solves(table, [-1 + 4 * Fraction(s, size) for s in range(size + 1)], gamma=None)


def test_a_reward_too_small_for_a_double_still_adds_up():
    model = load_text("gamma: 1\nchain: {a: a}\nrewards: {a: {1e-200: 1e-200, 0: 1 - 1e-200}}")
    assert mdpcli.solve(model).start_value == inf


def test_a_discount_too_near_1_for_a_double():
    model = load_text("gamma: 1 - 1e-200 * 1e-200\nterminal: [z]\nchain: {a: {a: .5, z: .5}}\nrewards: {a: 1}")
    assert mdpcli.solve(model, method="value-iteration").start_value == pytest.approx(2)


def test_the_bias_of_a_state_that_takes_an_age_to_settle():
    rare = Fraction(1, 10**7)
    table = [
        [(Fraction(1), {0: Fraction(1, 3), 1: Fraction(2, 3) - rare, 2: rare})],
        [(Fraction(1), {0: Fraction(1)})],
        [(Fraction(3), {0: 1 - rare, 3: rare})],
        [(Fraction(1), {3: Fraction(1)})],
    ]
    # State 2 is visited 1 / rare times, and only there is the reward not the gain.
    assert mdpcli.solve(model_of(table, None)).bias.tolist() == pytest.approx([2 / rare] * 3 + [0], rel=1e-6)
