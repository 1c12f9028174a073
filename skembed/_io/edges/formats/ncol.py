"""Edge lists in which each weight is optional: igraph's NCOL, and Infomap's link lists."""

# These are networkx edge lists without attribute dicts.
from skembed._io.edges.formats.networkx import read_graph

__all__ = ["read_graph"]
