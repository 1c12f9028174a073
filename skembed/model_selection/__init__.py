"""Train-test splits of edges, and negative sampling, for evaluating link prediction.

Unless a graph is bipartite, (u, v) and (v, u) are the same pair of nodes.
"""

from skembed.model_selection._sampling import link_examples, sample_non_edges
from skembed.model_selection._scorer import make_ranking_scorer
from skembed.model_selection._split import split_edges
from skembed.model_selection._temporal import TemporalEdgeSplit

__all__ = [
    "TemporalEdgeSplit",
    "link_examples",
    "make_ranking_scorer",
    "sample_non_edges",
    "split_edges",
]
