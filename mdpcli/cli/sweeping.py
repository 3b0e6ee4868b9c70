"""`mdp sweep`."""

from typing import Annotated

from typer import Exit, Option

from mdpcli.cli import options
from mdpcli.cli.job import running
from mdpcli.render.numbers import digits_for


def sweep(
    spec: options.Spec,
    set: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="NAME=VALUES",
            help="Values of a param, gamma or horizon: a list 6,12,24, whole numbers 1..5, "
            "or ten evenly spaced 0.5..0.99:10. Several form a grid.",
        ),
    ] = None,
    jobs: Annotated[int, Option("--jobs", metavar="N", help="Share the work among N local processes.")] = 1,
    cluster: Annotated[
        str | None, Option("--cluster", metavar="ADDRESS", help="Share it among the workers of a Dask scheduler.")
    ] = None,
    tolerance: options.Tolerance = options.TOLERANCE,
    relative: options.Relative = False,
    format: options.Format = "table",
    output: options.Output = None,
    plot: options.Plot = None,
) -> None:
    """Solve over a range of settings, and mark where the policy changes.

    Example:
      mdp sweep queue.yaml --set fee=6,12,24
      mdp sweep forest.yaml --set gamma=0.5..0.99:10 --jobs 4
    """
    from mdpcli.api import sweeping
    from mdpcli.render.insight import sweep as views

    with running(format, output, plot) as job:
        swept = sweeping.sweep(
            spec, options.settings(set), jobs=jobs, cluster=cluster, tolerance=tolerance, relative=relative
        )
        job.warn(views.problems(swept))
        job.write(
            table=lambda: views.as_text(swept, digits_for(tolerance)),
            json=lambda: views.as_json(swept),
            csv=lambda: views.as_csv(swept),
        )
        if plot:
            from mdpcli.render.plots import sweep_figure

            job.draw(sweep_figure(swept))
        if faults := {point.fault.code for point in swept.rows if point.fault}:
            raise Exit(3 if faults == {"precision-not-reached"} else 1)
