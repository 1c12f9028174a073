"""Validation of node attributes, and their alignment with the rows or columns of a graph."""

import warnings
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse

from skembed._graph.column_names import tokenize_name
from skembed._graph.frames import Frame, collect_frame, get_frame_ids, is_frame
from skembed._graph.ids import IdIndex, are_ids_equal, as_ids, check_ids, convert_id_types
from skembed._graph.validation import Matrix

if TYPE_CHECKING:
    import pandas

type Attributes = np.ndarray | sparse.csr_array | pandas.DataFrame | None

ID_REMEDY = "Put the ids in the index or in a column 'id', or pass an array in node order."


def check_attributes(
    attributes: Matrix | Frame, ids: np.ndarray, parameter: str = "attributes"
) -> Attributes:
    """Return `attributes` with one row per element of `ids`, in the same order.

    A DataFrame or Series of any library is aligned by id and returned as a pandas DataFrame. A
    matrix must already have shape (len(ids), n_features). `parameter` is used in error messages.
    """
    frame = as_attribute_frame(attributes)
    if frame is not None:
        return _align_frame(frame, ids)
    if isinstance(attributes, np.ma.MaskedArray):
        dtype = float if attributes.dtype.kind in "biuf" else object
        attributes = np.ma.filled(attributes.astype(dtype), np.nan)
    matrix = sparse.csr_array(attributes) if sparse.issparse(attributes) else np.asarray(attributes)
    if matrix.ndim != 2 or matrix.shape[0] != len(ids):
        raise ValueError(
            f"{parameter} must be 2D with a row for each of {len(ids)} nodes, but has shape "
            f"{matrix.shape}."
        )
    return matrix


def check_column_attributes(
    attributes: Matrix | Frame, ids: np.ndarray
) -> tuple[Attributes, np.ndarray]:
    """Return the attributes of the columns, and `ids` followed by the other ids in `attributes`.

    Unlike in `check_attributes`, a DataFrame may omit some of `ids`. Their attributes are NaN.
    """
    frame = as_attribute_frame(attributes)
    if frame is None:
        return check_attributes(attributes, ids, "column_attributes"), ids
    frame, frame_ids, id_location = index_by_id(frame, ids)
    row_indices = IdIndex(frame_ids).find_indices(ids, distinct=True)
    if (row_indices < 0).any():
        cause = _describe_missing_rows(
            "column_attributes", ids[row_indices < 0], frame, id_location
        )
        if get_frame_ids(frame) is None:  # The index may be only row numbers.
            raise ValueError(f"{cause} {ID_REMEDY}")
        warnings.warn(f"{cause} The attributes of those columns are missing values.", stacklevel=4)

    new_indices = np.setdiff1d(np.arange(len(frame)), row_indices)
    all_ids = as_ids(ids.tolist() + convert_id_types(frame_ids[new_indices], ids).tolist())
    aligned_frame = take_rows(frame, np.concatenate([row_indices, new_indices]))
    return set_id_index(aligned_frame, all_ids), all_ids


def as_attribute_frame(attributes: Matrix | Frame) -> "pandas.DataFrame | None":
    """Convert a table or Series of any library to a pandas DataFrame. Return None for a matrix."""
    if nw.dependencies.is_into_series(attributes):
        attributes = nw.from_native(attributes, series_only=True).to_frame().to_native()
    attributes = collect_frame(attributes)
    return nw.from_native(attributes).to_pandas() if is_frame(attributes) else None


def check_implicit_order(
    attributes: Matrix | Frame, ids: np.ndarray, parameter: str, argument: str
) -> None:
    """Raise a ValueError if `attributes` is a matrix, unless the inferred `ids` are its indices."""
    if not are_ids_equal(ids, np.arange(len(ids))) and as_attribute_frame(attributes) is None:
        raise ValueError(
            f"{parameter} is a matrix without ids. Pass {argument} with the id of each of its rows."
        )


def reindex_attributes(attributes: Attributes, ids: np.ndarray, new_ids: np.ndarray) -> Attributes:
    """Return the row of `attributes`, which is in the order of `ids`, for each of `new_ids`."""
    if attributes is None:
        return None
    return take_rows(attributes, IdIndex(ids).find_indices(new_ids, distinct=True))


