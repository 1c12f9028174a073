"""Deterministic parallel label updates, for Leiden's local moving and for the E-step.

A pass splits the nodes into batches by a hash of their indices. The nodes of a batch *propose*
labels in parallel, against labels and statistics that are frozen, and then all proposals are
*committed*. No result depends on how the rows are divided among threads.
"""

from typing import Any, NamedTuple

import numpy as np

from skembed._backend.accumulator import PREFETCH_DISTANCE, LabelAccumulator, prefetch_row
from skembed._backend.kernels import Workspace
from skembed._backend.primitives import Array, Backend
from skembed._backend.simd import atomic_add, get_lane_range
from skembed._embedding.counter_rng import draw_uint64
from skembed._graph.csr import CsrArrays
from skembed._utils.jit import inline, kernel

N_BATCHES = 8
# A graph below either size is processed node by node on the host. It is too small to occupy
# several threads, or so dense that simultaneous moves would conflict.
MIN_PARALLEL_ENTRIES = 2**18
MIN_PARALLEL_NODES = 2**11
COST_PER_LABEL = 1.0  # Of accumulating and scoring one edge's label. See `Backend.launch_kernel`.


class NodeBatch(NamedTuple):
    """One node from each block of `n_batches` consecutive nodes, chosen by a hash of the block.

    `n_batches` is a power of two. The batches with one `seed` and every `number` in
    `range(n_batches)` partition the nodes. If `is_sequential`, a kernel is called once for all
    blocks. It then processes all batches in order, and commits each proposal immediately. If
    `activates_neighbors`, a node that moves activates the neighbors that may follow it.
    """

    seed: np.uint64
    number: int
    n_batches: int
    is_sequential: bool
    activates_neighbors: bool


ALL_NODES = NodeBatch(np.uint64(0), 0, 1, False, False)


class LabelState(NamedTuple):
    """The mutable state of a label update.

    Attributes
    ----------
    labels, proposals : int32 arrays of shape (n_nodes,)
        The committed and the proposed labels.
    is_active : bool array of shape (n_nodes,)
        Whether a node is evaluated in its next batch.
    node_volumes : float64 array of shape (n_nodes, 2)
        The quantized out-volume and in-volume of each node, or an empty array.
    label_volumes : float64 array of shape (n_labels, 2)
        The sums of `node_volumes` by label.
    parents : int32 array of shape (n_nodes,)
        In Leiden's refinement phase, the community of each node. Otherwise empty.
    """

    labels: np.ndarray
    proposals: np.ndarray
    is_active: np.ndarray
    node_volumes: np.ndarray
    label_volumes: np.ndarray
    parents: np.ndarray


def make_label_state(backend: Backend, labels: Array) -> LabelState:
    """Return a state without volumes or parents, with a copy of `labels` and every node active."""
    xp = backend.xp
    return LabelState(
        labels=labels.astype(np.int32),
        proposals=labels.astype(np.int32),
        is_active=xp.ones(len(labels), np.bool_),
        node_volumes=backend.to_device(xp.empty((0, 2))),
        label_volumes=xp.empty((0, 2)),
        parents=backend.to_device(xp.empty(0, np.int32)),
    )


def propose_labels(
    backend: Backend,
    proposal_kernel: Any,
    graph: CsrArrays,
    state: LabelState,
    batch: NodeBatch,
    *statistics: Any,
    n_labels: int,
    cost: float = COST_PER_LABEL,
    block_indptr: Array = None,
) -> None:
    """Write the best label of each active node of `batch` to `state.proposals`, and deactivate it.

    `proposal_kernel(start, stop, workspace, accumulator, graph, state, batch, *statistics)`
    defines the score of a label. Its `start` and `stop` count blocks, for `get_batch_node`.
    `n_labels` and `cost` are as in `Backend.launch_graph_kernel`. `block_indptr` delimits the
    entries of each block, and is required unless `batch` is ALL_NODES.
    """
    arguments = graph, state, batch, *statistics
    indptr = graph.indptr if block_indptr is None else block_indptr
    backend.launch_graph_kernel(
        proposal_kernel, indptr, len(graph.indices), *arguments, cost=cost, n_labels=n_labels
    )


