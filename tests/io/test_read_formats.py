"""Tests of `read_edges` on formats other than delimited text."""

import gzip
import json
import subprocess
import sys

import igraph
import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from scipy import sparse

from skembed import read_edges
from tests.graph.test_graph import get_edge_weights

WEIGHTS = np.array([[0, 2.5, 0], [1, 0, 4], [0, 0, 0]])
TWO_EDGES = {("a", "b"): 2.5, ("b", "c"): 1}
GRAPHML_TEMPLATE = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="w" {} attr.name="weight" attr.type="double"><default>2.5</default></key>
<graph edgedefault="directed"><node id="a"/><edge source="a" target="b"/>
<node id="group"><graph edgedefault="directed"><node id="b"/><node id="c"/>
<edge source="b" target="c"><data key="w">1</data></edge></graph></node></graph></graphml>"""
D3_DOCUMENT = {
    "nodes": [{"name": "a"}, {"name": "b"}, {"name": "c"}],
    "links": [{"source": 0, "target": 1, "value": 2.5}, {"source": 1, "target": 2, "value": 1}],
}
WORKSHEET_ROWS = [
    ["Survey"],
    [],
    [None, "From", "To", "Weight"],
    [None, "007", 7, 2.5],
    [0, "7", "a", 1],
]


def write_matlab(path, matrix):
    scipy.io.savemat(path, {"group": [1], "network": matrix})


def write_node_link_json(nx_graph, path):
    path.write_text(json.dumps(nx.node_link_data(nx_graph, edges="links")))


MATRIX_WRITERS = {
    "graph.mtx": scipy.io.mmwrite,
    "graph.npz": sparse.save_npz,
    "graph.mat": write_matlab,
}
NETWORKX_WRITERS = {
    "graph.graphml": nx.write_graphml,
    "graph.gml.gz": nx.write_gml,
    "graph.gexf": nx.write_gexf,
    "graph.json": write_node_link_json,
}


def save_workbook(path, **sheets):
    """Write a workbook with one worksheet per keyword argument, and return `path`."""
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


@pytest.fixture(params=MATRIX_WRITERS)
def save_matrix(request, tmp_path):
    """A function that writes a matrix in one of the matrix formats, and returns the path."""

    def write_matrix(matrix):
        path = tmp_path / request.param
        MATRIX_WRITERS[request.param](path, sparse.csc_array(matrix))
        return path

    return write_matrix


@pytest.fixture(params=NETWORKX_WRITERS)
def save_networkx_graph(request, tmp_path):
    """A function that writes a graph in one of the networkx formats, and returns the path."""

    def write_graph(nx_graph):
        path = tmp_path / request.param
        NETWORKX_WRITERS[request.param](nx_graph, path)
        return path

    return write_graph


@pytest.fixture
def multigraph_path(save_networkx_graph):
    """A file with an isolated node, parallel edges, and weights in the attribute "value"."""
    nx_graph = nx.MultiDiGraph()
    nx_graph.add_node("isolated")
    nx_graph.add_weighted_edges_from([("007", "é", 2), ("007", "é", 3), ("é", "007", 4)], "value")
    return save_networkx_graph(nx_graph)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, np.maximum(WEIGHTS, WEIGHTS.T)),
        ({"directed": True}, WEIGHTS),
        ({"bipartite": True, "weight": None}, WEIGHTS > 0),
    ],
    ids=["undirected", "directed", "unweighted_bipartite"],
)
def test_square_matrix_is_read(save_matrix, options, expected):
    assert_array_equal(read_edges(save_matrix(WEIGHTS), **options).matrix.toarray(), expected)


def test_rectangular_matrix_requires_bipartite(save_matrix):
    path = save_matrix(WEIGHTS[:2])
    with pytest.raises(ValueError, match="bipartite=True"):
        read_edges(path)
    assert_array_equal(read_edges(path, bipartite=True).matrix.toarray(), WEIGHTS[:2])


@pytest.mark.parametrize(
    ("field", "body", "message"),
    [
        ("real", "2 2 2\n1 2 1\n", "Truncated"),
        ("real", "2 2 1\n1 2 1\n2 1 1\n", "Too many lines"),
        ("real", "2 2 1\n1 3 1\n", "Line 3"),
        ("real", "2 2 1\n1 2 2,5\n", "Line 3: expected a real number"),
        ("integer", "2 2 1\n1 2 2.5\n", "Line 3: expected an integer"),
        ("real", "2 2 1\n1 2 -1\n", r"\('1', '2'\) is -1"),
    ],
)
def test_malformed_matrix_market_file_reports_cause(tmp_path, field, body, message):
    path = tmp_path / "graph.mtx"
    path.write_text(f"%%MatrixMarket matrix coordinate {field} general\n{body}")
    with pytest.raises(ValueError, match=message):
        read_edges(path)


def test_multigraph_keeps_nodes_and_sums_parallel_edges(multigraph_path):
    graph = read_edges(multigraph_path)
    assert get_edge_weights(graph) == {("007", "é"): 5, ("é", "007"): 5}
    assert graph.row_ids.tolist() == ["isolated", "007", "é"]
    assert graph.edge_columns.weight == "value"


def test_unweighted_multigraph_counts_parallel_edges(multigraph_path):
    graph = read_edges(multigraph_path, directed=True, weight=None)
    assert get_edge_weights(graph) == {("007", "é"): 2, ("é", "007"): 1}


def test_unknown_weight_attribute_is_rejected(multigraph_path):
    with pytest.raises(ValueError, match="not one of the edge attributes"):
        read_edges(multigraph_path, weight="cost")


def test_endpoint_options_are_rejected_for_format_without_columns(multigraph_path):
    with pytest.raises(ValueError, match="source and target do not apply"):
        read_edges(multigraph_path, source=0)


def test_bipartite_attribute_assigns_nodes_to_axes(save_networkx_graph):
    nx_graph = nx.davis_southern_women_graph()
    expected = dict.fromkeys(nx_graph.edges(nx_graph.graph["top"]), 1)
    nx_graph.graph.clear()  # GraphML cannot store the list-valued graph attributes.
    assert get_edge_weights(read_edges(save_networkx_graph(nx_graph), bipartite=True)) == expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("graph.graphml", GRAPHML_TEMPLATE.format('for="all"'), TWO_EDGES),
        ("graph.graphml", GRAPHML_TEMPLATE.format('for="edge"'), TWO_EDGES),
        ("graph.json", json.dumps(D3_DOCUMENT), TWO_EDGES),
        ("graph.net", '% note\n*Vertices 3\n1 "a"\n2 b\n3 "c"\n*Arcs\n1 2 2.5\n2 3\n', TWO_EDGES),
        ("graph.net", "*Vertices 3\r\n*Arcslist\r\n1 2 3\r\n", {("1", "2"): 1, ("1", "3"): 1}),
        ("graph.sif", "a b\tpp\tc\td\nalone\n", {("a b", "c"): 1, ("a b", "d"): 1}),
        ("graph.adjlist", "(0, 1) (1, 1)\n", {("(0, 1)", "(1, 1)"): 1}),
        ("graph.adjlist", "a b;c\nb d\nd a\n", {("a", "b;c"): 1, ("b", "d"): 1, ("d", "a"): 1}),
        ("graph.adjlist", "1\t2 3\n2\t3\n", {("1", "2"): 1, ("1", "3"): 1, ("2", "3"): 1}),
        ("graph.adjlist", "a\xa0b\nb c\n", {("a", "b"): 1, ("b", "c"): 1}),
        ("graph.sif", "a pp c\n", {("a", "c"): 1}),
        ("graph.adjlist", "a b,c d,e # a hub\nf\n", {("a b", "c d"): 1, ("a b", "e"): 1}),
        (
            "graph.gml",
            'graph [ directed 1 node [ id 0 label "1e5" ] node [ id 1 label "graph [" ]'
            " edge [ source 0 target 1 weight 1e-05 ] edge [ source 0 target 1 weight 1.5E1 ] ]",
            {("1e5", "graph ["): 15.00001},
        ),
    ],
)
def test_format_variants_yield_expected_edges(tmp_path, name, text, expected):
    path = tmp_path / name
    path.write_bytes(text.encode())
    assert get_edge_weights(read_edges(path, directed=True)) == expected


@pytest.mark.parametrize("format_name", ["gml", "graphml", "pajek"])
def test_igraph_output_is_read_with_explicit_format(tmp_path, format_name):
    path = tmp_path / "graph"
    edges = [("a", "b", 1e-5), ("b", "c", 2e20)]
    igraph.Graph.TupleList(edges, directed=True, weights=True).write(str(path), format_name)
    graph = read_edges(path, format=format_name, directed=True)
    assert get_edge_weights(graph) == {("a", "b"): 1e-5, ("b", "c"): 2e20}


def test_two_mode_pajek_network_is_bipartite(tmp_path):
    path = tmp_path / "graph.net"
    path.write_text("*Vertices 3 1\n1 u\n2 x\n3 y\n*Edges\n3 1 4\n")
    graph = read_edges(path, bipartite=True)
    assert graph.shape == (1, 2)
    assert get_edge_weights(graph) == {("u", "y"): 4}


def test_gml_without_labels_uses_node_ids(tmp_path):
    path = tmp_path / "graph.gml"
    path.write_text("graph [ node [ id 4 ] node [ id 9 ] edge [ source 4 target 9 ] ]")
    assert get_edge_weights(read_edges(path)) == {("4", "9"): 1, ("9", "4"): 1}


def test_bipartite_adjacency_list_separates_sources_and_targets(tmp_path):
    path = tmp_path / "graph.adjlist.gz"
    path.write_bytes(gzip.compress(b"# comment\r\n1 1 C# C#\r\n\r\n2\t1\r\nisolated\r\n"))
    graph = read_edges(path, bipartite=True)
    assert get_edge_weights(graph) == {("1", "1"): 1, ("1", "C#"): 2, ("2", "1"): 1}
    assert graph.row_ids.tolist() == ["1", "2", "isolated"]
    assert graph.column_ids.tolist() == ["1", "C#"]


@pytest.mark.parametrize("has_named_index", [False, True])
def test_parquet_preserves_id_types_and_whitespace(tmp_path, has_named_index):
    path = tmp_path / "edges.parquet"
    table = pd.DataFrame({"item": [" a", "a"], "user": [2**53 + 1, 7], "rating": [2, 3]})
    if has_named_index:
        table = table.set_index("user")
    table.to_parquet(path)
    assert get_edge_weights(read_edges(path, bipartite=True)) == {(2**53 + 1, " a"): 2, (7, "a"): 3}


def test_worksheet_with_edge_header_is_selected(tmp_path):
    path = save_workbook(tmp_path / "edges.xlsx", notes=[["Hello"]], edges=WORKSHEET_ROWS)
    assert get_edge_weights(read_edges(path, directed=True)) == {("007", "7"): 2.5, ("7", "a"): 1}


@pytest.mark.parametrize("sheet", ["second", 2])  # Index 0 is openpyxl's empty default worksheet.
def test_multiple_candidate_worksheets_require_sheet(tmp_path, sheet):
    path = save_workbook(tmp_path / "edges.xlsx", first=[["a", "b"]], second=[["c", "d"]])
    with pytest.raises(ValueError, match="sheet='second'"):
        read_edges(path)
    assert read_edges(path, sheet=sheet).row_ids.tolist() == ["c", "d"]


def test_pivot_table_in_worksheet_is_read_as_matrix(tmp_path):
    rows = [[None, "x", "y"], ["u", 2], ["v", None, 3]]
    path = save_workbook(tmp_path / "edges.xlsx", pivot=rows)
    assert get_edge_weights(read_edges(path, bipartite=True)) == {("u", "x"): 2, ("v", "y"): 3}


@pytest.mark.parametrize("invalid_row", [[None, "a"], [None, "a", "#N/A", 1]])
def test_missing_target_in_worksheet_reports_row_number(tmp_path, invalid_row):
    path = save_workbook(tmp_path / "edges.xlsx", edges=[*WORKSHEET_ROWS, invalid_row])
    with pytest.raises(ValueError, match="Line 6: the target is missing"):
        read_edges(path)


def test_formula_without_cached_value_is_rejected(tmp_path):
    rows = [["from", "to"], ["a", "b"], ["=B2", "=A2"]]
    path = save_workbook(tmp_path / "edges.xlsx", edges=rows)
    with pytest.raises(ValueError, match="Line 3: the formula in A3 has not been computed"):
        read_edges(path)


@pytest.mark.parametrize("content", [b"", b"content of another format"])
@pytest.mark.parametrize(
    "suffix",
    ["parquet", "xlsx", "mtx", "npz", "mat", "graphml", "gml", "gz", "gexf", "json", "paj"],
)
def test_invalid_content_raises_value_error(tmp_path, suffix, content):
    path = tmp_path / f"graph.{suffix}"
    path.write_bytes(content)
    with pytest.raises(ValueError, match="Cannot read"):
        read_edges(path)


def test_unsupported_suffix_is_rejected(tmp_path):
    path = tmp_path / "graph.tgf"
    path.write_text("1 Ana\n2 Bo\n#\n1 2\n")
    with pytest.raises(ValueError, match="tgf files are not supported"):
        read_edges(path)


def test_missing_dependency_error_names_extra(tmp_path):
    # A new interpreter also detects a module-level import of pyarrow.
    (tmp_path / "edges.csv").write_text("a,b\n")
    script = (
        "import sys; sys.modules['pyarrow'] = None; import skembed; skembed.read_edges('edges.csv')"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert b"'io' extra" in result.stderr
