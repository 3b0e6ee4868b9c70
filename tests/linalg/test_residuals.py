from fractions import Fraction

import numpy as np
import pytest

from mdpcli.linalg.arrays import indices, offsets, owners
from mdpcli.linalg.equations import LinearSolver
from mdpcli.linalg.matrix import Sparse
from mdpcli.linalg.residuals import _residual
from mdpcli.runtime import jit


def random_chain(rng, size):
    """Its last state ends."""
    shares = rng.dirichlet(np.ones(4), size).ravel()
    return Sparse(offsets([4] * size + [0]), indices(rng.integers(size + 1, size=4 * size)), shares)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("size", [20, 150, 1_500])
def test_solves_against_a_dense_one(size, transposed):
    rng = np.random.default_rng(size)
    chain, given, matrix = random_chain(rng, size), rng.random(size + 1), np.eye(size + 1)
    np.add.at(matrix, (owners(chain.first), chain.target), -0.99 * chain.probability)
    found = LinearSolver(Fraction(99, 100)).solve(chain, given, transposed=transposed)
    assert found == pytest.approx(np.linalg.solve(matrix.T if transposed else matrix, given), rel=1e-9)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_residual_that_cancels_is_within_its_error(monkeypatch, compiled, transposed):
    monkeypatch.setattr(jit, "INTERPRETED_WORK", -1 if compiled else np.inf)
    rng = np.random.default_rng(0)
    chain, parts = random_chain(rng, 100), (1e12 * rng.random(101), 1e-5 * rng.random(101))
    x, flows = [Fraction(high) + Fraction(low) for high, low in zip(*parts, strict=True)], [Fraction()] * 101
    for state, other, p in zip(owners(chain.first), chain.target, map(Fraction, chain.probability), strict=True):
        flows[state] -= p * x[state]
        flows[other if transposed else state] += p * x[state if transposed else other]
    given = -np.array(flows, float)
    residual, errors = _residual(chain, given, parts, transposed)
    assert errors.max() < 1e-17
    for flow, own, found, error in zip(flows, given, residual, errors, strict=True):
        assert abs(flow + Fraction(own) - Fraction(found)) <= error
