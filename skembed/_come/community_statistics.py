"""Descriptive statistics of communities: Gaussians, block sums, top members and top features.

In every function, `labels` has shape (n_nodes,) and values in [-1, n_communities). Nodes labeled -1
belong to no community.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from skembed._backend.graph_primitives import aggregate_graph, quantize, sum_internal_weights
from skembed._backend.primitives import Array, Backend, map_arrays
from skembed._come.model import N_TOP_FEATURES, LevelSummary
from skembed._community.graph import CommunityGraph
from skembed._community.hierarchy import Level, get_default_index
from skembed._graph.csr import CsrArrays, is_weighted, rescale_weights

COVARIANCE_REGULARIZATION = 1e-6  # Added to every variance, like GaussianMixture's `reg_covar`.


def make_indicator_matrix(labels: np.ndarray, n_communities: int) -> sparse.csr_array:
    """Return the (n_communities, n_nodes) matrix with a 1 for each member of each community."""
    members = np.flatnonzero(labels >= 0)
    entries = np.ones(len(members), dtype=np.float32), (labels[members], members)
    return sparse.csr_array(entries, shape=(n_communities, len(labels)))


def estimate_gaussian_parameters(
    host: Backend,
    embedding: np.ndarray,
    labels: np.ndarray,
    n_communities: int,
    covariance_type: str,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the communities' weights, means and covariances, shaped as in GaussianMixture.

    `embedding` has shape (n_nodes, n_components). An empty community has weight 0 and mean 0.
    """
    indptr, members = host.group_by_label(labels, n_communities)
    sizes = np.diff(indptr)
    weights, divisors = sizes / sizes.sum(), np.maximum(sizes, 1)[:, None]
    sums, square_sums = host.reduce_moments(embedding, labels, n_communities)
    means = sums / divisors
    if covariance_type in ("spherical", "diag"):
        variances = np.maximum(square_sums / divisors - means**2, 0) + COVARIANCE_REGULARIZATION
        return weights, means, variances if covariance_type == "diag" else variances.mean(axis=1)

    is_tied, identity = covariance_type == "tied", np.eye(embedding.shape[1])
    covariances = np.zeros((1 if is_tied else n_communities, *identity.shape))
    for label in np.flatnonzero(sizes):
        # In float32, an eigenvalue can round below 0.
        residuals = embedding[members[indptr[label] : indptr[label + 1]]] - means[label]
        divisor = sizes.sum() if is_tied else sizes[label]
        covariances[0 if is_tied else label] += residuals.T @ residuals / divisor
    covariances += COVARIANCE_REGULARIZATION * identity
    return weights, means, covariances[0] if is_tied else covariances


def summarize_levels(
    graph: CommunityGraph,
    matrix: sparse.csr_array,
    features: np.ndarray | sparse.csr_array | None,
    levels: Sequence[Level],
    hierarchy: np.ndarray,
) -> tuple[tuple[LevelSummary, ...], sparse.csr_array]:
    """Return the summary of each level, and the block sums of `matrix` at the default level.

    `matrix` is the input from which `graph` was derived. `features` has a row for each node.
    """
    backend, edges = graph.backend, graph.edges
    weights, unit = _scale_to_unit_maximum(matrix)
    loop_weights = np.zeros(matrix.shape[0])
    if len(edges.indices) != matrix.nnz:
        loop_weights = matrix.diagonal().astype(np.float64)
        edges = CsrArrays(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), weights)
    edges = backend.to_device(edges._replace(data=weights))

    degrees = unit * backend.to_host(
        sum_internal_weights(backend, edges, backend.xp.zeros(len(loop_weights), np.int32))
    )
    summaries = []
    for index, (level, labels) in enumerate(zip(levels, hierarchy, strict=True)):
        n_communities, device_labels = (
            level.n_communities,
            backend.to_device(labels.astype(np.int32)),
        )
        internal_weights = sum_internal_weights(backend, edges, device_labels)
        internal_weights = quantize(internal_weights, float(internal_weights.sum()))
        internal_weights = unit * graph.sum_by_label(device_labels, n_communities, internal_weights)
        top_features = None
        if features is not None:
            top_features = find_top_features(features, labels, n_communities, N_TOP_FEATURES)
        row_sums = np.bincount(labels + 1, degrees, n_communities + 1)[1:]
        # A self-loop has two endpoints in its community, but only one matrix entry.
        volumes = row_sums + np.bincount(labels + 1, loop_weights, n_communities + 1)[1:]
        cut_weights, total_volume = row_sums - internal_weights, degrees.sum() + loop_weights.sum()
        summaries.append(
            LevelSummary.from_volumes(cut_weights, volumes, total_volume, top_features)
        )
        if index == get_default_index(levels):
            links = _sum_device_blocks(backend, edges, unit, device_labels, n_communities)
    return tuple(summaries), links


