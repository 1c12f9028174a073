"""The Leiden algorithm for directed or undirected modularity, in parallel and deterministic.

Traag, Waltman and van Eck, "From Louvain to Leiden: guaranteeing well-connected communities",
Scientific Reports 9, 5233 (2019). The refinement phase is greedy, not randomized. It keeps every
community connected. A pass over a graph is O(n_entries).
"""

from typing import Any, NamedTuple

import numpy as np

from skembed._backend.accumulator import (
    MAX_CACHED_NODES,
    LabelAccumulator,
    accumulate_row,
    get_weight,
    open_table,
    pop_item,
)
from skembed._backend.graph_primitives import aggregate_graph, quantize
from skembed._backend.kernels import Workspace
from skembed._backend.labels import compact_labels, sum_by_label
from skembed._backend.primitives import Array, Backend, map_arrays
from skembed._backend.simd import get_lane_range, prefetch_2d
from skembed._community.label_updates import (
    LabelState,
    NodeBatch,
    claim_node,
    get_batch_numbers,
    is_small_graph,
    make_label_state,
    submit_proposal,
    update_labels,
)
from skembed._graph.csr import CsrArrays
from skembed._utils.jit import inline, kernel

MAX_PASSES = 10  # Of local moving, per level.
_EXCLUSION_PENALTY = 1e300  # Subtracted from the gain of a label that a node may not join.


class ModularityGraph(NamedTuple):
    """A graph and its null model: on the host if it `is_small`, and otherwise on the device.

    At resolution γ, the quality of a partition is the sum over its communities of their internal
    weight, minus γ times the product of their out-volume and their in-volume.

    Attributes
    ----------
    edges : CsrArrays of shape (n_nodes, n_nodes)
        Symmetric weights. For a directed adjacency matrix A, they are (A + Aᵀ) / 2.
    volumes : float64 array of shape (n_nodes, 2)
        Each node's out-degree and in-degree, divided by the square root of the total weight. They
        are quantized, so their sums are exact.
    """

    edges: CsrArrays
    volumes: np.ndarray

    @property
    def n_nodes(self) -> int:
        """The number of nodes."""
        return len(self.volumes)

    @property
    def is_small(self) -> bool:
        """Whether the graph is processed sequentially on the host."""
        return is_small_graph(self.edges)


def make_modularity_graph(backend: Backend, edges: CsrArrays, volumes: Array) -> ModularityGraph:
    """Return a `ModularityGraph`, given device `volumes` that are not yet quantized."""
    return _place_graph(backend, ModularityGraph(edges, quantize(volumes, float(volumes.sum()))))


def scale_resolutions(
    backend: Backend, graph: ModularityGraph, node_resolutions: Array
) -> ModularityGraph:
    """Return the graph whose resolution 1 corresponds to each node's own resolution."""
    backend, node_resolutions = _transfer_to_graph(backend, graph, node_resolutions)
    volumes = graph.volumes * backend.xp.sqrt(node_resolutions)[:, None]
    return make_modularity_graph(backend, graph.edges, volumes)


def _place_graph(backend: Backend, graph: ModularityGraph) -> ModularityGraph:
    """Move `graph`, which is on the device of `backend`, to the host if it is small."""
    if graph.is_small:
        return backend.host.to_device(map_arrays(backend.to_host, graph))
    return backend.to_device(graph)


def _transfer_to_graph(
    backend: Backend, graph: ModularityGraph, arrays: Any
) -> tuple[Backend, Any]:
    """Return the back end that holds `graph`, and the device `arrays` on that back end."""
    if graph.is_small and backend is not backend.host:
        return backend.host, map_arrays(backend.to_host, arrays)
    return backend, arrays


def run_leiden(
    backend: Backend,
    graph: ModularityGraph,
    resolution: float,
    rng: np.random.Generator,
    initial_labels: Array = None,
) -> Array:
    """Run one iteration of the Leiden algorithm, and return labels in `range(n_communities)`.

    `initial_labels`, of shape (n_nodes,), must be in `range(n_nodes)`. None means singletons.
    """
    # Each node of the current graph is a connected set of the original nodes.
    memberships = backend.xp.arange(graph.n_nodes, dtype=np.int32)
    labels = initial_labels
    while True:
        labels, n_communities = move_nodes(backend, graph, resolution, rng, labels)
        if n_communities == graph.n_nodes:
            return memberships
        groups, n_groups = _refine_partition(backend, graph, resolution, rng, labels)
        if n_groups == graph.n_nodes:
            return memberships
        graph, memberships = aggregate(backend, graph, groups, n_groups), groups[memberships]
        labels = get_group_labels(backend, labels, groups, n_groups)


def move_nodes(
    backend: Backend,
    graph: ModularityGraph,
    resolution: float,
    rng: np.random.Generator,
    initial_labels: Array = None,
    max_passes: int = MAX_PASSES,
) -> tuple[Array, int]:
    """Run the local moving phase, and return compact labels and their count.

    Each node moves to the community that increases the quality most, and is evaluated again
    whenever a neighbor moves elsewhere. `initial_labels` is as in `run_leiden`.
    """
    return _optimize_labels(backend, graph, resolution, rng, initial_labels, None, max_passes)


def _refine_partition(
    backend: Backend,
    graph: ModularityGraph,
    resolution: float,
    rng: np.random.Generator,
    labels: Array,
) -> tuple[Array, int]:
    """Run the refinement phase: merge singletons into connected groups within each community."""
    return _optimize_labels(backend, graph, resolution, rng, None, labels, max_passes=1)


