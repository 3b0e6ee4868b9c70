"""What a solver returns. Numbers here are rewards or costs with the sign they were written with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from mdpcli.diagnostics import Diagnostic
from mdpcli.linalg.arrays import Indices, Mask, Numbers
from mdpcli.model import Model, Policy


class Sweep(NamedTuple):
    """One step of a trace: the values after `number` sweeps or improvements, and the rows that gave them."""

    number: int
    values: Numbers
    rows: Indices | None


class Details(NamedTuple):
    """The parts of a result that cost another pass over the model."""

    q: Numbers
    q_errors: Numbers
    optimal: Mask


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Values with a proven bound, and a policy that attains them within it.

    Values are doubles, which may be infinite, or Fractions if they were asked for exactly. Under the average
    criterion they are gains, and under a horizon they are those of step 0.
    """

    model: Model
    values: Numbers
    policy: Policy
    errors: Numbers  # For each state, how far its value may be from the truth.
    error_bound: float  # The largest error, on the scale of the tolerance.
    method: str
    iterations: int
    is_optimal: bool  # From `solve`, not `evaluate`.
    find_details: Callable[[], Details]
    find_bias: Callable[[], Numbers] | None = None
    find_warnings: Callable[[], list[Diagnostic]] = list
    trace: tuple[Sweep, ...] = ()

    @property
    def start_value(self) -> Any:
        start = self.model.start
        return sum((self.values[start.states] * start.probability).tolist())

    @property
    def start_error(self) -> float:
        start = self.model.start
        return float(self.errors[start.states] @ start.probability)

    @property
    def q(self) -> Numbers:
        """The value of each row; NaN where it may lead to both infinities.

        Under the average criterion it is reward - gain + the mean bias of the next state.
        """
        return self._details.q

    @property
    def q_errors(self) -> Numbers:
        return self._details.q_errors

    @property
    def optimal(self) -> Mask:
        """The rows that the bound cannot tell from the best of their state."""
        return self._details.optimal

    @cached_property
    def bias(self) -> Numbers | None:
        """Under the average criterion, the policy's bias, with long-run mean 0. The bound does not cover it."""
        return self.find_bias() if self.find_bias else None

    @cached_property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """Infinite values with their cause, and a best policy that never ends."""
        return tuple(self.find_warnings())

    @cached_property
    def _details(self) -> Details:
        return self.find_details()

    def __repr__(self) -> str:
        return (
            f"<Result: {self.model.criterion.name}, {len(self.values):,} states, start value {self.start_value}, "
            f"error at most {self.error_bound:.1e}, by {self.method}>"
        )
