"""Names of states and actions. They are made on demand: a million states hold no million strings."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from mdpcli.linalg.arrays import Indices, indices


class Names(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, positions: Indices) -> list[str]:
        """The names at these positions, in bulk."""

    @abstractmethod
    def find(self, name: str) -> int | None:
        """The position of a name, if it is one."""

    def select(self, pattern: str) -> Indices:
        """The positions that a user means by `pattern`; none if it means nothing."""
        position = self.find(pattern)
        return indices([] if position is None else [position])

    def __getitem__(self, position: int) -> str:
        return self.take(np.array([position]))[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self.take(np.arange(len(self))))


class Listed(Names):
    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)

    def __len__(self) -> int:
        return len(self.names)

    def take(self, positions: Indices) -> list[str]:
        return [self.names[position] for position in positions.tolist()]

    def find(self, name: str) -> int | None:
        return self._positions.get(name)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}


class Numbered(Names):
    """`0`, `1`, `2`, ..."""

    def __init__(self, count: int) -> None:
        self.count = count

    def __len__(self) -> int:
        return self.count

    def take(self, positions: Indices) -> list[str]:
        return list(map(str, positions.tolist()))

    def find(self, name: str) -> int | None:
        if name.isdecimal() and len(name) < 12 and str(int(name)) == name and int(name) < self.count:
            return int(name)
        return None


class NoActions(Listed):
    """Those of a chain: each state that is not terminal has the same, nameless one."""

    def __init__(self) -> None:
        super().__init__([""])
