"""`mdp examples` and `mdp convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from mdpcli.api.loading import examples as bundled
from mdpcli.cli import options
from mdpcli.cli.job import check_writable, running
from mdpcli.diagnostics import UsageError
from mdpcli.render.examples import describe, examples_text
from mdpcli.render.text import count, safe
from mdpcli.wording import choices

Name = Annotated[
    str | None,
    Argument(
        metavar="[NAME]", help="The spec to print, or a table that one reads.", autocompletion=lambda: list(bundled())
    ),
]

Source = Annotated[str, Argument(metavar="IN", help="A spec, or a CSV, NPZ, DRN or Cassandra file.")]
Target = Annotated[Path, Argument(metavar="OUT", help="A .yaml, .json, .csv, .npz, .drn, .dot or .mmd file.")]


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
        files |= {table.name: table for table in next(iter(files.values())).parent.glob("*.csv")}
        if name not in files:
            raise UsageError(f"there is no example {name!r}; {choices(name, files)}")
        if format != "table":
            raise UsageError("an example is printed as YAML; `mdp convert` gives other formats")
        job.write(yaml=lambda: files[name].read_text(encoding="utf-8"))


def convert(source: Source, target: Target, set: options.Set = None) -> None:
    """Write a model in another format, or draw its graph.

    OUT's suffix picks the format. A warning says what that format cannot hold.

    Example:
      mdp convert robot.csv robot.yaml --set gamma=0.9
    """
    from mdpcli.api import exchange

    with running() as job:
        check_writable(target)
        model, warnings = exchange.convert(source, target, options.settings(set))
        job.warn(warnings)
        job.note(f"Wrote {count(len(model.states), 'state')} to {safe(target)}.")
