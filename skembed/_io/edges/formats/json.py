"""Graphs in JSON, as networkx, D3, Cytoscape, vis.js, graphology, JGF and Neo4j store them."""

import json
import re
from typing import Any

from skembed._graph.column_names import find_named_endpoints
from skembed._graph.graph import Graph
from skembed._io.edges.formats import check_no_endpoint_options
from skembed._io.edges.networks import Edge, ParsedNetwork, convert_network, parse_boolean
from skembed._io.edges.options import ReadOptions
from skembed._io.edges.records import convert_records

type _Record = dict[str, Any]

_WRAPPER_KEYS = ("elements", "graph", "graphs", "data")
_NODE_LIST_KEYS = ("nodes", "vertices")
_EDGE_LIST_KEYS = ("links", "edges", "relationships")
_NESTED_ATTRIBUTE_KEYS = ("data", "attributes", "properties", "metadata")
_NODE_ID_KEYS = ("id", "key")
_NEXT_VALUE_PATTERN = re.compile(r"\S")


def read_graph(text: str, options: ReadOptions) -> Graph:
    """Read a graph document, or a table with one object per edge."""
    document = _parse_values(text)
    if isinstance(document, list) and not any(map(_is_node_element, document)):
        return convert_records(list(map(_convert_to_row, document)), options)

    check_no_endpoint_options(options, "a JSON graph")
    graph_object = _find_graph_object(document)
    nodes = _get_nodes(graph_object)
    edges = _get_edges(graph_object, nodes)
    endpoints = [_get_endpoints(edge, index) for index, edge in enumerate(edges)]
    node_ids, has_index_endpoints = _choose_node_ids(nodes, endpoints)

    network = ParsedNetwork(dict(zip(node_ids, nodes, strict=True)))
    graph_type = _as_record(graph_object.get("options")).get("type")  # As in graphology.
    is_graph_directed = parse_boolean(graph_object.get("directed"), graph_type != "undirected")
    for edge, pair in zip(edges, endpoints, strict=True):
        source, target = (node_ids[end] if has_index_endpoints else str(end) for end in pair)
        is_directed = parse_boolean(edge.get("directed"), is_graph_directed)
        is_directed = bool(is_directed and not parse_boolean(edge.get("undirected")))
        network.add_edge(
            Edge(source, target, edge, is_directed), requires_declared_nodes=bool(nodes)
        )

    # Cytoscape's ids are its internal SUIDs.
    has_generated_ids = all("SUID" in node or _get_node_id(node) is None for node in nodes)
    return convert_network(network, options, ["name"] if has_generated_ids else [])


def _parse_values(text: str) -> Any:
    """Return the JSON value in `text`, or a list of the values if there are several."""
    decoder = json.JSONDecoder(strict=False)
    values = []
    offset = 0
    while match := _NEXT_VALUE_PATTERN.search(text, offset):
        try:
            value, offset = decoder.raw_decode(text, match.start())
        except json.JSONDecodeError as error:
            raise ValueError(f"Line {error.lineno}: invalid JSON ({error.msg}).") from error
        values.append(value)
    if len(values) != 1:
        return values
    record = _as_record(values[0])
    is_single_edge = record and not any(isinstance(value, list | dict) for value in record.values())
    return values if is_single_edge and find_named_endpoints(list(record)) else values[0]


