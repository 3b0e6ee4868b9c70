"""A block's cases, each a combination of the variables that it uses with an allowed choice, and their outcomes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import NamedTuple, Self

import numpy as np

from mdpcli.diagnostics import Diagnostic, SpecError
from mdpcli.lang.arithmetic import Number
from mdpcli.lang.evaluator import Case, Evaluation, Notes, Scope, written
from mdpcli.lang.program import Block, Bounds, Domain
from mdpcli.linalg.arrays import EPSILON, TINY, Indices, Mask, Numbers, indices, offsets
from mdpcli.linalg.matrix import Sparse
from mdpcli.model import Outcomes
from mdpcli.spec import limits
from mdpcli.spec.variables import draws
from mdpcli.spec.variables.drawn import Tail

PIECE = 250_000  # Outcomes evaluated at a time: enough to hide the interpreter, few enough to stay in the cache.


@dataclass(frozen=True, eq=False)
class Cases:
    block: Block
    domains: Mapping[str, Domain]  # Of the variables that are combined.
    notes: Notes
    whence: Callable[[int], str]  # Words how play comes to a combination.
    combination: Indices
    chosen: dict[str, Indices] = field(default_factory=dict)  # A value of a range, or a position in a list.

    def __len__(self) -> int:
        return len(self.combination)

    def __getitem__(self, which: Indices | Mask | slice) -> Self:
        chosen = {name: values[which] for name, values in self.chosen.items()}
        return replace(self, combination=self.combination[which], chosen=chosen)

    def positions(self, combinations: Indices) -> dict[str, Indices]:
        """Of the value of each variable."""
        shape = [len(domain.values) for domain in self.domains.values()]
        return dict(zip(self.domains, np.unravel_index(combinations, shape) if shape else (), strict=True))

    def scope(self, drawn: Mapping[str, Number] = {}) -> Scope:
        """The cases run along the first axis, and each draw along another. Without draws they are a column."""
        column = (-1,) + (1,) * max(len(drawn), 1)
        values = {
            name: self.domains[name].at(at.reshape(column)) for name, at in self.positions(self.combination).items()
        }
        for name, chosen in self.chosen.items():
            options, chosen = self.block.choose[name], chosen.reshape(column)
            values[name] = options.at(chosen) if isinstance(options, Domain) else Number.plain(chosen)

        def witness(case: Case) -> str:
            at = case[-len(column)]
            action = action_name(self.block, {name: chosen[at] for name, chosen in self.chosen.items()})
            text = self.whence(int(self.combination[at])) + f" under {action}" * bool(self.chosen)
            return text + f" with {', '.join(draw_names(self.block, drawn, case))}" * bool(drawn)

        return Scope(self.notes, {**values, **drawn}, witness, lets=self.block.let)

    def widths(self) -> dict[str, float]:
        scope = self.scope() if self.block.random else Scope(self.notes)
        return {name: draws.width(draw, scope) for name, draw in self.block.random.items()}

    def column(self, values: Numbers) -> Numbers:
        return np.broadcast_to(values.ravel(), len(self))

    def with_choices(self, scale: float, actions: int = 1) -> Iterator[Self]:
        """Each case with every allowed value of each open choice. There are `scale` times as many cases in all."""
        block = self.block
        name = next((name for name in block.choose if name not in self.chosen), None)
        if name is None:
            allowed = self[self.column(self.scope().evaluate(block.when).truth())] if block.when else self
            yield from [allowed] if len(allowed) else []
            return
        options = block.choose[name]
        if isinstance(options, Bounds):
            low, high = (self.column(range_end(self.scope().evaluate(end))) for end in options)
        else:
            low, high = np.zeros(len(self), int), np.full(len(self), len(options.values) - 1)
        counts = np.maximum(high - low + 1, 0)
        actions *= int(counts.max())
        check_size(block, actions, "choices", limits.CHOICES)
        check_size(block, counts.sum() * scale, "pairs of a state and a choice", limits.BLOCK_OUTCOMES)
        before = np.cumsum(counts) - counts
        for group in np.split(np.arange(len(self)), np.flatnonzero(np.diff(before // PIECE)) + 1):
            if len(parent := np.repeat(group, counts[group])):
                wider = self[parent]
                wider.chosen[name] = (low - before)[parent] + before[group[0]] + np.arange(len(parent))
                yield from wider.with_choices(scale * counts.sum() / len(parent), actions)


class Piece(NamedTuple):
    """The outcomes of some cases, with an axis for them and one for each draw. Each array is as flat as it can be."""

    cases: Cases
    drawn: Mapping[str, Number]
    tails: Mapping[str, Tail]
    probability: Numbers
    rounding: float
    target: Indices = np.zeros(1, int)
    reward: Numbers = np.zeros(1)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.cases), *self.probability.shape[1:]

    def full(self, array: Numbers) -> Numbers:
        return np.broadcast_to(array, self.shape)

    def moves(self) -> Sparse:
        moves = self._listed()[0]
        return moves.merged()[0] if len(moves.target) > len(self.cases) else moves

    def outcomes(self) -> Outcomes:
        moves, possible = self._listed()
        return Outcomes(moves, self.full(self.reward).ravel()[possible]).merged()

    def _listed(self) -> tuple[Sparse, Mask]:
        first = indices(np.arange(len(self.cases) + 1) * prod(self.shape[1:]))
        moves = Sparse(first, self.full(indices(self.target)).ravel(), self.full(self.probability).ravel())
        possible = moves.probability > 0
        return moves if possible.all() else moves.at(offsets(possible)[first], possible), possible

    @property
    def pays_its_mean(self) -> bool:
        return prod(self.reward.shape[1:]) == 1

    def mean_reward(self) -> Numbers:
        return self._weighted(self.reward, self.probability)

    def reward_size(self) -> Numbers:
        """A probability that was too small for a double is off by up to `TINY`, which the size has to cover."""
        weights = self.probability
        if weights.dtype != object and weights.min(initial=1, where=weights > 0) < TINY / EPSILON:
            weights = weights + (weights > 0) * (TINY / EPSILON)
        return self._weighted(np.abs(self.reward), weights)

    def _weighted(self, values: Numbers, weights: Numbers) -> Numbers:
        each = values if self.pays_its_mean else (values * weights).sum(axis=tuple(range(1, len(self.shape))))
        return self.cases.column(each)


def action_name(block: Block, chosen: Mapping[str, int]) -> str:
    options = block.choose
    given = (f"{name}={o.values[at] if isinstance(o := options[name], Domain) else at}" for name, at in chosen.items())
    return f"{block.name}({','.join(given)})" if chosen else block.name


def draw_names(block: Block, drawn: Mapping[str, Number], case: Case) -> list[str]:
    labels = {name: draw.values[0].labels for name, draw in block.random.items() if draw.values}
    return [f"{name}={written(value, case, labels.get(name, ()))}" for name, value in drawn.items()]


def range_end(evaluation: Evaluation) -> Indices:
    end = evaluation.value()
    evaluation.require(end.is_whole(), "bad-number", "is {}, not a whole number", end, "divide with //, or use floor")
    evaluation.require(np.abs(end.doubles()) <= limits.RANGE_END, "too-large", f"is beyond {limits.RANGE_END:.0e}")
    return end.floor().top.astype(np.int64)


def check_size(block: Block, size: float, things: str, limit: int, help: str | None = None) -> None:
    if size > limit:
        count = f"{size:,.0f}" if size < 1e6 else f"some {size:.2g}"
        message = f"{block.name} has {count} {things}; the limit is {limit:,}"
        raise SpecError(Diagnostic("too-large", message, block.span, help or "make the ranges smaller"))
