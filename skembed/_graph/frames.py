"""Access to DataFrames of any library through narwhals, and their conversion to matrices."""

import re
import sys
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, TypeGuard

import narwhals as nw
import numpy as np
from narwhals.typing import IntoDataFrame
from scipy import sparse

from skembed._graph.column_names import find_named_endpoints, find_named_weights, format_names
from skembed._graph.ids import Ids, as_ids, check_ids
from skembed._graph.validation import Matrix

if TYPE_CHECKING:
    import pandas

type Frame = IntoDataFrame
type Column = Any  # A list, an array or a Series of any library. They have no common type.

# A wider table with columns named "from" and "to" is more likely a document-term matrix.
_MAX_EDGE_LIST_COLUMNS = 12
_ID_SUFFIX_PATTERN = re.compile(r"[_ ](?i:id)$|[a-z]I[dD]$")  # As in "user_id" and "userId".


def is_frame(X: object) -> TypeGuard[Frame]:
    """Return whether `X` is a pandas, polars, Arrow or similar table, without importing those."""
    return nw.dependencies.is_into_dataframe(X)


def collect_frame(X: Any) -> Any:
    """Materialize a lazy frame or Arrow record batches as a table. Return other objects as is."""
    if is_frame(X) or isinstance(X, np.ndarray) or sparse.issparse(X):
        return X
    pyarrow = sys.modules.get("pyarrow")
    if pyarrow is not None and isinstance(X, pyarrow.RecordBatch | pyarrow.RecordBatchReader):
        return pyarrow.table(X)
    frame = nw.from_native(X, pass_through=True)
    return frame.collect().to_native() if isinstance(frame, nw.LazyFrame) else X


def get_frame_columns(frame: Frame) -> dict[Hashable, Column]:
    """Return a mapping from each column name to the column, in its library's native type."""
    return {column.name: column.to_native() for column in nw.from_native(frame).iter_columns()}


def get_frame_ids(frame: "pandas.DataFrame | pandas.Series") -> Ids:
    """Return the index as ids, or None if `frame` has no index or the default one."""
    has_ids = hasattr(frame, "iloc") and not _is_default_index(frame.index)
    return as_ids(frame.index) if has_ids else None


def unpack_frame(frame: "pandas.DataFrame", bipartite: bool) -> tuple[Matrix, Ids, Ids]:
    """Return the weight matrix, the row ids and the column ids of a DataFrame of any library.

    The matrix is sparse if any column is. Row ids may be duplicated, as in a batch of queries.
    Raises a ValueError if `frame` appears to be an edge list; `bipartite` affects only its message.
    """
    is_pandas = nw.dependencies.is_pandas_like_dataframe(frame)
    column_labels = frame.columns if is_pandas else nw.from_native(frame).columns
    row_ids = get_frame_ids(frame)
    column_ids = check_ids(column_labels, frame.shape[1], "column")
    table = nw.from_native(frame)
    column_names = column_ids.tolist()
    if _is_edge_list(table, column_names, row_ids):
        arguments = "table, bipartite=True" if bipartite else "table"
        raise ValueError(
            f"Expected a matrix of weights, but the table with columns {format_names(column_names)}"
            f" appears to be an edge list. Pass Graph.from_edges({arguments})."
        )
    if not is_pandas:
        return table.to_numpy(), None, column_ids
    if any(hasattr(dtype, "fill_value") for dtype in frame.dtypes):
        weights = _convert_sparse_frame(frame)
    elif all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
        weights = frame.to_numpy()
    else:
        weights = frame.to_numpy(dtype=np.float64, na_value=np.nan)
    return weights, row_ids, None if _is_default_index(column_labels) else column_ids


def _is_edge_list(table: nw.DataFrame, column_names: list[Hashable], row_ids: Ids) -> bool:
    """Return whether the dtypes or the column names of `table` indicate an edge list."""
    if any(dtype in (nw.String, nw.Categorical) for dtype in table.schema.dtypes()):
        return True
    has_row_labels = row_ids is not None and row_ids.dtype == object
    if has_row_labels or len(column_names) > _MAX_EDGE_LIST_COLUMNS:
        return False
    has_id_column = any(_ID_SUFFIX_PATTERN.search(str(name)) for name in column_names[:2])
    return bool(
        has_id_column or find_named_endpoints(column_names) or find_named_weights(column_names)
    )


def _is_default_index(index: "pandas.Index") -> bool:
    """Return whether `index` is an unnamed RangeIndex with start 0 and step 1."""
    return index.name is None and getattr(index, "start", None) == 0 and index.step == 1


def _convert_sparse_frame(frame: "pandas.DataFrame") -> sparse.csc_array:
    """Convert a DataFrame with at least one sparse column to CSC, without densifying it."""
    indptr, indices, data = [0], [], []
    for _, column in frame.items():
        row_indices, weights = _get_column_entries(column.array)
        indptr.append(indptr[-1] + len(row_indices))
        indices.append(row_indices)
        data.append(weights)
    return sparse.csc_array((np.concatenate(data), np.concatenate(indices), indptr), frame.shape)


def _get_column_entries(
    column: "pandas.api.extensions.ExtensionArray",
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices and the weights of the edges in a sparse or dense column."""
    # The default fill value is 0 or NaN, depending on pandas version and dtype. Both mean no edge.
    if hasattr(column, "sp_index") and np.nan_to_num(column.fill_value) == 0:
        return column.sp_index.to_int_index().indices, column.sp_values
    dense_column = np.asarray(column, dtype=np.float64)
    row_indices = np.flatnonzero(dense_column)
    return row_indices, dense_column[row_indices]
