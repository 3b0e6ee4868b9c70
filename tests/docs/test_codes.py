"""The manual's tables of diagnostic codes: every code is there, and its example brings it about."""

import re
from pathlib import Path

import pytest

from mdpcli.diagnostics import WARNINGS
from mdpcli.render.codes import CODES
from tests.docs.pages import ROOT

TABLES = (ROOT / "docs/diagnostics.md").read_text(encoding="utf-8").partition("## Errors")[2]
EXAMPLES = dict(re.findall(r"(?m)^\| `(.+?)` \|.*\|(?: `(.+)`)? \|$", TABLES))
POMDP = "discount: 0.9\nvalues: reward\nstates: 1\nactions: 1\nobservations: 1\nT: * identity\nO: * uniform\n"


def test_every_code_is_listed_under_its_severity():
    assert EXAMPLES.keys() == CODES.keys()
    assert {code for code in CODES if f"| `{code}` |" in TABLES.partition("## Warnings")[2]} == WARNINGS
    assert {code for code, example in EXAMPLES.items() if not example} == {"policy-mismatch", "worker-failed"}


@pytest.mark.parametrize("code", [code for code, example in EXAMPLES.items() if example])
def test_an_example_gives_its_code_alone(mdp, code):
    example = EXAMPLES[code]
    Path("empty").mkdir()
    Path("tiny.pomdp").write_text(POMDP)
    Path("bad.yaml").write_text(example)
    if example.startswith("mdp "):
        ran = mdp(*example.split()[1:])
    else:
        ran = mdp("solve" if code == "endless-policy" else "test", "bad.yaml")
    assert set(re.findall(r"(?m)^(?:error|warning)\[(.+?)\]", ran.out + ran.err)) == {code}
