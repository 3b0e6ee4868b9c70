"""A spec in a form that can travel to a worker."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from mdpcli.api.loading import read_tree
from mdpcli.diagnostics import Diagnostic, MdpError
from mdpcli.model import Model
from mdpcli.spec.loader import read_spec
from mdpcli.spec.tree import Node


@dataclass(frozen=True)
class Parcel:
    """The spec is parsed once, for all the points. `files` is None where its folder is at hand."""

    root: Node
    files: dict[str, bytes] | None

    @classmethod
    def of(cls, path: str | os.PathLike[str], with_source: bool) -> Parcel:
        root = read_tree(path)
        return cls(root, _source_files(root) if with_source else None)

    @property
    def file(self) -> str:
        return self.root.document.file

    @contextmanager
    def loaded(self, settings: dict[str, str]) -> Iterator[Model]:
        home = Path(self.file).parent
        if self.files is None:
            yield read_spec(self.root, home, settings).model
            return
        with TemporaryDirectory() as folder:
            for name, data in self.files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(data)
            try:
                yield read_spec(self.root, Path(folder), settings).model
            except MdpError as error:
                raise type(error)(*(_moved(problem, folder, str(home)) for problem in error.diagnostics)) from None


def _source_files(root: Node) -> dict[str, bytes]:
    """The file that `source` names, if the spec may read it. Otherwise the reader will say what is wrong."""
    source = root.value.get("source") if root.is_mapping else None
    name = source.get("file") if isinstance(source, dict) else None
    if not isinstance(name, str) or Path(name).is_absolute() or ".." in Path(name).parts:
        return {}
    folder = Path(root.document.file).parent
    if not os.path.isfile(folder / name):  # noqa: PTH113 - Path.is_file raises for a name that is too long.
        return {}
    is_allowed = not root.document.is_text or (folder / name).resolve().is_relative_to(folder.resolve())
    return {str(name): (folder / name).read_bytes()} if is_allowed else {}


def _moved(problem: Diagnostic, folder: str, home: str) -> Diagnostic:
    """Pointing at the user's file instead of the worker's copy."""
    span = problem.span and problem.span._replace(file=str(Path(problem.span.file.replace(folder, home))))
    return problem._replace(message=problem.message.replace(folder, home), span=span)
