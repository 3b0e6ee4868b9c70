"""Seeded random specs, against a state-by-state reading of the same text."""

import json
import os
import random
from fractions import Fraction

import numpy as np
import pytest

import mdpcli
from mdpcli.api.loading import load_text
from mdpcli.diagnostics import SpecError
from tests.spec.variables import brute_force
from tests.spec.variables.family_specs import family_spec

COUNT = int(os.environ.get("MODELS", 40))


def expression(rng, names, depth=2):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice([*names, *names, "0", "1", "2", "0.1", "0.3", "0.29", "3000000000.7"])
    a, b, c = (expression(rng, names, depth - 1) for _ in range(3))
    name = rng.choice(names)
    return rng.choice(
        [
            *(f"({a} {operator} {b})" for operator in ("+", "-", "*", "*", "and", "or")),
            *(f"({a} {operator} {name} if {name} else {b})" for operator in ("/", "//", "%")),
            *(f"{function}({a}, {b})" for function in ("min", "max")),
            *(f"{function}({a})" for function in ("floor", "ceil", "abs", "-")),
            f"({a} if {condition(rng, names, depth - 1)} else {c})",
            f"(abs({a}) + 0.5) ** clamp(floor({name}), -2, 2)",
        ]
    )


def condition(rng, names, depth=1):
    return f"{expression(rng, names, depth)} {rng.choice(['<', '<=', '==', '!=', '>='])} {rng.choice(names)}"


def block(rng, ranges, is_action):
    names, made = rng.sample(list(ranges), rng.randint(1, len(ranges))), {}
    if is_action and rng.random() < 0.5:
        made["choose"] = {"n": rng.choice(["-1..1", f"0..{names[0]}"])}
        names.append("n")
    if is_action:
        made["when"] = condition(rng, names)
    x = rng.choice(names)
    draws = [
        "bernoulli(0.3)",
        f"bernoulli(1 / (abs({x}) + 1))",
        f"binomial(abs({x}), 0.25)",
        f"binomial(2, clamp({x} / 2, 0, 1))",
        f"uniform(min({x}, 1), 1)",
        {"-1": "0.1", "2": "0.9", "77": "0"},
        {x: f"abs({x}) / 7", "1": f"1 - abs({x}) / 7"},
    ]
    made["random"] = {name: rng.choice(draws) for name in ["d", "e"][: rng.choice([0, 1, 1, 2])]}
    names += made["random"]
    made["let"] = {"t": expression(rng, names)}
    made["reward"] = expression(rng, [*names, "t"]) if rng.random() < 0.7 else "0"
    made["next"] = {}
    for name in rng.sample(list(ranges), rng.randint(0, min(2, len(ranges)))):
        low, high = ranges[name].split("..")
        raw = f"{rng.choice(names)} + floor({expression(rng, names, 1)})"
        made["next"][name] = f"clamp({raw}, {low}, {high})" if rng.random() < 0.9 else f"{name} + 1"
    return made


def random_spec(seed):
    rng = random.Random(seed)
    ranges = {name: rng.choice(["0..1", "0..2", "-1..1", "2..3", "1..1"]) for name in "abc"[: rng.randint(1, 3)]}
    spec = {"gamma": 0.9, "variables": ranges}
    spec["actions"] = {name: block(rng, ranges, is_action=True) for name in ["go", "try"][: rng.randint(1, 2)]}
    if rng.random() < 0.7:
        spec["actions"]["wait"] = {}
    spec["then"] = [block(rng, ranges, is_action=False) for _ in range(rng.randint(0, 3))]
    for key in ("where", "terminal"):
        if rng.random() < 0.3:
            spec[key] = condition(rng, list(ranges))
    return spec


