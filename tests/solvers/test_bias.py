"""The bias of chains that are not multiplied out."""

import os
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest

import mdpcli
from mdpcli.solvers import strategy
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
