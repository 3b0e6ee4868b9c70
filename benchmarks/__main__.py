"""Race mdp against the fastest peer at each job, in one run, and check that the answers agree.

Run it on an idle machine. A ratio is the peer's time over ours, so higher is better. Exits 1 if a target is missed.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

# Pinning an old BLAS kernel would slow both sides unevenly. NumPy reads these when it is imported.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

from benchmarks import width
from benchmarks.races import ONLY_WHEN_NAMED, TARGETS


def meets_target(race, args):
    ratios, (mean_target, least_target) = [], TARGETS[race]
    for name, peer, ours, *peaks in race(args):
        memory = f"   memory: peer {peaks[0] / 1e9:.2f} GB, ours {peaks[1] / 1e9:.2f} GB" if peaks else ""
        print(f"{name:28} peer {peer:8.3f} s   ours {ours:8.3f} s   ratio {peer / ours:6.2f}{memory}", flush=True)
        ratios.append(peer / ours)
    if not ratios:
        print(f"{race.__name__}: skipped, as it has no models")
        return True
    mean, least = geometric_mean(ratios), min(ratios)
    print(f"{race.__name__}: mean {mean:.2f} (target {mean_target}), lowest {least:.2f} (target {least_target})")
    return mean >= mean_target and least >= least_target


def main():
    races = {race.__name__: race for race in TARGETS}
    listing = "\n".join([*(f"{name:9} {race.__doc__}" for name, race in races.items()), f"width     {width.__doc__}"])
    parser = argparse.ArgumentParser(description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("races", nargs="*", help=f"default: all but {', '.join(ONLY_WHEN_NAMED)} and width")
    parser.add_argument("--drn", type=Path, help="a folder of specs whose sources are gzipped DRN files")
    parser.add_argument("--mdpax", default=sys.executable, help="a Python that has mdpax")
    parser.add_argument("--only", default="", help="a part of the name of the jobs that width times")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        args.scratch = Path(scratch)
        if args.races == ["width"]:
            return width.width(args)
        names = args.races or [name for name in races if name not in ONLY_WHEN_NAMED]
        met = [meets_target(races[name], args) for name in names]
    return not all(met)


sys.exit(main())
