"""ComE's communities, against planted partitions and networkx."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import optimize, sparse
from sklearn.metrics import (
    adjusted_rand_score,
    f1_score,
    normalized_mutual_info_score,
    roc_auc_score,
)

from skembed import ComE, datasets
from skembed.metrics import modularity
from tests.community.helpers import (
    assert_communities_are_connected,
    make_clique,
    sample_block_model,
)


def compute_louvain_modularity(network):
    return nx.community.modularity(network, nx.community.louvain_communities(network, seed=0))


@pytest.mark.parametrize("n_communities", [3, "auto"])
@pytest.mark.parametrize("density", [0.15, 1])
def test_communities_defined_only_by_weights(make_come, density, n_communities):
    classes = np.arange(300) % 3
    upper = np.triu(np.random.default_rng(0).random((300, 300)) < density, 1)
    weights = (upper + upper.T) * np.where(classes[:, None] == classes, 6, 1)
    weighted_labels = make_come(n_communities=n_communities).fit_predict(weights)
    unweighted_labels = make_come(n_communities=3).fit_predict(weights > 0)
    assert normalized_mutual_info_score(classes, weighted_labels) > 0.95
    assert normalized_mutual_info_score(classes, unweighted_labels) < 0.1


@pytest.mark.parametrize("degree_exponent", [None, 2.5])
@pytest.mark.parametrize("n_planted", [2, 3, 7, 20])
def test_auto_recovers_n_communities(make_come, n_planted, degree_exponent):
    adjacency, _ = datasets.make_communities(
        150 * n_planted, n_planted, degree_exponent=degree_exponent, random_state=3
    )
    assert make_come().fit(adjacency).n_communities_ == n_planted


@pytest.mark.parametrize("n_communities", [5, "auto"])
def test_unbalanced_community_sizes(make_come, n_communities):
    sizes = [1000, 300, 100, 60, 40]
    densities = np.diag([0.02, 0.06, 0.15, 0.25, 0.35]) + 0.001
    network = nx.stochastic_block_model(sizes, densities.tolist(), seed=0)
    labels = make_come(n_communities=n_communities).fit_predict(network)
    assert normalized_mutual_info_score(np.repeat(range(5), sizes), labels) > 0.98


def test_karate_club_matches_ground_truth(make_come):
    network = nx.karate_club_graph()
    labels = make_come(n_communities=2).fit_predict(network)
    expected = np.array([network.nodes[node]["club"] == "Officer" for node in network])
    assert np.sum((labels == labels[33]) != expected) <= 2


@pytest.mark.parametrize("n_communities", [2, "auto"])
def test_karate_club_has_confident_members(make_come, n_communities):
    network = nx.karate_club_graph()
    probabilities = make_come(n_communities=n_communities).fit(network).predict_proba(network)
    assert probabilities.max(axis=1).mean() > 0.75


def test_small_components_do_not_consume_fixed_communities(make_come, planted_partition):
    adjacency, classes = planted_partition
    with_pairs = sparse.block_diag([adjacency, *[make_clique(2)] * 30])
    labels = make_come(n_communities=4).fit_predict(with_pairs)
    assert normalized_mutual_info_score(classes, labels[:600]) > 0.9


def test_node_between_two_communities_belongs_to_both(make_come):
    cliques = sparse.block_diag([make_clique(20)] * 3).tolil()
    cliques[0, 20] = cliques[20, 0] = cliques[21, 40] = cliques[40, 21] = 1
    model = make_come(n_communities=3).fit(cliques)
    row = np.zeros((1, 60))
    row[0, 5:15] = row[0, 25:35] = 1
    assert_array_equal(model.predict_membership(row)[0, model.labels_[[5, 25]]], 0.5)
    assert model.predict_proba(row)[0, model.labels_[[5, 25]]].sum() > 0.99
    assert model.predict_proba(cliques).max(axis=1).min() > 0.95
    assert model.predict_overlapping(row).sum() == 2


def test_predict_overlapping_recovers_planted_memberships(make_come):
    adjacency, memberships = datasets.make_overlapping_communities(
        1500, 4, mean_degree=40, inside=0.85, overlap=0.3, random_state=0
    )
    model = make_come(n_communities=4).fit(adjacency)
    overlapping = model.predict_overlapping(adjacency)
    disjoint = model.labels_[:, None] == np.arange(4)
    _, order = optimize.linear_sum_assignment(-(memberships.T @ overlapping.astype(float)))
    overlapping_f1 = f1_score(memberships, overlapping[:, order], average="micro")
    disjoint_f1 = f1_score(memberships, disjoint[:, order], average="micro")
    assert overlapping_f1 > max(0.9, disjoint_f1 + 0.03)
    second_memberships = np.sort(model.predict_membership(adjacency), axis=1)[:, -2]
    assert roc_auc_score(memberships.sum(axis=1) > 1, second_memberships) > 0.95


@pytest.mark.parametrize("n_communities", [400, "auto"])
def test_hundreds_of_communities(make_come, n_communities):
    adjacency, classes = datasets.make_communities(
        12_000, 400, mean_degree=20, inside=0.7, degree_exponent=None, random_state=0
    )
    labels = make_come(n_communities=n_communities).fit_predict(adjacency)
    assert adjusted_rand_score(classes, labels) > 0.98


@pytest.mark.parametrize("clique_size", [5, 9])
@pytest.mark.parametrize("make_network", [nx.ring_of_cliques, nx.caveman_graph])
def test_each_clique_is_a_community(make_come, make_network, clique_size):
    nodes = np.arange(300 * clique_size)
    adjacency = nx.to_scipy_sparse_array(make_network(300, clique_size), nodes.tolist())
    assert adjusted_rand_score(nodes // clique_size, make_come().fit_predict(adjacency)) > 0.99


@pytest.mark.parametrize(
    "network",
    [nx.complete_graph(25), nx.star_graph(40), nx.gnm_random_graph(1500, 9000, seed=0)],
    ids=["complete", "star", "random"],
)
def test_unstructured_graph_is_one_community(make_come, network):
    model = make_come().fit(network)
    assert model.n_communities_ == 1
    assert not model.labels_.any()


@pytest.fixture(scope="module")
def five_blocks():
    return datasets.make_communities(
        1000, 5, mean_degree=15, inside=0.85, degree_exponent=None, random_state=0
    )


def test_large_self_loops_do_not_split_communities(make_come, five_blocks):
    adjacency, classes = five_blocks
    labels = make_come().fit_predict(adjacency + 20 * sparse.eye_array(1000))
    assert adjusted_rand_score(classes, labels) > 0.98


def test_heavy_tailed_weights_do_not_split_communities(make_come, five_blocks):
    adjacency, classes = five_blocks
    upper = sparse.triu(adjacency).tocsr()
    upper.data = np.random.default_rng(0).lognormal(0, 2, upper.nnz)
    assert adjusted_rand_score(classes, make_come().fit_predict(upper + upper.T)) > 0.9


@pytest.mark.parametrize(
    "make_network",
    [
        nx.karate_club_graph,
        nx.les_miserables_graph,
        nx.florentine_families_graph,
        nx.davis_southern_women_graph,
        lambda: nx.grid_2d_graph(20, 20),
        lambda: nx.balanced_tree(3, 5),
        lambda: nx.path_graph(200),
    ],
)
def test_auto_modularity_is_close_to_louvain(make_come, make_network):
    network = nx.convert_node_labels_to_integers(make_network())
    adjacency = nx.to_scipy_sparse_array(network)
    labels = make_come().fit_predict(adjacency)
    assert modularity(adjacency, labels) > 0.7 * compute_louvain_modularity(network)


@pytest.mark.parametrize(
    "network",
    [
        nx.watts_strogatz_graph(1500, 4, 0.3, seed=0),
        nx.watts_strogatz_graph(1500, 4, 0.3, seed=1),
        nx.gnm_random_graph(2000, 1400, seed=1),
    ],
    ids=["small world 0", "small world 1", "random"],
)
def test_communities_are_connected(make_come, network):
    """On these graphs, the label updates disconnect a community, which the fit must repair."""
    labels = make_come(n_components=32).fit_predict(nx.to_scipy_sparse_array(network))
    assert_communities_are_connected(nx.to_scipy_sparse_array(network), labels)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(30, 300), st.floats(0.6, 3))
def test_communities_of_random_graphs_are_connected(seed, n_nodes, edges_per_node):
    network = nx.gnm_random_graph(n_nodes, int(n_nodes * edges_per_node), seed=seed)
    labels = ComE(random_state=0).fit_predict(nx.to_scipy_sparse_array(network))
    assert_communities_are_connected(nx.to_scipy_sparse_array(network), labels)


@pytest.fixture(scope="module")
def disconnected_adjacency(planted_partition):
    """The planted graph of 600 nodes, a separate clique of 30, and a separate pair."""
    return sparse.block_diag([planted_partition[0], make_clique(30), make_clique(2)], "csr")


@pytest.fixture(scope="module")
def disconnected_model(make_come, disconnected_adjacency):
    return make_come().fit(disconnected_adjacency)


def test_large_component_forms_separate_community(disconnected_model):
    assert set(disconnected_model.labels_[600:630]) == {4}
    assert 4 not in disconnected_model.labels_[:600]


def test_small_component_is_unassigned(disconnected_model, disconnected_adjacency):
    assert disconnected_model.labels_[630:].tolist() == [-1, -1]
    assert disconnected_model.predict_proba(disconnected_adjacency[630:]).max() <= 0.5


def test_two_leaves_do_not_form_a_community(make_come):
    adjacency, _ = datasets.make_communities(2400, 6, random_state=6)
    assert make_come().fit(adjacency).n_communities_ == 6


@pytest.mark.parametrize("n_communities", [5, 12, 20])
def test_fixed_n_communities_leaves_none_empty(make_come, n_communities):
    adjacency = nx.to_scipy_sparse_array(nx.planted_partition_graph(4, 40, 0.9, 0.1, seed=0))
    model = make_come(n_communities=n_communities).fit(adjacency)
    assert set(model.labels_) == set(range(n_communities))
    assert_array_equal(model.predict(adjacency), model.labels_)


def test_no_community_absorbs_low_signal_graph(make_come):
    adjacency, _ = datasets.make_communities(3000, 6, mean_degree=60, inside=0.2, random_state=0)
    labels = make_come(n_communities=40).fit_predict(adjacency)
    assert np.bincount(labels + 1).max() < 600


def test_fixed_n_communities_is_not_dominated_by_hubs(make_come):
    # Splitting the dense core explains more edges, but splitting the rest explains more nodes.
    sizes = [1000, 1000, 250, 250]
    densities = np.diag([0.012, 0.012, 0.8, 0.8]) + 0.0005
    densities[2, 3] = densities[3, 2] = 0.06
    network = nx.stochastic_block_model(sizes, densities.tolist(), seed=0)
    labels = make_come(n_communities=3).fit_predict(nx.to_scipy_sparse_array(network))
    assert adjusted_rand_score(np.repeat([0, 1, 2, 2], sizes), labels) > 0.95


@pytest.mark.parametrize("n_communities", [4, "auto"])
@pytest.mark.parametrize(("n_cliques", "clique_size"), [(100, 3), (300, 2)])
def test_small_components_do_not_change_main_component(
    make_come, n_communities, n_cliques, clique_size
):
    adjacency, classes = datasets.make_communities(1000, 4, inside=0.6, random_state=0)
    with_cliques = sparse.block_diag([adjacency, *[make_clique(clique_size)] * n_cliques], "csr")
    model = make_come(n_components=32, n_communities=n_communities)
    expected = adjusted_rand_score(classes, model.fit_predict(adjacency))
    assert expected > 0.7
    assert adjusted_rand_score(classes, model.fit_predict(with_cliques)[:1000]) > expected - 0.05


@pytest.mark.parametrize("n_communities", [11, "auto"])  # The star may be a community.
def test_leaves_on_one_node_do_not_merge_communities(make_come, n_communities):
    adjacency, classes = datasets.make_communities(1000, 10, random_state=0)
    leaves = sparse.csr_array(
        (np.ones(10_000), np.zeros(10_000, int), range(10_001)), (10_000, 1000)
    )
    with_leaves = sparse.block_array([[adjacency, leaves.T], [leaves, None]], format="csr")
    labels = make_come(n_components=32, n_communities=n_communities).fit_predict(with_leaves)
    assert adjusted_rand_score(classes, labels[:1000]) > 0.98
    assert set(labels[1000:]) == {labels[0]}


def test_parallel_fit_is_bitwise_independent_of_n_jobs(make_come, parallel_partition):
    adjacency, classes = parallel_partition
    expected, actual = (
        make_come(n_components=32, max_iter=2, n_jobs=n_jobs).fit(adjacency) for n_jobs in (1, 5)
    )
    assert adjusted_rand_score(classes, expected.labels_) > 0.9
    assert_array_equal(actual.embedding_, expected.embedding_)
    assert_array_equal(actual.hierarchy_, expected.hierarchy_)
    assert_array_equal(actual.predict_proba(adjacency), expected.predict_proba(adjacency))


def test_each_component_has_its_own_resolution(make_come):
    """Under one null model, the triangles' volume would merge the blocks of the small graph."""
    classes = np.arange(120) % 4
    adjacency = sample_block_model(classes, 0.03 + 0.3 * np.eye(4))
    with_triangles = sparse.block_diag([adjacency, *[make_clique(3)] * 2000], "csr")
    labels = make_come(n_components=32).fit_predict(with_triangles)
    assert adjusted_rand_score(classes, labels[:120]) > 0.95
