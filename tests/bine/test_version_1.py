"""Models saved by skembed 0.1.0, compared with the outputs that it recorded."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import skembed
from skembed import Graph
from tests.data.models.make_version_1 import compute_digest

MODEL_DIRECTORY = Path(__file__).parents[1] / "data" / "models"


@pytest.fixture(params=["bine-v1-dense", "bine-v1-sparse"])
def model_name(request):
    return request.param


@pytest.fixture
def model(model_name):
    return skembed.load(MODEL_DIRECTORY / f"{model_name}.skembed")


@pytest.fixture
def recorded(model_name):
    """The inputs ("fitted", "new") and the outputs of version 0.1.0."""
    with np.load(MODEL_DIRECTORY / f"{model_name}.npz") as arrays:
        return dict(arrays)


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def test_parameters_and_attributes_are_unchanged(model, recorded):
    expected = json.loads(str(recorded["facts"]))
    assert expected["parameters"].items() <= model.get_params().items()
    digests = {name: compute_digest(getattr(model, name)) for name in expected["attributes"]}
    assert digests == expected["attributes"]


def test_recommendations_for_new_rows_match_recorded_output(model, recorded):
    top_columns, _ = model.recommend(recorded["new"])
    overlaps = [
        np.isin(actual, expected).mean()
        for actual, expected in zip(top_columns, recorded["top"], strict=True)
    ]
    assert np.mean(overlaps) > 0.96


def test_fold_in_matches_recorded_vectors(model, recorded):
    row_vectors = model.transform(recorded["new"][:50])
    assert compute_relative_error(row_vectors, recorded["vectors"]) < 0.05
    column_vectors = model.transform_columns(recorded["fitted"].T)
    assert compute_relative_error(column_vectors, model.column_embedding_) < 0.05


def test_fitted_row_is_ranked_by_dot_product(model, recorded):
    scores = np.where(recorded["fitted"][7], -np.inf, model.column_embedding_ @ model.embedding_[7])
    expected_ids = 7 * np.argsort(-scores)[:10]  # Column j has the id 7 * j.
    assert model.recommendations(rows="user 7")["column"].tolist() == expected_ids.tolist()


def test_column_degrees_are_derived_from_stored_edges(model, recorded):
    assert_array_equal(model.column_degrees_, (recorded["fitted"] > 0).sum(axis=0))


def test_migrated_model_supports_save_and_warm_start(model, recorded, tmp_path):
    skembed.save(model, tmp_path / "model.skembed")
    reloaded = skembed.load(tmp_path / "model.skembed")
    assert_array_equal(reloaded.transform(recorded["new"]), model.transform(recorded["new"]))

    matrix = sparse.csr_array(np.vstack([recorded["fitted"], recorded["new"]]))
    row_ids = [f"user {index}" for index in range(matrix.shape[0])]
    reloaded.set_params(warm_start=True).fit(Graph(matrix, row_ids, model.column_ids_))
    old_factors = model.embedding_[:, :-1]
    new_factors = reloaded.embedding_[: len(old_factors), :-1]
    assert np.corrcoef(old_factors.ravel(), new_factors.ravel())[0, 1] > 0.7
    assert_array_equal(reloaded.transform(matrix), reloaded.embedding_)


def test_small_model_matches_recorded_scores():
    model = skembed.load(MODEL_DIRECTORY / "bine-v1.skembed")
    expected = json.loads((MODEL_DIRECTORY / "bine-v1.json").read_text())
    assert repr(model.row_ids_[:4].tolist()) == expected["first_ids"]
    assert_allclose(model.predict(expected["rows"]), expected["outputs"]["predict"], atol=0.3)
