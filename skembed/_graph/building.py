"""Construction of a sparse matrix from indexed edges, shared by tables, networks and files."""

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, SupportsFloat

import numpy as np
from scipy import sparse

from skembed._graph.column_names import are_user_item_names
from skembed._graph.columns import EdgeColumns
from skembed._graph.frames import Column
from skembed._utils.messages import ErrorMessage, Option, make_ambiguity_error

if TYPE_CHECKING:
    import pyarrow

# Maps an edge index to its location in the input, as the prefix of an error message: "Line 3".
type EdgeLocator = Callable[[int], str]
# A factorized id column, (codes, unique_ids). `unique_ids[codes]` is the original column.
type FactorizedIds = tuple[np.ndarray, np.ndarray | pyarrow.Array]

# A sum of signed weights below this fraction of their absolute sum is a rounding error, as in
# 0.3 - 0.1 - 0.2.
_CANCELLATION_TOLERANCE = 1e-12


def find_complete_edges(
    missing_masks: Sequence[np.ndarray], locate_edge: EdgeLocator, skip_missing: bool
) -> np.ndarray:
    """Return the indices of the edges that have both endpoints, with a warning about the others.

    `missing_masks` holds two boolean arrays of shape (n_edges,), which mark the missing sources and
    the missing targets. At least one element must be True. Raises a ValueError unless
    `skip_missing`.
    """
    is_source_missing, is_target_missing = missing_masks
    is_incomplete = is_source_missing | is_target_missing
    incomplete_edges = np.flatnonzero(is_incomplete)
    first_edge = incomplete_edges[0]
    endpoint = "source" if is_source_missing[first_edge] else "target"
    report_incomplete_edges(
        locate_edge(first_edge), endpoint, len(incomplete_edges), len(is_incomplete), skip_missing
    )
    return np.flatnonzero(~is_incomplete)


def report_incomplete_edges(
    location: str, endpoint: str, n_incomplete: int, n_edges: int, skip_missing: bool
) -> None:
    """Raise a ValueError for the missing `endpoint` at `location`, or warn if `skip_missing`."""
    cause = f"{location}: the {endpoint} is missing."
    if not skip_missing:
        raise make_ambiguity_error(f"{cause} Such rows can be skipped.", "skip_missing", True)
    warnings.warn(f"Skipped {n_incomplete:,} of {n_edges:,} rows. {cause}", stacklevel=5)


def assign_id_spaces(
    endpoints: Sequence[FactorizedIds],
    merged: FactorizedIds,
    edge_columns: EdgeColumns,
    bipartite: bool | None,
) -> list[FactorizedIds]:
    """Recode the sources and targets in `endpoints` so that they index one shared array of ids.

    `merged` is the factorization of the unique source ids concatenated with the unique target ids.
    Raises the error of `check_shared_ids`.
    """
    (source_codes, source_ids), (target_codes, _) = endpoints
    merged_codes, merged_ids = merged
    check_shared_ids(len(merged_codes) - len(merged_ids), edge_columns, bipartite)
    source_mapping = merged_codes[: len(source_ids)]
    target_mapping = merged_codes[len(source_ids) :]
    return [(source_mapping[source_codes], merged_ids), (target_mapping[target_codes], merged_ids)]


def check_shared_ids(n_shared_ids: int, edge_columns: EdgeColumns, bipartite: bool | None) -> None:
    """Raise a ValueError if `bipartite` is None and columns named like users and items share an id.

    User 1 and item 1 are probably different nodes.
    """
    source_name, target_name = edge_columns.source, edge_columns.target
    if bipartite is None and n_shared_ids > 0 and are_user_item_names(source_name, target_name):
        cause = (
            f"The columns {source_name!r} and {target_name!r} share {n_shared_ids:,} ids, but "
            "their names suggest two kinds of node."
        )
        raise make_ambiguity_error(cause, "bipartite", True, False)


