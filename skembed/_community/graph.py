"""The graph on which communities are detected, with its degrees and connected components."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skembed._backend.graph_primitives import (
    find_internal_components,
    quantize,
    sum_internal_weights,
)
from skembed._backend.labels import compact_labels, sum_by_label
from skembed._backend.primitives import Array, Backend
from skembed._graph.csr import CsrArrays, is_weighted, reduce_rows, rescale_weights


class Components(NamedTuple):
    """Sets of nodes with no edges between them. Each set has its own null model.

    Attributes
    ----------
    labels : int32 device array of shape (n_nodes,)
        The component of each node.
    sizes, volumes, edge_counts : host arrays of shape (n_components,)
        The number of nodes that have edges, the sum of the degrees, and the number of edges.
    squared_weights : host array of shape (n_components,)
        The sum of the squares of the matrix entries.
    """

    labels: Array
    sizes: np.ndarray
    volumes: np.ndarray
    edge_counts: np.ndarray
    squared_weights: np.ndarray

    @property
    def effective_edge_counts(self) -> np.ndarray:
        """Kish's effective number of edges, which is lower where weights are unequal."""
        return self.volumes**2 / (2 * self.squared_weights + np.finfo(float).tiny)


class CommunityGraph(NamedTuple):
    """A symmetric weighted graph on a device.

    Attributes
    ----------
    backend : Backend
    adjacency : csr_array of shape (n_nodes, n_nodes)
        The matrix on the host.
    edges : CsrArrays
        The matrix on the device, scaled to a maximum weight of 1.
    degrees : float64 device array of shape (n_nodes,)
        The quantized row sums of `edges`.
    components : Components
        The connected components.
    excluded_nodes : int device array of shape (n_excluded,)
        The leaves whose edges were removed. They do not count in any statistic.
    excluded_hubs : ndarray of shape (n_excluded,)
        The neighbor of each of those leaves.
    out_fractions : float64 device array of shape (n_nodes,) or None
        If `adjacency` is A + Aᵀ for a directed graph A, each node's out-degree over its degree.
    """

    backend: Backend
    adjacency: sparse.csr_array
    edges: CsrArrays
    degrees: Array
    components: Components
    excluded_nodes: Array
    excluded_hubs: np.ndarray
    out_fractions: Array = None

    @property
    def n_nodes(self) -> int:
        """The number of nodes."""
        return len(self.degrees)

    def merge_components(self) -> Self:
        """Return the graph with a single null model for all of its connected components."""
        labels = self.backend.xp.zeros_like(self.components.labels)
        totals = (values.sum(keepdims=True) for values in self.components[1:])
        return self._replace(components=Components(labels, *totals))

    def find_host_components(self) -> np.ndarray:
        """Return each node's component on the host, with excluded leaves in that of their hub."""
        components = self.backend.to_host(self.components.labels).copy()
        components[self.backend.to_host(self.excluded_nodes)] = components[self.excluded_hubs]
        return components

    def mask_excluded_nodes(self, labels: Array) -> Array:
        """Return a copy of `labels` with -1 for the excluded nodes."""
        labels = labels.copy()
        labels[self.excluded_nodes] = -1
        return labels

    def sum_by_label(self, labels: Array, n_labels: int, values: Array = None) -> np.ndarray:
        """Return the host sums of quantized node `values`, or the node counts, for each label.

        `labels` has values in [-1, n_labels), and nodes labeled -1 are skipped.
        """
        return self.backend.to_host(sum_by_label(self.backend, labels, n_labels, values))

    def compute_volumes(self, labels: Array, n_labels: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each label's sum of degrees, and the part of that sum on internal edges."""
        internal_weights = sum_internal_weights(self.backend, self.edges, labels)
        internal_weights = quantize(internal_weights, self.components.volumes.sum())
        return (
            self.sum_by_label(labels, n_labels, self.degrees),
            self.sum_by_label(labels, n_labels, internal_weights),
        )


def make_community_graph(
    backend: Backend, adjacency: sparse.csr_array, rows: CsrArrays | None = None
) -> CommunityGraph:
    """Transfer a canonical symmetric `adjacency` to the device, without its surplus leaves.

    `rows` is a device copy of `adjacency`, with any weights, whose index arrays are reused.
    """
    xp, n_nodes = backend.xp, adjacency.shape[0]
    excluded_nodes = _find_surplus_leaves(adjacency)
    excluded_hubs = adjacency.indices[adjacency.indptr[excluded_nodes]]
    if len(excluded_nodes):
        mask = sparse.diags_array(np.isin(np.arange(n_nodes), excluded_nodes, invert=True) * 1.0)
        adjacency, rows = sparse.csr_array(mask @ adjacency @ mask).sorted_indices(), None
    if rows is None:
        indptr, indices = adjacency.indptr.astype(np.int64), adjacency.indices.astype(np.int32)
    else:
        indptr, indices = rows.indptr, rows.indices
    entry_counts = np.diff(adjacency.indptr)
    weights, squared_weights = np.empty(0, np.float32), entry_counts.astype(np.float64)
    if is_weighted(adjacency):
        weights = rescale_weights(adjacency.data, adjacency.data.max())
        squared_weights = reduce_rows(np.add, np.square(weights, dtype=float), adjacency.indptr)
    edges = backend.to_device(CsrArrays(indptr, indices, weights))

    one_label = xp.zeros(n_nodes, np.int32)
    degrees = sum_internal_weights(backend, edges, one_label)
    degrees = quantize(degrees, float(degrees.sum()))
    labels, _ = compact_labels(backend, find_internal_components(backend, edges, one_label))
    host_labels = backend.to_host(labels)
    components = Components(
        labels=labels,
        sizes=np.bincount(host_labels, entry_counts > 0),
        volumes=backend.to_host(xp.bincount(labels, degrees)),
        edge_counts=np.bincount(host_labels, entry_counts) / 2,
        squared_weights=np.bincount(host_labels, squared_weights),
    )
    return CommunityGraph(
        backend,
        adjacency,
        edges,
        degrees,
        components,
        backend.to_device(excluded_nodes),
        excluded_hubs,
    )


def _find_surplus_leaves(adjacency: sparse.csr_array) -> np.ndarray:
    """Return the leaves of each node, other than its first `sqrt(n_entries)` leaves.

    A leaf always joins its neighbor's community, so it holds no information. But with more leaves
    than that, which is the resolution limit of modularity, one node dominates the null model.
    """
    max_leaves = math.isqrt(adjacency.nnz)
    degrees = np.diff(adjacency.indptr)
    surplus_leaves = [np.empty(0, np.int64)]
    for hub in np.flatnonzero(degrees > max_leaves):
        neighbors = adjacency.indices[adjacency.indptr[hub] : adjacency.indptr[hub + 1]]
        surplus_leaves.append(neighbors[degrees[neighbors] == 1][max_leaves:])
    return np.concatenate(surplus_leaves)
