"""A sparse accumulator: the total edge weight from some rows of a graph to each neighboring label.

A CPU thread has its own array that is indexed by label, which it resets after each row. A GPU has
too many threads for that, so each row gets an open-addressing hash table with linear probing. The
cost of both is O(n_entries) whatever the number of labels. Labels are enumerated in order of first
occurrence, so no result depends on the layout.
"""

from typing import Any, NamedTuple

import numpy as np

from skembed._backend.simd import LANES, get_scratch_offset, prefetch_1d
from skembed._graph.csr import CsrArrays
from skembed._utils.jit import inline

SLOTS_PER_ENTRY = 4
PREFETCH_DISTANCE = 4  # In rows.
MAX_CACHED_NODES = 2**15  # The labels and the slots of a larger graph exceed the L2 cache.
_EMPTY = -2  # The label -1, for an unassigned node, is a valid key.
_FIBONACCI_MULTIPLIER = np.uint32(0x9E3779B1)
_MIN_WEIGHT = 1e-300  # Added to each weight, so that only an unused slot holds 0.

type HashTable = tuple[int, int]  # The offset of a row's scratch space, and its number of slots.


class LabelAccumulator(NamedTuple):
    """The scratch arrays of the tables.

    Attributes
    ----------
    labels : int32 array of shape (n_slots,) or (0,)
        The key in each slot. If it is empty, the slot of a label is `label + 1`.
    weights : float64 array of shape (n_slots,)
        The value in each slot.
    used_slots : uint32 array
        The occupied slots of each table, in order of insertion.
    """

    labels: np.ndarray
    weights: np.ndarray
    used_slots: np.ndarray


def allocate_accumulator(xp: Any, n_entries: int) -> LabelAccumulator:
    """Allocate uninitialized hash tables for `n_entries` entries in the namespace `xp`."""
    n_slots = SLOTS_PER_ENTRY * (n_entries + 1)
    return LabelAccumulator(
        xp.empty(n_slots, np.int32),
        xp.empty(n_slots, np.float64),
        xp.empty(n_entries + 1, np.uint32),
    )


def allocate_dense_accumulator(n_labels: int) -> LabelAccumulator:
    """Allocate one host thread's accumulator for the labels in [-1, n_labels)."""
    return LabelAccumulator(
        np.empty(0, np.int32), np.zeros(n_labels + 1), np.empty(n_labels + 2, np.uint32)
    )


@inline
def _is_dense(accumulator: LabelAccumulator) -> bool:
    return accumulator.labels.shape[0] == 0


@inline
def open_table(accumulator: LabelAccumulator, first_entry: int, max_labels: int) -> HashTable:
    """Return an empty table for up to `max_labels` labels.

    `first_entry` is the index of the first entry of the table's rows. They must have at least
    `max_labels` entries, and no other table may be built from those entries at the same time.
    Every item must be removed with `pop_item` before the thread opens its next table.
    """
    if _is_dense(accumulator):
        return 0, 0
    offset, n_slots = get_scratch_offset(first_entry), SLOTS_PER_ENTRY * max_labels
    first_slot = np.uint64(SLOTS_PER_ENTRY * offset)
    for slot in range(first_slot, first_slot + np.uint64(n_slots)):
        accumulator.labels[slot] = _EMPTY
        accumulator.weights[slot] = 0
    return offset, n_slots


@inline
def _find_slot(accumulator: LabelAccumulator, table: HashTable, label: int) -> np.uint64:
    """Return the index of the slot that holds `label`, or of the empty slot for it."""
    if _is_dense(accumulator):
        return np.uint64(label + 1)
    first_slot, n_slots = np.uint64(SLOTS_PER_ENTRY * table[0]), np.uint64(table[1])
    bits = np.uint64(np.uint32(np.uint32(label) * _FIBONACCI_MULTIPLIER))
    slot = first_slot + ((bits * n_slots) >> np.uint64(32))
    while (accumulator.labels[slot] != label) & (accumulator.labels[slot] != _EMPTY):
        slot += np.uint64(1)
        if slot == first_slot + n_slots:
            slot = first_slot
    return slot


@inline
def prefetch_row(graph: CsrArrays, row: int) -> None:
    """Prefetch the first two cache lines of the column indices and the weights of `row`."""
    first_edge = graph.indptr[np.uint64(row)]
    prefetch_1d(graph.indices, first_edge)
    prefetch_1d(graph.indices, first_edge + LANES)
    if graph.data.shape[0] > 0:
        prefetch_1d(graph.data, first_edge)
        prefetch_1d(graph.data, first_edge + LANES)


@inline
def accumulate_row(
    accumulator: LabelAccumulator,
    table: HashTable,
    n_labels: int,
    graph: CsrArrays,
    row: int,
    labels: np.ndarray,
    excluded_column: int,
) -> int:
    """Add each edge of `row` to the label of its column, and return the new number of labels.

    `n_labels` is the number of labels already in `table`. An edge to `excluded_column` weighs 0.
    """
    first_slot = np.uint64(SLOTS_PER_ENTRY * table[0])
    index = np.uint64(row)
    edges = range(np.uint64(graph.indptr[index]), np.uint64(graph.indptr[index + np.uint64(1)]))
    if _is_dense(accumulator) and labels.shape[0] > MAX_CACHED_NODES:
        # Each store below depends on the previous slot, which would serialize the cache misses.
        for edge in edges:
            prefetch_1d(accumulator.weights, labels[np.uint32(graph.indices[edge])] + 1)
    for edge in edges:
        column = graph.indices[edge]
        weight = np.float64(graph.data[edge]) if graph.data.shape[0] > 0 else 1.0
        label = labels[np.uint32(column)]
        slot = _find_slot(accumulator, table, label)
        if not _is_dense(accumulator):
            accumulator.labels[slot] = label
        # Whether a label is new is unpredictable, so the update avoids branching on it.
        total = accumulator.weights[slot]
        accumulator.weights[slot] = total + (
            weight + _MIN_WEIGHT if column != excluded_column else _MIN_WEIGHT
        )
        accumulator.used_slots[np.uint64(table[0] + n_labels)] = slot - first_slot
        n_labels += total == 0
    return n_labels


@inline
def get_item(accumulator: LabelAccumulator, table: HashTable, index: int) -> tuple[Any, float]:
    """Return the label that was inserted at position `index`, and its total weight."""
    used_slot = accumulator.used_slots[np.uint64(table[0] + index)]
    slot = np.uint64(SLOTS_PER_ENTRY * table[0]) + used_slot
    label = np.int64(slot) - 1 if _is_dense(accumulator) else np.int64(accumulator.labels[slot])
    return label, accumulator.weights[slot]


@inline
def pop_item(accumulator: LabelAccumulator, table: HashTable, index: int) -> tuple[int, float]:
    """Return the item of `get_item`, and remove it. Positions of other items do not change."""
    label, weight = get_item(accumulator, table, index)
    if _is_dense(accumulator):
        accumulator.weights[np.uint64(label + 1)] = 0
    return label, weight


@inline
def get_weight(accumulator: LabelAccumulator, table: HashTable, label: int) -> float:
    """Return the total weight of `label`, which is 0 if it is not in `table`."""
    if table[1] == 0 and not _is_dense(accumulator):
        return 0.0
    return accumulator.weights[_find_slot(accumulator, table, label)]
