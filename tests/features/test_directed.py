"""Node features, link features, link examples, modularity and plots of directed graphs."""

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score

from skembed import ComE, Graph, LinkFeatures, NodeFeatures, plot, read_edges
from skembed.metrics import modularity
from skembed.model_selection import link_examples, sample_non_edges, split_edges
from tests.come.directed_samples import make_cyclic_flow

LABELS = np.arange(300) % 3
GRAPH = Graph(make_cyclic_flow(LABELS), directed=True)
ESTIMATOR = ComE(16, random_state=0, n_jobs=1)
EDGES = ["ab", "ba", "ac", "cb", "bd", "da", "cc", "ec"]
SMALL_GRAPH = Graph.from_edges(map(tuple, EDGES), directed=True)


def test_frozen_estimator_sees_in_edges():
    model = ComE(16, random_state=0, n_jobs=1).fit(GRAPH)
    features = NodeFeatures(FrozenEstimator(model), GRAPH).fit_transform([5, 2])
    assert_array_equal(features, model.embedding_[[5, 2]])


def test_file_is_read_as_directed(tmp_path):
    path = tmp_path / "edges.csv"
    pd.DataFrame(map(tuple, EDGES), columns=["source", "target"]).to_csv(path, index=False)
    estimator = ComE(16, directed=True, random_state=0)
    features = NodeFeatures(estimator, path).fit_transform(["a"])
    assert_array_equal(features, estimator.fit_transform(read_edges(path, directed=True))[:1])


def test_topological_features_keep_direction():
    transformer = LinkFeatures(ESTIMATOR, SMALL_GRAPH, handle_unknown="neutral")
    pairs = [("a", "b"), ("d", "b"), ("unknown", "a")]
    table = transformer.set_output(transform="pandas").fit_transform(pairs)
    # The edge from a to b is held out. Without self-loops, a has 3 neighbors, c 3 and d 2.
    expected = {
        "log_source_out_degree": [1, 1, 0],
        "log_source_in_degree": [2, 1, 0],
        "log_target_out_degree": [2, 2, 2],
        "log_target_in_degree": [1, 2, 2],
        "log_adamic_adar": [1 / np.log(3) + 1 / np.log(2), 1 / np.log(3), 0],
        "log_forward_paths": [1 / np.log(3), 1 / np.log(3), 0],
        "log_backward_paths": [1 / np.log(2), 0, 0],
    }
    assert_allclose(np.expm1(table[list(expected)]), pd.DataFrame(expected), rtol=1e-5)
    assert table["reverse_edge"].tolist() == [1, 1, 0]
    assert table["isolated"].tolist() == [0, 0, 1]


@pytest.mark.parametrize("is_cross_fitted", [False, True])
def test_flow_score_predicts_direction_of_unseen_edges(is_cross_fitted):
    train, test = split_edges(GRAPH, random_state=0)
    pairs = np.transpose(test.matrix.nonzero())
    pairs = pairs[LABELS[pairs[:, 0]] != LABELS[pairs[:, 1]]]
    transformer = LinkFeatures(ESTIMATOR, GRAPH if is_cross_fitted else train)
    table = transformer.set_output(transform="pandas").fit_transform([*pairs, *pairs[:, ::-1]])
    assert roc_auc_score(np.repeat([1, 0], len(pairs)), table["flow"]) > 0.97


def test_link_examples_keep_direction():
    pairs, y = link_examples(SMALL_GRAPH, SMALL_GRAPH, random_state=0)
    assert {"".join(pair) for pair in pairs[y == 1]} == set(EDGES) - {"cc"}


@pytest.mark.parametrize(("match_degrees", "targets"), [(False, "abcde"), (True, "abcd")])
def test_non_edges_are_ordered_pairs(match_degrees, targets):
    expected = {u + v for u in "abcde" for v in targets if u != v} - set(EDGES)
    pairs = sample_non_edges(SMALL_GRAPH, len(expected), match_degrees=match_degrees)
    assert {"".join(pair) for pair in pairs} == expected
    with pytest.raises(ValueError, match="Cannot sample"):
        sample_non_edges(SMALL_GRAPH, len(expected) + 1, match_degrees=match_degrees)


def test_directed_modularity_matches_networkx():
    matrix = np.triu(np.random.default_rng(0).random((9, 9)), -1)
    network, labels = nx.DiGraph(matrix), np.arange(9) // 3
    expected = nx.community.modularity(network, np.arange(9).reshape(3, 3), resolution=0.7)
    for graph in network, Graph(network), igraph.Graph.Weighted_Adjacency(matrix):
        assert_allclose(modularity(graph, labels, 0.7), expected)
    assert_allclose(modularity(matrix, labels, 0.7, directed=True), expected)
    assert modularity(network, labels, directed=False) == modularity(matrix, labels)


def test_plot_draws_edges_of_both_directions():
    model = ComE(16, random_state=0).fit(SMALL_GRAPH)
    ax = plot.communities(model, SMALL_GRAPH, ax=Figure().subplots())
    (lines,) = (each for each in ax.collections if isinstance(each, LineCollection))
    assert len(lines.get_segments()) == len({frozenset(edge) for edge in EDGES if edge != "cc"})
