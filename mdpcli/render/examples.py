"""The list of bundled specs."""

from pathlib import Path

import yaml
from rich.console import RenderableType
from rich.text import Text

from mdpcli.render.tables import table

FORMS = ("transitions", "chain", "grid", "variables", "source")


def describe(path: Path) -> dict[str, str]:
    spec = yaml.load(path.read_bytes(), yaml.BaseLoader)
    return {"name": path.stem, "form": next(form for form in FORMS if form in spec), "title": spec.get("name", "")}


def examples_text(rows: list[dict[str, str]]) -> list[RenderableType]:
    made = table("name", "form", "title")
    for row in sorted(rows, key=lambda row: FORMS.index(row["form"])):
        made.add_row(Text(row["name"], "cyan"), Text(row["form"], "dim"), row["title"])
    return [made, "", Text("To start from one: mdp examples student > student.yaml", "dim")]
