"""Sampling of non-edges, as negative examples for link prediction."""

import zlib
from numbers import Integral

import numpy as np

from skembed._graph.graph import GraphLike
from skembed._graph.pairs import encode_pairs, find_unique_keys
from skembed._utils.seeds import as_generator
from skembed._utils.sklearn import Interval, validate_params
from skembed.model_selection._pair_graph import COMMON_CONSTRAINTS, PairGraph

_SAMPLING_CONSTRAINTS = {"match_degrees": ["boolean"], **COMMON_CONSTRAINTS}


@validate_params(
    {"n": [Interval(Integral, 0, None, closed="left")], **_SAMPLING_CONSTRAINTS},
    prefer_skip_nested_validation=True,
)
def sample_non_edges(
    graph: GraphLike,
    n: int,
    *,
    match_degrees: bool = False,
    bipartite: bool | None = None,
    random_state: int | np.random.RandomState | None = None,
) -> np.ndarray:
    """Sample non-adjacent node pairs without replacement.

    Parameters
    ----------
    graph : matrix, Graph, DataFrame or networkx graph
        The graph whose edges are excluded.
    n : int
        The number of pairs. ValueError is raised if the graph has fewer non-edges.
    match_degrees : bool, default=False
        If False, pairs are sampled uniformly. If True, a pair's probability is proportional to the
        product of its unweighted degrees, so that degree is less predictive of an edge.
    bipartite : bool or None, default=None
        As in `split_edges`. Unless the graph is bipartite, a sampled pair is not a self-loop. In a
        directed Graph or network, it has no edge from its first node to its second. Otherwise it
        has no edge in either direction, and lists the node with the lower index first.
    random_state : int, RandomState or None, default=None
        Controls the sampling. Pass an int for reproducible results.

    Returns
    -------
    ndarray of shape (n, 2)
        The (row, column) pairs in random order: ids if `graph` has ids, and indices otherwise.

    Examples
    --------
    >>> from skembed.model_selection import sample_non_edges
    >>> sample_non_edges([[0, 1, 0], [1, 0, 1], [0, 1, 0]], 1)
    array([[0, 2]])
    """
    pair_graph = PairGraph(graph, bipartite)
    rng = as_generator(random_state)
    keys = _sample_non_edge_keys(pair_graph, pair_graph.compute_edge_keys(), n, match_degrees, rng)
    return pair_graph.decode_keys(rng.permutation(keys))


