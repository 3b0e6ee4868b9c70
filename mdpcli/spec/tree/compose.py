"""Builds located data from the events of a parser: follows aliases, merges keys and finds repeated ones.

It also finds the slips that YAML accepts, mostly inside `{ }` and `[ ]`. Each is reported, and read as it was meant.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from mdpcli.spec import limits
from mdpcli.spec.tree.located import Event, Fault, Located, Mapping, Sequence, Text, Unreadable, text_at, too_deep
from mdpcli.spec.tree.quoting import COMPREHENSION, misread

_SIGNS = re.compile(r"\(|\d,\d|:\S|=")  # Without one of these there is no slip to look for.
_ASSIGNMENT = re.compile(r"\w+=-?\w+")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+")
_ONE_NUMBER = re.compile(r"-?[1-9]\d{0,2},\d{3}|-?0,\d{2,}")
_DIGITS = re.compile(r"-?\d+%?")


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
        if fault := self._may_be_formula(kind, items, start, end, has_brackets) and misread(self.source, start, end):
            self.faults.append(fault)
            return text_at(self.source[start:end], start, end)
        if has_brackets and _SIGNS.search(self.source, start, end):
            items = list(_rejoined(self.source, items, kind == "{", self.faults))
            items = list(_unglued(items, self.faults)) if kind == "{" else items
        collection = self._mapping(items) if kind == "{" else Sequence(items)
        collection.start, collection.end = start, end
        return collection

    def _may_be_formula(self, kind: str, items: list[Any], start: int, end: int, has_brackets: bool) -> bool:
        if kind == "[":
            return has_brackets and bool(COMPREHENSION.search(self.source, start, end))
        return not has_brackets and _is_plain(items[0]) and items[0].count("[") > items[0].count("]")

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


def _rejoined(source: str, items: list[Any], in_pairs: bool, faults: list[Fault]) -> Iterator[Any]:
    """Undo the cutting of `{x: min(a, b)}`, `{state: a=0,b=1}` and `{a: 0,5}` at the comma."""
    position = 0
    while position < len(items):
        item, last = items[position], _last_piece(items, position, in_pairs)
        if last > position:
            written = source[item.start : items[last].end]
            meant = written.replace(",", ".") if item.lstrip("-").isdigit() else written
            help = f'put it in quotes: "{meant}"' if meant == written else f"write {meant}"
            if _THOUSANDS.fullmatch(written):
                meant = written.replace(",", "")
                help = f"write {meant}" + f", or {written.replace(',', '.')} for a decimal" * (written.count(",") == 1)
            item = text_at(meant, item.start, items[last].end)
            faults.append(Fault("syntax", f"YAML splits {written} at the comma", item.start, item.end, help))
            # The pieces after a value became keys, and the last of them has an empty value too.
            last += in_pairs and position % 2 == 1 and last % 2 == 0
        yield item
        position = last + 1


def _unglued(items: list[Any], faults: list[Fault]) -> Iterator[Any]:
    """Undo the reading of `{a:1}` as the key `a:1` without a value."""
    for key, value in zip(items[::2], items[1::2], strict=False):
        if _is_plain(key) and _is_plain(value) and not value and ":" in key.strip(":"):
            name, _, rest = key.rpartition(":")
            faults.append(Fault("syntax", f"YAML reads {key} as one word", key.start, key.end, f"write {name}: {rest}"))
            yield from (text_at(name, key.start, key.start + len(name)), text_at(rest, key.end - len(rest), key.end))
        else:
            yield from (key, value)


def _last_piece(items: list[Any], position: int, in_pairs: bool) -> int:
    """Where the text that starts at `position` really ends."""
    first = items[position]
    if not _is_plain(first):
        return position
    if "(" not in first:
        return _last_touching(items, position) if in_pairs else _last_of_number(items, position)
    depth = 0
    for last, piece in enumerate(items[position : position + 40], position):
        # Only the last piece of a key can have a value.
        if not _is_plain(piece) or (in_pairs and last > position and last % 2 == 1 and piece):
            break
        depth += piece.count("(") - piece.count(")")
        if depth <= 0:
            return last
    return position


def _last_touching(items: list[Any], position: int) -> int:
    """The same for the pieces of a decimal or of a state's name, which become keys without values."""
    is_value = position % 2 == 1
    piece = _ASSIGNMENT if _ASSIGNMENT.fullmatch(items[position]) else _DIGITS
    if not piece.fullmatch(items[position]) or (piece is _DIGITS and not is_value):
        return position
    last = position
    for key in range(position + 2 - is_value, len(items) - 1, 2):
        is_bare = items[key + 1 if is_value else key - 1] == ""
        touches = _is_plain(items[key]) and items[key].start == items[last].end + 1
        if not (is_bare and touches and piece.fullmatch(items[key])):
            break
        last = key
    return last


def _last_of_number(items: list[Any], position: int) -> int:
    """The same in a list such as `[1,500, 2,000]`, where only the spaces tell which commas part its elements."""
    pair = items[position : position + 2]
    if len(pair) < 2 or not all(map(_is_plain, pair)) or pair[1].start != pair[0].end + 1:
        return position
    before, after = items[max(position - 1, 0) : position], items[position + 2 : position + 3]
    gaps = [pair[0].start - item.end for item in before] + [item.start - pair[1].end for item in after]
    is_set_off = bool(gaps) and min(gaps) > 1
    return position + (is_set_off and bool(_ONE_NUMBER.fullmatch(",".join(pair))))


def _is_plain(item: Any) -> bool:
    return isinstance(item, Text) and item.plain