def take_rows(attributes: Attributes, row_indices: np.ndarray) -> Attributes:
    """Return the rows at `row_indices`. Index -1 gives NaNs, or an empty row if sparse."""
    if attributes is None:
        return None
    if is_pandas_dataframe(attributes):
        return attributes.reset_index(drop=True).reindex(row_indices)
    if row_indices.min(initial=0) >= 0:
        return attributes[row_indices]
    if sparse.issparse(attributes):
        empty_row = sparse.csr_array((1, attributes.shape[1]), dtype=attributes.dtype)
        return sparse.vstack([attributes, empty_row], format="csr")[row_indices]
    rows = attributes[row_indices].astype(float if attributes.dtype.kind in "biuf" else object)
    rows[row_indices < 0] = np.nan
    return rows


def set_id_index(attributes: Attributes, ids: np.ndarray) -> Attributes:
    """Return a DataFrame with `ids` as its index, named "id". Other types are returned as is."""
    if is_pandas_dataframe(attributes):
        return attributes.set_axis(ids).rename_axis("id")
    return attributes


def is_id_column_name(name: object) -> bool:
    """Return whether `name` is "id", "node" or "node_id", in any case and with any separator."""
    return tokenize_name(name) in (["id"], ["node"], ["node", "id"])


def _align_frame(frame: "pandas.DataFrame", ids: np.ndarray) -> "pandas.DataFrame":
    """Return the row of `frame` for each of `ids`, which its index or its id column must hold."""
    frame, frame_ids, id_location = index_by_id(frame, ids)
    row_indices = IdIndex(frame_ids).find_indices(ids)
    if (row_indices < 0).any():
        cause = _describe_missing_rows("attributes", ids[row_indices < 0], frame, id_location)
        raise ValueError(f"{cause} {ID_REMEDY}")
    return set_id_index(frame.iloc[row_indices], ids)


def index_by_id(
    frame: "pandas.DataFrame", ids: np.ndarray
) -> tuple["pandas.DataFrame", np.ndarray, str]:
    """Return `frame` indexed by its ids, those ids, and a description of where they were."""
    id_location = "index"
    column_index = _find_id_column(frame, ids)
    if column_index is not None:
        column_name = frame.columns[column_index]
        frame = frame.set_index(column_name)
        id_location = f"column {column_name!r}"
    return frame, check_ids(frame.index, len(frame), "attribute row"), id_location


def _describe_missing_rows(
    parameter: str, missing_ids: np.ndarray, frame: "pandas.DataFrame", id_location: str
) -> str:
    return (
        f"{parameter} has no row for {len(missing_ids)} of the nodes, such as "
        f"{missing_ids[:1].tolist()[0]!r}. Its {id_location} holds ids such as "
        f"{frame.index[:3].tolist()}."
    )


def _find_id_column(frame: "pandas.DataFrame", ids: np.ndarray) -> int | None:
    """Return the index of the column that holds the node ids, or None if `frame.index` does.

    An unnamed integer index may hold only row numbers, so it is compared with one candidate: the
    first column that has an id name, or else the first column.
    """
    index_ids = get_frame_ids(frame)
    has_labeled_index = index_ids is not None and (
        index_ids.dtype == object or frame.index.name is not None
    )
    if has_labeled_index or frame.shape[1] <= 1:
        return None
    named_columns = [index for index, name in enumerate(frame) if is_id_column_name(name)]
    if named_columns:
        return named_columns[0]

    first_name = frame.columns[0]
    rows_by_index = IdIndex(as_ids(frame.index)).find_indices(ids)
    rows_by_column = IdIndex(as_ids(frame[first_name])).find_indices(ids)
    is_discrete = frame[first_name].dtype.kind != "f"
    column_has_all_ids = is_discrete and (rows_by_column >= 0).all()
    column_has_most_ids = is_discrete and 2 * (rows_by_column >= 0).sum() >= len(ids)
    if column_has_most_ids and tokenize_name(first_name)[-1:] == ["id"]:
        return 0
    index_has_all_ids = (rows_by_index >= 0).all()
    if column_has_all_ids and index_has_all_ids and (rows_by_index != rows_by_column).any():
        raise ValueError(
            f"The index of attributes and its column {first_name!r} could both be the ids. "
            f"{ID_REMEDY}"
        )
    column_has_more_ids = (rows_by_column >= 0).sum() > (rows_by_index >= 0).sum()
    return 0 if column_has_more_ids else None
