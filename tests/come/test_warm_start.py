"""Warm starts of ComE on graphs whose communities or attributes change."""

import copy

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, f1_score
from sklearn.model_selection import cross_val_score

from skembed import Graph, load, save
from skembed.metrics import modularity
from tests.community.helpers import assert_communities_are_connected, sample_block_model

SIZES = [160, 140, 120, 100, 80]  # Decreasing, so the first fit's labels equal the classes.
CLASSES = np.repeat(np.arange(5), SIZES)
N_NODES = len(CLASSES)


def sample_graph(classes):
    densities = 0.003 + np.diag(20 / np.maximum(np.bincount(classes), 1))
    return sample_block_model(classes, densities)


ADJACENCY = sample_graph(CLASSES)


def append_nodes(classes):
    """Return ADJACENCY with new nodes of these `classes`."""
    grown = sample_graph(np.r_[CLASSES, classes]).toarray()
    grown[:N_NODES, :N_NODES] = ADJACENCY.toarray()
    return sparse.csr_array(grown)


def merge_classes(first, second):
    """Return ADJACENCY with as many edges between two classes as if they were one."""
    densities = np.zeros((5, 5))
    densities[first, second] = densities[second, first] = 0.2
    return ADJACENCY.maximum(sample_block_model(CLASSES, densities, seed=1))


@pytest.fixture(scope="module")
def first_model(make_come):
    model = make_come(n_components=32, warm_start=True).fit(Graph(ADJACENCY))
    assert_array_equal(model.labels_, CLASSES)
    return model


@pytest.fixture
def model(first_model):
    return copy.deepcopy(first_model)


def get_changes(model):
    """Return the change and the related community of each label that was not simply kept."""
    changes = model.community_changes_.query("change != 'kept'")
    return {row.Index: (row.change, row.related_community) for row in changes.itertuples()}


@pytest.mark.parametrize(
    "min_ratio", [0.95, pytest.param(0.98, marks=pytest.mark.xfail(reason="The ratio is 0.97."))]
)
def test_chained_refits_keep_modularity_of_dense_weakly_modular_graph(make_come, min_ratio):
    rng = np.random.default_rng(1)
    positions, propensities = rng.random(250), rng.lognormal(0, 0.7, 250)
    densities = 0.45 * np.exp(-2 * abs(positions[:, None] - positions))
    upper = np.triu(rng.random((250, 250)) < np.outer(propensities, propensities) * densities, 1)
    adjacency = sparse.csr_array((upper | upper.T) * 1.0)
    model = make_come(warm_start=True)
    for n_nodes in range(150, 251, 10):
        model.fit(adjacency[:n_nodes, :n_nodes])
    expected = modularity(adjacency, make_come().fit_predict(adjacency))
    assert modularity(adjacency, model.labels_) > min_ratio * expected


def test_cold_fit_has_no_community_changes(model):
    assert not hasattr(model, "community_changes_")
    assert hasattr(model.fit(ADJACENCY), "community_changes_")
    assert not hasattr(model.set_params(warm_start=False).fit(ADJACENCY), "community_changes_")


def test_labels_are_kept_when_size_order_changes(model):
    model.fit(append_nodes([4] * 100))
    assert_array_equal(model.labels_, np.r_[CLASSES, [4] * 100])
    assert model.community_changes_.to_dict("list") == {
        "change": ["kept"] * 5,
        "related_community": [-1] * 5,
        "previous_size": SIZES,
        "size": [*SIZES[:4], 180],
    }


def test_labels_are_matched_by_id(model):
    order = np.random.default_rng(0).permutation(N_NODES)[:550]
    model.fit(Graph(ADJACENCY[order][:, order], order))
    assert_array_equal(model.labels_, CLASSES[order])


def test_new_dense_group_becomes_new_community(model):
    model.fit(append_nodes([5] * 40))
    assert_array_equal(model.labels_[:N_NODES], CLASSES)
    assert f1_score(np.arange(N_NODES + 40) >= N_NODES, model.labels_ == 5) > 0.95
    assert get_changes(model) == {5: ("new", -1)}


def test_smaller_part_of_split_community_gets_new_label(model):
    classes = np.where(np.arange(N_NODES) < 60, 5, CLASSES)
    model.fit(Graph(sample_graph(classes)))
    assert_array_equal(model.labels_, classes)
    assert get_changes(model) == {5: ("split", 0)}


def test_merged_community_takes_label_of_larger_part(model):
    model.fit(merge_classes(1, 3))
    assert_array_equal(model.labels_, np.where(CLASSES == 3, 1, CLASSES))
    assert get_changes(model) == {3: ("merged", 1)}


def test_community_without_remaining_nodes_is_removed(model):
    nodes = np.flatnonzero(CLASSES != 2)
    model.fit(Graph(ADJACENCY[nodes][:, nodes], nodes))
    assert_array_equal(model.labels_, CLASSES[nodes])
    assert get_changes(model) == {2: ("removed", -1)}


def test_label_that_ends_is_not_reused_in_same_fit(model):
    adjacency = append_nodes([5] * 40).toarray()
    adjacency[:N_NODES, :N_NODES] = merge_classes(1, 3).toarray()
    assert get_changes(model.fit(adjacency)) == {3: ("merged", 1), 5: ("new", -1)}


def test_fixed_count_keeps_labels_and_leaves_none_unused(model):
    model.set_params(n_communities=5).fit(merge_classes(1, 3))
    assert set(model.labels_) == set(range(5))
    is_unchanged = np.isin(CLASSES, [0, 2, 4])
    assert np.mean(model.labels_[is_unchanged] == CLASSES[is_unchanged]) > 0.95


