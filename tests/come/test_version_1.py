"""Format-1 ComE files, against the results of the commits that wrote them."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skembed import Graph, load, save
from tests.data.models.make_version_1 import MODELS_DIRECTORY, compute_digest


@pytest.fixture(scope="module", params=["spherical", "diag", "tied", "full", "release"])
def model_path(request):
    return MODELS_DIRECTORY / f"come-v1-{request.param}.skembed"


@pytest.fixture
def model(model_path):
    return load(model_path)


@pytest.fixture(scope="module")
def stored(model_path):
    """The fitted graph, out-of-sample rows, and the stored results for those rows."""
    with np.load(model_path.with_suffix(".npz")) as arrays:
        return dict(arrays)


def test_migration_keeps_parameters_and_attributes(model, stored):
    metadata = json.loads(str(stored["facts"]))
    assert metadata["parameters"].items() <= model.get_params().items()
    for name, expected_digest in metadata["attributes"].items():
        assert compute_digest(getattr(model, name)) == expected_digest, name


def test_migrated_model_reproduces_labels(model, stored):
    assert np.mean(model.predict(stored["new"]) == stored["labels"]) >= 0.99
    assert np.mean(model.predict(stored["fitted"]) == model.labels_) >= 0.99


def test_migrated_model_reproduces_embedding(model, stored):
    assert_allclose(model.transform(stored["new"][:50]), stored["vectors"], atol=1e-3)


def test_migrated_model_round_trips(model, stored, tmp_path):
    save(model, tmp_path / "model")
    probabilities = load(tmp_path / "model").predict_proba(stored["new"])
    assert_array_equal(probabilities, model.predict_proba(stored["new"]))


def test_migrated_model_supports_warm_start(model, stored, tmp_path):
    fitted_rows, new_rows = sparse.csr_array(stored["fitted"]), sparse.csr_array(stored["new"])
    adjacency = sparse.block_array([[fitted_rows, new_rows.T], [new_rows, None]])
    ids = [f"node {index}" for index in range(adjacency.shape[0])]
    save(model, tmp_path / "model")
    refitted = load(tmp_path / "model").set_params(warm_start=True).fit(Graph(adjacency, ids))

    old_nodes = slice(len(model.labels_))
    assert np.corrcoef(model.embedding_.ravel(), refitted.embedding_[old_nodes].ravel())[0, 1] > 0.7
    assert np.mean(model.labels_ == refitted.labels_[old_nodes]) > 0.7
    assert_array_equal(refitted.transform(adjacency), refitted.embedding_)


def test_small_model_with_mixed_ids_reproduces_results():
    model = load(MODELS_DIRECTORY / "come-v1.skembed")
    stored = json.loads((MODELS_DIRECTORY / "come-v1.json").read_text())
    assert repr(model.row_ids_[:4].tolist()) == stored["first_ids"]
    for method, expected in stored["outputs"].items():
        actual = getattr(model, method)(np.array(stored["rows"]))
        # Another processor may round a bfloat16 differently, by 0.4% to 0.8%.
        assert_allclose(actual, expected, atol=0.02 * np.abs(expected).max())
