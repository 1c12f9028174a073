"""Tests of the counter-based generator and of the hash-based edge split."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from skembed._embedding.row_hashing import compute_hashes, hold_out_edges

seeds = st.integers(0, 1000)


def make_random_matrix(seed):
    return sparse.csr_array(np.random.default_rng(seed).poisson(0.4, (8, 12)).astype(float))


def test_hashes_match_splitmix64():
    # The first outputs of the reference implementation for the seed 1234567.
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert compute_hashes(np.uint64(1234567), np.arange(3)).tolist() == expected


@given(seeds)
def test_observed_and_held_out_edges_sum_to_matrix(seed):
    matrix = make_random_matrix(seed)
    observed, held_out = hold_out_edges(matrix, 0.5)
    assert_array_equal((observed + held_out).toarray(), matrix.toarray())


def test_held_out_count_is_rounded_up_but_leaves_one_observed_edge():
    matrix = sparse.csr_array(np.tri(7, 6, k=-1))  # Row i has i edges.
    _, held_out = hold_out_edges(matrix, 0.5)
    assert_array_equal(np.diff(held_out.indptr), [0, 0, 1, 2, 2, 3, 3])


@given(seeds)
def test_edge_split_is_batch_invariant(seed):
    matrix = make_random_matrix(seed)
    rows = [5, 2]
    _, held_out = hold_out_edges(matrix, 0.5)
    _, subset_held_out = hold_out_edges(matrix[rows], 0.5)
    assert_array_equal(subset_held_out.toarray(), held_out[rows].toarray())
