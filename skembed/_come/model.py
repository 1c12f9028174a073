"""The immutable record of a fitted ComE, and the assignment of rows to its communities."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skembed._attributes.encoding import AttributeEncoder
from skembed._backend import Backend
from skembed._come.direction import DirectionModel, split_columns
from skembed._community.assignment import Communities, RowFeatures
from skembed._community.flow_blocks import FlowBlocks
from skembed._community.hierarchy import (
    Level,
    Posterior,
    compute_posterior,
    get_default_index,
    predict_level,
)
from skembed._community.tracking import CHANGE_NAMES, CommunityChanges
from skembed._embedding.directed_rows import DirectedEdges, DirectedRows
from skembed._embedding.readout import Batch, Readout
from skembed._utils.records import check_array, check_field

N_TOP_FEATURES = 3


class LevelSummary(NamedTuple):
    """The statistics of one level that require the fitted edges or attributes.

    Attributes
    ----------
    cut_weights : ndarray of shape (n_communities,)
        The weight of the edges that leave each community.
    min_volumes : ndarray of shape (n_communities,)
        The smaller of the volumes of each community and of its complement. 0 if it is unknown.
    top_feature_indices : ndarray of shape (n_communities, N_TOP_FEATURES) or None
        The most distinctive attribute features of each community, padded with -1.
    """

    cut_weights: np.ndarray
    min_volumes: np.ndarray
    top_feature_indices: np.ndarray | None

    @classmethod
    def from_volumes(
        cls,
        cut_weights: np.ndarray,
        volumes: np.ndarray,
        total_volume: float,
        top_feature_indices: np.ndarray | None,
    ) -> Self:
        """Build the summary from the communities' `volumes`, ignoring their rounding errors."""
        complement_volumes = np.where(volumes < 0.999999 * total_volume, total_volume - volumes, 0)
        min_volumes = np.minimum(volumes, complement_volumes)
        return cls(np.clip(cut_weights, 0, min_volumes), min_volumes, top_feature_indices)


