"""The levels of ComE's hierarchy, against planted levels and networkx."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from skembed import Graph, load, save
from tests.community.helpers import assert_communities_are_connected, sample_block_model

# 4 coarse communities of 4 fine communities each. The last 160 nodes are out-of-sample.
N_FITTED = 800
FINE_CLASSES = np.arange(960) % 16
COARSE_CLASSES = FINE_CLASSES // 4
DENSITIES = 0.001 + np.kron(np.eye(4), np.full((4, 4), 0.04)) + 0.3 * np.eye(16)
TWO_LEVELS = sample_block_model(FINE_CLASSES, DENSITIES)


def make_weighted_graph_with_self_loops():
    network = nx.random_geometric_graph(700, 0.07, seed=0)
    upper = sparse.triu(nx.to_scipy_sparse_array(network) + sparse.eye_array(700), format="csr")
    upper.data = np.random.default_rng(0).integers(1, 5, upper.nnz).astype(float)
    return sparse.csr_array(upper.maximum(upper.T))


def make_disconnected_graph():
    """Return a small-world graph, a grid, a pair and an isolated node."""
    networks = [nx.watts_strogatz_graph(800, 6, 0.05, seed=0), nx.grid_2d_graph(15, 15)]
    networks += [nx.path_graph(2), nx.empty_graph(1)]
    return nx.to_scipy_sparse_array(nx.disjoint_union_all(networks))


CASES = {
    "two levels": (lambda: TWO_LEVELS[:N_FITTED, :N_FITTED], "auto"),
    "self-loops": (make_weighted_graph_with_self_loops, "auto"),
    "disconnected": (make_disconnected_graph, "auto"),
    "ring": (lambda: nx.to_scipy_sparse_array(nx.watts_strogatz_graph(3000, 8, 0)), "auto"),
    "fixed count": (lambda: nx.to_scipy_sparse_array(nx.grid_2d_graph(30, 30)), 9),
}


@pytest.fixture(scope="module")
def fits(make_come):
    """The model and the adjacency matrix of each of CASES. Tests must not modify them."""
    results = {}
    for name, (make_adjacency, n_communities) in CASES.items():
        adjacency = make_adjacency()
        model = make_come(n_components=32, n_communities=n_communities).fit(adjacency)
        results[name] = model, adjacency
    return results


@pytest.fixture(params=CASES)
def model(request, fits):
    return fits[request.param][0]


@pytest.fixture
def adjacency(model, fits):
    return next(adjacency for fitted, adjacency in fits.values() if fitted is model)


@pytest.fixture
def two_level_model(fits):
    return fits["two levels"][0]


def find_best_level(model, classes):
    """Return the level that agrees most with `classes`, and its adjusted Rand index."""
    scores = [adjusted_rand_score(classes[:N_FITTED], labels) for labels in model.hierarchy_]
    return int(np.argmax(scores)), max(scores)


def test_hierarchy_has_two_to_eight_levels_and_contains_labels(model):
    assert 2 <= len(model.hierarchy_) <= 8
    assert_array_equal(model.hierarchy_[model.default_level_], model.labels_)


def test_levels_are_strictly_nested(model):
    for coarse, fine in itertools.pairwise(model.hierarchy_):
        assert_array_equal(coarse < 0, fine < 0)
        assert len(set(zip(coarse, fine, strict=True))) == len(set(fine)) > len(set(coarse))


def test_labels_of_each_level_are_consecutive(model):
    for labels in model.hierarchy_:
        assert np.bincount(labels[labels >= 0]).all()


def test_communities_are_connected_at_every_level(model, adjacency):
    for labels in model.hierarchy_:
        assert_communities_are_connected(adjacency, labels)


def test_communities_reproduce_hierarchy(model, adjacency):
    for level, labels in enumerate(model.hierarchy_):
        assert_array_equal(model.communities(level=level)["community"], labels)
        assert_array_equal(model.communities(adjacency, level)["community"], labels)


def test_communities_are_batch_invariant_at_every_level(model, adjacency):
    rows = [adjacency.shape[0] - 1, 7, 300]
    for level in range(len(model.hierarchy_)):
        single_results = [model.communities(adjacency[[row]], level) for row in rows]
        assert_array_equal(
            pd.concat(single_results), model.communities(adjacency, level).iloc[rows]
        )


def test_probabilities_are_valid_at_every_level(model, adjacency):
    for level in range(len(model.hierarchy_)):
        frame = model.communities(adjacency, level).query("community >= 0")
        assert frame["probability"].min() > 0
        assert (frame["probability"] + frame["second_probability"].fillna(0)).max() < 1 + 1e-9


def test_predict_proba_agrees_with_communities_at_every_level(model, adjacency):
    for level, labels in enumerate(model.hierarchy_):
        rows = np.flatnonzero(labels >= 0)
        probabilities = model.predict_proba(adjacency, level=level)[rows]
        candidates = model.predict_proba(adjacency, level=level, sparse_output=True)
        expected = model.communities(adjacency, level)["probability"].to_numpy()[rows]
        assert probabilities.shape[1] == labels.max() + 1
        assert probabilities.sum(axis=1) == pytest.approx(np.ones(len(rows)))
        assert probabilities[np.arange(len(rows)), labels[rows]] == pytest.approx(expected)
        assert_array_equal(candidates[rows, labels[rows]], expected)


def test_summary_matches_networkx_at_every_level(model, adjacency):
    network = nx.from_scipy_sparse_array(adjacency)
    for level, labels in enumerate(model.hierarchy_):
        summary = model.community_summary(level=level)
        assert_array_equal(summary["size"], np.bincount(labels[labels >= 0]))
        for label, row in summary.iloc[[0, 1, -1]].iterrows():
            members = np.flatnonzero(labels == label)
            expected = nx.conductance(network, set(members.tolist()), weight="weight")
            assert row["conductance"] == pytest.approx(expected, abs=1e-6)
            assert row["parent"] == (model.hierarchy_[level - 1, members[0]] if level else -1)
            assert set(row["members"]) <= set(members)


def test_loaded_model_reproduces_every_level(model, adjacency, tmp_path):
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(loaded.hierarchy_, model.hierarchy_)
    for level in range(len(model.hierarchy_)):
        assert loaded.communities(adjacency, level).equals(model.communities(adjacency, level))
        assert loaded.community_summary(level=level).equals(model.community_summary(level=level))


@pytest.mark.parametrize("classes", [COARSE_CLASSES, FINE_CLASSES], ids=["coarse", "fine"])
@pytest.mark.parametrize("n_communities", [4, 16, "auto"])
def test_both_planted_levels_are_recovered(make_come, n_communities, classes):
    model = make_come(n_components=32, n_communities=n_communities)
    level, score = find_best_level(model.fit(TWO_LEVELS[:N_FITTED, :N_FITTED]), classes)
    assert score > 0.98
    new_labels = model.communities(TWO_LEVELS[N_FITTED:, :N_FITTED], level)["community"]
    assert adjusted_rand_score(classes, np.r_[model.hierarchy_[level], new_labels]) > 0.97


def test_new_nodes_have_nested_labels(model, adjacency):
    rows = adjacency[:200] + adjacency[400:600]  # Each row joins two distant neighborhoods.
    for level in range(1, len(model.hierarchy_)):
        coarse, fine = (model.communities(rows, each)["community"] for each in (level - 1, level))
        assert_array_equal(model.community_summary(level=level)["parent"][fine], coarse)


@pytest.mark.parametrize("classes", [COARSE_CLASSES, FINE_CLASSES], ids=["coarse", "fine"])
def test_planted_communities_are_stable(two_level_model, classes):
    level, _ = find_best_level(two_level_model, classes)
    assert two_level_model.community_summary(level=level)["stability"].min() > 0.9


def test_arbitrary_cuts_of_ring_lattice_are_unstable(fits):
    assert fits["ring"][0].community_summary()["stability"].mean() < 0.85


def test_unstable_communities_have_no_confident_members(fits):
    model, adjacency = fits["ring"]
    stabilities = model.community_summary()["stability"].to_numpy()[model.labels_]
    assert (model.predict_proba(adjacency).max(axis=1) < stabilities + 0.1).all()


def test_negative_level_counts_from_finest(two_level_model):
    finest_labels = two_level_model.communities(level=-1)["community"]
    assert_array_equal(finest_labels, two_level_model.hierarchy_[-1])


@pytest.mark.parametrize("method_name", ["communities", "community_summary"])
def test_level_out_of_range_raises(two_level_model, method_name):
    n_levels = len(two_level_model.hierarchy_)
    with pytest.raises(ValueError, match=f"level={n_levels} .* {-n_levels} to {n_levels - 1}"):
        getattr(two_level_model, method_name)(level=n_levels)


def test_hops_assign_distant_new_node_at_every_level(make_come):
    model = make_come(n_components=32).fit(Graph(TWO_LEVELS, [f"n{i}" for i in range(960)]))
    query = Graph.from_edges([("near", "n7"), ("far", "near")])
    for level, labels in enumerate(model.hierarchy_):
        assert set(model.communities(query, level, hops=2)["community"]) == {labels[7]}
