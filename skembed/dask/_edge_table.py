"""Validation of a partitioned edge table, and the encoding of its ids as indices, on the workers.

The columns are recognized, and errors are worded, by the functions that `Graph.from_edges` uses.
"""

import os
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from distributed import Future

from skembed._graph.building import (
    EdgeLocator,
    as_weights,
    check_finite_weights,
    check_shared_ids,
    report_incomplete_edges,
)
from skembed._graph.column_names import is_date_name
from skembed._graph.columns import (
    N_SAMPLE_ROWS,
    EdgeColumns,
    EdgeOptions,
    choose_columns,
    choose_time_column,
)
from skembed._graph.ids import as_ids
from skembed._graph.tables import sample_columns
from skembed._graph.times import parse_times, read_times
from skembed._graph.validation import MAX_NODES
from skembed.dask._node_ids import choose_id_type, convert_id_column, find_id_indices, merge_ids
from skembed.dask._task_scope import TaskScope, get_results

type EdgeTable = dd.DataFrame | str | os.PathLike[str]


class Schema(NamedTuple):
    """The selected columns of an edge table, and the Arrow types of the source and target ids."""

    columns: EdgeColumns
    time_column: Hashable
    id_types: tuple[pa.DataType, pa.DataType]


class EncodedTable(NamedTuple):
    """An edge table without incomplete edges, whose ids have been replaced by indices.

    Attributes
    ----------
    partitions : list of Future
        DataFrames with the columns `row` and `column` (int32), `table_row` (the index in the input)
        and, if the schema has them, `weight` and `time` (float64).
    row_ids, column_ids : Future
        Sorted Arrow arrays. They are the same future unless the graph is bipartite.
    shape : (int, int)
    n_edges : int
    schema : Schema
    """

    partitions: list[Future]
    row_ids: Future
    column_ids: Future
    shape: tuple[int, int]
    n_edges: int
    schema: Schema


class _IncompleteEdges(NamedTuple):
    """The number of a partition's rows that lack an endpoint, and a description of the first."""

    n_rows: int = 0
    location: str = ""
    endpoint: str = ""


def open_edge_table(table: EdgeTable) -> dd.DataFrame:
    """Return the Dask DataFrame of `table`, in which a named index counts as a column."""
    if isinstance(table, str | os.PathLike):
        table = dd.read_parquet(os.fspath(table))
    if not isinstance(table, dd.DataFrame):
        raise TypeError(
            "X must be a Dask DataFrame of edges or the path of a Parquet file or directory, got "
            f"{type(table).__name__}. Convert a pandas edge table with dask.dataframe.from_pandas, "
            "or fit any other input with ComE or BiNE."
        )
    return table if table.index.name in (None, *table.columns) else table.reset_index()


def encode_edge_table(scope: TaskScope, table: dd.DataFrame, options: EdgeOptions) -> EncodedTable:
    """Validate `table`, and encode its ids. The client receives only its leading rows."""
    schema = _infer_schema(scope, table, options)
    names = [name for name in (*schema.columns, schema.time_column) if name is not None]
    partitions = scope.compute_partitions(table[names])
    lengths = get_results([scope.submit(len, partition) for partition in partitions])
    offsets = np.cumsum([0, *lengths]).tolist()

    # From here on, a partition's index holds its row numbers in the whole table.
    partitions = _map_partitions(scope, _number_rows, partitions, offsets[:-1])
    incomplete_edges = get_results(
        [scope.submit(_find_incomplete_edges, partition, schema) for partition in partitions]
    )
    n_incomplete = sum(edges.n_rows for edges in incomplete_edges)
    if n_incomplete:
        _, location, endpoint = next(edges for edges in incomplete_edges if edges.n_rows)
        report_incomplete_edges(location, endpoint, n_incomplete, offsets[-1], options.skip_missing)
        schemas = [schema] * len(partitions)
        partitions = _map_partitions(scope, _drop_incomplete_edges, partitions, schemas)
        offsets = (offsets - np.cumsum([0] + [edges.n_rows for edges in incomplete_edges])).tolist()

    row_ids, column_ids, shape = _collect_ids(scope, partitions, schema, options)
    times = _read_times(scope, partitions, offsets, schema, is_requested=options.time != "auto")
    if times is None:
        schema = schema._replace(time_column=None)
    encoded_partitions = [
        scope.submit(
            _encode_partition,
            partition,
            schema,
            row_ids,
            column_ids,
            None if times is None else scope.submit(_slice_array, times, start, stop),
        )
        for partition, start, stop in zip(partitions, offsets[:-1], offsets[1:], strict=True)
    ]
    scope.release(partitions if times is None else [*partitions, times])
    get_results([scope.submit(len, partition) for partition in encoded_partitions])
    return EncodedTable(encoded_partitions, row_ids, column_ids, shape, offsets[-1], schema)


