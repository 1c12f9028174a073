"""The kernels behind the primitives of `Backend`, with one source for the CPU and CUDA.

A kernel has the signature `kernel(start, stop, workspace, *arguments)`, and processes the rows
`range(start, stop)`. Each output row is computed independently, so results are batch-invariant and
bitwise identical for any number of threads.

`vector_ops` describes the layout of `table` and `vector`. Indices are cast to unsigned integers in
inner loops, to skip numba's wraparound of negative indices.
"""

import math
from typing import NamedTuple

import numpy as np

from skembed._backend.simd import (
    LANES,
    broadcast_scalar,
    get_lane_range,
    insert_scheduling_barrier,
    load,
    load_packed,
    multiply_add,
    prefetch_2d,
    specialize_width,
    store,
    store_packed,
)
from skembed._backend.vector_ops import Lanes, count_cache_lines, f32, reduce_sum
from skembed._graph.csr import CsrArrays
from skembed._utils.jit import inline, kernel

PANEL_WIDTH = 2 * LANES  # The dimensions in one cache line of a table.
_PREFETCH_DISTANCE = np.uint64(16)  # In edges.


class Workspace(NamedTuple):
    """The scratch memory of one CPU thread, or of one CUDA lane group.

    It holds one unpacked table row, and `n_batches` consecutive batches of SGD samples.

    Attributes
    ----------
    batch_rows : int32 array of shape (n_batches,)
        The row that each batch updates.
    batch_keys : uint64 array of shape (n_batches,)
        The key of each batch's random stream.
    batch_edges : int64 array of shape (n_batches,)
        The edge that each batch has sampled for the current step of a random walk.
    sample_indices : int32 array of shape (n_batches * LANES,)
        The node indices of the samples, LANES per batch.
    vector : float32 array of shape (2, n_words)
        One unpacked table row.
    static_width : tuple
        The argument of `simd.specialize_width`: of length `n_words // LANES`, or empty.
    """

    batch_rows: np.ndarray
    batch_keys: np.ndarray
    batch_edges: np.ndarray
    sample_indices: np.ndarray
    vector: np.ndarray
    static_width: tuple


@inline
def _sum_neighbors(graph: CsrArrays, row: int, table: np.ndarray, vector: np.ndarray) -> float:
    """Set `vector` to `graph[row] @ table`, and return the sum of the row's weights.

    Each pass over the edges sums two cache lines, whose accumulators fit in the registers.
    """
    n_lines = count_cache_lines(table)
    edge_start, edge_stop = np.uint64(graph.indptr[row]), np.uint64(graph.indptr[row + 1])
    last_edge = np.uint64(graph.indices.shape[0] - 1)
    total_weight = 0.0
    for pair in range((n_lines + 1) >> 1):
        # With an odd number of lines, the last pass sums the same line twice.
        word_0, word_1 = 2 * pair * LANES, min(2 * pair + 1, n_lines - 1) * LANES
        high_0 = low_0 = high_1 = low_1 = broadcast_scalar(f32(0))
        total_weight = 0.0
        for edge in range(edge_start, edge_stop):
            upcoming_node = graph.indices[min(edge + _PREFETCH_DISTANCE, last_edge)]
            prefetch_2d(table, upcoming_node, word_0)
            prefetch_2d(table, upcoming_node, word_1)
            node = graph.indices[edge]
            weight = graph.data[edge] if graph.data.shape[0] > 0 else f32(1)
            high, low = load_packed(table, node, word_0)
            high_0, low_0 = multiply_add(weight, high, high_0), multiply_add(weight, low, low_0)
            insert_scheduling_barrier()
            high, low = load_packed(table, node, word_1)
            high_1, low_1 = multiply_add(weight, high, high_1), multiply_add(weight, low, low_1)
            insert_scheduling_barrier()
            total_weight += np.float64(weight)
        store(vector, 0, word_0, high_0)
        store(vector, 1, word_0, low_0)
        store(vector, 0, word_1, high_1)
        store(vector, 1, word_1, low_1)
    return total_weight


@kernel
def propagate_rows(
    start: int,
    stop: int,
    workspace: Workspace,
    graph: CsrArrays,
    damping: np.ndarray,
    source: np.ndarray,
    addend: np.ndarray,
    target: np.ndarray,
    scales: tuple[float, float, float],
) -> None:
    """Update rows of `target` as `Backend.propagate` specifies.

    `scales` holds the float32 coefficients of `source`, `addend` and `target`.
    """
    vector = specialize_width(workspace.vector, workspace.static_width)
    source = specialize_width(source, workspace.static_width)
    source_scale, addend_scale, target_scale = scales
    for row in range(start, stop):
        total_weight = _sum_neighbors(graph, row, source, vector)
        sum_scale = f32(source_scale * damping[row] / total_weight) if total_weight else f32(0)
        for line in range(count_cache_lines(source)):
            word = line * LANES
            addend_high, addend_low = load_packed(addend, row, word)
            high, low = load_packed(target, row, word)
            high = multiply_add(addend_high, addend_scale, high * target_scale)
            low = multiply_add(addend_low, addend_scale, low * target_scale)
            high = multiply_add(load(vector, 0, word), sum_scale, high)
            low = multiply_add(load(vector, 1, word), sum_scale, low)
            store_packed(target, row, word, high, low)


