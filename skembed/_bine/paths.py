"""The transition tables, which give the probabilities of walks from a row to a column.

The first hop follows a profile of the row, and the others are precomputed in a sparse table. The
path table holds two hops through a row. It represents the implicit relations among columns at full
rank, whereas the vectors are a low-rank approximation. The sequence table is the same, except that
the last hop leads to an edge that is simultaneous or follows soon. Probabilities are in percent.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skembed._backend.accumulator import LabelAccumulator
from skembed._backend.graph_primitives import compute_indptr
from skembed._backend.kernels import Workspace
from skembed._backend.primitives import Array, Backend
from skembed._backend.simd import get_lane_range, prefetch_1d
from skembed._bine.edges import BipartiteEdges
from skembed._bine.sparse_ops import (
    NO_DATA,
    concatenate_arrays,
    partition_blocks,
    sort_rows,
    transpose_graph,
)
from skembed._embedding.counter_rng import draw_uint64, sample_index
from skembed._graph.csr import CsrArrays
from skembed._utils.jit import kernel

# The pruning threshold for a column of mean degree, in percent. It bounds the size of the table.
MIN_PATH_PROBABILITY = 0.15
# The second hop follows at most fan_out = PATHS_PER_COLUMN / (the column's degree) of a row's
# edges, clipped to FAN_OUT_RANGE. This keeps the cost O(n_edges).
PATHS_PER_COLUMN = 4096
FAN_OUT_RANGE = 24, 256
MAX_FIRST_HOPS = 512  # The edges of a column of higher degree are subsampled.
PREFETCH_DISTANCE = 4  # In first hops.
SEQUENCE_WINDOW = 4  # The number of later edges that an edge leads to in the sequence table.


class Segments(NamedTuple):
    """The targets of the second hop. Segment i is `indices[starts[i]:stops[i]]`."""

    starts: np.ndarray
    stops: np.ndarray
    indices: np.ndarray
    data: np.ndarray  # Weights with a mean of 1, or empty if all are 1.


class ColumnSampling(NamedTuple):
    """The parameters of each column's row of a table, all of shape (n_columns,)."""

    strides: np.ndarray  # Of the systematic sample of its first hops.
    fan_outs: np.ndarray
    scales: np.ndarray  # The factor of its probabilities.
    pruning_thresholds: np.ndarray
    capacities: np.ndarray  # The maximum number of its entries.


def build_tables(
    backend: Backend,
    graph: BipartiteEdges,
    column_masks: Sequence[np.ndarray | bool],
    mean_degree: float,
) -> tuple[CsrArrays, CsrArrays]:
    """Return the path table and the sequence table on the device, of shape (n_columns, n_columns).

    Each table has entries only for the source columns in its mask, a scalar or of shape
    (n_columns,). `mean_degree` is that of the columns with edges. The diagonals are omitted, and
    the indices are not sorted.
    """
    (rows, columns), (path_mask, sequence_mask) = graph.sides, column_masks
    degrees = columns.degrees
    paths = sequences = backend.to_device(make_empty_table(len(degrees)))
    if np.any(path_mask):
        indptr, indices, confidences = rows.graph
        segments = Segments(indptr[:-1], indptr[1:], indices, confidences)
        sampling = _choose_sampling(degrees, path_mask, mean_degree, np.ones(len(degrees)))
        paths = _build_table(backend, columns.graph, segments, sampling)
    if np.any(sequence_mask) and len(graph.times):
        sampling = _choose_sampling(degrees, sequence_mask, mean_degree, degrees / (degrees + 1))
        sequences = _build_table(backend, *_make_sequence_hops(backend, graph), sampling)
    return paths, sequences


def make_empty_table(n_columns: int) -> CsrArrays:
    """Return a table of shape (n_columns, n_columns) without entries."""
    indptr = np.zeros(n_columns + 1, dtype=np.int64)
    return CsrArrays(indptr, np.empty(0, np.int32), np.empty(0, np.float32))


def compute_mean_degree(column_degrees: np.ndarray) -> float:
    """Return the mean degree of the columns that have edges."""
    return float(column_degrees.sum() / max(np.count_nonzero(column_degrees), 1))


