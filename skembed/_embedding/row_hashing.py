"""Batch-invariant randomness, which is keyed by a row's column indices and not by its position."""

import numpy as np
from scipy import sparse

from skembed._embedding.counter_rng import draw_uint64
from skembed._utils.jit import as_readonly, kernel


def compute_hashes(keys: np.ndarray | np.uint64, counters: np.ndarray) -> np.ndarray:
    """Apply `draw_uint64` element-wise to uint64 `keys` and integer `counters`, which broadcast."""
    return draw_uint64.py_func(keys, counters.astype(np.uint64))


def compute_row_keys(matrix: sparse.csr_array) -> np.ndarray:
    """Hash the set of column indices of each row. Returns uint64 of shape (n_rows,)."""
    row_keys = np.empty(matrix.shape[0], dtype=np.uint64)
    _fill_row_keys(
        as_readonly(matrix.indptr, np.int64), as_readonly(matrix.indices, np.int32), row_keys
    )
    return row_keys


@kernel
def _fill_row_keys(indptr: np.ndarray, indices: np.ndarray, row_keys: np.ndarray) -> None:
    """Set `row_keys[i]` to the sum modulo 2**64 of the hashes of the column indices of row i."""
    for row in range(len(row_keys)):
        key = np.uint64(0)
        for edge in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            key += draw_uint64(np.uint64(0), indices[edge])
        row_keys[row] = key


def hold_out_edges(
    matrix: sparse.csr_array, fraction: float
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Split `matrix` pseudo-randomly into observed and held-out edges, and return both.

    Each row holds out `ceil(fraction * degree)` edges, but retains at least one observed edge. The
    split of a row depends only on its column indices. Both results have the shape of `matrix`.
    """
    degrees = np.diff(matrix.indptr)
    row_indices = np.repeat(np.arange(matrix.shape[0]), degrees)

    # Shuffle within rows, by sorting on a key with the row in its high half and a hash in its low.
    edge_hashes = compute_hashes(compute_row_keys(matrix)[row_indices], matrix.indices)
    sort_keys = (row_indices.astype(np.uint64) << np.uint64(32)) | (edge_hashes >> np.uint64(32))
    order = np.argsort(sort_keys, kind="stable")

    n_held_out = np.minimum(np.ceil(degrees * fraction), degrees - 1)
    ranks_in_row = np.arange(matrix.nnz) - matrix.indptr[row_indices]
    is_held_out = np.empty(matrix.nnz, dtype=bool)
    is_held_out[order] = ranks_in_row < n_held_out[row_indices]
    return _select_edges(matrix, ~is_held_out), _select_edges(matrix, is_held_out)


def _select_edges(matrix: sparse.csr_array, edge_mask: np.ndarray) -> sparse.csr_array:
    """Return the entries of `matrix` where `edge_mask`, of shape (matrix.nnz,), is True."""
    indptr = np.append(0, np.cumsum(edge_mask))[matrix.indptr]
    return sparse.csr_array(
        (matrix.data[edge_mask], matrix.indices[edge_mask], indptr), shape=matrix.shape
    )
