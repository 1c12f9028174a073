"""Area under the ROC curve of a dense score matrix, averaged over its rows."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skembed._graph.frames import Frame, get_frame_columns, get_frame_ids, is_frame
from skembed._graph.graph import GraphLike, as_edges
from skembed._graph.ids import Ids, as_ids, reindex_columns
from skembed.metrics._validation import check_index_alignment


def ranking_auc(
    scores: Frame | ArrayLike, relevant: GraphLike, exclude: GraphLike | None = None
) -> float:
    """Compute the mean per-row area under the ROC curve.

    A row's AUC is the probability that a held-out edge scores higher than a non-edge, where a tie
    counts as 1/2. Rows without a held-out edge, or without a non-edge, are ignored.

    Parameters
    ----------
    scores : array-like or DataFrame of shape (n_rows, n_columns)
        The score of every pair. A higher score means that an edge is more likely.
    relevant : matrix or Graph
        The held-out edges. They are matched to the ids of `scores`, or else to those of `exclude`.
    exclude : matrix or Graph, default=None
        The training edges. They are not ranked, even if they are also in `relevant`.

    Returns
    -------
    float
        In [0, 1]. Random scores have an expected value of 0.5.

    Examples
    --------
    >>> from skembed.metrics import ranking_auc
    >>> ranking_auc([[9, 5, 5, 1]], [[0, 1, 0, 0]], exclude=[[1, 0, 0, 0]])
    0.75
    """
    score_matrix = np.asarray(scores)
    if score_matrix.ndim != 2 or score_matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"scores must be a dense, numeric 2D array, got {type(scores).__name__} that converts "
            f"to dtype {score_matrix.dtype} and shape {score_matrix.shape}."
        )
    row_ids, column_ids = _get_score_ids(scores, exclude)

    positive_mask = _make_edge_mask(relevant, "relevant", score_matrix.shape, row_ids, column_ids)
    edge_mask = positive_mask
    if exclude is not None:
        excluded_mask = _make_edge_mask(exclude, "exclude", score_matrix.shape, row_ids, column_ids)
        edge_mask = positive_mask + excluded_mask  # Union.
        positive_mask = positive_mask > excluded_mask  # Set difference.

    has_positives = np.diff(positive_mask.indptr) > 0
    has_negatives = np.diff(edge_mask.indptr) < score_matrix.shape[1]
    rows = np.flatnonzero(has_positives & has_negatives)
    if rows.size == 0:
        raise ValueError(
            "At least one row must have both a non-edge and an edge in relevant that is not in "
            "exclude, got 0 such rows."
        )

    auc_sum = 0.0
    for row in rows.tolist():
        row_scores = score_matrix[row]
        if np.isnan(row_scores).any():
            raise ValueError(f"scores must not contain NaN, got NaN in row {row}.")
        positive_scores = row_scores[_get_row_indices(positive_mask, row)]
        negative_scores = np.sort(np.delete(row_scores, _get_row_indices(edge_mask, row)))
        n_lower = negative_scores.searchsorted(positive_scores, side="left")
        n_lower_or_equal = negative_scores.searchsorted(positive_scores, side="right")
        auc_sum += np.mean([n_lower, n_lower_or_equal]) / len(negative_scores)
    return float(auc_sum / len(rows))


def _get_score_ids(scores: Frame | ArrayLike, exclude: GraphLike | None) -> tuple[Ids, Ids]:
    """Return the row and column ids of `scores` if it has any, and otherwise those of `exclude`."""
    if is_frame(scores) and get_frame_ids(scores) is not None:
        return get_frame_ids(scores), as_ids(get_frame_columns(scores))
    if exclude is None:
        return None, None
    _, row_ids, column_ids = as_edges(exclude, bipartite=True)
    return row_ids, column_ids


def _make_edge_mask(
    edges: GraphLike, parameter_name: str, shape: tuple[int, ...], row_ids: Ids, column_ids: Ids
) -> sparse.csr_array:
    """Return `edges` as a boolean matrix aligned with the scores' `shape` and ids."""
    matrix, edge_row_ids, edge_column_ids = as_edges(edges, bipartite=True)
    if row_ids is None:
        check_index_alignment(edges, parameter_name)
    matrix = reindex_columns(matrix, edge_column_ids, column_ids)
    matrix = reindex_columns(matrix.T, edge_row_ids, row_ids).T
    if matrix.shape != shape:
        raise ValueError(
            f"{parameter_name} must have the shape of scores, {shape}, got {matrix.shape}."
        )
    return sparse.csr_array(matrix > 0)


def _get_row_indices(matrix: sparse.csr_array, row: int) -> np.ndarray:
    """Return the column indices that are stored in one row of `matrix`."""
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]
