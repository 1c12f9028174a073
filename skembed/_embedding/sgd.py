"""The kernel of one SGD epoch of skip-gram with negative sampling, for every back end.

Each row of the trained table draws its own samples from a second, frozen table, and is written
once. Rows are therefore independent: the kernel needs no locks or atomics, and its result is
bitwise identical for any number of threads.

Batches are numbered consecutively over all rows. The kernel samples as many as its workspace holds,
and then applies their gradient steps. `sampling` describes the layout of a batch.
"""

from typing import NamedTuple

import numpy as np

from skembed._backend.kernels import Workspace
from skembed._backend.simd import (
    broadcast_scalar,
    copy_indices,
    get_lane_range,
    load,
    prefetch_1d,
    select_less,
    specialize_width,
    synchronize_lanes,
)
from skembed._backend.vector_ops import f32, read_row, reduce_sum, write_row
from skembed._embedding.alias import NO_NODE, resolve_alias, sample_edge
from skembed._embedding.counter_rng import draw_uint64
from skembed._embedding.logistic import apply_gradient_step
from skembed._embedding.sampling import (
    SAMPLES_PER_BATCH,
    NegativeSampler,
    WalkSampler,
    compute_walk_spacing,
    sample_first_hop,
    sample_lsh_negative,
    sample_pool_position,
    sample_walk_termination,
)
from skembed._utils.jit import inline, kernel

PREFETCH_DISTANCE = 2  # In batches.


class Term(NamedTuple):
    """One term of an objective, as a function of the trained table. See `terms.make_term`.

    Attributes
    ----------
    walks : WalkSampler
        The sampler of positive samples.
    negatives : NegativeSampler
        The sampler of negative samples.
    slot_weights : float32 array of shape (1, SAMPLES_PER_BATCH)
        The weight of each slot of a batch. It sums to 1 over the positive samples, and to -1 over
        the negative samples.
    batch_indptr : int64 array of shape (n_rows + 1,)
        Row i has the batches `range(batch_indptr[i], batch_indptr[i + 1])`.
    row_coefficients : float32 array of shape (n_rows, 3)
        Each row's scale of the positive samples, scale of the negative samples, and L2 penalty.
    row_keys : uint64 array of shape (n_rows,) or (0,)
        The key of each row's random stream. If it is empty, the row index is the key.
    logit_bias : float32
        The constant that is added to every dot product.
    gradient_limit : float32
        The clipping threshold of `logistic.apply_gradient_step`, or 0 for no clipping.
    loss_at_zero : float
        The total loss of an epoch if all vectors are zero.
    """

    walks: WalkSampler
    negatives: NegativeSampler
    slot_weights: np.ndarray
    batch_indptr: np.ndarray
    row_coefficients: np.ndarray
    row_keys: np.ndarray
    logit_bias: np.float32
    gradient_limit: np.float32
    loss_at_zero: float


@inline
def _initialize_batches(
    term: Term, seed: np.uint64, first_batch: int, n_batches: int, workspace: Workspace
) -> None:
    """Write each batch's key, negative samples and first hops to `workspace`.

    The parameters are those of `sample_batches`.
    """
    walks, negatives, sample_indices = term.walks, term.negatives, workspace.sample_indices
    n_positives = np.uint64(walks.walks_per_batch * walks.window)
    for batch in get_lane_range(n_batches):
        row = np.uint64(workspace.batch_rows[batch])
        if term.row_keys.shape[0] > 0:
            row_key = draw_uint64(seed ^ term.row_keys[row], 0)
        else:
            row_key = draw_uint64(seed, np.int64(row))
        index_in_row = first_batch + batch - term.batch_indptr[row]
        n_row_batches = term.batch_indptr[row + np.uint64(1)] - term.batch_indptr[row]
        batch_key = draw_uint64(~row_key, index_in_row)
        workspace.batch_keys[batch] = batch_key

        # Fill all slots with negative samples in one vector copy. The walks overwrite their slots.
        offset = np.uint64(batch * SAMPLES_PER_BATCH)
        pool, pool_offset = sample_pool_position(seed, batch_key)
        copy_indices(negatives.pools, pool, pool_offset, sample_indices, offset)
        if negatives.row_signatures.shape[0] > 0:
            for slot in range(n_positives, np.uint64(SAMPLES_PER_BATCH)):
                negative = sample_lsh_negative(negatives, row, pool, pool_offset + slot)
                sample_indices[offset + slot] = negative

        spacing = compute_walk_spacing(walks.walks_per_batch * n_row_batches)
        for walk in range(walks.walks_per_batch):
            walk_index = walk * n_row_batches + index_in_row
            node = sample_first_hop(
                walks, workspace.batch_rows[batch], row_key, walk_index, spacing
            )
            sample_indices[offset + np.uint64(walk)] = node
            prefetch_1d(walks.even_hops.indptr, node)


