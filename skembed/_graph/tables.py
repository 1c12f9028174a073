"""Conversion of in-memory edge lists to matrices: DataFrames, arrays and iterables of tuples."""

import os
from collections.abc import Hashable, Iterable, Mapping
from operator import itemgetter
from typing import NamedTuple, cast

import narwhals as nw
import numpy as np

from skembed._graph.aggregation import EdgeData, aggregate_edges
from skembed._graph.building import as_weights, assign_id_spaces, find_complete_edges
from skembed._graph.columns import (
    CYTOSCAPE_EDGE_PATTERN,
    N_SAMPLE_ROWS,
    EdgeColumns,
    EdgeOptions,
    choose_columns,
    choose_time_column,
    find_cytoscape_column,
)
from skembed._graph.frames import Column, Frame, collect_frame, get_frame_columns, is_frame
from skembed._graph.ids import IdIndex, Ids, as_ids, factorize_ids, find_missing_ids
from skembed._graph.times import read_times

# An array with two rows and more columns than (source, target, weight, time) may be transposed.
_MAX_EDGE_FIELDS = 4


class ConvertedTable(NamedTuple):
    """An aggregated edge list: the arguments of `Graph._from_edge_data`."""

    edges: EdgeData
    row_ids: np.ndarray
    column_ids: np.ndarray
    edge_columns: EdgeColumns
    time_column: Hashable


def convert_edge_table(
    table: Frame | Iterable, options: EdgeOptions, node_ids: tuple[Ids, Ids]
) -> ConvertedTable:
    """Select the columns of an edge list, and aggregate its edges.

    `node_ids` holds the row ids and column ids from the `nodes` parameter of `Graph.from_edges`.
    They are used only to interpret an array of shape (2, n_edges).
    """
    names, columns = _extract_columns(collect_frame(table), node_ids)
    if options.source is None and options.target is None:
        names, columns = _split_cytoscape_column(names, columns)
    samples = sample_columns(columns)
    selected_indices, edge_columns = choose_columns(names, samples, options)
    time_index = choose_time_column(names, samples, options, selected_indices)
    source_column, target_column, *weight_columns = (columns[index] for index in selected_indices)
    endpoints = [_factorize_column(source_column), _factorize_column(target_column)]
    table_rows = np.arange(len(source_column))  # The row of `table` that holds each edge.

    def locate_edge(index: int) -> str:
        source, target = (ids[[codes[index]]].tolist()[0] for codes, ids in endpoints)
        return f"Edge {table_rows[index]}, {(source, target)!r}"

    weights = as_weights(weight_columns[0], locate_edge) if weight_columns else None
    time_values = None if time_index is None else columns[time_index]
    missing_masks = [np.isin(codes, find_missing_ids(ids)) for codes, ids in endpoints]
    if any(mask.any() for mask in missing_masks):
        table_rows = find_complete_edges(missing_masks, locate_edge, options.skip_missing)
        endpoints = [
            _factorize_column(_restore_integer_ids(ids)[codes[table_rows]])
            for codes, ids in endpoints
        ]
        if weights is not None:
            weights = weights[table_rows]
        if time_values is not None:
            time_values = _take_values(time_values, table_rows)
    if not options.bipartite:
        merged = factorize_ids(np.concatenate([ids for _, ids in endpoints]))
        endpoints = assign_id_spaces(endpoints, merged, edge_columns, options.bipartite)

    times, time_name = None, None if time_index is None else names[time_index]
    if time_values is not None:
        times = read_times(time_values, time_name, locate_edge, is_requested=options.time != "auto")

    (row_indices, row_ids), (column_indices, column_ids) = endpoints
    edges = aggregate_edges(
        (row_indices, column_indices),
        (len(row_ids), len(column_ids)),
        options,
        locate_edge,
        weights=weights,
        weight_name=edge_columns.weight,
        times=times,
    )
    time_column = None if times is None else time_name
    return ConvertedTable(edges, row_ids, column_ids, edge_columns, time_column)


def sample_columns(columns: list[Column]) -> list[list]:
    """Return the leading values of each column as Python objects."""
    return [as_ids(column[:N_SAMPLE_ROWS]).tolist() for column in columns]


def _take_values(column: Column, indices: np.ndarray) -> Column:
    """Return the values of `column` at the positions `indices`."""
    if nw.dependencies.is_into_series(column):
        return nw.from_native(column, series_only=True)[indices].to_native()
    return (column if isinstance(column, np.ndarray) else as_ids(column))[indices]


def _split_cytoscape_column(
    names: list[Hashable], columns: list[Column]
) -> tuple[list[Hashable], list[Column]]:
    """Replace a column of edge names such as "a (pp) b" with the columns "source" and "target"."""
    index = find_cytoscape_column(names, sample_columns(columns))
    if index is None:
        return names, columns
    matches = [CYTOSCAPE_EDGE_PATTERN.match(str(name)) for name in as_ids(columns[index])]
    endpoints = [[match and match[group] for match in matches] for group in ("source", "target")]
    return (
        [*names[:index], "source", "target", *names[index + 1 :]],
        [*columns[:index], *endpoints, *columns[index + 1 :]],
    )


def unpack_nodes(nodes: Iterable | None, bipartite: bool) -> tuple[Ids, Ids]:
    """Return the row ids and column ids that the `nodes` parameter of `from_edges` specifies."""
    if bipartite and isinstance(nodes, tuple) and len(nodes) == 2:
        row_nodes, column_nodes = nodes
    else:
        row_nodes, column_nodes = nodes, None if bipartite else nodes
    row_ids = None if row_nodes is None else as_ids(row_nodes)
    column_ids = None if column_nodes is None else as_ids(column_nodes)
    return row_ids, column_ids


