"""Construction of a Graph from matrices, edge tables and networks."""

import subprocess
import sys
from collections import Counter

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from skembed import BiNE, ComE, Graph


def get_edge_weights(graph):
    """Return the stored entries of `graph` as {(row id, column id): weight}."""
    matrix = graph.matrix.tocoo()
    row_ids, column_ids = graph.row_ids[matrix.row], graph.column_ids[matrix.col]
    pairs = zip(row_ids.tolist(), column_ids.tolist(), strict=True)
    return dict(zip(pairs, matrix.data.tolist(), strict=True))


def test_square_matrix_uses_row_ids_as_column_ids():
    graph = Graph([[0, 1], [1, 3]], ["a", ("b", 1)])
    assert graph.column_ids.tolist() == ["a", ("b", 1)]
    assert not graph.bipartite
    assert repr(graph) == "<Graph: 2 nodes, 2 edges>"


def test_transpose_swaps_rows_and_columns():
    graph = Graph([[1, 0, 2]], ["u"], ["x", "y", "z"]).T
    assert graph.bipartite
    assert graph.shape == (3, 1)
    assert get_edge_weights(graph) == {("x", "u"): 1, ("z", "u"): 2}
    assert Graph.from_edges([(1, 1), (2, 2)], bipartite=True).T.bipartite


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.eye(2), ["a"]), "2 rows, but there are 1 row ids"),
        ((np.eye(2), ["a", "b"], "xyz"), "2 columns, but there are 3 column ids"),
        ((np.eye(2), [5, 5]), "id 5 appears 2 times"),
        ((np.eye(2), ["a", None]), "row 1 is missing"),
        (([[0, -1], [1, 0]], ["a", "b"]), r"\('a', 'b'\) is -1"),
        (([1, 2],), "2D"),
        ((sparse.coo_array((2**40, 2**40)),), "limit"),
    ],
)
def test_invalid_constructor_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        Graph(*arguments)


ID_STRATEGY = st.sampled_from([1, "1", 0, -3, 2**63, 2**70, (1, 2), (1, "2"), "", "NA", 2.5, b"1"])


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    st.lists(st.tuples(ID_STRATEGY, ID_STRATEGY, st.integers(1, 9)), min_size=1),
    st.sampled_from([{}, {"bipartite": True}, {"directed": True}]),
    st.sampled_from([iter, lambda edges: pd.DataFrame(edges, dtype=object)]),
    st.booleans(),
)
def test_from_edges_sums_duplicates_and_preserves_ids(edges, options, make_table, weighted):
    expected = Counter()
    for source, target, weight in edges:
        expected[source, target] += weight
    if not weighted:
        edges = [(source, target) for source, target, weight in edges for _ in range(weight)]
    if not options:  # An undirected edge has the larger weight of its two directions.
        expected |= Counter({pair[::-1]: weight for pair, weight in expected.items()})
    actual = get_edge_weights(Graph.from_edges(make_table(edges), duplicates="sum", **options))
    # Compare representations, because 1 == 1.0 would hide a change of type.
    assert {repr(pair): weight for pair, weight in actual.items()} == {
        repr(pair): weight for pair, weight in expected.items()
    }


@pytest.mark.parametrize(
    "ids",
    [
        pd.array([9007199254740993, 9007199254740992, -1], dtype="Int64"),
        np.array([2**64 - 1, 2**64 - 2, 0], dtype=np.uint64),
        pd.Categorical(["b", "a", "c"], categories=["unused", "a", "b", "c"]),
        pd.array(["007", "7", "NA"], dtype="string"),
        pd.date_range("2020-01-01", periods=3, unit="ns"),
    ],
)
def test_ids_are_preserved_for_each_column_dtype(ids):
    graph = Graph.from_edges(pd.DataFrame({"a": ids[:2], "b": ids[1:]}), directed=True)
    first, second, third = ids.tolist()
    assert get_edge_weights(graph) == {(first, second): 1, (second, third): 1}
    assert graph.shape == (3, 3)


def test_graphs_without_edges():
    assert Graph.from_edges([]).shape == (0, 0)
    assert Graph.from_networkx(nx.empty_graph(3)).shape == (3, 3)


