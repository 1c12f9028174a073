"""GraphML."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from skembed._graph.graph import Graph
from skembed._io.edges.markup import parse_graph_document
from skembed._io.edges.networks import (
    Edge,
    ParsedNetwork,
    convert_network,
    get_required_value,
    parse_boolean,
)
from skembed._io.edges.options import ReadOptions


def read_graph(text: str, options: ReadOptions) -> Graph:
    """Read a graph, including its nested graphs and the default values of its attributes."""
    root, top_level_graph = parse_graph_document(text, "GraphML")
    if top_level_graph.find(".//{*}hyperedge") is not None:
        raise ValueError("Expected edges between two nodes, got a <hyperedge>.")
    graph_elements = list(_iterate_graphs(top_level_graph))
    network = ParsedNetwork()

    node_schema = _KeySchema(root, "node")
    for graph_element in graph_elements:
        for index, element in enumerate(graph_element.iterfind("{*}node")):
            node = get_required_value(element.attrib, "id", f"Node {index}")
            network.nodes[node] = node_schema.read_values(element)

    edge_schema = _KeySchema(root, "edge")
    for graph_element in graph_elements:
        edge_default = graph_element.get("edgedefault", top_level_graph.get("edgedefault"))
        for index, element in enumerate(graph_element.iterfind("{*}edge")):
            source = get_required_value(element.attrib, "source", f"Edge {index}")
            target = get_required_value(element.attrib, "target", f"Edge {index}")
            is_directed = bool(parse_boolean(element.get("directed"), edge_default == "directed"))
            network.add_edge(Edge(source, target, edge_schema.read_values(element), is_directed))

    # igraph generates the ids n0, n1, ..., and stores the original ids in an attribute.
    has_generated_ids = all(re.fullmatch(r"n\d+", node) for node in network.nodes)
    return convert_network(network, options, ["name", "_nx_name"] if has_generated_ids else [])


def _iterate_graphs(graph_element: Element) -> Iterator[Element]:
    """Iterate over `graph_element` and the graphs that are nested in its nodes and edges."""
    yield graph_element
    for path in ("{*}node/{*}graph", "{*}edge/{*}graph"):
        for nested_graph in graph_element.iterfind(path):
            yield from _iterate_graphs(nested_graph)


class _KeySchema:
    """The <key> declarations of a document for the domain "node" or "edge"."""

    def __init__(self, root: Element, domain: str) -> None:
        self._names: dict[str, str] = {}
        self._defaults: dict[str, object] = {}
        for key in root.iterfind(".//{*}key"):
            key_id = key.get("id", "")
            name = key.get("attr.name", key_id)
            if key.get("for", "all") not in (domain, "all"):
                self._names.setdefault(key_id, name)  # Some programs declare the wrong domain.
                continue
            self._names[key_id] = name
            default = key.findtext("{*}default")
            if default:
                self._defaults[name] = default

    def read_values(self, element: Element) -> dict[str, object]:
        """Return the attributes of `element` by name. An undeclared key is its own name."""
        values = dict(self._defaults)
        if "weight" in element.attrib:  # A nonstandard shorthand for a <data> element.
            values["weight"] = element.get("weight")
        for data in element.iterfind("{*}data"):
            key_id = data.get("key", "")
            values[self._names.get(key_id, key_id)] = data.text or ""
        return values
