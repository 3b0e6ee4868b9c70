"""Many episodes: the first few, and the distribution of all their returns."""

from __future__ import annotations

import math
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
from mdpcli.simulate.episodes import RISK, Rollout
from mdpcli.simulate.exact_return import Proven

Parts = Iterator[RenderableType]

PATH_STEPS = 10_000
MOST_BARS = 12


def rollout_text(rollout: Rollout, show: int, policy_name: str) -> Parts:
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
    yield from ("", _summary(rollout, pays, varies))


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


def _summary(rollout: Rollout, pays: bool, varies: bool) -> Table:
    made = facts_table()
    if pays and rollout.episodes > 1:
        made.add_row(f"Mean {return_name(rollout.model)}", _mean(rollout, varies))
        if rollout.margin.reason:
            made.add_row("Interval", f"none: {safe(rollout.margin.reason)}")
    if pays:
        made.add_row("Exact value", _proven(rollout.exact.value, "bold"))
        if rollout.exact.deviation != Proven(None):
            made.add_row("Exact deviation", _proven(rollout.exact.deviation))
    if varies:
        texts = numbers(quantiles(rollout.returns), digits=4)
        made.add_row("Quantiles", ", ".join(glued(f"{q}: {text}") for q, text in zip(QUANTILES, texts, strict=True)))
    shortest, longest = int(rollout.lengths.min()), int(rollout.lengths.max())
    lengths = f"{number(rollout.lengths.mean(), digits=3)} on average, from {shortest:,} to {longest:,}"
    made.add_row("Steps", f"{longest:,}" if shortest == longest else lengths)
    harmless = rollout.max_steps >= rollout.exact.steps_to_fade()
    reason = "where the discounted rest is below the tolerance" if harmless else f"at --max-steps {rollout.max_steps}"
    made.add_row("Cut short", f"{count(rollout.truncated, 'episode')}, {reason}" if rollout.truncated else "none")
    made.add_row("Seed", str(rollout.seed))
    return made


def _mean(rollout: Rollout, varies: bool) -> Text:
    mean, margin = rollout.mean_return, rollout.margin.size
    if not margin or (not varies and margin <= 1e-5 * (abs(mean) or 1e-5)):
        return Text.assemble((number(mean), "bold"), "" if varies else " in every episode")
    # Two digits of the margin, and the mean to the same place. One unit more makes up for rounding both.
    unit = 10.0 ** min(math.floor(math.log10(margin)) - 1, 0 if margin < 1e15 else 400)
    mean_text, margin_text = numbers([mean, margin + unit], [unit / 2.5] * 2, digits=17)
    return Text.assemble((mean_text, "bold"), f" ± {margin_text} (at least {1 - RISK:.0%} confidence)")


def _proven(proven: Proven, style: str = "") -> Text:
    value, error, reason = proven
    return Text(f"unknown: {safe(reason)}") if reason else Text(number(value, error), style)
