"""What one factor works out: a small block of its own, whose names are each assigned once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mdpcli.lang.expressions import Expression, Formula, Place
from mdpcli.lang.program import Block, Bounds, Domain, Draw


class Output(NamedTuple):
    """With a `domain`, it is the next value of a variable."""

    formula: Formula
    domain: Domain | None = None


class Task(NamedTuple):
    """Its draws are independent. Its names are those of nodes, and `titles` has what the user calls them."""

    block: Block
    is_stage: bool
    needs: frozenset[str]
    kept: frozenset[str]  # All the names that are stored after it.
    titles: Mapping[str, str]
    lets: Mapping[str, Formula] = {}
    choose: Mapping[str, Bounds | Domain] = {}
    when: Formula | None = None
    random: Mapping[str, Draw] = {}
    rewards: tuple[Formula, ...] = ()  # Its parts, which are added up only once each is a double, or each a Fraction.
    outputs: Mapping[str, Output] = {}

    @property
    def reward(self) -> Formula | None:
        """The sum of its parts, for bounds."""
        if not self.rewards:
            return None
        first = self.rewards[0]
        return first._replace(tree=paired("+", [part.tree for part in self.rewards], first.tree.place))

    @property
    def title(self) -> str:
        made = [self.titles[name] for name in (*self.choose, *self.random)]
        return (
            self.block.name or "the step"
        ) + f", {' and '.join(made) if len(made) < 3 else made[0] + ' and more'}" * bool(made)


def paired(operator: str, parts: Sequence[Expression], place: Place) -> Expression:
    half = len(parts) // 2
    halves = (paired(operator, side, place) for side in (parts[:half], parts[half:]))
    return Expression(operator, tuple(halves), None, place) if half else parts[0]


def named(name: str) -> Formula:
    return Formula(Expression("name", value=name), "")
