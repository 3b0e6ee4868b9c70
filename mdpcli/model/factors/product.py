"""One factor applied to a whole frame: a small sparse matrix times a dense block, with the lanes side by side.

Backward, `before` gets the reward plus the mean of `after`, or the best of those over the rows of a choice. Both
arrays are reached through tables of offsets, so a product also moves each number to where the next one wants it.
"""

from __future__ import annotations

from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from mdpcli.linalg.arrays import Indices, Numbers, members, owners, reduce_groups
from mdpcli.runtime.jit import kernel, thread_count

STRIP = 128  # Lanes that are added up at a time.
NARROW = 4  # Fewer lanes than this are added up one by one.
SHARES = 16  # Of the work, for each thread, as rows differ in length.
SMALL_WORK = 60_000  # Up to here NumPy is quick enough, which spares loading Numba.
NO_ACTIONS = np.zeros(0, np.int32)


class Rows(NamedTuple):
    """A factor's table. A group is the rows of one combination."""

    first_row: Indices
    first: Indices
    target: Indices
    probability: Numbers
    shared: int  # 1 if every row has the same probabilities, which are held once.
    reward: Numbers
    digit: Indices
    stride: int  # Of the digit, or 0 without one.
    column: Indices  # The offset of each target.


class Places(NamedTuple):
    """Where the groups and the lanes are in one array. A lane is an outer one with an inner one."""

    group: Indices
    outer: Indices
    inner: Indices


class Options(NamedTuple):
    """A choice that is made among neighbouring lanes, as they are stored. Without a choice there is one option."""

    reward: Numbers
    action: Indices  # -1 where it is not available.


class Pass(NamedTuple):
    paid: float = 0.0  # What rewards are multiplied by.
    margin: float = 0.0  # By which a later choice must win.
    support: bool = False  # Whether every possible outcome counts as 1, however rare.
    adds: bool = False  # Whether the rows of a choice are added up, unpaid, in place of competing.


class Coordinates(NamedTuple):
    """A small matrix, entry by entry."""

    row: Indices
    column: Indices
    probability: Numbers

    def times(self, x: Numbers, size: int, support: bool) -> Numbers:
        return np.bincount(self.row, (self.probability > 0 if support else self.probability) * x[self.column], size)

    @property
    def transposed(self) -> Coordinates:
        return Coordinates(self.column, self.row, self.probability)


def entries_of(rows: Rows, some: Indices) -> tuple[Indices, Indices, Numbers]:
    """For each entry of some rows: which of them it is in, its offset and its probability."""
    first, entries = members(rows.first, some)
    owner = owners(first).astype(int)
    probability = rows.probability[entries - rows.first[some][owner] * rows.shared]
    return owner, rows.column[rows.target[entries]].astype(int), probability


