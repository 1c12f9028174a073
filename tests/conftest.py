"""Fixtures and settings that all test packages share."""

import joblib
import pytest
from hypothesis import settings

from skembed import BiNE, ComE, datasets
from skembed._backend import DeviceError, open_backend
from skembed._community.label_updates import MIN_PARALLEL_ENTRIES

settings.register_profile("deterministic", derandomize=True, deadline=None, database=None)
settings.load_profile("deterministic")

MAX_WORKERS = 8  # Each worker imports every test module, and compiles the kernels.


def pytest_xdist_auto_num_workers(config):
    """Run the whole suite on every core, and a selection of files or tests in one process."""
    is_whole_suite = config.args_source == config.ArgsSource.TESTPATHS and not config.option.keyword
    return min(joblib.cpu_count(), MAX_WORKERS) if is_whole_suite else 0


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    """Each value of the `device` parameter. "cuda" is skipped if no GPU is available."""
    try:
        open_backend(request.param, n_jobs=1).close()
    except DeviceError:
        pytest.skip("no GPU is available")
    return request.param


@pytest.fixture
def backend(device):
    """An open back end with two threads, for each device."""
    with open_backend(device, n_jobs=2) as backend:
        yield backend


@pytest.fixture(params=[ComE, BiNE])
def estimator(request, device):
    """Each estimator on each device, unfitted and seeded."""
    return request.param(device=device, random_state=0)


@pytest.fixture(scope="session")
def planted_partition():
    """The adjacency matrix and labels of a planted partition: 600 nodes in 4 communities."""
    return datasets.make_communities(600, 4, random_state=0)


@pytest.fixture(scope="session")
def parallel_partition():
    """A planted partition of 12,000 nodes in 20 communities, on which Leiden runs in parallel."""
    adjacency, labels = datasets.make_communities(12_000, 20, mean_degree=24, random_state=0)
    assert adjacency.nnz >= MIN_PARALLEL_ENTRIES
    return adjacency, labels
