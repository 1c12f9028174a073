"""Tests of `read_edges` on the dialects of graph formats, which store nodes and edges."""

import gzip
import json
from datetime import date
from functools import partial

import igraph
import networkx as nx
import numpy as np
import pytest

from skembed import read_edges
from tests.graph.test_graph import get_edge_weights
from tests.io.test_read_text import read_with_remedies

EDGES = {("Zoé", "Bo"): 2.5, ("Bo", "Cy"): 1}
UNWEIGHTED_EDGES = dict.fromkeys(EDGES, 1)
MIXED_EDGES = EDGES | {("Cy", "Bo"): 1}
PAJEK_VERTICES = '*Vertices 3\n1 "Zoé"\n2 "Bo" 0.1 0.2\n3 Cy\n'
GML_NODES = 'node [ id 1 label "Zo&#233;" ]\nnode [ id 2 label "Bo" ]\nnode [ id 3 label "Cy" ]\n'
JSON_NODES = [{"id": "Zoé"}, {"id": "Bo"}, {"id": "Cy"}]
JSON_EDGES = [{"source": "Zoé", "target": "Bo", "weight": 2.5}, {"source": "Bo", "target": "Cy"}]
WEIGHTED_JSON_EDGES = [{"weight": 1} | edge for edge in JSON_EDGES]
CYTOSCAPE_NODES = [{"data": node} for node in JSON_NODES]
CYTOSCAPE_EDGES = [{"data": {"id": "e"} | edge} for edge in JSON_EDGES]


def make_gexf(first_edge, second_edge="/>", declarations="", edge_type="directed"):
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<gexf xmlns="http://www.gexf.net/1.3"><graph mode="dynamic" defaultedgetype="{edge_type}">
<attributes class="node"><attribute id="0" title="tags" type="listfloat"/></attributes>
<attributes class="edge">{declarations}</attributes>
<nodes><node id="1" label="Zoé"><attvalues><attvalue for="0" value="[0.5, x]"/></attvalues>
<nodes><node id="2" label="Bo"/></nodes></node><node id="3" label="Cy"/></nodes>
<edges><edge source="1" target="2" {first_edge}
<edge source="2" target="3" {second_edge}</edges></graph></gexf>"""


def make_attribute_values(attribute_id, *values):
    elements = "".join(f'<attvalue for="{attribute_id}" value="{value}"/>' for value in values)
    return f"><attvalues>{elements}</attvalues></edge>"


def make_graphml(keys="", edge_data="", second_edge=""):
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<graphml><key id="w" for="edge" attr.name="weight" attr.type="int"/>{keys}
<graph edgedefault="directed"><node id="Zoé"><data key="undeclared">x</data></node>
<edge source="Zoé" target="Bo"><data key="w"> 2.5 </data>{edge_data}</edge>
<edge source="Bo" target="Cy" {second_edge}/></graph></graphml>"""


def make_gml(first_edge="", second_edge=""):
    return (
        f'Creator "x"\ngraph [\ndirected 1\n{GML_NODES}edge [ source 1 target 2 weight 2.5\n'
        f"{first_edge}\n]\nedge [ source 2 target 3 {second_edge} ]\n]\n"
    )


def make_json(*values, **document):
    return "\n".join(json.dumps(value, ensure_ascii=False) for value in values or [document])


def make_neo4j_export():
    nodes = [{"type": "node", "id": node["id"], "properties": {}} for node in JSON_NODES]
    relationships = [
        {"type": "relationship", "start": {"id": source}, "end": {"id": target}}
        | {"properties": {"weight": weight}}
        for (source, target), weight in EDGES.items()
    ]
    return make_json(*nodes, *relationships)


