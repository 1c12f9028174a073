"""The nodes and edges that the reader of a graph format collects, and their conversion."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from skembed._graph.column_names import find_named_weights
from skembed._graph.columns import EdgeOptions, is_number
from skembed._graph.graph import Graph
from skembed._graph.ids import as_ids
from skembed._graph.networks import Network
from skembed._io.edges.delimited import format_cell
from skembed._io.edges.options import ReadOptions
from skembed._io.edges.times import parse_time_cells
from skembed._io.edges.weights import parse_weights

# Values are kept as the file stores them, so that only the ones that are used can be invalid.
type Attributes = Mapping[str, object]

_BOOLEANS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}


class Edge(NamedTuple):
    """An edge between two node ids. `line_number` is None in a format that is not line-oriented."""

    source: str
    target: str
    attributes: Attributes
    is_directed: bool = True
    line_number: int | None = None

    @property
    def location(self) -> str:
        """The prefix of an error message about this edge."""
        if self.line_number is None:
            return f"Edge {(self.source, self.target)!r:.100}"
        return f"Line {self.line_number}"

    def reverse(self) -> "Edge":
        """Return the edge from `target` to `source`."""
        return self._replace(source=self.target, target=self.source)


@dataclass
class ParsedNetwork:
    """The content of a file in a graph format.

    Attributes
    ----------
    nodes : dict
        The attributes of each node id, in the order of the file.
    edges : list of Edge
        The edges, including parallel ones.
    """

    nodes: dict[str, Attributes] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)

    def add_edge(self, edge: Edge, *, requires_declared_nodes: bool = False) -> None:
        """Append `edge`. An undeclared endpoint is added to `nodes`, or else is an error."""
        for node in (edge.source, edge.target):
            if node not in self.nodes:
                if requires_declared_nodes:
                    raise ValueError(
                        f"{edge.location}: the endpoint {node!r:.60} is not a declared node."
                    )
                self.nodes[node] = {}
        self.edges.append(edge)


def parse_boolean(value: object, default: bool | None = None) -> bool | None:
    """Return the value of true, false, 1 or 0, in any case and of any type, or else `default`."""
    return _BOOLEANS.get(str(value).strip().lower(), default)


def get_required_value(attributes: Attributes, name: str, location: str) -> str:
    """Return the attribute `name` as a string. `location` describes its owner, as in "Edge 3"."""
    value = attributes.get(name)
    if value is None:
        raise ValueError(f"{location} has no {name!r}, only {list(attributes)!r:.100}.")
    return str(value)


def convert_network(
    network: ParsedNetwork, options: ReadOptions, label_attributes: Sequence[str] = ()
) -> Graph:
    """Convert `network` to a `Graph` with string ids.

    The ids are the values of the first of `label_attributes` that is present and unique for all
    nodes, or else the ids in the file.
    """
    is_column = _find_column_nodes(network) if options.bipartite else None
    has_direction = any(edge.is_directed for edge in network.edges)
    keeps_direction = options.directed or has_direction
    edges = _orient_edges(network, both_directions=keeps_direction and not options.bipartite)
    index_by_node = {node: index for index, node in enumerate(network.nodes)}
    text_network = _TextNetwork(
        ids=_choose_ids(network, label_attributes),
        bipartite_sets=is_column or [None] * len(network.nodes),
        edges=[
            (index_by_node[edge.source], index_by_node[edge.target], edge.attributes)
            for edge in edges
        ],
        directed=has_direction,
        parsed_edges=edges,
        options=options,
    )
    if not options.bipartite or is_column is not None:
        return Graph._from_edge_data(*text_network.convert(options), options=options)

    # Sources and isolated nodes become rows, and targets become columns. A node can be both.
    endpoints = text_network.get_endpoints()
    table = text_network.convert_endpoints(endpoints, options)
    is_source, is_target = (
        np.bincount(indices, minlength=len(network.nodes)) > 0 for indices in endpoints
    )
    return Graph._from_edge_data(*table, options=options)[is_source | ~is_target, is_target]


@dataclass
class _TextNetwork(Network):
    """A network whose attribute values are parsed as the cells of a table are."""

    parsed_edges: list[Edge]  # In the order of `edges`.
    options: ReadOptions

    def _locate_edge(self, index: int) -> str:
        return self.parsed_edges[index].location

    def _read_weights(self, values: list) -> np.ndarray:
        return parse_weights(_format_cells(values), self._locate_edge, self.options)

    def _read_times(self, values: list, name: Hashable, options: EdgeOptions) -> np.ndarray | None:
        return parse_time_cells(_format_cells(values), name, self._locate_edge, self.options)

    def _may_be_weight(self, name: Hashable) -> bool:
        # All values are text, so only their content shows that "value" or "scores" is not a weight.
        if str(name).lower() != "weight" and find_named_weights([name]):
            return any(is_number(format_cell(value).strip()) for value in self._get_values(name))
        return super()._may_be_weight(name)


def _orient_edges(network: ParsedNetwork, *, both_directions: bool) -> list[Edge]:
    """Return the edges as directed edges, so that parallel undirected edges are duplicates.

    An undirected edge starts at its smaller id. If `both_directions`, its reverse follows it.
    """
    edges = []
    for edge in network.edges:
        if edge.is_directed or edge.source == edge.target:
            edges.append(edge)
        elif both_directions:
            edges += [edge, edge.reverse()]
        else:
            edges.append(edge if edge.source < edge.target else edge.reverse())
    return edges


def _find_column_nodes(network: ParsedNetwork) -> list[bool | None] | None:
    """Return whether each node is declared as a column.

    Return None if there is no such declaration, but the edges are directed from rows to columns.
    """
    for name in ("bipartite", "type"):
        is_column = {
            node: parse_boolean(values.get(name)) for node, values in network.nodes.items()
        }
        # Only igraph gives "type" this meaning, so it counts only if the edges agree with it.
        if None not in is_column.values() and (
            name == "bipartite"
            or all(is_column[edge.source] != is_column[edge.target] for edge in network.edges)
        ):
            return list(is_column.values())
    if not all(edge.is_directed for edge in network.edges):
        raise ValueError(
            "Expected directed edges, a two-mode Pajek network, or a 'bipartite' attribute (in "
            "igraph, 'type') on every node, which is 0 for rows and 1 for columns."
        )
    return None


def _format_cells(values: list) -> pa.ChunkedArray:
    """Return attribute `values` as strings without padding."""
    return pa.chunked_array([[format_cell(value).strip() for value in values]], pa.string())


def _choose_ids(network: ParsedNetwork, label_attributes: Sequence[str]) -> np.ndarray:
    """Return the id of each node in the resulting `Graph`, of shape (n_nodes,)."""
    for name in label_attributes:
        labels = [attributes.get(name) for attributes in network.nodes.values()]
        unique_labels = dict.fromkeys(str(label) for label in labels if label not in (None, ""))
        if len(unique_labels) == len(labels):
            return as_ids(unique_labels)
    return as_ids(network.nodes)
