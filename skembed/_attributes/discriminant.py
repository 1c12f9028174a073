"""Linear discriminant analysis of the node attributes: a Gaussian per community, one covariance."""

import numpy as np

from skembed._backend.primitives import Array, Backend

RIDGE = 0.1  # As a fraction of the mean variance.
MAX_EXPLAINED_VARIANCE = 0.9  # In any direction, so that no attribute determines a label alone.


class AttributeDiscriminant:
    """The statistics of the fitted nodes' attribute `vectors`, which are on the device.

    `vectors` is float32 of shape (n_nodes, n_dimensions). A zero row means unknown attributes.

    Attributes
    ----------
    rank : int
        The number of dimensions that are not always zero.
    """

    def __init__(self, backend: Backend, vectors: Array) -> None:
        self._backend, self._vectors = backend, vectors
        self._is_known = vectors.any(axis=1)
        self._n_known = int(self._is_known.sum())
        self.rank = int(vectors.any(axis=0).sum())
        sums, _ = self._sum_by_label(backend.xp.zeros(len(vectors), np.int32), 1)
        self._mean = sums[0] / self._n_known

        def compute_gram(rows: slice) -> np.ndarray:
            return backend.to_host(vectors[rows].T @ vectors[rows]).astype(np.float64)

        gram = np.sum(list(backend.map_row_chunks(compute_gram, *vectors.shape)), axis=0)
        covariance = gram / self._n_known - np.outer(self._mean, self._mean)
        ridge = RIDGE * covariance.trace() / self.rank + 1e-9
        self._total_covariance = covariance + ridge * np.eye(len(covariance))

    def fit(self, labels: Array, n_labels: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Fit the discriminant to device `labels` in [-1, n_labels).

        Returns
        -------
        slopes, intercepts : float32 arrays of shape (n_labels, n_dimensions) and (n_labels,)
            ``x @ slopes[k] + intercepts[k]`` is the log-likelihood ratio of community k.
        information : float
            The nats that the labels save in the description of the assigned nodes' attributes.
        """
        sums, counts = self._sum_by_label(labels, n_labels)
        sizes = counts + 1e-3
        means = (sums - np.outer(counts, self._mean)) / sizes[:, None]
        between = (means.T * sizes) @ means / sizes.sum()
        within = self._total_covariance - MAX_EXPLAINED_VARIANCE * between
        log_ratio = np.linalg.slogdet(self._total_covariance)[1] - np.linalg.slogdet(within)[1]

        slopes = np.linalg.solve(within, means.T).T
        squared_distances = np.einsum("ij,ij->i", slopes, means)
        # James–Stein shrinkage removes the distance that the mean of a random sample would have.
        shrinkage = np.clip(1 - self.rank / sizes / (squared_distances + 1e-9), 0, 1)
        slopes *= shrinkage[:, None]
        intercepts = -(slopes @ self._mean) - shrinkage**2 * squared_distances / 2
        information = float(counts.sum() * log_ratio / 2)
        return slopes.astype(np.float32, order="C"), intercepts.astype(np.float32), information

    def _sum_by_label(self, labels: Array, n_labels: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the host sums and counts of the known vectors of each label."""
        backend, xp = self._backend, self._backend.xp
        sums, _ = backend.reduce_moments(self._vectors, labels, n_labels)
        counts = xp.bincount(labels[self._is_known] + 1, minlength=n_labels + 1)[1:]
        return backend.to_host(sums).astype(np.float64), backend.to_host(counts)
