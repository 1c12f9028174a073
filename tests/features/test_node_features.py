"""NodeFeatures, compared with estimators that are fitted directly."""

import pickle
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skembed import Graph, NodeFeatures
from tests.features.samples import (
    ADJACENCY,
    BIPARTITE_GRAPH,
    GRAPH,
    LABELS,
    NODE_IDS,
    QUERY_IDS,
    QUERY_INDICES,
    make_bine,
    make_come,
    make_recording_come,
)

ID_CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "list of rows": lambda ids: [[node_id] for node_id in ids],
    "numpy 1D": np.array,
    "numpy 2D": lambda ids: np.array(ids, dtype=object)[:, None],
    "pandas Series": pd.Series,
    "pandas Index": pd.Index,
    "pandas Categorical": pd.Categorical,
    "pandas DataFrame": lambda ids: pd.DataFrame({"id": ids}),
    "polars Series": pl.Series,
    "polars DataFrame": lambda ids: pl.DataFrame({"id": ids}),
    "arrow Array": pa.array,
    "arrow ChunkedArray": lambda ids: pa.chunked_array([ids]),
    "arrow Table": lambda ids: pa.table({"id": ids}),
}


@pytest.mark.parametrize("container_name", ID_CONTAINERS)
def test_id_containers(reference_come, container_name):
    X = ID_CONTAINERS[container_name](QUERY_IDS)
    actual = NodeFeatures(make_come(), GRAPH).fit_transform(X)
    assert_array_equal(actual, reference_come.embedding_[QUERY_INDICES], strict=True)


def test_networkx_graph(reference_come):
    features = NodeFeatures(make_come(), nx.from_scipy_sparse_array(ADJACENCY))
    assert_array_equal(features.fit_transform(range(120)), reference_come.embedding_)


def test_adjacency_frame_columns_are_matched_by_id(reference_come):
    frame = pd.DataFrame(ADJACENCY.toarray(), NODE_IDS, NODE_IDS).iloc[:, ::-1]
    actual = NodeFeatures(make_come(), frame).fit_transform(NODE_IDS)
    assert_array_equal(actual, reference_come.embedding_)
    # Relabeling the columns keeps the values but changes the graph, so it must miss the cache.
    with pytest.raises(ValueError, match="symmetri"):
        NodeFeatures(make_come(), frame.set_axis(NODE_IDS, axis=1)).fit()


@pytest.mark.parametrize(
    ("graph", "query_ids"),
    [
        (Graph(ADJACENCY, map(str, range(120))), QUERY_INDICES),
        (Graph(ADJACENCY, map(str, range(120))), [float(index) for index in QUERY_INDICES]),
        (ADJACENCY, [str(index) for index in QUERY_INDICES]),
    ],
    ids=["int to str", "float to str", "str to int"],
)
def test_numeric_ids_match_their_string_form(reference_come, graph, query_ids):
    actual = NodeFeatures(make_come(), graph, handle_unknown="neutral").fit_transform(query_ids)
    assert_array_equal(actual, reference_come.embedding_[QUERY_INDICES])


def test_bipartite_row_side(reference_bine):
    features = NodeFeatures(make_bine(), BIPARTITE_GRAPH, side="rows", handle_unknown="neutral")
    neutral_vector = reference_bine.transform(sparse.csr_array((1, 60)))[0]
    expected = [reference_bine.embedding_[1], neutral_vector]
    assert_array_equal(features.fit_transform(["n1", "unknown"]), expected)


def test_bipartite_column_side(reference_bine):
    features = NodeFeatures(make_bine(), BIPARTITE_GRAPH, side="columns", handle_unknown="neutral")
    neutral_vector = reference_bine.transform_columns(sparse.csr_array((1, 90)))[0]
    expected = [reference_bine.column_embedding_[58], neutral_vector]
    assert_array_equal(features.fit_transform(["n1", "unknown"]), expected)


def test_both_sides_of_directed_graph():
    graph = Graph(sparse.triu(ADJACENCY), NODE_IDS)
    reference = make_bine().fit(graph)
    expected = np.hstack([reference.embedding_, reference.column_embedding_])[QUERY_INDICES]
    features = NodeFeatures(make_bine(), graph, side="both")
    assert_array_equal(features.fit_transform(QUERY_IDS), expected)
    assert len(set(features.get_feature_names_out())) == 16


