"""Compare ComE with baselines on speed, node classification, communities and attributes."""

import argparse
import importlib
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any
from unittest import mock

import networkx as nx
import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from benchmarks import _baselines
from benchmarks._common import (
    call_with_timer,
    compute_ami,
    compute_few_shot_accuracy,
    compute_micro_f1,
    fit_each_seed,
    load_csr,
    load_labeled_graphs,
    make_parser,
    measure_seconds,
    print_header,
    print_mean_row,
    print_row,
)
from skembed import ComE, Graph
from skembed._come.objective import Objective
from skembed.metrics import modularity

MIN_TIMED_NODES = 5000
LARGE_GRAPH_NODES = 100_000  # A larger graph is timed once, and skipped in node classification.


def standardize_embedding(embedding: np.ndarray) -> np.ndarray:
    """Center a baseline's embedding and scale its rows to L2 norm 3, for the classifier."""
    return 3 * normalize(embedding - embedding.mean(axis=0))


def get_adjacency_path(options: argparse.Namespace, name: str) -> Path:
    return options.data / "graphs" / name / "adjacency.npz"


@cache  # DeepWalk takes minutes, and several parts use its embedding.
def compute_baseline_embedding(method: str, adjacency_path: Path) -> np.ndarray:
    """Return the standardized embedding from `method`, which is "deepwalk" or "cleora"."""
    return standardize_embedding(_baselines.run_isolated_baseline(method, adjacency_path))


def cluster_with_kmeans(embedding: np.ndarray, n_clusters: int) -> np.ndarray:
    return KMeans(n_clusters, n_init=3, random_state=0).fit_predict(embedding)


def compute_mean_f1(models: list[ComE], classes: np.ndarray, train_fraction: float = 0.5) -> float:
    scores = [compute_micro_f1(model.embedding_, classes, train_fraction) for model in models]
    return float(np.mean(scores))


def compute_mean_ami(models: list[ComE], classes: np.ndarray) -> float:
    return np.mean([compute_ami(model.labels_, classes) for model in models])


def compute_best_level_ami(model: ComE, classes: np.ndarray) -> float:
    return max(compute_ami(labels, classes) for labels in model.hierarchy_)


def compute_seed_agreement(models: list[ComE]) -> float:
    """Return the mean adjusted Rand index over all pairs of `models`, or NaN if there is none."""
    pairs = combinations([model.labels_ for model in models], 2)
    return float(np.mean([adjusted_rand_score(*pair) for pair in pairs] or np.nan))


def compute_best_match_f1(groups: sparse.csr_array, labels: np.ndarray) -> float:
    """Return the mean F1 between each ground-truth group and its best-matching community.

    `groups` is a boolean matrix of shape (n_nodes, n_groups). `labels` has shape (n_nodes,), with
    -1 for an unassigned node.
    """
    assigned_nodes = np.flatnonzero(labels >= 0)
    membership = sparse.csr_array(
        (np.ones(len(assigned_nodes)), (assigned_nodes, labels[assigned_nodes])),
        shape=(len(labels), labels.max() + 1),
    )
    f1_scores = (groups.T @ membership).tocoo()  # Initially the sizes of the intersections.
    size_sums = groups.sum(axis=0)[f1_scores.row] + membership.sum(axis=0)[f1_scores.col]
    f1_scores.data *= 2 / size_sums
    return f1_scores.max(axis=1).toarray().mean()


