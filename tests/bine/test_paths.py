"""The path term, compared with dense matrix products."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse

from skembed import BiNE, datasets, save
from skembed._backend import CpuBackend
from skembed._bine.edges import BipartiteEdges, Entries
from skembed._bine.history import History, as_csr_matrix
from skembed._bine.paths import build_tables
from skembed._bine.weights import WeightScale
from skembed.metrics import ndcg_at_k
from skembed.model_selection import split_edges


def compute_transition_matrix(dense):
    return dense / dense.sum(axis=1, keepdims=True)


def compute_two_hop_percentages(dense):
    percentages = 100 * compute_transition_matrix(dense.T) @ compute_transition_matrix(dense)
    np.fill_diagonal(percentages, 0)
    return percentages


def build_path_matrix(matrix):
    edges = sparse.csr_array(matrix, dtype=np.float32)
    with CpuBackend(2) as backend:
        entries = Entries.from_history(backend, History.from_matrix(edges))
        graph = BipartiteEdges.from_entries(backend, entries, WeightScale(0, 1, 1, 1))
        table, _ = build_tables(backend, graph, [True, False], edges.nnz / edges.shape[1])
    return as_csr_matrix(table, matrix.shape[1])


def test_score_is_dot_product_plus_square_root_of_three_hop_probability():
    dense = (np.random.default_rng(0).random((40, 25)) < 0.3).astype(float)
    model = BiNE(path_weight=2, random_state=0).fit(dense)
    three_hops = compute_transition_matrix(dense) @ compute_two_hop_percentages(dense)
    expected = model.embedding_ @ model.column_embedding_.T + 2 * np.sqrt(three_hops)
    assert_allclose(model.predict(dense), expected, atol=1e-3)


def test_zero_path_weight_gives_dot_products_and_stores_no_table(tmp_path):
    matrix = datasets.make_bipartite_communities(300, 100, 4, random_state=0)[0]
    model = BiNE(path_weight=0, random_state=0).fit(matrix)
    assert model.path_weight_ == 0
    assert_allclose(model.predict(matrix), model.embedding_ @ model.column_embedding_.T, atol=1e-4)
    save(model, tmp_path / "model.skembed")
    with np.load(tmp_path / "model.skembed") as members:
        assert members["model/ranker/tables/0/indices"].size == 0


def test_path_term_improves_accuracy_with_more_communities_than_dimensions(device):
    matrix = datasets.make_bipartite_communities(
        3000, 3000, 300, inside=0.6, mean_degree=8, random_state=0
    )[0]
    train, test = split_edges(matrix, random_state=0)

    def compute_ndcg(path_weight):
        model = BiNE(16, path_weight=path_weight, device=device, random_state=0).fit(train)
        return ndcg_at_k(model.recommend(train)[0], test)

    assert compute_ndcg("auto") > 1.3 * compute_ndcg(0)


def test_path_table_subsamples_high_degree_rows_without_bias():
    dense = (np.random.default_rng(0).random((600, 150)) < 0.5).astype(float)
    actual, expected = build_path_matrix(dense).toarray(), compute_two_hop_percentages(dense)
    assert 0.01 < np.abs(actual - expected).mean() < 0.15 * expected.mean()
    assert_allclose(actual.mean(axis=0), expected.mean(axis=0), rtol=0.05)


def test_path_table_subsamples_high_degree_columns_without_bias():
    dense = (np.random.default_rng(0).random((4000, 20)) < 0.5).astype(float)
    actual, expected = build_path_matrix(dense).toarray(), compute_two_hop_percentages(dense)
    assert 0.01 < np.abs(actual - expected).mean() < 0.1 * expected.mean()
    assert_allclose(actual.mean(axis=0), expected.mean(axis=0), rtol=0.05)


def test_path_table_size_is_linear_with_hubs_on_both_sides():
    n_nodes = 100_000  # The exact table would have n_nodes ** 2 entries.
    hub_row, hub_column = np.ones((1, n_nodes)), np.ones((n_nodes, 1))
    matrix = sparse.block_array(
        [[np.ones((1, 1)), hub_row], [hub_column, sparse.eye_array(n_nodes)]]
    )
    assert build_path_matrix(matrix).nnz < 5 * n_nodes
