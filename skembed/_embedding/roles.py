"""Structural role features of a directed graph: local statistics, and their neighborhood means.

This is one round of the recursive features of Henderson et al., "It's who you know: graph mining
using recursive structural features" (KDD 2011). Every step is O(n_edges).
"""

from typing import NamedTuple, Self

import numpy as np

from skembed._backend.accumulator import LabelAccumulator
from skembed._backend.kernels import PANEL_WIDTH, Workspace
from skembed._backend.primitives import COST_PER_EDGE, Array, Backend
from skembed._backend.simd import get_lane_range
from skembed._embedding.directed_rows import DirectedRows
from skembed._graph.csr import CsrArrays
from skembed._utils.jit import kernel
from skembed._utils.records import check_array

N_STATISTICS = 8  # See `_compute_statistics`.
N_AVERAGED_STATISTICS = 6  # The leading ones, which are also averaged over the neighbors.
N_ROLE_FEATURES = N_STATISTICS + 2 * N_AVERAGED_STATISTICS
PAGERANK_DAMPING = 0.85
N_PAGERANK_ITERATIONS = 10


class RoleModel(NamedTuple):
    """The statistics of the fitted nodes, from which any row's role features follow.

    Attributes
    ----------
    pagerank_per_edge : float64 array of shape (n_nodes,)
        Each node's PageRank divided by its out-degree.
    means : float32 array of shape (N_STATISTICS,)
        The origin of the statistics: their means in the last cold start.
    table : ndarray of shape (n_nodes + 1, PANEL_WIDTH // 2)
        Embedding table of the centered statistics.
    """

    pagerank_per_edge: np.ndarray
    means: np.ndarray
    table: np.ndarray

    @classmethod
    def fit(
        cls, backend: Backend, rows: DirectedRows, is_weighted: bool, previous: Self | None
    ) -> Self:
        """Return the model of the square graph `rows`, with the origin of a `previous` one."""
        out_degrees = backend.to_device(np.maximum(rows.degrees[0], 1))
        pagerank_per_edge = 1 / out_degrees
        for _ in range(N_PAGERANK_ITERATIONS - 1):
            pagerank_per_edge = _update_pagerank(backend, rows, pagerank_per_edge) / out_degrees

        statistics = _compute_statistics(backend, rows, pagerank_per_edge, is_weighted)
        if previous is None:
            means = statistics[rows.neighbor_counts > 0].mean(axis=0, dtype=np.float64)
        else:
            means = previous.means
        statistics -= means.astype(np.float32)
        table = backend.allocate_table(rows.n_rows, N_STATISTICS)
        backend.pack_rows(backend.to_device(statistics), table[:-1])
        return cls(
            backend.to_host(pagerank_per_edge), means.astype(np.float32), backend.to_host(table)
        )

    def compute_features(
        self, backend: Backend, rows: DirectedRows, is_weighted: bool, out: np.ndarray
    ) -> None:
        """Write the role features of `rows` to the host array `out`, of N_ROLE_FEATURES columns.

        They are the row's statistics, the means of its out-neighbors', and the means of its
        in-neighbors'. A row without edges gets zeros.
        """
        pagerank_per_edge, table = backend.to_device((self.pagerank_per_edge, self.table))
        statistics = _compute_statistics(backend, rows, pagerank_per_edge, is_weighted)
        statistics -= self.means
        statistics[rows.neighbor_counts == 0] = 0

        def fill_chunk(chunk: slice) -> None:
            neighbor_means = [
                backend.to_host(backend.fold_in(graph, chunk, table, 0))[:, :N_AVERAGED_STATISTICS]
                for graph in (rows.outgoing, rows.incoming)
            ]
            out[chunk] = np.hstack([statistics[chunk], *neighbor_means])

        backend.run_row_chunks(fill_chunk, rows.n_rows, PANEL_WIDTH)

    def check_fields(self, n_nodes: int) -> None:
        """Raise ValueError if a field's dtype or shape is inconsistent with `n_nodes`."""
        check_array("pagerank_per_edge", self.pagerank_per_edge, np.float64, n_nodes)
        check_array("means", self.means, np.float32, N_STATISTICS)
        check_array("table", self.table, np.uint32, n_nodes + 1, PANEL_WIDTH // 2)


def _compute_statistics(
    backend: Backend, rows: DirectedRows, pagerank_per_edge: Array, is_weighted: bool
) -> np.ndarray:
    """Return the float32 host statistics of `rows`, of shape (n_rows, N_STATISTICS)."""
    out_degrees, in_degrees = rows.degrees
    mean_weights = is_weighted * rows.strengths / np.maximum(rows.degrees, 1)
    columns = [
        np.log1p(out_degrees),
        np.log1p(in_degrees),
        np.log1p(out_degrees + in_degrees - rows.neighbor_counts),  # The reciprocated edges.
        np.log(backend.to_host(_update_pagerank(backend, rows, pagerank_per_edge))),
        2 * rows.weight_fractions[0],
        np.log1p(rows.neighbor_counts, dtype=np.float64),
        *mean_weights,
    ]
    return np.stack(columns, axis=1, dtype=np.float32)


def _update_pagerank(backend: Backend, rows: DirectedRows, pagerank_per_edge: Array) -> Array:
    """Return one power iteration of the unweighted PageRank of `rows`, whose mean is at most 1."""
    sums = backend.xp.empty(rows.n_rows, np.float64)
    graph, values = rows.incoming, backend.to_device(pagerank_per_edge)
    backend.launch_graph_kernel(
        _sum_neighbor_values, graph.indptr, 0, graph, values, sums, cost=COST_PER_EDGE / 4
    )
    return 1 - PAGERANK_DAMPING + PAGERANK_DAMPING * sums


@kernel
def _sum_neighbor_values(
    start: int,
    stop: int,
    workspace: Workspace,
    accumulator: LabelAccumulator,
    graph: CsrArrays,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set `out[row]` to the sum of `values` over the columns of `row`, whatever their weights."""
    for offset in get_lane_range(stop - start):
        row = start + offset
        total = 0.0
        for edge in range(np.uint64(graph.indptr[row]), np.uint64(graph.indptr[row + 1])):
            total += values[np.uint32(graph.indices[edge])]
        out[row] = total
