"""Gauss-Seidel sweeps: each state's new value is used at once by the states after it."""

from math import inf

from mdpcli.kernels.jit import kernel
from mdpcli.model.arrays import Indices, Numbers


@kernel
def sweep(
    begin: int,
    end: int,
    order: Indices,
    first_row: Indices,
    first_entry: Indices,
    target: Indices,
    probability: Numbers,
    reward: Numbers,
    gamma: float,
    leak: float,
    allowed: Numbers,
    share: float,
    values: Numbers,
    policy: Indices,
) -> int:
    """Back up the states `order[begin:end]` in place, with their self-loops solved out.

    Returns how many were off by more than both `allowed` and `share` of their value.
    """
    unsettled = 0
    for position in range(begin, end):
        state = order[position]
        best, best_leaving, choice = -inf, 0.0, policy[state]
        for row in range(first_row[state], first_row[state + 1]):
            mean = leaving = 0.0
            for entry in range(first_entry[row], first_entry[row + 1]):
                weight = probability[entry] if target[entry] != state else 0.0
                mean += weight * values[target[entry]]
                leaving += weight
            leaving = leak + gamma * leaving
            if leaving > 0:
                q = (reward[row] + gamma * mean) / leaving
                if q > best:
                    best, best_leaving, choice = q, leaving, row
        if best_leaving > 0:
            unsettled += abs(best - values[state]) * best_leaving > max(allowed[state], share * abs(best))
            values[state], policy[state] = best, choice
    return unsettled


@kernel
def settle_components(
    begin: int,
    first: Indices,
    largest: int,
    patience: int,
    order: Indices,
    first_row: Indices,
    first_entry: Indices,
    target: Indices,
    probability: Numbers,
    reward: Numbers,
    gamma: float,
    leak: float,
    allowed: Numbers,
    share: float,
    values: Numbers,
    policy: Indices,
) -> int:
    """Sweep each component, successors first, until it settles. Returns the first that is too large or too slow."""
    component, count = begin, len(first) - 1
    while component < count:
        after = component + 1
        size = first[after] - first[component]
        if size > largest:
            return component
        # A state on no cycle but its own needs one visit, so a run of them needs one sweep.
        while size == 1 and after < count and first[after + 1] - first[after] == 1:
            after += 1
        sweeps = 1
        while (
            sweep(
                int(first[component]), int(first[after]), order, first_row, first_entry, target, probability, reward,
                gamma, leak, allowed, share, values, policy,
            )
            and size > 1
        ):  # fmt: skip
            sweeps += 1
            if sweeps > patience:
                return component
        component = after
    return count


@kernel
def first_guess(
    first_row: Indices,
    first_entry: Indices,
    target: Indices,
    probability: Numbers,
    reward: Numbers,
    values: Numbers,
    policy: Indices,
) -> None:
    """Undiscounted values of states that are sorted by distance from the end, as if no move led further away.

    The rows chosen all may get closer, so the policy ends.
    """
    for state in range(len(values)):
        best = -inf
        for row in range(first_row[state], first_row[state + 1]):
            mean = closer = 0.0
            for entry in range(first_entry[row], first_entry[row + 1]):
                if target[entry] < state:
                    mean += probability[entry] * values[target[entry]]
                    closer += probability[entry]
            if closer > 0 and (reward[row] + mean) / closer > best:
                best = (reward[row] + mean) / closer
                values[state], policy[state] = best, row
