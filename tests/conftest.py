import json
from pathlib import Path
from typing import NamedTuple

import pytest

from mdpcli.cli.app import run

SPECS = Path(__file__).parent.parent / "specs"


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda constant: pytest.fail(f"{constant} is not JSON"))


@pytest.fixture(autouse=True)
def plain_terminal(monkeypatch):
    """Output is the same wherever the tests run."""
    for name in ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE", "GITHUB_ACTIONS", "PY_COLORS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture
def mdp(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in `tmp_path`, which has the bundled specs in `specs/`."""
    (tmp_path / "specs").symlink_to(SPECS)
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        capsys.readouterr()
        return Ran(run([str(argument) for argument in arguments]), *capsys.readouterr())

    return call
