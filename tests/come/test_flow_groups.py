"""Directed modularity, and the groups that only the direction of the edges reveals."""

import copy

import igraph
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from skembed import ComE, Graph, load, save
from skembed._backend import CpuBackend
from skembed._community.edge_weights import weight_edges
from skembed._community.graph import make_community_graph
from tests.come.directed_samples import (
    make_binary_matrix,
    make_cyclic_flow,
    make_directed_communities,
)

LABELS = np.arange(600) % 3
ADJACENCY = make_cyclic_flow(LABELS)


def make_model(n_communities, **parameters):
    return ComE(
        32, n_communities=n_communities, directed=True, random_state=0, n_jobs=1, **parameters
    )


@pytest.fixture(scope="module")
def model():
    return make_model(3).fit(ADJACENCY)


def test_leiden_objective_is_directed_modularity():
    adjacency, labels, _ = make_directed_communities(100, 3)
    labels = np.where(adjacency.sum(axis=1) > adjacency.sum(axis=0), labels, 3)
    symmetrized = sparse.csr_array(adjacency + adjacency.T)
    with CpuBackend(1) as backend:
        graph = make_community_graph(backend, symmetrized)
        graph = graph._replace(out_fractions=adjacency.sum(axis=1) / symmetrized.sum(axis=1))
        weighted = weight_edges(graph, backend.allocate_table(100, 32))
    indptr, indices, weights = weighted.edges
    indicator = np.eye(4)[labels]
    internal = np.trace(indicator.T @ sparse.csr_array((weights, indices, indptr)) @ indicator)
    quality = internal - np.prod(indicator.T @ weighted.volumes, axis=1).sum()
    expected = igraph.Graph.Adjacency(adjacency.toarray()).modularity(labels, directed=True)
    assert_allclose(quality / weights.sum(), expected, rtol=1e-5)


@pytest.mark.parametrize(("n_groups", "seed"), [(3, 1), (3, 2), (2, 3), (5, 4)])
def test_flow_groups_are_recovered(n_groups, seed):
    labels = np.arange(600) % n_groups
    if n_groups == 2:  # Every edge between the two groups leaves group 0.
        edges = np.random.default_rng(seed).integers(600, size=(2, 9000))
        is_backward = labels[edges[0]] > labels[edges[1]]
        adjacency = make_binary_matrix(*np.where(is_backward, edges[::-1], edges), 600)
    else:
        adjacency = make_cyclic_flow(labels, 6 * n_groups, seed)
    model = make_model(n_groups).fit(adjacency)
    assert adjusted_rand_score(labels, model.labels_) > 0.95
    assert_array_equal(model.predict(adjacency), model.labels_)


def test_layers_without_internal_edges_are_recovered():
    edges = np.random.default_rng(0).integers(600, size=(2, 20_000))
    adjacency = make_binary_matrix(*edges[:, LABELS[edges[1]] == LABELS[edges[0]] + 1], 600)
    assert adjusted_rand_score(LABELS, make_model(3).fit_predict(adjacency)) == 1


def test_leaves_on_one_node_do_not_erase_flow_groups():
    sources, targets = ADJACENCY.nonzero()
    leaves = np.arange(600, 6000)
    adjacency = make_binary_matrix(np.r_[sources, leaves], np.r_[targets, 0 * leaves], 6000)
    labels = make_model(3).fit_predict(adjacency)
    assert adjusted_rand_score(LABELS, labels[:600]) > 0.95
    assert set(labels[leaves]) == {labels[2]}  # The group that sends to that of node 0.


def test_senders_and_receivers_do_not_displace_communities():
    adjacency, labels, _ = make_directed_communities(600, 2)
    # In this order, every edge leads to a later node, as in a citation graph.
    acyclic = sparse.triu(adjacency.maximum(adjacency.T))
    assert adjusted_rand_score(labels, make_model(2).fit_predict(acyclic)) > 0.6


def test_uninformative_attributes_do_not_hide_flow_groups():
    graph = Graph(ADJACENCY, attributes=np.random.default_rng(0).normal(size=(600, 5)))
    assert adjusted_rand_score(LABELS, make_model(3).fit_predict(graph)) > 0.95


def test_embedding_separates_flow_groups(model):
    assert cross_val_score(LogisticRegression(), model.embedding_, LABELS).mean() > 0.97


def test_probabilities_agree_with_labels(model):
    rows = sparse.vstack([ADJACENCY[:50], sparse.csr_array((1, 600))])
    probabilities = model.predict_proba(rows)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities[:50].argmax(axis=1), model.predict(rows)[:50])
    assert_array_equal(probabilities[50], model.weights_)
    assert np.mean(model.predict(rows)[:50] == model.labels_[:50]) > 0.9
    assert_array_equal(model.communities(ADJACENCY)["community"], model.labels_)
    assert_array_equal(model.hierarchy_, [model.labels_])


def test_links_show_the_cycle(model):
    groups = model.labels_[:3]
    links = model.community_links_.toarray()[np.ix_(groups, groups)]
    assert np.diagonal(np.roll(links, -1, axis=1)).min() > 1000
    assert np.diagonal(np.roll(links, 1, axis=1)).max() < 50


def test_search_selects_number_of_flow_groups():
    folds = list(KFold(5, shuffle=True, random_state=0).split(LABELS))[:1]
    search = GridSearchCV(make_model(2), {"n_communities": [2, 3, 6]}, cv=folds, refit=False)
    assert search.fit(Graph(ADJACENCY, directed=True)).best_params_ == {"n_communities": 3}


def test_loaded_model_predicts_flow_groups(model, tmp_path):
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(loaded.predict(ADJACENCY), model.labels_)
    assert_array_equal(loaded.transform(ADJACENCY[:9]), model.transform(ADJACENCY[:9]))


def test_warm_start_keeps_flow_groups_and_classifier():
    model = make_model(3, warm_start=True).fit(ADJACENCY[:540, :540])
    previous = copy.copy(model)
    classifier = LogisticRegression().fit(previous.embedding_, LABELS[:540])
    model.fit(ADJACENCY)
    assert np.mean(model.labels_[:540] == previous.labels_) > 0.98
    assert set(model.community_changes_["change"]) == {"kept"}
    assert classifier.score(model.embedding_, LABELS) > 0.97
