"""Indexing, conversion and attributes of a Graph, and its use in scikit-learn tools."""

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline

from skembed import BiNE, ComE, Graph, LinkFeatures, NodeFeatures, datasets
from skembed.model_selection import split_edges
from tests.graph.test_graph import get_edge_weights

IDS = ["a", 1, "1", ("b", 2), "e"]
WEIGHTS = np.arange(25.0).reshape(5, 5) % 7
ATTRIBUTES = np.arange(10.0).reshape(5, 2)
ATTRIBUTES_BY_FORMAT = {
    "dense": ATTRIBUTES,
    "sparse": sparse.coo_matrix(ATTRIBUTES),
    "frame": pd.DataFrame(ATTRIBUTES, IDS),
}
INDICES_STRATEGY = st.lists(st.integers(0, 4), unique=True, min_size=1)
FOLDS = KFold(3, shuffle=True, random_state=0)


def get_dense_attributes(graph):
    attributes = graph.attributes
    return attributes.toarray() if sparse.issparse(attributes) else np.asarray(attributes)


@given(INDICES_STRATEGY, INDICES_STRATEGY, st.sampled_from(list(ATTRIBUTES_BY_FORMAT)))
def test_submatrix_selects_ids_and_attributes(rows, columns, attribute_format):
    graph = Graph(WEIGHTS, IDS, attributes=ATTRIBUTES_BY_FORMAT[attribute_format])
    row_ids, column_ids = [IDS[i] for i in rows], [IDS[i] for i in columns]
    subgraph = graph.subgraph(row_ids, column_ids)
    for submatrix in (
        graph[rows, columns],
        graph[np.ix_(rows, columns)],
        subgraph,
        graph.reindex_like(subgraph),
    ):
        assert_array_equal(submatrix.matrix.toarray(), WEIGHTS[np.ix_(rows, columns)])
        assert (submatrix.row_ids.tolist(), submatrix.column_ids.tolist()) == (row_ids, column_ids)
        assert_array_equal(get_dense_attributes(submatrix), ATTRIBUTES[rows])
        assert type(submatrix.attributes) is type(graph.attributes)
        assert submatrix.bipartite == (rows != columns)
    if attribute_format == "frame":
        assert subgraph.attributes.index.tolist() == row_ids


@pytest.mark.parametrize("key", [1, slice(1, 2), [-4], np.arange(5) == 1, ([1], ...)])
def test_row_selection_with_each_indexer_type(key):
    expected = {(1, "a"): 5, (1, 1): 6, (1, ("b", 2)): 1, (1, "e"): 2}
    assert get_edge_weights(Graph(WEIGHTS, IDS)[key]) == expected


def test_indexing_with_ids_suggests_subgraph():
    with pytest.raises(IndexError, match="subgraph"):
        Graph(WEIGHTS, IDS)[["a"]]


def test_subgraph_selects_nodes_by_id():
    subgraph = Graph(WEIGHTS, IDS).subgraph(["e", "a"])
    assert get_edge_weights(subgraph) == {("e", "e"): 3, ("e", "a"): 6, ("a", "e"): 4}


def test_subgraph_with_unknown_id_raises():
    with pytest.raises(ValueError, match="'z' is not in the graph"):
        Graph(WEIGHTS, IDS).subgraph(["a", "z"])


def test_subgraph_with_boolean_mask_raises():
    with pytest.raises(ValueError, match=r"row_ids\[mask\]"):
        Graph(np.eye(2)).subgraph(np.array([True, False]))


