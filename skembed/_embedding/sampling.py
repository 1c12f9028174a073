"""Samplers of the positive and negative samples of skip-gram with negative sampling.

A *batch* is SAMPLES_PER_BATCH node indices for one row. It starts with the positive samples, which
are the context nodes on `walks_per_batch` random walks from the row: slot
`distance * walks_per_batch + walk` holds a walk's context at the zero-based `distance`. The
remaining slots hold negative samples.
"""

from typing import NamedTuple

import numpy as np

from skembed._embedding.alias import NO_NODE, AliasTable, resolve_alias, sample_edge
from skembed._embedding.counter_rng import draw_uint64, sample_bernoulli, sample_index
from skembed._utils.jit import as_readonly, inline

SAMPLES_PER_BATCH = 16  # One per SIMD lane.
MAX_LSH_ATTEMPTS = 4
N_POOLS = 16
POOL_SIZE = 2048


class WalkSampler(NamedTuple):
    """The parameters of the random walks that generate positive samples.

    Attributes
    ----------
    first_hop : AliasTable
        The transitions of hop 1, from the rows that are trained.
    even_hops, odd_hops : AliasTable
        The transitions of hops 2, 4, ... and of hops 3, 5, ... On a bipartite graph, they are the
        two directions of the edges.
    walks_per_batch : int
        The number of walks per batch. `walks_per_batch * window` must be below SAMPLES_PER_BATCH.
    window : int
        The number of context nodes per walk.
    stride : int
        The number of hops per context node. With 2, all context nodes are on the row's own side of
        a bipartite graph.
    stop_probability : float
        The probability that a walk terminates after each context node.
    """

    first_hop: AliasTable
    even_hops: AliasTable
    odd_hops: AliasTable
    walks_per_batch: int
    window: int
    stride: int = 1
    stop_probability: float = 0.0


class NegativeSampler(NamedTuple):
    """Precomputed samples of the noise distribution, with optional rejection of similar nodes.

    Attributes
    ----------
    pools : int32 array
        The result of `sample_negative_pools`. An epoch uses a single pool, so that the vectors of
        its negative samples stay in the CPU cache.
    row_signatures, node_signatures : uint64 arrays of shape (n_rows,) and (n_nodes,)
        Locality-sensitive hashes (LSH) with four 16-bit bands. A row rejects the nodes that match
        it in any band. Empty arrays disable the rejection.
    """

    pools: np.ndarray
    row_signatures: np.ndarray
    node_signatures: np.ndarray


def sample_negative_pools(noise_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw N_POOLS shuffled pools of POOL_SIZE nodes, in proportion to `noise_weights`.

    The sampling is systematic, so a node's count in each pool is within 1 of its expectation.
    `noise_weights` has shape (n_nodes,), is non-negative, and has a positive sum.

    Returns int32 of shape (N_POOLS, POOL_SIZE + SAMPLES_PER_BATCH * MAX_LSH_ATTEMPTS). The extra
    columns repeat the first ones, so a batch can read from any offset below POOL_SIZE.
    """
    cumulative_weights = np.cumsum(noise_weights, dtype=np.float64)
    spacing = cumulative_weights[-1] / POOL_SIZE
    points = (np.arange(POOL_SIZE) + rng.random((N_POOLS, 1))) * spacing
    pools = np.searchsorted(cumulative_weights, points).astype(np.int32)
    order = rng.permutation(POOL_SIZE)
    wrapped_order = np.concatenate([order, order[: SAMPLES_PER_BATCH * MAX_LSH_ATTEMPTS]])
    return as_readonly(pools[:, wrapped_order])


@inline
def compute_walk_spacing(n_walks: int) -> np.uint64:
    """Return approximately 2**64 / n_walks, modulo 2**64."""
    return np.uint64(2.0**62 / n_walks) << np.uint64(2)


@inline
def sample_first_hop(
    walks: WalkSampler, row: int, row_key: np.uint64, walk_index: int, spacing: np.uint64
) -> int:
    """Return the first node on a walk from `row`, or NO_NODE if `row` has no edges.

    To reduce variance, a row's walks sample its edges systematically: they are `spacing` apart
    (see `compute_walk_spacing`), from the random offset `row_key`.
    """
    edge = sample_edge(walks.first_hop, row, row_key + np.uint64(walk_index) * spacing)
    return resolve_alias(walks.first_hop, edge, draw_uint64(row_key, walk_index))


@inline
def sample_walk_termination(walks: WalkSampler, batch_key: np.uint64, counter: int) -> bool:
    """Return True with probability `walks.stop_probability`.

    The key is inverted, so the result is independent of the hop that uses the same `counter`.
    """
    return sample_bernoulli(draw_uint64(~batch_key, counter), np.float32(walks.stop_probability))


@inline
def sample_pool_position(seed: np.uint64, batch_key: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return the index of an epoch's pool, and the offset in it of a batch's negative samples."""
    return sample_index(seed, N_POOLS), sample_index(batch_key, POOL_SIZE)


@inline
def _has_matching_band(signature: np.uint64, other_signature: np.uint64) -> bool:
    """Return whether two LSH signatures are equal in any of their four 16-bit bands."""
    difference = signature ^ other_signature
    # Subtracting 1 from every band sets a previously clear top bit only if some band is zero.
    borrow_bits = (difference - np.uint64(0x0001000100010001)) & ~difference
    return bool(borrow_bits & np.uint64(0x8000800080008000))


@inline
def sample_lsh_negative(
    negatives: NegativeSampler, row: int, pool: np.uint64, offset: np.uint64
) -> int:
    """Return a negative sample that matches `row` in no LSH band, by rejection sampling.

    The candidates are SAMPLES_PER_BATCH apart, from `negatives.pools[pool, offset]`. Returns
    NO_NODE if MAX_LSH_ATTEMPTS candidates are rejected.
    """
    for attempt in range(MAX_LSH_ATTEMPTS):
        node = negatives.pools[pool, offset + np.uint64(attempt * SAMPLES_PER_BATCH)]
        node_signature = negatives.node_signatures[np.uint64(node)]
        if not _has_matching_band(negatives.row_signatures[row], node_signature):
            return node
    return NO_NODE
