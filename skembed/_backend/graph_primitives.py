"""Primitives on a labeled graph: aggregation, internal weights and connected components.

`graph` is a square `CsrArrays` on the device, whose rows need not be sorted. `labels` is an int32
device array of shape (n_nodes,).
"""

import math

import numpy as np

from skembed._backend.accumulator import (
    PREFETCH_DISTANCE,
    LabelAccumulator,
    accumulate_row,
    open_table,
    pop_item,
    prefetch_row,
)
from skembed._backend.kernels import Workspace
from skembed._backend.labels import sum_by_label
from skembed._backend.primitives import COST_PER_EDGE, Array, Backend
from skembed._backend.simd import get_lane_range, prefetch_1d
from skembed._graph.csr import CsrArrays
from skembed._utils.jit import inline, kernel

# With fewer output rows, a large graph is aggregated in blocks, so that every thread has work.
MIN_PARALLEL_ROWS = 1024
MIN_ENTRIES_PER_BLOCK = 512


def quantize(values: Array, total: float) -> Array:
    """Round non-negative float64 `values` up, so that every sum up to `2 * total` is exact.

    Exact sums do not depend on the order of their terms, so atomic additions are reproducible.
    """
    quantum = math.ldexp(1.0, math.frexp(total)[1] - 51)
    return np.ceil(values / quantum) * quantum


