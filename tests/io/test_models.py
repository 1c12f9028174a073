"""`save` and `load`: round trips, invalid files, and atomic writes."""

import copy
import errno
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from skembed import BiNE, ComE, Graph, load, save

UNDIRECTED_GRAPH = Graph.from_networkx(nx.relabel_nodes(nx.karate_club_graph(), str))
BIPARTITE_GRAPH = Graph.from_networkx(nx.davis_southern_women_graph(), bipartite=True)
BIPARTITE_GRAPH.matrix.data[::3] = 4

requires_posix = pytest.mark.skipif(os.name != "posix", reason="Requires POSIX file types.")


def get_training_graph(model):
    return UNDIRECTED_GRAPH if isinstance(model, ComE) else BIPARTITE_GRAPH


@pytest.fixture(scope="module")
def come():
    return ComE(8, n_communities=3, random_state=0).fit(UNDIRECTED_GRAPH)


@pytest.fixture(scope="module")
def bine():
    return BiNE(8, random_state=0).fit(BIPARTITE_GRAPH)


@pytest.fixture(params=["come", "bine"])
def model(request):
    return copy.deepcopy(request.getfixturevalue(request.param))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_modified_archive(path, members, name, content):
    """Write a valid ZIP archive in which member `name` is `content`, or is missing if None."""
    if isinstance(content, np.ndarray):
        stream = io.BytesIO()
        np.save(stream, content)
        content = stream.getvalue()
    with zipfile.ZipFile(path, "w") as archive:
        for member_name, data in {**members, name: content}.items():
            if data is not None:
                archive.writestr(member_name, data)


def save_with_edited_manifest(model, path, old_text, new_text):
    save(model, path)
    members = read_members(path)
    manifest = members["model.json"].decode()
    assert old_text in manifest
    write_modified_archive(path, members, "model.json", manifest.replace(old_text, new_text))


def assert_identical(actual, expected):
    """Assert that nested sequences, arrays and scalars have the same types and values."""
    assert type(actual) is type(expected)
    if isinstance(expected, tuple | list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_identical(actual_item, expected_item)
    elif sparse.issparse(expected):
        assert_identical(actual.toarray(), expected.toarray())
    else:
        assert_array_equal(actual, expected, strict=True)


def assert_same_state(actual, expected):
    assert vars(actual).keys() == vars(expected).keys()
    for name, value in vars(expected).items():
        assert_identical(getattr(actual, name), value)


@pytest.mark.parametrize(
    "estimator",
    [
        *(ComE(40, covariance_type=name) for name in ("spherical", "diag", "tied", "full")),
        ComE(1, n_communities=np.int64(1), alpha=np.float32(0.3), n_jobs=None),
        BiNE(33),
        BiNE(1, negative_sampling="frequency", centrality="degree", alpha=0),
    ],
    ids=repr,
)
def test_round_trip_is_bitwise_identical(estimator, path):
    graph = get_training_graph(estimator)
    save(estimator.set_params(random_state=0).fit(graph), path)
    loaded = load(str(path))
    assert_same_state(loaded, estimator)
    for method in ("transform", "predict", "predict_proba", "recommend", "score"):
        if hasattr(estimator, method):
            assert_identical(getattr(loaded, method)(graph), getattr(estimator, method)(graph))

    loaded.set_params(warm_start=True).fit(graph)
    estimator.set_params(warm_start=True).fit(graph)
    assert_array_equal(loaded.embedding_, estimator.embedding_)


def test_save_writes_only_the_given_path(model, path):
    save(model, path)
    assert os.listdir(path.parent) == ["model"]


@pytest.mark.parametrize(
    "random_state",
    [np.random.RandomState(1), np.random.default_rng(1), np.random.Generator(np.random.Philox(1))],
)
def test_round_trip_keeps_generator_state(model, random_state, path):
    save(model.set_params(random_state=random_state), path)
    assert_array_equal(load(path).random_state.random(700), random_state.random(700))


def test_round_trip_keeps_output_configuration(model, path):
    save(model.set_output(transform="pandas"), path)
    frame = load(path).transform(get_training_graph(model))
    assert frame.index.tolist() == model.row_ids_.tolist()


@pytest.mark.parametrize(
    "graph",
    [UNDIRECTED_GRAPH.matrix, Graph(UNDIRECTED_GRAPH.matrix, np.arange(34) * -7)],
    ids=["no ids", "integer ids"],
)
def test_round_trip_keeps_id_type(graph, path):
    model = ComE(4, random_state=0).fit(graph)
    save(model, path)
    assert_identical(load(path).row_ids_, model.row_ids_)


SUPPORTED_IDS = st.recursive(
    st.text(st.characters()) | st.integers() | st.just("\ud83d\ude00"),
    lambda items: st.lists(items, max_size=3).map(tuple),
    max_leaves=4,
)


@settings(max_examples=30)
@given(st.lists(SUPPORTED_IDS, max_size=8, unique=True))
def test_round_trip_keeps_supported_ids(bine, tmp_path_factory, generated_ids):
    edge_cases = ["", "7", 7, (7,), -(10**5000), "\0"]
    expected = list(dict.fromkeys([*generated_ids, *edge_cases, *range(100, 118)]))[:18]
    model = copy.copy(bine)
    model.row_ids_ = Graph(BIPARTITE_GRAPH.matrix, expected).row_ids
    path = tmp_path_factory.getbasetemp() / "ids"
    save(model, path)
    assert load(path).row_ids_.tolist() == expected


@pytest.mark.parametrize("node_id", [1.5, True, b"x", frozenset([1]), ("a", None)])
def test_unsupported_id_raises_before_writing(model, node_id, path):
    model.row_ids_ = model.row_ids_.copy()
    model.row_ids_[3] = node_id
    with pytest.raises(ValueError, match="strings, integers or tuples"):
        save(model, path)
    assert not os.listdir(path.parent)


def test_save_rejects_unfitted_estimator(path):
    with pytest.raises(NotFittedError):
        save(ComE(), path)


def test_save_rejects_other_estimator_types(come, path):
    with pytest.raises(TypeError, match="ComE or a BiNE, got Pipeline"):
        save(make_pipeline(come), path)


def test_file_is_readable_with_numpy_alone(model, path):
    save(model, path)
    with np.load(path, allow_pickle=False) as archive:
        members = dict(archive)
    assert_array_equal(members["embedding_"], model.embedding_)
    assert json.loads(members["column_ids_.json"]) == model.column_ids_.tolist()
    assert b"skembed." not in members["model.json"]


def test_saving_loaded_model_writes_identical_bytes(model, path):
    save(model, path)
    save(load(path), path.with_name("copy"))
    assert path.read_bytes() == path.with_name("copy").read_bytes()


def test_truncated_file_raises(come, path):
    save(come, path)
    content = path.read_bytes()
    for size in [0, 3, *range(20, len(content), 397), len(content) - 1]:
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match="truncated"):
            load(path)


