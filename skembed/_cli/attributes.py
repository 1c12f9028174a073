"""Readers for the files that have one row per node: attribute tables and id lists."""

import csv
import io
import warnings
from collections.abc import Collection, Hashable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from skembed._cli.messages import format_count
from skembed._graph import Graph
from skembed._graph.attributes import is_id_column_name, set_id_index, take_rows
from skembed._graph.building import EdgeLocator
from skembed._graph.column_names import is_node_column_name
from skembed._graph.ids import IdIndex, as_ids, check_ids, convert_id_types
from skembed._io.edges.delimited import PADDING, DelimitedText
from skembed._io.edges.files import decode_text, read_bytes, wrap_parse_errors
from skembed._io.edges.header import find_named_header
from skembed._io.edges.layout import read_table
from skembed._io.edges.options import ReadOptions
from skembed._io.edges.weights import parse_numbers
from skembed._io.edges.workbook import WorksheetSamples, convert_sheet_to_csv

# The last alternative matches spreadsheet error values, such as #DIV/0! and #NAME?.
MISSING_VALUE_PATTERN = r"^(|N/?A|n/a|NaN|nan|NULL|null|#N/A|#[A-Z/0]+[!?])$"


def add_attributes(
    graph: Graph, axis: int, path: Path, options: ReadOptions, *, must_match: bool
) -> Graph:
    """Return a copy of `graph` whose rows (`axis` 0) or columns have the attributes in `path`.

    An id that occurs only in `path` is appended as an isolated node, and a node that has no row in
    `path` has missing values. If `must_match`, `path` must have a row for every node of a
    unipartite graph, or for at least one node of a bipartite graph's axis.
    """
    with wrap_parse_errors(path):
        data, suffix = read_bytes(path)
        attributes, ids = parse_attributes(data, suffix, options)

    graph_ids = (graph.row_ids, graph.column_ids)[axis]
    noun = ("row", "column")[axis] if graph.bipartite else "node"
    row_indices = IdIndex(ids).find_indices(graph_ids, distinct=True)
    missing_ids = graph_ids[row_indices < 0].tolist()
    if must_match and missing_ids:
        cause = (
            f"{path} has no row for {format_count(len(missing_ids), noun)}, such as "
            f"{missing_ids[0]!r}."
        )
        if not graph.bipartite or len(missing_ids) == len(graph_ids):
            raise ValueError(
                f"{cause} Expected one row per node, with its id in the column 'id' or in the "
                f"first column; the first ids read are {ids[:3].tolist()}."
            )
        warnings.warn(f"{cause} Their attributes are missing values.", stacklevel=1)

    extra_row_indices = np.setdiff1d(np.arange(len(ids)), row_indices)
    extra_ids = convert_id_types(ids[extra_row_indices], graph_ids).tolist()
    node_ids = as_ids([*graph_ids.tolist(), *extra_ids])
    table = set_id_index(take_rows(attributes, np.append(row_indices, extra_row_indices)), node_ids)
    if axis == 0:
        graph = graph.reindex(node_ids, None if graph.bipartite else node_ids)
        graph.attributes = table
    else:
        graph = graph.reindex(None, node_ids)
        graph.column_attributes = table

    print(f"Read {path}: {_format_attribute_summary(attributes)}")
    if extra_ids:
        nodes = format_count(len(extra_ids), f"isolated {noun}")
        print(f"Added {nodes}, such as {extra_ids[-1]!r}")
    return graph


def read_id_list(path: Path, options: ReadOptions, fitted_ids: np.ndarray) -> np.ndarray:
    """Return the distinct ids in the first column of the delimited text `path`, as strings.

    By default, the first line is a header if it is a name such as "user_id" that is not fitted.
    """
    with wrap_parse_errors(path):
        text = decode_text(read_bytes(path)[0], options.encoding)
        separator = options.separator or ("\t" if "\t" in text else ",")
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        cells = [row[0].strip(PADDING) for row in rows if row and row[0].strip(PADDING)]
        has_header = options.header
        if has_header is None and cells:
            is_name = is_node_column_name(cells[0]) and not any(map(str.isdigit, cells[0]))
            has_header = is_name and cells[0] not in fitted_ids.tolist()
        ids = as_ids(dict.fromkeys(cells[1:] if has_header else cells))
        if not len(ids):
            raise ValueError("The file contains no ids.")
    print(f"Read {path}: {format_count(len(ids), 'id')}")
    return ids


def _format_attribute_summary(attributes: pd.DataFrame | sparse.csr_array) -> str:
    """Return the number of attributes and the names of the non-numeric ones."""
    summary = format_count(attributes.shape[1], "attribute")
    if sparse.issparse(attributes):
        return summary
    text_columns = list(attributes.select_dtypes(exclude=["number", "bool"]).columns)
    return f"{summary} (as text: {text_columns!r:.200})" if text_columns else summary


