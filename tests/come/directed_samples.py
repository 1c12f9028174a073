"""Directed graphs with known groups."""

import numpy as np
from scipy import sparse

from skembed import datasets


def make_binary_matrix(sources, targets, n_nodes):
    is_edge = sources != targets
    entries = np.ones(is_edge.sum()), (sources[is_edge], targets[is_edge])
    return sparse.csr_array(entries, (n_nodes, n_nodes)).astype(bool).astype(np.float32)


def make_cyclic_flow(labels, out_degree=12, seed=0):
    """Return uniformly random edges, of which none leads from a group to the previous one."""
    n_nodes, n_groups = len(labels), labels.max() + 1
    edges = np.random.default_rng(seed).integers(n_nodes, size=(2, out_degree * n_nodes))
    is_backward = (labels[edges[0]] - labels[edges[1]]) % n_groups == 1
    return make_binary_matrix(*np.where(is_backward, edges[::-1], edges), n_nodes)


def make_directed_communities(n_nodes=600, n_communities=4, seed=0):
    """Return a planted partition, its labels, and a mask of the nodes that have no out-edges.

    The other edges have a random direction, and a fifth of them are reciprocated.
    """
    adjacency, labels = datasets.make_communities(n_nodes, n_communities, random_state=seed)
    rng = np.random.default_rng(seed)
    edges = np.array(sparse.triu(adjacency).nonzero())
    edges = np.where(rng.random(edges.shape[1]) < 0.5, edges[::-1], edges)
    edges = np.hstack([edges, edges[::-1, rng.random(edges.shape[1]) < 0.2]])
    is_sink = np.arange(n_nodes) % 10 == 0
    edges = np.where(is_sink[edges[0]], edges[::-1], edges)
    return make_binary_matrix(*edges[:, ~is_sink[edges[0]]], n_nodes), labels, is_sink
