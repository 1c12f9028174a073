"""Row and column attributes, and nodes without edges."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skembed import BiNE, Graph, load, save
from tests.bine.samples import N_COLUMNS, N_ROWS, make_graph, make_purchases

MATRIX, ROW_LABELS, COLUMN_LABELS = make_purchases()
COLD_ROWS, COLD_COLUMNS = np.arange(N_ROWS - 50, N_ROWS), np.arange(N_COLUMNS - 50, N_COLUMNS)
MATRIX = MATRIX[:-50, :-50]
MATRIX.resize(N_ROWS, N_COLUMNS)


def make_attributes(labels, index=None):
    return pd.DataFrame({"category": [f"c{label}" for label in labels]}, index)


GRAPH = Graph(
    MATRIX, attributes=make_attributes(ROW_LABELS), column_attributes=make_attributes(COLUMN_LABELS)
)


@pytest.fixture(scope="module")
def model(device):
    return BiNE(32, device=device, random_state=0).fit(GRAPH)


def test_columns_without_edges_are_recommended_to_their_category(model):
    table = model.recommendations(n=5, allow=COLD_COLUMNS)
    assert np.mean(COLUMN_LABELS[table["column"]] == ROW_LABELS[table["id"]]) > 0.9


@pytest.mark.parametrize("dtype", [str, float])
def test_combination_of_attributes_identifies_category(dtype):
    # Each attribute alone is independent of the category.
    first = np.random.default_rng(0).integers(10, size=N_COLUMNS)
    table = pd.DataFrame({"first": first, "second": (COLUMN_LABELS - first) % 10}).astype(dtype)
    graph = Graph(MATRIX, column_attributes=table)
    model = BiNE(32, random_state=0).fit(graph)
    top = model.recommendations(n=2, rows=range(500), allow=COLD_COLUMNS)
    assert np.mean(COLUMN_LABELS[top["column"]] == ROW_LABELS[top["id"]]) > 0.5
    assert_array_equal(model.transform_columns(graph.T[[-1]]), model.column_embedding_[[-1]])


def test_dense_and_sparse_words_give_equal_vectors():
    words = sparse.random_array((N_COLUMNS, 200), density=0.03, rng=0).ceil().tocsr()
    graphs = [Graph(MATRIX, column_attributes=table) for table in (words, words.toarray())]
    sparse_model, dense_model = (BiNE(8, max_iter=1, random_state=0).fit(graph) for graph in graphs)
    assert_array_equal(dense_model.column_embedding_, sparse_model.column_embedding_)
    actual = dense_model.transform_columns(graphs[1].T[[-1]])
    assert_array_equal(actual, dense_model.column_embedding_[[-1]])


def test_rows_without_edges_get_columns_of_their_category(model):
    table = model.recommendations(n=3, rows=COLD_ROWS)
    assert np.mean(COLUMN_LABELS[table["column"]] == ROW_LABELS[table["id"]]) > 0.9


@pytest.mark.parametrize(
    ("queries", "allow"), [(COLD_COLUMNS, None), (range(50), COLD_COLUMNS)], ids=["from", "to"]
)
def test_columns_without_edges_can_be_searched(model, queries, allow):
    table = model.similar_columns(queries, 4, allow=allow)
    assert np.mean(COLUMN_LABELS[table["similar"]] == COLUMN_LABELS[table["id"]]) > 0.9


def test_query_of_columns_without_edges_gets_their_category(model):
    columns = COLD_COLUMNS[COLUMN_LABELS[COLD_COLUMNS] == 3]
    assert (COLUMN_LABELS[model.recommendations(columns, 3)["column"]] == 3).all()


def test_fold_in_reproduces_vectors(model):
    assert_array_equal(model.transform(GRAPH), model.embedding_)
    assert_array_equal(model.transform(GRAPH[[-1]]), model.embedding_[[-1]])
    assert_array_equal(model.transform_columns(GRAPH.T), model.column_embedding_)


def test_saved_model_embeds_new_attributes(model, tmp_path):
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").transform_columns(GRAPH.T), model.column_embedding_)


def test_partial_fit_adds_column_from_attributes(model):
    update = make_graph([(0, 1)], column_attributes=make_attributes([1, 4], index=[1, 1000]))
    table = copy.copy(model).partial_fit(update).recommend_rows(1000)
    assert (ROW_LABELS[table["row"]] == 4).all()


def test_query_attributes_warn_if_model_has_none():
    with pytest.warns(UserWarning, match="row attributes of X are ignored"):
        BiNE(8, max_iter=1).fit(MATRIX).transform(GRAPH)
