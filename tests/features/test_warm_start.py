"""Refits of NodeFeatures and LinkFeatures whose estimator has warm_start=True."""

import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from skembed import LinkFeatures, NodeFeatures
from tests.features.samples import ADJACENCY, GRAPH, NODE_IDS, make_bine, make_come

OLD_GRAPH = GRAPH[:100, :100]


@pytest.fixture(params=[make_come, make_bine])
def warm_estimator(request):
    return request.param().set_params(warm_start=True)


@pytest.mark.parametrize("transformer_class", [NodeFeatures, LinkFeatures])
@pytest.mark.parametrize("graphs", [(OLD_GRAPH, GRAPH), (ADJACENCY[:100, :100], ADJACENCY)])
def test_refit_equals_warm_start_of_estimator(warm_estimator, transformer_class, graphs):
    old_graph, new_graph = graphs
    transformer_class(warm_estimator, new_graph).fit()  # The cold start is now in the cache.
    features = transformer_class(warm_estimator, old_graph).fit()
    old_estimator = features.estimator_
    features.set_params(graph=new_graph, estimator__beta=0.2).fit()
    expected = clone(warm_estimator).set_params(beta=old_estimator.beta).fit(old_graph)
    expected.set_params(beta=0.2).fit(new_graph)
    assert_array_equal(features.estimator_.embedding_, expected.embedding_)
    assert len(old_estimator.embedding_) == 100


def test_fitted_estimator_is_continued_by_transformer_and_clone(warm_estimator):
    features = NodeFeatures(warm_estimator.fit(OLD_GRAPH), GRAPH)
    results = [clone(features).fit_transform(NODE_IDS), features.fit_transform(NODE_IDS)]
    assert len(warm_estimator.embedding_) == 100
    warm_estimator.fit(GRAPH)
    for actual in results:
        assert_array_equal(actual, warm_estimator.embedding_)


def test_second_refit_continues_from_first(warm_estimator):
    expected = clone(warm_estimator).fit(OLD_GRAPH).fit(GRAPH[:110, :110]).fit_transform(GRAPH)
    features = NodeFeatures(warm_estimator.fit(OLD_GRAPH), GRAPH[:110, :110]).fit()
    assert_array_equal(features.set_params(graph=GRAPH).fit_transform(NODE_IDS), expected)


def test_clone_of_fitted_transformer_is_cold_start(warm_estimator):
    features = NodeFeatures(warm_estimator, OLD_GRAPH).fit().set_params(graph=GRAPH)
    expected = clone(warm_estimator).fit_transform(GRAPH)
    assert_array_equal(clone(features).fit_transform(NODE_IDS), expected)


def test_changed_estimator_class_raises():
    features = NodeFeatures(make_come(), GRAPH).fit()
    with pytest.raises(ValueError, match="requires the fitted ComE, got BiNE"):
        features.set_params(estimator=make_bine().set_params(warm_start=True)).fit()
