"""Graphs with weak or no community structure, and the calibration of the probabilities."""

import networkx as nx
import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.metrics import adjusted_rand_score, confusion_matrix

from skembed import Graph, datasets
from tests.community.helpers import make_clique

MAX_CALIBRATION_ERROR = 0.05


def assert_calibrated(accuracy, confidence, calibration_error):
    assert confidence < accuracy + MAX_CALIBRATION_ERROR
    assert calibration_error < MAX_CALIBRATION_ERROR


def make_connected_partition(n_nodes, n_communities, mean_degree, inside, seed=0):
    """Return the largest connected component of a planted partition, and its classes."""
    adjacency, classes = datasets.make_communities(
        n_nodes,
        n_communities,
        mean_degree=mean_degree,
        inside=inside,
        degree_exponent=None,
        random_state=seed,
    )
    components = sparse.csgraph.connected_components(adjacency)[1]
    is_kept = components == np.bincount(components).argmax()
    return adjacency[is_kept][:, is_kept], classes[is_kept]


def evaluate_predictions(model, X, classes):
    """Return the accuracy of the matched labels, their mean probability and calibration error."""
    _, matching = optimize.linear_sum_assignment(-confusion_matrix(model.labels_, classes))
    is_correct = matching[model.labels_] == classes
    confidences = model.predict_proba(X).max(axis=1)
    errors = np.bincount((confidences * 10).astype(int), confidences - is_correct)
    return is_correct.mean(), confidences.mean(), np.abs(errors).sum() / len(classes)


@pytest.mark.parametrize(
    "network",
    [
        nx.gnm_random_graph(2000, 2200, seed=0),
        nx.gnm_random_graph(400, 700, seed=0),
        nx.random_regular_graph(3, 1000, seed=0),
    ],
    ids=["degree 2", "degree 3.5", "regular"],
)
def test_sparse_random_graph_is_one_community(make_come, network):
    labels = make_come().fit_predict(nx.to_scipy_sparse_array(network))
    assert set(labels[list(max(nx.connected_components(network), key=len))]) == {0}
    assert labels.max() == 0


@pytest.mark.parametrize("n_edges", [3750, 5000])
def test_nearly_acyclic_random_graph_has_no_confident_communities(make_come, n_edges):
    network = nx.gnm_random_graph(5000, n_edges, seed=1)
    rows = nx.to_scipy_sparse_array(network)
    model = make_come(n_components=32).fit(rows)
    largest_component = list(max(nx.connected_components(network), key=len))
    frame = model.communities(rows).loc[largest_component]
    chance_accuracy = np.square(frame["community"].value_counts(normalize=True)).sum()
    assert frame["probability"].mean() < chance_accuracy + 0.1


def test_large_clique_is_one_community(make_come):
    assert make_come(n_components=32).fit(make_clique(600)).n_communities_ == 1


def test_auto_finds_communities_in_sparse_graph(make_come):
    adjacency, classes = make_connected_partition(3000, 4, 3.5, 0.92)
    assert adjusted_rand_score(classes, make_come().fit_predict(adjacency)) > 0.75


@pytest.mark.parametrize("n_communities", [3, "auto"])
def test_small_components_do_not_hide_weak_communities(make_come, n_communities):
    adjacency, classes = make_connected_partition(4000, 3, 12, 0.6)
    with_cliques = sparse.block_diag([adjacency, *[make_clique(6)] * 10], "csr")
    labels = make_come(n_communities=n_communities).fit_predict(with_cliques)
    assert adjusted_rand_score(classes, labels[:-60]) > 0.4


@pytest.mark.parametrize(
    ("n_communities", "mean_degree", "inside", "min_accuracy"),
    [
        (5, 20, 0.45, 0.8),
        pytest.param(12, 25, 0.3, 0.74, marks=pytest.mark.xfail(reason="Underconfident.")),
        pytest.param(2, 5, 0.8, 0.78, marks=pytest.mark.xfail(reason="The accuracy is 0.77.")),
        (4, 20, 0.46, 0.65),
    ],
)
def test_probabilities_are_calibrated(make_come, n_communities, mean_degree, inside, min_accuracy):
    adjacency, classes = make_connected_partition(4000, n_communities, mean_degree, inside, seed=7)
    model = make_come(n_communities=n_communities).fit(adjacency)
    accuracy, confidence, calibration_error = evaluate_predictions(model, adjacency, classes)
    assert min_accuracy < accuracy < 0.9
    assert_calibrated(accuracy, confidence, calibration_error)


def test_fixed_communities_of_random_graph_get_nearly_uniform_probabilities(make_come):
    adjacency, _ = make_connected_partition(2000, 1, 10, 1)
    model = make_come(n_communities=4).fit(adjacency)
    assert model.predict_proba(adjacency).max(axis=1).mean() < 0.35


@pytest.mark.parametrize("contrast", [0.5, 1.5])
def test_weak_attributes_keep_accuracy_and_calibration(make_come, contrast):
    adjacency, classes = make_connected_partition(3000, 4, 8, 0.65)
    attributes = np.random.default_rng(0).normal(size=(len(classes), 12))
    attributes[:, :4] += contrast * np.eye(4)[classes]
    graph = Graph(adjacency, attributes=attributes)
    model = make_come(n_communities=4, attribute_weight=0.5).fit(graph)
    accuracy, confidence, calibration_error = evaluate_predictions(model, graph, classes)
    baseline = make_come(n_communities=4).fit(adjacency)
    assert accuracy > evaluate_predictions(baseline, adjacency, classes)[0] - 0.01
    assert_calibrated(accuracy, confidence, calibration_error)


def test_noise_attributes_do_not_replace_weak_communities(make_come):
    adjacency, classes = make_connected_partition(3000, 4, 8, 0.65)
    graph = Graph(adjacency, attributes=np.random.default_rng(0).normal(size=(len(classes), 12)))
    model = make_come(n_communities=4, attribute_weight=0.5).fit(graph)
    assert evaluate_predictions(model, graph, classes)[0] > 0.8


@pytest.mark.parametrize("seed", range(4))
def test_uninformative_vectors_do_not_override_weak_weight_contrast(make_come, seed):
    classes = np.arange(10) % 2
    weights = np.where(classes[:, None] == classes, 5.0, 4.0) - 5 * np.eye(10)
    labels = make_come(n_communities=2, random_state=seed).fit_predict(weights)
    assert adjusted_rand_score(classes, labels) == 1
