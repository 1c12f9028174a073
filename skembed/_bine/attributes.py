"""Regression from node attributes to latent factors, for nodes with few or no edges."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from skembed._attributes.encoding import AttributeEncoder
from skembed._backend.primitives import Backend
from skembed._bine.kernel_regression import KernelRegression
from skembed._graph.attributes import Attributes
from skembed._utils.records import check_array

RIDGE_PENALTY = 3.0
MAX_CG_ITERATIONS = 20
CG_TOLERANCE = 0.01
# A node's attributes count as this many edges.
ATTRIBUTE_PSEUDODEGREE = 1
# The regression uses the encoder's features, and not their projection.
N_ENCODER_DIMENSIONS = 1


class AttributeRegression(NamedTuple):
    """A map from the attributes of one side to n_targets values per node.

    It is a ridge regression, plus a kernel regression of its residuals, which captures the
    combinations of attributes.

    The targets are the latent factors, and for columns also the two column terms. The prediction
    for a node whose attributes are unknown is zero.
    """

    encoder: AttributeEncoder
    coefficients: np.ndarray  # (n_features, n_targets)
    intercepts: np.ndarray  # (n_targets,)
    residual_model: KernelRegression | None  # None if no node has both edges and attributes.
    predictions: np.ndarray  # (n_nodes, n_targets), for the fitted nodes.

    @classmethod
    def fit(
        cls, host: Backend, table: Attributes, targets: np.ndarray, degrees: np.ndarray, seed: int
    ) -> Self:
        """Fit `targets`, of shape (n_nodes, n_targets). Nodes with more edges have more weight."""
        encoder, features, _ = AttributeEncoder.fit(table, N_ENCODER_DIMENSIONS, seed)
        has_attributes = np.asarray((features != 0).sum(axis=1)) > 0
        sample_weights = (np.sqrt(degrees) * has_attributes).astype(np.float32)
        sample_weights /= sample_weights.sum() / max(np.count_nonzero(sample_weights), 1) or 1
        coefficients, intercepts = _solve_ridge(features, targets, sample_weights)
        regression = cls(encoder, coefficients, intercepts, None, targets[:0])
        features = sparse.csr_array(features)
        if sample_weights.any():
            residuals = targets - regression._apply_models(host, features)
            residual_model = KernelRegression.fit(features, residuals, sample_weights)
            regression = regression._replace(residual_model=residual_model)
        return regression._replace(predictions=regression._apply_models(host, features))

    def predict_targets(self, host: Backend, table: Attributes) -> np.ndarray:
        """Return the predictions for the rows of `table`, of shape (n_rows, n_targets)."""
        return self._apply_models(host, sparse.csr_array(self.encoder.extract_features(table)))

    def check_fields(self, n_nodes: int, n_targets: int) -> None:
        """Raise a ValueError if a field has an invalid dtype or shape."""
        self.encoder.check_fields(N_ENCODER_DIMENSIONS)
        n_features = len(self.encoder.feature_names)
        check_array("coefficients", self.coefficients, np.float32, n_features, n_targets)
        check_array("intercepts", self.intercepts, np.float32, n_targets)
        check_array("predictions", self.predictions, np.float32, n_nodes, n_targets)
        if self.residual_model is not None:
            self.residual_model.check_fields(n_features, n_targets)

    def _apply_models(self, host: Backend, features: sparse.csr_array) -> np.ndarray:
        # Unlike BLAS, a sparse product is batch-invariant.
        predictions = features @ self.coefficients + self.intercepts
        if self.residual_model is not None:
            predictions += self.residual_model.predict_targets(host, features)
        predictions *= (np.diff(features.indptr) > 0)[:, None]
        return predictions.astype(np.float32, copy=False)


def compute_prediction_weights(degrees: np.ndarray) -> np.ndarray:
    """Return the weight with which a node's prediction is added to its latent factors."""
    return (ATTRIBUTE_PSEUDODEGREE / (ATTRIBUTE_PSEUDODEGREE + degrees)).astype(np.float32)


def _solve_ridge(
    features: np.ndarray | sparse.csr_array, targets: np.ndarray, sample_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and the intercepts of a weighted ridge regression.

    scikit-learn's solvers either build a Gram matrix or iterate over the targets. This runs
    conjugate gradients on all targets at once, in O(n_stored_features × n_targets) per iteration.
    """
    shape = features.shape[1], targets.shape[1]
    total_weight = max(sample_weights.sum(), np.float32(1e-9))
    feature_means = sample_weights @ features / total_weight
    target_means = sample_weights @ targets / total_weight
    variances = sample_weights @ (features * features) - total_weight * feature_means**2
    diagonal = np.repeat(np.maximum(variances, 0) + RIDGE_PENALTY, shape[1])

    def multiply_by_gram_matrix(vector: np.ndarray) -> np.ndarray:
        coefficients = vector.reshape(shape)
        values = features @ coefficients - feature_means @ coefficients
        values *= sample_weights[:, None]
        return (features.T @ values + RIDGE_PENALTY * coefficients).ravel()

    moments = features.T @ ((targets - target_means) * sample_weights[:, None])
    solution, _ = cg(
        LinearOperator((moments.size,) * 2, multiply_by_gram_matrix, dtype=np.float32),
        moments.ravel(),
        rtol=CG_TOLERANCE,
        maxiter=MAX_CG_ITERATIONS,
        M=sparse.diags_array(1 / diagonal),
    )
    coefficients = solution.reshape(shape).astype(np.float32)
    return coefficients, (target_means - feature_means @ coefficients).astype(np.float32)
