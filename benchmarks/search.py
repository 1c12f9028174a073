"""Measure the accuracy of grid searches on cora, and their overhead over the required fits."""

import argparse
import platform
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, ParameterGrid, cross_val_score
from sklearn.pipeline import make_pipeline

from benchmarks._common import load_csr, measure_seconds
from skembed import ComE, NodeFeatures

TRANSDUCTIVE_GRID: dict[str, list] = {
    "beta": [0, 2, 8],
    "n_communities": ["auto", 7, 28],
    "n_components": [128, 64, 32],
}
# Smaller, because an inductive search fits an embedding for every fold.
INDUCTIVE_GRID = {name: values[:2] for name, values in TRANSDUCTIVE_GRID.items()}
FOLDS = KFold(5, shuffle=True, random_state=0)
EMBEDDER = ComE(random_state=0)
CLASSIFIER = LogisticRegression(max_iter=1000)
PARTS = ["inductive", "transductive"]


def run_search(
    transformer: Any, prefix: str, grid: dict[str, list], X: Any, y: np.ndarray
) -> tuple[float, float]:
    """Return the best mean accuracy and the search's seconds. `prefix` is ComE's pipeline path."""
    pipeline_grid = {f"{prefix}__{name}": values for name, values in grid.items()}
    search = GridSearchCV(make_pipeline(transformer, CLASSIFIER), pipeline_grid, cv=FOLDS)
    seconds = measure_seconds(search.fit, X, y)
    return search.best_score_, seconds


def run_manual_search(adjacency: sparse.csr_array, y: np.ndarray) -> None:
    """Do the minimum work of a transductive search: one embedding per setting, then the folds."""
    for parameters in ParameterGrid(TRANSDUCTIVE_GRID):
        embedding = clone(EMBEDDER).set_params(**parameters).fit_transform(adjacency)
        cross_val_score(CLASSIFIER, embedding, y, cv=FOLDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory that contains graphs/cora/")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    adjacency = load_csr(options.data / "graphs/cora/adjacency.npz")
    y = np.load(options.data / "graphs/cora/labels.npy")
    clone(EMBEDDER).fit(adjacency)  # Compiles the kernels.
    print(f"{platform.machine()}, {joblib.cpu_count()} cores")
    if "inductive" in options.parts:
        accuracy, _ = run_search(EMBEDDER, "come", INDUCTIVE_GRID, adjacency, y)
        print(f"Inductive: accuracy {accuracy:.3f} (target 0.73)")
    if "transductive" in options.parts:
        features = NodeFeatures(EMBEDDER, adjacency)
        accuracy, search_seconds = run_search(
            features, "nodefeatures__estimator", TRANSDUCTIVE_GRID, np.arange(len(y)), y
        )
        print(f"Transductive: accuracy {accuracy:.3f} (target 0.82)")
        manual_seconds = measure_seconds(run_manual_search, adjacency, y)
        print(
            f"Transductive: search {search_seconds:.1f} s, manual loop {manual_seconds:.1f} s, "
            f"ratio {search_seconds / manual_seconds:.2f} (target under 1.5)"
        )


if __name__ == "__main__":
    main()
