"""Validation of a BiNE's parameters on held-out edges, beside popularity baselines."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone

from skembed._bine import BiNE
from skembed._graph.graph import Graph
from skembed._graph.ids import IdIndex, as_ids
from skembed._report.tables import Table, make_number_column, make_text_column
from skembed.metrics import ndcg_at_k, precision_at_k, recall_at_k
from skembed.model_selection import split_edges
from skembed.plot._selection import sample_nodes

TOP_K = 10
TEST_FRACTION = 0.2
RECENT_FRACTION = 0.1  # Of the training events, which define recent popularity.
MIN_EDGES = 50
MAX_EDGES = 300_000  # The rows of a larger graph are sampled, which bounds the time of the fit.
MAX_TEST_ROWS = 2000


class Validation(NamedTuple):
    """The metrics of each method, and how they were measured."""

    table: Table
    is_by_time: bool
    n_sampled_rows: int | None  # None if the whole graph was split.
    n_test_rows: int


def validate_model(model: BiNE, graph: Graph) -> Validation | None:
    """Fit a clone of `model` to part of `graph`, and evaluate it on the other edges.

    Returns None if the graph has too few edges.
    """
    n_sampled_rows = None
    if graph.matrix.nnz > MAX_EDGES:
        n_sampled_rows = max(graph.shape[0] * MAX_EDGES // graph.matrix.nnz, 1)
        graph = graph[sample_nodes(graph.shape[0], n_sampled_rows)]
        graph = graph[:, np.unique(graph.matrix.indices)]
    if graph.matrix.nnz < MIN_EDGES:
        return None
    train, test, is_by_time = _split_graph(graph)
    known = train.matrix.astype(bool)
    targets = sparse.csr_array(test.reindex_like(train).matrix.astype(bool) > known)
    test_rows = np.flatnonzero((np.diff(targets.indptr) > 0) & (np.diff(known.indptr) > 0))
    test_rows = test_rows[sample_nodes(len(test_rows), MAX_TEST_ROWS)]
    if not len(test_rows):
        return None

    known, targets = known[test_rows], targets[test_rows]
    rankings = {
        "BiNE": _rank_with_clone(model, train, test_rows),
        "Popularity": rank_by_popularity(train.matrix.count_nonzero(axis=0), known),
    }
    if train.events is not None:
        n_recent = int(np.ceil(RECENT_FRACTION * len(train.events.columns)))
        recent_counts = np.bincount(train.events.columns[-n_recent:], minlength=train.shape[1])
        rankings["Recent popularity"] = rank_by_popularity(recent_counts, known)

    table = [make_text_column("Method", rankings)]
    metrics = {"NDCG": ndcg_at_k, "Recall": recall_at_k, "Precision": precision_at_k}
    for name, metric in metrics.items():
        values = [metric(ranking, targets) for ranking in rankings.values()]
        table.append(
            make_number_column(f"{name}@{TOP_K}", values, format_spec=".3f", has_bars=True)
        )
    return Validation(table, is_by_time, n_sampled_rows, len(test_rows))


def rank_by_popularity(counts: np.ndarray, known: sparse.csr_array) -> np.ndarray:
    """Return the columns with the highest `counts` that each row of `known` has no entry for.

    The result has shape (n_rows, TOP_K), and is padded with -1.
    """
    order = np.argsort(-counts, kind="stable")
    ranking = np.full((known.shape[0], TOP_K), -1)
    for row, columns in enumerate(np.split(known.indices, known.indptr[1:-1])):
        candidates = order[: TOP_K + len(columns)]
        top_columns = candidates[~np.isin(candidates, columns)][:TOP_K]
        ranking[row, : len(top_columns)] = top_columns
    return ranking


def _split_graph(graph: Graph) -> tuple[Graph, Graph, bool]:
    """Return the training graph, the test graph, and whether the split is by time."""
    is_by_time = False
    if graph.events is not None:
        times = graph.events.times
        is_by_time = times[0] < times[int((1 - TEST_FRACTION) * len(times)) - 1]
    strategy = "time" if is_by_time else "random"
    train, test = split_edges(graph, TEST_FRACTION, strategy=strategy, random_state=0)
    return train, test, bool(is_by_time)


def _rank_with_clone(model: BiNE, train: Graph, rows: np.ndarray) -> np.ndarray:
    """Fit a clone of `model` to `train`, and return the top columns of `rows`, padded with -1."""
    refitted = clone(model).set_params(random_state=0, verbose=0)
    if train.events is None:
        refitted.set_params(half_life="auto")
    with warnings.catch_warnings(action="ignore"):  # The caller's fit has issued them.
        refitted.fit(train)
    row_ids = train.row_ids[rows]
    table = refitted.recommendations(rows=row_ids, n=min(TOP_K, train.shape[1]))
    ranking = np.full((len(rows), TOP_K), -1)
    row_indices = IdIndex(row_ids).find_indices(as_ids(table["id"]))
    ranking[row_indices, table["rank"] - 1] = IdIndex(train.column_ids).find_indices(
        as_ids(table["column"])
    )
    return ranking
