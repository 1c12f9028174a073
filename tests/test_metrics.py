"""Ranking and community metrics, compared with scikit-learn, networkx and known values."""

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import (
    average_precision_score,
    f1_score,
    ndcg_score,
    normalized_mutual_info_score,
    precision_score,
    recall_score,
    roc_auc_score,
)

from skembed import Graph, metrics

RNGS = st.integers(0, 10_000).map(np.random.default_rng)

# The two graphs have the same ids, in different orders.
TRAIN_GRAPH = Graph.from_edges([("u1", "tea"), ("u2", "jam"), ("u2", "rye")], bipartite=True)
TEST_GRAPH = Graph.from_edges([("u2", "tea"), ("u1", "rye"), ("u1", "jam")], bipartite=True)
TRAIN_ORDER_SCORES = [[0, 2, 1], [3, 0, 0]]
RECOMMENDATIONS = {
    "id": ["u1", "u1", "u2", "u2"],
    "rank": [2, 1, 1, 2],
    "column": ["rye", "fig", "tea", "jam"],
}


def make_barbell_adjacency():
    """Return two triangles joined by one edge, followed by an isolated node."""
    network = nx.barbell_graph(3, 0)
    network.add_node(6)
    return nx.to_numpy_array(network)


@settings(max_examples=25)
@given(RNGS, st.integers(1, 9))
def test_ranking_metrics_match_scikit_learn(rng, k):
    scores = rng.random((6, 9))
    is_relevant = rng.random((6, 9)) < 0.3
    is_relevant[0] = False
    is_relevant[1, 0] = True
    recommended = np.argsort(-scores, axis=1)
    relevant = sparse.csr_array(is_relevant * rng.uniform(1, 9, (6, 9)))

    is_evaluated_row = is_relevant.any(axis=1)
    y_true = is_relevant[is_evaluated_row]
    y_score = scores[is_evaluated_row]
    y_pred = np.argsort(recommended, axis=1)[is_evaluated_row] < k
    for metric, reference_metric in [
        (metrics.precision_at_k, precision_score),
        (metrics.recall_at_k, recall_score),
        (metrics.f1_at_k, f1_score),
    ]:
        expected = reference_metric(y_true, y_pred, average="samples")
        assert_allclose(metric(recommended, relevant, k), expected)
    assert_allclose(metrics.ndcg_at_k(recommended, relevant, k), ndcg_score(y_true, y_score, k=k))
    assert_allclose(
        metrics.map_at_k(recommended, relevant),
        average_precision_score(y_true, y_score, average="samples"),
    )


@pytest.mark.parametrize(
    ("metric", "params", "expected"),
    [
        (metrics.precision_at_k, {}, (2 / 3 + 1 / 3) / 3),
        (metrics.recall_at_k, {}, (2 / 4 + 1 / 2) / 3),
        (metrics.mrr_at_k, {}, (1 + 1 / 2) / 3),
        (metrics.f1_at_k, {}, (4 / 7 + 2 / 5) / 3),
        (metrics.f1_at_k, {"protocol": "bine"}, 1 / 3),
        (metrics.map_at_k, {}, (5 / 9 + 1 / 4) / 3),
        (metrics.map_at_k, {"protocol": "bine"}, (5 / 12 + 1 / 4) / 3),
        (metrics.ndcg_at_k, {}, (1.5 / 2.13093 + 0.63093 / 1.63093) / 3),
        (metrics.ndcg_at_k, {"protocol": "bine"}, (1.5 / 2.56161 + 0.63093 / 1.63093) / 3),
    ],
)
def test_ranking_metrics_known_values(metric, params, expected):
    recommended = [[0, 4, 1, 2], [0, 1, -1, -1], [-1, -1, -1, -1], [0, 1, 2, 3]]
    relevant = [[1, 1, 1, 1, 0], [0, 1, 0, 0, 1], [0, 0, 0, 0, 1], [0, 0, 0, 0, 0]]
    assert_allclose(metric(recommended, relevant, 3, **params), expected, rtol=1e-5)
    assert metric([[0]], Graph([[0, 1]]), **params) == 0


