"""Delimited edge lists, with any separator."""

from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skembed._graph.aggregation import aggregate_edges
from skembed._graph.building import assign_id_spaces, find_complete_edges
from skembed._graph.columns import (
    CYTOSCAPE_EDGE_PATTERN,
    EdgeColumns,
    choose_columns,
    choose_time_column,
    find_cytoscape_column,
)
from skembed._graph.graph import Graph
from skembed._graph.ids import factorize_ids
from skembed._io.edges.delimited import PADDING
from skembed._io.edges.formats.matrix import convert_weight_matrix, is_weight_matrix
from skembed._io.edges.layout import Table
from skembed._io.edges.options import ReadOptions
from skembed._io.edges.tables import parse_delimited_file
from skembed._io.edges.times import parse_time_cells
from skembed._io.edges.weights import parse_weights

# Integer codes of shape (n_edges,), and the unique string ids that they index.
_FactorizedIds = tuple[np.ndarray, pa.Array]

_MAX_INT64_DIGITS = 18  # Every integer with this many digits fits in an int64.


def read_graph(text: str, options: ReadOptions) -> Graph:
    """Read an edge list, or a weight matrix if one is detected and `options` allows it."""
    return convert_table(*parse_delimited_file(text, options))


def convert_table(table: Table, options: ReadOptions, konect_type: str | None = None) -> Graph:
    """Convert `table`, as `read_graph` does. The arguments are the fields of `ParsedFile`."""
    infers_endpoints = options.source is None and options.target is None
    if infers_endpoints:
        table = _split_cytoscape_column(table)
    samples = table.get_column_samples()
    if infers_endpoints and options.format is None and is_weight_matrix(table, samples):
        return convert_weight_matrix(table, options)

    # pandas writes the header ",0,1,2" for an index followed by unnamed columns.
    default_names = range(len(samples) - 1)
    if table.column_names == ["", *map(str, default_names)]:
        table = Table(list(default_names), table.cells.remove_column(0), table.locate_row)
        samples = samples[1:]

    column_indices, edge_columns = choose_columns(table.column_names, samples, options)
    time_index = choose_time_column(table.column_names, samples, options, column_indices)
    time_name = None
    if time_index is not None:
        column_indices, time_name = [*column_indices, time_index], table.column_names[time_index]
    table = table._replace(cells=table.cells.select(column_indices))
    sum_directions = konect_type == "sym" and not options.bipartite
    if sum_directions:
        options = replace(options, directed=False)
    return _convert_edge_list(
        table, edge_columns, time_name, options, sum_directions=sum_directions
    )


def _split_cytoscape_column(table: Table) -> Table:
    """Replace a column of edge names such as "a (pp) b" with the columns "source" and "target"."""
    names = table.column_names
    index = find_cytoscape_column(names, table.get_column_samples())
    if index is None:
        return table
    matches = pc.extract_regex(table.cells[index], CYTOSCAPE_EDGE_PATTERN.pattern)
    columns = table.cells.columns
    columns[index : index + 1] = [column.fill_null("") for column in matches.flatten()]
    cells = pa.table(columns, names=[str(number) for number in range(len(columns))])
    return Table([*names[:index], "source", "target", *names[index + 1 :]], cells, table.locate_row)


