"""Compare warm starts with cold starts, as a graph grows.

"once" adds the last 10% of the nodes. "chain" refits ComE ten times, each after 5% growth, and then
once more after a dense group of new nodes is attached.
"""

import argparse

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from benchmarks._common import (
    compute_micro_f1,
    load_labeled_graphs,
    make_parser,
    measure_seconds,
    print_header,
    print_row,
)
from skembed import BiNE, ComE
from skembed.metrics import modularity

N_REFITS, GROWTH = 10, 1.05
GROUP_SIZE, GROUP_DENSITY = 60, 0.5


def compare_fits(
    estimator: ComE | BiNE, adjacency: sparse.csr_array, classes: np.ndarray, seed: int
) -> tuple[float, float, float]:
    """Return the warm start's relative time, its micro-F1, and the cold start's micro-F1."""
    order = np.random.default_rng(seed).permutation(len(classes))
    adjacency, classes = adjacency[order][:, order].sorted_indices(), classes[order]
    n_initial_nodes = len(order) * 9 // 10
    cold_model = clone(estimator).set_params(random_state=seed)
    warm_model = clone(cold_model).set_params(warm_start=True)
    warm_model.fit(adjacency[:n_initial_nodes, :n_initial_nodes])
    warm_seconds = measure_seconds(warm_model.fit, adjacency)
    cold_seconds = measure_seconds(cold_model.fit, adjacency)
    return (
        warm_seconds / cold_seconds,
        compute_micro_f1(warm_model.embedding_, classes),
        compute_micro_f1(cold_model.embedding_, classes),
    )


def run_chain(
    estimator: ComE, adjacency: sparse.csr_array, classes: np.ndarray, seed: int
) -> tuple[float, float, float, float]:
    """Return the measures of chained refits, in the order of the columns of `report_chains`.

    Before each refit, a classifier is trained on the even nodes. Its loss is the decrease of its
    accuracy on the same odd nodes, after the refit.
    """
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(classes))
    adjacency, classes = adjacency[order][:, order].sorted_indices(), classes[order]
    sizes = np.round(len(order) / GROWTH ** np.arange(N_REFITS, -1, -1)).astype(int)
    cold_model = clone(estimator).set_params(random_state=seed)
    model = clone(cold_model).set_params(warm_start=True).fit(adjacency[: sizes[0], : sizes[0]])
    losses = []
    for size in sizes[1:]:
        nodes = np.flatnonzero(classes[: len(model.labels_)] >= 0)
        train, test = nodes[::2], nodes[1::2]
        classifier = LogisticRegression(tol=1e-3, max_iter=300)
        classifier.fit(model.embedding_[train], classes[train])
        accuracy = classifier.score(model.embedding_[test], classes[test])
        warm_seconds = measure_seconds(model.fit, adjacency[:size, :size])
        losses.append(accuracy - classifier.score(model.embedding_[test], classes[test]))
    time_ratio = warm_seconds / measure_seconds(cold_model.fit, adjacency)
    warm_modularity, cold_modularity = (
        modularity(adjacency, each.labels_, directed=model.directed_)
        for each in (model, cold_model)
    )

    labels = model.fit(attach_dense_group(adjacency, model.directed_, rng)).labels_
    is_new = np.arange(len(labels)) >= len(order)
    group_f1 = max(f1_score(is_new, labels == label) for label in set(labels[is_new]))
    return warm_modularity / cold_modularity, float(np.mean(losses)), group_f1, time_ratio


def attach_dense_group(
    adjacency: sparse.csr_array, is_directed: bool, rng: np.random.Generator
) -> sparse.csr_array:
    """Append a dense random graph, each of whose nodes also has an edge to a random old node."""
    n_nodes = adjacency.shape[0]
    is_edge = rng.random((GROUP_SIZE, GROUP_SIZE)) < GROUP_DENSITY / 2
    sources, targets = np.nonzero(is_edge & ~np.eye(GROUP_SIZE, dtype=bool))
    sources = n_nodes + np.r_[sources, np.arange(GROUP_SIZE)]
    targets = np.r_[n_nodes + targets, rng.integers(n_nodes, size=GROUP_SIZE)]
    weights = np.full(len(sources), np.median(adjacency.data))
    edges = sparse.csr_array((weights, (sources, targets)), (n_nodes + GROUP_SIZE,) * 2)
    grown = sparse.block_diag([adjacency, sparse.csr_array((GROUP_SIZE, GROUP_SIZE))], "csr")
    return grown + (edges if is_directed else edges.maximum(edges.T))


def report_chains(options: argparse.Namespace) -> None:
    """Print the result of `run_chain` for the single-label graphs, undirected and directed."""
    print_header(
        "Graph",
        "Modularity, warm / cold",
        "Accuracy lost per refit",
        "F1 of the new group",
        "Time, warm / cold",
    )
    for subdirectory, is_directed in ("graphs", False), ("directed", True):
        estimator = ComE(directed=is_directed, device=options.device)
        for name, adjacency, classes, _ in load_labeled_graphs(options, subdirectory):
            if classes.ndim == 1:
                runs = [
                    run_chain(estimator, adjacency, classes, seed) for seed in range(options.seeds)
                ]
                print_row([f"{subdirectory}/{name}", *np.mean(runs, axis=0)])


def report_single_refits(options: argparse.Namespace) -> None:
    """Print the result of `compare_fits` for both estimators on the undirected graphs."""
    print_header("Graph", "Estimator", "Time, warm / cold", "Micro-F1, warm", "Micro-F1, cold")
    for name, adjacency, classes, n_classes in load_labeled_graphs(options):
        for estimator in (ComE(n_communities=n_classes), BiNE()):
            estimator.set_params(device=options.device)
            runs = [
                compare_fits(estimator, adjacency, classes, seed) for seed in range(options.seeds)
            ]
            print_row([name, type(estimator).__name__, *np.mean(runs, axis=0)])


def main() -> None:
    parts = {"once": report_single_refits, "chain": report_chains}
    parser = make_parser(__doc__, "graphs")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
