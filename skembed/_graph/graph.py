"""The `Graph` class, and its construction from each type of input."""

import copy
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from skembed._graph.aggregation import EdgeData
from skembed._graph.attributes import (
    check_attributes,
    check_column_attributes,
    check_implicit_order,
    set_id_index,
)
from skembed._graph.base import BaseGraph
from skembed._graph.columns import EdgeColumns, EdgeOptions
from skembed._graph.frames import Frame, collect_frame, is_frame, unpack_frame
from skembed._graph.ids import (
    IdIndex,
    Ids,
)
from skembed._graph.networks import Network, has_bipartite_sets, is_network
from skembed._graph.tables import convert_edge_table, unpack_nodes
from skembed._graph.validation import Matrix, check_matrix

if TYPE_CHECKING:
    import igraph
    import networkx

# The types that estimators accept as `X`.
type GraphLike = Matrix | Frame | Graph | networkx.Graph | igraph.Graph


class Graph(BaseGraph):
    """A sparse matrix of edge weights, with row and column ids.

    ``graph[rows]`` and ``graph[rows, columns]`` select a submatrix by index, together with its ids,
    attributes, dislikes and events, so scikit-learn's cross-validation splitters can split a graph.
    Rows that are selected from a directed graph also keep their in-edges, which `ComE` uses.

    Parameters
    ----------
    matrix : sparse matrix, array or DataFrame of shape (n_rows, n_columns)
        Finite, non-negative edge weights. The labels of a DataFrame are the default ids.
    row_ids, column_ids : sequence of hashable, optional
        Unique ids, 0 to n − 1 by default. For a square matrix that is not bipartite, `column_ids`
        defaults to `row_ids`.
    bipartite : bool, optional
        Whether rows and columns are disjoint sets of nodes. By default, True if their ids differ.
    directed : bool, optional
        Whether entry (i, j) is an edge from i to j. By default, True for a directed Graph or
        network. Ignored if `bipartite`.
    attributes : sparse matrix, array or DataFrame, optional
        Node attributes, with one row per row of the graph. A matrix must be in the graph's row
        order. A DataFrame is aligned by id, using its index, a column named "id" or its first
        column, and may have additional rows.
    column_attributes : sparse matrix, array or DataFrame, optional
        The same for the columns of a bipartite graph, except that each additional id of a
        DataFrame becomes a column without edges.

    Attributes
    ----------
    matrix : scipy.sparse.csr_array of shape (n_rows, n_columns)
        The edge weights.
    row_ids, column_ids : ndarray
        The ids, with dtype int64 if all are integers in its range, and dtype object otherwise.
    bipartite : bool
        Whether rows and columns are disjoint sets of nodes.
    directed : bool
        Whether the graph was built with ``directed=True``, or from a directed network.
    attributes, column_attributes : ndarray, csr_array, pandas.DataFrame or None
        The node attributes, in row order and in column order.
    dislikes : scipy.sparse.csr_array of shape (n_rows, n_columns), or None
        The positive magnitude of each pair's non-positive feedback. No such pair is in `matrix`.
    events : named tuple (rows, columns, times, weights, is_reversed) or None
        If the edges have times, one entry per row of the edge table, in time order: the indices of
        its endpoints, its Unix time in seconds, and its signed weight (None if unweighted). An
        undirected graph lists each event in both directions, and `is_reversed` marks the copies.
    edge_columns : named tuple (source, target, weight) or None
        The columns that were read, if the graph was built from a table or a network.
    time_column : hashable or None
        The column from which the times were read.

    Examples
    --------
    >>> Graph([[0, 2], [2, 0]], ["a", "b"])
    <Graph: 2 nodes, 1 edge>
    """

    def __init__(
        self,
        matrix: GraphLike,
        row_ids: Iterable[Hashable] | None = None,
        column_ids: Iterable[Hashable] | None = None,
        *,
        bipartite: bool | None = None,
        directed: bool | None = None,
        attributes: Matrix | Frame | None = None,
        column_attributes: Matrix | Frame | None = None,
    ) -> None:
        matrix = _convert_network(matrix, bool(bipartite))
        weights, default_row_ids, default_column_ids = _unpack_input(matrix, bool(bipartite))
        row_ids = default_row_ids if row_ids is None else row_ids
        column_ids = default_column_ids if column_ids is None else column_ids
        super().__init__(weights, row_ids, column_ids, bipartite=bipartite)
        if isinstance(matrix, Graph):
            self._set_edges(matrix._get_edges()._replace(matrix=self.matrix))
            self._copy_metadata(matrix)
            self._in_edges = matrix._in_edges
            self.attributes = set_id_index(matrix.attributes, self.row_ids)
            self.column_attributes = set_id_index(matrix.column_attributes, self.column_ids)
        if directed is not None:
            self.directed = bool(directed) and not self.bipartite
        if attributes is not None:
            self.attributes = check_attributes(attributes, self.row_ids)
        if column_attributes is not None:
            self._add_column_attributes(column_attributes)

    @classmethod
    def from_edges(
        cls,
        table: Frame | Iterable,
        *,
        source: Hashable = None,
        target: Hashable = None,
        weight: Hashable = "auto",
        time: Hashable = "auto",
        duplicates: str = "auto",
        bipartite: bool | None = None,
        directed: bool = False,
        skip_missing: bool = False,
        nodes: Iterable | None = None,
        attributes: Matrix | Frame | None = None,
        column_attributes: Matrix | Frame | None = None,
    ) -> "Graph":
        """Build a graph from a table with one edge per row.

        Duplicate edges are aggregated. In an undirected graph, an edge listed in both directions
        gets the larger of its two weights. Numeric ids are sorted. Other ids are in order of first
        appearance, in the source column and then in the target column.

        Ratings of at most 0 become `dislikes`. In a bipartite graph, so do the zeros of 0/1
        feedback, and counts that negative rows such as returns reduce to at most 0.

        Parameters
        ----------
        table : DataFrame, Arrow table, array or iterable of tuples
            The edge list, with ids of any hashable type. If `nodes` is given, an array of shape
            (2, n_edges) has one edge per column; if `nodes` are not integers, integers in that
            array are indices into `nodes`.
        source, target : column name or index, optional
            The endpoint columns. By default, columns with names such as "source" and "target", or
            the first two columns if the others are evidently weights or times.
        weight : column name, index, "auto" or None, default="auto"
            The weight column. "auto" selects a column with a name such as "weight" or "rating", or
            else a numeric third column, not counting times. None gives every edge weight 1.
        time : column name, index, "auto" or None, default="auto"
            The column of event times: datetimes, date strings, or Unix times in seconds,
            milliseconds, microseconds or nanoseconds. "auto" selects a column of dates, or of Unix
            times with a name such as "timestamp". None ignores times.
        duplicates : {"auto", "sum", "last", "mean", "max"}, default="auto"
            How to aggregate the weights of one pair. "last" is the latest by time, and then by row.
            "auto" is "last" for ratings and "sum" for other weights. Ratings are recognized by a
            column name such as "rating" or "stars", or, in a bipartite graph, by their values.
        bipartite : bool, optional
            Whether sources (the rows) and targets (the columns) are disjoint sets of nodes. The
            default is like False, but raises an error if columns such as "user" and "item" share
            an id.
        directed : bool, default=False
            Whether to preserve edge direction in an asymmetric matrix. Ignored if `bipartite`.
        skip_missing : bool, default=False
            Whether to skip rows with a missing endpoint and warn, instead of raising an error.
        nodes : sequence of ids, optional
            All nodes, including isolated ones, in the order of the matrix. For a bipartite graph,
            the row ids or a tuple (row_ids, column_ids).
        attributes : sparse matrix, array or DataFrame, optional
            Node attributes, as for `Graph`. A matrix must be in the order of `nodes`.
        column_attributes : sparse matrix, array or DataFrame, optional
            The same for the columns of a bipartite graph. An id in a DataFrame that has no edges
            becomes a column.

        Returns
        -------
        Graph

        Examples
        --------
        >>> graph = Graph.from_edges([("a", "b", 2), ("b", "c", 1), ("a", "b", 3)])
        >>> graph.row_ids.tolist(), graph.matrix.toarray()[0].tolist()
        (['a', 'b', 'c'], [0.0, 5.0, 0.0])
        """
        row_ids, column_ids = unpack_nodes(nodes, bool(bipartite))
        options = EdgeOptions(
            source, target, weight, bipartite, directed, skip_missing, time, duplicates
        )
        converted_table = convert_edge_table(table, options, (row_ids, column_ids))
        graph = cls._from_edge_data(*converted_table, options=options)
        if nodes is not None:
            if row_ids is not None:
                IdIndex(row_ids).require_indices(graph.row_ids, "Add it to nodes.")
            if column_ids is not None:
                IdIndex(column_ids).require_indices(graph.column_ids, "Add it to nodes.")
            graph = graph.reindex(row_ids, column_ids)
        attributes, column_attributes = collect_frame(attributes), collect_frame(column_attributes)
        if attributes is not None:
            if row_ids is None:
                check_implicit_order(attributes, graph.row_ids, "attributes", "nodes=")
            graph.attributes = check_attributes(attributes, graph.row_ids)
        if column_attributes is not None:
            if column_ids is None and graph.bipartite:
                argument = "nodes=(None, column_ids)"
                check_implicit_order(
                    column_attributes, graph.column_ids, "column_attributes", argument
                )
            graph._add_column_attributes(column_attributes)
            if column_ids is None and graph.column_ids.dtype != object:
                graph = graph[:, np.argsort(graph.column_ids)]
        graph._has_inferred_id_order = nodes is None
        return graph

    @classmethod
    def _from_edge_data(
        cls,
        edges: EdgeData,
        row_ids: np.ndarray,
        column_ids: np.ndarray,
        edge_columns: EdgeColumns,
        time_column: Hashable = None,
        *,
        options: EdgeOptions,
    ) -> "Graph":
        """Return the graph of a result of `aggregate_edges`.

        The ids must be unique and have a dtype that `as_ids` returns. They are not validated.
        """
        graph = cls(edges.matrix, bipartite=bool(options.bipartite))
        graph._set_edges(edges._replace(matrix=graph.matrix))
        graph.row_ids = row_ids
        graph.column_ids = column_ids if options.bipartite else row_ids
        graph.directed = bool(options.directed) and not options.bipartite
        graph.edge_columns = edge_columns
        graph.time_column = time_column
        return graph

    @classmethod
    def from_networkx(
        cls,
        g: "networkx.Graph | igraph.Graph",
        *,
        weight: Hashable = "auto",
        time: Hashable = "auto",
        duplicates: str = "auto",
        bipartite: bool = False,
        row_nodes: Iterable[Hashable] | None = None,
    ) -> "Graph":
        """Build a graph from a networkx or igraph graph, preserving its node order.

        Parallel edges are aggregated, isolated nodes are kept, and a directed graph
        gives an asymmetric adjacency matrix.

        Parameters
        ----------
        g : networkx or igraph graph
            For igraph, the ids are the vertex attribute `name` or `_nx_name`, or else the indices.
        weight : hashable, "auto" or None, default="auto"
            The edge attribute that holds weights. "auto" selects one with a name such as "weight"
            or "value". Edges without the attribute have weight 1, as do all edges with None.
        time, duplicates
            As in `from_edges`, with an edge attribute in place of a column.
        bipartite : bool, default=False
            Whether to build the biadjacency matrix. Nodes whose attribute `bipartite` (in igraph,
            `type`) is 0 become rows, and those where it is 1 become columns.
        row_nodes : iterable of nodes, optional
            If given, build the biadjacency matrix with these rows and all other nodes as columns.

        Returns
        -------
        Graph

        Examples
        --------
        >>> import networkx as nx
        >>> Graph.from_networkx(nx.davis_southern_women_graph(), bipartite=True)
        <Graph: 18 rows, 14 columns, 89 edges>
        """
        if not is_network(g):
            raise TypeError(f"g must be a networkx or igraph graph, got {type(g).__name__}.")
        network = Network.from_graph(g)
        options = EdgeOptions(
            weight=weight,
            time=time,
            duplicates=duplicates,
            bipartite=bipartite or row_nodes is not None,
            directed=network.directed,
        )
        return cls._from_edge_data(*network.convert(options, row_nodes), options=options)

    def _add_column_attributes(self, table: Matrix | Frame) -> None:
        """Set `column_attributes`, and append an empty column for each new id in `table`."""
        if not self.bipartite:
            raise ValueError(
                "column_attributes requires a bipartite graph. Pass bipartite=True, or, if the "
                "rows and the columns are the same nodes, pass the table as attributes."
            )
        self.column_attributes, self.column_ids = check_column_attributes(table, self.column_ids)
        shape = (len(self.row_ids), len(self.column_ids))
        if shape != self.shape:
            self._set_edges(self._get_edges().remap(None, None, shape))
            self._in_edges = None


