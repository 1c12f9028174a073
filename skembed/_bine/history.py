"""The known pairs of a set of rows, with their weights and times."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skembed._backend import CpuBackend
from skembed._bine.sparse_ops import sort_rows
from skembed._graph.csr import CsrArrays
from skembed._utils.records import check_array, check_field

NO_TIMES = np.empty(0, dtype=np.float64)
NO_COUNTS = np.empty(0, dtype=np.float32)
DISLIKE = -1  # The confidence weight of a dislike or a low rating.


class History(NamedTuple):
    """A CSR matrix with sorted indices and several values per entry.

    An entry with a positive confidence weight is an *edge*. The other entries are *dislikes*.
    """

    n_columns: int
    indptr: np.ndarray  # int64 (n_rows + 1,)
    indices: np.ndarray  # int32 (n_entries,)
    weights: np.ndarray  # The input weights. Those of explicit dislikes are not positive.
    confidences: np.ndarray  # float32: the weight in O1, or DISLIKE. See `WeightScale`.
    times: np.ndarray = NO_TIMES  # float64: the time of the latest event. Empty without times.
    counts: np.ndarray = NO_COUNTS  # float32: the number of events. Empty without times.

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array) -> Self:
        """Copy a canonical CSR matrix. Every entry gets the confidence weight 1."""
        return cls(
            matrix.shape[1],
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.int32),
            matrix.data.astype(np.float32 if matrix.dtype == np.float32 else np.float64),
            np.ones(matrix.nnz, dtype=np.float32),
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The tuple (n_rows, n_columns)."""
        return len(self.indptr) - 1, self.n_columns

    @property
    def entry_values(self) -> tuple[np.ndarray, ...]:
        """The fields that have one value per entry, or are empty."""
        return self.indices, self.weights, self.confidences, self.times, self.counts

    def get_row_indices(self) -> np.ndarray:
        """Return the row of each entry."""
        return np.arange(len(self.indptr) - 1).repeat(self.indptr[1:] - self.indptr[:-1])

    def count_edges(self) -> np.ndarray:
        """Return the degree of each row, which excludes dislikes."""
        edge_indptr = self.select_edges().indptr
        return edge_indptr[1:] - edge_indptr[:-1]

    def count_column_edges(self) -> np.ndarray:
        """Return the degree of each column, which excludes dislikes."""
        return np.bincount(self.select_edges().indices, minlength=self.n_columns)

    def as_matrix(self, values: np.ndarray) -> sparse.csr_array:
        """Return the matrix of `values`, of shape (n_entries,). It shares the arrays."""
        return as_csr_matrix(CsrArrays(self.indptr, self.indices, values), self.n_columns)

    def get_edge_matrix(self) -> sparse.csr_array:
        """Return the matrix of the positive confidence weights."""
        edges = self.select_edges()
        return edges.as_matrix(edges.confidences)

    def select_edges(self) -> Self:
        """Return the history without dislikes."""
        return self.select_entries(self.confidences > 0)

    def select_entries(self, entry_mask: np.ndarray) -> Self:
        """Return the entries where `entry_mask`, of shape (n_entries,), is True."""
        if entry_mask.all():
            return self
        entries = entry_mask.nonzero()[0]
        return self._take_entries(entries.searchsorted(self.indptr), entries)

    def take_rows(self, rows: np.ndarray) -> Self:
        """Return the given rows. The index −1 gives an empty row."""
        return self._take_entries(*list_row_entries(self.indptr, rows))

    def slice_rows(self, rows: slice) -> Self:
        """Return a view of the consecutive `rows`, whose bounds are not None."""
        indptr = self.indptr[rows.start : rows.stop + 1]
        return self._take_entries(indptr - indptr[0], slice(indptr[0], indptr[-1]))

    def find_entries(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the entry of each pair, or −1. The arguments broadcast, and may be −1."""
        keys = np.append(self.get_row_indices() * self.n_columns + self.indices, -1)
        query_keys = np.asarray(rows, np.int64) * self.n_columns + columns
        entries = keys[:-1].searchsorted(query_keys)
        return np.where((keys[entries] == query_keys) & (rows >= 0) & (columns >= 0), entries, -1)

    def set_events(self, entries: np.ndarray, times: np.ndarray) -> Self:
        """Return a copy with the times and counts of events, given the entry of each event."""
        latest_times = np.full(len(self.indices), times.min(initial=0))
        np.maximum.at(latest_times, entries, times)
        counts = np.bincount(entries, minlength=len(self.indices)).astype(np.float32)
        return self._replace(times=latest_times, counts=counts)

    def compute_recency_ranks(self) -> np.ndarray:
        """Return, for each entry, the number of entries of its row that are strictly later."""
        ranks = np.zeros(len(self.indices), dtype=np.int64)
        if len(self.times):
            order, _, tie_stops = sort_rows(CpuBackend(1), self.indptr, self.times)
            ranks[order] = self.indptr[1:].repeat(self.indptr[1:] - self.indptr[:-1]) - tie_stops
        return ranks

    def transpose(self) -> Self:
        """Return the history of the columns. It keeps the confidence weights of the rows."""
        entries = self.as_matrix(np.arange(len(self.indices))).tocsc()
        transposed = self._take_entries(entries.indptr.astype(np.int64), entries.data)
        return transposed._replace(
            n_columns=self.shape[0], indices=entries.indices.astype(np.int32)
        )

    def replace_rows(self, rows: np.ndarray, other: Self) -> Self:
        """Return a copy in which the sorted, distinct `rows` are the rows of `other`."""
        indptr, values = splice_rows(
            self.indptr, self.entry_values, rows, other.indptr, other.entry_values
        )
        return type(self)(self.n_columns, indptr, *values)

    def check_fields(self, n_rows: int, n_columns: int, has_times: bool) -> None:
        """Raise a ValueError if a field has an invalid dtype, shape or index."""
        check_field("history.n_columns", self.n_columns == n_columns)
        n_entries = check_csr_structure("history", self.indptr, self.indices, n_rows, n_columns)
        check_array("history.weights", self.weights, np.floating, n_entries)
        check_array("history.confidences", self.confidences, np.float32, n_entries)
        check_array("history.times", self.times, np.float64, n_entries * has_times)
        check_array("history.counts", self.counts, np.float32, n_entries * has_times)

    def _take_entries(self, indptr: np.ndarray, entries: np.ndarray | slice) -> Self:
        values = (array[entries] if len(array) else array for array in self.entry_values)
        return type(self)(self.n_columns, indptr, *values)


class Events(NamedTuple):
    """The events of a `History`, including the repeats of a pair."""

    entries: np.ndarray  # (n_events,): the entry of each event.
    times: np.ndarray  # (n_events,)


def stack_histories(first: History, second: History) -> History:
    """Return the rows of `first`, followed by the rows of `second`."""
    values = map(np.concatenate, zip(first.entry_values, second.entry_values, strict=True))
    indptr = np.append(first.indptr, first.indptr[-1] + second.indptr[1:])
    return History(first.n_columns, indptr, *values)


def list_row_entries(indptr: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets of the `rows` of a CSR matrix, and the index in it of their entries.

    The index −1 gives an empty row.
    """
    starts = indptr[rows]
    lengths = np.where(rows < 0, 0, indptr[rows + 1] - starts)
    new_indptr = make_indptr(lengths)
    return new_indptr, np.arange(new_indptr[-1]) + (starts - new_indptr[:-1]).repeat(lengths)


def take_csr_rows(arrays: CsrArrays, rows: np.ndarray) -> CsrArrays:
    """Return the `rows` of a weighted matrix."""
    indptr, entries = list_row_entries(arrays.indptr, rows)
    return CsrArrays(indptr, arrays.indices[entries], arrays.data[entries])


def make_indptr(row_lengths: np.ndarray) -> np.ndarray:
    """Return the int64 CSR offsets of rows with the given lengths."""
    indptr = np.zeros(len(row_lengths) + 1, dtype=np.int64)
    row_lengths.cumsum(out=indptr[1:])
    return indptr


def pad_indptr(indptr: np.ndarray, n_rows: int) -> np.ndarray:
    """Return `indptr` with empty rows appended, so that there are `n_rows` rows."""
    return np.pad(indptr, (0, n_rows + 1 - len(indptr)), mode="edge")


def splice_rows(
    indptr: np.ndarray,
    arrays: Sequence[np.ndarray],
    rows: np.ndarray,
    new_indptr: np.ndarray,
    new_arrays: Sequence[np.ndarray],
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the offsets and the entry arrays of a CSR matrix with some rows replaced.

    The sorted, distinct `rows` are replaced by the rows of `new_indptr` and `new_arrays`. The other
    entries are copied in contiguous blocks.
    """
    lengths = np.diff(indptr)
    lengths[rows] = np.diff(new_indptr)
    kept = list(map(slice, [0, *indptr[rows + 1].tolist()], [*indptr[rows].tolist(), None]))
    inserted = list(map(slice, new_indptr.tolist(), [*new_indptr[1:].tolist(), None]))
    spliced_arrays = []
    for array, new_array in zip(arrays, new_arrays, strict=True):
        blocks = zip(
            map(array.__getitem__, kept), map(new_array.__getitem__, inserted), strict=True
        )
        spliced_arrays.append(np.concatenate(list(chain.from_iterable(blocks))))
    return make_indptr(lengths), spliced_arrays


def as_csr_matrix(arrays: CsrArrays, n_columns: int) -> sparse.csr_array:
    """Return `arrays` as a matrix. The indices are not copied if `indptr` fits in int32."""
    indptr = arrays.indptr.astype(np.int32 if len(arrays.indices) < 2**31 else np.int64)
    return sparse.csr_array((arrays.data, arrays.indices, indptr), (len(indptr) - 1, n_columns))


def check_csr_structure(
    name: str, indptr: np.ndarray, indices: np.ndarray, n_rows: int, n_columns: int
) -> int:
    """Raise a ValueError unless the arrays describe a CSR matrix. Return its number of entries."""
    n_entries = indices.size
    check_array(f"{name}.indptr", indptr, np.int64, n_rows + 1)
    is_sorted = np.diff(indptr).min() >= 0
    check_field(f"{name}.indptr", is_sorted and indptr[0] == 0 and indptr[-1] == n_entries)
    check_array(f"{name}.indices", indices, np.int32, n_entries, value_range=(0, n_columns))
    return n_entries
