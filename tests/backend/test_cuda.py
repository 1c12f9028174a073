"""Tests of the CUDA back end that need no GPU.

The host code runs against `fake_cuda`. The kernels are compiled to PTX and linked, but not run.
"""

import copy
import inspect
import operator
import re
import sys
import threading
import warnings
from functools import partial
from types import SimpleNamespace

import numba
import numpy as np
import pandas as pd
import pytest
from numba.core.registry import CPUDispatcher
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from skembed import BiNE, ComE, Graph, datasets
from skembed._backend import cuda_launch, kernels, open_backend, simd
from skembed._backend.kernels import Workspace
from tests.backend import fake_cuda
from tests.come.directed_samples import make_cyclic_flow
from tests.community.test_leiden import run_two_iterations

# A fitted model falls back to the CPU with a warning, which would hide a failure of the back end.
pytestmark = pytest.mark.filterwarnings("error:.*runs on the CPU")

AMPERE, HOPPER = (8, 0), (9, 0)  # Compute capabilities.
ADJACENCY, LABELS = datasets.make_communities(900, 3, random_state=0)
ATTRIBUTES = 3 * np.eye(3)[LABELS] + np.random.default_rng(0).normal(size=(900, 3))
WEIGHTED_GRAPH = Graph(ADJACENCY * 1.5)
ATTRIBUTED_GRAPH = Graph(ADJACENCY, attributes=ATTRIBUTES)
EVENTS = pd.DataFrame(dict(zip(("user", "item"), ADJACENCY.nonzero(), strict=True)))
EVENTS = EVENTS.assign(timestamp=1.7e9 + EVENTS.index % 97, plays=1 + EVENTS.index % 7)
EVENT_GRAPH = Graph.from_edges(EVENTS, weight="plays", time="timestamp", bipartite=True)

FIT_CASES = {
    "come": (ComE(), WEIGHTED_GRAPH),
    "come_full": (ComE(8, n_communities=3, covariance_type="full"), WEIGHTED_GRAPH),
    "come_tied": (ComE(8, n_communities=3, covariance_type="tied"), WEIGHTED_GRAPH),
    "come_diag": (ComE(8, n_communities=3, covariance_type="diag"), WEIGHTED_GRAPH),
    "come_attributes": (ComE(8, attribute_weight=0.5), ATTRIBUTED_GRAPH),
    "come_directed": (ComE(), Graph(sparse.triu(ADJACENCY), directed=True)),
    "come_flow": (ComE(16, n_communities=3), Graph(make_cyclic_flow(LABELS), directed=True)),
    "bine": (BiNE(), WEIGHTED_GRAPH),
    "bine_events": (BiNE(32), EVENT_GRAPH),
    "bine_walks": (BiNE(8, alpha=0.1, beta=0.1), WEIGHTED_GRAPH),
}
# The values of the required parameters of the estimators' methods, other than X.
NODE_ARGUMENTS = {
    name: [5, 0, 77]
    for name in ["ids", "rows", "columns", "row_ids", "column_ids", "row_indices", "column_indices"]
}
# These kernels move nodes between communities. They add quantized volumes, whose sums are exact.
KERNELS_WITH_ATOMICS = {"_commit_proposals", "_propose_communities", "_propose_moves"}


def call_public_methods(model, graph):
    """Call every public query method that skembed defines, and return the results by name."""
    arguments = NODE_ARGUMENTS | {"X": graph}
    results = {}
    for name, method in inspect.getmembers(type(model), inspect.isfunction):
        if not method.__module__.startswith("skembed") or re.match("_|fit|partial_fit|set_", name):
            continue
        bound_method = getattr(model, name)
        keywords = {
            parameter.name: arguments[parameter.name]
            for parameter in inspect.signature(bound_method).parameters.values()
            if parameter.default is parameter.empty or parameter.name == "X"
        }
        results[name] = bound_method(**keywords)
    return results


