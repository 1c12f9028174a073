"""The input contract of both estimators: accepted formats, degenerate graphs and errors."""

import copy
from functools import cache

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from skembed import BiNE, ComE, Graph

KARATE = sparse.csr_array(nx.to_scipy_sparse_array(nx.karate_club_graph(), dtype=np.float64))


def make_csr_with_index_dtype(dtype):
    matrix = KARATE.copy()
    matrix.indices, matrix.indptr = matrix.indices.astype(dtype), matrix.indptr.astype(dtype)
    return matrix


def make_noncanonical_csr():
    """Return KARATE with duplicate entries, unsorted indices and explicit zeros."""
    entries, diagonal = KARATE.tocoo(), np.arange(34)
    rows = np.concatenate([entries.row, diagonal, entries.row])
    columns = np.concatenate([entries.col, diagonal, entries.col])
    weights = np.concatenate([entries.data / 2, np.zeros(34), entries.data / 2])
    order = np.argsort(rows, kind="stable")
    indptr = np.append(0, np.cumsum(np.bincount(rows)))
    return sparse.csr_array((weights[order], columns[order], indptr), shape=KARATE.shape)


def make_read_only_csr():
    matrix = make_noncanonical_csr()
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.flags.writeable = False
    return matrix


INPUT_FACTORIES = {
    **{
        name: lambda name=name: KARATE.asformat(name)
        for name in ["csc", "coo", "lil", "dok", "bsr", "dia"]
    },
    **{
        name: lambda name=name: KARATE.astype(name)
        for name in ["float32", "int8", "uint64", "longdouble"]
    },
    "matrix": lambda: sparse.csr_matrix(KARATE),
    "dense": KARATE.toarray,
    "float16": lambda: KARATE.toarray().astype(np.float16),
    "big-endian": lambda: KARATE.toarray().astype(">f8"),
    "list": lambda: KARATE.toarray().tolist(),
    "DataFrame": lambda: pd.DataFrame(KARATE.toarray()),
    "Graph": lambda: Graph(KARATE),
    "networkx": nx.karate_club_graph,
    "32-bit indices": lambda: make_csr_with_index_dtype(np.int32),
    "64-bit indices": lambda: make_csr_with_index_dtype(np.int64),
    "non-canonical": make_noncanonical_csr,
    "read-only": make_read_only_csr,
    "tiny scale": lambda: KARATE * 1e-300,
    "huge scale": lambda: KARATE * 1e300,
    "odd scale": lambda: KARATE * 0.37,
}


@cache
def compute_expected_embedding(estimator_class, device):
    return estimator_class(device=device, random_state=0).fit(KARATE).embedding_


@pytest.mark.parametrize("input_format", INPUT_FACTORIES)
def test_each_input_format_matches_canonical_csr(estimator, input_format):
    expected = compute_expected_embedding(type(estimator), estimator.device)
    X = INPUT_FACTORIES[input_format]()
    np.testing.assert_array_equal(estimator.fit(X).embedding_, expected)
    np.testing.assert_array_equal(estimator.transform(X), expected)


@pytest.mark.parametrize(
    "make_input",
    [
        make_noncanonical_csr,
        lambda: make_noncanonical_csr().astype(np.float32).tocoo(),
        KARATE.copy,
    ],
)
def test_input_is_not_modified(estimator, make_input):
    X = make_input()
    original_state = copy.deepcopy(vars(X))
    estimator.fit(X).score(X)
    np.testing.assert_equal(vars(X), original_state)
    assert X.data.flags.writeable


def test_int8_duplicates_do_not_overflow(estimator):
    rows, columns = [0, 0, 1, 1, 1, 2], [1, 1, 0, 0, 2, 1]
    X = sparse.coo_array((np.array([100, 100, 100, 100, 5, 5], np.int8), (rows, columns)))
    expected = clone(estimator).fit([[0, 200, 0], [200, 0, 5], [0, 5, 0]]).embedding_
    np.testing.assert_array_equal(estimator.fit(X).embedding_, expected)


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf, -np.inf])
def test_invalid_weight_error_names_entry(estimator, weight):
    X = KARATE.toarray()
    X[3, 7] = X[7, 3] = weight
    for method in (estimator.fit, clone(estimator).fit(KARATE).transform):
        with pytest.raises(ValueError, match=rf"entry \(3, 7\) is {weight}"):
            method(X)


