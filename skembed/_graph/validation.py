"""Validation of weight matrices and their conversion to canonical CSR, for every entry point."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skembed._graph.ids import Ids

type Matrix = ArrayLike | sparse.sparray | sparse.spmatrix

MAX_NODES = 2**31 - 1  # Kernels store node indices as int32.
LARGE_IDS_REMEDY = "If the ids are large integers, Graph.from_edges maps them to indices from 0."

# scikit-learn's estimator checks match these phrases in the error messages below: "Reshape your
# data", "Complex data not supported", "Negative values in data" and "NaN".


def check_matrix(X: Matrix, row_ids: Ids = None, column_ids: Ids = None) -> sparse.csr_array:
    """Return `X` in canonical form, without modifying it.

    The canonical form is CSR with sorted indices, no duplicates, and positive, finite weights of
    dtype float32 or float64. If `X` is already canonical, the result shares its arrays. `row_ids`
    and `column_ids` are used only in error messages.
    """
    matrix = _as_canonical_csr(X if sparse.issparse(X) else _as_numeric_array(X))
    if matrix.nnz and not (matrix.data.min() > 0 and matrix.data.max() < np.inf):
        _check_weights(matrix, row_ids, column_ids)
        matrix = matrix.copy()
        matrix.eliminate_zeros()
    return matrix


def format_entry(row: int, column: int, row_ids: Ids = None, column_ids: Ids = None) -> str:
    """Format a matrix entry for an error message, as a pair of ids, or of indices without ids."""
    row_label = int(row) if row_ids is None else row_ids[[row]].tolist()[0]
    column_label = int(column) if column_ids is None else column_ids[[column]].tolist()[0]
    return repr((row_label, column_label))


def _as_numeric_array(X: ArrayLike) -> np.ndarray:
    """Convert dense input to an array of a numeric dtype that scipy.sparse supports.

    The masked entries of a masked array are not edges.
    """
    array = np.asarray(X.filled(0) if isinstance(X, np.ma.MaskedArray) else X)
    if array.dtype.kind in "biufc":
        return array.astype(np.float32) if array.dtype == np.float16 else array
    if array.ndim == 0:
        raise TypeError(
            f"Expected a matrix, a DataFrame, a Graph or a networkx graph, got {X!r:.80}. "
            "To read a file, pass read_edges(path)."
        )
    try:
        return array.astype(np.float64)
    except ValueError as error:
        raise ValueError(
            f"Edge weights must be numbers ({error}). If this is an edge list, pass "
            "Graph.from_edges(table), with bipartite=True if its sources and targets are "
            "different kinds of node."
        ) from error


def _as_canonical_csr(X: np.ndarray | sparse.sparray) -> sparse.csr_array:
    """Convert a numeric matrix to float CSR with sorted, unique indices. Weights are unchecked."""
    if X.ndim != 2:
        raise ValueError(
            f"Expected a 2D matrix with a row of edge weights for each node, got shape {X.shape}. "
            "Reshape your data: the row of node i is X[[i]]."
        )
    if X.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported: edge weights must be real, got dtype {X.dtype}."
        )
    if max(X.shape) > MAX_NODES:
        raise ValueError(
            f"The matrix has shape {X.shape}, but the limit is {MAX_NODES:,} nodes per axis. "
            + LARGE_IDS_REMEDY
        )
    if X.dtype.kind in "iu" or not X.dtype.isnative:
        X = _cast_to_float64(X)  # Summing duplicates in an integer dtype could overflow.
    # Create a new object, so that scipy does not cache its format flags on the caller's matrix.
    matrix = sparse.csr_array(X)
    if matrix.nnz:
        min_index, max_index = matrix.indices.min(), matrix.indices.max()
        if min_index < 0 or max_index >= matrix.shape[1]:
            raise ValueError(
                f"The matrix has a column index outside the range 0 to {matrix.shape[1] - 1}: got "
                f"indices from {min_index} to {max_index}."
            )
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix if matrix.dtype in (np.float32, np.float64) else _cast_to_float64(matrix)


def _cast_to_float64(X: np.ndarray | sparse.sparray) -> np.ndarray | sparse.sparray:
    """Cast `X` to float64. scipy's `astype` is avoided: it sums duplicates of `X` in place."""
    if isinstance(X, np.ndarray):
        return X.astype(np.float64)
    if X.format == "csr":
        return sparse.csr_array((X.data.astype(np.float64), X.indices, X.indptr), shape=X.shape)
    entries = X.tocoo()
    return sparse.coo_array((entries.data.astype(np.float64), entries.coords), shape=X.shape)


def _check_weights(matrix: sparse.csr_array, row_ids: Ids, column_ids: Ids) -> None:
    """Raise a ValueError that names the first negative or non-finite entry, if there is one."""
    invalid_entries = np.flatnonzero(~np.isfinite(matrix.data) | (matrix.data < 0))
    if not invalid_entries.size:
        return
    entry = invalid_entries[0]
    row = int(np.searchsorted(matrix.indptr, entry, side="right")) - 1
    weight = matrix.data[entry]
    cause = "Negative values in data" if np.isfinite(weight) else "NaN or infinity in data"
    raise ValueError(
        f"{cause}: entry {format_entry(row, matrix.indices[entry], row_ids, column_ids)} is "
        f"{weight}. Edge weights must be finite and non-negative."
    )
