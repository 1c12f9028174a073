"""The "auto" parameters and the popularity term, on graphs with known categories."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, sparse, special
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from skembed import BiNE
from skembed._bine.popularity_bias import reduce_popularity_bias
from skembed._bine.score_terms import LATENT_FACTORS, NEIGHBOR_MEAN, PATHS, POPULARITY, SCORE_TERMS
from skembed._bine.softmax import fit_softmax_regression
from skembed.metrics import ndcg_at_k
from skembed.model_selection import split_edges
from tests.bine.samples import N_COLUMNS, N_ROWS, make_purchases

MATRIX, ROW_LABELS, COLUMN_LABELS = make_purchases()


def fit_model(X, **parameters):
    return BiNE(random_state=0, **parameters).fit(X)


@pytest.fixture(scope="module")
def model():
    return fit_model(MATRIX)


def test_popularity_weight_is_high_only_if_popularity_is_predictive():
    skewed, uniform = (make_purchases(popularity_exponent=exponent)[0] for exponent in (1, 0))
    assert fit_model(skewed, path_weight=0).popularity_weight_ > 0.7
    assert fit_model(uniform, path_weight=0).popularity_weight_ < 0.3


def test_latent_factors_keep_weight_if_they_only_reject_other_categories():
    train, _ = split_edges(make_purchases(popularity_exponent=0)[0], random_state=0)
    columns, _ = fit_model(train, path_weight=0).recommend(train)
    assert np.mean(COLUMN_LABELS[columns] == ROW_LABELS[:, None]) > 0.95


def test_popularity_upweights_edges_of_low_degree_rows():
    # Column 0 has 20 rows of degree 1. The other four columns each have 30 rows of degree 4.
    matrix = linalg.block_diag(np.ones((20, 1)), np.ones((30, 4)))
    scores = fit_model(matrix).predict(np.zeros((1, 5)))[0]
    counts = np.array([20 * (1 + 16 / 1**2)] + 4 * [30 * (1 + 16 / 4**2)])
    expected = np.log(counts * matrix.sum() / counts.sum() + 0.5)
    assert_allclose(scores[0] - scores[1:], expected[0] - expected[1:], rtol=1e-3)


def test_regularization_increases_for_low_rank_signal():
    matrix, _, _ = make_purchases(within_fraction=0.6, popularity_exponent=0.5, mean_degree=10)
    train, test = split_edges(matrix, random_state=0)
    initial_value = 0.5 * (train.nnz / np.sqrt(N_ROWS * N_COLUMNS)) ** (-1 / 3)
    tuned, untuned = fit_model(train), fit_model(train, regularization=initial_value)
    assert tuned.regularization_ > 1.4 * initial_value
    tuned_ndcg = ndcg_at_k(tuned.recommend(train)[0], test)
    assert tuned_ndcg > 1.1 * ndcg_at_k(untuned.recommend(train)[0], test)


def test_fixed_parameters_are_reported_in_fitted_attributes():
    model = fit_model(MATRIX, regularization=0.11, popularity_weight=0.25, path_weight=0.5)
    actual = model.regularization_, model.popularity_weight_, model.path_weight_
    assert actual == pytest.approx((0.11, 0.25, 0.5))


def test_excessive_regularization_warns():
    with pytest.warns(UserWarning, match="regularization=1 shrank.*regularization='auto'"):
        fit_model(MATRIX, regularization=1)


def test_single_edge_recommendations_are_personalized(model):
    columns, _ = model.recommend(np.eye(N_COLUMNS))
    assert np.mean(COLUMN_LABELS[columns] == COLUMN_LABELS[:, None]) > 0.8
    assert np.bincount(columns.ravel()).max() < 0.3 * N_COLUMNS


def test_neighbors_of_popular_columns_share_category_and_are_not_low_degree():
    rows = np.random.default_rng(0).integers(N_ROWS, size=3000)
    degree_one_columns = sparse.eye_array(N_ROWS, format="csc")[:, rows]
    model = fit_model(sparse.hstack([MATRIX, degree_one_columns]))
    table = model.similar_columns(range(20))
    assert (model.column_degrees_[table["similar"]] > 2).all()
    assert np.mean(COLUMN_LABELS[table["similar"]] == COLUMN_LABELS[table["id"]]) > 0.95


@pytest.mark.parametrize(
    ("attribute", "expected"), [("embedding_", ROW_LABELS), ("column_embedding_", COLUMN_LABELS)]
)
def test_k_means_recovers_categories_despite_popularity(model, attribute, expected):
    actual = KMeans(10, n_init=5, random_state=0).fit_predict(getattr(model, attribute))
    assert adjusted_rand_score(expected, actual) > 0.8


@pytest.mark.parametrize("n_components", [1, 2])
def test_low_dimensional_model_recovers_categories(n_components):
    n_categories = n_components + 1
    matrix, row_labels, column_labels = make_purchases(n_categories)
    model = fit_model(matrix, n_components=n_components)
    clusters = KMeans(n_categories, n_init=3, random_state=0).fit_predict(model.embedding_)
    assert adjusted_rand_score(row_labels, clusters) > 0.9
    assert np.mean(column_labels[model.recommend(matrix)[0]] == row_labels[:, None]) > 0.8


# Kernel-level tests.


def test_softmax_regression_matches_direct_minimization():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2000, 8, 3))
    is_valid = np.arange(8) < rng.integers(4, 9, (2000, 1))
    utilities = features @ [1, -2, 0.5] + rng.gumbel(size=is_valid.shape)
    targets = np.eye(8)[np.where(is_valid, utilities, -np.inf).argmax(axis=1)]
    prior_means, prior_stds = np.array([0, 0, 0.7]), np.array([0.1, 1, 0])

    def compute_log_likelihood(free_weights):
        logits = np.where(is_valid, features @ [*free_weights, 0.7], -1e9)
        return np.sum(targets * special.log_softmax(logits, axis=1))

    def compute_loss(free_weights):
        penalty = np.sum((free_weights / prior_stds[:2]) ** 2) / 2
        return penalty - compute_log_likelihood(free_weights)

    expected = optimize.minimize(compute_loss, np.zeros(2)).x
    weights, log_likelihood = fit_softmax_regression(
        features, targets, is_valid, prior_means, prior_stds
    )
    assert_allclose(weights, [*expected, 0.7], atol=0.001)
    assert log_likelihood == pytest.approx(compute_log_likelihood(expected), abs=0.01)


@pytest.mark.parametrize(("is_personal_relevant", "expected_boost"), [(True, 1.15**2), (False, 1)])
def test_popularity_bias_is_reduced_only_at_low_cost(is_personal_relevant, expected_boost):
    # Ten popular columns score 1.2 for every query. Its ten personal columns score 1 * boost.
    popular, personal = np.tile(np.arange(10), (30, 1)), np.arange(10, 310).reshape(30, 10)
    candidates = np.hstack([popular, personal])
    is_popular = candidates < 10
    identity = np.eye(len(SCORE_TERMS))
    terms = np.where(is_popular[..., None], 1.2 * identity[POPULARITY], identity[LATENT_FACTORS])
    actual = reduce_popularity_bias(
        np.ones(len(SCORE_TERMS)), terms, candidates, is_popular | is_personal_relevant
    )
    assert actual[[LATENT_FACTORS, POPULARITY, PATHS, NEIGHBOR_MEAN]] == pytest.approx(
        [expected_boost, 1, 1, expected_boost]
    )
