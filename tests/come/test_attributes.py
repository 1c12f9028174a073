"""ComE on graphs with node attributes."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skembed import Graph, datasets, load, save

ADJACENCY, CLASSES = datasets.make_communities(900, 3, mean_degree=8, inside=0.65, random_state=0)


def make_attributes():
    """Return dense, sparse and mixed-type attributes that are each weakly related to CLASSES."""
    rng = np.random.default_rng(0)
    indicators = np.eye(3)[CLASSES]
    numeric = rng.normal(size=(900, 12)) + 0.8 * np.tile(indicators, 4)
    counts = sparse.csr_array(rng.poisson(0.02 + 0.04 * np.tile(indicators, 100)))
    incomes = np.where(rng.random(900) < 0.1, np.nan, 1e6 * numeric[:, 0])
    town_indices = np.where(rng.random(900) < 0.6, CLASSES, rng.integers(4, size=900))
    towns = np.array(["Oslo", "Lima", "Pune", None])[town_indices]
    return numeric, counts, pd.DataFrame({"income": incomes, "town": towns})


NUMERIC, COUNTS, FRAME = make_attributes()
ATTRIBUTES_BY_TYPE = {"numeric": NUMERIC, "counts": COUNTS, "frame": FRAME}


@pytest.fixture(scope="module", params=ATTRIBUTES_BY_TYPE)
def graph(request):
    return Graph(ADJACENCY, attributes=ATTRIBUTES_BY_TYPE[request.param])


@pytest.fixture(scope="module")
def model(make_come, graph):
    """A model fitted to `graph`. Tests must not modify it."""
    return make_come(n_jobs=1).fit(graph)


def compute_accuracy(embedding):
    return cross_val_score(LogisticRegression(), embedding, CLASSES, cv=3).mean()


def test_fusion_outperforms_edges_or_attributes_alone(make_come, graph):
    fused = make_come(n_communities=3).fit(graph)
    assert fused.attribute_weight_ == 0.5
    fused_accuracy = compute_accuracy(fused.embedding_)
    fused_ari = adjusted_rand_score(CLASSES, fused.labels_)
    for attribute_weight in (0, 1):
        baseline = make_come(n_communities=3, attribute_weight=attribute_weight).fit(graph)
        assert fused_accuracy > compute_accuracy(baseline.embedding_) + 0.01
        # With FRAME, the communities follow its only categorical column.
        if not isinstance(graph.attributes, pd.DataFrame):
            assert fused_ari > adjusted_rand_score(CLASSES, baseline.labels_) + 0.03


def test_random_attributes_do_not_change_communities(make_come):
    rng = np.random.default_rng(1)
    expected = make_come().fit(ADJACENCY)
    for attributes in (rng.normal(size=(900, 200)), COUNTS[rng.permutation(900)]):
        model = make_come().fit(Graph(ADJACENCY, attributes=attributes))
        assert_array_equal(model.labels_, expected.labels_)
        assert_array_equal(model.hierarchy_, expected.hierarchy_)


def test_attributes_unrelated_to_edges_stay_in_embedding(make_come):
    rng = np.random.default_rng(1)
    attribute_classes = rng.integers(3, size=900)
    attributes = 4 * np.eye(3, 8)[attribute_classes] + rng.normal(size=(900, 8))
    model = make_come().fit(Graph(ADJACENCY, attributes=attributes))
    assert model.attribute_weight_ == 0.5
    assert cross_val_score(LogisticRegression(), model.embedding_, attribute_classes).mean() > 0.95
    baseline_accuracy = compute_accuracy(make_come().fit_transform(ADJACENCY))
    assert compute_accuracy(model.embedding_) > baseline_accuracy - 0.02


def test_random_edges_are_ignored(make_come):
    adjacency, _ = datasets.make_communities(900, 1, mean_degree=8, inside=1, random_state=1)
    model = make_come().fit(Graph(adjacency, attributes=NUMERIC))
    assert model.attribute_weight_ == 1
    assert model.n_communities_ == 3
    assert compute_accuracy(model.embedding_) > compute_accuracy(NUMERIC) - 0.01


def test_very_sparse_random_edges_are_ignored(make_come):
    adjacency = nx.to_scipy_sparse_array(nx.gnm_random_graph(900, 1100, seed=0))
    model = make_come().fit(Graph(adjacency, attributes=NUMERIC))
    assert model.attribute_weight_ == 1
    assert compute_accuracy(model.embedding_) > compute_accuracy(NUMERIC) - 0.01


def test_fit_is_bitwise_independent_of_n_jobs(model, graph):
    other = clone(model).set_params(n_jobs=3).fit(graph)
    assert_array_equal(other.transform(graph), model.embedding_)
    assert_array_equal(other.predict(graph), model.labels_)


def test_loaded_model_reproduces_results(model, graph, tmp_path):
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(loaded.transform(graph), model.embedding_)
    assert_array_equal(loaded.predict(graph), model.labels_)


@pytest.mark.parametrize("method_name", ["transform", "predict_proba"])
def test_queries_are_batch_invariant(model, graph, method_name):
    method = getattr(model, method_name)
    single_results = np.vstack([method(graph[[row]]) for row in (7, 3)])
    assert_array_equal(single_results, method(graph)[[7, 3]])


def test_new_node_requires_only_edges_or_only_attributes(make_come):
    model = make_come(n_communities=3).fit(Graph(ADJACENCY, attributes=NUMERIC)[:700, :700])
    classifier = LogisticRegression().fit(model.embedding_, CLASSES[:700])
    edges, classes = ADJACENCY[700:, :700], CLASSES[700:]
    for rows, attributes in ((0 * edges, NUMERIC[700:]), (edges, np.full((200, 12), np.nan))):
        query = Graph(rows, range(700, 900), range(700), attributes=attributes)
        assert classifier.score(model.transform(query), classes) > 0.65
        assert adjusted_rand_score(classes, model.predict(query)) > 0.25


@pytest.fixture(scope="module")
def cross_validate_pipeline(make_come):
    pipeline = make_pipeline(make_come(), LogisticRegression())
    folds = KFold(3, shuffle=True, random_state=0)
    return lambda X: cross_val_score(pipeline, X, CLASSES, cv=folds).mean()


@pytest.fixture(scope="module")
def accuracy_without_attributes(cross_validate_pipeline):
    return cross_validate_pipeline(ADJACENCY)


def test_cross_validation_splits_attributes_with_rows(
    cross_validate_pipeline, accuracy_without_attributes, graph
):
    assert cross_validate_pipeline(graph) > accuracy_without_attributes + 0.05


def test_warm_start_keeps_attributes(make_come, graph):
    model = make_come(n_communities=3, warm_start=True)
    old_embedding = model.fit_transform(graph[:800, :800])
    model.fit(graph)
    assert np.corrcoef(old_embedding.ravel(), model.embedding_[:800].ravel())[0, 1] > 0.9
    assert_array_equal(model.transform(graph), model.embedding_)
    assert adjusted_rand_score(CLASSES, model.labels_) > 0.4


def test_summary_lists_most_frequent_category(make_come):
    model = make_come(n_communities=3).fit(Graph(ADJACENCY, attributes=FRAME))
    top_features = model.community_summary()["attributes"]
    for label in range(3):
        most_frequent_town = FRAME["town"][model.labels_ == label].mode()[0]
        assert f"town={most_frequent_town}" in top_features[label][:2]


def test_attribute_transformer_runs_before_encoding(make_come):
    graph = Graph(ADJACENCY, attributes=np.exp(NUMERIC))
    model = make_come(attribute_transformer=FunctionTransformer(np.log)).fit(graph)
    expected = make_come().fit_transform(Graph(ADJACENCY, attributes=np.log(np.exp(NUMERIC))))
    assert_array_equal(model.transform(graph), expected)


def test_wide_sparse_attributes_are_used_and_not_modified(make_come):
    attributes = sparse.hstack([COUNTS, sparse.csr_array((900, 200_000))], "csr", np.float32)
    expected_data = attributes.data.copy()
    model = make_come(n_components=32).fit(Graph(ADJACENCY, attributes=attributes))
    assert model.attribute_weight_ == 0.5
    assert_array_equal(attributes.data, expected_data)


@pytest.mark.parametrize(
    ("fitted_attributes", "query_attributes", "message"),
    [
        (NUMERIC, None, "X has none"),
        (NUMERIC, NUMERIC[:, :5], "fitted on 12 numeric attributes, but X has 5"),
        (NUMERIC, NUMERIC * np.inf, "infinity"),
        (FRAME, FRAME[["income"]], "lacks the attributes .'town'"),
        (FRAME, NUMERIC, "must be a DataFrame"),
    ],
)
def test_invalid_query_attributes_raise(make_come, fitted_attributes, query_attributes, message):
    model = make_come(n_components=32, max_iter=1, attribute_weight=0.5)
    model.fit(Graph(ADJACENCY, attributes=fitted_attributes))
    with pytest.raises(ValueError, match=message):
        model.transform(Graph(ADJACENCY, attributes=query_attributes))


def test_empty_query_returns_empty_embedding(model, graph):
    assert model.transform(graph[:0]).shape == (0, 128)


UNIQUE_NAMES = [f"user {index}" for index in range(900)]


def test_datetimes_and_objects_are_numeric_and_unique_strings_are_dropped(make_come):
    days = np.round(100 * NUMERIC[:, 0])
    float_frame = pd.DataFrame({"joined": days, "size": NUMERIC[:, 1]})
    mixed_frame = pd.DataFrame(
        {
            "joined": pd.to_datetime(days, unit="D"),
            "size": NUMERIC[:, 1].astype(object),
            "name": UNIQUE_NAMES,
        }
    )
    graph = Graph(ADJACENCY, attributes=mixed_frame)
    model = make_come().fit(graph)
    expected_labels = make_come().fit_predict(Graph(ADJACENCY, attributes=float_frame))
    assert adjusted_rand_score(expected_labels, model.labels_) > 0.99
    assert model.transform(graph[:0]).shape == (0, 128)


def test_attributes_with_only_unique_strings_raise(make_come):
    with pytest.raises(ValueError, match=r"at least two nodes share.*'name'"):
        make_come().fit(Graph(ADJACENCY, attributes=pd.DataFrame({"name": UNIQUE_NAMES})))
