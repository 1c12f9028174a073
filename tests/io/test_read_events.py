"""Tests of `read_edges` on tables with times, ratings, dislikes and column attributes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skembed import Graph, read_edges
from tests.graph.test_graph import get_edge_weights

SECONDS = [1_700_000_300, 1_700_000_100, 1_700_000_200, 1_700_000_000, 1_700_086_400]
DATETIMES = pd.to_datetime(SECONDS, unit="s")
PAIRS = {"user": ["u", "u", "v", "v", "u"], "item": ["x", "x", "x", "y", "y"]}
# Maps a case to its columns other than `PAIRS`, and the options.
TABLES = {
    "ratings": ({"rating": [2, 5, 4, 1, 3], "timestamp": SECONDS}, {}),
    "stars": ({"date": DATETIMES, "stars": [2, 5, 4, 1, 3]}, {}),
    "milliseconds": ({"ts": np.multiply(SECONDS, 1000)}, {}),
    "us_dates": ({"date": DATETIMES.strftime("%m/%d/%Y %H:%M:%S")}, {}),
    "serial_dates": ({"date": [45364.5, 45353, 45353.25, 45300, 45400]}, {}),
    "time_zone": ({"created_at": DATETIMES.strftime("%Y-%m-%dT%H:%M:%S+02:00")}, {}),
    "binary": ({"clicked": [1, 1, 0, 1, 0]}, {}),
    "boolean": ({"liked": [True, False, False, True, True]}, {}),
    "signed": ({"feedback": [1, -1, 1, -1, 1]}, {}),
    "returns": ({"quantity": [6, -1, -2, 3, 1], "InvoiceDate": DATETIMES}, {}),
    "mean": ({"rating": [2, 5, 4, 1, 3]}, {"duplicates": "mean"}),
    "explicit_time": ({"step": [3, 1, 2, 0, 4]}, {"time": "step"}),
    "no_time": ({"rating": [2, 5, 4, 1, 3], "timestamp": SECONDS}, {"time": None}),
}
TABLE_WRITERS = {
    "edges.csv": lambda table, path: table.to_csv(path, index=False),
    "edges.tsv.gz": lambda table, path: table.to_csv(path, sep="\t"),
    "edges.parquet": lambda table, path: table.to_parquet(path),
    "edges.xlsx": lambda table, path: table.to_excel(path, index=False),
    "edges.jsonl": lambda table, path: table.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
}


def describe_graph(graph):
    """Return the content of `graph` as nested lists, with string ids."""
    events = graph.events and [None if part is None else part.tolist() for part in graph.events]
    return {
        "ids": [list(map(str, ids)) for ids in (graph.row_ids, graph.column_ids)],
        "matrix": graph.matrix.toarray().tolist(),
        "dislikes": None if graph.dislikes is None else graph.dislikes.toarray().tolist(),
        "events": events,
        "columns": (*graph.edge_columns, graph.time_column),
        "duplicates": graph.duplicates,
        "directed": graph.directed,
    }


@pytest.fixture
def read_text(tmp_path):
    """A function that writes a string to a file, and reads it as a bipartite graph."""

    def write_and_read(text, **options):
        path = tmp_path / "edges.txt"
        path.write_text(text)
        return read_edges(path, **{"bipartite": True, **options})

    return write_and_read


@pytest.mark.parametrize("name", TABLE_WRITERS)
@pytest.mark.parametrize("case", TABLES)
def test_file_matches_table_in_memory(tmp_path, case, name):
    columns, options = TABLES[case]
    table = pd.DataFrame(PAIRS | columns)
    TABLE_WRITERS[name](table, tmp_path / name)
    actual = read_edges(tmp_path / name, bipartite=True, **options)
    expected = Graph.from_edges(table, bipartite=True, **options)
    assert describe_graph(actual) == describe_graph(expected)


@pytest.mark.parametrize("directed", [False, True])
def test_unipartite_events_match_table_in_memory(read_text, directed):
    table = pd.DataFrame({"from": [1, 2, 1, 3, 3], "to": [2, 1, 2, 3, 1], "time": DATETIMES})
    actual = read_text(table.to_csv(index=False), bipartite=False, directed=directed)
    assert describe_graph(actual) == describe_graph(Graph.from_edges(table, directed=directed))


@pytest.mark.parametrize("separator", ["\t", "::", ","])
def test_headerless_ratings_keep_latest_rating_and_times(read_text, separator):
    ratings = np.arange(100).reshape(10, 10) % 5 + 1
    rows = [(*pair, rating, SECONDS[0]) for pair, rating in np.ndenumerate(ratings)]
    rows.append((0, 0, 5, SECONDS[0] - 60))  # An earlier rating, listed later.
    graph = read_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    assert_array_equal(graph.matrix.toarray(), ratings)
    assert graph.events.times.tolist() == sorted(row[3] for row in rows)
    assert graph.time_column == 3


def test_negative_signs_below_commented_header_are_dislikes(read_text):
    text = "# FromNodeId\tToNodeId\tSign\n1\t2\t1\n2\t1\t-1\n"
    graph = read_text(text, bipartite=False, directed=True)
    assert graph.matrix.toarray().tolist() == [[0, 1], [0, 0]]
    assert graph.dislikes.toarray().tolist() == [[0, 0], [1, 0]]


def test_headerless_time_column_is_selected_by_index(read_text):
    graph = read_text("1 10 20\n2 10 5\n", time=2)
    assert get_edge_weights(graph) == {("1", "10"): 1, ("2", "10"): 1}
    assert graph.events.rows.tolist() == [1, 0]


@pytest.mark.parametrize("date", ["1970-01-14", " 1970-01-14", "14.01.1970", "1/14/1970 0:00"])
def test_date_column_is_default_time(read_text, date):
    assert read_text(f"user,item,date\nu,x,{date}\n").events.times.tolist() == [13 * 86400]


def test_times_with_decimal_comma_are_read(read_text):
    graph = read_text("user;item;timestamp\nu;x;1700000000,5\n")
    assert graph.events.times.tolist() == [1_700_000_000.5]


def test_times_of_skipped_rows_are_dropped(read_text):
    with pytest.warns(UserWarning, match="Skipped 1 of 2 rows"):
        graph = read_text("user,item,date\n,x,1970-01-02\nu,x,1970-01-03\n", skip_missing=True)
    assert graph.events.times.tolist() == [172800]


def test_missing_requested_time_reports_line_number(read_text):
    with pytest.raises(ValueError, match="Line 3: the time is missing"):
        read_text("user,item,date\nu,x,2030-01-02\nu,y,\n", time="date")


@pytest.mark.parametrize("options", [{"time": 2}, {"duplicates": "last"}])
def test_edge_list_options_are_rejected_for_matrix(read_text, options):
    with pytest.raises(ValueError, match="applies only to a list of edges"):
        read_text(",x,y\nu,1,0\nv,0,2\n", **options)


@pytest.mark.parametrize("integer_ids", [False, True])
def test_column_attributes_add_columns_without_edges(read_text, integer_ids):
    table = pd.DataFrame({"user": [1, 2], "item": [30, 4], "timestamp": SECONDS[:2]})
    items = pd.DataFrame({"id": [30, 10, 4], "genre": ["a", "b", "c"]})
    graph = read_text(table.to_csv(index=False), column_attributes=items, integer_ids=integer_ids)
    expected = Graph.from_edges(table, bipartite=True, column_attributes=items)
    assert describe_graph(graph) == describe_graph(expected)
    assert graph.column_attributes["genre"].tolist() == ["c", "b", "a"]


def test_column_attribute_matrix_requires_index_ids(read_text):
    features = np.array([[1.0], [2.0]])
    graph = read_text("user,item\nu,1\nu,0\n", column_attributes=features)
    assert_array_equal(graph.column_attributes, features)
    with pytest.raises(ValueError, match="column_attributes is a matrix without ids"):
        read_text("user,item\nu,1\nu,2\n", column_attributes=features)


def test_serial_dates_with_decimal_comma(read_text):
    graph = read_text("user;item;date\nu;x;45353,5\nv;x;45354\n")
    expected = pd.to_datetime(["2024-03-02 12:00", "2024-03-03 00:00"])
    assert_array_equal(pd.to_datetime(graph.events.times, unit="s"), expected)


def test_totals_row_below_cytoscape_edge_names_has_no_endpoints(read_text):
    text = "name,weight\na (pp) b,2\nb (pp) c,3\nTotal,5\n"
    with pytest.raises(ValueError, match=r"Line 4.*skip_missing=True"):
        read_text(text)
    with pytest.warns(UserWarning, match="Skipped 1 of 3 rows"):
        assert get_edge_weights(read_text(text, skip_missing=True)) == {
            ("a", "b"): 2,
            ("b", "c"): 3,
        }
