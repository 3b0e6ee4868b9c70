import math

import pytest

from mdpcli.linalg import equations
from mdpcli.runtime import jit
from mdpcli.solvers import strategy


@pytest.fixture(params=["interpreted", "compiled", "as-if-large"])
def every_path(request, monkeypatch):
    """Small models take each way that a model of any size may take."""
    monkeypatch.setattr(jit, "INTERPRETED_WORK", math.inf if request.param == "interpreted" else -1)
    monkeypatch.setattr(jit, "TRIFLING_WORK", -1)
    if request.param == "as-if-large":
        monkeypatch.setattr(jit, "WORK_PER_THREAD", 1)
        monkeypatch.setattr(strategy, "SMALL_SIZE", 0)
        monkeypatch.setattr(equations, "DENSE_STATES", 0)
