"""Fits in subprocesses, threads, forked children and minimal installations."""

import hashlib
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from skembed import BiNE, ComE, datasets

pytestmark = pytest.mark.slow


def compute_fit_digest(n_jobs=2):
    """Return a hash of the results of a seeded ComE fit and a seeded BiNE fit."""
    adjacency = datasets.make_communities(2500, 4, random_state=0)[0]
    come = ComE(n_jobs=n_jobs, random_state=0).fit(adjacency)
    bine = BiNE(n_jobs=n_jobs, random_state=0, max_iter=2).fit(adjacency)
    arrays = come.embedding_, come.labels_, come.covariances_, bine.embedding_
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def run_python(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert process.returncode == 0, process.stderr
    return process


def get_thread_limits():
    return {library["num_threads"] for library in threadpool_info()}


@pytest.fixture(scope="module")
def expected_digest():
    """The digest of single-threaded fits in this process."""
    return compute_fit_digest(n_jobs=1)


def test_fit_in_subprocess_is_bitwise_identical(expected_digest):
    code = """
        from tests.utils.test_processes import compute_fit_digest
        print(compute_fit_digest(n_jobs=7))
    """

    def compute_digest_in_subprocess(n_blas_threads):
        return run_python(code, OPENBLAS_NUM_THREADS=str(n_blas_threads)).stdout.strip()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(compute_digest_in_subprocess, [1, 4])) == [expected_digest] * 2


def test_concurrent_fits_are_identical_and_restore_thread_limits(expected_digest):
    with threadpool_limits(2), ThreadPoolExecutor(8) as pool:
        assert set(pool.map(compute_fit_digest, [-1, 2] * 4)) == {expected_digest}
        assert get_thread_limits() == {2}


# Python warns about any fork of a multi-threaded process, which is the case under test.
@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires os.fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_in_forked_child_matches_parent():
    with threadpool_limits(2):
        expected = compute_fit_digest()  # The parent has used its thread pools before the fork.
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(compute_fit_digest).get(timeout=60) == expected


def test_fit_in_read_only_installation_without_optional_dependencies():
    process = run_python(
        """
        import sys, tempfile

        class OptionalDependencyBlocker:
            def find_spec(name, *search_arguments):
                if name in "pandas networkx matplotlib pyarrow openpyxl cupy dask".split():
                    raise ModuleNotFoundError(name, name=name)
        sys.meta_path.insert(0, OptionalDependencyBlocker)

        # numba tests each cache directory with TemporaryFile. Unlike chmod, this also stops root.
        def raise_permission_error(*arguments, **options):
            raise PermissionError
        tempfile.TemporaryFile = raise_permission_error

        from skembed import BiNE, ComE, datasets
        adjacency = datasets.make_communities(450, 3, random_state=0)[0]
        print(ComE(verbose=1, random_state=0).fit(adjacency).n_communities_)
        print(BiNE().fit(adjacency).recommend(adjacency)[0].shape)
        print("numba.cuda" in sys.modules)
        """,
        NUMBA_OPT="0",  # Every kernel is compiled, and LLVM's optimizer is not under test.
    )
    assert process.stdout.splitlines() == ["3", "(450, 10)", "False"]
    assert process.stderr.count("Compiling the kernels") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX signals")
def test_keyboard_interrupt_stops_fit_and_its_threads():
    code = """
        import threading
        from skembed import ComE, datasets
        adjacency = datasets.make_communities(5000, 3, random_state=0)[0]
        ComE(n_jobs=2).fit(adjacency)
        try:
            threading.Timer(0.5, print, ["running"], {"flush": True}).start()
            ComE(n_walks=10**5, n_jobs=2).fit(adjacency)  # Runs for many minutes.
        except KeyboardInterrupt:
            print([thread.name for thread in threading.enumerate() if "skembed" in thread.name])
    """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[0] == "[]\n"
        finally:
            process.kill()
