"""Timing a piece of work, and checking that two answers agree."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np

MDP = Path(sys.executable).with_name("mdp")
SPECS = Path(__file__).resolve().parent.parent / "specs"
TOLERANCE = 1e-6


def timed(work, prepare=tuple):
    """The best of up to four runs, and the last result. A first run that compiles is not the best."""
    times = []
    while len(times) < 2 or (len(times) < 4 and sum(times) < 5):
        arguments = prepare()
        start = time.perf_counter()
        result = work(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), result


def process(*argv):
    return timed(lambda: subprocess.run(list(map(str, argv)), check=True, capture_output=True, text=True).stdout)


def agree(name, ours, theirs, within=2.1 * TOLERANCE, floor=TOLERANCE):
    if not np.allclose(ours, theirs, rtol=within, atol=2.1 * floor):
        sys.exit(f"{name}: the answers differ")
