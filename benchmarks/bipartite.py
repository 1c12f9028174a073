"""Compare BiNE with popularity, ALS and RP3beta on ranking quality and time, and ablate it."""

import argparse
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks import _ranking
from benchmarks._common import (
    fit_each_seed,
    load_bipartite_datasets,
    make_parser,
    measure_seconds,
    print_header,
    print_mean_row,
    print_row,
)
from benchmarks._ranking import NdcgScores
from skembed import BiNE, Graph, datasets, metrics
from skembed.model_selection import link_examples

BASELINES = {
    "Popularity": _ranking.generate_popularity_scorers,
    "ALS": _ranking.generate_als_scorers,
    "RP3beta": _ranking.generate_rp3beta_scorers,
}
ABLATIONS: dict[str, dict[str, Any]] = {
    "No path term": {"path_weight": 0},
    "No walk terms": {"alpha": 0, "beta": 0},
    "Walk terms × 10": {"alpha": 1, "beta": 1},
    "No LSH": {"negative_sampling": "frequency"},
    "Fixed weights": {"regularization": 0.2, "popularity_weight": 0.6, "path_weight": 1.5},
}

# Pairs of indices, of shape (n_pairs, 2), and their binary targets, of shape (n_pairs,).
LabeledPairs = tuple[np.ndarray, np.ndarray]


def fit_models(options: argparse.Namespace, train: Any, **parameters: Any) -> list[BiNE]:
    """Return a fitted BiNE for each seed."""
    return fit_each_seed(BiNE, train, options, n_jobs=options.n_jobs, **parameters)


def evaluate_models(
    models: list[BiNE], train: sparse.csr_array, test: sparse.csr_array
) -> NdcgScores:
    """Return the mean NDCG scores of `models`."""

    def recommend(model: BiNE, rows: sparse.csr_array) -> np.ndarray:
        return model.recommend(rows, _ranking.TOP_K)[0]

    scores = [
        _ranking.evaluate_recommender(partial(recommend, model), train, test) for model in models
    ]
    return NdcgScores(*np.mean(scores, axis=0))


def compute_low_degree_fraction(model: BiNE) -> float:
    """Return the fraction of the 100 most popular columns' nearest neighbors with degree <= 2."""
    popular_columns = np.argsort(-model.column_degrees_, kind="stable")[:100]
    neighbors = model.similar_columns(popular_columns)["similar"]
    return np.mean(model.column_degrees_[neighbors] <= 2)


def compare_with_baselines(options: argparse.Namespace) -> None:
    """Print the NDCG of default BiNE and of each baseline, tuned on the test edges."""
    print_header(
        "Dataset",
        *BASELINES,
        "BiNE",
        "Long tail: best baseline",
        "Long tail: BiNE",
        "Single edge: best baseline",
        "Single edge: BiNE",
        "Low-degree neighbors",
    )
    for directory, train, test in load_bipartite_datasets(options):
        baseline_scores = []
        for generate_scorers in BASELINES.values():
            scorer = _ranking.select_best_scorer(generate_scorers(train), train, test)
            recommend = _ranking.make_recommender(scorer)
            baseline_scores.append(_ranking.evaluate_recommender(recommend, train, test))
        best_scores = NdcgScores(*np.max(baseline_scores, axis=0))
        models = fit_models(options, train)
        bine_scores = evaluate_models(models, train, test)
        print_row(
            [
                directory.name,
                *(scores.overall for scores in baseline_scores),
                bine_scores.overall,
                best_scores.long_tail,
                bine_scores.long_tail,
                best_scores.single_edge,
                bine_scores.single_edge,
                np.mean([compute_low_degree_fraction(model) for model in models]),
            ]
        )


def run_ablations(options: argparse.Namespace) -> None:
    """Print the NDCG of each entry of `ABLATIONS`, relative to that of the default parameters."""
    print_header("Dataset", *ABLATIONS)
    rows = []
    for directory, train, test in load_bipartite_datasets(options):
        default_ndcg = evaluate_models(fit_models(options, train), train, test).overall
        row: list[Any] = [directory.name]
        for parameters in ABLATIONS.values():
            models = fit_models(options, train, **parameters)
            row.append(evaluate_models(models, train, test).overall / default_ndcg)
        print_row(row)
        rows.append(row)
    print_mean_row(rows)


def run_paper_protocol(options: argparse.Namespace) -> None:
    """Print the BiNE paper's ranking metrics on dblp and its link prediction metrics on wiki."""
    for directory, train, test in load_bipartite_datasets(options):
        if directory.name == "dblp":
            print_header("dblp", "F1", "NDCG", "MAP", "MRR")
            _print_method_metrics(options, train, test, partial(compute_top_10_metrics, test))
        elif directory.name == "wiki":
            print_header("wiki", "AUC-ROC", "AUC-PR", "AUC-ROC, degree-matched non-edges")
            cases = np.load(directory / "link_cases.npz")["test"]
            paper_pairs = cases[:, :2], cases[:, 2]
            matched_pairs = link_examples(test, train + test, match_degrees=True, random_state=0)
            compute_metrics = partial(compute_link_metrics, paper_pairs, matched_pairs)
            _print_method_metrics(options, train, test, compute_metrics)


