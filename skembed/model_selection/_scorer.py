"""A scikit-learn scorer that evaluates recommendations against held-out edges."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skembed._graph.graph import Graph, GraphLike
from skembed._graph.ids import IdIndex
from skembed.metrics import ndcg_at_k


def make_ranking_scorer(
    metric: Callable[..., float] = ndcg_at_k, k: int = 10, **options: Any
) -> Callable[..., float]:
    """Make a scorer that compares the recommendations for fitted rows with their held-out edges.

    Use it as `scoring` with `TemporalEdgeSplit`, whose test sets hold later edges of fitted rows.

    Parameters
    ----------
    metric : callable, default=ndcg_at_k
        A top-k metric from `skembed.metrics`.
    k : int, default=10
        The number of recommendations per row.
    **options
        Parameters of `BiNE.recommendations`, such as ``keep_known=True`` if repeated interactions
        count as hits.

    Returns
    -------
    callable
        ``scorer(model, test)``, which ignores the rows of `test` that were not fitted.

    Examples
    --------
    >>> from skembed import BiNE, Graph
    >>> from skembed.model_selection import make_ranking_scorer
    >>> train = Graph.from_edges([("u1", "tea"), ("u1", "jam"), ("u2", "tea")], bipartite=True)
    >>> test = Graph.from_edges([("u2", "jam"), ("u3", "tea")], bipartite=True)
    >>> make_ranking_scorer(k=1)(BiNE(4, random_state=0).fit(train), test)
    1.0
    """
    return _RankingScorer(metric, k, options)


@dataclass(frozen=True)
class _RankingScorer:
    """The result of `make_ranking_scorer`. Unlike a closure, it can be pickled with a search."""

    metric: Callable[..., float]
    k: int
    options: dict[str, Any]

    def __call__(self, model: Any, X: GraphLike, y: object = None) -> float:
        test = Graph(X, bipartite=True)
        fitted_ids = np.arange(len(model.embedding_)) if model.row_ids_ is None else model.row_ids_
        is_fitted = IdIndex.get_cached(fitted_ids).find_indices(test.row_ids) >= 0
        test = test[is_fitted & (np.diff(test.matrix.indptr) > 0)]
        if not test.shape[0]:
            raise ValueError("The test graph must have an edge in a fitted row, got none.")
        recommended = model.recommendations(rows=test.row_ids, n=self.k, **self.options)
        return self.metric(recommended, test, self.k)
