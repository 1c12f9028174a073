"""JSON Lines, with one edge per line, or one node or relationship as Neo4j exports them."""

# The JSON reader accepts a sequence of values.
from skembed._io.edges.formats.json import read_graph

__all__ = ["read_graph"]
