"""Puts text on stdout, on stderr or in a file."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from rich.console import Console, RenderableType

from mdpcli.render.text import finished
from mdpcli.runtime.disk import atomic_open


def console_for(stream: IO[str]) -> Console:
    """A console that takes every string as plain text."""
    colours: Any = None if os.environ.get("NO_COLOR") else "auto"  # Left to itself, rich would keep bold and dim.
    return Console(file=stream, markup=False, emoji=False, highlight=False, color_system=colours)


@contextmanager
def opened(path: Path | None) -> Iterator[IO[str]]:
    """The file, which changes only if all goes well, or else stdout."""
    if path is None:
        yield sys.stdout
    else:
        with atomic_open(path) as file, io.TextIOWrapper(file, "utf-8") as stream:
            yield stream


def show(renderables: Iterable[RenderableType], stream: IO[str], wrap: bool = True) -> None:
    """Write for a reader, in the stream's own width, colours and encoding."""
    console = console_for(stream)
    with console.capture() as capture:
        for renderable in renderables:
            console.print(renderable, soft_wrap=not wrap)
    send([finished(capture.get(), console.options.ascii_only)], stream, console.encoding)


def send(texts: Iterable[str], stream: IO[Any], encoding: str = "utf-8") -> None:
    """Write to the end, or quietly as far as the reader of a pipe cares to read."""
    binary = stream.buffer  # type: ignore[attr-defined]
    try:
        for text in texts:
            binary.write(text.encode(encoding, "backslashreplace"))
        binary.flush()
    except OSError as error:
        # What is left in the buffer would fail once more when the stream is closed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise
