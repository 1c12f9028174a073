"""The edges of a graph on the device, with the confidence weights of each side's nodes."""

from typing import NamedTuple, Self

import numpy as np

from skembed._backend.primitives import Array, Backend
from skembed._bine.history import History
from skembed._bine.sparse_ops import NO_DATA, multiply_vector, select_entries, transpose_graph
from skembed._bine.weights import WeightScale
from skembed._graph.csr import CsrArrays


class Edges(NamedTuple):
    """The edges of some nodes of one side."""

    graph: (
        CsrArrays  # On the device. `data` holds the confidence weights, or is empty if all are 1.
    )
    degrees: np.ndarray  # int64 (n_nodes,)
    strengths: np.ndarray  # float64 (n_nodes,): the sum of each node's confidence weights.

    @classmethod
    def from_graph(cls, backend: Backend, graph: CsrArrays) -> Self:
        """Return the record of `graph`, which is on the device."""
        degrees = backend.to_host(graph.indptr[1:] - graph.indptr[:-1])
        if not len(graph.data):
            return cls(graph, degrees, degrees.astype(np.float64))
        return cls(graph, degrees, backend.to_host(multiply_vector(backend, graph, NO_DATA)))

    @classmethod
    def from_history(cls, backend: Backend, history: History) -> Self:
        """Upload the edges of the rows of `history`."""
        edges = history.select_edges()
        data = NO_DATA if (edges.confidences == 1).all() else edges.confidences
        graph = CsrArrays(edges.indptr, edges.indices, data)
        return cls.from_graph(backend, backend.to_device(graph))


class EntryChanges(NamedTuple):
    """New values for some entries of a `History`. A weight of 0 removes an edge."""

    entries: np.ndarray
    weights: np.ndarray
    times: np.ndarray  # Empty without times.


class Entries(NamedTuple):
    """The fields of a `History` that determine its edges, on the device."""

    n_columns: int
    indptr: Array
    indices: Array
    weights: Array
    times: Array

    @classmethod
    def from_history(cls, backend: Backend, history: History) -> Self:
        """Upload `history`."""
        arrays = history.indptr, history.indices, history.weights, history.times
        return cls(history.n_columns, *backend.to_device(arrays))

    def apply_changes(self, backend: Backend, changes: EntryChanges) -> Self:
        """Return a copy with the weights and the times of `changes`."""
        changes = backend.to_device(changes)
        weights, times = self.weights.copy(), self.times.copy()
        weights[changes.entries] = changes.weights
        if len(times):
            times[changes.entries] = changes.times
        return self._replace(weights=weights, times=times)


class BipartiteEdges(NamedTuple):
    """The edges of a graph, from both sides."""

    sides: tuple[Edges, Edges]
    times: Array  # On the device: the time of each edge of the rows. Empty without times.

    @classmethod
    def from_entries(cls, backend: Backend, entries: Entries, weight_scale: WeightScale) -> Self:
        """Drop the dislikes, and normalize the confidence weights per row and per column."""
        is_edge = weight_scale.find_edges(entries.weights)
        is_weighted = weight_scale.is_weighted(entries.weights, is_edge)
        weights = entries.weights if is_weighted else entries.weights[:0]
        indptr, indices, weights, times = select_entries(
            backend, entries.indptr, is_edge, entries.indices, weights, entries.times
        )
        data = backend.to_device(weight_scale.transform_weights(backend, weights))
        graph = CsrArrays(indptr, indices, data)

        def normalize_side(side: CsrArrays) -> Edges:
            confidences = weight_scale.normalize_rows(backend, side.indptr, side.data)
            return Edges.from_graph(backend, side._replace(data=backend.to_device(confidences)))

        columns = normalize_side(transpose_graph(backend, graph, entries.n_columns))
        return cls((normalize_side(graph), columns), times)
