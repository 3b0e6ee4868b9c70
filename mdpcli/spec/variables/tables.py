"""Works a block out into a small model over just the variables that it uses."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from mdpcli.diagnostics import Diagnostic
from mdpcli.linalg.arrays import EPSILON, TINY, Indices, Mask, Numbers, indices, offsets
from mdpcli.linalg.matrix import Sparse, stacked
from mdpcli.model import Outcomes, Pairs, SparseDynamics
from mdpcli.model.outcomes import joined, never_zero
from mdpcli.model.variables import embed, project
from mdpcli.runtime.progress import report
from mdpcli.spec import limits
from mdpcli.spec.variables import draws
from mdpcli.spec.variables.arithmetic import UNIT, ZERO
from mdpcli.spec.variables.blocks import Block
from mdpcli.spec.variables.cases import Cases, action_name, pieces, too_large
from mdpcli.spec.variables.evaluation import ALL, Fault
from mdpcli.spec.variables.space import Space
from mdpcli.spec.variables.values import Value, rearranged, written


class Table(NamedTuple):
    """The states of `rows`, and its targets, are the combinations of the variables on `axes`."""

    axes: tuple[int, ...]
    rows: SparseDynamics
    actions: list[str]


class _Evaluated(NamedTuple):
    """An axis for the cases and one for each draw; each array is as flat as it can be."""

    shape: tuple[int, ...]
    target: Indices
    probability: Numbers
    reward: Numbers
    rounding: float
    drawn: dict[str, Value]

    def outcomes(self, paid: bool) -> tuple[Sparse, Any]:
        """The moves and, if `paid`, their rewards."""

        def spread(array: Numbers) -> Numbers:
            return np.broadcast_to(array, self.shape).ravel()

        first = indices(np.arange(self.shape[0] + 1) * prod(self.shape[1:]))
        moves = Sparse(first, spread(indices(self.target)), spread(self.probability))
        reward = spread(self.reward) if paid else None
        if not (possible := moves.probability > 0).all():
            moves, reward = moves.at(offsets(possible)[first], possible), None if reward is None else reward[possible]
        return moves.merged(reward) if len(moves.target) > self.shape[0] else (moves, reward)

    @property
    def pays_its_mean(self) -> bool:
        return prod(self.reward.shape[1:]) == 1

    @property
    def mean_reward(self) -> Numbers:
        return self._weighted(self.reward, self.probability)

    @property
    def reward_size(self) -> Numbers:
        """A probability that was too small for a double is off by up to `TINY`, which the size has to cover."""
        weights = self.probability
        if weights.dtype != object and weights.min(initial=1, where=weights > 0) < TINY / EPSILON:
            weights = weights + (weights > 0) * (TINY / EPSILON)
        return self._weighted(np.abs(self.reward), weights)

    def _weighted(self, values: Numbers, weights: Numbers) -> Numbers:
        if not self.pays_its_mean:
            values = (values * weights).sum(axis=tuple(range(1, len(self.shape))))
        return np.broadcast_to(values.ravel(), self.shape[0])


def tabulate(block: Block, space: Space, live: Mask, whence: Callable[[int], str], exact: bool) -> Table:
    """Rows for the combinations that occur among the `live` cells. Raises `Fault` or `too-large`."""
    axes = space.axes(block.words)
    occurs = space.count(axes, live) > 0
    parts = pieces(Cases(block, space, whence, np.flatnonzero(occurs)), exact)
    no_numbers = ZERO.real(exact)[:0]
    nothing = Outcomes(Sparse(indices([0]), indices([]), no_numbers), no_numbers)

    def evaluated() -> Iterator[_Evaluated]:
        for done, cases in enumerate(parts):
            report(f"Building {block.name}", done / len(parts))
            yield _evaluate(cases, exact)

    moves, rewards, sizes, rounding, pays_its_mean = [nothing.moves], [no_numbers], [no_numbers], 0.0, True
    for piece in evaluated():
        moves.append(piece.outcomes(paid=False)[0])
        rewards.append(piece.mean_reward)
        sizes.append(piece.reward_size)
        rounding, pays_its_mean = max(rounding, piece.rounding), pays_its_mean and piece.pays_its_mean
    combination = np.concatenate([np.zeros(0, int), *(cases.combination for cases in parts)])
    first_row = offsets(np.bincount(combination, minlength=len(occurs)))
    row_action, actions = _actions(block, parts, len(combination))

    def joint() -> Outcomes:
        return joined([nothing, *(Outcomes(*piece.outcomes(paid=True)) for piece in evaluated())])

    amounts = np.concatenate(rewards), np.concatenate(sizes)
    rows = SparseDynamics(
        Pairs(first_row, row_action), stacked(moves), *amounts, rounding, None if pays_its_mean else joint
    )
    return Table(axes, rows, actions)


def find_draw(block: Block, space: Space, cell: int, goal: Mask) -> tuple[list[str], int] | None:
    """The first draws, such as `d=3`, with which a block leads from a cell into `goal`, and the cell reached."""
    axes = space.axes(block.words)
    combination = project(space.shape, axes, np.array([cell]))
    for cases in pieces(Cases(block, space, lambda _: "", combination), exact=False):
        piece = _evaluate(cases, exact=False)
        cells = cell - embed(space.shape, axes, combination) + embed(space.shape, axes, piece.target)
        cells, is_possible = (np.broadcast_to(part, piece.shape) for part in (cells, piece.probability > 0))
        if len(hits := np.argwhere(goal.ravel()[cells] & is_possible)):
            case = tuple(hits[0])
            return [f"{name}={written(value, case)}" for name, value in piece.drawn.items()], int(cells[case])
    return None


@np.errstate(all="ignore")
def _evaluate(cases: Cases, exact: bool) -> _Evaluated:
    block, depth = cases.block, 1 + len(cases.block.random)
    drawn, chances, rounding = {}, [UNIT.real(exact).reshape((1,) * depth)], 2 * EPSILON
    for axis, (name, draw) in enumerate(block.random.items(), start=1):

        def on_own_axis(table: Numbers, axis: int = axis) -> Numbers:
            return np.expand_dims(table, [other for other in range(1, depth) if other != axis])

        values, probability, error = draws.tabulate(draw, cases.scope(), exact)
        drawn[name] = rearranged(values, on_own_axis)
        chances.append(on_own_axis(probability))
        rounding += error + EPSILON
    live = reduce(np.logical_and, [chance > 0 for chance in chances if not (chance > 0).all()], ALL)
    probability = np.where(live, never_zero(reduce(np.multiply, chances)), ZERO.real(exact))
    scope = cases.scope(drawn, depth)._replace(live=live)
    for name, formula in block.let.items():
        scope = scope._replace(values={**scope.values, name: scope.evaluate(formula).value()})

    problems: list[Diagnostic] = []
    reward, target = ZERO, np.zeros((1,) * depth, int)
    for name, position in cases.positions().items():
        domain, position = cases.space.domains[name], position.reshape((-1,) + (1,) * (depth - 1))
        try:
            position = scope.evaluate(block.next[name]).position(name, domain) if name in block.next else position
        except Fault as fault:
            problems += fault.diagnostics
        target = target * len(domain) + position
    try:
        reward = scope.evaluate(block.reward).finite() if block.reward else ZERO
    except Fault as fault:
        problems += fault.diagnostics
    if problems:
        raise Fault(*problems)
    shape = (len(cases), *probability.shape[1:])
    return _Evaluated(shape, target, probability, reward.real(exact), rounding + prod(shape[1:]) * EPSILON, drawn)


def _actions(block: Block, parts: list[Cases], row_count: int) -> tuple[Indices, list[str]]:
    """Each row's action, among those that are available somewhere."""
    if not block.choose or not parts:
        return indices(np.zeros(row_count)), [] if block.choose else [block.name]
    columns = [np.concatenate([cases.chosen[name] for cases in parts]) for name in block.choose]
    lows = [int(column.min()) for column in columns]
    spans = [int(column.max()) - low + 1 for column, low in zip(columns, lows, strict=True)]
    if prod(spans) > limits.CHOICES:
        raise too_large(block, prod(spans), "choices", limits.CHOICES)
    codes = np.ravel_multi_index([column - low for column, low in zip(columns, lows, strict=True)], spans)
    is_used = np.bincount(codes) > 0
    used = np.column_stack(np.unravel_index(np.flatnonzero(is_used), spans)) + lows
    names = [action_name(block, dict(zip(block.choose, chosen, strict=True))) for chosen in used.tolist()]
    return offsets(is_used)[codes], names
