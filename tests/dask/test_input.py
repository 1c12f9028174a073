"""A partitioned edge table gives the graph, the errors and the warnings of `Graph.from_edges`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skembed import Graph
from skembed._graph.columns import EdgeOptions
from skembed.dask._row_blocks import build_graph
from skembed.dask._task_scope import TaskScope
from tests.dask.helpers import make_string_ids, split_table

RNG = np.random.default_rng(0)
N_EDGES = 600
PAIRS = pd.DataFrame(RNG.integers(-5, 40, (N_EDGES, 2)) * 7, columns=["source", "target"])
WEIGHTED = PAIRS.assign(weight=RNG.integers(1, 64, N_EDGES) / 8)
EVENTS = pd.DataFrame(
    {
        "user": make_string_ids(PAIRS["source"], "é"),
        "item": pd.Categorical(make_string_ids(PAIRS["target"])),
        "value": RNG.integers(0, 6, N_EDGES),
        "timestamp": 1.7e12 + 1000 * RNG.integers(50, size=N_EDGES),
    }
)


def build_remote_graph(client, table, **options):
    with TaskScope(client) as scope:
        graph, row_ids, column_ids = client.gather(
            list(build_graph(scope, table, EdgeOptions(**options)))
        )
    return Graph(graph, row_ids, column_ids, bipartite=graph.bipartite)


def assert_same_graph(actual, table, **options):
    expected = Graph.from_edges(table, **options)
    expected = expected.reindex(sorted(expected.row_ids), sorted(expected.column_ids))
    assert_array_equal(actual.row_ids, expected.row_ids)
    assert_array_equal(actual.column_ids, expected.column_ids)
    assert_array_equal(
        actual._get_edges().get_signed_matrix().toarray(),
        expected._get_edges().get_signed_matrix().toarray(),
    )
    for name in ("directed", "bipartite", "edge_columns", "time_column", "_aggregation"):
        assert getattr(actual, name) == getattr(expected, name)
    if expected.bipartite and expected.events is not None:
        assert_array_equal(actual.events[:4], expected.events[:4])


def replace_values(table, name, rows, value):
    return table.assign(**{name: table[name].mask(table.index.isin(rows), value)})


@pytest.mark.parametrize(
    ("table", "n_partitions", "options"),
    [
        (PAIRS, 1, {}),
        (WEIGHTED, 9, {}),
        (WEIGHTED, 2, {"directed": True, "duplicates": "mean"}),
        (EVENTS, 3, {"bipartite": True}),
        (EVENTS.rename(columns={"value": "rating"}), 2, {}),
        (PAIRS.astype(np.uint64), 2, {}),
    ],
    ids=["unweighted", "weighted", "directed", "event_log", "undirected_ratings", "uint64"],
)
def test_graph_equals_local_graph(client, table, n_partitions, options):
    graph = build_remote_graph(client, split_table(table, n_partitions), **options)
    assert_same_graph(graph, table, **options)


def test_parquet_directory_with_empty_first_file(client, tmp_path):
    for index, rows in enumerate([slice(0), slice(50), slice(50, None)]):
        EVENTS[rows].to_parquet(tmp_path / f"part.{index}.parquet", index=False)
    graph = build_remote_graph(client, tmp_path, bipartite=True)
    assert_same_graph(graph, EVENTS, bipartite=True)


def test_rounding_does_not_depend_on_partitions(client):
    table = PAIRS.mod(5).assign(weight=np.random.default_rng(1).random(N_EDGES))
    first, second = (build_remote_graph(client, split_table(table, n)).matrix for n in (1, 4))
    assert_array_equal(first.toarray(), second.toarray().T)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (replace_values(WEIGHTED, "target", [350, 590], np.nan), {}),
        (replace_values(WEIGHTED, "weight", [350, 590], np.inf), {}),
        (replace_values(WEIGHTED.astype({"weight": str}), "weight", [350, 590], "heavy"), {}),
        (replace_values(WEIGHTED, "weight", range(350, 600, 20), -100), {}),
        (replace_values(EVENTS, "timestamp", [350, 590], np.nan), {"time": "timestamp"}),
        (PAIRS.set_axis(["user", "item"], axis=1), {}),
        (PAIRS, {"weight": "strength"}),
    ],
    ids=["missing_id", "infinite", "text", "negative", "missing_time", "shared_ids", "no_column"],
)
def test_invalid_table_raises_local_error(client, table, options):
    with pytest.raises(ValueError, match=r".") as expected:
        Graph.from_edges(table, **options)
    with pytest.raises(ValueError, match=r".") as actual:
        build_remote_graph(client, split_table(table, 3), **options)
    assert str(actual.value) == str(expected.value)


def test_skipped_rows_and_invalid_times_issue_local_warnings(client):
    table = replace_values(WEIGHTED, "source", [5, 350], np.nan)
    table = table.assign(timestamp=EVENTS["timestamp"].mask(table.index == 400))
    table = table.astype({"source": "Int64"})
    with pytest.warns(UserWarning, match=r".") as actual:
        graph = build_remote_graph(client, split_table(table, 3), skip_missing=True)
    with pytest.warns(UserWarning, match=r".") as expected:
        assert_same_graph(graph, table, skip_missing=True)
    assert [str(w.message) for w in actual] == [str(w.message) for w in expected]


@pytest.mark.parametrize("source", [PAIRS["source"] + 0.5, PAIRS["source"].astype(str)])
def test_unsupported_ids_raise_error_whose_advice_works(client, source):
    table = split_table(PAIRS.assign(source=source), 1)
    with pytest.raises(ValueError, match=r"'source'.*astype\(str\)"):
        build_remote_graph(client, table)
    assert build_remote_graph(client, table.astype(str)).n_edges > 0
