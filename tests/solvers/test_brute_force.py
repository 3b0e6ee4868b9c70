"""Every criterion and method against the enumeration of all policies. MODELS=2000 runs a longer trial."""

import os
from fractions import Fraction
from functools import cache
from math import inf

import numpy as np
import pytest

import mdpcli
from mdpcli.solvers.driver import diagnose
from tests.solvers import oracle
from tests.solvers.models import choices, delicate_table, model_of, random_table

SEEDS = range(int(os.environ.get("MODELS", 40)))
GAMMAS = {
    "myopic": 0,
    "discounted": Fraction(9, 10),
    "far-sighted": 1 - Fraction(1, 10**9),
    "total": 1,
    "average": None,
}
METHODS = ["value-iteration", "policy-iteration", "modified-policy-iteration", "linear-program"]


@cache
def case(seed, gamma, make=random_table):
    table = make(seed)
    return table, oracle.best_values(table, gamma)


def assert_within_bound(result, truth, seed, floor=1):
    assert result.error_bound <= 1e-6, seed
    for value, error, true in zip(result.values.tolist(), result.errors.tolist(), truth, strict=True):
        if true in (inf, -inf):
            assert value == true, seed
        else:
            assert abs(Fraction(value) - true) <= error, seed
            assert abs(Fraction(value) - true) <= Fraction(result.error_bound) * max(floor, abs(true)), seed


def check_solve(seed, gamma, make=random_table, **options):
    table, best = case(seed, gamma, make)
    if best == oracle.UNDEFINED:
        with pytest.raises(mdpcli.SpecError, match="undefined-total"):
            mdpcli.solve(model_of(table, gamma), **options)
        return
    result, floor = mdpcli.solve(model_of(table, gamma), **options), 0 if options.get("relative") else 1
    assert_within_bound(result, best, seed, floor)
    attained = oracle.policy_values(table, choices(result.policy), gamma)
    # Where the loss is endless anyway, it does not matter what the other paths do.
    assert_within_bound(result, [b if b == -inf else a for a, b in zip(attained, best, strict=True)], seed, floor)
    check_ties(result, table, best, gamma, floor, seed)


def check_ties(result, table, best, gamma, floor, seed):
    """Every exact tie is listed, and whatever else is listed loses less than the tolerance at every visit."""
    pairs = ((state, at, action) for state, actions in enumerate(table) for at, action in enumerate(actions))
    for row, (state, at, (reward, moves)) in enumerate(pairs):
        if any(abs(best[t]) == inf for t in (state, *moves)):
            continue
        if gamma is not None:
            q = reward + gamma * sum(p * best[t] for t, p in moves.items())
            assert abs(Fraction(result.q[row]) - q) <= result.q_errors[row], seed
            if q == best[state]:
                assert result.optimal[row], seed
                continue
        if result.optimal[row]:
            always = [actions[at : at + 1] if own == state else actions for own, actions in enumerate(table)]
            earned = max(
                value
                for policy in oracle.policies(always)
                if (value := oracle.policy_values(always, policy, gamma)[state]) != oracle.UNDEFINED
            )
            assert best[state] - earned <= Fraction(1, 10**6) * max(floor, abs(best[state])), seed


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("criterion", GAMMAS)
def test_values_bound_and_policy(every_path, criterion, relative):
    for seed in SEEDS:
        check_solve(seed, GAMMAS[criterion], relative=relative)


@pytest.mark.parametrize("criterion", GAMMAS)
def test_near_ties_in_states_that_are_seldom_left(every_path, criterion):
    for seed in SEEDS:
        check_solve(seed, GAMMAS[criterion], delicate_table)


