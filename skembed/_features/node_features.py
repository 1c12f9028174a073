"""Transformer from node ids to embedding vectors."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags

from skembed._bine.model import COLUMNS, ROWS
from skembed._features.base import (
    BaseGraphFeatures,
    EmbeddingEstimator,
    GraphSource,
    make_endpoint_feature_names,
)
from skembed._features.cache import MemoryLike
from skembed._graph.frames import Frame
from skembed._utils.sklearn import StrOptions

SIDES_BY_NAME = {"rows": [ROWS], "columns": [COLUMNS], "both": [ROWS, COLUMNS]}


class NodeFeatures(BaseGraphFeatures):
    """Transform a column of node ids into embedding vectors.

    The embedding is transductive and unsupervised: `fit` embeds all of `graph`, regardless of X
    and y. The folds of a search therefore share one embedding per parameter setting.

    Parameters
    ----------
    estimator : ComE, BiNE, or a FrozenEstimator that wraps a fitted one
        The estimator to clone and fit to `graph`. If its `random_state` is None, this transformer
        draws one seed and shares it with its clones, so the refitted model of a search has the
        embedding that was scored. Separate transformers draw separate seeds. A frozen estimator
        is not refitted: it folds in the nodes of `graph`, which may include out-of-sample nodes.
        With ``warm_start=True``, a refit continues from `estimator_`, and the first fit continues
        from `estimator` if that is already fitted. Such a fit is not cached.
    graph : matrix, DataFrame, Graph, networkx or igraph graph, path or None
        The graph to embed, which clones share. The ids of a matrix are its indices. A path is
        read with `read_edges`, once per process. None uses the training nodes of a frozen
        estimator.
    side : {"rows", "columns", "both"}, default="rows"
        The side of a BiNE graph that the ids refer to. For a directed graph, "both" concatenates
        a node's source vector and its target vector.
    communities : bool, default=False
        Whether to append ComE's probability of each community.
    handle_unknown : {"error", "neutral"}, default="error"
        For an id that is not in the graph, "error" raises ValueError, and "neutral" returns the
        features of an isolated node.
    memory : bool, None, path or joblib.Memory, default=True
        The cache of embeddings, keyed by the graph's contents and the estimator's parameters.
        True is an in-process LRU cache of 512 MiB, which retains the last two entries even if
        they are larger. A directory has no size limit, and is shared between worker processes
        and between runs. False and None disable caching.

    Attributes
    ----------
    estimator_ : ComE or BiNE
        The fitted estimator. It is this transformer's own copy, unless `estimator` is frozen.
    n_features_in_ : int
        Always 1.
    feature_names_in_ : ndarray of shape (1,)
        The column name. Defined only if X in `fit` was a DataFrame.

    Examples
    --------
    >>> from skembed import ComE, Graph, NodeFeatures
    >>> graph = Graph.from_edges([("a", "b"), ("b", "c"), ("c", "d")])
    >>> NodeFeatures(ComE(8, random_state=0), graph).fit_transform(["d", "a", "d"]).shape
    (3, 8)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseGraphFeatures._parameter_constraints,
        "side": [StrOptions(set(SIDES_BY_NAME))],
        "communities": ["boolean"],
    }

    def __init__(
        self,
        estimator: EmbeddingEstimator | FrozenEstimator,
        graph: GraphSource,
        *,
        side: str = "rows",
        communities: bool = False,
        handle_unknown: str = "error",
        memory: MemoryLike = True,
    ) -> None:
        self.estimator = estimator
        self.graph = graph
        self.side = side
        self.communities = communities
        self.handle_unknown = handle_unknown
        self.memory = memory

    def fit(self, X: Frame | Iterable | None = None, y: object = None) -> Self:
        """Embed the graph, or load its embedding from the cache.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples,) or (n_samples, 1), optional
            Node ids, which are only validated.
        y : ignored
            Present for API consistency.

        Returns
        -------
        self
            The fitted transformer.
        """
        self._validate_params()
        self._fit_tables(X, SIDES_BY_NAME[self.side], n_id_columns=1, communities=self.communities)

        embedding_names = self.estimator_.get_feature_names_out()
        if self.side == "both":
            feature_names = make_endpoint_feature_names(embedding_names)
        else:
            feature_names = list(embedding_names)
        if self.communities:
            prefix = type(self.estimator_).__name__.lower()
            labels = range(self.estimator_.n_communities_)
            feature_names += [f"{prefix}_community{label}" for label in labels]
        self._feature_names_out = feature_names
        return self

    def transform(self, X: Frame | Iterable) -> np.ndarray:
        """Return the features of nodes.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples,) or (n_samples, 1)
            Node ids.

        Returns
        -------
        ndarray of float32, shape (n_samples, n_features_out)
            The features of each node.
        """
        blocks = self._take_table_rows(self._find_table_indices(X))
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = True
        return tags
