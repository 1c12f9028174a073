"""Adjacency lists."""

import re
from itertools import chain

from skembed._graph.columns import is_number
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
from skembed._utils.messages import make_ambiguity_error

type _Neighbor = tuple[str, str | None]  # An id, and the text of any weight.

_WEIGHTED_CELL_PATTERN = re.compile(r"(.+)[:,]([-+]?[\d.]+(?:[eE][-+]?\d+)?)$")


def read_graph(text: str, options: ReadOptions) -> Graph:
    """Read lines that each contain a node followed by its neighbors and any weights."""
    lines = split_uncommented_lines(text, options)
    separator = options.separator or _infer_list_separator(lines)
    rows = {line.number: cells for line in lines if (cells := split_cells(line.text, separator))}
    sources = [cells[0] for cells in rows.values()]
    if all(source.endswith(":") for source in sources):  # As in "a: b c".
        sources = [source.removesuffix(":") for source in sources]
    neighbor_lists = _split_weights(sources, [cells[1:] for cells in rows.values()])

    network = ParsedNetwork()
    for line_number, source, neighbors in zip(rows, sources, neighbor_lists, strict=True):
        network.nodes.setdefault(source, {})
        for target, weight in neighbors:
            attributes = {} if weight is None else {"weight": weight}
            network.add_edge(Edge(source, target, attributes, line_number=line_number))
    return convert_network(network, options)


def _split_weights(sources: list[str], rows: list[list[str]]) -> list[list[_Neighbor]]:
    """Return the neighbors in `rows`, which hold the cells that follow each of `sources`.

    The cells include weights only if every row is of the form "b 2 c 3" or "b:2 c:3", and the
    numbers cannot be a part of the ids.
    """
    cells = list(chain.from_iterable(rows))
    if all(len(row) % 2 == 0 for row in rows) and all(map(is_number, cells[1::2])):
        ids = [*sources, *cells[::2]]
        has_fractions = not all(map(str.isdecimal, cells[1::2]))
        if not any(map(is_number, ids)) or (has_fractions and all(map(str.isdecimal, ids))):
            return [list(zip(row[::2], row[1::2], strict=True)) for row in rows]

    if all(map(_WEIGHTED_CELL_PATTERN.fullmatch, cells)):
        weighted_rows = [[_WEIGHTED_CELL_PATTERN.findall(cell)[0] for cell in row] for row in rows]
        targets = {target for target, _ in chain.from_iterable(weighted_rows)}
        if not targets.isdisjoint(sources) and set(cells).isdisjoint(sources):
            return weighted_rows
    return [[(cell, None) for cell in row] for row in rows]


def _infer_list_separator(lines: list[Line]) -> str:
    """Infer the separator from those `lines` that may have more than one cell."""
    sample_lines = get_separator_sample(line.text for line in lines)
    separator = infer_separator(sample_lines)
    if separator != "\t":
        return separator

    # A tab may follow the source only, with spaces between the targets.
    all_have_tabs = all("\t" in line for line in sample_lines)
    has_space_after_text = re.search(r"[^\d\s] +\S", "\n".join(sample_lines))
    if all_have_tabs and has_space_after_text:
        raise make_ambiguity_error(
            "Spaces may be separators or part of the ids.", "separator", "\t", " "
        )
    return " "
