"""A limit on arithmetic in Fractions, whose cost has no other bound. It counts operations, so that runs repeat."""

from mdpcli.linalg.arrays import Numbers

EXACT_WORK = 4_000_000  # Operations on short Fractions: some seconds' worth.
ASKED_EXACT_WORK = 1_000_000_000


class AllowanceSpent(Exception):
    """The arithmetic that was about to be done would take too long."""


class Allowance:
    """More if Fractions were asked for than where they are a last resort."""

    def __init__(self, asked: bool = False, share: float = 1.0) -> None:
        self.left = share * (ASKED_EXACT_WORK if asked else EXACT_WORK)

    def spend(self, operations: int, *operands: Numbers) -> None:
        """Arithmetic on long Fractions costs about the square of their length."""
        bits = max((number.denominator.bit_length() for numbers in operands for number in numbers), default=0)
        self.left -= operations * (1 + bits / 500) ** 2
        if self.left < 0:
            raise AllowanceSpent
