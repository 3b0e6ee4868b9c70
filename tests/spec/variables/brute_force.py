"""A second reading of `variables` specs: state by state, with Python's own operators on Fractions."""

import itertools
import math
import re
from collections import defaultdict
from fractions import Fraction


def rational(function):
    return lambda *arguments: Fraction(function(*arguments))


FUNCTIONS = {
    "F": Fraction,
    "floor": rational(math.floor),
    "ceil": rational(math.ceil),
    "clamp": lambda x, low, high: min(max(x, low), high),
    "bernoulli": lambda p: {0: 1 - p, 1: p},
    "binomial": lambda n, p: {k: math.comb(int(n), k) * p**k * (1 - p) ** (n - k) for k in range(int(n) + 1)},
    "uniform": lambda low, high: dict.fromkeys(range(int(low), int(high) + 1), 1 / (high - low + 1)),
}


def value(text, names):
    return eval(re.sub(r"\b\d+(\.\d+)?", r"F('\g<0>')", str(text)), {**FUNCTIONS, **names})


def combinations(ranges, names):
    ends = [[int(value(end, names)) for end in text.split("..")] for text in ranges.values()]
    for values in itertools.product(*(range(low, high + 1) for low, high in ends)):
        yield dict(zip(ranges, map(Fraction, values), strict=True))


def named(assignment):
    return ",".join(f"{name}={number}" for name, number in assignment.items())


def outcomes(block, state, chosen):
    """(probability, next assignment, reward) for each joint draw."""
    names = {**state, **chosen}
    draws = {
        name: [(value(k, names), value(p, names)) for k, p in draw.items()]
        if isinstance(draw, dict)
        else [(Fraction(k), p) for k, p in value(draw, names).items()]
        for name, draw in block.get("random", {}).items()
    }
    for drawn in itertools.product(*draws.values()):
        if chance := math.prod((p for _, p in drawn), start=Fraction(1)):
            local = {**names, **{name: number for name, (number, _) in zip(draws, drawn, strict=True)}}
            for name, text in block.get("let", {}).items():
                local[name] = value(text, local)
            changes = {name: Fraction(value(text, local)) for name, text in block.get("next", {}).items()}
            yield chance, {**state, **changes}, Fraction(value(block.get("reward", 0), local))


class Invalid(Exception):
    pass


def table(spec):
    """{state: {action: {(next, reward): probability}}}. Raises `Invalid` or `ZeroDivisionError` if it is wrong."""
    box = list(combinations(spec["variables"], {}))
    states = [state for state in box if value(spec.get("where", 1), state)]
    result = {named(state): {} for state in states}
    for state in states:
        if value(spec.get("terminal", 0), state):
            continue
        for action, block in spec["actions"].items():
            for chosen in combinations(block.get("choose", {}), state):
                if not value(block.get("when", 1), {**state, **chosen}):
                    continue
                paths = list(outcomes(block, state, chosen))
                for stage in spec.get("then", []):
                    if any(after not in box for _, after, _ in paths):
                        raise Invalid
                    paths = [(p * q, end, r + s) for p, at, r in paths for q, end, s in outcomes(stage, at, {})]
                joint = defaultdict(Fraction)
                for chance, after, reward in paths:
                    if after not in states:
                        raise Invalid
                    joint[named(after), reward] += chance
                result[named(state)][f"{action}({named(chosen)})" if chosen else action] = dict(joint)
        if not result[named(state)]:
            raise Invalid
    if not states:
        raise Invalid
    return result


def table_of(model):
    """The same, from a model."""
    (first, target, probability), reward = model.dynamics.flat.all_outcomes
    result = {name: {} for name in model.states}
    for row, state in enumerate(model.rows.row_state):
        joint = defaultdict(int)
        for at in range(first[row], first[row + 1]):
            joint[model.states[target[at]], reward[at]] += probability[at]
        result[model.states[state]][model.action_name(row)] = dict(joint)
    return result