def _make_sequence_hops(backend: Backend, graph: BipartiteEdges) -> tuple[CsrArrays, Segments]:
    """Return the hop from each column to its edges, and from each edge to its successors."""
    xp, (indptr, indices, _) = backend.xp, graph.sides[0].graph
    order, starts, stops = sort_rows(backend, indptr, graph.times)
    positions, columns = xp.arange(len(order) + 1), xp.empty_like(indices)

    def convert_chunk(chunk: slice) -> None:
        """Replace the range of each edge's simultaneous edges by that of its successors."""
        columns[chunk] = indices[order[chunk]]
        # An edge without simultaneous edges does not lead to itself.
        starts[chunk] += stops[chunk] - starts[chunk] == 1
        row_stops = indptr[xp.searchsorted(indptr, positions[chunk], side="right")]
        window_stops = xp.minimum(positions[chunk] + 1 + SEQUENCE_WINDOW, row_stops)
        stops[chunk] = xp.maximum(stops[chunk], window_stops)

    backend.run_row_chunks(convert_chunk, len(order), 1)
    edge_columns = backend.to_device(CsrArrays(positions, columns, NO_DATA))
    first_hops = transpose_graph(backend, edge_columns, len(graph.sides[1].degrees))
    return first_hops, Segments(starts, stops, columns, edge_columns.data)