@inline
def _extend_walks(walks: WalkSampler, n_batches: int, workspace: Workspace) -> None:
    """Sample the remaining hops of the walks that `_initialize_batches` started.

    The batches advance in lockstep, to hide memory latency. Each hop takes two passes over them,
    and each pass prefetches the data of the next. A terminated walk yields NO_NODE.
    """
    sample_indices = workspace.sample_indices
    for hop in range(1, walks.window * walks.stride):  # Zero-based, so 1 is the second hop.
        if hop & 1:
            graph, next_graph = walks.even_hops, walks.odd_hops
        else:
            graph, next_graph = walks.odd_hops, walks.even_hops
        # With a stride above 1, an intermediate node occupies the slot of the next context node.
        source_slot = (hop - 1) // walks.stride * walks.walks_per_batch
        target_slot = hop // walks.stride * walks.walks_per_batch
        can_terminate = walks.stop_probability > 0 and source_slot != target_slot

        for walk in range(walks.walks_per_batch):
            counter = hop * SAMPLES_PER_BATCH + walk
            for batch in get_lane_range(n_batches):
                batch_key = workspace.batch_keys[batch]
                node = sample_indices[np.uint64(batch * SAMPLES_PER_BATCH + source_slot + walk)]
                if can_terminate:
                    node = NO_NODE if sample_walk_termination(walks, batch_key, counter) else node
                edge = sample_edge(graph, node, draw_uint64(batch_key, counter))
                workspace.batch_edges[batch] = edge
                prefetch_1d(graph.indices, edge)
                if graph.acceptance_probability.shape[0] > 0:
                    prefetch_1d(graph.acceptance_probability, edge)
                    prefetch_1d(graph.alias, edge)
            for batch in get_lane_range(n_batches):
                random_bits = draw_uint64(workspace.batch_keys[batch], counter)
                node = resolve_alias(graph, workspace.batch_edges[batch], random_bits)
                sample_indices[np.uint64(batch * SAMPLES_PER_BATCH + target_slot + walk)] = node
                prefetch_1d(next_graph.indptr, node)


@inline
def sample_batches(
    term: Term,
    seed: np.uint64,
    first_batch: int,
    n_batches: int,
    padding_row: int,
    workspace: Workspace,
) -> None:
    """Sample `n_batches` batches, from `first_batch` on, into `workspace.sample_indices`.

    `workspace.batch_rows[:n_batches]` must hold the row of each batch. Slots without a sample are
    set to `padding_row`, which must exceed every node index.
    """
    _initialize_batches(term, seed, first_batch, n_batches, workspace)
    _extend_walks(term.walks, n_batches, workspace)
    synchronize_lanes()
    for slot in get_lane_range(n_batches * SAMPLES_PER_BATCH):
        # NO_NODE is -1, which is the maximum as an unsigned integer.
        workspace.sample_indices[slot] = min(
            np.uint32(workspace.sample_indices[slot]), np.uint32(padding_row)
        )
    synchronize_lanes()


@kernel
def train_rows(
    start: int,
    stop: int,
    workspace: Workspace,
    table: np.ndarray,
    frozen: np.ndarray,
    term: Term,
    seed: np.uint64,
    learning_rate: float,
    losses: np.ndarray,
) -> None:
    """Run one SGD epoch of `term` on `table[start:stop]`, with samples from `frozen`.

    `table` and `frozen` are distinct embedding tables of equal width. The total loss of each row
    is written to `losses`, which is float32 of shape (n_rows,). Rows without batches are skipped.
    """
    table = specialize_width(table, workspace.static_width)
    frozen = specialize_width(frozen, workspace.static_width)
    vector = specialize_width(workspace.vector, workspace.static_width)
    batch_indptr, row_coefficients = term.batch_indptr, term.row_coefficients
    slot_weights = load(term.slot_weights, 0, 0)
    padding_row = frozen.shape[0] - 1

    # The state of the current row, whose batches can span several iterations of the outer loop.
    slot_losses = weights = broadcast_scalar(f32(0))
    decay = f32(1)

    first_batch, batch_stop = batch_indptr[start], batch_indptr[stop]
    row_cursor = start
    while first_batch < batch_stop:
        n_batches = min(workspace.batch_rows.shape[0], batch_stop - first_batch)
        for batch in get_lane_range(n_batches):
            while batch_indptr[np.uint64(row_cursor + 1)] <= first_batch + batch:
                row_cursor += 1
            workspace.batch_rows[batch] = row_cursor
        synchronize_lanes()
        sample_batches(term, seed, first_batch, n_batches, padding_row, workspace)

        for batch in range(n_batches):
            row = np.uint64(workspace.batch_rows[batch])
            if first_batch + batch == batch_indptr[row]:  # The row's first batch.
                read_row(table, row, vector)
                positive_scale = row_coefficients[row, 0]
                negative_scale = row_coefficients[row, 1]
                penalty = row_coefficients[row, 2]
                scales = select_less(slot_weights, f32(0), negative_scale, positive_scale)
                weights = slot_weights * scales
                # The L2 penalty takes a proximal step, which is stable for any learning rate.
                decay = f32(1 / (1 + np.float64(learning_rate) * np.float64(penalty)))
                slot_losses = broadcast_scalar(f32(0))

            prefetched_batch = min(batch + PREFETCH_DISTANCE, n_batches - 1)
            slot_losses = slot_losses + apply_gradient_step(
                vector,
                frozen,
                workspace.sample_indices,
                batch * SAMPLES_PER_BATCH,
                prefetched_batch * SAMPLES_PER_BATCH,
                weights,
                learning_rate * decay,
                decay,
                term.logit_bias,
                term.gradient_limit,
            )

            if first_batch + batch + 1 == batch_indptr[row + np.uint64(1)]:  # The row's last batch.
                write_row(table, row, vector)
                row_loss = reduce_sum(slot_losses)
                for _ in get_lane_range(1):  # Only one lane writes.
                    losses[row] = row_loss
        synchronize_lanes()
        first_batch += n_batches