def aggregate(
    backend: Backend, graph: ModularityGraph, labels: Array, n_labels: int
) -> ModularityGraph:
    """Return the graph that has one node for each of the `labels`, in `range(n_labels)`."""
    backend, labels = _transfer_to_graph(backend, graph, labels)
    edges = aggregate_graph(backend, graph.edges, labels, n_labels)
    volumes = sum_by_label(backend, labels, n_labels, graph.volumes)
    return _place_graph(backend, ModularityGraph(edges, volumes))


def get_group_labels(backend: Backend, labels: Array, groups: Array, n_groups: int) -> Array:
    """Return the label of each group. All nodes of a group must have the same label."""
    group_labels = backend.xp.zeros(n_groups, np.int32)
    group_labels[groups] = labels
    return group_labels


def _optimize_labels(
    backend: Backend,
    graph: ModularityGraph,
    resolution: float,
    rng: np.random.Generator,
    labels: Array,
    parents: Array,
    max_passes: int,
) -> tuple[Array, int]:
    """Run the local moving phase from `labels`, or if `parents` is not None, the refinement."""
    caller_xp = backend.xp
    backend, (labels, parents) = _transfer_to_graph(backend, graph, (labels, parents))
    xp, n_nodes = backend.xp, graph.n_nodes

    # The label n_nodes + i is reserved for node i, if it leaves to found a community.
    label_volumes = xp.zeros((2 * n_nodes, 2))
    n_full_passes = 1 if labels is not None else 2  # Almost every singleton moves.
    if labels is None:
        labels = xp.arange(n_nodes, dtype=np.int32)
        label_volumes[:n_nodes] = graph.volumes
    else:
        n_labels = int(labels.max()) + 1
        label_volumes[:n_labels] = sum_by_label(backend, labels, n_labels, graph.volumes)
    state = make_label_state(backend, labels)
    state = state._replace(node_volumes=graph.volumes, label_volumes=label_volumes)
    if parents is not None:
        state = state._replace(parents=backend.to_device(parents))

    update_labels(
        backend,
        _propose_moves,
        graph.edges,
        state,
        rng,
        float(resolution),
        n_labels=len(label_volumes),
        max_passes=max_passes,
        is_final=True,
        n_full_passes=n_full_passes,
    )
    labels, n_labels = compact_labels(backend, state.labels)
    return caller_xp.asarray(labels), n_labels


@inline
def _compute_expected_weight(
    out_volume: float, in_volume: float, label_volumes: np.ndarray, label: int
) -> float:
    """Return the weight between a node with these volumes and `label`, under the null model."""
    index = np.uint64(label)
    return (out_volume * label_volumes[index, 1] + in_volume * label_volumes[index, 0]) / 2


@inline
def _find_best_move(
    accumulator: LabelAccumulator, graph: CsrArrays, state: LabelState, node: int, resolution: float
) -> np.int64:
    """Return the label of highest quality for `node`."""
    index = np.uint64(node)
    first_entry = graph.indptr[index]
    last_entry = graph.indptr[index + np.uint64(1)]
    if state.labels.shape[0] > MAX_CACHED_NODES:
        for edge in range(np.uint64(first_entry), np.uint64(last_entry)):
            prefetch_2d(state.label_volumes, state.labels[np.uint32(graph.indices[edge])], 0)
    table = open_table(accumulator, first_entry, last_entry - first_entry)
    n_labels = accumulate_row(accumulator, table, 0, graph, node, state.labels, node)

    label_volumes, is_refinement = state.label_volumes, state.parents.shape[0] > 0
    out_volume = resolution * state.node_volumes[index, 0]
    in_volume = resolution * state.node_volumes[index, 1]
    best_label = np.int64(state.labels[index])
    # The margin keeps rounding errors from moving a node between equally good labels.
    best_gain = get_weight(accumulator, table, best_label) * (1 + 1e-6)
    best_gain -= _compute_expected_weight(out_volume, in_volume, label_volumes, best_label)
    best_gain += _compute_expected_weight(out_volume, in_volume, state.node_volumes, node)
    own_label = state.labels.shape[0] + node
    if best_gain < 0 and label_volumes[own_label, 0] + label_volumes[own_label, 1] == 0:
        best_label, best_gain = own_label, 0.0
    # The loop has no unpredictable branch, so the cache misses of the volumes overlap.
    for position in range(n_labels):
        label, weight = pop_item(accumulator, table, position)
        gain = weight - _compute_expected_weight(out_volume, in_volume, label_volumes, label)
        if is_refinement:
            gain -= _EXCLUSION_PENALTY * (state.parents[np.uint32(label)] != state.parents[index])
        best_label += (gain > best_gain) * (label - best_label)
        best_gain = max(gain, best_gain)
    return best_label


@kernel
def _propose_moves(
    start: int,
    stop: int,
    workspace: Workspace,
    accumulator: LabelAccumulator,
    graph: CsrArrays,
    state: LabelState,
    batch: NodeBatch,
    resolution: float,
) -> None:
    """Propose the label of highest quality for each active node of `batch`."""
    for number in get_batch_numbers(batch):
        for offset in get_lane_range(stop - start):
            node = claim_node(graph, state, batch, number, start + offset)
            if node >= 0:
                label = _find_best_move(accumulator, graph, state, node, resolution)
                submit_proposal(graph, state, batch, node, label)
