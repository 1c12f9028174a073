"""Top-k ranking metrics, evaluated against held-out edges."""

from typing import Literal

import numpy as np

from skembed._graph.graph import GraphLike
from skembed.metrics._validation import Ranking, check_ranking

type MetricProtocol = Literal["standard", "bine"]


def precision_at_k(recommended: Ranking, relevant: GraphLike, k: int | None = None) -> float:
    """Compute the mean fraction of a row's top `k` recommendations that are held-out edges.

    Parameters
    ----------
    recommended : DataFrame, or array-like of int of shape (n_rows, n_ranks)
        Either a table with the columns id, rank and column, as `BiNE.recommendations` returns,
        which is matched by id; or each row's column indices in rank order, where the padding
        value -1 counts as a miss.
    relevant : matrix or Graph
        The held-out edges. If `recommended` holds indices, `relevant` must have the rows and
        columns of the training graph, in the same order.
    k : int, default=None
        The rank cutoff. None evaluates all ranks.

    Returns
    -------
    float
        In [0, 1]. Higher is better.

    Examples
    --------
    >>> from skembed.metrics import precision_at_k
    >>> precision_at_k([[3, 0]], [[1, 1, 1, 0]], k=2)
    0.5
    """
    hits, _ = _compute_hits(recommended, relevant, k)
    return float(hits.mean())


def recall_at_k(recommended: Ranking, relevant: GraphLike, k: int | None = None) -> float:
    """Compute the mean fraction of a row's held-out edges that are in its top `k`.

    Parameters
    ----------
    recommended, relevant, k
        As in `precision_at_k`.

    Returns
    -------
    float
        In [0, 1]. Higher is better.

    Examples
    --------
    >>> from skembed.metrics import recall_at_k
    >>> round(recall_at_k([[3, 0]], [[1, 1, 1, 0]], k=2), 3)
    0.333
    """
    hits, n_relevant = _compute_hits(recommended, relevant, k)
    return float(np.mean(hits.sum(axis=1) / n_relevant))


def f1_at_k(
    recommended: Ranking,
    relevant: GraphLike,
    k: int | None = None,
    *,
    protocol: MetricProtocol = "standard",
) -> float:
    """Compute the harmonic mean of precision and recall at `k`.

    Parameters
    ----------
    recommended, relevant, k
        As in `precision_at_k`.
    protocol : {"standard", "bine"}, default="standard"
        "standard" averages each row's F1. "bine", as in the BiNE paper, takes the F1 of the mean
        precision and the mean recall.

    Returns
    -------
    float
        In [0, 1]. Higher is better.

    Examples
    --------
    >>> from skembed.metrics import f1_at_k
    >>> f1_at_k([[3, 0]], [[1, 1, 1, 0]], k=2)
    0.4
    """
    _check_protocol(protocol)
    if protocol == "bine":
        precision = precision_at_k(recommended, relevant, k)
        recall = recall_at_k(recommended, relevant, k)
        if precision == 0:
            return 0.0
        return 2 * precision * recall / (precision + recall)
    hits, n_relevant = _compute_hits(recommended, relevant, k)
    return float(np.mean(2 * hits.sum(axis=1) / (hits.shape[1] + n_relevant)))


def ndcg_at_k(
    recommended: Ranking,
    relevant: GraphLike,
    k: int | None = None,
    *,
    protocol: MetricProtocol = "standard",
) -> float:
    """Compute the mean normalized discounted cumulative gain (NDCG) at `k`.

    Parameters
    ----------
    recommended, relevant, k
        As in `precision_at_k`.
    protocol : {"standard", "bine"}, default="standard"
        The ideal ranking contains at most `k` of the row's held-out edges for "standard", and all
        of them for "bine", as in the BiNE paper.

    Returns
    -------
    float
        In [0, 1]. Higher is better.

    Examples
    --------
    >>> from skembed.metrics import ndcg_at_k
    >>> round(ndcg_at_k([[3, 0]], [[1, 1, 1, 0]], k=2), 3)
    0.387
    """
    hits, n_relevant = _compute_hits(recommended, relevant, k)
    n_ranks = hits.shape[1]
    n_ideal_hits = _count_ideal_hits(n_relevant, n_ranks, protocol)
    discounts = 1 / np.log2(2 + np.arange(max(n_ranks, n_ideal_hits.max())))
    dcg = (hits * discounts[:n_ranks]).sum(axis=1)
    ideal_dcg = np.cumsum(discounts)[n_ideal_hits - 1]
    return float(np.mean(dcg / ideal_dcg))


