import json
import random

import numpy as np
from scipy.sparse import csr_array

import mdpcli
from mdpcli.api.loading import load_text
from tests.conftest import SPECS


def bundled(name, **settings):
    return mdpcli.load(SPECS / f"{name}.yaml", set=settings)


def spec(text):
    return load_text(text)


def chain(targets, weights=1.0, reward=0.0):
    """A one-action model from targets[state, branch], starting in state 0."""
    size, branches = targets.shape
    weights = np.broadcast_to(weights, targets.shape)
    shares = (weights / weights.sum(1, keepdims=True)).ravel()
    matrix = csr_array((shares, (np.repeat(np.arange(size), branches), targets.ravel())), shape=(size, size))
    return mdpcli.from_pairs(np.arange(size), np.zeros(size, int), matrix, np.full(size, reward), gamma=0.9), matrix


def random_staged_chain(seed, rare=False):
    """Its variables go round, wander, wear out or stick, at a pace that may depend on another one."""
    rng, stages = random.Random(seed), []
    tops = {name: rng.randint(1, 3) for name in "abc"[: rng.randint(2, 3)]}
    for name, top in tops.items():
        other, chance = rng.choice(list(tops)), rng.choice(["0.5", "0.3", "0.9", *["1e-4", "1e-9"] * rare])
        moves = [
            f"({name} + 1) % {top + 1}",
            f"({name} + 2 * d - 1) % {top + 1}",
            f"clamp({name} + 2 * d - 1, 0, {top})",
            f"min({name} + d, {top})",
            f"0 if d else min({name} + 1, {top})",
            f"{name} + 2 * d - 1 if 0 < {name} < {top} else {name}",
            f"{top} - {name} if d and {other} else {name}",
        ]
        draw = f"bernoulli({chance} / (1 + {other}))"
        stages.append({"random": {"d": draw}, "reward": f"{other} * d - {name}", "next": {name: rng.choice(moves)}})
    made = {"criterion": "average", "variables": {name: f"0..{top}" for name, top in tops.items()}, "then": stages}
    made["start"] = {name: rng.randint(0, top) for name, top in tops.items()}
    if rng.random() < 0.35:
        made["terminal"] = rng.choice(["a == 0", f"b == {tops['b']}", "a + b == 2"])
    return load_text(json.dumps(made))
