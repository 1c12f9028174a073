"""Dot products and linear combinations of embedding table rows, for every back end.

In this module, `table` is an embedding table of shape (n_nodes + 1, n_words), as described in
`primitives`. `vector` is one unpacked row: a float32 array of shape (2, n_words), with the high
halves of the words in its first row and the low halves in its second.

Loops process one cache line of a row, which is LANES words, per iteration. The dot products
and linear combinations serve SGD, which tolerates the error of `load_packed_unmasked`.
"""

from typing import Any

import numpy as np

from skembed._backend.simd import (
    LANES,
    broadcast_scalar,
    butterfly_add,
    extract_lane,
    load,
    load_packed,
    load_packed_unmasked,
    multiply_add,
    prefetch_2d,
    store,
    store_packed,
)
from skembed._utils.jit import inline

Lanes = Any  # A SIMD vector of LANES float32 values.
f32 = np.float32  # numba types a float literal as float64, so kernels cast their constants.

_LOG2_LANES = LANES.bit_length() - 1


@inline
def count_cache_lines(table: np.ndarray) -> int:
    """Return the number of cache lines per row of `table`."""
    return table.shape[1] >> _LOG2_LANES  # Unlike //, a shift needs no correction for the sign.


@inline
def reduce_sum(values: Lanes) -> float:
    """Return the sum of the lanes of `values`."""
    values = butterfly_add(values, values, 8)
    values = butterfly_add(values, values, 4)
    values = butterfly_add(values, values, 2)
    values = butterfly_add(values, values, 1)
    return extract_lane(values, 0)


@inline
def read_row(table: np.ndarray, row: int, vector: np.ndarray) -> None:
    """Unpack `table[row]` into `vector`."""
    for line in range(count_cache_lines(table)):
        word = line * LANES
        high, low = load_packed(table, row, word)
        store(vector, 0, word, high)
        store(vector, 1, word, low)


@inline
def write_row(table: np.ndarray, row: int, vector: np.ndarray) -> None:
    """Round `vector` to bfloat16, and pack it into `table[row]`."""
    for line in range(count_cache_lines(table)):
        word = line * LANES
        store_packed(table, row, word, load(vector, 0, word), load(vector, 1, word))


@inline
def get_four_indices(indices: np.ndarray, offset: int) -> Any:
    """Return `indices[offset : offset + 4]` as a tuple. `offset` must be non-negative."""
    start = np.uint64(offset)  # An unsigned index skips numba's wraparound of negative indices.
    return (
        indices[start],
        indices[start + np.uint64(1)],
        indices[start + np.uint64(2)],
        indices[start + np.uint64(3)],
    )


@inline
def _accumulate_products(
    table: np.ndarray, row: int, word: int, high: Lanes, low: Lanes, accumulator: Lanes
) -> Lanes:
    """Add the lane-wise products of (high, low) and the line at (row, word) to `accumulator`."""
    row_high, row_low = load_packed_unmasked(table, row, word)
    return multiply_add(low, row_low, multiply_add(high, row_high, accumulator))


@inline
def _compute_four_partial_dot_products(
    vector: np.ndarray, table: np.ndarray, indices: np.ndarray, offset: int, prefetch_offset: int
) -> Lanes:
    """Compute the dot products of `vector` with the rows `indices[offset : offset + 4]`.

    The j-th dot product is the sum of lanes j, j + 4, j + 8 and j + 12 of the result. The rows
    `indices[prefetch_offset : prefetch_offset + 4]` are prefetched.
    """
    row_0, row_1, row_2, row_3 = get_four_indices(indices, offset)
    next_row_0, next_row_1, next_row_2, next_row_3 = get_four_indices(indices, prefetch_offset)
    sum_0 = sum_1 = sum_2 = sum_3 = broadcast_scalar(f32(0))
    for line in range(count_cache_lines(table)):
        word = line * LANES
        high, low = load(vector, 0, word), load(vector, 1, word)
        sum_0 = _accumulate_products(table, row_0, word, high, low, sum_0)
        sum_1 = _accumulate_products(table, row_1, word, high, low, sum_1)
        sum_2 = _accumulate_products(table, row_2, word, high, low, sum_2)
        sum_3 = _accumulate_products(table, row_3, word, high, low, sum_3)
        prefetch_2d(table, next_row_0, word)
        prefetch_2d(table, next_row_1, word)
        prefetch_2d(table, next_row_2, word)
        prefetch_2d(table, next_row_3, word)
    return butterfly_add(butterfly_add(sum_0, sum_1, 1), butterfly_add(sum_2, sum_3, 1), 2)


@inline
def compute_dot_products(
    vector: np.ndarray, table: np.ndarray, indices: np.ndarray, offset: int, prefetch_offset: int
) -> Lanes:
    """Return the dot product of `vector` with `table[indices[offset + i]]` in each lane i.

    The rows `indices[prefetch_offset : prefetch_offset + LANES]` are prefetched. Both ranges must
    be within the bounds of `indices`.
    """
    sums_0 = _compute_four_partial_dot_products(vector, table, indices, offset, prefetch_offset)
    sums_1 = _compute_four_partial_dot_products(
        vector, table, indices, offset + 4, prefetch_offset + 4
    )
    sums_2 = _compute_four_partial_dot_products(
        vector, table, indices, offset + 8, prefetch_offset + 8
    )
    sums_3 = _compute_four_partial_dot_products(
        vector, table, indices, offset + 12, prefetch_offset + 12
    )
    return butterfly_add(butterfly_add(sums_0, sums_1, 4), butterfly_add(sums_2, sums_3, 4), 8)


@inline
def _add_scaled_line(
    table: np.ndarray, row: int, word: int, coefficient: float, high: Lanes, low: Lanes
) -> tuple[Lanes, Lanes]:
    """Return (high, low) plus `coefficient` times the line at (row, word)."""
    row_high, row_low = load_packed_unmasked(table, row, word)
    return multiply_add(coefficient, row_high, high), multiply_add(coefficient, row_low, low)


@inline
def add_four_rows(
    vector: np.ndarray, vector_scale: float, table: np.ndarray, rows: Any, coefficients: Any
) -> None:
    """Set `vector` to `vector_scale * vector + coefficients @ table[rows]`.

    `rows` and `coefficients` are tuples of length 4.
    """
    for line in range(count_cache_lines(table)):
        word = line * LANES
        high = load(vector, 0, word) * vector_scale
        low = load(vector, 1, word) * vector_scale
        high, low = _add_scaled_line(table, rows[0], word, coefficients[0], high, low)
        high, low = _add_scaled_line(table, rows[1], word, coefficients[1], high, low)
        high, low = _add_scaled_line(table, rows[2], word, coefficients[2], high, low)
        high, low = _add_scaled_line(table, rows[3], word, coefficients[3], high, low)
        store(vector, 0, word, high)
        store(vector, 1, word, low)