def _print_method_metrics(
    options: argparse.Namespace,
    train: sparse.csr_array,
    test: sparse.csr_array,
    compute_metrics: Callable[[np.ndarray], list[float]],
) -> None:
    """Print one row per method. `compute_metrics` takes scores of shape (n_rows, n_columns)."""
    for name, generate_scorers in BASELINES.items():
        scorer = _ranking.select_best_scorer(generate_scorers(train), train, test)
        print_row([name, *(f"{value:.4f}" for value in compute_metrics(scorer(train.sign())))])
    runs = [compute_metrics(model.predict(train)) for model in fit_models(options, train)]
    print_row(["BiNE", *(f"{value:.4f}" for value in np.mean(runs, axis=0))])


def compute_top_10_metrics(test: sparse.csr_array, scores: np.ndarray) -> list[float]:
    """Return F1, NDCG, MAP and MRR over the columns of `test`, with training edges included."""
    candidates = np.unique(test.indices)
    recommended = _ranking.select_top_k(scores[:, candidates], 10)
    relevant = test[:, candidates]
    return [
        metrics.f1_at_k(recommended, relevant, protocol="bine"),
        metrics.ndcg_at_k(recommended, relevant, protocol="bine"),
        metrics.map_at_k(recommended, relevant, protocol="bine"),
        metrics.mrr_at_k(recommended, relevant),
    ]


def compute_link_metrics(
    paper_pairs: LabeledPairs, matched_pairs: LabeledPairs, scores: np.ndarray
) -> list[float]:
    """Return AUC-ROC and AUC-PR on `paper_pairs`, and AUC-ROC on `matched_pairs`."""

    def evaluate_metric(metric: Callable[..., float], labeled_pairs: LabeledPairs) -> float:
        pairs, is_edge = labeled_pairs
        return metric(is_edge, scores[pairs[:, 0], pairs[:, 1]])

    return [
        evaluate_metric(roc_auc_score, paper_pairs),
        evaluate_metric(average_precision_score, paper_pairs),
        evaluate_metric(roc_auc_score, matched_pairs),
    ]


def time_fits(options: argparse.Namespace) -> None:
    """Print the minimum fit time over the seeds. Warm starts follow a fit on 90% of the edges."""
    print_header("Dataset", "Edges", "ALS, s", "BiNE, s", "Speedup", "Warm start / cold start")
    for directory, train, _ in load_bipartite_datasets(options):
        als_input = _ranking.make_als_input(train)
        initial_edges = train.copy()
        initial_edges.data[np.random.default_rng(0).random(train.nnz) < 0.1] = 0
        runs = []
        for seed, model in enumerate(fit_models(options, initial_edges)):
            warm_seconds = measure_seconds(model.set_params(warm_start=True).fit, train)
            cold_seconds = measure_seconds(model.set_params(warm_start=False).fit, train)
            als_seconds = measure_seconds(_ranking.fit_als, als_input, 30, 10, seed)
            runs.append([als_seconds, cold_seconds, warm_seconds])
        als_seconds, cold_seconds, warm_seconds = np.min(runs, axis=0)
        ratios = f"{als_seconds / cold_seconds:.1f}", f"{warm_seconds / cold_seconds:.2f}"
        print_row([directory.name, f"{train.nnz:,}", als_seconds, cold_seconds, *ratios])


def time_single_row(options: argparse.Namespace) -> None:
    """Print the latency of recommending for one row, with and without fold-in."""
    biadjacency = datasets.make_bipartite_communities(20_000, 10_000, 20, random_state=0)[0]
    model = BiNE(n_jobs=options.n_jobs, random_state=0).fit(Graph(biadjacency))
    row_index = 5
    row = biadjacency[[row_index]]

    def recommend_with_numpy() -> np.ndarray:
        scores = model.column_embedding_ @ model.embedding_[row_index]
        top_indices = np.argpartition(-scores, 10)[:10]
        return top_indices[np.argsort(-scores[top_indices])]

    calls = {
        "numpy matrix-vector product and top 10": recommend_with_numpy,
        "`recommendations(rows=id)`": lambda: model.recommendations(rows=row_index),
        "`recommend(row)`, with fold-in": lambda: model.recommend(row),
    }
    latencies = [min(timeit.repeat(call, number=10, repeat=50)) / 10 for call in calls.values()]
    print_header("One row, 10,000 columns", "Microseconds", "Ratio to numpy")
    for name, seconds in zip(calls, latencies, strict=True):
        print_row([name, round(1e6 * seconds), f"{seconds / latencies[0]:.1f}"])


PARTS = {
    "compare": compare_with_baselines,
    "paper": run_paper_protocol,
    "ablate": run_ablations,
    "time": time_fits,
    "one-row": time_single_row,
}


def main() -> None:
    parser = make_parser(__doc__, "bipartite")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--n-jobs", type=int, default=-1, help="number of threads for BiNE")
    options = parser.parse_args()
    warm_up_seconds = measure_seconds(fit_models, options, np.tri(9) + np.eye(9))
    print(f"Loading or compiling the kernels: {warm_up_seconds:.1f} s, excluded from the tables.")
    for part in options.parts:
        PARTS[part](options)


if __name__ == "__main__":
    main()
