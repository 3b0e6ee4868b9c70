"""Average reward: the long-run reward per step, or gain, of each state."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdpcli.linalg.arrays import EPSILON, INDEX, NONE, Indices, Mask, Numbers, look_up, mask_of
from mdpcli.model import Model
from mdpcli.solvers.methods.mixing import iterate_while_quick
from mdpcli.solvers.methods.relative import Inside
from mdpcli.solvers.methods.textbook import iterate
from mdpcli.solvers.problem import Backup, Problem
from mdpcli.solvers.proofs.contracting import solve_contracting
from mdpcli.solvers.proofs.gains import Gains, narrowing_gains
from mdpcli.solvers.proofs.plateaus import solve_ending
from mdpcli.solvers.run import FULL_PRECISION, Answer, NotCertified, Run, flat, is_small
from mdpcli.solvers.structure.end_components import collapse, end_components
from mdpcli.solvers.structure.selection import first_marked, keep

BIAS_TOLERANCE = 1e-10


class _Solution(NamedTuple):
    answer: Answer
    relative_values: Numbers | None  # The policy's bias, but for a constant in each of its closed classes.


def solve_average(model: Model, run: Run) -> Answer:
    return _solve(model, run, run.tolerance).answer


def bias_of(chain: Model, run: Run) -> Numbers:
    """The bias of a model with one row a state: any h with h = r - g + P h, less its own long-run mean."""
    problem, aside = Problem.of(chain), Run(1e-6, allowance=run.allowance)

    def paying(reward: Numbers, aim: float = BIAS_TOLERANCE) -> _Solution:
        return _solve(replace(chain, rows=problem.paying(reward).rows), aside, aim)

    solution = _solve(chain, aside, min(run.tolerance, BIAS_TOLERANCE))
    values, state = solution.relative_values, chain.rows.row_state
    if values is None:
        raise NotCertified
    small = is_small(problem.work)
    if (small or aside.method_used == "modified-policy-iteration") and not (chain.rows.is_exact or chain.stages):
        # Where play hardly mixes, a tiny residual hides a large error. Solving for it, magnified, shows that.
        residual = problem.shaped(values, np.zeros(len(state))).rows.reward - solution.answer.values[state]
        unit = np.abs(residual).max(initial=0) or 1.0
        lacking = paying(residual / unit, BIAS_TOLERANCE if small else aside.tolerance).relative_values
        if lacking is None or (small and unit * np.abs(lacking).max() > 1e-7 * max(1, np.abs(values).max())):
            raise NotCertified
        values = values + unit * lacking
    return values - paying(values[state]).answer.values


def _solve(model: Model, run: Run, aim: float) -> _Solution:
    """Tries for `aim`, and settles for the run's tolerance."""
    problem = Problem.of(model)
    small = run.polishes(problem.work)
    aim = min(aim, FULL_PRECISION * 100) if small else aim
    if run.method == "auto" and not problem.rows.is_exact and (problem.stages or not small):
        solution = _with_one_gain(problem, run, aim)
        if solution.answer.bound <= min(run.tolerance, max(aim, BIAS_TOLERANCE * 100)):
            return solution
        model = flat(model, solution.answer.bound)
    run.method_used = "ordered-policy-iteration" if run.method == "auto" else run.method
    return _by_components(Problem.of(model.flat), run, aim)


def _estimate(low: Numbers, high: Numbers) -> tuple[Numbers, Numbers]:
    """A number between the bounds, 0 if that is one, and how far it may be off."""
    middle = (low + high) / 2 * ((low > 0) | (high < 0))
    return middle, np.maximum(high - middle, middle - low)


def _with_one_gain(problem: Problem, run: Run, aim: float) -> _Solution:
    """Every gain lies between the least and the greatest of Th - h. Often those meet, and no graph is needed."""

    def bound(step: Backup) -> tuple[float, float, float]:
        gain, error = _estimate(np.array([step.low]), np.array([step.high]))
        error += step.noise + EPSILON * np.abs(gain)
        return gain[0], error[0], run.bound(gain, error)

    run.method_used = "modified-policy-iteration"
    steps = iterate_while_quick(problem, run, lambda step: aim * max(run.floor, step.low, -step.high))
    step, _ = iterate(steps, problem.size, lambda step: bound(step)[2] / aim)
    gain, error, share = bound(step)
    return _Solution(Answer(np.full(problem.size, gain), np.full(problem.size, error), step.policy, share), step.values)


def _by_components(problem: Problem, run: Run, aim: float) -> _Solution:
    """Find each end component's gain, then choose where to end up as if it were a prize for stopping there."""
    rows = problem.rows
    components = end_components(problem.graph)
    inside = Inside(rows, components)
    gains = _gains(inside, run, aim)
    gain, doubt = _estimate(gains.low, gains.high)
    unpaid = problem.unpaid().rows
    # A gain's doubt enters the certificate as the rounding error of its prize.
    quotient = collapse(unpaid, components, gain, np.abs(gain) + (0 if rows.is_exact else doubt / rows.rounding))
    found = solve_ending(Problem(quotient.rows, Fraction(1)), run.aside(min(run.tolerance, 1e-3)))
    stops = mask_of(quotient.rows.row_state[found.tight & (quotient.source == NONE)], problem.size)
    stays = components.states_of(stops[components.leader])
    values, errors = found.values[quotient.leaders], found.errors[quotient.leaders]
    on_course = (mask_of(quotient.source[found.tight], rows.row_count) | components.inside) & ~stays[rows.row_state]
    policy, relative_values = _on_the_way(problem, run, on_course, values, errors, gains.values * stays)
    policy = problem.graph.steer(np.where(stays, gains.policy, policy), stays | rows.terminal, on_course)
    run.retrace(lambda values: values, inside.source, policy)
    return _Solution(Answer(values, errors, policy, found.bound), relative_values)


def _gains(inside: Inside, run: Run, aim: float) -> Gains:
    best, closest = None, np.inf
    for gains in narrowing_gains(inside, run):
        if inside.problem.rows.is_exact:
            return gains
        bound = run.bound(*_estimate(gains.low, gains.high))
        stalled = bound > closest / 2 and closest <= run.tolerance / 8
        if best is None or bound < closest:
            best, closest = gains, bound
        if closest <= aim / 8 or stalled:
            break
    if best is None or closest > run.tolerance:
        raise NotCertified(closest)
    return best


def _on_the_way(
    problem: Problem, run: Run, on_course: Mask, gain: Numbers, gain_errors: Numbers, settled: Numbers
) -> tuple[Indices, Numbers | None]:
    """Among the rows that keep the gain, those that collect most before play settles, and what they collect."""
    rows = problem.rows
    if not on_course.any():
        return np.full(problem.size, NONE, INDEX), settled
    passing = problem.paying(problem.q(settled) - gain[rows.row_state]).rows
    if is_small(problem.work) and not rows.is_exact:
        # A gain's error is paid at every step of the way. If that matters, Fractions will do better.
        passing = replace(passing, reward_size=passing.size_of_reward + gain_errors[rows.row_state] / rows.rounding)
    passing, source = keep(passing, on_course)
    # The gain is proven whichever of these rows is taken, so this choice needs no proof.
    with suppress(NotCertified):
        found = solve_contracting(Problem(passing, Fraction(1)), Run(1e-6, allowance=run.allowance))
        return look_up(source, first_marked(passing, found.tight)), settled + found.values
    return first_marked(rows, on_course), None
