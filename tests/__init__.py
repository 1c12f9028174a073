"""The test suite. This module is imported before numpy, which reads these variables."""

import os

# The threads of BLAS and OpenMP busy-wait, which is up to 40 times slower if workers share the
# cores. Tests of thread limits set their own.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