@pytest.mark.parametrize("exact", [False, True])
def test_a_total_s_policy_is_about_the_quickest_of_the_optimal_ones(every_path, exact):
    for seed in SEEDS:
        table, best = case(seed, 1)
        if best == oracle.UNDEFINED or inf in map(abs, best):
            continue
        model = model_of(table)

        def steps(policy, table=table, ends=model.ends):
            chain = oracle.chain_of(table, policy)
            return oracle.total_values([(0, {s: 1}) if ends[s] else (1, moves) for s, (_, moves) in enumerate(chain)])[
                0
            ]

        optimal = [policy for policy in oracle.policies(table) if oracle.policy_values(table, policy, 1) == best]
        least = map(min, zip(*map(steps, optimal), strict=True))
        own = steps(choices(mdpcli.solve(model, exact=exact).policy))
        assert all(time <= 1.1 * quickest for time, quickest in zip(own, least, strict=True)), seed


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("criterion", ["discounted", "total", "average"])
def test_named_methods(criterion, method):
    refused = []
    for seed in SEEDS:
        try:
            check_solve(seed, GAMMAS[criterion], method=method)
        except mdpcli.PrecisionError:
            refused.append(seed)
    # Sweeps may need a billion steps to see that a loop of small costs is worse than one huge cost.
    assert all(max(abs(reward) for state in random_table(seed) for reward, _ in state) > 1e6 for seed in refused)


@pytest.mark.parametrize("criterion", GAMMAS)
def test_exact_values_are_exact(criterion):
    for seed in SEEDS:
        check_solve(seed, GAMMAS[criterion], exact=True)


@pytest.mark.parametrize("options", [{}, {"relative": True}, {"exact": True}])
@pytest.mark.parametrize("gamma", [Fraction(9, 10), 1])
def test_horizon(every_path, gamma, options):
    for seed in SEEDS:
        table, steps, floor = random_table(seed), 1 + seed % 3, 0 if "relative" in options else 1
        model = model_of(table, gamma, steps)
        result = mdpcli.solve(model, **options)
        assert_within_bound(result, oracle.horizon_values(table, gamma, steps), seed, floor)
        attained = oracle.horizon_values(table, gamma, steps, [choices(result.policy[step]) for step in range(steps)])
        assert_within_bound(result, attained, seed, floor)
        assert_within_bound(mdpcli.evaluate(model, result.policy, **options), attained, seed, floor)
        steady = oracle.horizon_values(table, gamma, steps, result.steady_actions(np.arange(len(table))).tolist())
        assert steady == pytest.approx(attained, rel=1e-6, abs=1e-6 * floor), seed


@pytest.mark.parametrize("criterion", GAMMAS)
def test_evaluate_first_actions(every_path, criterion):
    for seed in SEEDS:
        table, gamma = random_table(seed), GAMMAS[criterion]
        model = model_of(table, gamma)
        policy = model.deterministic(model.dynamics.first_actions())
        truth = oracle.policy_values(table, choices(policy), gamma)
        if oracle.UNDEFINED in truth:
            with pytest.raises(mdpcli.SpecError, match="undefined-total"):
                mdpcli.evaluate(model, policy)
        else:
            assert_within_bound(mdpcli.evaluate(model, policy), truth, seed)


@pytest.mark.parametrize("exact", [False, True])
def test_evaluate_uniform(exact):
    for seed in SEEDS:
        table, gamma = random_table(seed), Fraction(9, 10)
        mixed = [
            (
                Fraction(sum(reward for reward, _ in actions), len(actions) or 1),
                {
                    t: Fraction(sum(moves.get(t, 0) for _, moves in actions), len(actions) or 1)
                    for t in range(len(table))
                },
            )
            for actions in table
        ]
        model = model_of(table, gamma)
        result = mdpcli.evaluate(model, "uniform", exact=exact)
        assert_within_bound(result, oracle.discounted_values(mixed, gamma), seed)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("make", [random_table, delicate_table])
def test_bias_is_the_returned_policy_s_within_its_bound(every_path, make, exact):
    for seed in SEEDS:
        table = make(seed)
        result = mdpcli.solve(model_of(table, None), exact=exact)
        bias = oracle.gain_and_bias(oracle.chain_of(table, choices(result.policy)))[1]
        assert result.bias_errors.max() <= (0 if exact else 1e-6 * max(1, *map(abs, bias))), seed
        for found, error, true in zip(result.bias.tolist(), result.bias_errors.tolist(), bias, strict=True):
            assert abs(Fraction(found) - true) <= error, seed


def test_validation_finds_what_solving_would():
    for seed in SEEDS:
        table, best = case(seed, 1)
        expected = (
            ["undefined-total"] if best == oracle.UNDEFINED else ["infinite-value"] * len({inf, -inf} & set(best))
        )
        assert [found.code for found in diagnose(model_of(table))] == expected, seed


def test_an_exact_tie_at_zero_is_listed_under_a_relative_tolerance(every_path):
    check_solve(387, 0, relative=True)