@validate_params(_SAMPLING_CONSTRAINTS, prefer_skip_nested_validation=True)
def link_examples(
    edges: GraphLike,
    graph: GraphLike,
    *,
    match_degrees: bool = False,
    bipartite: bool | None = None,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Build a balanced data set of edges and sampled non-edges for a link classifier.

    Parameters
    ----------
    edges : matrix, Graph, DataFrame or networkx graph
        The positive examples, such as one output of `split_edges`. Unless the graph is bipartite,
        self-loops are excluded, and unless `graph` is directed, each pair is listed once.
    graph : matrix, Graph, DataFrame or networkx graph
        The full graph, so that no held-out edge is sampled as a negative example.
    match_degrees, bipartite
        As in `sample_non_edges`.
    random_state : int, RandomState or None, default=None
        Controls the sampling and the order. With the same seed, different `edges` receive
        independent negative examples.

    Returns
    -------
    pairs : ndarray of shape (n_examples, 2)
        The node pairs in random order: ids if `graph` has ids, and indices otherwise.
    y : ndarray of shape (n_examples,)
        1 for an edge and 0 for a non-edge.

    Examples
    --------
    >>> from skembed.datasets import make_communities
    >>> from skembed.model_selection import link_examples, split_edges
    >>> adjacency, _ = make_communities(100, 2, random_state=0)
    >>> train, test = split_edges(adjacency, random_state=0)
    >>> pairs, y = link_examples(test, adjacency, random_state=0)
    >>> pairs.shape, int(y.sum())
    ((400, 2), 200)
    """
    pair_graph = PairGraph(graph, bipartite)
    rows, columns = pair_graph.find_edge_indices(edges)
    positive_keys = pair_graph.encode_unique_keys(rows, columns)
    n_positives = len(positive_keys)
    if n_positives == 0:
        raise ValueError("edges must contain at least one edge that is not a self-loop, got 0.")
    edge_keys = find_unique_keys(np.concatenate([pair_graph.compute_edge_keys(), positive_keys]))

    # The checksum keeps a training set and a test set with one seed from sharing their negatives.
    seed = int(as_generator(random_state).integers(2**63))
    rng = np.random.default_rng([seed, zlib.crc32(positive_keys.data)])
    negative_keys = _sample_non_edge_keys(pair_graph, edge_keys, n_positives, match_degrees, rng)

    permutation = rng.permutation(2 * n_positives)
    keys = np.concatenate([positive_keys, negative_keys])[permutation]
    y = (permutation < n_positives).astype(np.int64)
    return pair_graph.decode_keys(keys), y


def _sample_non_edge_keys(
    graph: PairGraph,
    edge_keys: np.ndarray,
    n_samples: int,
    match_degrees: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return `n_samples` sorted, unique keys that are not in `edge_keys`.

    `edge_keys` must be sorted and unique, and must not contain self-loops.
    """
    row_weights, column_weights = _compute_node_weights(graph, edge_keys, match_degrees)
    n_rows = int(np.count_nonzero(row_weights))
    n_columns = int(np.count_nonzero(column_weights))
    n_pairs = n_rows * n_columns if graph.is_ordered else n_rows * (n_rows - 1) // 2
    if graph.is_ordered and not graph.bipartite:
        nodes = np.flatnonzero(row_weights * column_weights)
        edge_keys = np.sort(np.concatenate([edge_keys, graph.encode_keys(nodes, nodes)]))
    n_non_edges = n_pairs - len(edge_keys)
    if n_samples > n_non_edges:
        qualifier = " between non-isolated nodes" if match_degrees else ""
        raise ValueError(
            f"Cannot sample {n_samples:,} non-edges: graph has only {n_non_edges:,}{qualifier}."
        )

    sampled_keys = np.empty(0, dtype=np.int64)
    while len(sampled_keys) < n_samples:
        excluded_keys = edge_keys
        if sampled_keys.size > 0:
            excluded_keys = find_unique_keys(np.concatenate([edge_keys, sampled_keys]))
        sampler = _PairSampler(excluded_keys, row_weights, column_weights, graph.is_ordered)

        # Rejecting duplicates is cheaper than rebuilding the sampler, until most are rejected.
        while len(sampled_keys) < n_samples:
            n_missing = n_samples - len(sampled_keys)
            new_keys = find_unique_keys(
                sampler.sample_keys(n_missing, rng), excluded_keys=sampled_keys
            )
            sampled_keys = np.sort(np.concatenate([sampled_keys, new_keys]), kind="stable")
            if 2 * len(new_keys) < n_missing:
                break
    return sampled_keys


def _compute_node_weights(
    graph: PairGraph, edge_keys: np.ndarray, match_degrees: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return integer sampling weights of shapes (n_rows,) and (n_columns,).

    They are the degrees in the unique `edge_keys` if `match_degrees`, and ones otherwise.
    """
    n_rows, n_columns = graph.matrix.shape
    if not match_degrees:
        return np.ones(n_rows, dtype=np.int64), np.ones(n_columns, dtype=np.int64)
    rows, columns = np.divmod(edge_keys, n_columns)
    row_degrees = np.bincount(rows, minlength=n_rows)
    column_degrees = np.bincount(columns, minlength=n_columns)
    if graph.is_ordered:
        return row_degrees, column_degrees
    degrees = row_degrees + column_degrees
    return degrees, degrees


class _PairSampler:
    """Inverse transform sampler of node pairs, with probability ∝ row weight × column weight.

    Each pair is an integer interval whose length is its column's weight. Concatenating all
    intervals in key order defines the *full* offsets, and omitting the excluded pairs defines the
    *compressed* offsets. A sample is a compressed offset, which is converted to a full offset by
    adding the length of the preceding excluded intervals. No sample is rejected, so the cost per
    sample is logarithmic even for a nearly complete graph.

    Parameters
    ----------
    excluded_keys : ndarray of shape (n_excluded,)
        The sorted, unique keys of the pairs that must not be sampled.
    row_weights, column_weights : ndarray of int, shapes (n_rows,) and (n_columns,)
        Non-negative weights.
    is_ordered : bool
        If False, only pairs with row < column are sampled, or may be excluded.
    """

    def __init__(
        self,
        excluded_keys: np.ndarray,
        row_weights: np.ndarray,
        column_weights: np.ndarray,
        is_ordered: bool,
    ) -> None:
        self.cumulative_column_weights = np.cumsum(column_weights)
        total_column_weight = self.cumulative_column_weights[-1]
        if is_ordered:
            row_lengths = np.full(len(row_weights), total_column_weight)
        else:
            row_lengths = total_column_weight - self.cumulative_column_weights
        full_row_bounds = np.cumulative_sum(row_lengths, include_initial=True)
        # The full offset at which column 0 of each row starts, or would start if it were stored.
        self.row_origins = full_row_bounds[1:] - total_column_weight

        rows, columns = np.divmod(excluded_keys, len(column_weights))
        self.cumulative_excluded_lengths = np.cumulative_sum(
            column_weights[columns], include_initial=True
        )
        # The compressed offset of each excluded pair.
        self.excluded_offsets = (
            self.row_origins[rows]
            + self.cumulative_column_weights[columns]
            - self.cumulative_excluded_lengths[1:]
        )
        excluded_indptr = np.searchsorted(rows, np.arange(len(full_row_bounds)))
        self.compressed_row_bounds = (
            full_row_bounds - self.cumulative_excluded_lengths[excluded_indptr]
        )
        row_masses = np.diff(self.compressed_row_bounds) * row_weights.astype(np.float64)
        self.cumulative_row_masses = np.cumsum(row_masses)

    def sample_keys(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        """Return `n_samples` keys, sampled with replacement."""
        # Sorting makes the memory accesses of the binary searches cache-friendly.
        quantiles = np.sort(rng.random(n_samples))
        masses = quantiles * self.cumulative_row_masses[-1]
        rows = np.searchsorted(self.cumulative_row_masses, masses, side="right")

        compressed_offsets = rng.integers(
            self.compressed_row_bounds[rows], self.compressed_row_bounds[rows + 1]
        )
        n_excluded_before = np.searchsorted(self.excluded_offsets, compressed_offsets, side="right")
        full_offsets = compressed_offsets + self.cumulative_excluded_lengths[n_excluded_before]
        offsets_in_row = full_offsets - self.row_origins[rows]
        columns = np.searchsorted(self.cumulative_column_weights, offsets_in_row, side="right")
        return encode_pairs(rows, columns, len(self.cumulative_column_weights), ordered=True)
