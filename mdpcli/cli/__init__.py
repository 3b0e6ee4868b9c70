"""The `mdp` command: the only layer that prints or exits."""

import gc
import sys


def main() -> int:
    # A short run is mostly imports, whose objects the collector would scan again and again, and once more at exit.
    gc.set_threshold(100_000)
    try:
        from mdpcli.cli.app import run

        return run(sys.argv[1:])
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        print(f"error: a fault in mdp itself: {error!r}\nFor details: python -X dev -m mdpcli ...", file=sys.stderr)
        return 1
    finally:
        gc.freeze()