@pytest.mark.parametrize("attribute_format", ATTRIBUTES_BY_FORMAT)
def test_reindex_adds_isolated_nodes(attribute_format):
    graph = Graph(WEIGHTS, IDS, attributes=ATTRIBUTES_BY_FORMAT[attribute_format]).reindex(
        ["new", "e"], ["a", "new"]
    )
    assert_array_equal(graph.matrix.toarray(), [[0, 0], [6, 0]])
    fill_value = 0 if attribute_format == "sparse" else np.nan
    assert_array_equal(get_dense_attributes(graph), [[fill_value, fill_value], ATTRIBUTES[4]])


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("key", ["id", "paper"])
def test_attribute_dataframe_is_aligned_by_id(make_frame, key):
    table = make_frame({key: [30, 10, 99, 20], "age": [3, 1, 9, 2]})
    graph = Graph.from_edges([("10", "20"), ("20", "30")], attributes=table)
    assert graph.attributes.to_dict() == {"age": {"10": 1, "20": 2, "30": 3}}


@pytest.fixture
def attributed_graph():
    """A graph of 60 nodes, each of which has its own id as its only attribute."""
    adjacency, _ = datasets.make_communities(60, 2, random_state=0)
    return Graph(adjacency, attributes=np.arange(60.0)[:, None])


@pytest.mark.parametrize(
    ("fit_wrapper", "expected_sizes"),
    [
        (lambda model, X: GridSearchCV(model, {"n_communities": [2]}, cv=FOLDS).fit(X), {40, 60}),
        (lambda model, X: NodeFeatures(model, X, memory=None).fit(), {60}),
        (lambda model, X: LinkFeatures(model, X, memory=None).fit(), {60}),
    ],
    ids=["GridSearchCV", "NodeFeatures", "LinkFeatures"],
)
def test_wrapper_passes_attributes_to_estimator(attributed_graph, fit_wrapper, expected_sizes):
    training_graphs = []

    class RecordingComE(ComE):
        def fit(self, X, y=None):
            training_graphs.append(X)
            return super().fit(X, y)

    fit_wrapper(RecordingComE(4, random_state=0), attributed_graph)
    assert {graph.shape[0] for graph in training_graphs} == expected_sizes
    for graph in training_graphs:
        assert_array_equal(graph.attributes[:, 0], graph.row_ids)


def test_split_edges_preserves_attributes(attributed_graph):
    for graph in split_edges(attributed_graph, random_state=0):
        assert_array_equal(graph.attributes[:, 0], graph.row_ids)


def test_attribute_dataframe_is_aligned_by_integer_index():
    table = pd.DataFrame({"rank": [0, 1, 2], "age": [5, 6, 7]})
    for attributes in table, table.iloc[::-1]:
        assert_array_equal(Graph(np.eye(3), attributes=attributes).attributes, table)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        (np.ones((2, 4)), r"each of 3 nodes, but has shape \(2, 4\)"),
        (sparse.eye_array(4), r"shape \(4, 4\)"),
        (pd.DataFrame({"id": [0, 1, 5], "x": 1}), "has no row for 1 of the nodes, such as 2"),
        (pd.DataFrame({"x": 1}, ["a", "b", "c"]), r"index holds ids such as \['a'"),
        (pd.DataFrame({"x": 1}, [0, 1, 2, 2]), "id 2 appears 2 times"),
        (pd.DataFrame({"paper": [2, 0, 1], "x": 1}), "could both be the ids"),
    ],
)
def test_invalid_attributes_raise(attributes, message):
    with pytest.raises(ValueError, match=message):
        Graph(np.eye(3), attributes=attributes)


def test_nodes_parameter_sets_order_and_adds_isolated_nodes():
    graph = Graph.from_edges([("a", "b", 2)], nodes=["c", "b", "a"], attributes=[[3], [2], [1]])
    assert_array_equal(graph.matrix.toarray(), [[0, 0, 0], [0, 0, 2], [0, 2, 0]])
    assert graph.subgraph(["a"]).attributes.tolist() == [[1]]


@pytest.mark.parametrize(
    ("nodes", "expected_shape"), [(["c", "b", "a"], (3, 1)), ((["a"], ["c", "b", "a"]), (1, 3))]
)
def test_nodes_parameter_of_bipartite_graph(nodes, expected_shape):
    assert Graph.from_edges([("a", "b", 2)], nodes=nodes, bipartite=True).shape == expected_shape


