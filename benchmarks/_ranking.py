"""Evaluation of recommendations, and the baseline recommenders that BiNE is compared with.

`train` and `test` are biadjacency matrices of shape (n_rows, n_columns).
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from threadpoolctl import threadpool_limits

from skembed import metrics

TOP_K = 20
MAX_SINGLE_EDGE_ROWS = 4000
MAX_TUNING_ROWS = 2000
# Pairs of (regularization, alpha).
ALS_GRID = [(10, 3), (30, 1), (30, 3), (30, 10), (30, 30), (100, 10), (100, 30)]

# Maps (n_queries, n_columns) edges to the (n_queries, TOP_K) indices of the best new columns.
Recommender = Callable[[sparse.csr_array], np.ndarray]
# Maps (n_queries, n_columns) binary edges to dense scores of the same shape.
Scorer = Callable[[sparse.csr_array], np.ndarray]


class NdcgScores(NamedTuple):
    """NDCG@20 over all rows, over the long-tail rows, and from a single edge per row."""

    overall: float
    long_tail: float
    single_edge: float


def evaluate_recommender(
    recommend: Recommender, train: sparse.csr_array, test: sparse.csr_array
) -> NdcgScores:
    """Score a recommender on the rows that have test edges.

    The long-tail rows are the quarter whose training columns have the lowest mean log degree.
    """
    test_rows = np.flatnonzero(np.diff(test.indptr))
    observed, held_out = train[test_rows], test[test_rows] > 0
    recommended = recommend(observed)

    degrees = np.diff(observed.indptr)
    nonempty_rows = np.flatnonzero(degrees)
    log_popularity = np.log1p((train > 0).sum(axis=0))
    mean_popularity = ((observed > 0) @ log_popularity)[nonempty_rows] / degrees[nonempty_rows]
    order = np.argsort(mean_popularity, kind="stable")
    long_tail_rows = nonempty_rows[order[: len(nonempty_rows) // 4]]

    rng = np.random.default_rng(0)
    sampled_rows = np.sort(rng.permutation(nonempty_rows)[:MAX_SINGLE_EDGE_ROWS])
    edge_indices = observed.indptr[sampled_rows] + rng.integers(degrees[sampled_rows])
    indptr = np.arange(len(sampled_rows) + 1, dtype=np.int32)
    single_edges = sparse.csr_array(
        (observed.data[edge_indices], observed.indices[edge_indices], indptr),
        shape=(len(sampled_rows), train.shape[1]),
    )
    return NdcgScores(
        overall=metrics.ndcg_at_k(recommended, held_out, TOP_K),
        long_tail=metrics.ndcg_at_k(recommended[long_tail_rows], held_out[long_tail_rows], TOP_K),
        single_edge=metrics.ndcg_at_k(recommend(single_edges), held_out[sampled_rows], TOP_K),
    )


def select_top_k(scores: np.ndarray, k: int) -> np.ndarray:
    """Return the indices of each row's `k` highest scores, best first. Requires k < n_columns."""
    top_indices = np.argpartition(-scores, k, axis=1)[:, :k]
    order = np.argsort(-np.take_along_axis(scores, top_indices, axis=1), axis=1)
    return np.take_along_axis(top_indices, order, axis=1)


def make_recommender(scorer: Scorer) -> Recommender:
    """Return a recommender that ranks by `scorer` and excludes each row's observed columns."""

    def recommend(rows: sparse.csr_array) -> np.ndarray:
        recommended = []
        for batch in gen_batches(rows.shape[0], 256):
            scores = scorer(binarize(rows[batch]))
            scores[rows[batch].nonzero()] = -np.inf
            recommended.append(select_top_k(scores, TOP_K))
        return np.concatenate(recommended)

    return recommend


def select_best_scorer(
    scorers: Iterator[Scorer], train: sparse.csr_array, test: sparse.csr_array
) -> Scorer:
    """Return the scorer with the highest NDCG on the test edges of a sample of the rows."""
    test_rows = np.flatnonzero(np.diff(test.indptr))
    sampled_rows = np.random.default_rng(0).permutation(test_rows)[:MAX_TUNING_ROWS]

    def compute_ndcg(scorer: Scorer) -> float:
        recommended = make_recommender(scorer)(train[sampled_rows])
        return metrics.ndcg_at_k(recommended, test[sampled_rows] > 0, TOP_K)

    return max(scorers, key=compute_ndcg)


def binarize(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return a float32 matrix with 1 for each positive entry of `matrix`."""
    return sparse.csr_array(matrix > 0, dtype=np.float32)


def make_als_input(matrix: sparse.csr_array) -> sparse.csr_matrix:
    """Return the binarized matrix as the `csr_matrix` that implicit requires."""
    return sparse.csr_matrix(binarize(matrix))


def fit_als(interactions: sparse.csr_matrix, regularization: float, alpha: float, seed: int) -> Any:
    """Fit implicit's ALS with 128 factors and 15 iterations."""
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):  # As implicit's documentation recommends.
        model = AlternatingLeastSquares(128, regularization, alpha, random_state=seed)
        model.fit(interactions, show_progress=False)
    return model


def generate_popularity_scorers(train: sparse.csr_array) -> Iterator[Scorer]:
    """Yield one scorer, which ranks the columns by degree."""
    column_degrees = (train > 0).sum(axis=0).astype(np.float32)
    yield lambda rows: np.tile(column_degrees, (rows.shape[0], 1))


def generate_als_scorers(train: sparse.csr_array) -> Iterator[Scorer]:
    """Yield an ALS scorer for each setting in `ALS_GRID`."""
    for regularization, alpha in ALS_GRID:
        yield partial(_score_with_als, fit_als(make_als_input(train), regularization, alpha, 0))


def generate_rp3beta_scorers(train: sparse.csr_array) -> Iterator[Scorer]:
    """Yield an unpruned RP3beta scorer for each of 12 settings.

    Transition probabilities are raised to the power alpha, and a column's score is divided by its
    degree to the power beta.
    """
    edges = binarize(train)
    column_degrees = np.maximum(edges.sum(axis=0), 1)
    for alpha, beta in product((0.4, 0.7, 1.0), (0, 0.2, 0.4, 0.6)):
        column_to_row = normalize(edges.T.tocsr(), "l1").power(alpha)
        row_to_column = normalize(edges, "l1").power(alpha)
        yield partial(_score_with_rp3beta, column_to_row, row_to_column, column_degrees**-beta)


def compute_two_hop_transitions(edges: sparse.csr_array) -> sparse.csr_array:
    """Return the probabilities of walks from column to row to column, by the edges' weights."""
    return normalize(edges.T.tocsr(), "l1") @ normalize(edges, "l1")


def _score_with_als(model: Any, rows: sparse.csr_array) -> np.ndarray:
    with threadpool_limits(1, "blas"):
        row_factors = model.recalculate_user(np.arange(rows.shape[0]), make_als_input(rows))
    return row_factors @ model.item_factors.T


def _score_with_rp3beta(
    column_to_row: sparse.csr_array,
    row_to_column: sparse.csr_array,
    column_scales: np.ndarray,
    rows: sparse.csr_array,
) -> np.ndarray:
    return (rows @ column_to_row @ row_to_column).toarray() * column_scales
