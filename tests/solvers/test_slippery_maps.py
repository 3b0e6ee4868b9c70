"""Grids at gamma 1 on which many policies would take almost for ever, against SciPy's HiGHS and sparse LU."""

import random
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.linalg import spsolve

import mdpcli
from mdpcli.api.loading import load_text
from mdpcli.model import Criterion, Objective

ICE = "{forward: 1/3, left: 1/3, right: 1/3}"
MUD = "{forward: 0.8, left: 0.1, right: 0.1}"


def scattered(side, share, seed, cells, slip, step=0):
    """A square with S and G in opposite corners, and a share of X among its other cells."""
    rng = random.Random(seed)
    rows = [["X" if rng.random() < share else "." for _ in range(side)] for _ in range(side)]
    rows[0][0], rows[-1][-1] = "S", "G"
    drawn = "".join(f"    {''.join(row)}\n" for row in rows)
    return load_text(
        f"gamma: 1\ngrid:\n  map: |\n{drawn}  cells: {{S: {{start: true}}, {cells}}}\n  slip: {slip}\n  step: {step}"
    )


def moves_of(rows):
    layout = rows.moves.probability, rows.moves.target.astype(int), rows.moves.first.astype(int)
    return sparse.csr_array(layout, (rows.pairs.row_count, rows.pairs.state_count))


def test_frozen_lake():
    model = scattered(30, 0.08, 1, "X: {terminal: true}, G: {terminal: true, reward: 1}", ICE)
    rows, result = model.dynamics, mdpcli.solve(model)
    own = sparse.eye_array(rows.pairs.state_count, format="csr")[rows.pairs.row_state.astype(int)]
    least = linprog(np.ones(rows.pairs.state_count), A_ub=moves_of(rows) - own, b_ub=-rows.reward, bounds=(0, 1)).x
    assert result.values == pytest.approx(least, abs=1e-4)
    assert mdpcli.evaluate(model, result.policy).values == pytest.approx(result.values, abs=2e-6)


def test_cliffs_that_lead_back_to_the_start():
    """Every step costs, so values that no action improves on are the best."""
    model = scattered(100, 0.08, 1, "X: {jump: {to: S, reward: -100}}, G: {terminal: true}", MUD, step=-1)
    rows, result = model.dynamics, mdpcli.solve(model)
    moves, acts = moves_of(rows), ~rows.pairs.terminal
    taken, values = model.rows_taken(result.policy.actions)[acts].astype(int), np.zeros(rows.pairs.state_count)
    values[acts] = spsolve(sparse.eye_array(len(taken), format="csr") - moves[taken][:, acts], rows.reward[taken])
    assert result.values == pytest.approx(values, rel=1e-6)
    assert (rows.reward + moves @ values <= values[rows.pairs.row_state] + 1e-6).all()


def test_puddles_whose_cost_dawdling_would_only_put_off():
    model = scattered(40, 0.15, 1, "X: {reward: -1}, G: {terminal: true}", MUD)
    result = mdpcli.solve(model)
    assert mdpcli.evaluate(model, result.policy).values == pytest.approx(result.values, abs=4e-6)
    assert (
        model.dynamics.reward + moves_of(model.dynamics) @ result.values <= result.values[model.rows.row_state] + 4e-6
    ).all()
    assert result.method == "ordered-policy-iteration"


@pytest.mark.parametrize("share", [0.02, 0.1])
def test_the_policy_on_a_lake_is_as_quick_as_one_that_is_paid_to_hurry(share):
    model = scattered(50, share, 1, "X: {terminal: true}, G: {terminal: true, reward: 1}", ICE)
    moves, acts = moves_of(model.dynamics), ~model.rows.terminal

    def mean_time(policy):
        taken = model.rows_taken(policy.actions)[acts].astype(int)
        return spsolve(sparse.eye_array(len(taken), format="csr") - moves[taken][:, acts], np.ones(len(taken)))[0]

    result, criterion = mdpcli.solve(model), Criterion(1 - Fraction(1, 10**10))
    hurried = mdpcli.solve(replace(model, objective=Objective(criterion)), tolerance=1e-9)
    assert mean_time(result.policy) <= 1.1 * mean_time(hurried.policy)
    assert mdpcli.evaluate(model, result.policy).values == pytest.approx(result.values, abs=2e-6)
