"""Reduction of the popularity bias in the recommendations for rows with one edge."""

import numpy as np

from skembed._bine.score_terms import VECTOR_TERMS

TOP_K = 10
BOOST_GRID = 1.15 ** np.arange(9)
# A column's exposure is the fraction of the top-k lists that contain it.
MAX_ITEM_EXPOSURE = 0.3
EXPOSURE_PENALTY = 0.7  # The acceptable relative loss of DCG per unit of excess exposure.


def reduce_popularity_bias(
    term_weights: np.ndarray, terms: np.ndarray, candidates: np.ndarray, is_relevant: np.ndarray
) -> np.ndarray:
    """Return `term_weights` with the vector terms boosted.

    For rows with one edge, the same popular columns often rank first by a small margin. The boost
    is the smallest one with the best trade-off between DCG and the maximum exposure of a column.

    Parameters
    ----------
    term_weights : ndarray of shape (n_terms,)
        The weights that maximize the likelihood.
    terms : ndarray of shape (n_queries, n_candidates, n_terms)
        The unweighted score terms.
    candidates : ndarray of shape (n_queries, n_candidates)
        Column indices, or −1 for padding. Each query has at least `TOP_K` valid candidates.
    is_relevant : ndarray of shape (n_queries, n_candidates)
        Whether the candidate is a held-out edge.
    """
    n_queries = len(candidates)
    if n_queries == 0:
        return term_weights
    boosts = np.ones((len(BOOST_GRID), len(term_weights)))
    boosts[:, VECTOR_TERMS] = BOOST_GRID[:, None]
    boosted_weights = term_weights * boosts

    discounts = np.log2(np.arange(TOP_K) + 2)
    dcgs, max_exposures = [], []
    for weights in boosted_weights:
        negated_scores = np.where(candidates < 0, np.inf, -terms @ weights)
        ranking = np.argsort(negated_scores, axis=1)[:, :TOP_K]
        dcgs.append(np.sum(np.take_along_axis(is_relevant, ranking, axis=1) / discounts))
        recommended = np.take_along_axis(candidates, ranking, axis=1)
        max_exposures.append(np.bincount(recommended.ravel()).max() / n_queries)
    if min(max_exposures) >= MAX_ITEM_EXPOSURE:  # Popularity is the only usable signal.
        return term_weights

    baseline_dcg = dcgs[0]
    penalties = EXPOSURE_PENALTY * baseline_dcg * np.maximum(max_exposures, MAX_ITEM_EXPOSURE)
    return boosted_weights[np.argmax(np.minimum(dcgs, baseline_dcg) - penalties)]
