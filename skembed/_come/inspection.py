"""ComE's methods that describe the fitted nodes and communities."""

from collections.abc import Hashable
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from skembed._backend.ranking import make_similarity_table
from skembed._base import GraphEmbedding
from skembed._come.community_statistics import compute_wasserstein_distances, find_top_members
from skembed._come.model import ComEModel
from skembed._community.tracking import CHANGE_NAMES
from skembed._graph.indices import Nodes, get_node_ids
from skembed._graph.node_columns import NodeColumn, NodeTable, align_node_columns
from skembed._utils.messages import ErrorMessage, Option
from skembed._utils.resources import check_memory

if TYPE_CHECKING:
    from pandas import DataFrame


class Community(NamedTuple):
    """A community's size, its most central members, and its Gaussian in the embedding space."""

    label: int
    size: int
    typical_nodes: list
    mean: np.ndarray
    covariance: np.ndarray


class ComEInspection(GraphEmbedding):
    """Base class of ComE with its fitted attributes, and the methods that read only those."""

    _bipartite = False

    _model: ComEModel
    labels_: np.ndarray
    hierarchy_: np.ndarray
    default_level_: int
    n_communities_: int
    weights_: np.ndarray
    means_: np.ndarray
    covariances_: np.ndarray
    degrees_: np.ndarray
    community_links_: sparse.csr_array
    window_: int
    attribute_weight_: float
    attribute_transformer_: TransformerMixin | None
    loss_curve_: list[float]
    n_iter_: int

    @property
    def directed_(self) -> bool:
        """Whether the graph was fitted as directed."""
        if not hasattr(self, "_model"):
            raise AttributeError("directed_ is only available after a fit.")
        return self._model.direction is not None

    @property
    def community_changes_(self) -> "DataFrame":
        """What the last warm start did to each community. See the class's attributes."""
        changes = self._model.changes if hasattr(self, "_model") else None
        if changes is None:
            raise AttributeError("community_changes_ is only available after a warm start.")
        columns = {
            "change": np.array(CHANGE_NAMES, dtype=object)[changes.changes],
            "related_community": changes.related_labels,
            "previous_size": changes.previous_sizes,
            "size": changes.sizes,
        }
        return self._make_frame(columns, changes.labels).rename_axis("community")

    def community_summary(
        self, n_members: int = 5, *, level: int | None = None, by: NodeTable | None = None
    ) -> "DataFrame":
        """Return the size, the quality and the highest-degree members of each community.

        Parameters
        ----------
        n_members : int, default=5
            The maximum number of members to list per community, by descending weighted degree.
        level : int, default=None
            A row of `hierarchy_`. Negative values count from the finest level. If None, the level
            of `labels_`.
        by : DataFrame, Series, dict or array, default=None
            Values per node to summarize. An array must be in node order; the other types are
            matched by id, and may omit nodes. Missing and infinite values are ignored.

        Returns
        -------
        pandas.DataFrame
            One row per label, with the columns `size`, `conductance`, `stability`, `members` and
            `parent`. `stability`, from 0 to 1, is the community's mean F1 score with its best
            match in independent runs of Leiden. `parent` is its label at the next coarser level,
            or -1. If the model uses node attributes, the column `attributes` lists up to three
            features whose mean in the community most exceeds their overall mean.

            Each column of `by` adds a column of the same name, prefixed with ``by_`` if that is
            in use. It has the mean of a numeric or boolean column. For any other column, it lists
            up to three values whose fraction in the community most exceeds their overall fraction.
        """
        check_is_fitted(self)
        check_scalar(n_members, "n_members", Integral, min_val=0)
        model, index = self._model, self._check_level(level)
        parents, stabilities, _ = model.levels[index]
        cut_weights, min_volumes, top_feature_indices = model.level_summaries[index]
        sizes = self._count_members(index)
        columns: dict[Hashable, Any] = {
            "size": sizes,
            "conductance": cut_weights / np.where(min_volumes > 0, min_volumes, np.nan),
            "stability": np.where(
                sizes > 0, np.nan if stabilities is None else stabilities, np.nan
            ),
            "members": self._find_top_member_ids(self.degrees_, n_members, index),
            "parent": np.where((sizes > 0) & (index > 0), parents, -1).astype(np.int64),
        }
        if model.attribute_encoder is not None and top_feature_indices is not None:
            feature_names = model.attribute_encoder.feature_names
            columns["attributes"] = [
                [feature_names[index] for index in indices if index >= 0]
                for indices in top_feature_indices
            ]
        if by is not None:
            labels = self.hierarchy_[index]
            for column in align_node_columns(by, self.row_ids_, len(labels), "by"):
                name = column.name
                while name in columns or name == "community":
                    name = f"by_{name}"
                columns[name] = _summarize_column(column, labels, len(sizes))
        return self._make_frame(columns, None).rename_axis("community")

    def describe_communities(self, n_typical: int = 5) -> list[Community]:
        """Return each community's Gaussian, and the members closest to its mean.

        Parameters
        ----------
        n_typical : int, default=5
            The maximum number of members to list per community.

        Returns
        -------
        list of named tuples
            One per community, with the fields `label`, `size`, `typical_nodes`, `mean` and
            `covariance`. The covariance is a full matrix for every `covariance_type`.
        """
        check_is_fitted(self)
        check_scalar(n_typical, "n_typical", Integral, min_val=0)
        n_communities, n_components = self.means_.shape
        check_memory(
            8.0 * n_communities * n_components**2,
            f"Describing {n_communities:,} communities",
            "Use community_summary.",
        )
        residuals = self.embedding_ - self.means_.astype(np.float32)[self.labels_]
        squared_distances = np.einsum("ij,ij->i", residuals, residuals)
        typical_nodes = self._find_top_member_ids(
            -squared_distances, n_typical, self.default_level_
        )
        sizes = self._count_members(self.default_level_).tolist()
        return [
            Community(
                label=label,
                size=sizes[label],
                typical_nodes=typical_nodes[label],
                mean=self.means_[label],
                covariance=self._get_covariance_matrix(label),
            )
            for label in range(n_communities)
        ]

    def community_distances(self) -> np.ndarray:
        """Return the pairwise 2-Wasserstein distances between the communities' Gaussians.

        Returns
        -------
        ndarray of shape (n_communities, n_communities)
            A symmetric matrix with a zero diagonal.
        """
        check_is_fitted(self)
        check_memory(
            24.0 * self.n_communities_**2,
            f"Comparing {self.n_communities_:,} communities",
            "Use community_links_.",
        )
        return compute_wasserstein_distances(
            self.means_, self.covariances_, self._model.covariance_type
        )

    def similar_nodes(
        self,
        ids: Nodes,
        n: int = 10,
        *,
        allow: Nodes | None = None,
        block: Nodes | None = None,
        exclude_neighbors: bool = False,
    ) -> "DataFrame":
        """Return the nearest neighbors of fitted nodes by cosine similarity.

        In a directed graph, the similarity ignores the flow and role columns of the embedding.

        Parameters
        ----------
        ids : id or list of ids
            The query nodes. If the fitted graph has no ids, their indices.
        n : int, default=10
            The number of neighbors per query node.
        allow : id or list of ids, default=None
            If given, only these nodes are returned. Unknown ids are ignored.
        block : id or list of ids, default=None
            Nodes that are never returned. Unknown ids are ignored.
        exclude_neighbors : bool, default=False
            If True, a query node's neighbors in the fitted graph are not returned for it.

        Returns
        -------
        pandas.DataFrame
            With the columns `id`, `rank`, `similar` and `score`: the cosine similarity, reduced
            for a neighbor whose degree is much lower than the query's, such as a leaf of a hub.
        """
        check_is_fitted(self)
        exclusions = self._get_fitted_edges() if exclude_neighbors else None
        with self._open_query_backend() as backend:
            return make_similarity_table(
                backend,
                self.embedding_,
                None,
                self.row_ids_,
                ids,
                n,
                self._model.count_proximity_columns(self._n_features_out),
                allow=allow,
                block=block,
                exclusions=exclusions,
                hub_degrees=self.degrees_,
            )

    def _get_fitted_edges(self) -> sparse.csr_array:
        """Return the boolean adjacency matrix of the fitted graph."""
        indptr, indices = self._model.neighbor_indptr, self._model.neighbor_indices
        if indptr is None or indices is None:
            raise ValueError(
                "exclude_neighbors=True requires the fitted edges, but this model was saved by a "
                "release that did not store them. Refit it, or pass the neighbors as block."
            )
        indptr = indptr.astype(sparse.get_index_dtype(maxval=len(indices)))
        return sparse.csr_array(
            (np.ones(len(indices), bool), indices, indptr), (len(indptr) - 1,) * 2
        )

    def _check_level(self, level: int | None) -> int:
        """Return the non-negative row of `hierarchy_` that the parameter `level` selects."""
        if level is None:
            return self.default_level_
        n_levels = len(self.hierarchy_)
        check_scalar(level, "level", Integral)
        if not -n_levels <= level < n_levels:
            raise ValueError(
                ErrorMessage(
                    Option("level", level),
                    f" is out of range: expected {-n_levels} to {n_levels - 1}, since the "
                    f"hierarchy has {n_levels} level(s).",
                )
            )
        return int(level) % n_levels

    def _count_members(self, level_index: int) -> np.ndarray:
        """Return the number of fitted nodes in each community."""
        n_communities = self._model.levels[level_index].n_communities
        return np.bincount(self.hierarchy_[level_index] + 1, minlength=n_communities + 1)[1:]

    def _find_top_member_ids(self, scores: np.ndarray, n_top: int, level_index: int) -> list[list]:
        """Return the ids of up to `n_top` members per community, by descending node `scores`."""
        n_communities = self._model.levels[level_index].n_communities
        top_members = find_top_members(scores, self.hierarchy_[level_index], n_communities, n_top)
        return [get_node_ids(indices, self.row_ids_).tolist() for indices in top_members]

    def _get_covariance_matrix(self, label: int) -> np.ndarray:
        """Return the (n_components, n_components) covariance of one community."""
        if self._model.covariance_type == "tied":
            return self.covariances_
        if self._model.covariance_type == "full":
            return self.covariances_[label]
        return self.covariances_[label] * np.eye(self._n_features_out)


def _summarize_column(
    column: NodeColumn, labels: np.ndarray, n_communities: int
) -> np.ndarray | list[list]:
    """Return each community's mean of `column`, or its most over-represented categories."""
    if column.categories is None:
        return column.compute_means(labels, n_communities)
    categories = column.categories.tolist()
    return [
        [categories[code] for code, _ in top_categories]
        for top_categories in column.find_top_categories(labels, n_communities)
    ]
