"""The immutable data that every reader builds and every solver, sampler and writer reads."""

from mdpcli.graph.pairs import Pairs
from mdpcli.model.dynamics import Dynamics, SparseDynamics
from mdpcli.model.model import Model, Origin, Quantities, Start, assemble
from mdpcli.model.names import Listed, Names, Numbered
from mdpcli.model.objective import Criterion, Objective
from mdpcli.model.outcomes import Outcomes
from mdpcli.model.policy import Deterministic, Policies, Policy, Schedule, Stationary, Stochastic, at_first_step

__all__ = [
    "Criterion",
    "Deterministic",
    "Dynamics",
    "Listed",
    "Model",
    "Names",
    "Numbered",
    "Objective",
    "Origin",
    "Outcomes",
    "Pairs",
    "Policies",
    "Policy",
    "Quantities",
    "Schedule",
    "SparseDynamics",
    "Start",
    "Stationary",
    "Stochastic",
    "assemble",
    "at_first_step",
]
