"""Measure the peak memory of DaskBiNE's workers against that of BiNE. It requires Linux.

Both fit the same Parquet file, in new processes whose kernels are loaded.
"""

import argparse
import multiprocessing
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._common import print_header, print_row
from benchmarks.cluster import (
    EDGES_PER_FILE,
    N_COMMUNITIES,
    N_WARM_UP_NODES,
    read_memory_status,
    reset_peak_memory,
)
from skembed import BiNE, Graph, datasets
from skembed.dask import DaskBiNE
from skembed.dask._local_cluster import start_local_client

# One epoch of each phase. The peak memory does not depend on the number of epochs.
PARAMETERS = {"max_iter": 2, "random_state": 0}


def write_edges(directory: Path, n_nodes: int, has_times: bool) -> None:
    """Write a graph with 4 rows per column and 20 edges per row to Parquet files."""
    n_columns = n_nodes // 5
    matrix, *_ = datasets.make_bipartite_communities(
        n_nodes - n_columns, n_columns, N_COMMUNITIES, random_state=0
    )
    edges = pd.DataFrame(dict(zip(("user", "item"), matrix.tocoo().coords, strict=True)))
    if has_times:
        edges["timestamp"] = 1.7e9 + np.random.default_rng(0).integers(10**7, size=len(edges))
    directory.mkdir()
    for start in range(0, len(edges), EDGES_PER_FILE):
        edges[start : start + EDGES_PER_FILE].to_parquet(directory / f"{start:012}.parquet")


def fit_locally(path: Path) -> None:
    BiNE(n_jobs=1, **PARAMETERS).fit(Graph.from_edges(pd.read_parquet(path), bipartite=True))


def measure_local_peak(path: Path, warm_up_path: Path) -> int:
    """Return the peak bytes above idle of a fit in this process."""
    fit_locally(warm_up_path)
    idle_bytes = reset_peak_memory()
    fit_locally(path)
    return read_memory_status("VmHWM") - idle_bytes


def measure_worker_peaks(path: Path, warm_up_path: Path, n_workers: int) -> list[int]:
    """Return the sorted peak bytes above idle of the workers of a fit."""
    with start_local_client(n_workers, memory_limit=0) as client:
        DaskBiNE(client=client, **PARAMETERS).fit(warm_up_path)
        idle_bytes = client.run(reset_peak_memory)
        DaskBiNE(client=client, **PARAMETERS).fit(path)
        peaks = client.run(read_memory_status, "VmHWM")
    return sorted(peaks[address] - idle for address, idle in idle_bytes.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2_000_000)
    parser.add_argument("--workers", type=int, nargs="*", default=[4, 8])
    parser.add_argument("--times", action="store_true", help="give each edge a timestamp")
    options = parser.parse_args()
    print_header("Fit", "Peaks above idle, GB", "Of the local peak")
    with (
        tempfile.TemporaryDirectory() as directory,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        path, warm_up_path = Path(directory, "edges.parquet"), Path(directory, "warm-up.parquet")
        pool.apply(write_edges, (path, options.nodes, options.times))
        pool.apply(write_edges, (warm_up_path, N_WARM_UP_NODES, options.times))
        local_peak = pool.apply(measure_local_peak, (path, warm_up_path))
        print_row(["BiNE", f"{local_peak / 1e9:.2f}", "100%"])
        for n_workers in options.workers:
            peaks = measure_worker_peaks(path, warm_up_path, n_workers)
            sizes = " ".join(f"{peak / 1e9:.2f}" for peak in peaks)
            print_row([f"{n_workers} workers", sizes, f"{peaks[-1] / local_peak:.1%}"])


if __name__ == "__main__":
    main()
