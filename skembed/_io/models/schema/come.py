"""The file keys of a fitted ComE, and the record field that each one stores."""

from skembed._come.direction import DirectionModel
from skembed._come.model import ComEModel, LevelSummary
from skembed._community.assignment import Communities
from skembed._community.flow_blocks import FlowBlocks
from skembed._community.hierarchy import Level
from skembed._community.tracking import CommunityChanges
from skembed._embedding.flow import FlowModel
from skembed._embedding.readout import Readout
from skembed._embedding.roles import RoleModel

FIELDS_BY_KEY: dict[type, dict[str, str]] = {
    ComEModel: {
        "readout": "readout",
        "levels": "levels",
        "level_summaries": "level_summaries",
        "node_table": "node_table",
        "context_table": "context_table",
        "eigenvalues": "eigenvalues",
        "covariance_type": "covariance_type",
        "volumes": "volumes",
        "nodes_per_edge": "nodes_per_edge",
        "typical_degree": "typical_degree",
        "neighbor_indptr": "neighbor_indptr",
        "neighbor_indices": "neighbor_indices",
        "attribute_encoder": "attribute_encoder",
        "changes": "changes",
        "direction": "direction",
    },
    DirectionModel: {
        "log_threshold": "log_threshold",
        "flow": "flow",
        "roles": "roles",
        "projection": "projection",
        "imputation": "imputation",
        "flow_blocks": "flow_blocks",
    },
    FlowModel: {
        "table": "table",
        "scales": "scales",
        "degree_offset": "degree_offset",
    },
    RoleModel: {
        "pagerank_per_edge": "pagerank_per_edge",
        "means": "means",
        "table": "table",
    },
    FlowBlocks: {
        "label_table": "label_table",
        "edge_counts": "edge_counts",
        "sizes": "sizes",
    },
    Readout: {
        "table": "table",
        "log_threshold": "log_threshold",
        "output_norm": "output_norm",
        "degree_weight": "degree_weight",
        "mean_log_degree": "mean_log_degree",
        "attribute_table": "attribute_table",
        "embedding_projection": "embedding_projection",
        "mixture_projection": "mixture_projection",
    },
    Level: {
        "parents": "parents",
        "stabilities": "stabilities",
        "communities": "communities",
    },
    LevelSummary: {
        "cut_weights": "cut_weights",
        "min_volumes": "min_volumes",
        "top_feature_indices": "top_feature_indices",
    },
    Communities: {
        "reference_labels": "reference_labels",
        "weights": "weights",
        "log_priors": "log_priors",
        "edge_log_odds": "edge_log_odds",
        "candidate_threshold": "candidate_threshold",
        "vote_weight": "vote_weight",
        "gaussian_weight": "gaussian_weight",
        "means": "means",
        "whiteners": "whiteners",
        "log_normalizers": "log_normalizers",
        "slopes": "slopes",
        "intercepts": "intercepts",
        "inverse_temperature": "inverse_temperature",
        "dispersion": "dispersion",
        "mean_confidence": "mean_confidence",
    },
    CommunityChanges: {
        "labels": "labels",
        "changes": "changes",
        "related_labels": "related_labels",
        "previous_sizes": "previous_sizes",
        "sizes": "sizes",
    },
}
