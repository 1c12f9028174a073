"""Validation that an adjacency matrix is symmetric."""

import numpy as np
from scipy import sparse

from skembed._graph.ids import Ids
from skembed._graph.validation import format_entry
from skembed._utils.jit import as_readonly, kernel

# Entries (i, j) and (j, i) may differ by the sum of these two tolerances.
_PAIR_TOLERANCE = 1e-5  # Relative to the larger of the two entries.
_GLOBAL_TOLERANCE = 1e-12  # Relative to the largest entry of the matrix.


def check_symmetric(matrix: sparse.csr_array, ids: Ids) -> sparse.csr_array:
    """Return an exactly symmetric matrix, or raise a ValueError if `matrix` is not nearly so.

    `matrix` must be square and canonical, as from `check_matrix`. It is returned as is if it is
    exactly symmetric. `ids` is used only in the error message.
    """
    indptr = as_readonly(matrix.indptr, np.int64)
    indices = as_readonly(matrix.indices, np.int32)
    weight_bits = as_readonly(matrix.data).view(f"uint{8 * matrix.data.itemsize}")
    if _compute_asymmetry_checksum(indptr, indices, weight_bits) == 0:
        return matrix

    symmetrized = matrix.maximum(matrix.T)
    excess = (abs(matrix - matrix.T) - _PAIR_TOLERANCE * symmetrized).tocoo()
    worst_entry = excess.data.argmax()
    if excess.data[worst_entry] > _GLOBAL_TOLERANCE * matrix.data.max():
        row, column = int(excess.row[worst_entry]), int(excess.col[worst_entry])
        raise ValueError(
            f"ComE needs a symmetric matrix, but entry {format_entry(row, column, ids, ids)} is "
            f"{matrix[row, column]} and entry {format_entry(column, row, ids, ids)} is "
            f"{matrix[column, row]}. Symmetrize it with Graph(X).to_undirected(), or, if the "
            "edges have a direction, set directed=True."
        )
    return sparse.csr_array(symmetrized)


@kernel
def _compute_asymmetry_checksum(
    indptr: np.ndarray, indices: np.ndarray, weight_bits: np.ndarray
) -> np.uint64:
    """Return the sum of the entries' hashes above the diagonal minus the sum below, modulo 2**64.

    An entry's hash depends on its weight and its unordered pair of indices, so the checksum of a
    symmetric CSR matrix is 0. This takes O(n_entries) time and needs no transpose. `weight_bits`
    is the weights viewed as unsigned integers, of shape (n_entries,).
    """
    checksum = np.uint64(0)
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column = indices[entry]
            state = np.uint64(min(row, column)) << np.uint64(32) | np.uint64(max(row, column))
            # Xorshift-multiply rounds, with the multipliers of SplitMix64.
            state = (state ^ state >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
            state += weight_bits[entry]
            state = (state ^ state >> np.uint64(31)) * np.uint64(0x94D049BB133111EB)
            entry_hash = state ^ state >> np.uint64(29)
            sign = (row < column) - (row > column)  # Branch-free: 1 above the diagonal, -1 below.
            checksum += entry_hash * np.uint64(sign)
    return checksum