@kernel
def fold_in_rows(
    start: int,
    stop: int,
    workspace: Workspace,
    graph: CsrArrays,
    row_offset: int,
    table: np.ndarray,
    norm: float,
    out: np.ndarray,
) -> None:
    """Set `out[i]` to the weighted mean of the neighbors of row `row_offset + i` of `graph`.

    The mean is rescaled to the L2 norm `norm`, unless `norm` is 0. `out` is float32 of shape
    (n_rows, 2 * n_words).
    """
    vector = specialize_width(workspace.vector, workspace.static_width)
    table = specialize_width(table, workspace.static_width)
    n_words = table.shape[1]
    for row in range(start, stop):
        total_weight = _sum_neighbors(graph, row_offset + row, table, vector)
        squares = broadcast_scalar(f32(0))
        for line in range(count_cache_lines(table)):
            high, low = load(vector, 0, line * LANES), load(vector, 1, line * LANES)
            squares = multiply_add(high, high, multiply_add(low, low, squares))
        squared_norm = reduce_sum(squares)
        divisor = math.sqrt(np.float64(squared_norm)) / norm if norm else total_weight
        scale = f32(1 / divisor) if squared_norm else f32(0)
        for line in range(count_cache_lines(table)):
            word = line * LANES
            store(out, row, word, load(vector, 0, word) * scale)
            store(out, row, n_words + word, load(vector, 1, word) * scale)


@kernel
def unpack_rows(
    start: int, stop: int, workspace: Workspace, table: np.ndarray, out: np.ndarray
) -> None:
    """Convert rows of `table` to `out`, which is float32 of shape (n_rows, 2 * n_words)."""
    n_words = table.shape[1]
    for row in range(start, stop):
        for line in range(count_cache_lines(table)):
            word = line * LANES
            high, low = load_packed(table, row, word)
            store(out, row, word, high)
            store(out, row, n_words + word, low)


@kernel
def pack_rows(
    start: int, stop: int, workspace: Workspace, vectors: np.ndarray, table: np.ndarray
) -> None:
    """Convert rows of `vectors`, which is float32 of shape (n_rows, 2 * n_words), to `table`."""
    n_words = table.shape[1]
    for row in range(start, stop):
        for line in range(count_cache_lines(table)):
            word = line * LANES
            high, low = load(vectors, row, word), load(vectors, row, n_words + word)
            store_packed(table, row, word, high, low)


@kernel
def multiply_rows(
    start: int,
    stop: int,
    workspace: Workspace,
    left: np.ndarray,
    panels: np.ndarray,
    out: np.ndarray,
) -> None:
    """Compute rows of `out = left @ right`, in register tiles of 6 rows by LANES columns.

    `left` has shape (n_rows, n_inner), and `out` has shape (n_rows, n_panels * LANES). `panels`,
    of shape (n_panels * n_inner, LANES), stacks the column panels of `right` vertically. All three
    are float32. A tile takes 12 of the 16 vector registers of AVX2.
    """
    n_inner = left.shape[1]
    last_row = stop - 1
    panels = specialize_width(panels, (0,))
    for panel in range(count_cache_lines(out)):
        for first_row in range(start, stop, 6):
            # An incomplete tile repeats the last row.
            row_0 = np.uint64(first_row)
            row_1 = np.uint64(min(first_row + 1, last_row))
            row_2 = np.uint64(min(first_row + 2, last_row))
            row_3 = np.uint64(min(first_row + 3, last_row))
            row_4 = np.uint64(min(first_row + 4, last_row))
            row_5 = np.uint64(min(first_row + 5, last_row))
            sums_0 = sums_1 = sums_2 = sums_3 = sums_4 = sums_5 = broadcast_scalar(f32(0))
            first_index = np.uint64(panel * n_inner)
            for inner in range(np.uint64(n_inner)):
                panel_row = load(panels, first_index + inner, 0)
                sums_0 = multiply_add(left[row_0, inner], panel_row, sums_0)
                sums_1 = multiply_add(left[row_1, inner], panel_row, sums_1)
                sums_2 = multiply_add(left[row_2, inner], panel_row, sums_2)
                sums_3 = multiply_add(left[row_3, inner], panel_row, sums_3)
                sums_4 = multiply_add(left[row_4, inner], panel_row, sums_4)
                sums_5 = multiply_add(left[row_5, inner], panel_row, sums_5)
            column = panel * LANES
            store(out, row_0, column, sums_0)
            store(out, row_1, column, sums_1)
            store(out, row_2, column, sums_2)
            store(out, row_3, column, sums_3)
            store(out, row_4, column, sums_4)
            store(out, row_5, column, sums_5)


