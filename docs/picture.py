"""Draws docs/solve.svg from the real output of `mdp solve`. Run it from the top of the checkout."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

ARGUMENTS = ["solve", "specs/russell-4x3.yaml"]
TERMINAL = {"FORCE_COLOR": "1", "COLORTERM": "truecolor", "COLUMNS": "72", "PYTHONUTF8": "1"}


def picture() -> str:
    command = [sys.executable, "-m", "mdpcli", *ARGUMENTS]
    output = subprocess.check_output(command, env=os.environ | TERMINAL, encoding="utf-8")
    console = Console(file=io.StringIO(), record=True, width=int(TERMINAL["COLUMNS"]))
    console.print(Text(f"$ mdp {' '.join(ARGUMENTS)}\n") + Text.from_ansi(output.rstrip()))
    # Without its web fonts, the picture fetches nothing.
    return re.sub(r"@font-face \{.*?\}\s*", "", console.export_svg(title="", unique_id="mdp"), flags=re.DOTALL)


if __name__ == "__main__":
    Path(__file__).with_name("solve.svg").write_text(picture(), encoding="utf-8")
