"""Graphs, mixtures and assertions that the tests of community detection share."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skembed._come.mixture import Gaussians
from skembed._graph.csr import CsrArrays

COVARIANCE_TYPES = ["full", "tied", "diag", "spherical"]


def make_clique(n_nodes):
    return sparse.csr_array(np.ones((n_nodes, n_nodes)) - np.eye(n_nodes))


def sample_block_model(classes, densities, seed=0):
    """Return a symmetric adjacency matrix with `densities[classes[i], classes[j]]` per pair."""
    probabilities = np.asarray(densities)[classes][:, classes]
    upper = np.triu(np.random.default_rng(seed).random(probabilities.shape) < probabilities, 1)
    return sparse.csr_array(upper + upper.T, dtype=np.float32)


def make_device_graph(backend, matrix, is_weighted=True):
    """Transfer a CSR `matrix` to the device, without rescaling its weights."""
    data = matrix.data if is_weighted else np.empty(0)
    indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    return backend.to_device(CsrArrays(indptr, indices, data.astype(np.float32)))


def find_connected_parts(adjacency, labels):
    """Return each node's connected component in the subgraph of the edges within communities."""
    rows, columns = adjacency.nonzero()
    is_internal = labels[rows] == labels[columns]
    entries = np.ones(is_internal.sum()), (rows[is_internal], columns[is_internal])
    return connected_components(sparse.csr_array(entries, adjacency.shape), directed=False)[1]


def assert_communities_are_connected(adjacency, labels):
    is_assigned = labels >= 0
    assert is_assigned.any()
    n_parts = len(np.unique(find_connected_parts(adjacency, labels)[is_assigned]))
    assert n_parts == len(np.unique(labels[is_assigned]))


def make_random_gaussians(covariance_type, rng):
    """Return three Gaussians in 32 dimensions, and their (3, 32, 32) covariance matrices."""
    factors = rng.normal(size=(3, 32, 64))
    full = factors @ factors.transpose(0, 2, 1) / 640 * [[[1]], [[2]], [[3]]]
    diagonals = np.einsum("kii->ki", full)
    covariances = {
        "full": full,
        "tied": full[:1],
        "diag": diagonals,
        "spherical": diagonals[:, :1],
    }[covariance_type]
    matrices = covariances if covariances.ndim == 3 else covariances[:, None] * np.eye(32)
    gaussians = Gaussians(rng.normal(size=(3, 32)) / 6, covariances)
    return gaussians, np.broadcast_to(matrices, full.shape)