def format_edge_location(table_row: int, source: Hashable, target: Hashable) -> str:
    """Return the prefix of an error message about one edge, as in `Graph.from_edges`."""
    return f"Edge {table_row}, {(source, target)!r}"


def _map_partitions(
    scope: TaskScope, function: Any, partitions: list[Future], arguments: list
) -> list[Future]:
    """Return the futures of `function(partitions[i], arguments[i])`, and release `partitions`."""
    results = [scope.submit(function, *pair) for pair in zip(partitions, arguments, strict=True)]
    scope.release(partitions)
    return results


def _infer_schema(scope: TaskScope, table: dd.DataFrame, options: EdgeOptions) -> Schema:
    """Select the columns of `table`, from their names and their leading values."""
    heads: list[pd.DataFrame] = []
    for index in range(table.npartitions):
        head = table.partitions[index].head(N_SAMPLE_ROWS, compute=False)
        heads += get_results(scope.compute_partitions(head))
        if sum(map(len, heads)) >= N_SAMPLE_ROWS:
            break
    sample = pd.concat([head for head in heads if len(head)] or heads).head(N_SAMPLE_ROWS)
    names = list(sample.columns)
    samples = sample_columns([column.reset_index(drop=True) for _, column in sample.items()])
    indices, columns = choose_columns(names, samples, options)
    time_index = choose_time_column(names, samples, options, indices)
    source_type, target_type = (choose_id_type(sample[name]) for name in columns[:2])
    if source_type != target_type and not options.bipartite:
        raise ValueError(
            f"On a cluster, the columns {columns.source!r} and {columns.target!r} must have the "
            f"same type of id, got {source_type} and {target_type}. Convert both with astype(str)."
        )
    time_column = None if time_index is None else names[time_index]
    return Schema(columns, time_column, (source_type, target_type))


def _number_rows(partition: pd.DataFrame, offset: int) -> pd.DataFrame:
    return partition.set_axis(pd.RangeIndex(offset, offset + len(partition)))


def _locate_edge(partition: pd.DataFrame, schema: Schema, index: int) -> str:
    source, target = (
        as_ids(partition[name].iloc[[index]]).tolist()[0] for name in schema.columns[:2]
    )
    return format_edge_location(partition.index[index], source, target)


def _make_locator(partition: pd.DataFrame, schema: Schema) -> EdgeLocator:
    return lambda index: _locate_edge(partition, schema, index)


def _find_incomplete_edges(partition: pd.DataFrame, schema: Schema) -> _IncompleteEdges:
    """Return the rows that lack an endpoint. Raise a ValueError if a weight is not a number."""
    if schema.columns.weight is not None:
        as_weights(partition[schema.columns.weight], _make_locator(partition, schema))
    is_missing = partition[list(schema.columns[:2])].isna().to_numpy()
    indices = np.flatnonzero(is_missing.any(axis=1))
    if not len(indices):
        return _IncompleteEdges()
    endpoint = "source" if is_missing[indices[0], 0] else "target"
    return _IncompleteEdges(len(indices), _locate_edge(partition, schema, indices[0]), endpoint)


