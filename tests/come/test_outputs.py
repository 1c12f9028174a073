"""The outputs of a fitted ComE, against numpy, scipy and networkx."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from sklearn.metrics import normalized_mutual_info_score
from sklearn.preprocessing import normalize

from skembed import Graph


@pytest.fixture(scope="module", params=["full", "tied", "diag", "spherical"])
def mixture_model(request, make_come, planted_partition):
    """A fitted model of each covariance type."""
    model = make_come(n_components=16, n_communities=4, covariance_type=request.param)
    return model.fit(planted_partition[0])


@pytest.fixture(scope="module")
def graph(planted_partition):
    return Graph(planted_partition[0], [f"n{index}" for index in range(600)])


@pytest.fixture(scope="module")
def model(make_come, graph):
    return make_come().fit(graph)


def test_covariance_type_recovers_planted_communities(mixture_model, planted_partition):
    assert normalized_mutual_info_score(planted_partition[1], mixture_model.labels_) > 0.9


def test_predictions_reproduce_labels(mixture_model, planted_partition):
    adjacency, _ = planted_partition
    assert_array_equal(mixture_model.predict(adjacency), mixture_model.labels_)
    assert_array_equal(mixture_model.predict_proba(adjacency).argmax(axis=1), mixture_model.labels_)


def test_gaussian_parameters_are_moments_of_embedding(mixture_model):
    model = mixture_model
    members = [model.embedding_[model.labels_ == label] for label in range(4)]
    weights = np.array([len(vectors) / 600 for vectors in members])
    matrices = np.array([np.cov(vectors.T, bias=True) for vectors in members])
    expected_covariances = {
        "full": matrices,
        "tied": np.tensordot(weights, matrices, 1),
        "diag": np.einsum("kii->ki", matrices),
        "spherical": np.einsum("kii->k", matrices) / 16,
    }
    assert_allclose(model.weights_, weights)
    assert_allclose(model.means_, [vectors.mean(axis=0) for vectors in members], atol=1e-5)
    assert_allclose(model.covariances_, expected_covariances[model.covariance_type], atol=1e-4)


def test_community_distances_match_wasserstein_formula(mixture_model):
    first, second = mixture_model.describe_communities()[:2]
    square_root = linalg.sqrtm(first.covariance)
    cross_term = linalg.sqrtm(square_root @ second.covariance @ square_root)
    squared_bures = np.trace(first.covariance + second.covariance - 2 * cross_term).real
    expected = np.sqrt(np.sum((first.mean - second.mean) ** 2) + squared_bures)
    distances = mixture_model.community_distances()
    assert distances[0, 1] == distances[1, 0] == pytest.approx(expected, rel=1e-4)
    assert not distances.diagonal().any()


def test_communities_frame_matches_predictions(model, graph):
    frame = model.communities(graph)
    assert_array_equal(frame["community"], model.labels_)
    assert_array_equal(model.communities()["community"], model.labels_)
    assert_array_equal(frame["probability"], model.predict_proba(graph).max(axis=1))


def test_typical_nodes_are_closest_to_community_mean(model):
    labels = model.communities()["community"]
    communities = model.describe_communities(n_typical=3)
    assert len(communities) == 4
    for community in communities:
        members = labels.index[labels == community.label]
        squared_distances = ((model.vectors().loc[members] - community.mean) ** 2).sum(axis=1)
        assert community.size == len(members)
        assert set(community.typical_nodes) == set(squared_distances.nsmallest(3).index)


def test_score_is_zero_for_one_community(make_come, planted_partition):
    train, test = planted_partition[0][:480, :480], planted_partition[0][480:, :480]
    assert make_come(n_communities=1).fit(train).score(test) == pytest.approx(0, abs=1e-6)


def test_score_is_positive_for_planted_communities(make_come, planted_partition):
    train, test = planted_partition[0][:480, :480], planted_partition[0][480:, :480]
    assert make_come(n_communities=4).fit(train).score(test) > 0.2


def test_community_summary_matches_networkx(make_come):
    network = nx.les_miserables_graph()
    model = make_come().fit(network)
    labels = model.communities()["community"]
    summary = model.community_summary(n_members=2)
    assert len(summary) == model.n_communities_ > 2
    for label, row in summary.iterrows():
        members = labels.index[labels == label]
        degrees = dict(network.degree(members, weight="weight"))
        conductance = nx.conductance(network, set(members), weight="weight")
        assert row["size"] == len(members)
        assert row["conductance"] == pytest.approx(conductance, abs=1e-5)
        assert [degrees[node] for node in row["members"]] == sorted(degrees.values())[::-1][:2]


def test_probabilities_sum_to_one(model, graph):
    assert_allclose(model.predict_proba(graph).sum(axis=1), 1)


def test_sparse_probabilities_are_largest_dense_entries(model, graph):
    dense = model.predict_proba(graph)
    candidates = model.predict_proba(graph, sparse_output=True)
    assert_array_equal(candidates.data, dense[candidates.tocoo().coords])
    assert candidates.nnz < dense.size / 2
    assert candidates.sum(axis=1).mean() > 0.95


def test_similar_nodes_share_community(model, planted_partition):
    _, classes = planted_partition
    table = model.similar_nodes([f"n{index}" for index in range(50)], n=5)
    queries = table["id"].str[1:].astype(int)
    neighbors = table["similar"].str[1:].astype(int)
    assert len(table) == 250
    assert (queries != neighbors).all()
    assert np.mean(classes[queries] == classes[neighbors]) > 0.95


def test_similar_nodes_filters_equal_filtered_full_ranking(model, graph):
    allow, block = [*graph.row_ids[::2], "unknown"], [*graph.row_ids[::3], "unknown"]
    ranking = model.similar_nodes("n5", n=600)["similar"]
    neighbors = graph.row_ids[graph.matrix[[5]].indices]
    for filters, is_kept in [
        ({"allow": allow}, ranking.isin(allow)),
        ({"block": block}, ~ranking.isin(block)),
        ({"allow": allow, "block": block}, ranking.isin(allow) & ~ranking.isin(block)),
        ({"exclude_neighbors": True}, ~ranking.isin(neighbors)),
    ]:
        actual = model.similar_nodes("n5", n=600, **filters)
        assert actual["similar"].tolist() == ranking[is_kept].tolist(), list(filters)
        assert actual["rank"].tolist() == list(range(1, is_kept.sum() + 1))


def test_similar_nodes_of_hub_are_not_its_leaves(make_come):
    network = nx.planted_partition_graph(3, 60, 0.3, 0.02, seed=0)
    network.add_edges_from((0, leaf) for leaf in range(180, 220))
    model = make_come().fit(nx.to_scipy_sparse_array(network))
    assert model.similar_nodes(0, n=5)["similar"].max() < 60


def test_membership_is_fraction_of_edge_weight_per_community(model):
    rng = np.random.default_rng(0)
    rows = rng.integers(1, 9, (20, 600)) * (rng.random((20, 600)) < 0.02)
    rows[0] = 0
    expected = normalize(rows @ np.eye(4)[model.labels_], "l1")
    assert_allclose(model.predict_membership(rows), expected)
    assert_allclose(model.predict_membership(rows, sparse_output=True).toarray(), expected)


@pytest.mark.parametrize("threshold", [0.1, 0.9])
def test_overlapping_is_label_or_membership_above_threshold(model, graph, threshold):
    expected = (model.predict_membership(graph) >= threshold) | np.eye(4, dtype=bool)[model.labels_]
    assert_array_equal(model.predict_overlapping(graph, threshold), expected)
    sparse_indicator = model.predict_overlapping(graph, threshold, sparse_output=True)
    assert_array_equal(sparse_indicator.toarray(), expected)


@pytest.fixture
def path_query():
    """A path from the fitted node "n7" through two out-of-sample nodes."""
    return Graph.from_edges([("one hop", "n7"), ("two hops", "one hop")])


def test_new_node_takes_community_of_fitted_neighbor(model, path_query):
    assert model.communities(path_query)["community"]["one hop"] == model.labels_[7]


def test_fitted_node_in_query_keeps_its_results(model, path_query):
    assert model.communities(path_query)["community"]["n7"] == model.labels_[7]
    assert_array_equal(model.vectors(path_query).loc["n7"], model.embedding_[7])


def test_node_without_fitted_neighbors_is_unassigned(model, path_query):
    assert model.communities(path_query)["community"]["two hops"] == -1
    assert not model.vectors(path_query).loc["two hops"].any()


def test_hops_reaches_fitted_nodes_through_new_nodes(model, path_query):
    assert model.communities(path_query, hops=2)["community"]["two hops"] == model.labels_[7]
    assert model.vectors(path_query, hops=2).loc["two hops"].any()
