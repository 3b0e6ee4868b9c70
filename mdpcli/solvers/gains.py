"""The best long-run reward per step inside each end component.

For any values h, a component's best gain lies between the least and the greatest of Th - h over its states, and
the greedy policy earns at least the least. So every method here only has to find a good h.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdpcli.model import Rows
from mdpcli.model.arrays import NONE, Indices, Mask, Numbers, indices, look_up, mask_of, offsets, reduce_groups
from mdpcli.solvers.end_components import EndComponents
from mdpcli.solvers.linear import Equations
from mdpcli.solvers.methods import MOST_SWEEPS, POLICY_SWEEPS, improve, least_upper_values
from mdpcli.solvers.ordered import solve_in_order
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.run import FULL_PRECISION, NotCertified, Run
from mdpcli.solvers.selection import filled, first_marked, keep

# Each is kept for as long as it narrows the bounds quickly.
LEAKS = [Fraction(1, 10**digits) for digits in (3, 5, 7, 9, 11, 13)]


class Gains(NamedTuple):
    low: Numbers  # For each component.
    high: Numbers
    values: Numbers  # The h that proves them.
    policy: Indices  # Earns `low` without leaving; NONE outside the components.


class Inside:
    """The problem of staying in the chosen components."""

    def __init__(self, rows: Rows, components: EndComponents, chosen: Mask | None = None) -> None:
        self.components = components
        held = components.holds if chosen is None else components.states_of(chosen)
        inner, self.source = keep(rows, components.inside & held[rows.row_state])
        self.problem = Problem(inner, Fraction(1))
        states = np.flatnonzero(held)
        self.states = states[np.argsort(components.label[states], kind="stable")]
        self.first = offsets(np.bincount(components.label[states], minlength=len(components.leader)))
        self.row_label = components.label[inner.row_state]

    def over_components(self, operation: np.ufunc, values: Numbers) -> Numbers:
        return reduce_groups(operation, values[self.states], self.first)

    def over_states(self, per_component: Numbers) -> Numbers:
        values = self.problem.zeros()
        values[self.states] = np.repeat(per_component, np.diff(self.first))
        return values


def narrowing_gains(inside: Inside, run: Run) -> Iterator[Gains]:
    """Ever closer bounds on the gains, for as long as doubles give them. Fractions give them at once."""
    problem, rows = inside.problem, inside.problem.rows
    if rows.is_exact:
        gain, values, policy = _policy_iteration(inside, problem, run)
        yield Gains(gain, gain, values, look_up(inside.source, policy))
        return
    values, error = problem.zeros(), rows.rounding * rows.size_of_reward
    level, widest = 0, np.inf
    while True:
        advantage, state = problem.rows.reward, rows.row_state
        best = reduce_groups(np.maximum, advantage, rows.first_row)
        spread = inside.over_components(np.maximum, best) - inside.over_components(np.minimum, best)
        margin = np.minimum(spread[inside.row_label] + 4 * error, run.tolerance / 8 * run.scale(best)[state])
        policy = first_marked(rows, advantage >= best[state] - margin)
        low = inside.over_components(np.minimum, np.append(advantage - 2 * error, 0)[np.minimum(policy, len(error))])
        high = inside.over_components(np.maximum, reduce_groups(np.maximum, advantage + 2 * error, rows.first_row))
        yield Gains(low, high, values, look_up(inside.source, policy))
        # As in a certificate, each round solves for what the last one left over.
        centred = problem.paying(advantage - inside.over_components(np.minimum, best)[inside.row_label])
        level, widest = level + (not spread.max() < widest / 100), spread.max()
        if level == len(LEAKS):
            return
        correction = _METHODS[run.method](inside, centred, run, LEAKS[level], inside.over_states(spread))
        correction -= inside.over_states(correction[inside.components.leader])
        problem, values = problem.shaped(correction, error), values + correction


def _slightly_discounted(inside: Inside, problem: Problem, run: Run, leak: Fraction, spread: Numbers) -> Numbers:
    """Under a discount of almost 1, differences between values are almost h, and no policy is singular."""
    problem = problem.paying(problem.rows.reward, 1 - leak)
    return solve_in_order(problem, run, 1e-4 * spread, FULL_PRECISION, problem.backup(problem.zeros()).improved)


def _damped_sweeps(policy_sweeps: int) -> Callable[..., Numbers]:
    def search(inside: Inside, problem: Problem, run: Run, leak: Fraction, spread: Numbers) -> Numbers:
        """Half steps, which is sweeping with (P + I) / 2, so that no period survives."""
        values, swept, wanted = problem.zeros(), problem.zeros(), 1e-7 * inside.over_components(np.maximum, spread)
        for _ in range(MOST_SWEEPS // 10 // (1 + policy_sweeps)):
            step = problem.backup(values)
            change = step.improved - values
            values = values + change / 2
            run.record(values, step.policy)
            span = inside.over_components(np.maximum, change) - inside.over_components(np.minimum, change)
            if (span <= wanted + step.noise).all():
                run.tracing = False
                return values
            chain = problem.chain(step.policy)
            for _ in range(policy_sweeps):
                problem.apply(chain, values, values, swept)
                values = (values + swept) / 2
        raise NotCertified(reason="the method converges too slowly on this model")

    return search


def _policy_iteration(inside: Inside, problem: Problem, run: Run) -> tuple[Numbers, Numbers, Indices]:
    """Keep each component's best closed class, steer its other states there, evaluate, and improve."""
    rows, graph, label = problem.rows, problem.graph, inside.components.label
    equations, policy = Equations(problem, run.allowance), first_marked(rows, np.ones(rows.row_count, bool))
    seen = set()

    def until(anchors: Indices, reward: Numbers) -> tuple[Numbers, Numbers]:
        """The total of `reward` until an anchor is reached, and from each anchor until it is reached again."""
        cut, laps = policy.copy(), filled(rows, len(anchors))
        cut[anchors] = NONE
        paying = problem.paying(reward)
        totals = equations.solve(paying.chain(cut))
        paying.apply(paying.chain(policy[anchors]), totals, laps, laps)
        return totals, laps

    while True:
        classes, closed = graph.closed_classes(policy)
        anchors = classes.order[classes.first[:-1][closed]]
        anchors = anchors[policy[anchors] != NONE]
        gains = until(anchors, rows.reward)[1] / until(anchors, filled(rows, rows.row_count, 1))[1]
        best_first = np.argsort(-gains, kind="stable")
        best = best_first[np.unique(label[anchors[best_first]], return_index=True)[1]]
        gain = filled(rows, len(inside.components.leader))
        gain[label[anchors[best]]] = gains[best]
        policy = graph.steer(policy, mask_of(anchors[best], problem.size))
        values = until(indices(anchors[best]), rows.reward - gain[inside.row_label])[0]
        run.record(values, policy)
        step = problem.backup(values)
        seen.add(hash(policy.tobytes()))
        improved = improve(problem, step, policy)
        if hash(improved.tobytes()) in seen:
            return gain, values, step.policy
        policy = improved


_METHODS: dict[str, Callable[..., Numbers]] = {
    "auto": _slightly_discounted,
    "value-iteration": _damped_sweeps(0),
    "modified-policy-iteration": _damped_sweeps(POLICY_SWEEPS),
    "policy-iteration": lambda inside, problem, run, *_: _policy_iteration(inside, problem, run)[1],
    "linear-program": lambda inside, problem, *_: least_upper_values(problem, inside.components.label),
}
