"""Kernel-level tests of each training step in isolation."""

import numpy as np
import pytest
from scipy import optimize, sparse, special

from skembed import BiNE, datasets
from skembed._backend import CpuBackend
from skembed._bine.edges import BipartiteEdges, Edges, Entries
from skembed._bine.fold_in import fold_in_factors, initialize_factors
from skembed._bine.history import History
from skembed._bine.link_loss import LinkLoss
from skembed._bine.minhash import compute_minhash_signatures
from skembed._bine.model import COLUMNS, ROWS
from skembed._bine.objective import Objective
from skembed._bine.walk_loss import WalkParameters
from skembed._bine.weights import WeightScale
from skembed._graph.csr import as_csr_arrays

N_DIMENSIONS = 32
MATRIX, *LABELS = datasets.make_bipartite_communities(900, 400, 8, inside=0.9, random_state=0)
LEARNING_RATES = np.linspace(0.3, 0, 20, endpoint=False)


@pytest.fixture
def objective():
    """An objective on MATRIX whose tables hold Gaussian noise."""
    rng = np.random.default_rng(0)
    link_loss = LinkLoss.from_parameters(
        N_DIMENSIONS, negative_weight=25, regularization=0.3, learning_rates=[0.4, 0.4], rng=rng
    )
    weight_scale = WeightScale(0, weight_unit=1, weight_exponent=1, typical_weight=1)
    with CpuBackend(1) as backend:
        entries = Entries.from_history(backend, History.from_matrix(MATRIX))
        graph = BipartiteEdges.from_entries(backend, entries, weight_scale)
        objective = Objective(backend, graph, link_loss, rng)
        for n_nodes in MATRIX.shape:
            table = backend.allocate_table(n_nodes, N_DIMENSIONS)
            backend.pack_rows(rng.normal(0, 0.1, (n_nodes, N_DIMENSIONS)), table[:-1])
            objective.tables.append(table)
        yield objective


def compute_neighbor_accuracy(objective, side):
    """Return the fraction of the nodes of `side` whose nearest neighbor has the same label."""
    vectors = objective.backend.unpack_rows(objective.tables[side][:-1])
    correlations = np.corrcoef(vectors)
    np.fill_diagonal(correlations, -1)
    return np.mean(LABELS[side][correlations.argmax(axis=1)] == LABELS[side])


def test_link_term_recovers_communities_from_noise(objective):
    for learning_rate in LEARNING_RATES:
        objective.run_link_epoch(ROWS, learning_rate)
        objective.run_link_epoch(COLUMNS, learning_rate)
    assert compute_neighbor_accuracy(objective, ROWS) > 0.9
    assert compute_neighbor_accuracy(objective, COLUMNS) > 0.9


@pytest.mark.parametrize("side", [ROWS, COLUMNS])
def test_walk_term_recovers_communities_of_its_side_only(objective, side):
    objective.prepare_walk_terms(
        WalkParameters(
            centrality="hits",
            min_walks=8,
            max_walks=8,
            stop_probability=0.15,
            window=5,
            negative_sampling="lsh",
        )
    )
    for learning_rate in LEARNING_RATES:
        objective.run_walk_epoch(side, learning_rate)
    assert compute_neighbor_accuracy(objective, side) > 0.8
    assert compute_neighbor_accuracy(objective, 1 - side) < 0.3


def test_initialization_recovers_communities(objective):
    objective.initialize_tables()
    assert compute_neighbor_accuracy(objective, ROWS) > 0.9
    assert compute_neighbor_accuracy(objective, COLUMNS) > 0.9


def test_fold_in_approaches_minimum_of_link_loss():
    model, backend = BiNE(N_DIMENSIONS, random_state=0).fit(MATRIX)._model, CpuBackend(1)
    rows = MATRIX[:8]
    edges = Edges.from_history(backend, model.weight_scale.convert_matrix(rows))
    loss, column_table = model.link_loss, model.tables[COLUMNS]
    column_vectors, initial_vectors, final_vectors = (
        backend.unpack_rows(table[:-1]).astype(np.float64)
        for table in (
            column_table,
            initialize_factors(backend, loss, edges, column_table, ROWS),
            fold_in_factors(backend, loss, None, edges, column_table, ROWS),
        )
    )
    pool, counts = np.unique(loss.negative_sample_pools[COLUMNS, 0], return_counts=True)
    negatives, frequencies = column_vectors[pool], counts / counts.sum()

    def compute_loss(vector, positives):
        degree, bias = len(positives), loss.logit_bias
        n_negatives = loss.noise_scales[ROWS] * degree ** loss.noise_exponents[ROWS]
        positive_loss = -special.log_expit(positives @ vector + bias).sum()
        negative_loss = -n_negatives * special.log_expit(-(negatives @ vector) - bias) @ frequencies
        penalty = loss.penalty_scales[ROWS] * degree * (vector @ vector) / 2
        return positive_loss + loss.negative_weight * negative_loss + penalty

    excess_losses = []
    for row in range(rows.shape[0]):
        positives = column_vectors[rows[[row]].indices]
        minimum = optimize.minimize(
            compute_loss, final_vectors[row], args=(positives,), options={"maxiter": 10}
        ).fun
        vectors = np.zeros(N_DIMENSIONS), initial_vectors[row], final_vectors[row]
        excess_losses.append([compute_loss(vector, positives) - minimum for vector in vectors])
    zero_excess, initial_excess, final_excess = np.sum(excess_losses, axis=0)
    assert final_excess < initial_excess < 0.2 * zero_excess
    assert final_excess < 0.1 * zero_excess


def test_minhash_collision_rate_equals_jaccard_similarity():
    # Rows i and i + 1000 have four columns each and share two: a Jaccard similarity of 1/3.
    columns = np.arange(6000).reshape(1000, 6)
    indices = np.vstack([columns[:, :4], columns[:, 2:]]).ravel()
    edges = sparse.csr_array((np.ones(indices.size), indices, 4 * np.arange(2001)))
    signatures = compute_minhash_signatures(CpuBackend(1), as_csr_arrays(edges), 0)
    first_bands, second_bands = signatures.view(np.uint16).reshape(2, -1)
    assert np.mean(first_bands == second_bands) == pytest.approx(1 / 3, abs=0.03)
