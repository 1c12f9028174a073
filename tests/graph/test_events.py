"""Duplicate edges, dislikes, times and column attributes of a Graph."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skembed import Graph


def get_entries(graph, name="matrix"):
    """Return `graph.matrix` or `graph.dislikes` as {(row id, column id): weight}."""
    if getattr(graph, name) is None:
        return {}
    matrix = getattr(graph, name).tocoo()
    pairs = zip(graph.row_ids[matrix.row], graph.column_ids[matrix.col], strict=True)
    return dict(zip(pairs, matrix.data.tolist(), strict=True))


def get_event_list(graph):
    rows, columns, times = graph.events[:3]
    return list(zip(graph.row_ids[rows], graph.column_ids[columns], times.tolist(), strict=True))


def read_rows(rows, *names, **options):
    table = pd.DataFrame(rows, columns=["user", "item", *names])
    return Graph.from_edges(table, **{"bipartite": True, **options})


@pytest.mark.parametrize(
    ("name", "duplicates", "expected"),
    [
        ("rating", "auto", 2),
        ("stars", "auto", 2),
        ("plays", "auto", 9),
        ("rating_count", "auto", 9),
        ("weight", "auto", 9),
        ("rating", "sum", 9),
        ("plays", "last", 2),
        ("plays", "mean", 3),
        ("plays", "max", 4),
    ],
)
def test_duplicates_are_aggregated_by_kind_of_weight(name, duplicates, expected):
    rows = [("u", "a", 3), ("u", "a", 4), ("v", "a", 1), ("u", "a", 2)]
    graph = read_rows(rows, name, duplicates=duplicates)
    assert get_entries(graph) == {("u", "a"): expected, ("v", "a"): 1}


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [([0.06, 0.11, 0.27, 0.34, 0.22], 5), ([0.7, 0.15, 0.08, 0.04, 0.03], 10)],
    ids=["ratings", "counts"],
)
def test_kind_of_unnamed_weights_is_inferred_from_values(probabilities, expected):
    values = np.random.default_rng(0).choice([1, 2, 3, 4, 5], 200, p=probabilities)
    rows = [(index // 10, index % 23, value) for index, value in enumerate(values)]
    graph = Graph.from_edges([*rows, (99, 0, 5), (99, 0, 5)], bipartite=True)
    assert get_entries(graph)[99, 0] == expected


def test_last_rating_is_latest_by_time_then_by_row():
    rows = [("u", "a", 5, 9), ("u", "a", 1, 3), ("u", "b", 2, 4), ("u", "b", 3, 4)]
    assert get_entries(read_rows(rows, "rating", "timestamp")) == {("u", "a"): 5, ("u", "b"): 3}


@pytest.mark.parametrize(
    ("name", "values", "expected_edges", "expected_dislikes"),
    [
        ("rating", [8, 0, 2], {"a": 8, "c": 2}, {"b": 2}),
        ("rating", [2, -2, 0], {"a": 2}, {"b": 2, "c": 2}),
        ("weight", [1, -1, 1], {"a": 1, "c": 1}, {"b": 1}),
        ("weight", [1, 0, 1], {"a": 1, "c": 1}, {"b": 1}),
        ("label", [1, 0, 1], {"a": 1, "c": 1}, {"b": 1}),
        ("clicked", [1, 0, 1], {"a": 1, "c": 1}, {"b": 1}),
        ("liked", [True, False, True], {"a": 1, "c": 1}, {"b": 1}),
        ("plays", [7, 0, 1], {"a": 7, "c": 1}, {}),
    ],
)
def test_non_positive_feedback_becomes_dislikes(name, values, expected_edges, expected_dislikes):
    graph = read_rows([("u", *row) for row in zip("abc", values, strict=True)], name)
    assert get_entries(graph) == {("u", item): value for item, value in expected_edges.items()}
    assert get_entries(graph, "dislikes") == {
        ("u", item): value for item, value in expected_dislikes.items()
    }


def test_zeros_of_flattened_matrix_are_not_dislikes():
    rows = [(user, item, int(user == item)) for user in range(4) for item in range(4)]
    assert read_rows(rows, "rating").dislikes is None


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2)])
def test_zeros_of_few_users_or_items_are_dislikes(shape):
    rows = [(user, item, 0) for user, item in np.ndindex(shape)]
    assert read_rows(rows, "rating").dislikes.nnz == len(rows)


def test_net_returns_become_dislikes():
    rows = [("u", "a", 6), ("u", "a", -1), ("u", "b", 4), ("u", "b", -4), ("u", "c", -3)]
    graph = read_rows(rows, "quantity")
    assert get_entries(graph) == {("u", "a"): 5}
    assert get_entries(graph, "dislikes") == {("u", "b"): 1, ("u", "c"): 3}


def test_advice_for_negative_total_keeps_dislikes():
    edges = [("a", "b", 2), ("b", "c", -3)]
    with pytest.raises(ValueError, match=r"Edge 1.*duplicates='last'"):
        Graph.from_edges(edges, directed=True)
    graph = Graph.from_edges(edges, directed=True, duplicates="last")
    assert (get_entries(graph), get_entries(graph, "dislikes")) == (
        {("a", "b"): 2},
        {("b", "c"): 3},
    )


def test_undirected_edge_takes_precedence_over_dislike():
    rows = [("a", "b", 2), ("b", "a", -5), ("b", "c", -3)]
    graph = Graph.from_edges(pd.DataFrame(rows, columns=["source", "target", "rating"]))
    assert get_entries(graph) == {("a", "b"): 2, ("b", "a"): 2}
    assert get_entries(graph, "dislikes") == {("b", "c"): 3, ("c", "b"): 3}


MOMENTS = [datetime(2024, 3, 13, 17, 30), datetime(2024, 3, 2)]
SECONDS = np.array([1710351000, 1709337600])
UTC_PLUS_2 = timezone(timedelta(hours=2))
TIME_COLUMNS = {
    "pandas": pd.Series(MOMENTS, dtype="datetime64[ns]"),
    "pandas zone": pd.Series(MOMENTS).dt.tz_localize(UTC).dt.tz_convert("Asia/Tokyo"),
    "pandas arrow": pd.Series(MOMENTS, dtype="timestamp[ms][pyarrow]"),
    "pandas objects": pd.Series(MOMENTS, dtype=object),
    "polars": pl.Series(MOMENTS),
    "polars zone": pl.Series(MOMENTS).dt.replace_time_zone("UTC").dt.convert_time_zone("CET"),
    "arrow": pa.array(MOMENTS, pa.timestamp("s")),
    "arrow zone": pa.array(MOMENTS, pa.timestamp("us", "America/Lima")),
    "ISO": ["2024-03-13T17:30:00Z", "2024-03-02"],
    "ISO offset": ["2024-03-13 19:30:00+02:00", "2024-03-01 23:00:00-01:00"],
    "UTC suffix": ["2024-03-13 17:30:00 UTC", "2024-03-02 00:00:00 UTC"],
    "month first": ["3/13/2024 5:30 PM", "3/2/2024"],
    "day first": ["13/03/24 17:30", "02/03/24 0:00"],
    "dotted": ["13.03.2024 17:30:00", "02.03.2024 00:00:00"],
    "month name": ["Mar 13, 2024 17:30", "Mar 2, 2024"],
    "seconds": SECONDS,
    "digit strings": SECONDS.astype(str),
    "milliseconds": SECONDS * 10**3,
    "microseconds": SECONDS * 1e6,
    "nanoseconds": SECONDS * 10**9,
    "serial dates": [45364 + 17.5 / 24, 45353],
}


@pytest.mark.parametrize("column", TIME_COLUMNS.values(), ids=TIME_COLUMNS)
def test_time_column_is_detected_and_converted_to_unix_seconds(column):
    make_frame = {pl.Series: pl.DataFrame, pa.TimestampArray: pa.table}.get(type(column))
    columns = {"user": ["u", "v"], "item": ["a", "b"], "created_at": column}
    graph = Graph.from_edges((make_frame or pd.DataFrame)(columns), bipartite=True)
    assert get_event_list(graph) == [("v", "b", SECONDS[1]), ("u", "a", SECONDS[0])]
    assert (graph.time_column, graph.weighted) == ("created_at", False)


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("day", [date(2024, 3, 2), 20240302, 45353])
def test_date_is_midnight_utc(make_frame, day):
    graph = Graph.from_edges(make_frame({"from": ["a"], "to": ["b"], "date": [day]}), directed=True)
    assert graph.events.times.tolist() == [SECONDS[1]]


def test_tuples_with_datetimes():
    moment = MOMENTS[0].replace(tzinfo=UTC).astimezone(UTC_PLUS_2)
    graph = Graph.from_edges([("a", "b", 2.5, moment)], directed=True)
    assert (get_event_list(graph), get_entries(graph)) == (
        [("a", "b", SECONDS[0])],
        {("a", "b"): 2.5},
    )


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({"stars": 4, "timestamp": 1.7e9}, {}, ("stars", "timestamp")),
        ({"date": "2024-01-31", "stars": 4, "useful": 2}, {}, ("stars", "date")),
        ({"amount": 4, "ts": 1.7e12}, {}, ("amount", "ts")),
        ({"step": 3, "amount": 4}, {"time": "step"}, ("amount", "step")),
        ({"rating": 4, "timestamp": 1.7e9}, {"time": None}, ("rating", None)),
        ({"rating": 4, "release_date": "1999-03-31"}, {}, ("rating", None)),
        ({"rating": 4, "phone": 2_125_550_100}, {}, ("rating", None)),
        ({"rating": 4, "time": 35}, {}, ("rating", None)),
        ({"rating": 4, "time": 45353}, {}, ("rating", None)),
        ({"rating": 4, "sales_to_date": 45353}, {}, ("rating", None)),
        ({"rating": 4, "date": 2024}, {}, ("rating", "date")),
        ({"InvoiceDate": 45353, "amount": 4}, {}, ("amount", "InvoiceDate")),
        ({"date": "Q1", "created_at": 1.7e9}, {}, (None, "created_at")),
        ({"ship_date": "2024-01-31", "timestamp": 1.7e9}, {}, (None, "timestamp")),
    ],
)
def test_weight_and_time_columns_are_selected(columns, options, expected):
    graph = read_rows([("u", "a", *columns.values())], *columns, **options)
    assert (graph.edge_columns.weight, graph.time_column) == expected
    assert (graph.events is None) == (expected[1] is None)


def test_several_time_columns_warn():
    rows = [("u", "a", "2024-01-30", "2024-01-31")]
    with pytest.warns(UserWarning, match="time='order_date' or time='ship_date' or time=None"):
        assert read_rows(rows, "order_date", "ship_date").events is None


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["2024-01-31", None], r"Edge 1, \('u', 'b'\): the time is missing"),
        (pd.to_datetime(["2024-01-31", None]), "Edge 1.*the time is missing"),
        (["01/02/2024", "02/01/2024"], "whether the day or the month is first"),
        (["2024-01-31", "last week"], "got 'last week'"),
    ],
)
def test_unusable_times_raise_if_requested_and_warn_if_inferred(values, message):
    rows = [("u", "a", values[0]), ("u", "b", values[1])]
    with pytest.raises(ValueError, match=message):
        read_rows(rows, "date", time="date")
    with pytest.warns(UserWarning, match=message):
        assert read_rows(rows, "date").events is None


def test_skipped_rows_have_no_events():
    rows = [("u", "a", 2), (None, "b", None), ("v", "c", 1)]
    with pytest.warns(UserWarning, match="Skipped 1 of 3 rows"):
        graph = read_rows(rows, "timestamp", skip_missing=True)
    assert get_event_list(graph) == [("v", "c", 1), ("u", "a", 2)]


def test_undirected_graph_lists_events_in_both_directions():
    graph = Graph.from_edges([("a", "b", 2), ("c", "c", 1)], time=2)
    assert get_event_list(graph) == [("c", "c", 1), ("a", "b", 2), ("b", "a", 2)]
    assert get_event_list(graph.to_undirected()) == get_event_list(graph)


EVENTS = [("u", "a", 1), ("v", "b", 2), ("v", "a", 3), ("u", "a", 4), ("w", "c", 5)]
ITEMS = pd.DataFrame({"price": [4.0, 3.0, 2.0, 1.0]}, index=list("dcba"))


@pytest.fixture
def rated_graph():
    rows = [(*event, rating) for event, rating in zip(EVENTS, [2, -1, 3, 5, -2], strict=True)]
    return read_rows(rows, "timestamp", "rating", column_attributes=ITEMS)


@pytest.mark.parametrize(
    ("derive", "users", "items"),
    [
        (lambda graph: graph[[1, 0]], "vu", "abcd"),
        (lambda graph: graph[:, [3, 2, 0]], "uvw", "dca"),
        (lambda graph: graph.subgraph(["w", "v"], ["b", "c"]), "wv", "bc"),
        (lambda graph: graph.reindex(["x", "v"], ["b", "d"]), "xv", "bd"),
        (lambda graph: graph.T.T, "uvw", "abcd"),
        (Graph, "uvw", "abcd"),
    ],
)
def test_derived_graph_keeps_events_dislikes_and_attributes(rated_graph, derive, users, items):
    graph = derive(rated_graph)
    assert get_event_list(graph) == [
        (u, i, time) for u, i, time in EVENTS if u in users and i in items
    ]
    dislikes = {("v", "b"): 1, ("w", "c"): 2}
    assert get_entries(graph, "dislikes") == {
        (u, i): value for (u, i), value in dislikes.items() if u in users and i in items
    }
    assert graph.column_attributes["price"].tolist() == ITEMS["price"][list(items)].tolist()
    assert (graph.duplicates, graph.time_column) == ("last", "timestamp")


def test_undirected_bipartite_graph_keeps_events_and_dislikes(rated_graph):
    graph = rated_graph.to_undirected()
    assert get_event_list(graph)[:2] == [("u", "a", 1), ("a", "u", 1)]
    assert get_entries(graph, "dislikes").keys() == set(map(tuple, ["vb", "bv", "wc", "cw"]))


def test_drop_dislikes_removes_their_events(rated_graph):
    graph = rated_graph.drop_dislikes()
    assert graph.dislikes is None
    assert get_event_list(graph) == [("u", "a", 1), ("v", "a", 3), ("u", "a", 4)]
    assert get_entries(graph) == get_entries(rated_graph)


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_id_without_edges_becomes_column(make_frame):
    items = make_frame({"item_id": [30, 20, 10], "price": [3, 2, 1]})
    graph = read_rows([("u", 30), ("v", 10)], column_attributes=items)
    assert graph.column_ids.tolist() == [10, 20, 30]
    assert graph.column_attributes["price"].tolist() == [1, 2, 3]
    assert_array_equal(graph.matrix.toarray(), [[0, 0, 1], [1, 0, 0]])


def test_new_column_ids_have_type_of_existing_ids():
    items = pd.DataFrame({"price": [1, 2]}, index=[7, 8])
    assert Graph(read_rows([("u", "7")]), column_attributes=items).column_ids.tolist() == ["7", "8"]


def test_column_without_attribute_row_gets_missing_values():
    with pytest.warns(UserWarning, match="no row for 1 of the nodes, such as 'z'"):
        graph = read_rows([("u", "z"), ("u", "a")], column_attributes=ITEMS)
    assert_allclose(graph.column_attributes["price"][["z", "a"]], [np.nan, 1])


def test_column_attribute_matrix_requires_column_order():
    features = sparse.csr_array([[1], [2], [3]])
    with pytest.raises(ValueError, match=r"nodes=\(None, column_ids\)"):
        read_rows([("u", "b")], column_attributes=features)
    graph = read_rows([("u", "b")], column_attributes=features, nodes=(None, list("abc")))
    assert_array_equal(graph.matrix.toarray(), [[0, 1, 0]])
    assert_array_equal(graph.column_attributes.toarray(), features.toarray())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"duplicates": "first"}, "duplicates must be one of"),
        ({"time": "user"}, "must differ from the source"),
        ({"time": "note"}, "Expected datetimes, numbers, or dates.*got 'late'"),
        ({"bipartite": False, "column_attributes": ITEMS}, "requires a bipartite graph"),
        ({"column_attributes": ITEMS.reset_index(drop=True)}, "Put the ids in the index"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(ValueError, match=message):
        read_rows([("u", "a", "late")], "note", **options)
