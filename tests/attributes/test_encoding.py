"""The encoding of attribute tables, compared with scikit-learn's transformers."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.preprocessing import normalize, scale

from skembed import ComE, Graph, datasets
from skembed._attributes.encoding import AttributeEncoder
from skembed._backend import CpuBackend
from skembed._base import estimate_attribute_bytes

N_ROWS = 1000
RNG = np.random.default_rng(0)
AGES = RNG.normal(45, 15, N_ROWS)
SPENDING = RNG.lognormal(5, 1, N_ROWS).round() * (RNG.random(N_ROWS) < 0.3)
# Zipf's law: the most frequent words occur in nearly every document.
WORD_COUNTS = RNG.poisson(RNG.uniform(5, 25, (N_ROWS, 1)) / np.arange(1, 401))
TOWNS = RNG.integers(150, size=N_ROWS).astype(str)

parametrize_containers = pytest.mark.parametrize(
    "container", [np.asarray, sparse.csr_array, pd.DataFrame]
)


def fit_encoder(table):
    return AttributeEncoder.fit(table, 32, 0)[0]


def compute_features(table, encoder=None):
    """Return the features as a DataFrame whose columns are the feature names."""
    encoder = encoder or fit_encoder(table)
    features = sparse.csr_array(encoder.extract_features(table)).toarray()
    return pd.DataFrame(features, columns=list(map(str, encoder.feature_names)))


def center(values):
    return np.asarray(values - values.mean(axis=0))


@parametrize_containers
@pytest.mark.parametrize(
    "terms",
    [WORD_COUNTS, WORD_COUNTS > 0, normalize(WORD_COUNTS)],
    ids=["counts", "binary", "frequencies"],
)
def test_words_are_tfidf_weighted(container, terms):
    expected = TfidfTransformer().fit_transform(terms).toarray()
    assert_allclose(normalize(compute_features(container(terms))), expected, atol=1e-6)


@parametrize_containers
@pytest.mark.parametrize("column", [AGES, AGES.clip(1).round(), SPENDING])
def test_numeric_column_beside_words_is_standardized(container, column):
    features = compute_features(container(np.column_stack([WORD_COUNTS, column])))
    assert_allclose(center(features.pop("400")), scale(column), atol=1e-5)
    expected_terms = TfidfTransformer().fit_transform(WORD_COUNTS).toarray()
    assert_allclose(normalize(features), expected_terms, atol=1e-6)


@parametrize_containers
@pytest.mark.parametrize("n_columns", [1, 3])
def test_zero_inflated_columns_are_standardized(container, n_columns):
    table = np.column_stack([np.roll(SPENDING, shift) for shift in range(n_columns)])
    assert_allclose(center(compute_features(container(table))), scale(table), atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"dtype": int}, {"sparse": True}])
def test_dummy_columns_equal_categorical_column(options):
    table = pd.DataFrame({"age": AGES, "spending": SPENDING, "town": TOWNS})
    expected = compute_features(table)
    actual = compute_features(pd.get_dummies(table, prefix_sep="=", **options))
    assert_allclose(center(actual[expected.columns]), center(expected), atol=1e-5)


def test_communities_follow_numeric_column_beside_dummy_columns():
    rng = np.random.default_rng(0)
    adjacency, classes = datasets.make_communities(2000, 2, inside=0.62, random_state=0)
    table = pd.DataFrame(
        {"age": rng.normal(30 + 30 * classes, 5), "town": rng.integers(0, 5, 2000).astype(str)}
    )
    graph = Graph(adjacency, attributes=pd.get_dummies(table))
    assert adjusted_mutual_info_score(classes, ComE(32, random_state=0).fit_predict(graph)) > 0.9


@pytest.mark.parametrize(
    ("fitted_values", "query_values"),
    [
        (pd.Categorical([10, 20]), [10, 20, None]),
        (pd.Categorical([10, 20]), pd.array([10, 20, None], dtype="Int8")),
        (pd.Categorical([10.0, 20.0]), ["10", "20", "other"]),
        (pd.Categorical(np.float32([0.1, 0.2])), [0.1, 0.2, np.nan]),
        (["010", "1.50"], [10, 1.5, np.nan]),
        (["10", "20"], ["10.0", "20.0", ""]),
        (["01", "1"], ["01", "1", "x"]),
        (["FALSE", "TRUE"], [False, True, None]),
        (pd.Categorical([False, True]), [0, 1, np.nan]),
        (["2020-01-01", "2020-01-02"], pd.to_datetime(["2020-01-01", "2020-01-02", None])),
    ],
)
def test_category_is_independent_of_dtype(fitted_values, query_values):
    encoder = fit_encoder(pd.DataFrame({"code": fitted_values}).iloc[[0, 0, 1, 1]])
    actual = compute_features(pd.DataFrame({"code": query_values}), encoder)
    assert_array_equal(actual, [[1, 0], [0, 1], [0, 0]])


@pytest.mark.parametrize(
    "values", [[False, True, None], pd.array([0, 1, None], "Int8"), pd.Categorical([0, 1, None])]
)
def test_numeric_column_is_independent_of_dtype(values):
    encoder = fit_encoder(pd.DataFrame({"flag": [False, True]}))
    actual = compute_features(pd.DataFrame({"flag": values}), encoder)
    assert_array_equal(actual["flag"], [-0.5, 0.5, 0])


def test_text_in_numeric_column_raises():
    encoder = fit_encoder(pd.DataFrame({"age": AGES}))
    with pytest.raises(ValueError, match=r"'age' was numeric in the fit.*'old'"):
        encoder.extract_features(pd.DataFrame({"age": ["old"]}))


def test_mixed_table_is_batch_invariant():
    table = pd.DataFrame(WORD_COUNTS).assign(age=AGES, town=TOWNS)
    encoder, features, _ = AttributeEncoder.fit(table, 32, 0)
    expected = encoder.project_features(CpuBackend(1), features)[[7]]
    actual = encoder.project_features(CpuBackend(1), encoder.extract_features(table.iloc[[7]]))
    assert_array_equal(actual, expected)


def measure_peak_bytes(table):
    tracemalloc.start()
    try:
        fit_encoder(table)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_long_cell_does_not_increase_peak_memory():
    table = pd.DataFrame({"age": AGES, "town": TOWNS})
    long_table = table.assign(town=["x" * 10_000, *TOWNS[1:]])
    assert measure_peak_bytes(long_table) < 1.5 * measure_peak_bytes(table)


@pytest.mark.parametrize(
    "table",
    [RNG.normal(size=(N_ROWS, 400)), WORD_COUNTS, sparse.csr_array(WORD_COUNTS)],
    ids=["dense", "dense counts", "sparse counts"],
)
def test_memory_estimate_is_near_peak(table):
    assert 0.5 < estimate_attribute_bytes(table, 32) / measure_peak_bytes(table) < 2


def test_fit_rejects_attributes_that_exceed_memory(planted_partition):
    attributes = sparse.csr_array(([1.0], ([0], [5])), shape=(600, 2**31 - 1))
    with pytest.raises(MemoryError, match="2,147,483,647 attributes"):
        ComE().fit(Graph(planted_partition[0], attributes=attributes))
