"""Edge splits and negative sampling, compared with brute-force computations."""

from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.stats import chisquare
from sklearn.metrics import roc_auc_score

from skembed import Graph
from skembed.datasets import make_bipartite_communities, make_communities
from skembed.model_selection import link_examples, sample_non_edges, split_edges

RNGS = st.integers(0, 10_000).map(np.random.default_rng)


def to_pair_set(pairs):
    return set(map(tuple, pairs.tolist()))


def make_graph_with_ids():
    adjacency, _ = make_communities(60, 2, mean_degree=6, random_state=0)
    node_ids = [f"node {index}" for index in range(60)]
    return Graph(adjacency, node_ids, node_ids)


def compute_sampling_weights(is_edge, bipartite, match_degrees):
    """Return each pair's unnormalized sampling probability, in the shape of `is_edge`."""
    is_candidate = np.ones_like(is_edge)
    if not bipartite:
        is_candidate = np.triu(is_candidate, 1)
        is_edge = (is_edge | is_edge.T) & ~np.eye(len(is_edge), dtype=bool)
    weights = np.outer(is_edge.sum(axis=1), is_edge.sum(axis=0)) if match_degrees else 1
    return weights * (is_candidate & ~is_edge)


def count_node_pairs(adjacency):
    return np.count_nonzero(np.triu(adjacency + adjacency.T))


@settings(max_examples=40)
@given(RNGS, st.booleans(), st.floats(0.1, 0.8))
def test_split_partitions_weighted_node_pairs(rng, symmetric, test_size):
    adjacency = rng.uniform(1, 9, (12, 12)) * (rng.random((12, 12)) < 0.4)
    if symmetric:
        adjacency = adjacency + adjacency.T
    train, test = (matrix.toarray() for matrix in split_edges(adjacency, test_size, random_state=0))
    assert_array_equal(train + test, adjacency)
    assert not ((train + train.T) * test).any()
    assert count_node_pairs(test) == round(test_size * count_node_pairs(adjacency))


@pytest.mark.parametrize(
    ("graph", "bipartite"),
    [
        (np.ones((10, 10)), True),
        (Graph(np.ones((10, 10)), bipartite=True), None),
        (pd.DataFrame(np.ones((10, 10)), columns=list("abcdefghij")), None),
    ],
    ids=["matrix", "Graph", "DataFrame"],
)
def test_square_bipartite_graph_is_split_by_entry(graph, bipartite):
    _, test = split_edges(graph, 31, bipartite=bipartite, random_state=0)
    if not isinstance(graph, np.ndarray):
        assert test.bipartite
        test = test.matrix
    assert test.nnz == 31
    assert (test != test.T).nnz > 0


def test_split_preserves_ids():
    graph = make_graph_with_ids()
    for subgraph in split_edges(graph, random_state=0):
        assert_array_equal(subgraph.row_ids, graph.row_ids)
        assert_array_equal(subgraph.column_ids, graph.column_ids)


def test_split_preserves_attributes_and_unweighted_flag():
    attributes = np.arange(8.0).reshape(4, 2)
    graph = Graph.from_edges([(0, 1), (1, 2), (2, 3), (3, 0)], attributes=attributes)
    for subgraph in split_edges(graph, 0.5, random_state=0):
        assert_array_equal(subgraph.attributes, attributes)
        assert not subgraph.weighted


def test_random_state_determines_split():
    graph = make_graph_with_ids()
    test, same_seed_test, other_seed_test = (
        split_edges(graph, random_state=seed)[1].matrix for seed in (0, 0, 1)
    )
    assert (test != same_seed_test).nnz == 0
    assert (test != other_seed_test).nnz > 0


