"""Runs the episodes of one model, policy, start and seed."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mdpcli.linalg.arrays import INDEX, Indices, Numbers, indices, offsets
from mdpcli.linalg.matrix import Sparse
from mdpcli.model import Deterministic, Model, Policy, Schedule, Start, Stochastic
from mdpcli.model.outcomes import Draws, joined
from mdpcli.runtime import progress
from mdpcli.simulate.playing import Categorical, Choices, Episodes, Events, History, Lanes, fill_guide, play

FIRST_STRETCH = 4
STEPS_PER_CALL = 2**23  # Short enough for progress and Ctrl-C, even when every step misses the cache.
WORK_PER_DRAW = 12
GUIDE_SLOTS = 2**22  # Past this, a guide table gets only one slot for each entry.
WIDEST_SPREAD = 8
NO_INDICES, NO_NUMBERS = indices([]), np.empty(0)
NO_HISTORY = History(NO_INDICES, NO_INDICES, NO_NUMBERS)
NO_DRAW = Categorical(Sparse(indices([0]), NO_INDICES, NO_NUMBERS))
NO_SHIFTS = Sparse(indices([0]), np.empty(0, np.int64), NO_NUMBERS)


class Sampler:
    def __init__(self, model: Model, policy: Policy, start: Start, seed: int, max_steps: int) -> None:
        self.model, self.policy, self.start, self.seed, self.max_steps = model, policy, start, seed, max_steps
        draws, self.mixed = model.dynamics.draws(), NO_DRAW
        self.actions, self.events = Categorical(draws.moves, draws.reward), _events(draws)
        if isinstance(policy, Stochastic):
            self.mixed = Categorical(Sparse(model.rows.first_row, model.row_action, model.row_weights(policy)))
        self.rows = model.rows_taken(policy.actions) if isinstance(policy, Deterministic) else NO_INDICES
        self.schedule = policy.table() if isinstance(policy, Schedule) else NO_INDICES

    def sample(self, count: int) -> tuple[Numbers, Indices, Indices]:
        """The return, length and last state of each episode."""
        episodes = self.begin(count)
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
        episodes = self.begin(count)
        stretches = [[History(NO_INDICES, indices([start]), NO_NUMBERS)] for start in episodes.state]
        for playing, log in self._advance(episodes, steps, logged=True):
            for episode, *columns in zip(playing, *(column.reshape(len(playing), -1) for column in log), strict=True):
                stretches[episode].append(History(*columns))
        logs = [History(*map(np.concatenate, zip(*parts, strict=True))) for parts in stretches]
        return [
            (log.state[: length + 1], log.row[:length], log.reward[:length])
            for log, length in zip(logs, episodes.length, strict=True)
        ]

    def begin(self, count: int) -> Episodes:
        streams = np.random.PCG64(self.seed).random_raw(count)
        cumulative = np.cumsum(self.start.probability)[:-1]
        states = self.start.states[np.searchsorted(cumulative, (streams >> 11) * 2.0**-53, side="right")]
        return Episodes(streams, states, np.zeros(count), np.zeros(count, np.int64))

    def _advance(self, episodes: Episodes, steps: int, logged: bool) -> Iterator[tuple[Indices, History]]:
        """Play in stretches that double in length, as most episodes may end long before `steps`."""
        ends, gamma = self.model.ends, float(self.model.criterion.gamma)
        playing, step, played = indices(np.flatnonzero(~ends[episodes.state])), 0, 0
        count = len(episodes.state)
        scratch = Lanes(np.empty(count), np.empty(count, INDEX), np.empty(count, INDEX), np.empty(count))
        while len(playing) and step < steps:
            widest = max(len(playing), len(ends) if isinstance(self.policy, Schedule) else 0)
            length = min(max(step, FIRST_STRETCH), max(STEPS_PER_CALL // widest, 1), steps - step)
            size = len(playing) * length
            played += size
            work = size * self._prepare(played)
            log = History(np.empty(size, INDEX), np.empty(size, INDEX), np.empty(size)) if logged else NO_HISTORY
            discounts = gamma ** np.arange(step, step + length)
            tables = self._choices(step, length), self.actions, self.events, ends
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
        self.mixed, self.actions = _guided(self.mixed, draws), _guided(self.actions, draws)
        self.events = self.events._replace(outcomes=_guided(self.events.outcomes, draws))
        tables = [self.mixed, self.actions, *[self.events.outcomes] * len(self.events.first_row)]
        return sum(WORK_PER_DRAW + _search_length(table) for table in tables)

    def _choices(self, step: int, length: int) -> Choices:
        if isinstance(self.policy, Deterministic):
            return Choices(self.rows, 0, NO_DRAW)
        if isinstance(self.policy, Schedule):
            rows = self.model.rows.find(
                np.tile(np.arange(len(self.model.states)), length), self.schedule[step : step + length].ravel()
            )
            return Choices(rows, len(self.model.states), NO_DRAW)
        return Choices(NO_INDICES, 0, self.mixed)


def _search_length(table: Categorical) -> int:
    """About how many entries one draw looks at."""
    return 1 if table.spread else len(table.moves.target) // (2 * len(table.moves.first)) + 1


def _guided(table: Categorical, draws: int) -> Categorical:
    """With a guide table, once searching without one would cost more than filling it."""
    entries = len(table.moves.target)
    spread = max(1, min(WIDEST_SPREAD, GUIDE_SLOTS // max(entries, 1)))
    slots = entries * spread
    if table.spread or not 0 < 4 * slots < draws * _search_length(table):
        return table
    table = table._replace(spread=spread, slot_entry=np.empty(slots, INDEX), slot_below=np.empty(slots))
    fill_guide.over(table.moves.row_count, table, work=slots)
    return table


def _events(draws: Draws) -> Events:
    outcomes = [draw.outcomes for draw in draws.later]
    return Events(
        Categorical(*joined(outcomes)) if outcomes else Categorical(NO_SHIFTS),
        first_row=offsets([moves.row_count for moves, _ in outcomes])[:-1],
        first_axis=offsets([len(draw.sizes) for draw in draws.later]),
        axis_stride=np.array([stride for draw in draws.later for stride in draw.strides], np.int64),
        axis_size=np.array([size for draw in draws.later for size in draw.sizes], np.int64),
        cell_state=NO_INDICES if draws.cell_state is None else draws.cell_state,
    )
