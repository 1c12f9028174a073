"""Incremental updates."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skembed import BiNE, Graph, load, save
from skembed.metrics import ndcg_at_k
from skembed.model_selection import split_edges
from tests.bine.samples import DAY, START_TIME, make_events, make_graph, make_purchases, make_table

MATRIX, ROW_LABELS, COLUMN_LABELS = make_purchases()


def fit_model(X, **parameters):
    return BiNE(32, random_state=0, **parameters).fit(X)


@pytest.fixture(scope="module")
def fitted_model():
    return fit_model(make_graph(make_table(MATRIX)))


@pytest.fixture
def model(fitted_model):
    return copy.copy(fitted_model)


def test_unfitted_model_is_fitted():
    actual = BiNE(32, random_state=0).partial_fit(MATRIX[:100])
    assert_array_equal(actual.embedding_, fit_model(MATRIX[:100]).embedding_)


def test_recommend_rows_reflects_update(model):
    top_row = model.recommend_rows(3, n=1)["row"].item()
    model.partial_fit(make_graph([(top_row, 3)]))
    table = model.recommend_rows(3)
    assert top_row not in set(table["row"])
    assert_allclose(table["score"], model.score_links(table["row"], table["id"]), atol=1e-4)


def test_new_row_is_ranked_like_query_of_its_edges(model):
    expected = model.recommendations([3, 13, 23])["column"]
    model.partial_fit(make_graph([("new", 3), ("new", 13), ("new", 23)]))
    assert set(model.recommendations(rows="new")["column"]) == set(expected)


def test_new_column_is_recommended_to_its_category(model):
    rows = np.flatnonzero(ROW_LABELS == 2)
    model.partial_fit(make_graph([(row, "new") for row in rows[:90]]))
    table = model.recommendations(n=5)
    recipients = set(table["id"][table["column"] == "new"])
    assert len(recipients & set(rows[90:])) > 0.8 * len(recipients) > 30
    assert not recipients & set(rows[:90])
    assert model.column_degrees_[-1] == 90


def test_small_update_keeps_recommendations_of_other_rows(model):
    rng, rows = np.random.default_rng(0), np.arange(100, 1500)
    before = model.recommendations(rows=rows)
    model.partial_fit(make_graph(rng.integers(100, size=(200, 2))))
    assert len(before.merge(model.recommendations(rows=rows), on=["id", "column"])) > 0.9 * 14000


def test_update_does_not_modify_previous_model(model, fitted_model):
    expected = fitted_model.predict(MATRIX[:20]), fitted_model.recommendations()
    model.partial_fit(make_graph([(row, 599) for row in range(50)]))
    assert_array_equal(fitted_model.predict(MATRIX[:20]), expected[0])
    pd.testing.assert_frame_equal(fitted_model.recommendations(), expected[1])


def test_many_updates_are_nearly_as_accurate_as_fit():
    train, test = split_edges(MATRIX, random_state=0)
    table = make_table(train).sample(frac=1, random_state=0)
    model = fit_model(make_graph(table[:9000]))
    for batch in np.array_split(np.arange(9000, len(table)), 10):
        model.partial_fit(make_graph(table.iloc[batch]))

    def compute_ndcg(model):
        columns = model.recommendations(rows=range(1500), handle_unknown="popular")["column"]
        return ndcg_at_k(columns.to_numpy().reshape(-1, 10), test)

    assert compute_ndcg(model) > 0.97 * compute_ndcg(fit_model(make_graph(table)))


def test_update_advances_sequences():
    events = make_events()
    model = fit_model(make_graph(events[:3000])).partial_fit(make_graph(events[3000:]))
    table = model.recommendations(n=1, rows=range(400))
    assert np.mean(table["column"] == (events.groupby("user")["item"].last() + 1) % 100) > 0.95


def test_update_gives_same_popularity_as_fold_in():
    events = make_events()
    model = fit_model(make_graph(events[:3000])).partial_fit(make_graph(events[3000:]))
    expected = model.transform_columns(make_graph(events).T)
    assert_allclose(model.column_embedding_[:, -2:], expected[:, -2:], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "values", "first", "second"),
    [
        ("quantity", [1, 1, 2, 3, 50], 40, 30),
        ("quantity", [1, 1, 2, 3, 50], 40, -39),
        ("quantity", [1, 1, 2, 3, 50], 40, -40),
        ("rating", [1, 2, 3, 4, 4, 5], 5, 1),
        ("rating", [1, 2, 3, 4, 4, 5], 1, 5),
        ("rating", [0, 1, 1], 1, 0),
        ("rating", [0, 1, 1], 0, 1),
    ],
)
def test_weights_are_aggregated_as_in_one_table(name, values, first, second):
    table = make_table(MATRIX[:200, :100])
    table[name] = np.random.default_rng(0).choice(values, len(table))
    table.loc[0, name] = first
    update = table.iloc[[0, -1]].assign(**{name: [second, 1]})
    weighting = "strengths" if name == "quantity" else "auto"
    model = fit_model(make_graph(table), weighting=weighting, max_iter=3)
    model.partial_fit(make_graph(update))
    combined = make_graph(pd.concat([table, update]))
    assert_array_equal(model.transform(combined[[0]]), model.embedding_[[0]])


def test_matrix_update_may_append_nodes():
    model = fit_model(MATRIX[:1400, :550])
    update = MATRIX.tolil()
    update[:1400, :550] = 0
    model.partial_fit(update)
    assert_array_equal(model.column_degrees_, MATRIX.sum(axis=0))
    assert_array_equal(model.transform(MATRIX[1400:]), model.embedding_[1400:])
    with pytest.raises(ValueError, match="expected the 1500 fitted rows, got 10"):
        model.partial_fit(MATRIX[:10])


def test_new_node_of_directed_graph_is_row_and_column():
    model = fit_model(Graph.from_edges([("a", "b"), ("b", "c")], directed=True))
    model.partial_fit(Graph.from_edges([("d", "a")], directed=True))
    assert set(model.recommendations(rows="d")["column"]) == {"b", "c"}
    assert set(model.recommendations(rows="a")["column"]) == {"c", "d"}


def test_undirected_update_of_bipartite_model_is_rejected(model):
    with pytest.raises(ValueError, match=r"X is undirected.*bipartite=True"):
        model.partial_fit(Graph.from_edges([(1, 2)]))


def test_empty_update_keeps_results(model, fitted_model):
    model.partial_fit(sparse.csr_array((1500, model.n_features_in_)))
    pd.testing.assert_frame_equal(model.recommendations(), fitted_model.recommendations())


def test_times_warn_if_model_has_none(model):
    update = pd.DataFrame({"user": [0], "item": [1], "timestamp": [START_TIME + DAY]})
    with pytest.warns(UserWarning, match="times of X are ignored"):
        model.partial_fit(make_graph(update))


def test_saved_model_is_updated_like_original(model, tmp_path):
    model.partial_fit(make_graph([("new", 3), (0, "item")]))
    save(model, tmp_path / "model")
    update = make_graph([("new", "item"), (1, 5)])
    actual = load(tmp_path / "model").partial_fit(update).recommendations()
    pd.testing.assert_frame_equal(actual, model.partial_fit(update).recommendations())


RATINGS, COUNTS = [0, 1, 2, 3, 4, 4, 5, 5], [0, 1, 1, 1, 1, 2, 3, 90]


@pytest.mark.parametrize("has_times", [False, True], ids=["static", "timed"])
@pytest.mark.parametrize(
    ("name", "fitted_values", "new_rows", "expected_dislikes"),
    [
        ("rating", RATINGS, [(0, 50, 0)], {50}),
        (
            "rating",
            RATINGS,
            [(user, item, 0) for user in range(4) for item in range(50, 54)],
            {50, 51, 52, 53},
        ),
        ("weight", RATINGS, [(0, 50, 0), (0, 51, 5)], {50}),
        ("weight", RATINGS, [(0, 50, 5), (0, 50, 1)], {50}),
        ("plays", COUNTS, [(0, 50, 0), (0, 51, 1)], set()),
    ],
    ids=["single zero", "every pair", "unnamed zero", "unnamed duplicate", "zero count"],
)
def test_small_update_is_read_like_fitted_table(
    name, fitted_values, new_rows, expected_dislikes, has_times
):
    def read_rows(rows, time):
        table = pd.DataFrame(rows, columns=["user", "item", name])
        return make_graph(table.assign(timestamp=time) if has_times else table)

    rng = np.random.default_rng(0)
    rows = [(user, user + step, rng.choice(fitted_values)) for user, step in np.ndindex(60, 8)]
    model = fit_model(read_rows(rows, START_TIME + np.arange(len(rows))), max_iter=2)
    model.partial_fit(read_rows(new_rows, START_TIME + DAY))
    table = model.recommendations(rows=0, n=100, keep_known=True)
    assert set(range(50, 54)) - set(table["column"]) == expected_dislikes
