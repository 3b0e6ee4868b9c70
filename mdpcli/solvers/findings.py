"""What the solvers have to say, in the model's own names."""

import numpy as np

from mdpcli.diagnostics import Diagnostic
from mdpcli.linalg.arrays import Indices, Mask
from mdpcli.model import Model
from mdpcli.solvers.run import NotCertified, Run, Undefined

NAMES_SHOWN = 4
OTHER_CRITERIA = "use a gamma below 1, a horizon, or criterion: average"


def infinite_value(model: Model, sign: int, states: Mask, cycle: Indices) -> Diagnostic:
    value = "+inf" if sign * model.sign > 0 else "-inf"
    does = {1: "gains", -1: "loses"}[sign] if not model.minimize else {1: "saves", -1: "costs"}[sign]
    avoid = "" if sign > 0 or model.is_chain else "cannot surely be avoided, and "
    message = (
        f"the total {_amount(model)} is {value} from {_listing(model, np.flatnonzero(states))}: "
        f"the cycle through {_listing(model, cycle)} {avoid}{does} without end"
    )
    return Diagnostic(
        "infinite-value", message, model.origin.locate(int(cycle[0])), f"for finite values, {OTHER_CRITERIA}"
    )


def undefined_total(model: Model, undefined: Undefined) -> Diagnostic:
    why = {
        "no-limit": "adds up to 0 on average, so its running sum has no limit",
        "both-infinities": "gains without end, but can be reached only by risking an endless loss",
    }[undefined.cause]
    message = (
        f"the total {_amount(model)} from state {model.states[undefined.state]} is undefined: "
        f"the cycle through {_listing(model, undefined.cycle)} {why}"
    )
    return Diagnostic("undefined-total", message, model.origin.locate(int(undefined.state)), OTHER_CRITERIA)


def endless_policy(model: Model, states: Mask) -> Diagnostic:
    found = np.flatnonzero(states)
    message = f"the best policy never ends from {_listing(model, found)}: it comes to idle for free"
    advice = f"if episodes must end, give idling a {'cost' if model.minimize else 'negative reward'}"
    return Diagnostic("endless-policy", message, model.origin.locate(int(found[0])), advice)


def precision_not_reached(model: Model, run: Run, failure: NotCertified) -> Diagnostic:
    reached = f"the bound reached is {failure.bound:.2g}" if failure.bound < np.inf else "no bound was proven"
    reason = failure.reason or "doubles cannot certify it, and the model is too large for exact arithmetic"
    advice = None
    if run.method != "auto":
        advice = "try --method auto"
    elif failure.bound < 1:
        advice = f"--tolerance {2 * failure.bound:.0e} may do"
    elif run.relative:
        advice = "try without --relative: a value may be 0, or too near it"
    message = f"the tolerance {run.tolerance:g} was not reached ({reached}): {reason}"
    return Diagnostic("precision-not-reached", message, help=advice)


def _amount(model: Model) -> str:
    return "cost" if model.minimize else "reward"


def _listing(model: Model, states: Indices) -> str:
    names = model.states.take(states[:NAMES_SHOWN])
    separator = "; " if any("," in name for name in names) else ", "
    more = f" and {len(states) - NAMES_SHOWN:,} more" if len(states) > NAMES_SHOWN else ""
    return f"{'state' if len(states) == 1 else 'states'} {separator.join(names)}{more}"
