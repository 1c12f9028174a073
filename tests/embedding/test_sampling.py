"""Tests of the samplers against their specified distributions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from skembed._backend import CpuBackend
from skembed._embedding.alias import build_alias_table
from skembed._embedding.sampling import (
    POOL_SIZE,
    SAMPLES_PER_BATCH,
    NegativeSampler,
    WalkSampler,
    sample_negative_pools,
)
from skembed._embedding.terms import make_negative_sampler, make_term
from skembed._graph.csr import as_csr_arrays
from tests.embedding.helpers import sample_epoch

BIADJACENCY = np.array([[1, 5, 0, 2], [0, 1, 1, 0], [3, 0, 9, 1], [0, 0, 1, 4], [2, 2, 0, 0.5]])
N_NODES = len(BIADJACENCY)
ADJACENCY = BIADJACENCY @ BIADJACENCY.T * (1 - np.eye(N_NODES))
NOISE_WEIGHTS = np.array([1, 0, 3, 10, 0.5]) ** 0.75
PADDING_ROW = N_NODES
BATCHES_PER_ROW = 4000


def make_alias_table(dense_matrix):
    return build_alias_table(CpuBackend(1), as_csr_arrays(sparse.csr_array(dense_matrix)))


def compute_transition_matrix(dense_matrix):
    return dense_matrix / dense_matrix.sum(axis=1, keepdims=True)


def make_pools(noise_weights):
    return sample_negative_pools(noise_weights, np.random.default_rng(0))


def make_edge_sampler():
    """Make a sampler that uses only slot 0, so that all other slots are negative samples."""
    graph = make_alias_table(ADJACENCY)
    return WalkSampler(graph, graph, graph, walks_per_batch=1, window=1)


def sample_rows(walks, negatives=None, *, seed):
    """Return one epoch's samples, of shape (N_NODES, BATCHES_PER_ROW, SAMPLES_PER_BATCH)."""
    if negatives is None:
        negatives = make_negative_sampler(make_pools(np.ones(N_NODES)))
    batches_per_row = np.full(N_NODES, BATCHES_PER_ROW)
    term = make_term(walks, negatives, batches_per_row, positive_scale=1, negative_scale=1)
    return sample_epoch(term, seed, PADDING_ROW).reshape(N_NODES, -1, SAMPLES_PER_BATCH)


def assert_distribution(samples, probabilities):
    """Assert that `samples` lie in the support of `probabilities` and pass a chi-squared test."""
    counts = np.bincount(samples.ravel(), minlength=len(probabilities))
    is_in_support = probabilities > 1e-12
    assert not counts[~is_in_support].any()
    expected_counts = probabilities[is_in_support] * counts.sum()
    assert stats.chisquare(counts[is_in_support], expected_counts).pvalue > 1e-4


@given(
    st.lists(st.floats(1e-6, 1e6), min_size=2, max_size=30).filter(
        lambda weights: min(weights) < max(weights)
    )
)
def test_alias_table_reproduces_weights(weights):
    table = make_alias_table([weights])
    accepted_mass = table.acceptance_probability
    aliased_mass = np.bincount(table.alias, weights=1 - accepted_mass, minlength=len(weights))
    probabilities = (accepted_mass + aliased_mass) / len(weights)
    assert_allclose(probabilities, np.divide(weights, sum(weights)), atol=1e-6)


@pytest.mark.parametrize(
    "adjacency", [ADJACENCY, (ADJACENCY > 0).astype(float)], ids=["weighted", "unweighted"]
)
def test_context_nodes_follow_powers_of_transition_matrix(adjacency):
    graph = make_alias_table(adjacency)
    samples = sample_rows(WalkSampler(graph, graph, graph, walks_per_batch=2, window=4), seed=1)
    for distance in range(4):
        expected = np.linalg.matrix_power(compute_transition_matrix(adjacency), distance + 1)
        for row in range(N_NODES):
            assert_distribution(samples[row, :, 2 * distance : 2 * distance + 2], expected[row])


@pytest.fixture(scope="module")
def bipartite_samples():
    """Samples of three context nodes per walk, with stride=2 and stop_probability=0.3."""
    rows, columns = make_alias_table(BIADJACENCY), make_alias_table(BIADJACENCY.T)
    walks = WalkSampler(
        rows, columns, rows, walks_per_batch=1, window=3, stride=2, stop_probability=0.3
    )
    return sample_rows(walks, seed=2)


def test_bipartite_walks_follow_two_hop_transitions_with_geometric_length(bipartite_samples):
    two_hops = compute_transition_matrix(BIADJACENCY) @ compute_transition_matrix(BIADJACENCY.T)
    for distance in range(3):
        survival_probability = 0.7**distance
        transitions = np.linalg.matrix_power(two_hops, distance + 1)
        for row in range(N_NODES):
            expected = np.append(survival_probability * transitions[row], 1 - survival_probability)
            assert_distribution(bipartite_samples[row, :, distance], expected)


def test_terminated_walk_does_not_resume(bipartite_samples):
    is_terminated = bipartite_samples[..., 1] == PADDING_ROW
    assert is_terminated.any()
    assert_array_equal(bipartite_samples[is_terminated, 2], PADDING_ROW)


def test_pool_counts_are_within_one_of_expectation():
    expected_counts = NOISE_WEIGHTS / NOISE_WEIGHTS.sum() * POOL_SIZE
    for pool in make_pools(NOISE_WEIGHTS):
        assert np.abs(np.bincount(pool[:POOL_SIZE]) - expected_counts).max() < 1


def test_negative_samples_follow_noise_distribution():
    negatives = make_negative_sampler(make_pools(NOISE_WEIGHTS))
    samples = sample_rows(make_edge_sampler(), negatives, seed=3)[..., 1:]
    frequencies = np.bincount(samples.ravel()) / samples.size
    assert_allclose(frequencies, NOISE_WEIGHTS / NOISE_WEIGHTS.sum(), atol=0.005)


def test_lsh_rejects_exactly_the_nodes_with_a_matching_band():
    # Nodes 0 and 1 match in the first band, and nodes 2 and 3 match in the last band.
    bands = np.array(
        [[1, 2, 3, 4], [1, 5, 6, 7], [8, 9, 10, 11], [12, 13, 14, 11], [2, 1, 4, 3]], np.uint16
    )
    signatures = bands.view(np.uint64).ravel()
    negatives = NegativeSampler(make_pools(np.ones(N_NODES)), signatures, signatures)
    samples = sample_rows(make_edge_sampler(), negatives, seed=4)[..., 1:]
    for row in range(N_NODES):
        expected_nodes = np.flatnonzero((bands != bands[row]).all(axis=1))
        assert_array_equal(np.setdiff1d(samples[row], [PADDING_ROW]), expected_nodes)