def assert_results_close(actual, expected):
    """Compare two results recursively, with a tolerance for floating-point values."""
    assert type(actual) is type(expected)
    if isinstance(actual, pd.DataFrame):
        pd.testing.assert_frame_equal(actual, expected, atol=1e-4)
    elif isinstance(actual, tuple | list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_results_close(actual_item, expected_item)
    elif sparse.issparse(actual):
        assert_results_close(actual.toarray(), expected.toarray())
    elif np.asarray(actual).dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)
    else:
        np.testing.assert_equal(actual, expected)


def find_device_kernels():
    """Return the imported kernels that can run on a GPU: their third parameter is a `Workspace`."""
    kernels = set()
    for module_name, module in list(sys.modules.items()):
        if not module_name.startswith("skembed."):
            continue
        for value in vars(module).values():
            if isinstance(value, CPUDispatcher) and value.targetoptions.get("nogil"):
                parameters = list(inspect.signature(value.py_func).parameters.values())
                if len(parameters) > 2 and parameters[2].annotation is Workspace:
                    kernels.add(value)
    return kernels


def get_function_names(module):
    """Return the names of the public functions that `module` defines."""
    return {
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__
    }


@pytest.fixture
def launches(monkeypatch):
    """Install the fakes for one test, and return the list of its kernel launches."""
    return fake_cuda.install_fakes(monkeypatch)


@pytest.fixture(scope="module")
def cuda_fits():
    """For each of FIT_CASES: the model fitted on the fake GPU, its results and its launches."""
    fits = {}
    for name, (estimator, graph) in FIT_CASES.items():
        with pytest.MonkeyPatch.context() as monkeypatch:
            launches = fake_cuda.install_fakes(monkeypatch)
            model = clone(estimator).set_params(device="cuda", n_jobs=2, random_state=0).fit(graph)
            n_fit_launches = len(launches)
            fits[name] = SimpleNamespace(
                model=model,
                graph=graph,
                results=call_public_methods(model, graph),
                launches=launches,
                n_fit_launches=n_fit_launches,
            )
    return fits


@pytest.fixture(scope="module")
def parallel_fit(parallel_partition):
    """A ComE fit on the fake GPU, of a graph so large that Leiden runs on the device too."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        launches = fake_cuda.install_fakes(monkeypatch)
        model = ComE(32, max_iter=1, device="cuda", random_state=0).fit(parallel_partition[0])
    return SimpleNamespace(model=model, launches=launches)


@pytest.fixture(params=FIT_CASES)
def cuda_fit(request, cuda_fits):
    return cuda_fits[request.param]


@pytest.mark.parametrize(
    "operation",
    [
        lambda backend, host, device: device + host,
        lambda backend, host, device: host @ device.T,
        lambda backend, host, device: backend.xp.sqrt(host),
        lambda backend, host, device: np.asarray(device.sum()),
        lambda backend, host, device: operator.setitem(backend.zeros((1, 16)), 0, host[0]),
        lambda backend, host, device: backend.pack_rows(backend.zeros((1, 32)), host),
    ],
    ids=["add", "matmul", "function", "asarray", "setitem", "kernel_argument"],
)
def test_fake_rejects_mixed_host_and_device_arrays(launches, operation):
    with open_backend("cuda", n_jobs=1) as backend:
        host = np.ones((1, 16), np.uint32)
        device = backend.to_device(host)
        with pytest.raises(TypeError, match="host"):
            operation(backend, host, device)


def test_fit_and_queries_launch_kernels(cuda_fit):
    assert 0 < cuda_fit.n_fit_launches < len(cuda_fit.launches)


def test_fit_recovers_planted_partition(cuda_fit):
    if isinstance(cuda_fit.model, ComE):
        assert adjusted_rand_score(LABELS, cuda_fit.model.labels_) > 0.9
    else:
        recommended_columns, _ = cuda_fit.results["recommend"]
        assert np.mean(LABELS[recommended_columns] == LABELS[:, None]) > 0.8


def test_leiden_with_hash_tables_matches_dense_accumulator(launches, parallel_partition):
    labels = {}
    for device in "cpu", "cuda":
        with open_backend(device, n_jobs=1) as backend:
            labels[device] = run_two_iterations(backend, parallel_partition[0])
    assert launches
    assert_array_equal(labels["cuda"], labels["cpu"])


def test_parallel_fit_recovers_planted_partition(parallel_fit, parallel_partition):
    assert adjusted_rand_score(parallel_partition[1], parallel_fit.model.labels_) > 0.9


@pytest.mark.parametrize("has_attributes", [False, True])
def test_iterations_transfer_no_embedding_table(launches, monkeypatch, has_attributes):
    """An iteration transfers only EM's sample and the parameters of the communities."""
    n_nodes = 4000  # More than the size of EM's sample.
    adjacency, labels = datasets.make_communities(n_nodes, 4, mean_degree=8, random_state=0)
    graph = Graph(adjacency, attributes=np.eye(4)[labels] if has_attributes else None)
    transfers = fake_cuda.record_transfers(monkeypatch)

    def count_transferred_vectors(max_iter):
        transfers.clear()
        ComE(32, max_iter=max_iter, device="cuda", random_state=0).fit(graph)
        return sum(transfer.shape[0] for transfer in transfers if transfer.shape[1:] >= (16,))

    n_vectors = count_transferred_vectors(1)
    assert n_vectors > 3 * n_nodes  # The fitted tables.
    assert (count_transferred_vectors(3) - n_vectors) / 2 < n_nodes / 4


