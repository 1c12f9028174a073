"""Conversion between the indices, the integer keys and the ids of a graph's node pairs."""

from typing import Any

import numpy as np
from scipy import sparse

from skembed._graph.graph import Graph, GraphLike, as_graph
from skembed._graph.ids import IdIndex, are_ids_equal
from skembed._graph.pairs import encode_pairs, find_unique_keys

COMMON_CONSTRAINTS = {"bipartite": ["boolean", None], "random_state": ["random_state"]}


class PairGraph:
    """A validated graph that encodes its node pairs as integer keys.

    The key of a pair is ``row * n_columns + column``. Unless `is_ordered`, the smaller index is the
    row.

    Parameters
    ----------
    source, bipartite
        The parameters `graph` and `bipartite` of `split_edges`.
    keep_direction : bool, default=True
        Whether (u, v) and (v, u) are different pairs in a directed graph.

    Attributes
    ----------
    matrix : csr_array of shape (n_rows, n_columns)
    bipartite, is_ordered : bool
    row_ids, column_ids : ndarray of shape (n_rows,) and (n_columns,)
        The node ids, or the indices if `has_ids` is False.
    has_ids : bool
        Whether `source` has ids.
    """

    def __init__(
        self, source: GraphLike, bipartite: bool | None, keep_direction: bool = True
    ) -> None:
        if bipartite is None and isinstance(source, Graph):
            bipartite = source.bipartite
        graph, row_ids, column_ids = as_graph(source, bipartite=bool(bipartite))
        row_labels = np.arange(graph.shape[0]) if row_ids is None else row_ids
        graph = Graph(graph, row_labels, bipartite=bipartite)
        self.matrix = graph.matrix
        self.bipartite = graph.bipartite
        self.is_ordered = graph.bipartite or (graph.directed and keep_direction)
        self.row_ids = graph.row_ids
        self.column_ids = graph.column_ids
        self.has_ids = row_ids is not None or column_ids is not None
        self._graph = graph

    def encode_keys(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the key of each pair of indices. All three arrays have shape (n_pairs,)."""
        return encode_pairs(rows, columns, self.matrix.shape[1], ordered=self.is_ordered)

    def encode_unique_keys(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the sorted, unique keys of the pairs of indices, excluding self-loops."""
        keys = self.encode_keys(rows, columns)
        if not self.bipartite:
            keys = keys[rows != columns]
        return find_unique_keys(keys)

    def compute_edge_keys(self) -> np.ndarray:
        """Return the sorted, unique keys of this graph's edges, excluding self-loops."""
        rows, columns = self.matrix.nonzero()
        return self.encode_unique_keys(rows, columns)

    def decode_keys(self, keys: np.ndarray) -> np.ndarray:
        """Return the row id and the column id of each key, of shape (n_keys, 2)."""
        rows, columns = np.divmod(keys, self.matrix.shape[1])
        return np.column_stack([self.row_ids[rows], self.column_ids[columns]])

    def split_entries(self, is_test_entry: np.ndarray) -> tuple[Any, Any]:
        """Return the spanning subgraphs outside and inside a boolean mask of shape (nnz,).

        The results are Graphs if `has_ids`, and csr_arrays otherwise. A dislike or an event is in
        the second graph if its node pair has an entry there, and in the first otherwise.
        """
        train_matrix = _select_entries(self.matrix, ~is_test_entry)
        test_matrix = _select_entries(self.matrix, is_test_entry)
        if not self.has_ids:
            return train_matrix, test_matrix

        edges = self._graph._get_edges()
        train, test = edges._replace(matrix=train_matrix), edges._replace(matrix=test_matrix)

        def is_test_pair(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            test_keys = self.encode_keys(*test_matrix.nonzero())
            return np.isin(self.encode_keys(rows, columns), test_keys)

        if edges.dislikes is not None:
            is_test = is_test_pair(*edges.dislikes.nonzero())
            train = train.replace_dislikes(_select_entries(edges.dislikes, ~is_test))
            test = test.replace_dislikes(_select_entries(edges.dislikes, is_test))
        if edges.events is not None:
            is_test = is_test_pair(edges.events.rows, edges.events.columns)
            train = train._replace(events=edges.events.select(~is_test))
            test = test._replace(events=edges.events.select(is_test))
        return self._graph._replace_edges(train), self._graph._replace_edges(test)

    def find_edge_indices(self, edges: GraphLike) -> tuple[np.ndarray, np.ndarray]:
        """Return this graph's row and column indices of each entry of `edges`.

        Nodes are matched by id if both graphs have ids. Otherwise the shapes must be equal.
        """
        subgraph = PairGraph(edges, self.bipartite)
        rows, columns = subgraph.matrix.nonzero()
        if self.has_ids and subgraph.has_ids:
            row_indices = _find_indices(subgraph.row_ids, self.row_ids)
            column_indices = _find_indices(subgraph.column_ids, self.column_ids)
            return row_indices[rows], column_indices[columns]
        if subgraph.matrix.shape != self.matrix.shape:
            raise ValueError(
                f"edges must have the shape of graph, {self.matrix.shape}, got "
                f"{subgraph.matrix.shape}."
            )
        return rows, columns


def _select_entries(matrix: sparse.csr_array, entry_mask: np.ndarray) -> sparse.csr_array:
    """Return `matrix` with only the entries in the boolean `entry_mask` of shape (nnz,)."""
    entries = np.flatnonzero(entry_mask)
    indptr = np.searchsorted(entries, matrix.indptr).astype(matrix.indptr.dtype)
    return sparse.csr_array(
        (matrix.data[entries], matrix.indices[entries], indptr), shape=matrix.shape
    )


def _find_indices(query_ids: np.ndarray, known_ids: np.ndarray) -> np.ndarray:
    """Return the index of each of `query_ids` in `known_ids`. An unknown id raises ValueError."""
    if are_ids_equal(query_ids, known_ids):
        return np.arange(len(query_ids))
    return IdIndex(known_ids).require_indices(query_ids)
