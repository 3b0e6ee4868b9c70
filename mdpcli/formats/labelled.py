"""Arrays with labels, which are read by label and never by position. pandas is told by its attributes alone."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mdpcli.diagnostics import UsageError
from mdpcli.model import Listed, Names, Numbered
from mdpcli.wording import listing


def is_labelled(given: Any) -> bool:
    return hasattr(given, "iloc") and hasattr(given, "axes")


def as_array(given: Any) -> Any:
    """Uneven lists become an array of objects, which the caller's check of its shape or type refuses."""
    try:
        return np.asarray(given)
    except ValueError:
        return np.fromiter(given, object)


def positions(labels: Iterable[Any], names: Names | None, what: str) -> list[int]:
    """Labels are names or else, if they are 0, 1, ... in any order, positions."""
    texts = list(map(str, labels))
    if len(set(texts)) < len(texts):
        raise UsageError(f"{what} has a label twice")
    numbered = Numbered(len(texts if names is None else names))
    for known in [numbered] if names is None else [names, numbered]:
        found = [position for text in texts if (position := known.find(text)) is not None]
        if len(found) == len(texts) and (known is names or len(found) == len(known)):
            return found
    strays = [text for text in texts if names is None or names.find(text) is None]
    raise UsageError(f"{what} has labels that name nothing in the model: {listing(strays, 4)}")


class Labels:
    """The states or the actions, which several arrays share. Unless they have names, the first labels give them."""

    def __init__(self, names: Names | None) -> None:
        self.names = names

    def order(self, labels: Any, what: str) -> Any:
        texts = list(map(str, labels))
        if self.names is None and set(texts) != set(Numbered(len(texts))):
            self.names = Listed(texts)
        if self.names is not None and len(self.names) != len(texts):
            raise UsageError(f"{what} has {len(texts):,} labels in place of {len(self.names):,}")
        return np.argsort(positions(texts, self.names, what))


def aligned(given: Any, what: str, *axes: Labels | None) -> Any:
    """A labelled array as a bare one, in the order of these axes. Anything else stays as it is."""
    if not is_labelled(given):
        return given
    is_square = given.ndim == len(axes) == 2 and axes[0] is axes[1]
    if is_square and len({frozenset(map(str, own)) for own in given.axes}) > 1:
        raise UsageError(f"{what} must have the same labels on its rows and its columns")
    array = given.to_numpy()
    for number, (axis, labels) in enumerate(zip(axes, given.axes, strict=False)):
        array = array.take(axis.order(labels, what), number) if axis else array
    return array
