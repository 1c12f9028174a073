"""Topological features of node pairs: degrees and the Adamic-Adar index."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skembed._features.cross_fitting import find_stored_pairs
from skembed._utils.jit import as_readonly, kernel


class GraphTopology(NamedTuple):
    """The sparsity pattern of a graph, with one isolated node appended to each side.

    The index -1, which denotes an unknown id, therefore refers to an isolated node.

    Attributes
    ----------
    indptr : ndarray of int64, shape (n_rows + 2,)
    indices : ndarray of int32, shape (nnz,)
    column_degrees : ndarray of shape (n_columns + 1,)
    bipartite : bool
    """

    indptr: np.ndarray
    indices: np.ndarray
    column_degrees: np.ndarray
    bipartite: bool

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array, bipartite: bool) -> Self:
        """Copy the sparsity pattern of a canonical CSR matrix."""
        indptr = np.append(matrix.indptr, matrix.nnz).astype(np.int64)
        column_degrees = np.bincount(matrix.indices, minlength=matrix.shape[1] + 1)
        return cls(indptr, matrix.indices.astype(np.int32), column_degrees, bipartite)

    def compute_pair_features(
        self, sources: np.ndarray, targets: np.ndarray, is_held_out: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return the features of node pairs by name, each of shape (n_pairs,).

        `sources` and `targets` have shape (n_pairs,). `sources` are row indices. `targets` are
        column indices if the graph is bipartite, and row indices otherwise. `is_held_out`, of shape
        (2, n_pairs), marks the sources and the targets whose degree excludes the pair's own edge.
        """
        n_rows = len(self.indptr) - 1
        sources = sources % n_rows  # Maps -1 to the appended isolated node.
        source_degrees = self.compute_row_degrees(sources) - is_held_out[0]
        if self.bipartite:
            target_degrees = self.column_degrees[targets] - is_held_out[1]
            statistics = {"row_degree": source_degrees, "column_degree": target_degrees}
        else:
            targets = targets % n_rows
            target_degrees = self.compute_row_degrees(targets) - is_held_out[1]
            statistics = {
                "smaller_degree": np.minimum(source_degrees, target_degrees),
                "larger_degree": np.maximum(source_degrees, target_degrees),
                "adamic_adar": self.compute_adamic_adar(sources, targets),
            }
        features = {f"log_{name}": np.log1p(values) for name, values in statistics.items()}
        features["isolated"] = np.minimum(source_degrees, target_degrees) == 0
        return features

    def compute_row_degrees(self, rows: np.ndarray) -> np.ndarray:
        """Return the number of neighbors of each of the non-negative indices `rows`."""
        return self.indptr[rows + 1] - self.indptr[rows]

    def compute_adamic_adar(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the Adamic-Adar index of pairs of non-negative row indices, shape (n_pairs,)."""
        is_source_smaller = self.compute_row_degrees(sources) <= self.compute_row_degrees(targets)
        low_degree_nodes = np.where(is_source_smaller, sources, targets)
        high_degree_nodes = np.where(is_source_smaller, targets, sources)
        scores = np.zeros(len(low_degree_nodes))
        neighbor_weights = np.zeros(len(self.column_degrees))
        _accumulate_adamic_adar(
            as_readonly(self.indptr),
            as_readonly(self.indices),
            as_readonly(self.column_degrees),
            low_degree_nodes,
            high_degree_nodes,
            high_degree_nodes.argsort(),
            neighbor_weights,
            scores,
        )
        return scores


class DirectedTopology(NamedTuple):
    """The sparsity pattern of a directed graph, without its self-loops.

    Attributes
    ----------
    outgoing : boolean csr_array of shape (n_nodes, n_nodes)
    stacked : GraphTopology
        Three blocks of n_nodes rows: the out-neighbors, the in-neighbors, and their union. Its
        `column_degrees` are the sizes of that union.
    """

    outgoing: sparse.csr_array
    stacked: GraphTopology

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array) -> Self:
        """Copy the sparsity pattern of a canonical square CSR matrix."""
        outgoing = sparse.csr_array(sparse.triu(matrix, 1) + sparse.tril(matrix, -1)).astype(bool)
        neighbors = outgoing + outgoing.T
        blocks = sparse.vstack([outgoing, outgoing.T.tocsr(), neighbors], format="csr")
        degrees = np.append(np.diff(neighbors.indptr), 0).astype(np.int64)
        return cls(
            outgoing, GraphTopology.from_matrix(blocks, False)._replace(column_degrees=degrees)
        )

    def compute_pair_features(
        self, sources: np.ndarray, targets: np.ndarray, is_held_out: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return the features of ordered pairs of node indices by name, each of shape (n_pairs,).

        The index -1 is an isolated node. `is_held_out`, of shape (n_pairs,), marks the pairs that
        are edges, and whose degrees exclude that edge.
        """
        stacked, n_nodes = self.stacked, len(self.stacked.column_degrees) - 1
        (source_out, source_in, source_all), (target_out, target_in, target_all) = (
            np.where(nodes < 0, 3 * n_nodes, nodes + n_nodes * np.arange(3)[:, None])
            for nodes in (sources, targets)
        )
        is_held_out = is_held_out & (sources != targets)
        degrees = {
            "source_out_degree": stacked.compute_row_degrees(source_out) - is_held_out,
            "source_in_degree": stacked.compute_row_degrees(source_in),
            "target_out_degree": stacked.compute_row_degrees(target_out),
            "target_in_degree": stacked.compute_row_degrees(target_in) - is_held_out,
        }
        statistics = degrees | {
            "adamic_adar": stacked.compute_adamic_adar(source_all, target_all),
            "forward_paths": stacked.compute_adamic_adar(source_out, target_in),
            "backward_paths": stacked.compute_adamic_adar(source_in, target_out),
        }
        features = {f"log_{name}": np.log1p(values) for name, values in statistics.items()}
        features["reverse_edge"] = find_stored_pairs(self.outgoing, targets, sources)
        total_degrees = np.reshape(list(degrees.values()), (2, 2, len(sources))).sum(axis=1)
        features["isolated"] = total_degrees.min(axis=0) == 0
        return features


@kernel
def _accumulate_adamic_adar(
    indptr: np.ndarray,
    indices: np.ndarray,
    degrees: np.ndarray,
    low_degree_nodes: np.ndarray,
    high_degree_nodes: np.ndarray,
    pair_order: np.ndarray,
    neighbor_weights: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add the sum of 1 / log(degree) over each pair's common neighbors to `scores`.

    `low_degree_nodes`, `high_degree_nodes`, `pair_order` and `scores` have shape (n_pairs,).
    `pair_order` must sort `high_degree_nodes`, so that each of those rows is scattered only once
    into `neighbor_weights`, a zeroed workspace of the same shape as `degrees`. The last CSR row
    must be empty.
    """
    scattered_row = len(indptr) - 2
    for pair in pair_order:
        if high_degree_nodes[pair] != scattered_row:
            for neighbor in indices[indptr[scattered_row] : indptr[scattered_row + 1]]:
                neighbor_weights[neighbor] = 0
            scattered_row = high_degree_nodes[pair]
            for neighbor in indices[indptr[scattered_row] : indptr[scattered_row + 1]]:
                neighbor_weights[neighbor] = 1 / np.log(max(degrees[neighbor], 2))
        row = low_degree_nodes[pair]
        for neighbor in indices[indptr[row] : indptr[row + 1]]:
            scores[pair] += neighbor_weights[neighbor]
