"""Primitives on arrays of labels: sums by label, compaction, and the host's counting sort.

CuPy runs them as parallel array operations. On the host, one loop is several times as fast as the
same numpy operations, which convert the labels to intp and allocate temporary arrays.
"""

import numpy as np

from skembed._backend.primitives import Array, Backend
from skembed._utils.jit import as_readonly, kernel

_NO_VALUES = as_readonly(np.empty((0, 1)))


def sum_by_label(backend: Backend, labels: Array, n_labels: int, values: Array = None) -> Array:
    """Return the float64 sums of `values` for each label, or the counts if `values` is None.

    `labels` has shape (n_rows,) and values in [-1, n_labels). Rows labeled -1 are skipped. `values`
    has shape (n_rows,) or (n_rows, n_columns). It must be quantized, so that its sums are exact.
    """
    xp = backend.xp
    shape = (n_labels,) if values is None else (n_labels, *values.shape[1:])
    columns = None if values is None else values.reshape(len(labels), -1)
    sums = xp.zeros((n_labels + 1, 1 if columns is None else columns.shape[1]))
    if backend is backend.host:
        columns = _NO_VALUES if columns is None else as_readonly(columns, np.float64)
        _add_rows(as_readonly(labels, np.int32), columns, sums)
    else:
        for index in range(sums.shape[1]):
            column = None if columns is None else columns[:, index]
            sums[:, index] = xp.bincount(labels + np.int64(1), column, n_labels + 1)
    return sums[1:].reshape(shape)


def compact_labels(backend: Backend, labels: Array) -> tuple[Array, int]:
    """Renumber non-negative `labels` from 0 without gaps, in order, and also return their count."""
    xp = backend.xp
    ranks = xp.zeros(int(labels.max()) + 1, np.int32)
    if backend is backend.host:
        out = np.empty(len(labels), np.int32)
        return out, _rank_labels(as_readonly(labels, np.int32), ranks, out)
    ranks[labels] = 1
    ranks = xp.cumsum(ranks, dtype=np.int32)
    return ranks[labels] - np.int32(1), int(ranks[-1])


def sort_by_label(labels: np.ndarray, n_labels: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the result of `Backend.group_by_label` for host `labels`, by a counting sort."""
    cursors, members = np.zeros(n_labels + 2, np.int64), np.empty(len(labels), np.int32)
    _sort_rows(as_readonly(labels, np.int32), cursors, members)
    return cursors[:-1], members


@kernel
def _add_rows(labels: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """Add each row of `values`, or 1 if that is empty, to `sums[label + 1]`."""
    for column in range(np.uint64(sums.shape[1])):
        for row in range(np.uint64(labels.shape[0])):
            value = values[row, column] if values.shape[0] > 0 else 1.0
            sums[np.uint32(labels[row] + 1), column] += value


@kernel
def _rank_labels(labels: np.ndarray, ranks: np.ndarray, out: np.ndarray) -> int:
    """Write the rank of each label to `out`, and return their number. `ranks` is zero scratch."""
    for row in range(np.uint64(labels.shape[0])):
        ranks[np.uint32(labels[row])] = 1
    n_labels = 0
    for label in range(np.uint64(ranks.shape[0])):
        is_used = ranks[label]
        ranks[label] = n_labels
        n_labels += is_used
    for row in range(np.uint64(labels.shape[0])):
        out[row] = ranks[np.uint32(labels[row])]
    return n_labels


@kernel
def _sort_rows(labels: np.ndarray, cursors: np.ndarray, members: np.ndarray) -> None:
    """Sort the rows by label into `members`. The zeros of `cursors` become each label's start."""
    for row in range(np.uint64(labels.shape[0])):
        cursors[np.uint32(labels[row] + 2)] += 1
    for index in range(1, cursors.shape[0]):
        cursors[index] += cursors[index - 1]
    # Each cursor advances to the end of its label's rows, which is the start of the next label's.
    for row in range(np.uint64(labels.shape[0])):
        key = np.uint32(labels[row] + 1)
        members[np.uint64(cursors[key])] = row
        cursors[key] += 1