@pytest.mark.parametrize(
    ("recommended", "k", "message"),
    [
        ((np.array([[0]]), np.array([[0.5]])), 1, "pass only the indices"),
        ([[0.0, 1.0]], 1, "column indices, got dtype float64"),
        ([[0], [1]], 1, "as many rows as relevant, 1, got 2"),
        ([[0, 1]], 3, "k must be"),
        ([[0, 1]], 0, "k must be"),
        ([[0, 1]], 1.5, "k must be"),
        ([[0, 3]], 2, "indices from 0 to 2.*got values from 0 to 3"),
        ([[0, -2]], 2, "-1 for padding, got values from -2"),
        ([[1, 1]], 2, "index 1 more than once in row 0"),
    ],
)
def test_invalid_recommended_indices_raise(recommended, k, message):
    with pytest.raises(ValueError, match=message):
        metrics.recall_at_k(recommended, [[0, 1, 0]], k)


@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame])
def test_recommendation_frame_is_matched_by_id(frame_class):
    recommended = frame_class(RECOMMENDATIONS)
    rank_2_discount = 1 / np.log2(3)
    expected_ndcg = (rank_2_discount / (1 + rank_2_discount) + 1) / 2
    assert_allclose(metrics.ndcg_at_k(recommended, TEST_GRAPH, 2), expected_ndcg)
    assert metrics.precision_at_k(recommended, TEST_GRAPH, 4) == 0.25
    assert metrics.mrr_at_k(recommended, TEST_GRAPH, 1) == 0.5


@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame])
def test_row_without_recommendations_warns_and_scores_zero(frame_class):
    message = "1 rows have held-out edges but no recommendations"
    with pytest.warns(UserWarning, match=message) as records:
        assert metrics.recall_at_k(frame_class(RECOMMENDATIONS)[2:], TEST_GRAPH) == 0.5
    assert records[0].filename == __file__


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"id": ["x", "x", "y", "y"]}, "only unknown ids"),
        ({"rank": [1, 0, 0, 1]}, "at least 1, got a minimum of 0"),
        ({"rank": [2.0, 1.5, 1.0, 2.0]}, "got non-integer values"),
        ({"rank": [1, 1, 1, 2]}, "must be unique, got 1 duplicates"),
    ],
)
def test_invalid_recommendation_frame_raises(overrides, message):
    with pytest.raises(ValueError, match=message):
        metrics.recall_at_k(pd.DataFrame(RECOMMENDATIONS | overrides), TEST_GRAPH)


@pytest.mark.parametrize(
    ("metric", "predictions"),
    [(metrics.precision_at_k, [[1], [0]]), (metrics.ranking_auc, TRAIN_ORDER_SCORES)],
)
def test_indices_require_training_node_order(metric, predictions):
    with pytest.raises(ValueError, match=r"test\.reindex_like\(train\)"):
        metric(predictions, TEST_GRAPH)
    assert metric(predictions, TEST_GRAPH.reindex_like(TRAIN_GRAPH)) == 1


@settings(max_examples=25)
@given(RNGS, st.integers(3, 20), st.sampled_from([np.int8, np.float32, np.float64]))
def test_ranking_auc_matches_scikit_learn(rng, n_columns, dtype):
    scores = rng.integers(-2, 3, (6, n_columns)).astype(dtype)
    scores.flags.writeable = False
    relevant, exclude = rng.random((2, 6, n_columns)) < 0.3
    relevant[0, :2] = [True, False]
    exclude[0, :2] = False
    row_aucs = [
        roc_auc_score(y_true[is_ranked], y_score[is_ranked])
        for y_score, y_true, is_ranked in zip(scores, relevant, ~exclude, strict=True)
        if len(set(y_true[is_ranked])) == 2
    ]
    assert_allclose(metrics.ranking_auc(scores, relevant, exclude), np.mean(row_aucs))


