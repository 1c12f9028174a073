"""The readout: the map from a row's edges and attributes to its embedding and its mixture input.

Fitted and out-of-sample nodes go through the same fold-in, and each row is processed independently,
so the results are batch-invariant.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skembed._backend.primitives import Array, Backend
from skembed._graph.csr import (
    CsrArrays,
    as_csr_arrays,
    compute_median_weight,
    is_weighted,
    normalize_rows,
    rescale_weights,
)

OUTPUT_NORM = 4.0
DEGREE_WEIGHT = 0.8

# Computes a float32 array with one row for each row in a slice of a batch.
RowFunction = Callable[[slice], Array]


class Batch(NamedTuple):
    """The rows to fold in.

    Attributes
    ----------
    rows : CsrArrays
        Each row's edges to the fitted nodes, with log-scaled weights.
    attributes : ndarray of shape (n_rows, n_dimensions) or None
        The encoded node attributes, if the model uses any.
    """

    rows: CsrArrays
    attributes: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.rows.indptr) - 1


class Readout(NamedTuple):
    """The tables and linear maps of the fold-in.

    A row's features are the normalized weighted mean of its neighbors' rows in `table`. With
    attributes, two more blocks follow: the mean of its neighbors' rows in `attribute_table`, and
    its own attributes. So `n_features` is `n_dimensions` or ``3 * n_dimensions``.

    Attributes
    ----------
    table : ndarray of shape (n_nodes + 1, n_dimensions // 2)
        Embedding table of the smoothed node vectors.
    log_threshold : float or None
        Edge weights above it are log-scaled. None if the fitted graph is unweighted.
    output_norm : float
        L2 norm of the first feature block, when the embedding is computed.
    degree_weight : float
        Unless 0, the last coordinate of the embedding is the centered log degree times this.
    mean_log_degree : float
        Mean of ``log(1 + degree)`` over the fitted nodes that have edges.
    attribute_table : ndarray of shape (n_nodes + 1, n_dimensions // 2) or None
        Embedding table of the propagated attributes.
    embedding_projection : ndarray of shape (n_features, n_components) or None
        Maps the features to the embedding. None is the identity.
    mixture_projection : ndarray of shape (n_features, n_dimensions) or None
        Maps the features to the input of the Gaussian mixture. None selects the first block.
    """

    table: np.ndarray
    log_threshold: float | None
    output_norm: float = OUTPUT_NORM
    degree_weight: float = DEGREE_WEIGHT
    mean_log_degree: float = 0.0
    attribute_table: np.ndarray | None = None
    embedding_projection: np.ndarray | None = None
    mixture_projection: np.ndarray | None = None

    @property
    def n_dimensions(self) -> int:
        """The number of trained dimensions. A table packs two bfloat16 values per word."""
        return 2 * self.table.shape[1]

    def make_batch(self, matrix: sparse.csr_array, attributes: np.ndarray | None = None) -> Batch:
        """Return the batch for a canonical (n_rows, n_nodes) `matrix` of unscaled weights."""
        return Batch(as_csr_arrays(log_scale_weights(matrix, self.log_threshold)), attributes)

    def compute_embedding(self, backend: Backend, batch: Batch, n_components: int) -> np.ndarray:
        """Return the float32 embedding of `batch`, of shape (n_rows, n_components)."""
        embedding = backend.allocate_rows(batch.n_rows, n_components)
        compute_features = self.prepare_features(
            backend, batch, self.embedding_projection, self.output_norm
        )

        def embed_chunk(rows: slice) -> None:
            backend.copy_to_host(compute_features(rows)[:, :n_components], embedding[rows])

        backend.run_row_chunks(embed_chunk, batch.n_rows, self.n_dimensions)
        if self.degree_weight:
            degrees = np.diff(backend.to_host(batch.rows.indptr))
            centered_log_degrees = np.log1p(degrees) - self.mean_log_degree
            embedding[:, -1] = self.degree_weight * centered_log_degrees * (degrees > 0)
        return embedding

    def prepare_mixture_inputs(self, backend: Backend, batch: Batch) -> RowFunction:
        """Return a function from a slice of `batch` to its unit vectors in the mixture's space."""
        if self.mixture_projection is None:
            return self.prepare_features(backend, Batch(batch.rows))  # It normalizes the rows.
        compute_features = self.prepare_features(backend, batch, self.mixture_projection)
        return lambda rows: normalize_rows(compute_features(rows))

    def compute_mixture_inputs(self, backend: Backend, batch: Batch) -> np.ndarray:
        """Return the (n_rows, n_dimensions) unit vectors of `batch` in the mixture's space."""
        compute_inputs = self.prepare_mixture_inputs(backend, batch)
        if self.mixture_projection is None:
            return compute_inputs(slice(0, batch.n_rows))

        # Chunks bound the size of the temporary features, which are three times as wide.
        inputs = backend.zeros((batch.n_rows, self.mixture_projection.shape[1]))

        def fill_chunk(rows: slice) -> None:
            inputs[rows] = compute_inputs(rows)

        backend.run_row_chunks(fill_chunk, *inputs.shape)
        return inputs

    def prepare_features(
        self,
        backend: Backend,
        batch: Batch,
        projection: np.ndarray | None = None,
        norm: float = 1.0,
    ) -> RowFunction:
        """Return a function from a slice of `batch` to its features, on the device.

        The first feature block is scaled to the L2 norm `norm`. The features are then multiplied
        by `projection`, of shape (n_features, n_outputs), unless it is None.
        """
        graph, table, attribute_table, attributes = backend.to_device(
            (batch.rows, self.table, self.attribute_table, batch.attributes)
        )
        project = None if projection is None else backend.prepare_matmul(projection)

        def compute_features(rows: slice) -> Array:
            features = backend.fold_in(graph, rows, table, norm)
            if attributes is not None:
                neighbor_attributes = backend.fold_in(graph, rows, attribute_table, 0)
                features = backend.xp.hstack([features, neighbor_attributes, attributes[rows]])
            return features if project is None else project(features)

        return compute_features


def compute_log_threshold(matrix: sparse.csr_array) -> float | None:
    """Return the median edge weight, or None if all weights are equal."""
    return compute_median_weight(matrix.data) if is_weighted(matrix) else None


def log_scale_weights(matrix: sparse.csr_array, threshold: float | None) -> sparse.csr_array:
    """Map each ratio r = weight / `threshold` to r if r <= 1, and to 1 + log(r) otherwise.

    The weights must be positive. If `threshold` is None, `matrix` itself is returned.
    """
    if threshold is None:
        return matrix
    weights = rescale_weights(np.minimum(matrix.data, threshold, dtype=np.float64), threshold)
    weights += np.maximum(np.log(matrix.data, dtype=np.float64) - np.log(threshold), 0)
    return sparse.csr_array((weights, matrix.indices, matrix.indptr), matrix.shape)
