"""Many episodes: the first few, and the distribution of all their returns."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from mdpcli.model import Model
from mdpcli.model.arrays import Numbers
from mdpcli.model.grid import GridCells
from mdpcli.render.data import Columns
from mdpcli.render.maps import path_text
from mdpcli.render.numbers import aligned, number, numbers
from mdpcli.render.returns import return_name
from mdpcli.render.tables import bar, table
from mdpcli.render.text import count, glued, heading, pays_anything, safe
from mdpcli.render.trajectories import trajectory_text
from mdpcli.simulate.result import Rollout, Trajectory

Parts = Iterator[RenderableType]

PATH_STEPS = 10_000
MOST_BARS = 12
QUANTILES = {"least": 0, "5%": 0.05, "25%": 0.25, "median": 0.5, "75%": 0.75, "95%": 0.95, "most": 1}


def rollout_text(rollout: Rollout, show: int, policy_name: str, own_limit: bool) -> Parts:
    """`own_limit` if the user chose where to cut episodes."""
    model = rollout.model
    yield heading(model, episodes_subject(rollout, policy_name))
    pays = pays_anything(model)
    trajectories = rollout.trajectories(show, PATH_STEPS)
    for position, trajectory in enumerate(trajectories):
        yield from ("", *trajectory_text(rollout, position + 1, trajectory, pays))
    if trajectories and isinstance(model.states, GridCells):
        yield from ("", *path_text(model, model.states, trajectories[0].states, trajectories[0].rows))
    returns = without_noise(rollout.returns)
    varies = bool(returns.min() < returns.max())
    if varies:
        yield ""
        yield _histogram(returns, return_name(model))
    yield from ("", _summary(rollout, pays, varies, own_limit))


def rollout_json(rollout: Rollout, show: int) -> dict[str, Any]:
    def trajectory_json(trajectory: Trajectory) -> dict[str, Any]:
        steps = _steps(rollout.model, trajectory)
        return {
            "return": trajectory.value,
            "truncated": trajectory.truncated,
            **({} if trajectory.final is None else {"final": trajectory.final}),
            "steps": (dict(zip(steps, step, strict=True)) for step in zip(*steps.values(), strict=True)),
        }

    return {
        "seed": rollout.seed,
        "episodes": rollout.episodes,
        "max_steps": rollout.max_steps,
        "mean_return": rollout.mean_return,
        "std_error": rollout.std_error,
        "interval": rollout.interval,
        "exact_value": rollout.exact_value,
        "truncated": rollout.truncated,
        "mean_steps": rollout.lengths.mean(),
        "quantiles": dict(zip(map(str, QUANTILES.values()), _quantiles(rollout.returns), strict=True)),
        "trajectories": map(trajectory_json, rollout.trajectories(show)),
    }


def episodes_csv(rollout: Rollout) -> Columns:
    return {
        "episode": np.arange(1, rollout.episodes + 1),
        "return": rollout.returns,
        "steps": rollout.lengths,
        "truncated": np.where(rollout.cut_short, "true", "false").tolist(),
    }


def steps_csv(rollout: Rollout, show: int) -> Iterator[Columns]:
    for position, trajectory in enumerate(rollout.trajectories(show)):
        steps = np.arange(len(trajectory.rows))
        yield {"episode": np.full_like(steps, position + 1), "step": steps, **_steps(rollout.model, trajectory)}


def episodes_subject(rollout: Rollout, policy_name: str) -> str:
    return count(rollout.episodes, "episode") + (f" under {policy_name}" if policy_name else "")


def without_noise(returns: Numbers) -> Numbers:
    """Rounded so that the same rewards, added in another order, make the same return."""
    return returns.round(11 - math.floor(math.log10(max(np.abs(returns).max(), 1e-290))))


def bins(returns: Numbers, most: int) -> Numbers:
    """The edges of at most about `most` bins of a round width."""
    low, high = returns.min(), returns.max()
    rough = max((high - low) / most, abs(high) * 1e-12, 1e-300)
    unit = 10.0 ** math.floor(math.log10(rough))
    width = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= rough)
    # Rounded, so that a return of 0.3 lies on the edge 3 x 0.1 and not below it.
    edges = np.arange(math.floor(low / width) - 1, math.floor(high / width) + 3) * width
    edges = np.array([float(f"{edge:.15g}") for edge in edges])
    return edges[np.searchsorted(edges, low, "right") - 1 : np.searchsorted(edges, high, "right") + 1]


def _steps(model: Model, trajectory: Trajectory) -> dict[str, list[Any]]:
    names = model.states.take(trajectory.states)
    actions = [None] * len(trajectory.rows) if model.is_chain else model.actions.take(model.row_action[trajectory.rows])
    return {"state": names[:-1], "action": actions, "reward": trajectory.rewards.tolist(), "next": names[1:]}


def _histogram(returns: Numbers, name: str) -> Table:
    values, counts = np.unique(returns, return_counts=True)
    labels = aligned(values[: MOST_BARS + 1])
    if len(values) > MOST_BARS or len(set(labels)) < len(labels):
        edges = bins(returns, MOST_BARS)
        counts = np.histogram(returns, edges)[0]
        labels = [f"[{low}, {high})" for low, high in pairwise(aligned(edges, digits=13))]
    made = table(name, "episodes", "", right=[0, 1])
    for label, amount in zip(labels, counts.tolist(), strict=True):
        made.add_row(glued(label), f"{amount:,}", bar(amount / counts.max(), 36))
    return made


def _summary(rollout: Rollout, pays: bool, varies: bool, own_limit: bool) -> Table:
    made = Table.grid(padding=(0, 2, 0, 0))
    made.add_column(style="dim", overflow="fold")
    made.add_column(overflow="fold")
    name = f"Mean {return_name(rollout.model)}"
    if varies and rollout.interval:
        margin = rollout.interval[1] - rollout.mean_return
        # Two digits of the margin, and the mean to the same place.
        mean, plus_minus = numbers([rollout.mean_return, margin], [min(margin / 200, 0.5)] * 2)
        spread = f" ± {plus_minus} (95% confidence)"
        made.add_row(name, Text.assemble((mean, "bold"), spread))
    elif pays and rollout.episodes > 1:
        made.add_row(name, Text.assemble((number(rollout.mean_return), "bold"), " in every episode"))
    if pays:
        value, error, reasons = rollout.expected
        exact = Text(number(value, error), "bold") if value is not None else f"unknown: {safe(reasons[0].message)}"
        made.add_row("Exact value", exact)
    if varies:
        texts = numbers(_quantiles(rollout.returns), digits=4)
        made.add_row("Quantiles", ", ".join(glued(f"{q}: {text}") for q, text in zip(QUANTILES, texts, strict=True)))
    shortest, longest = int(rollout.lengths.min()), int(rollout.lengths.max())
    lengths = f"{number(rollout.lengths.mean(), digits=3)} on average, from {shortest:,} to {longest:,}"
    made.add_row("Steps", f"{longest:,}" if shortest == longest else lengths)
    harmless = pays and not own_limit and rollout.model.criterion.name == "discounted"
    reason = "where the discounted rest is below the tolerance" if harmless else f"at --max-steps {rollout.max_steps}"
    made.add_row("Cut short", f"{count(rollout.truncated, 'episode')}, {reason}" if rollout.truncated else "none")
    made.add_row("Seed", str(rollout.seed))
    return made


def _quantiles(returns: Numbers) -> list[float]:
    return np.quantile(returns, list(QUANTILES.values()), method="inverted_cdf").tolist()
