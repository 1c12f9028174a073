"""Edge sampling for degree-corrected stochastic block models.

An edge is represented by its key, ``row * n_columns + column``.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skembed._graph.pairs import encode_pairs, find_unique_keys
from skembed._graph.validation import MAX_NODES

MIN_STUBS_PER_NODE = 4  # Limits the error of rounding a Pareto sample to an integer.
EDGES_PER_CHUNK = 2**20  # Limits the size of temporary arrays.


class Stubs(NamedTuple):
    """The stubs (half-edges) of one node set, grouped by community.

    Attributes
    ----------
    nodes : ndarray of int32, shape (n_stubs,)
        The node of each stub.
    community_offsets : ndarray of shape (n_communities,)
        The index of each community's first stub.
    community_counts : ndarray of shape (n_communities,)
        The number of stubs in each community.
    n_nodes : int
    """

    nodes: np.ndarray
    community_offsets: np.ndarray
    community_counts: np.ndarray
    n_nodes: int


def sample_stub_counts(
    n_nodes: int,
    n_communities: int,
    mean_degree: float,
    degree_exponent: float | None,
    rng: np.random.Generator,
    n_candidate_neighbors: int,
) -> np.ndarray:
    """Sample each node's number of stubs from a truncated Pareto distribution, shape (n_nodes,).

    `degree_exponent` must exceed 2, or be None for equal counts. `n_candidate_neighbors` is the
    size of the opposite side of a bipartite graph, and otherwise equals `n_nodes`.
    """
    if degree_exponent is None:
        return np.ones(n_nodes, dtype=np.int64)
    # A hub's degree is limited by its community's size, and by the structural cutoff, at which
    # the expected number of edges between two hubs is 1.
    max_degree = min(n_candidate_neighbors / n_communities, np.sqrt(n_nodes * mean_degree))
    # As the exponent approaches 2 the mean diverges, but the sample mean grows as log(n_nodes).
    pareto_mean = min((degree_exponent - 1) / (degree_exponent - 2), 1 + np.log(n_nodes))
    cutoff = pareto_mean * max(max_degree / mean_degree, 1)
    # Inverse transform sampling of the Pareto distribution on [1, cutoff].
    tail_probabilities = 1 - rng.random(n_nodes) * (1 - cutoff ** (1 - degree_exponent))
    pareto_samples = tail_probabilities ** (1 / (1 - degree_exponent))
    return np.rint(MIN_STUBS_PER_NODE * pareto_samples).astype(np.int64)


def make_stubs(nodes: np.ndarray, labels: np.ndarray, stub_counts: np.ndarray) -> Stubs:
    """Give node ``nodes[i]`` ``stub_counts[i]`` stubs in community ``labels[i]``.

    All three arrays have shape (n_memberships,). Every node and community must occur.
    """
    order = np.argsort(labels, kind="stable")
    stub_nodes = np.repeat(nodes[order].astype(np.int32), stub_counts[order])
    community_counts = np.bincount(labels, weights=stub_counts).astype(np.int64)
    community_offsets = np.cumsum(community_counts) - community_counts
    return Stubs(stub_nodes, community_offsets, community_counts, n_nodes=int(nodes.max()) + 1)


def sample_adjacency(
    stubs: Stubs,
    n_edges: int,
    inside: float,
    n_intra_pairs: int,
    rng: np.random.Generator,
    have_common_community: Callable[[np.ndarray, np.ndarray], np.ndarray] = np.equal,
) -> sparse.csr_array:
    """Sample a symmetric adjacency matrix without self-loops.

    Parameters
    ----------
    stubs : Stubs
    n_edges : int
        The number of undirected edges.
    inside : float
        The fraction of intra-community edges.
    n_intra_pairs : int
        The number of node pairs that have a community in common.
    rng : Generator
    have_common_community : callable, default=np.equal
        Maps two arrays of nodes to a boolean mask. It is called only on the nodes of stubs in
        different communities, which have no community in common unless communities overlap.

    Returns
    -------
    csr_array of shape (n_nodes, n_nodes)
    """
    n_nodes = stubs.n_nodes

    def sample_keys(n_samples: int, is_intra: bool) -> np.ndarray:
        sources, targets = _sample_endpoints(stubs, stubs, n_samples, is_intra, rng)
        is_valid = sources != targets if is_intra else ~have_common_community(sources, targets)
        return encode_pairs(sources, targets, n_nodes)[is_valid]

    n_inter_pairs = n_nodes * (n_nodes - 1) // 2 - n_intra_pairs
    keys = _sample_edge_keys(sample_keys, n_edges, inside, n_intra_pairs, n_inter_pairs, rng)
    upper_triangle = _convert_keys_to_csr(keys, n_nodes, n_nodes)
    return upper_triangle + upper_triangle.T


def sample_biadjacency(
    row_stubs: Stubs,
    column_stubs: Stubs,
    n_edges: int,
    inside: float,
    n_intra_pairs: int,
    rng: np.random.Generator,
) -> sparse.csr_array:
    """Sample a biadjacency matrix. The other parameters are as in `sample_adjacency`.

    `row_stubs` and `column_stubs` must have the same number of communities.
    """
    n_rows, n_columns = row_stubs.n_nodes, column_stubs.n_nodes

    def sample_keys(n_samples: int, is_intra: bool) -> np.ndarray:
        rows, columns = _sample_endpoints(row_stubs, column_stubs, n_samples, is_intra, rng)
        return encode_pairs(rows, columns, n_columns, ordered=True)

    n_inter_pairs = n_rows * n_columns - n_intra_pairs
    keys = _sample_edge_keys(sample_keys, n_edges, inside, n_intra_pairs, n_inter_pairs, rng)
    return _convert_keys_to_csr(keys, n_rows, n_columns)


def _sample_endpoints(
    source_stubs: Stubs,
    target_stubs: Stubs,
    n_samples: int,
    is_intra: bool,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Sample pairs of stubs, and return their nodes as two arrays of shape (n_samples,).

    The stubs of a pair are in the same community if `is_intra`, and in different ones otherwise.
    """
    community_probabilities = source_stubs.community_counts / len(source_stubs.nodes)
    samples_per_community = rng.multinomial(n_samples, community_probabilities)
    labels = np.repeat(np.arange(len(samples_per_community)), samples_per_community)
    source_indices = source_stubs.community_offsets[labels] + rng.integers(
        source_stubs.community_counts[labels]
    )

    offsets = target_stubs.community_offsets[labels]
    counts = target_stubs.community_counts[labels]
    if is_intra:
        target_indices = offsets + rng.integers(counts)
    else:
        # Sample among the other communities' stubs, and skip the range of the source's community.
        target_indices = rng.integers(len(target_stubs.nodes) - counts)
        target_indices += np.where(target_indices >= offsets, counts, 0)
    return source_stubs.nodes[source_indices], target_stubs.nodes[target_indices]