# Maps a file name to its text and its directed edges.
DIALECTS = {
    "blank-lines.net": (f"{PAJEK_VERTICES}\n*Arcs\n1 2 2.5\n\n% note\n2 3\n", EDGES),
    "empty-edges.net": (f"{PAJEK_VERTICES}*Arcs\n1 2 2.5\n2 3\n*Edges\n", EDGES),
    "mixed.net": (f"{PAJEK_VERTICES}*Arcs\n1 2 2.5\n*Edges\n2 3 c Blue\n", MIXED_EDGES),
    "relations.net": (f'{PAJEK_VERTICES}*Arcs :1 "a"\n1 2 2\n*Arcs\n2: 1 2 .5\n2 3 [1-4]\n', EDGES),
    "infomap.net": ("# note\n*Vertices\n0 Zoé\n5 Bo\n9 Cy\n*Links\n0 5 2.5\n5 9\n", EDGES),
    "matrix.net": (f"{PAJEK_VERTICES}*Matrix\n0 2.5 0\n0 0 1\n0.0 0\n0\n", EDGES),
    "lists.net": (f"{PAJEK_VERTICES}*Arcslist\n1 2\n2 3\n3\n", UNWEIGHTED_EDGES),
    "project.paj": (
        f"*Network a\n{PAJEK_VERTICES}*Arcs\n1 2 2,5\n2 3\n\n*Partition b\n*Vertices 3\n1\n2\n1\n",
        EDGES,
    ),
    "weighted.lgl": ("# Zoé\nBo 2.5\n# Bo\nCy\n# Cy\n", EDGES),
    "multiline.adjlist": ("#-c\nCy 0\nZoé 1\nBo {'weight': 2.5}\nBo 1\nCy {}\n", EDGES),
    "multiline.txt": ("Zoé,1\nBo,{'weight': 2.5, 'a': 1}\nBo,1\nCy,{}\n", EDGES),
    "alternating-weights.adjlist": ("Zoé Bo 2.5\nBo Cy 1\nCy\n", EDGES),
    "attached-weights.adjlist": ("Zoé: Bo:2.5\nBo: Cy:1\n", EDGES),
    "edge-list.adjlist": ("Zoé Bo {'weight': 2.5}\nBo Cy {}\n", EDGES),
    "optional-weight.ncol": ("Zoé Bo 2.5\nBo Cy\n", EDGES),
    "nested.edgelist": (
        "Zoé Bo {'weight': 2.5, 'old': {'weight': 9}, 'note': \"# 1, 'weight': 7\"}\n"
        "Bo Cy {'score': nan, 'day': datetime.date(2030, 1, 2)}\n",
        EDGES,
    ),
    "quoted.sif": ('"Zoé";"pp";"Bo"\n"Bo";"pp";"Cy"\n', UNWEIGHTED_EDGES),
    "unused-data.gexf": (
        make_gexf('weight="2.5"><spells><spell start="0"/></spells></edge>'),
        EDGES,
    ),
    "default-weight.gexf": (
        make_gexf(
            "/>",
            make_attribute_values("s", 1),
            '<attribute id="s" title="strength" type="double"><default>2.5</default></attribute>',
        ),
        EDGES,
    ),
    "dynamic-weight.gexf": (
        make_gexf(
            make_attribute_values("weight", 2.5, 2.5),
            'weight="1"/>',
            '<attribute id="weight" title="Weight" type="float"/>',
        ),
        EDGES,
    ),
    "mixed.gexf": (make_gexf('weight="2.5" type="directed"/>', edge_type="mixed"), MIXED_EDGES),
    "mutual.gexf": (make_gexf('weight="2.5"/>', 'type="mutual"/>'), MIXED_EDGES),
    "gexf.xml": (make_gexf('weight="2.5"/>'), EDGES),
    "unused-data.graphml": (
        make_graphml('<key id="a"/><key id="b" attr.type="list"/>', '<data key="b">[1]</data>'),
        EDGES,
    ),
    "mixed.graphml": (make_graphml(second_edge='directed="false"'), MIXED_EDGES),
    "graphml.xml": (make_graphml(), EDGES),
    "unused-data.gml": (
        make_gml(
            'age NaN fill #F00 a_b -inf\n# note\nnote "a \\"b\\" c]" path "C:\\"', "g [ w 7 ]"
        ),
        EDGES,
    ),
    "mixed.gml": (make_gml(second_edge="directed 0"), MIXED_EDGES),
    "cytoscape.cyjs": (
        make_json(data=[], elements={"nodes": CYTOSCAPE_NODES, "edges": CYTOSCAPE_EDGES}),
        EDGES,
    ),
    "cytoscape-list.json": (make_json(elements=CYTOSCAPE_NODES + CYTOSCAPE_EDGES), EDGES),
    "cytoscape-desktop.cyjs": (
        make_json(
            elements={
                "nodes": [
                    {"data": {"id": str(index), "SUID": index, "name": node["id"]}}
                    for index, node in enumerate(JSON_NODES)
                ],
                "edges": [{"data": {"source": "0", "target": "1", "weight": 2.5}}, ["1", "2"]],
            }
        ),
        EDGES,
    ),
    "vis.json": (
        make_json(
            nodes=JSON_NODES,
            edges=[{"from": "Zoé", "to": "Bo", "value": "x"}, {"from": "Bo", "to": "Cy"}],
        ),
        UNWEIGHTED_EDGES,
    ),
    "graphology.json": (
        make_json(
            nodes=[{"key": node["id"]} for node in JSON_NODES],
            edges=[
                {"source": "Zoé", "target": "Bo", "attributes": {"weight": 2.5}},
                {"source": "Bo", "target": "Cy", "undirected": True},
            ],
        ),
        MIXED_EDGES,
    ),
    "jgf.json": (
        make_json(graphs=[{"nodes": {"Zoé": {}, "Bo": {}, "Cy": {}}, "edges": JSON_EDGES}]),
        EDGES,
    ),
    "d3-indices.json": (make_json(nodes=JSON_NODES, links=[[0, 1, 2.5], [1, 2]]), EDGES),
    "no-nodes.json": (make_json(edges=JSON_EDGES), EDGES),
    "records.json": (make_json(WEIGHTED_JSON_EDGES), EDGES),
    "records.jsonl": (make_json(*WEIGHTED_JSON_EDGES), EDGES),
    "neo4j.json": (make_neo4j_export(), EDGES),
}


