"""Kernel-level tests of ComE's optimization steps, against losses computed independently."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from scipy.special import log_expit

from skembed._backend import CpuBackend
from skembed._come.mixture import fit_mixture
from skembed._come.objective import INITIAL_NORM, LOGIT_BIAS, CommunityTargets, Objective
from skembed._graph.csr import as_csr_arrays
from tests.community.helpers import COVARIANCE_TYPES, make_random_gaussians


def unpack_table(backend, table):
    return backend.to_host(backend.unpack_rows(table[:-1]))


@pytest.mark.parametrize(("term", "alpha"), [("O1", 0), ("O2", 1e6)])
def test_training_one_term_lowers_its_exact_loss(make_come, term, alpha):
    adjacency = nx.to_scipy_sparse_array(nx.watts_strogatz_graph(900, 6, 0.2, seed=0))
    degrees = adjacency.sum(axis=1)
    transitions = adjacency.toarray() / degrees[:, None]
    noise_distribution = degrees**0.75 / np.sum(degrees**0.75)
    context_distributions = transitions
    if term == "O2":
        context_distributions = (2 * transitions + transitions @ transitions) / 3

    def compute_exact_loss(**parameters):
        estimator = make_come(n_components=32, alpha=alpha, beta=0, window=2, **parameters)
        model = estimator.fit(adjacency)._model  # φ and φ' have no public attribute.
        nodes = unpack_table(CpuBackend(1), model.node_table)
        contexts = nodes if term == "O1" else unpack_table(CpuBackend(1), model.context_table)
        logits = nodes @ contexts.T + LOGIT_BIAS
        positive_terms = context_distributions * log_expit(logits)
        negative_terms = estimator.negative_weight * noise_distribution * log_expit(-logits)
        return -np.sum(positive_terms + negative_terms)

    initial_loss = compute_exact_loss(learning_rate=1e-9)
    assert compute_exact_loss() < 0.95 * initial_loss


def test_em_recovers_means_from_noisy_labels(backend):
    rng = np.random.default_rng(0)
    classes = np.arange(600) % 3
    vectors = (0.03 * rng.normal(size=(600, 32)) + np.eye(32)[classes]).astype(np.float32)
    labels = np.where(rng.random(600) < 0.3, rng.integers(3, size=600), classes)
    order = np.array([2, 0, 1])
    gaussians = fit_mixture(
        backend, *backend.to_device((vectors, labels.astype(np.int32))), order, "diag"
    )
    assert_allclose(gaussians.means, np.eye(3, 32), atol=0.02)


@pytest.mark.parametrize("n_ancestors", [0, 2])
@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_o3_step_matches_finite_differences(backend, covariance_type, n_ancestors):
    """The displacement is the step size times the log density's gradient at the new point."""
    rng = np.random.default_rng(0)
    adjacency = nx.to_scipy_sparse_array(nx.cycle_graph(7), dtype=np.float32)
    labels = np.array([0, 1, 2, 0, 1, 2, -1], np.int32)
    cells = np.array([3, 1, 2, 0, 1, 2, 0], np.int32)
    ancestors = rng.normal(size=(n_ancestors, 4, 32)).astype(np.float32) / 6
    gaussians, matrices = make_random_gaussians(covariance_type, rng)
    objective = Objective(backend, adjacency, as_csr_arrays(adjacency), 32, rng)
    objective.initialize_from_spectrum(np.zeros(7, np.int32))
    objective.prepare_steps(window=1, n_walks=10, negative_weight=1)  # One batch per epoch.
    targets = CommunityTargets(
        backend.to_device(labels),
        gaussians,
        *backend.to_device((cells, ancestors.sum(axis=0))),
        n_ancestors,
        vector_norm=1.0,
    )

    learning_rate, beta = 0.5, 3
    old_vectors = unpack_table(backend, objective.node_table) / INITIAL_NORM
    objective.apply_o3_step(targets, learning_rate, beta)
    new_vectors = unpack_table(backend, objective.node_table) / INITIAL_NORM

    assert_array_equal(new_vectors[6], old_vectors[6])
    step_size = learning_rate * beta * gaussians.variances.mean()
    for node, label in enumerate(labels[:6]):
        center = np.mean([gaussians.means[label], *ancestors[:, cells[node]]], axis=0)
        density = stats.multivariate_normal(center, matrices[label])
        gradient = optimize.approx_fprime(new_vectors[node].astype(float), density.logpdf, 1e-6)
        error = new_vectors[node] - old_vectors[node] - step_size * gradient
        assert np.linalg.norm(error) < 0.03 * np.linalg.norm(step_size * gradient)