def test_endpoint_absent_from_nodes_raises():
    with pytest.raises(ValueError, match=r"'a'.*nodes"):
        Graph.from_edges([("a", "b", 2)], nodes=["c", "b"])


def test_attribute_matrix_without_nodes_raises():
    with pytest.raises(ValueError, match="nodes="):
        Graph.from_edges([("a", "b", 2)], attributes=[[1], [2]])


@pytest.mark.parametrize("network", [nx.les_miserables_graph(), nx.DiGraph([(2, 1), (1, 1)])])
def test_networkx_round_trip(network):
    restored = Graph.from_networkx(network).to_networkx()
    assert type(restored) is type(network)
    assert list(restored) == list(network)
    assert_array_equal(nx.to_numpy_array(restored), nx.to_numpy_array(network))


def test_networkx_round_trip_separates_equal_row_and_column_ids():
    graph = Graph.from_edges([(1, 1, 2), (1, 2, 3)], bipartite=True)
    restored = Graph.from_networkx(graph.to_networkx(), bipartite=True)
    assert get_edge_weights(restored) == {
        (("row", 1), ("column", 1)): 2,
        (("row", 1), ("column", 2)): 3,
    }


def test_to_undirected_preserves_disjoint_row_and_column_ids():
    graph = Graph.from_edges([("user", "item", 2)], bipartite=True).to_undirected()
    assert get_edge_weights(graph) == {("user", "item"): 2, ("item", "user"): 2}


def test_grid_search_preserves_ids():
    adjacency, _ = datasets.make_communities(150, 3, random_state=0)
    ids = [f"n{index}" for index in range(150)]
    search = GridSearchCV(ComE(8, random_state=0), {"n_communities": [2, 3]}, cv=FOLDS)
    search.fit(Graph(adjacency, ids))
    assert search.best_estimator_.communities().index.tolist() == ids


@pytest.mark.parametrize("estimator_class", [ComE, BiNE])
def test_cross_validation_scores_are_equal_for_graph_and_matrix(estimator_class):
    adjacency, labels = datasets.make_communities(150, 3, random_state=0)
    graph = Graph(adjacency, [f"n{index}" for index in range(150)])
    pipeline = make_pipeline(estimator_class(8, random_state=0), LogisticRegression())
    # By default a failed fit scores NaN, and assert_array_equal treats NaNs as equal.
    actual = cross_val_score(pipeline, graph, labels, cv=FOLDS, error_score="raise")
    expected = cross_val_score(pipeline, adjacency, labels, cv=FOLDS, error_score="raise")
    assert_array_equal(actual, expected)


def test_fitted_model_copies_ids(estimator):
    ids = np.arange(10, 44)
    graph = Graph(nx.to_numpy_array(nx.karate_club_graph()), ids)
    estimator.fit(graph)
    ids[:] = graph.row_ids[:] = 0
    assert estimator.row_ids_.tolist() == estimator.column_ids_.tolist() == list(range(10, 44))


@pytest.mark.parametrize("has_ids", [False, True])
def test_warm_start_on_only_new_edges_raises(estimator, planted_partition, has_ids):
    adjacency, _ = planted_partition
    X = Graph(adjacency) if has_ids else adjacency
    old_edges, new_edges = split_edges(X, 0.1, random_state=0)
    embedding = estimator.set_params(n_components=8, warm_start=True).fit(old_edges).embedding_
    with pytest.raises(ValueError, match="old edges and the new together"):
        estimator.fit(new_edges)
    assert estimator.embedding_ is embedding
    assert len(estimator.fit(X).embedding_) == 600
    if has_ids:  # Removing nodes is allowed, even a majority of them.
        assert len(estimator.fit(old_edges.subgraph(range(599, 400, -1))).embedding_) == 199
