"""Base class of NodeFeatures and LinkFeatures."""

import copy
import os
from collections.abc import Callable, Iterable
from itertools import cycle
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from skembed._bine import BiNE
from skembed._bine.model import ROWS
from skembed._come import ComE
from skembed._features.cache import CacheKey, MemoryLike, compute_cache_key, embedding_cache
from skembed._features.lookup import FeatureTable, check_id_columns, find_id_indices
from skembed._graph.frames import Frame
from skembed._graph.graph import Graph, GraphLike, as_graph
from skembed._utils.seeds import as_generator
from skembed._utils.sklearn import StrOptions

type EmbeddingEstimator = ComE | BiNE
type GraphSource = GraphLike | str | os.PathLike[str] | None
type EstimatorInput = Graph | sparse.csr_array


class BaseGraphFeatures(TransformerMixin, BaseEstimator):
    """Base class for transformers whose X holds node ids of the `graph` parameter.

    A subclass's `fit` calls `_fit_tables`, and then sets `_feature_names_out`, which marks the
    transformer as fitted.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "estimator": [ComE, BiNE, FrozenEstimator],
        "graph": [object],
        "handle_unknown": [StrOptions({"error", "neutral"})],
        "memory": ["boolean", None, str, os.PathLike, joblib.Memory],
    }
    estimator: EmbeddingEstimator | FrozenEstimator
    graph: GraphSource
    handle_unknown: str
    memory: MemoryLike
    estimator_: EmbeddingEstimator
    _initial_model: object = None  # The model record of a fitted `estimator` in the last fit.
    _tables: list[FeatureTable]
    _feature_names_out: list[str]

    @staticmethod
    def clear_cache() -> None:
        """Clear this process's cache of embeddings (``memory=True``) and of graph files."""
        embedding_cache.clear()

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> np.ndarray:
        """Return the output feature names.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only validated against the feature names seen in `fit`.

        Returns
        -------
        ndarray of str
            The name of each column that `transform` returns.
        """
        check_is_fitted(self)
        _check_feature_names_in(self, input_features, generate_names=False)
        return np.array(self._feature_names_out, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_feature_names_out")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __sklearn_clone__(self) -> Self:
        """Return a clone that shares `graph`, which is never modified, and the fallback seed.

        A fitted `estimator` with ``warm_start=True`` keeps its fitted state, from which the clone
        continues.
        """
        without_graph = object.__new__(type(self))
        without_graph.__dict__.update(vars(self), graph=None)
        cloned = BaseEstimator.__sklearn_clone__(without_graph)
        cloned.graph = self.graph
        if self._has_initial_model():
            cloned.estimator = copy.copy(self.estimator)
        if self._is_unseeded():
            cloned._fallback_seed = self._get_fallback_seed()
        return cloned

    def _is_frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    def _has_initial_model(self) -> bool:
        """Return whether `estimator` is a fitted model that a fit must continue from."""
        return isinstance(self.estimator, ComE | BiNE) and self.estimator._is_warm_start

    def _expects_direction(self) -> bool:
        """Return whether `estimator` is a ComE that is, or was fitted as, directed."""
        estimator = self.estimator.estimator if self._is_frozen() else self.estimator
        if not isinstance(estimator, ComE):
            return False
        if self._is_frozen() or self._has_initial_model():
            return estimator.directed_
        return estimator.directed != "auto" and bool(estimator.directed)

    def _is_unseeded(self) -> bool:
        return not self._is_frozen() and getattr(self.estimator, "random_state", None) is None

    def _get_fallback_seed(self) -> int:
        """Return the seed that replaces ``random_state=None`` in this object and its clones."""
        if "_fallback_seed" not in vars(self):
            # setdefault is atomic, so threads that clone concurrently agree on the seed.
            self.__dict__.setdefault("_fallback_seed", int(as_generator(None).integers(2**31)))
        return vars(self)["_fallback_seed"]

    def _fit_tables(
        self,
        X: Frame | Iterable | None,
        sides: list[int],
        n_id_columns: int,
        *,
        communities: bool = False,
    ) -> Graph | None:
        """Embed the graph, and set `estimator_` and `_tables`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_id_columns) or None
            Node ids to validate.
        sides : list of {ROWS, COLUMNS}
            The side of the graph for each table of embedding vectors. Table `i` is looked up
            with column ``i % n_id_columns`` of X.
        n_id_columns : {1, 2}
            The expected number of columns in X.
        communities : bool, default=False
            Whether to append a table of community probabilities.

        Returns
        -------
        Graph or None
            The validated `graph` parameter.
        """
        # If this fit raises, the transformer must be unfitted rather than partially updated.
        self.__dict__.pop("_feature_names_out", None)
        estimator = self._check_estimator(communities)
        graph, estimator_input = None, None
        if self.graph is not None:
            graph, estimator_input = _load_graph(
                self.graph, estimator._bipartite, self._expects_direction()
            )
        ids_by_side = _copy_node_ids(estimator, graph)
        if not estimator._bipartite:
            sides = [ROWS] * len(sides)

        validate_data(self, X, skip_check_array=True, ensure_2d=False)
        self.n_features_in_ = n_id_columns
        if X is not None:  # Report invalid ids before the expensive fit.
            for query_ids, side in zip(cycle(self._check_id_columns(X)), sides):
                find_id_indices(query_ids, ids_by_side[side], handle_unknown=self.handle_unknown)

        cache_key = None
        if graph is not None and not self._is_frozen():
            previous_fit = self._find_previous_fit(estimator)
            if previous_fit is None:
                cache_key = self._fit_with_cache(estimator, graph, estimator_input)
            else:
                parameters = estimator.get_params(deep=False)
                estimator = copy.copy(previous_fit).set_params(**parameters).fit(estimator_input)
            estimator.row_ids_, estimator.column_ids_ = ids_by_side
            estimator._freeze_arrays()
            self._initial_model = getattr(self.estimator, "_model", None)

        tables_by_side = {
            side: _make_embedding_table(
                estimator, side, ids_by_side[side], estimator_input, is_frozen=self._is_frozen()
            )
            for side in set(sides)
        }
        self.estimator_ = estimator
        self._tables = [tables_by_side[side] for side in sides]
        if communities:
            self._tables.append(
                self._make_probability_table(ids_by_side[ROWS], estimator_input, cache_key)
            )
        return graph

    def _find_previous_fit(self, estimator: EmbeddingEstimator) -> EmbeddingEstimator | None:
        """Return the model that the unfitted `estimator` continues from, or None for a cold start.

        That is the last fit, unless the parameter `estimator` is a fitted model that is new.
        """
        if not estimator.warm_start:
            return None
        if self._has_initial_model() and self.estimator._model is not self._initial_model:
            return self.estimator
        previous_fit = getattr(self, "estimator_", None)
        if previous_fit is not None and type(previous_fit) is not type(estimator):
            raise ValueError(
                f"warm_start requires the fitted {type(previous_fit).__name__}, got "
                f"{type(estimator).__name__}. Set warm_start=False, or use a new transformer."
            )
        return previous_fit

    def _fit_with_cache(
        self, estimator: EmbeddingEstimator, graph: Graph, estimator_input: EstimatorInput | None
    ) -> CacheKey:
        """Set the fitted attributes of `estimator`, other than its ids, and return their key."""
        cache_key = compute_cache_key(estimator, graph)
        fitted_attributes = self._get_or_compute(
            cache_key, lambda: _compute_fitted_attributes(estimator, estimator_input)
        )
        estimator.__dict__.update(fitted_attributes)
        return cache_key

    def _check_estimator(self, communities: bool) -> EmbeddingEstimator:
        """Return the fitted estimator inside a frozen `estimator`, or else a seeded clone."""
        if self._is_frozen():
            estimator = self.estimator.estimator
            if not isinstance(estimator, ComE | BiNE):
                raise TypeError(f"The frozen estimator must be ComE or BiNE, got {estimator!r}.")
            check_is_fitted(estimator)
        else:
            estimator = clone(self.estimator)
            estimator._validate_params()
            if self._is_unseeded():
                estimator.set_params(random_state=self._get_fallback_seed())

        if communities and not hasattr(estimator, "predict_proba"):
            raise ValueError(
                f"communities=True requires a ComE estimator, got {type(estimator).__name__}."
            )
        if self.graph is None and (communities or not self._is_frozen()):
            raise ValueError(
                "graph=None requires a FrozenEstimator and communities=False, got "
                f"{type(self.estimator).__name__} and communities={communities}."
            )
        return estimator

    def _make_probability_table(
        self, ids: np.ndarray, estimator_input: EstimatorInput | None, fit_key: CacheKey | None
    ) -> FeatureTable:
        """Return the community probabilities of the rows of `estimator_input`, named by `ids`.

        `estimator_` must be a fitted ComE. `fit_key` is None if it is frozen or warm-started.
        """
        estimator = self.estimator_
        cache_key = None if fit_key is None else fit_key._replace(result_name="probabilities")
        probabilities = self._get_or_compute(
            cache_key, lambda: estimator.predict_proba(estimator_input).astype(np.float32)
        )
        prior_probabilities = estimator.predict_proba(_make_empty_row(estimator.n_features_in_))
        return FeatureTable(ids, probabilities, prior_probabilities)

    def _get_or_compute[T](self, cache_key: CacheKey | None, compute: Callable[[], T]) -> T:
        """Return the result of `compute`, cached in `memory` unless `cache_key` is None."""
        if cache_key is None:
            return compute()
        return embedding_cache.get_or_compute(cache_key, compute, self.memory)

    def _check_id_columns(self, X: Frame | Iterable) -> list[np.ndarray]:
        return check_id_columns(X, self.n_features_in_, type(self).__name__)

    def _find_table_indices(self, X: Frame | Iterable) -> list[np.ndarray]:
        """Return row indices of shape (n_samples,) for each table, with -1 for an unknown id."""
        check_is_fitted(self)
        id_columns = self._check_id_columns(X)
        validate_data(self, X, skip_check_array=True, ensure_2d=False, reset=False)
        return self._look_up_ids(id_columns)

    def _look_up_ids(self, id_columns: list[np.ndarray]) -> list[np.ndarray]:
        """Implement `_find_table_indices` for the result of `_check_id_columns`."""
        return [
            find_id_indices(query_ids, table.ids, handle_unknown=self.handle_unknown)
            for table, query_ids in zip(self._tables, cycle(id_columns))
        ]

    def _take_table_rows(self, table_indices: list[np.ndarray]) -> list[np.ndarray]:
        """Return the rows of each table at the indices that `_find_table_indices` returned."""
        return [
            table.take_rows(indices)
            for table, indices in zip(self._tables, table_indices, strict=True)
        ]


def make_endpoint_feature_names(feature_names: np.ndarray) -> list[str]:
    """Return `feature_names` with the prefix "source_", and then with the prefix "target_"."""
    return [f"{endpoint}_{name}" for endpoint in ("source", "target") for name in feature_names]


def _load_graph(
    source: GraphSource, bipartite: bool, directed: bool
) -> tuple[Graph, EstimatorInput]:
    """Validate `source`, which must not be None. `directed` applies only to a file.

    Returns
    -------
    graph : Graph
        The validated graph. Its ids are indices if `source` has none.
    estimator_input : Graph or csr_array
        The X to pass to the estimator: `graph`, or its matrix if `source` has no ids.
    """
    if isinstance(source, str | os.PathLike):
        source = embedding_cache.read_graph(source, bipartite, directed)
    graph, row_ids, column_ids = as_graph(source, bipartite=bipartite)
    if row_ids is None and column_ids is None:
        return graph, graph.matrix
    if graph.bipartite and not bipartite and set(graph.row_ids) == set(graph.column_ids):
        graph = Graph(graph.reindex(column_ids=graph.row_ids), bipartite=False)
    return graph, graph


def _copy_node_ids(
    estimator: EmbeddingEstimator, graph: Graph | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return copies of the row and column ids of `graph`, or of the fitted `estimator` if None."""
    if graph is None:
        row_ids = _copy_ids_or_indices(estimator.row_ids_, len(estimator.embedding_))
        column_ids = _copy_ids_or_indices(estimator.column_ids_, estimator.n_features_in_)
    else:
        row_ids, column_ids = graph.row_ids.copy(), graph.column_ids.copy()
    return row_ids, (column_ids if estimator._bipartite else row_ids)


def _copy_ids_or_indices(ids: np.ndarray | None, n_nodes: int) -> np.ndarray:
    return np.arange(n_nodes) if ids is None else ids.copy()


def _compute_fitted_attributes(
    estimator: EmbeddingEstimator, estimator_input: EstimatorInput | None
) -> dict[str, object]:
    """Fit a clone of the unfitted `estimator`, and return the attributes that `fit` adds.

    The node ids are omitted, because the cache key does not depend on them.
    """
    fitted = clone(estimator).fit(estimator_input)
    excluded_names = {*vars(estimator), "row_ids_", "column_ids_"}
    return {name: value for name, value in vars(fitted).items() if name not in excluded_names}


def _make_embedding_table(
    estimator: EmbeddingEstimator,
    side: int,
    ids: np.ndarray,
    estimator_input: EstimatorInput | None,
    *,
    is_frozen: bool,
) -> FeatureTable:
    """Return the embedding vectors of one side (ROWS or COLUMNS), whose nodes are `ids`.

    `estimator` must be fitted. `estimator_input` may be None only if `is_frozen`.
    """
    if side == ROWS:
        vectors = estimator.embedding_
        fold_in = estimator.transform
        n_opposite_nodes = estimator.n_features_in_
    else:
        vectors = estimator.column_embedding_
        fold_in = estimator.transform_columns
        n_opposite_nodes = len(estimator.embedding_)

    if is_frozen:
        if estimator_input is None:
            vectors = vectors.copy()  # The caller owns the estimator, and may modify it.
        else:  # The graph may contain out-of-sample nodes.
            vectors = fold_in(estimator_input if side == ROWS else estimator_input.T)
    neutral_vector = fold_in(_make_empty_row(n_opposite_nodes))
    return FeatureTable(ids, np.asarray(vectors), np.asarray(neutral_vector))


def _make_empty_row(n_columns: int) -> sparse.csr_array:
    """Return the adjacency row of an isolated node, of shape (1, n_columns)."""
    return sparse.csr_array((1, n_columns), dtype=np.float32)
