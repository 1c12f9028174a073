"""Delimited weight matrices and pivot tables."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from skembed._graph.building import build_edge_matrix
from skembed._graph.column_names import (
    find_named_endpoints,
    find_named_weights,
    is_node_column_name,
    tokenize_name,
)
from skembed._graph.columns import N_SAMPLE_ROWS, infer_column_type, make_endpoint_error
from skembed._graph.graph import Graph
from skembed._io.edges.delimited import PADDING
from skembed._io.edges.header import make_r_name
from skembed._io.edges.layout import Table
from skembed._io.edges.matrices import apply_matrix_options
from skembed._io.edges.options import ReadOptions
from skembed._io.edges.tables import parse_delimited_file
from skembed._io.edges.weights import parse_weights
from skembed._utils.messages import ErrorMessage, Option

_MISSING_CELLS = ["", "NA", "NaN", "nan"]
_NO_EDGE_VALUES = pa.array([*_MISSING_CELLS, "0", "0.0"])
_MAX_EDGE_COLUMNS = 12
_MIN_EMPTY_FRACTION = 0.25  # Of the cells of a table that is taken for a pivot table.
_ZERO_PATTERN = re.compile(r"[0.,]*([eE][-+]?\d+)?")
# The labels that spreadsheets and pandas give to the margins of a pivot table.
_TOTAL_LABEL_PATTERN = re.compile(r"(?i)(grand )?total\w*( g\w+)?|all|sum(me?)?|gesamt\w*")


def read_graph(text: str, options: ReadOptions) -> Graph:
    """Read a delimited weight matrix."""
    table, options, _ = parse_delimited_file(text, options)
    return convert_weight_matrix(table, options)


def is_weight_matrix(table: Table, samples: list[list[str]]) -> bool:
    """Infer whether `table` is a weight matrix and not an edge list.

    `samples` is `table.get_column_samples()`. Raise `ValueError` if the table can be either.
    """
    names = table.column_names
    n_rows = len(table.cells)
    n_columns = len(names)
    has_numeric_body = all(infer_column_type(sample) == "number" for sample in samples[1:])
    may_be_pivot_table = has_numeric_body and _may_be_pivot_table(table, samples)
    # R names the columns of both an edge list and a square matrix "V1", "V2" and so on.
    is_r_matrix = n_rows == n_columns - 1 > 3 and names[-1] == f"V{n_rows}"
    if not has_numeric_body or (
        find_named_endpoints(names) and not (is_r_matrix or may_be_pivot_table)
    ):
        return False

    # A square matrix without row labels.
    if n_rows == n_columns > 2:
        block = np.array(samples[:N_SAMPLE_ROWS])
        has_zero_diagonal = all(_ZERO_PATTERN.fullmatch(cell) for cell in block.diagonal())
        if has_zero_diagonal or (n_rows > 3 and (block == block.T).all()):
            return True

    # A matrix with row labels in the first column.
    row_labels = samples[0]
    is_first_name_blank = names[0] == ""
    has_range_index = is_first_name_blank and row_labels == list(map(str, range(len(row_labels))))
    has_matching_axes = (
        table.has_header
        and n_rows == n_columns - 1
        and set(row_labels) <= set(_restore_column_ids(names[1:], row_labels))
    )
    if has_matching_axes:
        # Up to 3 rows with the default index and column names of pandas or R can be an edge list.
        has_r_names = row_labels[0] == "1" and names[1] in ("X1", "V1")
        if n_rows > 3 or not (has_range_index or has_r_names):
            return True
    elif is_first_name_blank and infer_column_type(row_labels) == "text":
        return True

    # With only two weight columns, a pivot table has the shape of a weighted edge list.
    may_be_pivot_table = may_be_pivot_table and not has_range_index
    if may_be_pivot_table and n_columns > 3:
        return True

    n_data_columns = n_columns - 1 if has_range_index else n_columns
    is_wide = n_data_columns > 3 and not find_named_weights(names)
    has_matrix_header = table.has_header and (
        is_first_name_blank or infer_column_type(names[1:]) == "number"
    )
    if (
        has_matching_axes
        or is_wide
        or may_be_pivot_table
        or (has_matrix_header and not has_range_index)
    ):
        raise _make_layout_error(table, samples)
    return False


def _may_be_pivot_table(table: Table, samples: list[list[str]]) -> bool:
    """Return whether `table`, whose columns but the first are numeric, resembles a pivot table.

    Its first column is unique, and the others are sparse. That includes the second and the third,
    which in an edge list would hold the targets and the weights.
    """
    names = table.column_names
    if not table.has_header or len(names) < 3 or infer_column_type(names[1:]) != "text":
        return False
    # Shape (n_columns - 1,).
    empty_fractions = np.array(
        [np.mean(list(map(_is_no_edge_cell, cells))) for cells in samples[1:]]
    )
    min_leading_fraction = empty_fractions[:2].min()
    if min_leading_fraction == 0 or empty_fractions.mean() < _MIN_EMPTY_FRACTION:
        return False

    # Among many column ids, some are words such as "value" or "to" by coincidence.
    ignores_names = len(names) > _MAX_EDGE_COLUMNS and min_leading_fraction >= _MIN_EMPTY_FRACTION
    has_edge_list_names = (
        find_named_endpoints(names)
        or find_named_weights(names[1:])
        or is_node_column_name(names[1])
        or "id" in tokenize_name(names[1])
    )
    if has_edge_list_names and not ignores_names:
        return False
    return len(pc.unique(table.cells[0])) == len(table.cells)


def _is_no_edge_cell(cell: str) -> bool:
    """Return whether the unpadded `cell` is missing, or is zero in any notation."""
    return cell in _MISSING_CELLS or bool(_ZERO_PATTERN.fullmatch(cell))


def _make_layout_error(table: Table, samples: list[list[str]]) -> ValueError:
    """Return the error for a numeric `table` that may be an edge list or a weight matrix."""
    parts: list[str | Option | ValueError] = [make_endpoint_error(table.column_names, samples)]
    parts += [" If the table is a weight matrix, use ", Option("format", "matrix"), "."]
    has_default_header = [sample[0] for sample in samples] == list(map(str, range(len(samples))))
    if len(table.cells) == 2 or (len(table.cells) == 3 and has_default_header):
        parts += [" If its two rows are the sources and the targets, use "]
        parts += [Option("format", "edge_index"), "."]
    return ValueError(ErrorMessage(*parts))


def _restore_column_ids(names: Sequence[Hashable], row_ids: list[str]) -> list[str]:
    """Return the column `names` as strings, with R's renaming of `row_ids` reverted.

    R converts the column id "10" to "X10" and "New York" to "New.York", and names the columns of
    an unlabeled matrix "V1", "V2" and so on. The names are kept unless all `row_ids` match.
    """
    column_ids = [str(name) for name in names]
    for r_names in (map(make_r_name, row_ids), (f"V{row_id}" for row_id in row_ids)):
        row_id_by_name = dict(zip(r_names, row_ids, strict=True))
        if len(row_id_by_name) == len(row_ids) and row_id_by_name.keys() <= set(column_ids):
            return [row_id_by_name.get(name, name) for name in column_ids]
    return column_ids


def convert_weight_matrix(table: Table, options: ReadOptions) -> Graph:
    """Convert `table`, which has ids on both axes, only in its header, or on neither axis."""
    n_rows = len(table.cells)
    columns = table.cells.columns
    column_ids = [str(name) for name in table.column_names]
    row_labels = pc.utf8_trim(columns[0], PADDING).to_pylist()
    if n_rows == len(column_ids) and column_ids[0] and not options.bipartite:
        row_ids = column_ids
    elif table.has_header and (not column_ids[0] or len(set(row_labels)) == n_rows):
        row_ids = row_labels
        column_ids = column_ids[1:]
        if not options.bipartite:
            column_ids = _restore_column_ids(column_ids, row_ids)
        columns = columns[1:]
    else:
        row_ids = [str(index) for index in range(n_rows)]

    # Flatten the cells in column-major order.
    chunks = [chunk for column in columns for chunk in column.chunks]
    cells = pc.utf8_trim(pa.chunked_array(chunks), PADDING)
    flat_indices = np.flatnonzero(~pc.is_in(cells, _NO_EDGE_VALUES).to_numpy())
    targets, sources = np.divmod(flat_indices, n_rows)

    def locate_edge(index: int) -> str:
        return f"{table.locate_row(sources[index])}, column {column_ids[targets[index]]!r}"

    weights = None
    if options.weight is not None:
        weights = parse_weights(cells.take(flat_indices), locate_edge, options)
    shape = (n_rows, len(column_ids))
    matrix = build_edge_matrix((sources, targets), weights, shape, locate_edge, undirected=False)
    _check_no_totals(matrix, row_ids[-1], "row")
    _check_no_totals(matrix.T, column_ids[-1], "column")
    return apply_matrix_options(Graph(matrix, row_ids, column_ids), options)


def _check_no_totals(matrix: sparse.sparray, last_id: str, axis_name: str) -> None:
    """Raise `ValueError` if the last row of `matrix`, whose id is `last_id`, contains totals.

    Such a row has a label such as "Total", and an entry in every non-empty column.
    """
    if not _TOTAL_LABEL_PATTERN.fullmatch(last_id):
        return
    if matrix[[-1]].nnz == np.count_nonzero(matrix.sum(axis=0)):
        raise ValueError(
            f"The last {axis_name}, {last_id!r}, contains totals. Delete it, or rename it if it "
            "is a node."
        )
