"""Cytoscape's simple interaction format (SIF)."""

from skembed._graph.graph import Graph
from skembed._io.edges.delimited import infer_separator
from skembed._io.edges.lines import (
    Line,
    get_separator_sample,
    split_cells,
    split_uncommented_lines,
)
from skembed._io.edges.networks import Edge, ParsedNetwork, convert_network
from skembed._io.edges.options import ReadOptions


def read_graph(text: str, options: ReadOptions) -> Graph:
    """Read lines that each contain a node, an interaction type and the neighbors of the node."""
    lines = split_uncommented_lines(text, options)
    separator = options.separator or _infer_sif_separator(lines)
    network = ParsedNetwork()
    for line in lines:
        cells = split_cells(line.text, separator)
        if len(cells) == 2:
            raise ValueError(f"Line {line.number}: {line.text!r:.100} has no target.")
        if cells:
            network.nodes.setdefault(cells[0], {})
        for target in cells[2:]:
            network.add_edge(Edge(cells[0], target, {}, line_number=line.number))
    return convert_network(network, options)


def _infer_sif_separator(lines: list[Line]) -> str:
    """Return a tab if any line has one, as Cytoscape does, or else the separator of three cells."""
    if any("\t" in line.text for line in lines):
        return "\t"
    sample_lines = get_separator_sample(line.text for line in lines)
    separator = infer_separator(sample_lines)
    has_three_cells = all(line.count(separator) != 1 for line in sample_lines)
    return separator if has_three_cells else " "
