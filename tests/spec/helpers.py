import pytest

from mdpcli.api.loading import load_text
from mdpcli.diagnostics import SpecError


def model_of(text):
    return load_text(text if "horizon" in text else f"{text}\ngamma: 0.9")


def problems(text):
    """Each error as its code, the text that it points at, and its message."""
    with pytest.raises(SpecError) as refusal:
        model_of(text)
    lines = text.splitlines()
    return [
        (problem.code, lines[span.line - 1][span.column - 1 : span.end_column - 1], problem.message)
        for problem in refusal.value.diagnostics
        if (span := problem.span)
    ]


def only_problem(text, code, pointed_at, saying):
    [(found_code, found_text, message)] = problems(text)
    assert (found_code, found_text) == (code, pointed_at)
    assert saying in message