@pytest.fixture
def read_file(tmp_path):
    """A function that writes a text file with a given name, and reads it as a directed graph."""

    def write_and_read(name, text, saved_encoding="utf-8", **options):
        path = tmp_path / name
        path.write_bytes(text.encode(saved_encoding))
        return read_edges(path, **{"directed": True, **options})

    return write_and_read


@pytest.mark.parametrize(
    ("encoding", "line_ending"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")],
)
@pytest.mark.parametrize("name", DIALECTS)
def test_dialect_is_read_in_any_encoding_and_line_ending(read_file, name, encoding, line_ending):
    text, expected = DIALECTS[name]
    graph = read_file(name, text.replace("\n", line_ending), encoding)
    assert get_edge_weights(graph) == expected
    assert sorted(graph.row_ids) == ["Bo", "Cy", "Zoé"]


@pytest.mark.parametrize("separator", ["\t", ",", ";", "|", "  "])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("graph.net", "*Vertices~3\n1~Zoé\n2~Bo\n3~Cy\n*Arcs\n1~2~2.5\n2~3\n"),
        ("graph.lgl", "# Zoé\nBo~2.5\n# Bo\nCy~1\n"),
        ("graph.adjlist", "Zoé~1\nBo~{'a': 1, 'weight': 2.5}\nBo~1\nCy~{}\n"),
        ("graph.ncol", "Zoé~Bo~2.5\nBo~Cy\n"),
        ("graph.edgelist", "Zoé~Bo~{'a': 1, 'weight': 2.5}\nBo~Cy~{}\n"),
    ],
)
def test_line_oriented_format_is_read_with_any_separator(read_file, name, text, separator):
    assert get_edge_weights(read_file(name, text.replace("~", separator))) == EDGES


def test_xml_declaration_selects_legacy_encoding(read_file):
    text = make_graphml().replace("UTF-8", "ISO-8859-2").replace("Zoé", "Łódź")
    assert read_file("graph.graphml", text, "iso-8859-2").row_ids[0] == "Łódź"


def test_graphmlz_file_is_decompressed(tmp_path):
    path = tmp_path / "graph.graphmlz"
    path.write_bytes(gzip.compress(make_graphml().encode()))
    assert get_edge_weights(read_edges(path, directed=True)) == EDGES


def write_json(convert_graph, nx_graph, path):
    path.write_text(json.dumps(convert_graph(nx_graph), default=str))


