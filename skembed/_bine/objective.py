"""The BiNE objective on one graph, and the embedding tables that minimize it."""

from itertools import product

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from skembed._backend.primitives import Array, Backend
from skembed._bine.centrality import compute_centralities, count_walks
from skembed._bine.edges import BipartiteEdges, Edges
from skembed._bine.fold_in import (
    fold_in_factors,
    initialize_factors,
    write_neighbor_means,
)
from skembed._bine.link_loss import FOLD_IN_SCHEDULE, LinkLoss
from skembed._bine.minhash import compute_minhash_signatures
from skembed._bine.model import COLUMNS, ROWS
from skembed._bine.popularity import LOW_DEGREE_BOOST, compute_device_popularity
from skembed._bine.score_terms import N_DEGREES
from skembed._bine.walk_loss import WalkLoss, WalkParameters
from skembed._embedding.sampling import sample_negative_pools
from skembed._embedding.sgd import Term
from skembed._embedding.tables import multiply_table
from skembed._embedding.terms import NO_KEYS, run_training_epoch

# Initialization.
N_SUBSPACE_ITERATIONS = 5
INITIAL_NORM = 1.5
MAX_RANDOM_VECTORS = 4096  # More columns share their initial vectors, as in a count sketch.
MIN_HESSIAN_RIDGE = 0.01
# A table word packs two bfloat16 values: their sign bits, and the value 1/8 in both.
PACKED_SIGN_BITS = 0x8000_8000
PACKED_ONE_EIGHTH = 0x3E00_3E00


