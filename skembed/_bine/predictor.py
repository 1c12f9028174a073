"""The query methods of a fitted BiNE, by index."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skembed._backend import Backend, CpuBackend
from skembed._backend.ranking import check_top_k
from skembed._bine.fold_in import embed_columns, embed_rows
from skembed._bine.history import History
from skembed._bine.query_input import BipartiteEmbedding, QueryNodes
from skembed._bine.ranking import Filters, Queries, Scorer
from skembed._embedding.row_hashing import hold_out_edges
from skembed._graph.graph import GraphLike
from skembed._graph.indices import check_indices
from skembed._utils.folds import compute_typical_degree, warn_if_unshuffled
from skembed._utils.resources import check_memory
from skembed.metrics import ndcg_at_k

SCORE_HOLDOUT_FRACTION = 0.25
SCORE_TOP_K = 10


class LinkPredictor(BipartiteEmbedding):
    """The query methods of `BiNE` that take and return arrays."""

    column_embedding_: np.ndarray
    column_degrees_: np.ndarray

    def transform(self, X: GraphLike) -> Any:
        """Embed rows, given their edges to the fitted columns.

        Parameters
        ----------
        X : sparse matrix, array, DataFrame or Graph of shape (n_queries, n_columns)
            Edge weights. A row without edges gets a vector that ranks the columns by popularity.

        Returns
        -------
        ndarray of shape (n_queries, n_components)
            The row vectors.
        """
        history, ids, predictions = self._convert_rows(X)
        with self._open_query_backend() as backend:
            return self._as_output(embed_rows(backend, self._model, history, predictions), ids)

    def transform_columns(self, X: GraphLike) -> np.ndarray:
        """Embed columns, given their edges to the fitted rows.

        Parameters
        ----------
        X : sparse matrix, array, DataFrame or Graph of shape (n_queries, n_rows)
            Edge weights, transposed: each row of `X` describes one column. The `attributes` of
            a Graph are the columns' attributes, as in ``graph.T``.

        Returns
        -------
        ndarray of shape (n_queries, n_components)
            The column vectors.
        """
        history, _, predictions = self._convert_columns(X)
        with self._open_query_backend() as backend:
            return embed_columns(backend, self._model, history, predictions)

    def predict(self, X: GraphLike) -> np.ndarray:
        """Compute the link score of each row with every fitted column.

        Parameters
        ----------
        X : sparse matrix, array, DataFrame or Graph of shape (n_queries, n_columns)
            Edge weights.

        Returns
        -------
        ndarray of shape (n_queries, n_columns)
            Ranking scores, which are not probabilities.
        """
        nodes = self._convert_rows(X)
        n_queries, n_columns = nodes.history.shape
        check_memory(
            4.0 * n_queries * n_columns,
            f"Scoring {n_queries:,} rows against {n_columns:,} columns",
            "Use recommend for the top columns or predict_links for pairs, or pass fewer rows.",
        )
        with self._open_query_backend() as backend:
            queries = self._embed_queries(backend, nodes)
            return self._make_scorer(backend).compute_scores(queries)

    def predict_links(self, row_indices: ArrayLike, column_indices: ArrayLike) -> np.ndarray:
        """Compute the link scores of pairs of fitted rows and columns, given by index.

        Parameters
        ----------
        row_indices, column_indices : array-like of shape (n_pairs,)
            The row index and the column index of each pair.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The scores, as in `predict`.
        """
        check_is_fitted(self)
        remedy = "To score pairs by id, use score_links."
        rows = check_indices(row_indices, len(self.embedding_), "row", remedy)
        columns = check_indices(column_indices, self.n_features_in_, "column", remedy)
        if len(rows) != len(columns):
            raise ValueError(
                "Expected one row and one column per pair, "
                f"got {len(rows)} rows and {len(columns)} columns."
            )
        with CpuBackend(self.n_jobs) as backend:
            queries = Queries(self.embedding_, self._model.history, rows)
            return self._make_scorer(backend).compute_pair_scores(queries, columns)

    def recommend(self, X: GraphLike, n: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of each row's top columns, excluding those that it is linked to.

        Parameters
        ----------
        X : sparse matrix, array, DataFrame or Graph of shape (n_queries, n_columns)
            Edge weights.
        n : int, default=10
            The number of columns per row.

        Returns
        -------
        indices, scores : ndarray of shape (n_queries, n)
            In descending order of score. If fewer than `n` columns are eligible, the row is padded
            with the index -1 and the score -inf.
        """
        return self._select_top_columns(self._convert_rows(X), n)

    def score(self, X: GraphLike, y: object = None) -> float:
        """Return NDCG@10 on a held-out quarter of each row's edges, predicted from the others.

        If all events of `X` are later than the fitted ones, as in a split by time, return NDCG@10
        on the new edges of the fitted rows, predicted from the training graph.

        Parameters
        ----------
        X : sparse matrix, array, DataFrame or Graph of shape (n_queries, n_columns)
            Edge weights. A row's split depends only on its edges, so all parameter settings are
            evaluated on the same split.
        y : ignored
            Present for consistency with the scikit-learn API.

        Returns
        -------
        float
            The mean NDCG@10, in [0, 1].
        """
        nodes, model = self._convert_rows(X), self._model
        history, fitted_rows = nodes.history, self._find_fitted_rows(nodes)
        latest_time = np.inf if model.trend is None else model.trend.latest_time
        rows = np.flatnonzero(fitted_rows >= 0)
        if len(rows) and len(history.times) and history.times.min() > latest_time:
            return self._score_later_edges(history.take_rows(rows), fitted_rows[rows])

        degrees = self.column_degrees_
        warn_if_unshuffled(
            degrees[history.indices], compute_typical_degree(np.maximum(degrees - 1, 0), degrees)
        )
        entries = history.as_matrix(np.arange(len(history.indices)))
        is_held_out = np.isin(entries.data, hold_out_edges(entries, SCORE_HOLDOUT_FRACTION)[1].data)
        observed, held_out = (
            model.weight_scale.set_confidences(history.select_entries(entry_mask))
            for entry_mask in (~is_held_out, is_held_out)
        )
        columns, _ = self._select_top_columns(nodes._replace(history=observed), SCORE_TOP_K)
        return _compute_ndcg(columns, held_out, "two or more edges that are not low ratings")

    def _score_later_edges(self, history: History, fitted_rows: np.ndarray) -> float:
        """Return NDCG@10 on the new edges in `history`, whose row i is `fitted_rows[i]`."""
        training = self._model.history
        entries = training.find_entries(fitted_rows[history.get_row_indices()], history.indices)
        filters = self._exclude_own_nodes(Filters(), fitted_rows)
        with self._open_query_backend() as backend:
            queries = Queries(self.embedding_, training, fitted_rows)
            columns, _ = self._make_scorer(backend).select_top_columns(
                queries, SCORE_TOP_K, filters
            )
        return _compute_ndcg(columns, history.select_entries(entries < 0), "edges that are new")

    def _make_scorer(self, backend: Backend) -> Scorer:
        """Return a scorer of the fitted columns."""
        return Scorer(backend, self._model.ranker, self.column_embedding_)

    def _embed_queries(self, backend: Backend, nodes: QueryNodes) -> Queries:
        """Fold in each of the rows `nodes` as a query."""
        vectors = embed_rows(backend, self._model, nodes.history, nodes.predictions)
        return Queries.from_all_rows(vectors, nodes.history)

    def _select_top_columns(self, nodes: QueryNodes, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Implement `recommend` for converted rows."""
        check_top_k(n, nodes.history.shape[0], n)
        filters = self._exclude_own_nodes(Filters(), self._find_fitted_rows(nodes))
        with self._open_query_backend() as backend:
            queries = self._embed_queries(backend, nodes)
            return self._make_scorer(backend).select_top_columns(queries, n, filters)


def _compute_ndcg(columns: np.ndarray, held_out: History, requirement: str) -> float:
    """Return the mean NDCG of `columns`. The error for no held-out edge states `requirement`."""
    targets = held_out.get_edge_matrix()
    if not targets.nnz:
        raise ValueError(
            "score expected at least one held-out positive edge in X, got 0. Pass rows with "
            f"{requirement}."
        )
    return ndcg_at_k(columns, targets, SCORE_TOP_K)
