"""YAML or JSON as dictionaries, lists and text that know where they stand, with the faults of their notation."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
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


class Composer:
    def __init__(self, source: str) -> None:
        self.source = source
        self.faults: list[Fault] = []
        self._anchors: dict[str, Located] = {}
        self._sizes: dict[int, tuple[Located, int]] = {}
        self._expansion = 0

    def compose(self, events: Iterable[Event]) -> Located | None:
        items: list[Any] = []
        open_collections: list[tuple[list[Any], str, str | None, int]] = []
        for kind, text, anchor, start, end in events:
            if kind in ("{", "["):
                if len(open_collections) == limits.NESTING:
                    message = f"nested more than {limits.NESTING} levels deep"
                    raise Unreadable(Fault("too-large", message, start, end))
                open_collections.append((items, kind, anchor, start))
                items = []
                continue
            if kind == "end":
                outer, kind, anchor, start = open_collections.pop()
                item, items = self._collection(kind, items, start, end), outer
            elif kind == "alias":
                item = self._follow(text, start, end)
            else:
                item = _text(text, start, end, plain=kind == "plain")
            if anchor:
                self._anchors[anchor] = item
            items.append(item)
        return items[0] if items else None

    def _collection(self, kind: str, items: list[Any], start: int, end: int) -> Located:
        if start == end or self.source[end - 1] not in "]}":
            # A block ends where the next thing starts, which may be many comments later.
            end = max([start, *(item.end for item in items[-2:])])
        if self.source[end - 1 : end] in ("]", "}") and _SPLIT.search(self.source, start, end):
            items = list(self._rejoined(items, in_pairs=kind == "{"))
        collection = self._mapping(items) if kind == "{" else Sequence(items)
        collection.start, collection.end = start, end
        return collection

    def _mapping(self, items: list[Any]) -> Mapping:
        mapping = Mapping()
        merged: list[Mapping] = []
        for key, value in zip(items[::2], items[1::2], strict=False):
            if not isinstance(key, Text):
                help = "to use it as a name, put it in quotes"
                raise Unreadable(Fault("syntax", "a list or mapping cannot be a key", key.start, key.end, help))
            if key == "<<" and key.plain:
                merged += value if isinstance(value, Sequence) else [value]
            elif key in mapping:
                self._repeat(mapping, key, value)
            else:
                mapping[key] = value
        if not merged:
            return mapping
        for other in merged:
            if not isinstance(other, Mapping):
                raise Unreadable(Fault("syntax", "<< merges mappings only", other.start, other.end))
        # Merged keys come first, as other YAML readers have them; the first mapping to give a key wins.
        whole = Mapping({key: value for other in reversed(merged) for key, value in other.items()})
        whole.update(mapping)
        whole.flawed = mapping.flawed
        return whole

    def _repeat(self, mapping: Mapping, key: Text, value: Located) -> None:
        help = "keep one, or join the two"
        self.faults.append(Fault("duplicate-key", f"{key} is given twice", key.start, key.end, help))
        mapping.flawed = True
        first = mapping[key]
        if isinstance(first, Mapping) and isinstance(value, Mapping):
            # Names from either may be used further on.
            first.update({name: part for name, part in value.items() if name not in first})
            first.flawed = True

    def _rejoined(self, items: list[Any], in_pairs: bool) -> Iterator[Located]:
        """Undo YAML's cutting of `{x: min(a, b)}` and `{a: 0,5}` at the comma, and say how to write them."""
        position = 0
        while position < len(items):
            item, last = items[position], _last_piece(items, position, in_pairs)
            if last > position:
                whole = self.source[item.start : items[last].end]
                help = f'put it in quotes: "{whole}"'
                if "(" not in whole:
                    whole = whole.replace(",", ".")
                    help = f"write {whole}"
                item = _text(whole, item.start, items[last].end, plain=True)
                message = f"YAML splits {self.source[item.start : item.end]} at the comma"
                self.faults.append(Fault("syntax", message, item.start, item.end, help))
                # The pieces after a value became keys, and the last of them has an empty value too.
                last += in_pairs and position % 2 == 1 and last % 2 == 0
            yield item
            position = last + 1

    def _follow(self, name: str, start: int, end: int) -> Located:
        if name not in self._anchors:
            help = f"&{name} must be complete before *{name} is used; to use it as text, put it in quotes"
            raise Unreadable(Fault("syntax", f"the alias *{name} has nothing to stand for", start, end, help))
        self._expansion += self._size(self._anchors[name])
        if self._expansion > limits.ALIAS_EXPANSION:
            message = f"aliases expand to more than {limits.ALIAS_EXPANSION:,} values"
            raise Unreadable(Fault("too-large", message, start, end))
        return self._anchors[name]

    def _size(self, item: Located) -> int:
        if isinstance(item, Text):
            return 1 + len(item) // 100
        if id(item) not in self._sizes:
            parts = item.values() if isinstance(item, Mapping) else item
            self._sizes[id(item)] = item, 1 + sum(map(self._size, parts))
        return self._sizes[id(item)][1]


_SPLIT = re.compile(r"\(|\d,\d")


def _last_piece(items: list[Any], position: int, in_pairs: bool) -> int:
    """Where the text that starts at `position` really ends."""
    first = items[position]
    if not (isinstance(first, Text) and first.plain):
        return position
    if "(" not in first:
        after = items[position + 1 : position + 3]
        is_decimal_comma = (
            in_pairs
            and position % 2 == 1
            and first.lstrip("-").isdigit()
            and after[1:] == [""]
            and str(after[0]).rstrip("%").isdigit()
            and after[0].start == first.end + 1
        )
        return position + is_decimal_comma
    depth = 0
    for last, piece in enumerate(items[position : position + 40], position):
        if not (isinstance(piece, Text) and piece.plain):
            break
        depth += piece.count("(") - piece.count(")")
        if depth <= 0:
            return last
    return position


def _text(value: str, start: int, end: int, plain: bool) -> Text:
    text = Text(value)
    text.start, text.end, text.plain = start, end, plain
    return text
