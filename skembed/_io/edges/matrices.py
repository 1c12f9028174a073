"""The conversion step that the formats which store a matrix share."""

from skembed._graph.columns import EdgeColumns
from skembed._graph.graph import Graph
from skembed._io.edges.options import ReadOptions
from skembed._utils.messages import ErrorMessage, Option, make_ambiguity_error

_EDGE_LIST_ONLY_MESSAGE = " applies only to a list of edges, but the file contains a matrix."


def apply_matrix_options(graph: Graph, options: ReadOptions) -> Graph:
    """Apply the `bipartite`, `weight` and `directed` options to `graph`, which may be modified.

    Unless `options.bipartite` is true, both axes must have the same ids, in any order.
    """
    if options.time not in ("auto", None):
        raise ValueError(ErrorMessage(Option("time", options.time), _EDGE_LIST_ONLY_MESSAGE))
    if options.duplicates not in ("auto", "sum"):
        option = Option("duplicates", options.duplicates)
        raise ValueError(ErrorMessage(option, _EDGE_LIST_ONLY_MESSAGE))
    if graph.bipartite and not options.bipartite:
        unmatched_ids = set(graph.row_ids.tolist()) ^ set(graph.column_ids.tolist())
        if unmatched_ids:
            raise make_ambiguity_error(
                f"Expected the same ids on both axes of the matrix, got {min(unmatched_ids)!r} on "
                "only one. Is it misspelled, or are the rows and the columns different nodes?",
                "bipartite",
                True,
            )
        graph = graph.reindex(column_ids=graph.row_ids)
    graph.bipartite = bool(options.bipartite)
    graph.directed = options.directed and not options.bipartite
    if options.weight is None:
        graph.matrix = graph.matrix.sign()
        graph.edge_columns = EdgeColumns(None, None, None)
    return graph.to_undirected() if options.undirected else graph
