"""Wrong specs, each paired with its exact output. `python -m tests.spec.mistakes` writes the outputs afresh."""

import io
import re
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

import mdpcli
from mdpcli.render.diagnostic_views import diagnostics_text

FILES = sorted((Path(__file__).parent / "wrong").glob("*.txt"))


def cases(file):
    """The name, text and output of each spec."""
    for name, body in re.findall(r"(?ms)^=== (\S+)\n(.*?)(?=^=== |\Z)", file.read_text(encoding="utf-8")):
        text, _, output = body.partition(">>>\n")
        yield name, text, output.rstrip("\n")


def output_for(name, text):
    with TemporaryDirectory() as folder, chdir(folder):
        Path(name).write_text(text, encoding="utf-8")
        console = Console(file=io.StringIO(), width=120, color_system=None)
        console.print(diagnostics_text(mdpcli.test(name).diagnostics))
    return "\n".join(line.rstrip() for line in console.file.getvalue().splitlines())


if __name__ == "__main__":
    for file in FILES:
        pairs = [f"=== {name}\n{text}>>>\n{output_for(name, text)}\n" for name, text, _ in cases(file)]
        file.write_text("\n".join(pairs), encoding="utf-8")
