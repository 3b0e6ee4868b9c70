"""Seeded random expressions: the same as a plain number and as a formula, and within their bounds over a tail."""

import json
import os
import pickle
import random
from fractions import Fraction

import numpy as np
import pytest

from mdpcli.api.loading import load_text
from mdpcli.diagnostics import SpecError
from mdpcli.lang.arithmetic import UNIT, Number
from mdpcli.lang.evaluator import Notes, Scope, any_of
from mdpcli.lang.expressions import Expression, ExpressionError, Formula
from mdpcli.lang.folding import Budget
from mdpcli.lang.parser import parse
from mdpcli.lang.trends import Trend, trends
from mdpcli.lang.unrolling import Unroller

SEEDS = range(int(os.environ.get("FUZZ_EXAMPLES", 300)))
PARAMS = {"r": "sqrt(3)", "third": "1/3", "tenth": "exp(log(0.1))", "pay": [0.5, 2, -3]}


def expression(rng, names, depth):
    if depth == 0 or rng.random() < 0.1:
        return rng.choice([*names, *names, "0", "1", "2", "3", "0.1", "0.29", "1.5", "100"])
    a, b, c = (expression(rng, names, rng.randrange(depth)) for _ in range(3))
    return rng.choice(
        [
            *(f"({a} {sign} {b})" for sign in ("+", "-", "-", "*", "*", "/", "//", "%", "**", "and", "or", "<", "==")),
            *(f"{function}({a})" for function in ("floor", "ceil", "abs", "-", "exp", "log", "sqrt")),
            *(f"{function}({a}, {b})" for function in ("min", "max")),
            *(f"clamp({a}, {b}, {c})", f"({a} if {b} else {c})", f"({a} <= {b} != {c})", f"(not {a})"),
            *(f"pay[floor({a}) % 3]", f"floor({a} * {a})", f"round({a})", f"({a} in [1, 4, 30])"),
            *(f"[{a}, {b}, 2][floor({c}) % 3]", f"[{a}, {b}][{c} > 20]", f"({a} if {b} < 99 else pay[3])"),
        ]
    )


def paid(spec):
    try:
        model = load_text(json.dumps({"gamma": 0, **spec}))
    except SpecError as refusal:
        return refusal.diagnostics[0].code
    return model.dynamics.reward[0], bool(model.origin.irrational)


def test_a_number_is_the_same_in_a_chain_and_in_a_formula():
    valid = 0
    for rng in map(random.Random, SEEDS):
        params = PARAMS if rng.random() < 0.7 else {"r": 2, "third": "1/3", "tenth": 0.1, "pay": PARAMS["pay"]}
        text, n = expression(rng, ["r", "third", "tenth", "n"], 4), rng.randint(-2, 5)
        chain = paid({"params": {**params, "n": n}, "chain": {"a": "a"}, "rewards": {"a": text}})
        formula = paid({"params": params, "variables": {"n": f"{n}..{n}"}, "actions": {"go": {"reward": text}}})
        if isinstance(chain, tuple):
            valid += 1
            assert formula[0] == pytest.approx(chain[0], rel=1e-15, abs=0), text
            # A list works out all its constants, and only the other elements that are picked.
            assert formula[1] == chain[1] or "][" in text, text
        else:  # A number too small for a double is refused, while in a formula it is the smallest double.
            assert formula == chain or abs(formula[0]) < 1e-323, text
    assert valid > 0.6 * len(SEEDS)


def test_a_param_that_is_a_double_stays_one():
    spec = {"params": PARAMS, "variables": {"n": "1..1"}, "actions": {"go": {"reward": "floor(r * r * n)"}}}
    assert paid(spec) == (3, True)


def compiled(text):
    meanings = {name: Expression("name", value=name) for name in "dext"}
    meanings["pay"] = tuple(map(Fraction, PARAMS["pay"]))
    unroller = Unroller(Formula(parse(text), text), meanings.get, Notes(), Budget())
    return unroller.formula(unroller.single(parse(text), {}))


def test_a_formula_can_be_pickled_and_tells_its_names():
    formula = pickle.loads(pickle.dumps(compiled("pay[d] - 2 * x")))
    assert [[name.value for name in term.names()] for term in formula.tree.operands] == [["d"], ["x"]]
    assert Scope(Notes(), {"d": UNIT, "x": UNIT}).evaluate(formula).value().item() == 0


@np.errstate(all="ignore")
def test_a_trend_holds_all_along_a_tail():
    steps = np.array([(s, t) for s in (0, 1, 2, 3, 7, 30, 150) for t in (0, 1, 2, 5, 40)])
    checked = constants = 0
    for rng in map(random.Random, range(3 * len(SEEDS))):
        formula = compiled(expression(rng, ["d", "d", "e", "x", "t"], 3))
        lets = {"t": compiled(expression(rng, ["d", "e", "x"], 2))}
        starts = np.array([rng.choice([0, 1, 4, 20]), rng.choice([0, 3, 110]), rng.randint(-2, 3)])
        slopes = np.eye(3, 2, dtype=int)
        lines = {name: Trend.rising(Number.of(int(starts[i])), slopes[i][:, None] > 0) for i, name in enumerate("de")}
        lines["x"] = Trend.fixed(Number.of(int(starts[2])))
        along = {name: Number.plain(starts[i] + steps @ slopes[i]) for i, name in enumerate("dex")}
        try:
            values = Scope(Notes(), along, lets=lets).evaluate(formula).finite().doubles()
            [bounds] = trends(Scope(Notes(), lets=lets), [formula], lines)
        except ExpressionError:
            continue
        line = bounds.start.doubles() + (steps * bounds.slope.doubles().T).sum(axis=1)
        growth = np.where(steps > 0, steps * bounds.rate.T, 0).sum(axis=1)
        assert not ((values < bounds.low) | (values > bounds.high)).any(), formula.text
        assert not (np.abs(values) > bounds.size * np.exp(growth) + 1e-300).any(), formula.text
        assert not (np.abs(values - line) > bounds.slack + 1e-13 * (1 + np.abs(line))).any(), formula.text
        checked, constants = checked + 1, constants + bounds.is_constant.item()
    assert checked / 4 < constants < checked * 0.8
    assert checked > 2 * len(SEEDS)


@np.errstate(all="ignore")
def test_a_lenient_scope_marks_the_cases_that_a_strict_one_refuses():
    cases, refused = np.array([(d, e) for d in (-1, 0, 2) for e in (0, 1)]), 0
    for rng in map(random.Random, SEEDS):
        lets = {"t": compiled(expression(rng, ["d", "e", "x"], 2)), "x": compiled(rng.choice(["1 / d", "pay[d]"]))}
        formula, faults = compiled(expression(rng, ["d", "e", "t", "x"], 2)), []
        values = {name: Number.plain(column) for name, column in zip("de", cases.T, strict=True)}
        together = Scope(Notes(), values, lets=lets, faults=faults).evaluate(formula).finite().doubles()
        for case, is_faulty in enumerate(np.broadcast_to(any_of(faults), len(cases))):
            alone = Scope(Notes(), values, live=np.arange(len(cases)) == case, lets=lets).evaluate(formula)
            if is_faulty:
                refused += 1
                with pytest.raises(ExpressionError):
                    alone.finite()
            else:
                assert alone.finite().at((case,)) == pytest.approx(together[case % len(together)], rel=1e-14)
    assert len(SEEDS) / 2 < refused < 3 * len(SEEDS)
