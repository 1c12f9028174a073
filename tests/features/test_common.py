"""Input validation and scikit-learn conventions of both NodeFeatures and LinkFeatures."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import estimator_checks

from skembed import Graph, LinkFeatures, NodeFeatures
from tests.features.samples import (
    ADJACENCY,
    BIADJACENCY,
    BIPARTITE_GRAPH,
    GRAPH,
    QUERY_INDICES,
    make_bine,
    make_come,
)

ID_FACTORIES = {
    "tuple": lambda index: (index // 10, index % 10),
    "big integer": lambda index: 2**70 - index,
    "mixed int and str": lambda index: index // 2 if index % 2 else str(index // 2),
    "frozenset": lambda index: frozenset({index}),
    "timestamp": lambda index: pd.Timestamp(2020, 1, 1) + pd.Timedelta(days=index),
}


@pytest.mark.parametrize("id_type", ID_FACTORIES)
@pytest.mark.parametrize("container", [list, pd.Series])
def test_hashable_id_types(reference_come, id_type, container):
    make_id = ID_FACTORIES[id_type]
    graph = Graph(ADJACENCY, [make_id(index) for index in range(120)])
    query_ids = [make_id(index) for index in QUERY_INDICES]
    expected = reference_come.embedding_[QUERY_INDICES]

    node_features = NodeFeatures(make_come(), graph)
    assert_array_equal(node_features.fit_transform(container(query_ids)), expected)
    link_features = LinkFeatures(make_come(), graph, combine="hadamard")
    pairs = container([(node_id, node_id) for node_id in query_ids])
    assert_array_equal(link_features.fit_transform(pairs), expected**2)


@pytest.mark.parametrize(
    ("transformer_class", "n_features"), [(NodeFeatures, 8), (LinkFeatures, 6)]
)
def test_empty_input(transformer_class, n_features):
    assert transformer_class(make_come(), GRAPH).fit_transform([]).shape == (0, n_features)


@pytest.mark.parametrize(
    ("features", "X", "error_type", "message"),
    [
        (NodeFeatures(make_come(), GRAPH), ["n1", "é"], ValueError, "'é' is not in.*neutral"),
        (NodeFeatures(make_come(), ADJACENCY), [-1], ValueError, "id -1 is not"),
        # If every id is unknown, the message must not recommend handle_unknown="neutral".
        (NodeFeatures(make_come(), ADJACENCY), ["01"], ValueError, "id '01' is not(?!.*neutral)"),
        (NodeFeatures(make_come(), ADJACENCY), [1.5], ValueError, "id 1.5 is not"),
        (NodeFeatures(make_come(), ADJACENCY), ADJACENCY, ValueError, "one column of node ids"),
        (NodeFeatures(make_come(), ADJACENCY), [[0, 1]], ValueError, "one column of node ids"),
        (NodeFeatures(make_come(), GRAPH), "n1", ValueError, "one column of node ids"),
        (NodeFeatures(make_come(), ADJACENCY), [{1}], TypeError, "must be hashable"),
        (LinkFeatures(make_come(), ADJACENCY), [0, 1], ValueError, "two columns of node ids"),
        (LinkFeatures(make_come(), ADJACENCY), np.zeros((2, 3)), ValueError, "two columns of"),
        (LinkFeatures(make_bine(), BIPARTITE_GRAPH), [("n1", "n80")], ValueError, "'n80' is not"),
    ],
)
def test_invalid_ids_raise(features, X, error_type, message):
    with pytest.raises(error_type, match=message):
        clone(features).fit(X)
    fitted = clone(features).fit()
    with pytest.raises(error_type, match=message):
        fitted.transform(X)


@pytest.mark.parametrize(
    ("features", "error_type", "message"),
    [
        (NodeFeatures(PCA(), ADJACENCY), ValueError, "'estimator' parameter"),
        (NodeFeatures(FrozenEstimator(PCA()), ADJACENCY), TypeError, "ComE or BiNE"),
        (NodeFeatures(FrozenEstimator(make_come()), ADJACENCY), NotFittedError, "not fitted"),
        (NodeFeatures(make_come(n_jobs=0), ADJACENCY), ValueError, "'n_jobs' parameter"),
        (NodeFeatures(make_come(), None), ValueError, "requires a FrozenEstimator"),
        (NodeFeatures(make_come(), BIADJACENCY), ValueError, "square"),
        (NodeFeatures(make_come(), ADJACENCY, memory=3), ValueError, "'memory' parameter"),
        (NodeFeatures(make_bine(), BIADJACENCY, communities=True), ValueError, "requires a ComE"),
        (LinkFeatures(make_come(), ADJACENCY, combine="sum"), ValueError, "'combine' parameter"),
    ],
)
def test_invalid_parameters_raise_and_leave_transformer_unfitted(features, error_type, message):
    with pytest.raises(error_type, match=message):
        features.fit()
    with pytest.raises(NotFittedError):
        features.transform([0])


def test_clone_shares_graph_but_not_fitted_state():
    features = LinkFeatures(make_come(), GRAPH, combine="l1").set_output(transform="pandas").fit()
    cloned = clone(features)
    assert cloned.graph is GRAPH
    assert cloned.estimator is not features.estimator
    assert not hasattr(cloned, "estimator_")
    assert cloned.fit_transform([("n0", "n1")]).columns[0] == "l1_come0"


# The remaining checks pass random floats as X, which are not valid node ids.
@pytest.mark.parametrize(
    "check_name",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_mixin_order",
        "check_transformers_unfitted",
        "check_get_feature_names_out_error",
    ],
)
@pytest.mark.parametrize("transformer_class", [NodeFeatures, LinkFeatures])
def test_estimator_checks(transformer_class, check_name):
    run_check = getattr(estimator_checks, check_name)
    run_check(transformer_class.__name__, transformer_class(make_come(), GRAPH))
