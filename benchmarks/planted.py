"""Measure the recovery of K and the calibration of `predict_proba` on planted-partition graphs."""

import argparse
from itertools import product

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import confusion_matrix

from benchmarks._common import print_header, print_row
from skembed import ComE, datasets

N_CALIBRATION_BINS = 10
# (n_nodes, n_communities, mean_degree, inside, degree_exponent), as in `make_communities`.
NOISY_GRAPHS = [
    (2500, 2, 20, 0.67, None),
    (4000, 3, 12, 0.62, None),
    (3000, 6, 20, 0.42, None),
    (8000, 12, 25, 0.3, None),
    (5000, 2, 15, 0.7, 2.5),
    (2000, 4, 20, 0.5, 2.5),
    (6000, 8, 10, 0.55, 2.5),
    (10000, 30, 15, 0.35, 2.5),
    # The last three are near the detectability threshold.
    (3000, 4, 20, 0.45, None),
    (3000, 2, 5, 0.75, None),
    (3000, 10, 8, 0.4, 2.5),
]


def describe_degrees(degree_exponent: float | None) -> str:
    return "homogeneous" if degree_exponent is None else "power law"


def evaluate_probabilities(probabilities: np.ndarray, classes: np.ndarray) -> tuple[float, float]:
    """Return the error rate and the expected calibration error, under the best label matching.

    `probabilities` has shape (n_nodes, n_communities), and `classes` has shape (n_nodes,).
    """
    labels, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    _, class_of_label = linear_sum_assignment(-confusion_matrix(labels, classes))
    is_correct = class_of_label[labels] == classes
    bin_indices = (confidence * N_CALIBRATION_BINS).astype(int)
    bin_errors = np.bincount(bin_indices, weights=confidence - is_correct)
    return 1 - is_correct.mean(), np.abs(bin_errors).sum() / len(classes)


def measure_k_recovery() -> None:
    """Print how often ``n_communities="auto"`` returns the planted number of communities."""
    print_header("Degrees", "Nodes per community", "Planted K recovered, K = 2 to 50")
    planted_counts = range(2, 51)
    for degree_exponent, community_size in product((None, 2.5), (150, 400)):
        n_recovered = 0
        for n_communities in planted_counts:
            adjacency, _ = datasets.make_communities(
                community_size * n_communities,
                n_communities,
                degree_exponent=degree_exponent,
                random_state=n_communities,
            )
            if ComE(random_state=0).fit(adjacency).n_communities_ == n_communities:
                n_recovered += 1
        result = f"{n_recovered} of {len(planted_counts)}"
        print_row([describe_degrees(degree_exponent), community_size, result])


def measure_calibration() -> None:
    """Print the error rate and the calibration error on each of `NOISY_GRAPHS`."""
    print_header("Nodes", "K", "Mean degree", "Degrees", "Error rate", "Calibration error")
    for n_nodes, n_communities, mean_degree, inside, degree_exponent in NOISY_GRAPHS:
        adjacency, classes = datasets.make_communities(
            n_nodes,
            n_communities,
            mean_degree=mean_degree,
            inside=inside,
            degree_exponent=degree_exponent,
            random_state=12,
        )
        model = ComE(n_communities=n_communities, random_state=0).fit(adjacency)
        errors = evaluate_probabilities(model.predict_proba(adjacency), classes)
        print_row([n_nodes, n_communities, mean_degree, describe_degrees(degree_exponent), *errors])


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    measure_k_recovery()
    measure_calibration()


if __name__ == "__main__":
    main()
