"""Compare ComE on directed graphs with ComE on their symmetrized graphs."""

import argparse

import igraph
import numpy as np
from scipy import sparse

from benchmarks._common import (
    call_with_timer,
    compute_ami,
    compute_micro_f1,
    fit_each_seed,
    load_labeled_graphs,
    make_parser,
    print_header,
    print_mean_row,
    print_row,
)
from skembed import ComE, datasets
from skembed.metrics import modularity


def compare_quality(options: argparse.Namespace) -> None:
    """Print the accuracy, the AMI with K given, and the best level's directed modularity."""
    measures = "Accuracy", "AMI, K given", "Directed modularity"
    columns = [f"{measure}, {kind}" for measure in measures for kind in ("directed", "symmetrized")]
    print_header("Graph", *columns, "Directed modularity, igraph Leiden")
    rows = []
    for name, adjacency, classes, n_classes in load_labeled_graphs(options, "directed"):
        scores = []
        for matrix, directed in (adjacency, True), (adjacency.maximum(adjacency.T), False):
            models = fit_each_seed(ComE, matrix, options, directed=directed)
            given = fit_each_seed(ComE, matrix, options, directed=directed, n_communities=n_classes)
            runs = [
                (
                    compute_micro_f1(model.embedding_, classes),
                    compute_ami(given_model.labels_, classes),
                    max(compute_modularity(adjacency, labels) for labels in model.hierarchy_),
                )
                for model, given_model in zip(models, given, strict=True)
            ]
            scores.append(np.mean(runs, axis=0))
        network = igraph.Graph(adjacency.shape[0], np.transpose(adjacency.nonzero()), directed=True)
        labels = network.community_leiden("modularity", weights=adjacency.data).membership
        rows.append([name, *np.ravel(scores, "F"), compute_modularity(adjacency, np.array(labels))])
        print_row(rows[-1])
    print_mean_row(rows)


def compute_modularity(adjacency: sparse.csr_array, labels: np.ndarray) -> float:
    """Return the directed modularity, with each unassigned connected component as a community."""
    _, components = sparse.csgraph.connected_components(adjacency, directed=False)
    labels = np.where(labels < 0, labels.max() + 1 + components, labels)
    return modularity(adjacency, labels, directed=True)


def make_directed_graph(n_nodes: int, is_weighted: bool) -> sparse.csr_array:
    """Return a planted partition with random directions. A fifth of its edges are reciprocated."""
    adjacency, _ = datasets.make_communities(n_nodes, 20, random_state=0)
    rng = np.random.default_rng(0)
    edges = np.array(sparse.triu(adjacency).nonzero())
    edges = np.where(rng.random(edges.shape[1]) < 0.5, edges[::-1], edges)
    edges = np.hstack([edges, edges[::-1, rng.random(edges.shape[1]) < 0.2]])
    weights = rng.lognormal(sigma=float(is_weighted), size=edges.shape[1]).astype(np.float32)
    return sparse.csr_array((weights, tuple(edges)), adjacency.shape)


def compare_time(options: argparse.Namespace) -> None:
    """Print the time of both fits on generated graphs, after a fit that loads the kernels."""
    print_header("Weighted", "n_communities", "Directed, s", "Symmetrized, s", "Ratio")
    for is_weighted in False, True:
        adjacency = make_directed_graph(options.nodes, is_weighted)
        symmetrized = adjacency.maximum(adjacency.T)
        for n_communities in "auto", 20:
            model = ComE(n_communities=n_communities, device=options.device, random_state=0)
            model.set_params(directed=True).fit(adjacency[:3000, :3000])
            _, directed_seconds = call_with_timer(model.fit, adjacency)
            _, seconds = call_with_timer(model.set_params(directed=False).fit, symmetrized)
            times = directed_seconds, seconds, directed_seconds / seconds
            print_row([is_weighted, n_communities, *times])


def main() -> None:
    parts = {"quality": compare_quality, "time": compare_time}
    parser = make_parser(__doc__, "directed")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--nodes", type=int, default=100_000, help="size of the timed graphs")
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
