"""Input types beyond plain matrices and tables, and the default choice of the weight."""

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from skembed import Graph

EDGES = {"source": ["a", "b"], "target": ["b", "c"], "weight": [2, 3]}
ADJACENCY = [[0, 2, 0], [2, 0, 3], [0, 3, 0]]

parametrize_deferred_table = pytest.mark.parametrize(
    "make_table",
    [pl.LazyFrame, pa.record_batch, lambda columns: pa.table(columns).to_reader(1)],
    ids=["LazyFrame", "RecordBatch", "RecordBatchReader"],
)
parametrize_network_library = pytest.mark.parametrize(
    "convert", [nx.Graph, igraph.Graph.from_networkx], ids=["networkx", "igraph"]
)


@parametrize_deferred_table
def test_deferred_edge_table_is_collected(make_table):
    assert_array_equal(Graph.from_edges(make_table(EDGES)).matrix.toarray(), ADJACENCY)


@parametrize_deferred_table
def test_deferred_weight_table_is_collected(make_table):
    graph = Graph(make_table(dict(zip("xyz", ADJACENCY, strict=True))))
    assert_array_equal(graph.matrix.toarray(), ADJACENCY)
    assert graph.column_ids.tolist() == list("xyz")


@parametrize_deferred_table
def test_deferred_attribute_table_is_collected(make_table):
    attributes = make_table({"id": list("cba"), "age": [3, 2, 1]})
    graph = Graph.from_edges(pd.DataFrame(EDGES), attributes=attributes)
    assert graph.attributes["age"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "make_table",
    [
        pl.DataFrame,
        lambda columns: pl.DataFrame(columns).cast(pl.Categorical),
        pa.table,
        lambda columns: pa.table(columns, pa.schema(dict.fromkeys(columns, pa.string_view()))),
        lambda columns: pa.table(
            {name: pa.array(values).dictionary_encode() for name, values in columns.items()}
        ),
        lambda columns: pa.Table.from_batches(pa.table(columns).to_batches(max_chunksize=1)),
    ],
    ids=["polars", "categorical", "arrow", "string_view", "dictionary", "chunked"],
)
def test_string_columns_give_ids_in_order_of_appearance(make_table):
    times = [f"1970-01-01 00:00:0{second}" for second in range(4)]
    table = make_table({"user": list("zaza"), "item": ["y", "y", "", "b"], "time": times})
    graph = Graph.from_edges(table, bipartite=True)
    assert graph.row_ids.tolist() == ["z", "a"]
    assert graph.column_ids.tolist() == ["y", "", "b"]
    assert_array_equal(graph.matrix.toarray(), [[1, 1, 0], [1, 0, 1]])
    assert_array_equal(graph.events.times, range(4))


def test_masked_entries_are_not_edges():
    weights = np.ma.masked_equal([[9, 2, 9], [2, 9, 3], [9, 3, 9]], 9)
    assert_array_equal(Graph(weights).matrix.toarray(), ADJACENCY)


def test_masked_attributes_are_missing():
    graph = Graph(ADJACENCY, attributes=np.ma.masked_equal([[1], [9], [3]], 9))
    assert_array_equal(graph.attributes, [[1], [np.nan], [3]])


@pytest.mark.parametrize(("row", "field"), [([1, 9, 1], "target"), ([1, 2, 9], "weight")])
def test_masked_field_of_edge_is_missing(row, field):
    with pytest.raises(ValueError, match=f"Edge 1.*the {field} is missing"):
        Graph.from_edges(np.ma.masked_equal([[0, 1, 1], row, [2, 3, 1]], 9))


@pytest.mark.parametrize("names", [{}, {"a": "Kim", "b": "Kim"}])
def test_igraph_keeps_networkx_ids(names):
    network = nx.Graph([("a", "b"), ("b", ("c", 1))])
    nx.set_node_attributes(network, names, "name")
    assert Graph(igraph.Graph.from_networkx(network)).row_ids.tolist() == list(network)


def test_igraph_keeps_networkx_bipartite_sets():
    network = igraph.Graph.from_networkx(nx.davis_southern_women_graph())
    assert Graph(network, bipartite=True).shape == (18, 14)


