"""Values with a proven bound. The way in is `driver`."""

from mdpcli.solvers.driver import diagnose, evaluate, optimize

__all__ = ["diagnose", "evaluate", "optimize"]
