"""Measure fit time, peak memory and serial fraction by graph size, each in a new process.

The baseline case, FastRP with PLM, requires the `bench` extra.
"""

import argparse
import multiprocessing
import pickle
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from scipy import sparse
from sklearn.base import clone

from benchmarks import _baselines
from benchmarks._common import (
    call_with_timer,
    compute_ami,
    compute_few_shot_accuracy,
    print_header,
    print_row,
)
from skembed import BiNE, ComE, Graph, datasets
from skembed._backend import CpuBackend

N_COMMUNITIES = 100
N_WARM_UP_NODES = 3000
BASELINE_CASE = "FastRP + PLM"


def make_plain_graph(n_nodes: int) -> tuple[sparse.csr_array, np.ndarray]:
    return datasets.make_communities(n_nodes, N_COMMUNITIES, random_state=0)


def make_small_community_graph(n_nodes: int) -> tuple[sparse.csr_array, None]:
    n_communities = n_nodes // 100
    adjacency, _ = datasets.make_communities(
        n_nodes, n_communities, degree_exponent=None, random_state=0
    )
    return adjacency, None


def make_attributed_graph(n_nodes: int) -> tuple[Graph, np.ndarray]:
    """Return a graph whose 64 attributes are a community's centroid plus Gaussian noise."""
    adjacency, classes = make_plain_graph(n_nodes)
    samples = np.random.default_rng(0).standard_normal((N_COMMUNITIES + n_nodes, 64), np.float32)
    centroids, noise = samples[:N_COMMUNITIES], samples[N_COMMUNITIES:]
    return Graph(adjacency, attributes=noise + centroids[classes] / 3), classes


def make_bipartite_graph(n_rows: int) -> tuple[sparse.csr_array, None]:
    biadjacency = datasets.make_bipartite_communities(
        n_rows, n_rows // 10, N_COMMUNITIES, mean_degree=10, random_state=0
    )[0]
    return biadjacency, None


# Each function returns a graph, and the classes to score against or None.
CASES: dict[str, Any] = {
    "ComE": make_plain_graph,
    BASELINE_CASE: make_plain_graph,
    "ComE, 100 nodes per community": make_small_community_graph,
    "ComE, 64 attributes": make_attributed_graph,
    "BiNE": make_bipartite_graph,
}


def write_graph(path: Path, case: str, n_nodes: int) -> None:
    """Pickle the graph and the classes of `case`, a key of `CASES`."""
    path.write_bytes(pickle.dumps(CASES[case](n_nodes)))


def measure_serial_fraction(model: ComE | BiNE, X: Any) -> float:
    """Return the fraction of a single-threaded fit's CPU time that more threads cannot shorten.

    That is the time outside the calls of `CpuBackend.map_tasks` that have at least two tasks. It
    is a lower bound, since tasks may be unequal or hold the GIL.
    """
    original_map_tasks = CpuBackend.map_tasks
    parallel_seconds, is_in_task = 0.0, False

    def map_timed_tasks(backend: CpuBackend, function: Callable[[int], Any], n_tasks: int) -> list:
        nonlocal parallel_seconds, is_in_task
        if n_tasks < 2 or is_in_task:  # The outermost call includes the time of nested ones.
            return original_map_tasks(backend, function, n_tasks)
        is_in_task, start_time = True, time.process_time()
        results = original_map_tasks(backend, function, n_tasks)
        parallel_seconds += time.process_time() - start_time
        is_in_task = False
        return results

    model = clone(model).set_params(n_jobs=1)
    with mock.patch.object(CpuBackend, "map_tasks", map_timed_tasks):
        start_time = time.process_time()
        model.fit(X)
        return 1 - parallel_seconds / (time.process_time() - start_time)


def run_baseline(adjacency: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return FastRP's embedding and PLM's labels."""
    labels = _baselines.cluster_with_plm(adjacency)
    return _baselines.embed_with_fastrp(adjacency), labels


def measure_fit(path: Path, case: str, options: argparse.Namespace) -> list[Any]:
    """Fit the graph in `path`, and return the measurements of one row of the table."""
    with path.open("rb") as stream:
        X, classes = pickle.load(stream)
    estimator_class = BiNE if case == "BiNE" else ComE
    model = estimator_class(
        options.dimensions, device=options.device, n_jobs=options.n_jobs, random_state=0
    )
    fit = run_baseline if case == BASELINE_CASE else model.fit
    fit(X[:N_WARM_UP_NODES, :N_WARM_UP_NODES])  # Compiles or loads the kernels.
    result, seconds = call_with_timer(fit, X)
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux reports KiB.

    scores = [np.nan, np.nan]
    if classes is not None:
        embedding, labels = result if case == BASELINE_CASE else (model.embedding_, model.labels_)
        scores = [compute_few_shot_accuracy(embedding, classes), compute_ami(labels, classes)]
    cells = [f"{seconds:.2f}", f"{peak_bytes / 1e9:.2f}", *scores]
    if options.serial_fraction:
        cells.append("" if case == BASELINE_CASE else f"{measure_serial_fraction(model, X):.1%}")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--dimensions", type=int, default=128)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--n-jobs", type=int, default=-1, help="threads of ComE and BiNE")
    parser.add_argument(
        "--serial-fraction", action="store_true", help="also profile a single-threaded fit"
    )
    options = parser.parse_args()
    columns = ["Fit", "Nodes or rows", "Seconds", "Peak, GB", "Few-shot accuracy", "AMI"]
    print_header(*columns, *(["Serial fraction"] if options.serial_fraction else []))
    with (
        tempfile.TemporaryDirectory() as directory,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        path = Path(directory, "graph.pickle")
        for case in options.cases:
            for n_nodes in options.nodes:
                pool.apply(write_graph, (path, case, n_nodes))
                print_row([case, f"{n_nodes:,}", *pool.apply(measure_fit, (path, case, options))])


if __name__ == "__main__":
    main()
