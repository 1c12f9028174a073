"""Isolation of fits and queries from other threads, from edits, and from global settings."""

import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone

from skembed import BiNE, ComE, Graph, datasets, load, save

ADJACENCY, CLASSES = datasets.make_communities(150, 3, random_state=0)
IDS = [f"n{index}" for index in range(150)]
GRAPH = Graph(ADJACENCY, IDS)
TOWNS = pd.DataFrame({"town": CLASSES.astype(str), "age": CLASSES + np.arange(150) / 150}, IDS)


@pytest.fixture(scope="module", params=[ComE, BiNE])
def fitted_model(request):
    return request.param(8, max_iter=1, random_state=0).fit(GRAPH)


@pytest.fixture
def model(fitted_model):
    """A copy that a test may refit."""
    return copy.copy(fitted_model)


def find_similar_nodes(model, ids):
    return model.similar_nodes(ids) if isinstance(model, ComE) else model.similar_rows(ids)


def test_refit_during_query_does_not_change_result(model):
    class RefittingArray:
        """Refits the model when the query reads its input, as another thread could."""

        def __array__(self, dtype=None, copy=None):
            model.fit(GRAPH.reindex(IDS[:50], IDS[:50]))
            return ADJACENCY.toarray()

    expected = model.predict(ADJACENCY)
    assert_array_equal(model.predict(RefittingArray()), expected)
    assert model.n_features_in_ == 50


def test_bound_method_uses_latest_fit(model):
    get_vectors = model.vectors
    assert model.fit(GRAPH[:50, :50]) is model
    assert len(get_vectors()) == 50


def reload_model(model, path):
    save(model, path)
    return load(path)


@pytest.mark.parametrize("name", ["embedding_", "row_ids_", "column_ids_"])
@pytest.mark.parametrize(
    "restore", [lambda model, _: model, lambda model, _: copy.deepcopy(model), reload_model]
)
def test_arrays_behind_caches_are_read_only(model, name, restore, tmp_path):
    array = getattr(restore(model, tmp_path / "model"), name)
    with pytest.raises(ValueError, match="read-only"):
        array[0] = array[1]


@pytest.mark.parametrize("name", ["embedding_", "row_ids_"])
def test_edit_of_assigned_array_takes_effect(model, name):
    array = getattr(model, name).copy()
    setattr(model, name, array)
    find_similar_nodes(model, IDS[:5])
    array[:] = array[::-1].copy()
    expected = find_similar_nodes(pickle.loads(pickle.dumps(model)), IDS[:5])
    pd.testing.assert_frame_equal(find_similar_nodes(model, IDS[:5]), expected)


@pytest.mark.parametrize("container", ["pandas", "polars"])
def test_transform_output_applies_only_to_result(model, container):
    graph = Graph(GRAPH, attributes=TOWNS) if isinstance(model, ComE) else GRAPH
    expected = clone(model).fit(graph)
    with config_context(transform_output=container):
        frames = [model.fit_transform(graph), model.transform(graph)]
        predictions = model.predict(graph)
    for frame in frames:
        assert type(frame).__module__.startswith(container)
        assert_array_equal(frame, expected.embedding_)
    assert_array_equal(predictions, expected.predict(graph))
    assert isinstance(model.transform(graph), np.ndarray)


def compute_results():
    """Return the results of fits and queries of both estimators."""
    graph = Graph(GRAPH, attributes=TOWNS)
    come = ComE(8, max_iter=1, random_state=0).fit(graph)
    bine = BiNE(8, max_iter=1, random_state=0).fit(GRAPH)
    return come.transform(graph), come.predict_proba(graph), bine.predict(GRAPH), bine.score(GRAPH)


@pytest.mark.slow
def test_array_api_dispatch_does_not_change_results():
    script = """
import sklearn
from numpy.testing import assert_equal
from tests.test_isolation import compute_results
expected = compute_results()
sklearn.set_config(array_api_dispatch=True)
assert_equal(compute_results(), expected)
"""
    # scipy reads this variable when it is imported.
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
