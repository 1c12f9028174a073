"""`read_edges`. The reader of each file format is a module in the `formats` package."""

import os
import re
import unicodedata
import warnings
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from skembed._graph.attributes import as_attribute_frame
from skembed._graph.frames import Frame, collect_frame
from skembed._graph.graph import Graph
from skembed._graph.ids import as_ids, get_equivalent_id
from skembed._graph.validation import Matrix
from skembed._io.edges.files import read_bytes, wrap_parse_errors
from skembed._io.edges.formats import FORMATS, parse_graph
from skembed._io.edges.options import ReadOptions
from skembed._utils.messages import ErrorMessage, Option


def read_edges(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    bipartite: bool | None = None,
    directed: bool = False,
    source: Hashable = None,
    target: Hashable = None,
    weight: Hashable = "auto",
    time: Hashable = "auto",
    duplicates: str = "auto",
    column_attributes: Matrix | Frame | None = None,
    skip_missing: bool = False,
    integer_ids: bool = False,
    separator: str | None = None,
    header: bool | None = None,
    comments: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> Graph:
    """Read a graph from a file.

    An edge list gives the same graph as `Graph.from_edges` does for the same table, except that ids
    in text are strings. Requires the ``io`` extra.

    Parameters
    ----------
    path : str or path-like
        The file. It is decompressed if its suffix is .gz, .bz2, .xz, .zst, .lz4 or .zip.
    format : str, optional
        One of "csv" (any delimited edge list), "matrix" (a delimited weight matrix), "edge_index",
        "adjlist", "multiline_adjlist", "lgl", "ncol", "sif", "networkx", "pajek", "gml",
        "graphml", "gexf", "json", "jsonl", "parquet", "xlsx", "mtx", "npz" or "mat". By default it
        is inferred from the suffix and the content.
    bipartite, directed, source, target, weight, time, duplicates, column_attributes, skip_missing
        See `Graph.from_edges`. In a format with edge attributes, `weight` and `time` are attribute
        names.
    integer_ids : bool, default=False
        Convert the ids from strings to integers, on each axis where all of them are integers.
    separator : str, optional
        The field separator. " " matches any sequence of spaces and tabs. By default it is
        inferred, among tab, "::", ";", ",", "|" and " ".
    header : bool, optional
        Whether the first row of the table contains column names. Inferred by default.
    comments : bool, optional
        Whether lines that start with # or % are comments. By default "# text" is a comment and
        "#hashtag" is an id.
    decimal : {".", ","}, optional
        The decimal separator of the weights. Inferred from their values by default.
    encoding : str, optional
        The text encoding. Required unless it is UTF-8, UTF-16 or Windows-1252.
    sheet : str or int, optional
        The name or index of the worksheet. Required if several worksheets may contain the edges.

    Returns
    -------
    Graph
        The graph. Its `edge_columns` and `time_column` record the columns that were read.

    Raises
    ------
    ValueError
        If the file is malformed or ambiguous. The message gives the line number and the cause.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "ratings.csv")
    ...     _ = path.write_text("user,item,rating\\nAna,007,5\\nBo,007,3\\n")
    ...     graph = read_edges(path, bipartite=True)
    >>> graph, graph.column_ids.tolist(), graph.edge_columns.weight
    (<Graph: 2 rows, 1 column, 2 edges>, ['007'], 'rating')
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.', ',' or None, got {decimal!r}.")
    if not (header is None or isinstance(header, bool)):
        raise ValueError(f"header must be True, False or None, got {header!r}.")
    if format not in (None, *FORMATS):
        raise ValueError(
            ErrorMessage(Option("format"), f" must be one of {list(FORMATS)}, got {format!r}.")
        )
    options = ReadOptions(
        format=format,
        bipartite=bipartite,
        directed=directed,
        source=source,
        target=target,
        weight=weight,
        time=time,
        duplicates=duplicates,
        skip_missing=skip_missing,
        separator=separator,
        header=header,
        comments=comments,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
    )
    path = Path(path).expanduser()
    with wrap_parse_errors(path):
        data, suffix = read_bytes(path)
        graph = parse_graph(data, suffix, options)
        if 0 in graph.shape:
            raise ValueError("The file contains no edges.")
        if integer_ids:
            _convert_ids_to_integers(graph)
    for ids in _get_ids_per_axis(graph):
        _warn_about_confusable_ids(ids.tolist())
    return graph if column_attributes is None else _add_column_attributes(graph, column_attributes)


def _add_column_attributes(graph: Graph, attributes: Matrix | Frame) -> Graph:
    """Return `graph` with column `attributes`, and an empty column for each of their new ids."""
    is_order_inferred = graph._has_inferred_id_order
    attributes = collect_frame(attributes)
    if graph.bipartite and is_order_inferred and as_attribute_frame(attributes) is None:
        column_indices = [str(index) for index in range(graph.shape[1])]
        if list(map(str, graph.column_ids.tolist())) != column_indices:
            raise ValueError(
                "column_attributes is a matrix without ids, but the column ids are not 0 to "
                f"{graph.shape[1] - 1} in order. Pass a DataFrame that is indexed by id."
            )
    graph._add_column_attributes(attributes)
    column_ids = as_ids(_parse_integer_ids(graph.column_ids))
    if is_order_inferred and column_ids.dtype != object:  # Numeric ids stay sorted.
        graph = graph[:, np.argsort(column_ids)]
        graph._has_inferred_id_order = True
    return graph


def _get_ids_per_axis(graph: Graph) -> list[np.ndarray]:
    """Return the row ids, followed by the column ids if `graph` is bipartite."""
    return [graph.row_ids, graph.column_ids] if graph.bipartite else [graph.row_ids]


def _parse_integer_ids(ids: np.ndarray) -> list[Hashable]:
    """Return `ids` with each string that is a canonical integer converted to that integer."""
    return [get_equivalent_id(node) if isinstance(node, str) else node for node in ids.tolist()]


def _convert_ids_to_integers(graph: Graph) -> None:
    """Convert the ids of `graph` in place, on each axis where all of them are integers.

    Raise `ValueError` if no axis can be converted.
    """
    ids_per_axis = _get_ids_per_axis(graph)
    invalid_ids = []  # The first one on each axis.
    for axis, ids in enumerate(ids_per_axis):
        converted_ids = _parse_integer_ids(ids)
        string_ids = [node for node in converted_ids if isinstance(node, str)]
        if string_ids:
            invalid_ids.append(string_ids[0])
        else:
            ids_per_axis[axis] = as_ids(converted_ids)
    if len(invalid_ids) == len(ids_per_axis):
        cause = f" requires integer ids without leading zeros, got {invalid_ids[0]!r}."
        raise ValueError(
            ErrorMessage(Option("integer_ids"), cause, " Omit it to read the ids as strings.")
        )
    graph.row_ids = ids_per_axis[0]
    graph.column_ids = ids_per_axis[-1]


def _warn_about_confusable_ids(ids: Sequence[Hashable]) -> None:
    """Warn if one of `ids` is the normalized form of another, such as "3" and "3.0"."""
    original_by_normalized = {}
    for node in ids:
        if type(node) is str and (not node.isascii() or node.endswith(".0")):
            normalized_id = re.sub(r"^(\d+)\.0$", r"\1", unicodedata.normalize("NFKC", node))
            if normalized_id != node:
                original_by_normalized[normalized_id] = node
    if not original_by_normalized:
        return
    collisions = original_by_normalized.keys() & ids
    if collisions:
        normalized_id = min(collisions)
        warnings.warn(
            f"The ids {normalized_id!a} and {original_by_normalized[normalized_id]!a} are equal "
            "after normalization, but are different strings. They are read as different nodes.",
            stacklevel=3,
        )
