"""Rows of a directed graph: each node's out-edges and in-edges, on the host and on a device."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skembed._backend.primitives import Backend
from skembed._embedding.readout import log_scale_weights
from skembed._graph.csr import CsrArrays, as_csr_arrays, reduce_rows


class DirectedEdges(NamedTuple):
    """The edges between some rows and the fitted nodes, as canonical (n_rows, n_nodes) matrices.

    Attributes
    ----------
    outgoing : csr_array
        Entry (i, j) is the edge from row i to node j.
    incoming : csr_array or None
        Entry (i, j) is the edge from node j to row i. None if the in-edges are unknown.
    symmetrized : csr_array
        The sum of the two.
    """

    outgoing: sparse.csr_array
    incoming: sparse.csr_array | None
    symmetrized: sparse.csr_array

    @classmethod
    def from_matrices(cls, outgoing: sparse.csr_array, incoming: sparse.csr_array | None) -> Self:
        """Return the edges with their sum, which is float64 whatever the dtype of the input."""
        if incoming is None:
            return cls(outgoing, None, outgoing)
        return cls(outgoing, incoming, outgoing.astype(np.float64, copy=False) + incoming)

    def select_entries(self, part: sparse.csr_array) -> Self:
        """Return the edges at the entries of `part`, which is a subset of `symmetrized`."""
        mask = part.astype(bool)
        outgoing, incoming = (
            None if matrix is None else sparse.csr_array(matrix.multiply(mask)).sorted_indices()
            for matrix in (self.outgoing, self.incoming)
        )
        return type(self)(outgoing, incoming, part)


class DirectedRows(NamedTuple):
    """`DirectedEdges` with log-scaled weights, prepared for the kernels.

    Attributes
    ----------
    outgoing, incoming : CsrArrays
        On the device. If the in-edges are unknown, `incoming` is empty.
    degrees, strengths : float64 host arrays of shape (2, n_rows)
        The number and the total weight of the out-edges, and of the in-edges.
    neighbor_counts : host array of shape (n_rows,)
        The number of distinct neighbors.
    has_in_edges : bool
        Whether the in-edges are known.
    """

    outgoing: CsrArrays
    incoming: CsrArrays
    degrees: np.ndarray
    strengths: np.ndarray
    neighbor_counts: np.ndarray
    has_in_edges: bool

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.neighbor_counts)

    @property
    def weight_fractions(self) -> np.ndarray:
        """The (2, n_rows) fractions of each row's weight on out-edges and on in-edges, or 0."""
        return self.strengths / np.maximum(self.strengths.sum(axis=0), np.finfo(float).tiny)


def make_directed_rows(
    backend: Backend, edges: DirectedEdges, log_threshold: float | None
) -> DirectedRows:
    """Scale the weights of `edges` as `log_scale_weights` does, and transfer them to the device."""
    incoming = edges.incoming
    matrices = (
        edges.outgoing,
        sparse.csr_array(edges.outgoing.shape) if incoming is None else incoming,
    )

    def prepare_direction(index: int) -> tuple[CsrArrays, np.ndarray, np.ndarray]:
        matrix = log_scale_weights(matrices[index], log_threshold)
        strengths = reduce_rows(np.add, matrix.data.astype(np.float64), matrix.indptr)
        return as_csr_arrays(matrix), np.diff(matrix.indptr), strengths

    rows, degrees, strengths = zip(*backend.map_tasks(prepare_direction, 2), strict=True)
    return DirectedRows(
        outgoing=backend.to_device(rows[0]),
        incoming=backend.to_device(rows[1]),
        degrees=np.array(degrees, np.float64),
        strengths=np.array(strengths),
        neighbor_counts=np.diff(edges.symmetrized.indptr),
        has_in_edges=incoming is not None,
    )
