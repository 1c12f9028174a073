"""Export of a graph and its communities to GEXF, the file format of Gephi."""

from collections.abc import Callable
from typing import BinaryIO

import numpy as np

from skembed._cli.formats import INVALID_XML_PATTERN, check_id_characters
from skembed._come import ComE
from skembed._graph import Graph
from skembed._io.atomic import Writer
from skembed._utils.extras import import_extra
from skembed._utils.resources import check_memory
from skembed.plot._drawing import make_community_colors

BYTES_PER_XML_ELEMENT = 2000  # networkx stores both the graph and the whole XML tree in memory.
XML_ELEMENTS_PER_NODE = 8  # With four levels.


def make_gexf_writer(model: ComE, graph: Graph, get_level: Callable[[], int | None]) -> Writer:
    """Validate the ids and size of `graph`, and return a writer to call after `model` is fitted.

    `get_level` then returns the level of the attributes "community" and "probability".
    """
    networkx = import_extra("networkx", "cli")
    check_id_characters(
        graph.row_ids, INVALID_XML_PATTERN, "GEXF", "expected an id without control characters"
    )
    n_elements = XML_ELEMENTS_PER_NODE * graph.shape[0] + graph.n_edges
    check_memory(BYTES_PER_XML_ELEMENT * n_elements, "Writing GEXF", "Use --format csv.")

    def write_gexf(stream: BinaryIO) -> None:
        network = graph.to_networkx()
        assignments = model.communities(graph, get_level())
        labels = assignments["community"].tolist()
        colors = (255 * make_community_colors(max(labels) + 1)).astype(np.uint8).tolist()
        probabilities = assignments["probability"].fillna(0).tolist()
        for node_id, label, probability in zip(graph.row_ids, labels, probabilities, strict=True):
            red, green, blue = colors[label]
            viz = {"color": {"r": red, "g": green, "b": blue, "a": 1.0}}
            network.add_node(node_id, community=label, probability=probability, viz=viz)
        for level, level_labels in enumerate(model.hierarchy_.tolist()):
            label_by_id = dict(zip(graph.row_ids, level_labels, strict=True))
            networkx.set_node_attributes(network, label_by_id, f"level_{level}")
        networkx.write_gexf(network, stream)

    return write_gexf
