"""Validation and conversion of the inputs to the methods of a fitted BiNE."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from skembed._backend import CpuBackend
from skembed._backend.ranking import make_excluded_mask
from skembed._base import GraphEmbedding, QueryRows
from skembed._bine.graph_input import convert_edges
from skembed._bine.history import History
from skembed._bine.model import COLUMNS, ROWS, BiNEModel
from skembed._bine.ranking import Filters
from skembed._graph.aggregation import EdgeData
from skembed._graph.attributes import Attributes
from skembed._graph.frames import is_frame
from skembed._graph.graph import Graph, GraphLike, as_graph
from skembed._graph.ids import IdIndex, Ids, are_ids_equal, as_ids, find_indices
from skembed._graph.indices import Nodes, as_query_ids, find_node_indices

TRANSPOSE_REMEDY = "If X is transposed, pass X.T; to embed columns, use transform_columns."
SIDE_NAMES = "row", "column"


class QueryNodes(NamedTuple):
    """Nodes of one side, given by their edges to the fitted nodes of the opposite side."""

    history: History
    ids: Ids = None
    predictions: np.ndarray | None = None  # From the nodes' attributes.

    def take_nodes(self, indices: np.ndarray) -> "QueryNodes":
        """Return the nodes at `indices`, without ids. The index −1 gives an empty node."""
        predictions = self.predictions
        if predictions is not None:
            predictions = predictions[indices] * (indices >= 0)[:, None]
        return QueryNodes(self.history.take_rows(indices), None, predictions)


class BipartiteEmbedding(GraphEmbedding):
    """Base class that converts ids to indices, and rows of edges to histories."""

    _bipartite = True
    _model: BiNEModel

    def _get_side(self, side: int) -> tuple[Ids, int]:
        """Return the ids and the number of the fitted nodes of `side`."""
        check_is_fitted(self)
        return (self.row_ids_, self.column_ids_)[side], self._model.history.shape[side]

    def _find_indices(self, nodes: Nodes, side: int, strict: bool = True) -> np.ndarray:
        """Return the indices of fitted nodes of `side`.

        Unless `strict`, an unknown id gives −1, provided that at least one id is known.
        """
        return find_node_indices(nodes, *self._get_side(side), SIDE_NAMES[side], strict)

    def _make_filters(
        self, side: int, query_ids: np.ndarray, allow: Nodes | None, block: Any, keep_known: bool
    ) -> Filters:
        """Return the filters on candidates of `side`, for queries with the given ids.

        `block` may be a table of pairs, in the columns "id" and "row" or "column".
        """
        if allow is None and block is None:
            return Filters(keep_known)
        ids, n_nodes = self._get_side(side)
        name, pairs = SIDE_NAMES[side], None
        if block is not None and is_frame(block):
            block, pairs = None, block
        filters = Filters(keep_known, make_excluded_mask(allow, block, ids, n_nodes, name))
        if pairs is None:
            return filters
        column_names = list(getattr(pairs, "column_names", pairs.columns))
        if not {"id", name} <= set(column_names):
            raise ValueError(
                f"A table passed as block must have the columns 'id' and {name!r}, got "
                f"{column_names[:10]}."
            )
        # A query id may occur more than once, so join through one representative per id.
        query_index, n_queries = IdIndex(query_ids), len(query_ids)
        blocked_queries = query_index.find_indices(as_ids(pairs["id"]))
        blocked_nodes = find_known_indices(as_ids(pairs[name]), ids, n_nodes, name)
        is_known = (blocked_queries >= 0) & (blocked_nodes >= 0)
        coordinates = blocked_queries[is_known], blocked_nodes[is_known]
        blocked = sparse.csr_array((np.ones(is_known.sum()), coordinates), (n_queries, n_nodes))
        return filters.exclude_pairs(*blocked[query_index.find_indices(query_ids)].nonzero())

    def _exclude_fitted_pairs(self, filters: Filters, fitted_rows: np.ndarray) -> Filters:
        """Exclude what the training graph knows of each query's fitted row, which may be −1."""
        history = self._model.history.take_rows(fitted_rows)
        if filters.keep_known:
            history = history.select_entries(history.confidences <= 0)
        return filters.exclude_pairs(history.get_row_indices(), history.indices)

    def _exclude_own_nodes(self, filters: Filters, fitted_indices: np.ndarray) -> Filters:
        """If rows and columns are the same nodes, exclude each query's node, which may be −1."""
        if not self._model.has_shared_nodes:
            return filters
        return filters.exclude_pairs(np.arange(len(fitted_indices)), fitted_indices)

    def _find_fitted_rows(self, nodes: QueryNodes) -> np.ndarray:
        """Return the fitted row that has the id of each of `nodes`, or −1."""
        if nodes.ids is None or self.row_ids_ is None:
            return np.full(nodes.history.shape[0], -1)
        return IdIndex.get_cached(self.row_ids_).find_indices(nodes.ids)

    def _convert_rows(self, X: GraphLike) -> QueryNodes:
        """Validate and convert rows of edges to the fitted columns."""
        matrix, ids, graph = self._convert_query(X)
        has_weights = has_edge_weights(X, graph)
        min_rating = self._model.weight_scale.min_positive_rating
        if (
            min_rating > 1
            and has_weights
            and ids is None
            and matrix.nnz
            and (matrix.data == 1).all()
        ):
            warnings.warn(
                "Every weight in X is 1, which is a low rating for this model: the minimum "
                f"positive rating is {min_rating:.2g}. For edges without ratings, pass X > 0.",
                stacklevel=4,
            )
        if graph is None:
            return QueryNodes(self._convert_edges(EdgeData(matrix), has_weights), ids)
        edges = EdgeData(matrix)
        if graph.dislikes is not None or graph.events is not None:
            edges = _align_columns(graph, graph.column_ids, self.column_ids_)
        predictions = self._predict_from_attributes(graph.attributes, ROWS)
        return QueryNodes(self._convert_edges(edges, has_weights), ids, predictions)

    def _convert_columns(self, X: GraphLike) -> QueryNodes:
        """Validate and convert the argument of `transform_columns`."""
        row_ids, n_rows = self._get_side(ROWS)
        graph, ids, neighbor_ids = as_graph(X, bipartite=True)
        edges = _align_columns(graph, neighbor_ids, row_ids)
        if edges.matrix.shape[1] != n_rows:
            raise ValueError(
                f"Expected X of shape (n_queries, {n_rows}), with each new column's edges to the "
                f"{n_rows} fitted rows, got shape {graph.shape}. If X is transposed, pass X.T."
            )
        predictions = self._predict_from_attributes(graph.attributes, COLUMNS)
        return QueryNodes(self._convert_edges(edges, has_edge_weights(X, graph)), ids, predictions)

    def _convert_rows_or_columns(self, X: Any) -> QueryNodes:
        """Like `_convert_rows`, but also accept one row as a collection of column ids."""
        if not _is_column_collection(X):
            return self._convert_rows(X)
        columns = self._find_indices(X, COLUMNS, strict=False)
        has_weights = isinstance(X, Mapping)
        weights = np.array(list(X.values())) if has_weights else np.ones(len(columns))
        weights, columns = weights[columns >= 0], columns[columns >= 0]
        if weights.dtype.kind not in "biuf" or not np.isfinite(weights).all():
            raise ValueError(f"Expected finite numbers as the values of X, got {weights[:5]}.")
        coordinates = np.zeros_like(columns), columns
        row = sparse.csr_array((weights.astype(float), coordinates), (1, self.n_features_in_))
        history, trend = History.from_matrix(row), self._model.trend
        if trend is not None and not isinstance(X, set | frozenset):
            times = trend.latest_time + np.arange(len(columns))
            history = history.set_events(history.indices.searchsorted(columns), times)
        return QueryNodes(self._model.weight_scale.complete_history(history, has_weights))

    def _convert_edges(self, edges: EdgeData, has_weights: bool) -> History:
        """Return the history of `edges`, with confidence weights and the times that are used."""
        history, _ = convert_edges(edges, self._model.has_times)
        return self._model.weight_scale.complete_history(history, has_weights)

    def _predict_from_attributes(self, table: Attributes, side: int) -> np.ndarray | None:
        """Return the predictions for the nodes of `side` that `table` describes, if any."""
        regression = self._model.attribute_regressions[side]
        if table is None:
            return None
        if regression is None:
            warnings.warn(
                f"The {SIDE_NAMES[side]} attributes of X are ignored, because the model was fitted "
                "without them. To use them, pass them to fit too.",
                stacklevel=5,
            )
            return None
        with CpuBackend(self.n_jobs) as host:
            return regression.predict_targets(host, table)

    def _convert_query(self, X: GraphLike) -> QueryRows:
        """Extend the base class with errors for a transposed Graph and for an array of pairs."""
        check_is_fitted(self)
        if isinstance(X, Graph):
            is_transposed = (
                are_ids_equal(X.column_ids, self.row_ids_)
                and are_ids_equal(X.row_ids, self.column_ids_)
                and not are_ids_equal(self.row_ids_, self.column_ids_)
            )
            if is_transposed:
                raise ValueError(
                    "Expected the column ids of X to be fitted column ids, got the fitted row ids. "
                    + TRANSPOSE_REMEDY
                )
        elif not is_frame(X):
            # Check this first, because the validator would read pairs of ids as weights.
            shape = np.shape(X) if isinstance(X, list) else getattr(X, "shape", ())
            if shape[1:] == (2,) and self.n_features_in_ != 2:
                self._raise_shape_error(shape)
        return super()._convert_query(X)

    def _get_shape_remedy(self, shape: tuple[int, ...]) -> str:
        """Return the remedy for an `X` whose 2-D `shape` has the wrong number of columns."""
        if shape[1] == len(self.embedding_):
            return f"{shape[1]} is the number of fitted rows. {TRANSPOSE_REMEDY}"
        if shape[1] == 2:
            return "To score pairs, use score_links for ids, or predict_links for indices."
        return "X must have one column per fitted column; a Graph is matched by id."