def _convert_edge_list(
    table: Table,
    edge_columns: EdgeColumns,
    time_name: Hashable,
    options: ReadOptions,
    *,
    sum_directions: bool,
) -> Graph:
    """Convert `table`, whose columns are the source, the target, any weight and any time.

    If `sum_directions` is true, (u, v) is a duplicate of (v, u).
    """
    table, endpoints = _factorize_endpoints(table, options.skip_missing)
    if isinstance(edge_columns.source, str):
        matches = _match_endpoints(endpoints, edge_columns.source, str(edge_columns.target))
        is_header = np.logical_and(*matches)
        if is_header.any():
            raise ValueError(
                f"{table.locate_row(int(is_header.argmax()))}: the header is repeated."
            )

    weights = times = None
    if edge_columns.weight is not None:
        weights = parse_weights(table.cells[2], table.locate_row, options)
    if time_name is not None:
        times = parse_time_cells(table.cells.columns[-1], time_name, table.locate_row, options)

    if not options.bipartite:
        merged_ids = _factorize_cells(pa.chunked_array([ids for _, ids in endpoints]))
        endpoints = assign_id_spaces(endpoints, merged_ids, edge_columns, options.bipartite)
    (rows, row_ids), (columns, column_ids) = endpoints
    if sum_directions:
        rows, columns = np.minimum(rows, columns), np.maximum(rows, columns)
    edge_data = aggregate_edges(
        (rows, columns),
        (len(row_ids), len(column_ids)),
        options,
        table.locate_row,
        weights=weights,
        weight_name=edge_columns.weight,
        times=times,
    )
    row_ids = row_ids.to_numpy(zero_copy_only=False)
    column_ids = column_ids.to_numpy(zero_copy_only=False) if options.bipartite else row_ids
    time_column = None if times is None else time_name
    return Graph._from_edge_data(
        edge_data, row_ids, column_ids, edge_columns, time_column, options=options
    )


def _factorize_endpoints(table: Table, skip_missing: bool) -> tuple[Table, list[_FactorizedIds]]:
    """Return the rows of `table` that have both endpoints, and their factorized first 2 columns."""
    with ThreadPoolExecutor(2) as executor:
        endpoints = list(executor.map(_factorize_cells, table.cells.columns[:2]))
    is_missing = _match_endpoints(endpoints, "", "")
    if not any(mask.any() for mask in is_missing):
        return table, endpoints
    complete_indices = find_complete_edges(is_missing, table.locate_row, skip_missing)
    # Factorize again, so that the skipped rows contribute no nodes.
    return _factorize_endpoints(table.take_rows(complete_indices), skip_missing)


def _match_endpoints(
    endpoints: Sequence[_FactorizedIds], source_id: str, target_id: str
) -> list[np.ndarray]:
    """Compare the sources with `source_id` and the targets with `target_id`, in two masks."""
    return [
        codes == pc.index(ids, node).as_py()  # The index is -1 if `node` is absent.
        for (codes, ids), node in zip(endpoints, (source_id, target_id), strict=True)
    ]


def _factorize_cells(cells: pa.ChunkedArray) -> _FactorizedIds:
    """Factorize string `cells`, ignoring their padding.

    The ids are in numeric order if all are canonical integers, and otherwise in order of first
    occurrence. They are strings in both cases.
    """
    if all(map(_are_canonical_integers, cells.chunks)):
        codes, integer_ids = factorize_ids(cells.cast(pa.int64()).to_numpy())
        return codes, pa.array(integer_ids).cast(pa.string())

    encoded_chunks = pc.dictionary_encode(cells).chunks
    codes = np.concatenate([chunk.indices for chunk in encoded_chunks])
    ids = encoded_chunks[-1].dictionary
    trimmed_ids = pc.utf8_trim(ids, PADDING)
    if not trimmed_ids.equals(ids):
        trimmed_codes, ids = _factorize_cells(pa.chunked_array([trimmed_ids]))
        codes = trimmed_codes[codes]
    return codes, ids


def _are_canonical_integers(cells: pa.Array) -> bool:
    """Return whether all `cells` are digit strings that round-trip through int64, unlike "007"."""
    if not pc.all(pc.ascii_is_decimal(cells), min_count=0).as_py():
        return False
    lengths = pc.binary_length(cells).to_numpy()
    has_leading_zero = pc.starts_with(cells, "0").to_numpy(zero_copy_only=False) & (lengths > 1)
    return lengths.max(initial=0) <= _MAX_INT64_DIGITS and not has_leading_zero.any()
