"""Timing a piece of work, and checking that two answers agree."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

MDP = Path(sys.executable).with_name("mdp")
SPECS = Path(__file__).resolve().parent.parent / "specs"
TOLERANCE = 1e-6
# A child's peak memory starts at its parent's, so the parent must be a small process.
_MEASURE = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
printed = subprocess.run(sys.argv[1:], check=True, stdout=subprocess.PIPE, text=True).stdout
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(json.dumps([seconds, peak * (1 if sys.platform == "darwin" else 1024), printed]))
"""


def timed(work, prepare=tuple):
    """The best of up to four runs, and the last result. The first, which may compile, is enough if it is long."""
    times = []
    while not times or (len(times) < 2 and times[0] < 60) or (len(times) < 4 and sum(times) < 5):
        arguments = prepare()
        start = time.perf_counter()
        result = work(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), result


def _printed(*argv):
    return subprocess.run(list(map(str, argv)), check=True, capture_output=True, text=True).stdout


def process(*argv):
    return timed(lambda: _printed(*argv))


def measured(*argv):
    """The best time of a process, the peak memory of that run in bytes, and what it printed."""
    runs = []
    timed(lambda: runs.append(json.loads(_printed(sys.executable, "-c", _MEASURE, *argv))))
    return min(runs)


def agree(name, ours, theirs, within=2.1 * TOLERANCE, floor=TOLERANCE):
    if not np.allclose(ours, theirs, rtol=within, atol=2.1 * floor):
        sys.exit(f"{name}: the answers differ")
