"""Format-2 model files: the schema, and stored files against the results of their commits."""

from typing import get_args, get_type_hints

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skembed import BiNE, ComE, load, save
from skembed._io.models.schema import FIELDS_BY_KEY
from tests.data.models import make_release_0_2_0, make_version_2
from tests.data.models.make_release_0_2_0 import FIXTURE_NAMES, MODELS_DIRECTORY


def load_fixture(name):
    """Return a stored model, and its stored inputs and results."""
    with np.load(MODELS_DIRECTORY / f"{name}.npz") as arrays:
        return load(MODELS_DIRECTORY / f"{name}.skembed"), dict(arrays)


def assert_results_match(results, expected_results):
    for name, actual in results.items():
        expected = expected_results[name]
        assert actual.shape == expected.shape, name
        # Another processor may round a bfloat16 differently, by 0.4% to 0.8%, and so flip a tie.
        if expected.dtype.kind == "i":
            assert np.mean(actual == expected) > 0.96, name
        else:
            assert np.linalg.norm(actual - expected) < 0.02 * np.linalg.norm(expected), name


def find_record_types(type_hint):
    """Return every NamedTuple class that is reachable from `type_hint`."""
    if hasattr(type_hint, "_fields"):
        return {type_hint}.union(*map(find_record_types, get_type_hints(type_hint).values()))
    return set().union(*map(find_record_types, get_args(type_hint)))


@pytest.mark.parametrize("name", ["come-v2", "come-v2-attributes", "come-v2-slopes", "bine-v2"])
def test_pre_release_file_reproduces_results(name):
    model, stored = load_fixture(name)
    assert_results_match(make_version_2.compute_results(model, stored), stored)


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_release_file_reproduces_results(name):
    model, stored = load_fixture(name)
    assert_results_match(make_release_0_2_0.compute_results(model, stored), stored)


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_release_file_keeps_fitted_attributes(name):
    model, stored = load_fixture(name)
    assert_array_equal(model.embedding_, stored["fitted_vectors"])
    if isinstance(model, ComE):
        assert_array_equal(model.labels_, stored["fitted_labels"])


@pytest.mark.parametrize("name", ["come-0.2.0-ids", "bine-0.2.0-ids"])
def test_release_file_keeps_ids(name):
    model, stored = load_fixture(name)
    assert model.row_ids_.tolist() == stored["fitted_ids"].tolist()
    assert model.column_ids_.tolist() == stored["column_ids"].tolist()


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_release_file_supports_warm_start(name):
    model, stored = load_fixture(name)
    model.set_params(warm_start=True).fit(make_release_0_2_0.make_graph(stored, "fitted"))
    assert model.n_iter_ < model.max_iter
    assert np.corrcoef(model.embedding_.ravel(), stored["fitted_vectors"].ravel())[0, 1] > 0.9


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_migrated_model_can_be_saved_again(name, tmp_path):
    model, stored = load_fixture(name)
    save(model, tmp_path / "model")
    actual = make_release_0_2_0.compute_results(load(tmp_path / "model"), stored)
    np.testing.assert_equal(actual, make_release_0_2_0.compute_results(model, stored))


def test_schema_covers_every_record_type():
    model_types = [get_type_hints(estimator_class)["_model"] for estimator_class in (ComE, BiNE)]
    assert set(FIELDS_BY_KEY) == set().union(*map(find_record_types, model_types))


@pytest.mark.parametrize("record_type", FIELDS_BY_KEY, ids=lambda record: record.__name__)
def test_schema_maps_one_key_to_every_field(record_type):
    assert sorted(FIELDS_BY_KEY[record_type].values()) == sorted(record_type._fields)