@pytest.mark.parametrize("scale", [1, 10**12, -1])
def test_integer_ids_are_sorted(scale):
    graph = Graph.from_edges(np.array([[2, 0], [3, 1]]) * scale)
    assert graph.row_ids.dtype == np.int64
    assert graph.row_ids.tolist() == sorted(scale * i for i in range(4))
    assert get_edge_weights(graph)[0, 2 * scale] == 1


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        (["Weight", "Target", "Source"], {}, ("Source", "Target", "Weight")),
        (["movieId", "userId", "rating", "timestamp"], {}, ("userId", "movieId", "rating")),
        (["src", "dst", "timestamp"], {}, ("src", "dst", None)),
        (["Unnamed: 0", "a", "b", "edge_weight"], {}, ("a", "b", "edge_weight")),
        (["a", "b", "count", "weight"], {}, ("a", "b", "weight")),
        (["a", "b", "weight"], {"weight": None}, ("a", "b", None)),
        (["a", "b", "c"], {"source": "c", "weight": 0}, ("c", "b", "a")),
        (["source", "target"], {"source": "target"}, ("target", "source", None)),
        ([0, 1, 2], {}, (0, 1, 2)),
    ],
)
def test_columns_are_selected_by_name(names, options, expected):
    table = pd.DataFrame([range(10, 10 + len(names))], columns=names)
    graph = Graph.from_edges(table, bipartite=True, **options)
    assert graph.edge_columns == expected
    source, target, weight = (1 if name is None else table[name][0] for name in expected)
    assert get_edge_weights(graph) == {(source, target): weight}


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ([("a", "b"), ("b", None)], {}, "Edge 1.*: the target is missing"),
        (pd.DataFrame({"a": [1, np.nan], "b": [2, 3]}), {}, "Edge 1.*: the source is missing"),
        (pd.DataFrame({"a": pd.array([1, None]), "b": [2, 3]}), {}, "Edge 1.*: the source is miss"),
        (pd.DataFrame({"a": ["x", None], "b": [2, 3]}), {}, "Edge 1.*: the source is missing"),
        ([("a", "b", 5), ("a", "b", -6)], {}, r"Edge 1, \('a', 'b'\): the weight is -6"),
        ([("a", "b", None)], {}, "the weight is missing"),
        ([("a", "b", 1), ("a", "b", "heavy")], {}, "'heavy' is not a finite number"),
        ([("a", "b", 1), ("b", "c")], {}, "Edge 1.*length 2, but edge 0.*length 3"),
        ([("a", "b")], {"weight": "w"}, "not one of the columns"),
        ([("a", "b")], {"source": 0, "target": 0}, "different columns"),
        (np.zeros((2, 50)), {}, "transpose"),
        (pd.DataFrame(columns=["a", "b", "count", "score"]), {}, "may be the weight"),
        (pd.DataFrame(columns=["id", "x", "y"]), {}, "unclear"),
        (pd.DataFrame(columns=["tx_id", "date", "giver", "taker"]), {}, r"unclear.*'taker'\]"),
        ([("a", "knows", "b")], {}, "unclear"),
        (np.array([[0, 1], [2, 3]]), {"nodes": range(4)}, "each row or in each column"),
        (np.array([[0, 1, 2], [1, 2, 0]]), {"nodes": ["2", "0", "1"]}, "ids or indices"),
    ],
)
def test_invalid_edge_table_raises(table, options, message):
    with pytest.raises(ValueError, match=message):
        Graph.from_edges(table, **options)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("edges.csv", "read_edges"),
        (["ab", "bc"], r"got the types \['str'\]"),
        ({("a", "b"): 2}, "table must be a DataFrame"),
        (nx.path_graph(3).edges(data=True), "from_networkx"),
    ],
)
def test_unsupported_table_type_raises(table, message):
    with pytest.raises(TypeError, match=message):
        Graph.from_edges(table)


