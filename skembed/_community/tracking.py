"""The correspondence between the communities of two consecutive fits.

In this module, `previous_labels` and `labels` are host arrays over the nodes of the new graph. A
node that is new, or was unassigned, has the previous label -1.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

CHANGE_NAMES = ("kept", "new", "split", "merged", "removed")
KEPT, NEW, SPLIT, MERGED, REMOVED = range(len(CHANGE_NAMES))


class PreviousPartition(NamedTuple):
    """The previous label of each node of the new graph, and the previous community sizes."""

    labels: np.ndarray
    sizes: np.ndarray


class CommunityChanges(NamedTuple):
    """What a warm start did to each label. Every array is int64 of shape (n_changes,).

    Attributes
    ----------
    labels : ndarray
        The labels that have members in either fit.
    changes : ndarray
        Indices into CHANGE_NAMES.
    related_labels : ndarray
        The community that a label was split from or merged into, or -1.
    previous_sizes, sizes : ndarray
    """

    labels: np.ndarray
    changes: np.ndarray
    related_labels: np.ndarray
    previous_sizes: np.ndarray
    sizes: np.ndarray


def match_labels(
    previous: PreviousPartition, labels: np.ndarray, n_labels: int, is_fixed_count: bool
) -> np.ndarray:
    """Return, for each label of the new fit, which of the communities in `labels` gets it, or -1.

    A community inherits a previous label if each is the other's largest overlap. The others get
    labels that the previous fit did not use, unless `is_fixed_count` requires reusing them.
    """
    overlaps = _count_overlaps(previous, labels, n_labels)
    successors, predecessors = _find_row_maxima(overlaps), _find_row_maxima(overlaps.T.tocsr())
    sizes = np.bincount(labels + 1, minlength=n_labels + 1)[1:]
    is_mutual = (successors >= 0) & (predecessors[successors] == np.arange(len(successors)))
    communities = np.where(is_mutual, successors, -1)

    by_size = np.argsort(-sizes, kind="stable")
    unmatched = by_size[~np.isin(by_size, communities) & (is_fixed_count | (sizes[by_size] > 0))]
    free_labels = np.flatnonzero(~is_mutual if is_fixed_count else previous.sizes == 0)
    n_reused = min(len(free_labels), len(unmatched))
    communities[free_labels[:n_reused]] = unmatched[:n_reused]
    return np.concatenate([communities, unmatched[n_reused:]])


def describe_changes(
    previous: PreviousPartition, labels: np.ndarray, n_labels: int
) -> CommunityChanges:
    """Classify each label, given `labels` that are numbered by `match_labels`."""
    previous = previous._replace(sizes=np.pad(previous.sizes, (0, n_labels - len(previous.sizes))))
    overlaps = _count_overlaps(previous, labels, n_labels)
    successors, predecessors = _find_row_maxima(overlaps), _find_row_maxima(overlaps.T.tocsr())
    sizes = np.bincount(labels + 1, minlength=n_labels + 1)[1:]
    all_labels = np.arange(n_labels)

    is_kept = (successors == all_labels) & (predecessors == all_labels)
    is_split = ~is_kept & (sizes > 0) & (2 * overlaps.sum(axis=0) > sizes)
    is_merged = (sizes == 0) & (2 * overlaps.sum(axis=1) > previous.sizes)
    changes = np.select(
        [is_kept, is_split, sizes > 0, is_merged], [KEPT, SPLIT, NEW, MERGED], REMOVED
    )
    related_labels = np.select([is_split, is_merged], [predecessors, successors], -1)
    columns = all_labels, changes, related_labels, previous.sizes, sizes
    is_used = (sizes > 0) | (previous.sizes > 0)
    return CommunityChanges(*(column[is_used].astype(np.int64) for column in columns))


def _count_overlaps(
    previous: PreviousPartition, labels: np.ndarray, n_labels: int
) -> sparse.csr_array:
    """Return the (n_previous_labels, n_labels) contingency table of the assigned nodes."""
    is_assigned = (previous.labels >= 0) & (labels >= 0)
    coordinates = previous.labels[is_assigned], labels[is_assigned]
    ones = np.ones(np.count_nonzero(is_assigned), np.int64)
    return sparse.csr_array((ones, coordinates), (len(previous.sizes), n_labels))


def _find_row_maxima(matrix: sparse.csr_array) -> np.ndarray:
    """Return the column of each row's largest entry, or -1 for an empty row."""
    return np.where(np.diff(matrix.indptr) > 0, matrix.argmax(axis=1), -1)
