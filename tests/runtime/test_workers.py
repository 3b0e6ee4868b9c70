import subprocess
import sys


def test_a_worker_starts_without_numpy():
    """It limits the threads of BLAS first, which NumPy heeds only when it is imported."""
    program = "import sys, mdpcli.runtime.workers; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
