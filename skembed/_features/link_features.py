"""Transformer from pairs of node ids to features for link prediction."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from skembed._bine.model import COLUMNS, ROWS
from skembed._come import ComE
from skembed._come.direction import ColumnBlocks, split_columns
from skembed._features.base import (
    BaseGraphFeatures,
    EmbeddingEstimator,
    GraphSource,
    make_endpoint_feature_names,
)
from skembed._features.cache import MemoryLike
from skembed._features.cross_fitting import (
    assign_folds,
    find_stored_pairs,
    remove_fold,
)
from skembed._features.topology import DirectedTopology, GraphTopology
from skembed._graph.frames import Frame
from skembed._graph.graph import Graph
from skembed._utils.sklearn import StrOptions

BINARY_OPERATORS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "hadamard": np.multiply,
    "average": lambda u, v: (u + v) / 2,
    "l1": lambda u, v: np.abs(u - v),
    "l2": lambda u, v: np.square(u - v),
    "concatenate": lambda u, v: np.hstack([u, v]),
}
PAIRS_PER_BATCH = 1000  # Small enough that a batch's vectors stay in the CPU cache.
# A batch with this many edges, and this fraction of them, is a set of labeled examples.
MIN_EXAMPLE_EDGES = 100
MIN_EXAMPLE_EDGE_FRACTION = 0.2


class LinkFeatures(BaseGraphFeatures):
    """Transform two columns of node ids into features of the node pairs.

    With BiNE, the first column holds row ids of the graph and the second holds column ids. With a
    directed ComE, the first column holds the sources and the second the targets.

    An embedding scores its training edges higher than unseen edges. By default, a pair that is an
    edge of `graph` therefore gets the features that it would have without that edge.

    Parameters
    ----------
    estimator, graph
        As in `NodeFeatures`.
    combine : {"scores", "hadamard", "average", "l1", "l2", "concatenate"}, default="scores"
        How to combine the embedding vectors u and v of a pair. "scores" returns their dot product
        and cosine similarity. Unless `graph` is None, it appends log(1 + x) of both degrees and,
        with ComE, of the Adamic-Adar index, and an indicator that an endpoint is isolated. These
        features are invariant to rotations of the embedding, so a classifier remains valid after
        a refit on a larger graph. The other options return the elementwise u * v, (u + v) / 2,
        abs(u − v) and (u − v)², and the concatenation of u and v.

        With a directed ComE, "scores" distinguishes (u, v) from (v, u). It has a flow score, which
        is positive if edges tend to point from u to v, the out-degree and the in-degree of both
        nodes, the Adamic-Adar index of the two-step paths in each direction, and an indicator of
        the edge from v to u. Of the other options, only "concatenate" keeps the direction.
    known_edges : {"hold_out", "keep"}, default="hold_out"
        For a pair that is an edge or a dislike of `graph`. "hold_out" cross-fits: all pairs are
        split into five folds, and such a pair's vectors come from a fit without the edges of its
        fold. If X in `fit` contains an edge, so do the vectors of every other pair, so that the
        choice of the fit does not reveal the edges. This requires ``combine="scores"`` and an
        estimator that is not frozen; otherwise such a pair raises ValueError. "keep" uses
        `estimator_` for every pair, which suits a target other than the existence of the edge.
    handle_unknown, memory
        As in `NodeFeatures`. Both classes share one cache.

    Attributes
    ----------
    estimator_ : ComE or BiNE
        The fitted estimator.
    n_features_in_ : int
        Always 2.
    feature_names_in_ : ndarray of shape (2,)
        The column names. Defined only if X in `fit` was a DataFrame.

    Examples
    --------
    >>> from skembed import BiNE, Graph, LinkFeatures
    >>> graph = Graph.from_edges([("u1", "tea"), ("u2", "tea"), ("u2", "jam")], bipartite=True)
    >>> LinkFeatures(BiNE(8, random_state=0), graph).fit_transform([("u1", "jam")]).shape
    (1, 5)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseGraphFeatures._parameter_constraints,
        "combine": [StrOptions({"scores", *BINARY_OPERATORS})],
        "known_edges": [StrOptions({"hold_out", "keep"})],
    }

    def __init__(
        self,
        estimator: EmbeddingEstimator | FrozenEstimator,
        graph: GraphSource,
        *,
        combine: str = "scores",
        known_edges: str = "hold_out",
        handle_unknown: str = "error",
        memory: MemoryLike = True,
    ) -> None:
        self.estimator = estimator
        self.graph = graph
        self.combine = combine
        self.known_edges = known_edges
        self.handle_unknown = handle_unknown
        self.memory = memory

    def fit(self, X: Frame | Iterable | None = None, y: object = None) -> Self:
        """Embed the graph, or load its embedding from the cache.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, 2), optional
            Pairs of node ids. If one is an edge of `graph`, the transformer cross-fits.
        y : ignored
            Present for API consistency.

        Returns
        -------
        self
            The fitted transformer.
        """
        self._validate_params()
        graph = self._fit_tables(X, [ROWS, COLUMNS], n_id_columns=2)
        self._fitted_combine = self.combine
        self._topology: GraphTopology | DirectedTopology | None = None
        self._prepare_cross_fitting(graph)
        self._cross_fits_all_pairs = False
        if X is not None:
            sources, targets = self._look_up_ids(self._check_id_columns(X))
            is_known = find_stored_pairs(self._known_pairs, sources, targets)
            self._cross_fits_all_pairs = bool(is_known.any())
            self._find_folds(sources, targets)

        embedding_names = self.estimator_.get_feature_names_out()
        if self.combine == "scores":
            if graph is not None and self._get_column_blocks() is not None:
                self._topology = DirectedTopology.from_matrix(graph.matrix)
            elif graph is not None:
                self._topology = GraphTopology.from_matrix(graph.matrix, self.estimator_._bipartite)
            no_pairs = np.empty(0, dtype=np.int64)
            self._feature_names_out = list(self._compute_scores(no_pairs, no_pairs, no_pairs))
        elif self.combine == "concatenate":
            self._feature_names_out = make_endpoint_feature_names(embedding_names)
        else:
            self._feature_names_out = [f"{self.combine}_{name}" for name in embedding_names]
        return self

    def transform(self, X: Frame | Iterable) -> np.ndarray:
        """Return the features of node pairs.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, 2)
            Pairs of node ids.

        Returns
        -------
        ndarray of float32, shape (n_samples, n_features_out)
            The features of each pair.
        """
        sources, targets = self._find_table_indices(X)
        folds = self._find_folds(sources, targets)
        if self._fitted_combine == "scores":
            scores = self._compute_scores(sources, targets, folds)
            return np.column_stack(list(scores.values())).astype(np.float32)
        return BINARY_OPERATORS[self._fitted_combine](*self._take_table_rows([sources, targets]))

    def _prepare_cross_fitting(self, graph: Graph | None) -> None:
        """Store the pairs that must be held out, and the graph that their folds are cut from."""
        self._known_pairs: sparse.csr_array | None = None
        self._training_graph: Graph | None = None
        self._vectors_by_fold: dict[int, list[np.ndarray]] = {}
        estimator = self.estimator_
        self._flow_couplings = {-1: _compute_flow_coupling(estimator)}  # By fold.
        if self.known_edges == "keep":
            return
        if graph is None:
            # A model stores only a sample of its edges, which detects a leaking training set.
            if hasattr(estimator, "edge_sample_"):
                rows, columns = estimator.edge_sample_
                shape = len(estimator.embedding_), estimator.n_features_in_
                self._known_pairs = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)
        elif estimator._bipartite or not graph.bipartite:
            graph = copy.copy(graph)
            graph.matrix = graph.matrix.copy()  # The caller may modify it before a fold is fitted.
            has_dislikes = graph.dislikes is not None
            self._known_pairs = graph.matrix - graph.dislikes if has_dislikes else graph.matrix
            # Per-dimension features of different fits are not comparable, and a rotation that
            # aligns the fits carries the held-out edges from one into another.
            if self.combine == "scores" and not self._is_frozen():
                self._training_graph = graph

    def _find_folds(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the fold of each pair that is held out, or else -1. Missing folds are fitted."""
        folds = np.full(len(sources), -1)
        is_held_out = find_stored_pairs(self._known_pairs, sources, targets)
        graph = self._training_graph
        if graph is None:
            if not is_held_out.any():
                return folds
            first_pair = np.flatnonzero(is_held_out)[:1]
            (source,) = self._tables[ROWS].ids[sources[first_pair]].tolist()
            (target,) = self._tables[COLUMNS].ids[targets[first_pair]].tolist()
            raise ValueError(
                f"The pair {(source, target)!r} is an edge of the embedded graph, so its features "
                'would reveal it. Only combine="scores" with an estimator that is not frozen can '
                "hold it out. Otherwise, embed the first graph from model_selection.split_edges, "
                "and take the pairs from the second with model_selection.link_examples. If the "
                'target is not the existence of the edge, set known_edges="keep".'
            )
        if self._cross_fits_all_pairs:
            is_held_out = (sources >= 0) & (targets >= 0)
        else:
            _check_not_examples(int(is_held_out.sum()), len(sources))
        folds[is_held_out] = assign_folds(sources[is_held_out], targets[is_held_out], graph.shape)
        for fold in np.unique(folds[is_held_out]).tolist():
            if fold not in self._vectors_by_fold:
                self._vectors_by_fold[fold] = self._embed_without_fold(graph, fold)
        return folds

    def _embed_without_fold(self, graph: Graph, fold: int) -> list[np.ndarray]:
        """Return the source and target vectors of a cold start on `graph` without `fold`."""
        graph = remove_fold(graph, fold)
        if graph.matrix.nnz == 0:
            return [table.take_rows(np.full(len(table.ids), -1)) for table in self._tables]
        estimator = clone(self.estimator_)
        self._fit_with_cache(estimator, graph, graph)
        self._flow_couplings[fold] = _compute_flow_coupling(estimator)
        return [estimator.embedding_, getattr(estimator, "column_embedding_", estimator.embedding_)]

    def _get_column_blocks(self) -> ColumnBlocks | None:
        """Return the blocks of the embedding of a directed ComE, or else None."""
        if isinstance(self.estimator_, ComE) and self.estimator_.directed_:
            return split_columns(self.estimator_.embedding_.shape[1])
        return None

    def _take_vectors(
        self, sources: np.ndarray, targets: np.ndarray, folds: np.ndarray
    ) -> list[np.ndarray]:
        """Return the (n_pairs, n_components) vectors of the sources and of the targets."""
        u, v = self._take_table_rows([sources, targets])
        for fold in np.unique(folds[folds >= 0]).tolist():
            is_in_fold = folds == fold
            source_vectors, target_vectors = self._vectors_by_fold[fold]
            u[is_in_fold] = source_vectors[sources[is_in_fold]]
            v[is_in_fold] = target_vectors[targets[is_in_fold]]
        return [u, v]

    def _compute_scores(
        self, sources: np.ndarray, targets: np.ndarray, folds: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return the features of ``combine="scores"`` by name, each of shape (n_pairs,).

        `sources` and `targets` are table indices of shape (n_pairs,), with -1 for an unknown id.
        `folds` is the result of `_find_folds`.
        """
        n_pairs = len(sources)
        dot_products = np.empty(n_pairs, dtype=np.float32)
        source_squared_norms = np.empty(n_pairs, dtype=np.float32)
        target_squared_norms = np.empty(n_pairs, dtype=np.float32)
        blocks, flow_scores = self._get_column_blocks(), np.zeros(n_pairs, dtype=np.float32)
        for start in range(0, n_pairs, PAIRS_PER_BATCH):
            batch = slice(start, start + PAIRS_PER_BATCH)
            u, v = self._take_vectors(sources[batch], targets[batch], folds[batch])
            if blocks is not None:
                for fold, coupling in list(self._flow_couplings.items()):
                    products = np.einsum(
                        "ij,jk,ik->i", u[:, blocks.flow], coupling, v[:, blocks.flow]
                    )
                    np.copyto(flow_scores[batch], products, where=folds[batch] == fold)
                u, v = u[:, blocks.proximity], v[:, blocks.proximity]
            dot_products[batch] = np.einsum("ij,ij->i", u, v)
            source_squared_norms[batch] = np.einsum("ij,ij->i", u, u)
            target_squared_norms[batch] = np.einsum("ij,ij->i", v, v)

        norm_products = np.sqrt(source_squared_norms * target_squared_norms).clip(min=1e-30)
        scores = {"product": dot_products, "cosine": dot_products / norm_products}
        if blocks is not None:
            scores["flow"] = flow_scores
        matrix = None if self._training_graph is None else self._training_graph.matrix
        if isinstance(self._topology, DirectedTopology):
            is_held_out = (folds >= 0) & find_stored_pairs(matrix, sources, targets)
            scores.update(self._topology.compute_pair_features(sources, targets, is_held_out))
        elif self._topology is not None:
            is_held_out = np.tile(folds >= 0, (2, 1))
            if is_held_out.any():  # Only the entries that exist count toward a degree.
                is_held_out &= find_stored_pairs(matrix, sources, targets)
                if not self._topology.bipartite:
                    is_held_out[1] &= find_stored_pairs(matrix, targets, sources)
            scores.update(self._topology.compute_pair_features(sources, targets, is_held_out))
        return scores


def _compute_flow_coupling(estimator: EmbeddingEstimator) -> np.ndarray:
    """Return the mean of f gᵀ − g fᵀ over a sample of the fitted edges, or an empty matrix.

    f and g are the flow columns of a source and a target, which only a directed ComE has. The
    bilinear form of this matrix is invariant to a rotation of those columns.
    """
    if not (isinstance(estimator, ComE) and estimator.directed_):
        return np.empty((0, 0), np.float32)
    flow_columns = split_columns(estimator.embedding_.shape[1]).flow
    sources, targets = estimator.embedding_[estimator.edge_sample_, flow_columns]
    products = sources.T @ targets / len(sources)
    return products - products.T


def _check_not_examples(n_edges: int, n_pairs: int) -> None:
    """Raise ValueError if a batch mixes edges and non-edges like the training set of a classifier.

    Unless all pairs are cross-fitted, the classifier would learn which fit each vector is from.
    """
    if max(MIN_EXAMPLE_EDGES, MIN_EXAMPLE_EDGE_FRACTION * n_pairs) <= n_edges < n_pairs:
        raise ValueError(
            f"{n_edges:,} of the {n_pairs:,} pairs are edges of graph, but X in fit had none, so "
            "their features would reveal them. Pass these pairs to fit or fit_transform, which "
            "then cross-fits. If the target is not the existence of the edge, set "
            'known_edges="keep".'
        )