@pytest.mark.parametrize(
    "make_table", [pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "pyarrow"]
)
def test_temporal_split_holds_out_latest_rows(make_table):
    rng = np.random.default_rng(0)
    days = np.datetime64("2024-01-01", "ms") + rng.integers(0, 50, 400) * np.timedelta64(1, "D")
    users = rng.integers(0, 30, 400)
    items = rng.integers(100, 120, 400)
    quantities = rng.integers(1, 4, 400)
    table = make_table({"day": days, "user": users, "item": items, "quantity": quantities})

    train, test = split_edges(table, 0.25, time="day", bipartite=True)
    is_test_row = days >= np.sort(days)[300]
    for graph, row_mask in [(train, ~is_test_row), (test, is_test_row)]:
        expected = np.zeros((30, 20))
        np.add.at(expected, (users[row_mask], items[row_mask] - 100), quantities[row_mask])
        assert_array_equal(graph.matrix.toarray(), expected)
        assert graph.column_ids.tolist() == list(range(100, 120))


@pytest.mark.parametrize(
    ("days", "time", "message"),
    [
        (["1/2", "12/1", "2/2"], "day", "Expected datetimes, numbers, or dates"),
        ([1, np.nan, 2], "day", "the time is missing"),
        ([5, 5, 5], "day", "got no earlier value"),
        ([1, 2, 3], "date", "time='date' is not one of the columns"),
    ],
)
def test_invalid_time_column_raises(days, time, message):
    table = pd.DataFrame({"user": [1, 2, 3], "item": [4, 5, 6], "day": days})
    with pytest.raises(ValueError, match=message):
        split_edges(table, time=time, bipartite=True)


def test_temporal_split_of_matrix_raises():
    with pytest.raises(TypeError, match="must be a table of edges, got ndarray"):
        split_edges(np.eye(3), time="day")


@settings(max_examples=40)
@given(RNGS, st.integers(1, 9), st.floats(0, 1), st.booleans(), st.booleans())
def test_sampling_can_exhaust_non_edges(rng, n_rows, density, bipartite, match_degrees):
    n_columns = rng.integers(1, 12) if bipartite else n_rows
    is_edge = rng.random((n_rows, n_columns)) < density
    non_edges = np.argwhere(compute_sampling_weights(is_edge, bipartite, match_degrees)).tolist()
    params = {"bipartite": bipartite, "match_degrees": match_degrees, "random_state": 0}
    assert sorted(sample_non_edges(is_edge, len(non_edges), **params).tolist()) == non_edges
    with pytest.raises(ValueError, match=f"has only {len(non_edges)}"):
        sample_non_edges(is_edge, len(non_edges) + 1, **params)


@pytest.mark.parametrize("bipartite", [False, True])
@pytest.mark.parametrize("match_degrees", [False, True])
def test_non_edge_distribution(bipartite, match_degrees):
    n_samples = 500
    is_edge = np.eye(6, k=1, dtype=bool)
    is_edge[0, :4] = True
    is_edge[5, 1] = True
    graph = sparse.csr_array(is_edge)
    params = {
        "bipartite": bipartite,
        "match_degrees": match_degrees,
        "random_state": np.random.RandomState(0),
    }
    pair_counts = Counter(tuple(sample_non_edges(graph, 1, **params)[0]) for _ in range(n_samples))

    weights = compute_sampling_weights(is_edge, bipartite, match_degrees)
    observed = [pair_counts[tuple(pair)] for pair in np.argwhere(weights)]
    expected = n_samples * weights[weights > 0] / weights.sum()
    assert chisquare(observed, expected).pvalue > 0.001


def test_non_edges_of_nearly_complete_graph():
    adjacency = np.ones((500, 500))
    adjacency[[3, 400], [400, 3]] = 0
    assert sample_non_edges(adjacency, 1).tolist() == [[3, 400]]


def test_non_edges_of_large_sparse_graph():
    n_nodes = 10**6
    adjacency = sparse.coo_array(([1], ([0], [1])), shape=(n_nodes, n_nodes))
    pairs = sample_non_edges(adjacency, 5000, random_state=0)
    assert len(to_pair_set(pairs)) == 5000
    # The minimum and the maximum of two uniform variables have the means 1/3 and 2/3.
    assert pairs.mean(axis=0) == pytest.approx([n_nodes / 3, 2 * n_nodes / 3], rel=0.05)


