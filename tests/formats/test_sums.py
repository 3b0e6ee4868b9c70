from fractions import Fraction

import pytest

from mdpcli.formats.sums import sum_help


@pytest.mark.parametrize("kind", [float, Fraction])
@pytest.mark.parametrize(
    ("shares", "help"),
    [
        ("0.9971 0.0021 0.0007", "0.0001 is missing"),
        ("0.5 0.5 0.004", "0.004 too much"),
        ("0.999", "0.001 is missing"),
        ("0.95 0.045", "0.005 is missing"),
        ("0.33 0.33 0.33", "write 1/3 for 0.33"),
        ("0.33 0.333 0.33 0", "write 1/3 for 0.33 and 1/3 for 0.333"),
    ],
)
def test_a_hint_only_undoes_rounding(kind, shares, help):
    assert sum_help(list(map(kind, shares.split()))) == help
