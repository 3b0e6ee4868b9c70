"""The Bellman operator and a policy's operator on sparse rows. Each pass reads one array and writes another."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple, Protocol

import numpy as np

from mdpcli.graph.pairs import Choice, Pairs
from mdpcli.linalg.arrays import INDEX, NONE, Indices, Numbers, offsets
from mdpcli.linalg.matrix import UNDERFLOW, Sparse, row_mean, row_rounding, row_underflow
from mdpcli.runtime.jit import kernel


class Backup(NamedTuple):
    """One application of the Bellman operator."""

    values: Numbers
    improved: Numbers  # The best q, or that of the choice: `high` and `margin` allow for either.
    choice: Choice
    low: Any  # The least change, under the policy.
    high: Any  # The greatest change.
    least: Any  # The range of the improved values, terminals aside.
    greatest: Any
    noise: float  # How far rounding may have moved an improved value or a change.
    margin: float  # How far the policy's rows may be below the best.

    @property
    def policy(self) -> Indices:
        """The choice as rows, which takes the table of all pairs."""
        return self.choice.rows


class PolicyOperator(Protocol):
    """v -> r + gamma P v under one policy after another, in doubles, with the backups from each to the next."""

    @property
    def work(self) -> int:
        """Of one sweep."""

    def first_backup(self, start: Numbers | None) -> Backup:
        """Of `start`, or of zeros."""

    def follow(self, choice: Choice) -> None: ...
    def sweep(self, values: Numbers, result: Numbers) -> float:
        """Fill `result` with the policy's q. Returns the span of its change from `values`."""

    def less_discounted(self, x: Numbers) -> Numbers:
        """x - gamma P x."""

    def next_backup(self, previous: Backup, margin: float) -> Backup:
        """The backup of the values that were last swept."""


class ActionElimination(NamedTuple):
    """No row has a q above its `height` plus the `rise`, and that of the `held` one is known."""

    height: Numbers
    rise: float
    held: Indices
    held_q: Numbers


class BellmanOperator(NamedTuple):
    """v -> max over rows of r + gamma P ahead(v), where `ahead` gives the values of the rows' targets."""

    pairs: Pairs
    moves: Sparse
    reward: Numbers
    longest_row: int
    rounding: float  # Of the probabilities and rewards.
    cancelled: float  # The most that a mean reward may have lost to cancellation between its outcomes.
    ahead: Callable[[Numbers], Numbers] = lambda values: values
    ahead_rounding: float = 0.0
    ahead_work: int = 0

    def apply(
        self,
        values: Numbers,
        gamma: Any,
        margin: Any,
        ahead: Numbers | None = None,
        skip: ActionElimination | None = None,
    ) -> Backup:
        improved, policy, first_row = np.empty_like(values), np.empty(len(values), INDEX), self.pairs.first_row
        margin, ahead = 0 if self.moves.is_exact else float(margin), self.ahead(values) if ahead is None else ahead
        arguments = first_row, self.moves, self.reward, gamma, ahead, values, margin, skip, improved, policy
        parts = _backup.over(first_row, *arguments, work=len(self.moves.target) + len(self.reward) + len(values))
        lows, highs, leasts, greatests = zip(*parts, strict=True)
        low, high, least, greatest = min(lows), max(highs), min(leasts), max(greatests)
        noise = 0.0
        if not self.moves.is_exact and least <= greatest:
            # A row that could win has |r| <= |q| + |v|, so a huge penalty on another row costs no accuracy.
            largest, change = max(-least, greatest), max(-low, high)
            magnitude = 3 * largest + 2 * change + margin
            noise = (self.rounding + row_rounding(self.longest_row)) * magnitude + self.cancelled
            noise += self.ahead_rounding * (largest + change) * (1 + 1e-6) + UNDERFLOW * (magnitude > 0)
        return Backup(values, improved, Choice.of_rows(self.pairs, policy), low, high, least, greatest, noise, margin)

    def q_error(self, reward_size: Numbers, values: Numbers, errors: Numbers, gamma: float) -> Numbers:
        """unit |r| + gamma P (errors + unit |v|), where the unit covers the model's rounding and the arithmetic's."""
        unit = self.rounding + self.ahead_rounding + row_rounding(self.longest_row)
        doubt = (errors + unit * np.abs(values) + UNDERFLOW * (values != 0)) * (1 + 2 * unit)
        q_errors = unit * reward_size
        self.moves.affine(q_errors, gamma, self.ahead(doubt), q_errors, q_errors)
        reach = self.longest_row * (np.abs(values).max() + errors.max())
        return np.add(q_errors, row_underflow(reach), out=q_errors, where=q_errors > 0)


