"""Value iteration with Anderson's acceleration (Walker and Ni 2011; for decision processes, Geist and Scherrer 2018).

Each backup starts from the mixture of the last few whose changes would most nearly cancel. That removes the slow
directions, such as a weekday that goes round, at the price of one pass over the values. It suits dynamics for which a
policy's sweep costs about as much as a backup. Nothing here needs to be exact, as the bound checks the outcome.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import count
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
    problem: Problem, log: Log, wanted_span: Callable[[Backup], float], start: Numbers | None
) -> Iterator[Backup]:
    """Ends once they are slow, with the best."""
    best = step = problem.backup(problem.zeros() if start is None else start)
    mixer, halved_at, halved = _Mixer(problem, step.high - step.low), 0, inf
    for number in count():
        log.record()
        yield step
        span = step.high - step.low
        halved_at, halved = (number, span) if span < halved / 2 else (halved_at, halved)
        best = step if span < best.high - best.low else best
        if not step.noise < span < inf or number > halved_at + PATIENCE:
            break
        values = mixer.mixed(step, forget=span > SETBACK * (best.high - best.low))
        step = problem.backup(values, max(wanted_span(step), step.noise) / 8)
    yield best


class _Mixer:
    """Remembers how the improved values rose from backup to backup, in single precision, and how the changes turned."""

    def __init__(self, problem: Problem, unit: float) -> None:
        size, memory = problem.size, int(np.clip(REMEMBERED_VALUES // problem.size, 2, MEMORY))
        self.watched = spread_sample(size, WATCHED) if size > WATCHED else np.arange(size)
        self.unit, self.is_free = unit, not problem.terminal.any()  # If free, a constant changes nothing that matters.
        self.rises, self.levels = np.empty(memory * size, np.float32), np.empty(memory)
        self.turns, self.count = np.empty((memory, len(self.watched))), 0
        self.last: tuple[Numbers, Numbers] | None = None

    def mixed(self, step: Backup, forget: bool) -> Numbers:
        improved, change = step.improved, step.improved[self.watched] - step.values[self.watched]
        change -= change.mean() * self.is_free
        last, self.last = self.last, (improved, change)
        if last is None or forget:
            self.count = 0
            return improved
        slot, self.count = self.count % len(self.levels), self.count + 1
        self.turns[slot] = change - last[1]
        self.levels[slot] = level = (improved[self.watched] - last[0][self.watched]).mean() * self.is_free
        weights, values = _mixture(self.turns[: self.count], change), np.empty(len(improved))
        shift = float((weights * self.levels[: self.count]).sum())
        remembered = last[0], float(level), self.unit, slot, self.rises
        _mix.over(len(values), improved, *remembered, weights, shift, values, work=len(values) * len(weights) // 4 + 1)
        return values


def _mixture(turns: Numbers, change: Numbers) -> Numbers:
    """Least squares, by slightly damped normal equations. BLAS is avoided, as its threads starve the kernels'."""
    largest = np.abs(turns).max(axis=1)
    scale = np.where(largest > 0, largest, 1)
    turns = np.nan_to_num(turns / scale[:, None])
    products = np.einsum("ik,jk->ij", turns, turns)
    products += np.diag(1e-9 * np.diag(products) + (np.diag(products) == 0))
    return np.nan_to_num(np.linalg.solve(products, np.einsum("ik,k->i", turns, change)) / scale)


@kernel
def _mix(
    begin: int,
    end: int,
    improved: Numbers,
    earlier: Numbers,
    level: float,
    unit: float,
    slot: int,
    rises: Numbers,
    weights: Numbers,
    shift: float,
    values: Numbers,
) -> None:
    """Remember how the improved values rose beyond their `level`, and take some of each rise back."""
    size = len(values)
    for start in range(max(begin, 0), end, 1024):
        stop = min(start + 1024, end)
        own, new, now, then = values[start:stop], rises[slot * size + start :], improved[start:], earlier[start:]
        for at in range(stop - start):
            own[at], new[at] = now[at] - shift, (now[at] - then[at] - level) / unit
        for age in range(len(weights)):
            weight, rise = weights[age] * unit, rises[age * size + start :]
            for at in range(stop - start):
                own[at] -= weight * rise[at]
