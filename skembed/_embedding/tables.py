"""Dense operations on whole embedding tables, which stay packed and on their device."""

import math

import numpy as np

from skembed._backend.kernels import Workspace
from skembed._backend.primitives import Array, Backend
from skembed._backend.simd import (
    LANES,
    broadcast_scalar,
    get_lane_range,
    load,
    load_packed,
    multiply_add,
    store_packed,
)
from skembed._backend.vector_ops import Lanes, count_cache_lines, f32, reduce_sum
from skembed._embedding.counter_rng import draw_uint64
from skembed._utils.jit import inline, kernel

COST_PER_WORD = 1 / 32  # In SGD samples. See `Backend.launch_kernel`.


def rescale_rows(
    backend: Backend,
    table: Array,
    norm: float = 0.0,
    *,
    column_scales: np.ndarray | float = 1.0,
    column_offsets: np.ndarray | float = 0.0,
    row_scales: Array = None,
    out: Array = None,
) -> Array:
    """Map each vector x of `table` to `x * column_scales + column_offsets`, and then scale it.

    Parameters
    ----------
    backend : Backend
    table : embedding table
    norm : float
        Unless it is 0, each nonzero result is scaled to this L2 norm.
    column_scales, column_offsets : float or host array of shape (n_dimensions,)
        `n_dimensions` is that of `out`.
    row_scales : float32 device array of shape (n_nodes,), optional
        The last factor of each row.
    out : embedding table, optional
        The output, by default `table` itself. A narrower one receives the leading dimensions.

    Returns
    -------
    embedding table
        `out`.
    """
    out = table if out is None else out
    coefficients = np.empty((2, 2 * out.shape[1]), np.float32)
    coefficients[0], coefficients[1] = column_scales, column_offsets
    if row_scales is None:
        row_scales = np.empty(0, np.float32)
    inputs = backend.to_device((table, coefficients, row_scales))
    cost = COST_PER_WORD * out.shape[1]
    backend.launch_kernel(_rescale_rows, len(out) - 1, LANES, *inputs, f32(norm), out, cost=cost)
    return out


def make_random_table(backend: Backend, row_scales: Array, n_dimensions: int, seed: int) -> Array:
    """Make a table of uniform noise with the mean 0 and the standard deviations `row_scales`.

    `row_scales` is a float32 device array of shape (n_nodes,).
    """
    table = backend.allocate_table(len(row_scales), n_dimensions)
    arguments = backend.to_device(row_scales), np.uint64(seed), table
    cost = 4 * COST_PER_WORD * table.shape[1]
    backend.launch_kernel(_fill_random_rows, len(row_scales), LANES, *arguments, cost=cost)
    return table


def multiply_table(backend: Backend, table: Array, matrix: np.ndarray) -> None:
    """Multiply the vectors of `table` in place by the square host `matrix`.

    BLAS computes the product, so it is reproducible but not batch-invariant.
    """
    matrix = backend.to_device(matrix.astype(np.float32))

    def multiply_chunk(rows: slice) -> None:
        backend.pack_rows(backend.unpack_rows(table[rows]) @ matrix, table[rows])

    backend.run_row_chunks(multiply_chunk, len(table) - 1, len(matrix))


def compute_gram_matrix(backend: Backend, table: Array, row_scales: Array) -> np.ndarray:
    """Return XᵀX as a float64 host array, where X is the vectors of `table` times `row_scales`.

    `row_scales` is a float32 device array of shape (n_nodes,).
    """

    def compute_chunk_gram(rows: slice) -> Array:
        vectors = backend.unpack_rows(table[rows])
        vectors *= row_scales[rows, None]
        return vectors.T @ vectors

    n_dimensions = 2 * table.shape[1]
    gram = backend.xp.zeros((n_dimensions, n_dimensions))
    for chunk_gram in backend.map_row_chunks(compute_chunk_gram, len(table) - 1, n_dimensions):
        gram += chunk_gram
    return backend.to_host(gram)


@inline
def _load_mapped(table: np.ndarray, coefficients: np.ndarray, row: int, dimension: int) -> Lanes:
    """Return LANES values of a vector from `dimension` on, scaled and offset by `coefficients`."""
    is_high = dimension < table.shape[1]
    high, low = load_packed(table, row, dimension if is_high else dimension - table.shape[1])
    scales, offsets = load(coefficients, 0, dimension), load(coefficients, 1, dimension)
    return multiply_add(high if is_high else low, scales, offsets)


@kernel
def _rescale_rows(
    start: int,
    stop: int,
    workspace: Workspace,
    table: np.ndarray,
    coefficients: np.ndarray,
    row_scales: np.ndarray,
    norm: float,
    out: np.ndarray,
) -> None:
    """See `rescale_rows`. `coefficients` stacks the column scales and the column offsets."""
    n_words = out.shape[1]
    for row in range(start, stop):
        scale = row_scales[row] if row_scales.shape[0] > 0 else f32(1)
        if norm:
            squares = broadcast_scalar(f32(0))
            for line in range(count_cache_lines(out)):
                high = _load_mapped(table, coefficients, row, line * LANES)
                low = _load_mapped(table, coefficients, row, n_words + line * LANES)
                squares = squares + multiply_add(high, high, low * low)
            scale *= norm / f32(math.sqrt(reduce_sum(squares) + f32(1e-30)))
        for line in range(count_cache_lines(out)):
            high = _load_mapped(table, coefficients, row, line * LANES)
            low = _load_mapped(table, coefficients, row, n_words + line * LANES)
            store_packed(out, row, line * LANES, high * scale, low * scale)


@kernel
def _fill_random_rows(
    start: int,
    stop: int,
    workspace: Workspace,
    row_scales: np.ndarray,
    seed: np.uint64,
    table: np.ndarray,
) -> None:
    """See `make_random_table`. Each word takes the two signed halves of one random value."""
    values = workspace.vector
    for row in range(start, stop):
        scale = row_scales[row] * f32(12**0.5 / 2**32)
        for line in range(count_cache_lines(table)):
            for lane in get_lane_range(LANES):
                random_bits = draw_uint64(seed, row * table.shape[1] + line * LANES + lane)
                values[0, lane] = np.int32(random_bits >> np.uint64(32))
                values[1, lane] = np.int32(random_bits)
            high, low = load(values, 0, 0) * scale, load(values, 1, 0) * scale
            store_packed(table, row, line * LANES, high, low)