@pytest.fixture(scope="module", params=[ComE(32), BiNE(32)], ids=["ComE", "BiNE"])
def fit_transfers(request):
    """The transfers of a fit, and its matrix. BiNE's is asymmetric, as it uses the transpose."""
    is_come = isinstance(request.param, ComE)
    matrix = ADJACENCY if is_come else ADJACENCY[:, :600]
    return fake_cuda.record_fit(clone(request.param).set_params(random_state=0), matrix)[0], matrix


def test_graph_is_uploaded_once(fit_transfers):
    transfers, matrix = fit_transfers
    uploaded_digests = [transfer.digest for transfer in transfers if transfer.is_upload]
    assert uploaded_digests.count(hash(matrix.indices.astype(np.int32).tobytes())) == 1


def test_no_table_is_transferred_twice(fit_transfers):
    transfers, matrix = fit_transfers
    tables = [
        transfer
        for transfer in transfers
        if transfer.shape[1:] >= (16,) and transfer.shape[0] >= min(matrix.shape)
    ]
    assert tables
    assert len({table.digest for table in tables}) == len(tables), tables


def test_bine_epochs_transfer_no_embedding_table():
    def count_transferred_tables(max_iter):
        transfers, _ = fake_cuda.record_fit(BiNE(32, max_iter=max_iter, random_state=0), ADJACENCY)
        return sum(transfer.shape[1:] >= (16,) for transfer in transfers)

    assert count_transferred_tables(4) == count_transferred_tables(8) > 0


def test_transform_matches_embedding(cuda_fit):
    assert_results_close(cuda_fit.results["transform"], cuda_fit.model.embedding_)


def test_public_methods_match_cpu(cuda_fit):
    # The copy also fails if the model retains a device array.
    cpu_model = copy.deepcopy(cuda_fit.model).set_params(device="cpu")
    expected_results = call_public_methods(cpu_model, cuda_fit.graph)
    assert {"transform", "predict", "score"} < set(expected_results)
    for name, expected in expected_results.items():
        assert_results_close(cuda_fit.results[name], expected)


def test_transform_matches_embedding_after_warm_start(cuda_fit, launches):
    model = copy.deepcopy(cuda_fit.model).set_params(warm_start=True).fit(cuda_fit.graph)
    assert launches
    assert_results_close(model.transform(cuda_fit.graph), model.embedding_)


def test_worker_threads_launch_on_callers_stream(launches):
    barrier = threading.Barrier(2, timeout=60)  # Forces the two tasks onto different threads.
    with fake_cuda.Stream(ptr=7), open_backend("cuda", n_jobs=2) as backend:

        def run_task(index):
            barrier.wait()
            backend.unpack_rows(backend.allocate_table(3, 8))

        backend.map_tasks(run_task, 2)
    assert [launch.stream for launch in launches] == [7, 7]


