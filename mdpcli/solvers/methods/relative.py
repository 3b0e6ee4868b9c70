"""Ways to find relative values h inside end components: those for which Th - h is the same everywhere."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mdpcli.graph.end_components import Members
from mdpcli.linalg.arrays import NONE, Indices, Numbers, filled, indices, mask_of
from mdpcli.linalg.equations import LinearSolver
from mdpcli.model.dynamics import Backup
from mdpcli.solvers.methods.textbook import MOST_SWEEPS, TOO_SLOW, improve
from mdpcli.solvers.problem import Problem, SparseProblem
from mdpcli.solvers.settings import Log, NotCertified

PATIENCE = 128  # Backups before the span has to shrink.
DAMPING = 0.25


def damped_backups(problem: Problem, log: Log, values: Numbers, budget: float) -> Iterator[Backup]:
    """Relative value iteration that keeps a share of the old values, so that no period survives (section 8.5.4).

    Unlike modified policy iteration it cannot cycle. It ends once the span stands still, as it does where gains differ.
    """
    checked_at, before = PATIENCE // 2, np.inf
    for number in range(1, int(budget) + 1):
        step = problem.backup(values)
        log.record()
        yield step
        if number == checked_at:
            if not (span := step.high - step.low) < 0.99 * before:
                return
            checked_at, before = 2 * number, span
        values = DAMPING * values + (1 - DAMPING) * step.improved
        values -= 0 if problem.terminal.any() else values.mean()


def damped_sweeps(problem: SparseProblem, members: Members, log: Log, wanted: Numbers, policy_sweeps: int) -> Numbers:
    """Half steps, which is sweeping with (P + I) / 2, so that no period survives (Puterman, section 8.5.4)."""
    values = problem.zeros()
    for _ in range(MOST_SWEEPS // 10 // (1 + policy_sweeps)):
        step = problem.backup(values)
        change = step.improved - values
        values = values + change / 2
        log.record(values, step.choice)
        if (members.spans(change) <= wanted + step.noise).all():
            log.end_trace()
            return values
        chain = problem.following(step.policy) if policy_sweeps else problem
        for _ in range(policy_sweeps):
            values = (values + chain.backup(values).improved) / 2
    raise NotCertified(reason=TOO_SLOW)


def communicating_policy_iteration(
    problem: SparseProblem, members: Members, log: Log
) -> tuple[Numbers, Numbers, Indices]:
    """Each component's gain, relative values and a policy (Haviv and Puterman 1991).

    Keep each component's best closed class, steer its other states there, evaluate, and improve.
    """
    pairs, label = problem.pairs, members.label
    solver, policy, seen = LinearSolver(problem.gamma, log.allowance), pairs.first_of_each_state(), set()

    def until(anchors: Indices, reward: Numbers) -> tuple[Numbers, Numbers]:
        """The total of `reward` until an anchor is reached, and from each anchor until it is reached again."""
        cut, laps = policy.copy(), reward[policy[anchors]]
        cut[anchors] = NONE
        totals = problem.with_reward(reward).evaluate_policy(cut, solver)
        problem.moves.take(policy[anchors]).affine(laps, problem.discount, totals, laps, laps)
        return totals, laps

    while True:
        chain = problem.following(policy).graph
        anchors = chain.components.order[chain.components.first[:-1][chain.closed]]
        anchors = anchors[policy[anchors] != NONE]
        gains = until(anchors, problem.reward)[1] / until(anchors, filled(pairs.row_count, 1, problem.reward))[1]
        best_first = np.argsort(-gains, kind="stable")
        best = best_first[np.unique(label[anchors[best_first]], return_index=True)[1]]
        gain = filled(len(members.leader), 0, problem.reward)
        gain[label[anchors[best]]] = gains[best]
        policy = problem.graph.steer(policy, mask_of(anchors[best], problem.size))
        values = until(indices(anchors[best]), problem.reward - gain[label[pairs.row_state]])[0]
        log.record(values, problem.choosing(policy))
        seen.add(hash(policy.tobytes()))
        step, policy = improve(problem, values, policy, log)
        if hash(policy.tobytes()) in seen:
            return gain, values, step.policy
