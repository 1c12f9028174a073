"""The ComE estimator: parameters, input validation and fitted attributes."""

import warnings
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.pipeline import Pipeline

from skembed._backend import Backend
from skembed._base import AUTO, POSITIVE_INTEGER, GraphEmbedding
from skembed._come.community_statistics import estimate_gaussian_parameters
from skembed._come.directed_input import compute_total_degrees, warn_if_symmetrized
from skembed._come.directed_trainer import BYTES_PER_DIRECTED_EDGE, DirectedComETrainer
from skembed._come.inference import ComEInference
from skembed._come.parameters import ComEParameters, FittedComE, WarmStart
from skembed._come.trainer import ComETrainer
from skembed._graph.csr import reduce_rows
from skembed._graph.graph import Graph, GraphLike
from skembed._graph.ids import Ids, are_ids_equal, reindex_columns
from skembed._graph.symmetry import check_symmetric
from skembed._utils.messages import ErrorMessage, Option
from skembed._utils.progress import track_progress
from skembed._utils.seeds import Seed
from skembed._utils.sklearn import Interval, StrOptions


class ComE(ComEInference):
    """Joint node embedding and community detection for an undirected or directed graph.

    Training minimizes O1 + α·O2 + β·O3, from Cavallari et al., "Learning Community Embedding with
    Community Detection and Node Embedding on Graphs" (CIKM 2017). O1 is the first-order proximity
    loss on the edges, O2 the second-order proximity loss on random walks, and O3 the negative
    log-likelihood under a Gaussian mixture with one component per community. SGD on the node
    vectors alternates with EM on the mixture.

    Parameters
    ----------
    n_components : int, default=128
        The dimension of the embedding. Training rounds it up to a multiple of 32, and the result
        is projected onto its principal components.
    n_communities : int or "auto", default="auto"
        The number of communities at the default level of the hierarchy. "auto" takes the level
        that best describes the graph.
    directed : bool or "auto", default="auto"
        Whether entry (i, j) is an edge from i to j. "auto" is True for a directed Graph or network,
        and False for a matrix, which must then be symmetric. If True, the last columns of the
        embedding describe each node's flow and role, and communities use directed modularity.
    alpha : float, default=4.0
        The weight of O2, the random-walk loss, relative to O1, the edge loss.
    beta : float, default=3.0
        The weight of O3, which shrinks each vector toward the centroids of its communities at
        all levels. If 0, the communities do not affect the embedding.
    covariance_type : {"spherical", "diag", "tied", "full"}, default="spherical"
        The covariance type of the mixture. "tied" and "full" are several times slower.
    window : int or "auto", default="auto"
        The maximum number of hops from a node to its contexts, at most 12. "auto" is proportional
        to the mixing time of the random walk.
    n_walks : int, default=2
        The number of walks per epoch from a node of mean degree. It scales with the square root
        of the degree.
    negative_weight : float, default=4.0
        The total weight of the negative samples, relative to that of the contexts.
    learning_rate : float, default=0.3
        The initial learning rate, which decays linearly to 0.
    max_iter : int, default=2
        The number of iterations, each of which runs EM and one SGD epoch.
    attribute_weight : float or "auto", default="auto"
        The weight of the node attributes relative to the edges, from 0 to 1. "auto" is 0.5, or 1
        if the edges have no communities. It keeps attributes that are unrelated to the edges in
        the embedding, and out of the communities.
    attribute_transformer : transformer or None, default=None
        Applied to the attributes of a Graph before they are scaled and reduced. A model that uses
        one can be pickled, but not written by `save`.
    warm_start : bool, default=False
        If True, initialize from the fitted model and run a quarter of `max_iter`, rounded down
        but at least 1. The graph may have new nodes: at the end of a matrix, or anywhere in a
        Graph. Communities can split, merge and appear, and those that survive keep their labels.
    device : {"cpu", "cuda"}, default="cpu"
        The device to compute on. "cuda" requires the ``cuda`` extra.
    n_jobs : int or None, default=-1
        The number of threads. -1 divides the available cores among concurrent fits. The result
        does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        Seeds all sampling. Pass an integer for bitwise reproducible results.
    verbose : int, default=0
        If nonzero, show a progress bar.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_nodes, n_components)
        The node embedding, equal to ``transform(X)``.
    labels_ : ndarray of shape (n_nodes,)
        The community of each node, equal to ``predict(X)``. The label is -1 for isolated nodes,
        and for connected components that are much smaller than the communities.
    n_communities_ : int
        The number of labels. After a warm start, the label of a community that has ended is unused.
    hierarchy_ : ndarray of shape (n_levels, n_nodes)
        The labels at up to 8 strictly nested levels, from coarse to fine.
    default_level_ : int
        The row of `hierarchy_` that equals `labels_`.
    community_changes_ : pandas.DataFrame
        Only after a warm start. One row per label, with the columns `change` ("kept", "new",
        "split", "merged" or "removed"), `related_community` (the label that it was split from or
        merged into, or -1), `previous_size` and `size`.
    weights_, means_, covariances_ : ndarray
        Each community's fraction of the assigned nodes, and its mean and covariance in the space
        of `embedding_`. The shapes are those of scikit-learn's GaussianMixture.
    directed_ : bool
        Whether the graph was fitted as directed.
    degrees_ : ndarray of shape (n_nodes,)
        The weighted degree of each node. In a directed graph, its out-degree plus its in-degree.
    community_links_ : csr_array of shape (n_communities, n_communities)
        The block sums of the adjacency matrix. An undirected edge within a community counts twice.
    window_ : int
        The window that was used.
    attribute_weight_ : float
        The attribute weight that was used. It is 0 if the model does not use attributes.
    attribute_transformer_ : transformer or None
        The fitted clone of `attribute_transformer`, if the model uses it.
    row_ids_, column_ids_ : ndarray of shape (n_nodes,) or None
        The node ids of the fitted graph, if it has any. The two are equal.
    loss_curve_ : list of float
        The sampled objective in each iteration.
    n_iter_ : int
        The number of iterations that were run.
    n_features_in_ : int
        The number of nodes.
    n_entries_ : int
        The number of nonzero entries of the adjacency matrix.
    edge_sample_ : ndarray of shape (2, n_samples)
        The row and column indices of a sample of those entries. A warm start uses them to check
        that the new graph contains the fitted one.

    Examples
    --------
    >>> from skembed import ComE, datasets
    >>> adjacency, _ = datasets.make_communities(600, 3, random_state=0)
    >>> model = ComE(random_state=0).fit(adjacency)
    >>> model.embedding_.shape, model.n_communities_
    ((600, 128), 3)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **GraphEmbedding._parameter_constraints,
        "n_communities": [POSITIVE_INTEGER, AUTO],
        "directed": ["boolean", AUTO],
        "covariance_type": [StrOptions({"full", "tied", "diag", "spherical"})],
        "window": [*GraphEmbedding._parameter_constraints["window"], AUTO],
        "n_walks": [POSITIVE_INTEGER],
        "attribute_weight": [Interval(Real, 0, 1, closed="both"), AUTO],
        "attribute_transformer": [TransformerMixin, Pipeline, None],
    }
    _bytes_per_dimension = 15.0

    def __init__(
        self,
        n_components: int = 128,
        *,
        n_communities: int | str = "auto",
        directed: bool | str = "auto",
        alpha: float = 4.0,
        beta: float = 3.0,
        covariance_type: str = "spherical",
        window: int | str = "auto",
        n_walks: int = 2,
        negative_weight: float = 4.0,
        learning_rate: float = 0.3,
        max_iter: int = 2,
        attribute_weight: float | str = "auto",
        attribute_transformer: TransformerMixin | None = None,
        warm_start: bool = False,
        device: str = "cpu",
        n_jobs: int | None = -1,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.n_communities = n_communities
        self.directed = directed
        self.alpha = alpha
        self.beta = beta
        self.covariance_type = covariance_type
        self.window = window
        self.n_walks = n_walks
        self.negative_weight = negative_weight
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.attribute_weight = attribute_weight
        self.attribute_transformer = attribute_transformer
        self.warm_start = warm_start
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: GraphLike, y: object = None) -> Self:
        """Learn the embedding and the communities of a graph.

        Parameters
        ----------
        X : sparse matrix, array, DataFrame, Graph or networkx graph
            An adjacency matrix of shape (n_nodes, n_nodes), which must be symmetric unless it is
            `directed`. A Graph may have attributes.
        y : ignored
            Not used, present for API consistency by convention.

        Returns
        -------
        self : ComE
            The fitted estimator.
        """
        self._validate_params()
        parameters = self._make_parameters()
        n_iter = len(parameters.make_learning_rate_schedule(self._is_warm_start))
        with track_progress("ComE", n_iter + 2, self.verbose) as begin_stage:
            begin_stage("initialization")
            graph, row_ids, column_ids = self._check_graph(X)
            is_directed = self._check_direction(graph)
            matrix, ids = self._check_adjacency(graph.matrix, row_ids, column_ids, is_directed)
            if graph.events is not None and not graph._is_temporal_split:
                warnings.warn(
                    "ComE embeds a static graph, so it uses every edge whatever its time. To fit "
                    "one period, filter the edges first. If a temporal split needs the times, "
                    "ignore this warning; otherwise, read the graph with time=None.",
                    stacklevel=3,
                )
            warm_start = self._make_warm_start(ids, matrix.shape[0])
            with self._open_training_context(matrix) as (backend, rng):
                trainer_class = DirectedComETrainer if is_directed else ComETrainer
                fitted = trainer_class(
                    parameters, matrix, graph.attributes, warm_start, backend, rng
                ).train(begin_stage)
                # Inside the context, whose BLAS thread limit keeps the covariances reproducible.
                fitted_attributes = self._compute_fitted_attributes(
                    backend.host, fitted, matrix, ids
                )
        # A single update, so that a refit that fails leaves the estimator unchanged.
        self.__dict__.update(fitted_attributes)
        return self

    def fit_predict(self, X: GraphLike, y: object = None) -> np.ndarray:
        """Fit the model and return a copy of `labels_`.

        Parameters
        ----------
        X : matrix, DataFrame, Graph or network
            The graph to fit.
        y : ignored
            Not used, present for API consistency by convention.

        Returns
        -------
        ndarray of shape (n_nodes,)
            The community of each node, or -1.
        """
        return self.fit(X).labels_.copy()

    def _make_parameters(self) -> ComEParameters:
        """Return the trainer's parameters. `_validate_params` must have been called."""
        return ComEParameters(
            n_components=self.n_components,
            n_communities=None if self.n_communities == "auto" else int(self.n_communities),
            alpha=self.alpha,
            beta=self.beta,
            covariance_type=self.covariance_type,
            window=None if self.window == "auto" else int(self.window),
            n_walks=self.n_walks,
            negative_weight=self.negative_weight,
            learning_rate=self.learning_rate,
            max_iter=self.max_iter,
            attribute_weight=(
                None if self.attribute_weight == "auto" else float(self.attribute_weight)
            ),
            attribute_transformer=self.attribute_transformer,
        )

    def _make_warm_start(self, ids: Ids, n_nodes: int) -> WarmStart | None:
        """Return the previous fit, aligned with the new graph's nodes, or None for a cold start."""
        if not self._is_warm_start:
            return None
        previous = FittedComE(
            model=self._model,
            embedding=self.embedding_,
            hierarchy=self.hierarchy_,
            community_links=self.community_links_,
            window=self.window_,
            attribute_weight=self.attribute_weight_,
            attribute_transformer=self.attribute_transformer_,
            loss_curve=self.loss_curve_,
        )
        indices = self._find_previous_indices(ids, n_nodes, self.row_ids_, self.n_features_in_)
        return WarmStart(previous, indices)

    def _compute_fitted_attributes(
        self, host: Backend, fitted: FittedComE, matrix: sparse.csr_array, ids: Ids
    ) -> dict[str, Any]:
        """Return every attribute that `fit` sets, by name."""
        n_communities, level = fitted.model.n_communities, fitted.model.default_index
        labels = fitted.hierarchy[level].copy()
        weights, means, covariances = estimate_gaussian_parameters(
            host, fitted.embedding, labels, n_communities, fitted.model.covariance_type
        )
        if fitted.model.direction is None:
            degrees = reduce_rows(np.add, matrix.data.astype(np.float64), matrix.indptr)
        else:
            degrees = compute_total_degrees(matrix)
        return {
            "_model": fitted.model,
            "embedding_": fitted.embedding,
            "labels_": labels,
            "hierarchy_": fitted.hierarchy,
            "default_level_": level,
            "n_communities_": n_communities,
            "weights_": weights,
            "means_": means,
            "covariances_": covariances,
            "degrees_": degrees,
            "community_links_": fitted.community_links,
            "window_": fitted.window,
            "attribute_weight_": fitted.attribute_weight,
            "attribute_transformer_": fitted.attribute_transformer,
            "loss_curve_": fitted.loss_curve,
            "n_iter_": len(fitted.loss_curve),
            **self._compute_graph_attributes(matrix, ids, ids),
        }

    def _check_direction(self, graph: Graph) -> bool:
        """Return whether to fit `graph` as directed. A warm start cannot change that."""
        is_directed = graph.directed if self.directed == "auto" else bool(self.directed)
        if self._is_warm_start and is_directed != self.directed_:
            expected, actual = ("a directed", "an undirected")[:: 1 if self.directed_ else -1]
            raise ValueError(
                f"warm_start requires {expected} graph, like the fitted one, got {actual} graph. "
                "Set warm_start=False."
            )
        if is_directed:
            warn_if_symmetrized(graph)
            extra_bytes = BYTES_PER_DIRECTED_EDGE * graph.matrix.nnz
            self._check_fit_memory(graph.matrix, graph.attributes, extra_bytes=extra_bytes)
        return is_directed

    def _check_adjacency(
        self, matrix: sparse.csr_array, row_ids: Ids, column_ids: Ids, is_directed: bool
    ) -> tuple[sparse.csr_array, Ids]:
        """Validate the result of `_check_graph`, and return its square matrix and node ids."""
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(
                f"ComE requires a square adjacency matrix, got shape {matrix.shape}. If a splitter "
                "or an earlier pipeline step selected only some rows, use NodeFeatures(ComE(), "
                "graph) on a column of node ids. For a bipartite graph, use BiNE. For an edge "
                "list, use Graph.from_edges."
            )
        if (
            row_ids is not None
            and column_ids is not None
            and not are_ids_equal(row_ids, column_ids)
        ):
            n_unmatched = len(set(row_ids.tolist()) ^ set(column_ids.tolist()))
            if n_unmatched:
                raise ValueError(
                    f"ComE requires the same ids on the rows and the columns, got {n_unmatched} "
                    "ids that are on only one axis. For a bipartite graph, use BiNE."
                )
            matrix = reindex_columns(matrix, column_ids, row_ids)
        ids = column_ids if row_ids is None else row_ids
        adjacency = matrix if is_directed else check_symmetric(matrix, ids)
        has_edges = np.diff(matrix.indptr) > 0
        if is_directed:
            has_edges[matrix.indices] = True
        self._check_n_communities(int(np.count_nonzero(has_edges)))
        return adjacency, ids

    def _check_n_communities(self, n_non_isolated_nodes: int) -> None:
        """Raise ValueError if a fixed `n_communities` is too large or changes in a warm start."""
        if self.n_communities == "auto":
            return
        option = Option("n_communities", self.n_communities)
        if int(self.n_communities) > n_non_isolated_nodes:
            raise ValueError(
                ErrorMessage(
                    option, f" is more than the {n_non_isolated_nodes} nodes that have edges."
                )
            )
        if self._is_warm_start and self.n_communities != self.n_communities_:
            raise ValueError(
                ErrorMessage(
                    f"warm_start requires the fitted {self.n_communities_} communities, got ",
                    option,
                    ". Set warm_start=False.",
                )
            )