def _drop_incomplete_edges(partition: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    return partition.dropna(subset=list(schema.columns[:2]))


def _get_ids(partition: pd.DataFrame, schema: Schema, axis: int) -> pa.Array:
    return convert_id_column(partition[schema.columns[axis]], schema.id_types[axis])


def _find_unique_ids(partition: pd.DataFrame, schema: Schema, axis: int) -> pa.Array:
    return _get_ids(partition, schema, axis).unique()


def _collect_ids(
    scope: TaskScope, partitions: list[Future], schema: Schema, options: EdgeOptions
) -> tuple[Future, Future, tuple[int, int]]:
    """Return the futures of the row ids and of the column ids, and the shape of the matrix."""
    row_ids, column_ids = (
        merge_ids(
            scope,
            [scope.submit(_find_unique_ids, partition, schema, axis) for partition in partitions],
        )
        for axis in (0, 1)
    )
    n_rows, n_columns = get_results([scope.submit(len, row_ids), scope.submit(len, column_ids)])
    if not options.bipartite:
        row_ids = column_ids = merge_ids(scope, [row_ids, column_ids])
        n_nodes = scope.submit(len, row_ids).result()
        check_shared_ids(n_rows + n_columns - n_nodes, schema.columns, options.bipartite)
        n_rows = n_columns = n_nodes
    if max(n_rows, n_columns) > MAX_NODES:
        raise ValueError(
            f"The graph has shape {(n_rows, n_columns)}, but the limit is {MAX_NODES:,} nodes per "
            "axis."
        )
    return row_ids, column_ids, (n_rows, n_columns)


def _read_times(
    scope: TaskScope,
    partitions: list[Future],
    offsets: list[int],
    schema: Schema,
    *,
    is_requested: bool,
) -> Future | None:
    """Return the future of all Unix times, or None. Errors and warnings are those of `read_times`.

    The column is parsed in one task, because its unit and its date format depend on all values.
    """
    if schema.time_column is None:
        return None
    parts = [scope.submit(_get_column, partition, schema.time_column) for partition in partitions]
    times = scope.submit(_parse_time_column, parts)
    invalid_index = scope.submit(_find_invalid_time, times).result()
    if invalid_index is None:
        scope.release(parts)
        return times

    partition_index = int(np.searchsorted(offsets, invalid_index, side="right")) - 1
    index = invalid_index - offsets[partition_index]
    location = scope.submit(_locate_edge, partitions[partition_index], schema, index)
    scope.run_with_warnings(_report_invalid_times, parts, location, is_requested)
    scope.release([*parts, times])
    return None


def _get_column(partition: pd.DataFrame, name: Hashable) -> pd.Series:
    return partition[name]


def _concatenate_column(parts: list[pd.Series]) -> pd.Series:
    return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)


def _parse_time_column(parts: list[pd.Series]) -> np.ndarray:
    """Return the Unix times of a column, with NaN where missing, or one NaN if it is invalid."""
    column = _concatenate_column(parts)
    with suppress(ValueError):
        return parse_times(column, allow_serial_dates=is_date_name(column.name))
    return np.array([np.nan])


def _find_invalid_time(times: np.ndarray) -> int | None:
    is_finite = np.isfinite(times)
    return None if is_finite.all() else int(np.argmin(is_finite))


def _report_invalid_times(parts: list[pd.Series], location: str, is_requested: bool) -> None:
    column = _concatenate_column(parts)
    read_times(column, column.name, lambda index: location, is_requested=is_requested)


def _slice_array(values: np.ndarray, start: int, stop: int) -> np.ndarray:
    return values[start:stop].copy()


def _encode_partition(
    partition: pd.DataFrame,
    schema: Schema,
    row_ids: pa.Array,
    column_ids: pa.Array,
    times: np.ndarray | None,
) -> pd.DataFrame:
    """Return one element of `EncodedTable.partitions`."""
    columns = {
        "row": find_id_indices(_get_ids(partition, schema, 0), row_ids),
        "column": find_id_indices(_get_ids(partition, schema, 1), column_ids),
        "table_row": partition.index.to_numpy(),
    }
    if schema.columns.weight is not None:
        locate_edge = _make_locator(partition, schema)
        columns["weight"] = as_weights(partition[schema.columns.weight], locate_edge)
        check_finite_weights(columns["weight"], locate_edge)
    if times is not None:
        columns["time"] = times
    return pd.DataFrame(columns, copy=False)
