"""Edge lists in Parquet."""

import io
from dataclasses import fields

from skembed._graph.columns import EdgeOptions
from skembed._graph.graph import Graph
from skembed._io.edges.options import ReadOptions
from skembed._utils.extras import import_extra


def read_graph(data: bytes, options: ReadOptions) -> Graph:
    """Read an edge list. The ids keep their stored types, and a named index counts as columns."""
    pandas = import_extra("pandas", "io")
    table = pandas.read_parquet(io.BytesIO(data), dtype_backend="pyarrow")
    if any(table.index.names):
        table = table.reset_index()
    edge_options = {field.name: getattr(options, field.name) for field in fields(EdgeOptions)}
    return Graph.from_edges(table, **edge_options)