def find_known_indices(nodes: Nodes, ids: Ids, n_nodes: int, axis_name: str) -> np.ndarray:
    """Like `find_node_indices`, but return −1 for each unknown id or index."""
    query_ids = as_query_ids(nodes, ids)
    if ids is not None:
        return IdIndex.get_cached(ids).find_indices(query_ids)
    indices = find_node_indices(query_ids, None, np.iinfo(np.int64).max, axis_name)
    return np.where(indices < n_nodes, indices, -1)


def has_edge_weights(X: object, graph: Graph | None) -> bool:
    """Return whether the input `X`, whose validated form is `graph`, has edge weights."""
    return (graph is None or graph.weighted) and getattr(X, "dtype", None) != np.bool_


def _align_columns(graph: Graph, column_ids: Ids, target_ids: Ids) -> EdgeData:
    """Return the edges of `graph` with the columns `target_ids`, as `reindex_columns` does."""
    edges = graph._get_edges()
    if column_ids is None or target_ids is None or are_ids_equal(column_ids, target_ids):
        return edges
    shape = graph.shape[0], len(target_ids)
    return edges.remap(None, find_indices(column_ids, target_ids), shape)


def _is_column_collection(X: Any) -> bool:
    """Return whether `X` is a one-dimensional collection of column ids, and not rows of edges."""
    if sparse.issparse(X):  # A DOK matrix is also a dict.
        return False
    if isinstance(X, list | tuple):
        return not any(isinstance(item, list | tuple | np.ndarray) for item in X)
    is_one_dimensional = len(getattr(X, "shape", ())) == 1
    return is_one_dimensional or isinstance(X, set | frozenset | range | dict | str)
