"""Tests of the primitives on labeled graphs and labeled rows, against numpy and scipy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skembed._backend.graph_primitives import (
    aggregate_graph,
    find_internal_components,
    quantize,
    sum_internal_weights,
)
from skembed._backend.labels import compact_labels, sum_by_label
from skembed._backend.primitives import map_arrays
from tests.backend.test_kernels import backend_settings, make_random_matrix, sizes
from tests.community.helpers import find_connected_parts, make_device_graph

seeds = st.integers(0, 1000)


@st.composite
def draw_labeled_graph(draw):
    """Draw a symmetric matrix with integer weights and self-loops, labels, and their count."""
    n_nodes, n_labels, rng = draw(sizes), draw(sizes), np.random.default_rng(draw(seeds))
    is_edge = rng.random((n_nodes, n_nodes)) < draw(st.sampled_from([0, 0.03, 0.1, 0.9]))
    upper = np.triu(is_edge * rng.integers(1, draw(st.sampled_from([2, 9])), is_edge.shape))
    labels = rng.integers(n_labels, size=n_nodes, dtype=np.int32)
    return sparse.csr_array(np.maximum(upper, upper.T)), labels, n_labels


def transfer_inputs(backend, matrix, labels):
    graph = make_device_graph(backend, matrix, is_weighted=matrix.max() > 1)
    return graph, backend.to_device(labels.astype(np.int32))


def assert_aggregation_matches_product(backend, matrix, labels, n_labels):
    aggregated = aggregate_graph(backend, *transfer_inputs(backend, matrix, labels), n_labels)
    indptr, indices, data = map_arrays(backend.to_host, aggregated)
    indicator = sparse.eye_array(n_labels, format="csr")[labels]
    expected = indicator.T @ matrix @ indicator
    assert len(indices) == expected.nnz
    assert (
        sparse.csr_array((data, indices, indptr), expected.shape, copy=True) != expected
    ).nnz == 0


@backend_settings
@given(draw_labeled_graph())
def test_aggregation_matches_sparse_product(backend, labeled_graph):
    assert_aggregation_matches_product(backend, *labeled_graph)


@pytest.mark.parametrize("n_labels", [1, 5, 3000])
def test_aggregation_of_large_graph_matches_sparse_product(backend, parallel_partition, n_labels):
    labels = np.random.default_rng(0).integers(n_labels, size=12_000)
    assert_aggregation_matches_product(backend, parallel_partition[0], labels, n_labels)


@backend_settings
@given(draw_labeled_graph())
def test_internal_weights_match_masked_row_sums(backend, labeled_graph):
    matrix, labels, _ = labeled_graph
    actual = sum_internal_weights(backend, *transfer_inputs(backend, matrix, labels))
    expected = (matrix.toarray() * (labels[:, None] == labels)).sum(axis=1)
    assert_array_equal(backend.to_host(actual), expected)


def assert_components_match_scipy(backend, matrix, labels):
    roots = find_internal_components(backend, *transfer_inputs(backend, matrix, labels))
    parts = find_connected_parts(matrix, labels)
    _, first_nodes = np.unique(parts, return_index=True)
    assert_array_equal(backend.to_host(roots), first_nodes[parts])


@backend_settings
@given(draw_labeled_graph(), st.integers(1, 3))
def test_internal_components_match_scipy(backend, labeled_graph, n_labels):
    matrix, labels, _ = labeled_graph
    assert_components_match_scipy(backend, matrix, labels % n_labels - 1)


def test_components_of_long_shuffled_paths_match_scipy(backend):
    order = np.random.default_rng(0).permutation(200_000)
    path = sparse.csr_array((np.ones(199_999), (order[:-1], order[1:])), (200_000, 200_000))
    assert_components_match_scipy(backend, path + path.T, np.argsort(order) // 30_000 % 2)


@backend_settings
@given(st.lists(st.integers(0, 200), min_size=1))
def test_compact_labels_match_unique_inverse(backend, values):
    labels, n_labels = compact_labels(backend, backend.to_device(np.array(values, np.int32)))
    unique_values, expected = np.unique(values, return_inverse=True)
    assert_array_equal(backend.to_host(labels), expected)
    assert n_labels == len(unique_values)


@backend_settings
@given(st.lists(st.integers(-1, 9), min_size=1), st.sampled_from([None, (), (2,)]))
def test_sums_by_label_match_indicator_product(backend, labels, value_shape):
    labels, values = np.array(labels, np.int32), None
    if value_shape is not None:
        values = np.random.default_rng(0).integers(100, size=(len(labels), *value_shape)) / 4
    sums = sum_by_label(backend, backend.to_device(labels), 10, backend.to_device(values))
    indicator = np.arange(10)[:, None] == labels
    expected = indicator.sum(axis=1) if values is None else indicator @ values
    assert_array_equal(backend.to_host(sums), expected)


@backend_settings
@given(seeds, st.integers(-30, 30))
def test_sums_of_quantized_values_are_exact(backend, seed, exponent):
    values = np.random.default_rng(seed).lognormal(0, 3, 500) * 10.0**exponent
    quantized = backend.to_host(quantize(backend.to_device(values), values.sum()))
    assert_allclose(quantized, values, rtol=0, atol=1e-15 * values.sum())
    assert np.cumsum(quantized)[-1] == np.cumsum(quantized[::-1])[-1] == math.fsum(quantized)


@backend_settings
@given(st.lists(st.integers(-1, 9), min_size=1))
def test_groups_list_rows_of_each_label_in_order(backend, values):
    labels = np.array(values, np.int32)
    groups = backend.group_by_label(backend.to_device(labels), 10)
    indptr, members = map_arrays(backend.to_host, groups)
    for label in range(10):
        expected = np.flatnonzero(labels == label)
        assert_array_equal(members[indptr[label] : indptr[label + 1]], expected)


@backend_settings
@given(st.sampled_from([1, 50, 1024, 5000]), sizes, st.integers(1, 70), st.integers(-1, 0))
def test_moments_match_indicator_products(backend, n_rows, n_dimensions, n_labels, min_label):
    vectors = make_random_matrix(n_rows, n_dimensions)
    labels = np.random.default_rng(0).integers(min_label, n_labels, n_rows, dtype=np.int32)
    sums, square_sums = backend.reduce_moments(*backend.to_device((vectors, labels)), n_labels)
    indicator = (np.arange(n_labels)[:, None] == labels).astype(np.float64)
    assert_allclose(backend.to_host(sums), indicator @ vectors, atol=1e-3)
    assert_allclose(backend.to_host(square_sums), indicator @ vectors**2, rtol=1e-4)
