"""`mdp examples`."""

from typing import Annotated

from typer import Argument

from mdpcli.api.examples import examples as bundled
from mdpcli.cli import options
from mdpcli.cli.job import running
from mdpcli.diagnostics import UsageError
from mdpcli.render.examples import describe, examples_text
from mdpcli.wording import choices

Name = Annotated[
    str | None, Argument(metavar="[NAME]", help="The spec to print.", autocompletion=lambda: list(bundled()))
]


def examples(name: Name = None, format: options.Format = "table", output: options.Output = None) -> None:
    """List the bundled specs, or print one.

    Example:
      mdp examples student > student.yaml
    """
    files = bundled()
    if name is None:
        with running(format, output) as job:
            rows = [describe(path) for path in files.values()]
            job.write(
                table=lambda: examples_text(rows),
                json=lambda: {"examples": rows},
                csv=lambda: {key: [row[key] for row in rows] for key in rows[0]},
            )
        return
    with running("yaml", output) as job:
        name = name.removesuffix(".yaml")
        if name not in files:
            raise UsageError(f"there is no example {name!r}; {choices(name, files)}")
        if format != "table":
            raise UsageError("an example is printed as YAML; `mdp convert` gives other formats")
        job.write(yaml=lambda: files[name].read_text(encoding="utf-8"))
