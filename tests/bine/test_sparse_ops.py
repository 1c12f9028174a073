"""Kernel-level tests of the operations on device graphs, compared with scipy and numpy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skembed._backend import CpuBackend
from skembed._bine.history import as_csr_matrix
from skembed._bine.minhash import compute_stream_keys
from skembed._bine.sparse_ops import multiply_vector, sort_rows, transpose_graph
from skembed._embedding.row_hashing import compute_row_keys
from skembed._graph.csr import CsrArrays

RNG = np.random.default_rng(0)
# The rows' densities range from 0 to 1, and the last column is empty. There are several blocks.
IS_STORED = (RNG.random((1500, 300)) < np.linspace(0, 1, 1500)[:, None]) & (np.arange(300) < 299)
MATRIX = sparse.csr_array(IS_STORED * RNG.integers(1, 20, IS_STORED.shape), dtype=np.float32)


@pytest.fixture
def backend():
    with CpuBackend(2) as backend:
        yield backend


@pytest.fixture
def graph(backend):
    return backend.to_device(CsrArrays(MATRIX.indptr.astype(np.int64), MATRIX.indices, MATRIX.data))


def test_transposed_graph_matches_scipy(backend, graph):
    actual = as_csr_matrix(transpose_graph(backend, graph, MATRIX.shape[1]), MATRIX.shape[0])
    assert actual.has_sorted_indices
    assert_array_equal(actual.toarray(), MATRIX.toarray().T)


def test_vector_product_matches_scipy(backend, graph):
    vector = np.random.default_rng(1).random(MATRIX.shape[1])
    assert_allclose(multiply_vector(backend, graph, vector), MATRIX @ vector)


def test_rows_are_sorted_stably_with_ranges_of_ties(backend, graph):
    rows = MATRIX.tocoo().row
    order, tie_starts, tie_stops = sort_rows(backend, graph.indptr, MATRIX.data.astype(np.float64))
    assert_array_equal(order, np.lexsort((MATRIX.data, rows)))
    sorted_keys = 100 * rows + MATRIX.data[order]
    assert_array_equal(tie_starts, sorted_keys.searchsorted(sorted_keys, side="left"))
    assert_array_equal(tie_stops, sorted_keys.searchsorted(sorted_keys, side="right"))


def test_stream_keys_equal_row_keys_on_host(backend, graph):
    assert_array_equal(compute_stream_keys(backend, graph), compute_row_keys(MATRIX))
