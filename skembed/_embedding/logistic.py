"""The logistic loss and its gradient step on a batch of 16 samples, for every back end."""

import numpy as np

from skembed._backend.simd import extract_lane, multiply_add, select_less
from skembed._backend.vector_ops import (
    Lanes,
    add_four_rows,
    compute_dot_products,
    f32,
    get_four_indices,
    reduce_sum,
)
from skembed._utils.jit import inline

_MAX_LOGIT = 9.9  # Beyond it, the approximation of the sigmoid leaves the interval [0, 1].


@inline
def compute_sigmoid(logits: Lanes) -> Lanes:
    """Compute σ(x) = (1 + tanh(x / 2)) / 2 to within 6e-5, by a Padé approximant of tanh."""
    x = select_less(f32(_MAX_LOGIT), logits, f32(_MAX_LOGIT), logits)
    x = select_less(logits, f32(-_MAX_LOGIT), f32(-_MAX_LOGIT), x)
    x_squared = x * x
    numerator = multiply_add(x_squared, f32(1 / 256), f32(189 / 32))
    numerator = multiply_add(numerator, x_squared, f32(17325 / 16))
    numerator = multiply_add(numerator, x_squared, f32(135135 / 4))
    denominator = multiply_add(x_squared, f32(7 / 16), f32(1575 / 8))
    denominator = multiply_add(denominator, x_squared, f32(31185 / 2))
    denominator = multiply_add(denominator, x_squared, f32(135135))
    return multiply_add(x, numerator / denominator, f32(0.5))


@inline
def compute_logistic_loss(margins: Lanes, residuals: Lanes) -> Lanes:
    """Approximate −log σ(margins), given `residuals` = σ(−margins).

    With p = σ(−|margin|) ≤ 1/2, the loss is max(−margin, 0) − log(1 − p). The logarithm is a
    polynomial approximation of −log(1 − p) = 2 artanh(z), where z = p / (2 − p).
    """
    p = select_less(margins, f32(0), f32(1) - residuals, residuals)
    z = p / (f32(2) - p)
    z_squared = z * z
    polynomial = multiply_add(multiply_add(z_squared, f32(0.44), f32(2 / 3)), z_squared, f32(2))
    losses = z * polynomial
    return select_less(margins, f32(0), losses - margins, losses)


@inline
def _add_four_samples(
    vector: np.ndarray,
    vector_scale: float,
    table: np.ndarray,
    sample_indices: np.ndarray,
    offset: int,
    coefficients: Lanes,
    first_lane: int,
) -> None:
    """Scale `vector`, and add the samples in four lanes, each multiplied by its coefficient.

    The sample in lane i is `table[sample_indices[offset + i]]`.
    """
    four_coefficients = (
        extract_lane(coefficients, first_lane),
        extract_lane(coefficients, first_lane + 1),
        extract_lane(coefficients, first_lane + 2),
        extract_lane(coefficients, first_lane + 3),
    )
    rows = get_four_indices(sample_indices, offset + first_lane)
    add_four_rows(vector, vector_scale, table, rows, four_coefficients)


@inline
def apply_gradient_step(
    vector: np.ndarray,
    frozen: np.ndarray,
    sample_indices: np.ndarray,
    offset: int,
    prefetch_offset: int,
    weights: Lanes,
    learning_rate: float,
    decay: float,
    logit_bias: float,
    gradient_limit: float,
) -> Lanes:
    """Set `vector` to `decay * vector - learning_rate * gradient`, for one batch of samples.

    The loss of sample i, with c = `frozen[sample_indices[offset + i]]` and w = `weights[i]`, is
    −|w| log σ(sign(w) (vector · c + logit_bias)). Negative samples therefore have w < 0.

    Parameters
    ----------
    vector : float32 array of shape (2, n_words)
        The unpacked row to update in place.
    frozen : embedding table
        The vectors of the samples.
    sample_indices : int32 array
        Row indices of `frozen`.
    offset, prefetch_offset : int
        The start in `sample_indices` of this batch, and of a later batch to prefetch.
    weights : Lanes
        The signed weight of each sample.
    learning_rate, decay, logit_bias : float32
        As in the formulas above.
    gradient_limit : float32
        The gradient is a linear combination of the samples. It is rescaled so that the L1 norm of
        its coefficients is at most this value. 0 disables the clipping.

    Returns
    -------
    Lanes
        The loss of each sample before the step.
    """
    signs = select_less(weights, f32(0), f32(-1), f32(1))
    dot_products = compute_dot_products(vector, frozen, sample_indices, offset, prefetch_offset)
    margins = signs * (dot_products + logit_bias)
    residuals = compute_sigmoid(f32(0) - margins)
    absolute_weights = weights * signs
    if gradient_limit:
        l1_norm = reduce_sum(residuals * absolute_weights)
        learning_rate = learning_rate * gradient_limit / max(l1_norm, gradient_limit)
    coefficients = residuals * (weights * learning_rate)
    _add_four_samples(vector, decay, frozen, sample_indices, offset, coefficients, 0)
    _add_four_samples(vector, f32(1), frozen, sample_indices, offset, coefficients, 4)
    _add_four_samples(vector, f32(1), frozen, sample_indices, offset, coefficients, 8)
    _add_four_samples(vector, f32(1), frozen, sample_indices, offset, coefficients, 12)
    return absolute_weights * compute_logistic_loss(margins, residuals)
