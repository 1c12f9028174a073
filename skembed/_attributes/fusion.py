"""Fusion of the graph embedding with encoded node attributes.

A row has three feature blocks: its graph embedding, its neighbors' propagated attributes, and its
own attributes. This module fits the readout's two projections of those blocks.
"""

import numpy as np
from scipy import linalg

from skembed._backend import Backend
from skembed._backend.primitives import Array
from skembed._embedding.readout import DEGREE_WEIGHT, OUTPUT_NORM, Batch, Readout

N_PROPAGATION_HOPS = 8
MIN_Z_SCORE = 5  # Significance threshold for the correlation of attributes across edges.
FUSED_RMS_NORM = 2.0  # Root mean square of the L2 norms of a fused embedding.

MAX_SAMPLED_ENTRIES = 32_768
N_SAMPLED_SLICES = 64
ROWS_PER_SLICE = 64

# Weights of the three feature blocks at attribute_weight=0.5.
EMBEDDING_BLOCK_WEIGHTS = (0.3, 1, 0.5)
MIXTURE_BLOCK_WEIGHTS = (0.15, 1, 0.6)
# Attributes that are unrelated to the edges are not averaged over the neighbors.
UNRELATED_BLOCK_WEIGHTS = (1, 0, 1)


def propagate_attributes(backend: Backend, batch: Batch) -> Array:
    """Return the device table of the attributes averaged over 0 to N_PROPAGATION_HOPS - 1 hops.

    The fold-in adds one more hop. `batch` must be the whole square graph, with attributes, on the
    device.
    """
    assert batch.attributes is not None
    attributes = backend.allocate_table(*batch.attributes.shape)
    propagated = backend.allocate_table(*batch.attributes.shape)
    buffer = backend.allocate_table(*batch.attributes.shape)
    backend.pack_rows(batch.attributes, attributes[:-1])
    for _ in range(N_PROPAGATION_HOPS):
        # Horner's scheme: buffer = transition_matrix @ propagated + attributes / n_hops.
        backend.propagate(
            batch.rows, None, propagated, attributes, buffer, 1, 1 / N_PROPAGATION_HOPS, 0
        )
        propagated, buffer = buffer, propagated
    return propagated


