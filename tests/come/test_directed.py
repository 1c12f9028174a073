"""ComE on directed graphs: its inputs, its embedding, and how queries see in-edges."""

import copy

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, r2_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

from skembed import ComE, Graph, load, save
from tests.come.directed_samples import make_directed_communities

ADJACENCY, LABELS, IS_SINK = make_directed_communities()
WEIGHTED = ADJACENCY.copy()
WEIGHTED.data = np.random.default_rng(0).lognormal(size=ADJACENCY.nnz).astype(np.float32)
IDS = np.array([f"node{index}" for index in range(600)], dtype=object)
GRAPH = Graph(WEIGHTED, IDS, directed=True)
QUERIES = ["transform", "predict", "predict_proba", "predict_membership", "predict_overlapping"]


def make_model(n_components=32, **parameters):
    return ComE(n_components, random_state=0, n_jobs=1, **parameters)


@pytest.fixture(scope="module")
def model():
    return make_model().fit(GRAPH)


@pytest.mark.parametrize(
    ("X", "directed"),
    [
        (WEIGHTED, True),
        (WEIGHTED.astype(np.float64), True),
        (pd.DataFrame(WEIGHTED.toarray(), IDS, IDS).iloc[:, ::-1], True),
        (nx.from_scipy_sparse_array(WEIGHTED, create_using=nx.DiGraph), "auto"),
        (igraph.Graph.Weighted_Adjacency(WEIGHTED.toarray()), "auto"),
    ],
    ids=["float32", "float64", "frame", "networkx", "igraph"],
)
def test_input_types_give_same_model(model, X, directed):
    other = make_model(directed=directed).fit(X)
    assert other.directed_
    assert_array_equal(other.embedding_, model.embedding_)
    assert_array_equal(other.transform(X), model.embedding_)


@pytest.mark.parametrize(("X", "directed"), [(ADJACENCY, "auto"), (GRAPH, False)])
def test_asymmetric_input_raises_unless_directed(X, directed):
    with pytest.raises(ValueError, match="set directed=True"):
        make_model(directed=directed).fit(X)


def test_graph_that_was_read_as_undirected_warns(model):
    graph = Graph.from_edges([("node1", "node2"), ("node2", "node3")])
    with pytest.warns(UserWarning, match="read the edges with directed=True"):
        make_model(directed=True).fit(graph)
    with pytest.warns(UserWarning, match="read the edges with directed=True"):
        model.transform(graph)


def test_communities_include_nodes_without_out_edges(model):
    assert adjusted_rand_score(LABELS, model.labels_) > 0.9
    assert adjusted_rand_score(LABELS[IS_SINK], model.labels_[IS_SINK]) > 0.75


@pytest.mark.parametrize("target", [LABELS, IS_SINK], ids=["community", "role"])
def test_embedding_predicts_community_and_role(model, target):
    assert cross_val_score(LogisticRegression(), model.embedding_, target).mean() > 0.96


def test_embedding_encodes_pagerank_and_amounts():
    embedding = make_model(128).fit(GRAPH).embedding_[:, -10:]
    network = nx.from_scipy_sparse_array(ADJACENCY, create_using=nx.DiGraph)
    predictors = np.column_stack([embedding, np.ones(600)])
    pagerank = np.log(list(nx.pagerank(network, weight=None).values()))
    mean_amounts = np.log1p(WEIGHTED.sum(axis=0) / np.maximum(ADJACENCY.sum(axis=0), 1))
    for target, min_score in (pagerank, 0.95), (mean_amounts, 0.7):
        assert r2_score(target, predictors @ np.linalg.lstsq(predictors, target)[0]) > min_score


def test_degrees_and_links_keep_direction(model):
    dense, indicator = WEIGHTED.toarray().astype(float), np.eye(model.n_communities_)[model.labels_]
    assert_allclose(model.degrees_, dense.sum(axis=0) + dense.sum(axis=1))
    assert_allclose(model.community_links_.toarray(), indicator.T @ dense @ indicator, rtol=1e-5)


def test_summary_has_conductance_of_both_directions(model):
    network = nx.from_scipy_sparse_array(WEIGHTED + WEIGHTED.T)
    expected = nx.conductance(network, np.flatnonzero(model.labels_ == 0), weight="weight")
    assert_allclose(model.community_summary()["conductance"][0], expected, rtol=1e-5)


def test_similar_nodes_share_community_and_exclude_both_directions(model):
    table = model.similar_nodes("node0", 20, exclude_neighbors=True)
    indices = [int(node[4:]) for node in table["similar"]]
    assert (LABELS[indices] == LABELS[0]).all()
    assert WEIGHTED[indices][:, [0]].nnz == 0


@pytest.mark.parametrize("X", [GRAPH, WEIGHTED], ids=["graph", "matrix"])
def test_queries_reproduce_fit(model, X):
    assert_array_equal(model.transform(X), model.embedding_)
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("name", QUERIES)
def test_rows_of_directed_graph_keep_in_edges(model, name):
    query, rows = getattr(model, name), [599, 0, 7, 10]
    expected = query(GRAPH)[rows]
    assert_array_equal(np.concatenate([query(GRAPH[[row]]) for row in rows]), expected)
    assert_array_equal(query(GRAPH[[*rows, 3]][:4, ::-1]), expected)
    assert_array_equal(query(GRAPH.reindex(row_ids=IDS[rows])), expected)


