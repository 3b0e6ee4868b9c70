"""Turns a kernel into machine code with Numba, cached on disk."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any

import numba
from numba.core import event

from mdpcli.runtime import progress
from mdpcli.runtime.jit import Kernel


class _Announcer(event.Listener):
    def on_start(self, _: object) -> None:
        progress.report("compiling, which happens only once")

    def on_end(self, _: object) -> None:
        progress.report("working")


event.register("numba:compile", _Announcer())


@cache
def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """The compiled function, which calls the compiled forms of other kernels and releases the GIL."""
    scope = dict(function.__globals__)
    for name in function.__code__.co_names:
        if isinstance(callee := scope.get(name), Kernel):
            scope[name] = compile_kernel(callee.function)
    rebound = FunctionType(function.__code__, scope, function.__name__)
    # Kernels never allocate, so they need no reference counts, which threads would fight over.
    compiled = numba.njit(rebound, nogil=True, error_model="numpy", _nrt=False, forceinline=True)
    with suppress(RuntimeError):  # Neither the package's folder nor the user's cache can be written.
        compiled.enable_caching()
    return compiled
