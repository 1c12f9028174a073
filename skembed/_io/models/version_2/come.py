"""Migration of a format-2 ComE to the current model record."""

from typing import Any

import numpy as np

from skembed._come import ComE
from skembed._come.model import ComEModel, LevelSummary
from skembed._community.assignment import Communities
from skembed._community.hierarchy import Level
from skembed._embedding.readout import Readout
from skembed._io.models.version_2.attributes import migrate_encoder


def migrate_estimator(estimator: ComE, state: dict[str, Any]) -> None:
    """Set the model record from `state`, and a hierarchy whose only level is `labels_`."""
    readout, communities = state["readout"], _convert_communities(state["communities"])
    volumes = estimator.community_links_.sum(axis=1, dtype=np.float64)
    cut_weights = volumes - estimator.community_links_.diagonal()
    summary = LevelSummary.from_volumes(
        cut_weights, volumes, estimator.degrees_.sum(), state["marks"]
    )
    estimator._model = ComEModel(
        readout=Readout(
            table=readout["table"],
            log_threshold=readout["knee"],
            output_norm=readout["length"],
            degree_weight=readout["degree_weight"],
            mean_log_degree=readout["mean_log_degree"],
            attribute_table=readout["attribute_table"],
            embedding_projection=readout["to_vectors"],
            mixture_projection=readout["to_mixture"],
        ),
        levels=(Level(np.zeros(communities.n_communities, np.int32), None, communities),),
        level_summaries=(summary,),
        node_table=state["nodes"],
        context_table=state["contexts"],
        # Format 2 stores only the last eigenvalue.
        eigenvalues=np.linspace(1, state["eigenvalue"], 2 * state["nodes"].shape[1]),
        covariance_type=state["covariance_type"],
        volumes=state["volumes"],
        nodes_per_edge=state["nodes_an_edge"],
        typical_degree=state["tie_level"],
        attribute_encoder=None if state["encoder"] is None else migrate_encoder(state["encoder"]),
    )
    estimator.hierarchy_ = estimator.labels_[None].copy()
    estimator.default_level_ = 0


def _convert_communities(state: dict[str, Any]) -> Communities:
    """Return the E-step parameters that give the same labels and probabilities as `state`.

    Format 2 converts scores to nats with the factor "sharpness", which is folded into each term.
    It stores whitening matrices that multiply row vectors, so they are transposed.
    """
    scale, whiteners = state["sharpness"], state["whiteners"]
    communities = Communities(
        reference_labels=state["votes_for"],
        weights=np.exp(state["log_weights"]),
        log_priors=scale * state["log_weights"],
        edge_log_odds=state["edge_odds"],
        candidate_threshold=float(state["contention"]),
        vote_weight=float(scale * state["vote_weight"]),
        gaussian_weight=float(scale * state["gaussian_weight"]),
        means=state["means"],
        whiteners=whiteners if whiteners.shape[1] == 1 else np.ascontiguousarray(whiteners.mT),
        log_normalizers=state["log_heights"],
        inverse_temperature=float(state["trust"]),
        dispersion=float(state["dispersion"]),
    )
    if "slopes" not in state:
        return communities
    scale = np.float32(scale)
    return communities._replace(
        slopes=scale * state["slopes"], intercepts=scale * state["intercepts"]
    )
