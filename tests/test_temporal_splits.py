"""Splits of timestamped events, compared with graphs built from the corresponding table rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, cross_val_score

from skembed import BiNE, ComE, Graph, metrics
from skembed.model_selection import TemporalEdgeSplit, make_ranking_scorer, split_edges


def make_log(name="rating", values=(-1, 0, 1, 2, 3)):
    """Return 400 events in random order, whose nodes 20 to 24 occur only from day 40."""
    rng = np.random.default_rng(0)
    days = rng.integers(0, 50, 400)
    sources, targets = rng.integers(0, np.where(days < 40, 20, 25), (2, 400))
    weights = rng.choice(values, 400)
    return pd.DataFrame({"source": sources, "target": targets, name: weights, "timestamp": days})


def assert_same_edges(actual, expected):
    assert len(actual.events.times) == len(expected.events.times)
    expected = expected.reindex_like(actual)
    assert_array_equal(actual.matrix.toarray(), expected.matrix.toarray())
    assert (actual.dislikes is None) == (expected.dislikes is None)
    if expected.dislikes is not None:
        assert_array_equal(actual.dislikes.toarray(), expected.dislikes.toarray())
    assert_array_equal(actual.events[:4], expected.events[:4])


@pytest.mark.parametrize("options", [{"bipartite": True}, {"directed": True}, {}], ids=str)
@pytest.mark.parametrize("log", [make_log(), make_log("count", (1, 2, 7))], ids=["rating", "count"])
def test_time_split_of_graph_matches_split_of_table(log, options):
    train, test = split_edges(Graph.from_edges(log, **options), 0.25, strategy="time")
    is_test = log["timestamp"] >= np.sort(log["timestamp"])[300]
    assert_same_edges(train, Graph.from_edges(log[~is_test], **options))
    assert_same_edges(test, Graph.from_edges(log[is_test], **options))


def test_reindex_like_excludes_nodes_without_history():
    rows = [("old", "a", 1), ("other", "b", 2), ("new", "a", 3), ("old", "c", 4), ("old", "b", 5)]
    table = pd.DataFrame(rows, columns=["user", "item", "day"])
    train, test = split_edges(table, 3, time="day", bipartite=True)
    assert (train.row_ids.tolist(), train.column_ids.tolist()) == (["old", "other"], ["a", "b"])
    assert test.n_edges == 3
    assert_array_equal(test.reindex_like(train).matrix.toarray(), [[0, 1], [0, 0]])


def test_training_nodes_have_same_indices_in_test_graph():
    graph = Graph.from_edges([(5, 7, 1), (1, 3, 2)], time=2, bipartite=True)
    train, test = split_edges(graph, 1, strategy="time")
    assert (train.row_ids.tolist(), test.row_ids.tolist()) == ([5], [5, 1])
    assert (train.column_ids.tolist(), test.column_ids.tolist()) == ([7], [7, 3])


def test_training_graph_keeps_columns_with_attributes():
    items = pd.DataFrame({"price": [1, 2]}, index=["a", "b"])
    rows = [("u", "a", 1), ("u", "b", 2)]
    graph = Graph.from_edges(rows, time=2, bipartite=True, column_attributes=items)
    train, _ = split_edges(graph, 1, strategy="time")
    assert train.column_attributes["price"].to_dict() == {"a": 1, "b": 2}


def test_advice_for_ambiguous_endpoints_works():
    table = pd.DataFrame({"x": [1, 2, 1], "y": [3, 4, 4], "z": list("abc"), "day": [1, 2, 3]})
    with pytest.raises(ValueError, match="source=COLUMN and target=COLUMN"):
        split_edges(table, 1, time="day")
    _, test = split_edges(table, 1, time="day", source="x", target="y", bipartite=True)
    assert_array_equal(test.matrix.toarray(), [[0, 1], [0, 0]])


@pytest.mark.parametrize("n_events", [None, 3])
def test_leave_last_out_holds_out_last_events_of_each_row(n_events):
    log = make_log("count", (1, 2, 7)).sort_values("timestamp", kind="stable")
    train, test = split_edges(log, n_events, strategy="leave_last_out", bipartite=True)
    groups, n_events = log.groupby("source"), n_events or 1
    is_test = (groups.cumcount(ascending=False) < n_events) & (groups.transform("size") > n_events)
    assert_same_edges(train, Graph.from_edges(log[~is_test], bipartite=True))
    assert_same_edges(test, Graph.from_edges(log[is_test], bipartite=True))
    assert train.shape == test.shape


def test_leave_last_out_holds_out_positive_event():
    rows = [("u", "a", 1, 1), ("u", "b", 0, 2), ("u", "c", 1, 3), ("u", "d", 0, 4)]
    rows += [("v", "a", 0, 1), ("v", "b", 1, 2)]
    graph = Graph.from_edges(rows, time=3, bipartite=True)
    train, test = split_edges(graph, strategy="leave_last_out")
    assert_array_equal(train.matrix.toarray(), [[1, 0, 0, 0], [0, 1, 0, 0]])
    assert test.events.times.tolist() == [3, 4]


def test_random_split_partitions_events_by_pair():
    log = make_log()
    graph = Graph.from_edges(log, bipartite=True)
    train, test = split_edges(graph, random_state=0)
    is_test = test.matrix[log["source"].to_numpy(), log["target"].to_numpy()] > 0
    assert_same_edges(train, Graph.from_edges(log[~is_test], bipartite=True))
    assert_same_edges(test, Graph.from_edges(log[is_test], bipartite=True))


@pytest.mark.parametrize(
    ("time", "options", "message"),
    [
        (None, {"strategy": "time"}, "requires edges with times"),
        ("auto", {"time": "day"}, "must be the graph's time column, 'timestamp'"),
        ("auto", {"strategy": "leave_last_out"}, "requires a bipartite or directed graph"),
        ("auto", {"strategy": "leave_last_out", "test_size": 0.1}, "number of events per row"),
    ],
)
def test_invalid_temporal_split_raises(time, options, message):
    with pytest.raises(ValueError, match=message):
        split_edges(Graph.from_edges(make_log(), time=time), **options)


def iterate_expected_folds(log, n_splits, n_test_events):
    """Yield the rows of `log` in each training set and test set of a bipartite graph."""
    times = log["timestamp"]
    cutoffs = [*np.sort(times)[-n_test_events * np.arange(n_splits, 0, -1)], np.inf]
    for index in range(n_splits):
        train = log[times < cutoffs[index]]
        test = log[(times >= cutoffs[index]) & (times < cutoffs[index + 1])]
        yield (
            train,
            test[test["source"].isin(train["source"]) & test["target"].isin(train["target"])],
        )


def test_rolling_folds_match_time_windows():
    log = make_log()
    graph = Graph.from_edges(log, bipartite=True)
    folds = TemporalEdgeSplit(3).split(graph)
    for keys, tables in zip(folds, iterate_expected_folds(log, 3, 40), strict=True):
        for key, table in zip(keys, tables, strict=True):
            expected = Graph.from_edges(table, bipartite=True)
            assert graph[key].shape == expected.shape
            assert_same_edges(graph[key], expected)


def test_grid_search_scores_recommendations_on_later_events():
    log = make_log("count", (1, 2, 7))
    model = BiNE(4, max_iter=2, random_state=0)
    scorer = make_ranking_scorer(metrics.recall_at_k, 5, keep_known=True)
    search = GridSearchCV(model, {"n_components": [4]}, cv=TemporalEdgeSplit(2), scoring=scorer)
    search.fit(Graph.from_edges(log, bipartite=True))

    scores = []
    for train, test in iterate_expected_folds(log, 2, 60):
        model.fit(Graph.from_edges(train, bipartite=True))
        recommended = model.recommendations(n=5, keep_known=True)
        scores.append(metrics.recall_at_k(recommended, Graph.from_edges(test, bipartite=True), 5))
    assert_allclose(pickle.loads(pickle.dumps(search)).best_score_, np.mean(scores))


def test_pairwise_estimator_is_fitted_on_earlier_events():
    graph = Graph.from_edges(make_log("count", (1, 2, 7)))
    n_fitted_nodes = cross_val_score(
        ComE(n_components=4, n_communities=2, max_iter=1, random_state=0),
        graph,
        cv=TemporalEdgeSplit(1, test_size=0.5),
        scoring=lambda model, test: len(model.row_ids_),
    )
    assert n_fitted_nodes.tolist() == [20]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([1, 2], "leave none of the 2 events"),
        ([1, 2, 2], "distinct cutoff times"),
        ([1, 2, 3], "no event between nodes that occur earlier"),
    ],
)
def test_impossible_folds_raise(times, message):
    graph = Graph.from_edges([(index, index, time) for index, time in enumerate(times)], time=2)
    with pytest.raises(ValueError, match=message):
        list(TemporalEdgeSplit(2, test_size=1).split(graph))
