"""Alias tables, which sample a neighbor in proportion to its edge weight in O(1) time.

Sampling has two stages, `sample_edge` and `resolve_alias`, so that a caller can prefetch between
them. Construction sweeps over each row, in O(n_edges) time and without scratch memory.

References
----------
L. Hübschle-Schneider and P. Sanders, "Parallel weighted random sampling", ESA 2019.
"""

from typing import NamedTuple

import numpy as np

from skembed._backend.accumulator import LabelAccumulator
from skembed._backend.kernels import Workspace
from skembed._backend.primitives import COST_PER_EDGE, Backend
from skembed._backend.simd import get_lane_range
from skembed._embedding.counter_rng import sample_bernoulli, sample_index
from skembed._graph.csr import CsrArrays
from skembed._utils.jit import inline, kernel

NO_NODE = -1
NO_EDGE = -1


class AliasTable(NamedTuple):
    """One alias table per row of a CSR matrix.

    Attributes
    ----------
    indptr, indices : ndarray
        The structure of the matrix.
    acceptance_probability : float32 array of shape (n_edges,)
        The probability that a uniformly sampled edge yields its own column index. Empty if the
        matrix is unweighted.
    alias : int32 array of shape (n_edges,)
        The column index that the edge yields otherwise. Empty if the matrix is unweighted.
    """

    indptr: np.ndarray
    indices: np.ndarray
    acceptance_probability: np.ndarray
    alias: np.ndarray


def build_alias_table(backend: Backend, graph: CsrArrays) -> AliasTable:
    """Build the alias tables of the rows of the device `graph`, whose weights must be positive."""
    n_weights = len(graph.data)
    outputs = backend.xp.empty(n_weights, np.float32), backend.xp.empty(n_weights, np.int32)
    if n_weights > 0:
        backend.launch_graph_kernel(
            _fill_alias_tables, graph.indptr, 0, graph, *outputs, cost=COST_PER_EDGE
        )
    return AliasTable(graph.indptr, graph.indices, *backend.to_device(outputs))


@inline
def sample_edge(graph: AliasTable, node: int, random_bits: np.uint64) -> int:
    """Sample the index of one of the edges of `node` uniformly, from the high half of the bits.

    Returns NO_EDGE if `node` is NO_NODE or has no edges.
    """
    if node < 0:
        return NO_EDGE
    edge_start = graph.indptr[np.uint64(node)]
    degree = graph.indptr[np.uint64(node + 1)] - edge_start
    return edge_start + np.int64(sample_index(random_bits, degree)) if degree else NO_EDGE


@inline
def resolve_alias(graph: AliasTable, edge: int, random_bits: np.uint64) -> int:
    """Return the column index of `edge` or its alias, chosen from the low half of the bits.

    If `edge` comes from `sample_edge`, the result is distributed in proportion to the edge
    weights. Returns NO_NODE if `edge` is NO_EDGE.
    """
    if edge < 0:
        return NO_NODE
    neighbor = graph.indices[np.uint64(edge)]
    if graph.acceptance_probability.shape[0] == 0:
        return neighbor
    alias = graph.alias[np.uint64(edge)]
    is_accepted = sample_bernoulli(random_bits, graph.acceptance_probability[np.uint64(edge)])
    return neighbor if is_accepted else alias


@inline
def _find_edge(weights: np.ndarray, total: float, stop: int, is_heavy: bool) -> tuple[int, float]:
    """Return the last heavy or light edge before `stop` in a row of `weights`, or -1 if none is.

    Also return its mass: its weight relative to the row's mean. A heavy edge has at least 1.
    """
    for edge in range(stop - 1, -1, -1):
        mass = weights[np.uint64(edge)] / total * weights.shape[0]
        if (mass >= 1) == is_heavy:
            return edge, mass
    return -1, 0.0


@kernel
def _fill_alias_tables(
    start: int,
    stop: int,
    workspace: Workspace,
    accumulator: LabelAccumulator,
    graph: CsrArrays,
    acceptance_probability: np.ndarray,
    alias: np.ndarray,
) -> None:
    """Write `acceptance_probability` and `alias`, both of shape (n_edges,).

    Each edge has a bucket of mass 1. The current heavy edge fills the buckets of the light edges,
    from the last one. Once its remaining mass is light, the next heavy edge fills its own bucket.
    Stored BiNE models reproduce their fold-in only with this order.
    """
    for offset in get_lane_range(stop - start):
        first, edge_stop = graph.indptr[start + offset], graph.indptr[start + offset + 1]
        total = 0.0
        for edge in range(np.uint64(first), np.uint64(edge_stop)):
            total += graph.data[edge]
            acceptance_probability[edge], alias[edge] = 1, graph.indices[edge]

        weights = graph.data[first:edge_stop]
        light, light_mass = _find_edge(weights, total, edge_stop - first, False)
        heavy, heavy_mass = _find_edge(weights, total, edge_stop - first, True)
        while heavy >= 0:
            if heavy_mass < 1:
                bucket, bucket_mass = heavy, heavy_mass
                heavy, heavy_mass = _find_edge(weights, total, heavy, True)
            else:
                bucket, bucket_mass = light, light_mass
                light, light_mass = _find_edge(weights, total, light, False)
            if bucket < 0 or heavy < 0:
                break
            acceptance_probability[first + bucket] = bucket_mass
            alias[first + bucket] = graph.indices[first + heavy]
            heavy_mass -= 1 - bucket_mass
