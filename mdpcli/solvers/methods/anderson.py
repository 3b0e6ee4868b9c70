"""Value iteration with Anderson's acceleration (Walker and Ni 2011; for decision processes, Geist and Scherrer 2018).

Each backup starts from the mixture of the last few whose changes would most nearly cancel. That removes the slow
directions, such as a weekday that goes round, at the price of one pass over the values. It suits dynamics for which a
policy's sweep costs about as much as a backup. Nothing here needs to be exact, as the bound checks the outcome.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import inf

import numpy as np

from mdpcli.linalg.arrays import Numbers, spread_sample
from mdpcli.model.dynamics import Backup
from mdpcli.runtime.jit import kernel
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.settings import Log

MEMORY, REMEMBERED_VALUES = 12, 60_000_000  # Backups; and fewer, if they would hold more values than this.
WATCHED = 20_000  # States whose changes decide the mixture.
PATIENCE = 30  # Backups within which the span must halve.
SETBACK = 4  # A span that is this many times the best means that the policy has moved on from what is remembered.


def accelerated_backups(
    problem: Problem, log: Log, wanted_span: Callable[[Backup], float], step: Backup
) -> Iterator[Backup]:
    """From a first `step`. Ends once they are slow, with the best."""
    size, memory = problem.size, int(np.clip(REMEMBERED_VALUES // problem.size, 2, MEMORY))
    watched, is_pinned = spread_sample(size, WATCHED) if size > WATCHED else np.arange(size), problem.terminal.any()
    rises, turns = np.empty(memory * size, np.float32), np.empty((memory, len(watched)))
    unit, best, halved, before, count = step.high - step.low, step, (0, inf), None, 0
    for number in range(1, 2**62):
        if (span := step.high - step.low) < halved[1] / 2:
            halved = number, span
        best = step if span < best.high - best.low else best
        if not step.noise < span < inf or number > halved[0] + PATIENCE:
            break
        change = step.improved[watched] - step.values[watched]
        change -= 0 if is_pinned else change.mean()  # Adding a constant to all values changes nothing that matters.
        if before is None or span > SETBACK * (best.high - best.low):
            values, count = step.improved, 0
        else:
            slot, count = count % memory, count + 1
            turns[slot] = change - before[1]
            weights = _mixture(turns[: min(count, memory)], change)
            values, level = (
                np.empty(size),
                0.0 if is_pinned else float((step.improved[watched] - before[0][watched]).mean()),
            )
            _mix.over(
                size, step.improved, before[0], level, unit, slot, weights, rises, values, work=size * len(weights) // 4
            )
        before, step = (step.improved, change), problem.backup(values, max(wanted_span(step), step.noise) / 8)
        log.record()
        yield step
    yield best


def _mixture(turns: Numbers, change: Numbers) -> Numbers:
    """Least squares, by slightly damped normal equations. BLAS is avoided, as its threads starve the kernels'."""
    products = np.einsum("ik,jk->ij", turns, turns)
    scale = np.sqrt(np.diag(products)) + 1e-300
    damped = products / np.outer(scale, scale) + 1e-9 * np.eye(len(scale))
    return np.nan_to_num(np.linalg.solve(damped, np.einsum("ik,k->i", turns, change) / scale) / scale)


@kernel
def _mix(
    begin: int,
    end: int,
    improved: Numbers,
    earlier: Numbers,
    level: float,
    unit: float,
    slot: int,
    weights: Numbers,
    rises: Numbers,
    values: Numbers,
) -> None:
    """Remember how the improved values rose beyond their `level`, and take some of each rise back."""
    size = len(values)
    for start in range(max(begin, 0), end, 1024):
        stop = min(start + 1024, end)
        own, new, now, then = values[start:stop], rises[slot * size + start :], improved[start:], earlier[start:]
        for at in range(stop - start):
            own[at], new[at] = now[at], (now[at] - then[at] - level) / unit
        for age in range(len(weights)):
            weight, rise = weights[age] * unit, rises[age * size + start :]
            for at in range(stop - start):
                own[at] -= weight * rise[at]
