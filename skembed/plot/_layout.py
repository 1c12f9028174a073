"""Two-dimensional layouts of embedding vectors.

The layouts run under `register_fit`, which limits BLAS and OpenMP to one thread: they consist of
many small matrix products, which more threads would slow down.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from skembed._graph.csr import normalize_rows
from skembed._utils.resources import register_fit

N_LANDMARKS = 500
_INTERPOLATION_BATCH_SIZE = 2000
_MAX_PCA_SAMPLES = 20  # Larger inputs are embedded with t-SNE.
_DISK_PADDING_FACTOR = 1.3  # The radius reserved for a disk, relative to its drawn radius.
_N_CANDIDATE_CENTERS = 40_000
_PACKING_AXIS_SCALES = (1.4, 0.95)  # Stretches the packing to fit a landscape figure.
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


class CommunityLayout(NamedTuple):
    """The positions of the nodes, and one ellipse per community.

    Attributes
    ----------
    positions : ndarray of shape (n_nodes, 2)
        NaN for a node that is not drawn.
    centers : ndarray of shape (n_communities, 2)
    covariances : ndarray of shape (n_communities, 2, 2)
        Each ellipse is the contour of this covariance at one standard deviation.
    caption : str
        A description of the coordinates. Empty if they are the embedding's own dimensions.
    """

    positions: np.ndarray
    centers: np.ndarray
    covariances: np.ndarray
    caption: str


def pad_to_two_columns(matrix: np.ndarray) -> np.ndarray:
    """Pad `matrix`, which has at most two columns, with zeros to shape (n_rows, 2)."""
    return np.pad(matrix, ((0, 0), (0, 2 - matrix.shape[1])))


@register_fit()
def compute_linear_layout(
    vectors: np.ndarray, member_indices: list[np.ndarray], n_std: float
) -> CommunityLayout:
    """Project `vectors` onto the top two eigenvectors of the between-community covariance.

    `vectors` has shape (n_nodes, n_dimensions), and `member_indices` has a non-empty array of row
    indices per community. Each ellipse is the contour at `n_std` standard deviations of its
    projected members.
    """
    means = np.array([vectors[members].mean(axis=0) for members in member_indices])
    sizes = [len(members) for members in member_indices]
    between_covariance = np.cov(means.T, fweights=sizes, bias=True)
    # The total covariance determines the remaining axes if there are fewer than three communities.
    total_covariance = np.cov(vectors.T, bias=True)
    axes = _compute_principal_axes(np.atleast_2d(between_covariance + 1e-3 * total_covariance))

    positions = vectors @ axes
    covariances = np.array([np.cov(positions[members].T, bias=True) for members in member_indices])
    caption = "Linear projection that maximizes the between-community variance."
    return CommunityLayout(positions, means @ axes, n_std**2 * covariances, caption)


@register_fit()
def compute_island_layout(
    vectors: np.ndarray, member_indices: list[np.ndarray], sizes: np.ndarray, links: np.ndarray
) -> CommunityLayout:
    """Lay out each community as a disk of its members, near the communities that it is linked to.

    Parameters
    ----------
    vectors : ndarray of shape (n_nodes, n_dimensions)
    member_indices : list of n_communities ndarrays
        The non-empty row indices of each community. Other rows get the position NaN.
    sizes : ndarray of shape (n_communities,)
        The relative disk areas.
    links : ndarray of shape (n_communities, n_communities)
        The edge weights between communities, with a zero diagonal.
    """
    means = np.array(
        [vectors[members].mean(axis=0, dtype=np.float64) for members in member_indices]
    )
    radii = np.sqrt(sizes / sizes.sum())
    lazy_transitions = (normalize(links, "l1") + np.eye(len(links))) / 2
    target_centers = _embed_in_plane(np.sqrt(lazy_transitions @ lazy_transitions))
    centers = _pack_disks(target_centers, _DISK_PADDING_FACTOR * radii + 0.01)

    positions = np.full((len(vectors), 2), np.nan)
    for members, mean, center, radius in zip(member_indices, means, centers, radii, strict=True):
        # A node's offset toward another community's mean maps to an offset toward that disk.
        embedding_directions = normalize_rows(means - mean)
        layout_directions = normalize_rows(centers - center)
        target_positions = (vectors[members] - mean) @ (embedding_directions.T @ layout_directions)

        spiral = _make_vogel_spiral(len(members))
        sorted_members = members[_argsort_by_strips(target_positions)]
        positions[sorted_members] = center + radius * spiral[_argsort_by_strips(spiral)]

    covariances = np.square(radii)[:, None, None] * np.eye(2)
    caption = "Disk area is proportional to community size; distances are not to scale."
    return CommunityLayout(positions, centers, covariances, caption)


@register_fit()
def compute_landmark_layout(
    row_vectors: np.ndarray, column_vectors: np.ndarray, column_degrees: np.ndarray
) -> np.ndarray:
    """Embed `N_LANDMARKS` nodes with t-SNE, and interpolate the positions of all other nodes.

    The landmarks are the columns with the highest degree, followed by rows if there are too few
    columns.

    Parameters
    ----------
    row_vectors : ndarray of shape (n_rows, n_dimensions)
    column_vectors : ndarray of shape (n_columns, n_dimensions)
    column_degrees : ndarray of shape (n_columns,)

    Returns
    -------
    ndarray of shape (n_rows + n_columns, 2)
        The positions of the rows, followed by those of the columns.
    """
    # Negative sampling separates the two sides by a common offset, which centering removes.
    vectors = np.vstack([_center_directions(row_vectors), _center_directions(column_vectors)])
    n_nodes = len(vectors)
    sort_keys = np.concatenate([np.zeros(len(row_vectors)), -column_degrees])
    landmarks = np.argsort(sort_keys, kind="stable")[:N_LANDMARKS]
    landmark_positions = _embed_in_plane(vectors[landmarks])
    landmark_distances = cdist(landmark_positions, landmark_positions).astype(np.float32)

    positions = np.empty((n_nodes, 2))
    nearest_landmarks = np.empty(n_nodes, dtype=np.intp)
    for batch in gen_batches(n_nodes, _INTERPOLATION_BATCH_SIZE):
        similarities = vectors[batch] @ vectors[landmarks].T
        nearest_landmarks[batch] = similarities.argmax(axis=1)
        # The distance penalty restricts the average to the region of the nearest landmark.
        # Without it, all positions would shrink toward the centroid of the layout.
        weights = np.exp(6 * similarities - 8 * landmark_distances[nearest_landmarks[batch]])
        positions[batch] = weights @ landmark_positions / weights.sum(axis=1, keepdims=True)

    # Jitter prevents overplotting. Its area is proportional to a kernel density estimate.
    nodes_per_landmark = np.bincount(nearest_landmarks, minlength=len(landmarks))
    densities = np.exp(-np.square(landmark_distances / 0.1)) @ nodes_per_landmark
    jitter_radii = np.sqrt(densities[nearest_landmarks, None] * min(0.2 / n_nodes, 1e-5))
    positions += jitter_radii * np.random.default_rng(0).permutation(_make_vogel_spiral(n_nodes))
    positions[landmarks] = landmark_positions
    return positions


def _center_directions(vectors: np.ndarray) -> np.ndarray:
    """L2-normalize the rows of `vectors`, subtract their mean, and normalize them again."""
    directions = normalize_rows(vectors)
    return normalize_rows(directions - directions.sum(axis=0) / max(len(directions), 1))


def _compute_principal_axes(scatter_matrix: np.ndarray) -> np.ndarray:
    """Return the top two eigenvectors of a symmetric (d, d) matrix, as an array of shape (d, 2).

    If d is 1, the second column is zero.
    """
    _, eigenvectors = np.linalg.eigh(scatter_matrix)
    axes = eigenvectors[:, ::-1][:, :2]
    # Make each axis's largest component positive, because the signs depend on the LAPACK build.
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), range(axes.shape[1])])
    return pad_to_two_columns(axes * signs)


def _embed_in_plane(vectors: np.ndarray) -> np.ndarray:
    """Return positions of shape (n_samples, 2) from t-SNE, or from PCA for a small sample.

    The positions are scaled to the mean squared norm of a uniform distribution on the unit disk.
    """
    n_samples = len(vectors)
    centered = vectors - vectors.mean(axis=0)
    positions = centered @ _compute_principal_axes(centered.T @ centered)
    if n_samples > _MAX_PCA_SAMPLES and positions.any():
        tsne = TSNE(
            perplexity=min(n_samples / 4, 30),
            init=1e-4 * positions / positions.std(),
            max_iter=350,
            angle=0.8,
        )
        positions = tsne.set_output(transform="default").fit_transform(centered)
    radius = np.sqrt(2 * np.square(positions).sum(axis=1).mean())
    return positions / max(radius, 1e-12)


def _pack_disks(target_centers: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return the centers, of shape (n_disks, 2), of non-overlapping disks with the given `radii`.

    The packing is greedy: in decreasing order of radius, each disk takes the unoccupied candidate
    center nearest to its row of `target_centers`.
    """
    total_radius = np.sqrt(np.square(radii).sum())
    # Replace the norms by their quantiles, so that an outlier does not compress the other targets.
    norm_ranks = _compute_ranks(np.linalg.norm(target_centers, axis=1))
    target_centers = normalize_rows(target_centers) * np.sqrt(
        (norm_ranks[:, None] + 0.5) / len(radii)
    )
    target_centers = total_radius * target_centers * _PACKING_AXIS_SCALES

    candidates = 3 * total_radius * _make_vogel_spiral(_N_CANDIDATE_CENTERS)
    clearances = np.full(len(candidates), np.inf)  # Distance to the boundary of the nearest disk.
    centers = np.empty_like(target_centers, dtype=float)
    for disk in np.argsort(-radii, kind="stable"):
        distances = cdist([target_centers[disk]], candidates)[0]
        centers[disk] = candidates[np.where(clearances >= radii[disk], distances, np.inf).argmin()]
        clearances = np.minimum(clearances, cdist([centers[disk]], candidates)[0] - radii[disk])
    return centers


def _make_vogel_spiral(n_points: int) -> np.ndarray:
    """Return points of shape (n_points, 2) that fill the unit disk with uniform density."""
    indices = np.arange(n_points)
    index_offset = 0.5 if n_points > 1 else 0.0  # A single point is at the origin.
    radii = np.sqrt((indices + index_offset) / (n_points + 1))
    spiral = radii * np.exp(1j * _GOLDEN_ANGLE * indices)
    return np.column_stack([spiral.real, spiral.imag])


def _argsort_by_strips(points: np.ndarray) -> np.ndarray:
    """Return the order of `points`, of shape (n_points, 2), by vertical strip and then by y.

    Each strip has about sqrt(n_points) points. Sorting two point sets of equal size in this way
    gives a matching that approximately preserves relative positions.
    """
    strip_indices = _compute_ranks(points[:, 0]) // np.sqrt(len(points))
    return np.lexsort([points[:, 1], strip_indices])


def _compute_ranks(values: np.ndarray) -> np.ndarray:
    """Return the zero-based ordinal rank of each entry of the 1D array `values`."""
    return values.argsort().argsort()
