"""Cross-fitting of link features: an edge is scored by an embedding that was fitted without it."""

import numpy as np
from scipy import sparse

from skembed._embedding.row_hashing import compute_hashes
from skembed._graph.graph import Graph
from skembed._graph.pairs import encode_pairs

N_FOLDS = 5


def assign_folds(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return the fold of each pair of indices. In a square graph, (i, j) and (j, i) share one."""
    keys = encode_pairs(rows, columns, shape[1], ordered=shape[0] != shape[1])
    return (compute_hashes(np.uint64(0), keys) % np.uint64(N_FOLDS)).astype(np.int64)


def remove_fold(graph: Graph, fold: int) -> Graph:
    """Return `graph` without the edges, the dislikes and the events of the pairs in `fold`."""

    def remove_entries(matrix: sparse.csr_array) -> sparse.csr_array:
        entries = matrix.tocoo()
        is_kept = assign_folds(entries.row, entries.col, graph.shape) != fold
        coordinates = entries.row[is_kept], entries.col[is_kept]
        return sparse.csr_array((entries.data[is_kept], coordinates), graph.shape)

    dislikes = None if graph.dislikes is None else remove_entries(graph.dislikes)
    events = graph.events
    if events is not None:
        events = events.select(assign_folds(events.rows, events.columns, graph.shape) != fold)
    edges = graph._get_edges()._replace(
        matrix=remove_entries(graph.matrix),
        dislikes=dislikes if dislikes is not None and dislikes.nnz else None,
        events=events,
    )
    return graph._replace_edges(edges)


def find_stored_pairs(
    matrix: sparse.csr_array | None, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Return whether each pair of indices is an entry of `matrix`. The index -1 is in no entry."""
    is_stored = (rows >= 0) & (columns >= 0) & (matrix is not None)
    if matrix is not None and is_stored.any():
        is_stored[is_stored] = matrix[rows[is_stored], columns[is_stored]] != 0
    return is_stored
