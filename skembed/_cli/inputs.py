"""Construction of the input graph from the files named on the command line."""

from argparse import Namespace
from collections.abc import Hashable
from datetime import UTC, datetime
from pathlib import Path

from skembed._cli.messages import format_count
from skembed._cli.options import READER_OPTIONS, get_supplied_options
from skembed._graph import Graph
from skembed._graph.columns import EdgeColumns
from skembed._graph.csr import is_weighted
from skembed._io.edges import read_edges
from skembed._io.edges.options import ReadOptions

# Times outside this range, the years 1971 to 2999, are printed as numbers. They may be counters.
_MIN_DATE_SECONDS = 3.2e7
_MAX_DATE_SECONDS = 3.2e10


def read_graph(args: Namespace, bipartite: bool | None) -> Graph:
    """Read the edge file and the optional attribute files, and print a summary of each."""
    graph = read_edge_file(args, bipartite, directed=getattr(args, "directed", False))
    return add_attribute_files(graph, args, must_match=True)


def read_edge_file(args: Namespace, bipartite: bool | None, **defaults: object) -> Graph:
    """Read the edge file, and print a summary. `defaults` are arguments of `read_edges`."""
    options = defaults | get_supplied_options(args, READER_OPTIONS)
    graph = read_edges(args.file, bipartite=bipartite, **options)  # type: ignore[arg-type]
    print(f"Read {args.file}: {_format_size(graph, bipartite)} ({_format_edge_columns(graph)})")
    if graph.events is not None and len(graph.events.times):
        is_reversed = graph.events.is_reversed
        times = graph.events.times if is_reversed is None else graph.events.times[~is_reversed]
        period = f"from {_format_time(times[0])} to {_format_time(times[-1])}"
        remark = "" if bipartite else ". ComE uses the times only to order duplicates"
        print(f"Read {format_count(len(times), 'event')}, {period}{remark}")
    return graph


def add_attribute_files(graph: Graph, args: Namespace, *, must_match: bool) -> Graph:
    """Return `graph` with the attributes that `args` names. See `add_attributes`."""
    for axis, path in enumerate(get_attribute_paths(args)):
        if path is not None:
            # Deferred import: the module requires pandas and pyarrow, which are optional.
            from skembed._cli.attributes import add_attributes

            options = ReadOptions(**get_supplied_options(args, {"encoding", "decimal"}))
            graph = add_attributes(graph, axis, path, options, must_match=must_match)
    return graph


def get_attribute_paths(args: Namespace) -> tuple[Path | None, Path | None]:
    """Return the attribute files of the rows and of the columns, each None if omitted."""
    return args.attributes, getattr(args, "column_attributes", None)


def _format_time(seconds: float) -> str:
    if not _MIN_DATE_SECONDS <= abs(seconds) <= _MAX_DATE_SECONDS:
        return f"{seconds:.15g}"
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def _format_size(graph: Graph, bipartite: bool | None) -> str:
    """Return the node and edge counts, such as "6 nodes, 7 edges"."""
    n_rows, n_columns = graph.shape
    edges = format_count(graph.n_edges, "directed edge" if graph.directed else "edge")
    if graph.dislikes is not None and bipartite:
        edges += f", {format_count(graph.dislikes.nnz, 'dislike')}"
    if bipartite:
        return f"{format_count(n_rows, 'row')}, {format_count(n_columns, 'column')}, {edges}"
    return f"{format_count(n_rows, 'node')}, {edges}"


def _format_edge_columns(graph: Graph) -> str:
    """Return the role of each column of a table that was read, or whether `graph` is weighted."""
    if graph.edge_columns is None:
        return "weighted" if is_weighted(graph.matrix) else "unweighted"
    return format_column_roles(graph.edge_columns, graph.time_column, graph.duplicates)


def format_column_roles(edge_columns: EdgeColumns, time_column: Hashable, duplicates: str) -> str:
    """Return the role of each column, such as "source: 'user', target: 'item', weight: none"."""
    columns = edge_columns._asdict()
    if time_column is not None:
        columns["time"] = time_column
    descriptions = []
    for role, column in columns.items():
        if column is None:
            descriptions.append(f"{role}: none")
        elif isinstance(column, str):
            descriptions.append(f"{role}: {column!r}")
        else:
            descriptions.append(f"{role}: column {column}")
    if duplicates != "sum":
        descriptions.append(f"duplicates: {duplicates}")
    return ", ".join(descriptions)
