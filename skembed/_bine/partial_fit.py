"""`BiNE.partial_fit`: the validation of an update, and the matching of its nodes."""

import warnings
from datetime import timedelta
from typing import NamedTuple, Self

import numpy as np

from skembed._bine.graph_input import get_side_attributes
from skembed._bine.history import History
from skembed._bine.model import COLUMNS, ROWS, FittedState
from skembed._bine.query_input import SIDE_NAMES, has_edge_weights
from skembed._bine.recommender import Recommender
from skembed._bine.updating import NodePredictions, update_model
from skembed._graph.graph import Graph, GraphLike, as_graph
from skembed._graph.ids import IdIndex, Ids, are_ids_equal, as_ids, check_ids
from skembed._utils.messages import ErrorMessage, Option


class UpdatableRecommender(Recommender):
    """The incremental updates of `BiNE`."""

    half_life: float | timedelta | str | None

    def partial_fit(self, X: GraphLike, y: object = None) -> Self:
        """Add edges, rows and columns to the fitted model. If it is not fitted, call `fit`.

        The rows of `X` are folded in again, as is each column once 2% of its edges have
        changed. The other vectors and the tuned values are kept.

        Parameters
        ----------
        X : Graph, sparse matrix, array or DataFrame
            Only the new edges, with their dislikes, times and attributes. A matrix must have the
            fitted shape, or append rows and columns to it. A weight is aggregated with the pair's
            fitted one as duplicates were in the fit: counts add, and the last rating wins.
        y : ignored
            Present for consistency with the scikit-learn API.

        Returns
        -------
        self : BiNE
            The updated estimator.
        """
        if not hasattr(self, "embedding_"):
            return self.fit(X)
        graph, row_ids, column_ids = as_graph(X, bipartite=True)
        if column_ids is None and graph.shape[1] < self.n_features_in_:
            self._raise_shape_error(graph.shape)
        self._check_sides(graph)
        rows, columns = (
            match_nodes(ids, graph.shape[side], *self._get_side(side), SIDE_NAMES[side])
            for side, ids in enumerate((row_ids, column_ids))
        )
        edges = graph._get_edges().remap(
            rows.indices, columns.indices, (rows.n_nodes, columns.n_nodes)
        )
        if graph.bipartite:  # An update may be too small to identify the kind of its weights.
            weight_scale = self._model.weight_scale
            edges = edges.reaggregate(weight_scale.duplicates, weight_scale.zero_is_dislike)
        update = self._check_times(self._convert_edges(edges, has_edge_weights(X, graph)), graph)
        predictions = []
        for side, nodes in (ROWS, rows), (COLUMNS, columns):
            values = self._predict_from_attributes(get_side_attributes(graph)[side], side)
            predictions.append(None if values is None else NodePredictions(nodes.indices, values))

        state = FittedState(self._model, self.embedding_, self.column_embedding_)
        with self._open_query_backend() as backend:
            state, column_degrees = update_model(
                backend, state, self.column_degrees_, update, predictions
            )
        self._set_fitted_state(state, column_degrees)
        history = state.model.history
        matrix = history.as_matrix(history.weights)
        self.__dict__.update(self._compute_graph_attributes(matrix, rows.ids, columns.ids))
        return self

    def _set_fitted_state(self, state: FittedState, column_degrees: np.ndarray) -> None:
        raise NotImplementedError

    def _check_sides(self, graph: Graph) -> None:
        """Raise a ValueError unless the update `graph` has the same kind of sides as the model."""
        if self._model.has_shared_nodes:
            if not are_ids_equal(graph.row_ids, graph.column_ids):
                raise ValueError(
                    "The model was fitted on an adjacency matrix, so X must have the same nodes as "
                    f"rows and as columns, got shape {graph.shape}. Build it without "
                    "bipartite=True."
                )
        elif not graph.bipartite and not graph.directed:
            raise ValueError(
                "The model was fitted on a bipartite graph, but X is undirected, so each of its "
                "edges would be added in both directions. Build it with bipartite=True."
            )

    def _check_times(self, update: History, graph: Graph) -> History:
        """Return `update`, the history of `graph`, with times if and only if the model has them."""
        trend, n_entries = self._model.trend, len(update.indices)
        if trend is None and graph.events is not None and self.half_life is not None:
            message = ErrorMessage(
                "The times of X are ignored, because the model was fitted without times. To use "
                "them, fit on all events. To ignore them, read the table with ",
                Option("time", None),
                ".",
            )
            warnings.warn(message, stacklevel=4)
        if trend is None or len(update.times) == n_entries:
            return update
        # Events without times follow the latest one.
        return update.set_events(np.arange(n_entries), np.full(n_entries, trend.latest_time + 1))


class MatchedNodes(NamedTuple):
    """The nodes of one side after an update. New nodes follow the fitted ones."""

    indices: np.ndarray  # The index of each node of the update.
    ids: Ids
    n_nodes: int


def match_nodes(
    ids: Ids, n_nodes: int, fitted_ids: Ids, n_fitted: int, axis_name: str
) -> MatchedNodes:
    """Match the `n_nodes` nodes of one axis of an update by id, or else by index."""
    if ids is None:
        if n_nodes < n_fitted or (n_nodes > n_fitted and fitted_ids is not None):
            raise ValueError(
                f"partial_fit matches a matrix by index, so it expected the {n_fitted} fitted "
                f"{axis_name}s, got {n_nodes}. New {axis_name}s may follow them if the model has "
                "no ids. To pass only some nodes, pass a Graph."
            )
        return MatchedNodes(np.arange(n_nodes), fitted_ids, n_nodes)
    ids = check_ids(ids, n_nodes, axis_name)
    if fitted_ids is None:
        if ids.dtype == object or ids.min(initial=0) < 0:
            raise ValueError(
                f"The model was fitted on a matrix, so the {axis_name} ids of X must be indices, "
                f"got {ids[:3].tolist()}. To use ids, fit the model on a Graph."
            )
        return MatchedNodes(ids, None, max(int(ids.max(initial=0)) + 1, n_fitted))
    indices = IdIndex.get_cached(fitted_ids).find_indices(ids, distinct=True)
    new_ids = ids[indices < 0]
    if not len(new_ids):
        return MatchedNodes(indices, fitted_ids, n_fitted)
    indices[indices < 0] = np.arange(n_fitted, n_fitted + len(new_ids))
    all_ids = np.concatenate([fitted_ids, as_ids(new_ids)])
    return MatchedNodes(indices, all_ids, len(all_ids))
