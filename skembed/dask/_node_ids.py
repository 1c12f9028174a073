"""The sorted unique ids of a partitioned column, as one Arrow array on a worker."""

from collections.abc import Hashable
from itertools import batched

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Future

from skembed._graph.ids import as_ids
from skembed.dask._task_scope import TaskScope

_MERGE_FAN_IN = 8


def choose_id_type(sample: pd.Series) -> pa.DataType:
    """Return int64, uint64 or large_string for the column whose leading values are `sample`."""
    try:
        data_type = pa.array(sample).type
    except pa.ArrowException:
        raise _make_id_error(sample.name, "values of several types") from None
    if pa.types.is_dictionary(data_type):
        data_type = data_type.value_type
    if pa.types.is_string(data_type) or pa.types.is_large_string(data_type):
        return pa.large_string()
    if data_type == pa.uint64():
        return data_type
    # pandas casts an integer column with missing values to float.
    if pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or data_type == pa.null():
        return pa.int64()
    raise _make_id_error(sample.name, f"the type {data_type}")


def convert_id_column(column: pd.Series, id_type: pa.DataType) -> pa.Array:
    """Convert `column`, which has no missing values, to `id_type` without loss."""
    try:
        ids = pa.array(column).cast(id_type)
    except pa.ArrowException as error:
        raise _make_id_error(column.name, f"an invalid value ({error})") from None
    return ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids


def merge_ids(scope: TaskScope, id_arrays: list[Future]) -> Future:
    """Return the future of the sorted union of `id_arrays`, which are then released."""
    while True:
        groups = batched(id_arrays, _MERGE_FAN_IN)
        merged_arrays = [scope.submit(_compute_union, list(group)) for group in groups]
        scope.release(id_arrays)
        if len(merged_arrays) == 1:
            return merged_arrays[0]
        id_arrays = merged_arrays


def find_id_indices(ids: pa.Array, sorted_ids: pa.Array) -> np.ndarray:
    """Return the int32 index in `sorted_ids` of each of `ids`, all of which it must contain."""
    encoded = ids.dictionary_encode()
    indices = pc.search_sorted(sorted_ids, encoded.dictionary).to_numpy().astype(np.int32)
    return indices[encoded.indices.to_numpy()]


def convert_to_local_ids(ids: pa.Array) -> np.ndarray:
    """Return `ids` in the representation of `Graph.row_ids`."""
    return as_ids(ids.to_numpy(zero_copy_only=False))


def _compute_union(id_arrays: list[pa.Array]) -> pa.Array:
    return pa.chunked_array(id_arrays).unique().sort()


def _make_id_error(column_name: Hashable, actual: str) -> ValueError:
    return ValueError(
        f"On a cluster, ids must be integers or strings, but the column {column_name!r} has "
        f"{actual}. Convert both endpoint columns with astype(str)."
    )