class GraphInput(NamedTuple):
    """The result of `as_graph`.

    Attributes
    ----------
    graph : Graph
        The validated input. On an axis without unique ids, its ids are the indices.
    row_ids, column_ids : ndarray or None
        The ids of the input, each None if it has none. The row ids of a DataFrame may be
        duplicated, which is valid only in a query.
    """

    graph: Graph
    row_ids: Ids
    column_ids: Ids


def as_graph(X: GraphLike, *, bipartite: bool = False) -> GraphInput:
    """Convert any documented input to a validated `Graph`, which may share arrays with `X`.

    A `Graph` keeps its own `bipartite` attribute. Otherwise `bipartite` is as in `as_edges`.
    """
    X = _convert_network(X, bipartite)
    matrix, row_ids, column_ids = as_edges(X, bipartite=bipartite)
    if isinstance(X, Graph):
        graph = copy.copy(X)
        graph.matrix = matrix
        return GraphInput(graph, row_ids, column_ids)

    graph_row_ids = row_ids
    if row_ids is None and not bipartite and matrix.shape[0] == matrix.shape[1]:
        graph_row_ids = column_ids  # A polars or Arrow table has only column names.
    elif row_ids is not None and len(set(row_ids.tolist())) < len(row_ids):
        graph_row_ids = None
    no_edges = sparse.csr_array(matrix.shape)  # `matrix` need not be validated again.
    graph = Graph(no_edges, graph_row_ids, column_ids, bipartite=bipartite or None)
    graph.matrix = matrix
    return GraphInput(graph, row_ids, column_ids)


def as_edges(X: GraphLike, *, bipartite: bool = False) -> tuple[sparse.csr_array, Ids, Ids]:
    """Return the canonical CSR matrix of `X`, and its row and column ids, each None if absent.

    If `bipartite`, a network whose nodes all have a bipartite set gives its biadjacency matrix.
    """
    weights, row_ids, column_ids = _unpack_input(_convert_network(X, bipartite), bipartite)
    return check_matrix(weights, row_ids, column_ids), row_ids, column_ids


def _convert_network(X: GraphLike, bipartite: bool) -> GraphLike:
    """Convert a network to a `Graph`, and return any other input as is. See `as_edges`."""
    if not is_network(X):
        return X
    return Graph.from_networkx(X, bipartite=bipartite and has_bipartite_sets(X))


def _unpack_input(X: GraphLike, bipartite: bool) -> tuple[Matrix, Ids, Ids]:
    """Return the unvalidated matrix and the ids of any input but a network."""
    if isinstance(X, Graph):
        return X.matrix, X.row_ids, X.column_ids
    X = collect_frame(X)
    if is_frame(X):
        return unpack_frame(X, bipartite)
    return X, None, None
