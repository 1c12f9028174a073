"""Tests of the SGD kernel against finite differences of an independently written loss."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special

from skembed._backend import CpuBackend
from skembed._embedding.alias import build_alias_table
from skembed._embedding.sampling import WalkSampler, sample_negative_pools
from skembed._embedding.terms import (
    make_negative_sampler,
    make_term,
    run_sgd_epoch,
    run_training_epoch,
)
from skembed._graph.csr import as_csr_arrays
from tests.embedding.helpers import sample_epoch

N_NODES = 12
SEED = 2**63 + 5  # Outside the range of int64.
LEARNING_RATE = 3.0  # Large, so that the update dominates the rounding error of bfloat16.

# The term's parameters. `negative_scale` is a scalar in some, and has one value per row in others.
EDGE_TERM = {"walks_per_batch": 10, "window": 1, "negative_scale": 7.5}
WALK_TERM = {"walks_per_batch": 3, "window": 3, "negative_scale": 7.5}
ROW_SCALED_TERM = WALK_TERM | {"negative_scale": np.linspace(2, 12, N_NODES)}
POSITIVE_SCALE = 5.0
PENALTY = 0.2
LOGIT_BIAS = -3.0


def make_test_term(walks_per_batch, window, negative_scale, gradient_limit=0.0):
    """Make a term with one batch per row, on a random weighted graph."""
    rng = np.random.default_rng(0)
    shape = (N_NODES, N_NODES)
    weights = np.triu(rng.exponential(size=shape) * (rng.random(shape) < 0.6), k=1)
    graph = build_alias_table(CpuBackend(1), as_csr_arrays(sparse.csr_array(weights + weights.T)))
    return make_term(
        WalkSampler(graph, graph, graph, walks_per_batch, window),
        make_negative_sampler(sample_negative_pools(np.ones(N_NODES), rng)),
        np.ones(N_NODES, dtype=np.int64),
        positive_scale=POSITIVE_SCALE,
        negative_scale=negative_scale,
        penalty=PENALTY,
        logit_bias=LOGIT_BIAS,
        gradient_limit=gradient_limit,
    )


def make_random_table(backend, n_dimensions, seed):
    """Make a table whose dot products have unit variance."""
    vectors = np.random.default_rng(seed).normal(size=(N_NODES, n_dimensions)) / n_dimensions**0.25
    table = backend.allocate_table(N_NODES, n_dimensions)
    backend.pack_rows(backend.to_device(vectors), table[:-1])
    return table


def read_table(backend, table):
    """Return the vectors of `table` as float64, including the padding."""
    return backend.to_host(backend.unpack_rows(table)).astype(np.float64)


def compute_batch_loss(logits, walks_per_batch, window, negative_scale):
    """Compute the loss that `make_term` documents, without the penalty, from a batch's logits."""
    n_positives = walks_per_batch * window
    context_weights = window - np.arange(n_positives) // walks_per_batch
    positive_loss = -np.average(special.log_expit(logits[:n_positives]), weights=context_weights)
    negative_loss = -special.log_expit(-logits[n_positives:]).mean()
    return POSITIVE_SCALE * positive_loss + negative_scale * negative_loss


def compute_expected_epoch(vectors, frozen_vectors, parameters, gradient_limit=np.inf):
    """Return the vectors after one epoch, and its loss. Gradients are finite differences."""
    batches = sample_epoch(make_test_term(**parameters), SEED, padding_row=N_NODES)
    negative_scales = np.broadcast_to(parameters["negative_scale"], N_NODES)
    updated_vectors = np.zeros_like(vectors)
    total_loss = 0.0
    for row, sample_indices in enumerate(batches):
        samples = frozen_vectors[sample_indices]
        logits = samples @ vectors[row] + LOGIT_BIAS
        arguments = parameters["walks_per_batch"], parameters["window"], negative_scales[row]
        total_loss += compute_batch_loss(logits, *arguments)
        logit_gradient = optimize.approx_fprime(logits, compute_batch_loss, 1e-6, *arguments)
        logit_gradient *= min(1, gradient_limit / np.abs(logit_gradient).sum())
        gradient = logit_gradient @ samples
        # The L2 penalty takes a proximal step.
        updated_vectors[row] = vectors[row] - LEARNING_RATE * gradient
        updated_vectors[row] /= 1 + LEARNING_RATE * PENALTY
    return updated_vectors, total_loss


def assert_rows_close(actual, expected):
    """Assert a relative L2 error of at most 1% per row. Zero rows must match exactly."""
    errors = np.linalg.norm(actual - expected, axis=1)
    assert (errors <= 0.01 * np.linalg.norm(expected, axis=1)).all(), errors


@pytest.mark.parametrize("n_dimensions", [5, 128, 150])
@pytest.mark.parametrize(
    "parameters", [EDGE_TERM, WALK_TERM, ROW_SCALED_TERM], ids=["edges", "walks", "row_scaled"]
)
def test_epoch_matches_numerical_gradient(backend, parameters, n_dimensions):
    table = make_random_table(backend, n_dimensions, seed=1)
    frozen = make_random_table(backend, n_dimensions, seed=2)
    expected_vectors, expected_loss = compute_expected_epoch(
        read_table(backend, table), read_table(backend, frozen), parameters
    )

    term = backend.to_device(make_test_term(**parameters))
    loss = run_sgd_epoch(backend, table, frozen, term, SEED, LEARNING_RATE)

    assert_rows_close(read_table(backend, table), expected_vectors)
    assert loss == pytest.approx(expected_loss, rel=0.01)


def test_gradient_limit_clips_update(backend):
    table = make_random_table(backend, 32, seed=1)
    frozen = make_random_table(backend, 32, seed=2)
    expected_vectors, _ = compute_expected_epoch(
        read_table(backend, table), read_table(backend, frozen), WALK_TERM, gradient_limit=0.5
    )

    term = backend.to_device(make_test_term(**WALK_TERM, gradient_limit=0.5))
    run_sgd_epoch(backend, table, frozen, term, SEED, LEARNING_RATE)

    assert_rows_close(read_table(backend, table), expected_vectors)


def test_relative_loss_of_zero_vectors_is_one(backend):
    table, frozen = backend.allocate_table(N_NODES, 32), backend.allocate_table(N_NODES, 32)
    term = backend.to_device(make_test_term(**ROW_SCALED_TERM))
    loss = run_training_epoch(backend, table, frozen, term, 0.1, np.random.default_rng(0))
    assert_allclose(loss, 1, rtol=1e-3)


@pytest.mark.parametrize("value", [100.0, np.nan])
def test_diverged_epoch_raises_error(backend, value):
    table = backend.allocate_table(N_NODES, 32)
    backend.pack_rows(backend.to_device(np.full((N_NODES, 32), value, np.float32)), table[:-1])
    term = backend.to_device(make_test_term(**WALK_TERM))
    with pytest.raises(ValueError, match=r"Training diverged.*Lower learning_rate"):
        run_training_epoch(
            backend, table, backend.copy_table(table), term, 0.1, np.random.default_rng(0)
        )
