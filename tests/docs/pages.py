"""Runs the examples of a page of the manual. To bring pages up to date: python -m tests.docs.pages [PAGE...]

A page runs from top to bottom in a scratch folder that has specs/. Its fenced blocks mean:

    console                  commands after `$ `, each followed by what it prints
    yaml title="name.yaml"   a file to write; any language will do
    python                   code to run, as a doctest if it has `>>>`
"""

import doctest
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

from mdpcli.cli.app import run

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(?P<info>.*)\n(?P<body>(?s:.*?))^```$", re.MULTILINE)


class Reader:
    def __init__(self):
        self.exit_code = 0
        self.variables = {}

    def follow(self, block):
        info, body = block["info"], block["body"]
        if title := re.search(r'title="(.+?)"', info):
            Path(title[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(title[1]).write_text(body, encoding="utf-8")
        elif info == "console":
            body = "".join(f"$ {command}\n{self.type(command)}" for command in re.findall(r"(?m)^\$ (.*)", body))
        elif info == "python" and ">>>" in body:
            test = doctest.DocTestParser().get_doctest(body, self.variables, "page", None, 0)
            assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, clear_globs=False).failed
            self.variables = test.globs
        elif info == "python":
            exec(body, self.variables)
        return f"```{info}\n{body}```"

    def type(self, command):
        if command.startswith("mdp ") and not re.search(r"[|<>&;$*]", command):  # Much quicker than a new process.
            screen = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
            with redirect_stdout(screen), redirect_stderr(screen):
                self.exit_code = run(shlex.split(command, comments=True)[1:])
            return screen.buffer.getvalue().decode()
        done = subprocess.run(
            f"(exit {self.exit_code}); {command}",
            shell=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONUTF8": "1"},
        )
        self.exit_code = done.returncode
        return done.stdout


def refreshed(page):
    """The page's text with the output that its examples give today."""
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        shutil.copytree(ROOT / "specs", "specs")
        return BLOCK.sub(Reader().follow, text)


if __name__ == "__main__":
    os.environ["COLUMNS"] = "80"
    for page in list(map(Path, sys.argv[1:])) or PAGES:
        page.write_text(refreshed(page), encoding="utf-8")
