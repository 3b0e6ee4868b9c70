"""Lets long work say how far it is, without knowing who listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(activity: str, share_done: float | None = None) -> None:
    """Say what is going on and, if known, how much of it is done. Cheap enough to call every sweep."""
    if listener := _listener.get():
        listener(activity, share_done)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send reports to `listener`; None silences the inner steps of a job that reports for itself."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
