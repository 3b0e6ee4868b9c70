"""Ways to find relative values h inside end components: those for which Th - h is the same everywhere."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from mdpcli.linalg.arrays import NONE, Indices, Mask, Numbers, indices, mask_of, offsets, reduce_groups
from mdpcli.model import Rows
from mdpcli.solvers.methods.linear import Equations
from mdpcli.solvers.methods.ordered import solve_in_order
from mdpcli.solvers.methods.textbook import MOST_SWEEPS, POLICY_SWEEPS, TOO_SLOW, improve, least_upper_values
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.run import FULL_PRECISION, NotCertified, Run
from mdpcli.solvers.structure.end_components import EndComponents
from mdpcli.solvers.structure.selection import filled, keep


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
        raise NotCertified(reason=TOO_SLOW)

    return search


def policy_iteration(inside: Inside, problem: Problem, run: Run) -> tuple[Numbers, Numbers, Indices]:
    """Keep each component's best closed class, steer its other states there, evaluate, and improve."""
    rows, graph, label = problem.rows, problem.graph, inside.components.label
    equations, policy = Equations(problem, run.allowance), rows.first_of_each_state()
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


SEARCHES: dict[str, Callable[..., Numbers]] = {
    "auto": _slightly_discounted,
    "value-iteration": _damped_sweeps(0),
    "modified-policy-iteration": _damped_sweeps(POLICY_SWEEPS),
    "policy-iteration": lambda inside, problem, run, *_: policy_iteration(inside, problem, run)[1],
    "linear-program": lambda inside, problem, *_: least_upper_values(problem, inside.components.label),
}
