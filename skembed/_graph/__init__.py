"""Graph input: validation, node ids, and conversion from tables, networkx and igraph."""

from skembed._graph.graph import Graph

__all__ = ["Graph"]
