"""Time `read_edges` against `pandas.read_csv` plus `factorize`, on one generated CSV file.

With --times, the file is an event log, whose times pandas also parses and sorts.
"""

import argparse
import os
import platform
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from skembed import read_edges

ID_TYPES = ["integer", "string"]
TIME_RANGE = 1_600_000_000, 1_700_000_000  # In Unix seconds.


def write_edges(path: Path, id_type: str, options: argparse.Namespace) -> None:
    """Write uniformly random edges to a CSV file. `id_type` is one of `ID_TYPES`."""
    n_lines, n_nodes = options.lines, options.nodes
    rng = np.random.default_rng(0)
    prefix = "user_" if id_type == "string" else ""
    node_ids = pa.array([f"{prefix}{index}" for index in range(n_nodes)])
    columns = {
        "source": node_ids.take(rng.integers(n_nodes, size=n_lines)),
        "target": node_ids.take(rng.integers(n_nodes, size=n_lines)),
    }
    if not options.unweighted:
        columns["weight"] = rng.integers(1, 11, size=n_lines) / 2
    if options.times:
        columns["timestamp"] = rng.integers(*TIME_RANGE, size=n_lines).astype("datetime64[s]")
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def read_with_pandas(path: Path) -> None:
    """Parse the file and map its ids to indices, without building a matrix."""
    table = pd.read_csv(path)
    pd.factorize(pd.concat([table["source"], table["target"]], ignore_index=True))
    if "timestamp" in table:
        pd.to_datetime(table["timestamp"]).argsort(kind="stable")


def time_reader(read: Callable[[Path], object], path: Path) -> float:
    """Return the wall time in seconds of ``read(path)``, with garbage collection enabled."""
    return timeit.timeit(lambda: read(path), setup="import gc; gc.enable()", number=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=10_000_000)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--ids", nargs="+", choices=ID_TYPES, default=ID_TYPES)
    parser.add_argument("--unweighted", action="store_true")
    parser.add_argument("--times", action="store_true", help="add a column of ISO 8601 times")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"{platform.machine()}, {os.cpu_count()} cores, pandas {pd.__version__}")
    print(f"{options.lines:,} lines, {options.nodes:,} nodes, best of {options.repeats}")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "edges.csv")
        for id_type in options.ids:
            write_edges(path, id_type, options)
            runs = [
                (time_reader(read_with_pandas, path), time_reader(read_edges, path))
                for _ in range(options.repeats)
            ]
            pandas_seconds, skembed_seconds = np.min(runs, axis=0)
            print(
                f"{id_type} ids: pandas {pandas_seconds:.2f} s, "
                f"read_edges {skembed_seconds:.2f} s, {skembed_seconds / pandas_seconds:.2f}×"
            )


if __name__ == "__main__":
    main()