def test_ranking_auc_with_infinite_scores():
    assert metrics.ranking_auc([[np.inf, np.inf, -np.inf]], [[1, 0, 0]]) == 0.75


def test_ranking_auc_uses_ids_of_scores():
    scores = pd.DataFrame(TRAIN_ORDER_SCORES, TRAIN_GRAPH.row_ids, TRAIN_GRAPH.column_ids)
    assert metrics.ranking_auc(scores, TEST_GRAPH) == 1


def test_ranking_auc_uses_ids_of_exclude():
    exclude = TRAIN_GRAPH.reindex(column_ids=[*TRAIN_GRAPH.column_ids, "fig"])
    scores = np.column_stack([TRAIN_ORDER_SCORES, [1.5, 0]])
    assert metrics.ranking_auc(scores, TEST_GRAPH, exclude=exclude) == 0.75


@settings(max_examples=25)
@given(RNGS, st.integers(6, 20), st.floats(0, 3))
def test_community_metrics_match_networkx(rng, n_nodes, resolution):
    network = nx.gnp_random_graph(n_nodes, 0.3, seed=int(rng.integers(100)))
    network.add_edges_from([(0, 0), (3, 3), *nx.path_graph(n_nodes).edges])
    nx.set_edge_attributes(network, {edge: rng.uniform(1, 9) for edge in network.edges}, "weight")
    adjacency = nx.to_scipy_sparse_array(network)
    labels = np.concatenate([[0, 4], rng.choice([0, 1, 4], n_nodes - 2)])
    communities = [set(np.flatnonzero(labels == label)) for label in np.unique(labels)]

    expected_modularity = nx.community.modularity(network, communities, resolution=resolution)
    expected_conductance = [
        nx.conductance(network, community, weight="weight") for community in communities
    ]
    for equivalent_labels in (labels, labels * 10**12, labels.astype(str)):
        actual_modularity = metrics.modularity(adjacency, equivalent_labels, resolution)
        assert_allclose(actual_modularity, expected_modularity, atol=1e-12)
        assert_allclose(metrics.conductance(adjacency, equivalent_labels), expected_conductance)


@pytest.mark.parametrize("label", [0, 10**6, 0.5])
def test_unassigned_nodes_do_not_form_community(label):
    labels = [label] * 3 + [-1] * 4
    assert_allclose(metrics.modularity(make_barbell_adjacency(), labels), 3 / 7 - 1 / 4)
    assert_allclose(metrics.conductance(make_barbell_adjacency(), labels), [1 / 7])


def test_all_nodes_unassigned():
    assert metrics.modularity(make_barbell_adjacency(), [-1] * 7) == 0
    assert metrics.conductance(make_barbell_adjacency(), [-1] * 7).shape == (0,)


def test_conductance_is_nan_if_either_volume_is_zero():
    assert_allclose(metrics.conductance(make_barbell_adjacency(), [0] * 6 + [1]), [np.nan, np.nan])


@pytest.mark.parametrize(
    "adjacency",
    [
        np.triu(make_barbell_adjacency()),
        make_barbell_adjacency() * 1e308,
        np.float32(make_barbell_adjacency() * 1e38),
    ],
    ids=["upper triangle", "large float64", "large float32"],
)
def test_modularity_is_invariant_to_direction_and_scale(adjacency):
    assert_allclose(metrics.modularity(adjacency, [0, 0, 0, 1, 1, 1, 1]), 6 / 7 - 1 / 2)


def test_labels_are_matched_by_id():
    network = nx.les_miserables_graph()
    communities = nx.community.louvain_communities(network, seed=0)
    expected = nx.community.modularity(network, communities)
    labels = pd.Series(
        {node: label for label, members in enumerate(communities) for node in sorted(members)}
    )
    adjacency = nx.to_pandas_adjacency(network).iloc[:, ::-1]
    label_array = labels[adjacency.index].to_numpy()
    for equivalent_labels in (labels, labels.to_frame("community"), label_array):
        assert_allclose(metrics.modularity(adjacency, equivalent_labels), expected)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_array, pd.DataFrame])
