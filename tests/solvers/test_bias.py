"""The bias of chains that are not multiplied out."""

import os
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest

import mdpcli
from mdpcli.solvers import strategy, subchain
from mdpcli.solvers.criteria import bias
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.settings import Log, NotCertified
from tests.sample_models import random_staged_chain, spec

MODELS = int(os.environ.get("MODELS", 60))


@pytest.fixture
def by_passes(monkeypatch):
    def refuse(*_):
        raise NotCertified

    monkeypatch.setattr(strategy, "SMALL_SIZE", 0)
    monkeypatch.setattr(bias, "_with_graph", refuse)


@pytest.mark.parametrize("tolerance", [1e-2, 1e-6])
@pytest.mark.parametrize("rare", [False, True])
def test_random_chains_against_fractions(by_passes, monkeypatch, rare, tolerance):
    monkeypatch.setattr(bias, "LARGE", 1)
    for seed in range(MODELS):
        model, found = random_staged_chain(seed, rare), None
        start = np.random.default_rng(seed).normal(size=len(model.states))
        with suppress(NotCertified), np.errstate(all="ignore"):
            found = bias.bias_of(Problem.of(model), tolerance, Log(), start)
        if found:
            truth = mdpcli.solve(model, exact=True).bias
            for value, error, true in zip(*found, truth, strict=True):
                assert abs(Fraction(value) - true) <= error, seed
        if not rare and has_one_fate(model):
            assert found and bias.width(found) <= tolerance, seed


def has_one_fate(model):
    classes = mdpcli.analyze(model).classes
    return model.rows.terminal.any() + (classes.closed & ~model.rows.terminal[classes.leaders]).sum() == 1


LOST_SALES = """
criterion: average
variables: {stock: 0..24, due: 0..9, last: 0..9}
actions: {order: {choose: {n: 0..9}, next: {stock: "min(stock + due, 24)", due: last, last: n}}}
then: [{random: {d: poisson(5)}, cost: "max(stock - d, 0) + 9 * max(d - stock, 0)", next: {stock: "max(stock - d, 0)"}}]
"""


def test_a_chain_that_mixes_quickly_takes_few_passes(by_passes, monkeypatch):
    result, passes = mdpcli.solve(spec(LOST_SALES)), []
    kind = type(result.model.under(result.policy).dynamics)
    for name in ("q", "backup", "forward", "successors", "may_enter"):
        original = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *given, original=original: passes.append(1) or original(*given))
    assert result.bias_errors.max() <= 1e-6
    assert 20 < len(passes) < 80


@pytest.mark.parametrize("after", ["(t + 1) % 30", "(t + d) % 30", "min(t + d, 29)"])
def test_chains_on_which_sweeps_are_hopeless(factored, by_passes, monkeypatch, after):
    """One goes round, one wanders round, and one takes long to settle."""
    monkeypatch.setattr(subchain, "PASSES", (20_000, 20_000))  # As if listing the moves were dear.
    model = spec(f"""
criterion: average
variables: {{t: 0..29, x: 0..11}}
then:
  - {{random: {{d: bernoulli(0.25)}}, reward: t * x, next: {{t: "{after}"}}}}
  - {{random: {{d: "uniform(-1, 1)"}}, next: {{x: "clamp(x + d, 0, 11)"}}}}""")
    chain, size = model.dynamics, len(model.states)
    moves = np.eye(size) - np.array([chain.forward(row) for row in np.eye(size)])
    shares = np.linalg.solve((moves + 1).T, np.ones(size))
    truth = np.linalg.solve(moves + shares, chain.reward - shares @ chain.reward)
    found = bias.bias_of(Problem.of(model), 1e-6, Log())
    assert np.abs(found.values - truth).max() <= found.errors.max() + 1e-9 <= 1e-6 * np.abs(truth).max()
