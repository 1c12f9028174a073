"""Tests of the back-end primitives against numpy and scipy."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import normalize

from skembed._graph.csr import as_csr_arrays

BFLOAT16_EPSILON = 2**-8  # The maximum relative rounding error.

# The examples of a test can share the `backend` fixture: results do not depend on its state.
backend_settings = settings(
    max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
sizes = st.integers(1, 70)
# Less than one cache line, just over one, the specialized width, and a larger one with padding.
parametrize_dimensions = pytest.mark.parametrize("n_dimensions", [1, 33, 128, 200])


def make_random_matrix(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def make_random_graph(n_rows, n_columns):
    rng = np.random.default_rng(0)
    shape = (n_rows, n_columns)
    return sparse.csr_array(rng.random(shape) * (rng.random(shape) < 0.4))


def make_table(backend, vectors):
    table = backend.allocate_table(*vectors.shape)
    backend.pack_rows(backend.to_device(vectors), table[:-1])
    return table


def read_table(backend, table, n_dimensions):
    return backend.to_host(backend.unpack_rows(table[:-1]))[:, :n_dimensions]


@backend_settings
@given(sizes, sizes, sizes)
def test_matmul_matches_numpy(backend, n_rows, n_inner, n_columns):
    left = make_random_matrix(n_rows, n_inner)
    right = make_random_matrix(n_inner, n_columns, seed=1)
    product = backend.prepare_matmul(right)(backend.to_device(left))
    assert_allclose(backend.to_host(product), left @ right, atol=1e-4)


@backend_settings
@given(sizes, sizes, sizes)
def test_matmul_is_batch_invariant(backend, n_rows, n_inner, n_columns):
    left = make_random_matrix(n_rows, n_inner)
    multiply_matrices = backend.prepare_matmul(make_random_matrix(n_inner, n_columns, seed=1))
    all_rows = backend.to_host(multiply_matrices(backend.to_device(left)))
    last_row = backend.to_host(multiply_matrices(backend.to_device(left[-1:])))
    assert_array_equal(last_row, all_rows[-1:])


@backend_settings
@given(sizes, sizes, sizes)
def test_top_k_matches_stable_sort(backend, n_rows, n_columns, k):
    # Few distinct values, so that there are ties.
    scores = np.random.default_rng(k).integers(0, 9, (n_rows, n_columns)).astype(np.float32)
    k = min(k, n_columns)
    expected_indices = np.argsort(-scores, axis=1, kind="stable")[:, :k]

    top_indices, top_scores = backend.select_top_k(backend.to_device(scores.copy()), k)

    assert_array_equal(backend.to_host(top_indices), expected_indices)
    assert_array_equal(
        backend.to_host(top_scores), np.take_along_axis(scores, expected_indices, axis=1)
    )


@parametrize_dimensions
def test_pack_rounds_to_nearest_bfloat16(backend, n_dimensions):
    vectors = make_random_matrix(30, n_dimensions)
    actual = read_table(backend, make_table(backend, vectors), n_dimensions)
    assert_allclose(actual, vectors, rtol=BFLOAT16_EPSILON)


@parametrize_dimensions
@pytest.mark.parametrize("norm", [0.0, 3.0])
def test_fold_in_matches_weighted_mean(backend, n_dimensions, norm):
    graph = make_random_graph(20, 30)
    table = make_table(backend, make_random_matrix(30, n_dimensions))
    rows = slice(5, 20)
    expected = normalize(graph[rows], "l1") @ read_table(backend, table, n_dimensions)
    if norm:
        expected = norm * normalize(expected)

    actual = backend.fold_in(backend.to_device(as_csr_arrays(graph)), rows, table, norm)

    assert_allclose(backend.to_host(actual)[:, :n_dimensions], expected, atol=1e-5)


@parametrize_dimensions
def test_propagate_matches_sparse_product(backend, n_dimensions):
    graph = make_random_graph(20, 30)
    damping = np.linspace(0.5, 1, 20, dtype=np.float32)
    tables = [
        make_table(backend, make_random_matrix(n_rows, n_dimensions, seed=seed))
        for seed, n_rows in enumerate([30, 20, 20])
    ]
    source, addend, target = (read_table(backend, table, n_dimensions) for table in tables)
    expected = 2 * damping[:, None] * (normalize(graph, "l1") @ source) + 0.5 * addend - target

    device_graph = backend.to_device(as_csr_arrays(graph))
    backend.propagate(device_graph, backend.to_device(damping), *tables, 2, 0.5, -1)

    actual = read_table(backend, tables[2], n_dimensions)
    assert_allclose(actual, expected, rtol=BFLOAT16_EPSILON, atol=1e-5)


@parametrize_dimensions
@pytest.mark.parametrize("is_packed", [False, True])
def test_moments_match_sums_by_label(backend, n_dimensions, is_packed):
    n_rows = 2500  # A label spans several segments.
    table = make_table(backend, make_random_matrix(n_rows, n_dimensions))
    labels = np.random.default_rng(0).choice([-1, 0, 2], n_rows, p=[0.1, 0.8, 0.1])
    vectors = read_table(backend, table, n_dimensions)
    indicator = np.arange(3)[:, None] == labels

    rows = table[:-1] if is_packed else backend.to_device(vectors)
    moments = backend.reduce_moments(rows, backend.to_device(labels.astype(np.int32)), 3)

    for power, sums in enumerate(moments, 1):
        expected = indicator @ vectors.astype(np.float64) ** power
        assert_allclose(backend.to_host(sums)[:, :n_dimensions], expected, rtol=1e-4, atol=1e-3)
