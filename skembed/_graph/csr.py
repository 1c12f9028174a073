"""Row-wise operations on CSR matrices, and their conversion to kernel arguments.

Every `matrix` argument must be in the canonical form that `check_matrix` returns.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skembed._utils.jit import as_readonly

# The lower bound on a weight relative to the largest one, which prevents float32 underflow.
MIN_RELATIVE_WEIGHT = 1e-20


class CsrArrays(NamedTuple):
    """The arrays of a CSR matrix, with each row scaled to a maximum weight of 1.

    `indptr` is int64 of shape (n_rows + 1,), and `indices` is int32 of shape (n_entries,). `data`
    is float32 of shape (n_entries,), or empty if all weights are equal.
    """

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray


def is_weighted(matrix: sparse.csr_array) -> bool:
    """Return whether the matrix has at least two distinct edge weights."""
    return bool(matrix.nnz and matrix.data.min() < matrix.data.max())


def rescale_weights(weights: np.ndarray, scale: float | np.ndarray) -> np.ndarray:
    """Return `weights / scale` as float32, clipped below at `MIN_RELATIVE_WEIGHT`.

    `weights` has shape (n_entries,), and `scale` is a scalar or has the same shape. The division is
    done in float64, so the result does not depend on the dtype or the magnitude of the input.
    """
    ratios = np.empty(len(weights), dtype=np.float32)
    np.divide(weights, scale, out=ratios, dtype=np.float64, casting="same_kind")
    return np.maximum(ratios, MIN_RELATIVE_WEIGHT, out=ratios)


def reduce_rows(operation: np.ufunc, values: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    """Reduce `values[indptr[i]:indptr[i + 1]]` for each row i. An empty row gives 0."""
    reduced = np.zeros(len(indptr) - 1, dtype=values.dtype)
    is_nonempty = indptr[:-1] < indptr[1:]
    reduced[is_nonempty] = operation.reduceat(values[: indptr[-1]], indptr[:-1][is_nonempty])
    return reduced


def as_csr_arrays(matrix: sparse.csr_array) -> CsrArrays:
    """Return the read-only arrays that kernels take in place of `matrix`."""
    indptr = as_readonly(matrix.indptr, np.int64)
    data = np.empty(0, dtype=np.float32)
    if is_weighted(matrix):
        row_maxima = reduce_rows(np.maximum, matrix.data, indptr)
        data = rescale_weights(matrix.data, np.repeat(row_maxima, np.diff(indptr)))
    return CsrArrays(indptr, as_readonly(matrix.indices, np.int32), as_readonly(data))


def compute_weighted_degrees(matrix: sparse.csr_array) -> np.ndarray:
    """Return the row sums as float64, after scaling the matrix to a maximum weight of 1."""
    if not is_weighted(matrix):
        return np.diff(matrix.indptr).astype(np.float64)
    weights = rescale_weights(matrix.data, matrix.data.max())
    return reduce_rows(np.add, weights, matrix.indptr).astype(np.float64)


def compute_median_weight(weights: np.ndarray) -> float:
    """Return the upper median of a non-empty 1D array, which is always one of its elements."""
    middle_index = len(weights) // 2
    return float(np.partition(weights, middle_index)[middle_index])


def normalize_rows(vectors: np.ndarray, norms: float | np.ndarray | None = None) -> np.ndarray:
    """Return a copy of `vectors` whose rows have the L2 norms `norms`, or 1. Zero rows remain zero.

    `vectors` is a float NumPy or CuPy array of shape (n_rows, n_dimensions), and `norms` is a
    scalar or has shape (n_rows,). `np.einsum` and `np.sqrt` dispatch on the type of `vectors`, so
    the result has the same dtype and is on the same device.
    """
    current_norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + 1e-30)
    if norms is None:
        return vectors / current_norms[:, None]
    return vectors * (norms / current_norms)[:, None]
