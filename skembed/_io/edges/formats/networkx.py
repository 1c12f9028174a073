"""Edge lists written by `networkx.write_edgelist`.

The parser of networkx is not used, because it fails on tuple ids and on attribute values such as
``np.float64(2.0)``.
"""

from skembed._graph.graph import Graph
from skembed._io.edges.lines import choose_separator, split_edge_line, split_uncommented_lines
from skembed._io.edges.networks import Edge, ParsedNetwork, convert_network
from skembed._io.edges.options import ReadOptions


def read_graph(text: str, options: ReadOptions) -> Graph:
    """Read lines that each contain two nodes, and optionally a weight or an attribute dict."""
    lines = split_uncommented_lines(text, options)
    separator = choose_separator(lines, options)
    network = ParsedNetwork()
    for line in lines:
        (source, target), attributes = split_edge_line(line, separator, n_nodes=2)
        network.add_edge(Edge(source, target, attributes, line_number=line.number))
    return convert_network(network, options)
