"""The Graph Modelling Language (GML)."""

import re

from skembed._graph.graph import Graph
from skembed._io.edges.markup import unescape_references
from skembed._io.edges.networks import (
    Edge,
    ParsedNetwork,
    convert_network,
    get_required_value,
    parse_boolean,
)
from skembed._io.edges.options import ReadOptions

# A GML list: pairs of a key, which may be repeated, and a string or a nested list.
type _Pairs = list[tuple[str, str | _Pairs]]

_TOKEN_PATTERN = re.compile(
    r"""
    \#[^\n]*
    | (?P<close>\])
    | (?P<key>[^\s\[\]"]+)
      (?: \s*(?P<open>\[)
        | \s*"(?P<string>(?:\\"(?![ \t]*[\n\]])|[^"])*+)"  # A final backslash escapes nothing.
        | \s+(?P<literal>[^\s\[\]"]+)
      )
    | (?P<invalid>\S+)
    """,
    re.VERBOSE,
)


def read_graph(text: str, options: ReadOptions) -> Graph:
    """Read a graph. The ids are the attribute "label" or "name", or else the GML ids."""
    graphs = _get_lists(_parse_pairs(text), "graph")
    if len(graphs) != 1:
        raise ValueError(f"Expected 1 GML list 'graph [ ... ]', got {len(graphs)}.")
    graph_pairs = graphs[0]
    network = ParsedNetwork()

    for index, pairs in enumerate(_get_lists(graph_pairs, "node")):
        attributes = _collect_attributes(pairs)
        node = get_required_value(attributes, "id", f"Node {index}")
        if node in network.nodes:
            raise ValueError(f"Node {index}: the id {node!r:.60} is declared twice.")
        network.nodes[node] = attributes

    is_graph_directed = parse_boolean(_collect_attributes(graph_pairs).get("directed"))
    for index, pairs in enumerate(_get_lists(graph_pairs, "edge")):
        attributes = _collect_attributes(pairs)
        source = get_required_value(attributes, "source", f"Edge {index}")
        target = get_required_value(attributes, "target", f"Edge {index}")
        # Gephi writes the direction of each edge.
        is_directed = bool(parse_boolean(attributes.get("directed"), is_graph_directed))
        edge = Edge(source, target, attributes, is_directed)
        network.add_edge(edge, requires_declared_nodes=True)
    return convert_network(network, options, ["label", "name"])


def _parse_pairs(text: str) -> _Pairs:
    """Parse `text` into nested lists. Numbers and other unquoted values remain strings."""
    text = re.sub(r"\r\n?", "\n", text)
    open_lists: list[_Pairs] = [[]]
    for match in _TOKEN_PATTERN.finditer(text):
        if match["open"]:
            nested_list: _Pairs = []
            open_lists[-1].append((match["key"], nested_list))
            open_lists.append(nested_list)
        elif match["key"]:
            value = match["literal"] or unescape_references(match["string"].replace('\\"', '"'))
            open_lists[-1].append((match["key"], value))
        elif match["close"] and len(open_lists) > 1:
            open_lists.pop()
        elif match["close"] or match["invalid"]:
            line_number = text.count("\n", 0, match.start()) + 1
            raise ValueError(
                f"Line {line_number}: expected a GML key and its value, got {match[0]!r:.60}."
            )
    if len(open_lists) > 1:
        raise ValueError("Expected ']', got the end of the file.")
    return open_lists[0]


def _get_lists(pairs: _Pairs, key: str) -> list[_Pairs]:
    """Return the nested lists that `pairs` has under `key`."""
    return [value for name, value in pairs if name == key and isinstance(value, list)]


def _collect_attributes(pairs: _Pairs) -> dict[str, object]:
    """Return the values in `pairs` other than nested lists. A repeated key has a list of values."""
    values_by_key: dict[str, list[str]] = {}
    for key, value in pairs:
        if isinstance(value, str):
            values_by_key.setdefault(key, []).append(value)
    return {key: values[0] if len(values) == 1 else values for key, values in values_by_key.items()}