def test_appended_long_path_is_assigned_and_keeps_old_labels(model):
    path = nx.to_scipy_sparse_array(nx.path_graph(3000))
    adjacency = sparse.block_diag([ADJACENCY, path], "lil")
    adjacency[0, N_NODES] = adjacency[N_NODES, 0] = 1
    model.fit(adjacency)
    assert model.labels_.min() >= 0
    assert model.embedding_[:, :-1].any(axis=1).all()
    assert_communities_are_connected(adjacency.tocsr(), model.labels_)
    assert np.mean(model.labels_[:N_NODES] == CLASSES) > 0.99


def test_chained_refits_keep_labels_and_classifier(make_come):
    classes = np.arange(900) % 5
    adjacency = sample_graph(classes)
    model = make_come(n_components=32, warm_start=True).fit(adjacency[:600, :600])
    first_labels = model.labels_
    classifier = LogisticRegression().fit(model.embedding_, classes[:600])
    for n_nodes in range(660, 901, 60):
        model.fit(adjacency[:n_nodes, :n_nodes])
    assert np.mean(model.labels_[:600] == first_labels) > 0.99
    assert adjusted_rand_score(classes, model.labels_) > 0.99
    assert classifier.score(model.embedding_, classes) > 0.99


MERGED_ADJACENCY = merge_classes(1, 3)
UNUSED_LABEL = 3


@pytest.fixture(scope="module", params=["spherical", "full", "attributes"])
def merged_fit(request, make_come):
    """A model with an unused label, and its graph. Tests must not modify them."""
    has_attributes = request.param == "attributes"
    covariance_type = "diag" if has_attributes else request.param
    model = make_come(n_components=32, covariance_type=covariance_type, warm_start=True)
    attributes = np.eye(4)[[0, 1, 2, 1, 3]][CLASSES] if has_attributes else None
    graph = Graph(MERGED_ADJACENCY, attributes=attributes)
    model.fit(Graph(ADJACENCY, attributes=attributes)).fit(graph)
    assert set(model.labels_) == {0, 1, 2, 4}
    return model, graph


def test_unused_label_is_never_predicted(merged_fit):
    model, graph = merged_fit
    assert_array_equal(model.predict(graph), model.labels_)
    assert_allclose(model.predict_proba(graph).sum(axis=1), 1)
    assert model.predict_proba(graph)[:, UNUSED_LABEL].max() < 1e-20
    assert not model.predict_membership(graph)[:, UNUSED_LABEL].any()
    assert not model.predict_overlapping(graph, threshold=0)[:, UNUSED_LABEL].any()
    assert UNUSED_LABEL not in model.communities(graph)["second_community"].to_numpy()
    assert model.score(graph) > 0
    for level, labels in enumerate(model.hierarchy_):
        assert_array_equal(model.communities(graph, level)["community"], labels)


def test_unused_label_is_described_as_empty(merged_fit):
    model, _ = merged_fit
    row = model.community_summary().loc[UNUSED_LABEL]
    assert (row["size"], row["members"], row["parent"]) == (0, [], -1)
    assert row[["conductance", "stability"]].isna().all()
    assert model.weights_[UNUSED_LABEL] == model.describe_communities()[UNUSED_LABEL].size == 0
    assert np.isfinite(model.community_distances()).all()


def test_model_with_unused_label_round_trips_and_continues(merged_fit, tmp_path):
    model, graph = merged_fit
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.community_changes_, model.community_changes_)
    assert_array_equal(loaded.predict_proba(graph), model.predict_proba(graph))
    assert_array_equal(loaded.fit(graph).labels_, model.labels_)
    assert get_changes(loaded) == {}


ATTRIBUTE_CLASSES = np.random.default_rng(0).integers(2, size=N_NODES)
NOISE = np.random.default_rng(1).normal(size=(N_NODES, 2))
OLD_FRAME = pd.DataFrame({"old": CLASSES + NOISE[:, 0]})
NEW_FRAME = OLD_FRAME.assign(new=6 * ATTRIBUTE_CLASSES + NOISE[:, 1])


@pytest.mark.parametrize(
    ("old_attributes", "new_attributes"),
    [
        (None, NEW_FRAME),
        (None, NEW_FRAME[["new"]]),
        (OLD_FRAME, NEW_FRAME),
        (OLD_FRAME.to_numpy(), NEW_FRAME.to_numpy()),
    ],
    ids=["first attributes", "first unrelated attributes", "frame column", "array column"],
)
def test_new_attributes_enter_embedding(make_come, old_attributes, new_attributes):
    model = make_come(n_components=32, warm_start=True)
    model.fit(Graph(ADJACENCY, attributes=old_attributes))
    old_labels, classifier = model.labels_, LogisticRegression().fit(model.embedding_, CLASSES)
    graph = Graph(ADJACENCY, attributes=new_attributes)
    model.fit(graph)
    assert cross_val_score(LogisticRegression(), model.embedding_, ATTRIBUTE_CLASSES).mean() > 0.9
    assert np.mean(model.labels_ == old_labels) > 0.98
    assert classifier.score(model.embedding_, CLASSES) > 0.9
    assert_array_equal(model.transform(graph), model.embedding_)


def test_zero_attribute_weight_removes_attributes(make_come, tmp_path):
    model = make_come(n_components=32, warm_start=True).fit(Graph(ADJACENCY, attributes=OLD_FRAME))
    save(model.set_params(attribute_weight=0).fit(ADJACENCY), tmp_path / "model")
    assert model.attribute_weight_ == 0
    assert_array_equal(load(tmp_path / "model").transform(ADJACENCY), model.embedding_)
