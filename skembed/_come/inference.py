"""ComE's methods that embed, assign and score rows of edges to the fitted nodes."""

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.special import entr
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from skembed._come.community_statistics import (
    distribute_residual_probability,
    find_top_columns,
    make_indicator_matrix,
)
from skembed._come.query_input import ComEQueryInput, Query
from skembed._come.scoring import score_communities, score_flow_groups
from skembed._community.hierarchy import Posterior, take_probabilities
from skembed._graph.graph import GraphLike
from skembed._utils.folds import warn_if_unshuffled
from skembed._utils.resources import check_memory

if TYPE_CHECKING:
    from pandas import DataFrame


class ComEInference(ComEQueryInput):
    """Base class of ComE with the methods that take rows of edges to the fitted nodes."""

    def transform(self, X: GraphLike) -> Any:
        """Embed rows of edges to the fitted nodes.

        Parameters
        ----------
        X : matrix, DataFrame, Graph or network
            The rows to embed. If the model uses node attributes, a Graph that has them. A directed
            model also reads the rows' in-edges from a Graph or a network, from rows selected from a
            directed Graph, and from the whole adjacency matrix of the fitted nodes. Other matrices
            hold only out-edges, from which the features of the in-edges are estimated.

        Returns
        -------
        ndarray of shape (n_rows, n_components)
            The embedding. A row with neither edges nor attributes is embedded as zeros.
        """
        query = self._make_query(X)
        return self._as_output(self._compute_embedding(query), query.row_ids)

    def vectors(self, X: GraphLike | None = None, *, hops: int = 1) -> "DataFrame":
        """Return the embedding as a DataFrame indexed by id.

        Parameters
        ----------
        X : matrix, DataFrame, Graph or network, default=None
            The rows to embed. If None, the fitted nodes.
        hops : int, default=1
            The maximum length of a path from a node without fitted neighbors to a fitted node,
            through the other out-of-sample nodes of a Graph. Above 1, the result of such a node
            depends on the other rows of `X`.

        Returns
        -------
        pandas.DataFrame of shape (n_rows, n_components)
            One embedding vector per row.
        """
        if X is None:
            return super().vectors()
        query = self._make_query(X, hops)
        embedding = self._compute_embedding(query)
        return self._make_frame(embedding, query.row_ids, self.get_feature_names_out())

    def predict(self, X: GraphLike) -> np.ndarray:
        """Predict the most probable community of each row.

        Parameters
        ----------
        X : matrix, DataFrame, Graph or network
            Rows of edges to the fitted nodes.

        Returns
        -------
        ndarray of shape (n_rows,)
            The labels. A row without a neighbor in any community is labeled -1, unless its
            attributes determine a community.
        """
        return self._predict_labels(self._make_query(X))

    def predict_proba(
        self, X: GraphLike, *, level: int | None = None, sparse_output: bool = False, hops: int = 1
    ) -> np.ndarray | sparse.csr_array:
        """Predict the probability of each community for each row.

        Parameters
        ----------
        X : matrix, DataFrame, Graph or network
            Rows of edges to the fitted nodes.
        level : int, default=None
            A row of `hierarchy_`. Negative values count from the finest level. If None, the level
            of `labels_`.
        sparse_output : bool, default=False
            If True, return only the probabilities of each row's candidate communities, in
            O(n_edges) memory. One minus a row's sum is the probability of all other communities.
        hops : int, default=1
            See `vectors`.

        Returns
        -------
        ndarray or csr_array of shape (n_rows, n_communities)
            The probabilities. In the dense output, a row labeled -1 gets each community's fraction
            of the fitted nodes, which is clipped to 0.5 if the row has edges.
        """
        query = self._make_query(X, hops)
        level_index = self._check_level(level)
        if sparse_output:
            return self._compute_posterior(query, level_index).candidate_probabilities

        self._check_dense_output_memory(query.batch.n_rows, np.float64, level_index)
        posterior = self._compute_posterior(query, level_index)
        candidates = posterior.candidate_probabilities
        if level_index == self.default_level_:
            weights = self.weights_
            probabilities = posterior.residual_scales[:, None] * self._model.communities.weights
            probabilities += posterior.residual_offsets[:, None]
            probabilities[candidates.tocoo().coords] = candidates.data
        else:
            sizes = self._count_members(level_index)
            weights = sizes / sizes.sum()
            probabilities = distribute_residual_probability(candidates, posterior.labels, weights)
        is_unassigned = posterior.labels < 0
        has_edges = np.diff(query.matrix.indptr) > 0
        probabilities[is_unassigned] = weights
        probabilities[is_unassigned & has_edges] = np.minimum(weights, 0.5)
        return probabilities

    def predict_membership(
        self, X: GraphLike, *, sparse_output: bool = False
    ) -> np.ndarray | sparse.csr_array:
        """Return the fraction of each row's edge weight that goes to each community.

        A row with edges into several communities is a member of each. `predict_proba` instead
        measures the uncertainty about a row's single best community.

        Parameters
        ----------
        X : matrix, DataFrame, Graph or network
            Rows of edges to the fitted nodes.
        sparse_output : bool, default=False
            If True, return a sparse array.

        Returns
        -------
        ndarray or csr_array of shape (n_rows, n_communities)
            The fractions. A row sums to 1, or to 0 if it has no neighbor in any community.
        """
        fractions = self._compute_memberships(self._make_query(X))
        if sparse_output:
            return fractions
        self._check_dense_output_memory(fractions.shape[0], np.float64)
        return fractions.toarray()

    def predict_overlapping(
        self, X: GraphLike, threshold: float = 0.2, *, sparse_output: bool = False
    ) -> np.ndarray | sparse.csr_array:
        """Predict overlapping communities by thresholding `predict_membership`.

        A row belongs to the community of `predict`, and to every other community that gets at
        least the fraction `threshold` of its edge weight.

        Parameters
        ----------
        X : matrix, DataFrame, Graph or network
            Rows of edges to the fitted nodes.
        threshold : float, default=0.2
            The minimum membership of an additional community.
        sparse_output : bool, default=False
            If True, return a sparse array.

        Returns
        -------
        ndarray or csr_array of shape (n_rows, n_communities), dtype=bool
            The membership indicator matrix.
        """
        check_scalar(threshold, "threshold", Real, min_val=0, max_val=1)
        query = self._make_query(X)
        fractions = self._compute_memberships(query)
        fractions.data[fractions.data < threshold] = 0
        is_label = make_indicator_matrix(self._predict_labels(query), self.n_communities_).T
        indicator = sparse.csr_array((fractions + is_label) > 0).sorted_indices()
        if sparse_output:
            return indicator
        self._check_dense_output_memory(indicator.shape[0], np.bool_)
        return indicator.toarray()

    def score(self, X: GraphLike, y: object = None) -> float:
        """Score how well the communities predict held-out edges. Higher is better.

        Each row's edges are split in two halves. The row is assigned from one half and scored on
        the other, and vice versa. The split depends only on the row, so all candidates in a
        parameter search are scored on the same edges.

        Parameters
        ----------
        X : matrix, DataFrame, Graph or network
            Out-of-sample rows of edges to the fitted nodes.
        y : ignored
            Not used, present for API consistency by convention.

        Returns
        -------
        float
            The information per held-out edge, divided by a power of the entropy of the
            communities.
        """
        query = self._make_query(X)
        model = self._model
        if query.edges is None or query.edges.incoming is not None:
            warn_if_unshuffled(np.diff(query.matrix.indptr), model.typical_degree)
        with self._open_query_backend() as backend:
            if model.flow_blocks is None:
                information = score_communities(
                    backend, model, self.labels_, query.matrix, query.batch.attributes
                )
            else:
                information = score_flow_groups(backend, model, query.edges)
        # The sparser a graph, the more information any fine partition has by chance.
        exponent = min(0.1 + 3 * model.nodes_per_edge, 0.75)
        entropy = max(entr(model.volumes).sum(), 1e-3)
        return float(information / entropy**exponent)

    def communities(
        self, X: GraphLike | None = None, level: int | None = None, *, hops: int = 1
    ) -> "DataFrame":
        """Return each node's community as a DataFrame indexed by id.

        Parameters
        ----------
        X : matrix, DataFrame, Graph or network, default=None
            The rows to assign, such as the fitted graph. If None, the fitted nodes.
        level : int, default=None
            A row of `hierarchy_`. Negative values count from the finest level. If None, the level
            of `labels_`.
        hops : int, default=1
            See `vectors`.

        Returns
        -------
        pandas.DataFrame
            With the column `community`. If `X` is given, also with `probability`,
            `second_community` and `second_probability`. A missing community is -1, and its
            probability is NaN.
        """
        check_is_fitted(self)
        level_index = self._check_level(level)
        if X is None:
            return self._make_frame({"community": self.hierarchy_[level_index]}, self.row_ids_)
        query = self._make_query(X, hops)
        labels, candidates, _, _ = self._compute_posterior(query, level_index)
        top_labels = find_top_columns(candidates, 2)
        first, second = top_labels[:, 0], top_labels[:, 1]
        second_labels = np.where(first == labels, second, first)
        columns = {
            "community": labels,
            "probability": take_probabilities(candidates, labels),
            "second_community": second_labels,
            "second_probability": take_probabilities(candidates, second_labels),
        }
        return self._make_frame(columns, query.row_ids)

    def _compute_embedding(self, query: Query) -> np.ndarray:
        model, n_components = self._model, self._n_features_out
        with self._open_query_backend() as backend:
            n_columns = model.count_proximity_columns(n_components)
            embedding = model.readout.compute_embedding(backend, query.batch, n_columns)
            if model.direction is not None:
                rows = model.make_directed_rows(backend, query.edges)
                embedding = np.hstack([embedding, model.direction.compute_columns(backend, rows)])
        embedding[query.anchor_rows] = self.embedding_[query.anchor_nodes]
        return embedding

    def _predict_labels(self, query: Query) -> np.ndarray:
        model = self._model
        with self._open_query_backend() as backend:
            if model.flow_blocks is None:
                labels = model.predict_labels(backend, query.batch)
            else:
                rows = model.make_directed_rows(backend, query.edges)
                labels = model.flow_blocks.predict_labels(backend, rows)
        labels[query.anchor_rows] = self.labels_[query.anchor_nodes]
        return labels

    def _compute_posterior(self, query: Query, level_index: int) -> Posterior:
        model = self._model
        with self._open_query_backend() as backend:
            if model.flow_blocks is None:
                posterior = model.compute_posterior(backend, query.batch, level_index)
            else:
                rows = model.make_directed_rows(backend, query.edges)
                posterior = model.flow_blocks.compute_posterior(backend, rows)
        posterior.labels[query.anchor_rows] = self.hierarchy_[level_index, query.anchor_nodes]
        posterior.candidate_probabilities.sort_indices()
        return posterior

    def _compute_memberships(self, query: Query) -> sparse.csr_array:
        """Return the fraction of each row's weight to assigned nodes that each community gets."""
        indicator = make_indicator_matrix(self.labels_, self.n_communities_).T
        weights = sparse.csr_array(query.matrix.astype(np.float64) @ indicator).sorted_indices()
        weights.data /= weights.sum(axis=1).repeat(np.diff(weights.indptr))
        return weights

    def _check_dense_output_memory(
        self, n_rows: int, dtype: type, level: int | None = None
    ) -> None:
        n_communities = self._model.levels[self._check_level(level)].n_communities
        check_memory(
            np.dtype(dtype).itemsize * n_rows * n_communities,
            f"A dense output of {n_rows:,} rows and {n_communities:,} communities",
            "Pass sparse_output=True.",
        )