def _as_record(value: Any) -> _Record:
    """Return `value` if it is a JSON object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def _flatten_record(value: Any, element_name: str) -> _Record:
    """Return a node or an edge as an object that includes its nested attributes.

    A node may also be a bare id, and an edge an array [source, target, weight or attributes].
    """
    if isinstance(value, dict):
        record = dict(value)
        for key in _NESTED_ATTRIBUTE_KEYS:
            if isinstance(record.get(key), dict):
                record = record.pop(key) | record
        return record
    if element_name == "node":
        return {"id": value}
    if not (isinstance(value, list) and len(value) in (2, 3)):
        raise ValueError(
            f"Expected each edge to be an object or [source, target, weight], got {value!r:.100}."
        )
    source, target, *rest = value
    attributes = {"weight": rest[0]} if rest and not isinstance(rest[0], dict) else dict(*rest)
    return attributes | {"source": source, "target": target}


def _convert_to_row(value: Any) -> dict[Any, Any]:
    """Return the cells of an element of a top-level list, by key or by index."""
    if isinstance(value, list) and not any(isinstance(cell, dict) for cell in value):
        return dict(enumerate(map(_normalize_id, value)))
    return {key: _normalize_id(cell) for key, cell in _flatten_record(value, "edge").items()}


def _is_node_element(value: Any) -> bool:
    """Return whether `value` is a node in a list of both nodes and edges."""
    record = _as_record(value)
    data = _as_record(record.get("data"))
    is_neo4j_node = record.get("type") == "node" and "id" in record
    return is_neo4j_node or ("id" in data and not {"source", "target"} <= {*data, *record})


def _find_graph_object(document: Any) -> _Record:
    """Return the object in `document` that has the edges, with the keys of its ancestors."""
    if isinstance(document, list):
        return {
            "nodes": [value for value in document if _is_node_element(value)],
            "edges": [value for value in document if not _is_node_element(value)],
        }
    record = _as_record(document)
    if any(isinstance(record.get(key), list) for key in (*_EDGE_LIST_KEYS, "adjacency")):
        return record
    wrapper_key = next((key for key in _WRAPPER_KEYS if record.get(key)), None)
    if wrapper_key is None:
        actual = f"the keys {list(record)!r:.100}" if record else f"{document!r:.100}"
        raise ValueError(
            "Expected a JSON object with a list 'edges' or 'links', or a list of edges, "
            f"got {actual}."
        )
    content = record[wrapper_key]
    if wrapper_key == "graphs" and isinstance(content, list):
        if len(content) > 1:
            raise ValueError(f"Expected 1 graph in 'graphs', got {len(content)}.")
        content = content[0]
    return record | _find_graph_object(content)


def _get_nodes(graph_object: _Record) -> list[_Record]:
    """Return the flattened nodes, which are stored in a list or in an object keyed by id."""
    values = next((graph_object[key] for key in _NODE_LIST_KEYS if key in graph_object), None)
    if isinstance(values, dict):
        return [_flatten_record(value, "node") | {"id": key} for key, value in values.items()]
    return [_flatten_record(value, "node") for value in values] if isinstance(values, list) else []


def _get_edges(graph_object: _Record, nodes: list[_Record]) -> list[_Record]:
    """Return the flattened edges, from an edge list or from networkx's adjacency lists."""
    lists = [graph_object.get(key) for key in _EDGE_LIST_KEYS]
    if any(isinstance(values, list) for values in lists):
        values = next((values for values in lists if values and isinstance(values, list)), [])
        return [_flatten_record(value, "edge") for value in values]

    adjacency = graph_object["adjacency"]
    if len(adjacency) != len(nodes) or not all(isinstance(row, list) for row in adjacency):
        raise ValueError(f"Expected 'adjacency' to have a list for each of the {len(nodes)} nodes.")
    # An undirected edge is listed at both endpoints, so each entry is one direction.
    return [
        neighbor | {"source": node, "target": neighbor, "directed": True}
        for node, row in zip(nodes, adjacency, strict=True)
        for neighbor in (_flatten_record(value, "node") for value in row)
    ]


def _normalize_id(value: Any) -> Any:
    """Convert an array to the tuple that networkx wrote, and an embedded node to its id."""
    if isinstance(value, dict):
        node_id = _get_node_id(value)
        return value.get("name") if node_id is None else node_id
    return tuple(map(_normalize_id, value)) if isinstance(value, list) else value


def _get_node_id(node: _Record) -> Any:
    """Return the id of `node`, or None if it has none."""
    return next((_normalize_id(node[key]) for key in _NODE_ID_KEYS if key in node), None)


def _get_endpoints(edge: _Record, index: int) -> tuple[Any, Any]:
    """Return the ids or indices of the source and the target of edge number `index`."""
    keys = ["source", "target"]
    if not edge.keys() >= set(keys):
        names = list(edge)
        keys = [names[key_index] for key_index in find_named_endpoints(names) or ()] or keys
    source, target = (_normalize_id(edge.get(key)) for key in keys)
    if source is None or target is None:
        raise ValueError(
            f"Edge {index}: expected the keys 'source' and 'target', or 'from' and 'to', got "
            f"{edge!r:.100}."
        )
    return source, target


def _choose_node_ids(
    nodes: list[_Record], endpoints: list[tuple[Any, Any]]
) -> tuple[list[str], bool]:
    """Return the id of each node, and whether `endpoints` are indices into `nodes`, as in D3."""
    are_valid_indices = all(
        type(end) is int and 0 <= end < len(nodes) for pair in endpoints for end in pair
    )
    ids = [_get_node_id(node) for node in nodes]
    if all(node_id is None for node_id in ids):
        if are_valid_indices or not any("name" in node for node in nodes):
            return [str(index) for index in range(len(nodes))], False
        ids = [node.get("name") for node in nodes]
    if None in ids:
        index = ids.index(None)
        raise ValueError(f"Node {index} has no 'id', only {list(nodes[index])!r:.100}.")

    string_ids = list(map(str, ids))
    if len(set(string_ids)) < len(set(ids)):
        raise ValueError("Expected distinct node ids, got a number and a string such as 1 and '1'.")
    return string_ids, are_valid_indices and not any(map(str.isdecimal, string_ids))
