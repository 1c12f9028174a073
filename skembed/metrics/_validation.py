"""Input validation for the ranking metrics."""

import warnings
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skembed._graph.frames import Frame, get_frame_columns, is_frame
from skembed._graph.graph import Graph, GraphLike, as_edges
from skembed._graph.ids import IdIndex, are_ids_equal, as_ids

type Ranking = Frame | ArrayLike


def check_ranking(
    recommended: Ranking, relevant: GraphLike, k: int | None
) -> tuple[np.ndarray, sparse.csr_array]:
    """Validate and align the arguments of `precision_at_k`.

    Returns
    -------
    top_indices : ndarray of shape (n_rows, k)
        Each row's column indices in rank order, with -1 for padding.
    relevant_matrix : csr_array of shape (n_rows, n_columns)
        The held-out edges.
    """
    if is_frame(recommended) and {"id", "rank", "column"} <= set(get_frame_columns(recommended)):
        relevant_graph = Graph(relevant, bipartite=True)
        relevant_matrix = relevant_graph.matrix
        ranked_indices = _convert_frame_to_indices(recommended, relevant_graph, k)
    else:
        check_index_alignment(relevant, "relevant")
        relevant_matrix, _, _ = as_edges(relevant, bipartite=True)
        ranked_indices = np.asarray(recommended)
    return _check_top_indices(ranked_indices, k, relevant_matrix.shape), relevant_matrix


def check_index_alignment(edges: GraphLike, parameter_name: str) -> None:
    """Raise ValueError if the indices of `edges` cannot refer to those of the training graph.

    That is the case for a Graph whose node order was inferred from its own edge list, unless its
    ids equal its indices.
    """
    if not isinstance(edges, Graph) or not edges._has_inferred_id_order:
        return
    for ids in (edges.row_ids, edges.column_ids):
        if not are_ids_equal(ids, np.arange(len(ids))):
            raise ValueError(
                f"{parameter_name} must have the node order of the training graph, got a Graph "
                "whose order was inferred from its own edge list. Pass test.reindex_like(train), "
                "or recommendations by id."
            )


def _convert_frame_to_indices(frame: Frame, relevant: Graph, k: int | None) -> np.ndarray:
    """Convert a table with the columns id, rank and column to indices in `relevant`.

    Returns
    -------
    ndarray of shape (n_rows, max(max_rank, k))
        Each row's column indices in rank order. A missing rank or an unknown column is -1.
    """
    frame_columns = get_frame_columns(frame)
    row_ids = as_ids(frame_columns["id"])
    ranks = as_ids(frame_columns["rank"])
    row_indices = IdIndex(relevant.row_ids).find_indices(row_ids)
    column_indices = IdIndex(relevant.column_ids).find_indices(as_ids(frame_columns["column"]))

    is_known_row = row_indices >= 0
    if not is_known_row.any():
        raise ValueError(
            "At least one id in recommended must be a row id of relevant, got only unknown ids, "
            f"such as {row_ids[:3].tolist()}."
        )
    if ranks.dtype == object or ranks.min() < 1:
        actual = "non-integer values" if ranks.dtype == object else f"a minimum of {ranks.min()}"
        raise ValueError(f"The ranks in recommended must be integers of at least 1, got {actual}.")

    n_ranks = max(ranks.max(), k if isinstance(k, Integral) else 1)
    flat_indices = (row_indices * n_ranks + ranks - 1)[is_known_row]
    n_duplicates = len(flat_indices) - len(np.unique(flat_indices))
    if n_duplicates > 0:
        raise ValueError(
            f"Each (id, rank) pair in recommended must be unique, got {n_duplicates:,} duplicates."
        )
    ranked_indices = np.full((relevant.shape[0], n_ranks), -1)
    ranked_indices.flat[flat_indices] = column_indices[is_known_row]

    rows_with_edges, _ = relevant.matrix.nonzero()
    n_missing_rows = len(np.setdiff1d(rows_with_edges, row_indices))
    if n_missing_rows > 0:
        warnings.warn(
            f"{n_missing_rows:,} rows have held-out edges but no recommendations, and score 0. To "
            "exclude the nodes that are not in the training graph, pass test.reindex_like(train).",
            stacklevel=5,  # The caller of the metric.
        )
    return ranked_indices


def _check_top_indices(
    ranked_indices: np.ndarray, k: int | None, relevant_shape: tuple[int, int]
) -> np.ndarray:
    """Validate `ranked_indices`, of shape (n_rows, n_ranks), and return its first `k` columns."""
    n_rows, n_columns = relevant_shape
    is_integer_matrix = ranked_indices.ndim == 2 and ranked_indices.dtype.kind in "iu"
    if not is_integer_matrix or ranked_indices.size == 0:
        raise ValueError(
            "recommended must be a non-empty 2D array of column indices, got dtype "
            f"{ranked_indices.dtype} and shape {ranked_indices.shape}. BiNE.recommend returns "
            "(indices, scores): pass only the indices."
        )
    if len(ranked_indices) != n_rows:
        raise ValueError(
            f"recommended must have as many rows as relevant, {n_rows}, got {len(ranked_indices)}. "
            "If relevant is a Graph with other nodes, pass test.reindex_like(train)."
        )
    n_ranks = ranked_indices.shape[1]
    if k is not None and not (isinstance(k, Integral) and 1 <= k <= n_ranks):
        raise ValueError(
            f"k must be an integer from 1 to {n_ranks}, the number of recommendations per row, "
            f"got {k!r}."
        )

    top_indices = ranked_indices[:, :k]
    if top_indices.min() < -1 or top_indices.max() >= n_columns:
        raise ValueError(
            f"recommended must contain column indices from 0 to {n_columns - 1}, or -1 for "
            f"padding, got values from {top_indices.min()} to {top_indices.max()}."
        )
    sorted_indices = np.sort(top_indices, axis=1)
    is_duplicate = (sorted_indices[:, 1:] == sorted_indices[:, :-1]) & (sorted_indices[:, 1:] >= 0)
    if is_duplicate.any():
        row, offset = np.argwhere(is_duplicate)[0]
        raise ValueError(
            "Each row of recommended must contain distinct indices, got the index "
            f"{sorted_indices[row, offset]} more than once in row {row}."
        )
    return top_indices