def compare_speed(options: argparse.Namespace) -> None:
    """Print the median times of ComE and of FastRP with PLM, beside their accuracy and AMI."""
    print_header(
        "Graph",
        "Nodes",
        "ComE, s",
        "FastRP, s",
        "PLM, s",
        "Speedup",
        "Accuracy: ComE",
        "Accuracy: FastRP",
        "AMI: ComE",
        "AMI: PLM",
    )
    importlib.import_module("networkit")  # The times exclude the import.
    speedups = []
    for name, adjacency, classes, _ in load_labeled_graphs(options):
        n_nodes = adjacency.shape[0]
        if n_nodes < MIN_TIMED_NODES:
            continue
        n_repeats = 1 if n_nodes > LARGE_GRAPH_NODES else 5
        model = ComE(device=options.device, random_state=0)
        come_seconds, fastrp_seconds, plm_seconds = (
            measure_seconds(function, adjacency, n_repeats=n_repeats)
            for function in (model.fit, _baselines.embed_with_fastrp, _baselines.cluster_with_plm)
        )
        speedups.append((fastrp_seconds + plm_seconds) / come_seconds)

        accuracies = amis = [np.nan, np.nan]
        if n_nodes <= LARGE_GRAPH_NODES:
            fastrp = standardize_embedding(_baselines.embed_with_fastrp(adjacency))
            accuracies = [compute_micro_f1(X, classes) for X in (model.embedding_, fastrp)]
        if classes.ndim == 1:
            plm_labels = _baselines.cluster_with_plm(adjacency)
            amis = [compute_ami(labels, classes) for labels in (model.labels_, plm_labels)]
        times = come_seconds, fastrp_seconds, plm_seconds
        print_row([name, f"{n_nodes:,}", *times, f"{speedups[-1]:.2f}", *accuracies, *amis])
    if speedups:
        mean_speedup = np.exp(np.mean(np.log(speedups)))
        print_row(["Geometric mean", *[""] * 4, f"{mean_speedup:.2f}", *[""] * 4])


def compare_classification(options: argparse.Namespace) -> None:
    """Print the node classification scores of the baselines, of ComE, and of its ablations."""
    print_header(
        "Graph",
        "DeepWalk",
        "Cleora",
        "ComE",
        "Initialization only",
        "No O1",
        "No O2",
        "No O3",
        "4 × `max_iter`",
    )
    rows = []
    for name, adjacency, classes, _ in load_labeled_graphs(options):
        if adjacency.shape[0] > LARGE_GRAPH_NODES:
            continue
        deepwalk = compute_baseline_embedding("deepwalk", get_adjacency_path(options, name))
        cleora = compute_baseline_embedding("cleora", get_adjacency_path(options, name))
        with mock.patch.object(Objective, "run_o1_epoch", return_value=0.0):
            models_without_o1 = fit_each_seed(ComE, adjacency, options)
        with mock.patch.object(Objective, "run_o2_epoch", return_value=0.0):
            models_without_o2 = fit_each_seed(ComE, adjacency, options)
        variants = [
            fit_each_seed(ComE, adjacency, options),
            fit_each_seed(ComE, adjacency, options, learning_rate=1e-9),
            models_without_o1,
            models_without_o2,
            fit_each_seed(ComE, adjacency, options, beta=0),
            fit_each_seed(ComE, adjacency, options, max_iter=4 * ComE().max_iter),
        ]
        row = [
            name,
            compute_micro_f1(deepwalk, classes),
            compute_micro_f1(cleora, classes),
            *(compute_mean_f1(models, classes) for models in variants),
        ]
        print_row(row)
        rows.append(row)
    print_mean_row(rows)


def compare_few_shot_accuracy(options: argparse.Namespace) -> None:
    """Print the accuracy from three labels per class, on the single-label graphs."""
    print_header("Graph", "DeepWalk", "Cleora", "ComE")
    rows = []
    for name, adjacency, classes, _ in load_labeled_graphs(options):
        if classes.ndim > 1:
            continue
        path = get_adjacency_path(options, name)
        baselines = [compute_baseline_embedding(method, path) for method in ("deepwalk", "cleora")]
        models = fit_each_seed(ComE, adjacency, options)
        row = [
            name,
            *(compute_few_shot_accuracy(embedding, classes) for embedding in baselines),
            np.mean([compute_few_shot_accuracy(model.embedding_, classes) for model in models]),
        ]
        print_row(row)
        rows.append(row)
    print_mean_row(rows)


def compare_communities(options: argparse.Namespace) -> None:
    """Print the AMI between detected communities and classes, on the single-label graphs."""
    print_header(
        "Graph",
        "DeepWalk, k-means",
        "ComE, K given",
        "Leiden",
        "Infomap",
        'ComE, "auto"',
        "Best level",
        '"auto": K',
        '"auto": ARI between seeds',
        '"auto": modularity / Leiden',
    )
    rows = []
    for name, adjacency, classes, n_classes in load_labeled_graphs(options):
        if classes.ndim > 1:
            continue
        fixed_k_models = fit_each_seed(ComE, adjacency, options, n_communities=n_classes)
        auto_models = fit_each_seed(ComE, adjacency, options)
        leiden_labels = _baselines.cluster_with_leiden(adjacency)
        deepwalk = compute_baseline_embedding("deepwalk", get_adjacency_path(options, name))
        row = [
            name,
            compute_ami(cluster_with_kmeans(deepwalk, n_classes), classes),
            compute_mean_ami(fixed_k_models, classes),
            compute_ami(leiden_labels, classes),
            compute_ami(_baselines.cluster_with_infomap(adjacency), classes),
            compute_mean_ami(auto_models, classes),
            np.mean([compute_best_level_ami(model, classes) for model in auto_models]),
            auto_models[0].n_communities_,
            compute_seed_agreement(auto_models),
            modularity(adjacency, auto_models[0].labels_) / modularity(adjacency, leiden_labels),
        ]
        print_row(row)
        rows.append(row)
    print_mean_row(rows)