def test_community_probabilities(reference_come):
    features = NodeFeatures(make_come(), GRAPH, communities=True, handle_unknown="neutral")
    actual = features.set_output(transform="pandas").fit_transform([*QUERY_IDS, None])
    assert actual.columns.tolist() == [
        *(f"come{dimension}" for dimension in range(8)),
        *(f"come_community{label}" for label in range(3)),
    ]
    expected_probabilities = reference_come.predict_proba(ADJACENCY[QUERY_INDICES])
    assert_allclose(actual.iloc[:4, 8:], expected_probabilities, atol=1e-6)
    assert_allclose(actual.iloc[4], [*np.zeros(8), *reference_come.weights_], atol=1e-6)


@pytest.mark.parametrize("column_selector", ["id", ["id"]])
def test_column_transformer_with_tabular_columns(reference_come, column_selector):
    table = pd.DataFrame({"age": [30, 40, 50, 60], "id": QUERY_IDS}, index=[9, 8, 7, 6])
    transformer = ColumnTransformer(
        [("graph", NodeFeatures(make_come(), GRAPH), column_selector)], remainder="passthrough"
    )
    actual = transformer.set_output(transform="pandas").fit_transform(table)
    expected = np.column_stack([reference_come.embedding_[QUERY_INDICES], table["age"]])
    assert_array_equal(actual, expected)
    assert actual.index.equals(table.index)
    assert actual.columns.tolist() == transformer.get_feature_names_out().tolist()


def test_integer_ids_in_float_array(reference_come):
    transformer = ColumnTransformer([("graph", NodeFeatures(make_come(), ADJACENCY), [0])])
    X = np.column_stack([QUERY_INDICES, np.full(4, 0.5)])
    assert_array_equal(transformer.fit_transform(X), reference_come.embedding_[QUERY_INDICES])


def test_unseeded_transformer_shares_seed_only_with_clones():
    features = NodeFeatures(make_come(random_state=None), ADJACENCY)
    other_features = NodeFeatures(make_come(random_state=None), ADJACENCY)
    expected = clone(features).fit_transform(QUERY_INDICES)
    assert_array_equal(features.fit_transform(QUERY_INDICES), expected)
    assert not np.array_equal(other_features.fit_transform(QUERY_INDICES), expected)
    assert features.estimator.random_state is None
    assert_array_equal(clone(features.estimator_).fit_transform(ADJACENCY)[QUERY_INDICES], expected)


def test_pickle_loads_in_another_process(reference_come):
    script = (
        "import pickle, sys; features, ids = pickle.load(sys.stdin.buffer);"
        "pickle.dump(features.transform(ids), sys.stdout.buffer)"
    )
    payload = pickle.dumps((NodeFeatures(make_come(), GRAPH).fit(), QUERY_IDS))
    process = subprocess.run(
        [sys.executable, "-c", script], input=payload, capture_output=True, check=True
    )
    assert_array_equal(pickle.loads(process.stdout), reference_come.embedding_[QUERY_INDICES])


@pytest.mark.parametrize(
    "freeze",
    [
        FrozenEstimator,
        lambda features: NodeFeatures(FrozenEstimator(features.estimator_), GRAPH),
        lambda features: NodeFeatures(FrozenEstimator(features.estimator_), None),
    ],
    ids=["transformer", "estimator", "estimator without graph"],
)
def test_frozen_model_is_not_refitted(fitted_betas, freeze):
    features = NodeFeatures(make_recording_come(), GRAPH, memory=None).fit()
    frozen = freeze(features)
    pipeline = make_pipeline(frozen, LogisticRegression())
    assert cross_val_score(pipeline, NODE_IDS, LABELS, cv=2).min() > 0.9
    actual = clone(frozen).fit(NODE_IDS, None).transform(NODE_IDS)
    assert_array_equal(actual, features.transform(NODE_IDS))
    assert len(fitted_betas) == 1


def test_frozen_estimator_folds_in_out_of_sample_nodes():
    estimator = make_come().fit(Graph(ADJACENCY[:100][:, :100], NODE_IDS[:100]))
    features = NodeFeatures(FrozenEstimator(estimator), GRAPH).fit()
    expected = estimator.transform(ADJACENCY[QUERY_INDICES][:, :100])
    estimator.set_params(random_state=1).fit(GRAPH)  # Must not affect the fitted transformer.
    assert_array_equal(features.transform(QUERY_IDS), expected)