def parse_attributes(
    data: bytes, suffix: str, options: ReadOptions
) -> tuple[pd.DataFrame | sparse.csr_array, np.ndarray]:
    """Return the attributes, of shape (n_rows, n_attributes), and the unique id of each row.

    `data` is the decompressed file content, and `suffix` selects its format.
    """
    if suffix == ".npz":
        matrix = sparse.csr_array(sparse.load_npz(io.BytesIO(data)))
        return matrix, np.arange(matrix.shape[0])

    if suffix in (".parquet", ".pq"):
        frame = pd.read_parquet(io.BytesIO(data))
        has_default_index = isinstance(frame.index, pd.RangeIndex) and not frame.index.name
        frame = frame.reset_index(drop=has_default_index)
    elif suffix in (".xlsx", ".xlsm"):
        text = DelimitedText(convert_sheet_to_csv(data, _select_attribute_sheet), ",", False)
        frame = _parse_delimited_text(text, options)
    else:
        text = DelimitedText(decode_text(data, options.encoding), None, None)
        frame = _parse_delimited_text(text, options)
    ids = frame.pop(_find_id_column(frame.columns))
    return frame, check_ids(ids, len(frame), "row")


def _select_attribute_sheet(sheets: WorksheetSamples) -> str:
    """Return the title of the only sheet that is not an edge list, preferring one with ids."""
    candidates = [
        title
        for title, rows in sheets.items()
        if rows and not find_named_header(rows, ReadOptions())
    ]
    candidates_with_ids = [
        title
        for title in candidates
        if any(is_id_column_name(cell) for row in sheets[title] for cell in row.cells)
    ]
    matches = candidates_with_ids or candidates
    if len(matches) != 1:
        raise ValueError(
            f"Expected exactly one attribute sheet with a column named 'id' among {list(sheets)}, "
            f"got {len(candidates_with_ids)}."
        )
    return matches[0]


def _parse_delimited_text(text: DelimitedText, options: ReadOptions) -> pd.DataFrame:
    """Parse a table with a header row. The first column of the result has the ids, as strings."""
    options = replace(options, header=True, separator=text.separator)
    table = read_table(text, options)

    columns: dict[Hashable, pa.ChunkedArray] = {}
    for name, padded_cells in zip(table.column_names, table.cells.columns, strict=True):
        if name in columns:
            raise ValueError(f"Column names must be unique, got {name!r} more than once.")
        cells = pc.utf8_trim(padded_cells, PADDING)
        # Spreadsheet exports can have unnamed empty columns next to the table.
        if name or pc.any(pc.not_equal(cells, "")).as_py():
            columns[name] = cells

    id_column = _find_id_column(columns)
    ids = columns.pop(id_column)
    empty_id_index = pc.index(ids, "").as_py()
    if empty_id_index >= 0:
        raise ValueError(f"{table.locate_row(empty_id_index)}: the id is missing.")

    values = {
        name: _convert_column(name, cells, table.locate_row, options)
        for name, cells in columns.items()
    }
    return pd.DataFrame({id_column: ids.to_numpy(), **values})


def _convert_column(
    name: Hashable, cells: pa.ChunkedArray, locate: EdgeLocator, options: ReadOptions
) -> np.ndarray:
    """Convert string `cells` to floats if all present values are finite numbers, else to objects.

    Missing values become NaN. A mostly numeric column that stays text causes a warning, in which
    `locate` gives the file location of the first non-numeric cell.
    """
    is_missing = pc.match_substring_regex(cells, MISSING_VALUE_PATTERN)
    numbers = parse_numbers(pc.if_else(is_missing, "0", cells), locate, options)
    is_numeric = np.isfinite(numbers)
    if is_numeric.all():
        return np.where(is_missing, np.nan, numbers)

    numeric_fraction = is_numeric[~is_missing.to_numpy()].mean()
    if numeric_fraction > 0.5:
        index = np.flatnonzero(~is_numeric)[0]
        warnings.warn(
            f"{locate(index)}: {cells[index].as_py()!r:.60} is not a finite number, so the "
            f"attribute {name!r} is read as text.",
            stacklevel=1,
        )
    return np.where(is_missing, np.nan, cells.to_numpy())


def _find_id_column(names: Collection[Hashable]) -> Hashable:
    """Return the first of `names` that denotes an id column, or else the first of `names`."""
    id_column_names = [name for name in names if is_id_column_name(name)]
    return (id_column_names or list(names))[0]