def compare_attributes(options: argparse.Namespace) -> None:
    """Print accuracy, AMI and relative fit time on the graphs that have node attributes."""
    print_header(
        "Graph",
        "Best baseline",
        "ComE",
        "Edges only",
        "Shuffled attributes",
        "AMI: best baseline",
        "AMI: ComE",
        "Time / (edges only + SVD)",
    )
    train_fraction = 0.1
    rows = []
    for name, adjacency, classes, n_classes in load_labeled_graphs(options):
        attributes_path = options.data / "graphs" / name / "features.npz"
        if not attributes_path.exists():
            continue
        attributes = load_csr(attributes_path)
        baselines = [
            standardize_embedding(embedding)
            for embedding in _baselines.embed_attributes(adjacency, attributes).values()
        ]
        permutation = np.random.default_rng(0).permutation(len(classes))
        attributed_graph = Graph(adjacency, attributes=attributes)
        plain_graph = Graph(adjacency)
        shuffled_graph = Graph(adjacency, attributes=attributes[permutation])
        variants = [
            fit_each_seed(ComE, graph, options, n_communities=n_classes)
            for graph in (attributed_graph, plain_graph, shuffled_graph)
        ]
        attributed_seconds = measure_seconds(ComE().fit, attributed_graph, n_repeats=3)
        plain_seconds = measure_seconds(ComE().fit, plain_graph, n_repeats=3)
        svd_seconds = measure_seconds(TruncatedSVD(128).fit_transform, attributes, n_repeats=3)
        baseline_labels = [cluster_with_kmeans(embedding, n_classes) for embedding in baselines]
        row = [
            name,
            max(compute_micro_f1(embedding, classes, train_fraction) for embedding in baselines),
            *(compute_mean_f1(models, classes, train_fraction) for models in variants),
            max(compute_ami(labels, classes) for labels in baseline_labels),
            compute_mean_ami(variants[0], classes),
            attributed_seconds / (plain_seconds + svd_seconds),
        ]
        print_row(row)
        rows.append(row)
    print_mean_row(rows)


def compare_overlapping_groups(options: argparse.Namespace) -> None:
    """Print the best-match F1 on the graphs that have thousands of overlapping groups."""
    print_header("Graph", "Method", "Communities", "F1", "Seconds")
    for name, adjacency, groups, _ in load_labeled_graphs(options):
        if not sparse.issparse(groups):
            continue
        results: dict[str, tuple[Any, float]] = {
            "Infomap": call_with_timer(_baselines.cluster_with_infomap, adjacency)
        }
        infomap_k = results["Infomap"][0].max()  # Infomap's labels start at 1.
        for method, n_communities in [("ComE, Infomap's K", infomap_k), ('ComE, "auto"', "auto")]:
            model = ComE(n_communities=n_communities, device=options.device, random_state=0)
            results[method] = call_with_timer(model.fit_predict, adjacency)
        for method, (labels, seconds) in results.items():
            n_detected = len(np.unique(labels[labels >= 0]))
            f1_score = compute_best_match_f1(groups, labels)
            print_row([name, method, f"{n_detected:,}", f1_score, f"{seconds:.1f}"])


PARTS = {
    "speed": compare_speed,
    "classification": compare_classification,
    "few-shot": compare_few_shot_accuracy,
    "communities": compare_communities,
    "attributes": compare_attributes,
    "overlapping": compare_overlapping_groups,
}


def main() -> None:
    parser = make_parser(__doc__, "graphs")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    ComE(device=options.device).fit(nx.karate_club_graph())  # Compiles the kernels.
    for part in options.parts:
        PARTS[part](options)


if __name__ == "__main__":
    main()