def update_labels(
    backend: Backend,
    proposal_kernel: Any,
    graph: CsrArrays,
    state: LabelState,
    rng: np.random.Generator,
    *statistics: Any,
    n_labels: int,
    max_passes: int = 1,
    is_final: bool = False,
    n_full_passes: int = 1,
) -> None:
    """Run passes of `propose_labels` over all batches, and commit each batch's proposals.

    After the first pass, every node is active until `n_full_passes` have run. If `is_final`,
    `state.is_active` is not valid afterwards. Both save the cost of activating neighbors.

    On a small graph, the host commits each proposal immediately, which converges faster and takes
    one launch per pass.
    """
    xp, n_nodes = backend.xp, len(state.labels)
    block_indptr = xp.concatenate([graph.indptr[:-1:N_BATCHES], graph.indptr[-1:]])
    is_sequential = backend is backend.host and is_small_graph(graph)
    for n_passes in range(1, max_passes + 1):
        n_active = int(xp.count_nonzero(state.is_active))
        if n_active == 0:
            return
        seed = rng.integers(2**64, dtype=np.uint64)
        cost = 0 if is_sequential else COST_PER_LABEL * (n_active / n_nodes + 1 / 64) / N_BATCHES
        activates = n_passes >= n_full_passes and not (is_final and n_passes == max_passes)
        for number in range(1 if is_sequential else N_BATCHES):
            arguments = graph, state, NodeBatch(seed, number, N_BATCHES, is_sequential, activates)
            propose_labels(
                backend,
                proposal_kernel,
                *arguments,
                *statistics,
                n_labels=n_labels,
                cost=cost,
                block_indptr=block_indptr,
            )
            if not is_sequential:
                backend.launch_graph_kernel(
                    _commit_proposals, block_indptr, 0, *arguments, cost=cost / 4
                )
        if n_passes < n_full_passes:
            state.is_active[:] = True


def is_small_graph(graph: CsrArrays) -> bool:
    """Return whether the host processes the nodes of `graph` sequentially."""
    return len(graph.indices) < MIN_PARALLEL_ENTRIES or len(graph.indptr) <= MIN_PARALLEL_NODES


@inline
def get_batch_numbers(batch: NodeBatch) -> range:
    """Return the numbers of the batches that one launch of a proposal kernel processes."""
    return range(batch.number, batch.n_batches if batch.is_sequential else batch.number + 1)


@inline
def get_batch_node(batch: NodeBatch, number: int, block: int) -> Any:
    """Return the node of batch `number` in `block`. In the last block, it may exceed the nodes."""
    rotation = np.int64(draw_uint64(batch.seed, block) >> np.uint64(32))
    return block * batch.n_batches + ((rotation + number) & (batch.n_batches - 1))


@inline
def claim_node(
    graph: CsrArrays, state: LabelState, batch: NodeBatch, number: int, block: int
) -> int:
    """Deactivate and return the node of batch `number` in `block`, or -1 if it is not active."""
    n_nodes = state.is_active.shape[0]
    node = get_batch_node(batch, number, block)
    if node >= n_nodes or not state.is_active[np.uint64(node)]:
        return -1
    prefetch_row(graph, min(get_batch_node(batch, number, block + PREFETCH_DISTANCE), n_nodes))
    state.is_active[np.uint64(node)] = False
    return node


@inline
def submit_proposal(
    graph: CsrArrays, state: LabelState, batch: NodeBatch, node: int, label: int
) -> None:
    """Propose `label` for `node`, and commit it if `batch` is sequential."""
    state.proposals[np.uint64(node)] = label
    if batch.is_sequential and label != state.labels[np.uint64(node)]:
        _commit_proposal(graph, state, batch, node)


@inline
def _commit_proposal(graph: CsrArrays, state: LabelState, batch: NodeBatch, node: int) -> None:
    """Move `node` to its proposed label."""
    source, target = state.labels[node], state.proposals[node]
    state.labels[node] = target
    if state.node_volumes.shape[0] > 0:
        for direction in range(2):
            volume = state.node_volumes[node, direction]
            atomic_add(state.label_volumes, source, direction, -volume)
            atomic_add(state.label_volumes, target, direction, volume)
    if state.parents.shape[0] > 0:
        state.is_active[target] = False  # In the refinement phase, only singletons move.
    if not batch.activates_neighbors:
        return
    for edge in range(np.uint64(graph.indptr[node]), np.uint64(graph.indptr[node + 1])):
        neighbor = np.uint32(graph.indices[edge])
        # Unlike `labels`, `proposals` does not change while a batch is committed.
        # Activating the node itself otherwise is cheaper than an unpredictable branch.
        is_elsewhere = state.proposals[neighbor] != target
        state.is_active[np.uint64(node + is_elsewhere * (np.int64(neighbor) - node))] = True


@kernel
def _commit_proposals(
    start: int,
    stop: int,
    workspace: Workspace,
    accumulator: LabelAccumulator,
    graph: CsrArrays,
    state: LabelState,
    batch: NodeBatch,
) -> None:
    """Commit the proposals of `batch`.

    In the refinement phase, a label is the index of the node that founded it, and a node joins
    only a founder that stays. Of two nodes that propose each other, the smaller one stays.
    """
    for offset in get_lane_range(stop - start):
        node = get_batch_node(batch, batch.number, start + offset)
        if node >= state.labels.shape[0] or state.proposals[node] == state.labels[node]:
            continue
        target = state.proposals[node]
        if (
            state.parents.shape[0] > 0
            and get_batch_node(batch, batch.number, target // batch.n_batches) == target
        ):
            founder_proposal = state.proposals[target]
            if founder_proposal != target and not (founder_proposal == node and target < node):
                continue
        _commit_proposal(graph, state, batch, node)