def as_weights(values: Column, locate_edge: EdgeLocator) -> np.ndarray:
    """Convert one value per edge to a float64 array of shape (n_edges,)."""
    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "kind", None) in ("c", "m", "M"):
        raise ValueError(f"Edge weights must be real numbers, got dtype {dtype}.")
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()  # A masked weight becomes None, which is missing.
    try:
        return np.asarray(values, dtype=np.float64).reshape(len(values))
    except (TypeError, ValueError, OverflowError):
        # Convert elementwise, so that the error can name the invalid edge.
        return np.array(
            [_convert_weight(value, index, locate_edge) for index, value in enumerate(values)]
        )


def make_weight_error(value: object, location: str) -> ValueError:
    """Return the error for a missing or invalid weight at a `location` such as "Line 3"."""
    problem = "is missing" if str(value) in ("", "nan") else f"{value!r:.60} is not a finite number"
    cause = f"{location}: the weight {problem}. The graph can be read as unweighted."
    return make_ambiguity_error(cause, "weight", None)


def build_edge_matrix(
    endpoints: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray | None,
    shape: tuple[int, int],
    locate_edge: EdgeLocator,
    *,
    undirected: bool,
) -> sparse.csr_array:
    """Return the matrix of an edge list, in which the weights of duplicate edges are summed.

    `endpoints` is (row_indices, column_indices). Both and `weights` have shape (n_edges,), and
    `weights=None` means 1 for every edge. A weight may be negative, but no sum may be.
    """
    if weights is None:
        weights = np.ones(len(endpoints[0]))
    check_finite_weights(weights, locate_edge)
    matrix, _ = sum_signed_weights(endpoints, weights, shape)
    if matrix.data.min(initial=0) < 0:
        raise make_negative_total_error(weights, matrix[endpoints], locate_edge, is_table=False)
    return symmetrize_matrix(matrix) if undirected else matrix


def check_finite_weights(weights: np.ndarray, locate_edge: EdgeLocator) -> None:
    """Raise a ValueError that locates the first NaN or infinite element of `weights`."""
    is_finite = np.isfinite(weights)
    if not is_finite.all():
        edge_index = int(np.argmin(is_finite))
        raise make_weight_error(float(weights[edge_index]), locate_edge(edge_index))


def sum_signed_weights(
    endpoints: tuple[np.ndarray, np.ndarray], weights: np.ndarray, shape: tuple[int, int]
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the sum of each pair's weights, and a mask of the sums in which they cancel.

    Sums of 0 are stored explicitly. The mask has one element per stored entry.
    """
    totals = sparse.coo_array((weights, endpoints), shape=shape).tocsr()
    if weights.min(initial=0) >= 0:
        return totals, np.zeros(totals.nnz, dtype=bool)
    absolute_sums = sparse.coo_array((np.abs(weights), endpoints), shape=shape).tocsr().data
    is_cancelled = np.abs(totals.data) < _CANCELLATION_TOLERANCE * absolute_sums
    totals.data[is_cancelled] = 0
    return totals, is_cancelled


def make_negative_total_error(
    weights: np.ndarray, pair_totals: np.ndarray, locate_edge: EdgeLocator, *, is_table: bool = True
) -> ValueError:
    """Return the error for the first negative weight whose pair has a negative total.

    `weights` and `pair_totals` have shape (n_edges,). Only a table can be read with dislikes.
    """
    edge_index = int(np.argmax((weights < 0) & (pair_totals < 0)))
    cause = (
        f"{locate_edge(edge_index)}: the weight is {weights[edge_index]:g}, and the pair's total "
        f"is {pair_totals[edge_index]:g}. Edge weights must be non-negative. Remove the pairs "
        "whose total is negative. To keep negative ratings as dislikes, "
    )
    action = "use " if is_table else "read the edges from a table with "
    return ValueError(ErrorMessage(cause, action, Option("duplicates", "last"), "."))


def symmetrize_matrix(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return the elementwise maximum of a square matrix and its transpose."""
    return matrix.maximum(matrix.T)


def _convert_weight(value: SupportsFloat, edge_index: int, locate_edge: EdgeLocator) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise make_weight_error(value, locate_edge(edge_index)) from None
