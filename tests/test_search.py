"""ComE and BiNE in scikit-learn's supervised and unsupervised hyperparameter searches."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    KFold,
    ParameterGrid,
    cross_val_score,
)
from sklearn.pipeline import Pipeline

from skembed import BiNE, ComE, datasets, metrics
from skembed.model_selection import split_edges

FOLDS = KFold(3, shuffle=True, random_state=0)
ADJACENCY, LABELS = datasets.make_communities(450, 3, random_state=0)
BIADJACENCY, ROW_LABELS, _ = datasets.make_bipartite_communities(
    450, 300, 3, inside=0.9, random_state=0
)

parametrize_estimators = pytest.mark.parametrize(
    ("embedder", "X", "y"),
    [
        pytest.param(ComE(16, random_state=0), ADJACENCY, LABELS, id="ComE"),
        pytest.param(BiNE(16, random_state=0), BIADJACENCY, ROW_LABELS, id="BiNE"),
    ],
)


def make_classifier(embedder, memory=None):
    return Pipeline([("embedder", embedder), ("classifier", LogisticRegression())], memory=memory)


def test_folds_train_on_induced_subgraph():
    training_matrices = []

    class RecordingComE(ComE):
        def fit(self, X, y=None):
            training_matrices.append(X)
            return super().fit(X)

    pipeline = make_classifier(RecordingComE(16, max_iter=1, random_state=0))
    GridSearchCV(pipeline, {"embedder__beta": [0.1]}, cv=FOLDS, refit=False).fit(ADJACENCY, LABELS)
    cross_val_score(pipeline, ADJACENCY, LABELS, cv=FOLDS)
    splits = 2 * list(FOLDS.split(ADJACENCY))
    for matrix, (train_indices, _) in zip(training_matrices, splits, strict=True):
        expected = ADJACENCY.toarray()[np.ix_(train_indices, train_indices)]
        assert_array_equal(matrix.toarray(), expected)


@parametrize_estimators
def test_grid_search_classifies_out_of_sample_nodes(embedder, X, y):
    grid = {"embedder__alpha": [0.1, 1], "embedder__beta": [0.1]}
    search = GridSearchCV(make_classifier(embedder), grid, cv=FOLDS, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.9
    assert search.score(X, y) > 0.9


@parametrize_estimators
def test_halving_search(embedder, X, y):
    grid = {"embedder__beta": [0.05, 0.2]}
    search = HalvingGridSearchCV(
        make_classifier(embedder), grid, cv=FOLDS, factor=2, error_score="raise", random_state=0
    ).fit(X, y)
    assert search.n_resources_ == [225, 450]
    assert search.best_score_ > 0.9


@parametrize_estimators
def test_cached_or_frozen_embedder_is_not_refitted(embedder, X, y, tmp_path):
    # Without a seed, a refit would change the probabilities.
    pipeline = make_classifier(clone(embedder).set_params(random_state=None), memory=str(tmp_path))
    fitted = clone(pipeline).fit(X, y)
    expected = fitted.predict_proba(X)
    assert_array_equal(clone(pipeline).fit(X, y).predict_proba(X), expected)
    frozen_pipeline = make_classifier(FrozenEstimator(fitted["embedder"]))
    assert_array_equal(frozen_pipeline.fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize("n_communities", [2, 4, 7])
def test_unsupervised_search_selects_planted_n_communities(n_communities):
    n_nodes = 100 * n_communities + 200
    adjacency, _ = datasets.make_communities(n_nodes, n_communities, inside=0.8, random_state=1)
    candidates = [n_communities - 1, n_communities, n_communities + 1, 2 * n_communities + 1]
    search = GridSearchCV(
        ComE(32, random_state=0), {"n_communities": candidates}, cv=FOLDS, refit=False
    )
    assert search.fit(adjacency).best_params_ == {"n_communities": n_communities}


def test_unsupervised_bine_search_generalizes_to_held_out_edges():
    biadjacency, _, _ = datasets.make_bipartite_communities(
        1500, 400, 10, inside=0.8, random_state=0
    )
    train, test = split_edges(biadjacency, random_state=0)
    model = BiNE(16, path_weight=0, random_state=0)
    grid = {"regularization": [0.002, 0.3], "popularity_weight": [20, 0.5]}
    search = GridSearchCV(model, grid, cv=FOLDS, refit=False).fit(train)

    test_scores = []
    for params in ParameterGrid(grid):
        recommended, _ = clone(model).set_params(**params).fit(train).recommend(train)
        test_scores.append(metrics.ndcg_at_k(recommended, test))
    threshold = 0.97 * max(test_scores)
    assert min(test_scores) < threshold
    assert test_scores[search.best_index_] >= threshold


@parametrize_estimators
def test_score_warns_only_if_folds_hold_out_entire_communities(embedder, X, y):
    order = np.argsort(y)
    sorted_X = X[order][:, order] if isinstance(embedder, ComE) else X[order]
    with pytest.warns(UserWarning, match="Shuffle the folds"):
        cross_val_score(embedder, sorted_X, cv=3)
    with warnings.catch_warnings(action="error"):
        cross_val_score(embedder, sorted_X, cv=FOLDS, error_score="raise")
