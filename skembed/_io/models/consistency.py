"""Validation of a fitted estimator's arrays, which the kernels index without bounds checks."""

import math

import numpy as np
from scipy import sparse

from skembed._base import get_edge_sample_indices
from skembed._bine import BiNE
from skembed._come import ComE
from skembed._graph.ids import check_ids
from skembed._utils.records import check_array, check_field


def check_consistency(estimator: ComE | BiNE) -> None:
    """Raise a ValueError that names the first invalid parameter, attribute or model field."""
    estimator._validate_params()
    _check_shared_attributes(estimator)
    for name, value in (vars(estimator) | estimator._model._asdict()).items():
        check_field(name, _is_finite(value), "expected finite values, got NaN or infinity")
    if isinstance(estimator, ComE):
        _check_come_attributes(estimator)
        n_nodes, n_components = estimator.embedding_.shape
        estimator._model.check_fields(n_nodes, n_components, estimator.n_communities_)
    else:
        estimator._model.check_consistency(estimator)


def _check_shared_attributes(estimator: ComE | BiNE) -> None:
    """Check the embedding, the ids and the edge sample."""
    n_rows, n_components = estimator.embedding_.shape
    n_columns = estimator.n_features_in_
    check_field(
        "embedding_",
        min(n_rows, n_columns, n_components) > 0,
        f"expected a non-empty model, got shape {(n_rows, n_components)} and {n_columns} columns",
    )
    expected_rows = n_rows if estimator._bipartite else n_columns
    check_array("embedding_", estimator.embedding_, np.float32, expected_rows, n_components)
    if estimator.row_ids_ is not None:
        check_ids(estimator.row_ids_, n_rows, "row")
    if estimator.column_ids_ is not None:
        check_ids(estimator.column_ids_, n_columns, "column")
    if hasattr(estimator, "edge_sample_"):  # Format 1 has no edge sample.
        n_samples = len(get_edge_sample_indices(estimator.n_entries_))
        rows, columns = estimator.edge_sample_
        check_array("edge_sample_", rows, np.int64, n_samples, value_range=(0, n_rows))
        check_array("edge_sample_", columns, np.int64, n_samples, value_range=(0, n_columns))


def _check_come_attributes(estimator: ComE) -> None:
    """Check the public fitted attributes that describe ComE's nodes and communities."""
    n_nodes, n_components = estimator.embedding_.shape
    n_communities = estimator.n_communities_
    check_array("labels_", estimator.labels_, np.int64, n_nodes, value_range=(-1, n_communities))
    model = estimator._model
    check_array("hierarchy_", estimator.hierarchy_, np.int64, len(model.levels), n_nodes)
    for level, labels in zip(model.levels, estimator.hierarchy_, strict=True):
        check_array("hierarchy_", labels, np.int64, n_nodes, value_range=(-1, level.n_communities))
    check_field(
        "default_level_",
        estimator.default_level_ == model.default_index,
        f"expected {model.default_index}, got {estimator.default_level_}",
    )
    check_array("degrees_", estimator.degrees_, np.float64, n_nodes)
    check_array("weights_", estimator.weights_, np.float64, n_communities)
    check_array("means_", estimator.means_, np.float64, n_communities, n_components)
    covariance_shapes = {
        "spherical": (n_communities,),
        "diag": (n_communities, n_components),
        "tied": (n_components, n_components),
        "full": (n_communities, n_components, n_components),
    }
    covariance_type = estimator._model.covariance_type
    check_field(
        "covariance_type",
        covariance_type in covariance_shapes,
        f"expected one of {list(covariance_shapes)}, got {covariance_type!r}",
    )
    check_array(
        "covariances_", estimator.covariances_, np.floating, *covariance_shapes[covariance_type]
    )
    shape, expected_shape = estimator.community_links_.shape, (n_communities, n_communities)
    check_field(
        "community_links_", shape == expected_shape, f"expected shape {expected_shape}, got {shape}"
    )


def _is_finite(value: object) -> bool:
    """Return False if a scalar, an array or a nested tuple contains NaN or infinity."""
    if isinstance(value, tuple):
        return all(map(_is_finite, value))
    if isinstance(value, sparse.csr_array):
        value = value.data
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size:
        # min and max propagate NaN, and need no temporary array.
        return math.isfinite(value.min()) and math.isfinite(value.max())
    if isinstance(value, float | np.floating):
        return math.isfinite(value)
    return True
