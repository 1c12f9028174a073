"""Generators of graphs with disjoint, overlapping and bipartite planted communities."""

from numbers import Integral, Real

import numpy as np
from scipy import sparse

from skembed._graph.pairs import encode_pairs
from skembed._graph.validation import MAX_NODES
from skembed._utils.seeds import as_generator
from skembed._utils.sklearn import Interval, validate_params
from skembed.datasets._block_model import (
    Stubs,
    make_stubs,
    sample_adjacency,
    sample_biadjacency,
    sample_stub_counts,
)

_NODE_COUNT = [Interval(Integral, 1, MAX_NODES, closed="both")]
_FRACTION = [Interval(Real, 0, 1, closed="both")]
_COMMON_CONSTRAINTS = {
    "n_communities": _NODE_COUNT,
    "mean_degree": [Interval(Real, 0, None, closed="neither")],
    "inside": _FRACTION,
    "degree_exponent": [Interval(Real, 2, None, closed="neither"), None],
    "random_state": ["random_state"],
}


@validate_params(
    {"n_nodes": _NODE_COUNT, **_COMMON_CONSTRAINTS}, prefer_skip_nested_validation=True
)
def make_communities(
    n_nodes: int,
    n_communities: int,
    *,
    mean_degree: float = 20,
    inside: float = 0.7,
    degree_exponent: float | None = 2.5,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[sparse.csr_array, np.ndarray]:
    """Generate an undirected graph in which each node belongs to one community.

    Parameters
    ----------
    n_nodes : int
        The number of nodes. They are assigned to communities in random order.
    n_communities : int
        The number of communities. Their sizes differ by at most one.
    mean_degree : float, default=20
        The mean number of neighbors per node.
    inside : float, default=0.7
        The fraction of edges whose endpoints are in the same community.
    degree_exponent : float or None, default=2.5
        The exponent of the power law of the expected degrees, which must exceed 2. The
        distribution is truncated so that a hub's degree is realizable without duplicate edges.
        None gives every node the same expected degree.
    random_state : int, RandomState or None, default=None
        Controls the sampling. Pass an int for reproducible results.

    Returns
    -------
    adjacency : csr_array of shape (n_nodes, n_nodes)
        A symmetric, binary float32 matrix without self-loops.
    labels : ndarray of shape (n_nodes,)
        The community of each node.

    Examples
    --------
    >>> from skembed.datasets import make_communities
    >>> adjacency, labels = make_communities(300, 3, random_state=0)
    >>> adjacency.shape, adjacency.nnz / 300
    ((300, 300), 20.0)
    """
    rng = as_generator(random_state)
    labels, stubs = _make_node_set(
        n_nodes, n_communities, mean_degree, degree_exponent, rng, n_candidate_neighbors=n_nodes
    )
    n_edges = round(mean_degree * n_nodes / 2)
    n_intra_pairs = _count_pairs(np.bincount(labels))
    return sample_adjacency(stubs, n_edges, inside, n_intra_pairs, rng), labels


@validate_params(
    {"n_nodes": _NODE_COUNT, "overlap": _FRACTION, **_COMMON_CONSTRAINTS},
    prefer_skip_nested_validation=True,
)
def make_overlapping_communities(
    n_nodes: int,
    n_communities: int,
    *,
    overlap: float = 0.2,
    mean_degree: float = 20,
    inside: float = 0.7,
    degree_exponent: float | None = 2.5,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[sparse.csr_array, np.ndarray]:
    """Generate an undirected graph in which some nodes belong to two communities.

    Parameters
    ----------
    n_nodes, n_communities : int
        The numbers of nodes and of communities. Nodes are assigned in random order.
    overlap : float, default=0.2
        The fraction of nodes that belong to two communities. They have the same expected degree
        as other nodes, divided equally between their communities.
    mean_degree, inside, degree_exponent, random_state
        As in `make_communities`. `inside` counts the edges whose endpoints share a community.

    Returns
    -------
    adjacency : csr_array of shape (n_nodes, n_nodes)
        A symmetric, binary float32 matrix without self-loops.
    membership : ndarray of bool, shape (n_nodes, n_communities)
        True where a node belongs to a community.

    Examples
    --------
    >>> from skembed.datasets import make_overlapping_communities
    >>> adjacency, membership = make_overlapping_communities(300, 3, random_state=0)
    >>> int((membership.sum(axis=1) == 2).sum())
    60
    """
    rng = as_generator(random_state)
    primary_labels = _assign_labels(n_nodes, n_communities, rng)
    overlap_nodes = rng.choice(n_nodes, round(overlap * n_nodes), replace=False)
    if overlap_nodes.size > 0 and n_communities < 2:
        raise ValueError(
            f"n_communities must be at least 2 with overlap={overlap}, got {n_communities}."
        )
    label_shifts = rng.integers(1, n_communities, overlap_nodes.size)
    secondary_labels = primary_labels.copy()  # Equal for the nodes that have one community.
    secondary_labels[overlap_nodes] = (primary_labels[overlap_nodes] + label_shifts) % n_communities

    member_nodes = np.concatenate([np.arange(n_nodes), overlap_nodes])
    member_labels = np.concatenate([primary_labels, secondary_labels[overlap_nodes]])
    membership = np.zeros((n_nodes, n_communities), dtype=bool)
    membership[member_nodes, member_labels] = True

    # The counts are doubled so that they can be divided exactly between two communities.
    stub_counts = 2 * sample_stub_counts(
        n_nodes, n_communities, mean_degree, degree_exponent, rng, n_candidate_neighbors=n_nodes
    )
    stub_counts[overlap_nodes] //= 2
    stubs = make_stubs(member_nodes, member_labels, stub_counts[member_nodes])

    def have_common_community(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (
            membership[sources, primary_labels[targets]]
            | membership[sources, secondary_labels[targets]]
        )

    # Inclusion-exclusion: two nodes that share both of their communities are counted twice.
    label_pair_keys = encode_pairs(
        primary_labels[overlap_nodes], secondary_labels[overlap_nodes], n_communities
    )
    _, intersection_sizes = np.unique(label_pair_keys, return_counts=True)
    n_intra_pairs = _count_pairs(np.bincount(member_labels)) - _count_pairs(intersection_sizes)

    n_edges = round(mean_degree * n_nodes / 2)
    adjacency = sample_adjacency(stubs, n_edges, inside, n_intra_pairs, rng, have_common_community)
    return adjacency, membership


@validate_params(
    {"n_rows": _NODE_COUNT, "n_columns": _NODE_COUNT, **_COMMON_CONSTRAINTS},
    prefer_skip_nested_validation=True,
)
def make_bipartite_communities(
    n_rows: int,
    n_columns: int,
    n_communities: int,
    *,
    mean_degree: float = 20,
    inside: float = 0.7,
    degree_exponent: float | None = 2.5,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """Generate a bipartite graph whose communities contain both rows and columns.

    Parameters
    ----------
    n_rows, n_columns : int
        The number of nodes on each side. They are assigned to communities in random order.
    n_communities : int
        The number of communities. On each side their sizes differ by at most one.
    mean_degree, inside, degree_exponent, random_state
        As in `make_communities`. `mean_degree` refers to the rows, and `degree_exponent` applies
        to both sides.

    Returns
    -------
    biadjacency : csr_array of shape (n_rows, n_columns)
        A binary float32 matrix.
    row_labels : ndarray of shape (n_rows,)
        The community of each row.
    column_labels : ndarray of shape (n_columns,)
        The community of each column.

    Examples
    --------
    >>> from skembed.datasets import make_bipartite_communities
    >>> biadjacency, users, items = make_bipartite_communities(300, 200, 4, random_state=0)
    >>> biadjacency.shape, biadjacency.nnz / 300
    ((300, 200), 20.0)
    """
    rng = as_generator(random_state)
    degree_sum = mean_degree * n_rows
    row_labels, row_stubs = _make_node_set(
        n_rows, n_communities, degree_sum / n_rows, degree_exponent, rng, n_columns
    )
    column_labels, column_stubs = _make_node_set(
        n_columns, n_communities, degree_sum / n_columns, degree_exponent, rng, n_rows
    )
    n_edges = round(degree_sum)
    n_intra_pairs = int(np.bincount(row_labels) @ np.bincount(column_labels))
    biadjacency = sample_biadjacency(row_stubs, column_stubs, n_edges, inside, n_intra_pairs, rng)
    return biadjacency, row_labels, column_labels


def _assign_labels(n_nodes: int, n_communities: int, rng: np.random.Generator) -> np.ndarray:
    """Return random labels of shape (n_nodes,), whose frequencies differ by at most 1."""
    if n_communities > n_nodes:
        raise ValueError(
            f"n_communities must be at most the number of nodes, {n_nodes}, got {n_communities}."
        )
    return rng.permutation(n_nodes) % n_communities


def _make_node_set(
    n_nodes: int,
    n_communities: int,
    mean_degree: float,
    degree_exponent: float | None,
    rng: np.random.Generator,
    n_candidate_neighbors: int,
) -> tuple[np.ndarray, Stubs]:
    """Return the labels, of shape (n_nodes,), and the stubs of nodes in disjoint communities.

    The parameters are as in `sample_stub_counts`.
    """
    labels = _assign_labels(n_nodes, n_communities, rng)
    stub_counts = sample_stub_counts(
        n_nodes, n_communities, mean_degree, degree_exponent, rng, n_candidate_neighbors
    )
    return labels, make_stubs(np.arange(n_nodes), labels, stub_counts)


def _count_pairs(group_sizes: np.ndarray) -> int:
    """Return the number of unordered pairs within groups of the 1D `group_sizes`."""
    return int(group_sizes @ (group_sizes - 1)) // 2