@pytest.mark.parametrize("graph_class", [nx.Graph, nx.DiGraph, nx.MultiGraph])
@pytest.mark.parametrize("ids", [["a b", "c d", "e", "f"], [(0, 0), (0, 1), (1, 1), (1, 0)]])
@pytest.mark.parametrize(
    ("name", "write_graph"),
    [
        ("graph.edgelist", partial(nx.write_edgelist, delimiter="\t")),
        ("graph.adjlist", partial(nx.write_multiline_adjlist, delimiter=";")),
        ("graph.json", partial(write_json, nx.node_link_data)),
        ("graph.json", partial(write_json, nx.adjacency_data)),
        ("graph.cyjs", partial(write_json, nx.cytoscape_data)),
    ],
)
def test_networkx_output_matches_its_adjacency_matrix(
    tmp_path, name, write_graph, ids, graph_class
):
    nx_graph = graph_class()
    for source, target, weight in [(0, 1, 2.5), (1, 2, 3), (0, 1, 4), (2, 2, 5), (3, 0, 1e-9)]:
        nx_graph.add_edge(ids[source], ids[target], weight=weight, seen=date(2030, 1, 1), tags=[1])
    write_graph(nx_graph, tmp_path / name)
    graph = read_edges(tmp_path / name, directed=nx_graph.is_directed())
    actual = graph.subgraph(map(str, ids)).matrix.toarray()
    np.testing.assert_array_equal(actual, nx.to_numpy_array(nx_graph, ids))


def test_igraph_lgl_output_keeps_isolated_nodes(tmp_path):
    igraph_graph = igraph.Graph.TupleList([("1", "2", 3), ("2", "3", 2)], weights=True)
    igraph_graph.add_vertex("4")
    igraph_graph.write_lgl(str(tmp_path / "graph.lgl"))
    graph = read_edges(tmp_path / "graph.lgl")
    assert get_edge_weights(graph) == {("1", "2"): 3, ("2", "1"): 3, ("2", "3"): 2, ("3", "2"): 2}
    assert graph.row_ids.tolist() == ["1", "2", "3", "4"]


@pytest.mark.parametrize("suffix", ["graphml", "gml", "net"])
def test_igraph_vertex_type_assigns_nodes_to_axes(tmp_path, suffix):
    igraph_graph = igraph.Graph.Bipartite([1, 0, 0], [(0, 1), (2, 0)])
    igraph_graph.vs["name"] = ["item", "u", "v"]
    igraph_graph.vs["type"] = [True, False, False] if suffix != "gml" else [1, 0, 0]
    igraph_graph.es["weight"] = [2, 3]
    igraph_graph.write(str(tmp_path / f"graph.{suffix}"))
    graph = read_edges(tmp_path / f"graph.{suffix}", bipartite=True)
    assert get_edge_weights(graph) == {("u", "item"): 2, ("v", "item"): 3}


@pytest.mark.parametrize(
    "text",
    [
        "*Vertices 3 1\n*Matrix\n0 4\n",
        "*Vertices 3 1\n*Arcs\n1 3 4\n3 1 4\n",
        "*Vertices 3\n*Bipartite 2\n1 3 4\n",
    ],
)
def test_two_mode_pajek_dialects_are_bipartite(read_file, text):
    graph = read_file("graph.net", text, bipartite=True)
    assert graph.shape == (1, 2)
    assert get_edge_weights(graph) == {("1", "3"): 4}


def test_parallel_undirected_edges_are_summed_in_either_orientation(read_file):
    graph = read_file("graph.net", "*Vertices 2\n*Edges\n1 2 2\n2 1 3\n1 1 4\n", directed=False)
    assert graph.matrix.toarray().tolist() == [[4, 5], [5, 0]]


@pytest.mark.parametrize(
    ("name", "text", "format_name", "expected"),
    [
        ("graph.txt", "# Zoé\nBo 2.5\n# Bo\nCy 1\n", "lgl", EDGES),
        ("graph.txt", "# train\n1 2\n# test\n2 3\n", "csv", {("1", "2"): 1, ("2", "3"): 1}),
        ("graph.adjlist", "Zoé 1\nBo 2.5\nBo 1\nCy 1\n", "multiline_adjlist", EDGES),
        ("graph.txt", "Zoé 1\nBo\nBo 1\nCy\nCy 0\n", "multiline_adjlist", UNWEIGHTED_EDGES),
        ("graph.txt", "Zoé Bo 2.5\nBo Cy\n", "ncol", EDGES),
    ],
)
def test_suggested_format_resolves_ambiguity(read_file, name, text, format_name, expected):
    graph = read_with_remedies(partial(read_file, name, text), [{"format": format_name}])
    assert get_edge_weights(graph) == expected


