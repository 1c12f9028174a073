"""Quality metrics for a partition of a graph."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skembed._graph.frames import get_frame_columns, get_frame_ids, is_frame
from skembed._graph.graph import Graph, GraphLike, as_edges
from skembed._graph.ids import IdIndex, Ids, are_ids_equal, check_ids, reindex_columns
from skembed._graph.networks import is_network


def modularity(
    adjacency: GraphLike, labels: ArrayLike, resolution: float = 1, *, directed: bool | str = "auto"
) -> float:
    """Compute the modularity of a partition.

    Modularity is the fraction of the edge weight that lies within communities, minus its
    expectation under the configuration model.

    Parameters
    ----------
    adjacency : matrix, Graph or networkx graph of shape (n_nodes, n_nodes)
        The weighted graph. Unless it is `directed`, it is symmetrized by adding its transpose. As
        in networkx, a self-loop adds twice its weight to the total degree of its node.
    labels : array-like of shape (n_nodes,), Series or DataFrame
        The community of each node. A Series, or the DataFrame from `ComE.communities`, is matched
        by id. Nodes with label -1 are unassigned, but their edges still count toward degrees and
        the total weight.
    resolution : float, default=1
        The weight of the null-model term. Values above 1 favor smaller communities.
    directed : bool or "auto", default="auto"
        Whether to compute the directed modularity of Leicht and Newman (2008), whose null model
        preserves out-degrees and in-degrees. "auto" is True for a directed Graph or network.

    Returns
    -------
    float
        At most 1. Higher is better.

    Examples
    --------
    >>> from skembed.metrics import modularity
    >>> path = [[0, 2, 0, 0], [2, 0, 1, 0], [0, 1, 0, 2], [0, 0, 2, 0]]
    >>> round(modularity(path, [0, 0, 1, 1]), 3)
    0.3
    """
    if not isinstance(resolution, Real) or not 0 <= float(resolution) < np.inf:
        raise ValueError(f"resolution must be a finite, non-negative number, got {resolution!r}.")
    if not (isinstance(directed, bool | np.bool_) or directed == "auto"):
        raise ValueError(f'directed must be True, False or "auto", got {directed!r}.')
    if is_network(adjacency):
        adjacency = Graph(adjacency)
    if directed == "auto":
        directed = isinstance(adjacency, Graph) and adjacency.directed
    if directed:
        return _compute_directed_modularity(adjacency, labels, resolution)
    cuts, volumes, total_volume = _compute_cuts_and_volumes(adjacency, labels)
    observed_fractions = (volumes - cuts) / total_volume
    expected_fractions = (volumes / total_volume) ** 2
    return float(np.sum(observed_fractions - resolution * expected_fractions))


def conductance(adjacency: GraphLike, labels: ArrayLike) -> np.ndarray:
    """Compute the conductance of each community.

    Conductance is the weight of the cut between a community and its complement, divided by the
    smaller of their volumes. The volume of a set is the sum of its nodes' weighted degrees. As in
    networkx, a self-loop adds twice its weight to a volume.

    Parameters
    ----------
    adjacency, labels
        As in `modularity`. The direction of the edges is ignored.

    Returns
    -------
    ndarray of shape (n_communities,)
        A value in [0, 1] for each distinct label other than -1, in sorted order. Lower is better.
        It is NaN if the community or its complement has zero volume.

    Examples
    --------
    >>> from skembed.metrics import conductance
    >>> path = [[0, 2, 0, 0], [2, 0, 1, 0], [0, 1, 0, 2], [0, 0, 2, 0]]
    >>> conductance(path, [0, 0, 1, 1])
    array([0.2, 0.2])
    """
    cuts, volumes, total_volume = _compute_cuts_and_volumes(adjacency, labels)
    # A volume is at least its cut, but the subtraction can round to less.
    complement_volumes = np.maximum(total_volume - volumes, cuts)
    min_volumes = np.minimum(volumes, complement_volumes)
    return np.divide(cuts, min_volumes, out=np.full(len(cuts), np.nan), where=min_volumes > 0)


def _check_adjacency(adjacency: GraphLike) -> tuple[sparse.csr_array, Ids]:
    """Return a non-empty square matrix whose columns are in row order, and its node ids."""
    matrix, row_ids, column_ids = as_edges(adjacency)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"adjacency must be square, got shape {matrix.shape}.")
    if matrix.nnz == 0:
        raise ValueError("adjacency must have at least one edge, got a graph with no edges.")
    if row_ids is not None and column_ids is not None and not are_ids_equal(row_ids, column_ids):
        IdIndex(row_ids).require_indices(
            column_ids, "adjacency must have the same row and column ids."
        )
        matrix = reindex_columns(matrix, column_ids, row_ids)
    return matrix, row_ids


def _align_labels(labels: ArrayLike, node_ids: Ids) -> np.ndarray:
    """Return `labels` as an array, in the order of `node_ids` if both have ids."""
    if is_frame(labels):  # The output of `ComE.communities`.
        labels = get_frame_columns(labels).get("community", labels)
    label_ids = None if node_ids is None else get_frame_ids(labels)
    if node_ids is None or label_ids is None:
        return np.asarray(labels)
    label_index = IdIndex(check_ids(label_ids, len(label_ids), "label"))
    indices = label_index.require_indices(node_ids, "labels must contain every node of adjacency.")
    return np.asarray(labels)[indices]


def _encode_labels(labels: np.ndarray, n_nodes: int) -> np.ndarray:
    """Return an integer code in [0, n_nodes] for each label, of shape (n_nodes,).

    The label -1 has code 0. The other codes preserve the labels' order, and may have gaps.
    """
    if labels.shape != (n_nodes,):
        raise ValueError(f"labels must have shape ({n_nodes},), got {labels.shape}.")
    if labels.dtype.kind in "iu" and labels.min() >= -1 and labels.max() < n_nodes:
        return labels.astype(np.intp) + 1
    if (labels != labels).any():  # Unlike np.isnan, this supports every dtype.
        raise ValueError("labels must not contain NaN. Use -1 for an unassigned node.")
    codes = np.zeros(n_nodes, dtype=np.intp)
    is_assigned = labels != -1
    _, inverse = np.unique(labels[is_assigned], return_inverse=True)
    codes[is_assigned] = inverse + 1
    return codes


def _compute_directed_modularity(
    adjacency: GraphLike, labels: ArrayLike, resolution: float
) -> float:
    """Implement `modularity` for ``directed=True``."""
    matrix, node_ids = _check_adjacency(adjacency)
    codes = _encode_labels(_align_labels(labels, node_ids), matrix.shape[0])
    entries = matrix.tocoo(copy=False)
    source_codes, target_codes = codes[entries.row], codes[entries.col]
    fractions = np.divide(matrix.data, matrix.data.max(), dtype=np.float64)
    fractions /= fractions.sum()
    out_volumes, in_volumes = (
        np.bincount(each, fractions, codes.max() + 1)[1:] for each in (source_codes, target_codes)
    )
    observed = fractions @ ((source_codes == target_codes) & (source_codes > 0))
    return float(observed - resolution * (out_volumes @ in_volumes))


def _compute_cuts_and_volumes(
    adjacency: GraphLike, labels: ArrayLike
) -> tuple[np.ndarray, np.ndarray, float]:
    """Validate the arguments of `modularity`, and sum the edge weights by community.

    The weights are divided by their maximum, so that the sums cannot overflow.

    Returns
    -------
    cuts, volumes : ndarray of shape (n_communities,)
        For the distinct labels other than -1, in sorted order.
    total_volume : float
        The volume of the graph, including unassigned nodes.
    """
    matrix, node_ids = _check_adjacency(adjacency)
    codes = _encode_labels(_align_labels(labels, node_ids), matrix.shape[0])
    n_codes = codes.max() + 1
    entries = matrix.tocoo(copy=False)
    source_codes, target_codes = codes[entries.row], codes[entries.col]

    def sum_by_community(entry_weights: np.ndarray) -> np.ndarray:
        out_weights = np.bincount(source_codes, entry_weights, minlength=n_codes)
        in_weights = np.bincount(target_codes, entry_weights, minlength=n_codes)
        return (out_weights + in_weights) / 2

    weights = np.divide(matrix.data, matrix.data.max(), dtype=np.float64)
    # A symmetric matrix stores a self-loop once, and every other edge twice.
    weights[entries.row == entries.col] *= 2
    volumes = sum_by_community(weights)
    weights[source_codes == target_codes] = 0
    cuts = sum_by_community(weights)

    community_codes = np.flatnonzero(np.bincount(codes)[1:]) + 1
    return cuts[community_codes], volumes[community_codes], float(volumes.sum())
