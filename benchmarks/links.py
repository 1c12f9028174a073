"""Measure link prediction: the AUC of held-out edges against an equal number of non-edges.

20% of the edges are held out. Pairs with an endpoint that has no remaining edge are not scored,
because an isolated endpoint would reveal that the pair is a held-out edge.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks._common import (
    list_dataset_directories,
    load_csr,
    make_parser,
    print_header,
    print_mean_row,
    print_row,
)
from skembed import BiNE, ComE, LinkFeatures
from skembed.model_selection import link_examples, split_edges

METHODS = [
    "Adamic-Adar",
    "ComE dot product",
    "ComE Hadamard",
    "ComE recipe",
    "BiNE",
    "BiNE recipe",
]


def compute_features(
    model: ComE | BiNE, graph: sparse.csr_array, pairs: np.ndarray, combine: str = "scores"
) -> pd.DataFrame:
    """Embed `graph` and return the features of `pairs`, which has shape (n_pairs, 2)."""
    transformer = LinkFeatures(model, graph, combine=combine)
    return transformer.set_output(transform="pandas").fit_transform(pairs)


def evaluate_methods(
    adjacency: sparse.csr_array, seed: int, device: str, match_degrees: bool
) -> list[float]:
    """Return the AUC of each of `METHODS` on one random split of the edges."""
    observed_edges, test_edges = split_edges(adjacency, 0.2, random_state=seed)
    embedding_edges, train_edges = split_edges(observed_edges, 0.2, random_state=seed)
    sampling = {"match_degrees": match_degrees, "random_state": seed}
    train_pairs, y_train = link_examples(train_edges, adjacency, **sampling)
    test_pairs, y_test = link_examples(test_edges, adjacency, **sampling)
    has_edges = np.diff(observed_edges.indptr) > 0
    is_scored = has_edges[test_pairs].all(axis=1)
    test_pairs, y_test = test_pairs[is_scored], y_test[is_scored]

    def score_with_classifier(
        model: ComE | BiNE, test_graph: sparse.csr_array, combine: str = "scores"
    ) -> np.ndarray:
        classifier = LogisticRegression(max_iter=1000)
        classifier.fit(compute_features(model, embedding_edges, train_pairs, combine), y_train)
        test_features = compute_features(model, test_graph, test_pairs, combine)
        return classifier.decision_function(test_features)

    come = ComE(device=device, random_state=seed)
    bine = BiNE(device=device, random_state=seed)
    come_features = compute_features(come, observed_edges, test_pairs)
    fitted_bine = LinkFeatures(bine, observed_edges).fit().estimator_
    sources, targets = test_pairs.T
    method_scores = [
        come_features["log_adamic_adar"],
        come_features["product"],
        # Per-dimension features are valid only for the embedding that the classifier was fitted on.
        score_with_classifier(come, embedding_edges, "hadamard"),
        score_with_classifier(come, observed_edges),
        fitted_bine.predict_links(sources, targets) + fitted_bine.predict_links(targets, sources),
        score_with_classifier(bine, observed_edges),
    ]
    return [roc_auc_score(y_test, scores) for scores in method_scores]


def main() -> None:
    parser = make_parser(__doc__, "graphs")
    parser.add_argument(
        "--match-degrees", action="store_true", help="sample non-edges in proportion to degree"
    )
    options = parser.parse_args()
    print_header("Graph", *METHODS)
    rows = []
    for directory in list_dataset_directories(options, "graphs"):
        adjacency = load_csr(directory / "adjacency.npz")
        runs = [
            evaluate_methods(adjacency, seed, options.device, options.match_degrees)
            for seed in range(options.seeds)
        ]
        rows.append([directory.name, *np.mean(runs, axis=0)])
        print_row(rows[-1])
    print_mean_row(rows)


if __name__ == "__main__":
    main()
