"""Many episodes: the first few, and the distribution of all their returns."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from mdpcli.linalg.arrays import Numbers
from mdpcli.model.grid import GridCells
from mdpcli.render.maps import path_text
from mdpcli.render.numbers import aligned, number, numbers
from mdpcli.render.phrases import heading, pays_anything
from mdpcli.render.returns import QUANTILES, bins, quantiles, return_name, without_noise
from mdpcli.render.tables import Bar, facts_table, table
from mdpcli.render.text import count, glued, safe
from mdpcli.render.trajectories import trajectory_text
from mdpcli.simulate.result import Rollout

Parts = Iterator[RenderableType]

PATH_STEPS = 10_000
MOST_BARS = 12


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


def episodes_subject(rollout: Rollout, policy_name: str) -> str:
    return count(rollout.episodes, "episode") + (f" under {policy_name}" if policy_name else "")


def _histogram(returns: Numbers, name: str) -> Table:
    values, counts = np.unique(returns, return_counts=True)
    labels = aligned(values[: MOST_BARS + 1])
    if len(values) > MOST_BARS or len(set(labels)) < len(labels):
        edges = bins(returns, MOST_BARS)
        counts = np.histogram(returns, edges)[0]
        labels = [f"[{low}, {high})" for low, high in pairwise(aligned(edges, digits=13))]
    made = table(name, "episodes", "", right=[0, 1])
    for label, amount in zip(labels, counts.tolist(), strict=True):
        made.add_row(glued(label), f"{amount:,}", Bar(amount / counts.max(), 36))
    return made


def _summary(rollout: Rollout, pays: bool, varies: bool, own_limit: bool) -> Table:
    made = facts_table()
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
        texts = numbers(quantiles(rollout.returns), digits=4)
        made.add_row("Quantiles", ", ".join(glued(f"{q}: {text}") for q, text in zip(QUANTILES, texts, strict=True)))
    shortest, longest = int(rollout.lengths.min()), int(rollout.lengths.max())
    lengths = f"{number(rollout.lengths.mean(), digits=3)} on average, from {shortest:,} to {longest:,}"
    made.add_row("Steps", f"{longest:,}" if shortest == longest else lengths)
    harmless = pays and not own_limit and rollout.model.criterion.name == "discounted"
    reason = "where the discounted rest is below the tolerance" if harmless else f"at --max-steps {rollout.max_steps}"
    made.add_row("Cut short", f"{count(rollout.truncated, 'episode')}, {reason}" if rollout.truncated else "none")
    made.add_row("Seed", str(rollout.seed))
    return made
