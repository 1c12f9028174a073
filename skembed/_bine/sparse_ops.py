"""Operations on a CSR matrix that is on the device: transposition, products and sorting.

`graph` is a `CsrArrays` on the device. If its `data` is empty, every weight is 1.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from skembed._backend.accumulator import LabelAccumulator
from skembed._backend.graph_primitives import compute_indptr
from skembed._backend.kernels import Workspace
from skembed._backend.primitives import COST_PER_EDGE, Array, Backend
from skembed._backend.simd import get_lane_range
from skembed._graph.csr import CsrArrays
from skembed._utils.jit import kernel

NO_DATA = np.empty(0, dtype=np.float32)
SCALAR_COST = COST_PER_EDGE / 4  # Of an entry in a kernel that reads no embedding table.
# The bounds on the number of blocks that each have a dense scratch row. See `partition_blocks`.
MAX_CPU_BLOCKS = 64
MIN_WORK_PER_SCRATCH_ELEMENT = 4
MAX_GPU_SCRATCH_ELEMENTS = 2**26


def partition_blocks(backend: Backend, work_indptr: Array, n_columns: int) -> tuple[Array, Array]:
    """Split rows into consecutive blocks of equal work, for one scratch row of `n_columns` each.

    Row i takes `work_indptr[i + 1] - work_indptr[i]` steps. The results, both of shape
    (n_blocks + 1,), are each block's first row and its offset in `work_indptr`. Their length
    depends on the device, so a kernel's result must not depend on the blocks.
    """
    xp, n_rows, total_work = backend.xp, len(work_indptr) - 1, int(work_indptr[-1])
    if backend is backend.host:
        n_blocks = min(total_work // (MIN_WORK_PER_SCRATCH_ELEMENT * n_columns), MAX_CPU_BLOCKS)
    else:
        n_blocks = MAX_GPU_SCRATCH_ELEMENTS // n_columns
    n_blocks = max(min(n_blocks, n_rows), 1)
    first_rows = xp.searchsorted(work_indptr, xp.arange(n_blocks + 1) * total_work // n_blocks)
    first_rows[-1] = n_rows
    return backend.to_device((first_rows, work_indptr[first_rows]))


def transpose_graph(backend: Backend, graph: CsrArrays, n_columns: int) -> CsrArrays:
    """Return the transpose of `graph`, with sorted rows, by a parallel counting sort."""
    xp = backend.xp
    first_rows, block_indptr = partition_blocks(backend, graph.indptr, n_columns)
    cursors = xp.zeros((len(first_rows), n_columns), dtype=np.int64)

    def scatter_entries(block_cursors: Array, indices: Array, data: Array) -> None:
        arguments = graph, first_rows, block_cursors, indices, data
        backend.launch_graph_kernel(_scatter_entries, block_indptr, 0, *arguments, cost=SCALAR_COST)

    indices, data = xp.empty(len(graph.indices), np.int32), xp.empty(len(graph.data), np.float32)
    scatter_entries(cursors[1:], indices[:0], data[:0])
    xp.cumsum(cursors, axis=0, out=cursors)
    indptr = compute_indptr(backend, cursors[-1])
    cursors += indptr[:-1]
    scatter_entries(cursors[:-1], indices, data)
    return backend.to_device(CsrArrays(indptr, indices, data))


def multiply_vector(backend: Backend, graph: CsrArrays, vector: Array) -> Array:
    """Return the float64 product `graph @ vector`. An empty `vector` stands for ones."""
    out = backend.xp.empty(len(graph.indptr) - 1, dtype=np.float64)
    inputs = backend.to_device((graph, vector.astype(np.float64, copy=False)))
    backend.launch_graph_kernel(_multiply_vector, graph.indptr, 0, *inputs, out, cost=SCALAR_COST)
    return out


def select_entries(backend: Backend, indptr: Array, mask: Array, *arrays: Array) -> list[Array]:
    """Return `indptr` and the entry `arrays` with only the entries in the boolean `mask`.

    An empty array remains empty.
    """
    if mask.all():
        return [indptr, *arrays]
    xp = backend.xp
    selected = backend.map_tasks(
        lambda index: arrays[index][mask] if len(arrays[index]) else arrays[index], len(arrays)
    )
    new_indptr = indptr - xp.searchsorted(xp.flatnonzero(~mask), indptr)
    return list(backend.to_device((new_indptr, *selected)))


def concatenate_arrays(backend: Backend, arrays: Sequence[Array]) -> Array:
    """Concatenate at least one 1-D array, with one task per array."""
    offsets = [0, *accumulate(map(len, arrays))]
    out = backend.xp.empty(offsets[-1], arrays[0].dtype)

    def copy_array(index: int) -> None:
        out[offsets[index] : offsets[index + 1]] = arrays[index]

    backend.map_tasks(copy_array, len(arrays))
    return out


def sort_rows(backend: Backend, indptr: Array, keys: Array) -> tuple[Array, Array, Array]:
    """Sort the entries of each row stably by the float64 `keys`, of shape (n_entries,).

    The results have the same shape. They hold, for each sorted position, its entry, and the start
    and the stop of the positions of its row that have the same key.
    """
    order, tie_starts, tie_stops = backend.xp.empty((3, len(keys)), dtype=np.int64)
    inputs = backend.to_device((indptr, keys))
    outputs = order, tie_starts, tie_stops
    backend.launch_graph_kernel(_sort_rows, indptr, 0, *inputs, *outputs, cost=2 * COST_PER_EDGE)
    return outputs


@kernel
def _scatter_entries(
    start: int,
    stop: int,
    workspace: Workspace,
    accumulator: LabelAccumulator,
    graph: CsrArrays,
    first_rows: np.ndarray,
    cursors: np.ndarray,
    rows: np.ndarray,
    data: np.ndarray,
) -> None:
    """Write each entry's row and weight at `cursors[block, column]`, and advance that cursor.

    An empty output is skipped, so with two empty outputs the kernel only counts the entries.
    """
    for offset in get_lane_range(stop - start):
        block = np.uint64(start + offset)
        for row in range(first_rows[start + offset], first_rows[start + offset + 1]):
            for entry in range(np.uint64(graph.indptr[row]), np.uint64(graph.indptr[row + 1])):
                column = np.uint32(graph.indices[entry])
                position = np.uint64(cursors[block, column])
                cursors[block, column] += 1
                if rows.shape[0] > 0:
                    rows[position] = row
                if data.shape[0] > 0:
                    data[position] = graph.data[entry]


@kernel
def _multiply_vector(
    start: int,
    stop: int,
    workspace: Workspace,
    accumulator: LabelAccumulator,
    graph: CsrArrays,
    vector: np.ndarray,
    out: np.ndarray,
) -> None:
    for offset in get_lane_range(stop - start):
        row, total = start + offset, 0.0
        for entry in range(np.uint64(graph.indptr[row]), np.uint64(graph.indptr[row + 1])):
            value = vector[np.uint32(graph.indices[entry])] if vector.shape[0] > 0 else 1.0
            total += value * graph.data[entry] if graph.data.shape[0] > 0 else value
        out[row] = total


@kernel
def _sort_rows(
    start: int,
    stop: int,
    workspace: Workspace,
    accumulator: LabelAccumulator,
    indptr: np.ndarray,
    keys: np.ndarray,
    order: np.ndarray,
    tie_starts: np.ndarray,
    tie_stops: np.ndarray,
) -> None:
    """Write the results of `sort_rows`, by a bottom-up merge sort in O(degree · log(degree))."""
    for offset in get_lane_range(stop - start):
        first, last = indptr[start + offset], indptr[start + offset + 1]
        for position in range(first, last):
            order[position] = position
        run_length = 1
        while run_length < last - first:
            for position in range(first, last):
                tie_stops[position] = order[position]  # The input buffer of the merges.
            for run_start in range(first, last, 2 * run_length):
                left, middle = run_start, min(run_start + run_length, last)
                right, run_stop = middle, min(middle + run_length, last)
                for position in range(run_start, run_stop):
                    # The order of the keys is unpredictable, so the merge does not branch on it.
                    left_entry = tie_stops[np.uint64(min(left, middle - 1))]
                    right_entry = tie_stops[np.uint64(min(right, run_stop - 1))]
                    is_ordered = keys[np.uint64(left_entry)] <= keys[np.uint64(right_entry)]
                    is_left = (left < middle) & ((right == run_stop) | is_ordered)
                    order[np.uint64(position)] = left_entry if is_left else right_entry
                    left, right = left + is_left, right + 1 - is_left
            run_length *= 2

        tie_start = first
        for tie_stop in range(first + 1, last + 1):
            if tie_stop == last or keys[order[tie_stop]] != keys[order[tie_start]]:
                for position in range(tie_start, tie_stop):
                    tie_starts[position], tie_stops[position] = tie_start, tie_stop
                tie_start = tie_stop