def test_heavy_tailed_weights_do_not_diverge(estimator, planted_partition):
    upper_triangle = sparse.triu(planted_partition[0]).astype(np.float64).tocsr()
    upper_triangle.data = 10 ** np.random.default_rng(0).uniform(-30, 30, upper_triangle.nnz)
    estimator.fit(upper_triangle + upper_triangle.T)
    assert np.abs(estimator.embedding_).max() < 20
    assert np.isfinite(estimator.loss_curve_).all()


@given(st.integers(0, KARATE.nnz - 1), st.sampled_from([0, 0.5, 1.001]))
@settings(max_examples=20)
def test_single_asymmetric_entry_raises(entry_index, factor):
    X = KARATE.copy()
    X.data[entry_index] *= factor
    with pytest.raises(ValueError, match=r"to_undirected.*set directed=True"):
        ComE().fit(X)


def test_asymmetry_from_rounding_is_accepted():
    X = KARATE.copy()
    X.data *= 1 + 1e-7 * np.random.default_rng(0).random(X.nnz)
    assert ComE(n_communities=2).fit(X).n_communities_ == 2


def test_asymmetry_error_names_node_ids():
    with pytest.raises(ValueError, match=r"\('a', 'b'\) is 1"):
        ComE(directed=False).fit(nx.DiGraph([("a", "b")]))


def test_non_square_matrix_error_suggests_node_features():
    with pytest.raises(ValueError, match=r"square.*NodeFeatures"):
        ComE().fit(KARATE[:20])


def test_dataframe_columns_are_aligned_with_rows_by_id():
    names = [f"n{i}" for i in range(34)]
    frame = pd.DataFrame(KARATE.toarray(), names, names)
    model = ComE(random_state=0).fit(frame[names[::-1]])
    np.testing.assert_array_equal(model.embedding_, ComE(random_state=0).fit(KARATE).embedding_)


DEGENERATE_GRAPHS = {
    "one edge": [[0, 1], [1, 0]],
    "one self-loop": [[2.0]],
    "only self-loops": np.eye(40),
    "self-loops": KARATE + sparse.eye_array(34),
    "complete": np.ones((30, 30)),
    "many components": sparse.kron(sparse.eye_array(1500), [[0, 1], [1, 0]]),
    "path": nx.path_graph(300),
    "complete bipartite": nx.to_numpy_array(nx.complete_bipartite_graph(20, 30)),
}


@pytest.mark.parametrize("name", DEGENERATE_GRAPHS)
def test_degenerate_graph_has_finite_nonzero_embedding(estimator, name):
    X = DEGENERATE_GRAPHS[name]
    estimator.fit(X)
    assert np.isfinite(estimator.embedding_).all()
    assert estimator.embedding_.any(axis=1).all()
    np.testing.assert_array_equal(estimator.transform(X), estimator.embedding_)


@given(st.integers(2, 12), st.integers(0, 10**6), st.sampled_from([1, 2, 128]), st.data())
@settings(max_examples=60)
def test_small_graph_supports_any_n_communities(n_nodes, seed, n_components, data):
    upper_triangle = np.triu(np.random.default_rng(seed).poisson(0.4, (n_nodes, n_nodes)))
    upper_triangle[0, 1] = 1
    X = upper_triangle + upper_triangle.T
    has_edges = X.any(axis=1)
    n_communities = data.draw(st.integers(1, int(has_edges.sum())))
    covariance_type = data.draw(st.sampled_from(["full", "tied", "diag", "spherical"]))
    model = ComE(
        n_components, n_communities=n_communities, covariance_type=covariance_type, random_state=0
    ).fit(X)
    assert (model.labels_ >= 0).tolist() == has_edges.tolist()
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert np.isfinite(model.community_distances()).all()


