"""A limit on arithmetic in Fractions, whose cost has no other bound. It counts operations, so that runs repeat."""

from collections.abc import Iterable
from fractions import Fraction

from mdpcli.linalg.arrays import Numbers

EXACT_WORK = 4_000_000  # Operations on short Fractions: some seconds' worth.
ASKED_EXACT_WORK = 1_000_000_000


class AllowanceSpent(Exception):
    """The arithmetic that was about to be done would take too long."""


class Allowance:
    """More if Fractions were asked for than where they are a last resort."""

    def __init__(self, asked: bool = False, share: float = 1.0) -> None:
        self.left = share * (ASKED_EXACT_WORK if asked else EXACT_WORK)

    def spend(self, operations: int, operands: Iterable[Fraction]) -> None:
        self.spend_on(max((number.denominator for number in operands), default=1), operations)

    def spend_on(self, denominator: int, operations: int) -> None:
        """Arithmetic on long Fractions costs about the square of their length."""
        self.left -= operations * (1 + denominator.bit_length() / 500) ** 2
        if self.left < 0:
            raise AllowanceSpent


class Metered:
    """An array that charges an operation for each number that is read, where their length is not known ahead."""

    def __init__(self, numbers: Numbers, allowance: Allowance) -> None:
        self.numbers, self.allowance = numbers, allowance

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, position: int) -> Fraction:
        self.allowance.spend_on((number := self.numbers[position]).denominator, 1)
        return number

    def __setitem__(self, position: int, number: Fraction) -> None:
        self.numbers[position] = number
