"""Gephi's Graph Exchange XML Format (GEXF), in any version."""

from xml.etree.ElementTree import Element

from skembed._graph.graph import Graph
from skembed._io.edges.markup import parse_graph_document
from skembed._io.edges.networks import Edge, ParsedNetwork, convert_network, get_required_value
from skembed._io.edges.options import ReadOptions

# These XML attributes give the lifetime of an edge. They are read only if `time` names one.
_TIME_NAMES = ("start", "end", "timestamp")


def read_graph(text: str, options: ReadOptions) -> Graph:
    """Read a graph, including its nested nodes. The ids are the labels, or else the GEXF ids."""
    _, graph_element = parse_graph_document(text, "GEXF")
    network = ParsedNetwork()

    node_schema = _AttributeSchema(graph_element, "node")
    for index, element in enumerate(graph_element.iterfind(".//{*}node")):
        node = get_required_value(element.attrib, "id", f"Node {index}")
        network.nodes[node] = node_schema.read_values(element) | {"label": element.get("label")}

    edge_schema = _AttributeSchema(graph_element, "edge")
    default_type = graph_element.get("defaultedgetype", "undirected")
    for index, element in enumerate(graph_element.iterfind(".//{*}edge")):
        source = get_required_value(element.attrib, "source", f"Edge {index}")
        target = get_required_value(element.attrib, "target", f"Edge {index}")
        attributes = edge_schema.read_values(element)
        if options.time in _TIME_NAMES:
            attributes.setdefault(str(options.time), element.get(str(options.time)))
        if "weight" in element.attrib:
            attributes[edge_schema.weight_title] = element.get("weight")
        is_directed = element.get("type", default_type).lower() == "directed"
        network.add_edge(Edge(source, target, attributes, is_directed))
    return convert_network(network, options, ["label"])


class _AttributeSchema:
    """The attributes that a graph declares for its elements of the class "node" or "edge"."""

    def __init__(self, graph_element: Element, element_class: str) -> None:
        self._titles: dict[str, str] = {}
        self._defaults: dict[str, object] = {}
        path = f"{{*}}attributes[@class='{element_class}']/{{*}}attribute"
        for declaration in graph_element.iterfind(path):
            attribute_id = declaration.get("id", "")
            title = self._titles[attribute_id] = declaration.get("title", attribute_id)
            default = declaration.findtext("{*}default")
            if default:
                self._defaults[title] = default
        # Gephi may declare the built-in weight as an attribute too, with the title "Weight".
        weight_titles = (title for title in self._titles.values() if title.lower() == "weight")
        self.weight_title = next(weight_titles, "weight")

    def read_values(self, element: Element) -> dict[str, object]:
        """Return the attributes of `element` by title. One that varies over time is a list."""
        values_by_title: dict[str, list[str]] = {}
        for value_element in element.iterfind("{*}attvalues/{*}attvalue"):
            attribute_id = value_element.get("for") or value_element.get("id", "")
            title = self._titles.get(attribute_id, attribute_id)
            values_by_title.setdefault(title, []).append(value_element.get("value", ""))
        return self._defaults | {
            title: values[0] if len(set(values)) == 1 else values
            for title, values in values_by_title.items()
        }
