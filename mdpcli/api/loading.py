"""Models and policies, from files or from memory."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mdpcli.diagnostics import UsageError
from mdpcli.model import Model
from mdpcli.spec import files, limits
from mdpcli.spec.loader import read_spec
from mdpcli.spec.policies import Choice, PolicyReader
from mdpcli.spec.reading import Reading
from mdpcli.spec.tree import Node, collector_paused, from_python


def load(path: str | os.PathLike[str], set: Mapping[str, Any] | None = None) -> Model:
    """The model of a spec or of a model file; `-` is standard input. `set` overrides params, gamma and horizon.

    Raises `SpecError` with every problem. Warnings are in `model.origin.warnings`.
    """
    return read_spec(read_tree(path), Path(path).parent, set).model


def load_text(
    text: str, file: str = "<text>", set: Mapping[str, Any] | None = None, folder: str | os.PathLike[str] | None = None
) -> Model:
    """Like `load`, for YAML or JSON in memory. A `source` is looked for in `folder`, by default that of `file`."""
    return read_spec(files.parse(text, file), Path(file).parent if folder is None else Path(folder), set).model


def file_name(path: str | os.PathLike[str]) -> str:
    return files.STDIN if path == "-" else os.fspath(path)


def read_tree(path: str | os.PathLike[str]) -> Node:
    """The tree of a spec. A model file stands for the spec that has it as its source."""
    file = file_name(path)
    if file != files.STDIN and Path(file).suffix.lower() not in files.SUFFIXES:
        from mdpcli.spec.source import is_model_file

        if is_model_file(Path(file)):
            Path(file).open("rb").close()  # A file that cannot be read is no fault of a spec.
            return from_python({"source": {"file": Path(file).name}}, file)
    return files.parse(files.read_text(file), file)


def load_policy(model: Model, policy: Any) -> Choice:
    """A policy from its name, an action, a file, a mapping or rules as in a spec, or an action for each state.

    The actions of a list or array are names, or positions in `model.actions`.
    """
    reading = Reading("<policy>", params=model.origin.params)
    reader = PolicyReader(reading, model, model.policies.named)
    with collector_paused():
        if isinstance(policy, os.PathLike) or (isinstance(policy, str) and _names_a_file(reader, policy)):
            file = os.fspath(policy)
            root = files.parse(files.read_text(file, limits.POLICY_FILE_BYTES), file)
            reading.add(*root.document.problems)
            choice = reader.read_file(root)
        else:
            choice = reader.read(from_python(_as_in_a_spec(model, policy), reading.file), "the policy")
    reading.finish()
    assert choice is not None
    return choice


def _names_a_file(reader: PolicyReader, name: str) -> bool:
    if "\n" in name:  # An arrow map.
        return False
    is_file = os.path.exists(name) and not os.path.isdir(name)  # noqa: PTH110, PTH112  Path raises on a long name.
    meanings = reader.meanings(name) + ["a file"] * is_file
    if len(meanings) > 1:
        advice = f"write ./{name} for the file, or rename it" if is_file else "rename one of them"
        raise UsageError(f"the policy {name} is both {' and '.join(meanings)}; {advice}")
    if not meanings and Path(name).suffix.lower() not in files.SUFFIXES:
        raise UsageError(f"{name} is not a policy, an action or a file; {reader.help(name)}")
    return is_file or not meanings


def _as_in_a_spec(model: Model, policy: Any) -> Any:
    if isinstance(policy, str | Mapping) or (isinstance(policy, list) and policy and isinstance(policy[0], Mapping)):
        return policy
    actions = np.asarray(policy)
    if actions.shape != (len(model.states),):
        raise UsageError(f"a policy needs one action for each of the {len(model.states):,} states")
    acting = np.flatnonzero(~model.rows.terminal)
    actions = actions[acting]
    if actions.dtype.kind in "iu":
        if len(actions) and not 0 <= actions.min() <= actions.max() < len(model.actions):
            raise UsageError(f"a policy's actions are numbered from 0 to {len(model.actions) - 1}")
        return dict(zip(model.states.take(acting), model.actions.take(actions), strict=True))
    return dict(zip(model.states.take(acting), actions.tolist(), strict=True))
