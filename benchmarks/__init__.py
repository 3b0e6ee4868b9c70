"""Races against the fastest peer at each job, and timings of every command."""

import os

# Pinning an old BLAS kernel would slow both sides unevenly.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)
