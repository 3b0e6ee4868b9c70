"""Text, lists and dictionaries that know where in their source they start and end."""

from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from mdpcli.spec import limits

# What happens ("text", "plain", "alias", "{", "[" or "end"), its text or anchor, where it starts and where it ends.
Event: TypeAlias = tuple[str, str, str | None, int, int]


class Text(str):
    __slots__ = ("end", "plain", "start")
    start: int
    end: int
    plain: bool  # Written without quotes.


class Sequence(list[Any]):
    start: int
    end: int


class Mapping(dict[str, Any]):
    start: int
    end: int
    flawed: bool = False  # A repeated key was dropped, so what is missing from it is no news.

    @cached_property
    def located_keys(self) -> dict[str, Any]:
        return {key: key for key in self}


Located: TypeAlias = Text | Sequence | Mapping


class Fault(NamedTuple):
    code: str
    message: str
    start: int
    end: int
    help: str | None = None


class Unreadable(Exception):
    """A fault after which nothing more can be read."""


def too_deep(at: int) -> Fault:
    return Fault("too-large", f"nested more than {limits.NESTING} levels deep", at, at + 1)


def text_at(value: str, start: int, end: int, plain: bool = True) -> Text:
    text = Text(value)
    text.start, text.end, text.plain = start, end, plain
    return text
