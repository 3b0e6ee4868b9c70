"""The question that is asked of a model."""

from fractions import Fraction
from typing import Literal, NamedTuple


class Criterion(NamedTuple):
    """How amounts add up to a value."""

    gamma: Fraction = Fraction(1)
    horizon: int | None = None
    average: bool = False

    @property
    def name(self) -> Literal["discounted", "total", "finite-horizon", "average"]:
        if self.average:
            return "average"
        if self.horizon is not None:
            return "finite-horizon"
        return "total" if self.gamma == 1 else "discounted"


class Objective(NamedTuple):
    criterion: Criterion = Criterion()
    minimize: bool = False  # The amounts are costs.
    is_stated: bool = True  # False where a spec gives no reward at all, as against rewards of 0.

    @property
    def amount(self) -> str:
        return "cost" if self.minimize else "reward"
