"""Kernel-level tests of the E-step, against densities and votes computed independently."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from skembed._attributes.discriminant import AttributeDiscriminant
from skembed._community.assignment import (
    Communities,
    RowFeatures,
    assign_rows,
    collect_evidence,
    compute_probabilities,
)
from tests.community.helpers import COVARIANCE_TYPES, make_device_graph, make_random_gaussians

WEIGHTS = np.array([0.5, 0.3, 0.2])
EDGE_LOG_ODDS = np.array([0.4, 0.5, 0.7])
REFERENCE_LABELS = np.arange(24, dtype=np.int32) % 4 - 1
IS_MEMBER = REFERENCE_LABELS[:, None] == np.arange(3)


def make_communities(candidate_threshold, **fields):
    log_priors = np.log(WEIGHTS)
    return Communities(
        REFERENCE_LABELS, WEIGHTS, log_priors, EDGE_LOG_ODDS, candidate_threshold, **fields
    )


def make_rows(is_weighted=True):
    """Return 40 dense rows of edges to the reference nodes. Each has an edge to a community."""
    rng = np.random.default_rng(0)
    is_edge = rng.random((40, 24)) < 0.25
    is_edge[:, 1] = True
    return is_edge * (rng.integers(1, 5, is_edge.shape) if is_weighted else 1) / 1.0


def compute_votes(rows):
    """Return each row's vote for each community, and Kish's effective number of its edges."""
    degrees = rows.sum(axis=1) ** 2 / np.square(rows).sum(axis=1)
    fractions = rows @ IS_MEMBER / rows.sum(axis=1, keepdims=True)
    return degrees[:, None] * fractions * EDGE_LOG_ODDS, degrees[:, None]


def run_e_step(backend, communities, rows, features):
    """Return the labels, and the dense probabilities of the candidates, on the host."""
    device_rows = make_device_graph(backend, sparse.csr_array(rows), is_weighted=rows.max() > 1)
    labels, evidence = collect_evidence(backend, communities, device_rows, features)
    labels = backend.to_host(labels)
    assigned_labels = assign_rows(backend, communities, device_rows, features)
    assert_array_equal(backend.to_host(assigned_labels), labels)
    return labels, compute_probabilities(communities, labels, evidence)[0].toarray()


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_posterior_matches_scipy_densities(backend, covariance_type, is_weighted):
    rng = np.random.default_rng(0)
    gaussians, matrices = make_random_gaussians(covariance_type, rng)
    communities = make_communities(
        0.0,
        vote_weight=0.5,
        gaussian_weight=0.03,
        means=gaussians.means.astype(np.float32),
        whiteners=gaussians.map_variances(lambda variances: variances**-0.5),
        log_normalizers=-np.log(gaussians.variances).sum(axis=1) / 2,
    )
    rows, vectors = make_rows(is_weighted), rng.normal(size=(40, 32)).astype(np.float32) / 2

    labels, probabilities = run_e_step(backend, communities, rows, RowFeatures(vectors))

    log_densities = np.column_stack(
        [
            stats.multivariate_normal(mean, matrix).logpdf(vectors)
            for mean, matrix in zip(gaussians.means, matrices, strict=True)
        ]
    )
    votes, degrees = compute_votes(rows)
    scores = np.log(WEIGHTS) + 0.5 * votes + 0.03 * degrees * log_densities
    assert_allclose(probabilities, special.softmax(scores, axis=1), atol=1e-4)
    assert_array_equal(labels, scores.argmax(axis=1))


@pytest.mark.parametrize("covariance_type", ["diag", "full"])
def test_packed_vectors_give_same_posterior(backend, covariance_type):
    rng = np.random.default_rng(0)
    gaussians, _ = make_random_gaussians(covariance_type, rng)
    communities = make_communities(
        0.1,
        gaussian_weight=0.03,
        means=gaussians.means.astype(np.float32),
        whiteners=gaussians.map_variances(lambda variances: variances**-0.5),
        log_normalizers=np.zeros(3),
    )
    vectors = rng.integers(-16, 16, (40, 32)).astype(np.float32) / 16  # Exact in bfloat16.
    packed = backend.allocate_table(40, 32)[:-1]
    backend.pack_rows(backend.to_device(vectors), packed)
    _, expected = run_e_step(backend, communities, make_rows(), RowFeatures(vectors))
    _, actual = run_e_step(backend, communities, make_rows(), RowFeatures(packed_vectors=packed))
    assert_allclose(actual, expected, atol=1e-5)


def test_attribute_term_does_not_scale_with_degree(backend):
    rng = np.random.default_rng(0)
    slopes = rng.normal(size=(3, 32)).astype(np.float32) / 4
    intercepts = np.array([0.5, -1, 0], np.float32)
    attributes = rng.normal(size=(40, 32)).astype(np.float32)
    attributes[0] = 0  # Unknown.
    communities = make_communities(0.0, vote_weight=0.0, slopes=slopes, intercepts=intercepts)
    features = RowFeatures(np.ones_like(attributes), attributes)

    _, probabilities = run_e_step(backend, communities, make_rows(), features)

    expected = special.softmax(np.log(WEIGHTS) + attributes @ slopes.T + intercepts, axis=1)
    assert_allclose(probabilities[1:], expected[1:], atol=1e-5)
    assert_allclose(probabilities[0], WEIGHTS)


def test_temperature_and_dispersion_scale_scores(backend):
    communities = make_communities(0.0, inverse_temperature=0.6, dispersion=0.2)
    rows, features = make_rows(), RowFeatures(np.ones((40, 32), np.float32))
    _, probabilities = run_e_step(backend, communities, rows, features)
    votes, degrees = compute_votes(rows)
    scores = 0.6 * (np.log(WEIGHTS) + votes) / (1 + 0.2 * degrees)
    assert_allclose(probabilities, special.softmax(scores, axis=1), atol=1e-6)


def test_candidates_have_fraction_of_highest_vote(backend):
    rows = make_rows()
    labels, probabilities = run_e_step(backend, make_communities(0.45), rows, RowFeatures())
    votes, _ = compute_votes(rows)
    is_candidate = votes >= 0.45 * votes.max(axis=1, keepdims=True)
    assert_array_equal(probabilities > 0, is_candidate)
    scores = np.where(is_candidate, np.log(WEIGHTS) + votes, -np.inf)
    assert_array_equal(labels, scores.argmax(axis=1))


def test_only_children_of_parent_are_candidates(backend):
    parents, parent_labels = np.array([0, 1, 1], np.int32), np.arange(40, dtype=np.int32) % 2
    rows, features = make_rows(), RowFeatures(parent_labels=parent_labels, parents=parents)
    _, probabilities = run_e_step(backend, make_communities(1e-3), rows, features)
    is_candidate = (parent_labels[:, None] == parents) & (rows @ IS_MEMBER > 0)
    assert_array_equal(probabilities > 0, is_candidate)


def test_row_without_assigned_neighbor_is_unassigned(backend):
    rows = np.array([np.zeros(24), REFERENCE_LABELS == -1, REFERENCE_LABELS == 2])
    labels, _ = run_e_step(backend, make_communities(0.25), rows, RowFeatures())
    assert labels.tolist() == [-1, -1, 2]


def test_attribute_discriminant_matches_scikit_learn(backend):
    rng, classes = np.random.default_rng(0), np.arange(9000, dtype=np.int32) % 3
    vectors = rng.normal(1, 1, (9000, 6)) + 0.5 * np.tile(np.eye(3), 2)[classes]
    vectors = (vectors * [1, 1, 1, 2, 2, 2]).astype(np.float32)
    discriminant = AttributeDiscriminant(backend, backend.to_device(vectors))
    slopes, intercepts, _ = discriminant.fit(backend.to_device(classes), 3)

    scores = vectors @ slopes.T + intercepts
    reference_scores = LinearDiscriminantAnalysis().fit(vectors, classes).decision_function(vectors)
    actual, expected = (each[:, 1:] - each[:, :1] for each in (scores, reference_scores))
    # The tolerance allows for the ridge.
    assert np.linalg.norm(actual - expected) < 0.2 * np.linalg.norm(expected)
