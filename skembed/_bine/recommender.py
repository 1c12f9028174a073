"""The query methods of a fitted BiNE, by id."""

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from skembed._backend.ranking import check_top_k, make_ranking_table, make_similarity_table
from skembed._bine.attributes import ATTRIBUTE_PSEUDODEGREE
from skembed._bine.explanation import select_top_contributions
from skembed._bine.model import COLUMNS, ROWS, get_latent_factors
from skembed._bine.predictor import LinkPredictor
from skembed._bine.query_input import QueryNodes, find_known_indices
from skembed._bine.ranking import Queries
from skembed._graph.graph import GraphLike
from skembed._graph.ids import as_ids
from skembed._graph.indices import Nodes, as_query_ids, find_node_indices, get_node_ids

if TYPE_CHECKING:
    from pandas import DataFrame


class Recommender(LinkPredictor):
    """The query methods of `BiNE` that take and return ids."""

    def score_links(self, row_ids: Nodes, column_ids: Nodes) -> np.ndarray:
        """Compute the link scores of pairs of fitted rows and columns, given by id.

        Parameters
        ----------
        row_ids, column_ids : array-like of shape (n_pairs,)
            The row id and the column id of each pair.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The scores, as in `predict`.
        """
        return self.predict_links(
            self._find_indices(row_ids, ROWS), self._find_indices(column_ids, COLUMNS)
        )

    def recommendations(
        self,
        X: GraphLike | Iterable[Hashable] | None = None,
        n: int = 10,
        *,
        rows: Nodes | None = None,
        allow: Nodes | None = None,
        block: "Nodes | DataFrame | None" = None,
        keep_known: bool = False,
        handle_unknown: str = "error",
    ) -> "DataFrame":
        """Return the ids of each row's top columns.

        Parameters
        ----------
        X : sparse matrix, array, DataFrame, Graph, list, dict or None, default=None
            Rows of edges to the fitted columns, or None for the fitted rows. A list of column ids,
            or a dict from column id to weight, is one new row with the id 0. Its order is taken
            as the order in time.
        n : int, default=10
            The maximum number of columns per row.
        rows : list of ids, default=None
            Return results for these rows only.
        allow : list of ids, default=None
            Rank these columns only. Unknown ids are ignored, here and in `block`.
        block : list of ids or DataFrame, default=None
            Exclude these columns. A DataFrame with the columns id and column, such as an earlier
            result, excludes each column for that row only.
        keep_known : bool, default=False
            Also rank the columns that a row is linked to: in `X`, and in the training graph if the
            row's id was fitted. Dislikes are always excluded.
        handle_unknown : {"error", "popular"}, default="error"
            For an unknown id in `rows`, raise a ValueError, or return the most popular columns.

        Returns
        -------
        DataFrame
            With the columns id, rank, column and score.
        """
        check_is_fitted(self)
        if handle_unknown not in ("error", "popular"):
            raise ValueError(
                f"handle_unknown must be 'error' or 'popular', got {handle_unknown!r}."
            )
        model = self._model
        nodes = self._get_query_rows(X)
        n_rows = nodes.history.shape[0]
        if rows is None:
            indices = np.arange(n_rows)
        elif handle_unknown == "error":
            indices = find_node_indices(rows, nodes.ids, n_rows, "row")
        else:
            rows = as_query_ids(rows, nodes.ids)
            indices = find_known_indices(rows, nodes.ids, n_rows, "row")
        query_ids, has_unknown = get_node_ids(indices, nodes.ids), (indices < 0).any()
        if has_unknown:
            query_ids = as_ids(np.where(indices < 0, np.asarray(rows), query_ids))
        n = check_top_k(n, len(indices), self.n_features_in_)

        filters = self._make_filters(COLUMNS, query_ids, allow, block, keep_known)
        fitted_rows = indices
        if X is not None:
            fitted_rows = self._find_fitted_rows(nodes)
            filters = self._exclude_fitted_pairs(filters, np.append(fitted_rows, -1)[indices])
            if nodes.ids is None and nodes.history.shape == model.history.shape:
                fitted_rows = np.arange(n_rows)  # The whole adjacency matrix.
            fitted_rows = np.append(fitted_rows, -1)[indices]
        filters = self._exclude_own_nodes(filters, fitted_rows)

        with self._open_query_backend() as backend:
            if X is not None:
                queries = self._embed_queries(backend, nodes.take_nodes(indices))
            elif has_unknown:
                vectors = self.embedding_[indices]
                empty_row = nodes.take_nodes(np.array([-1]))
                vectors[indices < 0] = self._embed_queries(backend, empty_row).vectors
                queries = Queries.from_all_rows(vectors, model.history.take_rows(indices))
            else:
                queries = Queries(self.embedding_, model.history, indices)
            columns, scores = self._make_scorer(backend).select_top_columns(queries, n, filters)
        return make_ranking_table(query_ids, columns, scores, self.column_ids_, "column")

    def recommend_rows(
        self,
        columns: Nodes,
        n: int = 10,
        *,
        allow: Nodes | None = None,
        block: "Nodes | DataFrame | None" = None,
        keep_known: bool = False,
    ) -> "DataFrame":
        """Return the ids of the fitted rows that have the highest link scores with each column.

        Parameters
        ----------
        columns : id or list of ids
            Fitted columns.
        n : int, default=10
            The maximum number of rows per column.
        allow : list of ids, default=None
            Rank these rows only. Unknown ids are ignored, here and in `block`.
        block : list of ids or DataFrame, default=None
            Exclude these rows. A DataFrame with the columns id and row excludes single pairs.
        keep_known : bool, default=False
            Also rank the rows that a column is linked to. Dislikes are always excluded.

        Returns
        -------
        DataFrame
            With the columns id, rank, row and score. The id is that of the column.
        """
        indices = self._find_indices(columns, COLUMNS)
        query_ids = get_node_ids(indices, self.column_ids_)
        n = check_top_k(n, len(indices), len(self.embedding_))
        filters = self._make_filters(ROWS, query_ids, allow, block, keep_known)
        filters = self._exclude_own_nodes(filters, indices)
        with self._open_query_backend() as backend:
            rows, scores = self._make_scorer(backend).select_top_rows(
                self.embedding_, self._model.history, indices, n, filters
            )
        return make_ranking_table(query_ids, rows, scores, self.row_ids_, "row")

    def explanations(
        self, X: GraphLike | Iterable[Hashable] | None = None, n: int = 3, *, of: Any = None
    ) -> "DataFrame":
        """Return, for each recommendation, the row's edges that contribute most to its score.

        Parameters
        ----------
        X : sparse matrix, array, DataFrame, Graph, list, dict or None, default=None
            The same value as was passed to `recommendations`.
        n : int, default=3
            The maximum number of edges per recommendation.
        of : DataFrame, default=None
            The pairs to explain, in the columns id and column. If None, ``recommendations(X)``.

        Returns
        -------
        DataFrame
            With the columns id, column, rank, because and score. The score is the increase over
            the column's popularity term that a single edge to `because` gives, multiplied by that
            edge's confidence weight.
        """
        check_scalar(n, "n", Integral, min_val=1)
        pairs = self.recommendations(X) if of is None else of
        pair_row_ids = as_ids(pairs["id"])
        pair_columns = self._find_indices(pairs["column"], COLUMNS)
        history, ids, _ = self._get_query_rows(X)
        pair_rows = find_node_indices(pair_row_ids, ids, history.shape[0], "row")
        edges = history.take_rows(pair_rows).get_edge_matrix()
        with self._open_query_backend() as backend:
            sources, scores = select_top_contributions(
                self._make_scorer(backend), self._model, edges, pair_columns, n
            )
        table = make_ranking_table(
            np.arange(len(pair_columns)), sources, scores, self.column_ids_, "because"
        )
        pair_indices = table["id"].to_numpy()
        table.insert(1, "column", get_node_ids(pair_columns[pair_indices], self.column_ids_))
        return table.assign(id=pair_row_ids[pair_indices])

    def similar_rows(
        self, rows: Nodes, n: int = 10, *, allow: Nodes | None = None, block: Nodes | None = None
    ) -> "DataFrame":
        """Return the nearest neighbors of fitted rows among the fitted rows.

        Parameters
        ----------
        rows : id or list of ids
            The query rows.
        n : int, default=10
            The number of neighbors per query.
        allow, block : list of ids, default=None
            Rank only these neighbors, or exclude those. Unknown ids are ignored.

        Returns
        -------
        DataFrame
            In the same format as from `similar_columns`.
        """
        return self._find_similar_nodes(rows, n, ROWS, allow, block)

    def similar_columns(
        self, columns: Nodes, n: int = 10, *, allow: Nodes | None = None, block: Nodes | None = None
    ) -> "DataFrame":
        """Return the nearest neighbors of fitted columns among the fitted columns.

        Parameters
        ----------
        columns : id or list of ids
            The query columns.
        n : int, default=10
            The number of neighbors per query.
        allow, block : list of ids, default=None
            Rank only these neighbors, or exclude those. Unknown ids are ignored.

        Returns
        -------
        DataFrame
            With the columns id, rank, similar and score. The score is the cosine similarity without
            the popularity dimension, shrunk toward zero for low-degree neighbors.
        """
        return self._find_similar_nodes(columns, n, COLUMNS, allow, block)

    def column_vectors(self) -> "DataFrame":
        """Return the vectors of the fitted columns, indexed by id.

        Returns
        -------
        DataFrame of shape (n_columns, n_components)
            A copy of `column_embedding_`.
        """
        check_is_fitted(self)
        return self._make_frame(
            self.column_embedding_, self.column_ids_, self.get_feature_names_out()
        )

    def _get_query_rows(self, X: Any) -> QueryNodes:
        """Return the rows of `X`, or the fitted rows if it is None."""
        if X is None:
            return QueryNodes(self._model.history, self.row_ids_)
        return self._convert_rows_or_columns(X)

    def _find_similar_nodes(
        self, nodes: Nodes, n: int, side: int, allow: Nodes | None, block: Nodes | None
    ) -> "DataFrame":
        """Return the `n` nearest neighbors of each of `nodes`, which are ids of `side`."""
        ids, _ = self._get_side(side)
        model = self._model
        if side == ROWS:
            vectors, degrees = self.embedding_, np.diff(model.history.indptr)
        else:
            vectors, degrees = self.column_embedding_, self.column_degrees_
        if model.attribute_regressions[side] is not None:
            degrees = degrees + ATTRIBUTE_PSEUDODEGREE
        n_factors = get_latent_factors(vectors, model.has_times).shape[1]
        with self._open_query_backend() as backend:
            return make_similarity_table(
                backend, vectors, degrees, ids, nodes, n, n_factors, allow=allow, block=block
            )
