"""Optimal values, and the values of a given policy."""

from __future__ import annotations

from typing import Any

import numpy as np

from mdpcli import solvers
from mdpcli.diagnostics import Diagnostic, SpecError, UsageError
from mdpcli.model import Deterministic, Model, Policy
from mdpcli.solvers.methods.textbook import METHODS
from mdpcli.solvers.result import Result
from mdpcli.solvers.run import Allowance, Run

METHOD_NAMES = ("auto", *METHODS)


def solve(
    model: Model,
    *,
    tolerance: float = 1e-6,
    relative: bool = False,
    exact: bool = False,
    method: str = "auto",
    trace: bool = False,
) -> Result:
    """The optimal values, each within `tolerance` x max(1, |value|), and a policy that attains them.

    With `relative` they are within `tolerance` x |value|, and with `exact` they are Fractions. `trace` keeps the
    values after each sweep of value iteration, or after each improvement of the `method` that is named.
    """
    run = _run(model, tolerance, relative, exact, method, trace)
    return solvers.optimize(in_fractions(model) if exact else model, run)


def evaluate(
    model: Model,
    policy: Any = None,
    *,
    tolerance: float = 1e-6,
    relative: bool = False,
    exact: bool = False,
    trace: bool = False,
) -> Result:
    """The values of a policy: by default the spec's own, or else the optimal one. The options are `solve`'s."""
    run = _run(model, tolerance, relative, exact, "auto", trace)
    policy = resolve_policy(model, policy, tolerance=tolerance, relative=relative, exact=exact)
    return solvers.evaluate(in_fractions(model) if exact else model, policy, run)


def resolve_policy(model: Model, policy: Any = None, **accuracy: Any) -> Policy:
    """The policy of this model that is meant by a name, a file, a table, or a policy of a model with its names."""
    if policy is None:
        policy = "optimal" if model.policy is None else model.policy
    elif not isinstance(policy, Policy):
        from mdpcli.api.loading import load_policy

        policy = load_policy(model, policy)
    if isinstance(policy, str):
        return Deterministic.first(model) if model.is_chain else solve(model, **accuracy).policy
    return policy.on(model)


def _run(model: Model, tolerance: float, relative: bool, exact: bool, method: str, trace: bool) -> Run:
    if not 0 < tolerance < np.inf:
        raise UsageError(f"the tolerance must be a positive number, not {tolerance}")
    if method not in METHOD_NAMES:
        raise UsageError(f"there is no method {method!r}; choose from {', '.join(METHOD_NAMES)}")
    if model.criterion.horizon is not None:
        if method not in ("auto", "value-iteration"):
            raise UsageError(f"{method} does not fit a finite horizon, which value-iteration solves in one pass")
    elif exact and method not in ("auto", "policy-iteration"):
        raise UsageError(f"{method} only approaches the values; exact ones come from policy-iteration")
    return Run(tolerance, relative, method, tracing=trace, allowance=Allowance(asked=exact))


def in_fractions(model: Model) -> Model:
    if model.irrational:
        message = f"exact values need rational numbers, and this model uses {model.irrational}"
        raise SpecError(Diagnostic("not-rational", message, help="leave out --exact; the bound is still proven"))
    return model.in_fractions