def test_bit_flip_raises_or_leaves_model_unchanged(come, path):
    save(come, path)
    content = path.read_bytes()
    offsets = range(0, len(content), 53)
    n_rejected = 0
    for offset in offsets:
        corrupted = bytearray(content)
        corrupted[offset] ^= 4
        path.write_bytes(corrupted)
        try:
            loaded = load(path)
        except ValueError:
            n_rejected += 1
        else:
            assert_same_state(loaded, come)
    assert n_rejected > 0.8 * len(offsets)


def test_file_of_other_format_raises(path):
    npz_stream = io.BytesIO()
    np.savez(npz_stream, embedding_=np.eye(2))
    for content in (b"source,target\n", pickle.dumps(ComE()), npz_stream.getvalue()):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a skembed model"):
            load(path)


def test_missing_file_raises(path):
    with pytest.raises(FileNotFoundError):
        load(path)


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ('"version": 3', '"version": 4', "version 4.*Upgrade"),
        ('"version": 3', '"version": 0', "version from 1 to 3, got 0"),
        ('"estimator": "BiNE"', '"estimator": "Other"', "got 'Other'"),
        ('"n_features_in_": 14', '"n_features_in_": 15', "column ids"),
        ('"device": "cpu"', '"device": 3', "device"),
        ('"embedding_":', '"other_":', "embedding_"),
    ],
)
def test_invalid_manifest_raises(bine, path, old_text, new_text, message):
    save_with_edited_manifest(bine, path, old_text, new_text)
    with pytest.raises(ValueError, match=message):
        load(path)


def test_manifest_cannot_overwrite_method(bine, path):
    save_with_edited_manifest(bine, path, '"n_iter_"', '"transform"')
    assert callable(load(path).transform)


def make_invalid_arrays(name, array):
    """Return invalid replacements for the member `name`. None stands for a missing member."""
    replacements = [None, array.astype(object)]
    if array.dtype.kind in "iu" or "/" not in name:
        replacements += [array[:-1], array[..., :-1], array[None]]
    if array.dtype.kind == "i" and not name.endswith("_range.npy"):  # Any range is valid.
        replacements += [array + 40, array - 40, array.astype(np.float64)]
    if array.dtype.kind == "f":
        replacements.append(array * np.nan)
    return replacements


def test_inconsistent_array_raises(model, path):
    save(model, path)
    members = read_members(path)
    for name in [name for name in members if name.endswith(".npy")]:
        array = np.load(io.BytesIO(members[name]))
        if array.size == 0:
            continue
        for replacement in make_invalid_arrays(name, array):
            write_modified_archive(path, members, name, replacement)
            with pytest.raises(ValueError, match="corrupted"):  # noqa: PT012
                load(path)
                pytest.fail(f"load accepted {name} = {replacement!r}")


def test_failed_write_keeps_existing_file(come, path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path.write_text("existing")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space") as error_info:
        save(come, path)
    assert error_info.value.filename == str(path)
    assert os.listdir(path.parent) == ["model"]
    assert path.read_text() == "existing"


@requires_posix
def test_save_follows_symlink_and_keeps_file_mode(come, path):
    path.touch(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    save(come, link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert_array_equal(load(path).labels_, come.labels_)


@requires_posix
def test_save_does_not_replace_named_pipe(come, path):
    os.mkfifo(path)
    with pytest.raises(OSError, match="regular file"):
        save(come, path)
    assert path.is_fifo()


def test_loading_gpu_model_does_not_import_cuda(bine, path):
    save(copy.copy(bine).set_params(device="cuda"), path)
    code = (
        "import sys, skembed; print(skembed.load(sys.argv[1]).device, "
        "{'cupy', 'numba.cuda', 'skembed._backend.cuda'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "cuda set()\n"
