"""Metrics for rankings and for communities.

The ranking metrics use binary relevance: every held-out edge is relevant, regardless of its
weight. They average over the rows that have at least one held-out edge.
"""

from skembed.metrics._auc import ranking_auc
from skembed.metrics._communities import conductance, modularity
from skembed.metrics._overlap import overlapping_nmi
from skembed.metrics._ranking import (
    f1_at_k,
    map_at_k,
    mrr_at_k,
    ndcg_at_k,
    precision_at_k,
    recall_at_k,
)

__all__ = [
    "conductance",
    "f1_at_k",
    "map_at_k",
    "modularity",
    "mrr_at_k",
    "ndcg_at_k",
    "overlapping_nmi",
    "precision_at_k",
    "ranking_auc",
    "recall_at_k",
]
