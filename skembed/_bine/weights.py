"""Interpretation of edge weights as strengths (such as counts) or as ratings."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skembed._backend import CpuBackend
from skembed._backend.accumulator import LabelAccumulator
from skembed._backend.kernels import Workspace
from skembed._backend.primitives import Array, Backend
from skembed._backend.simd import get_lane_range
from skembed._bine.history import DISLIKE, History
from skembed._bine.sparse_ops import SCALAR_COST
from skembed._graph.aggregation import MAX_RATING_LEVELS, Aggregation, is_rating_scale
from skembed._graph.csr import (
    MIN_RELATIVE_WEIGHT,
    compute_median_weight,
)
from skembed._utils.jit import kernel
from skembed._utils.records import check_field

# This quantile is the top of a rating scale, so that a few summed duplicates do not stretch it.
TOP_RATING_QUANTILE = 0.99


class WeightSource(NamedTuple):
    """What is known about a graph's weights, apart from their values."""

    has_weights: bool = True  # If False, a weight is the number of a pair's events.
    are_counts: bool = False
    aggregation: Aggregation = Aggregation()


class WeightScale(NamedTuple):
    """The map from input weights to confidence weights.

    A positive weight w >= min_positive_rating has the confidence weight
    log(1 + w / weight_unit) ** weight_exponent / mean_confidence. Any other weight is a dislike.
    """

    min_positive_rating: float
    weight_unit: float
    weight_exponent: float
    typical_weight: float  # The weight of an event that has none.
    duplicates: str = "sum"  # How the weights of a pair's events are aggregated.
    mean_confidence: float = 0.0  # If 0, each node's own mean is used.
    zero_is_dislike: bool = True  # In the table of an update.

    @property
    def weighting(self) -> str:
        """The value of the parameter `weighting` that describes this scale."""
        if self.min_positive_rating:
            return "ratings"
        return "strengths" if self.weight_exponent else "ignore"

    def complete_history(self, history: History, has_weights: bool) -> History:
        """Return `history` with confidence weights, and typical weights unless `has_weights`."""
        if not has_weights:
            counts = history.weights if self.duplicates == "sum" else np.ones_like(history.weights)
            history = history._replace(weights=counts * np.float64(self.typical_weight))
        return self.set_confidences(history)

    def set_confidences(self, history: History, host: Backend | None = None) -> History:
        """Return `history` with the confidence weights of its `weights`.

        They are computed on `host`, by default in the calling thread.
        """
        is_edge = self.find_edges(history.weights)
        if self.is_weighted(history.weights, is_edge):
            host = host or CpuBackend(1)
            values = self.transform_weights(host, history.weights) * is_edge
            confidences = self.normalize_rows(host, history.indptr, values)
        elif is_edge.all() and np.array_equal(history.confidences, is_edge):
            return history  # Saves a copy of 4 bytes per entry.
        else:
            confidences = np.ones(len(is_edge), dtype=np.float32)
        confidences[~is_edge] = DISLIKE
        return history._replace(confidences=confidences)

    def find_edges(self, weights: Array) -> Array:
        """Return the mask of the `weights` that are not dislikes."""
        return weights >= self.min_positive_rating if self.min_positive_rating else weights > 0

    def is_weighted(self, weights: Array, is_edge: Array) -> bool:
        """Return whether one of the edges among `weights` may have a confidence weight but 1."""
        if self.mean_confidence or not self.weight_exponent or not len(weights):
            return bool(self.mean_confidence)
        max_weight = weights.max()
        return bool(weights.min() < max_weight and (is_edge & (weights < max_weight)).any())

    def transform_weights(self, backend: Backend, weights: Array) -> Array:
        """Return the float32 confidence weights of edges, before `normalize_rows`."""
        xp = backend.xp
        values = xp.empty(len(weights), dtype=np.float32)

        def transform_chunk(chunk: slice) -> None:
            ratios = weights[chunk].astype(np.float64) / self.weight_unit
            ratios = ratios.clip(MIN_RELATIVE_WEIGHT, 1 / MIN_RELATIVE_WEIGHT).astype(np.float32)
            values[chunk] = xp.log1p(ratios) ** np.float32(self.weight_exponent)

        with np.errstate(over="ignore"):
            backend.run_row_chunks(transform_chunk, len(weights), 1)
        return values

    def normalize_rows(self, backend: Backend, indptr: Array, values: Array) -> Array:
        """Return the CSR `values` divided by their mean. Zeros, for dislikes, are not counted."""
        if self.mean_confidence or not len(values):
            return values / np.float32(self.mean_confidence)
        out = backend.xp.empty_like(values)
        inputs = backend.to_device((indptr, values))
        backend.launch_graph_kernel(_divide_by_row_means, indptr, 0, *inputs, out, cost=SCALAR_COST)
        return out

    def convert_matrix(self, matrix: sparse.csr_array) -> History:
        """Return the history of a canonical CSR matrix of input weights."""
        return self.set_confidences(History.from_matrix(matrix))

    def check_fields(self) -> None:
        """Raise a ValueError if a field is out of range."""
        check_field("weight_unit", self.weight_unit > 0)
        check_field("duplicates", self.duplicates in ("sum", "last", "mean", "max"))
        check_field("mean_confidence", self.mean_confidence >= 0)


