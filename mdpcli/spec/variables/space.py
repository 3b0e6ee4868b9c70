"""The variables, and which of their combinations are states."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from mdpcli.diagnostics import Diagnostic, SpecError
from mdpcli.linalg.arrays import Indices, Mask, Numbers, indices
from mdpcli.model.variables import Assignments, Variable
from mdpcli.spec import limits
from mdpcli.spec.tree import Node
from mdpcli.spec.variables.blocks import Bounds, read_values
from mdpcli.spec.variables.evaluation import Case, Scope
from mdpcli.spec.variables.formulas import Formula, Vocabulary
from mdpcli.spec.variables.values import Domain


@dataclass(frozen=True, eq=False)
class Space:
    """Masks and other boxes have an axis for each variable, of length 1 if they do not depend on it."""

    domains: Mapping[str, Domain]
    is_state: Mask
    is_acting: Mask  # A state, and not terminal.

    @classmethod
    def of(cls, domains: Mapping[str, Domain]) -> Space:
        everywhere = np.ones((1,) * len(domains), bool)
        return cls(domains, everywhere, everywhere)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.domains.values()))

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(Variable(name, domain.values) for name, domain in self.domains.items())

    @cached_property
    def states(self) -> Assignments:
        return Assignments(
            self.variables, None if self.is_state.all() else indices(np.flatnonzero(self.full(self.is_state)))
        )

    def full(self, box: Numbers) -> Numbers:
        return np.broadcast_to(box, self.shape)

    def by_state(self, box: Numbers) -> Numbers:
        cells = self.full(box).ravel()
        return cells if self.states.state_cell is None else cells[self.states.state_cell]

    def along(self, axes: tuple[int, ...], values: Numbers) -> Numbers:
        """A box, from a value for each combination of the variables on `axes`."""
        return values.reshape([size if axis in axes else 1 for axis, size in enumerate(self.shape)])

    def count(self, axes: tuple[int, ...], mask: Mask) -> Indices:
        """For each combination of the variables on `axes`, how many cells of the mask have it."""
        others = tuple(axis for axis in range(len(self.shape)) if axis not in axes)
        repeats = prod(self.shape[axis] // mask.shape[axis] for axis in others)
        counts = mask.sum(axis=others) * repeats
        return np.broadcast_to(counts, [self.shape[axis] for axis in axes]).ravel()

    def axes(self, words: Vocabulary) -> tuple[int, ...]:
        """Those of the variables that a block uses."""
        return tuple(axis for axis, name in enumerate(self.domains) if name in words.used)

    def name(self, cell: int) -> str:
        return Assignments(self.variables)[cell]

    def scope(self, words: Vocabulary, live: Mask) -> Scope:
        """All combinations, each of the variables that `words` used along its own axis."""
        values = {
            name: domain.at(self.along((axis,), np.arange(len(domain))))
            for axis, (name, domain) in enumerate(self.domains.items())
            if name in words.used
        }

        def witness(case: Case) -> str:
            return f", in state {self.name(int(np.ravel_multi_index(case[-len(self.shape) :], self.shape)))}"

        return Scope(words, values, witness, live)


def read_domains(words: Vocabulary, node: Node) -> dict[str, Domain | None] | None:
    """Declares the variables and their named values. None stands for what is wrong."""
    reading = words.reading
    given = reading.mapping(node, "variables", "such as {n: 0..20, weather: [dry, wet]}")
    if not given:
        if given is not None:
            reading.report("wrong-type", "there are no variables", node, "such as {n: 0..20}")
        return None
    words.unseen = dict.fromkeys(given, "a range depends on params alone; leave out combinations with `where`")
    found = {name: read_values(words, value, name) for name, value in given.items()}
    for value in given.values():
        words.declare(value.key, "a variable")
    domains = {
        name: _fixed_range(words, values, given[name]) if isinstance(values, Bounds) else values
        for name, values in found.items()
    }
    sizes = [len(domain) for domain in domains.values() if domain]
    if len(given) > limits.AXES:
        words.report("too-large", f"there are {len(given)} variables; the limit is {limits.AXES}", node)
    elif prod(sizes) > limits.COMBINATIONS:
        count = " x ".join(f"{size:,}" for size in sizes) + f" = {prod(sizes):,}" * (len(sizes) > 1)
        words.report(
            "too-large", f"the variables have {count} combinations; the limit is {limits.COMBINATIONS:,}", node
        )
    return domains


def whole_bound(scope: Scope, formula: Formula) -> Indices:
    """An end of a range."""
    evaluation = scope.evaluate(formula)
    bound = evaluation.number()
    evaluation.require(
        bound.is_whole(), "bad-number", "is {}, not a whole number", bound, "divide with //, or use floor"
    )
    evaluation.require(np.abs(bound.doubles()) <= limits.RANGE_END, "too-large", f"is beyond {limits.RANGE_END:.0e}")
    return bound.floor().top.astype(np.int64)


def _fixed_range(words: Vocabulary, bounds: Bounds, node: Node) -> Domain | None:
    try:
        low, high = (whole_bound(Scope(words), bound).item() for bound in bounds)
        if low > high:
            raise SpecError(Diagnostic("out-of-range", f"the range of {node.place} is empty: {low}..{high}", node.span))
    except SpecError as error:
        for problem in error.diagnostics:
            words.report(*problem)
        return None
    return Domain(range(low, high + 1))