class Objective:
    """The terms O1, O2 and O3 of a graph, and the tables that are trained on them.

    Every list attribute is indexed by side. Call `initialize_tables` or `restore_tables` before
    training, and `prepare_walk_terms` before `run_walk_epoch`.

    Attributes
    ----------
    link_loss : LinkLoss
        Its `inverse_hessians` and `initial_norms` are updated in place.
    walk_loss : WalkLoss or None
        The trained walk terms on the device, after `finish_walk_terms`.
    graph : BipartiteEdges
    edges : tuple of Edges
        The sides of `graph`.
    tables, context_tables : list of Array
        The paper's vectors (u, v) and context vectors (θ, ϑ), on the device.
    link_terms, walk_terms : list of Term
        O1 as a function of each side's vectors, and (O2, O3).
    """

    def __init__(
        self,
        backend: Backend,
        graph: BipartiteEdges,
        link_loss: LinkLoss,
        rng: np.random.Generator,
    ) -> None:
        self.backend = backend
        self.link_loss = link_loss
        self.walk_loss: WalkLoss | None = None
        self.rng = rng
        self.tables: list[Array] = []
        self.context_tables: list[Array] = []
        self.walk_terms: list[Term] = []
        self.set_graph(graph)

    def set_graph(self, graph: BipartiteEdges) -> None:
        """Build O1 on `graph`. The tables are kept, so its shape must not change between calls."""
        backend, self.graph, self.edges = self.backend, graph, graph.sides
        exponents = self.link_loss.noise_exponents
        noise_weights = [
            edges.strengths ** exponents[side] for side, edges in enumerate(self.edges)
        ]
        pools = np.array([sample_negative_pools(weights, self.rng) for weights in noise_weights])
        noise_totals = np.array([weights.sum() for weights in noise_weights])
        n_edges = len(self.edges[ROWS].graph.indices)
        self.link_loss = self.link_loss._replace(
            negative_sample_pools=pools, noise_scales=n_edges / noise_totals
        )
        samples = (np.unique(side_pools[0], return_counts=True) for side_pools in pools)
        self._noise_samples = [
            backend.to_device((nodes, (counts / counts.sum()).astype(np.float32)))
            for nodes, counts in samples
        ]
        self.link_terms = [
            self.link_loss.make_term(backend, edges, side) for side, edges in enumerate(self.edges)
        ]

    def scale_penalty(self, factor: float) -> None:
        """Multiply the L2 penalty of O1 by `factor`."""
        self.link_loss = self.link_loss._replace(
            penalty_scales=self.link_loss.penalty_scales * factor
        )
        # The columns of `row_coefficients` are the positive and negative scales, and the penalty.
        multipliers = self.backend.to_device(np.array([1, 1, factor], dtype=np.float32))
        self.link_terms = [
            term._replace(
                row_coefficients=self.backend.to_device(term.row_coefficients * multipliers)
            )
            for term in self.link_terms
        ]

    def initialize_tables(self) -> None:
        """Initialize both tables by subspace iteration, starting from random signs."""
        backend, n_dimensions = self.backend, self.link_loss.inverse_hessians.shape[1]
        n_rows, n_columns = (len(edges.degrees) for edges in self.edges)
        shape = min(n_columns, MAX_RANDOM_VECTORS), n_dimensions // 2
        random_bits = self.rng.integers(2**32, size=shape, dtype=np.uint32)
        random_signs = (random_bits & PACKED_SIGN_BITS) | PACKED_ONE_EIGHTH
        self.tables = [
            backend.allocate_table(n_rows, n_dimensions),
            backend.gather_rows(random_signs, self.rng.permutation(n_columns) % shape[0]),
        ]
        norms = _compute_initial_norms(INITIAL_NORM)
        for _, side in product(range(N_SUBSPACE_ITERATIONS), (ROWS, COLUMNS)):
            table, frozen = self.tables[side], self.tables[1 - side]
            inverse_hessian = self._compute_inverse_hessian(side, penalty=0)
            if len(frozen) < len(table):  # The mean is linear, so the smaller side is multiplied.
                frozen = backend.copy_table(frozen)
                multiply_table(backend, frozen, inverse_hessian)
                write_neighbor_means(backend, self.edges[side], frozen, norms, None, table)
            else:
                write_neighbor_means(
                    backend, self.edges[side], frozen, norms, inverse_hessian, table
                )

    def restore_tables(
        self, tables: tuple[np.ndarray, ...], previous_indices: tuple[np.ndarray, np.ndarray]
    ) -> None:
        """Copy the column table from a previous fit, and initialize the row table from it.

        `previous_indices` holds each node's index in `tables`, or −1 if it is new. The previous row
        table determines only the initial norm.
        """
        self.tables = list(map(self.backend.gather_rows, tables, previous_indices))
        self._update_preconditioner(ROWS)
        self.tables[ROWS] = initialize_factors(
            self.backend, self.link_loss, self.edges[ROWS], self.tables[COLUMNS], ROWS
        )

    def prepare_walk_terms(self, parameters: WalkParameters) -> None:
        """Build O2 and O3, and initialize the context vectors to the current vectors."""
        centralities = compute_centralities(self.backend, *self.edges, parameters.centrality)
        seed = int(self.rng.integers(2**63))
        uses_lsh = parameters.negative_sampling == "lsh"
        self._untrained_walk_loss = loss = WalkLoss(
            transitions=tuple(term.walks.first_hop for term in self.link_terms),
            context_tables=(),
            signatures=tuple(
                compute_minhash_signatures(self.backend, edges.graph, seed)
                if uses_lsh
                else self.backend.to_device(NO_KEYS)
                for edges in self.edges
            ),
            signature_seed=seed,
            window=parameters.window,
            stop_probability=parameters.stop_probability,
            fold_in_learning_rates=np.zeros((2, 0)),
        )
        for side in ROWS, COLUMNS:
            has_edges = self.edges[side].degrees > 0
            walk_counts = count_walks(
                centralities[side], has_edges, parameters.min_walks, parameters.max_walks
            )
            pools = self.link_loss.negative_sample_pools[side]
            term = loss.make_term(
                side, loss.transitions[side], loss.signatures[side], walk_counts, pools
            )
            self.walk_terms.append(self.backend.to_device(term))
            self.context_tables.append(self.backend.copy_table(self.tables[side]))

    def finish_walk_terms(self, learning_rates: np.ndarray) -> None:
        """Set `walk_loss`, so that fold-in includes O2 and O3 with each side's learning rate."""
        loss = self._untrained_walk_loss
        self.walk_loss = loss._replace(
            context_tables=tuple(self.context_tables),
            fold_in_learning_rates=np.outer(learning_rates, FOLD_IN_SCHEDULE),
        )
        self.walk_terms, self.context_tables = [], []

    def run_link_epoch(self, side: int, learning_rate: float) -> float:
        """Train the vectors of `side` on O1 for one epoch, and return the relative loss."""
        table, frozen, term = self.tables[side], self.tables[1 - side], self.link_terms[side]
        return run_training_epoch(self.backend, table, frozen, term, learning_rate, self.rng)

    def run_walk_epoch(self, side: int, learning_rate: float) -> float:
        """Train the context vectors, then the vectors, on O2 or O3. Return the relative loss."""
        table, contexts, term = self.tables[side], self.context_tables[side], self.walk_terms[side]
        run_training_epoch(self.backend, contexts, table, term, learning_rate, self.rng)
        return run_training_epoch(self.backend, table, contexts, term, learning_rate, self.rng)

    def fold_in(self, edges: Edges, side: int, link_term: Term | None = None) -> Array:
        """Return the result of `fold_in_factors` against the current table of the opposite side."""
        self._update_preconditioner(side)
        frozen = self.tables[1 - side]
        return fold_in_factors(
            self.backend, self.link_loss, self.walk_loss, edges, frozen, side, link_term
        )

    def compute_popularity(self, dislike_counts: np.ndarray) -> np.ndarray:
        """Return the popularity term, of shape (n_columns,), given each row's dislike count."""
        rows, columns = self.edges
        row_degrees = rows.degrees + dislike_counts
        return compute_device_popularity(self.backend, columns.graph, row_degrees, LOW_DEGREE_BOOST)

    def compute_principal_components(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the PCA of the column vectors under the noise distribution.

        The results are the variances in descending order, and a matrix of shape
        (n_dimensions, n_dimensions) with the corresponding components as its columns.
        """
        vectors, probabilities = self._get_noise_sample(COLUMNS)
        vectors -= probabilities @ vectors
        covariance = self._compute_second_moments(vectors, probabilities)
        variances, components = linalg.eigh(covariance, driver="evd")
        return np.maximum(variances[::-1], 1e-12), components[:, ::-1]

    def _update_preconditioner(self, side: int) -> None:
        """Overwrite `inverse_hessians[side]` and `initial_norms[side]` in `self.link_loss`."""
        loss, (vectors, probabilities) = self.link_loss, self._get_noise_sample(side)
        mean_norm = float(probabilities @ self.backend.xp.sqrt((vectors * vectors).sum(axis=1)))
        loss.initial_norms[side] = _compute_initial_norms(mean_norm)
        loss.inverse_hessians[side] = self._compute_inverse_hessian(side, loss.penalty_scales[side])

    def _compute_inverse_hessian(self, side: int, penalty: float) -> np.ndarray:
        """Return the inverse of the Hessian of O1 at zero, for a node of `side`.

        It is approximated by the second moments of the negative samples, plus `penalty` on the
        diagonal.
        """
        hessian = self._compute_second_moments(*self._get_noise_sample(1 - side))
        hessian[np.diag_indices_from(hessian)] += np.float32(penalty + MIN_HESSIAN_RIDGE)
        cholesky_factor, _ = lapack.spotrf(hessian, lower=True)
        inverse_factor, _ = lapack.strtri(cholesky_factor, lower=True)
        return inverse_factor.T @ inverse_factor

    def _compute_second_moments(self, vectors: Array, probabilities: Array) -> np.ndarray:
        """Return the weighted Gram matrix of a noise sample, whose `vectors` are overwritten."""
        vectors *= self.backend.xp.sqrt(probabilities)[:, None]
        return self.backend.to_host(vectors.T @ vectors)

    def _get_noise_sample(self, side: int) -> tuple[Array, Array]:
        """Return the distinct nodes in the first negative sample pool of `side`, on the device.

        The results are a copy of their vectors, of shape (n_samples, n_dimensions), and their
        relative frequencies, of shape (n_samples,).
        """
        nodes, probabilities = self._noise_samples[side]
        return self.backend.unpack_rows(self.tables[side][nodes]), probabilities


def _compute_initial_norms(norm: float) -> np.ndarray:
    """Return the initial norm for each degree below `N_DEGREES`. It approaches `norm`."""
    degrees = np.arange(N_DEGREES)
    return (norm * np.sqrt(degrees / (degrees + 1))).astype(np.float32)
