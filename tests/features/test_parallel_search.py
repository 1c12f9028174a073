"""Searches on joblib's back ends: identical scores, no oversubscription, no copies of the graph."""

import gc
import os
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import Pipeline

from skembed import ComE, Graph, NodeFeatures, datasets
from skembed._utils.resources import count_threads

pytestmark = pytest.mark.slow
distributed = pytest.importorskip("distributed")

ADJACENCY, LABELS = datasets.make_communities(500, 3, mean_degree=80, inside=0.6, random_state=0)
NODE_IDS = np.array([f"n{index}" for index in range(len(LABELS))], dtype=object)
GRAPH = Graph(ADJACENCY, NODE_IDS)
N_WORKERS = 2
FOLDS = KFold(N_WORKERS + 1, shuffle=True, random_state=0)  # Some worker must fit a setting twice.
BETAS = [0.0, 0.4]
COME_PARAMS = {"n_components": 8, "n_communities": 3, "max_iter": 1, "n_walks": 1}


def make_classifier(features):
    return Pipeline([("features", features), ("classifier", LogisticRegression())])


def make_node_features(graph=GRAPH):
    return NodeFeatures(ComE(**COME_PARAMS, random_state=0), graph)


def run_search(features, X, parameter_name, n_jobs):
    """Return the test scores of a search over BETAS, of shape (n_folds, n_settings)."""
    search = GridSearchCV(
        make_classifier(features),
        {parameter_name: BETAS},
        cv=FOLDS,
        scoring="neg_log_loss",
        n_jobs=n_jobs,
        error_score="raise",
        refit=False,
    ).fit(X, LABELS)
    folds = range(search.n_splits_)
    return np.array([search.cv_results_[f"split{fold}_test_score"] for fold in folds])


def run_inductive_search(n_jobs):
    return run_search(ComE(**COME_PARAMS, random_state=0), ADJACENCY, "features__beta", n_jobs)


def run_transductive_search(n_jobs, graph=GRAPH, node_ids=NODE_IDS):
    return run_search(make_node_features(graph), node_ids, "features__estimator__beta", n_jobs)


@pytest.fixture(autouse=True)
def _configure_memory_mapping():
    """Memory-map ADJACENCY in every test, because changing `max_nbytes` restarts loky's workers."""
    with joblib.parallel_config(max_nbytes="100K"):
        yield


@pytest.fixture(scope="module", params=[run_inductive_search, run_transductive_search])
def search_function(request):
    return request.param


@pytest.fixture(scope="module")
def serial_scores(search_function):
    return search_function(n_jobs=None)


@pytest.fixture(scope="module")
def client():
    cluster = distributed.LocalCluster(
        n_workers=N_WORKERS,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def message_sizes(monkeypatch):
    """The size in bytes of each message that the Dask client and scheduler send."""
    sizes = []
    to_frames = distributed.comm.tcp.to_frames

    async def record_message_size(*args, **kwargs):
        frames = await to_frames(*args, **kwargs)
        sizes.append(sum(memoryview(frame).nbytes for frame in frames))
        return frames

    monkeypatch.setattr(distributed.comm.tcp, "to_frames", record_message_size)
    return sizes


@pytest.mark.parametrize("joblib_backend", ["threading", "loky"])
def test_local_search_matches_serial_search(search_function, serial_scores, joblib_backend):
    NodeFeatures.clear_cache()
    with joblib.parallel_config(backend=joblib_backend):
        assert_array_equal(search_function(n_jobs=N_WORKERS), serial_scores)


@pytest.mark.usefixtures("client")
def test_dask_search_matches_serial_search(search_function, serial_scores):
    with joblib.parallel_config(backend="dask"):
        assert_array_equal(search_function(n_jobs=-1), serial_scores)


@pytest.mark.usefixtures("client")
def test_graph_file_is_not_sent_to_dask_workers(message_sizes, tmp_path):
    path = tmp_path / "graph.npz"
    sparse.save_npz(path, ADJACENCY)
    with joblib.parallel_config(backend="dask"):
        actual = run_transductive_search(n_jobs=-1, graph=path, node_ids=np.arange(len(LABELS)))
    assert max(message_sizes) < len(pickle.dumps(ADJACENCY)) / 4
    assert_array_equal(actual, run_transductive_search(n_jobs=None))


def test_scattered_pipeline_fits_after_original_is_deleted(client):
    pipeline = make_classifier(make_node_features(Graph(ADJACENCY, NODE_IDS)))
    expected = clone(pipeline).fit(NODE_IDS, LABELS).predict_proba(NODE_IDS)
    pipeline_future = client.scatter(pipeline)
    del pipeline
    gc.collect()
    fitted = client.submit(Pipeline.fit, pipeline_future, NODE_IDS, LABELS).result(timeout=60)
    assert_array_equal(fitted.predict_proba(NODE_IDS), expected)


@pytest.mark.parametrize("joblib_backend", ["loky", "dask"])
def test_workers_do_not_oversubscribe_cores(joblib_backend, request):
    if joblib_backend == "dask":
        request.getfixturevalue("client")
    with joblib.parallel_config(backend=joblib_backend):
        tasks = (joblib.delayed(count_threads)(-1) for _ in range(2 * N_WORKERS))
        thread_counts = joblib.Parallel(N_WORKERS)(tasks)
    assert N_WORKERS * max(thread_counts) <= max(joblib.cpu_count(), N_WORKERS)


@pytest.mark.parametrize(
    ("use_disk_cache", "max_fits_per_setting"), [(False, N_WORKERS), (True, 1)]
)
def test_loky_embeds_once_per_cache(tmp_path, use_disk_cache, max_fits_per_setting):
    log_path = str(tmp_path / "fits.log")

    class LoggingComE(ComE):
        def fit(self, X, y=None):
            with open(log_path, "a") as log_file:
                log_file.write(f"{os.getpid()} {self.beta} {self.random_state}\n")
            return super().fit(X)

    memory = tmp_path / "cache" if use_disk_cache else True
    features = NodeFeatures(LoggingComE(**COME_PARAMS), ADJACENCY, memory=memory)
    run_search(features, np.arange(len(LABELS)), "features__estimator__beta", N_WORKERS)

    fits = [tuple(line.split()) for line in Path(log_path).read_text().splitlines()]
    assert len(set(fits)) == len(fits)
    assert len(fits) <= len(BETAS) * max_fits_per_setting
    assert len({seed for _, _, seed in fits}) == 1


def test_loky_memory_maps_one_file_for_all_fits():
    def get_graph_inode(pipeline, X, y):
        return os.stat(pipeline["features"].graph.matrix.indices.filename).st_ino

    pipeline = make_classifier(make_node_features())
    results = cross_validate(
        pipeline, NODE_IDS, LABELS, cv=FOLDS, scoring=get_graph_inode, n_jobs=N_WORKERS
    )
    assert np.ptp(results["test_score"]) == 0