@pytest.mark.parametrize(
    "text", ["1 2\n2 3\n3\n", "1 2\n2 3\n3 1\n", "1 2 3\n2 3 4\n", "a 1 2\n", "u:1 i:1 i:2\n"]
)
def test_numbers_in_plain_adjacency_list_are_neighbors(read_file, text):
    assert read_file("graph.adjlist", text).n_edges == text.count(" ")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "graph.net",
            f"{PAJEK_VERTICES}*Arcs\n1 4\n",
            "Line 6: the endpoint '4' is not a declared",
        ),
        ("graph.net", f"{PAJEK_VERTICES}*Arcs\n1 2 NA\n", "Line 6: the weight 'NA'"),
        ("graph.net", f"{PAJEK_VERTICES}*Arcs\n1\n", "Line 6: expected two vertices"),
        ("graph.net", f"{PAJEK_VERTICES}*Matrix\n0 1 0\n", "Line 5: expected a matrix of 3 × 3"),
        ("graph.net", f"{PAJEK_VERTICES}*Multilayer\n1 1 2 2\n", "Line 5: expected a section"),
        ("graph.paj", f"{PAJEK_VERTICES}*Network b\n*Vertices 1\n", "Line 6: expected 1 network"),
        ("graph.lgl", "Bo 2\n", "Line 1: expected '# node'"),
        ("graph.adjlist", "a 2\nb {}\n", "Line 1: expected 2 neighbors of 'a', got 1"),
        ("graph.gml", make_gml()[:-2], "Expected ']'"),
        ("graph.gml", "graph [ edge [ target 1 ] ]", "Edge 0 has no 'source'"),
        ("graph.gexf", make_gexf("/>").replace('source="1"', ""), "Edge 0 has no 'source'"),
        ("graph.gexf", make_gexf(make_attribute_values("weight", 1, 2)), r"weight .*'1', '2'"),
        ("graph.graphml", make_graphml().replace("<node ", "<hyperedge/><node "), "hyperedge"),
        ("graph.graphml", make_graphml()[:-5], "malformed XML.*line 5"),
        ("graph.json", make_json(edges=[{"x": 1}]), "Edge 0: expected the keys 'source' and"),
        ("graph.json", make_json(nodes=[{"id": 1}, {}], edges=[]), "Node 1 has no 'id'"),
        ("graph.json", make_json(nodes=[1], edges=[[1, 2]]), "endpoint '2' is not a declared"),
        ("graph.json", make_json(nodes=[1, "1"], edges=[]), "distinct node ids"),
        ("graph.json", make_json(rows=[]), r"got the keys \['rows'\]"),
        ("graph.json", '{"nodes":\n[', "Line 2: invalid JSON"),
    ],
)
def test_malformed_file_reports_location_and_cause(read_file, name, text, message):
    with pytest.raises(ValueError, match=message):
        read_file(name, text)


def test_undirected_file_without_node_sets_is_not_bipartite(read_file):
    with pytest.raises(ValueError, match="'bipartite' attribute"):
        read_file("graph.net", "*Vertices 2\n*Edges\n1 2\n", bipartite=True)


def test_p_value_attribute_is_not_default_weight(read_file):
    graph = read_file("graph.edgelist", "a b {'p_value': 0.01}\n")
    assert get_edge_weights(graph) == {("a", "b"): 1}


def test_rating_and_timestamp_attributes_are_used_by_default(read_file):
    text = "a b {'stars': 2, 'timestamp': 1700000060}\na b {'stars': 5, 'timestamp': 1700000000}\n"
    assert get_edge_weights(read_file("graph.edgelist", text)) == {("a", "b"): 2}


def test_gexf_start_is_time_on_request(read_file):
    graph = read_file("graph.gexf", make_gexf('start="7"/>', 'start="3"/>'), time="start")
    assert graph.events.times.tolist() == [3, 7]


def test_time_and_duplicates_apply_to_edge_attributes(read_file):
    text = "a b {'weight': 2, 'at': '1970-01-03'}\na b {'weight': 3, 'at': '1970-01-02'}\n"
    graph = read_file("graph.edgelist", text, time="at", duplicates="last")
    assert get_edge_weights(graph) == {("a", "b"): 2}
    assert graph.events.times.tolist() == [86400, 172800]
