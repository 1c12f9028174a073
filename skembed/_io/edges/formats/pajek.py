"""Pajek networks and project files, and Infomap's dialect of them."""

import re
from typing import NamedTuple

from skembed._graph.graph import Graph
from skembed._io.edges.lines import Line, split_cells, split_lines
from skembed._io.edges.markup import unescape_references
from skembed._io.edges.networks import Edge, ParsedNetwork, convert_network
from skembed._io.edges.options import ReadOptions

_COMMENT_PATTERN = re.compile(r"^\s*([%#]|/\*).*|^[\s,;|]+$")
_VERTEX_SECTIONS = {"vertices", "nodes"}
# Infomap's *Links have no declared direction, so they keep the listed one, as an edge list does.
_IS_DIRECTED_BY_SECTION = {
    "arcs": True,
    "arcslist": True,
    "links": True,
    "matrix": True,
    "bipartite": True,
    "edges": False,
    "edgeslist": False,
}
# In a project file, these objects follow the network. Each has its own *Vertices section.
_OTHER_OBJECTS = {"partition", "vector", "permutation", "cluster", "hierarchy"}


class _Section(NamedTuple):
    """A line that starts with "*", its lowercase keyword, and the lines up to the next one."""

    keyword: str
    heading: Line
    lines: list[Line]

    def get_heading_numbers(self) -> list[int]:
        """Return the integers that directly follow the keyword, as in "*Vertices 5 2"."""
        match = re.match(r"\*\s*[a-zA-Z]+([\s,;|\d]*)", self.heading.text)
        return [int(number) for number in re.findall(r"\d+", match[1] if match else "")]


def read_graph(text: str, options: ReadOptions) -> Graph:
    """Read a network. The ids are the vertex labels, or else the vertex numbers.

    All relations of a multirelational network are merged.
    """
    sections = _find_network_sections(split_lines(text, _COMMENT_PATTERN))
    network = ParsedNetwork()
    for section in sections:
        if section.keyword in _VERTEX_SECTIONS:
            _add_vertices(network, section, options)
    has_vertex_list = bool(network.nodes)

    for section in sections:
        if section.keyword == "matrix":
            edges = _parse_matrix(section, network, options)
        elif section.keyword in _IS_DIRECTED_BY_SECTION:
            edges = [
                edge for line in section.lines for edge in _parse_edges(line, section, options)
            ]
        else:
            continue
        for edge in edges:
            network.add_edge(edge, requires_declared_nodes=has_vertex_list)
        if section.keyword == "bipartite" and section.get_heading_numbers():
            _assign_modes(network, first_column_vertex=section.get_heading_numbers()[0])
    return convert_network(network, options, ["label"])


def _find_network_sections(lines: list[Line]) -> list[_Section]:
    """Return the vertex and edge sections of the only network in `lines`."""
    sections: list[_Section] = []
    is_in_network = True
    for line in lines:
        if not line.text.startswith("*"):
            if is_in_network and not sections:
                raise ValueError(
                    f"Line {line.number}: expected '*Vertices', got {line.text!r:.100}."
                )
            if is_in_network:
                sections[-1].lines.append(line)
            continue
        keyword = re.split(r"[^a-z]", line.text[1:].lstrip().lower())[0]
        if keyword == "network" or keyword in _OTHER_OBJECTS:
            is_in_network = keyword == "network"
        elif is_in_network and keyword not in {*_VERTEX_SECTIONS, *_IS_DIRECTED_BY_SECTION}:
            raise ValueError(
                f"Line {line.number}: expected a section of vertices, arcs, edges or a matrix, "
                f"got {line.text!r:.100}."
            )
        if is_in_network:
            sections.append(_Section(keyword, line, []))

    vertex_sections = [section for section in sections if section.keyword in _VERTEX_SECTIONS]
    if len(vertex_sections) > 1:
        raise ValueError(
            f"Line {vertex_sections[1].heading.number}: expected 1 network, got "
            f"{len(vertex_sections)}. Save the network to read in a file of its own."
        )
    return sections