class Product:
    def __init__(self, rows: Rows, before: Places, after: Places, options: Options, chooses: bool) -> None:
        self.rows, self.before, self.after, self.options, self.chooses = rows, before, after, options, chooses
        self.lanes = len(after.outer) * len(after.inner)
        self.work = (len(rows.target) + len(rows.reward)) * self.lanes
        self.is_small = self.work <= SMALL_WORK
        self.is_contiguous = bool((after.inner == np.arange(len(after.inner))).all())

    def backward(self, how: Pass, after: Numbers, before: Numbers, later: Indices, actions: Indices) -> None:
        """A choice leaves alone what it cannot beat, and otherwise adds its part to the `later` actions."""
        if self.is_small:
            place, reward, matrix = self._small
            q = matrix.times(after, len(place), how.support) + how.paid * reward
            if how.adds:
                np.add.at(before, place[offered := self._rivals[0]], q[offered])
            elif self.chooses:
                self._choose(q, how.margin, before, later, actions)
            else:
                before[place] = q
            return
        threads, count = thread_count(), len(self.options.action)
        strip = min(max(STRIP // count, 1) * count, len(self.after.inner))
        options = self.options._replace(reward=np.where(self.options.action < 0, -inf, how.paid * self.options.reward))
        layout = self.rows, self.before, self.after, options, self.is_contiguous, strip
        room = np.empty(threads * (strip + STRIP))  # Apart, so that no line of the cache is shared.
        _backward.over(threads, threads, *layout, how, after, before, later, actions, room, work=self.work)

    def _choose(self, q: Numbers, margin: float, before: Numbers, later: Indices, actions: Indices) -> None:
        (place, _, matrix), (order, first, action) = self._small, self._rivals
        best = reduce_groups(np.fmax, q[order], first)
        is_near = q[order] >= np.repeat(best - margin, np.diff(first))
        wins = best > before[place[order[first[:-1]]]] + margin
        winner = order[reduce_groups(np.minimum, np.where(is_near, np.arange(len(order)), len(order)), first)[wins]]
        before[place[winner]] = q[winner]
        # Where a choice follows, each row has one entry.
        actions[place[winner]] = action[winner] + (later[matrix.column[winner]] if len(later) else 0)

    @cached_property
    def _rivals(self) -> tuple[Indices, Indices, Indices]:
        """The available rows and lanes, in groups that have the same place; and the action of each."""
        place, rows = self._small[0], self.rows
        option = np.resize(self.options.action, len(place))
        order = np.flatnonzero(option >= 0)
        order = order[np.argsort(place[order], kind="stable")]
        first = np.flatnonzero(np.diff(place[order], prepend=-1, append=-1))
        digit = np.repeat(rows.digit.astype(int) * rows.stride, self.lanes) if rows.stride else 0
        return order, first if len(order) else np.zeros(1, int), option + digit

    def forward(self, support: bool, before: Numbers, after: Numbers, is_packed: bool) -> None:
        """Adds to `after` what the mass in `before` sends along every row. If it `is_packed`, no two lanes meet."""
        if self.is_small:
            place, _, matrix = self._small
            mass = before[place] * (np.resize(self.options.action, len(place)) >= 0)
            after += matrix.transposed.times(mass, len(after), support)
            return
        arguments = self.rows, self.before, self.after, self.options, self.is_contiguous, support, before, after
        tiles = len(self.after.outer)
        room = np.empty((tiles if is_packed else 1) * len(self.after.inner))
        if is_packed:
            _forward.over(tiles, *arguments, room, work=self.work)
        else:
            _forward(0, tiles, *arguments, room, work=self.work)

    @cached_property
    def _small(self) -> tuple[Indices, Numbers, Coordinates]:
        """Where each row stands in each lane, what it pays, and the matrix."""
        rows, group = self.rows, owners(self.rows.first_row)
        owner, column, probability = entries_of(rows, np.arange(len(group)))
        before, after = (np.add.outer(side.outer, side.inner).ravel().astype(int) for side in (self.before, self.after))
        matrix = Coordinates(
            np.add.outer(owner * self.lanes, np.arange(self.lanes)).ravel(),
            np.add.outer(self.after.group[group][owner] + column, after).ravel(),
            np.repeat(probability, self.lanes),
        )
        place = np.add.outer(self.before.group[group], np.repeat(before, len(self.options.action))).ravel()
        return place, np.repeat(rows.reward, self.lanes) + np.resize(self.options.reward, len(place)), matrix


@kernel
def _backward(
    begin: int,
    end: int,
    threads: int,
    rows: Rows,
    ours: Places,
    theirs: Places,
    options: Options,
    is_contiguous: bool,
    strip: int,
    how: Pass,
    after: Numbers,
    before: Numbers,
    later: Indices,
    actions: Indices,
    room: Numbers,
) -> None:
    """A tile is a strip of lanes. All groups pass over it in turn, so its part of `after` stays in the cache."""
    groups, width, count = len(ours.group), len(theirs.inner), len(options.action)
    strips, shares = (width + strip - 1) // strip, threads * SHARES
    chooses = how.adds or len(actions) > 0
    items, mine = len(theirs.outer) * strips * groups, begin * (strip + STRIP)
    for share in range(shares):
        low, high = items * share // shares, items * (share + 1) // shares
        if low == high or not begin <= share % threads < end:
            continue
        for tile in range(low // groups, (high - 1) // groups + 1):
            outer, start = tile // strips, tile % strips * strip
            stop = min(start + strip, width)
            lanes, places = theirs.inner[start:stop], ours.inner[start // count : stop // count]
            means = room[mine : mine + stop - start]
            for group in range(max(low - tile * groups, 0), min(high - tile * groups, groups)):
                source, place = theirs.outer[outer] + theirs.group[group], ours.outer[outer] + ours.group[group]
                for row in range(rows.first_row[group], rows.first_row[group + 1]):
                    if width == 1 and not chooses:  # Without lanes, what follows would be most of the work.
                        mean = row_mean_at(rows, row, how.support, after[source + lanes[0] :])
                        before[place] = how.paid * rows.reward[row] + mean
                        continue
                    _means(rows, row, how.support, after[source:], lanes, is_contiguous, means)
                    paid, out = how.paid * rows.reward[row], before[place:]
                    if how.adds:
                        for option in range(count):
                            for lane in range(len(places) if options.action[option] >= 0 else 0):
                                out[places[lane]] += means[lane * count + option]
                        continue
                    if not chooses:
                        for lane in range(len(places)):
                            out[places[lane]] = paid + means[lane]
                        continue
                    digit, chosen = rows.digit[row] * rows.stride if rows.stride else 0, actions[place:]
                    for lane in range(len(places)):
                        bar, winner, own = out[places[lane]] - paid + how.margin, -1, means[lane * count :]
                        for option in range(count):
                            q = options.reward[option] + own[option]
                            winner, bar = option if q > bar else winner, q + how.margin if q > bar else bar
                        if winner >= 0:
                            action = digit + options.action[winner]
                            if len(later):
                                action += later[source + rows.column[rows.target[row]] + lanes[lane * count + winner]]
                            out[places[lane]] = paid + options.reward[winner] + own[winner]
                            chosen[places[lane]] = action


@kernel
def _share(rows: Rows, entry: int, support: bool) -> float:
    probability = rows.probability[entry]
    return 1.0 if support and probability > 0 else probability


@kernel
def row_mean_at(rows: Rows, row: int, support: bool, after: Numbers) -> float:
    total, skipped = 0.0, rows.first[row] * rows.shared
    for entry in range(rows.first[row], rows.first[row + 1]):
        total += _share(rows, entry - skipped, support) * after[rows.column[rows.target[entry]]]
    return total


@kernel
def spread_row_at(rows: Rows, row: int, support: bool, mass: float, after: Numbers) -> None:
    skipped = rows.first[row] * rows.shared
    for entry in range(rows.first[row], rows.first[row + 1]):
        after[rows.column[rows.target[entry]]] += _share(rows, entry - skipped, support) * mass


@kernel
def _means(
    rows: Rows, row: int, support: bool, after: Numbers, lanes: Indices, is_contiguous: bool, means: Numbers
) -> None:
    """Contiguous lanes take four entries at a time, in a loop that becomes vector instructions."""
    width, skipped = len(lanes), rows.first[row] * rows.shared
    begin, end = int(rows.first[row]), int(rows.first[row + 1])
    if width < NARROW:
        for lane in range(width):
            means[lane] = row_mean_at(rows, row, support, after[lanes[lane] :])
        return
    for lane in range(width):
        means[lane] = 0
    block = after[lanes[0] :]
    while is_contiguous and begin + 4 <= end:
        p, q = _share(rows, begin - skipped, support), _share(rows, begin + 1 - skipped, support)
        r, s = _share(rows, begin + 2 - skipped, support), _share(rows, begin + 3 - skipped, support)
        a, b = block[rows.column[rows.target[begin]] :], block[rows.column[rows.target[begin + 1]] :]
        c, d = block[rows.column[rows.target[begin + 2]] :], block[rows.column[rows.target[begin + 3]] :]
        for lane in range(width):
            means[lane] += (p * a[lane] + q * b[lane]) + (r * c[lane] + s * d[lane])
        begin += 4
    for entry in range(begin, end):
        p, column = _share(rows, entry - skipped, support), rows.column[rows.target[entry]]
        a, b = block[column:], after[column:]
        if is_contiguous:
            for lane in range(width):
                means[lane] += p * a[lane]
        else:
            for lane in range(width):
                means[lane] += p * b[lanes[lane]]


@kernel
def _forward(
    begin: int,
    end: int,
    rows: Rows,
    ours: Places,
    theirs: Places,
    options: Options,
    is_contiguous: bool,
    support: bool,
    before: Numbers,
    after: Numbers,
    room: Numbers,
) -> None:
    width, count = len(theirs.inner), len(options.action)
    mass = room[begin * width : (begin + 1) * width]
    for outer in range(begin, end):
        for group in range(len(ours.group)):
            source, is_empty = before[ours.outer[outer] + ours.group[group] :], True
            for lane in range(len(ours.inner)):
                if source[ours.inner[lane]] != 0:
                    is_empty = False
                    break
            if is_empty:
                continue
            for option in range(count):
                is_offered = options.action[option] >= 0
                for lane in range(len(ours.inner)):
                    mass[lane * count + option] = source[ours.inner[lane]] if is_offered else 0.0
            block = after[theirs.outer[outer] + theirs.group[group] :]
            for row in range(rows.first_row[group], rows.first_row[group + 1]):
                if width < NARROW or not is_contiguous:
                    for lane in range(width):
                        spread_row_at(rows, row, support, mass[lane], block[theirs.inner[lane] :])
                    continue
                for entry in range(rows.first[row], rows.first[row + 1]):
                    p = _share(rows, entry - rows.first[row] * rows.shared, support)
                    out = block[rows.column[rows.target[entry]] :]
                    for lane in range(width):
                        out[lane] += p * mass[lane]
