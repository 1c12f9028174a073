"""Spectral initialization: the leading eigenvectors of a regularized random walk.

The eigenvectors are computed by Chebyshev-filtered subspace iteration. One iteration takes
O(polynomial_degree * n_edges * n_dimensions + n_nodes * n_dimensions²) time.

References
----------
Y. Zhou, Y. Saad, M. L. Tiago and J. R. Chelikowsky, "Self-consistent-field calculations using
Chebyshev-filtered subspace iteration", Journal of Computational Physics, 2006.
"""

import numpy as np
from scipy import sparse

from skembed._backend.primitives import Array, Backend
from skembed._embedding.tables import (
    compute_gram_matrix,
    make_random_table,
    multiply_table,
    rescale_rows,
)
from skembed._graph.csr import CsrArrays, compute_weighted_degrees, normalize_rows

N_FILTER_ROUNDS = 3
# A higher degree converges to eigenvectors that are more localized, and no more informative.
MAX_POLYNOMIAL_DEGREE = 5
# The limit of the filter's amplification in one round. It keeps the weaker eigenvectors above the
# rounding error of bfloat16.
MAX_FILTER_GAIN = 1e4
MAX_EIGENVALUE_CUTOFF = 0.95
# If the retained eigenvalues reach this value, the walk mixes slowly. Its negative eigenvalues then
# describe only dangling trees, and are filtered out.
SLOW_MIXING_EIGENVALUE = 0.3
HALF_REGULARIZATION_DEGREE = 64  # Mean degree at which the transition regularization is 0.5.


class TransitionOperator:
    """The transition matrix of a random walk, with each row damped according to its degree.

    Row i is multiplied by `degrees[i] / (degrees[i] + degree_offsets[i])`. Without
    the damping, the leading eigenvectors localize on dangling trees and small components.

    Parameters
    ----------
    backend : Backend
        The back end that applies the operator.
    graph : CsrArrays
        A symmetric adjacency matrix of shape (n_nodes, n_nodes), on the device.
    degrees, weighted_degrees : arrays of shape (n_nodes,)
        The number of edges and the total edge weight of each node, on the host.
    degree_offsets : float or array of shape (n_nodes,)
        The positive strength of the damping.

    Attributes
    ----------
    damping : float32 device array of shape (n_nodes,)
        The factor of each row.
    row_scales : float32 device array of shape (n_nodes,)
        The diagonal of S, such that S P S⁻¹ is symmetric, where P is the operator. Eigenvectors
        are orthogonal after multiplication by S.
    """

    def __init__(
        self,
        backend: Backend,
        graph: CsrArrays,
        degrees: np.ndarray,
        weighted_degrees: np.ndarray,
        degree_offsets: float | np.ndarray,
    ) -> None:
        damping = degrees / (degrees + degree_offsets)
        row_scales = np.sqrt(weighted_degrees / np.maximum(damping, 1e-9) / weighted_degrees.mean())
        self.backend = backend
        self.graph = graph
        self.n_nodes = len(degrees)
        self.damping = backend.to_device(damping.astype(np.float32))
        self.row_scales = backend.to_device(row_scales.astype(np.float32))

    def apply(
        self,
        source: Array,
        addend: Array,
        target: Array,
        source_scale: float,
        addend_scale: float,
        target_scale: float,
    ) -> None:
        """Set `target` to a linear combination of the tables `P @ source`, `addend` and `target`.

        See `Backend.propagate`.
        """
        scales = source_scale, addend_scale, target_scale
        self.backend.propagate(self.graph, self.damping, source, addend, target, *scales)


def compute_spectral_embedding(
    operator: TransitionOperator,
    n_dimensions: int,
    rng: np.random.Generator,
    eigenvalue_cutoff: float,
) -> tuple[Array, np.ndarray]:
    """Approximate the leading eigenvectors of `operator`.

    Parameters
    ----------
    operator : TransitionOperator
        The operator to decompose.
    n_dimensions : int
        The number of eigenvectors, a multiple of 32.
    rng : Generator
        The source of the initial subspace.
    eigenvalue_cutoff : float
        The initial eigenvalue cutoff: an estimated lower bound on the last retained eigenvalue.

    Returns
    -------
    table : embedding table
        The eigenvectors as columns, on the device.
    eigenvalues : array of shape (n_dimensions,)
        Estimates of the eigenvalues, in descending order.
    """
    backend, row_scales = operator.backend, operator.row_scales
    # The noise has unit variance once multiplied by the row scales. Isolated nodes get none.
    noise_scales = (row_scales > 0) / backend.xp.maximum(row_scales, np.float32(1e-12))
    current = make_random_table(backend, noise_scales, n_dimensions, int(rng.integers(2**62)))
    previous = backend.allocate_table(operator.n_nodes, n_dimensions)
    for iteration in range(N_FILTER_ROUNDS):
        # The filter attenuates the eigenvalues in [lower_bound, eigenvalue_cutoff].
        if iteration == 0 or eigenvalue_cutoff < SLOW_MIXING_EIGENVALUE:
            lower_bound = -eigenvalue_cutoff
        else:
            lower_bound = -1.0
        center = (eigenvalue_cutoff + lower_bound) / 2
        radius = (eigenvalue_cutoff - lower_bound) / 2
        # The gain of an eigenvalue λ is cosh(degree * arccosh((λ - center) / radius)), and λ ≤ 1.
        max_degree = np.arccosh(MAX_FILTER_GAIN) / np.arccosh((1 - center) / radius)
        degree = int(min(max_degree, MAX_POLYNOMIAL_DEGREE))

        # The Chebyshev recurrence in A = (P - center) / radius: T₁ = A T₀ and Tₖ₊₁ = 2 A Tₖ - Tₖ₋₁.
        for order in range(degree):
            scale = (1 if order == 0 else 2) / radius
            previous_scale = 0 if order == 0 else -1
            operator.apply(current, current, previous, scale, -center * scale, previous_scale)
            current, previous = previous, current

        gains, whitening = _compute_whitening_matrix(operator, current)
        eigenvalues = center + radius * np.cosh(np.arccosh(np.maximum(gains, 1)) / degree)
        eigenvalue_cutoff = min(eigenvalues[-1], MAX_EIGENVALUE_CUTOFF)
        multiply_table(backend, current, whitening)
    return current, eigenvalues


