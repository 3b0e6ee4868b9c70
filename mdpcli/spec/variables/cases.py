"""Lists a block's cases: combinations of the variables that it uses, each with every choice that is allowed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from mdpcli.diagnostics import Diagnostic, SpecError
from mdpcli.linalg.arrays import Indices, Mask
from mdpcli.model.dynamics.flatten import MAX_EXACT_TRANSITIONS, spread_sample
from mdpcli.spec import limits
from mdpcli.spec.variables import draws
from mdpcli.spec.variables.arithmetic import Number
from mdpcli.spec.variables.blocks import Block, Bounds
from mdpcli.spec.variables.evaluation import Case, Fault, Scope
from mdpcli.spec.variables.space import Space, whole_bound
from mdpcli.spec.variables.values import Domain, Value, written

PIECE = 250_000  # Outcomes evaluated at a time: enough to hide the interpreter, few enough to stay in the cache.
SAMPLE = 256


@dataclass(frozen=True, eq=False)
class Cases:
    block: Block
    space: Space
    whence: Callable[[int], str]  # Words how play comes to a combination.
    combination: Indices
    chosen: dict[str, Indices] = field(default_factory=dict)  # A value of a range, or a position in a list.

    def __len__(self) -> int:
        return len(self.combination)

    def __getitem__(self, which: Indices | Mask | slice) -> Cases:
        chosen = {name: values[which] for name, values in self.chosen.items()}
        return replace(self, combination=self.combination[which], chosen=chosen)

    def positions(self) -> dict[str, Indices]:
        """Of the value of each variable that the block uses."""
        used = {name: len(domain) for name, domain in self.space.domains.items() if name in self.block.words.used}
        return dict(zip(used, np.unravel_index(self.combination, tuple(used.values())) if used else (), strict=True))

    def scope(self, drawn: dict[str, Value] | None = None, depth: int = 2) -> Scope:
        """The cases run along the first of `depth` axes."""
        column = (-1,) + (1,) * (depth - 1)
        values = {name: self.space.domains[name].at(at.reshape(column)) for name, at in self.positions().items()}
        for name, chosen in self.chosen.items():
            options, chosen = self.block.choose[name], chosen.reshape(column)
            values[name] = options.at(chosen) if isinstance(options, Domain) else Number.plain(chosen)

        def witness(case: Case) -> str:
            at = case[-depth]
            text = self.whence(int(self.combination[at]))
            if self.chosen:
                text += " under " + action_name(self.block, {name: chosen[at] for name, chosen in self.chosen.items()})
            if drawn:
                text += " with " + ", ".join(f"{name}={written(value, case)}" for name, value in drawn.items())
            return text

        return Scope(self.block.words, values | (drawn or {}), witness)


def action_name(block: Block, chosen: dict[str, int]) -> str:
    options = block.choose
    given = (f"{name}={o.values[at] if isinstance(o := options[name], Domain) else at}" for name, at in chosen.items())
    return f"{block.name}({','.join(given)})" if chosen else block.name


def pieces(start: Cases, exact: bool) -> list[Cases]:
    """All the cases, in order, in pieces that are small enough to evaluate with all their draws."""
    if len(start) > SAMPLE:
        # A sample tells at once if they would be far too many. Faults wait, so as to show the first.
        with suppress(Fault):
            _pieces(start[spread_sample(len(start), SAMPLE)], exact, scale=len(start) / SAMPLE)
    return _pieces(start, exact, scale=1)


def _pieces(start: Cases, exact: bool, scale: float) -> list[Cases]:
    block, found, outcomes = start.block, [], 0.0
    limit = MAX_EXACT_TRANSITIONS if exact else limits.BLOCK_OUTCOMES
    if len(block.random) > limits.AXES:
        raise too_large(block, len(block.random), "draws", limits.AXES)
    for at in range(0, len(start), PIECE):
        part = start[at : at + PIECE]
        for cases in _with_choices(part, scale * len(start) / len(part)):
            if block.when:
                cases = cases[_column(cases.scope().evaluate(block.when).truth(), cases)]
            if not len(cases):
                continue
            widths = [draws.width(draw, cases.scope()) for draw in block.random.values()]
            if exact and max(widths, default=0) > limits.EXACT_DRAW_VALUES:
                raise too_large(block, max(widths), "values of one draw", limits.EXACT_DRAW_VALUES)
            outcomes += prod(widths) * len(cases)
            if outcomes * scale > limit:
                help = "move draws that are independent of each other to stages of their own, under `then`"
                raise too_large(block, outcomes * scale, "outcomes", limit, help if len(widths) > 1 else None)
            step = max(int(PIECE / prod(widths)), 1)
            found += [cases[first : first + step] for first in range(0, len(cases), step)]
    return found


def _with_choices(cases: Cases, scale: float, actions: int = 1) -> Iterator[Cases]:
    """Each case with every value of each choice that is still open. There are `scale` times as many cases in all."""
    block = cases.block
    name = next((name for name in block.choose if name not in cases.chosen), None)
    if name is None:
        yield cases
        return
    options = block.choose[name]
    if isinstance(options, Bounds):
        low, high = (_column(whole_bound(cases.scope(), bound), cases) for bound in options)
    else:
        low, high = np.zeros(len(cases), int), np.full(len(cases), len(options) - 1)
    counts = np.maximum(high - low + 1, 0)
    actions *= int(counts.max())
    if actions > limits.CHOICES:
        raise too_large(block, actions, "choices", limits.CHOICES)
    if counts.sum() * scale > limits.BLOCK_OUTCOMES:
        raise too_large(block, counts.sum() * scale, "pairs of a state and a choice", limits.BLOCK_OUTCOMES)
    before = np.cumsum(counts) - counts
    for group in np.split(np.arange(len(cases)), np.flatnonzero(np.diff(before // PIECE)) + 1):
        if len(parent := np.repeat(group, counts[group])):
            wider = cases[parent]
            wider.chosen[name] = (low - before)[parent] + before[group[0]] + np.arange(len(parent))
            yield from _with_choices(wider, scale * counts.sum() / len(parent), actions)


def _column(values: Indices, cases: Cases) -> Indices:
    return np.broadcast_to(values.ravel(), len(cases))


def too_large(block: Block, size: float, things: str, limit: int, help: str | None = None) -> SpecError:
    count = f"{size:,.0f}" if size < 1e6 else f"some {size:.2g}"
    message = f"{block.name} has {count} {things}; the limit is {limit:,}"
    return SpecError(Diagnostic("too-large", message, block.node.key.span, help or "make the ranges smaller"))
