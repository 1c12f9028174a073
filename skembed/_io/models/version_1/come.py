"""Migration of a format-1 ComE to format 2, and from there to the current model record."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from skembed._come import ComE
from skembed._come.mixture import Gaussians
from skembed._io.models.version_2 import come as version_2

OUTPUT_NORM = 3.0  # L2 norm of every format-1 embedding vector.
EIGENVALUE = 0.6  # Format 1 stores none. This value gives window="auto" a window of 5.


def migrate_estimator(estimator: ComE, state: dict[str, Any]) -> None:
    """Set the model record from `state`, and the fitted attributes that format 1 lacks."""
    n_nodes, n_communities = len(estimator.embedding_), estimator.n_communities_
    node_table, calibration = state["nodes"], state["calibration"]
    projection, communities = _convert_mixture(2 * node_table.shape[1], **state["mixture"])
    inverse_temperature = float(calibration["trust"] / calibration["typical_neighbours"])
    estimator.__dict__.update(
        degrees_=np.ones(n_nodes),
        community_links_=sparse.csr_array((n_communities, n_communities)),
        window_=estimator.window,
        attribute_weight_=0.0,
        attribute_transformer_=None,
    )
    readout = {
        "table": node_table,
        "knee": None,
        "length": OUTPUT_NORM,
        "degree_weight": 0.0,
        "mean_log_degree": 0.0,
        "attribute_table": None,
        "to_vectors": None,
        "to_mixture": projection,
    }
    communities |= {
        "votes_for": estimator.labels_.astype(np.int32),
        "sharpness": inverse_temperature,
        "dispersion": inverse_temperature * calibration["temperature"],
        "trust": 1.0,
    }
    version_2_state = {
        "readout": readout,
        "communities": communities,
        "nodes": node_table,
        "contexts": state["contexts"],
        "eigenvalue": EIGENVALUE,
        "covariance_type": state["covariance_type"],
        "volumes": state["volumes"],
        "nodes_an_edge": 2 / max(float(calibration["typical_neighbours"]), 1),
        "tie_level": state["tie_level"],
        "encoder": None,
        "marks": None,
    }
    version_2.migrate_estimator(estimator, version_2_state)


def _convert_mixture(
    n_dimensions: int,
    basis: np.ndarray,
    softening: float,
    whitening: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the mixture projection and the format-2 communities that reproduce the mixture.

    The arguments after `n_dimensions` are named after the keys in the file. `basis` has shape
    (n_components, rank), and `means` has shape (n_communities, rank).

    The format-1 mixture input is y / √(|y|² + softening) @ whitening, with y = x @ basis. Because
    x has a constant norm, the denominator is the norm of a linear map of x. The Gaussians therefore
    model the first `rank` coordinates of that map's normalized output.
    """
    n_communities, rank = means.shape
    basis = np.pad(basis, ((0, n_dimensions - len(basis)), (0, 0)))
    is_spherical = covariances.shape[1:] == (1,)
    is_matrix = covariances.ndim == 3

    # Factor `whitening` into orthonormal axes and a scale for each axis.
    if is_spherical:
        # Spherical Gaussians are invariant under the remaining rotation.
        axes, scales, rotation = np.linalg.svd(whitening)
        means = means @ rotation.T
    else:
        scales = np.linalg.norm(whitening, axis=0)
        axes = whitening / scales

    complement_scale = np.sqrt(softening) / OUTPUT_NORM
    basis_scale = np.hypot(1, complement_scale)
    projection = np.hstack(
        [basis_scale * basis @ axes, complement_scale * linalg.null_space(basis.T)]
    )
    scales = scales / basis_scale

    gaussians = Gaussians(means, covariances)
    whiteners = gaussians.map_variances(lambda variances: variances**-0.5)
    whiteners = whiteners * (scales[:, None] if is_matrix else scales)
    padding = (0, n_dimensions - rank)
    whiteners = np.pad(whiteners, ((0, 0), padding if is_matrix else (0, 0), padding))
    communities = {
        "log_weights": np.full(n_communities, -np.log(n_communities)),
        "edge_odds": np.zeros(n_communities),
        "means": np.pad(means / scales, ((0, 0), padding)).astype(np.float32),
        "whiteners": whiteners.astype(np.float32),
        "log_heights": np.log(weights) - np.log(gaussians.variances).sum(axis=1) / 2,
        "vote_weight": 0.0,
        "gaussian_weight": 1.0,
        "contention": 0.0,
    }
    return projection.astype(np.float32), communities
