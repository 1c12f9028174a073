"""Kernel-level tests of the Leiden algorithm, against igraph and networkx."""

import random

import igraph
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from skembed import datasets
from skembed._backend import open_backend
from skembed._community.leiden import make_modularity_graph, move_nodes, run_leiden
from tests.community.helpers import assert_communities_are_connected, make_device_graph

NETWORKS = {
    "karate": nx.karate_club_graph,
    "les miserables": nx.les_miserables_graph,
    "grid": lambda: nx.grid_2d_graph(40, 40),
    "tree": lambda: nx.random_labeled_tree(2000, seed=0),
    "small world": lambda: nx.watts_strogatz_graph(2000, 6, 0.1, seed=0),
    "geometric": lambda: nx.random_geometric_graph(1500, 0.04, seed=0),
    "preferential attachment": lambda: nx.barabasi_albert_graph(4000, 2, seed=0),
}


def make_graph(backend, adjacency):
    """Return the `ModularityGraph` of a directed or undirected `adjacency`."""
    adjacency = adjacency.astype(np.float64)
    degrees = np.column_stack([adjacency.sum(axis=1), adjacency.sum(axis=0)])
    edges = make_device_graph(backend, sparse.csr_array((adjacency + adjacency.T) / 2))
    volumes = backend.to_device(degrees / np.sqrt(adjacency.sum()))
    return make_modularity_graph(backend, edges, volumes)


def run_two_iterations(backend, adjacency, resolution=1.0, seed=0):
    graph, rng = make_graph(backend, adjacency), np.random.default_rng(seed)
    labels = run_leiden(backend, graph, resolution, rng)
    return backend.to_host(run_leiden(backend, graph, resolution, rng, labels))


def assert_matches_igraph(backend, adjacency, resolution, n_seeds):
    """Compare the mean modularity of two iterations with igraph's, and check connectivity."""
    upper = sparse.triu(adjacency, format="coo")
    network = igraph.Graph(adjacency.shape[0], np.column_stack(upper.coords))
    options = {"weights": upper.data.tolist(), "resolution": resolution}
    actual = expected = 0
    for seed in range(n_seeds):
        labels = run_two_iterations(backend, adjacency, resolution, seed)
        assert_communities_are_connected(adjacency, labels)
        actual += network.modularity(labels.tolist(), **options)
        random.seed(seed)  # igraph draws from the `random` module.
        clustering = network.community_leiden("modularity", n_iterations=2, **options)
        expected += network.modularity(clustering.membership, **options)
    assert actual > 0.99 * expected


@pytest.mark.parametrize("resolution", [0.5, 1.0, 3.0])
@pytest.mark.parametrize("name", NETWORKS)
def test_sequential_modularity_matches_igraph(backend, name, resolution):
    adjacency = nx.to_scipy_sparse_array(NETWORKS[name]())
    assert_matches_igraph(backend, adjacency, resolution, n_seeds=4)


@pytest.fixture(scope="module", params=["planted", "weighted small world"])
def parallel_adjacency(request, parallel_partition):
    if request.param == "planted":
        return parallel_partition[0]
    random.seed(0)
    edges = np.array(igraph.Graph.Watts_Strogatz(1, 34_000, 4, 0.05).get_edgelist())
    weights = np.random.default_rng(0).lognormal(size=len(edges))
    directed = sparse.csr_array((weights, tuple(edges.T)), (34_000, 34_000))
    return sparse.csr_array(directed + directed.T)


def test_parallel_modularity_matches_igraph(backend, parallel_adjacency):
    assert not make_graph(backend, parallel_adjacency).is_small
    assert_matches_igraph(backend, parallel_adjacency, 1.0, n_seeds=1)


def test_parallel_labels_are_bitwise_independent_of_n_jobs_and_device(device, parallel_adjacency):
    with open_backend("cpu", n_jobs=1) as backend:
        expected = run_two_iterations(backend, parallel_adjacency)
    with open_backend(device, n_jobs=5) as backend:
        assert_array_equal(run_two_iterations(backend, parallel_adjacency), expected)


@pytest.mark.parametrize("n_nodes", [200, 12_000], ids=["sequential", "parallel"])
def test_disconnected_initial_community_is_split(backend, n_nodes):
    """No single move separates two copies of a graph that have the same labels."""
    adjacency, classes = datasets.make_communities(
        n_nodes // 2, 2, mean_degree=24, inside=0.95, degree_exponent=None, random_state=0
    )
    copies = sparse.block_diag([adjacency, adjacency], "csr")
    graph, rng = make_graph(backend, copies), np.random.default_rng(0)
    assert graph.is_small == (n_nodes == 200)
    initial_labels = backend.to_device(np.tile(classes, 2).astype(np.int32))
    assert move_nodes(backend, graph, 1.0, rng, initial_labels)[1] == 2
    labels = backend.to_host(run_leiden(backend, graph, 1.0, rng, initial_labels))
    assert_communities_are_connected(copies, labels)


def test_no_single_move_increases_directed_modularity(backend):
    rng = np.random.default_rng(0)
    out_scales, in_scales = rng.lognormal(size=(2, 80))
    weights = (rng.random((80, 80)) < 0.1) * np.outer(out_scales, in_scales) * (1 - np.eye(80))
    graph, labels = make_graph(backend, sparse.csr_array(weights)), None
    for _ in range(5):
        labels, n_labels = move_nodes(backend, graph, 1.0, rng, labels)
    labels = backend.to_host(labels)

    # Leicht and Newman's modularity matrix.
    matrix = weights - np.outer(weights.sum(axis=1), weights.sum(axis=0)) / weights.sum()
    gains = ((matrix + matrix.T) * (1 - np.eye(80))) @ np.eye(n_labels)[labels]
    is_adjacent = (weights + weights.T) @ np.eye(n_labels)[labels] > 0
    assert ((gains * is_adjacent).max(axis=1) <= gains[np.arange(80), labels] + 1e-4).all()


def test_directed_modularity_finds_groups_that_only_direction_reveals(backend):
    """Leicht and Newman's example: a random graph whose edges between two groups all go one way."""
    rng, classes = np.random.default_rng(0), np.arange(120) // 60
    upper = np.triu(rng.random((120, 120)) < 0.7, 1)
    is_reversed = (classes[:, None] == classes) & (rng.random((120, 120)) < 0.5)
    adjacency = sparse.csr_array((upper & ~is_reversed) | (upper & is_reversed).T)
    assert adjusted_rand_score(classes, run_two_iterations(backend, adjacency)) > 0.9
    assert adjusted_rand_score(classes, run_two_iterations(backend, adjacency + adjacency.T)) < 0.1
