"""Adjacency lists written by `networkx.write_multiline_adjlist`."""

from itertools import islice

from skembed._graph.graph import Graph
from skembed._io.edges.lines import (
    choose_separator,
    split_cells,
    split_edge_line,
    split_uncommented_lines,
)
from skembed._io.edges.networks import Edge, ParsedNetwork, convert_network
from skembed._io.edges.options import ReadOptions


def read_graph(text: str, options: ReadOptions) -> Graph:
    """Read blocks of a line "source degree", followed by one line "target [data]" per edge."""
    return convert_network(_parse_network(text, options), options)


def may_be_multiline_adjlist(text: str, options: ReadOptions) -> bool:
    """Return whether `text`, which has no attribute dicts, is plausibly in this format.

    A short list of integer pairs is often valid by coincidence, so weights require other ids.
    """
    try:
        network = _parse_network(text, options)
    except ValueError:
        return False
    has_weights = any(edge.attributes for edge in network.edges)
    has_integer_ids = any(node.isdecimal() for node in network.nodes)
    return len(network.edges) > 1 and not (has_weights and has_integer_ids)


def _parse_network(text: str, options: ReadOptions) -> ParsedNetwork:
    """Parse `text`, and raise `ValueError` unless each degree equals the number of neighbors."""
    lines = split_uncommented_lines(text, options)
    separator = choose_separator(lines, options)
    network = ParsedNetwork()
    remaining_lines = iter(lines)
    for line in remaining_lines:
        cells = split_cells(line.text, separator)
        if len(cells) != 2 or not cells[1].isdecimal():
            raise ValueError(
                f"Line {line.number}: expected a node and its degree, got {line.text!r:.100}."
            )
        source, degree = cells[0], int(cells[1])
        network.nodes.setdefault(source, {})
        neighbor_lines = list(islice(remaining_lines, min(degree, len(lines))))
        if len(neighbor_lines) < degree:
            raise ValueError(
                f"Line {line.number}: expected {degree} neighbors of {source!r:.60}, got "
                f"{len(neighbor_lines)} before the end of the file."
            )
        for neighbor_line in neighbor_lines:
            (target,), attributes = split_edge_line(neighbor_line, separator, n_nodes=1)
            network.add_edge(Edge(source, target, attributes, line_number=neighbor_line.number))
    return network
