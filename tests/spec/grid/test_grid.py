import json
import random
from collections import defaultdict
from fractions import Fraction

import pytest

import mdpcli
from mdpcli.api.loading import load_text
from tests.spec.helpers import model_of, only_problem
from tests.spec.variables.brute_force import table_of

STEPS = {"up": -1j, "right": 1, "down": 1j, "left": -1, "stay": 0}
TURNS = {"forward": 1, "right": 1j, "back": -1, "left": -1j}
PAYS = {".": 0, "X": Fraction("-0.3"), "T": 5, "J": 2, "a": Fraction("0.1")}


def walk(rows, moves, slip):
    """The table of a map, cell by cell. Places are complex numbers, so that a turn is a product."""
    cells = {complex(x, y): symbol for y, row in enumerate(rows) for x, symbol in enumerate(row) if symbol != "#"}
    names = {place: f"r{place.imag + 1:.0f}c{place.real + 1:.0f}" for place in cells}
    landing = next(place for place, symbol in cells.items() if symbol == "a")
    table = {name: {} for name in names.values()}
    for place, symbol in cells.items():
        for move in moves if symbol != "T" else []:
            joint = defaultdict(Fraction)
            for turn, chance in slip.items():
                end = place + STEPS[move] * TURNS[turn]
                end, paid = (end, PAYS[cells[end]]) if end in cells else (place, -1)
                outcome = (names[landing], 7) if symbol == "J" else (names[end], paid - Fraction("0.1"))
                joint[outcome] += Fraction(chance)
            table[names[place]][move] = {outcome: chance for outcome, chance in joint.items() if chance}
    return table


@pytest.mark.parametrize("seed", range(25))
def test_maps_match_a_cell_by_cell_walk(seed):
    rng = random.Random(seed)
    width = rng.randint(1, 4)
    symbols = ["a", *rng.choices("...#XTJ", k=width * rng.randint(1, 4) - 1)]
    rng.shuffle(symbols)
    rows = ["".join(symbols[at : at + width]) for at in range(0, len(symbols), width)]
    moves = rng.sample(list(STEPS), rng.randint(1, 5))
    slip = dict(zip(rng.sample(list(TURNS), 4), rng.choice([["1"], ["0.7", "0.2", "0", "0.1"]]), strict=False))
    cells = {symbol: {"reward": str(paid)} for symbol, paid in PAYS.items()}
    cells["T"]["terminal"], cells["J"]["jump"] = True, {"to": "a", "reward": 7}
    grid = {"map": "\n".join(rows), "cells": cells, "moves": moves, "slip": slip, "step": -0.1, "bump": -1}
    model = load_text(json.dumps({"gamma": 0.9, "grid": grid}), "map.json")
    exact = model.in_fractions
    assert table_of(exact) == walk(rows, moves, slip)
    assert model.dynamics.reward == pytest.approx(exact.dynamics.reward.astype(float), abs=1e-14)
    assert list(model.dynamics.reward_size == 0) == list(exact.dynamics.reward_size == 0)


def test_several_starts_are_equally_likely_and_costs_are_minimized():
    model = model_of("grid: {map: S.S., cells: {S: {start: true}}, step: {cost: 1}}\nterminal: r1c4")
    assert list(mdpcli.solve(model).values) == pytest.approx([2.71, 1.9, 1, 0])
    assert list(model.start.states) == [0, 2]
    assert list(model.in_fractions.start.probability) == [Fraction(1, 2)] * 2


def test_numbered_states_skip_walls():
    states = model_of("grid: {map: ['.#', '..'], numbered: true}").states
    assert list(states) == ["s1", "s2", "s3"]
    assert [states.find(name) for name in ("s3", "s4", "s0", "r1c1")] == [2, None, None, None]


MAP = "grid:\n  map: |\n    . . T\n    . # .\n  cells: {T: {terminal: true}}\n"


def test_arrows_may_be_anything_on_walls_and_terminals():
    policy = model_of(MAP + "policy: |\n  > → ?\n  ^ ? v").policies.own
    assert dict(policy) == {"r1c1": "right", "r1c2": "right", "r2c1": "up", "r2c3": "down"}


@pytest.mark.parametrize(
    ("text", "code", "part", "saying"),
    [
        ("grid:\n  map: |\n    . . .\n    . .\n    . . .", "bad-map", ". .", "row 2 of the map has 2 cells"),
        ("grid:\n  map: >\n    . .\n    . .", "bad-map", "map", "joins the rows"),
        ("grid:\n  map: |\n    . .\n    . X", "unknown-name", "X", "not listed in cells"),
        ("grid: {map: '##'}", "bad-map", "'##'", "only walls"),
        ("grid: {map: ., cells: {AB: {}}}", "bad-map", "AB", "one character"),
        ("grid: {map: Jaa, cells: {J: {jump: {to: a}}, a: }}", "bad-map", "a", "the map has 2"),
        ("grid: {map: J, cells: {J: {jump: {to: J}, terminal: true}}}", "terminal-has-transitions", "jump", "cannot"),
        (MAP + "  moves: [north]", "unknown-action", "north", "no move north"),
        (MAP + "  slip: 0.2", "wrong-type", "0.2", "mapping from directions"),
        (MAP + "  slip: {forward: 0.8, up: 0.2}", "unknown-key", "up", "no direction up"),
        (MAP + "  slip: {forward: 0.8}", "probability-sum", "{forward: 0.8}", "add up to 0.8"),
        (MAP + "terminal: r2c2", "unknown-state", "r2c2", "not a state"),
        (MAP + "policy: |\n  > o T\n  ^ # ^", "unknown-action", "o", "stay in r1c2"),
        (MAP + "policy: |\n  > > T\n  . # ^", "policy-incomplete", ".", "r2c1 has ."),
    ],
)
def test_a_wrong_grid(text, code, part, saying):
    only_problem(text, code, part, saying)
