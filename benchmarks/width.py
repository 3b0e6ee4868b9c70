"""Seconds for each job on a slippery map of about 10, 10^4 and 10^6 states: the whole command, then the API."""

import numpy as np

import mdpcli
from benchmarks.timing import MDP, process, timed

SIDES = (3, 100, 1000)
DISCOUNTED = "gamma: 0.95"


def _spec(folder, side, criterion):
    cells = np.random.default_rng(0).choice([".", "X", "F"], (side, side), p=[0.9, 0.09, 0.01])
    cells[-1, -1] = "F"
    path = folder / "map.yaml"
    path.write_text(
        f"{criterion}\ngrid:\n  map: |\n"
        + "".join(f"    {''.join(row)}\n" for row in cells)
        + f"  cells: {{X: {{reward: -2}}, F: {{reward: 1, terminal: {criterion == 'gamma: 1'}}}}}\n"
        + "  step: -0.1\n  slip: {forward: 0.8, left: 0.1, right: 0.1}\n"
    )
    return path


def width(args):
    out = args.scratch / "out"
    jobs = {
        "validate": (DISCOUNTED, ["validate"], None),
        "solve, discounted": (DISCOUNTED, ["solve"], mdpcli.solve),
        "solve, total": ("gamma: 1", ["solve"], mdpcli.solve),
        "solve, 50 steps": ("horizon: 50", ["solve"], mdpcli.solve),
        "solve, average": ("criterion: average", ["solve"], mdpcli.solve),
        "solve, to JSON": (DISCOUNTED, ["solve", "--output", f"{out}.json"], None),
        "solve, to CSV": (DISCOUNTED, ["solve", "--output", f"{out}.csv"], None),
        "evaluate": (DISCOUNTED, ["evaluate", "--policy", "uniform"], lambda model: mdpcli.evaluate(model, "uniform")),
        "analyze": ("gamma: 1", ["analyze"], mdpcli.analyze),
        "convert to NPZ": (DISCOUNTED, ["convert", f"{out}.npz"], lambda model: mdpcli.save(model, f"{out}.npz")),
    }
    for name, (criterion, (command, *options), function) in jobs.items():
        if args.only in name:
            cells = []
            for side in SIDES:
                spec = _spec(args.scratch, side, criterion)
                cells.append(f"{process(MDP, command, spec, *options)[0]:7.2f}")
                cells.append(
                    f"{timed(function, lambda spec=spec: [mdpcli.load(spec)])[0]:7.3f}" if function else " " * 7
                )
            print(f"{name:20}", *cells, flush=True)