def _sample_edge_keys(
    sample_keys: Callable[..., np.ndarray],
    n_edges: int,
    inside: float,
    n_intra_pairs: int,
    n_inter_pairs: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return `n_edges` sorted, unique keys, of which the fraction `inside` is intra-community.

    ``sample_keys(n_samples, is_intra)`` must return at most `n_samples` keys. `n_intra_pairs` and
    `n_inter_pairs` are the numbers of distinct keys that it can return for each `is_intra`.
    """
    n_intra_edges = round(inside * n_edges)
    n_inter_edges = n_edges - n_intra_edges
    if n_intra_edges > n_intra_pairs:
        raise ValueError(
            f"mean_degree and inside={inside} require {n_intra_edges:,} intra-community edges, but "
            f"there are only {n_intra_pairs:,} pairs of nodes within communities. Decrease "
            "mean_degree, inside or n_communities."
        )
    if n_inter_edges > n_inter_pairs:
        raise ValueError(
            f"mean_degree and inside={inside} require {n_inter_edges:,} inter-community edges, but "
            f"there are only {n_inter_pairs:,} pairs of nodes between communities. Decrease "
            "mean_degree, or increase inside or n_communities."
        )
    keys = np.empty(n_edges, dtype=np.int64)
    _fill_unique_keys(keys[:n_intra_edges], partial(sample_keys, is_intra=True), rng)
    _fill_unique_keys(keys[n_intra_edges:], partial(sample_keys, is_intra=False), rng)
    keys.sort(kind="stable")  # Timsort merges the two sorted runs in linear time.
    return keys


def _fill_unique_keys(
    keys: np.ndarray, sample_keys: Callable[[int], np.ndarray], rng: np.random.Generator
) -> None:
    """Overwrite the 1D array `keys` with sorted, unique samples, by rejection sampling.

    ``sample_keys(n_samples)`` must return at most `n_samples` keys, and its support must contain
    at least ``len(keys)`` values.
    """
    n_keys = len(keys)
    n_filled = 0
    n_samples = n_keys
    while n_filled < n_keys:
        chunk_sizes = [
            min(EDGES_PER_CHUNK, n_samples - start)
            for start in range(0, n_samples, EDGES_PER_CHUNK)
        ]
        new_keys = find_unique_keys(
            np.concatenate([sample_keys(size) for size in chunk_sizes]),
            excluded_keys=keys[:n_filled],
        )
        samples_per_new_key = n_samples / (len(new_keys) + 1)
        if len(new_keys) > n_keys - n_filled:
            new_keys = np.sort(rng.choice(new_keys, n_keys - n_filled, replace=False))
        keys[n_filled : n_filled + len(new_keys)] = new_keys
        n_filled += len(new_keys)
        keys[:n_filled].sort(kind="stable")

        # Oversample at the observed acceptance rate, so that the next round is usually the last.
        n_required_samples = int(1.2 * (n_keys - n_filled) * samples_per_new_key) + 16
        n_samples = min(n_required_samples, n_keys + EDGES_PER_CHUNK)


def _convert_keys_to_csr(keys: np.ndarray, n_rows: int, n_columns: int) -> sparse.csr_array:
    """Return the binary float32 matrix whose entries are the sorted, unique `keys`."""
    index_dtype = np.int32 if len(keys) <= MAX_NODES else np.int64
    row_start_keys = np.arange(n_rows + 1, dtype=np.int64) * n_columns
    indptr = np.searchsorted(keys, row_start_keys).astype(index_dtype)
    indices = (keys % n_columns).astype(index_dtype)
    data = np.ones(len(keys), dtype=np.float32)
    return sparse.csr_array((data, indices, indptr), shape=(n_rows, n_columns))
