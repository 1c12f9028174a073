"""Conversion of networkx and igraph graphs to matrices."""

import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from skembed._graph.aggregation import Endpoints, aggregate_edges
from skembed._graph.building import as_weights
from skembed._graph.column_names import (
    choose_named_weight,
    format_names,
    is_rating_name,
    tokenize_name,
)
from skembed._graph.columns import (
    N_SAMPLE_ROWS,
    EdgeColumns,
    EdgeOptions,
    choose_time_column,
    is_numeric_column,
)
from skembed._graph.ids import IdIndex, as_ids, check_ids, invert_indices
from skembed._graph.tables import ConvertedTable
from skembed._graph.times import read_times
from skembed._graph.validation import format_entry
from skembed._utils.messages import ErrorMessage, Option

if TYPE_CHECKING:
    import igraph
    import networkx


def is_network(X: object) -> TypeGuard["networkx.Graph | igraph.Graph"]:
    """Return whether `X` is a networkx or igraph graph, without importing either library."""
    for module_name in ("networkx", "igraph"):
        graph_class = getattr(sys.modules.get(module_name), "Graph", None)
        if graph_class is not None and isinstance(X, graph_class):
            return True
    return False


def has_bipartite_sets(graph: "networkx.Graph | igraph.Graph") -> bool:
    """Return whether every node is assigned to bipartite set 0 or 1."""
    return all(side in (0, 1) for side in _get_bipartite_sets(graph))


