"""Conversion of JSON records, with one edge each, to a table of string cells."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import pyarrow as pa

from skembed._graph.graph import Graph
from skembed._io.edges.delimited import format_cell
from skembed._io.edges.formats.csv import convert_table
from skembed._io.edges.layout import Table
from skembed._io.edges.options import ReadOptions


def convert_records(records: Sequence[Mapping[Hashable, object]], options: ReadOptions) -> Graph:
    """Read `records` as the rows of a table. Integer keys stand for a table without a header."""
    names = list(dict.fromkeys(chain.from_iterable(records)))
    if not names:
        raise ValueError("The file contains no edges.")
    columns = [[format_cell(record.get(name)) for record in records] for name in names]
    cells = pa.table(columns, names=[str(index) for index in range(len(names))])
    table = Table(names, cells, lambda index: f"Edge {index}")
    return convert_table(table, replace(options, decimal=options.decimal or "."))
