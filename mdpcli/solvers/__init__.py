"""Values with a proven bound, one file for each criterion."""

from mdpcli.solvers.driver import diagnose, evaluate, optimize

__all__ = ["diagnose", "evaluate", "optimize"]
