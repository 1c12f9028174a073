"""Dataset loading, quality metrics, timing and table output shared by the benchmarks."""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.multiclass import OneVsRestClassifier
from threadpoolctl import threadpool_limits

MAX_DENSE_CLASSES = 1000
MAX_TRAINING_NODES = 8000
FEW_SHOT_LABELS_PER_CLASS, N_FEW_SHOT_SPLITS, MAX_FEW_SHOT_TEST_NODES = 3, 6, 4000


class LabeledGraph(NamedTuple):
    """A graph with ground-truth classes.

    `classes` has shape (n_nodes,), with -1 for an unlabeled node. For a multi-label graph it is a
    boolean matrix of shape (n_nodes, n_classes), which is sparse from `MAX_DENSE_CLASSES` classes.
    """

    name: str
    adjacency: sparse.csr_array
    classes: Any
    n_classes: int


class BipartiteDataset(NamedTuple):
    """Training and test biadjacency matrices, both of shape (n_rows, n_columns)."""

    directory: Path
    train: sparse.csr_array
    test: sparse.csr_array


def make_parser(description: str | None, subdirectory: str) -> argparse.ArgumentParser:
    """Return a parser for the options of a benchmark that reads ``DATA/subdirectory/NAME/``."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help=f"directory that contains {subdirectory}/NAME/")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="datasets to run (default: all)")
    parser.add_argument("--seeds", type=int, default=3, help="number of seeds")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    return parser


def list_dataset_directories(options: argparse.Namespace, subdirectory: str) -> list[Path]:
    """Return the sorted directories in ``options.data / subdirectory`` that `--only` selects."""
    directories = sorted(path for path in (options.data / subdirectory).iterdir() if path.is_dir())
    return [path for path in directories if not options.only or path.name in options.only]


def load_csr(path: Path) -> sparse.csr_array:
    """Load a matrix that `scipy.sparse.save_npz` wrote."""
    return sparse.csr_array(sparse.load_npz(path))


def load_labeled_graphs(
    options: argparse.Namespace, subdirectory: str = "graphs"
) -> Iterator[LabeledGraph]:
    """Yield the selected graphs in ``DATA/subdirectory``."""
    for directory in list_dataset_directories(options, subdirectory):
        if (directory / "labels.npy").exists():
            classes = np.load(directory / "labels.npy")
            n_classes = len(np.unique(classes[classes >= 0]))
        else:
            classes = load_csr(directory / "labels.npz") > 0
            n_classes = classes.shape[1]
            if n_classes < MAX_DENSE_CLASSES:
                classes = classes.toarray()
        adjacency = load_csr(directory / "adjacency.npz")
        yield LabeledGraph(directory.name, adjacency, classes, n_classes)


def load_bipartite_datasets(options: argparse.Namespace) -> Iterator[BipartiteDataset]:
    """Yield the selected datasets in ``DATA/bipartite``."""
    for directory in list_dataset_directories(options, "bipartite"):
        train, test = load_csr(directory / "train.npz"), load_csr(directory / "test.npz")
        yield BipartiteDataset(directory, train, test)


def fit_each_seed(
    estimator_class: type, X: Any, options: argparse.Namespace, **parameters: Any
) -> list[Any]:
    """Return one estimator fitted on `X` for each seed in ``range(options.seeds)``."""
    return [
        estimator_class(random_state=seed, device=options.device, **parameters).fit(X)
        for seed in range(options.seeds)
    ]


@threadpool_limits.wrap(1)  # Many small fits are much faster on one thread.
def compute_micro_f1(
    embedding: np.ndarray, classes: np.ndarray, train_fraction: float = 0.5
) -> float:
    """Return the micro-F1 of logistic regression, averaged over 2 to 10 random splits.

    `embedding` has shape (n_nodes, n_dimensions), and `classes` is a dense `LabeledGraph.classes`.
    For single-label classes, micro-F1 equals accuracy. A multi-label node with k classes is
    assigned its k most probable ones.
    """
    is_labeled = classes.any(axis=1) if classes.ndim > 1 else classes >= 0
    embedding, classes = embedding[is_labeled], classes[is_labeled]
    n_labeled = len(classes)
    n_splits = np.clip(25_000 // n_labeled, 2, 10)
    n_train = min(int(train_fraction * n_labeled), MAX_TRAINING_NODES)
    scores = []
    for seed in range(n_splits):
        order = np.random.default_rng(seed).permutation(n_labeled)
        train, test = order[:n_train], order[n_train:]
        classifier = LogisticRegression(tol=1e-3)
        if classes.ndim == 1:
            classifier.fit(embedding[train], classes[train])
            scores.append(classifier.score(embedding[test], classes[test]))
        else:
            classifier = OneVsRestClassifier(classifier).fit(embedding[train], classes[train])
            ranks = (-classifier.predict_proba(embedding[test])).argsort(axis=1).argsort(axis=1)
            is_predicted = ranks < classes[test].sum(axis=1, keepdims=True)
            scores.append(is_predicted[classes[test]].mean())
    return float(np.mean(scores))


@threadpool_limits.wrap(1)
def compute_few_shot_accuracy(embedding: np.ndarray, classes: np.ndarray) -> float:
    """Return the mean accuracy of logistic regression that is trained on three nodes per class.

    `embedding` has shape (n_nodes, n_dimensions), and `classes` has shape (n_nodes,).
    """
    scores = []
    for seed in range(N_FEW_SHOT_SPLITS):
        order = np.random.default_rng(seed).permutation(np.flatnonzero(classes >= 0))
        ranks = pd.Series(order).groupby(classes[order]).cumcount().to_numpy()
        is_training = ranks < FEW_SHOT_LABELS_PER_CLASS
        train, test = order[is_training], order[~is_training][:MAX_FEW_SHOT_TEST_NODES]
        classifier = LogisticRegression(tol=1e-3).fit(embedding[train], classes[train])
        scores.append(classifier.score(embedding[test], classes[test]))
    return float(np.mean(scores))


def compute_ami(labels: np.ndarray, classes: np.ndarray) -> float:
    """Return the adjusted mutual information of two (n_nodes,) arrays, over the labeled nodes."""
    is_labeled = classes >= 0
    return adjusted_mutual_info_score(classes[is_labeled], labels[is_labeled])


def call_with_timer(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Return the result of ``function(*arguments)`` and its wall time in seconds."""
    start_time = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start_time


def measure_seconds(function: Callable[..., Any], *arguments: Any, n_repeats: int = 1) -> float:
    """Return the median wall time in seconds of `n_repeats` calls of ``function(*arguments)``."""
    return float(np.median([call_with_timer(function, *arguments)[1] for _ in range(n_repeats)]))


def print_header(*column_names: str) -> None:
    """Print the header of a Markdown table."""
    print()
    print_row(column_names)
    print_row(["---"] * len(column_names))


def print_row(cells: Sequence[Any]) -> None:
    """Print one row of a Markdown table. Floats get three decimals, and NaN an empty cell."""
    print("| " + " | ".join(_format_cell(cell) for cell in cells) + " |", flush=True)


def print_mean_row(rows: Sequence[Sequence[Any]]) -> None:
    """Print the mean of each float column of `rows`. The first cell of each row is its name."""
    cells: list[Any] = ["Mean"]
    for column_index in range(1, len(rows[0]) if rows else 0):
        column = [row[column_index] for row in rows]
        cells.append(np.mean(column) if isinstance(column[0], float | np.floating) else "")
    print_row(cells)


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else f"{cell:.3f}"
    return str(cell)