def sum_blocks(
    backend: Backend, matrix: sparse.csr_array, labels: np.ndarray, n_communities: int
) -> sparse.csr_array:
    """Return the (n_communities, n_communities) block sums of a canonical square `matrix`."""
    weights, unit = _scale_to_unit_maximum(matrix)
    edges = CsrArrays(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), weights)
    edges, labels = backend.to_device((edges, labels.astype(np.int32)))
    return _sum_device_blocks(backend, edges, unit, labels, n_communities)


def _scale_to_unit_maximum(matrix: sparse.csr_array) -> tuple[np.ndarray, float]:
    """Return the weights over their maximum, or no weights if all are equal, and that maximum."""
    unit = float(matrix.data.max())
    if not is_weighted(matrix):
        return np.empty(0, np.float32), unit
    return rescale_weights(matrix.data, unit), unit


def _sum_device_blocks(
    backend: Backend, edges: CsrArrays, unit: float, labels: Array, n_communities: int
) -> sparse.csr_array:
    """Implement `sum_blocks` on the device, for `edges` whose weights were divided by `unit`."""
    # The first row and column hold the unassigned nodes.
    blocks = aggregate_graph(backend, edges, labels + 1, n_communities + 1)
    indptr, indices, sums = map_arrays(backend.to_host, blocks)
    entries = unit * sums.astype(np.float64), indices.copy(), indptr.copy()
    return sparse.csr_array(entries, (n_communities + 1,) * 2)[1:, 1:].sorted_indices()


def distribute_residual_probability(
    candidates: sparse.csr_array, row_labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the dense (n_rows, n_communities) `candidates`, with rows that sum to 1.

    A row's remaining probability goes to the communities other than its label, in proportion to
    their `weights`. Candidates get a part only if there is no other community.
    """
    shares = np.tile(weights, (len(row_labels), 1))
    shares[candidates.tocoo().coords] *= 1e-100
    shares[np.arange(len(row_labels)), row_labels] *= 1e-100
    residuals = np.maximum(1 - candidates.sum(axis=1), 0)
    shares *= (residuals / shares.sum(axis=1))[:, None]
    shares[candidates.tocoo().coords] += candidates.data
    return shares


def find_top_columns(scores: sparse.csr_array, n_top: int) -> np.ndarray:
    """Return the columns of each row's `n_top` largest stored entries, in descending order.

    The result has shape (n_rows, n_top). Rows with fewer entries are padded with -1.
    """
    row_indices = np.arange(scores.shape[0]).repeat(np.diff(scores.indptr))
    order = np.lexsort((-scores.data, row_indices))
    ranks = np.arange(scores.nnz) - scores.indptr[row_indices]
    is_top = ranks < n_top
    top_columns = np.full((scores.shape[0], n_top), -1, np.int64)
    top_columns[row_indices[is_top], ranks[is_top]] = scores.indices[order[is_top]]
    return top_columns


def find_top_members(
    scores: np.ndarray, labels: np.ndarray, n_communities: int, n_top: int
) -> list[np.ndarray]:
    """Return the indices of up to `n_top` members per community, by descending node `scores`."""
    members = make_indicator_matrix(labels, n_communities)
    members.data = scores[members.indices]
    max_size = np.diff(members.indptr).max()
    return [nodes[nodes >= 0] for nodes in find_top_columns(members, min(n_top, max_size))]


def find_top_features(
    features: np.ndarray | sparse.csr_array, labels: np.ndarray, n_communities: int, n_top: int
) -> np.ndarray:
    """Return the features whose mean in each community most exceeds their mean over all nodes.

    `features` has shape (n_nodes, n_features). The result has shape (n_communities, n_top), and is
    padded with -1.
    """
    members = make_indicator_matrix(labels, n_communities)
    excess = sparse.csr_array(members @ features)
    excess.data /= np.diff(members.indptr).repeat(np.diff(excess.indptr))
    excess.data = np.maximum(excess.data - features.mean(axis=0)[excess.indices], 0)
    excess.eliminate_zeros()
    return find_top_columns(excess, n_top)


def compute_wasserstein_distances(
    means: np.ndarray, covariances: np.ndarray, covariance_type: str
) -> np.ndarray:
    """Return the pairwise 2-Wasserstein distances of Gaussians, shaped as in GaussianMixture.

    The squared distance is that of the means plus the squared Bures distance of the covariances,
    which is 0 for "tied".
    """
    squared_distances = squareform(pdist(means, "sqeuclidean"))
    if covariance_type == "full":
        eigenvalues, eigenvectors = np.linalg.eigh(covariances)
        factors = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))[:, None]
        traces = eigenvalues.sum(axis=1)
        for label in range(1, len(means)):
            products = factors[label].T @ factors[:label]
            nuclear_norms = np.linalg.svd(products, compute_uv=False).sum(axis=1)
            squared_bures = np.maximum(traces[label] + traces[:label] - 2 * nuclear_norms, 0)
            squared_distances[label, :label] += squared_bures
            squared_distances[:label, label] += squared_bures
    elif covariance_type != "tied":
        deviations = np.broadcast_to(np.sqrt(covariances).reshape(len(means), -1), means.shape)
        squared_distances += squareform(pdist(deviations, "sqeuclidean"))
    return np.sqrt(squared_distances)
