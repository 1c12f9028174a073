"""The terms that use the times of events."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skembed import BiNE, load, save
from skembed.metrics import ndcg_at_k
from skembed.model_selection import split_edges
from tests.backend import fake_cuda
from tests.bine.samples import DAY, START_TIME, make_events, make_graph

EVENTS = make_events()
GRAPH = make_graph(EVENTS)


def fit_model(X, **parameters):
    return BiNE(32, random_state=0, **parameters).fit(X)


@pytest.fixture(scope="module")
def model():
    return fit_model(GRAPH)


@pytest.fixture(scope="module")
def repeats():
    """A graph in which each user often buys the item `user % 40`, and otherwise a random one."""
    rng = np.random.default_rng(0)
    users = rng.integers(200, size=4000)
    items = np.where(rng.random(4000) < 0.4, users % 40, rng.integers(40, 100, size=4000))
    times = START_TIME + 600 * np.arange(4000)
    return make_graph(pd.DataFrame({"user": users, "item": items, "timestamp": times}))


@pytest.fixture(scope="module")
def repeats_model(repeats):
    return fit_model(repeats)


@pytest.mark.parametrize(("half_life", "low", "high"), [("auto", 0.95, 1), (None, 0, 0.7)])
def test_times_reveal_direction_of_sequences(half_life, low, high):
    successors = (EVENTS.groupby("user")["item"].last() + 1) % 100
    table = fit_model(GRAPH, half_life=half_life).recommendations(n=1)
    assert low <= np.mean(table["column"] == successors) <= high


def test_list_of_columns_is_taken_in_order(model):
    first, second = [10, 11, 12], [60, 61, 62]
    assert model.recommendations(first + second)["column"][0] == 63
    assert model.recommendations(second + first)["column"][0] == 13


def test_recently_popular_columns_outrank_formerly_popular_ones():
    rng = np.random.default_rng(0)
    days = np.sort(rng.uniform(0, 100, 6000))
    # Items 0 to 9 are popular for 80 days, and items 10 to 19 for the last 20.
    popular_items = rng.integers(10, size=6000) + 10 * (days > 80)
    items = np.where(rng.random(6000) < 0.6, popular_items, rng.integers(20, 200, size=6000))
    users = rng.integers(1500, size=6000)
    table = pd.DataFrame({"user": users, "item": items, "timestamp": START_TIME + DAY * days})
    model = fit_model(make_graph(table))
    assert set(model.recommendations([])["column"]) == set(range(10, 20))
    assert model.recommendations(n=3)["column"].between(10, 19).mean() > 0.9


def test_keep_known_ranks_repeated_columns_first(repeats_model):
    table = repeats_model.recommendations(n=1, keep_known=True)
    assert np.mean(table["column"] == table["id"] % 40) > 0.95


def test_all_score_methods_agree(repeats_model, repeats):
    expected = repeats_model.predict(repeats)
    rows, columns = np.indices(repeats.shape).reshape(2, -1)
    assert_allclose(repeats_model.predict_links(rows, columns), expected.ravel(), atol=1e-3)
    table = repeats_model.recommendations(keep_known=True)
    assert_array_equal(table["score"], expected[table["id"], table["column"]])
    table = repeats_model.recommend_rows([3, 50], keep_known=True)
    assert_allclose(table["score"], expected[table["row"], table["id"]], atol=1e-3)


def test_fold_in_reproduces_vectors(model):
    assert_array_equal(model.transform(GRAPH), model.embedding_)
    assert_array_equal(model.transform_columns(GRAPH.T), model.column_embedding_)


def test_queries_are_batch_invariant(repeats_model, repeats):
    assert_array_equal(repeats_model.predict(repeats[[7]]), repeats_model.predict(repeats)[[7]])


def test_fit_is_independent_of_n_jobs(repeats_model, repeats):
    assert_array_equal(
        fit_model(repeats, n_jobs=1).predict(repeats), repeats_model.predict(repeats)
    )


def test_zero_path_weight_gives_dot_products(repeats):
    model = fit_model(repeats, path_weight=0)
    assert_allclose(model.predict(repeats), model.embedding_ @ model.column_embedding_.T, atol=1e-4)


def test_saved_model_gives_same_results(repeats_model, tmp_path):
    save(repeats_model, tmp_path / "model")
    actual = load(tmp_path / "model").recommendations(keep_known=True)
    pd.testing.assert_frame_equal(actual, repeats_model.recommendations(keep_known=True))


@pytest.mark.filterwarnings("error:.*runs on the CPU")
def test_cuda_back_end_matches_cpu(monkeypatch):
    fake_cuda.install_fakes(monkeypatch)
    table = pd.concat([EVENTS, EVENTS.assign(timestamp=EVENTS["timestamp"] + 5 * DAY)])
    attributes = pd.DataFrame({"group": np.arange(101) // 10}).astype(str)
    model = fit_model(make_graph(table[:-50], column_attributes=attributes), device="cuda")
    model.partial_fit(make_graph(table[-50:]))
    results = []
    for device in "cuda", "cpu":
        model.set_params(device=device)
        tables = (
            model.recommendations(GRAPH, keep_known=True),
            model.recommend_rows(3, keep_known=True),
        )
        results.append(np.concatenate([table["score"] for table in tables]))
    assert_allclose(*results, atol=1e-4)


def test_score_evaluates_later_events_from_training_graph():
    train, test = split_edges(GRAPH, strategy="time")
    model = fit_model(train)
    expected = ndcg_at_k(model.recommend(train)[0], test.reindex_like(train).matrix)
    assert model.score(test) == pytest.approx(expected)


@pytest.mark.parametrize("half_life", [2 * DAY, timedelta(days=2)])
def test_fixed_half_life_is_reported_in_seconds(half_life):
    assert fit_model(GRAPH, half_life=half_life).half_life_ == 2 * DAY


@pytest.mark.parametrize("half_life", [timedelta(2, 3, 4), pd.Timedelta("36h")])
def test_timedelta_half_life_survives_saving(half_life, tmp_path):
    save(fit_model(GRAPH, half_life=half_life, max_iter=1), tmp_path / "model")
    assert load(tmp_path / "model").half_life == half_life


def test_half_life_requires_times():
    with pytest.raises(ValueError, match="half_life=60 requires edges with times"):
        fit_model(GRAPH.matrix, half_life=60)


def test_warm_start_keeps_sequence_terms():
    model = fit_model(make_graph(EVENTS[:4000]), warm_start=True).fit(GRAPH)
    assert model.n_iter_ == 1
    assert model.recommendations([60, 61, 62])["column"][0] == 63


def test_warm_start_warns_if_times_are_added():
    model = fit_model(GRAPH.matrix, warm_start=True)
    with pytest.warns(UserWarning, match="a fit without times on a graph with times"):
        assert model.fit(GRAPH).half_life_ > 0


@pytest.mark.parametrize("n_components", [1, 3, 4])
@pytest.mark.parametrize("days", [[0], [0, 0, 0, 0], [0, 1, 2, 3], [0, 0, 0, 1e4]])
def test_tiny_logs_give_finite_scores(days, n_components):
    table = pd.DataFrame({"user": [0, 0, 1, 0], "item": [0, 1, 1, 0]})[: len(days)]
    graph = make_graph(table.assign(timestamp=START_TIME + DAY * np.array(days)), time="timestamp")
    model = BiNE(n_components, random_state=0).fit(graph).partial_fit(graph)
    assert np.isfinite(model.predict(graph)).all()