@pytest.mark.parametrize("name", QUERIES)
def test_rows_of_out_edges_are_batch_invariant(model, name):
    query = getattr(model, name)
    expected = np.concatenate([query(WEIGHTED[[row]]) for row in range(12)])
    assert_array_equal(query(WEIGHTED[:100])[:12], expected)
    # These rows form a square matrix, whose columns are not their in-edges.
    assert_array_equal(query(WEIGHTED[::-1])[::-1][:12], expected)


def test_row_of_out_edges_approximates_fitted_vector(model):
    rows = np.flatnonzero(~IS_SINK)
    assert r2_score(model.embedding_[rows, -8:], model.transform(WEIGHTED[rows])[:, -8:]) > 0
    assert np.mean(model.predict(WEIGHTED[rows]) == model.labels_[rows]) > 0.85


def test_row_without_edges_is_zero_and_unassigned(model):
    assert not model.transform(WEIGHTED[[0]]).any()
    assert model.predict(WEIGHTED[[0]]).tolist() == [-1]
    assert model.transform(WEIGHTED[:0]).shape == (0, 32)


def test_adjacency_matrix_with_other_edges_has_in_edges(model):
    changed = 2 * WEIGHTED + sparse.eye_array(600, k=1)
    assert_array_equal(model.transform(changed), model.transform(Graph(changed, IDS)))


def test_complete_graph_reproduces_fit():
    matrix = np.random.default_rng(0).lognormal(size=(30, 30))
    model = make_model(directed=True).fit(matrix)
    assert_array_equal(model.transform(matrix), model.embedding_)
    assert_array_equal(model.transform(matrix[::-1])[-1:], model.transform(matrix[:1]))


def test_new_nodes_are_assigned_from_in_edges_and_through_hops(model):
    members = IDS[model.labels_ == 1][:5]
    edges = [(member, "receiver") for member in members] + [("receiver", "distant")]
    table = model.communities(Graph.from_edges(edges, directed=True), hops=2)
    assert set(table["community"]) == {1}


@pytest.mark.parametrize(
    ("X", "min_accuracy"), [(GRAPH, 0.88), (WEIGHTED, 0.7)], ids=["graph", "matrix"]
)
def test_pipeline_cross_validates(X, min_accuracy):
    pipeline = make_pipeline(make_model(directed=True), LogisticRegression())
    folds = KFold(2, shuffle=True, random_state=0)
    assert cross_val_score(pipeline, X, LABELS, cv=folds).mean() > min_accuracy


def test_fit_is_bitwise_independent_of_n_jobs():
    adjacency, _, _ = make_directed_communities(12_000, 5)
    estimator = make_model(directed=True, n_communities=5, max_iter=1)
    models = [clone(estimator).set_params(n_jobs=n_jobs).fit(adjacency) for n_jobs in (1, 3)]
    assert_array_equal(models[0].embedding_, models[1].embedding_)
    assert_array_equal(models[0].labels_, models[1].labels_)


@pytest.mark.parametrize("n_components", [1, 3, 4, 8, 40])
@pytest.mark.parametrize(
    "edges",
    [[(0, 1)], [(0, 0)], [(0, 1), (1, 2), (2, 0), (2, 2)], [(0, leaf) for leaf in range(1, 50)]],
    ids=["edge", "self_loop", "cycle", "star"],
)
def test_small_graphs_reproduce_fit_after_loading(tmp_path, edges, n_components):
    graph = Graph.from_edges(edges, directed=True)
    model = make_model(n_components).fit(graph)
    save(model, tmp_path / "model")
    assert model.embedding_.shape[1] == n_components
    assert_array_equal(load(tmp_path / "model").transform(graph), model.embedding_)


@pytest.mark.parametrize("scale", [2.0**-500, 2.0**500])
def test_unit_of_weights_has_no_effect(model, scale):
    other = make_model(directed=True).fit(WEIGHTED.astype(np.float64) * scale)
    assert_allclose(other.embedding_[:, -8:], model.embedding_[:, -8:], atol=0.05)


def test_attributes_and_direction_are_both_embedded():
    hidden = np.arange(600) % 3
    graph = Graph(GRAPH, attributes=np.eye(3)[hidden])
    model = make_model().fit(graph)
    assert_array_equal(model.transform(graph[:20]), model.embedding_[:20])
    for target in hidden, IS_SINK:
        assert cross_val_score(LogisticRegression(), model.embedding_, target).mean() > 0.95


def test_warm_start_keeps_labels_and_classifiers():
    model = make_model(warm_start=True).fit(GRAPH[:550, :550])
    labels, target = model.labels_, 2 * LABELS + IS_SINK
    classifier = LogisticRegression(max_iter=300).fit(model.embedding_, target[:550])
    model.fit(GRAPH)
    assert np.mean(model.labels_[:550] == labels) > 0.95
    assert classifier.score(model.embedding_, target) > 0.95
    assert_array_equal(model.transform(GRAPH), model.embedding_)


def test_warm_start_cannot_change_direction(model):
    with pytest.raises(ValueError, match=r"requires a directed graph.*got an undirected graph"):
        copy.copy(model).set_params(warm_start=True).fit(GRAPH.to_undirected())
