"""The kernel of the proximal step on the prior and on O3, which updates packed rows in place."""

import numpy as np

from skembed._backend.kernels import Workspace
from skembed._backend.simd import (
    LANES,
    broadcast_scalar,
    get_lane_range,
    load,
    load_packed,
    multiply_add,
    store,
    store_packed,
    synchronize_lanes,
)
from skembed._backend.vector_ops import Lanes, count_cache_lines, f32, reduce_sum
from skembed._utils.jit import inline, kernel


@inline
def _load_target(targets: tuple, dimension: int) -> Lanes:
    """Return LANES values of ψ from `dimension` on, for (means, label, cell_offsets, cell)."""
    means, label, cell_offsets, cell = targets
    return load(means, label, dimension) + load(cell_offsets, cell, dimension)


@kernel
def apply_proximal_steps(
    start: int,
    stop: int,
    workspace: Workspace,
    initial_table: np.ndarray,
    labels: np.ndarray,
    means: np.ndarray,
    cells: np.ndarray,
    cell_offsets: np.ndarray,
    matrices: np.ndarray,
    prior_shrinkage: float,
    table: np.ndarray,
    losses: np.ndarray,
) -> None:
    """Move each vector x of `table` toward its initial value x⁰, and then toward its target ψ.

    The steps are `prior_shrinkage * (x⁰ − x)` and `(ψ − x) @ matrices[labels[row]]`, where ψ is
    `means[labels[row]] + cell_offsets[cells[row]]`. A row labeled -1 takes only the first.

    `matrices` is float32 of shape (n_labels, n_dimensions, n_dimensions), or (n_labels, 1,
    n_dimensions) for diagonals. If its first axis has length 1, all labels share one matrix.
    `losses`, of shape (2, n_rows), receives ‖x⁰ − x‖² and the product of ψ − x and the second step.
    """
    n_words, residuals = table.shape[1], workspace.vector
    for row in range(start, stop):
        label = max(labels[row], 0)
        targets = means, label, cell_offsets, max(cells[row], 0)
        matrix = matrices[min(label, matrices.shape[0] - 1)]
        prior_losses = o3_losses = broadcast_scalar(f32(0))
        for line in range(count_cache_lines(table)):
            word = line * LANES
            high, low = load_packed(table, row, word)
            high_step, low_step = load_packed(initial_table, row, word)
            high_step, low_step = high_step - high, low_step - low
            prior_losses = prior_losses + multiply_add(high_step, high_step, low_step * low_step)
            high = multiply_add(high_step, prior_shrinkage, high)
            low = multiply_add(low_step, prior_shrinkage, low)
            if labels[row] < 0:
                store_packed(table, row, word, high, low)
            store(residuals, 0, word, _load_target(targets, word) - high)
            store(residuals, 1, word, _load_target(targets, n_words + word) - low)
        synchronize_lanes()

        for line in range(count_cache_lines(table) if labels[row] >= 0 else 0):
            word = line * LANES
            high_residual, low_residual = load(residuals, 0, word), load(residuals, 1, word)
            if matrix.shape[0] == 1:
                high_step = high_residual * load(matrix, 0, word)
                low_step = low_residual * load(matrix, 0, n_words + word)
            else:
                high_step = low_step = broadcast_scalar(f32(0))
                for inner in range(2 * n_words):
                    residual = (
                        residuals[0, inner] if inner < n_words else residuals[1, inner - n_words]
                    )
                    high_step = multiply_add(residual, load(matrix, inner, word), high_step)
                    low_step = multiply_add(residual, load(matrix, inner, n_words + word), low_step)
            o3_losses = o3_losses + multiply_add(high_residual, high_step, low_residual * low_step)
            high = _load_target(targets, word) - high_residual
            low = _load_target(targets, n_words + word) - low_residual
            store_packed(table, row, word, high + high_step, low + low_step)
        prior_loss, o3_loss = reduce_sum(prior_losses), reduce_sum(o3_losses)
        for _ in get_lane_range(1):  # Only one lane writes.
            losses[0, row], losses[1, row] = prior_loss, o3_loss
        synchronize_lanes()
