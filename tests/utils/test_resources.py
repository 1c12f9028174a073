"""BLAS thread limits during and after fits, and container memory limits."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import proclimits
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from skembed import BiNE, ComE, datasets
from skembed._backend import CpuBackend
from skembed._utils.resources import check_memory, get_total_memory, register_fit


def get_thread_counts(user_api="blas"):
    return {
        library["num_threads"] for library in threadpool_info() if library["user_api"] == user_api
    }


@pytest.fixture
def _limit_to_three_threads():
    with threadpool_limits(3):  # This thread now controls OpenBLAS.
        yield


@pytest.mark.usefixtures("_limit_to_three_threads")
@pytest.mark.parametrize("first_to_end", [0, 1])
def test_overlapping_fits_restore_blas_thread_limit(first_to_end):
    with ThreadPoolExecutor(1) as first_executor, ThreadPoolExecutor(1) as second_executor:
        fits = [(first_executor, register_fit()), (second_executor, register_fit())]
        for executor, fit in fits:
            executor.submit(fit.__enter__).result()
        for executor, fit in (fits[first_to_end], fits[1 - first_to_end]):
            assert get_thread_counts() == {1}
            executor.submit(fit.__exit__, None, None, None).result()
        assert get_thread_counts() == {3}
        with threadpool_limits(2):  # This thread controls OpenBLAS again.
            assert get_thread_counts() == {2}


@pytest.mark.usefixtures("_limit_to_three_threads")
def test_thread_limit_set_during_fit_does_not_affect_fit():
    with register_fit(), threadpool_limits(2):
        assert get_thread_counts() == {1}
    assert get_thread_counts() == get_thread_counts("openmp") == {3}


@pytest.mark.parametrize("estimator_class", [ComE, BiNE])
def test_fit_in_worker_thread_is_independent_of_caller_limit(estimator_class):
    adjacency = datasets.make_communities(2500, 4, random_state=0)[0]

    def compute_embedding_bytes():
        return estimator_class(random_state=0, max_iter=1).fit(adjacency).embedding_.tobytes()

    with threadpool_limits(1):
        expected = compute_embedding_bytes()
    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        assert pool.submit(compute_embedding_bytes).result() == expected
        assert get_thread_counts() == {2}


@pytest.mark.usefixtures("_limit_to_three_threads")
def test_backend_worker_threads_are_limited_only_during_fit():
    def get_worker_thread_counts():
        barrier = threading.Barrier(2)

        def run_task(task_index):
            barrier.wait()  # Forces the two tasks to run in different threads.
            return get_thread_counts() | get_thread_counts("openmp")

        with CpuBackend(2) as backend:
            return backend.map_tasks(run_task, 2)

    with register_fit():
        assert get_worker_thread_counts() == [{1}, {1}]
    assert all(3 in thread_counts for thread_counts in get_worker_thread_counts())
    assert get_thread_counts() == {3}


@pytest.fixture
def _clear_memory_caches():
    proclimits.clear_cache()
    get_total_memory.cache_clear()
    yield
    proclimits.clear_cache()
    get_total_memory.cache_clear()


@pytest.mark.skipif(sys.platform != "linux", reason="requires Linux cgroups")
@pytest.mark.usefixtures("_clear_memory_caches")
@pytest.mark.parametrize(
    ("hierarchy", "mount", "limit_file", "usage_file", "unlimited_value"),
    [
        ("0:", "cgroup2 cgroup2 rw", "memory.max", "memory.current", "max"),
        ("4:memory", "cgroup x rw,memory", "memory.limit_in_bytes", "memory.usage_in_bytes", 2**62),
    ],
    ids=["version 2", "version 1"],
)
def test_memory_limit_of_parent_cgroup_is_enforced(
    tmp_path, monkeypatch, hierarchy, mount, limit_file, usage_file, unlimited_value
):
    for cgroup, limit in {"pod": 300_000_000, "pod/job": unlimited_value}.items():
        directory = tmp_path / cgroup
        directory.mkdir()
        (directory / limit_file).write_text(f"{limit}\n")
        (directory / usage_file).write_text("1000\n")
        (directory / "memory.stat").write_text("inactive_file 0\ntotal_inactive_file 0\n")
    proc_files = {
        "CGROUP": f"{hierarchy}:/pod/job",
        "MOUNTINFO": f"30 25 0:26 / {tmp_path} rw - {mount}",
    }
    for name, content in proc_files.items():
        (tmp_path / name).write_text(content + "\n")
        monkeypatch.setattr(f"proclimits._cgroup._PROC_SELF_{name}", tmp_path / name)

    check_memory(300_000_000, "Fitting", "Lower n_components.")
    with pytest.raises(MemoryError, match=r"only 0\.3 GB is available"):
        check_memory(300_000_001, "Fitting", "Lower n_components.")