def aggregate_graph(backend: Backend, graph: CsrArrays, labels: Array, n_labels: int) -> CsrArrays:
    """Return the graph Mᵀ A M, where M is the indicator matrix of `labels`, in [0, n_labels).

    Its diagonal holds each label's internal weight, and its rows are not sorted. O(n_entries).
    """
    xp, n_nodes = backend.xp, len(labels)
    n_blocks = min(MIN_PARALLEL_ROWS, len(graph.indices) // MIN_ENTRIES_PER_BLOCK) // n_labels
    if n_blocks < 8:
        return _sum_graph_rows(backend, graph, labels, n_labels, labels, n_labels)
    blocks = (xp.arange(n_nodes) * n_blocks // n_nodes).astype(np.int32)
    n_groups = n_labels * n_blocks
    partial = _sum_graph_rows(
        backend, graph, labels * n_blocks + blocks, n_groups, labels, n_labels
    )
    group_labels = xp.arange(n_groups, dtype=np.int32) // n_blocks
    identity = xp.arange(n_labels, dtype=np.int32)
    return _sum_graph_rows(backend, partial, group_labels, n_labels, identity, n_labels)


def _sum_graph_rows(
    backend: Backend,
    graph: CsrArrays,
    row_labels: Array,
    n_row_labels: int,
    column_labels: Array,
    n_column_labels: int,
) -> CsrArrays:
    """Return the (n_row_labels, n_column_labels) matrix of the sums of the blocks of `graph`."""
    xp = backend.xp
    member_indptr, members = backend.group_by_label(row_labels, n_row_labels)
    degrees = graph.indptr[1:] - graph.indptr[:-1]
    entry_counts = sum_by_label(backend, row_labels, n_row_labels, degrees).astype(np.int64)
    entry_indptr = compute_indptr(backend, entry_counts)
    padded_indptr = compute_indptr(backend, xp.minimum(entry_counts, n_column_labels))
    n_padded = int(padded_indptr[-1])
    padded = CsrArrays(padded_indptr, xp.empty(n_padded, np.int32), xp.empty(n_padded, np.float32))
    row_lengths = xp.empty(n_row_labels, np.int64)
    inputs = backend.to_device((graph, member_indptr, members, entry_indptr, column_labels))
    n_entries = len(graph.indices)
    backend.launch_graph_kernel(
        _aggregate_rows,
        entry_indptr,
        n_entries,
        *inputs,
        padded,
        row_lengths,
        cost=COST_PER_EDGE,
        n_labels=n_column_labels,
    )

    indptr = compute_indptr(backend, row_lengths)
    n_entries = int(indptr[-1])
    if backend.compacts_in_place:
        result = padded._replace(indptr=indptr)
        backend.launch_graph_kernel(_copy_rows, indptr, 0, padded, result, cost=0)
        for array in result.indices, result.data:
            array.resize(n_entries, refcheck=False)  # It has no views.
        return backend.to_device(result)
    result = CsrArrays(indptr, xp.empty(n_entries, np.int32), xp.empty(n_entries, np.float32))
    backend.launch_graph_kernel(_copy_rows, indptr, 0, padded, result, cost=COST_PER_EDGE / 8)
    return backend.to_device(result)


def compute_indptr(backend: Backend, row_lengths: Array) -> Array:
    """Return the cumulative sums of `row_lengths`, preceded by 0."""
    indptr = backend.xp.zeros(len(row_lengths) + 1, np.int64)
    backend.xp.cumsum(row_lengths, out=indptr[1:])
    return indptr


def sum_internal_weights(backend: Backend, graph: CsrArrays, labels: Array) -> Array:
    """Return the float64 weight of each node's edges to nodes with the same label."""
    out = backend.xp.empty(len(labels), np.float64)
    inputs = backend.to_device((graph, labels))
    cost = COST_PER_EDGE / 2
    backend.launch_graph_kernel(_sum_internal_weights, graph.indptr, 0, *inputs, out, cost=cost)
    return out


def find_internal_components(backend: Backend, graph: CsrArrays, labels: Array) -> Array:
    """Find the connected components of the subgraph of edges between nodes with the same label.

    `graph` must be symmetric. Returns, for each node, the smallest node index in its component.
    This is a parallel Shiloach–Vishkin algorithm, which needs neither a filtered copy of the graph
    nor its transfer to the host, as `scipy.sparse.csgraph.connected_components` would.
    """
    xp = backend.xp
    roots = xp.arange(len(labels), dtype=np.int32)
    indptr, members = backend.group_by_label(labels, int(labels.max()) + 1)
    first_positions = xp.concatenate([xp.zeros(1, np.int64), indptr[:-1]])
    first_members = members[xp.minimum(first_positions, len(members) - 1)]
    inputs = backend.to_device((graph, labels, first_members))
    has_changed = xp.ones(1, np.bool_)
    while has_changed[0]:
        has_changed[0] = False
        backend.launch_graph_kernel(
            _hook_roots, graph.indptr, 0, *inputs, roots, has_changed, cost=COST_PER_EDGE / 2
        )
    return roots


@kernel
def _aggregate_rows(
    start: int,
    stop: int,
    workspace: Workspace,
    accumulator: LabelAccumulator,
    graph: CsrArrays,
    member_indptr: np.ndarray,
    members: np.ndarray,
    entry_indptr: np.ndarray,
    column_labels: np.ndarray,
    out: CsrArrays,
    row_lengths: np.ndarray,
) -> None:
    """Sum each group's member rows by column label, into the start of the group's row of `out`."""
    for offset in get_lane_range(stop - start):
        group = start + offset
        first_entry = out.indptr[group]
        table = open_table(accumulator, entry_indptr[group], out.indptr[group + 1] - first_entry)
        n_labels = 0
        for position in range(member_indptr[group], member_indptr[group + 1]):
            last_position = members.shape[0] - 1
            prefetch_1d(graph.indptr, members[min(position + 2 * PREFETCH_DISTANCE, last_position)])
            prefetch_row(graph, members[min(position + PREFETCH_DISTANCE, last_position)])
            row = members[position]
            n_labels = accumulate_row(accumulator, table, n_labels, graph, row, column_labels, -1)
        for index in range(n_labels):
            entry = np.uint64(first_entry + index)
            out.indices[entry], out.data[entry] = pop_item(accumulator, table, index)
        row_lengths[group] = n_labels


@kernel
def _copy_rows(
    start: int,
    stop: int,
    workspace: Workspace,
    accumulator: LabelAccumulator,
    source: CsrArrays,
    out: CsrArrays,
) -> None:
    """Fill each row of `out` from the start of the same row of `source`."""
    for offset in get_lane_range(stop - start):
        row = start + offset
        source_start, out_start = np.uint64(source.indptr[row]), np.uint64(out.indptr[row])
        for index in range(np.uint64(out.indptr[row + 1]) - out_start):
            out.indices[out_start + index] = source.indices[source_start + index]
            out.data[out_start + index] = source.data[source_start + index]


@kernel
def _sum_internal_weights(
    start: int,
    stop: int,
    workspace: Workspace,
    accumulator: LabelAccumulator,
    graph: CsrArrays,
    labels: np.ndarray,
    out: np.ndarray,
) -> None:
    for offset in get_lane_range(stop - start):
        row = start + offset
        label, total = labels[row], 0.0
        for edge in range(np.uint64(graph.indptr[row]), np.uint64(graph.indptr[row + 1])):
            weight = np.float64(graph.data[edge]) if graph.data.shape[0] > 0 else 1.0
            total += weight * (labels[np.uint32(graph.indices[edge])] == label)
        out[row] = total


@inline
def _find_root(roots: np.ndarray, node: int) -> int:
    """Follow the pointers of `roots` from `node` to a node that points to itself."""
    root = roots[np.uint32(node)]
    while roots[np.uint32(root)] < root:
        root = roots[np.uint32(root)]
    return root


@kernel
def _hook_roots(
    start: int,
    stop: int,
    workspace: Workspace,
    accumulator: LabelAccumulator,
    graph: CsrArrays,
    labels: np.ndarray,
    first_members: np.ndarray,
    roots: np.ndarray,
    has_changed: np.ndarray,
) -> None:
    """Point each node, and its previous root, to the smallest root in its neighborhood.

    Threads race on `roots`, but `roots[node]` is always a node of the same component that is at
    most `node`. A pass without changes has therefore reached the unique result.
    `first_members[label + 1]` is the smallest node of a label, which no other root can replace.
    """
    for offset in get_lane_range(stop - start):
        node = start + offset
        label = labels[node]
        previous_root = root = _find_root(roots, node)
        if root != first_members[label + 1]:
            for edge in range(np.uint64(graph.indptr[node]), np.uint64(graph.indptr[node + 1])):
                neighbor = np.uint32(graph.indices[edge])
                neighbor_root = roots[neighbor]
                root = min(root, neighbor_root if labels[neighbor] == label else previous_root)
            root = _find_root(roots, root)
        if root < roots[node]:
            roots[previous_root] = min(roots[previous_root], root)
            roots[node] = root
            has_changed[0] = True
