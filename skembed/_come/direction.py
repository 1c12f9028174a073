"""The part of a fitted ComE that describes the direction of the edges.

The embedding of a directed graph has three blocks of columns: the *proximity* features, which embed
the symmetrized graph, the *flow* features, and the *role* features.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from skembed._backend import Backend
from skembed._community.flow_blocks import FlowBlocks
from skembed._embedding.directed_rows import DirectedEdges, DirectedRows, make_directed_rows
from skembed._embedding.flow import FlowModel
from skembed._embedding.roles import N_ROLE_FEATURES, RoleModel
from skembed._utils.records import check_array, check_field

MAX_FLOW_COLUMNS, MAX_ROLE_COLUMNS = 4, 10
ROLE_SCALE, MIN_ROLE_WEIGHT = 2.5, 0.1
MIN_ROLE_VARIANCE = 1e-3  # Keeps a constant feature from being amplified in a query.
# The inputs of the projections: the flow features, the role features, and an intercept.
N_FEATURES = MAX_FLOW_COLUMNS + N_ROLE_FEATURES + 1


class ColumnBlocks(NamedTuple):
    """The columns of each kind of feature in the embedding."""

    proximity: slice
    flow: slice
    role: slice


def split_columns(n_components: int) -> ColumnBlocks:
    """Return the blocks of a directed embedding with `n_components` columns."""
    n_role_columns = min(n_components // 4, MAX_ROLE_COLUMNS)
    # The singular vectors of a skew-symmetric matrix come in pairs.
    n_flow_columns = min(2 * ((n_components + 24) // 32), MAX_FLOW_COLUMNS)
    role_start = n_components - n_role_columns
    flow_start = role_start - n_flow_columns
    return ColumnBlocks(
        slice(0, flow_start), slice(flow_start, role_start), slice(role_start, n_components)
    )


class DirectionModel(NamedTuple):
    """The maps from a row's out-edges and in-edges to its flow and role features.

    Attributes
    ----------
    log_threshold : float or None
        As in `Readout`, for the weights of single edges and not their sum over both directions.
    flow : FlowModel
    roles : RoleModel
    projection : float32 array of shape (N_FEATURES, n_columns)
        Maps `compute_features` to the flow block and the role block. The role block holds the
        principal components of the role features.
    imputation : float32 array of shape (N_FEATURES, n_columns) or None
        Replaces `projection` for a row whose in-edges are unknown: the linear regression of the two
        blocks on the features of the out-edges alone. None if the fitted graph is symmetric, in
        which case a row's in-edges are taken to equal its out-edges.
    flow_blocks : FlowBlocks or None
        The E-step that replaces the communities' if the labels are flow groups.
    """

    log_threshold: float | None
    flow: FlowModel
    roles: RoleModel
    projection: np.ndarray
    imputation: np.ndarray | None = None
    flow_blocks: FlowBlocks | None = None

    def make_rows(self, backend: Backend, edges: DirectedEdges) -> DirectedRows:
        """Return `edges` on the device, with their weights scaled as the fitted ones were."""
        return make_directed_rows(backend, edges, self.log_threshold)

    def compute_columns(self, backend: Backend, rows: DirectedRows) -> np.ndarray:
        """Return the flow block and the role block of `rows`, side by side."""
        features = compute_features(backend, rows, self.flow, self.roles, self.log_threshold)
        projection = self.projection if rows.has_in_edges else self.imputation
        assert projection is not None
        return project_features(backend, features, projection)

    def check_fields(self, n_nodes: int, n_components: int, n_communities: int) -> None:
        """Raise ValueError if a field's dtype, shape or range is inconsistent with these sizes."""
        has_valid_threshold = self.log_threshold is None or self.log_threshold > 0
        check_field("log_threshold", has_valid_threshold, "expected a positive value")
        self.flow.check_fields(n_nodes)
        self.roles.check_fields(n_nodes)
        shape = N_FEATURES, n_components - split_columns(n_components).proximity.stop
        check_array("projection", self.projection, np.float32, *shape)
        if self.imputation is not None:
            check_array("imputation", self.imputation, np.float32, *shape)
        if self.flow_blocks is not None:
            self.flow_blocks.check_fields(n_nodes, n_communities)


def compute_features(
    backend: Backend,
    rows: DirectedRows,
    flow: FlowModel,
    roles: RoleModel,
    log_threshold: float | None,
) -> np.ndarray:
    """Return the (n_rows, N_FEATURES) host features of `rows`, which are 0 for an empty row."""
    features = np.empty((rows.n_rows, N_FEATURES), np.float32)
    flow.compute_features(backend, rows, features[:, :MAX_FLOW_COLUMNS])
    is_weighted = log_threshold is not None
    roles.compute_features(backend, rows, is_weighted, features[:, MAX_FLOW_COLUMNS:-1])
    features[:, -1] = rows.neighbor_counts > 0
    return features


def project_features(backend: Backend, features: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """Return the batch-invariant product of two host arrays. `projection` may have no columns."""
    if projection.shape[1] == 0:
        return features[:, :0]
    return backend.host.prepare_matmul(projection)(features)


def fit_projection(
    sample: np.ndarray, n_components: int, eigenvalue: float, reciprocity: float
) -> np.ndarray:
    """Return `DirectionModel.projection`, for a `sample` of the features of non-empty rows.

    A role column's deviation is the square root of its principal component's, so that the first
    ones do not dominate. The columns shrink where they would mostly add noise to the proximity
    block: as the last `eigenvalue` of the spectral initialization approaches 1, and as the fraction
    of reciprocated edges, `reciprocity`, does.
    """
    _, flow, role = split_columns(n_components)
    role_features = sample[:, MAX_FLOW_COLUMNS:-1].astype(np.float64)
    means = role_features.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(role_features, rowvar=False, bias=True))
    axes *= ROLE_SCALE * max((1 - eigenvalue) * (1 - reciprocity), MIN_ROLE_WEIGHT)
    axes /= np.maximum(variances, MIN_ROLE_VARIANCE) ** 0.25
    axes = axes[:, ::-1][:, : role.stop - role.start]
    flow_block = np.eye(MAX_FLOW_COLUMNS, flow.stop - flow.start)
    return linalg.block_diag(flow_block, np.vstack([axes, -means @ axes])).astype(np.float32)