@parametrize_network_library
@pytest.mark.parametrize("name", ["color", "values"])
@pytest.mark.parametrize("value", [np.arange(3), [1, 2], np.nan], ids=["array", "list", "NaN"])
def test_array_and_nan_edge_attributes_are_not_weights(convert, name, value):
    network = nx.path_graph(3)
    nx.set_edge_attributes(network, dict.fromkeys(network.edges, value), name)
    assert_array_equal(Graph(convert(network)).matrix.toarray(), np.sign(ADJACENCY))


@parametrize_network_library
@pytest.mark.parametrize("value", [np.arange(3), np.nan], ids=["array", "NaN"])
def test_invalid_weight_attribute_raises(convert, value):
    network = nx.Graph([("a", "b", {"weight": 2}), ("b", "c", {"weight": value})])
    with pytest.raises(ValueError, match=r"Edge \('b', 'c'\): the weight"):
        Graph(convert(network))


@pytest.mark.parametrize("graph_class", [nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("convert", [Graph.from_networkx, Graph])
def test_network_keeps_last_rating_dislikes_and_times(graph_class, convert):
    network = graph_class()
    network.add_nodes_from(
        [("a", {"bipartite": 1}), ("u", {"bipartite": 0}), ("b", {"bipartite": 1})]
    )
    for item, stars, timestamp in [("a", 5, 30), ("a", 2, 10), ("b", 0, 20)]:
        network.add_edge("u", item, stars=stars, timestamp=timestamp)
    graph = convert(network, bipartite=True)
    assert_array_equal(graph.matrix.toarray(), [[5, 0]])
    assert_array_equal(graph.dislikes.toarray(), [[0, 2]])
    assert_array_equal(graph.events[:3], [[0, 0, 0], [0, 1, 0], [10, 20, 30]])


def test_direction_is_recorded():
    assert Graph(nx.DiGraph([(0, 1), (1, 0)])).directed
    graph = Graph.from_edges(pd.DataFrame(EDGES), directed=True)
    assert graph.subgraph(["b", "a"]).directed
    assert not graph.to_undirected().directed


@pytest.mark.parametrize(
    "name", ["p_value", "P.Value", "pvalue", "adj.P.Val", "padj", "q-value", "FDR", "distance_km"]
)
def test_p_value_or_distance_is_weight_only_on_request(name):
    table = pd.DataFrame({"x": ["a"], "y": ["b"], name: [0.25]})
    assert Graph.from_edges(table).matrix.max() == 1
    assert Graph(nx.Graph([("a", "b", {name: 0.25})])).matrix.max() == 1
    assert Graph.from_edges(table, weight=name).matrix.max() == 0.25


def test_cytoscape_edge_names_are_split():
    names = ["a (pp) b", "b (interacts with) c (human)"]
    table = pd.DataFrame({"SUID": [71, 72], "name": names, "shared name": names, "weight": [2, 3]})
    graph = Graph.from_edges(table)
    assert graph.row_ids.tolist() == ["a", "b", "c (human)"]
    assert_array_equal(graph.matrix.toarray(), ADJACENCY)


def test_totals_row_below_cytoscape_edge_names_has_no_endpoints():
    table = pd.DataFrame({"name": ["a (pp) b", "b (pp) c", "Total"], "weight": [2, 3, 5]})
    with pytest.raises(ValueError, match=r"Edge 2.*skip_missing=True"):
        Graph.from_edges(table)
    with pytest.warns(UserWarning, match="Skipped 1 of 3 rows"):
        assert_array_equal(Graph.from_edges(table, skip_missing=True).matrix.toarray(), ADJACENCY)


@pytest.mark.parametrize(
    ("prefix", "options"),
    [
        ("gene", {}),
        ("gene", {"source": "absent"}),
        ("gene", {"source": 0, "target": 0}),
        ("score", {"source": 0, "target": 1}),
    ],
)
def test_error_abbreviates_long_list_of_columns(prefix, options):
    table = pd.DataFrame(np.ones((3, 500)), columns=[f"{prefix}_{i}" for i in range(100, 600)])
    with pytest.raises(ValueError, match=f"{prefix}_10") as error:
        Graph.from_edges(table, **options)
    assert len(str(error.value)) < 400
