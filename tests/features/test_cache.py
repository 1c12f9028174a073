"""Caching of embeddings and of graph files."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV
from sklearn.pipeline import make_pipeline

from skembed import ComE, Graph, NodeFeatures
from skembed._features.cache import CacheKey, EmbeddingCache
from tests.features.samples import (
    ADJACENCY,
    BIADJACENCY,
    GRAPH,
    LABELS,
    NODE_IDS,
    QUERY_INDICES,
    make_bine,
    make_recording_come,
)


def embed_nodes(graph=ADJACENCY, memory=True, **estimator_params):
    features = NodeFeatures(make_recording_come(**estimator_params), graph, memory=memory)
    return features.fit_transform(range(120))


def test_matrix_formats_share_cache_entry(reference_come, fitted_betas):
    int64_adjacency = sparse.csr_array(
        (ADJACENCY.data, ADJACENCY.indices.astype(np.int64), ADJACENCY.indptr.astype(np.int64))
    )
    for graph in (ADJACENCY, ADJACENCY.tocoo(), ADJACENCY.toarray(), int64_adjacency):
        assert_array_equal(embed_nodes(graph), reference_come.embedding_)
    assert len(fitted_betas) == 1


def test_cache_hit_keeps_own_ids_and_n_jobs(fitted_betas):
    embed_nodes()
    estimator = NodeFeatures(make_recording_come(n_jobs=1), GRAPH).fit().estimator_
    assert len(fitted_betas) == 1
    assert estimator.n_jobs == 1
    assert estimator.vectors().index.tolist() == NODE_IDS


@pytest.mark.parametrize(
    "random_state",
    [0, None, np.random.RandomState(0), np.random.default_rng(0)],
    ids=["int", "None", "RandomState", "Generator"],
)
@pytest.mark.parametrize("n_jobs", [None, 3])
def test_grid_search_embeds_once_per_setting(fitted_betas, random_state, n_jobs):
    features = NodeFeatures(make_recording_come(random_state=random_state), GRAPH)
    pipeline = make_pipeline(features, LogisticRegression())
    grid = {
        "logisticregression__fit_intercept": [True, False],
        "nodefeatures__estimator__beta": [0, 0.5],
    }
    with joblib.parallel_config(backend="threading"):
        search = GridSearchCV(pipeline, grid, cv=3, n_jobs=n_jobs).fit(NODE_IDS, LABELS)
    assert sorted(fitted_betas) == [0, 0.5]
    assert search.best_score_ > 0.9


def test_halving_search_embeds_once_per_setting(fitted_betas):
    pipeline = make_pipeline(NodeFeatures(make_recording_come(), GRAPH), LogisticRegression())
    grid = {"nodefeatures__estimator__beta": [0, 0.1, 0.2, 0.3]}
    search = HalvingGridSearchCV(pipeline, grid, cv=2, factor=2, random_state=0)
    search.fit(NODE_IDS, LABELS)
    assert search.n_iterations_ > 1
    assert fitted_betas == [0, 0.1, 0.2, 0.3]


def test_concurrent_threads_embed_once(fitted_betas):
    n_threads = 6
    barrier = threading.Barrier(n_threads)

    def embed_after_barrier():
        barrier.wait(timeout=60)
        return embed_nodes()

    with ThreadPoolExecutor(n_threads) as executor:
        futures = [executor.submit(embed_after_barrier) for _ in range(n_threads)]
    assert len({future.result().tobytes() for future in futures}) == 1
    assert len(fitted_betas) == 1


def test_modifying_graph_in_place_affects_only_next_fit():
    graph = Graph(BIADJACENCY.copy(), NODE_IDS[:90])
    features = NodeFeatures(make_bine(), graph).fit()
    original_vectors = features.transform(NODE_IDS[:90])
    graph.matrix.data[::2] = 5
    graph.row_ids[:] = graph.row_ids[::-1].copy()
    assert_array_equal(features.transform(NODE_IDS[:90]), original_vectors)
    assert_array_equal(features.fit_transform(graph.row_ids), make_bine().fit_transform(graph))


def test_modifying_results_does_not_affect_cache(reference_come, fitted_betas):
    features = NodeFeatures(make_recording_come(), ADJACENCY).fit()
    features.transform(QUERY_INDICES)[:] = 0
    assert_array_equal(features.transform(range(120)), reference_come.embedding_)
    features.estimator_.labels_[:] = 0
    other_features = NodeFeatures(make_recording_come(), ADJACENCY).fit()
    assert_array_equal(other_features.estimator_.labels_, reference_come.labels_)
    assert len(fitted_betas) == 1


def test_set_params_affects_only_next_fit(reference_come, fitted_betas):
    features = NodeFeatures(make_recording_come(), ADJACENCY).fit()
    features.set_params(estimator__beta=0.9, communities=True)
    assert_array_equal(features.transform(range(120)), reference_come.embedding_)
    assert_array_equal(features.fit_transform(range(120))[:, :8], embed_nodes(beta=0.9))
    assert fitted_betas == [ComE().beta, 0.9]


@pytest.mark.parametrize("memory", [None, False, joblib.Memory(None)])
def test_caching_can_be_disabled(fitted_betas, memory):
    assert_array_equal(embed_nodes(memory=memory), embed_nodes(memory=memory))
    assert len(fitted_betas) == 2


def test_clear_cache_forces_refit(fitted_betas):
    embed_nodes()
    NodeFeatures.clear_cache()
    embed_nodes()
    assert len(fitted_betas) == 2


def test_disk_cache_persists_after_clear_cache(reference_come, fitted_betas, tmp_path):
    for memory in (tmp_path, str(tmp_path), joblib.Memory(str(tmp_path), mmap_mode="r", verbose=0)):
        NodeFeatures.clear_cache()
        assert_array_equal(embed_nodes(memory=memory), reference_come.embedding_)
    assert len(fitted_betas) == 1


def test_disk_cache_is_invalidated_by_package_version(fitted_betas, tmp_path, monkeypatch):
    embed_nodes(memory=tmp_path)
    monkeypatch.setattr("skembed._features.cache.__version__", "999")
    embed_nodes(memory=tmp_path)
    assert len(fitted_betas) == 2


@pytest.mark.parametrize("random_state", [0, None])
def test_pipeline_memory(fitted_betas, tmp_path, random_state):
    features = NodeFeatures(make_recording_come(random_state=random_state), GRAPH, memory=None)
    pipeline = make_pipeline(features, LogisticRegression(), memory=str(tmp_path))
    expected = clone(pipeline).fit(NODE_IDS, LABELS).predict_proba(NODE_IDS)
    assert_array_equal(clone(pipeline).fit(NODE_IDS, LABELS).predict_proba(NODE_IDS), expected)
    assert len(fitted_betas) == 1


def test_graph_file_is_read_again_only_if_its_metadata_changes(tmp_path):
    path = tmp_path / "edges.csv"
    features = NodeFeatures(ComE(4, random_state=0), str(path))
    path.write_text("source,target\na,b\nb,c\n")
    assert clone(features).fit().estimator_.row_ids_.tolist() == ["a", "b", "c"]

    # With the same inode, size and mtime, the new contents are not read.
    status = path.stat()
    path.write_text("source,target\nx,y\ny,z\n")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert clone(features).fit().estimator_.row_ids_.tolist() == ["a", "b", "c"]

    path.write_text("source,target\na,b\nb,c\nc,d\n")
    assert features.fit().estimator_.row_ids_.tolist() == ["a", "b", "c", "d"]


def test_bipartite_graph_file_with_come_raises(tmp_path):
    path = tmp_path / "edges.csv"
    path.write_text("user,item\n1,1\n1,2\n")
    with pytest.raises(ValueError, match="two kinds of node"):
        NodeFeatures(ComE(4, random_state=0), path).fit()


def find_cache_misses(max_bytes, entry_bytes, digests):
    """Request `digests` in order from a small cache, since filling 512 MiB is too expensive."""
    cache = EmbeddingCache(max_bytes)
    misses = []
    for request_index, digest in enumerate(digests):
        entry = (request_index, bytes(entry_bytes))
        key = CacheKey(ComE, digest)
        stored_index, _ = cache.get_or_compute(key, lambda entry=entry: entry, memory=True)
        if stored_index == request_index:
            misses.append(digest)
    return "".join(misses)


def test_least_recently_used_entry_is_evicted():
    assert find_cache_misses(max_bytes=3500, entry_bytes=1000, digests="abcadacb") == "abcdb"


def test_last_two_oversized_entries_are_retained():
    assert find_cache_misses(max_bytes=100, entry_bytes=1000, digests="ababca") == "abca"
