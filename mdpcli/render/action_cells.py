"""Actions as the cells of a sheet, by name or abbreviated. A family is one action with any of its choices."""

import re
import string

from rich.text import Text

from mdpcli.render.tables import colour
from mdpcli.render.text import glued, listing
from mdpcli.render.view import View

COLOURS = ["#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#0072b2", "#b8a900"]  # Okabe and Ito's hues.
_ARGUMENT = re.compile(r"(?<==)[^,)]+")


def long_cells(view: View, actions: list[int]) -> dict[int, Text]:
    cells = {-1: Text(" (end)", "dim")}
    for position, members in enumerate(families_of(view, actions).values()):
        cells |= {action: Text(f" {name}", COLOURS[position % len(COLOURS)]) for action, name in members.items()}
    return cells


def short_cells(view: View, actions: list[int]) -> tuple[dict[int, Text], str]:
    """`wait` is w and `buy(n=3)` b3, or 3 if all choices are buys. The second result is the key to them."""
    families = families_of(view, actions)
    calls = sum("..." in family for family in families)
    cells, key, free = {-1: Text("·", "dim")}, [], list(string.ascii_letters)
    for position, (family, members) in enumerate(families.items()):
        chosen = {action: ",".join(_ARGUMENT.findall(name)) for action, name in members.items()}
        if calls == 1 and "..." in family:
            # Choices ascend, so their order can be a scale of colours.
            for rank, (action, text) in enumerate(chosen.items()):
                cells[action] = Text(text, colour((rank + 0.5) / len(members)))
        else:
            # The last word tells send_x from send_y.
            initials = [word[0] for word in reversed(re.findall("[A-Za-z]+", family.partition("(")[0]))]
            letter = next((letter for letter in [*initials, *family, *free] if letter in free), family)
            free = [other for other in free if other != letter]
            cells |= {action: Text(letter + text, COLOURS[position % len(COLOURS)]) for action, text in chosen.items()}
        example = max(members)
        key.append(f"{cells[example]} = {members[example]}" + " and so on" * (len(members) > 1))
    if -1 in actions:
        key.append("· = the end")
    return cells, listing(list(map(glued, key)), len(string.ascii_letters))


def families_of(view: View, actions: list[int]) -> dict[str, dict[int, str]]:
    """The actions' names, grouped under patterns such as `buy(n=...)`."""
    families: dict[str, dict[int, str]] = {}
    for action in actions:
        if action >= 0:
            name = view.action_name(action)
            families.setdefault(_ARGUMENT.sub("...", name), {})[action] = name
    return families