def find_small_components(sizes: np.ndarray) -> np.ndarray:
    """Return whether each connected component of these `sizes` is negligible beside the largest."""
    return sizes < np.sqrt(sizes.max()) / 2


def embed_adjacency(
    backend: Backend,
    adjacency: sparse.csr_array,
    rows: CsrArrays,
    components: np.ndarray,
    n_dimensions: int,
    norm: float,
    rng: np.random.Generator,
) -> tuple[Array, np.ndarray]:
    """Run `compute_spectral_embedding` on a symmetric `adjacency`, whose device copy is `rows`.

    `components` holds the connected component of each node. Each one is regularized by its own
    mean degree. Every component has a leading eigenvector, so many small ones would displace those
    of the largest. Small components are therefore left out, and get one random vector each.

    Returns a table of the eigenvectors, and their eigenvalues. The table's columns are
    multiplied by `compute_column_weights`, and then its rows are scaled to the norm `norm`.
    """
    degrees, sizes = np.diff(adjacency.indptr), np.bincount(components)
    mean_degrees = np.maximum(np.bincount(components, degrees) / np.maximum(sizes, 1), 1)
    regularizations = mean_degrees / (mean_degrees + HALF_REGULARIZATION_DEGREE)
    is_small = find_small_components(sizes)[components]
    weighted_degrees = compute_weighted_degrees(adjacency) * ~is_small
    degree_offsets = (regularizations * mean_degrees)[components]
    transition = TransitionOperator(backend, rows, degrees, weighted_degrees, degree_offsets)
    # The initial cutoff lies inside the spectral bulk of a random graph of this mean degree.
    largest = sizes.argmax()
    cutoff = min(1 / (1 + regularizations[largest]) / mean_degrees[largest] ** 0.5, 0.7)
    table, eigenvalues = compute_spectral_embedding(transition, n_dimensions, rng, cutoff)
    rescale_rows(backend, table, norm, column_scales=compute_column_weights(eigenvalues))

    small_nodes = np.flatnonzero(is_small & (degrees > 0))
    if len(small_nodes):
        small_components, indices = np.unique(components[small_nodes], return_inverse=True)
        vectors = rng.standard_normal((len(small_components), n_dimensions), np.float32)
        packed = backend.allocate_table(*vectors.shape)
        backend.pack_rows(backend.to_device(normalize_rows(vectors, norm)), packed[:-1])
        table[backend.to_device(small_nodes)] = packed[backend.to_device(indices)]
    return table, eigenvalues


def compute_column_weights(eigenvalues: np.ndarray) -> np.ndarray:
    """Return each eigenvector's relaxation time 1 / (1 − λ).

    SGD on the walks amplifies the leading eigenvectors likewise, so these weights save epochs.
    """
    return 1 / (1 - np.minimum(eigenvalues, MAX_EIGENVALUE_CUTOFF))


def compute_diffusion_table(
    backend: Backend, rows: CsrArrays, table: Array, eigenvalues: np.ndarray, n_dimensions: int
) -> Array:
    """Return unit vectors in which the leading assortative eigenvectors of `table` dominate.

    An eigenvector with the eigenvalue magnitude λ is multiplied by λ + P, where P is the transition
    matrix of `rows`, which cancels it if its eigenvalue is negative. It is then scaled by the
    square of λ's distance to the last eigenvalue, so that the bulk of the spectrum fades. The
    first eigenvector is constant, and is removed. Only the leading `n_dimensions`, a multiple of
    32, are kept.
    """
    scales = np.square(eigenvalues - eigenvalues[-1]) / compute_column_weights(eigenvalues)
    scales[0] = 0
    scales /= max(scales.max(), np.finfo(float).tiny)
    n_nodes, n_dimensions = len(table) - 1, min(n_dimensions, len(scales))
    if n_dimensions < len(scales):
        table = rescale_rows(backend, table, out=backend.allocate_table(n_nodes, n_dimensions))
    out = backend.allocate_table(n_nodes, n_dimensions)
    rescale_rows(backend, table, column_scales=eigenvalues[:n_dimensions], out=out)
    backend.propagate(rows, None, table, out, out, 1, 0, 1)
    return rescale_rows(backend, out, 1.0, column_scales=scales[:n_dimensions])


def _compute_whitening_matrix(
    operator: TransitionOperator, table: Array
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the matrix that orthonormalizes the columns of `operator.row_scales * table`.

    Returns
    -------
    gains : array of shape (n_dimensions,)
        The root mean square along each principal axis, in descending order. It was 1 before
        filtering, so it is the filter's gain.
    whitening : array of shape (n_dimensions, n_dimensions)
        The principal axes as columns, divided by their gains.
    """
    gram = compute_gram_matrix(operator.backend, table, operator.row_scales)
    mean_squares, axes = np.linalg.eigh(gram / operator.n_nodes)
    gains = np.sqrt(np.maximum(mean_squares[::-1], 0))
    # Do not amplify axes that hold only rounding error, as when n_nodes < n_dimensions.
    min_gain = max(gains[0] / (2 * MAX_FILTER_GAIN), 1e-12)
    return gains, axes[:, ::-1] / np.maximum(gains, min_gain)
