"""A spec's params, and the settings that override them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from mdpcli.diagnostics import SpecError, UsageError
from mdpcli.lang.calculator import Param
from mdpcli.lang.parser import is_name
from mdpcli.spec import files, limits
from mdpcli.spec.reading import Fields, Reading
from mdpcli.spec.tree import Node, from_python
from mdpcli.wording import choices


def read_settings(top: Fields, settings: Mapping[str, Any]) -> Fields:
    """Each setting as a node that stands in for the spec's own. Raises `UsageError`."""
    params = top["params"].value if "params" in top and top["params"].is_mapping else {}
    known = [*params, "gamma", "horizon"]
    overrides = {}
    for name, value in settings.items():
        if name not in known:
            raise UsageError(f"cannot set {name}, which is no param of this spec; {choices(name, known)}")
        try:
            data = files.parse(value, "").value if isinstance(value, str) and value.startswith("[") else value
            overrides[name] = from_python(data, "")
            trial = Reading("", params=dict.fromkeys(params, Fraction(1)))
            _param(trial, overrides[name], f"{name}={value}")
            trial.finish()
        except SpecError as error:
            raise UsageError(f"cannot set {name} to {value}, which is not a number or a list of numbers") from error
    return overrides


def read_params(reading: Reading, node: Node, overrides: Mapping[str, Node]) -> None:
    """From top to bottom, so that a param may use those above it."""
    given = reading.mapping(node, "params", "such as {alpha: 0.8}")
    reading.calculator.to_come = given
    for name, value in (given or {}).items():
        if not is_name(name):
            help = "use letters, digits and _, and start with a letter"
            reading.report("bad-expression", f"{name} cannot be the name of a param", value.key, help)
            reading.params.update({word: None for word in re.findall(r"\w+", name) if word not in reading.params})
        reading.params[name] = _param(reading, overrides.get(name, value), f"the param {name}")


def _param(reading: Reading, node: Node, what: str, depth: int = 0) -> Param | None:
    if node.is_text and node.value.lower() in ("true", "false"):
        return Fraction(node.value.lower() == "true")
    if not node.is_list or depth > limits.NESTING:
        return reading.number(node, what)
    values = [_param(reading, element, what, depth + 1) for element in node.elements()]
    known = tuple(value for value in values if value is not None)
    return known if len(known) == len(values) else None
