"""Random graphs with planted communities and heterogeneous degrees.

Every generator samples a degree-corrected stochastic block model. Each node has a number of stubs
proportional to its expected degree, and an edge joins the nodes of two stubs that are sampled with
replacement. Self-loops and duplicates are resampled, so the numbers of intra-community and
inter-community edges are exact.
"""

from skembed.datasets._generators import (
    make_bipartite_communities,
    make_communities,
    make_overlapping_communities,
)

__all__ = ["make_bipartite_communities", "make_communities", "make_overlapping_communities"]
