"""Models for the solver tests."""

import random
from fractions import Fraction

import numpy as np

from mdpcli.linalg.arrays import indices, offsets
from mdpcli.linalg.matrix import Sparse
from mdpcli.model import Criterion, Numbered, Objective, Origin, Outcomes, Pairs, Quantities, SparseDynamics, assemble

REWARDS = [
    [0, 0, 1, -1, 2, -2],
    [0, -1, -1, -3],
    [0, 0, 0, 1],
    [0, 0, 0, 0, 1, -1],
    [Fraction(1, 10), Fraction(2, 10), Fraction(-3, 10), 0, Fraction(-1, 10)],
    [-1, -2, -5, 1, Fraction(1, 3)],
    [10**9, -(10**9), Fraction(1, 10**6), 0, -1],
]


def random_table(seed, most_states=4):
    """Few rewards and few successors, so that ties, free loops and balanced cycles are common."""
    rng = random.Random(seed)
    size, rewards = rng.randint(1, most_states), rng.choice(REWARDS)
    total = size + (rng.random() < 0.7)

    def action():
        targets = rng.sample(range(total), min(total, rng.choice([1, 1, 2, 3])))
        weights = [rng.choice([1, 1, 1, 2, 9]) for _ in targets]
        return Fraction(rng.choice(rewards)), {
            t: Fraction(w, sum(weights)) for t, w in zip(targets, weights, strict=True)
        }

    return [[action() for _ in range(rng.randint(1, 3))] if state < size else [] for state in range(total)]


def delicate_table(seed):
    """Actions that nearly tie, in states that are seldom left: small gaps that add up to large losses."""
    rng = random.Random(seed)
    size, rare = rng.randint(1, 3), Fraction(1, 10 ** rng.choice([2, 5, 7, 9]))
    total, level = size + (rng.random() < 0.6), rng.choice([0, 1, -1, 1000, -(10**6)])

    def state(own):
        moves = [{own: 1 - rare}, {own: 1 - rare}, {rng.randrange(total): Fraction(1, 2)}]
        for row in moves:
            other = rng.randrange(total)
            row[other] = row.get(other, 0) + 1 - sum(row.values())
        pay = level * rng.choice([0, 1, 1])
        gaps = [0, 0, 0, Fraction(1, 10**12), Fraction(1, 10**8), Fraction(1, 10**4), 3]
        return [(Fraction(pay) - rng.choice(gaps), rng.choice(moves)) for _ in range(rng.randint(1, 3))]

    return [state(own) if own < size else [] for own in range(total)]


def model_of(table, gamma=1, horizon=None):
    """A gamma of None asks for the average reward."""
    actions = [action for state in table for action in state]
    pairs = Pairs(offsets(list(map(len, table))), indices([at for state in table for at in range(len(state))]))

    def quantities(number, kind):
        moves = Sparse(
            offsets([len(moves) for _, moves in actions]),
            indices([t for _, moves in actions for t in moves]),
            np.array([number(p) for _, moves in actions for p in moves.values()], kind),
        )
        paid = np.array([number(reward) for reward, moves in actions for _ in moves], kind)
        return Quantities(SparseDynamics.from_outcomes(pairs, lambda: Outcomes(moves, paid)))

    objective = Objective(Criterion(average=True) if gamma is None else Criterion(Fraction(gamma), horizon))
    names = Numbered(len(table)), Numbered(max(map(len, table)))
    return assemble(*names, quantities(float, float), lambda: quantities(Fraction, object), objective, Origin())


def choices(policy):
    return [None if action < 0 else action for action in policy.actions.tolist()]