def _extract_columns(
    table: Frame | Iterable, node_ids: tuple[Ids, Ids]
) -> tuple[list[Hashable], list[Column]]:
    """Return the column names of `table` (indices, if it has no header) and its columns."""
    if isinstance(table, str | os.PathLike | Mapping):
        raise TypeError(
            f"table must be a DataFrame, an array or an iterable of tuples, got {table!r:.80}. "
            "To read a file, call read_edges(path)."
        )
    if is_frame(table):
        column_by_name = get_frame_columns(table)
        return list(column_by_name), list(column_by_name.values())
    if isinstance(table, np.ndarray) and table.dtype.names:
        return list(table.dtype.names), [table[name] for name in table.dtype.names]

    columns: list[Column]
    if getattr(table, "ndim", 1) == 2 and hasattr(table, "__array__"):
        array = table if isinstance(table, np.ma.MaskedArray) else np.asarray(table)
        if len(array) == 2 and (node_ids[0] is not None or array.shape[1] > _MAX_EDGE_FIELDS):
            columns = _unpack_edge_index(array, node_ids)
        else:
            columns = list(array.T)
    else:
        columns = _transpose_edge_tuples(list(cast(Iterable, table)))
    return list(range(len(columns))), columns


def _transpose_edge_tuples(edges: list) -> list[list]:
    """Validate a list of equally long edge tuples, and return one list per field."""
    if not edges:
        return [[], []]
    edge_types = set(map(type, edges))
    if not all(issubclass(edge_type, tuple | list | np.ndarray) for edge_type in edge_types):
        raise TypeError(
            "Each edge must be (source, target) or (source, target, weight), got the types "
            f"{sorted(edge_type.__name__ for edge_type in edge_types)}."
        )
    n_fields = len(edges[0])
    if len(set(map(len, edges))) > 1:
        index = next(index for index, edge in enumerate(edges) if len(edge) != n_fields)
        raise ValueError(
            f"Edge {index}, {edges[index]!r}, has length {len(edges[index])}, but edge 0, "
            f"{edges[0]!r}, has length {n_fields}."
        )
    if any(isinstance(field, dict) for field in edges[0]):
        raise TypeError(
            "Edges with attribute dictionaries are not supported. Pass their graph to "
            "Graph.from_networkx."
        )
    return [list(map(itemgetter(field_index), edges)) for field_index in range(n_fields)]


def _unpack_edge_index(array: np.ndarray, node_ids: tuple[Ids, Ids]) -> list[np.ndarray]:
    """Return the source ids and the target ids in an array of shape (2, n_edges).

    If `array` holds integers and an element of `node_ids` does not, they are indices into it.
    """

    def holds_indices(ids: np.ndarray) -> bool:
        return ids.dtype == object and array.dtype.kind in "iu"

    row_ids = node_ids[0]
    if row_ids is None or (array.shape[1] == 2 and not holds_indices(row_ids)):
        raise ValueError(
            f"It is unclear whether an array of shape {array.shape} has an edge in each row or in "
            "each column. For an edge in each column, transpose it: list(array.T)."
        )
    return [
        _convert_indices_to_ids(values, ids) if ids is not None and holds_indices(ids) else values
        for values, ids in zip(array, node_ids, strict=True)
    ]


def _convert_indices_to_ids(values: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return `ids[values]`. Raise a ValueError if `values` could also be ids, of other nodes."""
    indices = IdIndex(np.arange(len(ids))).require_indices(
        values, "The edges are indices into nodes."
    )
    indices_by_id = IdIndex(ids).find_indices(values)
    if (indices_by_id >= 0).all() and (indices_by_id != indices).any():
        raise ValueError(
            "The integers in table could be either ids or indices into nodes. Use the same type of "
            "id in table and in nodes."
        )
    return ids[indices]


def _restore_integer_ids(ids: np.ndarray) -> np.ndarray:
    """Convert integral floats to integers. pandas casts an integer column with NaNs to float."""
    return as_ids(
        int(node) if type(node) is float and node.is_integer() else node for node in ids.tolist()
    )


def _factorize_column(values: Column) -> tuple[np.ndarray, np.ndarray]:
    """Return `factorize_ids(as_ids(values))`."""
    if hasattr(values, "factorize") and values.dtype.kind != "i" and values.dtype != object:
        # pandas finds the unique values without creating a Python object for each row.
        pandas_codes, unique_values = values.factorize(use_na_sentinel=False)
        code_mapping, unique_ids = factorize_ids(as_ids(unique_values))
        return code_mapping[pandas_codes], unique_ids
    if nw.dependencies.is_into_series(values) and not hasattr(values, "factorize"):
        series = nw.from_native(values, series_only=True)
        if series.dtype.is_signed_integer() and not series.null_count():
            values = series.to_numpy()
        elif (
            series.dtype in (nw.String, nw.Categorical) and len(series) and not series.null_count()
        ):
            series = series.cast(nw.String)
            ids = series.unique(maintain_order=True).to_list()
            codes = series.replace_strict(ids, list(range(len(ids))), return_dtype=nw.Int32)
            return codes.to_numpy(), as_ids(ids)
    return factorize_ids(as_ids(values))
