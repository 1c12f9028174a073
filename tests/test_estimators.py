"""Contracts of both estimators: scikit-learn's API, determinism, batch invariance, warm starts."""

import contextlib
import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from skembed import BiNE, ComE, Graph, datasets
from skembed._backend import DeviceError, open_backend


def get_expected_failed_checks(estimator):
    reason = "The check expects predictions with the shape of a classifier's."
    return dict.fromkeys(["check_estimator_sparse_array", "check_estimator_sparse_matrix"], reason)


@parametrize_with_checks(
    [ComE(8), ComE(8, directed=True), BiNE(8)], expected_failed_checks=get_expected_failed_checks
)
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def large_adjacency():
    """A weighted graph that is large enough to be split across threads."""
    upper = sparse.triu(datasets.make_communities(3000, 5, random_state=1)[0]).tocsr()
    upper.data = np.random.default_rng(0).integers(1, 4, upper.nnz).astype(np.float32)
    return sparse.csr_array(upper + upper.T)


@pytest.fixture(scope="module")
def adjacency(planted_partition):
    return planted_partition[0]


@pytest.fixture(scope="module", params=[ComE, BiNE])
def unfitted_model(request, device):
    return request.param(device=device, random_state=0, n_jobs=2)


@pytest.fixture(scope="module")
def large_model(unfitted_model, large_adjacency):
    """A model fitted to `large_adjacency`. Tests must not modify it."""
    return clone(unfitted_model).fit(large_adjacency)


@pytest.fixture(scope="module")
def pickled_model(unfitted_model, adjacency):
    return pickle.dumps(clone(unfitted_model).fit(adjacency))


@pytest.fixture
def model(pickled_model):
    """A new copy of a model fitted to `adjacency`."""
    return pickle.loads(pickled_model)


@pytest.mark.parametrize("n_jobs", [1, 7])
def test_fit_is_bitwise_independent_of_n_jobs(large_model, large_adjacency, n_jobs):
    model = clone(large_model).set_params(n_jobs=n_jobs).fit(large_adjacency)
    rows = large_adjacency[:50]
    assert_array_equal(model.embedding_, large_model.embedding_)
    assert_array_equal(model.predict(rows), large_model.predict(rows))
    assert model.loss_curve_ == large_model.loss_curve_


def test_fit_depends_on_random_state(model, adjacency):
    other = clone(model).set_params(random_state=1).fit(adjacency)
    assert not np.array_equal(other.embedding_, model.embedding_)


def test_fit_transform_returns_copy_of_embedding(estimator, adjacency):
    embedding = estimator.fit_transform(adjacency)
    assert_array_equal(embedding, estimator.embedding_)
    assert not np.shares_memory(embedding, estimator.embedding_)


def test_transform_reproduces_embedding(large_model, large_adjacency):
    assert_array_equal(large_model.transform(large_adjacency), large_model.embedding_)


def test_queries_are_batch_invariant(large_model, large_adjacency):
    low_degree_rows = np.argsort(np.diff(large_adjacency.indptr))[:5]
    rows = [2999, 7, 7, 1500, *low_degree_rows]
    for name in ("transform", "predict", "predict_proba"):
        if hasattr(large_model, name):
            method = getattr(large_model, name)
            single_results = np.concatenate([method(large_adjacency[[row]]) for row in rows])
            assert_array_equal(method(large_adjacency)[rows], single_results)


def test_pickle_round_trip_is_bitwise_identical(large_model, large_adjacency):
    unpickled = pickle.loads(pickle.dumps(large_model))
    assert_array_equal(unpickled.transform(large_adjacency), large_model.embedding_)


def test_cpu_transform_matches_training_device(model, adjacency):
    model.set_params(device="cpu")
    assert_allclose(model.transform(adjacency), model.embedding_, atol=0.02)


def test_set_params_does_not_change_fitted_model(model, adjacency):
    model.set_params(n_components=3, alpha=9, window=1, learning_rate=1)
    assert_array_equal(model.transform(adjacency), model.embedding_)


def test_fitted_model_does_not_retain_input(estimator, adjacency):
    matrix = adjacency.copy()
    estimator.fit(matrix)
    matrix.indices[:] = 0
    assert_array_equal(estimator.transform(adjacency), estimator.embedding_)


def test_loss_decreases(model):
    assert len(model.loss_curve_) == model.n_iter_ == model.max_iter
    assert model.loss_curve_[-1] < model.loss_curve_[0]


def test_fit_is_silent_by_default(estimator, adjacency, capsys):
    estimator.fit(adjacency[:100, :100])
    assert capsys.readouterr() == ("", "")


def test_verbose_shows_progress(estimator, adjacency, capsys):
    estimator.set_params(verbose=1).fit(adjacency[:100, :100])
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("error_type", [KeyboardInterrupt, MemoryError])
def test_failed_refit_leaves_model_unchanged(model, large_adjacency, error_type):
    class FailingStream(io.StringIO):
        """Raises when the progress bar announces the last stage, which follows the training."""

        has_failed = False

        def write(self, text):
            if "fold-in" in text and not self.has_failed:
                self.has_failed = True
                raise error_type
            return super().write(text)

    model.set_params(warm_start=True, verbose=1)
    expected = pickle.dumps(model)
    with contextlib.redirect_stderr(FailingStream()), pytest.raises(error_type):
        model.fit(large_adjacency)
    assert pickle.dumps(model) == expected


