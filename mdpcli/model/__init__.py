"""The immutable data that every reader builds and every solver, sampler and writer reads."""

from mdpcli.model.model import Criterion, Model, Origin, Start
from mdpcli.model.names import Listed, Names, Numbered
from mdpcli.model.policy import Deterministic, Policy, Schedule, Stochastic
from mdpcli.model.rows import Outcomes, Rows

__all__ = [
    "Criterion",
    "Deterministic",
    "Listed",
    "Model",
    "Names",
    "Numbered",
    "Origin",
    "Outcomes",
    "Policy",
    "Rows",
    "Schedule",
    "Start",
    "Stochastic",
]
