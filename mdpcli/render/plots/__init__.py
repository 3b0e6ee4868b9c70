"""Pictures of results. Importing this needs matplotlib."""

from mdpcli.render.plots.landscapes import result_figure
from mdpcli.render.plots.series import rollout_figure, sweep_figure
from mdpcli.render.plots.style import save_figure

__all__ = ["result_figure", "rollout_figure", "save_figure", "sweep_figure"]