NODE_IDS = [("node", index) for index in range(600)]


@pytest.fixture(scope="module")
def model_with_ids(unfitted_model, adjacency):
    return clone(unfitted_model).fit(Graph(adjacency, NODE_IDS))


def test_pandas_output_is_indexed_by_id(estimator, adjacency):
    frame = estimator.set_output(transform="pandas").fit_transform(Graph(adjacency, NODE_IDS))
    assert frame.index.tolist() == estimator.vectors().index.tolist() == NODE_IDS
    assert frame.columns.tolist() == estimator.get_feature_names_out().tolist()


def test_query_columns_are_matched_by_id(model_with_ids, adjacency):
    # The neighbors of node 5 in reverse order, and one id that was not fitted.
    neighbors = [NODE_IDS[index] for index in adjacency[[5]].indices[::-1]]
    query = Graph.from_edges([("new", node) for node in [*neighbors, "unknown"]], bipartite=True)
    assert_array_equal(model_with_ids.vectors(query).loc["new"], model_with_ids.embedding_[5])


def test_query_with_only_unknown_ids_raises(model_with_ids):
    with pytest.raises(ValueError, match="None of the ids"):
        model_with_ids.transform(Graph.from_edges([("a", "b")]))


def compute_mean_cosine(first, second):
    """Return the mean cosine of corresponding rows, without the degree coordinate."""
    first, second = first[:, :-1], second[:, :-1]
    norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1) + 1e-9
    return np.mean((first * second).sum(axis=1) / norms)


def compute_accuracy(embedding, classes):
    return cross_val_score(LogisticRegression(), embedding, classes, cv=3).mean()


@pytest.fixture(scope="module")
def grown_graph():
    """An adjacency matrix whose last 300 nodes are new, and the classes of its nodes."""
    return datasets.make_communities(2000, 5, inside=0.6, random_state=2)


@pytest.fixture(scope="module")
def cold_start_embedding(unfitted_model, grown_graph):
    return clone(unfitted_model).fit_transform(grown_graph[0])


@pytest.mark.parametrize("match_by_id", [False, True])
def test_warm_start_keeps_old_vectors_and_learns_new_nodes(
    unfitted_model, grown_graph, cold_start_embedding, match_by_id
):
    adjacency, classes = grown_graph
    order = np.arange(2000)[::-1] if match_by_id else np.arange(2000)
    old_graph, new_graph = adjacency[:1700, :1700], adjacency[order][:, order]
    if match_by_id:
        old_graph, new_graph = Graph(old_graph), Graph(new_graph, order)
    model = clone(unfitted_model)
    old_embedding = model.fit_transform(old_graph)
    embedding = model.set_params(warm_start=True).fit_transform(new_graph)[order]

    assert model.n_iter_ < model.max_iter
    assert compute_mean_cosine(old_embedding, embedding[:1700]) > 0.75
    assert compute_mean_cosine(old_embedding, cold_start_embedding[:1700]) < 0.75
    cold_start_accuracy = compute_accuracy(cold_start_embedding, classes)
    assert compute_accuracy(embedding, classes) > cold_start_accuracy - 0.02


def test_warm_start_rejects_matrix_with_fewer_nodes(model, adjacency):
    with pytest.raises(ValueError, match="to remove nodes, fit on a Graph"):
        model.set_params(warm_start=True).fit(adjacency[:500, :500])


def test_warm_start_rejects_graph_without_fitted_ids(model_with_ids, adjacency):
    model = pickle.loads(pickle.dumps(model_with_ids)).set_params(warm_start=True)
    with pytest.raises(ValueError, match="none of its 600 ids was fitted"):
        model.fit(Graph(adjacency, [f"other {index}" for index in range(600)]))


def test_warm_start_rejects_changed_n_components(model, adjacency):
    with pytest.raises(ValueError, match="cannot change n_components from 128 to 8"):
        model.set_params(warm_start=True, n_components=8).fit(adjacency)


def is_cuda_available():
    try:
        open_backend("cuda", 1).close()
    except DeviceError:
        return False
    return True


@pytest.fixture
def without_gpu():
    if is_cuda_available():
        pytest.skip("A GPU is available.")


@pytest.mark.usefixtures("without_gpu")
def test_cuda_fit_without_gpu_raises(estimator, adjacency):
    with pytest.raises(DeviceError, match="device='cpu'"):
        estimator.set_params(device="cuda").fit(adjacency)


@pytest.mark.usefixtures("without_gpu")
def test_cuda_query_without_gpu_falls_back_to_cpu(model, adjacency):
    with pytest.warns(UserWarning, match="runs on the CPU"):
        embedding = model.set_params(device="cuda").transform(adjacency)
    assert_array_equal(embedding, model.embedding_)


def test_allocation_beyond_gpu_memory_raises():
    if not is_cuda_available():
        pytest.skip("No GPU is available.")
    with open_backend("cuda", 1) as backend, pytest.raises(MemoryError, match="GPU"):
        backend.check_device_memory(2e12)
