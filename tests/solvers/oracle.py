"""Slow, obvious answers in Fractions, by trying every policy. Shares no code with the solvers.

A table is a list of states, each a list of actions, each a pair of a reward and {next state: probability}.
"""

from fractions import Fraction
from itertools import product
from math import inf

UNDEFINED = "undefined"


def solve_linear(matrix, given):
    rows = [[*map(Fraction, row), Fraction(value)] for row, value in zip(matrix, given, strict=True)]
    for i in range(len(rows)):
        pivot = next(k for k in range(i, len(rows)) if rows[k][i])
        rows[i], rows[pivot] = rows[pivot], rows[i]
        rows[i] = [x / rows[i][i] for x in rows[i]]
        rows = [
            row if k == i else [x - row[i] * y for x, y in zip(row, rows[i], strict=True)] for k, row in enumerate(rows)
        ]
    return [row[-1] for row in rows]


def policies(table):
    return product(*(range(len(actions)) or [None] for actions in table))


def chain_of(table, policy):
    return [(0, {s: 1}) if action is None else table[s][action] for s, action in enumerate(policy)]


def discounted_values(chain, gamma, fixed=()):
    """`fixed` gives the values of some states."""
    fixed, states = dict(fixed), range(len(chain))
    matrix = [[(s == t) - (0 if s in fixed else gamma * chain[s][1].get(t, 0)) for t in states] for s in states]
    return solve_linear(matrix, [fixed.get(s, chain[s][0]) for s in states])


def reach(chain, state):
    seen = {state}
    for _ in chain:
        seen |= {t for s in seen for t in chain[s][1]}
    return frozenset(seen)


def closed_classes(chain):
    return {reach(chain, s) for s in range(len(chain)) if all(s in reach(chain, t) for t in reach(chain, s))}


def long_run_mean(chain, amounts):
    fixed = {}
    for members in map(sorted, closed_classes(chain)):
        balance = [[chain[s][1].get(t, 0) - (s == t) for s in members] for t in members[1:]]
        shares = solve_linear([[1] * len(members), *balance], [1] + [0] * len(balance))
        fixed |= dict.fromkeys(members, sum(share * amounts[s] for s, share in zip(members, shares, strict=True)))
    return discounted_values([(0, moves) for _, moves in chain], 1, fixed)


def gain_and_bias(chain):
    gain = long_run_mean(chain, [reward for reward, _ in chain])
    centred = [(reward - g, moves) for (reward, moves), g in zip(chain, gain, strict=True)]
    values = discounted_values(centred, 1, {min(members): 0 for members in closed_classes(chain)})
    return gain, [h - mean for h, mean in zip(values, long_run_mean(chain, values), strict=True)]


def total_values(chain):
    """For each state its total, and for those without one the most that their sums might be said to come to."""
    gain, bias = gain_and_bias(chain)
    values, hopes, classes = [], [], closed_classes(chain)
    for state in range(len(chain)):
        ends = [members for members in classes if members <= reach(chain, state)]
        up, down = any(gain[min(end)] > 0 for end in ends), any(gain[min(end)] < 0 for end in ends)
        swings = [end for end in ends if gain[min(end)] == 0 and any(chain[s][0] for s in end)]
        values.append(UNDEFINED if (up and down) or swings else inf if up else -inf if down else bias[state])
        home = [bias[state] - min(bias[s] for s in end) for end in swings if state in end]
        hopes.append(inf if up else max(home, default=-inf))
    return values, hopes


def policy_values(table, policy, gamma):
    """A gamma of None asks for the gain."""
    chain = chain_of(table, policy)
    if gamma is None:
        return gain_and_bias(chain)[0]
    return total_values(chain)[0] if gamma == 1 else discounted_values(chain, gamma)


def best_values(table, gamma):
    if gamma != 1:
        return list(map(max, zip(*(policy_values(table, policy, gamma) for policy in policies(table)), strict=True)))
    values, hopes = zip(*(total_values(chain_of(table, policy)) for policy in policies(table)), strict=True)
    best = [max((x for x in column if x != UNDEFINED), default=-inf) for column in zip(*values, strict=True)]
    return UNDEFINED if any(hope > value for each in hopes for hope, value in zip(each, best, strict=True)) else best


def horizon_values(table, gamma, steps, schedule=None):
    """The best values, or those of a policy for each step, from the tree of all histories."""

    def value(state, step):
        if step == steps or not table[state]:
            return Fraction(0)
        actions = table[state] if schedule is None else [table[state][schedule[step][state]]]
        return max(r + gamma * sum(p * value(t, step + 1) for t, p in moves.items()) for r, moves in actions)

    return [value(state, 0) for state in range(len(table))]
