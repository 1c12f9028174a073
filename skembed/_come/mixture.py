"""The Gaussian mixture: scikit-learn's EM, on a sample of one block of communities at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.mixture import GaussianMixture

from skembed._backend.primitives import Array, Backend
from skembed._utils.messages import ErrorMessage, Option
from skembed._utils.resources import check_memory

COMMUNITIES_PER_BLOCK = 64  # They compete in one run of EM, so the cost is linear in their number.
# The sample of EM, for spherical Gaussians. The other covariance types take 8 times as many rows.
SAMPLE_SIZE, MIN_SAMPLES_PER_COMMUNITY = 512, 6


class Gaussians(NamedTuple):
    """The components of a mixture.

    Attributes
    ----------
    means : ndarray of shape (n_communities, n_dimensions)
    covariances : ndarray
        Of shape (n_communities, 1) if spherical, (n_communities, n_dimensions) if diagonal, and
        (1 or n_communities, n_dimensions, n_dimensions) if tied or full.
    """

    means: np.ndarray
    covariances: np.ndarray

    @property
    def variances(self) -> np.ndarray:
        """The (n_communities, n_dimensions) eigenvalues of the covariances."""
        covariances = self.covariances
        eigenvalues = np.linalg.eigvalsh(covariances) if covariances.ndim == 3 else covariances
        return np.broadcast_to(eigenvalues, self.means.shape)

    def map_variances(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Apply `function` to the eigenvalues, and return matrices for `apply_proximal_steps`."""
        if self.covariances.ndim == 2:
            matrices = np.broadcast_to(function(self.covariances), self.means.shape)[:, None]
        else:
            eigenvalues, eigenvectors = np.linalg.eigh(self.covariances)
            matrices = (eigenvectors * function(eigenvalues)[:, None]) @ eigenvectors.mT
        return np.ascontiguousarray(matrices, dtype=np.float32)


def fit_mixture(
    backend: Backend, vectors: Array, labels: Array, order: np.ndarray, covariance_type: str
) -> Gaussians:
    """Run two iterations of EM on the device `vectors`, starting from their `labels`.

    `vectors` are float32 or packed table rows.

    `order` is a permutation of the communities, in which consecutive ones share a block. Every
    variance is increased by the pooled variance, so that no Gaussian collapses onto its members.
    """
    n_communities = len(order)
    indptr, members = backend.group_by_label(labels, n_communities)
    indptr = backend.to_host(indptr)
    sizes = np.diff(indptr)
    sums, square_sums = map(backend.to_host, backend.reduce_moments(vectors, labels, n_communities))
    means = sums / np.maximum(sizes, 1).astype(np.float32)[:, None]
    n_dimensions = means.shape[1]
    check_covariance_memory(covariance_type, n_communities, n_dimensions)
    total_square = square_sums.sum(dtype=np.float64)
    residual_square = total_square - sizes @ np.square(means, dtype=np.float64).sum(axis=1)
    pooled_variance = float(
        max(residual_square, total_square / 100, 1e-9) / sizes.sum() / n_dimensions
    )

    sample_sizes = np.maximum(sizes * SAMPLE_SIZE // sizes.sum(), MIN_SAMPLES_PER_COMMUNITY)
    sample_sizes *= 1 if covariance_type == "spherical" else 8
    sample_sizes = np.clip(sample_sizes, 2, np.maximum(sizes, 2))  # GaussianMixture requires 2.
    identity = {"spherical": np.array(1.0), "diag": np.ones(n_dimensions)}.get(
        covariance_type, np.eye(n_dimensions)
    )

    def make_isotropic(count: int, value: float) -> np.ndarray:
        return np.full((count, *identity.shape), value * identity, dtype=np.float32)

    order = order[sizes[order] > 0]
    blocks = np.array_split(order, -(-len(order) // COMMUNITIES_PER_BLOCK))

    def fit_block(index: int) -> tuple[np.ndarray, np.ndarray]:
        block = blocks[index]
        counts = sample_sizes[block]
        sample_labels, first_samples = block.repeat(counts), np.cumsum(counts) - counts
        ranks = np.arange(len(sample_labels)) - first_samples.repeat(counts)
        positions = indptr[sample_labels] + ranks * sizes[sample_labels] // counts.repeat(counts)
        sample = backend.to_host(vectors[members[backend.to_device(positions)]])
        if sample.dtype == np.uint32:
            sample = backend.host.unpack_rows(sample)
        precisions = make_isotropic(len(block), 0.5 / pooled_variance)
        mixture = GaussianMixture(
            len(block),
            covariance_type=covariance_type,
            weights_init=counts / counts.sum(),
            means_init=means[block],
            precisions_init=precisions[0] if covariance_type == "tied" else precisions,
            reg_covar=pooled_variance,
            max_iter=2,
            tol=1e30,  # The outer loop decides when to stop.
        ).fit(sample)
        # Only the displacement of the sample's means is used, so that its sampling error cancels.
        displacements = mixture.means_ - np.add.reduceat(sample, first_samples) / counts[:, None]
        return displacements * (mixture.weights_[:, None] > 1e-4), mixture.covariances_

    is_tied = covariance_type == "tied"
    covariances = make_isotropic(1 if is_tied else n_communities, 2 * pooled_variance)
    for block, (displacements, estimates) in zip(
        blocks, backend.map_tasks(fit_block, len(blocks)), strict=True
    ):
        means[block] += displacements
        if is_tied:
            fraction = sizes[block].sum() / sizes.sum()
            covariances += fraction * (estimates - 2 * pooled_variance * identity)
        else:
            covariances[block] = estimates
    return Gaussians(means, covariances[:, None] if covariance_type == "spherical" else covariances)


def check_covariance_memory(covariance_type: str, n_communities: int, n_dimensions: int) -> None:
    """Raise an error if full covariance matrices for `n_communities` do not fit in memory."""
    if covariance_type == "full":
        check_memory(
            40.0 * n_communities * n_dimensions**2,
            f"Fitting {n_communities:,} covariance matrices",
            ErrorMessage("Set ", Option("covariance_type", "diag"), "."),
        )
