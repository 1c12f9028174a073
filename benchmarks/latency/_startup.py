"""CPU time of the imports and first fits in a new process."""

import os
import subprocess
import sys
import tempfile

import numpy as np

from benchmarks._common import print_header, print_row

SETUP = "import time, networkx, sklearn.base; club = networkx.karate_club_graph()"
# The statements run in this order in one process.
STAGES = {
    "`import skembed`, after scikit-learn": "import skembed",
    "`from skembed import ComE, BiNE`": "from skembed import ComE, BiNE",
    "First `ComE` fit, karate club": "ComE().fit(club)",
    "Then the first `BiNE` fit and `recommend`": "BiNE().fit(club).recommend(club)",
    "Then another `n_components`": "ComE(16).fit(club)",
    "Then six more": "for n_components in 2, 8, 32, 64, 100, 256: ComE(n_components).fit(club)",
}


def measure_startup() -> None:
    """Print each stage's time with an empty kernel cache, and the median of three cached runs."""
    lines = [SETUP]
    for statement in STAGES.values():
        lines += ["start = time.process_time()", statement, "print(time.process_time() - start)"]
    command = [sys.executable, "-c", "\n".join(lines)]
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
        runs = [subprocess.check_output(command, env=environment).split() for _ in range(4)]
    seconds = np.array(runs, dtype=float)
    print_header("Seconds in a new process", "Empty kernel cache", "Cached")
    for row in zip(STAGES, seconds[0], np.median(seconds[1:], axis=0), strict=True):
        print_row(row)
