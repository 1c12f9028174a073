"""The BiNE estimator."""

import warnings
from datetime import timedelta
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from skembed._base import AUTO, NON_NEGATIVE_REAL, POSITIVE_INTEGER, POSITIVE_REAL, GraphEmbedding
from skembed._bine.graph_input import (
    convert_edges,
    get_side_attributes,
    get_weight_source,
    has_shared_nodes,
)
from skembed._bine.model import COLUMNS, ROWS, BiNEModel, FittedState
from skembed._bine.partial_fit import UpdatableRecommender
from skembed._bine.score_terms import PATHS, POPULARITY
from skembed._bine.trainer import TrainingData, TrainingParameters, WarmStart, train_model
from skembed._bine.walk_loss import WalkParameters
from skembed._graph.graph import Graph, GraphLike
from skembed._graph.ids import Ids
from skembed._utils.messages import ErrorMessage, Option
from skembed._utils.seeds import Seed
from skembed._utils.sklearn import Interval, StrOptions

# Latent factors with a lower mean norm have collapsed. Informative ones have a norm of about 2.
MIN_FACTOR_NORM = 0.6


class BiNE(UpdatableRecommender):
    """Bipartite network embedding, for link prediction and recommendation.

    Embeds the rows and the columns of a biadjacency matrix, so that dot products score links.
    Training minimizes γ·O1 + α·O2 + β·O3, from Gao et al., "BiNE: Bipartite Network Embedding"
    (SIGIR 2018). O1 is a logistic loss on the edges with negative sampling. O2 and O3 are skip-gram
    losses on random walks among the rows and among the columns. An epoch takes
    O((n_edges + n_nodes × max_walks) × n_components) time.

    A link score is a weighted sum of the dot product and other terms, which use the graph's paths,
    dislikes and times. Node attributes inform the vectors of nodes with few or no edges.

    Parameters
    ----------
    n_components : int, default=128
        The number of dimensions. If at least 3, the last one holds the columns' popularity. With
        times, and if at least 4, the one before it holds their trend.
    alpha : float, default=0.1
        The weight of O2, the implicit relations among rows.
    beta : float, default=0.1
        The weight of O3, the implicit relations among columns.
    gamma : float, default=1.0
        The weight of O1, the edges. Only its ratios to `alpha` and `beta` affect the vectors.
        If 0, only the initialization of the vectors uses the edges directly.
    centrality : {"hits", "degree", "pagerank"}, default="hits"
        The centrality measure that determines the number of walks from a node.
    min_walks, max_walks : int, default=1 and 8
        The number of walks per epoch from the least and from the most central node.
    stop_probability : float, default=0.15
        The probability that a walk ends after each step. A step is two hops.
    window : int, default=5
        The maximum number of steps from a node to a context node, at most 12.
    negative_sampling : {"lsh", "frequency"}, default="lsh"
        Negative samples for O2 and O3 are drawn by frequency. "lsh" also rejects those that share
        a MinHash bucket with the node.
    negative_weight : float, default=25.0
        The total weight of the negative samples in O1, relative to that of the edges.
    regularization : float or "auto", default="auto"
        The L2 penalty in O1, per edge of a node. Every parameter that is "auto" is tuned on an
        internal validation split.
    popularity_weight : float or "auto", default="auto"
        The weight of a column's popularity in a score. With "auto", it depends on the row's degree.
    path_weight : float or "auto", default="auto"
        The weight of the path term in a score. If 0, scores are the dot products of the vectors.
    half_life : float, timedelta, "auto" or None, default="auto"
        The time in which an edge loses half its weight in its column's recent popularity. A float
        is in seconds. "auto" combines several half-lives, and None ignores the graph's times.
    weighting : {"auto", "strengths", "ratings", "ignore"}, default="auto"
        How edge weights are interpreted. A rating below the midpoint of its scale is a dislike.
    learning_rate : float, default=0.4
        The initial learning rate of SGD. It decays linearly to zero.
    max_iter : int, default=12
        The number of epochs. The first two thirds train O1 only.
    warm_start : bool, default=False
        Continue from the fitted model and its tuned values, for ``ceil(max_iter / 12)`` epochs. The
        graph may have new nodes: at the end of a matrix, or anywhere in a Graph.
    device : {"cpu", "cuda"}, default="cpu"
        The device to compute on. "cuda" requires the ``cuda`` extra.
    n_jobs : int or None, default=-1
        The number of threads. -1 uses the cores available to this job. It does not affect results.
    random_state : int, RandomState, Generator or None, default=None
        Pass an integer for bitwise reproducible results.
    verbose : int, default=0
        If nonzero, show a progress bar.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The row vectors, equal to ``transform(X)``.
    column_embedding_ : ndarray of shape (n_columns, n_components)
        The column vectors, equal to ``transform_columns(X.T)``.
    column_degrees_ : ndarray of shape (n_columns,)
        The number of edges of each column, excluding dislikes.
    regularization_, popularity_weight_, path_weight_ : float
        The effective parameter values. The two weights are those for a row of median degree.
    half_life_ : float or None
        The half-life with the largest weight, in seconds. None if the model does not use times.
    weighting_ : {"strengths", "ratings", "ignore"}
        The effective value of `weighting`.
    row_ids_, column_ids_ : ndarray or None
        The node ids of the training graph, or None if it had none.
    loss_curve_ : list of float
        The sampled objective in each epoch.
    n_iter_ : int
        The number of epochs run.
    n_features_in_ : int
        The number of columns.
    n_entries_, edge_sample_ : int, ndarray
        The number of training edges and a sample of them. A warm start uses them to check that the
        new graph contains the previous one.

    Examples
    --------
    >>> from skembed import BiNE, datasets
    >>> X = datasets.make_bipartite_communities(300, 200, 4, random_state=0)[0]
    >>> model = BiNE(random_state=0).fit(X)
    >>> columns, scores = model.recommend(X[:2], n=5)
    >>> columns.shape
    (2, 5)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **GraphEmbedding._parameter_constraints,
        "gamma": [NON_NEGATIVE_REAL],
        "centrality": [StrOptions({"hits", "degree", "pagerank"})],
        "min_walks": [Interval(Integral, 0, None, closed="left")],
        "max_walks": [POSITIVE_INTEGER],
        "stop_probability": [Interval(Real, 0, 1, closed="both")],
        "negative_sampling": [StrOptions({"lsh", "frequency"})],
        "regularization": [NON_NEGATIVE_REAL, AUTO],
        "popularity_weight": [NON_NEGATIVE_REAL, AUTO],
        "path_weight": [NON_NEGATIVE_REAL, AUTO],
        "half_life": [POSITIVE_REAL, timedelta, AUTO, None],
        "weighting": [StrOptions({"auto", "strengths", "ratings", "ignore"})],
    }
    _model: BiNEModel
    regularization_: float
    half_life_: float | None
    weighting_: str

    def __init__(
        self,
        n_components: int = 128,
        *,
        alpha: float = 0.1,
        beta: float = 0.1,
        gamma: float = 1.0,
        centrality: str = "hits",
        min_walks: int = 1,
        max_walks: int = 8,
        stop_probability: float = 0.15,
        window: int = 5,
        negative_sampling: str = "lsh",
        negative_weight: float = 25.0,
        regularization: float | str = "auto",
        popularity_weight: float | str = "auto",
        path_weight: float | str = "auto",
        half_life: float | timedelta | str | None = "auto",
        weighting: str = "auto",
        learning_rate: float = 0.4,
        max_iter: int = 12,
        warm_start: bool = False,
        device: str = "cpu",
        n_jobs: int | None = -1,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.beta = beta
        self.gamma = gamma
        self.centrality = centrality
        self.min_walks = min_walks
        self.max_walks = max_walks
        self.stop_probability = stop_probability
        self.window = window
        self.negative_sampling = negative_sampling
        self.negative_weight = negative_weight
        self.regularization = regularization
        self.popularity_weight = popularity_weight
        self.path_weight = path_weight
        self.half_life = half_life
        self.weighting = weighting
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: GraphLike, y: object = None) -> Self:
        """Learn the row and column vectors.

        Parameters
        ----------
        X : sparse matrix, array, DataFrame, Graph or networkx graph
            The biadjacency matrix of edge weights, of shape (n_rows, n_columns). A Graph can also
            have dislikes, times, and attributes of both sides.
        y : ignored
            Present for consistency with the scikit-learn API.

        Returns
        -------
        self : BiNE
            The fitted estimator.
        """
        self._validate_params()
        graph, row_ids, column_ids = graph_input = self._check_graph(X)
        parameters = self._get_training_parameters()
        if graph.events is None and parameters.half_life is not None:
            raise ValueError(
                ErrorMessage(
                    Option("half_life", self.half_life),
                    " requires edges with times, but the graph has none. Read its table with ",
                    Option("time"),
                    ", or pass ",
                    Option("half_life", "auto"),
                    ".",
                )
            )
        data = TrainingData(
            *convert_edges(graph._get_edges(), use_times=self.half_life is not None),
            get_weight_source(graph),
            get_side_attributes(graph),
            has_shared_nodes(graph_input, is_declared=isinstance(X, Graph)),
        )
        warm_start = self._make_warm_start(data, row_ids, column_ids)
        with self._open_training_context(graph.matrix) as (backend, rng):
            state, column_degrees, loss_curve = train_model(
                backend, data, parameters, rng, warm_start
            )
        self._warn_if_collapsed(state.model)
        self._set_fitted_state(state, column_degrees)
        self.__dict__.update(
            self._compute_graph_attributes(graph.matrix, row_ids, column_ids),
            loss_curve_=loss_curve,
            n_iter_=len(loss_curve),
        )
        return self

    def _validate_params(self) -> None:
        """Check each parameter, and the constraints between parameters."""
        super()._validate_params()
        if self.min_walks > self.max_walks:
            raise ValueError(
                ErrorMessage(
                    Option("min_walks", self.min_walks),
                    " must not exceed ",
                    Option("max_walks", self.max_walks),
                    ".",
                )
            )
        if isinstance(self.half_life, timedelta) and self.half_life <= timedelta(0):
            raise ValueError(
                ErrorMessage(Option("half_life", self.half_life), " must be positive.")
            )
        if self.gamma == 0 and (self.alpha == 0 or self.beta == 0):
            raise ValueError(
                ErrorMessage(
                    Option("gamma", self.gamma),
                    " requires positive weights for both walk terms, got ",
                    Option("alpha", self.alpha),
                    " and ",
                    Option("beta", self.beta),
                    ".",
                )
            )

    def _get_training_parameters(self) -> TrainingParameters:
        """Return the parameters that the trainer needs."""
        half_life = self.half_life
        if isinstance(half_life, timedelta):
            half_life = half_life.total_seconds()
        return TrainingParameters(
            n_components=self.n_components,
            alpha=self.alpha,
            beta=self.beta,
            gamma=self.gamma,
            walks=WalkParameters(
                centrality=self.centrality,
                min_walks=self.min_walks,
                max_walks=self.max_walks,
                stop_probability=self.stop_probability,
                window=self.window,
                negative_sampling=self.negative_sampling,
            ),
            negative_weight=self.negative_weight,
            regularization=self.regularization,
            popularity_weight=self.popularity_weight,
            path_weight=self.path_weight,
            half_life=None if half_life is None or half_life == "auto" else float(half_life),
            weighting=self.weighting,
            learning_rate=self.learning_rate,
            max_iter=self.max_iter,
            verbose=self.verbose,
        )

    def _make_warm_start(
        self, data: TrainingData, row_ids: Ids, column_ids: Ids
    ) -> WarmStart | None:
        """Match the nodes of a new graph to the fitted ones. Return None for a cold start."""
        if not self._is_warm_start:
            return None
        if self._model.has_times != (data.events is not None):
            previous, current = ("with", "without")[:: 1 if self._model.has_times else -1]
            warnings.warn(
                f"warm_start cannot continue a fit {previous} times on a graph {current} times, so "
                "this fit starts from scratch.",
                stacklevel=4,
            )
            return None
        row_indices, column_indices = (
            self._find_previous_indices(ids, data.history.shape[side], *self._get_side(side))
            for side, ids in enumerate((row_ids, column_ids))
        )
        return WarmStart(self._model, (row_indices, column_indices))

    def _warn_if_collapsed(self, model: BiNEModel) -> None:
        """Warn if a fixed `regularization` shrank the latent factors to nearly zero."""
        mean_norm = model.link_loss.initial_norms[COLUMNS, -1]
        if self.regularization != "auto" and self.gamma and mean_norm < MIN_FACTOR_NORM:
            message = ErrorMessage(
                Option("regularization", self.regularization),
                f" shrank the latent factors to a mean norm of {mean_norm:.2g} (expected at least "
                f"{MIN_FACTOR_NORM}), so the vectors encode mostly popularity. Lower it, or pass ",
                Option("regularization", "auto"),
                ".",
            )
            warnings.warn(message, stacklevel=4)

    def _set_fitted_state(self, state: FittedState, column_degrees: np.ndarray) -> None:
        """Set the model record, the vectors, and the attributes that are derived from them."""
        model = state.model
        row_degrees = np.diff(model.history.indptr)
        weights = model.ranker.get_term_weights(int(np.median(row_degrees[row_degrees > 0])))
        self._model, self.embedding_, self.column_embedding_ = state
        self.column_degrees_ = column_degrees
        self.regularization_ = float(model.link_loss.penalty_scales[ROWS])
        self.popularity_weight_ = float(weights[POPULARITY])
        self.path_weight_ = float(weights[PATHS])
        self.half_life_ = None if model.trend is None else model.trend.half_life
        self.weighting_ = model.weight_scale.weighting
