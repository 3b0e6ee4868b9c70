"""Words for the terminal: names that stay text, counts and headings."""

import re
from collections.abc import Sequence
from fractions import Fraction
from pathlib import PurePath

from rich.text import Text

from mdpcli.model import Model
from mdpcli.render.numbers import number

# A space at which rich neither wraps nor trims, as it does at the no-break space. `finished` makes it a plain one.
GLUE = "\N{BRAILLE PATTERN BLANK}"
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"

# The signs that output may use, with their stand-ins. Those in tables keep their width.
_ASCII = str.maketrans(
    dict(zip("↑→↓←•·×−–─│±≈█░▸…", "^>v<o.x---|~~#.>~", strict=True))
    | {"γ": "gamma", "π": "pi", "≤": "<=", "≥": ">="}
    | dict(zip(_RAISED, "0123456789", strict=True))
)


def safe(name: object) -> str:
    """A name with its control characters spelt out. Consoles here read no markup, so that needs no escaping."""
    text = str(name)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def finished(text: str, ascii_only: bool) -> str:
    """Laid-out text without trailing spaces, and without anything that a CI runner would take for a command."""
    text = "\n".join(line.rstrip(" ") for line in text.replace(GLUE, " ").split("\n"))
    text = re.sub(r"(?m)^(\s*):(?=:)", r"\1:\\", text).replace("##[", "##\\[")
    return re.sub(f"[{_RAISED}]+", r"^\g<0>", text).translate(_ASCII) if ascii_only else text


def glued(text: str) -> str:
    return text.replace(" ", GLUE)


def superscript(power: int) -> str:
    return "".join(_RAISED[int(digit)] for digit in str(power))


def count(amount: int, noun: str, plural: str | None = None) -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def listing(names: Sequence[object], most: int = 6) -> str:
    """`a, b, c and 7 more`."""
    shown = ", ".join(map(safe, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def model_title(model: Model) -> str:
    return safe(model.name or PurePath(model.origin.file or "Model").name)


def pays_anything(model: Model) -> bool:
    return bool(model.rows.size_of_reward.any() or (model.final is not None and model.final.any()))


def criterion_words(model: Model) -> str:
    """`discounted reward, γ = 0.9`."""
    if model.is_chain and not pays_anything(model):
        return "no rewards"
    gamma, horizon, average = model.criterion
    paid = "cost" if model.minimize else "reward"
    if average:
        return f"average {paid} per step"
    words = f"total {paid}" if gamma == 1 else f"discounted {paid}"
    if horizon is not None:
        words += f" over {count(horizon, 'step')}"
    if gamma == 1:
        return words
    is_decimal = Fraction(repr(float(gamma))) == gamma
    return f"{words}, γ = {number(float(gamma), digits=16) if is_decimal else number(gamma)}"


def heading(model: Model, subject: str) -> Text:
    """Two lines: what is shown of which model, then the model's size and criterion."""
    facts = [count(len(model.states), "state"), criterion_words(model)]
    if not model.is_chain:
        facts.insert(1, count(len(model.actions), "action"))
    return Text.assemble((model_title(model), "bold"), f": {safe(subject)}\n", (", ".join(facts), "dim"))
