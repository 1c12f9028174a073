"""The timestamped events from which a graph's edges were aggregated."""

from typing import NamedTuple

import numpy as np

# scikit-learn passes a splitter's integer indices to `Graph.__getitem__`. An index from this value
# upward, which no node can have, selects the event `index - EVENT_INDEX_OFFSET`.
EVENT_INDEX_OFFSET = 2**32


class Events(NamedTuple):
    """One entry per row of an edge table, including duplicates and dislikes, in stable time order.

    Like its matrix, an undirected graph lists each event in both directions.

    Attributes
    ----------
    rows, columns : ndarray of int32, shape (n_events,)
        The matrix indices of the endpoints.
    times : ndarray of float64, shape (n_events,)
        Unix seconds, in non-decreasing order.
    weights : ndarray of float64, shape (n_events,), or None
        The signed weight of each event, or None if all are 1.
    is_reversed : ndarray of bool, shape (n_events,), or None
        Marks the entries that symmetrization added. None if the graph was not symmetrized.
    """

    rows: np.ndarray
    columns: np.ndarray
    times: np.ndarray
    weights: np.ndarray | None = None
    is_reversed: np.ndarray | None = None

    def select(self, key: np.ndarray) -> "Events":
        """Return the events at `key`, an array of indices or a boolean mask."""
        weights, is_reversed = (None if values is None else values[key] for values in self[3:])
        return Events(self.rows[key], self.columns[key], self.times[key], weights, is_reversed)

    def transpose(self) -> "Events":
        """Return the events of the transposed graph."""
        return self._replace(rows=self.columns, columns=self.rows)

    def remap(self, row_mapping: np.ndarray | None, column_mapping: np.ndarray | None) -> "Events":
        """Return the events with new endpoint indices. The mappings are as in `remap_entries`."""
        rows, columns = (
            indices if mapping is None else mapping.astype(np.int32)[indices]
            for indices, mapping in ((self.rows, row_mapping), (self.columns, column_mapping))
        )
        return self._replace(rows=rows, columns=columns).select((rows >= 0) & (columns >= 0))

    def symmetrize(self) -> "Events":
        """Return the events of a square graph, each followed by its reverse unless a self-loop."""
        original = self if self.is_reversed is None else self.select(~self.is_reversed)
        n_copies = np.where(original.rows == original.columns, 1, 2)
        indices = np.repeat(np.arange(len(n_copies)), n_copies)
        is_reversed = np.diff(indices, prepend=-1) == 0
        events = original.select(indices)
        return events._replace(
            rows=np.where(is_reversed, events.columns, events.rows),
            columns=np.where(is_reversed, events.rows, events.columns),
            is_reversed=is_reversed,
        )


def holds_event_indices(key: object) -> bool:
    """Return whether `key` comes from `TemporalEdgeSplit`, and selects events instead of rows."""
    if not (isinstance(key, np.ndarray) and key.dtype == np.int64 and key.size):
        return False
    return bool(key.min() >= EVENT_INDEX_OFFSET)
