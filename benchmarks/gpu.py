"""Compare fits on the GPU and on all CPU cores, on planted-partition graphs."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import sparse

from benchmarks._common import (
    call_with_timer,
    compute_ami,
    measure_seconds,
    print_header,
    print_row,
)
from skembed import BiNE, ComE, datasets

# Prints the seconds by which the first fit in a process is slower than the second.
STARTUP_PROGRAM = """
import timeit, skembed
adjacency = skembed.datasets.make_communities(30_000, 20, random_state=0)[0]
model = skembed.{estimator_name}(device="cuda", random_state=0)
first, second = timeit.repeat(lambda: model.fit(adjacency), number=1, repeat=2)
print(first - second)
"""


class DeviceResult(NamedTuple):
    """Measurements on one device. `first_seconds` includes compilation; `seconds` does not."""

    first_seconds: float
    seconds: float
    is_reproducible: bool
    ami: float | None


def measure_device(
    model: ComE | BiNE, matrix: sparse.csr_array, classes: np.ndarray | None, device: str
) -> DeviceResult:
    """Fit four times with one seed. `classes` has shape (n_nodes,), or is None to skip AMI."""
    model.set_params(device=device, random_state=0)
    first_embedding, first_seconds = call_with_timer(model.fit_transform, matrix)
    seconds = measure_seconds(model.fit, matrix, n_repeats=3)
    is_reproducible = np.array_equal(first_embedding, model.embedding_)
    ami = None if classes is None else compute_ami(model.labels_, classes)
    return DeviceResult(first_seconds, seconds, is_reproducible, ami)


def make_graphs(n_nodes: int) -> tuple[sparse.csr_array, np.ndarray, sparse.csr_array]:
    """Return an adjacency matrix, its planted classes, and a biadjacency matrix."""
    adjacency, planted_classes = datasets.make_communities(n_nodes, 100, random_state=0)
    biadjacency = datasets.make_bipartite_communities(
        n_nodes, n_nodes // 10, 100, mean_degree=10, random_state=0
    )[0]
    return adjacency, planted_classes, biadjacency


def measure_startup() -> None:
    """Print the cost of CUDA initialization and compilation, with an empty and a filled cache."""
    print_header("Extra seconds of the first fit", "Empty cache", "Cached")
    for estimator_name in "ComE", "BiNE":
        command = [sys.executable, "-c", STARTUP_PROGRAM.format(estimator_name=estimator_name)]
        with tempfile.TemporaryDirectory() as directory:
            environment = os.environ | {"NUMBA_CACHE_DIR": directory, "CUPY_CACHE_DIR": directory}
            seconds = [float(subprocess.check_output(command, env=environment)) for _ in range(2)]
        print_row([estimator_name, *seconds])


def count_transfers(n_nodes: int) -> None:
    """Print the copies between the host and a fake GPU, by the function that makes them.

    A copy is repeated if an earlier one had the same contents. The last column is the increase
    when `max_iter` is doubled, which reveals the copies inside the training loop.
    """
    from tests.backend.fake_cuda import record_fit

    adjacency, _, biadjacency = make_graphs(n_nodes)
    for model, matrix in [
        (ComE(max_iter=2, random_state=0), adjacency),
        (BiNE(max_iter=10, random_state=0), biadjacency),
    ]:
        transfers, launches = record_fit(model, matrix)
        longer_transfers, _ = record_fit(model.set_params(max_iter=2 * model.max_iter), matrix)
        totals = defaultdict(lambda: np.zeros(4))  # The numeric columns of the table.
        seen_digests = set()
        for transfer in transfers:
            size = transfer.n_bytes / 1e6
            repeated_size = size if transfer.digest in seen_digests else 0
            totals[transfer.caller, transfer.is_upload] += 1, size, repeated_size, -size
            seen_digests.add(transfer.digest)
        for transfer in longer_transfers:
            totals[transfer.caller, transfer.is_upload][3] += transfer.n_bytes / 1e6

        print(
            f"\n{type(model).__name__}: {len(launches):,} launches. The graph's indices take "
            f"{4e-6 * matrix.nnz:.3f} MB, and embedding_ {model.embedding_.nbytes / 1e6:.3f} MB."
        )
        print_header("Function", "Direction", "Copies", "MB", "Repeated MB", "MB in the loop")
        for (caller, is_upload), row in sorted(totals.items(), key=lambda item: -item[1][1]):
            direction = "upload" if is_upload else "download"
            print_row([caller, direction, int(row[0]), *row[1:].round(6) + 0])


def compare_devices(n_nodes: int) -> None:
    """Print the times of both estimators on the GPU and on the CPU."""
    adjacency, planted_classes, biadjacency = make_graphs(n_nodes)
    print_header(
        "Fit",
        "Edges",
        "First GPU fit, s",
        "GPU, s",
        "CPU, s",
        "CPU / GPU",
        "Bitwise reproducible",
        "AMI: GPU, CPU",
    )
    for model, matrix, n_edges, classes in [
        (ComE(n_communities=100), adjacency, adjacency.nnz // 2, planted_classes),
        (BiNE(), biadjacency, biadjacency.nnz, None),
    ]:
        gpu = measure_device(model, matrix, classes, "cuda")
        cpu = measure_device(model, matrix, classes, "cpu")
        print_row(
            [
                type(model).__name__,
                f"{n_edges:,}",
                gpu.first_seconds,
                gpu.seconds,
                cpu.seconds,
                cpu.seconds / gpu.seconds,
                gpu.is_reproducible and cpu.is_reproducible,
                "" if classes is None else f"{gpu.ami:.3f}, {cpu.ami:.3f}",
            ]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, help="default: 1,000,000, or 30,000 with --transfers")
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--start-up", action="store_true", help="time the first fit in a process")
    modes.add_argument(
        "--transfers",
        action="store_true",
        help="count the copies to and from a fake GPU; requires the test extra, and no GPU",
    )
    options = parser.parse_args()
    if options.start_up:
        measure_startup()
    elif options.transfers:
        count_transfers(options.nodes or 30_000)
    else:
        compare_devices(options.nodes or 1_000_000)


if __name__ == "__main__":
    main()
