"""Writes a file all at once or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal


@contextmanager
def atomic_open(path: str | os.PathLike[str], mode: Literal["w", "wb"] = "w") -> Iterator[IO[Any]]:
    """Like `open`, but `path` changes only if the block ends well. Text is UTF-8, with line ends as written."""
    options: dict[str, Any] = {} if mode == "wb" else {"encoding": "utf-8", "newline": ""}
    target = Path(path)
    if target.exists() and not target.is_file():  # A device or a pipe is written to, never replaced.
        with target.open(mode, **options) as file:
            yield file
        return
    target = target.resolve()
    draft = target.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        with draft.open(mode, **options) as file:
            yield file
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):  # The user knows nothing of the draft.
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        if draft.exists():
            draft.unlink()
