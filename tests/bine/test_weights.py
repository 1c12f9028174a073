"""The interpretation of edge weights as counts or as ratings."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg

from skembed import BiNE, Graph
from tests.bine.samples import N_COLUMNS, make_graph, make_purchases, make_table

MATRIX, ROW_LABELS, COLUMN_LABELS = make_purchases()
CATEGORY, CATEGORY_COLUMNS = 3, [103, 203, 303]


def fit_model(X, **parameters):
    return BiNE(random_state=0, **parameters).fit(X)


@pytest.fixture(scope="module")
def ratings_model():
    ratings = MATRIX.copy()
    ratings.data = np.random.default_rng(0).choice([1.0, 2, 3, 4, 4, 5, 5], ratings.nnz)
    return fit_model(Graph(ratings))


@pytest.mark.parametrize(
    ("weights", "is_rating_scale"),
    [
        ([1, 2, 3, 4, 4, 5], True),
        ([0.5, 3.5, 4, 5], True),
        ([1, 1, 1, 1, 2, 2, 3, 5], False),
        ([1, 400, 500, 600], False),
        ([1, 2, 2], False),
    ],
)
def test_auto_weighting_distinguishes_ratings_from_counts(weights, is_rating_scale):
    model = fit_model(linalg.circulant(weights))
    assert (model.weighting_ == "ratings") == is_rating_scale


@pytest.mark.parametrize(
    ("within_weight", "between_weight", "expected"), [(20, 1, "strengths"), (1, 99, "ignore")]
)
def test_auto_weighting_uses_counts_only_if_predictive(within_weight, between_weight, expected):
    counts = make_purchases(within_fraction=0.6)[0].tocoo()
    is_within = ROW_LABELS[counts.row] == COLUMN_LABELS[counts.col]
    noise = np.random.default_rng(0).uniform(1, 2, counts.nnz)
    counts.data = np.where(is_within, within_weight, between_weight) * noise
    assert fit_model(counts).weighting_ == expected
    assert fit_model(counts, weighting="strengths").weighting_ == "strengths"


def test_unweighted_query_gets_typical_count():
    counts = MATRIX.copy()
    counts.data = np.random.default_rng(0).lognormal(6, 1, counts.nnz)  # The median is about 400.
    model = fit_model(Graph(counts), weighting="strengths")
    query = Graph.from_edges([("new", column) for column in CATEGORY_COLUMNS], bipartite=True)
    expected = model.recommendations(dict.fromkeys(CATEGORY_COLUMNS, 400))["column"]
    assert model.recommendations(query)["column"].tolist() == expected.tolist()
    assert np.mean(COLUMN_LABELS[expected] == CATEGORY) >= 0.9


def test_low_ratings_are_neither_positive_examples_nor_recommended(ratings_model):
    assert ratings_model.weighting_ == "ratings"
    columns = list(range(CATEGORY, 83, 10))

    def recommend_for_rating(rating):
        table = pd.DataFrame({"user": "new", "item": columns, "rating": rating})
        query = Graph.from_edges(table, bipartite=True)
        return ratings_model.recommendations(query)["column"].tolist()

    assert not set(recommend_for_rating(1)) & set(columns)
    assert CATEGORY not in COLUMN_LABELS[recommend_for_rating(1)]
    assert recommend_for_rating(4) == ratings_model.recommendations(columns)["column"].tolist()
    assert np.mean(COLUMN_LABELS[recommend_for_rating(5)] == CATEGORY) >= 0.9


def test_binary_input_to_ratings_model_warns_with_working_remedy(ratings_model):
    row = np.zeros((1, N_COLUMNS))
    row[0, CATEGORY_COLUMNS] = 1
    with pytest.warns(UserWarning, match="a low rating.*X > 0"):
        ratings_model.recommend(row)
    assert np.mean(COLUMN_LABELS[ratings_model.recommend(row > 0)[0]] == CATEGORY) >= 0.8


@pytest.mark.parametrize("values", [[0, 1, 1], [-1, 1, 1], [-2, -1, 1, 2], [0, 3, 4, 5], [1, 4, 5]])
def test_dislikes_are_never_recommended(values):
    table = make_table(MATRIX[:300, :100])
    table["rating"] = np.random.default_rng(0).choice(values, len(table))
    graph = make_graph(table)
    model, dislikes = fit_model(graph, n_components=8), table[table["rating"] == values[0]]
    disliked_pairs = set(zip(dislikes["user"], dislikes["item"], strict=True))
    for X in None, graph:
        actual = model.recommendations(X, 100, keep_known=True)
        assert not disliked_pairs & set(zip(actual["id"], actual["column"], strict=True))
    actual = model.recommend_rows(graph.column_ids, 300, keep_known=True)
    assert not disliked_pairs & set(zip(actual["row"], actual["id"], strict=True))


@pytest.mark.parametrize("dislike", [1, 0, -5])
def test_dislikes_lower_similar_columns(ratings_model, dislike):
    likes, dislikes = dict.fromkeys([13, 23, 14, 24], 5), dict.fromkeys([33, 43, 53], dislike)

    def count_category(query):
        columns = ratings_model.recommendations(query, 20, block=list(dislikes))["column"]
        return np.sum(COLUMN_LABELS[columns] == CATEGORY)

    assert count_category(likes | dislikes) < 0.7 * count_category(likes)


def test_every_positive_rating_of_signed_scale_is_an_edge():
    table = make_table(MATRIX[:300, :100])
    table["rating"] = np.random.default_rng(0).choice([-5, -1, 1, 2, 4, 5], len(table))
    assert fit_model(make_graph(table)).column_degrees_.sum() == np.sum(table["rating"] > 0)


@pytest.mark.parametrize("weighting", ["auto", "ratings"])
def test_summed_duplicate_does_not_stretch_rating_scale(weighting):
    ratings = MATRIX[:300].copy()
    ratings.data = np.random.default_rng(0).choice([1.0, 2, 3, 4, 4, 5, 5], ratings.nnz)
    ratings.data[0] = 10
    model = fit_model(ratings, weighting=weighting)
    assert model.column_degrees_.sum() == np.sum(ratings.data >= 3)


def test_event_counts_are_not_ratings():
    table = make_table(MATRIX[:100])
    counts = np.random.default_rng(0).choice([1, 3, 4, 5], len(table))
    graph = make_graph(table.loc[table.index.repeat(counts)])
    model = fit_model(graph)
    assert model.column_degrees_.sum() == len(table)
    assert (model.transform(graph) == model.embedding_).all()