class ComEModel(NamedTuple):
    """The state that queries and warm starts require, apart from the public fitted attributes.

    Attributes
    ----------
    readout : Readout
        Maps rows to embedding vectors and to mixture inputs.
    levels : tuple of Level
        The hierarchy, from coarse to fine.
    level_summaries : tuple of LevelSummary
    node_table, context_table : ndarray of shape (n_nodes + 1, n_dimensions // 2)
        Embedding tables of the node vectors φ and the context vectors φ'.
    eigenvalues : ndarray of shape (n_dimensions,)
        The positive eigenvalue magnitudes of the spectral initialization, in descending order.
    covariance_type : {"spherical", "diag", "tied", "full"}
        The value of the parameter during the fit.
    volumes : ndarray of shape (n_communities,)
        Each community's fraction of the total edge weight, at the default level.
    nodes_per_edge : float
        The number of nodes divided by the effective number of edges.
    typical_degree : float
        ``expm1(mean(log1p(degree)))`` in the fitted graph.
    neighbor_indptr, neighbor_indices : ndarray or None
        The CSR structure of the fitted graph. None if it is unknown.
    attribute_encoder : AttributeEncoder or None
        None if the model does not use node attributes.
    changes : CommunityChanges or None
        None unless the fit was a warm start.
    direction : DirectionModel or None
        None unless the graph is directed. The other fields then describe the symmetrized graph.
    """

    readout: Readout
    levels: tuple[Level, ...]
    level_summaries: tuple[LevelSummary, ...]
    node_table: np.ndarray
    context_table: np.ndarray
    eigenvalues: np.ndarray
    covariance_type: str
    volumes: np.ndarray
    nodes_per_edge: float
    typical_degree: float
    neighbor_indptr: np.ndarray | None = None
    neighbor_indices: np.ndarray | None = None
    attribute_encoder: AttributeEncoder | None = None
    changes: CommunityChanges | None = None
    direction: DirectionModel | None = None

    @property
    def n_communities(self) -> int:
        """The number of communities at the default level."""
        return len(self.volumes)

    @property
    def default_index(self) -> int:
        """The index of the default level in `levels`."""
        return get_default_index(self.levels)

    @property
    def communities(self) -> Communities:
        """The parameters of the E-step at the default level."""
        communities = self.levels[self.default_index].communities
        assert communities is not None
        return communities

    @property
    def flow_blocks(self) -> FlowBlocks | None:
        """The E-step that replaces that of `communities` if the labels are flow groups."""
        return None if self.direction is None else self.direction.flow_blocks

    def count_proximity_columns(self, n_components: int) -> int:
        """Return the number of leading columns of the embedding that `readout` computes."""
        return (
            n_components if self.direction is None else split_columns(n_components).proximity.stop
        )

    def make_directed_rows(self, backend: Backend, edges: DirectedEdges | None) -> DirectedRows:
        """Return the `edges` of a query on the device. The model must be directed."""
        assert self.direction is not None
        assert edges is not None
        return self.direction.make_rows(backend, edges)

    def predict_labels(self, backend: Backend, batch: Batch) -> np.ndarray:
        """Return the community of each row of `batch` at the default level, or -1."""
        chunks = self._map_chunks(backend, batch, self.default_index, predict_level)
        return np.concatenate([np.empty(0, np.int64), *chunks])

    def compute_posterior(self, backend: Backend, batch: Batch, level_index: int) -> Posterior:
        """Return the posterior distribution of the community of each row of `batch`."""
        if batch.n_rows == 0:
            probabilities = sparse.csr_array((0, self.levels[level_index].n_communities))
            return Posterior(np.empty(0, np.int64), probabilities, np.empty(0), np.empty(0))
        chunks = self._map_chunks(backend, batch, level_index, compute_posterior)
        labels, probabilities, scales, offsets = zip(*chunks, strict=True)
        return Posterior(
            np.concatenate(labels),
            sparse.vstack(probabilities, "csr"),
            np.concatenate(scales),
            np.concatenate(offsets),
        )

    def _map_chunks[Result](
        self, backend: Backend, batch: Batch, level_index: int, function: Callable[..., Result]
    ) -> list[Result]:
        """Call `predict_level` or `compute_posterior` on each chunk of the rows of `batch`."""
        batch = backend.to_device(batch)
        compute_vectors = self.readout.prepare_mixture_inputs(backend, batch)

        def process_chunk(chunk: slice) -> Result:
            rows = batch.rows._replace(indptr=batch.rows.indptr[chunk.start : chunk.stop + 1])
            features = RowFeatures(compute_vectors(chunk))
            if batch.attributes is not None:
                features = features._replace(attributes=batch.attributes[chunk])
            return function(backend, self.levels, level_index, rows, features)

        return list(backend.map_row_chunks(process_chunk, batch.n_rows, self.readout.n_dimensions))

    def check_fields(self, n_nodes: int, n_components: int, n_communities: int) -> None:
        """Raise ValueError if a field's dtype, shape or range is inconsistent with these sizes.

        The kernels do not check bounds, so a loaded record must pass this check before any query.
        """
        if self.direction is not None:
            self.direction.check_fields(n_nodes, n_components, n_communities)
            has_valid_levels = self.flow_blocks is None or len(self.levels) == 1
            check_field("levels", has_valid_levels, "expected one level of flow groups")
        n_components = self.count_proximity_columns(n_components)
        n_dimensions = 2 * self.node_table.shape[-1]
        check_field(
            "node_table",
            n_dimensions % 32 == 0 and n_dimensions >= n_components,
            f"expected a multiple of 32 dimensions, at least {n_components}, got {n_dimensions}",
        )
        check_array("node_table", self.node_table, np.uint32, n_nodes + 1, n_dimensions // 2)
        check_array("context_table", self.context_table, np.uint32, *self.node_table.shape)
        check_array("eigenvalues", self.eigenvalues, np.float64, n_dimensions)
        check_field("eigenvalues", self.eigenvalues.min() > 0, "expected positive values")
        check_array("volumes", self.volumes, np.float64, n_communities)
        self._check_readout(n_components, n_dimensions)
        if self.attribute_encoder is not None:
            self.attribute_encoder.check_fields(n_dimensions)
        self._check_levels(n_nodes, n_dimensions)
        if self.neighbor_indptr is not None or self.neighbor_indices is not None:
            self._check_neighbors(n_nodes)
        if self.changes is not None:
            for name, column in self.changes._asdict().items():
                check_array(name, column, np.int64, len(self.changes.labels))
            changes = self.changes.changes
            check_array(
                "changes", changes, np.int64, len(changes), value_range=(0, len(CHANGE_NAMES))
            )

    def _check_readout(self, n_components: int, n_dimensions: int) -> None:
        readout = self.readout
        has_attributes = self.attribute_encoder is not None
        table_shape = self.node_table.shape
        check_array("table", readout.table, np.uint32, *table_shape)
        if has_attributes:
            check_array("attribute_table", readout.attribute_table, np.uint32, *table_shape)

        n_features = 3 * n_dimensions if has_attributes else n_dimensions
        if has_attributes or readout.embedding_projection is not None:
            projection = readout.embedding_projection
            check_array("embedding_projection", projection, np.float32, n_features, n_components)
        if readout.mixture_projection is not None:
            projection = readout.mixture_projection
            check_array("mixture_projection", projection, np.float32, n_features, n_dimensions)

    def _check_neighbors(self, n_nodes: int) -> None:
        indptr, indices = self.neighbor_indptr, self.neighbor_indices
        check_array("neighbor_indptr", indptr, np.int64, n_nodes + 1)
        assert indptr is not None
        is_sorted = indptr[0] == 0 and np.diff(indptr).min() >= 0
        check_field("neighbor_indptr", is_sorted, "expected non-decreasing values from 0")
        check_array("neighbor_indices", indices, np.int32, indptr[-1], value_range=(0, n_nodes))

    def _check_levels(self, n_nodes: int, n_dimensions: int) -> None:
        levels, default_index = self.levels, self.default_index
        check_field(
            "levels",
            default_index < len(levels) == len(self.level_summaries)
            and all(level.communities is None for level in levels[:default_index])
            and levels[default_index].n_communities == self.n_communities,
            f"expected coarser levels, a default level of {self.n_communities} communities, and "
            "finer levels, each with a summary",
        )
        n_parents = 1
        for index, (level, summary) in enumerate(zip(levels, self.level_summaries, strict=True)):
            count = level.n_communities
            check_array("parents", level.parents, np.int32, count, value_range=(0, n_parents))
            n_parents = count
            check_array("cut_weights", summary.cut_weights, np.float64, count)
            check_array("min_volumes", summary.min_volumes, np.float64, count)
            if level.stabilities is not None:
                check_array("stabilities", level.stabilities, np.float64, count)
            if self.attribute_encoder is not None:
                feature_range = -1, len(self.attribute_encoder.feature_names)
                indices, shape = summary.top_feature_indices, (count, N_TOP_FEATURES)
                check_array(
                    "top_feature_indices", indices, np.int64, *shape, value_range=feature_range
                )
            if level.communities is not None:
                # Only the default level reads the vectors and the attributes of a row.
                n_vector_dimensions = n_dimensions if index == default_index else 0
                has_attributes = self.attribute_encoder is not None
                _check_communities(
                    level.communities, n_nodes, count, n_vector_dimensions, has_attributes
                )


def _check_communities(
    communities: Communities,
    n_nodes: int,
    n_communities: int,
    n_dimensions: int,
    has_attributes: bool,
) -> None:
    """Check the E-step's parameters. `n_dimensions` is 0 if it gets no vectors."""
    references, label_range = communities.reference_labels, (-1, n_communities)
    check_array("reference_labels", references, np.int32, n_nodes, value_range=label_range)
    for name in ("weights", "log_priors", "edge_log_odds"):
        check_array(name, getattr(communities, name), np.float64, n_communities)
    n_gaussians = n_communities if n_dimensions else 0
    check_field(
        "gaussian_weight",
        n_gaussians > 0
        or (communities.gaussian_weight == 0 and communities.candidate_threshold > 0),
        "expected a level without Gaussians to use only the votes of the edges",
    )
    check_array("means", communities.means, np.float32, n_gaussians, n_dimensions)
    check_array("log_normalizers", communities.log_normalizers, np.float64, n_gaussians)
    whiteners = communities.whiteners
    whitener_shapes = [
        (n_gaussians, 1, n_dimensions),  # "spherical" and "diag"
        (1, n_dimensions, n_dimensions),  # "tied"
        (n_gaussians, n_dimensions, n_dimensions),  # "full"
    ]
    check_field(
        "whiteners",
        whiteners.shape in whitener_shapes,
        f"expected a shape in {whitener_shapes}, got {whiteners.shape}",
    )
    check_array("whiteners", whiteners, np.float32, *whiteners.shape)

    # The linear discriminant of the attributes is optional even if there is an encoder.
    has_discriminant = has_attributes and len(communities.slopes) > 0
    slopes_shape = (n_gaussians, n_dimensions) if has_discriminant else (0, 0)
    check_array("slopes", communities.slopes, np.float32, *slopes_shape)
    check_array("intercepts", communities.intercepts, np.float32, slopes_shape[0])