@pytest.mark.parametrize("graph_class", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("weight", ["weight", None])
def test_from_networkx_matches_networkx_adjacency_matrix(graph_class, weight):
    network = graph_class()
    network.add_node("isolated")
    network.add_weighted_edges_from([(1, "1", 2), ("1", 1, 3), (1, "1", 4), ((0, 1), (0, 1), 5)])
    network.add_edge((0, 1), 1)
    graph = Graph.from_networkx(network, weight=weight)
    assert graph.row_ids.tolist() == graph.column_ids.tolist() == list(network)
    assert_array_equal(graph.matrix.toarray(), nx.to_numpy_array(network, weight=weight))
    # Without bipartite node attributes, a network gives its adjacency matrix.
    assert_array_equal(Graph(network, bipartite=True).matrix.toarray(), nx.to_numpy_array(network))


def test_bipartite_network_gives_biadjacency_matrix():
    network = nx.davis_southern_women_graph()
    women, events = network.graph["top"], network.graph["bottom"]
    expected = nx.bipartite.biadjacency_matrix(network, women, events).toarray()
    graph = Graph(network, bipartite=True)
    assert (graph.row_ids.tolist(), graph.column_ids.tolist()) == (women, events)
    assert_array_equal(graph.matrix.toarray(), expected)
    event_graph = Graph.from_networkx(network.to_directed(), row_nodes=events[::-1])
    assert_array_equal(event_graph.matrix.toarray(), expected.T[::-1])
    assert Graph(network).shape == (32, 32)


def test_invalid_bipartite_sets_raise():
    with pytest.raises(ValueError, match="attribute of node 0 is None"):
        Graph.from_networkx(nx.path_graph(3), bipartite=True)
    with pytest.raises(ValueError, match=r"Edge \(1, 2\): .* joins two nodes of the same set"):
        Graph.from_networkx(nx.path_graph(3), row_nodes=[0])


@pytest.mark.parametrize(
    "dtype",
    [float, int, "Int64", object, pd.SparseDtype(float, 0), pd.SparseDtype(float, 2),
     {"x": pd.SparseDtype(int, 0)}],
)  # fmt: skip
def test_dataframe_labels_become_ids(dtype):
    weights = [[0, 2, 1], [3, 0, 0]]
    frame = pd.DataFrame(weights, index=["a", "b"], columns=["x", "y", "z"]).astype(dtype)
    graph = Graph(frame)
    assert_array_equal(graph.matrix.toarray(), weights)
    assert (graph.row_ids.tolist(), graph.column_ids.tolist()) == (["a", "b"], ["x", "y", "z"])


parametrize_frame_library = pytest.mark.parametrize(
    "make_frame", [pd.DataFrame, pl.DataFrame, pa.table]
)
PURCHASES = {"user": [1, 2, 1], "item": [1, 1, 1], "quantity": [6, 2, -1]}


@parametrize_frame_library
def test_user_item_table_errors_suggest_bipartite_graph(make_frame):
    with pytest.raises(ValueError, match=r"Graph.from_edges\(table, bipartite=True\)"):
        BiNE().fit(make_frame(PURCHASES))
    with pytest.raises(ValueError, match=r"'user' and 'item' share 1 id.*bipartite=True"):
        Graph.from_edges(make_frame(PURCHASES))
    graph = Graph.from_edges(make_frame(PURCHASES), bipartite=True)
    assert get_edge_weights(graph) == {(1, 1): 5, (2, 1): 2}


@parametrize_frame_library
def test_skip_missing_drops_and_counts_incomplete_rows(make_frame):
    table = make_frame({"from": ["a", None, "c"], "to": ["b", "x", None], "weight": [2, -1, None]})
    with pytest.raises(ValueError, match=r"Edge 1.*skip_missing=True"):
        Graph.from_edges(table)
    with pytest.warns(UserWarning, match="Skipped 2 of 3 rows"):
        graph = Graph.from_edges(table, skip_missing=True, directed=True)
    assert (graph.shape, get_edge_weights(graph)) == ((2, 2), {("a", "b"): 2})


@parametrize_frame_library
def test_dataframe_column_names_become_column_ids(make_frame):
    graph = Graph(make_frame({"x": [0, 2], "y": [3, 0], "z": [0, 0]}))
    assert get_edge_weights(graph) == {(1, "x"): 2, (0, "y"): 3}


@pytest.mark.parametrize("nodes", [range(5), list("abcde")])
def test_array_with_one_edge_per_column(nodes):
    graph = Graph.from_edges(np.array([[0, 1, 3], [1, 2, 0]]), nodes=nodes, directed=True)
    assert get_edge_weights(graph) == {(nodes[u], nodes[v]): 1 for u, v in [(0, 1), (1, 2), (3, 0)]}
    assert graph.shape == (5, 5)


def test_square_integer_array_indexes_string_nodes():
    graph = Graph.from_edges(np.array([[0, 0], [1, 2]]), nodes=["a", "b", "c"], directed=True)
    assert get_edge_weights(graph) == {("a", "b"): 1, ("a", "c"): 1}


def test_skip_missing_restores_integer_ids():
    table = pd.DataFrame({"from": [1, None, 3], "to": [3, 4, 2]})
    with pytest.warns(UserWarning, match="Skipped 1 of 3 rows"):
        ids = Graph.from_edges(table, skip_missing=True).row_ids
    assert (ids.dtype, ids.tolist()) == (np.int64, [1, 2, 3])


@pytest.mark.parametrize("name", ["weight", "Weight", "value"])
def test_network_weight_attribute_is_inferred_from_name(name):
    network = nx.DiGraph([("a", "b", {name: 3, "color": 7}), ("b", "c", {})])
    igraph_network = igraph.Graph.from_networkx(network, vertex_attr_hashable="name")
    for library_graph in network, igraph_network:
        assert get_edge_weights(Graph(library_graph)) == {("a", "b"): 3, ("b", "c"): 1}
        assert Graph.from_networkx(library_graph).T.weighted
        assert not Graph.from_networkx(library_graph, weight=None)[:1].weighted


def test_igraph_vertex_types_define_bipartite_sets():
    network = igraph.Graph.Bipartite([1, 0, 1], [(0, 1), (1, 2)])
    assert get_edge_weights(Graph(network, bipartite=True)) == {(1, 0): 1, (1, 2): 1}


@pytest.mark.parametrize("make_input", [Graph, np.array, lambda rows: nx.DiGraph(np.array(rows))])
def test_asymmetry_remedy_works_for_each_input_type(make_input):
    X = make_input([[0, 2, 0], [1, 0, 3], [0, 0, 0]])
    with pytest.raises(ValueError, match=r"Graph\(X\).to_undirected\(\)"):
        ComE(directed=False).fit(X)
    assert_array_equal(Graph(X).to_undirected().matrix.toarray(), [[0, 2, 0], [2, 0, 3], [0, 3, 0]])


def test_sparse_dataframe_is_not_densified():
    # The dense matrix would need 80 GB.
    expected = sparse.coo_array(([1.5, 2.5], ([3, 10**7 - 1], [0, 999])), shape=(10**7, 1000))
    graph = Graph(pd.DataFrame.sparse.from_spmatrix(expected))
    assert (graph.matrix != expected).nnz == 0


def test_default_dataframe_labels_are_not_ids():
    frame = pd.DataFrame.sparse.from_spmatrix(sparse.csc_array([[1, 0, 2], [0, 3, 1]]))
    model = BiNE(2, random_state=0).fit(frame)
    assert model.row_ids_ is None
    assert model.column_ids_ is None


@pytest.mark.parametrize(
    "columns",
    [
        {"source": [0, 1], "target": [1, 2]},
        {"a": ["x", "y"], "b": ["y", "z"]},
        {"student_id": [1, 2], "courseId": [2, 7]},
    ],
)
def test_edge_list_passed_as_matrix_raises(columns):
    with pytest.raises(ValueError, match=r"Graph\.from_edges"):
        Graph(pd.DataFrame(columns))


def test_tuples_and_matrices_require_no_optional_dependency():
    script = (
        "import sys\n"
        "for name in 'pandas networkx pyarrow openpyxl charset_normalizer'.split():\n"
        "    sys.modules[name] = None\n"
        "from skembed import Graph\n"
        "assert Graph(Graph.from_edges([('a', 'b')]).matrix).n_edges == 1"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
