"""LinkFeatures, compared with directly fitted estimators and with networkx."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from skembed import ComE, Graph, LinkFeatures, datasets
from skembed.model_selection import link_examples, split_edges
from tests.features.samples import (
    ADJACENCY,
    BIADJACENCY,
    BIPARTITE_GRAPH,
    GRAPH,
    make_bine,
    make_come,
)

PAIR_FRAME = pd.DataFrame({"source": ["n1", "n5"], "target": ["n2", "n1"]}, index=[10, 20])


@pytest.mark.parametrize("bipartite", [False, True])
@pytest.mark.parametrize("combine", ["hadamard", "average", "l1", "l2", "concatenate"])
def test_binary_operators(reference_come, reference_bine, combine, bipartite):
    if bipartite:
        features = LinkFeatures(make_bine(), BIPARTITE_GRAPH, combine=combine, known_edges="keep")
        u, v = reference_bine.embedding_[[1, 5]], reference_bine.column_embedding_[[57, 58]]
    else:
        features = LinkFeatures(make_come(), GRAPH, combine=combine, known_edges="keep")
        u, v = reference_come.embedding_[[1, 5]], reference_come.embedding_[[2, 1]]
    expected_by_operator = {
        "hadamard": u * v,
        "average": (u + v) / 2,
        "l1": abs(u - v),
        "l2": (u - v) ** 2,
        "concatenate": np.hstack([u, v]),
    }
    with config_context(transform_output="pandas"):
        actual = features.fit_transform(PAIR_FRAME)
    assert_allclose(actual, expected_by_operator[combine], rtol=1e-6)
    assert actual.index.tolist() == [10, 20]
    assert actual.columns.is_unique
    assert actual.columns.tolist() == features.get_feature_names_out().tolist()


def test_swapped_columns_raise():
    features = LinkFeatures(make_come(), GRAPH).fit(PAIR_FRAME)
    with pytest.raises(ValueError, match="same order"):
        features.transform(PAIR_FRAME[["target", "source"]])


def test_scores_match_networkx(reference_come):
    network = nx.from_scipy_sparse_array(ADJACENCY)
    pairs = [(node, (7 * node + 1) % 120) for node in range(120)]
    u, v = reference_come.embedding_[np.transpose(pairs)]
    degrees = np.sort([[network.degree[node] for node in pair] for pair in pairs])
    adamic_adar = [score for _, _, score in nx.adamic_adar_index(network, pairs)]
    assert max(adamic_adar) > 0
    expected = {
        "product": (u * v).sum(axis=1),
        "cosine": np.diag(cosine_similarity(u, v)),
        "log_smaller_degree": np.log1p(degrees[:, 0]),
        "log_larger_degree": np.log1p(degrees[:, 1]),
        "log_adamic_adar": np.log1p(adamic_adar),
        "isolated": degrees[:, 0] == 0,
    }

    features = LinkFeatures(make_come(), ADJACENCY, known_edges="keep").set_output(
        transform="pandas"
    )
    actual = features.fit_transform(pairs)
    assert actual.columns.tolist() == list(expected)
    assert_allclose(actual, np.column_stack(list(expected.values())), atol=1e-5)


@pytest.mark.parametrize("is_cross_fitted", [False, True])
def test_scores_are_batch_invariant(is_cross_fitted):
    pairs = np.random.default_rng(0).integers(120, size=(2500, 2))
    features = LinkFeatures(make_come(), ADJACENCY).fit(pairs if is_cross_fitted else None)
    expected = np.vstack([features.transform(batch) for batch in np.split(pairs, 5)])
    assert_array_equal(features.transform(pairs), expected)


def test_unknown_id_is_scored_as_isolated_node():
    features = LinkFeatures(make_come(), ADJACENCY, handle_unknown="neutral")
    actual = features.fit_transform([(5, "unknown")])
    assert_allclose(actual[0, 2:], [0, np.log1p(ADJACENCY[[5]].nnz), 0, 1], rtol=1e-6)


def test_bipartite_scores_have_row_and_column_degrees():
    actual = LinkFeatures(make_bine(), BIADJACENCY).fit_transform([(3, 5)])
    degrees = [BIADJACENCY[[3]].nnz, BIADJACENCY[:, [5]].nnz]
    assert_allclose(actual[0, 2:4], np.log1p(degrees), rtol=1e-6)


def test_frozen_bine_folds_in_both_sides(reference_bine):
    features = LinkFeatures(FrozenEstimator(reference_bine), BIADJACENCY, combine="hadamard")
    expected = reference_bine.embedding_[[1, 80]] * reference_bine.column_embedding_[[2, 59]]
    assert_allclose(features.fit_transform([(1, 2), (80, 59)]), expected, atol=1e-5)


def test_classifier_on_scores_outperforms_dot_product():
    adjacency, _ = datasets.make_communities(1000, 5, mean_degree=10, random_state=0)
    observed_edges, test_edges = split_edges(adjacency, random_state=0)
    embedded_edges, train_edges = split_edges(observed_edges, random_state=0)
    train_pairs, y_train = link_examples(train_edges, adjacency, random_state=0)
    test_pairs, y_test = link_examples(test_edges, adjacency, random_state=0)
    X_train = LinkFeatures(make_come(), embedded_edges).fit_transform(train_pairs)
    X_test = LinkFeatures(make_come(), observed_edges).fit_transform(test_pairs)

    classifier = LogisticRegression().fit(X_train, y_train)
    classifier_auc = roc_auc_score(y_test, classifier.decision_function(X_test))
    dot_product_auc = roc_auc_score(y_test, X_test[:, 0])
    assert classifier_auc > dot_product_auc + 0.02


def compute_cross_validated_auc(features, classifier, pairs, y):
    pipeline = make_pipeline(features, classifier)
    return cross_val_score(pipeline, pairs, y, cv=3, scoring="roc_auc").mean()


@pytest.mark.parametrize(
    ("estimator", "classifier"),
    [
        (make_come(n_components=64), LogisticRegression()),
        (make_bine().set_params(n_components=32), DecisionTreeClassifier(max_depth=5)),
    ],
)
def test_edges_of_random_graph_are_unpredictable(estimator, classifier):
    adjacency = nx.to_scipy_sparse_array(nx.gnm_random_graph(400, 2000, seed=0))
    pairs, y = link_examples(adjacency, adjacency, random_state=0)
    features = LinkFeatures(estimator, adjacency)
    assert compute_cross_validated_auc(features, classifier, pairs, y) < 0.56
    features.set_params(known_edges="keep")
    assert compute_cross_validated_auc(features, classifier, pairs, y) > 0.7


def test_cross_validated_auc_matches_held_out_auc():
    adjacency, _ = datasets.make_communities(600, 6, mean_degree=14, inside=0.9, random_state=0)
    train, test = split_edges(adjacency, random_state=0)
    pairs, y = link_examples(train, adjacency, random_state=0)
    test_pairs, y_test = link_examples(test, adjacency, random_state=0)
    features = LinkFeatures(ComE(32, max_iter=1, random_state=0), train)
    pipeline = make_pipeline(features, LogisticRegression()).fit(pairs, y)
    held_out_auc = roc_auc_score(y_test, pipeline.decision_function(test_pairs))
    assert held_out_auc > 0.8
    cross_validated_auc = compute_cross_validated_auc(features, LogisticRegression(), pairs, y)
    assert cross_validated_auc == pytest.approx(held_out_auc, abs=0.03)


@pytest.mark.parametrize("make_estimator", [make_come, make_bine])
def test_features_of_edge_equal_those_without_it(make_estimator):
    source, target = 0, int(ADJACENCY[[0]].indices[0])
    other_edge = (60, int(ADJACENCY[[60]].indices[0]))
    without_edge = ADJACENCY.tolil()
    without_edge[source, target] = without_edge[target, source] = 0
    actual, expected = (
        LinkFeatures(make_estimator(), graph).fit([other_edge]).transform([(source, target)])
        for graph in (ADJACENCY, without_edge)
    )
    assert_allclose(actual, expected, atol=1e-4)


def test_events_and_dislikes_of_pair_are_held_out():
    rows, columns = BIADJACENCY.nonzero()
    table = pd.DataFrame({"user": rows, "item": columns, "rating": 1 + columns % 5, "time": rows})
    pair = [(rows[0], columns[0])]

    def compute_product(rating, time):
        table.loc[0, ["rating", "time"]] = rating, time
        graph = Graph.from_edges(table, time="time", bipartite=True)
        return LinkFeatures(make_bine(), graph).fit_transform(pair)[0, 0]

    assert compute_product(5, 0) == pytest.approx(compute_product(-1, 1000), abs=1e-4)


def test_examples_that_fit_has_not_seen_raise():
    pairs, _ = link_examples(ADJACENCY, ADJACENCY, random_state=0)
    with pytest.raises(ValueError, match=r"720 of the 1,440 pairs.*Pass these pairs to fit"):
        LinkFeatures(make_come(), ADJACENCY).fit().transform(pairs)


@pytest.mark.parametrize(
    ("is_frozen", "graph", "combine"),
    [(True, ADJACENCY, "scores"), (True, None, "scores"), (False, ADJACENCY, "hadamard")],
)
def test_edges_that_cannot_be_held_out_raise(reference_come, is_frozen, graph, combine):
    pairs, _ = link_examples(ADJACENCY, ADJACENCY, random_state=0)
    estimator = FrozenEstimator(reference_come) if is_frozen else make_come()
    features = LinkFeatures(estimator, graph, combine=combine)
    with pytest.raises(ValueError, match="split_edges"):
        features.fit(pairs)
    assert len(features.set_params(known_edges="keep").fit_transform(pairs)) == len(pairs)


def test_split_edges_recipe_is_accepted_for_per_dimension_features():
    embedded_edges, held_out_edges = split_edges(ADJACENCY, random_state=0)
    pairs, _ = link_examples(held_out_edges, ADJACENCY, random_state=0)
    actual = LinkFeatures(make_come(), embedded_edges, combine="hadamard").fit_transform(pairs)
    u, v = make_come().fit_transform(embedded_edges)[pairs.T]
    assert_array_equal(actual, u * v)


def test_graph_with_one_edge_is_cross_fitted():
    features = LinkFeatures(ComE(4), Graph.from_edges([("a", "b")]))
    assert_array_equal(features.fit_transform([("a", "b")]), [[0, 0, 0, 0, 0, 1]])