def compute_edge_correlations(batch: Batch) -> tuple[np.ndarray, bool]:
    """Correlate the attributes of the two endpoints over a sample of the edges.

    `batch` must be the whole symmetric graph, with attributes.

    Returns
    -------
    correlations : ndarray of shape (n_dimensions,)
        The Pearson correlation in each dimension.
    is_significant : bool
        Whether the z-score of one dimension, or of their sum, exceeds MIN_Z_SCORE in magnitude.
    """
    assert batch.attributes is not None
    indptr, indices = batch.rows.indptr, batch.rows.indices
    entries = np.arange(0, len(indices), 1 + len(indices) // MAX_SAMPLED_ENTRIES)
    source_nodes = np.searchsorted(indptr, entries, side="right") - 1
    target_nodes = indices[entries]
    is_upper_triangle = source_nodes < target_nodes
    sources = batch.attributes[source_nodes[is_upper_triangle]]
    targets = batch.attributes[target_nodes[is_upper_triangle]]
    if len(sources) < 2:
        return np.zeros(sources.shape[1]), False

    products = (sources - sources.mean(axis=0)) * (targets - targets.mean(axis=0))
    correlations = products.mean(axis=0) / (sources.std(axis=0) * targets.std(axis=0) + 1e-12)
    z_scores = products.sum(axis=0) / (np.linalg.norm(products, axis=0) + 1e-12)
    total_z_score = products.sum() / (np.linalg.norm(products.sum(axis=1)) + 1e-12)
    return correlations, bool(max(abs(z_scores).max(), abs(total_z_score)) > MIN_Z_SCORE)


def fit_mixture_projection(
    backend: Backend,
    readout: Readout,
    batch: Batch,
    attribute_weight: float,
    correlations: np.ndarray,
) -> Readout:
    """Return `readout` with a mixture input that sums the three feature blocks.

    The attribute blocks are aligned with the graph embedding by an orthogonal Procrustes rotation,
    so the Gaussians stay in the space of φ, and the O3 step transfers the attributes to φ.
    `correlations` is the result of `compute_edge_correlations` for `batch`.
    """
    graph_block, neighbor_block, own_block = np.hsplit(
        _sample_features(backend, readout, batch)[0], 3
    )

    # Up-weight assortative dimensions, which are more informative about communities. At
    # attribute_weight=1 the edges are ignored, so all dimensions get the same scale.
    assortativity = np.maximum(correlations, 0) / max(correlations.max(), 1e-9)
    if attribute_weight == 1:
        assortativity[:] = 0
    scales = (assortativity + 0.1) ** (1 / 3)
    scales /= np.sqrt(np.average(scales**2, weights=own_block.var(axis=0) + 1e-12))
    rotation, _ = linalg.orthogonal_procrustes(neighbor_block * scales, graph_block)
    alignment = scales[:, None] * rotation

    block_weights = _compute_block_scales(attribute_weight) * MIXTURE_BLOCK_WEIGHTS
    projection = np.vstack(
        [
            block_weights[0] * np.eye(len(alignment)),
            block_weights[1] * alignment,
            block_weights[2] * alignment,
        ]
    )
    return readout._replace(mixture_projection=projection.astype(np.float32))


def remove_attributes(readout: Readout) -> Readout:
    """Return `readout` without the projections and the scales that attributes have determined."""
    if (
        readout.embedding_projection is None
        or len(readout.embedding_projection) == readout.n_dimensions
    ):
        return readout
    return readout._replace(
        output_norm=OUTPUT_NORM,
        degree_weight=DEGREE_WEIGHT if readout.degree_weight else 0.0,
        attribute_table=None,
        embedding_projection=None,
        mixture_projection=None,
    )


def fit_embedding_projection(
    backend: Backend,
    readout: Readout,
    batch: Batch,
    attribute_weight: float,
    n_components: int,
    reference: np.ndarray | None = None,
) -> Readout:
    """Return `readout` with an embedding of the weighted features' leading principal components.

    `attribute_weight` must be 0 if and only if `batch` has no attributes. The components are
    rotated to match `reference`, an (n_rows, n_components) embedding, unless that is None.
    """
    has_attributes = attribute_weight != 0
    if not has_attributes and n_components == readout.n_dimensions and reference is None:
        return readout

    block_weights, rms_norm = np.ones(1), FUSED_RMS_NORM
    if has_attributes and readout.mixture_projection is None:
        block_weights, rms_norm = np.array(UNRELATED_BLOCK_WEIGHTS), OUTPUT_NORM
    elif has_attributes:
        block_weights = _compute_block_scales(attribute_weight) * EMBEDDING_BLOCK_WEIGHTS
    feature_weights = block_weights.repeat(readout.n_dimensions).astype(np.float32)
    sample, sampled_rows = _sample_features(backend, readout, batch)
    weighted = sample * feature_weights
    centered = weighted - np.mean(weighted, axis=0)
    _, eigenvectors = np.linalg.eigh(centered.T @ centered)
    projection = eigenvectors[:, ::-1][:, :n_components] * feature_weights[:, None]
    if reference is not None:
        columns = slice(-1 if readout.degree_weight else None)  # The last one is overwritten.
        embedding = sample @ projection[:, columns]
        rotation, _ = linalg.orthogonal_procrustes(embedding, reference[sampled_rows, columns])
        projection[:, columns] = projection[:, columns] @ rotation
    if not has_attributes:
        return readout._replace(embedding_projection=projection)

    projection *= rms_norm / (np.sqrt(np.square(sample @ projection).sum(axis=1).mean()) + 1e-12)
    return readout._replace(
        embedding_projection=projection,
        degree_weight=readout.degree_weight * (1 - attribute_weight) ** 2,
    )


def _compute_block_scales(attribute_weight: float) -> np.ndarray:
    """Return the scales of the three feature blocks, which are all 1 at attribute_weight=0.5."""
    graph_weight = 1 - attribute_weight
    return np.array(
        [4 * graph_weight**2, 4 * attribute_weight * graph_weight, 2 * attribute_weight]
    )


def _sample_features(
    backend: Backend, readout: Readout, batch: Batch
) -> tuple[np.ndarray, np.ndarray]:
    """Return the host features of evenly spaced slices of `batch`, and their row indices."""
    compute_features = readout.prepare_features(backend, batch)
    stride = max(batch.n_rows // N_SAMPLED_SLICES, ROWS_PER_SLICE)
    slices = [
        slice(start, min(start + ROWS_PER_SLICE, batch.n_rows))
        for start in range(0, batch.n_rows, stride)
    ]
    features = backend.xp.vstack([compute_features(rows) for rows in slices])
    return backend.to_host(features), np.r_[*slices]
