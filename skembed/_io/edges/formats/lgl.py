"""The Large Graph Layout (LGL) format, as igraph writes it."""

from skembed._graph.graph import Graph
from skembed._io.edges.lines import choose_separator, split_cells, split_edge_line, split_lines
from skembed._io.edges.networks import Edge, ParsedNetwork, convert_network
from skembed._io.edges.options import ReadOptions


def read_graph(text: str, options: ReadOptions) -> Graph:
    """Read blocks of a line "# source", followed by one line "target [weight]" per edge."""
    lines = split_lines(text)
    separator = choose_separator((line for line in lines if line.text[0] != "#"), options)
    network = ParsedNetwork()
    source = None
    for line in lines:
        if line.text.startswith("#"):
            cells = split_cells(line.text[1:].lstrip(" \t,;|"), separator)
            if len(cells) != 1:
                raise ValueError(
                    f"Line {line.number}: expected '#' and one node, got {line.text!r:.100}."
                )
            source = cells[0]
            network.nodes.setdefault(source, {})
        elif source is None:
            raise ValueError(
                f"Line {line.number}: expected '# node' before the first neighbor, got "
                f"{line.text!r:.100}."
            )
        else:
            (target,), attributes = split_edge_line(line, separator, n_nodes=1)
            network.add_edge(Edge(source, target, attributes, line_number=line.number))
    return convert_network(network, options)
