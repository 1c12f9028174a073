"""The internal validation split: random edges, or with times, the latest events."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skembed._bine.edges import BipartiteEdges, EntryChanges
from skembed._bine.history import Events, History, list_row_entries, stack_histories
from skembed._bine.weights import WeightScale
from skembed._embedding.row_hashing import hold_out_edges
from skembed._graph.csr import reduce_rows

VALIDATION_FRACTION = 0.15  # Of the edges of each validation row.
VALIDATION_ROW_RANGE = 500, 2000  # The number of validation rows is n_nodes / 20, clipped to this.
FUTURE_FRACTION = 0.05  # Of all events.
# With times, the queries have about this many edges, within this range of rows.
TEMPORAL_QUERY_EDGES = 45_000
TEMPORAL_QUERY_RANGE = 800, 2000
# A query for future edges has several targets, so fewer are needed.
FUTURE_QUERY_FRACTION = 0.4


class ValidationSplit(NamedTuple):
    """A training graph, and queries whose targets it does not contain."""

    changes: EntryChanges  # They turn the whole graph into the training graph.
    queries: History  # (n_queries, n_columns): the observed entries. Each row has an edge.
    rows: np.ndarray  # (n_queries,): the row of the graph that a query is taken from.
    # (n_queries, n_columns): the relevance of each held-out pair. An observed pair is a repeat.
    targets: sparse.csr_array
    # With times: the number of queries, at the start, whose targets are all later events, and the
    # number of later edges of each column.
    n_future_queries: int = 0
    future_counts: np.ndarray | None = None


def split_randomly(
    history: History, graph: BipartiteEdges, weight_scale: WeightScale, rng: np.random.Generator
) -> ValidationSplit:
    """Hold out some edges of a random subset of the rows, each of which is a query.

    A third of those rows are repeated as queries of degree 1. They observe one held-out edge, since
    its column's vector was not trained on it. `graph` holds the edges of `history`.
    """
    n_validation_rows = np.clip(sum(history.shape) // 20, *VALIDATION_ROW_RANGE)
    rows = _sample_rows(graph.sides[0].degrees > 1, n_validation_rows, rng)
    sample = history.take_rows(rows)
    edges = sample.select_edges()
    held_out = weight_scale.convert_matrix(
        hold_out_edges(edges.as_matrix(edges.weights), VALIDATION_FRACTION)[1]
    )
    pairs = held_out.get_row_indices(), held_out.indices
    entries = list_row_entries(history.indptr, rows)[1][sample.find_entries(*pairs)]
    column_degrees = graph.sides[1].degrees - held_out.count_column_edges()

    sampled_entries = held_out.indptr[:-1] + rng.integers(np.diff(held_out.indptr))
    has_trained_column = column_degrees[held_out.indices[sampled_entries]] > 0
    repeated = _sample_rows(has_trained_column, len(rows) // 3, rng)
    is_sampled = np.isin(np.arange(len(held_out.indices)), sampled_entries)
    single_edges = held_out.select_entries(is_sampled).take_rows(repeated)
    other_edges = _remove_pairs(
        edges.take_rows(repeated), np.arange(len(repeated)), single_edges.indices
    )
    return ValidationSplit(
        EntryChanges(entries, np.zeros(len(entries), history.weights.dtype), history.times),
        weight_scale.set_confidences(stack_histories(_remove_pairs(sample, *pairs), single_edges)),
        np.append(rows, rows[repeated]),
        stack_histories(held_out, other_edges).get_edge_matrix(),
    )


def split_by_time(
    history: History, events: Events, weight_scale: WeightScale, rng: np.random.Generator
) -> ValidationSplit:
    """Hold out the latest events of the graph, and the last earlier edge of some rows.

    These are the targets of two kinds of queries, which measure how well the model predicts a row's
    future edges and its next edge.
    """
    is_edge = history.confidences[events.entries] > 0
    cutoff = np.quantile(events.times[is_edge], 1 - FUTURE_FRACTION, method="lower")
    is_past = events.times <= cutoff
    past = history.set_events(events.entries[is_past], events.times[is_past])
    if weight_scale.duplicates == "sum":  # A sum of weights would reveal the later events.
        past = past._replace(weights=past.weights * past.counts / np.maximum(history.counts, 1))
    past = past._replace(confidences=np.where(past.counts > 0, past.confidences, np.float32(0)))
    is_future = (history.times > cutoff) & (history.confidences > 0)
    future = history.select_entries(is_future)
    past_degrees = reduce_rows(np.add, (past.confidences > 0).astype(np.int64), past.indptr)
    mean_degree = past_degrees[past_degrees > 0].mean()
    n_queries = int(np.clip(TEMPORAL_QUERY_EDGES / mean_degree, *TEMPORAL_QUERY_RANGE))

    has_future = (past_degrees > 0) & (np.diff(future.indptr) > 0)
    future_rows = _sample_rows(has_future, int(FUTURE_QUERY_FRACTION * n_queries), rng)

    next_rows = _sample_rows(past_degrees > 1, n_queries - len(future_rows), rng)
    next_sample = past.take_rows(next_rows)
    edges = next_sample.select_edges()
    order = np.lexsort((rng.random(len(edges.times)), edges.times, edges.get_row_indices()))
    is_last = np.isin(np.arange(len(order)), order[edges.indptr[1:] - 1])
    last_edges = edges.select_entries(is_last)
    pairs = np.arange(len(next_rows)), last_edges.indices
    queries = stack_histories(past.take_rows(future_rows), _remove_pairs(next_sample, *pairs))

    is_removed = past.counts == 0
    is_removed[list_row_entries(past.indptr, next_rows)[1][next_sample.find_entries(*pairs)]] = True
    entries = np.flatnonzero(is_removed | (past.counts < history.counts))
    weights = np.where(is_removed[entries], 0, past.weights[entries]).astype(history.weights.dtype)
    return ValidationSplit(
        EntryChanges(entries, weights, past.times[entries]),
        weight_scale.set_confidences(queries.select_entries(queries.counts > 0)),
        np.append(future_rows, next_rows),
        stack_histories(future.take_rows(future_rows), last_edges).get_edge_matrix(),
        len(future_rows),
        future.count_column_edges(),
    )


def _sample_rows(row_mask: np.ndarray, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return the sorted indices of at most `n_rows` random rows in `row_mask`."""
    rows = np.flatnonzero(row_mask)
    return np.sort(rng.choice(rows, min(n_rows, len(rows)), replace=False, shuffle=False))


def _remove_pairs(history: History, rows: np.ndarray, columns: np.ndarray) -> History:
    """Return `history` without the entries (`rows[i]`, `columns[i]`), which must exist."""
    is_kept = np.ones(len(history.indices), dtype=bool)
    is_kept[history.find_entries(rows, columns)] = False
    return history.select_entries(is_kept)
