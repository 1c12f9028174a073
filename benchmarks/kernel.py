"""Compare SGD and the sparse product with the roofline, and measure the speedup of two threads."""

import argparse
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.sparse.csgraph import connected_components

from benchmarks._common import measure_seconds, print_header, print_row
from skembed import BiNE, ComE, datasets
from skembed._backend import CpuBackend
from skembed._come.objective import Objective
from skembed._graph.csr import as_csr_arrays
from skembed._utils.resources import register_fit

N_DIMENSIONS = 128
SAMPLES_PER_BATCH = 16
FLOPS_PER_SAMPLE = 4 * N_DIMENSIONS  # One dot product and one update.
# A bfloat16 has 2 bytes. 10 samples of a batch are contexts, which miss the cache.
BYTES_PER_SAMPLE = 2 * N_DIMENSIONS * 10 / SAMPLES_PER_BATCH
MAX_CACHED_NODES = 100_000  # A larger embedding table does not fit in the processor's cache.


def measure_blas() -> tuple[float, float]:
    """Return the float32 FLOP/s of one core, and the speedup of two concurrent matrix products."""
    size = 1024
    matrix = np.ones((size, size), np.float32)
    matrices = [matrix] * 40
    with register_fit():  # Limits BLAS to one thread.
        flops = 2 * size**3 / measure_seconds(np.matmul, matrix, matrix, n_repeats=9)
        with ThreadPoolExecutor(2) as pool:
            parallel_seconds = measure_seconds(
                lambda: list(pool.map(np.matmul, matrices, matrices)), n_repeats=3
            )
        serial_seconds = measure_seconds(
            lambda: list(map(np.matmul, matrices, matrices)), n_repeats=3
        )
    return flops, serial_seconds / parallel_seconds


def measure_bandwidth() -> float:
    """Return the sequential read bandwidth of one core, in bytes per second."""
    array = np.ones(2**27, np.uint64)
    return array.nbytes / measure_seconds(array.max, n_repeats=3)


def measure_seconds_per_sample(n_nodes: int) -> float:
    """Return the time per sample of one epoch of ComE's O2 term on one core."""
    adjacency = datasets.make_communities(n_nodes, 10, random_state=0)[0]
    objective = Objective(
        CpuBackend(1), adjacency, as_csr_arrays(adjacency), N_DIMENSIONS, np.random.default_rng(0)
    )
    objective.initialize_from_spectrum(connected_components(adjacency, directed=False)[1])
    objective.prepare_steps(window=5, n_walks=8, negative_weight=4)
    # An O2 step updates both the context table and the node table.
    n_samples = 2 * SAMPLES_PER_BATCH * objective.o2_term.batch_indptr[-1]
    return measure_seconds(objective.run_o2_epoch, 0.01, n_repeats=3) / n_samples


def measure_sparse_product(n_nodes: int) -> tuple[float, float]:
    """Return the seconds per matrix entry of one sparse product on one core, and its bytes/s.

    An entry reads one column index and one table row. A node's row is also read and written.
    """
    adjacency = datasets.make_communities(n_nodes, 10, random_state=0)[0]
    backend = CpuBackend(1)
    source, target = (backend.allocate_table(n_nodes, N_DIMENSIONS) for _ in range(2))
    source[:-1] = 0  # Untouched pages would all map to one cached page of zeros.
    damping = backend.to_device(np.ones(n_nodes, np.float32))
    arguments = as_csr_arrays(adjacency), damping, source, source, target, 1, 1, 1
    seconds = measure_seconds(backend.propagate, *arguments, n_repeats=5)
    n_bytes = adjacency.nnz * (4 + source[0].nbytes) + 3 * source.nbytes
    return seconds / adjacency.nnz, n_bytes / seconds


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    flops, blas_speedup = measure_blas()
    bandwidth = measure_bandwidth()
    print(f"One core: {flops / 1e9:.0f} GFLOP/s in BLAS, {bandwidth / 1e9:.0f} GB/s sequential.")

    print_header("Nodes", "ns per sample", "Compute bound, ns", "Memory bound, ns")
    for n_nodes in (2000, 20_000, 1_000_000):
        sample_seconds = measure_seconds_per_sample(n_nodes)
        memory_bound = f"{1e9 * BYTES_PER_SAMPLE / bandwidth:.1f}"
        print_row(
            [
                f"{n_nodes:,}",
                f"{1e9 * sample_seconds:.1f}",
                f"{1e9 * FLOPS_PER_SAMPLE / flops:.1f}",
                memory_bound if n_nodes > MAX_CACHED_NODES else "",
            ]
        )

    print_header("Nodes", "Sparse product, ns per entry", "GB/s", "Share of sequential bandwidth")
    for n_nodes in (20_000, 200_000, 1_000_000):
        entry_seconds, throughput = measure_sparse_product(n_nodes)
        cells = f"{1e9 * entry_seconds:.1f}", f"{throughput / 1e9:.1f}"
        print_row([f"{n_nodes:,}", *cells, f"{throughput / bandwidth:.0%}"])

    print_header("Workload", "Speedup of two threads")
    print_row(["Matrix products", f"{blas_speedup:.2f}"])
    for n_nodes in (10_000, 100_000):
        adjacency = datasets.make_communities(n_nodes, 10, random_state=0)[0]
        for model in (ComE(n_communities=10), BiNE()):
            serial_seconds, parallel_seconds = (
                measure_seconds(model.set_params(n_jobs=n_jobs).fit, adjacency, n_repeats=3)
                for n_jobs in (1, 2)
            )
            speedup = serial_seconds / parallel_seconds
            print_row([f"{type(model).__name__}, {n_nodes:,} nodes", f"{speedup:.2f}"])


if __name__ == "__main__":
    main()