def _split_line(line: Line, options: ReadOptions) -> list[str]:
    """Split `line` at whitespace, or at the punctuation that follows its first number."""
    punctuation = re.match(r"\d+ *([,;|])", line.text)
    return split_cells(line.text, options.separator or (punctuation[1] if punctuation else " "))


def _parse_vertex_number(cell: str, line: Line) -> str:
    """Return `cell` without leading zeros, and without the sign that Pajek allows in lists."""
    if not re.fullmatch(r"-?\d+", cell):
        raise ValueError(f"Line {line.number}: expected a vertex number, got {cell!r:.60}.")
    return str(abs(int(cell)))


def _add_vertices(network: ParsedNetwork, section: _Section, options: ReadOptions) -> None:
    """Add the vertices of a *Vertices section, including those that it counts but does not list."""
    labels = {}
    for line in section.lines:
        number, *other_cells = _split_line(line, options)
        vertex = _parse_vertex_number(number, line)
        if vertex in labels:
            raise ValueError(f"Line {line.number}: vertex {vertex} is declared twice.")
        labels[vertex] = unescape_references(other_cells[0]) if other_cells else None

    n_vertices, *mode_sizes = section.get_heading_numbers() or [0]
    # Infomap allows any vertex numbers, so a complete list takes precedence over 1 to n_vertices.
    vertices = set(labels)
    if len(labels) < n_vertices:
        first_vertex = 0 if "0" in labels else 1
        vertices |= set(map(str, range(first_vertex, first_vertex + n_vertices)))
    for vertex in sorted(vertices, key=int):
        network.nodes[vertex] = {"label": labels.get(vertex)}
    if mode_sizes and mode_sizes[0] > 0:
        _assign_modes(network, first_column_vertex=mode_sizes[0] + 1)


def _assign_modes(network: ParsedNetwork, first_column_vertex: int) -> None:
    """Mark the vertices below `first_column_vertex` as rows, and the others as columns."""
    for vertex, attributes in network.nodes.items():
        network.nodes[vertex] = {**attributes, "bipartite": int(vertex) >= first_column_vertex}


def _parse_edges(line: Line, section: _Section, options: ReadOptions) -> list[Edge]:
    """Parse "source target [weight] [parameters]", or "source targets..." in a list section."""
    # "2: 1 3" is an edge of relation 2, and "[1-4]" is a time interval.
    line = line._replace(text=re.sub(r"^\d+\s*:\s*|\s*\[[-\d,*\s]*\]|\s[%#]\s.*", "", line.text))
    cells = _split_line(line, options)
    is_list = section.keyword.endswith("list")
    if len(cells) < (1 if is_list else 2):
        raise ValueError(f"Line {line.number}: expected two vertices, got {line.text!r:.100}.")
    source, *targets = (
        _parse_vertex_number(cell, line) for cell in cells[: None if is_list else 2]
    )

    # Drawing parameters are pairs of a name and a value, such as "c Blue", so "NA" is not one.
    has_weight = not is_list and len(cells) > 2 and not (cells[2].isalpha() and len(cells) > 3)
    attributes = {"weight": cells[2]} if has_weight else {}
    is_directed = _IS_DIRECTED_BY_SECTION[section.keyword]
    return [Edge(source, target, attributes, is_directed, line.number) for target in targets]


def _parse_matrix(section: _Section, network: ParsedNetwork, options: ReadOptions) -> list[Edge]:
    """Parse a dense matrix, whose rows may be wrapped. In a two-mode network it is rectangular."""
    rows = [vertex for vertex in network.nodes if not network.nodes[vertex].get("bipartite")]
    columns = list(network.nodes)[len(rows) :] or rows
    cells = [(cell, line.number) for line in section.lines for cell in _split_line(line, options)]
    if len(cells) != len(rows) * len(columns):
        raise ValueError(
            f"Line {section.heading.number}: expected a matrix of {len(rows)} × {len(columns)} "
            f"values, got {len(cells)} values."
        )
    edges = []
    for index, (cell, line_number) in enumerate(cells):
        if cell.strip("0.,"):
            row, column = divmod(index, len(columns))
            edges.append(Edge(rows[row], columns[column], {"weight": cell}, True, line_number))
    return edges
