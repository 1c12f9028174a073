"""Fitting BiNE, and its index-based methods."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity

from skembed import BiNE, Graph, datasets
from skembed.metrics import ndcg_at_k
from skembed.model_selection import split_edges

N_ROWS, N_COLUMNS = 900, 400
MATRIX, ROW_LABELS, COLUMN_LABELS = datasets.make_bipartite_communities(
    N_ROWS, N_COLUMNS, 8, inside=0.85, random_state=0
)
TRAIN, TEST = split_edges(MATRIX, 0.2, random_state=0)


@pytest.fixture(scope="module")
def model(device):
    return BiNE(device=device, random_state=0).fit(TRAIN)


@pytest.fixture(scope="module")
def popularity_ndcg():
    """The NDCG of recommending the most popular columns that a row is not linked to."""
    scores = np.where(TRAIN.toarray() > 0, -1, (TRAIN > 0).sum(axis=0))
    return ndcg_at_k(np.argsort(-scores, axis=1)[:, :10], TEST)


def compute_ndcg(model, rows=slice(None), train=TRAIN):
    return ndcg_at_k(model.recommend(train[rows])[0], TEST[rows])


def test_recommendations_outperform_popularity(model, popularity_ndcg):
    assert compute_ndcg(model) > 1.5 * popularity_ndcg


def test_out_of_sample_rows_are_nearly_as_accurate_as_fitted_rows(model, device):
    partial_model = BiNE(device=device, random_state=0).fit(TRAIN[150:])
    assert compute_ndcg(partial_model, slice(150)) > 0.9 * compute_ndcg(model, slice(150))


def test_predict_links_matches_predict(model):
    rows, columns = np.random.default_rng(0).integers(0, N_COLUMNS, (2, 3000))
    expected = model.predict(TRAIN)[rows, columns]
    assert_allclose(model.predict_links(rows, columns), expected, atol=1e-4)


def test_recommend_returns_top_unlinked_columns_of_predict(model):
    scores = model.predict(TRAIN)
    scores[TRAIN.nonzero()] = -np.inf
    top_columns, top_scores = model.recommend(TRAIN, n=7)
    assert_array_equal(top_scores, np.take_along_axis(scores, top_columns, axis=1))
    assert_array_equal(top_scores, -np.sort(-scores, axis=1)[:, :7])


def test_recommend_pads_when_too_few_columns_are_eligible(model):
    row = np.ones((1, N_COLUMNS))
    row[0, [3, 9]] = 0
    columns, scores = model.recommend(row, n=500)
    assert sorted(columns[0, :2]) == [3, 9]
    assert (columns[0, 2:] == -1).all()
    assert np.isneginf(scores[0, 2:]).all()
    assert len(model.recommendations(row)) == 2


def test_transform_columns_reproduces_column_embedding(model):
    assert_array_equal(model.transform_columns(TRAIN.T), model.column_embedding_)


def test_out_of_sample_column_scores_highest_with_its_community(model):
    edges = (ROW_LABELS == 2) & (np.arange(N_ROWS) % 4 == 0)
    scores = model.embedding_ @ model.transform_columns(edges[None])[0]
    assert (ROW_LABELS[np.argsort(-scores)[:50]] == 2).mean() > 0.9


def test_transform_columns_rejects_untransposed_input(model):
    with pytest.raises(ValueError, match=r"\(n_queries, 900\).*got shape \(900, 400\).*X\.T"):
        model.transform_columns(TRAIN)


@pytest.mark.parametrize("side", ["rows", "columns"])
def test_similar_nodes_are_ranked_by_shrunk_cosine_similarity(model, side):
    vectors = model.embedding_ if side == "rows" else model.column_embedding_
    degrees = (TRAIN > 0).sum(axis=1 if side == "rows" else 0)
    expected = cosine_similarity(vectors[:, :-1])[11] * degrees / (degrees + 3)
    expected[11] = -1
    table = getattr(model, f"similar_{side}")([4, 11], n=3)
    actual = table[table["id"] == 11]
    assert_allclose(actual["score"], -np.sort(-expected)[:3], atol=1e-5)
    assert_allclose(actual["score"], expected[actual["similar"]], atol=1e-5)


@pytest.mark.parametrize(
    "parameters",
    [
        {"alpha": 1},
        {"alpha": 0},
        {"beta": 1},
        {"gamma": 0.1},
        {"centrality": "degree"},
        {"centrality": "pagerank"},
        {"min_walks": 4},
        {"max_walks": 2},
        {"stop_probability": 0.9},
        {"window": 12},
        {"negative_sampling": "frequency"},
    ],
    ids=str,
)
def test_parameter_changes_vectors_and_preserves_accuracy(
    model, device, popularity_ndcg, parameters
):
    # test_walks.py checks that the changes come from the walk terms.
    other = BiNE(device=device, random_state=0, **parameters).fit(TRAIN)
    assert np.abs(other.embedding_ - model.embedding_).max() > 0.001
    assert np.abs(other.column_embedding_ - model.column_embedding_).max() > 0.001
    assert compute_ndcg(other) > 1.3 * popularity_ndcg


def test_training_is_stable_with_heavy_tailed_weights(device, popularity_ndcg):
    counts = TRAIN.astype(np.float64, copy=True)
    counts.data = np.minimum(np.ceil(np.random.default_rng(0).pareto(0.5, counts.nnz)), 350_000)
    assert counts.max() == 350_000
    model = BiNE(device=device, random_state=0).fit(counts)
    assert compute_ndcg(model, train=counts) > 1.2 * popularity_ndcg


@pytest.mark.parametrize("regularization", ["auto", 0.02])
def test_training_is_stable_on_dense_blocks(device, regularization):
    blocks = np.kron(np.eye(5), np.ones((200, 200)))
    model = BiNE(regularization=regularization, device=device, random_state=0).fit(blocks)
    queries = blocks[::20]
    scores = model.predict(queries)
    assert scores[queries > 0].min() > scores[queries == 0].max()


def test_weights_determine_ranking_on_complete_graph(device):
    is_preferred = ROW_LABELS[:200, None] == COLUMN_LABELS[:100]
    weights = np.where(is_preferred, 10.0, 1.0)
    scores = BiNE(device=device, random_state=0).fit(weights).predict(weights)
    assert is_preferred[np.arange(200), scores.argmax(axis=1)].mean() > 0.9


def test_column_linked_to_all_rows_preserves_accuracy(device, popularity_ndcg):
    train = sparse.hstack([TRAIN, np.ones((N_ROWS, 1))]).tocsr()
    model = BiNE(device=device, random_state=0).fit(train)
    assert compute_ndcg(model, train=train) > 1.5 * popularity_ndcg


@pytest.mark.parametrize(
    ("X", "remedy"),
    [
        (np.array([[0, 1], [2, 3]]), "predict_links"),
        (pd.DataFrame({"user": ["a"], "item": ["b"]}), "bipartite=True"),
        ([("a", "b")], "predict_links"),
        (TRAIN.T, r"pass X\.T"),
    ],
)
def test_predict_rejects_pairs_and_transposed_input(model, X, remedy):
    with pytest.raises(ValueError, match=remedy):
        model.predict(X)


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        ([0], [400], "column.*400"),
        ([-1], [0], "row.*-1"),
        ([0, 1], [0], "got 2 rows and 1 columns"),
        (["a"], [0], "integer.*score_links"),
    ],
)
def test_predict_links_rejects_invalid_indices(model, rows, columns, message):
    with pytest.raises(ValueError, match=message):
        model.predict_links(rows, columns)


def test_score_rejects_rows_without_edges_to_hold_out(model):
    with pytest.raises(ValueError, match="at least one held-out positive edge in X, got 0"):
        model.score(TRAIN.multiply(np.cumsum(TRAIN.toarray() > 0, axis=1) == 1).tocsr())


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"min_walks": 9, "max_walks": 3}, "min_walks=9 must not exceed max_walks=3"),
        ({"alpha": 0, "gamma": 0}, "gamma=0 requires .* got alpha=0 and beta=0.1"),
        ({"beta": 0, "gamma": 0}, "gamma=0 requires .* got alpha=0.1 and beta=0"),
    ],
)
def test_fit_rejects_inconsistent_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        BiNE(**parameters).fit(TRAIN)


@pytest.fixture(scope="module")
def network():
    return nx.davis_southern_women_graph()


@pytest.fixture(scope="module")
def network_model(network):
    return BiNE(random_state=0).fit(network)


def test_results_use_networkx_node_ids(network, network_model):
    table = network_model.recommendations(network, n=2)
    assert set(table["id"]) == set(network.graph["top"])
    assert not any(map(network.has_edge, table["id"], table["column"]))
    assert network_model.column_vectors().index.tolist() == network.graph["bottom"]
    neighbors = network_model.similar_columns("E1", n=3)["similar"]
    assert set(neighbors) <= {"E2", "E3", "E4", "E5", "E6"}


def test_similar_rows_rejects_unknown_id(network_model):
    with pytest.raises(ValueError, match="'Nobody'"):
        network_model.similar_rows(["Nobody"])


def test_transform_rejects_transposed_graph(network, network_model):
    with pytest.raises(ValueError, match=r"pass X\.T"):
        network_model.transform(Graph.from_networkx(network, bipartite=True).T)


def test_warm_start_keeps_tuned_values_and_learns_new_nodes(model, device):
    warm_model = BiNE(warm_start=True, device=device, random_state=0).fit(TRAIN[:750, :340])
    previous_factors = warm_model.embedding_[:, :-1].ravel()
    previous_regularization = warm_model.regularization_
    warm_model.fit(TRAIN)
    assert warm_model.n_iter_ == 1
    assert warm_model.regularization_ == previous_regularization
    assert np.corrcoef(previous_factors, warm_model.embedding_[:750, :-1].ravel())[0, 1] > 0.8
    assert compute_ndcg(warm_model) > 0.95 * compute_ndcg(model)


@settings(max_examples=30)
@given(
    matrix=arrays(
        float,
        array_shapes(min_dims=2, max_dims=2, max_side=14),
        elements=st.sampled_from([0, 0, 1, 2, 5]),
    ).filter(np.any),
    n_components=st.sampled_from([1, 2, 3, 40]),
    parameters=st.sampled_from(
        [
            {},
            {"regularization": 0},
            {"max_iter": 1},
            {"gamma": 0},
            {"weighting": "ratings"},
            {"path_weight": 0},
        ]
    ),
)
@pytest.mark.filterwarnings("ignore:Every weight in X is 1")  # A generated row can be all ones.
def test_scores_are_finite_and_consistent_on_small_graphs(matrix, n_components, parameters):
    model = BiNE(n_components, warm_start=True, random_state=0, **parameters)
    rows, columns = np.indices(matrix.shape).reshape(2, -1)
    for _ in range(3):  # A cold start, then warm starts.
        scores = model.fit(matrix).predict(matrix)
        assert np.isfinite(scores).all()
        assert_allclose(model.predict_links(rows, columns), scores.ravel(), atol=1e-3)
        assert_array_equal(model.transform(matrix[-1:]), model.embedding_[-1:])
        assert_array_equal(model.transform_columns(matrix.T), model.column_embedding_)
