"""Measure DaskComE against ComE on a local cluster: peak memory, traffic, time and a memory limit.

Both fit the same Parquet file, in new processes whose kernels are loaded. It requires Linux.
"""

import argparse
import multiprocessing
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil
from distributed import Client, get_client
from scipy import sparse

from benchmarks._common import call_with_timer, print_header, print_row
from skembed import ComE, Graph, datasets
from skembed._backend import Backend
from skembed._come.trainer import ComETrainer
from skembed.dask import DaskComE
from skembed.dask._coordinator import run_on_cluster
from skembed.dask._local_cluster import start_local_client

N_COMMUNITIES = 100
N_WARM_UP_NODES = 15_000  # Large enough for the parallel kernels of the community detection.
EDGES_PER_FILE = 500_000
BYTES_ACKED_OFFSET = 120  # Of `tcpi_bytes_acked` in Linux's `struct tcp_info`.


class Measurement(NamedTuple):
    """One fit. The lists have one element per process."""

    seconds: float
    idle_bytes: list[int]
    peak_bytes_above_idle: list[int]
    sent_bytes: int = 0


def write_edges(directory: Path, n_nodes: int) -> None:
    """Write a planted partition graph of mean degree 20 to a directory of Parquet files."""
    adjacency, _ = datasets.make_communities(n_nodes, N_COMMUNITIES, random_state=0)
    sources, targets = sparse.triu(adjacency, format="coo").coords
    edges = pd.DataFrame({"source": sources, "target": targets})
    directory.mkdir()
    for start in range(0, len(edges), EDGES_PER_FILE):
        edges[start : start + EDGES_PER_FILE].to_parquet(directory / f"{start:012}.parquet")


def read_memory_status(field: str) -> int:
    """Return a field of this process's memory status, in bytes."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{field}:"))


def reset_peak_memory() -> int:
    """Reset this process's peak resident size to the current one, and return that."""
    Path("/proc/self/clear_refs").write_text("5")
    return read_memory_status("VmRSS")


def count_process_bytes() -> int:
    """Return the bytes that this process has sent on its open TCP connections."""
    n_bytes = 0
    for connection in psutil.Process().net_connections("tcp"):
        with suppress(OSError), socket.fromfd(*connection[:3]) as duplicate:
            info = duplicate.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, BYTES_ACKED_OFFSET + 8)
            n_bytes += int.from_bytes(info[BYTES_ACKED_OFFSET:], sys.byteorder)
    return n_bytes


def count_sent_bytes(client: Client) -> int:
    """Return the bytes that the workers have sent. Dask keeps their connections open."""
    return sum(client.run(count_process_bytes).values())


def fit_locally(path: Path, n_jobs: int) -> ComE:
    return ComE(n_jobs=n_jobs, random_state=0).fit(Graph.from_edges(pd.read_parquet(path)))


def measure_local_fit(path: Path, warm_up_path: Path, n_jobs: int) -> Measurement:
    """Measure ComE in this process."""
    fit_locally(warm_up_path, n_jobs)
    idle_bytes = reset_peak_memory()
    _, seconds = call_with_timer(fit_locally, path, n_jobs)
    peak_bytes = read_memory_status("VmHWM") - idle_bytes
    return Measurement(seconds, [idle_bytes], [peak_bytes])


def measure_cluster_fit(client: Client, path: Path) -> Measurement:
    """Measure DaskComE on the workers of `client`."""
    idle_bytes, sent_bytes = client.run(reset_peak_memory), count_sent_bytes(client)
    model = DaskComE(client=client, random_state=0)
    _, seconds = call_with_timer(model.fit, path)
    peaks = client.run(read_memory_status, "VmHWM")
    return Measurement(
        seconds,
        list(idle_bytes.values()),
        [peaks[address] - idle for address, idle in idle_bytes.items()],
        count_sent_bytes(client) - sent_bytes,
    )


def measure_iteration_bytes(path: Path) -> int:
    """Return the traffic of the last iteration: one EM step and three SGD epochs. A Dask task."""
    matrix, counts = Graph.from_edges(pd.read_parquet(path)).matrix, []

    def train_model(backend: Backend) -> None:
        parameters, rng = ComE()._make_parameters(), np.random.default_rng(0)
        trainer = ComETrainer(parameters, matrix, None, None, backend, rng)
        trainer.train(lambda _: counts.append(count_sent_bytes(get_client())))

    run_on_cluster(train_model)
    return counts[-1] - counts[-2]


@contextmanager
def start_warm_cluster(n_workers: int, warm_up_path: Path, memory_limit: int) -> Iterator[Client]:
    """Yield a client of single-thread workers, each limited to `memory_limit` bytes unless 0."""
    with start_local_client(n_workers, memory_limit=memory_limit) as client:
        DaskComE(client=client, random_state=0).fit(warm_up_path)
        yield client


def fit_locally_with_limit(path: Path, memory_limit: int) -> str:
    """Fit ComE in a process that is killed above `memory_limit` resident bytes, as a worker is."""
    process = multiprocessing.get_context("spawn").Process(target=fit_locally, args=(path, 1))
    process.start()
    monitor = psutil.Process(process.pid)
    while process.is_alive():
        if monitor.memory_info().rss > memory_limit:
            process.kill()
        time.sleep(0.1)
    return "completes" if process.exitcode == 0 else "killed"


def format_cells(measurement: Measurement, local: Measurement) -> list[str]:
    """Return the cells of `measurement`, from the time on."""
    peaks = sorted(measurement.peak_bytes_above_idle)
    return [
        f"{measurement.seconds:.1f}",
        f"{max(measurement.idle_bytes) / 1e9:.2f}",
        " ".join(f"{peak / 1e9:.2f}" for peak in peaks),
        f"{peaks[-1] / local.peak_bytes_above_idle[0]:.1%}",
        f"{measurement.sent_bytes / 1e9:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2_000_000)
    parser.add_argument("--workers", type=int, nargs="*", default=[2, 4, 8])
    parser.add_argument("--n-jobs", type=int, default=2, help="threads of the local fit")
    parser.add_argument("--memory-limit", type=float, default=0, help="per process, in GB")
    parser.add_argument(
        "--epochs", action="store_true", help="fit again, for the traffic of one iteration"
    )
    options = parser.parse_args()
    memory_limit = int(options.memory_limit * 1e9)
    columns = ["Seconds", "Idle, GB", "Peaks above idle, GB", "Of the local peak", "Traffic, GB"]
    print_header("Fit", *columns, "Per iteration, GB")
    with (
        tempfile.TemporaryDirectory() as directory,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        path, warm_up_path = Path(directory, "edges.parquet"), Path(directory, "warm-up.parquet")
        pool.apply(write_edges, (path, options.nodes))
        pool.apply(write_edges, (warm_up_path, N_WARM_UP_NODES))
        local = pool.apply(measure_local_fit, (path, warm_up_path, options.n_jobs))
        print_row([f"ComE(n_jobs={options.n_jobs})", *format_cells(local, local), ""])
        for n_workers in options.workers:
            with start_warm_cluster(n_workers, warm_up_path, memory_limit) as client:
                measurement, per_iteration = measure_cluster_fit(client, path), ""
                if options.epochs:
                    n_bytes = client.submit(measure_iteration_bytes, path).result()
                    per_iteration = f"{n_bytes / 1e9:.3f}"
            print_row([f"{n_workers} workers", *format_cells(measurement, local), per_iteration])
        if memory_limit:
            outcome = fit_locally_with_limit(path, memory_limit)
            print(f"\nWith {options.memory_limit} GB per process, the local fit: {outcome}")


if __name__ == "__main__":
    main()
