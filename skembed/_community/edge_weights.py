"""The weights that Leiden optimizes: edges count more where their endpoints' vectors agree."""

import numpy as np

from skembed._backend.accumulator import LabelAccumulator
from skembed._backend.graph_primitives import quantize, sum_internal_weights
from skembed._backend.kernels import Workspace
from skembed._backend.labels import sum_by_label
from skembed._backend.primitives import COST_PER_EDGE, Array
from skembed._backend.simd import (
    LANES,
    broadcast_scalar,
    get_lane_range,
    load_packed,
    multiply_add,
    prefetch_2d,
    specialize_width,
)
from skembed._backend.vector_ops import count_cache_lines, f32, reduce_sum
from skembed._community.graph import CommunityGraph
from skembed._community.leiden import ModularityGraph, make_modularity_graph
from skembed._graph.csr import CsrArrays
from skembed._utils.jit import kernel


def weight_edges(graph: CommunityGraph, table: Array) -> ModularityGraph:
    """Return the graph with the weights w_ij (1 + max(x_i·x_j, 0))⁴, and its null model.

    x are the unit or zero rows of `table`. Each of `graph.components` is normalized by its own
    total weight, as if it were the whole graph. In a directed graph, a node's volume is divided
    into an out-volume and an in-volume by `graph.out_fractions`.
    """
    backend, xp = graph.backend, graph.backend.xp
    weights = xp.empty(len(graph.edges.indices), np.float32)
    inputs = backend.to_device((graph.edges, table))
    backend.launch_kernel(
        _compute_edge_weights,
        graph.n_nodes,
        table.shape[1],
        *inputs,
        weights,
        cost=COST_PER_EDGE,
        indptr=graph.edges.indptr,
    )
    edges = backend.to_device(graph.edges._replace(data=weights))
    component_labels = graph.components.labels
    degrees = sum_internal_weights(backend, edges, component_labels)
    degrees = quantize(degrees, float(degrees.sum()))
    component_volumes = sum_by_label(
        backend, component_labels, len(graph.components.sizes), degrees
    )
    volumes = degrees / xp.sqrt(component_volumes + np.finfo(float).tiny)[component_labels]
    out_fractions = 0.5 if graph.out_fractions is None else graph.out_fractions
    volumes = xp.stack([2 * out_fractions * volumes, 2 * (1 - out_fractions) * volumes], axis=1)
    return make_modularity_graph(backend, edges, volumes)


def discount_hubs(graph: CommunityGraph) -> CommunityGraph:
    """Return `graph` with each weight divided by the smaller degree of the edge's endpoints.

    Every node then has a similar volume. `graph` must have a single null model.
    """
    backend, xp = graph.backend, graph.backend.xp
    weights = xp.empty(len(graph.edges.indices), np.float32)
    sums = xp.empty((2, graph.n_nodes))
    inputs = backend.to_device((graph.edges, graph.degrees))
    backend.launch_graph_kernel(
        _discount_weights, graph.edges.indptr, 0, *inputs, weights, sums, cost=COST_PER_EDGE / 2
    )
    # The weights that one node's degree divides sum to at most 1 in each triangle of the matrix.
    degrees, squares = (quantize(sums[index], 4.0 * graph.n_nodes) for index in range(2))
    volume, squared_weight = (np.array([float(values.sum())]) for values in (degrees, squares))
    return graph._replace(
        edges=backend.to_device(graph.edges._replace(data=weights)),
        degrees=degrees,
        components=graph.components._replace(volumes=volume, squared_weights=squared_weight),
    )


@kernel
def _discount_weights(
    start: int,
    stop: int,
    workspace: Workspace,
    accumulator: LabelAccumulator,
    graph: CsrArrays,
    degrees: np.ndarray,
    out: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Write the weights of `discount_hubs` to `out`, and each row's moments of them to `sums`."""
    for offset in get_lane_range(stop - start):
        row = start + offset
        total = total_of_squares = 0.0
        for edge in range(np.uint64(graph.indptr[row]), np.uint64(graph.indptr[row + 1])):
            weight = graph.data[edge] if graph.data.shape[0] > 0 else f32(1)
            weight = f32(weight / min(degrees[row], degrees[np.uint32(graph.indices[edge])]))
            out[edge] = weight
            total += float(weight)
            total_of_squares += float(weight * weight)
        sums[0, row], sums[1, row] = total, total_of_squares


@kernel
def _compute_edge_weights(
    start: int,
    stop: int,
    workspace: Workspace,
    graph: CsrArrays,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the weights of `weight_edges` to `out`."""
    table = specialize_width(table, workspace.static_width)
    last_edge = np.uint64(graph.indices.shape[0] - 1)
    for row in range(start, stop):
        for edge in range(np.uint64(graph.indptr[row]), np.uint64(graph.indptr[row + 1])):
            neighbor = np.uint32(graph.indices[edge])
            upcoming_neighbor = graph.indices[min(edge + np.uint64(LANES), last_edge)]
            products = broadcast_scalar(f32(0))
            for line in range(count_cache_lines(table)):
                high, low = load_packed(table, row, line * LANES)
                neighbor_high, neighbor_low = load_packed(table, neighbor, line * LANES)
                products = multiply_add(high, neighbor_high, products)
                products = multiply_add(low, neighbor_low, products)
                prefetch_2d(table, upcoming_neighbor, line * LANES)
            similarity = f32(1) + max(reduce_sum(products), f32(0))
            squared_similarity = similarity * similarity
            weight = graph.data[edge] if graph.data.shape[0] > 0 else f32(1)
            for _ in get_lane_range(1):
                out[edge] = squared_similarity * squared_similarity * weight
