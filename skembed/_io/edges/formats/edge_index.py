"""Arrays of shape (2, n_edges), such as `edge_index` in PyTorch Geometric, saved as text."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from skembed._graph.graph import Graph
from skembed._io.edges.formats.csv import convert_table
from skembed._io.edges.layout import Table
from skembed._io.edges.options import ReadOptions
from skembed._io.edges.tables import parse_delimited_file
from skembed._io.edges.weights import parse_numbers

_MAX_EXACT_INTEGER = 2**53


def read_graph(text: str, options: ReadOptions) -> Graph:
    """Read a row of source indices and a row of target indices, below any header of pandas."""
    table, options, _ = parse_delimited_file(text, options)
    rows = list(zip(*table.cells.to_pydict().values(), strict=True))
    if table.column_names[0] == "":  # The index of a DataFrame.
        rows = [row[1:] for row in rows]
    if len(rows) == 3 and list(rows[0]) == [str(index) for index in range(len(rows[0]))]:
        rows = rows[1:]
    if len(rows) != 2:
        raise ValueError(f"Expected 2 rows, with the sources and the targets, got {len(rows)}.")

    columns = [_parse_indices(row, options) for row in rows]
    edges = Table([0, 1], pa.table(columns, names=["0", "1"]), _locate_edge)
    return convert_table(edges, replace(options, format="csv"))


def _locate_edge(index: int) -> str:
    return f"Edge {index}"


def _parse_indices(cells: tuple[str, ...], options: ReadOptions) -> pa.Array:
    """Return `cells` as canonical integer strings. `numpy.savetxt` writes 1 as 1.000e+00."""
    numbers = parse_numbers(pa.chunked_array([cells]), _locate_edge, options)
    is_index = (numbers == np.round(numbers)) & (np.abs(numbers) < _MAX_EXACT_INTEGER)
    if not is_index.all():
        index = int(is_index.argmin())
        raise ValueError(f"{_locate_edge(index)}: expected a node index, got {cells[index]!r:.60}.")
    return pa.array(numbers.astype(np.int64)).cast(pa.string())
