"""Works a block out into a small model over just the variables that it uses."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial, reduce
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from mdpcli.diagnostics import Diagnostic, PrecisionError, SpecError
from mdpcli.lang.arithmetic import UNIT, ZERO
from mdpcli.lang.evaluator import ALL, Notes
from mdpcli.lang.expressions import ExpressionError
from mdpcli.lang.program import Block, Space
from mdpcli.linalg.arrays import EPSILON, Indices, Mask, Numbers, indices, offsets
from mdpcli.linalg.matrix import Sparse, stacked
from mdpcli.model import Outcomes, Pairs, SparseDynamics
from mdpcli.model.dynamics.flatten import MAX_EXACT_TRANSITIONS, spread_sample
from mdpcli.model.outcomes import joined, never_zero
from mdpcli.runtime.progress import report
from mdpcli.spec import limits
from mdpcli.spec.variables import draws
from mdpcli.spec.variables.cases import PIECE, Cases, Piece, action_name, check_size
from mdpcli.spec.variables.tails import Cut, examine, folded

SAMPLE = 256
LONG = 1_000_000  # Cases times values of a variable, from which it costs too much to follow each tail to the end.


class TabulationOptions(NamedTuple):
    """`tails` says how far they are followed: to where they are far out, until they may stray, or until none does."""

    notes: Notes
    exact: bool = False
    tails: Literal["near", "long", "whole"] = "whole"

    @property
    def limit(self) -> int:
        return MAX_EXACT_TRANSITIONS if self.exact else limits.BLOCK_OUTCOMES


class Table(NamedTuple):
    """The states of `rows`, and its targets, are the combinations of the variables on `axes`."""

    axes: tuple[int, ...]
    rows: SparseDynamics
    actions: list[str]
    strays: bool
    pieces: Callable[[Indices], Iterator[tuple[Piece, Cut]]]


class Tabulation:
    """Of the combinations that occur among the `live` cells. Raises `too-large` at once, if a sample shows it.

    A far value of a tail that leads out of the box `inside` is folded, like one that leaves a range.
    """

    def __init__(
        self,
        block: Block,
        space: Space,
        live: Mask,
        options: TabulationOptions,
        whence: Callable[[tuple[int, ...], int], str] = lambda axes, combination: "",
        inside: Mask | None = None,
    ) -> None:
        check_size(block, len(block.random), "draws", limits.AXES)
        shape = (space.everywhere if inside is None else inside).shape
        names = block.names() | {name for axis, name in enumerate(space.domains) if shape[axis] > 1}
        self.block, self.options, self.axes = block, options, space.axes(names)
        self.inside = None if inside is None else space.count(self.axes, inside).ravel() > 0
        domains = {name: domain for name, domain in space.domains.items() if name in names}
        self._cases = partial(Cases, block, domains, options.notes, partial(whence, self.axes))
        self._counts, self._cuts = space.count(self.axes, live), dict[str, int]()
        self._longest, self._may_stray = max((len(domains[name].values) for name in block.next), default=0), False

        tried = spread_sample(self._counts.size, int(SAMPLE / max(live.mean(), 0.01)))
        self._sample, self._scale = tried[self._counts.flat[tried] > 0], self._counts.size / len(tried)
        self.most_transitions = 0.0
        with suppress(ExpressionError):  # Faults wait, so as to show the first.
            for cases, width in self._allowed(self._sample, self._scale):
                self.most_transitions += self._cells(cases).sum() * width
            if self._scale > 8 and any(map(draws.is_endless, block.random.values())):
                self.most_transitions = self.transitions()

    def transitions(self) -> float:
        """About how many there are in all the live cells."""
        with suppress(ExpressionError):
            pieces = self.pieces(self._sample, self._scale)
            return float(np.sum([self._cells(piece.cases) @ piece.moves().lengths for piece, _ in pieces]))
        return 0

    def _cells(self, sampled: Cases) -> Numbers:
        return self._counts.flat[sampled.combination] * self._scale

    @np.errstate(all="ignore")
    def table(self) -> Table:
        """Raises `ExpressionError` or `too-large`."""
        none, combinations = ZERO.real(self.options.exact)[:0], np.flatnonzero(self._counts)
        nothing = Outcomes(Sparse(indices([0]), indices([]), none), none)
        parts, moves, rewards, sizes = [], [nothing.moves], [none], [none]
        rounding, is_sure, strays = 0.0, True, False
        for piece, cut in self.pieces(combinations):
            report(f"Building {self.block.name}", piece.cases.combination[0] / self._counts.size)
            parts.append(piece.cases)
            moves.append(piece.moves())
            rewards.append(piece.mean_reward())
            sizes.append(piece.reward_size() + cut.error / piece.rounding if cut.error.any() else piece.reward_size())
            rounding, is_sure = max(rounding, piece.rounding + cut.rounding), is_sure and piece.pays_its_mean
            strays = strays or bool(cut.error.any())

        @np.errstate(all="ignore")
        def joint() -> Outcomes:
            return joined([nothing, *(piece.outcomes() for piece, _ in self.pieces(combinations))])

        combination = np.concatenate([np.zeros(0, int), *(cases.combination for cases in parts)])
        row_action, actions = _actions(self.block, parts, len(combination))
        pairs = Pairs(offsets(np.bincount(combination, minlength=self._counts.size)), row_action)
        amounts = np.concatenate(rewards), np.concatenate(sizes)
        rows = SparseDynamics(pairs, stacked(moves), *amounts, rounding, None if is_sure else joint)
        return Table(self.axes, rows, actions, strays, self.pieces)

    def stays_inside(self) -> Mask:
        """The combinations of a stage from which no value that is near leaves a range."""
        is_safe = np.ones(self._counts.size, bool)
        for cases, width in self._allowed(np.arange(self._counts.size), 1):
            for part in _split(cases, PIECE / width):
                piece = _drawn(part, part.widths(), exact=False)
                leaves = piece.full(self._outside(piece) & (piece.probability > 0))
                is_safe[part.combination] = ~leaves.reshape(len(part), -1).any(axis=1)
        return is_safe

    def _allowed(self, combinations: Indices, scale: float) -> Iterator[tuple[Cases, float]]:
        """The cases in order, with their outcomes each. There are `scale` times as many in all."""
        outcomes, help = 0.0, "move draws that are independent of each other to stages of their own, under `then`"
        for part in _split(self._cases(combinations), PIECE):
            for cases in part.with_choices(scale * len(combinations) / len(part)):
                width = prod(cases.widths().values())
                outcomes += width * len(cases) * scale
                check_size(self.block, outcomes, "outcomes", self.options.limit, help * (len(self.block.random) > 1))
                yield cases, width

    def pieces(self, combinations: Indices, scale: float = 1) -> Iterator[tuple[Piece, Cut]]:
        """In order, each with its tails followed far enough. How far that was is kept for the next."""
        waiting = [cases for cases, _ in self._allowed(combinations, scale)][::-1]
        count = scale * sum(map(len, waiting))
        self._may_stray |= self.options.tails == "long" and count * self._longest > LONG
        while waiting:
            cases = waiting.pop()
            near = cases.widths()
            widths = {name: max(int(width), self._cuts.get(name, 0)) for name, width in near.items()}
            if len(cases) > max(2 * PIECE // prod(widths.values()), 1):
                waiting += _split(cases, PIECE // prod(widths.values()))[::-1]
                continue
            piece = self._evaluated(cases, widths, exact=False)
            cut = examine(piece, self._may_stray) if piece.tails and self.options.tails != "near" else Cut([])
            if cut.too_early:
                self._follow(cut.too_early, widths, min(8 * prod(near.values()) + 250_000, self.options.limit / count))
                waiting.append(cases)
                continue
            if not cut.is_exact:
                self.options.notes.irrational = self.options.notes.irrational or "an infinite tail"
            yield self._in_fractions(piece, widths, cut) if self.options.exact else piece, cut

    def _follow(self, names: list[str], widths: Mapping[str, int], most_outcomes: float) -> None:
        """Cut these draws further out. Most settle once they have crossed the range of a variable."""
        if prod(widths.values()) <= most_outcomes:
            leap = 0 if self._may_stray else self._longest
            self._cuts |= {name: max(widths[name] * 5 // 4, min(widths[name] * 4, leap)) + 2 for name in names}
        elif self.options.tails == "long" and not self._may_stray:
            self._cuts, self._may_stray = {}, True
        else:
            name, block = names[0], self.block
            message = f"the draw {name} of {block.name} has no last value, and was followed up to {widths[name] - 1:,}"
            message += " without finding a bound on what the rest can do"
            raise SpecError(Diagnostic("too-large", message, block.random[name].span, _cap(name)))

    def _in_fractions(self, piece: Piece, widths: Mapping[str, int], cut: Cut) -> Piece:
        block = self.block
        check_size(block, max(widths.values(), default=0), "values of one draw", limits.EXACT_DRAW_VALUES)
        is_rounded = not all(tail.is_rational for tail in piece.tails.values())
        if not cut.is_exact and (not is_rounded or cut.rounding > 2 * piece.rounding):
            message = f"this needs exact fractions, in which the infinite tail of {block.name} cannot be added up"
            help = _cap(next(iter(piece.tails)))
            raise PrecisionError(Diagnostic("precision-not-reached", message, block.span, help))
        if is_rounded and (cut.shift or not cut.is_exact):
            # Its probabilities are rounded by definition. What is left twice as far out is well below their noise.
            return self._evaluated(piece.cases, {**widths, **{name: 2 * widths[name] for name in piece.tails}}, True)
        piece = self._evaluated(piece.cases, widths, exact=True)
        if cut.shift is None:
            return piece
        reward = piece.full(piece.reward).copy()
        reward[cut.at] += cut.shift(piece)
        return piece._replace(reward=reward)

    def _evaluated(self, cases: Cases, widths: Mapping[str, int], exact: bool) -> Piece:
        piece = _drawn(cases, widths, exact)
        if piece.tails:
            if self.inside is None:
                with suppress(ExpressionError):
                    return _with_results(piece)
            piece = piece._replace(probability=folded(piece, self._outside(piece)))
        try:
            return _with_results(piece)
        except ExpressionError as error:
            help = next(map(_cap, self._cuts), None)
            raise ExpressionError(*(p._replace(help=p.help or help) for p in error.diagnostics)) from None

    def _outside(self, piece: Piece) -> Mask:
        masks: list[Mask] = []
        target = _with_results(piece, masks).target
        return reduce(np.logical_or, masks, ~ALL if self.inside is None else ~self.inside[target])


def _cap(draw: str) -> str:
    return f"every value of {draw} counts, however rare; to leave the far ones out, use min({draw}, N) in its place"


def _split(cases: Cases, size: float) -> list[Cases]:
    step = max(int(size), 1)
    return [cases[first : first + step] for first in range(0, len(cases), step)]


def _drawn(cases: Cases, widths: Mapping[str, float], exact: bool) -> Piece:
    """With only its draws."""
    depth = 1 + max(len(widths), 1)
    drawn, tails, chances, rounding = {}, {}, [UNIT.real(exact).reshape((1,) * depth)], 2 * EPSILON
    for axis, (name, draw) in enumerate(cases.block.random.items(), start=1):
        on_own_axis = partial(np.expand_dims, axis=[other for other in range(1, depth) if other != axis])
        values, probability, error, tail = draws.tabulate(draw, cases.scope(), int(widths[name]), exact)
        drawn[name] = values.rearranged(on_own_axis)
        chances.append(on_own_axis(probability))
        rounding += error + EPSILON
        if tail:
            ratio, excess = tail.ratio.rearranged(on_own_axis), on_own_axis(tail.excess)
            tails[name] = tail._replace(is_far=on_own_axis(tail.is_far), ratio=ratio, excess=excess)
    live = reduce(np.logical_and, [chance > 0 for chance in chances if not (chance > 0).all()], ALL)
    probability = np.where(live, never_zero(reduce(np.multiply, chances)), ZERO.real(exact))
    return Piece(cases, drawn, tails, probability, rounding + prod(probability.shape[1:]) * EPSILON)


def _with_results(piece: Piece, outside: list[Mask] | None = None) -> Piece:
    cases, block, column = piece.cases, piece.cases.block, (-1,) + (1,) * (len(piece.shape) - 1)
    live = ALL if (possible := piece.probability > 0).all() else possible
    scope = cases.scope(piece.drawn)._replace(live=live, outside=outside)
    problems: list[Diagnostic] = []
    reward, target = ZERO, np.zeros(1, int)
    for name, position in cases.positions(cases.combination).items():
        domain, position = cases.domains[name], position.reshape(column)
        try:
            position = domain.position(scope.evaluate(block.next[name]), name) if name in block.next else position
        except ExpressionError as error:
            problems += error.diagnostics
        target = target * len(domain.values) + position
    try:
        reward = scope.evaluate(block.reward).finite() if block.reward else ZERO
    except ExpressionError as error:
        problems += error.diagnostics
    if problems:
        raise ExpressionError(*problems)
    return piece._replace(target=target, reward=reward.real(exact=piece.probability.dtype == object))


def _actions(block: Block, parts: list[Cases], row_count: int) -> tuple[Indices, list[str]]:
    """Each row's action, among those that are available somewhere."""
    if not block.choose or not parts:
        return indices(np.zeros(row_count)), [] if block.choose else [block.name]
    columns = [np.concatenate([cases.chosen[name] for cases in parts]) for name in block.choose]
    lows = [int(column.min()) for column in columns]
    spans = [int(column.max()) - low + 1 for column, low in zip(columns, lows, strict=True)]
    check_size(block, prod(spans), "choices", limits.CHOICES)
    codes = np.ravel_multi_index([column - low for column, low in zip(columns, lows, strict=True)], spans)
    is_used = np.bincount(codes) > 0
    used = np.column_stack(np.unravel_index(np.flatnonzero(is_used), spans)) + lows
    names = [action_name(block, dict(zip(block.choose, chosen, strict=True))) for chosen in used.tolist()]
    return offsets(is_used)[codes], names
