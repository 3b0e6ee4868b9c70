"""Ways to choose a row in each state."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from mdpcli.diagnostics import Diagnostic, SpecError
from mdpcli.linalg.arrays import NONE, Indices, Numbers, as_fractions, indices, look_up, reduce_groups

if TYPE_CHECKING:
    from mdpcli.model.model import Model


class Deterministic(Mapping[str, str | None]):
    """One row for each state, NONE at terminals. Reads as a mapping from state name to action name."""

    def __init__(self, model: Model, rows: Indices) -> None:
        self.model = model
        self.rows = rows

    @classmethod
    def first(cls, model: Model) -> Deterministic:
        """Each state's first action, which in a chain is its only one."""
        return cls(model, model.rows.first_of_each_state())

    def on(self, model: Model) -> Deterministic:
        """The same choices in another model with the same states."""
        return Deterministic(model, _carry(self.rows, _same_rows(self.model, model), self.model))

    @cached_property
    def actions(self) -> Indices:
        """The position of each state's action in `model.actions`; -1 at terminals."""
        acting = self.rows != NONE
        actions = np.full(len(self.rows), -1)
        actions[acting] = self.model.row_action[self.rows[acting]]
        return actions

    @cached_property
    def weights(self) -> Numbers:
        """The probability of each row."""
        weights = np.zeros(self.model.rows.row_count)
        weights[self.rows[self.rows != NONE]] = 1
        return weights

    def __getitem__(self, name: str) -> str | None:
        state = self.model.states.find(name)
        if state is None or self.rows[state] == NONE:
            raise KeyError(name)
        return self.model.action_name(self.rows[state])

    def __iter__(self) -> Iterator[str]:
        return iter(self.model.states.take(np.flatnonzero(self.rows != NONE)))

    def __len__(self) -> int:
        return int(np.count_nonzero(self.rows != NONE))

    def __repr__(self) -> str:
        shown = {
            self.model.states[s]: self.model.action_name(self.rows[s]) for s in np.flatnonzero(self.rows != NONE)[:6]
        }
        return f"<Policy {shown}{' ...' if len(self) > len(shown) else ''}>"


class Stochastic:
    """A probability for each row. `exact` builds them as Fractions; without it, the doubles are as written."""

    def __init__(self, model: Model, weights: Numbers, exact: Callable[[], Numbers] | None = None) -> None:
        self.model = model
        self.weights = weights
        self._exact = exact

    @classmethod
    def uniform(cls, model: Model) -> Stochastic:
        choices = np.diff(model.rows.first_row)[model.rows.row_state]
        return cls(model, 1 / choices, lambda: np.full(len(choices), Fraction(1)))

    def on(self, model: Model) -> Stochastic:
        if (same := _same_rows(self.model, model)) is None:
            return Stochastic(model, self.weights, self._exact)
        taken = indices(np.flatnonzero(self.weights > 0))
        rows = _carry(taken, same, self.model)

        def moved(weights: Numbers) -> Numbers:
            result = np.full(model.rows.row_count, 0 * weights[0])
            result[rows] = weights[taken]
            return result

        return Stochastic(model, moved(self.weights), lambda: moved(self.exact_weights))

    @cached_property
    def exact_weights(self) -> Numbers:
        weights, rows = self._exact() if self._exact else as_fractions(self.weights), self.model.rows
        return weights / reduce_groups(np.add, weights, rows.first_row)[rows.row_state]

    def __repr__(self) -> str:
        return f"<Stochastic policy over {len(self.model.states):,} states>"


class Schedule:
    """A deterministic policy for each step of a horizon.

    `backward` yields each step's rows from the last step to the first. It may work them out afresh, so that
    a schedule need not hold states x steps numbers.
    """

    def __init__(self, first: Deterministic, steps: int, backward: Callable[[], Iterator[Indices]]) -> None:
        self.model = first.model
        self.first = first
        self.steps = steps
        self.backward = backward

    def on(self, model: Model) -> Schedule:
        if model.criterion.horizon != self.steps:
            raise _misfit(
                f"it is for {self.steps:,} steps, and the model's horizon is {model.criterion.horizon or 'endless'}"
            )
        same = _same_rows(self.model, model)
        return Schedule(
            self.first.on(model), self.steps, lambda: (_carry(rows, same, self.model) for rows in self.backward())
        )

    def choices(self, states: Indices | slice = slice(None)) -> Indices:
        """For each step and each of `states`, which of the state's own rows is taken; 0 at terminals."""
        first_row = self.model.rows.first_row
        starts, counts = first_row[:-1][states], np.diff(first_row)[states]
        table = np.zeros((self.steps, len(starts)), np.min_scalar_type(int(counts.max(initial=0))))
        for choices, rows in zip(table[::-1], self.backward(), strict=True):
            choices[:] = np.where(counts > 0, rows[states] - starts, 0)
        return table

    def __getitem__(self, step: int) -> Deterministic:
        if range(self.steps)[step] == 0:
            return self.first
        rows = self.model.rows
        return Deterministic(
            self.model, indices(np.where(rows.terminal, NONE, rows.first_row[:-1] + self._table[step]))
        )

    def __len__(self) -> int:
        return self.steps

    @cached_property
    def _table(self) -> Indices:
        return self.choices()

    def __repr__(self) -> str:
        return f"<Schedule of {self.steps:,} steps, starting with {self.first!r}>"


Policy: TypeAlias = Deterministic | Stochastic | Schedule


def _same_rows(old: Model, new: Model) -> Indices | None:
    """For each row of `old`, the row of `new` with its state and action, or NONE. None if all keep their numbers."""
    if old.row_action is new.row_action:
        return None
    if list(old.states) != list(new.states) or not np.array_equal(old.rows.terminal, new.rows.terminal):
        raise _misfit("it is for a model with other states")
    count = len(new.actions) + 1
    action = np.array([count - 1 if (found := new.actions.find(name)) is None else found for name in old.actions])
    wanted = old.rows.row_state.astype(int) * count + action[old.row_action]
    offered = new.rows.row_state.astype(int) * count + new.row_action
    order = np.argsort(offered)
    rows = order[np.searchsorted(offered, wanted, sorter=order).clip(max=len(order) - 1)]
    return indices(np.where(offered[rows] == wanted, rows, NONE))


def _carry(rows: Indices, same: Indices | None, old: Model) -> Indices:
    if same is None:
        return rows
    carried = look_up(same, rows)
    for row in rows[(carried == NONE) & (rows != NONE)][:1]:
        raise _misfit(f"{old.states[old.rows.row_state[row]]} has no action {old.action_name(row)}")
    return carried


def _misfit(reason: str) -> SpecError:
    return SpecError(Diagnostic("policy-mismatch", f"the policy does not fit the model: {reason}"))
