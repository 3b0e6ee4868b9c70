"""Runs the episodes of one model, policy, start and seed."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from mdpcli.linalg.arrays import INDEX, Indices, Numbers, indices
from mdpcli.model import Deterministic, Model, Policy, Schedule, Start, Stochastic
from mdpcli.runtime import progress
from mdpcli.simulate.playing import Choices, Episodes, Log, Lottery, Step, play
from mdpcli.simulate.tables import NO_INDICES, NO_LOTTERY, NO_NUMBERS, events_of, guided, moves_of, search_length

ENDLESS_STEPS = 10_000
BARE_CHAIN_STEPS = 20
FIRST_STRETCH = 4
STEPS_PER_CALL = 2**23  # Short enough for progress and Ctrl-C, even when every step misses the cache.
WORK_PER_DRAW = 12
NO_LOG = Log(NO_INDICES, NO_INDICES, NO_NUMBERS)


def default_length(model: Model, tolerance: float) -> int:
    """The horizon; else enough steps that the rest is worth less than `tolerance`; else a round number."""
    criterion, largest = model.criterion, float(model.dynamics.reward_size.max(initial=0))
    if criterion.horizon is not None:
        return criterion.horizon
    if model.is_chain and not largest:
        return BARE_CHAIN_STEPS
    if criterion.name != "discounted" or not largest:
        return ENDLESS_STEPS
    leak = float(1 - criterion.gamma)
    if leak == 1:
        return 1
    # The tail after n steps is at most gamma^n * largest / (1 - gamma).
    return max(1, math.floor((math.log(tolerance) + math.log(leak) - math.log(largest)) / math.log1p(-leak)) + 1)


class Sampler:
    def __init__(self, model: Model, policy: Policy, start: Start, seed: int, max_steps: int) -> None:
        self.model, self.policy, self.start, self.seed, self.max_steps = model, policy, start, seed, max_steps
        self.moves, self.events = moves_of(draws := model.dynamics.draws()), events_of(draws)
        is_mixed = isinstance(policy, Stochastic)
        self.chances = Lottery(model.rows.first_row, model.row_weights(policy)) if is_mixed else NO_LOTTERY
        self.rows = model.rows_taken(policy.actions) if isinstance(policy, Deterministic) else NO_INDICES
        self.schedule = policy.table() if isinstance(policy, Schedule) else NO_INDICES

    def sample(self, count: int) -> tuple[Numbers, Indices, Indices]:
        """The return, length and last state of each episode."""
        episodes = self._begin(count)
        for _ in self._advance(episodes, self.max_steps, logged=False):
            pass
        model, returns = self.model, episodes.total
        if model.final is not None and self.max_steps == model.criterion.horizon:
            returns += float(model.criterion.gamma) ** self.max_steps * model.final[episodes.state]
        if model.criterion.average:
            returns /= self.max_steps
        return returns, episodes.length, episodes.state

    def replay(self, count: int, steps: int) -> list[tuple[Indices, Indices, Numbers]]:
        """The states, rows and rewards of the first `steps` steps of the first `count` episodes."""
        episodes = self._begin(count)
        stretches = [[Log(NO_INDICES, indices([start]), NO_NUMBERS)] for start in episodes.state]
        for playing, log in self._advance(episodes, steps, logged=True):
            for episode, *columns in zip(playing, *(column.reshape(len(playing), -1) for column in log), strict=True):
                stretches[episode].append(Log(*columns))
        logs = [Log(*map(np.concatenate, zip(*parts, strict=True))) for parts in stretches]
        return [
            (log.state[: length + 1], log.row[:length], log.reward[:length])
            for log, length in zip(logs, episodes.length, strict=True)
        ]

    def _begin(self, count: int) -> Episodes:
        streams = np.random.PCG64(self.seed).random_raw(count)
        cumulative = np.cumsum(self.start.probability)[:-1]
        states = self.start.states[np.searchsorted(cumulative, (streams >> 11) * 2.0**-53, side="right")]
        return Episodes(streams, states, np.zeros(count), np.zeros(count, np.int64))

    def _advance(self, episodes: Episodes, steps: int, logged: bool) -> Iterator[tuple[Indices, Log]]:
        """Play in stretches that double in length, as most episodes may end long before `steps`."""
        ends, gamma = self.model.ends, float(self.model.criterion.gamma)
        playing, step, played = indices(np.flatnonzero(~ends[episodes.state])), 0, 0
        count = len(episodes.state)
        scratch = Step(np.empty(count), np.empty(count, INDEX), np.empty(count, INDEX), np.empty(count))
        while len(playing) and step < steps:
            widest = max(len(playing), len(ends) if isinstance(self.policy, Schedule) else 0)
            length = min(max(step, FIRST_STRETCH), max(STEPS_PER_CALL // widest, 1), steps - step)
            size = len(playing) * length
            played += size
            work = size * self._prepare(played)
            log = Log(np.empty(size, INDEX), np.empty(size, INDEX), np.empty(size)) if logged else NO_LOG
            discounts = gamma ** np.arange(step, step + length)
            tables = self._choices(step, length), self.moves, self.events, ends
            lanes = Episodes(*(column[playing] for column in episodes)) if len(playing) < count else episodes
            play.over(len(playing), lanes, discounts, *tables, scratch, log, work=work)
            if lanes is not episodes:
                for column, advanced in zip(episodes, lanes, strict=True):
                    column[playing] = advanced
            yield playing, log
            step += length
            playing = playing[~ends[episodes.state[playing]]]
            progress.report("sampling", 1 - len(playing) / count * (1 - step / steps))

    def _prepare(self, draws: int) -> int:
        """Add the guide tables that this many draws pay for, and return the work of one step."""
        self.chances = guided(self.chances, draws)
        self.moves = self.moves._replace(lottery=guided(self.moves.lottery, draws))
        self.events = self.events._replace(lottery=guided(self.events.lottery, draws))
        lotteries = [self.chances, self.moves.lottery, *[self.events.lottery] * len(self.events.first_row)]
        return sum(WORK_PER_DRAW + search_length(lottery) for lottery in lotteries)

    def _choices(self, step: int, length: int) -> Choices:
        if isinstance(self.policy, Deterministic):
            return Choices(self.rows, 0, NO_LOTTERY)
        if isinstance(self.policy, Schedule):
            rows = self.model.rows.find(
                np.tile(np.arange(len(self.model.states)), length), self.schedule[step : step + length].ravel()
            )
            return Choices(rows, len(self.model.states), NO_LOTTERY)
        return Choices(NO_INDICES, 0, self.chances)