class SlotOperator:
    """A `PolicyOperator` that holds a state's row in a slot, which its next row may reuse.

    A backup skips the rows that cannot have risen enough to win (Hastings and van Nunen 1977).
    """

    def __init__(self, bellman: BellmanOperator, gamma: float) -> None:
        self.bellman, self.gamma, self.size = bellman, gamma, bellman.pairs.state_count
        self.held, self.reward = np.full(self.size, NONE, INDEX), np.zeros(self.size)
        self.slots = Sparse(np.zeros(self.size + 1, INDEX), np.zeros(0, INDEX), np.zeros(0))
        self.skip = ActionElimination(np.zeros(len(bellman.reward)), 0.0, self.held, np.full(self.size, -inf))

    @property
    def work(self) -> int:
        return len(self.slots.target) + self.size + self.bellman.ahead_work

    def first_backup(self, start: Numbers | None) -> Backup:
        """From zeros, no transition needs to be read."""
        if start is not None:
            return self.bellman.apply(start, self.gamma, 0.0, None, self.skip)
        zeros = np.zeros(self.size)
        return self.bellman.apply(zeros, 0.0, 0.0, zeros, self.skip)

    def follow(self, choice: Choice) -> None:
        if self._refill(policy := choice.rows):
            del self.slots  # Freed before the next are made.
            lengths = np.diff(self.bellman.moves.offsets_of(policy))
            first = offsets(np.minimum(lengths + lengths // 8 + 1, self.bellman.longest_row))
            self.slots, self.held[:] = Sparse(first, np.zeros(first[-1], INDEX), np.zeros(first[-1])), NONE
            self._refill(policy)

    def sweep(self, values: Numbers, result: Numbers) -> float:
        self._swept = values, self.bellman.ahead(values), result
        low, high = self.slots.affine(self.reward, self.gamma, self._swept[1], values, result)
        return high - low

    def less_discounted(self, x: Numbers) -> Numbers:
        self.slots.affine(x, -self.gamma, self.bellman.ahead(x), x, image := np.empty_like(x))
        return image

    def next_backup(self, previous: Backup, margin: float) -> Backup:
        (values, ahead, q), rise = self._swept, self.skip.rise
        climb = max(_greatest_rise.over(self.size, previous.values, values, work=self.size))
        rise += self.gamma * climb + 4 * previous.noise + 1e-9 * (abs(climb) + abs(rise))
        self.skip = self.skip._replace(rise=rise, held_q=q)
        return self.bellman.apply(values, self.gamma, margin, ahead, self.skip)

    def _refill(self, policy: Indices) -> bool:
        """Whether some row did not fit its slot."""
        arguments = self.bellman.moves, self.bellman.reward, policy, self.held, self.slots, self.reward
        return any(_refill_slots.over(self.size, *arguments, work=len(self.slots.target) + self.size))


@kernel
def _backup(
    begin: int,
    end: int,
    first_row: Indices,
    moves: Sparse,
    reward: Numbers,
    gamma: Any,
    ahead: Numbers,
    values: Numbers,
    margin: Any,
    skip: ActionElimination | None,
    improved: Numbers,
    policy: Indices,
) -> tuple[Any, Any, Any, Any]:
    """A later row is chosen only if it wins by `margin`. Returns the `low`, `high`, `least` and `greatest`."""
    low, high, least, greatest = inf, -inf, inf, -inf
    for state in range(max(begin, 0), end):
        best = chosen = -inf
        choice = first_row[state]
        if skip is not None:
            held, known = skip.held[state], skip.held_q[state]
            hopeless = known - margin - skip.rise
        for row in range(first_row[state], first_row[state + 1]):
            if skip is not None and row == held:
                q = known
            elif skip is not None and skip.height[row] < hopeless:
                continue
            else:
                q = reward[row] + gamma * row_mean(moves, row, ahead) if gamma else reward[row]
            if skip is not None:
                skip.height[row] = q - skip.rise
            best = q if q > best else best
            choice = row if q > chosen + margin else choice
            chosen = q if q > chosen + margin else chosen
        policy[state] = choice
        if first_row[state] == first_row[state + 1]:
            best = chosen = values[state]
            policy[state] = NONE
        else:
            least, greatest = min(least, best), max(greatest, best)
        improved[state] = best
        change = best - values[state]
        # After an overflow it may be NaN, which max would pass over.
        low, high = min(low, chosen - values[state]), max(high, change) if change == change else inf
    return low, high, least, greatest


@kernel
def _refill_slots(
    begin: int, end: int, moves: Sparse, reward: Numbers, policy: Indices, held: Indices, slots: Sparse, paid: Numbers
) -> bool:
    """Copy the policy's rows into their states' slots, unless `held` there. Stops at one that does not fit."""
    for state in range(begin, end):
        row = policy[state]
        if row != held[state]:
            source, slot = moves.first[row], slots.first[state]
            length, room = moves.first[row + 1] - source, slots.first[state + 1] - slot
            if length > room:
                return True
            for i in range(length):
                slots.target[slot + i] = moves.target[source + i]
                slots.probability[slot + i] = moves.probability[source + i]
            for i in range(length, room):
                slots.probability[slot + i] = 0
            held[state], paid[state] = row, reward[row]
    return False


@kernel
def _greatest_rise(begin: int, end: int, before: Numbers, after: Numbers) -> float:
    rise = -inf
    for i in range(max(begin, 0), end):
        rise = max(rise, after[i] - before[i])
    return rise
