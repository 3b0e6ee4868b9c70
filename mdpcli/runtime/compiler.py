"""Turns a kernel into machine code with Numba, cached on disk."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core import caching, event

from mdpcli.runtime import progress


class _Announcer(event.Listener):
    def on_start(self, _: object) -> None:
        progress.report("compiling, which happens only once")

    def on_end(self, _: object) -> None:
        progress.report("working")


event.register("numba:compile", _Announcer())


class _Cache(caching.FunctionCache):
    """Only saves time, so a damaged file or a full disk means compiling again and nothing worse."""

    def load_overload(self, *arguments: Any) -> Any:
        with self._dropped_on_failure():
            return super().load_overload(*arguments)

    def save_overload(self, *arguments: Any) -> None:
        with self._dropped_on_failure():
            super().save_overload(*arguments)

    @contextmanager
    def _dropped_on_failure(self) -> Iterator[None]:
        """The index is written first, so after a failure it may point at the code of an older kernel."""
        try:
            yield
        except Exception:  # Unpickling a damaged file may raise anything.
            with suppress(OSError):
                Path(self._cache_file._index_path).unlink()


def compile_kernel(function: Callable[..., Any], callees: Mapping[str, Any]) -> Callable[..., Any] | None:
    """The compiled function, which calls `callees` by name and releases the GIL. None if Numba is switched off."""
    if numba.config.DISABLE_JIT:
        return None
    rebound = FunctionType(function.__code__, {**function.__globals__, **callees}, function.__name__)
    # Kernels never allocate, so they need no reference counts, which threads would fight over.
    compiled = numba.njit(rebound, nogil=True, error_model="numpy", _nrt=False, forceinline=True)
    with suppress(RuntimeError):  # Neither the package's folder nor the user's cache can be written.
        compiled._cache = _Cache(rebound)
    return compiled
