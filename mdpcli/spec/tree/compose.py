"""Builds located data from the events of a parser: follows aliases, merges keys and finds repeated ones."""

from collections.abc import Iterable
from typing import Any

from mdpcli.spec import limits
from mdpcli.spec.tree import slips
from mdpcli.spec.tree.located import Event, Fault, Located, Mapping, Sequence, Text, Unreadable, text_at, too_deep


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
                    raise Unreadable(too_deep(start))
                open_collections.append((items, kind, anchor, start))
                items = []
                continue
            if kind == "end":
                has_brackets = end > start
                outer, kind, anchor, start = open_collections.pop()
                item, items = self._collection(kind, items, start, end, has_brackets), outer
            elif kind == "alias":
                item = self._follow(text, start, end)
            else:
                item = text_at(text, start, end, plain=kind == "plain")
            if anchor:
                self._anchors[anchor] = item
            items.append(item)
        return items[0] if items else None

    def _collection(self, kind: str, items: list[Any], start: int, end: int, has_brackets: bool) -> Located:
        if not has_brackets:
            # A block ends where the next thing starts, which may be many comments later.
            end = max([start, *(item.end for item in items[-2:])])
        elif slips.SIGNS.search(self.source, start, end):
            items = list(slips.rejoined(self.source, items, kind == "{", self.faults))
            items = list(slips.unglued(items, self.faults)) if kind == "{" else items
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
        if len(self.faults) < limits.REPEATS:
            earlier: Any = next(other for other in mapping if other == key)
            line = self.source.count("\n", 0, earlier.start) + 1
            help = f"it is first given in line {line}; {help}"
        self.faults.append(Fault("duplicate-key", f"{key} is given twice", key.start, key.end, help))
        mapping.flawed = True
        first = mapping[key]
        if isinstance(first, Mapping) and isinstance(value, Mapping):
            # Names from either may be used further on.
            first.update({name: part for name, part in value.items() if name not in first})
            first.flawed = True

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
