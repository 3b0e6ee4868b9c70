from pathlib import Path

import numpy as np
import pytest

import mdpcli

# Sutton and Barto's recycling robot. At 0.9 it searches when high and recharges when low:
# high = 2 + 0.9 (0.8 high + 0.2 low) and low = 0.9 high.
ROBOT_VALUES = {"high": 1000 / 59, "low": 900 / 59}
ROBOT = """\
state,action,next,probability,reward
high,search,high,0.8,2
high,search,low,0.2,2
high,wait,high,1,1
low,search,low,0.6,2
low,search,high,0.4,-3
low,wait,low,1,1
low,recharge,high,1,0
"""


def written(folder: Path, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def values(model, **options):
    return dict(zip(model.states, mdpcli.solve(model, **options).values.tolist(), strict=True))


def problems(work, *arguments, **options):
    """The code and line of each diagnostic with which `work` refuses."""
    with pytest.raises(mdpcli.SpecError) as refusal:
        work(*arguments, **options)
    return [(problem.code, problem.span and problem.span.line) for problem in refusal.value.diagnostics]


def warnings(model):
    return [warning.code for warning in model.origin.warnings]


def dense_values(P, R, gamma):
    """Plain value iteration over P[action, state, next] and R[state, action]."""
    v = np.zeros(len(R))
    for _ in range(400):
        v = (R + gamma * (P @ v).T).max(axis=1)
    return v
