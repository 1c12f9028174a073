"""The state of a `Graph`, and the methods that derive one graph from another."""

from collections.abc import Hashable, Iterable
from types import EllipsisType
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skembed._graph.aggregation import Aggregation, EdgeData
from skembed._graph.attributes import Attributes, reindex_attributes, set_id_index, take_rows
from skembed._graph.columns import EdgeColumns
from skembed._graph.events import EVENT_INDEX_OFFSET, Events, holds_event_indices
from skembed._graph.ids import (
    IdIndex,
    are_ids_equal,
    as_ids,
    check_ids,
    find_indices,
    invert_indices,
)
from skembed._graph.validation import MAX_NODES, Matrix, check_matrix
from skembed._utils.extras import import_extra

if TYPE_CHECKING:
    import networkx

type Indexer = ArrayLike | slice | EllipsisType


class BaseGraph:
    """Base class of `Graph`, which documents the attributes and adds the input conversions."""

    directed = False
    attributes: Attributes = None
    column_attributes: Attributes = None
    dislikes: sparse.csr_array | None = None
    events: Events | None = None
    edge_columns: EdgeColumns | None = None
    time_column: Hashable = None
    _aggregation = Aggregation()
    _table_rows: Events | None = None
    # For rows and columns that were selected from a directed graph: the same entries of its
    # transpose, which are the edges from the columns to the rows.
    _in_edges: sparse.csr_array | None = None
    # True if the events were selected by time, so that their times have been used.
    _is_temporal_split = False
    # True if the order of the ids was derived from an edge list, and not chosen by the caller.
    _has_inferred_id_order = False
    # Otherwise `node in graph` would iterate with `__getitem__`, and always be False.
    __iter__ = None

    def __init__(
        self,
        matrix: Matrix,
        row_ids: Iterable[Hashable] | None = None,
        column_ids: Iterable[Hashable] | None = None,
        *,
        bipartite: bool | None = None,
    ) -> None:
        shape = np.shape(matrix)
        if len(shape) != 2 or max(shape) > MAX_NODES:
            check_matrix(matrix)  # Raises the shape error before any ids are allocated.
        n_rows, n_columns = shape

        shares_ids = column_ids is row_ids or (column_ids is None and not bipartite)
        self.row_ids = np.arange(n_rows) if row_ids is None else check_ids(row_ids, n_rows, "row")
        if n_rows == n_columns and shares_ids:
            self.column_ids = self.row_ids
        elif column_ids is None:
            self.column_ids = np.arange(n_columns)
        else:
            self.column_ids = check_ids(column_ids, n_columns, "column")
        self.matrix: sparse.csr_array = check_matrix(matrix, self.row_ids, self.column_ids)

        has_equal_ids = are_ids_equal(self.row_ids, self.column_ids)
        self.bipartite = not has_equal_ids if bipartite is None else bool(bipartite)
        if not (has_equal_ids or self.bipartite):
            raise ValueError(
                "With bipartite=False, row_ids and column_ids must be the same ids in the same "
                f"order, but they differ in this matrix of shape {shape}."
            )

    @property
    def weighted(self) -> bool:
        """False if the graph was built from a table or a network without weights."""
        return self.edge_columns is None or self.edge_columns.weight is not None

    @property
    def duplicates(self) -> str:
        """The method that aggregated duplicate edges: "sum", "last", "mean" or "max"."""
        return self._aggregation.method

    @property
    def shape(self) -> tuple[int, int]:
        """The tuple (n_rows, n_columns)."""
        return self.matrix.shape

    @property
    def n_edges(self) -> int:
        """The number of edges. The two directions of an undirected edge count as one."""
        if self.bipartite or self.directed or not _is_symmetric(self.matrix):
            return int(self.matrix.nnz)
        n_self_loops = np.count_nonzero(self.matrix.diagonal())
        return int(self.matrix.nnz + n_self_loops) // 2

    @property
    def T(self) -> Self:
        """The transposed graph. If it is bipartite, row and column attributes are swapped."""
        attributes = (self.attributes, self.column_attributes)
        return self._derive_graph(
            self._get_edges().transpose(),
            (self.column_ids, self.row_ids),
            attributes[::-1] if self.bipartite else attributes,
        )

    def __getitem__(self, key: Indexer | tuple[Indexer, Indexer]) -> Self:
        row_key, column_key = key if isinstance(key, tuple) else (key, ...)
        if self.events is not None and holds_event_indices(row_key):
            event_indices = np.ravel(np.asarray(row_key)) - EVENT_INDEX_OFFSET
            graph = self._replace_edges(self._get_edges().select_events(event_indices))
            graph._is_temporal_split = True
            return graph[self._find_active_nodes(self.events.select(event_indices))]
        try:
            rows = np.arange(self.shape[0])[row_key].ravel()
            columns = np.arange(self.shape[1])[column_key].ravel()
        except IndexError as error:
            raise IndexError(
                f"Invalid index for a Graph: {error}. To select nodes by id, use subgraph."
            ) from None
        matrix = self.matrix[rows] if column_key is ... else self.matrix[rows][:, columns]
        edges = self._get_edges()
        if self.dislikes is not None or self.events is not None:
            mappings = invert_indices(rows, self.shape[0]), invert_indices(columns, self.shape[1])
            # Slicing has already selected the entries of `matrix`, which is faster than remapping.
            edges = edges._replace(matrix=sparse.csr_array(self.shape))
            edges = edges.remap(*mappings, matrix.shape)
        graph = self._derive_graph(
            edges._replace(matrix=matrix),
            (self.row_ids[rows], self.column_ids[columns]),
            (take_rows(self.attributes, rows), take_rows(self.column_attributes, columns)),
        )
        if graph.bipartite and (in_edges := self._get_in_edges()) is not None:
            graph._in_edges = sparse.csr_array(in_edges[rows][:, columns]).sorted_indices()
        return graph

    def subgraph(
        self, ids: Iterable[Hashable], column_ids: Iterable[Hashable] | None = None
    ) -> Self:
        """Return the subgraph induced by the given nodes, in the given order.

        Parameters
        ----------
        ids : sequence of ids
            The nodes to keep, or the rows to keep if the graph is bipartite.
        column_ids : sequence of ids, optional
            The columns to keep. By default `ids`, or all columns if the graph is bipartite.

        Returns
        -------
        Graph
        """
        ids = as_ids(ids)
        if len(ids) and all(isinstance(node, bool | np.bool_) for node in ids):
            raise ValueError("ids must be node ids, got a boolean mask. Pass graph.row_ids[mask].")
        rows = IdIndex(self.row_ids).require_indices(ids)
        if column_ids is None:
            return self[rows] if self.bipartite else self[rows, rows]
        columns = IdIndex(self.column_ids).require_indices(as_ids(column_ids))
        return self[rows, columns]

    def reindex(
        self,
        row_ids: Iterable[Hashable] | None = None,
        column_ids: Iterable[Hashable] | None = None,
    ) -> Self:
        """Return a graph with the given rows and columns. The edges of all others are dropped.

        Parameters
        ----------
        row_ids, column_ids : sequence of ids, optional
            The new ids. None leaves an axis unchanged. An id that is not in the graph gets no
            edges, and its attributes are NaN, or an empty row if they are sparse.

        Returns
        -------
        Graph
        """
        new_row_ids = self.row_ids if row_ids is None else as_ids(row_ids)
        new_column_ids = self.column_ids if column_ids is None else as_ids(column_ids)
        row_mapping = None if row_ids is None else find_indices(self.row_ids, new_row_ids)
        if not self.bipartite and are_ids_equal(new_row_ids, new_column_ids):
            column_mapping = row_mapping
        elif column_ids is None:
            column_mapping = None
        else:
            column_mapping = find_indices(self.column_ids, new_column_ids)
        shape = (len(new_row_ids), len(new_column_ids))
        graph = self._derive_graph(
            self._get_edges().remap(row_mapping, column_mapping, shape),
            (new_row_ids, new_column_ids),
            (
                reindex_attributes(self.attributes, self.row_ids, new_row_ids),
                reindex_attributes(self.column_attributes, self.column_ids, new_column_ids),
            ),
        )
        if graph.bipartite and (in_edges := self._get_in_edges()) is not None:
            edges = EdgeData(sparse.csr_array(in_edges))
            graph._in_edges = edges.remap(row_mapping, column_mapping, shape).matrix
        return graph

    def reindex_like(self, other: "BaseGraph") -> Self:
        """Return ``self.reindex(other.row_ids, other.column_ids)``.

        Parameters
        ----------
        other : Graph
            The graph whose rows and columns the result has.

        Returns
        -------
        Graph
        """
        return self.reindex(other.row_ids, other.column_ids)

    def drop_dislikes(self) -> Self:
        """Return the graph without its dislikes, and without the events of disliked pairs.

        Returns
        -------
        Graph
        """
        events = self.events
        if events is not None and self.dislikes is not None:
            events = events.select(self.dislikes[events.rows, events.columns] == 0)
        return self._replace_edges(self._get_edges()._replace(dislikes=None, events=events))

    def to_undirected(self) -> Self:
        """Return a symmetric graph, in which each edge has the larger of its two weights.

        For a bipartite graph, the nodes are the rows followed by the columns, and attributes are
        dropped. If a row and a column share an id, all ids become ("row", id) or ("column", id).

        Returns
        -------
        Graph
        """
        if not self.bipartite:
            graph = self._replace_edges(self._get_edges().symmetrize())
            graph.directed = False
            return graph
        row_ids, column_ids = self.row_ids.tolist(), self.column_ids.tolist()
        if not set(row_ids).isdisjoint(column_ids):
            row_ids = [("row", node) for node in row_ids]
            column_ids = [("column", node) for node in column_ids]
        ids = as_ids(row_ids + column_ids)
        column_mapping = np.arange(len(row_ids), len(ids))
        edges = self._get_edges().remap(None, column_mapping, (len(ids), len(ids))).symmetrize()
        graph = type(self)(edges.matrix, ids)
        graph._set_edges(edges._replace(matrix=graph.matrix))
        graph.time_column = self.time_column
        return graph

    def to_networkx(self) -> "networkx.Graph":
        """Convert the nodes and weighted edges to a networkx graph that `from_networkx` can read.

        Returns
        -------
        networkx.Graph or networkx.DiGraph
            Directed if this graph is, or if its matrix is asymmetric. The nodes of a bipartite
            graph have the same ids as in `to_undirected`.
        """
        nx = import_extra("networkx", "io")
        graph = self.to_undirected() if self.bipartite else self
        graph_class = nx.DiGraph if graph.directed or not _is_symmetric(graph.matrix) else nx.Graph
        network = nx.from_scipy_sparse_array(graph.matrix, create_using=graph_class)
        if self.bipartite:
            sides = {index: 0 if index < self.shape[0] else 1 for index in network}
            nx.set_node_attributes(network, sides, "bipartite")
        return nx.relabel_nodes(network, dict(enumerate(graph.row_ids.tolist())))

    def _get_edges(self) -> EdgeData:
        return EdgeData(
            self.matrix, self.dislikes, self.events, self._aggregation, self._table_rows
        )

    def _get_in_edges(self) -> sparse.csr_array | sparse.csc_array | None:
        """Return each row's edges from the columns, or None unless they are a directed graph's."""
        return self.matrix.T if self.directed else self._in_edges

    def _set_edges(self, edges: EdgeData) -> None:
        self.matrix, self.dislikes, self.events, self._aggregation, self._table_rows = edges

    def _copy_metadata(self, source: "BaseGraph") -> None:
        self.directed = source.directed and not self.bipartite
        self.edge_columns = source.edge_columns
        self.time_column = source.time_column
        self._is_temporal_split = source._is_temporal_split

    def _replace_edges(self, edges: EdgeData) -> Self:
        """Return a graph with the same nodes and attributes, and `edges` of the same shape."""
        return self._derive_graph(
            edges, (self.row_ids, self.column_ids), (self.attributes, self.column_attributes)
        )

    def _derive_graph(
        self,
        edges: EdgeData,
        ids: tuple[np.ndarray, np.ndarray],
        attributes: tuple[Attributes, Attributes],
    ) -> Self:
        """Return a new graph that inherits the metadata, and is bipartite if this one is.

        `ids` and `attributes` are those of the rows and of the columns, in the order of `edges`.
        """
        row_ids, column_ids = ids
        if are_ids_equal(row_ids, column_ids):
            column_ids = row_ids  # The constructor then validates and stores the ids only once.
        graph = type(self)(edges.matrix, row_ids, column_ids, bipartite=self.bipartite or None)
        graph._set_edges(edges._replace(matrix=graph.matrix))
        graph._copy_metadata(self)
        graph.attributes = set_id_index(attributes[0], row_ids)
        graph.column_attributes = set_id_index(attributes[1], column_ids)
        return graph

    def _find_active_nodes(self, events: Events) -> tuple[np.ndarray, np.ndarray]:
        """Return masks of the rows and the columns that are an endpoint of one of `events`.

        With `column_attributes`, every column is active, because a model can use it without events.
        """
        is_active_row = np.bincount(events.rows, minlength=self.shape[0]) > 0
        is_active_column = np.bincount(events.columns, minlength=self.shape[1]) > 0
        if not self.bipartite:
            return is_active_row | is_active_column, is_active_row | is_active_column
        return is_active_row, is_active_column | (self.column_attributes is not None)

    def __repr__(self) -> str:
        n_rows, n_columns = self.shape
        counts = {"row": n_rows, "column": n_columns} if self.bipartite else {"node": n_rows}
        counts["edge"] = self.n_edges
        if self.dislikes is not None:
            counts["dislike"] = self.dislikes.nnz
        parts = [f"{count:,} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items()]
        return f"<Graph: {', '.join(parts)}>"


def _is_symmetric(matrix: sparse.csr_array) -> bool:
    """Return whether a square matrix is exactly equal to its transpose."""
    return (matrix != matrix.T).nnz == 0