@pytest.mark.parametrize(
    ("match_degrees", "min_auc", "max_auc"), [(False, 0.7, 1), (True, 0.48, 0.53)]
)
def test_match_degrees_removes_popularity_signal(match_degrees, min_auc, max_auc):
    biadjacency, _, _ = make_bipartite_communities(3000, 3000, 2, mean_degree=5, random_state=0)
    pairs, y = link_examples(
        biadjacency, biadjacency, bipartite=True, match_degrees=match_degrees, random_state=0
    )
    column_degrees = biadjacency.sum(axis=0)
    assert min_auc < roc_auc_score(y, column_degrees[pairs[:, 1]]) < max_auc


def test_link_examples_are_balanced_shuffled_and_correctly_labeled():
    graph = make_graph_with_ids()
    _, test = split_edges(graph, random_state=0)
    test_edges = to_pair_set(graph.row_ids[np.argwhere(np.triu(test.matrix.toarray()))])
    all_edges = to_pair_set(graph.row_ids[np.argwhere(graph.matrix.toarray())])

    pairs, y = link_examples(test, graph, random_state=0)
    assert to_pair_set(pairs[y == 1]) == test_edges
    assert to_pair_set(pairs[y == 0]).isdisjoint(all_edges)
    assert len(to_pair_set(pairs)) == len(y) == 2 * y.sum()
    assert 0 < y[: len(y) // 2].mean() < 1


def test_link_examples_of_networkx_graph_use_its_node_ids():
    network = nx.les_miserables_graph()
    _, test = split_edges(network, random_state=0)
    pairs, y = link_examples(test, network, random_state=0)
    assert [network.has_edge(*pair) for pair in pairs] == y.tolist()
    assert set(pairs.ravel()) <= set(network)


def test_train_and_test_negatives_are_independent_with_same_seed():
    adjacency, _ = make_communities(1000, 2, mean_degree=2, random_state=0)
    train, test = split_edges(adjacency, 0.5, random_state=0)
    train_pairs, _ = link_examples(train, adjacency, random_state=0)
    test_pairs, _ = link_examples(test, adjacency, random_state=0)
    assert len(to_pair_set(train_pairs) & to_pair_set(test_pairs)) < 5


def test_link_examples_match_ids_of_any_type():
    graph = Graph([[1, 0], [1, 1]], [("a", 1), ("b", 2)], [10, 20])
    pairs, y = link_examples(Graph([[1]], [("b", 2)], [20]), graph)
    assert pairs[np.argsort(y)].tolist() == [[("a", 1), 20], [("b", 2), 20]]
    with pytest.raises(ValueError, match="30 is not in the graph"):
        link_examples(Graph([[1]], [("b", 2)], [30]), graph)


@pytest.mark.parametrize(
    ("function", "args", "params", "message"),
    [
        (split_edges, (np.ones((3, 3)), 1.0), {}, "'test_size' parameter"),
        (split_edges, (np.ones((3, 3)), 6), {}, "at least one of the 6 edges"),
        (split_edges, (np.zeros((3, 3)),), {}, "at least one of the 0 edges"),
        (split_edges, (np.ones((3, 4)),), {"bipartite": False}, "bipartite=False"),
        (sample_non_edges, (np.eye(3), -1), {}, "'n' parameter"),
        (link_examples, (np.ones((2, 2)), np.eye(3)), {}, "edges must have the shape of graph"),
        (link_examples, (np.eye(3), np.eye(3)), {}, "one edge that is not a self-loop"),
    ],
)
def test_invalid_input_raises(function, args, params, message):
    with pytest.raises(ValueError, match=message):
        function(*args, **params)