def fit_weight_scale(weights: np.ndarray, weighting: str, source: WeightSource) -> WeightScale:
    """Return the scale of `weights`, of shape (n_entries,), of which at least one is positive.

    `weighting` is the estimator's parameter. If a weight is negative, the sign already separates
    the dislikes, so every positive weight is an edge.
    """
    if weights.min() == weights.max():
        weights = weights[:1]
    positive_weights = weights[weights > 0]
    min_positive_rating = 0.0
    may_be_ratings = weighting == "auto" and not source.are_counts
    if weighting == "ratings" or (may_be_ratings and _are_ratings(positive_weights)):
        if weights.min() < 0:
            min_positive_rating = float(positive_weights.min()) / 2
        else:
            min_positive_rating = _compute_min_positive_rating(weights)
    weight_unit = compute_median_weight(positive_weights)
    aggregation = source.aggregation
    is_summed_rating = min_positive_rating and aggregation.method == "sum" and source.has_weights
    # A table of ones becomes 0/1 feedback with its first zero.
    may_be_feedback = min_positive_rating > 0 or bool((positive_weights == 1).all())
    return WeightScale(
        min_positive_rating,
        weight_unit,
        weight_exponent=0.0 if weighting == "ignore" else 1.0,
        typical_weight=max(weight_unit, min_positive_rating) if source.has_weights else 1.0,
        duplicates="last" if is_summed_rating else aggregation.method,
        zero_is_dislike=(aggregation.zero_is_dislike or may_be_feedback)
        and not aggregation.is_flattened_matrix,
    )


def _are_ratings(weights: np.ndarray) -> bool:
    """Return whether the positive `weights`, apart from a few outliers, are on a rating scale."""
    return (
        float(weights.min()) < float(weights.max())
        and is_rating_scale(np.minimum(weights, _compute_top_rating(weights)))
        and len(np.unique(weights)) <= MAX_RATING_LEVELS
    )


def _compute_top_rating(ratings: np.ndarray) -> float:
    return float(np.quantile(ratings, TOP_RATING_QUANTILE, method="higher"))


def _compute_min_positive_rating(ratings: np.ndarray) -> float:
    """Return a threshold just below the midpoint of the range, so that the midpoint is positive."""
    return 0.499 * float(ratings.min()) + 0.499 * _compute_top_rating(ratings)


@kernel
def _divide_by_row_means(
    start: int,
    stop: int,
    workspace: Workspace,
    accumulator: LabelAccumulator,
    indptr: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """Divide by each row's mean positive value. In float64, equal values give exactly 1."""
    for offset in get_lane_range(stop - start):
        first, last = np.uint64(indptr[start + offset]), np.uint64(indptr[start + offset + 1])
        total, n_edges = 0.0, 0
        for entry in range(first, last):
            total += values[entry]
            n_edges += values[entry] > 0
        mean = total / n_edges if n_edges else 1.0
        for entry in range(first, last):
            out[entry] = values[entry] / mean