def test_launch_does_not_modify_warning_filters(launches, monkeypatch):
    # The filters are global, so suppressing warnings during a launch is not thread-safe.
    filters_at_launch = []
    launch_kernel = fake_cuda.Module._launch_kernel

    def record_filters(*arguments):
        filters_at_launch.append(list(warnings.filters))
        launch_kernel(*arguments)

    monkeypatch.setattr(fake_cuda.Module, "_launch_kernel", record_filters)
    with open_backend("cuda", n_jobs=1) as backend:
        backend.unpack_rows(backend.allocate_table(3, 8))
    assert filters_at_launch == [warnings.filters]


def test_fit_exceeding_device_memory_raises_before_any_launch(launches):
    path_graph = sparse.eye_array(200_000, k=1) + sparse.eye_array(200_000, k=-1)
    with pytest.raises(MemoryError, match="On the GPU"):
        ComE(device="cuda").fit(path_graph)
    assert not launches


def test_cuda_simd_defines_the_same_functions_as_simd():
    pytest.importorskip("numba_cuda", reason="numba-cuda is not installed")
    from skembed._backend import cuda_simd

    assert "multiply_add" in get_function_names(simd)
    assert get_function_names(cuda_simd) == get_function_names(simd)


@pytest.fixture
def cuda_kernels(monkeypatch):
    """The `cuda_kernels` module, set up to compile without a GPU."""
    pytest.importorskip("numba_cuda", reason="numba-cuda is not installed")
    from skembed._backend import cuda_kernels

    # numba-cuda queries the current GPU for the target architecture of device functions.
    hopper_gpu = SimpleNamespace(compute_capability=HOPPER)
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: hopper_gpu)
    return cuda_kernels


@pytest.mark.slow
def test_every_kernel_compiles_and_links(cuda_fits, parallel_fit, cuda_kernels):
    first_launches = {}
    for fit in [*cuda_fits.values(), parallel_fit]:
        for launch in fit.launches:
            first_launches.setdefault(launch.kernel, launch)
    assert set(first_launches) == find_device_kernels()

    for kernel, launch in first_launches.items():
        ptx = cuda_kernels.compile_ptx(kernel, launch.n_words, launch.signature, HOPPER)
        has_atomics = bool(re.search(r"\b(atom|red)\.", ptx))
        assert has_atomics == (kernel.__name__ in KERNELS_WITH_ATOMICS), kernel.__name__

        declarations = re.search(r"\.entry [^(]+\(([^)]*)\)", ptx)[1]
        declared_sizes = [int(bits) // 8 for bits in re.findall(r"\.param \.\w(\d+)", declarations)]
        assert launch.parameter_sizes == declared_sizes, kernel.__name__

        cubin = cuda_kernels.assemble_ptx(ptx, HOPPER)
        assert cubin.image.startswith(b"\x7fELF")
        assert len(cubin.image) > 1000
        assert f"\0{cubin.entry_name}\0".encode() in cubin.image


@pytest.mark.slow
def test_cubin_is_cached_for_each_architecture(cuda_kernels, tmp_path, monkeypatch):
    monkeypatch.setattr("numba.core.config.CACHE_DIR", str(tmp_path))
    arrays = numba.typeof((np.empty((1, 16), np.uint32), np.empty((1, 32), np.float32)))
    get_cubin = partial(
        cuda_launch.get_cubin, kernels.unpack_rows, 16, (numba.int64, numba.int64, arrays)
    )
    compiled = [get_cubin(HOPPER), get_cubin(AMPERE)]
    assert compiled[0].image != compiled[1].image
    monkeypatch.delattr(cuda_kernels, "compile_ptx")
    assert [get_cubin(HOPPER), get_cubin(AMPERE)] == compiled


def test_directed_warm_start_and_rows_without_in_edges(launches, cuda_fits):
    fit = cuda_fits["come_flow"]
    model = copy.copy(fit.model).set_params(warm_start=True).fit(fit.graph)
    rows = fit.graph.matrix[:50]
    assert np.mean(model.predict(rows) == fit.model.labels_[:50]) > 0.9
    assert_results_close(model.transform(rows), model.set_params(device="cpu").transform(rows))
