"""The bias of a chain: what each state earns beyond its gain along the way, with a long-run mean of 0.

Take any h, and let d = r + Ph - h differ from the true gain by at most delta in every state. Fix one anchor in each
closed class. The expected sum x of d - gain until an anchor is reached makes h + x solve the bias equations, also at
the anchors, as that sum has mean 0 over a return to one (Puterman, section 8.2.3). And |x| is at most delta times the
mean time to an anchor. The bias is h + x less its long-run mean, so it differs from h less its own by at most delta
times the state's time plus the longest time of a recurrent state.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from mdpcli.linalg.arrays import EPSILON, Bounded, Mask, Numbers, mask_of
from mdpcli.solvers import strategy
from mdpcli.solvers.criteria.average import solve_average
from mdpcli.solvers.problem import Problem
from mdpcli.solvers.settings import FULL_PRECISION, Log, NotCertified, Settings

SETTLING_SWEEPS = 32, 256  # At least, and at most.
ROUNDS = 3
AIM = 1e-9  # For the bias, so that it has digits to show and can tell ties.


def bias_of(chain: Problem, tolerance: float, log: Log) -> Bounded:
    """With errors whose `width` is within the tolerance, if doubles allow."""
    state = chain.pairs.row_state
    if chain.is_exact:
        values = solve_average(chain, Settings(), log).relative
        assert values is not None
        mean = solve_average(chain.with_reward(values[state]), Settings(), log)
        return Bounded(values - mean.values, np.zeros(chain.size))
    times, longest = _times_to_anchors(chain, log)
    settings = Settings(1e-3, closer=max(min(tolerance, AIM) / (times.max() + 1), FULL_PRECISION))
    values, shaped, error = chain.zeros(), chain, chain.dynamics.rounding * chain.dynamics.reward_size
    delta, rounding = np.inf, 0.0
    for _ in range(ROUNDS):
        if (found := solve_average(shaped, settings, log)).relative is None:
            raise NotCertified
        # The gain is that of the shaped rewards as they are, and so off by as much as they are.
        doubt = error.max(initial=0) * (shaped is not chain)
        values, shaped = values + found.relative, shaped.of_advantages(found.relative, error)
        rounding += EPSILON * np.abs(values).max()
        deviation = np.abs(shaped.reward - found.values[state]) + error + found.errors[state]
        before, delta = delta, deviation.max(initial=0) + doubt
        scale = max(1.0, np.ptp(values) / 2)
        if delta * (times.max() + longest) <= tolerance * scale / 8 or delta > before / 2:
            break
    values -= 0 if chain.pairs.terminal.any() else np.median(values)  # Its mean is found to a share of itself.
    scale = max(1.0, np.abs(values).max())
    settings = settings._replace(closer=min(tolerance, AIM) / 8)
    mean = solve_average(chain.with_reward(values[state] / scale), settings, log)
    errors = delta * (times + longest) + scale * mean.errors + rounding + 3 * EPSILON * scale
    return Bounded(values - scale * mean.values, errors * ~chain.pairs.terminal)


def width(bias: Bounded) -> float:
    """The largest error as a share of max(1, the largest bias), as only differences between biases matter."""
    return float(bias.errors.max() / max(1, np.abs(bias.values).max())) if bias.errors.any() else 0.0


def _times_to_anchors(chain: Problem, log: Log) -> tuple[Numbers, float]:
    """Upper bounds on the mean times to the anchors, and on the longest from a recurrent state.

    The times are short if the anchors are visited often.
    """
    pairs, shares = chain.pairs, _settled(chain)
    if strategy.tries_span_first(chain, Settings()):
        # With a single closed class, the relative values of a cost at its anchor grow with the time to it.
        ends = bool(pairs.terminal.any())
        anchors = pairs.terminal if ends else np.arange(chain.size) == shares.argmax()
        fall = 1.0 if ends else shares.max() / shares.sum()
        goal = strategy.SpanGoal(lambda step: fall / 16, lambda step: (step.high - step.low) / (fall / 8))
        timed = chain.with_reward(ends - 1.0 * anchors[pairs.row_state])
        with suppress(NotCertified):
            times = _checked(chain, anchors, strategy.narrow_span(timed, Settings(), log, goal, None).step.values)
            return times, 0.0 if ends else times.max()
    flat = chain.flat_to_improve_on(np.inf)
    label, _, first = flat.graph.components
    anchors = mask_of(np.lexsort((-shares, label))[first[:-1][flat.graph.closed]], chain.size)
    walk = flat.keeping(~anchors[pairs.row_state])
    search = strategy.with_graph(walk, Settings(), sweeps_fail=True, always_ends=True).search
    guess = search(walk.with_reward(np.ones(len(walk.reward))), log, np.full(chain.size, 0.1), FULL_PRECISION, None)
    times = _checked(chain, anchors, guess)
    return times, times[flat.graph.closed[label]].max()


def _checked(chain: Problem, anchors: Mask, guess: Numbers) -> Numbers:
    """If the guess falls by at least m a step until an anchor is reached, that takes at most its height over m."""
    error = np.zeros(len(chain.reward))
    rise = chain.without_reward().advantages(guess, error) + error
    if not (fall := -rise[~anchors[chain.pairs.row_state]].max(initial=-1.0)) > 0:
        raise NotCertified
    return (guess - guess[anchors].min()) / fall * (1 + 4 * EPSILON)


def _settled(chain: Problem) -> Numbers:
    """A rough idea of where the chain gathers: half steps from equal shares, until the fullest state stays the same."""
    shares, fullest, state = np.ones(chain.size), -1, chain.pairs.row_state
    for done in range(1, SETTLING_SWEEPS[1] + 1):
        shares = (shares + chain.dynamics.forward(shares[state])) / 2
        if done % SETTLING_SWEEPS[0] == 0 and fullest == (fullest := int(shares.argmax())):
            break
    return shares
