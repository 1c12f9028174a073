"""Conversion of a `Graph` to the histories and the settings that BiNE works with."""

import numpy as np

from skembed._bine.history import Events, History
from skembed._bine.weights import WeightSource
from skembed._graph.aggregation import EdgeData
from skembed._graph.attributes import Attributes
from skembed._graph.column_names import is_count_name
from skembed._graph.graph import Graph, GraphInput
from skembed._graph.ids import are_ids_equal

# An empty diagonal identifies an adjacency matrix if it would otherwise have this many entries.
MIN_EXPECTED_SELF_LOOPS = 3


def convert_edges(edges: EdgeData, use_times: bool) -> tuple[History, Events | None]:
    """Return the history of `edges` without confidence weights, and its events if `use_times`."""
    history = History.from_matrix(edges.get_signed_matrix())
    if edges.dislikes is not None:
        aggregation = edges.aggregation
        # On a scale without negative ratings, `dislikes` holds the ratings of 0.
        if aggregation.method == "last" and edges.dislikes.max() <= aggregation.zero_magnitude:
            history = history._replace(weights=np.maximum(history.weights, 0))
    if edges.events is None or not use_times or not len(history.indices):
        return history, None

    entries = history.find_entries(edges.events.rows, edges.events.columns)
    is_kept = entries >= 0
    if edges.events.weights is not None:  # A return is not a repeat of a purchase.
        is_kept &= (edges.events.weights > 0) == (history.weights[entries] > 0)
    events = Events(entries[is_kept], edges.events.times[is_kept])
    return history.set_events(*events), events


def get_weight_source(graph: Graph) -> WeightSource:
    """Return what the table that `graph` was read from tells about its weights."""
    weight_name = None if graph.edge_columns is None else graph.edge_columns.weight
    are_counts = not graph.weighted or is_count_name(weight_name)
    return WeightSource(graph.weighted, are_counts, graph._get_edges().aggregation)


def get_side_attributes(graph: Graph) -> tuple[Attributes, Attributes]:
    """Return the attributes of the rows and of the columns."""
    return graph.attributes, graph.column_attributes if graph.bipartite else graph.attributes


def has_shared_nodes(graph_input: GraphInput, is_declared: bool) -> bool:
    """Return whether row i and column i are the same node.

    `is_declared` tells whether the caller set `Graph.bipartite`. Otherwise the input is a matrix or
    a DataFrame, which is an adjacency matrix if its axes have equal labels other than the indices,
    or if its diagonal is empty and the degrees make that unlikely.
    """
    graph, row_ids, column_ids = graph_input
    matrix, (n_rows, n_columns) = graph.matrix, graph.shape
    if is_declared or not graph.bipartite:
        return not graph.bipartite
    has_distinct_ids = row_ids is not None and not are_ids_equal(graph.row_ids, graph.column_ids)
    if n_rows != n_columns or has_distinct_ids:
        return False
    if are_ids_equal(row_ids, column_ids) and not are_ids_equal(row_ids, np.arange(n_rows)):
        return True
    degree_products = np.diff(matrix.indptr) * np.bincount(matrix.indices, minlength=n_rows)
    n_expected = degree_products.sum() / matrix.nnz
    return bool(n_expected >= MIN_EXPECTED_SELF_LOOPS and not matrix.diagonal().any())
