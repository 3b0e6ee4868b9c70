"""`mdp convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from mdpcli.cli import options
from mdpcli.cli.job import running
from mdpcli.cli.outputs import check_writable
from mdpcli.render.text import count, safe

Source = Annotated[str, Argument(metavar="IN", help="A spec, or a CSV, NPZ, DRN or Cassandra file.")]
Target = Annotated[Path, Argument(metavar="OUT", help="A .yaml, .json, .csv, .npz, .drn, .dot or .mmd file.")]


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