def map_at_k(
    recommended: Ranking,
    relevant: GraphLike,
    k: int | None = None,
    *,
    protocol: MetricProtocol = "standard",
) -> float:
    """Compute the mean average precision (MAP) at `k`.

    Parameters
    ----------
    recommended, relevant, k
        As in `precision_at_k`.
    protocol : {"standard", "bine"}, default="standard"
        The sum of the precisions at a row's hits is divided by min(k, n_relevant) for "standard",
        and by n_relevant for "bine", as in the BiNE paper. n_relevant is the row's number of
        held-out edges.

    Returns
    -------
    float
        In [0, 1]. Higher is better.

    Examples
    --------
    >>> from skembed.metrics import map_at_k
    >>> map_at_k([[3, 0]], [[1, 1, 1, 0]], k=2)
    0.25
    """
    hits, n_relevant = _compute_hits(recommended, relevant, k)
    precisions = np.cumsum(hits, axis=1) / np.arange(1, hits.shape[1] + 1)
    n_ideal_hits = _count_ideal_hits(n_relevant, hits.shape[1], protocol)
    return float(np.mean((precisions * hits).sum(axis=1) / n_ideal_hits))


def mrr_at_k(recommended: Ranking, relevant: GraphLike, k: int | None = None) -> float:
    """Compute the mean reciprocal rank (MRR) of the first hit, with 0 for no hit in the top `k`.

    Parameters
    ----------
    recommended, relevant, k
        As in `precision_at_k`.

    Returns
    -------
    float
        In [0, 1]. Higher is better.

    Examples
    --------
    >>> from skembed.metrics import mrr_at_k
    >>> mrr_at_k([[3, 0]], [[1, 1, 1, 0]], k=2)
    0.5
    """
    hits, _ = _compute_hits(recommended, relevant, k)
    first_hit_ranks = hits.argmax(axis=1) + 1
    return float(np.mean(np.where(hits.any(axis=1), 1 / first_hit_ranks, 0.0)))


def _check_protocol(protocol: str) -> None:
    if protocol not in ("standard", "bine"):
        raise ValueError(f"protocol must be 'standard' or 'bine', got {protocol!r}.")


def _count_ideal_hits(n_relevant: np.ndarray, n_ranks: int, protocol: str) -> np.ndarray:
    """Return the number of hits in each row's ideal ranking, in the shape of `n_relevant`."""
    _check_protocol(protocol)
    return n_relevant if protocol == "bine" else np.minimum(n_relevant, n_ranks)


def _compute_hits(
    recommended: Ranking, relevant: GraphLike, k: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Compare the top `k` recommendations with the held-out edges, in the rows that have any.

    Returns
    -------
    hits : ndarray of bool, shape (n_evaluated_rows, k)
        Whether each recommendation is a held-out edge.
    n_relevant : ndarray of shape (n_evaluated_rows,)
        The number of held-out edges in each row, which is at least 1.
    """
    top_indices, relevant_matrix = check_ranking(recommended, relevant, k)
    n_relevant = np.diff(relevant_matrix.indptr).astype(np.int64)
    rows = np.flatnonzero(n_relevant)
    if rows.size == 0:
        raise ValueError("relevant must have at least one edge, got a graph with no edges.")

    top_indices = top_indices[rows]
    row_indices = np.repeat(rows, top_indices.shape[1])
    weights = relevant_matrix[row_indices, top_indices.ravel()].reshape(top_indices.shape)
    hits = (weights > 0) & (top_indices >= 0)
    return hits, n_relevant[rows]
