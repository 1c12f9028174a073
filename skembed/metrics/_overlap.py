"""Comparison of two covers: sets of communities that may overlap."""

import numpy as np
from scipy import sparse
from scipy.special import entr
from sklearn.utils import gen_batches

from skembed._graph.frames import Frame, collect_frame, get_frame_ids, is_frame, unpack_frame
from skembed._graph.ids import IdIndex, Ids, check_ids
from skembed._graph.validation import Matrix, check_matrix

_PAIRS_PER_BATCH = 2**20


def overlapping_nmi(memberships_true: Matrix | Frame, memberships_pred: Matrix | Frame) -> float:
    """Compute the normalized mutual information (NMI) of two sets of overlapping communities.

    This is the max-normalized NMI of McDaid, Greene and Hurley, "Normalized Mutual Information to
    evaluate overlapping community finding algorithms" (2011). It is symmetric, and independent of
    the order of the communities. On partitions, it differs from scikit-learn's NMI. The time is
    O(n_communities_true × n_communities_pred), in addition to one sparse product.

    Parameters
    ----------
    memberships_true, memberships_pred : array, sparse matrix or DataFrame
        Boolean or 0/1 indicator matrices of shape (n_nodes, n_communities), such as the result of
        `ComE.predict_overlapping`. Their numbers of communities may differ, and a node may be in
        none. If both are DataFrames indexed by id, their rows are matched by id.

    Returns
    -------
    float
        In [0, 1]. It is 1 for equal sets of communities, and 0 for independent ones.

    Examples
    --------
    >>> from skembed.metrics import overlapping_nmi
    >>> memberships = [[1, 0], [1, 1], [0, 1], [0, 0]]
    >>> overlapping_nmi(memberships, memberships)
    1.0
    >>> overlapping_nmi(memberships, [[1], [1], [0], [0]])
    0.5
    """
    true, true_ids = _check_memberships(memberships_true, "memberships_true")
    predicted, predicted_ids = _check_memberships(memberships_pred, "memberships_pred")
    n_nodes = true.shape[0]
    if predicted.shape[0] != n_nodes or n_nodes == 0:
        raise ValueError(
            "memberships_true and memberships_pred must have the same positive number of rows, got "
            f"{n_nodes} and {predicted.shape[0]}."
        )
    if true_ids is not None and predicted_ids is not None:
        remedy = "memberships_pred must have the ids of memberships_true."
        predicted = predicted[IdIndex(predicted_ids).require_indices(true_ids, remedy)]

    true_sizes, predicted_sizes = true.sum(axis=0), predicted.sum(axis=0)
    true_entropies = entr(true_sizes / n_nodes) + entr(1 - true_sizes / n_nodes)
    predicted_entropies = entr(predicted_sizes / n_nodes) + entr(1 - predicted_sizes / n_nodes)
    max_entropy = max(true_entropies.sum(), predicted_entropies.sum())
    if max_entropy == 0:  # Neither argument distinguishes any nodes.
        return 1.0

    # H(X_i) - H(X_i | Y) is the mutual information of community X_i and its best match in Y.
    true_information = np.zeros(len(true_sizes))
    predicted_information = np.zeros(len(predicted_sizes))
    intersections = (true.T @ predicted).tocsr()
    batch_size = 1 + _PAIRS_PER_BATCH // len(predicted_sizes)
    for batch in gen_batches(len(true_sizes), batch_size):
        joint_entropies, is_match = _compute_joint_entropies(
            intersections[batch].toarray(), true_sizes[batch, None], predicted_sizes, n_nodes
        )
        information = true_entropies[batch, None] + predicted_entropies - joint_entropies
        information[~is_match] = 0
        true_information[batch] = information.max(axis=1)
        predicted_information = np.maximum(predicted_information, information.max(axis=0))
    mutual_information = (true_information.sum() + predicted_information.sum()) / 2
    return float(np.clip(mutual_information / max_entropy, 0, 1))


def _compute_joint_entropies(
    intersections: np.ndarray, row_sizes: np.ndarray, column_sizes: np.ndarray, n_nodes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the joint entropy of each pair of communities, and whether the pair may be matched.

    The sizes broadcast to the shape of `intersections`, which both results have. The condition for
    a match prevents a community from being explained by its complement.
    """
    n_in_neither = n_nodes - row_sizes - column_sizes + intersections
    agreement = entr(intersections / n_nodes) + entr(n_in_neither / n_nodes)
    disagreement = entr((row_sizes - intersections) / n_nodes)
    disagreement += entr((column_sizes - intersections) / n_nodes)
    return agreement + disagreement, agreement >= disagreement


def _check_memberships(memberships: Matrix | Frame, parameter: str) -> tuple[sparse.csr_array, Ids]:
    """Return a float64 indicator matrix with at least one column, and its row ids or None."""
    memberships = collect_frame(memberships)
    ids = get_frame_ids(memberships)
    if is_frame(memberships):
        memberships, _, _ = unpack_frame(memberships, bipartite=True)
    if np.ndim(memberships) != 2:
        raise ValueError(
            f"{parameter} must have shape (n_nodes, n_communities), got {np.shape(memberships)}. "
            "To convert labels, pass labels[:, None] == np.arange(labels.max() + 1)."
        )
    matrix = check_matrix(memberships).astype(np.float64)
    if (matrix.data != 1).any():
        raise ValueError(
            f"{parameter} must contain only 0 and 1, got {matrix.data[matrix.data != 1][0]:g}. "
            "Apply a threshold to fractional memberships."
        )
    if matrix.shape[1] == 0:  # An empty community does not affect the result.
        matrix = sparse.csr_array((matrix.shape[0], 1))
    return matrix, None if ids is None else check_ids(ids, len(ids), "row")