def _choose_sampling(
    degrees: np.ndarray, column_mask: np.ndarray | bool, mean_degree: float, shrinkage: np.ndarray
) -> ColumnSampling:
    """Return the parameters of a table whose rows are multiplied by `shrinkage`."""
    strides = np.maximum(degrees - 1, 0) // MAX_FIRST_HOPS + 1
    n_first_hops = np.maximum((degrees + strides - 1) // strides, 1)
    fan_outs = np.clip(PATHS_PER_COLUMN // n_first_hops, *FAN_OUT_RANGE)
    # An estimate from more edges has a lower variance, so its threshold is lower. The second bound
    # is 1.5 times the contribution of one path from a subsampled row.
    pruning_thresholds = np.maximum(
        MIN_PATH_PROBABILITY * np.sqrt(mean_degree / n_first_hops), 150 / (n_first_hops * fan_outs)
    )
    capacities = np.minimum(100 / pruning_thresholds + 1, degrees * fan_outs).astype(np.int64)
    scales = 100 * shrinkage / n_first_hops
    return ColumnSampling(strides, fan_outs, scales, pruning_thresholds, capacities * column_mask)


def _build_table(
    backend: Backend, first_hops: CsrArrays, segments: Segments, sampling: ColumnSampling
) -> CsrArrays:
    """Return pruned two-hop probabilities. `first_hops` has shape (n_columns, n_segments)."""
    xp, n_columns = backend.xp, len(sampling.capacities)
    segments, sampling = backend.to_device((segments, sampling))
    n_first_hops = (first_hops.indptr[1:] - first_hops.indptr[:-1]) // sampling.strides + 1
    max_paths = n_first_hops * sampling.fan_outs * (sampling.capacities > 0)
    # The work per column is estimated by the number of paths at the minimum fan-out.
    work = xp.minimum(max_paths, n_first_hops * FAN_OUT_RANGE[0])
    first_columns, work_indptr = partition_blocks(backend, compute_indptr(backend, work), n_columns)
    capacity_indptr = compute_indptr(backend, sampling.capacities)
    max_visited = min(int(max_paths.max()), n_columns)
    entry_counts = xp.empty(n_columns, np.int64)

    def fill_blocks(start: int, stop: int) -> tuple[Array, Array]:
        """Return the indices and the probabilities of the blocks from `start` to `stop`."""
        bounds, n_blocks = first_columns[start : stop + 1], stop - start
        # Each block appends to its own range of a buffer, and needs one spare element.
        offsets = capacity_indptr[bounds] - capacity_indptr[bounds[0]] + xp.arange(n_blocks + 1)
        size, cursors = int(offsets[-1]), offsets.copy()
        buffer = CsrArrays(cursors, xp.empty(size, np.int32), xp.empty(size, np.float32))
        visited = xp.empty((n_blocks, max_visited + 1), np.int32)
        sums = xp.zeros((n_blocks, n_columns), np.float32)
        arguments = bounds, first_hops, segments, sampling, visited, sums, entry_counts, buffer
        backend.launch_graph_kernel(
            _fill_table, work_indptr[start : stop + 1], 0, *arguments, cost=0
        )
        used = list(map(slice, offsets[:-1].tolist(), cursors[:-1].tolist()))
        indices = xp.concatenate([buffer.indices[entries] for entries in used])
        return indices, xp.concatenate([buffer.data[entries] for entries in used])

    # A CPU thread fills one block at a time, so that its buffers are small and are reused.
    n_blocks = len(first_columns) - 1
    if backend is backend.host:
        parts = backend.map_tasks(lambda block: fill_blocks(block, block + 1), n_blocks)
    else:
        parts = [fill_blocks(0, n_blocks)]
    indices, probabilities = (
        concatenate_arrays(backend, arrays) for arrays in zip(*parts, strict=True)
    )
    return backend.to_device(
        CsrArrays(compute_indptr(backend, entry_counts), indices, probabilities)
    )


@kernel
def _fill_table(
    start: int,
    stop: int,
    workspace: Workspace,
    accumulator: LabelAccumulator,
    first_columns: np.ndarray,
    first_hops: CsrArrays,
    segments: Segments,
    sampling: ColumnSampling,
    visited: np.ndarray,
    sums: np.ndarray,
    entry_counts: np.ndarray,
    out: CsrArrays,
) -> None:
    """Append the table entries of each block of columns to `out`, and advance `out.indptr[block]`.

    `entry_counts` gets each column's number of entries. `visited[block]` and the zeroed
    `sums[block]` are scratch space. The loops append without branching: they always write, and
    conditionally advance the cursor. So both `visited` and `out` need one spare element per block.
    """
    last_edge = first_hops.indices.shape[0] - 1
    for offset in get_lane_range(stop - start):
        block, n_entries = np.uint64(start + offset), out.indptr[start + offset]
        for column in range(first_columns[start + offset], first_columns[start + offset + 1]):
            capacity, edge_stride = sampling.capacities[column], sampling.strides[column]
            fan_out, n_visited = sampling.fan_outs[column], 0
            edge, edge_stop = first_hops.indptr[column], first_hops.indptr[column + 1]
            while edge < edge_stop and capacity > 0:
                distance = PREFETCH_DISTANCE * edge_stride
                upcoming = first_hops.indices[np.uint64(min(edge + 2 * distance, last_edge))]
                prefetch_1d(segments.starts, upcoming)
                prefetch_1d(segments.stops, upcoming)
                upcoming = first_hops.indices[np.uint64(min(edge + distance, last_edge))]
                prefetch_1d(segments.indices, segments.starts[np.uint32(upcoming)])
                prefetch_1d(segments.data, segments.starts[np.uint32(upcoming)])

                # Take a systematic sample of the segment, from a pseudorandom offset.
                segment = np.uint32(first_hops.indices[np.uint64(edge)])
                segment_start, segment_stop = segments.starts[segment], segments.stops[segment]
                length, stride = max(segment_stop - segment_start, 1), 1
                if length > fan_out:
                    stride = (length + fan_out - 1) // fan_out
                    random_bits = draw_uint64(np.uint64(column), np.int64(segment))
                    segment_start += np.int64(sample_index(random_bits, stride))
                probability = np.float32(sampling.scales[column] * stride / length)
                if first_hops.data.shape[0] > 0:
                    probability *= first_hops.data[np.uint64(edge)]
                second_edge = np.uint64(segment_start)
                while second_edge < np.uint64(segment_stop):
                    target, addend = np.uint32(segments.indices[second_edge]), probability
                    if segments.data.shape[0] > 0:
                        addend *= segments.data[second_edge]
                    visited[block, np.uint64(n_visited)] = target
                    n_visited += sums[block, target] == 0
                    # The constant keeps the sum of a visited target nonzero.
                    sums[block, target] += addend + np.float32(1e-30)
                    second_edge += np.uint64(stride)
                edge += edge_stride

            sums[block, np.uint64(column)] = 0
            first_entry, threshold = n_entries, sampling.pruning_thresholds[column]
            for index in range(np.uint64(n_visited)):
                target = np.uint32(visited[block, index])
                total = sums[block, target]
                out.indices[np.uint64(n_entries)], out.data[np.uint64(n_entries)] = target, total
                n_entries += (total >= threshold) & (n_entries < first_entry + capacity)
                sums[block, target] = 0
            entry_counts[column] = n_entries - first_entry
        out.indptr[block] = n_entries
