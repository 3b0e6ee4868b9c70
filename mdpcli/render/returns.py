"""A return, worked out term by term."""

from collections.abc import Sequence
from typing import Any

from mdpcli.model import Model
from mdpcli.render.numbers import number
from mdpcli.render.text import glued, superscript

MOST_TERMS = 12


def return_name(model: Model) -> str:
    if model.criterion.average:
        return f"{'cost' if model.minimize else 'reward'} per step"
    return "cost" if model.minimize else "return"


def worked_sum(rewards: Sequence[Any], discounted: bool, goes_on: bool = False) -> str:
    """`-2 - 2γ + 10γ²`. Steps that pay nothing are left out, and a long sum ends in dots."""
    paid = [(step, reward) for step, reward in enumerate(rewards) if reward]
    terms: list[str] = []
    for step, reward in paid[:MOST_TERMS]:
        size = number(abs(reward))
        if discounted and step:
            size = "" if size == "1" else f"({size})" if "/" in size else size
            size += "γ" + (superscript(step) if step > 1 else "")
        sign = "-" if reward < 0 else "+"
        terms.append(glued(f"{sign} {size}") if terms else sign.strip("+") + size)
    return " ".join(terms or ["0"]) + (glued(" + ...") if goes_on or len(paid) > MOST_TERMS else "")