@kernel
def sum_rows(
    start: int,
    stop: int,
    workspace: Workspace,
    vectors: np.ndarray,
    indptr: np.ndarray,
    members: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the rows `members[indptr[group] : indptr[group + 1]]` of `vectors` to `out[group]`.

    If `out` has twice as many columns as `vectors`, its second half gets the sums of squares.
    """
    n_columns = vectors.shape[1]
    for group in range(start, stop):
        sums, square_sums = out[group, :n_columns], out[group, n_columns:]
        for position in range(indptr[group], indptr[group + 1]):
            upcoming_row = members[min(position + 4, members.shape[0] - 1)]
            for line in range(count_cache_lines(vectors)):
                prefetch_2d(vectors, upcoming_row, line * LANES)
            vector = vectors[members[position]]
            for column in get_lane_range(n_columns):
                sums[column] += vector[column]
            for column in get_lane_range(square_sums.shape[0]):
                square_sums[column] += vector[column] * vector[column]


@kernel
def sum_table_rows(
    start: int,
    stop: int,
    workspace: Workspace,
    table: np.ndarray,
    indptr: np.ndarray,
    members: np.ndarray,
    out: np.ndarray,
) -> None:
    """Like `sum_rows`, for the packed rows of `table`. `out` has shape (n_groups, 4 * n_words)."""
    n_words = table.shape[1]
    for group in range(start, stop):
        for position in range(indptr[group], indptr[group + 1]):
            upcoming_row = members[min(position + 8, members.shape[0] - 1)]
            for line in range(count_cache_lines(table)):
                word = line * LANES
                prefetch_2d(table, upcoming_row, word)
                high, low = load_packed(table, members[position], word)
                _accumulate(out, group, word, high)
                _accumulate(out, group, n_words + word, low)
                _accumulate(out, group, 2 * n_words + word, high * high)
                _accumulate(out, group, 3 * n_words + word, low * low)


@inline
def _accumulate(out: np.ndarray, row: int, column: int, values: Lanes) -> None:
    """Add `values` to `out[row, column : column + LANES]`."""
    store(out, row, column, load(out, row, column) + values)


@inline
def _is_ranked_lower(score: float, index: int, other_score: float, other_index: int) -> bool:
    """Compare two entries by score. Of equal scores, the one at the higher index ranks lower."""
    return score < other_score or (score == other_score and index > other_index)


@inline
def _sift_down(
    indices: np.ndarray, scores: np.ndarray, row: int, heap_size: int, index: int, score: float
) -> None:
    """Replace the root of a min-heap with the entry (index, score), and restore the heap order.

    The heap is `indices[row, :heap_size]` and `scores[row, :heap_size]`.
    """
    parent, child = 0, 1
    while child < heap_size:
        sibling = child + 1
        if sibling < heap_size and _is_ranked_lower(
            scores[row, sibling], indices[row, sibling], scores[row, child], indices[row, child]
        ):
            child = sibling
        if not _is_ranked_lower(scores[row, child], indices[row, child], score, index):
            break
        scores[row, parent] = scores[row, child]
        indices[row, parent] = indices[row, child]
        parent, child = child, 2 * child + 1
    scores[row, parent] = score
    indices[row, parent] = index


@kernel
def select_top_k(
    start: int,
    stop: int,
    workspace: Workspace,
    scores: np.ndarray,
    n_columns: int,
    top_indices: np.ndarray,
    top_scores: np.ndarray,
) -> None:
    """Select the k highest of `scores[row, :n_columns]`, in O(n_columns log k) time per row.

    The outputs `top_indices` and `top_scores` have shape (n_rows, k), and must be initialized to
    -1 and -inf. Each of their rows serves as a min-heap, and is then sorted in descending order.
    """
    k = top_scores.shape[1]
    for offset in get_lane_range(stop - start):
        row = np.uint64(start + offset)
        min_score = top_scores[row, 0]
        for column in range(n_columns):
            score = scores[row, np.uint64(column)]
            if score > min_score:
                _sift_down(top_indices, top_scores, row, k, column, score)
                min_score = top_scores[row, 0]

        # Heapsort: repeatedly move the root to the end of the shrinking heap.
        for heap_size in range(k - 1, 0, -1):
            last_index, last_score = top_indices[row, heap_size], top_scores[row, heap_size]
            top_indices[row, heap_size] = top_indices[row, 0]
            top_scores[row, heap_size] = top_scores[row, 0]
            _sift_down(top_indices, top_scores, row, heap_size, last_index, last_score)
