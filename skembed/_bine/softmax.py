"""Softmax regression over each query's candidates (the conditional logit model)."""

from typing import NamedTuple

import numpy as np

# Newton's method stops once it predicts a smaller decrease of the loss. It then takes that last
# step, which converges quadratically.
LOSS_TOLERANCE = 0.02
MAX_EVALUATIONS = 100


class _Evaluation(NamedTuple):
    """The softmax at one value of the optimization variables."""

    z_scores: np.ndarray  # (n_free_features,)
    probabilities: np.ndarray  # (n_candidates, n_queries)
    loss: float  # The negative log posterior.


def fit_softmax_regression(
    features: np.ndarray,
    targets: np.ndarray,
    is_valid: np.ndarray,
    prior_means: np.ndarray,
    prior_stds: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Return the maximum a posteriori weights under a Gaussian prior, and their log-likelihood.

    The loss is convex, and is minimized by Newton's method with step halving, in float32.

    Parameters
    ----------
    features : ndarray of shape (n_queries, n_candidates, n_features)
        A candidate's logit is the dot product of its features with the weights. Fortran order
        avoids a transposition.
    targets : ndarray of shape (n_queries, n_candidates)
        Each row sums to 1, and is 0 at invalid candidates.
    is_valid : ndarray of shape (n_queries, n_candidates)
        False for padding, which is excluded from the softmax.
    prior_means, prior_stds : ndarray of shape (n_features,)
        A standard deviation of 0 fixes the weight at its mean.
    """
    # With the queries on the last axis, the reductions over the candidates are vectorized.
    features = np.ascontiguousarray(features.T, dtype=np.float32)
    targets = np.ascontiguousarray(targets.T, dtype=np.float32)
    prior_logits = np.tensordot(prior_means.astype(np.float32), features, axes=1)
    padding_logits = np.where(is_valid.T, np.float32(0), np.float32(-np.inf)).copy(order="C")
    # The optimization variables are the prior z-scores of the free weights.
    is_free = prior_stds > 0
    scaled_features = features[is_free]
    scaled_features *= prior_stds[is_free, None, None].astype(np.float32)
    matrix_shape = len(scaled_features), targets.size
    design_matrix = scaled_features.reshape(matrix_shape)

    def evaluate_loss(z_scores: np.ndarray) -> _Evaluation:
        logits = prior_logits + (z_scores.astype(np.float32) @ design_matrix).reshape(targets.shape)
        logits -= (logits + padding_logits).max(axis=0)
        probabilities = np.exp(logits + padding_logits)
        totals = probabilities.sum(axis=0)
        probabilities /= totals
        losses = np.log(totals) - np.einsum("cq,cq->q", targets, logits)
        loss = z_scores @ z_scores / 2 + losses.sum(dtype=np.float64)
        return _Evaluation(z_scores, probabilities, float(loss))

    def compute_newton_step(point: _Evaluation) -> tuple[np.ndarray, float]:
        """Return the step, and the decrease of the loss that it predicts."""
        gradient = design_matrix @ (point.probabilities - targets).ravel() + point.z_scores
        means = np.einsum("fcq,cq->fq", scaled_features, point.probabilities)
        deviations = scaled_features - means[:, None]
        deviations *= np.sqrt(point.probabilities)
        deviations = deviations.reshape(matrix_shape)
        step = np.linalg.solve(deviations @ deviations.T + np.eye(len(gradient)), -gradient)
        return step, float(-gradient @ step / 2)

    point = evaluate_loss(np.zeros(len(design_matrix)))
    step, decrease = compute_newton_step(point)
    for _ in range(MAX_EVALUATIONS):
        candidate = evaluate_loss(point.z_scores + step)
        if decrease < LOSS_TOLERANCE:
            point = candidate
            break
        if candidate.loss < point.loss:
            point = candidate
            step, decrease = compute_newton_step(point)
        else:
            step, decrease = step / 2, decrease / 2
    weights = prior_means.astype(np.float64)
    weights[is_free] += prior_stds[is_free] * point.z_scores
    return weights, float(point.z_scores @ point.z_scores / 2 - point.loss)
