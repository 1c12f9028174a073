"""ComE's trainers on the Dask back end give the bits of a local fit."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from skembed import ComE
from skembed.dask._coordinator import download_result, fit_on_cluster
from skembed.dask._sharded_array import ShardedArray

FITTED_ARRAYS = "embedding_", "hierarchy_", "means_", "covariances_", "loss_curve_"


def assert_cluster_fit_equals_local_fit(client, model, adjacency):
    """Compare the fitted arrays and the queries of the two fits, and return the local model."""
    future = client.submit(fit_on_cluster, model, client.scatter(adjacency, hash=False), pure=False)
    expected, result = clone(model).fit(adjacency), download_result(client, future)
    assert isinstance(future.result().embedding_, ShardedArray)
    for name in FITTED_ARRAYS:
        np.testing.assert_array_equal(getattr(result, name), getattr(expected, name), err_msg=name)
    for method in "transform", "predict_proba":
        actual_rows, expected_rows = (
            getattr(each, method)(adjacency[:50]) for each in (result, expected)
        )
        np.testing.assert_array_equal(actual_rows, expected_rows, err_msg=method)
    return expected


def test_graph_with_parallel_label_updates(client, parallel_partition):
    model = ComE(32, random_state=0)
    assert_cluster_fit_equals_local_fit(client, model, parallel_partition[0])


@pytest.mark.parametrize("covariance_type", ["diag", "full"])
def test_weights_self_loops_and_small_components(client, planted_partition, covariance_type):
    components = [planted_partition[0], np.ones((3, 3)), np.zeros((2, 2))]
    adjacency = sparse.block_diag([sparse.csr_array(each) for each in components], format="csr")
    adjacency.data *= np.random.default_rng(0).integers(1, 5, adjacency.nnz)
    model = ComE(20, covariance_type=covariance_type, random_state=0)
    assert_cluster_fit_equals_local_fit(client, model, adjacency + adjacency.T)


def test_directed_graph_with_flow_groups(client):
    rng, groups = np.random.default_rng(0), np.arange(300) % 3
    is_downstream = (groups[:, None] + 1) % 3 == groups
    adjacency = sparse.csr_array(rng.random((300, 300)) < np.where(is_downstream, 0.1, 0.003))
    model = ComE(48, n_communities=3, directed=True, random_state=0)
    fitted = assert_cluster_fit_equals_local_fit(client, model, adjacency.astype(float))
    assert fitted._model.flow_blocks is not None