def check(spec):
    """Whether it was valid."""
    try:
        wanted = brute_force.table(spec)
    except brute_force.Invalid:
        with pytest.raises(SpecError) as refusal:
            load_text(json.dumps(spec))
        assert {problem.code for problem in refusal.value.diagnostics} <= {"out-of-range", "dead-end", "unknown-state"}
        return False
    model = load_text(json.dumps(spec))
    exact = model.in_fractions
    found = brute_force.table_of(exact)
    assert found == wanted
    assert [(state, list(row)) for state, row in found.items()] == [(state, list(row)) for state, row in wanted.items()]
    assert all(type(number) is Fraction for number in (*exact.dynamics.moves.probability, *exact.dynamics.reward))
    if "start" in spec:
        start = dict(zip(exact.states.take(exact.start.states), exact.start.probability, strict=True))
        assert start == brute_force.Reading(spec).start()
    check_rounding(model, exact, wanted)
    check_operator(model.dynamics, exact.dynamics)
    return True


def check_rounding(model, exact, wanted):
    joints = [joint for actions in wanted.values() for joint in actions.values()]
    means = [sum(p * reward for (_, reward), p in joint.items()) for joint in joints]
    assert list(exact.dynamics.reward) == means
    rows, flat = model.dynamics, model.dynamics.flat
    for joint, mean, reward, size in zip(joints, means, rows.reward, rows.reward_size, strict=True):
        assert abs(Fraction(reward) - mean) <= rows.rounding * size
        assert size >= sum(p * abs(paid) for (_, paid), p in joint.items()) * (1 - rows.rounding)
        never_pays = all(paid == 0 for _, paid in joint)
        assert (size == 0) == never_pays or (never_pays and rows is not flat)  # Factors kept apart may cancel.
    assert list(flat.moves.target) == list(exact.dynamics.moves.target)
    for rounded, true in zip(flat.moves.probability, exact.dynamics.moves.probability, strict=True):
        assert abs(Fraction(rounded) - true) <= flat.rounding * rounded


def check_operator(dynamics, exact):
    """Backward and forward, against the rows in Fractions."""
    values = np.random.default_rng(0).integers(-99, 99, dynamics.pairs.state_count)
    q, moves = dynamics.with_reward(0 * dynamics.reward).q(values.astype(float), 1.0), exact.moves
    for row in range(len(q)):
        target, probability = moves.target[moves.entries(row)], moves.probability[moves.entries(row)]
        assert q[row] == pytest.approx(float(probability @ values[target]), abs=1e-11)
        arriving = np.bincount(target, probability.astype(float), len(values))
        assert dynamics.forward(1.0 * (np.arange(len(q)) == row)) == pytest.approx(arriving, rel=1e-12, abs=0)
    assert dynamics.absorbing().tolist() == exact.absorbing().tolist()
    first = np.arange(len(values)) == 0
    assert dynamics.reachable(first).tolist() == exact.reachable(first).tolist()


def test_models_match_a_state_by_state_reading():
    assert 40 < sum(check(random_spec(seed)) for seed in range(120)) < 110


@pytest.mark.parametrize("features", ["", "dependent", "inherited", "reachable"])
def test_families_match_a_state_by_state_reading(features):
    valid = sum(check(family_spec(seed, features.split())) for seed in range(COUNT))
    assert valid > COUNT / 2


@pytest.mark.parametrize("features", ["step", "step dependent inherited"])
def test_steps_match_backward_induction(features):
    valid = 0
    for spec in (family_spec(seed, features.split()) for seed in range(COUNT // 2)):
        try:
            wanted = brute_force.horizon_values(spec)
        except brute_force.Invalid:
            with pytest.raises(SpecError):
                mdpcli.solve(load_text(json.dumps(spec)))
            continue
        model, valid = load_text(json.dumps(spec)), valid + 1
        assert dict(zip(model.states, mdpcli.solve(model, exact=True).values, strict=True)) == wanted
        assert mdpcli.solve(model).values == pytest.approx(list(map(float, wanted.values())), rel=1e-6, abs=1e-6)
    assert valid > COUNT / 4