def test_star_graph_with_200_000_leaves(estimator):
    leaves = np.arange(1, 200_001)
    star = sparse.coo_array((np.ones(len(leaves)), (0 * leaves, leaves)), shape=(200_001,) * 2)
    X = star + star.T if isinstance(estimator, ComE) else star.T.tocsr()[:, :2]
    embedding = estimator.set_params(n_components=4, max_iter=1).fit(X).embedding_
    assert np.isfinite(embedding).all()
    assert (embedding[1:] == embedding[1]).all()  # Identical rows have identical vectors.


def test_connected_components_become_communities(device):
    X = sparse.block_diag([sparse.coo_array(np.ones((size, size))) for size in (10, 20, 30)])
    labels = ComE(device=device, random_state=0).fit_predict(X)
    assert adjusted_rand_score(np.repeat([0, 1, 2], [10, 20, 30]), labels) == 1


def test_come_leaves_isolated_node_unassigned(device):
    X = sparse.block_diag([KARATE, [[0]]]).tocsr()
    model = ComE(n_communities=2, device=device, random_state=0).fit(X)
    assert not model.embedding_[-1].any()
    assert model.labels_[-1] == model.predict(X[[-1]])[0] == -1
    np.testing.assert_array_equal(model.predict_proba(X[[-1]])[0], model.weights_)
    assert not model.predict_overlapping(X[[-1]]).any()


def test_bine_recommends_popular_columns_for_empty_row(device):
    X = np.tril(np.ones((12, 8)))
    columns, _ = BiNE(device=device, random_state=0).fit(X).recommend(np.zeros((1, 8)), n=8)
    assert columns.tolist() == [list(range(8))]


def test_empty_batch_gives_empty_results(estimator):
    assert estimator.fit(KARATE).transform(KARATE[:0]).shape == (0, 128)
    assert len(estimator.predict(KARATE[:0])) == 0


@pytest.mark.parametrize("X", [np.zeros((4, 4)), KARATE * 0, np.zeros((0, 0))])
def test_graph_without_edges_raises(estimator, X):
    with pytest.raises(ValueError, match="no edges"):
        estimator.fit(X)


def test_more_communities_than_nodes_raises():
    with pytest.raises(ValueError, match="n_communities=35 is more than the 34 nodes"):
        ComE(n_communities=35).fit(sparse.block_diag([KARATE, np.zeros((9, 9))]))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_components", 0),
        ("alpha", -1),
        ("alpha", np.inf),
        ("beta", np.nan),
        ("window", 13),
        ("max_iter", 0),
        ("n_jobs", 0),
        ("learning_rate", 0),
        ("device", "tpu"),
    ],
)
def test_invalid_parameter_error_names_parameter(estimator, name, value):
    with pytest.raises(ValueError, match=name):
        estimator.set_params(**{name: value}).fit(KARATE)


def test_node_count_above_int32_range_raises(estimator):
    with pytest.raises(ValueError, match="limit is 2,147,483,647"):
        estimator.fit(sparse.coo_array(([1, 1], ([0, 1], [1, 0])), shape=(2**31, 2**31)))


def test_fit_exceeding_memory_raises(estimator):
    X = sparse.coo_array(([1, 1], ([0, 1], [1, 0])), shape=(2**31 - 1, 2**31 - 1))
    with pytest.raises(ValueError, match=r"needs about [\d,.]+ GB.*Lower n_components"):
        estimator.set_params(n_components=4096).fit(X)


def test_mixture_exceeding_memory_raises():
    with pytest.raises(MemoryError, match="covariance_type"):
        ComE(4096, n_communities=10**4, covariance_type="full").fit(sparse.eye_array(10**4))


def test_prediction_exceeding_memory_raises():
    n_columns = 50_000
    biadjacency = KARATE.copy()
    biadjacency.resize((34, n_columns))
    model = BiNE(2, max_iter=1, random_state=0).fit(biadjacency)
    with pytest.raises(MemoryError, match=r"needs about .*recommend"):
        model.predict(sparse.csr_array((20_000_000, n_columns)))  # 10**12 scores.


@pytest.mark.parametrize("learning_rate", [1e3, 1e30])
def test_divergence_error_names_learning_rate(learning_rate):
    with pytest.raises(ValueError, match="Lower learning_rate"):
        BiNE(regularization=0, learning_rate=learning_rate).fit(KARATE)
