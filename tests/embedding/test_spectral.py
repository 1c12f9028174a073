"""Tests of the spectral initialization against a dense eigensolver."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn.metrics.pairwise import cosine_similarity

from skembed._embedding.spectral import TransitionOperator, compute_spectral_embedding
from skembed._graph.csr import as_csr_arrays, compute_weighted_degrees


def test_spectral_embedding_matches_leading_eigenpairs(backend, planted_partition):
    adjacency, _ = planted_partition
    n_communities = 4
    regularization = 0.05
    degrees = np.diff(adjacency.indptr)
    regularized_degrees = np.diag(degrees + regularization * degrees.mean())
    expected_values, expected_vectors = linalg.eigh(adjacency.toarray(), regularized_degrees)

    operator = TransitionOperator(
        backend,
        backend.to_device(as_csr_arrays(adjacency)),
        degrees,
        compute_weighted_degrees(adjacency),
        regularization * degrees.mean(),
    )
    table, eigenvalues = compute_spectral_embedding(
        operator, 32, np.random.default_rng(0), eigenvalue_cutoff=0.1
    )
    vectors = backend.to_host(backend.unpack_rows(table[:-1]))

    assert_allclose(eigenvalues[:n_communities], expected_values[::-1][:n_communities], atol=0.02)
    # Cosine similarities are invariant to the rescaling of rows and to a rotation of the subspace.
    assert_allclose(
        cosine_similarity(vectors[:, :n_communities]),
        cosine_similarity(expected_vectors[:, -n_communities:]),
        atol=0.05,
    )
