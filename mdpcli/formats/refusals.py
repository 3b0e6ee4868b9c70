"""How the readers of other tools' files report what is wrong."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np

from mdpcli.diagnostics import Diagnostic, Span, SpecError
from mdpcli.linalg.arrays import Mask

MOST_REPORTED = 10  # Of one kind of problem.

Locator = Callable[[int], Span | None]


def refuse(code: str, message: str, span: Span | None = None, fix: str | None = None) -> NoReturn:
    raise SpecError(Diagnostic(code, message, span, fix)) from None


def first_few(faulty: Mask) -> list[int]:
    return np.flatnonzero(faulty)[:MOST_REPORTED].tolist()


def line_span(file: str, line: int, width: int = 0) -> Span:
    return Span(file, line, 1, line, width + 1)


def hidden_state_warning(span: Span | None) -> Diagnostic:
    message = "this is a POMDP, and is read as its underlying MDP, in which the state is known"
    return Diagnostic("partially-observable", message, span, "the values are an optimistic bound on the POMDP's")