def test_overlapping_nmi_of_equal_covers_is_one(convert):
    memberships = np.random.default_rng(0).random((50, 4)) < 0.3
    assert_allclose(metrics.overlapping_nmi(convert(memberships), memberships[:, ::-1]), 1)


@pytest.mark.parametrize(("n_communities", "n_found"), [(20, 0), (20, 1), (20, 7), (1500, 1000)])
def test_overlapping_nmi_is_fraction_of_communities_found(n_communities, n_found):
    true = sparse.kron(sparse.eye_array(n_communities), np.ones((10, 1)), format="csr")
    assert_allclose(metrics.overlapping_nmi(true, true[:, :n_found]), n_found / n_communities)
    assert_allclose(metrics.overlapping_nmi(true[:, :n_found], true), n_found / n_communities)


def test_overlapping_nmi_of_two_communities_is_their_binary_nmi():
    true, predicted = np.arange(20) < 8, (np.arange(20) >= 1) & (np.arange(20) < 11)
    expected = normalized_mutual_info_score(true, predicted, average_method="max")
    assert_allclose(metrics.overlapping_nmi(true[:, None], predicted[:, None]), expected)


@pytest.mark.parametrize(
    "predicted", [[0, 0, 1, 1], [1, 0, 1, 0]], ids=["complement", "independent"]
)
def test_overlapping_nmi_of_unrelated_community_is_zero(predicted):
    assert_allclose(metrics.overlapping_nmi(np.c_[[1, 1, 0, 0]], np.c_[predicted]), 0, atol=1e-12)


def test_overlapping_nmi_matches_rows_by_id():
    memberships = pd.DataFrame([[1, 0], [1, 1], [0, 1], [0, 0], [1, 0]], index=list("abcde"))
    assert_allclose(metrics.overlapping_nmi(memberships, memberships.loc[list("cdeab")]), 1)


def test_invalid_protocol_raises():
    with pytest.raises(ValueError, match="protocol must be 'standard' or 'bine', got 'other'"):
        metrics.f1_at_k([[0]], [[1]], protocol="other")


@pytest.mark.parametrize(
    ("metric", "args", "message"),
    [
        (metrics.ndcg_at_k, ([[0]], [[0, 0]]), "relevant must have at least one edge"),
        (metrics.ranking_auc, ([[1, 2]], [[1], [0]]), "relevant must have the shape"),
        (metrics.ranking_auc, ([[1, 2]], [[1, 0]], [[1]]), "exclude must have the shape"),
        (metrics.ranking_auc, ([[1, np.nan]], [[1, 0]]), "NaN in row 0"),
        (metrics.ranking_auc, ([[1, 2]], [[1, 0]], [[0, 1]]), "At least one row must have both"),
        (metrics.ranking_auc, (sparse.eye_array(2), np.eye(2)), "scores must be a dense"),
        (metrics.modularity, (np.ones((2, 3)), [0, 0]), "adjacency must be square"),
        (metrics.modularity, (np.zeros((2, 2)), [0, 0]), "adjacency must have at least one edge"),
        (metrics.modularity, (np.ones((2, 2)), [0, 0], -1), "resolution must be"),
        (metrics.overlapping_nmi, ([0, 1], np.eye(2)), "memberships_true must have shape"),
        (metrics.overlapping_nmi, (np.eye(2), np.eye(2) / 2), "only 0 and 1, got 0.5"),
        (metrics.overlapping_nmi, (np.eye(2), np.eye(3)), "number of rows, got 2 and 3"),
        (metrics.conductance, (np.ones((2, 2)), [0]), r"labels must have shape \(2,\)"),
        (metrics.conductance, (np.ones((2, 2)), [0, np.nan]), "labels must not contain NaN"),
    ],
)
def test_invalid_input_raises(metric, args, message):
    with pytest.raises(ValueError, match=message):
        metric(*args)
