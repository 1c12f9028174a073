"""ComE's objective: the embedding tables on a device, and one optimization step for each term.

O1 is the first-order proximity loss, O2 the second-order (skip-gram) loss, and O3 the negative
log-likelihood under the Gaussian mixture. docs/internals-come.md gives the formulas.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skembed._backend.primitives import Array, Backend
from skembed._come.mixture import Gaussians
from skembed._come.proximal import apply_proximal_steps
from skembed._embedding.alias import build_alias_table
from skembed._embedding.sampling import NegativeSampler, WalkSampler, sample_negative_pools
from skembed._embedding.sgd import Term
from skembed._embedding.spectral import (
    SLOW_MIXING_EIGENVALUE,
    embed_adjacency,
)
from skembed._embedding.tables import COST_PER_WORD, rescale_rows
from skembed._embedding.terms import (
    MAX_WINDOW,
    make_negative_sampler,
    make_term,
    run_training_epoch,
)
from skembed._graph.csr import CsrArrays, as_csr_arrays, compute_weighted_degrees

# Initialization.
INITIAL_NORM = 2.0  # L2 norm of the initial φ and φ'.
N_NEW_NODE_ITERATIONS = 8  # Neighbor-averaging iterations that initialize new nodes.

# SGD.
MIXING_TIMES_PER_WINDOW = 2.5
CONTEXTS_PER_BATCH = 10
POSITIVE_WEIGHT_PER_BATCH = 5  # Total weight of the contexts in one batch.
LOGIT_BIAS = -3.0  # Added to every dot product, so that orthogonal vectors have a low loss.
L2_PENALTY = 0.2  # Applied once per batch.
PRIOR_WEIGHT = 4.0  # Divided by the square of the automatic window.
MAX_UPDATE_RATIO = 1.2  # Limit of an update's norm relative to the sampled vectors' norm.

# Readout.
DEGREE_SCALING_EXPONENT = 0.2
MAX_CENTERING_SAMPLE_SIZE = 4096


class CommunityTargets(NamedTuple):
    """The target ψ of each node in O3: the mean of its communities' centroids over all levels.

    Attributes
    ----------
    labels : device array of shape (n_nodes,)
        The default level. O3 skips the nodes labeled -1.
    gaussians : Gaussians
        The default level's.
    cells : device array of shape (n_nodes,)
        The finest level.
    ancestor_sums : device array of shape (n_cells, n_dimensions)
        For each cell, the sum of its centroids at the levels other than the default one.
    n_ancestors : int
        The number of those levels.
    vector_norm : float
        The nominal norm of the vectors of the mixture: INITIAL_NORM for φ, and 1 for fused ones.
    """

    labels: Array
    gaussians: Gaussians
    cells: Array
    ancestor_sums: Array
    n_ancestors: int
    vector_norm: float


class Objective:
    """The node vectors φ and the context vectors φ' of one graph during training.

    Call `initialize_from_spectrum` or `initialize_from_tables` first, and `prepare_steps` before
    the first step.

    Parameters
    ----------
    backend : Backend
        The device that holds the tables.
    adjacency : csr_array of shape (n_nodes, n_nodes)
        The canonical symmetric training matrix.
    rows : CsrArrays
        ``as_csr_arrays(adjacency)``, on the host.
    n_dimensions : int
        The number of trained dimensions, a multiple of 32.
    rng : Generator
        The source of all seeds.
    """

    def __init__(
        self,
        backend: Backend,
        adjacency: sparse.csr_array,
        rows: CsrArrays,
        n_dimensions: int,
        rng: np.random.Generator,
    ) -> None:
        self._backend = backend
        self._adjacency = adjacency
        self._host_rows = rows
        self.device_rows = backend.to_device(rows)
        self._n_nodes = adjacency.shape[0]
        self._n_dimensions = n_dimensions
        self._rng = rng
        self._degrees = np.diff(rows.indptr)
        self._weighted_degrees = compute_weighted_degrees(adjacency)
        self._mean_degree = adjacency.nnz / np.count_nonzero(self._degrees)
        self.context_table: Array = None

    def initialize_from_spectrum(self, components: np.ndarray) -> np.ndarray:
        """Initialize φ with the leading eigenvectors of the regularized transition matrix.

        `components` holds the connected component of each node. Returns the eigenvalues, of shape
        (n_dimensions,), in descending order.
        """
        self.node_table, eigenvalues = embed_adjacency(
            self._backend,
            self._adjacency,
            self.device_rows,
            components,
            self._n_dimensions,
            INITIAL_NORM,
            self._rng,
        )
        self.eigenvalue = float(min(eigenvalues[-1], 0.99))
        return eigenvalues

    def initialize_from_tables(
        self,
        node_table: np.ndarray,
        context_table: np.ndarray,
        previous_indices: np.ndarray,
        eigenvalues: np.ndarray,
    ) -> None:
        """Initialize φ and φ' from the host tables of a previous fit.

        `previous_indices`, of shape (n_nodes,), holds each node's row in those tables, or -1.
        """
        self.eigenvalue = float(min(eigenvalues[-1], 0.99))
        self.node_table = self._backend.gather_rows(node_table, previous_indices)
        self.context_table = self._backend.gather_rows(context_table, previous_indices)
        # Index -1 selects the zero row at the end of a table. Previously isolated nodes are 0 too.
        has_vector = np.asarray(node_table.any(axis=1))[previous_indices]
        new_nodes = np.flatnonzero(~has_vector & (self._degrees > 0))
        if len(new_nodes):
            self._initialize_new_nodes(new_nodes)

    def _initialize_new_nodes(self, nodes: np.ndarray) -> None:
        """Set φ and φ' of `nodes`, a non-empty index array, by repeated neighbor averaging."""
        backend, n_new = self._backend, len(nodes)
        device_nodes = backend.to_device(nodes)
        rows = backend.to_device(as_csr_arrays(self._adjacency[nodes]))
        packed = backend.allocate_table(n_new, self._n_dimensions)[:-1]
        # The noise separates new connected components, which have no fitted neighbors.
        noise = self._rng.random((n_new, self._n_dimensions), dtype=np.float32) - 0.5
        vectors = backend.to_device(noise / 100)
        for _ in range(N_NEW_NODE_ITERATIONS):
            backend.pack_rows(vectors, packed)
            self.node_table[device_nodes] = packed
            self.context_table[device_nodes] = packed
            neighbor_means = backend.fold_in(rows, slice(0, n_new), self.node_table, INITIAL_NORM)
            vectors = (neighbor_means + backend.unpack_rows(packed)) / 2

    def prepare_steps(self, window: int | None, n_walks: int, negative_weight: float) -> None:
        """Make the tables and terms of the steps. A `window` of None depends on the mixing time."""
        backend, node_table = self._backend, self.node_table
        self._initial_table = backend.copy_table(node_table)
        self._scratch_table = backend.allocate_table(self._n_nodes, self._n_dimensions)
        if self.context_table is None and self.eigenvalue >= SLOW_MIXING_EIGENVALUE:
            self.context_table = backend.copy_table(node_table)
        elif self.context_table is None:
            # The filter has kept negative eigenvalues too. One transition gives φ' their signs.
            table = backend.allocate_table(self._n_nodes, self._n_dimensions)
            backend.propagate(self.device_rows, None, node_table, node_table, table, 1, 0, 0)
            self.context_table = rescale_rows(backend, table, INITIAL_NORM)
        self._build_terms(window, n_walks, negative_weight)

    def _build_terms(self, window: int | None, n_walks: int, negative_weight: float) -> None:
        """Build the SGD terms of O1 and O2."""
        auto_window = round(MIXING_TIMES_PER_WINDOW / -np.log(self.eigenvalue))
        auto_window = int(np.clip(auto_window, 1, MAX_WINDOW))
        self.window = auto_window if window is None else window
        self._prior_weight = PRIOR_WEIGHT / auto_window**2

        alias_table = build_alias_table(self._backend, self.device_rows)
        graphs = alias_table, alias_table, alias_table  # Every hop is in the same graph.
        walks_per_batch = max(CONTEXTS_PER_BATCH // self.window, 1)
        walk_sampler = WalkSampler(*graphs, walks_per_batch, self.window)
        edge_sampler = WalkSampler(*graphs, CONTEXTS_PER_BATCH, 1)

        # The number of batches per epoch grows with the square root of a node's degree. O1 and the
        # update of φ' take a quarter as many.
        n_nominal_batches = n_walks / walks_per_batch
        self._batches_per_node = max(n_nominal_batches, 1)
        degree_factors = np.sqrt(self._degrees / self._mean_degree)
        n_batches = np.ceil(n_nominal_batches * degree_factors).astype(np.int64)
        n_reduced_batches = (n_batches + 3) >> 2

        def make_node_terms() -> tuple[Term, Term]:
            negatives = self._make_negative_sampler(noise_weights, node_rng)
            return (
                self._make_term(edge_sampler, negatives, n_reduced_batches, negative_weight),
                self._make_term(walk_sampler, negatives, n_batches, negative_weight),
            )

        def make_context_term() -> Term:
            # A node occurs as a context in proportion to its weighted degree, but as a negative in
            # proportion to its noise weight. The update of φ' corrects for the ratio of the two.
            ratios = degrees.sum() / noise_weights.sum() / (root_degrees + 1e-8)
            negatives = self._make_negative_sampler(degrees, context_rng)
            negative_weights = negative_weight * np.minimum(ratios, 4)
            return self._make_term(walk_sampler, negatives, n_reduced_batches, negative_weights)

        degrees = self._weighted_degrees
        root_degrees = np.sqrt(np.sqrt(degrees))
        noise_weights = root_degrees * root_degrees * root_degrees
        node_rng, context_rng = map(np.random.default_rng, self._rng.integers(2**62, size=2))
        (self.o1_term, self.o2_term), self.o2_context_term = self._backend.run_concurrently(
            make_node_terms, make_context_term
        )

    def _make_negative_sampler(
        self, noise_weights: np.ndarray, rng: np.random.Generator
    ) -> NegativeSampler:
        """Return a device sampler of the nodes, in proportion to their `noise_weights`."""
        pools = sample_negative_pools(noise_weights, rng)
        return self._backend.to_device(make_negative_sampler(pools))

    def _make_term(
        self,
        walks: WalkSampler,
        negatives: NegativeSampler,
        n_batches: np.ndarray,
        negative_weight: float | np.ndarray,
    ) -> Term:
        """Return a term on the device. The array arguments have shape (n_nodes,)."""
        term = make_term(
            walks,
            negatives,
            n_batches,
            positive_scale=POSITIVE_WEIGHT_PER_BATCH,
            negative_scale=POSITIVE_WEIGHT_PER_BATCH * negative_weight,
            penalty=L2_PENALTY,
            logit_bias=LOGIT_BIAS,
        )
        return self._backend.to_device(term)

    def run_o1_epoch(self, learning_rate: float) -> float:
        """Run one SGD epoch on O1, which trains φ against a frozen copy, and return the loss."""
        self._backend.copy_table(self.node_table, self._scratch_table)
        return self._run_epoch(self.node_table, self._scratch_table, self.o1_term, learning_rate)

    def run_o2_epoch(self, learning_rate: float) -> float:
        """Run one SGD epoch on O2 for φ' and then one for φ, and return the loss of the second."""
        self._run_epoch(self.context_table, self.node_table, self.o2_context_term, learning_rate)
        return self._run_epoch(self.node_table, self.context_table, self.o2_term, learning_rate)

    def _run_epoch(self, table: Array, frozen: Array, term: Term, learning_rate: float) -> float:
        """Train `table` against `frozen`, and return the loss per nominal batch of O2."""
        gradient_limit = np.float32(MAX_UPDATE_RATIO / max(learning_rate, 1e-9))
        term = term._replace(gradient_limit=gradient_limit)
        relative_loss = run_training_epoch(
            self._backend, table, frozen, term, learning_rate, self._rng
        )
        return relative_loss * term.loss_at_zero / (self._n_nodes * self._batches_per_node)

    def apply_o3_step(
        self, targets: CommunityTargets, learning_rate: float, beta: float
    ) -> tuple[float, float]:
        """Take a proximal step on the prior and then on β O3, and return their mean losses.

        A node of community k moves by s (Σ_k + s I)⁻¹ (ψ − φ), which cannot overshoot the target
        ψ. The step size s includes the mean variance, so `beta` is dimensionless.
        """
        backend, xp = self._backend, self._backend.xp
        labels, gaussians, cells, ancestor_sums, n_ancestors, vector_norm = targets
        epoch_step_size = learning_rate * self._batches_per_node
        prior_shrinkage = np.float32(1 - 1 / (1 + epoch_step_size * self._prior_weight))
        proximal_step_size = max(epoch_step_size * beta, 1e-9)
        scaled_step_size = proximal_step_size * gaussians.variances.mean()
        shrinkage_matrices = gaussians.map_variances(
            lambda variances: scaled_step_size / (variances + scaled_step_size)
        )
        scale = np.float32(INITIAL_NORM / vector_norm / (1 + n_ancestors))
        means = (scale * gaussians.means).astype(np.float32)
        inputs = (
            self._initial_table,
            labels,
            means,
            cells,
            scale * ancestor_sums,
            shrinkage_matrices,
        )
        n_words = self.node_table.shape[1]
        losses = xp.empty((2, self._n_nodes), np.float32)
        backend.launch_kernel(
            apply_proximal_steps,
            self._n_nodes,
            n_words,
            *backend.to_device(inputs),
            prior_shrinkage,
            self.node_table,
            losses,
            cost=COST_PER_WORD * n_words * (1 + shrinkage_matrices.shape[1]),
        )
        prior_loss, o3_loss = backend.to_host(losses.sum(axis=1)) / (2 * self._n_nodes)
        return self._prior_weight * float(prior_loss), float(o3_loss) * (1 + 1 / proximal_step_size)

    def compute_readout_table(self) -> Array:
        """Return the table that the fold-in averages: φ centered, normalized and smoothed."""
        backend = self._backend
        # Sampling CSR entries weights the mean by degree.
        endpoints = self._host_rows.indices
        sample = endpoints[:: 1 + len(endpoints) // MAX_CENTERING_SAMPLE_SIZE]
        sampled_rows = self.node_table[backend.to_device(sample)]
        sums, _ = backend.reduce_moments(sampled_rows, backend.xp.zeros(len(sample), np.int32), 1)
        mean = backend.to_host(sums)[0] / (len(sample) + 1)
        centered, readout_table = (
            backend.allocate_table(self._n_nodes, self._n_dimensions) for _ in range(2)
        )
        rescale_rows(backend, self.node_table, 1.0, column_offsets=-mean, out=centered)
        backend.propagate(self.device_rows, None, centered, centered, readout_table, 1, 1, 0)
        # In a fast-mixing graph the vectors of low-degree nodes are noisy, so they weigh less.
        exponent = np.float32(DEGREE_SCALING_EXPONENT * (1 - self.eigenvalue))
        row_scales = self._degrees.astype(np.float32) ** exponent
        return rescale_rows(backend, readout_table, row_scales=row_scales)

    def export_tables(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the tables of φ and φ' on the host. This frees the state that steps require."""
        del self._initial_table, self._scratch_table
        del self.o1_term, self.o2_term, self.o2_context_term
        return self._backend.to_host(self.node_table), self._backend.to_host(self.context_table)
