"""Evaluates a block's draws: for each case, the values that can come up and their probabilities."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np

from mdpcli.diagnostics import Diagnostic
from mdpcli.formats.sums import EXACT_SUM, ROUNDED_SUM, miss, sum_problem
from mdpcli.linalg.arrays import EPSILON, Numbers
from mdpcli.spec.variables.arithmetic import Number
from mdpcli.spec.variables.blocks import ListedDraw, NamedDraw
from mdpcli.spec.variables.distributions import FAMILIES, signature
from mdpcli.spec.variables.evaluation import Fault, Scope
from mdpcli.spec.variables.values import Value, element


class Drawn(NamedTuple):
    """A row for each case, or one for all, and a column for each value."""

    values: Value
    probability: Numbers
    rounding: float


def width(draw: NamedDraw | ListedDraw, scope: Scope) -> float:
    """The number of columns that `tabulate` would give."""
    if isinstance(draw, ListedDraw):
        return len(draw.values)
    return float(FAMILIES[draw.family].width(*_arguments(draw, scope)))


def tabulate(draw: NamedDraw | ListedDraw, scope: Scope, exact: bool) -> Drawn:
    """The scope's cases stand in one column."""
    if isinstance(draw, ListedDraw):
        return _listed(draw, scope, exact)
    if draw.family == "poisson":
        scope.words.reading.calculator.irrational = draw.family
    probability, rounding, lowest = FAMILIES[draw.family].table(*_arguments(draw, scope), exact)
    return Drawn(lowest + Number.plain(np.arange(probability.shape[1])[None]), probability, rounding)


def _arguments(draw: NamedDraw, scope: Scope) -> list[Number]:
    family = FAMILIES[draw.family]
    evaluations = [scope.evaluate(argument) for argument in draw.arguments]
    numbers = [evaluation.finite().rearranged(np.atleast_2d) for evaluation in evaluations]
    for position, code, wording, holds in family.requirements:
        help = f"in {signature(draw.family)}, {family.parameters[position]} must be {wording}"
        evaluations[position].require(holds(*numbers), code, f"is {{}}, not {wording}", numbers[position], help)
    return numbers


def _listed(draw: ListedDraw, scope: Scope, exact: bool) -> Drawn:
    chances = []
    for evaluation in map(scope.evaluate, draw.chances):
        chance = evaluation.finite()
        is_valid = (chance.top >= 0) & (chance.doubles() <= 1 + EXACT_SUM)
        evaluation.require(is_valid, "probability-range", "is {}, not from 0 to 1", chance)
        chances.append(chance)
    total = reduce(Number.__add__, chances)
    _check_sum(draw, scope, chances, total)
    probability = Number.side_by_side([chance / total for chance in chances]).real(exact)

    pairs = zip(draw.values, chances, strict=True)
    values = [scope._replace(live=chance.top > 0).evaluate(value).value() for value, chance in pairs]
    numbers = [value for value in values if isinstance(value, Number)]
    names = [np.atleast_2d(value) for value in values if not isinstance(value, Number)]
    if numbers and names:
        help = f"{names[0].flat[0]} is no param or variable, so it is read as a name"
        raise Fault(Diagnostic("wrong-type", f"{draw.what} mixes names and numbers", draw.node.span, help))
    columns = Number.side_by_side(numbers) if numbers else np.hstack(np.broadcast_arrays(*names))
    return Drawn(columns, probability, (2 if total.is_exact else len(chances) + 2) * EPSILON)


def _check_sum(draw: ListedDraw, scope: Scope, chances: list[Number], total: Number) -> None:
    misses = miss(total.doubles())
    if case := scope.first(misses > ROUNDED_SUM) or scope.first(misses > EXACT_SUM):
        shares = [element(chance.doubles(), case).item() for chance in chances]
        problem = sum_problem(f"the probabilities of {draw.what}", shares, draw.node.span)
        problem = problem._replace(message=problem.message + (scope.witness(case) if misses.size > 1 else ""))
        if problem.severity == "error":
            raise Fault(problem)
        scope.words.reading.add(problem)
