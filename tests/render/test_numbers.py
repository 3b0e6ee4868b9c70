import math
import random
from decimal import Decimal
from fractions import Fraction

import pytest

from mdpcli.render.numbers import aligned, bound, number, numbers
from mdpcli.render.returns import worked_sum
from mdpcli.render.text import finished


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (6.000000000000001, 1e-14, "6"),
        (16.94915254, 1e-9, "16.9492"),
        (16.94915254, 0.004, "16.95"),
        (16.94915254, 0.006, "16.9"),
        (-1e-17, 1e-15, "0"),
        (1.2345678e-9, 1e-12, "1.23e-9"),
        (1.23456789e12, 1e6, "1.23457e12"),
        (1007998.99, 1e-4, "1007998.99"),
        (1e20, 1e25, "0"),
        (-math.inf, 0, "-inf"),
        (Fraction(-17, 13), 0, "-17/13"),
    ],
)
def test_a_number_shows_the_digits_that_its_bound_supports(value, error, text):
    assert number(value, error) == text


def test_what_is_shown_is_within_a_unit_of_its_last_digit_of_the_truth():
    draw = random.Random(0)
    for _ in range(2000):
        values = [draw.uniform(-1, 1) * 10 ** draw.uniform(-12, 18) for _ in range(3)]
        errors = [abs(value) * 10 ** draw.uniform(-15, -1.5) for value in values]
        for text, value, error in zip(numbers(values, errors), values, errors, strict=True):
            unit = 10.0 ** Decimal(text).as_tuple().exponent
            assert abs(float(text) - value) + error <= unit * 1.001, (text, value, error)


def test_a_column_lines_up_and_keeps_small_values():
    assert [text.rstrip() for text in aligned([100.5, -2.25, 1e-9, math.inf])] == ["100.50", " -2.25", "  1e-9", "inf"]


def test_a_bound_is_rounded_up():
    assert [bound(error) for error in (1e-6, 1.01e-6, 9.5e-7, 0.0)] == ["1e-6", "2e-6", "1e-6", "0"]


def test_a_fraction_may_have_any_length():
    assert len(number(Fraction(1, 10**5000))) == 5003


@pytest.mark.parametrize(
    ("rewards", "discounted", "text"),
    [([-2, -2, 10], True, "-2 - 2γ + 10γ²"), ([0, 0, 0, -1], True, "-γ³"), ([1, -1], False, "1 - 1"), ([0], True, "0")],
)
def test_a_return_is_worked_out(rewards, discounted, text):
    assert finished(worked_sum(rewards, discounted), ascii_only=False) == text
