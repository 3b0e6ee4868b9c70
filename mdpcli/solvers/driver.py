"""Hands a model to its criterion's solver: in doubles and, where those prove too little, again in Fractions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import TypeVar

import numpy as np

from mdpcli.diagnostics import Diagnostic, MdpError, PrecisionError, SpecError
from mdpcli.linalg.arrays import Numbers
from mdpcli.model import Deterministic, Model, Policy, Schedule
from mdpcli.solvers import findings
from mdpcli.solvers.chain import induced_chain
from mdpcli.solvers.criteria.average import bias_of, solve_average
from mdpcli.solvers.criteria.discounted import solve_discounted
from mdpcli.solvers.criteria.horizon import Induction
from mdpcli.solvers.criteria.total import diagnose_total, solve_total
from mdpcli.solvers.details import action_values, average_action_values
from mdpcli.solvers.result import Details, Result, Sweep
from mdpcli.solvers.run import NotCertified, Run, Undefined, flat

EXACT_ENTRIES = 200_000  # The most transitions for which Fractions are tried unasked.

Found = TypeVar("Found")


def optimize(model: Model, run: Run) -> Result:
    return _result(model, run, None)


def evaluate(model: Model, policy: Policy, run: Run) -> Result:
    return _result(model, run, policy)


def diagnose(model: Model) -> list[Diagnostic]:
    """Infinite and undefined totals, without solving where the graph can tell."""
    if model.criterion.name != "total" or not model.rows.size_of_reward.any():
        return []
    try:
        return _proven(model, Run(1e-6), diagnose_total)
    except MdpError as error:
        return error.diagnostics


def _proven(model: Model, run: Run, work: Callable[[Model, Run], Found]) -> Found:
    try:
        try:
            with np.errstate(all="ignore"):
                return work(model, run)
        except NotCertified as failure:
            if failure.reason or model.rows.is_exact or len(flat(model, failure.bound).rows.target) > EXACT_ENTRIES:
                raise
            run.trace.clear()
            try:
                return work(model.in_fractions, run)
            except NotCertified as second:
                raise NotCertified(min(failure.bound, second.bound), second.reason) from None
    except NotCertified as failure:
        raise PrecisionError(findings.precision_not_reached(model, run, failure)) from None
    except Undefined as undefined:
        raise SpecError(findings.undefined_total(model, undefined)) from None


def _result(model: Model, run: Run, given: Policy | None) -> Result:
    def work(model_used: Model, run: Run) -> Result:
        result = _solve(model_used, run, given)
        return result if model_used is model else _in_doubles(model, result, run)

    if run.tracing and run.method == "auto" and not model.rows.is_exact:
        # A trace shows the textbook's sweeps. If those are too slow, a quicker method still gives the answer.
        sweeps = Run(run.tolerance, run.relative, "value-iteration", tracing=True)
        try:
            return _proven(model, sweeps, work)
        except PrecisionError:
            return replace(_result(model, run.aside(), given), trace=_as_written(model, sweeps.trace[:-1], given))
    return _proven(model, run, work)


def _as_written(model: Model, trace: list[Sweep], given: Policy | None) -> tuple[Sweep, ...]:
    return tuple(
        Sweep(number, model.as_written(values), rows if given is None else None) for number, values, rows in trace
    )


def _solve(model: Model, run: Run, given: Policy | None) -> Result:
    """The best values, or those of the `given` policy, in the model's own kind of number."""
    criterion, schedule = model.criterion.name, given if isinstance(given, Schedule) else None
    asked = model if given is None or isinstance(given, Schedule) else induced_chain(model, given)
    if criterion == "finite-horizon":
        induction = Induction(asked, schedule)
        answer = induction.solve(run)
        best: Policy = Schedule(Deterministic(model, answer.policy), induction.steps, induction.policies)
        ahead = induction.next_values, induction.next_errors
    else:
        answer = {"discounted": solve_discounted, "total": solve_total, "average": solve_average}[criterion](asked, run)
        best, ahead = Deterministic(model, answer.policy), (answer.values, answer.errors)
    if given is not None:
        answer = answer._replace(policy=answer.policy[:0])

    @cache
    def stored_bias() -> Numbers:
        chain = asked if given is not None else induced_chain(model, Deterministic(model, answer.policy))
        bias = _proven(chain, run.aside(), bias_of)
        return bias if model.rows.is_exact or bias.dtype != object else _rounded(model, run, bias)[0]

    def find_details() -> Details:
        if criterion == "average":
            return average_action_values(model, answer, stored_bias())
        return action_values(model, answer, *ahead)

    def find_warnings() -> list[Diagnostic]:
        return [found for found in answer.find_warnings(asked) if given is None or found.code != "endless-policy"]

    return Result(
        model=model,
        values=model.as_written(answer.values),
        policy=best if given is None else given,
        errors=answer.errors,
        error_bound=float(answer.bound),
        method=run.method_used,
        iterations=run.iterations,
        is_optimal=given is None,
        find_details=find_details,
        find_bias=(lambda: model.as_written(stored_bias())) if criterion == "average" else None,
        find_warnings=find_warnings,
        trace=_as_written(model, run.trace, given),
    )


def _in_doubles(model: Model, exact: Result, run: Run) -> Result:
    """An exact result, rounded once."""

    rounded = partial(_rounded, model, run)

    def find_details() -> Details:
        return Details(*rounded(exact.q), exact.optimal)

    values, errors = rounded(exact.values)
    if (bound := run.bound(values, errors)) > run.tolerance:
        raise NotCertified(bound, "doubles cannot hold the values that closely; --exact gives them as fractions")
    find_bias = exact.find_bias
    return replace(
        exact,
        model=model,
        values=values,
        errors=errors,
        error_bound=bound,
        method=f"exact-{exact.method}",
        find_details=find_details,
        find_bias=find_bias and (lambda: rounded(find_bias())[0]),
        trace=tuple(sweep._replace(values=rounded(sweep.values)[0]) for sweep in exact.trace),
    )


def _rounded(model: Model, run: Run, fractions: Numbers) -> tuple[Numbers, Numbers]:
    """The nearest doubles, and how far off they may be."""
    try:
        doubles = fractions.astype(float)
    except OverflowError:
        failure = NotCertified(reason="a value is too large for a double; --exact gives it as a fraction")
        raise PrecisionError(findings.precision_not_reached(model, run, failure)) from None
    return doubles, np.where(doubles == fractions, 0, np.abs(np.spacing(doubles)))
