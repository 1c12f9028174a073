"""DaskComE's parameters, frames, pickles and errors, and the release of the cluster's memory."""

import gc
import inspect
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from tqdm.auto import tqdm

import skembed
from skembed import BiNE, ComE, Graph, datasets
from skembed.dask import DaskBiNE, DaskComE
from tests.dask.helpers import get_task_keys, make_string_ids, split_table, wait_until

SOURCES, TARGETS = datasets.make_communities(300, 3, random_state=0)[0].nonzero()
EDGES = pd.DataFrame({"source": make_string_ids(SOURCES), "target": make_string_ids(TARGETS)})
TABLE = split_table(EDGES, 2)


@pytest.fixture(scope="module")
def model(client):
    return DaskComE(8, client=client, random_state=0).fit(TABLE)


@pytest.fixture(scope="module")
def local_model():
    graph = Graph.from_edges(EDGES, nodes=sorted(set(EDGES["source"])))
    return ComE(8, random_state=0).fit(graph)


@pytest.mark.parametrize(("dask_class", "local_class"), [(DaskComE, ComE), (DaskBiNE, BiNE)])
def test_parameters_are_the_local_ones_and_client(client, dask_class, local_class):
    estimator = clone(dask_class(16, client=client).set_params(alpha=2))
    assert estimator.get_params() == local_class(16, alpha=2).get_params() | {"client": client}
    assert set(inspect.signature(dask_class).parameters) == set(estimator.get_params())
    restored = pickle.loads(pickle.dumps(estimator))
    assert repr(restored) == f"{dask_class.__name__}(alpha=2, n_components=16)"
    assert estimator.client is client
    with pytest.raises(NotFittedError):
        estimator.client_  # noqa: B018


def test_frames_written_to_parquet_equal_local_results(client, model, local_model, tmp_path):
    for name, arguments in ("vectors", {}), ("communities", {"level": -1}):
        frame = getattr(model, name)(**arguments)
        frame.to_parquet(tmp_path / name, compute_kwargs={"scheduler": client})
        expected = getattr(local_model, name)(**arguments)
        assert_frame_equal(pd.read_parquet(tmp_path / name), expected, check_index_type=False)


def test_frame_is_indexed_by_id(client, model, local_model):
    vectors = model.vectors().loc["node27"].compute(scheduler=client)
    assert_array_equal(vectors, local_model.vectors().loc[["node27"]])


def test_client_has_only_scalar_attributes(client, model, local_model):
    assert (model.client_, model.n_communities_) == (client, local_model.n_communities_)
    with pytest.raises(AttributeError, match=r"'embedding_'.*to_local\(\)"):
        model.embedding_  # noqa: B018


def test_local_model_saves_and_serves(model, local_model, tmp_path):
    skembed.save(model.to_local(), tmp_path / "model.skembed")
    loaded = skembed.load(tmp_path / "model.skembed")
    graph = Graph.from_edges(EDGES)
    assert loaded.get_params() == local_model.get_params()
    assert_frame_equal(loaded.communities(graph), local_model.communities(graph))


def test_fitted_pickle_needs_no_client(model, local_model):
    restored = pickle.loads(pickle.dumps(model))
    assert restored.client is None
    assert_array_equal(restored.vectors().compute(), local_model.embedding_)


def test_invalid_level_raises_immediately(model):
    with pytest.raises(ValueError, match="level"):
        model.communities(level=20)


@pytest.mark.parametrize(
    ("parameters", "options", "message"),
    [
        ({"device": "cuda"}, {}, "device='cuda' is not supported"),
        ({"warm_start": True}, {}, "warm_start=True is not supported"),
        ({}, {"attributes": np.eye(2)}, "attributes is not supported"),
        ({}, {"bipartite": True}, "does not support bipartite=True"),
        ({"window": 0}, {}, "'window' parameter"),
        ({"client": None}, {}, "no default client"),
    ],
)
def test_unsupported_argument_is_named(client, parameters, options, message):
    with pytest.raises(ValueError, match=message):
        DaskComE(client=client).set_params(**parameters).fit(TABLE, **options)


def test_local_input_is_rejected(client):
    with pytest.raises(TypeError, match=r"dask\.dataframe\.from_pandas"):
        DaskComE(client=client).fit(EDGES)


@pytest.mark.parametrize(
    ("n_edges", "message"), [(0, "The graph has no edges"), (50, "is more than the .* nodes")]
)
def test_error_releases_the_cluster(client, n_edges, message):
    keys = get_task_keys(client)
    with pytest.raises(ValueError, match=message) as error_info:
        DaskComE(n_communities=999, client=client).fit(split_table(EDGES[:n_edges], 1))
    wait_until(lambda: get_task_keys(client) <= keys)
    assert error_info.traceback  # Its frames still refer to the futures.


def test_interrupt_releases_the_cluster(client):
    def interrupt_training():
        wait_until(lambda: any("shard" in str(key) for key in get_task_keys(client) - keys))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    keys = get_task_keys(client)
    threading.Thread(target=interrupt_training).start()
    with pytest.raises(KeyboardInterrupt):
        DaskComE(8, max_iter=10**6, client=client).fit(TABLE)
    wait_until(lambda: get_task_keys(client) <= keys)


def test_frame_retains_the_model_and_fit_reports_progress(client, capsys):
    keys = get_task_keys(client)
    table = TABLE.assign(timestamp=1.7e9)
    # The main thread keeps tqdm's lock after an interrupt, and the progress must not wait for it.
    with pytest.warns(UserWarning, match="ComE embeds a static graph"), tqdm.get_lock():
        frame = DaskComE(8, client=client, verbose=1).fit(table).vectors().reset_index()
    assert "4/4" in capsys.readouterr().err
    gc.collect()
    states = client.run_on_scheduler(
        lambda dask_scheduler: {key: task.state for key, task in dask_scheduler.tasks.items()}
    )
    assert [states[key] for key in states.keys() - keys if "fit_estimator" in key] == ["memory"]
    assert frame.compute(scheduler=client).shape == (300, 9)
    del frame
    gc.collect()
    wait_until(lambda: get_task_keys(client) <= keys)


def test_import_without_dask_names_the_extra():
    code = "import sys; sys.modules['distributed'] = None; import skembed.dask"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[dask]"' in process.stderr
