"""Validation of ComE's queries, and their preparation for the fold-in."""

import copy
from numbers import Integral
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import check_scalar

from skembed._attributes.encoding import apply_attribute_transformer
from skembed._backend import CpuBackend
from skembed._come.directed_input import find_in_edges, is_adjacency_matrix, warn_if_symmetrized
from skembed._come.inspection import ComEInspection
from skembed._embedding.directed_rows import DirectedEdges
from skembed._embedding.readout import Batch
from skembed._graph.graph import Graph, GraphLike
from skembed._graph.ids import IdIndex, Ids, reindex_columns


class Query(NamedTuple):
    """A validated query.

    Attributes
    ----------
    matrix : csr_array of shape (n_rows, n_nodes)
        Each row's edges to the fitted nodes. In a directed model, the sum of both directions.
    batch : Batch
        `matrix` and its attributes, prepared for the fold-in.
    row_ids : ndarray of shape (n_rows,) or None
    anchor_rows, anchor_nodes : ndarray of shape (n_anchors,)
        An anchor is a fitted node whose only neighbors in the query are out-of-sample nodes. It
        keeps its fitted result. These are its indices in the query and in the fitted graph.
    edges : DirectedEdges or None
        None unless the model is directed.
    """

    matrix: sparse.csr_array
    batch: Batch
    row_ids: Ids
    anchor_rows: np.ndarray
    anchor_nodes: np.ndarray
    edges: DirectedEdges | None


class ComEQueryInput(ComEInspection):
    """Base class of ComE that converts the `X` of a query to a `Query`."""

    def _make_query(self, X: GraphLike, hops: int = 1) -> Query:
        """Validate `X`, and prepare its rows for the fold-in."""
        check_scalar(hops, "hops", Integral, min_val=1)
        matrix, row_ids, graph = self._convert_query(X)
        edges = None
        if self.directed_:
            edges, graph = self._add_in_edges(matrix, row_ids, graph)
            matrix = edges.symmetrized
        anchor_rows, anchor_nodes = self._find_anchors(graph, matrix)
        if len(anchor_rows):
            # Give each anchor a self-loop, so that paths of several hops can end at it.
            self_loops = np.ones(len(anchor_rows)), (anchor_rows, anchor_nodes)
            matrix = matrix + sparse.csr_array(self_loops, matrix.shape)
        if graph is not None and hops > 1:
            query_adjacency = graph.reindex(column_ids=graph.row_ids).matrix
            matrix = _fill_empty_rows(matrix, query_adjacency, hops - 1)
        batch = self._model.readout.make_batch(matrix, self._encode_attributes(graph, matrix))
        return Query(matrix, batch, row_ids, anchor_rows, anchor_nodes, edges)

    def _add_in_edges(
        self, outgoing: sparse.csr_array, row_ids: Ids, graph: Graph | None
    ) -> tuple[DirectedEdges, Graph | None]:
        """Return both directions of a result of `_convert_query`, and its symmetrized `graph`."""
        direction, incoming = self._model.direction, None
        assert direction is not None
        is_symmetric = direction.imputation is None
        if graph is not None and (in_edges := find_in_edges(graph)) is not None:
            if not is_symmetric:
                warn_if_symmetrized(graph)
            incoming = reindex_columns(in_edges, graph.column_ids, self.column_ids_)
            graph = copy.copy(graph)
            graph.matrix = graph.matrix + in_edges
        elif row_ids is None and is_adjacency_matrix(outgoing, self.edge_sample_, self.degrees_):
            incoming = sparse.csr_array(outgoing.T)
        elif is_symmetric:
            incoming = outgoing
        return DirectedEdges.from_matrices(outgoing, incoming), graph

    def _find_anchors(
        self, X: Graph | None, matrix: sparse.csr_array
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `anchor_rows` and `anchor_nodes`. `matrix` is `X` restricted to fitted columns."""
        if X is None or X.bipartite or self.row_ids_ is None:
            return np.empty(0, dtype=np.int64), np.empty(0, dtype=np.int64)
        has_edges = np.diff(X.matrix.indptr) > 0
        has_fitted_neighbors = np.diff(matrix.indptr) > 0
        rows = np.flatnonzero(has_edges & ~has_fitted_neighbors)
        nodes = IdIndex.get_cached(self.row_ids_).find_indices(X.row_ids[rows])
        is_fitted = nodes >= 0
        return rows[is_fitted], nodes[is_fitted]

    def _encode_attributes(self, X: Graph | None, matrix: sparse.csr_array) -> np.ndarray | None:
        """Return the (n_rows, n_dimensions) attribute vectors, or None if the model uses none."""
        encoder = self._model.attribute_encoder
        if encoder is None:
            return None
        table = None if X is None else X.attributes
        if table is None and matrix.nnz == 0:
            # Rows without edges may omit their attributes, which are then unknown.
            return np.zeros((matrix.shape[0], len(encoder.projected_mean)), dtype=np.float32)
        table = apply_attribute_transformer(table, self.attribute_transformer_)
        with CpuBackend(self.n_jobs) as host:
            return encoder.project_features(host, encoder.extract_features(table))

    def _get_shape_remedy(self, shape: tuple[int, ...]) -> str:
        return (
            "X must hold edges to the fitted nodes, such as A[new][:, fitted], or be a Graph, "
            "which is matched by id. To look up vectors by id, use NodeFeatures."
        )


def _fill_empty_rows(
    matrix: sparse.csr_array, query_adjacency: sparse.csr_array, n_steps: int
) -> sparse.csr_array:
    """Replace each empty row by the weighted mean of its neighbors' rows, `n_steps` times.

    `matrix` has shape (n_rows, n_nodes). `query_adjacency`, of shape (n_rows, n_rows), holds the
    edges between its rows.
    """
    for _ in range(n_steps):
        is_empty = np.diff(matrix.indptr) == 0
        transitions = normalize(sparse.diags_array(is_empty.astype(float)) @ query_adjacency, "l1")
        matrix = sparse.csr_array(matrix + transitions @ normalize(matrix, "l1")).sorted_indices()
    return matrix