@dataclass
class Network:
    """A graph whose edges have named attributes: from networkx, igraph or a file.

    Attributes
    ----------
    ids : ndarray of shape (n_nodes,)
    bipartite_sets : list of length n_nodes
        The bipartite set of each node: its attribute "bipartite" (in igraph, "type"), or None.
    edges : list of (source index, target index, attributes)
    directed : bool
    """

    ids: np.ndarray
    bipartite_sets: Sequence[int | None]
    edges: Sequence[tuple[int, int, Mapping[Any, object]]]
    directed: bool

    @classmethod
    def from_graph(cls, graph: "networkx.Graph | igraph.Graph") -> "Network":
        """Convert a networkx or igraph graph, preserving its node order."""
        return cls._from_igraph(graph) if hasattr(graph, "vs") else cls._from_networkx(graph)

    @classmethod
    def _from_igraph(cls, graph: "igraph.Graph") -> "Network":
        id_attribute = _choose_id_attribute(graph)
        ids = as_ids(range(graph.vcount()) if id_attribute is None else graph.vs[id_attribute])
        edges = [(edge.source, edge.target, _drop_unset(edge.attributes())) for edge in graph.es]
        return cls(ids, _get_bipartite_sets(graph), edges, graph.is_directed())

    @classmethod
    def _from_networkx(cls, graph: "networkx.Graph") -> "Network":
        index_by_node = {node: index for index, node in enumerate(graph)}
        edges = [
            (index_by_node[source], index_by_node[target], _drop_unset(attributes))
            for source, target, attributes in graph.edges(data=True)
        ]
        return cls(as_ids(graph), _get_bipartite_sets(graph), edges, graph.is_directed())

    def convert(
        self, options: EdgeOptions, row_nodes: Iterable[Hashable] | None = None
    ) -> ConvertedTable:
        """Aggregate the edges. One without the weight attribute has weight 1.

        If `options.bipartite`, the rows are `row_nodes`, by default bipartite set 0.
        """
        ids = check_ids(self.ids, len(self.ids), "row")
        if not options.bipartite:
            return self.convert_endpoints(self.get_endpoints(), options)

        rows = self._find_rows(row_nodes)
        is_row = np.isin(np.arange(len(ids)), rows)
        sources, targets = self.get_endpoints()
        invalid_edges = np.flatnonzero(is_row[sources] == is_row[targets])
        if invalid_edges.size:
            raise ValueError(
                f"{self._locate_edge(invalid_edges[0])}: the graph is not bipartite, because this "
                "edge joins two nodes of the same set."
            )
        if not self.directed:
            sources, targets = np.where(is_row[sources], (sources, targets), (targets, sources))
        table = self.convert_endpoints((sources, targets), options)
        columns = np.flatnonzero(~is_row)
        edges = (table.edges.symmetrize() if self.directed else table.edges).remap(
            invert_indices(rows, len(ids)),
            invert_indices(columns, len(ids)),
            (len(rows), len(columns)),
        )
        row_ids = check_ids(ids[rows], len(rows), "row")
        return table._replace(edges=edges, row_ids=row_ids, column_ids=ids[columns])

    def get_endpoints(self) -> Endpoints:
        """Return the source indices and the target indices, each of shape (n_edges,)."""
        sources = np.array([source for source, _, _ in self.edges], np.int32)
        targets = np.array([target for _, target, _ in self.edges], np.int32)
        return sources, targets

    def convert_endpoints(self, endpoints: Endpoints, options: EdgeOptions) -> ConvertedTable:
        """Aggregate the edges, oriented as in `endpoints`, with all nodes on both axes."""
        weight_name, time_name = self._choose_attributes(options)
        weights = times = None
        if weight_name is not None:
            weights = self._read_weights(self._get_values(weight_name, default=1))
        if time_name is not None:
            times = self._read_times(self._get_values(time_name), time_name, options)
        edges = aggregate_edges(
            endpoints,
            (len(self.ids), len(self.ids)),
            options,
            self._locate_edge,
            weights=weights,
            weight_name=weight_name,
            times=times,
        )
        edge_columns = EdgeColumns(None, None, weight_name)
        time_column = None if times is None else time_name
        return ConvertedTable(edges, self.ids, self.ids, edge_columns, time_column)

    def _get_values(self, name: Hashable, default: object = None) -> list:
        """Return the attribute `name` of each edge, or `default` where it is absent."""
        return [attributes.get(name, default) for _, _, attributes in self.edges]

    def _locate_edge(self, index: int) -> str:
        source, target, _ = self.edges[index]
        return f"Edge {format_entry(source, target, self.ids, self.ids)}"

    def _read_weights(self, values: list) -> np.ndarray:
        return as_weights(values, self._locate_edge)

    def _read_times(self, values: list, name: Hashable, options: EdgeOptions) -> np.ndarray | None:
        return read_times(values, name, self._locate_edge, is_requested=options.time != "auto")

    def _choose_attributes(self, options: EdgeOptions) -> tuple[Hashable, Hashable]:
        """Return the names of the weight attribute and the time attribute, each None if unused."""
        names = sorted({name for _, _, attributes in self.edges for name in attributes}, key=str)
        samples = [
            [attributes.get(name) for _, _, attributes in self.edges[:N_SAMPLE_ROWS]]
            for name in names
        ]
        weight, time = options.weight, options.time
        # As in networkx, "weight" is valid for any graph.
        if weight == "weight" and weight not in names:
            weight = None
        for parameter, name in (("weight", weight), ("time", time)):
            if name not in (None, "auto", *names):
                problem = f" is not one of the edge attributes {format_names(names)}."
                raise ValueError(ErrorMessage(Option(parameter, name), problem))

        if weight == "auto":
            candidates = [name for name in names if name != time and self._may_be_weight(name)]
            index = choose_named_weight(candidates)
            ratings = (
                name
                for name in candidates
                if is_rating_name(name) and is_numeric_column(samples[names.index(name)])
            )
            weight = next(ratings, None) if index is None else candidates[index]
        if time == "auto":
            used_indices = [] if weight is None else [names.index(weight)]
            index = choose_time_column(names, samples, options, used_indices)
            time = None if index is None else names[index]
        return weight, time

    def _find_rows(self, row_nodes: Iterable[Hashable] | None) -> np.ndarray:
        """Return the indices of `row_nodes`, or of the nodes in bipartite set 0."""
        if row_nodes is not None:
            return IdIndex(self.ids).require_indices(as_ids(row_nodes))
        self._check_sides()
        return np.flatnonzero(np.array(self.bipartite_sets) == 0)

    def _may_be_weight(self, name: Hashable) -> bool:
        """Return False if the edge attribute holds only arrays and NaNs, unless it is "weight"."""
        values = (attributes[name] for _, _, attributes in self.edges if name in attributes)
        return tokenize_name(name) == ["weight"] or any(
            (isinstance(value, str) or not isinstance(value, Iterable)) and str(value) != "nan"
            for value in values
        )

    def _check_sides(self) -> None:
        """Raise a ValueError that names the first node outside bipartite sets 0 and 1."""
        for node, side in zip(self.ids.tolist(), self.bipartite_sets, strict=True):
            if side not in (0, 1):
                raise ValueError(
                    f"The 'bipartite' attribute of node {node!r} is {side!r}. "
                    "Set it (in igraph, 'type') to 0 for rows and 1 for columns."
                )


def _get_bipartite_sets(graph: "networkx.Graph | igraph.Graph") -> list[int | None]:
    """Return each node's attribute "bipartite", or None. In igraph, "type" takes precedence."""
    if not hasattr(graph, "vs"):
        return [side for _, side in graph.nodes(data="bipartite")]
    vertices = (vertex.attributes() for vertex in graph.vs)
    return [vertex.get("type", vertex.get("bipartite")) for vertex in vertices]


def _choose_id_attribute(graph: "igraph.Graph") -> str | None:
    """Return the vertex attribute that holds the ids, or None if there is none.

    `igraph.Graph.from_networkx` stores the ids in "_nx_name". The attribute "name" is then an
    ordinary node attribute, which takes precedence only if it identifies every vertex.
    """
    attributes = graph.vs.attributes()
    if "name" not in attributes:
        return "_nx_name" if "_nx_name" in attributes else None
    has_unique_names = len(set(graph.vs["name"]) - {None}) == graph.vcount()
    return "name" if has_unique_names or "_nx_name" not in attributes else "_nx_name"


def _drop_unset(attributes: dict[Hashable, object]) -> dict[Hashable, object]:
    """Remove the value None, with which igraph represents an unset attribute."""
    return {name: value for name, value in attributes.items() if value is not None}
