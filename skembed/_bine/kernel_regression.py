"""Nadaraya-Watson regression on the nearest neighbors, with a Gaussian kernel."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skembed._backend.primitives import Backend
from skembed._utils.records import check_array, check_field

N_NEIGHBORS = 10
# Bounds the time per prediction, and the size of the model.
MAX_PROTOTYPES = 4096
# The kernel is exp(−squared distance / bandwidth). The bandwidth is this fraction of the features'
# total variance.
RELATIVE_BANDWIDTH = 0.25
# Every prediction includes a target of zero with this weight.
PRIOR_WEIGHT = 3.0
MIN_DENSE_FRACTION = 0.1  # A dense product is faster if this fraction of the features is stored.


class KernelRegression(NamedTuple):
    """A weighted mean of the targets of nearby *prototypes*: the distinct rows of features."""

    prototypes: sparse.csr_array  # (n_prototypes, n_features)
    weights: np.ndarray  # (n_prototypes,): the total weight of the samples of each prototype.
    targets: np.ndarray  # (n_prototypes, n_targets): their weighted mean.
    bandwidth: float

    @classmethod
    def fit(
        cls, features: sparse.csr_array, targets: np.ndarray, sample_weights: np.ndarray
    ) -> Self:
        """Merge the samples that have equal `features`, and keep those of the highest weight.

        `targets` has shape (n_samples, n_targets). At least one of `sample_weights` is positive.
        """
        first_samples, groups = _group_equal_rows(features)
        memberships = sparse.csr_array((sample_weights, (groups, np.arange(len(groups)))))
        weights = memberships.sum(axis=1)
        kept = np.argsort(-weights, kind="stable")[: min(np.count_nonzero(weights), MAX_PROTOTYPES)]
        means = features.astype(np.float64).mean(axis=0)
        total_variance = _compute_squared_norms(features).mean() - np.sum(means**2)
        return cls(
            features[first_samples[kept]],
            weights[kept],
            memberships[kept] @ targets / weights[kept, None],
            RELATIVE_BANDWIDTH * max(float(total_variance), 1e-6),
        )

    def predict_targets(self, host: Backend, features: sparse.csr_array) -> np.ndarray:
        """Return batch-invariant predictions, of shape (n_rows, n_targets)."""
        first_rows, groups = _group_equal_rows(features)
        queries, n_prototypes = features[first_rows], len(self.weights)
        n_neighbors = min(N_NEIGHBORS, n_prototypes)
        multiply_by_prototypes = self._prepare_product(host)
        offsets = (_compute_squared_norms(self.prototypes) / 2).astype(np.float32)
        query_norms = _compute_squared_norms(queries)
        predictions = np.empty((len(first_rows), self.targets.shape[1]), dtype=np.float32)

        def predict_chunk(chunk: slice) -> None:
            scores = multiply_by_prototypes(queries[chunk])
            scores -= offsets
            neighbors, top_scores = host.select_top_k(scores, n_neighbors)
            squared_distances = np.maximum(query_norms[chunk, None] - 2 * top_scores, 0)
            weights = self.weights[neighbors] * np.exp(squared_distances / -self.bandwidth)
            weights /= weights.sum(axis=1, keepdims=True) + PRIOR_WEIGHT
            predictions[chunk] = np.einsum(
                "ik,ikt->it", weights.astype(np.float32), self.targets[neighbors]
            )

        cost_per_row = n_prototypes + n_neighbors * self.targets.shape[1]
        host.run_row_chunks(predict_chunk, len(first_rows), cost_per_row)
        return predictions[groups]

    def check_fields(self, n_features: int, n_targets: int) -> None:
        """Raise a ValueError if a field has an invalid dtype, shape or value."""
        n_prototypes = self.prototypes.shape[0]
        check_field("prototypes", n_prototypes > 0 and self.prototypes.shape[1] == n_features)
        check_array("prototypes.data", self.prototypes.data, np.float32, self.prototypes.nnz)
        check_array("weights", self.weights, np.float32, n_prototypes)
        check_array("targets", self.targets, np.float32, n_prototypes, n_targets)
        check_field("bandwidth", self.bandwidth > 0)

    def _prepare_product(self, host: Backend) -> Callable[[sparse.csr_array], np.ndarray]:
        """Return a function that computes the dense product `rows @ prototypes.T`."""
        prototypes = self.prototypes
        if prototypes.nnz < MIN_DENSE_FRACTION * np.prod(prototypes.shape):
            return lambda rows: (prototypes @ rows.T.toarray(order="C")).T.copy()
        multiply = host.prepare_matmul(prototypes.toarray().T)
        return lambda rows: multiply(rows.toarray())


def _group_equal_rows(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each group of equal rows, and the group of each row."""
    hashes = matrix @ np.random.default_rng(0).random(matrix.shape[1])
    _, first_rows, groups = np.unique(hashes, return_index=True, return_inverse=True)
    return first_rows, groups


def _compute_squared_norms(matrix: sparse.csr_array) -> np.ndarray:
    return matrix.astype(np.float64).power(2) @ np.ones(matrix.shape[1])
