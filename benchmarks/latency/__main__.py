"""Rank every public call and command by the ratio of its time to that of a reference operation.

Times are CPU seconds on one thread. A reference time is at least 0.1 ms, which is about the cost
of scikit-learn's input validation. A command's reference includes importing scikit-learn.
"""

import argparse
import inspect
import os
import re
import tempfile
import time
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

import skembed
from benchmarks._common import print_header, print_row
from benchmarks.latency._cases import generate_cases, get_short_name
from benchmarks.latency._references import N_BATCH_ROWS, Call, Reference, make_reference_calls
from benchmarks.latency._startup import measure_startup
from skembed import (
    BiNE,
    ComE,
    Graph,
    LinkFeatures,
    NodeFeatures,
    datasets,
    metrics,
    model_selection,
    plot,
)

MIN_REFERENCE_SECONDS = 1e-4
MAX_REPEATS = 25
TIME_BUDGET_SECONDS = 0.1
# The first call includes page faults, so it is repeated unless it takes this long.
SLOW_CALL_SECONDS = 2


class Timing(NamedTuple):
    """The time of a call, and its ratio to the reference time."""

    ratio: float
    seconds: float


def make_input_graphs() -> dict[str, sparse.csr_array]:
    """Return a small, a large weighted, a dense and a fragmented adjacency matrix, by name."""

    def make_planted_graph(n_nodes: int, **parameters: Any) -> sparse.csr_array:
        return datasets.make_communities(n_nodes, 10, random_state=5, **parameters)[0]

    upper = sparse.triu(make_planted_graph(50_000, mean_degree=10, degree_exponent=2.1)).tocsr()
    upper.data = np.ceil(np.random.default_rng(0).lognormal(0, 2, upper.nnz))
    cliques = sparse.kron(sparse.eye_array(4000), 1 - np.eye(5), format="csr")
    return {
        "500 nodes": make_planted_graph(500, mean_degree=10),
        "50,000, weighted power law": sparse.csr_array(upper + upper.T),
        "3,000, degree 200": make_planted_graph(3000, mean_degree=200, degree_exponent=None),
        "4,000 components of 5": sparse.csr_array(cliques),
    }


def get_cpu_time() -> float:
    """Return the CPU seconds of this process and its terminated children."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def measure_cpu_seconds(call: Call) -> float:
    """Return the minimum CPU time of `call`, repeated for about `TIME_BUDGET_SECONDS`."""
    durations: list[float] = []
    while len(durations) < MAX_REPEATS:
        start_time = get_cpu_time()
        call()
        durations.append(get_cpu_time() - start_time)
        budget = SLOW_CALL_SECONDS if len(durations) == 1 else TIME_BUDGET_SECONDS
        if sum(durations) >= budget:
            break
    return min(durations)


def measure_cases(
    adjacency: sparse.csr_array, directory: Path, name_pattern: str
) -> Iterator[tuple[str, str, Timing]]:
    """Yield the name, reference description and timing of each case that matches the regex."""
    n_nodes = adjacency.shape[0]
    node_ids = [f"n{index}" for index in range(n_nodes)]
    upper = sparse.triu(adjacency).tocoo()
    sources, targets = np.array(node_ids)[[upper.row, upper.col]]
    edge_table = pd.DataFrame({"source": sources, "target": targets, "weight": upper.data})
    edge_table.to_csv(directory / "edges.csv", index=False)
    graph = Graph(adjacency, node_ids)
    come = ComE(random_state=0, n_jobs=1).fit(graph)
    bine = BiNE(random_state=0, n_jobs=1).fit(graph)
    reference_calls = make_reference_calls(adjacency, directory, come)

    @cache
    def measure_reference(reference: Reference) -> float:
        if reference is Reference.TOP_K_ALL_ROWS:
            return measure_reference(Reference.TOP_K_BATCH) * n_nodes / N_BATCH_ROWS
        return max(measure_cpu_seconds(reference_calls[reference]), MIN_REFERENCE_SECONDS)

    for case in generate_cases(graph, come, bine, directory):
        if re.search(name_pattern, case.name):
            seconds = measure_cpu_seconds(case.call)
            ratio = seconds / sum(map(measure_reference, case.references))
            yield case.name, " + ".join(case.references), Timing(ratio, seconds)


def list_public_functions() -> Iterator[str]:
    """Yield "namespace.name" for each public function and method that skembed defines."""
    classes = ComE, BiNE, Graph, NodeFeatures, LinkFeatures
    modules = skembed, metrics, model_selection, datasets, plot
    for namespace in (*classes, *modules):
        for name in getattr(namespace, "__all__", dir(namespace)):
            value = getattr(namespace, name)
            is_from_skembed = "skembed" in str(getattr(value, "__module__", ""))
            if inspect.isroutine(value) and is_from_skembed and not name.startswith("_"):
                yield f"{get_short_name(namespace)}.{name}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="names of the calls to time")
    parser.add_argument("--inputs", default="", metavar="REGEX", help="names of the input graphs")
    parser.add_argument(
        "--start-up", action="store_true", help="time the imports and first fits instead"
    )
    options = parser.parse_args()
    if options.start_up:
        measure_startup()
        return

    graphs = {
        name: adjacency
        for name, adjacency in make_input_graphs().items()
        if re.search(options.inputs, name)
    }
    results: dict[tuple[str, str], list[Timing]] = {}
    with (
        tempfile.TemporaryDirectory() as directory,
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore"),
    ):
        for adjacency in graphs.values():
            for name, reference, timing in measure_cases(adjacency, Path(directory), options.only):
                results.setdefault((name, reference), []).append(timing)

    print_header("Ratio (milliseconds), highest first", "Reference", *graphs)
    for labels, timings in sorted(results.items(), key=lambda item: max(item[1]), reverse=True):
        cells = [f"{timing.ratio:,.1f} ({1000 * timing.seconds:,.1f})" for timing in timings]
        print_row([*labels, *cells])
    if not options.only:
        timed_names = {name.split(",")[0] for name, _ in results}
        print(
            "\nNot timed:", *(name for name in list_public_functions() if name not in timed_names)
        )


if __name__ == "__main__":
    main()
