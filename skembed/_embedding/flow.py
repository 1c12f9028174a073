"""Flow features of a directed graph: the leading singular vectors of its net flow A − Aᵀ.

Nodes get similar vectors if they send to the same groups and receive from the same groups. These
span the leading eigenspaces of the Hermitian matrix of Cucuringu, Li, Sun and Zanetti, "Hermitian
matrices for clustering directed graphs: insights and applications" (AISTATS 2020). They are found
by subspace iteration, in O(n_edges) time.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from skembed._backend.kernels import PANEL_WIDTH
from skembed._backend.primitives import Array, Backend
from skembed._embedding.directed_rows import DirectedRows
from skembed._embedding.tables import compute_gram_matrix, make_random_table, multiply_table
from skembed._utils.records import check_array, check_field

N_FLOW_DIMENSIONS = PANEL_WIDTH
FLOW_SCALE = 4.0
N_ROUNDS, N_WARM_START_ROUNDS = 3, 1  # Each ends with an orthonormalization.
N_PRODUCTS_PER_ROUND = 4
MIN_RELATIVE_GAIN = 1e-3  # A weaker axis holds only the rounding error of bfloat16.
MAX_ALIGNMENT_SAMPLE_SIZE = 4096


class FlowModel(NamedTuple):
    """The singular vectors of the regularized net flow.

    Attributes
    ----------
    table : ndarray of shape (n_nodes + 1, N_FLOW_DIMENSIONS // 2)
        Embedding table of the vectors, by decreasing singular value.
    scales : float32 array of shape (N_FLOW_DIMENSIONS,)
        Each singular value's distance to the last one, relative to the first one. The bulk of the
        spectrum, which is noise, therefore fades.
    degree_offset : float
        A row is damped by ``degree / (degree + degree_offset)``, so that the vectors do not
        localize on nodes of low degree.
    """

    table: np.ndarray
    scales: np.ndarray
    degree_offset: float

    @classmethod
    def fit(
        cls,
        backend: Backend,
        rows: DirectedRows,
        rng: np.random.Generator,
        initial_table: Array = None,
    ) -> Self:
        """Decompose the square graph `rows`. `initial_table` is a warm start's, on the device."""
        degrees, strengths = rows.degrees.sum(axis=0), rows.strengths.sum(axis=0)
        degree_offset = float(degrees.sum() / np.count_nonzero(degrees))
        out_factors, in_factors = backend.to_device(tuple(_compute_factors(rows, degree_offset)))
        # The operator is skew-symmetric in the inner product with these weights.
        node_weights = strengths / strengths.max() * (1 + degree_offset / np.maximum(degrees, 1))
        row_scales = np.sqrt(node_weights / node_weights.mean()).astype(np.float32)
        row_scales = backend.to_device(row_scales)

        noise_scales = backend.xp.full(
            rows.n_rows, 1 if initial_table is None else 0.03, np.float32
        )
        table = make_random_table(
            backend, noise_scales, N_FLOW_DIMENSIONS, int(rng.integers(2**62))
        )
        if initial_table is not None:  # The noise keeps the columns independent.
            backend.propagate(rows.outgoing, None, initial_table, initial_table, table, 0, 1, 1)
        product = backend.allocate_table(rows.n_rows, N_FLOW_DIMENSIONS)
        for _ in range(N_ROUNDS if initial_table is None else N_WARM_START_ROUNDS):
            for _ in range(N_PRODUCTS_PER_ROUND):
                backend.propagate(rows.outgoing, out_factors, table, product, product, 1, 0, 0)
                backend.propagate(rows.incoming, in_factors, table, product, product, -1, 0, 1)
                table, product = product, table
            gains = _orthonormalize_columns(backend, table, row_scales)
        singular_values = gains ** (1 / N_PRODUCTS_PER_ROUND)
        scales = (singular_values - singular_values[-1]) / singular_values[0]
        return cls(backend.to_host(table), scales.astype(np.float32), degree_offset)

    def align_with(self, backend: Backend, previous_table: Array, previous: Self) -> Self:
        """Return the model with the rotation that best matches a `previous` one, and its scales.

        `previous_table` is on the device, with the rows of `table`.
        """
        table = backend.copy_table(backend.to_device(self.table))
        sample = slice(None, None, 1 + len(table) // MAX_ALIGNMENT_SAMPLE_SIZE)
        vectors, targets = (
            backend.to_host(backend.unpack_rows(each[sample])) for each in (table, previous_table)
        )
        rotation, _ = linalg.orthogonal_procrustes(vectors, targets * previous.scales)
        multiply_table(backend, table, rotation)
        return self._replace(table=backend.to_host(table), scales=previous.scales)

    def compute_features(self, backend: Backend, rows: DirectedRows, out: np.ndarray) -> None:
        """Write the leading flow features of `rows` to the host array `out`, of shape (n_rows, n).

        They are the mean vector of a row's out-neighbors minus that of its in-neighbors, each
        weighted by its fraction of the row's edges.
        """
        table, n_columns = backend.to_device(self.table), out.shape[1]
        out_factors, in_factors = _compute_factors(rows, self.degree_offset)[:, :, None]
        scales = FLOW_SCALE * self.scales[:n_columns]

        def fill_chunk(chunk: slice) -> None:
            out_means, in_means = (
                backend.to_host(backend.fold_in(graph, chunk, table, 0))[:, :n_columns]
                for graph in (rows.outgoing, rows.incoming)
            )
            out[chunk] = scales * (out_factors[chunk] * out_means - in_factors[chunk] * in_means)

        backend.run_row_chunks(fill_chunk, rows.n_rows, N_FLOW_DIMENSIONS)

    def check_fields(self, n_nodes: int) -> None:
        """Raise ValueError if a field's dtype, shape or range is inconsistent with `n_nodes`."""
        check_array("table", self.table, np.uint32, n_nodes + 1, N_FLOW_DIMENSIONS // 2)
        check_array("scales", self.scales, np.float32, N_FLOW_DIMENSIONS)
        check_field("degree_offset", self.degree_offset > 0, "expected a positive value")


def _compute_factors(rows: DirectedRows, degree_offset: float) -> np.ndarray:
    """Return the float32 (2, n_rows) coefficients of each row's out-mean and in-mean."""
    degrees = rows.degrees.sum(axis=0)
    return (rows.weight_fractions * (degrees / (degrees + degree_offset))).astype(np.float32)


def _orthonormalize_columns(backend: Backend, table: Array, row_scales: Array) -> np.ndarray:
    """Rotate `table` to the principal axes of ``row_scales * table``, each with a mean square of 1.

    Returns the axes' previous root mean squares, in descending order.
    """
    gram = compute_gram_matrix(backend, table, row_scales)
    mean_squares, axes = np.linalg.eigh(gram / len(row_scales))
    min_mean_square = max(MIN_RELATIVE_GAIN**2 * mean_squares[-1], 1e-24)
    gains = np.sqrt(np.maximum(mean_squares[::-1], min_mean_square))
    multiply_table(backend, table, axes[:, ::-1] / gains)
    return gains
