"""Structure and distribution of the generated graphs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skembed.datasets import (
    make_bipartite_communities,
    make_communities,
    make_overlapping_communities,
)

GENERATOR_PARAMS = st.fixed_dictionaries(
    {
        "mean_degree": st.floats(1, 8),
        "inside": st.floats(0, 1),
        "degree_exponent": st.sampled_from([None, 2.001, 2.5, 4]),
        "random_state": st.integers(0, 100),
    }
)
parametrize_generators = pytest.mark.parametrize(
    ("make_graph", "sizes"),
    [
        (make_communities, (200, 4)),
        (make_overlapping_communities, (200, 4)),
        (make_bipartite_communities, (200, 150, 4)),
    ],
)


def assert_edge_counts(matrix, same_community_mask, params):
    """Check that `matrix` is canonical and binary, with the `mean_degree` and `inside` given."""
    assert (matrix.dtype, matrix.indices.dtype) == (np.float32, np.int32)
    assert matrix.has_canonical_format
    dense = matrix.toarray()
    assert np.isin(dense, [0, 1]).all()
    assert abs(dense.sum() - len(dense) * params["mean_degree"]) <= 1
    assert abs(dense[same_community_mask].sum() - params["inside"] * dense.sum()) <= 1


def assert_simple_undirected(adjacency):
    assert (adjacency != adjacency.T).nnz == 0
    assert not adjacency.diagonal().any()


@settings(max_examples=25)
@given(st.integers(80, 150), st.integers(2, 6), GENERATOR_PARAMS)
def test_make_communities_edge_counts(n_nodes, n_communities, params):
    adjacency, labels = make_communities(n_nodes, n_communities, **params)
    assert_simple_undirected(adjacency)
    assert_edge_counts(adjacency, labels[:, None] == labels, params)
    assert np.ptp(np.bincount(labels, minlength=n_communities)) <= 1


@settings(max_examples=25)
@given(st.integers(80, 150), st.integers(3, 6), st.floats(0, 0.5), GENERATOR_PARAMS)
def test_make_overlapping_communities_edge_counts(n_nodes, n_communities, overlap, params):
    adjacency, membership = make_overlapping_communities(
        n_nodes, n_communities, overlap=overlap, **params
    )
    assert_simple_undirected(adjacency)
    assert_edge_counts(adjacency, membership @ membership.T, params)
    assert np.isin(membership.sum(axis=1), [1, 2]).all()
    assert membership.sum() == n_nodes + round(overlap * n_nodes)


@settings(max_examples=25)
@given(st.integers(10, 150), st.integers(80, 150), st.integers(2, 6), GENERATOR_PARAMS)
def test_make_bipartite_communities_edge_counts(n_rows, n_columns, n_communities, params):
    biadjacency, row_labels, column_labels = make_bipartite_communities(
        n_rows, n_columns, n_communities, **params
    )
    assert_edge_counts(biadjacency, row_labels[:, None] == column_labels, params)


def test_large_graph_edge_counts():
    # Above 46,341 nodes a pair's key exceeds int32, and above 2**20 edges sampling is chunked.
    adjacency, labels = make_communities(50_000, 4, mean_degree=48, inside=0.9, random_state=0)
    rows, columns = adjacency.nonzero()
    assert adjacency.nnz == 2_400_000
    assert adjacency.max() == 1
    assert np.count_nonzero(labels[rows] == labels[columns]) == 2_160_000


def test_saturated_communities_are_cliques():
    adjacency, labels = make_communities(60, 3, mean_degree=19, inside=1, random_state=0)
    assert_array_equal(adjacency.toarray() + np.eye(60), labels[:, None] == labels)


def test_pair_with_two_common_communities_is_counted_once():
    params = {"overlap": 1, "inside": 1, "random_state": 0}
    adjacency, _ = make_overlapping_communities(10, 2, mean_degree=9, **params)
    assert adjacency.nnz == 90
    with pytest.raises(ValueError, match="only 45 pairs"):
        make_overlapping_communities(10, 2, mean_degree=9.2, **params)


@pytest.mark.parametrize("degree_exponent", [2.5, 3.5])
def test_degrees_follow_power_law(degree_exponent):
    adjacency, _ = make_communities(50_000, 5, degree_exponent=degree_exponent, random_state=0)
    degrees = adjacency.sum(axis=1)
    hill_estimate = 1 + 1 / np.log(degrees[degrees >= 60] / 59.5).mean()
    assert hill_estimate == pytest.approx(degree_exponent, abs=0.25)


def test_homogeneous_degrees_have_poisson_variance():
    adjacency, _ = make_communities(5000, 4, degree_exponent=None, random_state=0)
    assert adjacency.sum(axis=1).var() == pytest.approx(20, rel=0.1)


def test_inter_community_edges_are_uniform_over_community_pairs():
    adjacency, labels = make_communities(5000, 4, degree_exponent=None, random_state=0)
    indicator = np.eye(4)[labels]
    block_fractions = indicator.T @ adjacency @ indicator / 25_000
    assert_allclose(block_fractions, 0.1 + 0.6 * np.eye(4), rtol=0.08)


def test_labels_are_shuffled():
    _, labels = make_communities(5000, 4, degree_exponent=None, random_state=0)
    assert np.mean(labels[1:] == labels[:-1]) == pytest.approx(0.25, abs=0.03)


def test_overlapping_nodes_divide_mean_degree_between_communities():
    adjacency, membership = make_overlapping_communities(
        4000, 20, inside=1, degree_exponent=None, random_state=0
    )
    is_overlapping = membership.sum(axis=1) == 2
    assert adjacency.sum(axis=1)[is_overlapping].mean() == pytest.approx(20, rel=0.05)
    neighbor_counts = (adjacency @ membership)[is_overlapping]
    own_community_counts = neighbor_counts[membership[is_overlapping]].reshape(-1, 2)
    assert_allclose(own_community_counts.mean(axis=0), 10, rtol=0.1)


@parametrize_generators
def test_random_state_determines_graph(make_graph, sizes):
    matrix, same_seed_matrix, other_seed_matrix = (
        make_graph(*sizes, random_state=seed)[0] for seed in (0, 0, 1)
    )
    assert (matrix != same_seed_matrix).nnz == 0
    assert (matrix != other_seed_matrix).nnz > 0


@parametrize_generators
@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"mean_degree": 130}, "intra-community edges"),
        ({"mean_degree": 180, "inside": 0}, "inter-community edges"),
        ({"mean_degree": np.nan}, "'mean_degree' parameter"),
        ({"inside": 1.5}, "'inside' parameter"),
        ({"degree_exponent": 2}, "'degree_exponent' parameter"),
    ],
)
def test_invalid_parameters_raise(make_graph, sizes, params, message):
    with pytest.raises(ValueError, match=message):
        make_graph(*sizes, **params)


def test_more_communities_than_nodes_raises():
    with pytest.raises(ValueError, match="at most the number of nodes, 3, got 4"):
        make_communities(3, 4)


def test_single_community_requires_zero_overlap():
    with pytest.raises(ValueError, match="n_communities must be at least 2"):
        make_overlapping_communities(100, 1, inside=1)
    _, membership = make_overlapping_communities(100, 1, inside=1, overlap=0)
    assert membership.all()
