"""Write the large format-1 fixtures. Run it with skembed 0.1.0 installed.

Each model file has an .npz file of the same name, with the fitted graph, out-of-sample rows, and
the results for those rows. Existing fixtures are never overwritten.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
from scipy import sparse

import skembed
from skembed import BiNE, ComE, Graph, datasets

MODELS_DIRECTORY = Path(__file__).parent


def compute_digest(value):
    """Return a hash of the dtype, the shape and the values of a fitted attribute."""
    array = np.asarray(value)
    return hashlib.sha256(repr((array.dtype.str, array.shape, array.tolist())).encode()).hexdigest()


def assign_random_weights(matrix, rng):
    matrix = sparse.csr_array(matrix, dtype=np.float32)
    matrix.data = np.ceil(rng.lognormal(1, 1, matrix.nnz)).astype(np.float32)
    return matrix


def write_fixture(name, model, fitted_rows, new_rows, **results):
    path = MODELS_DIRECTORY / f"{name}.skembed"
    if path.exists():
        return
    skembed.save(model, path)
    digests = {
        key: compute_digest(value) for key, value in vars(model).items() if key.endswith("_")
    }
    np.savez_compressed(
        MODELS_DIRECTORY / f"{name}.npz",
        facts=json.dumps({"parameters": model.get_params(), "attributes": digests}),
        fitted=fitted_rows.toarray().astype(np.uint16),
        new=new_rows.toarray().astype(np.uint16),
        **results,
    )


def write_come_fixture(covariance_type, n_components, n_fitted, **parameters):
    unweighted, _ = datasets.make_communities(
        n_fitted + 600, 9, mean_degree=12, random_state=n_components
    )
    upper = assign_random_weights(sparse.triu(unweighted), np.random.default_rng(n_components))
    adjacency = sparse.csr_array(upper + upper.T)
    fitted_rows, new_rows = adjacency[:n_fitted, :n_fitted], adjacency[n_fitted:, :n_fitted]
    ids = [f"node {index}" for index in range(n_fitted)]
    model = ComE(n_components, covariance_type=covariance_type, random_state=0, **parameters)
    model.fit(Graph(fitted_rows, ids, ids))
    results = {"labels": model.predict(new_rows), "vectors": model.transform(new_rows[:50])}
    write_fixture(f"come-v1-{covariance_type}", model, fitted_rows, new_rows, **results)


def write_bine_fixture(name, n_components, n_rows, n_columns, mean_degree, **parameters):
    unweighted = datasets.make_bipartite_communities(
        n_rows + 200,
        n_columns,
        6,
        mean_degree=mean_degree,
        degree_exponent=2.1,
        random_state=n_components,
    )[0].toarray()
    rng = np.random.default_rng(n_components)
    for row in (0, 1, -2, -1):  # Hubs, with more edges than one epoch samples.
        unweighted[row, rng.permutation(n_columns)[:300]] = 1
    biadjacency = assign_random_weights(unweighted, rng)
    fitted_rows, new_rows = biadjacency[:n_rows], biadjacency[n_rows:]
    row_ids = [f"user {index}" for index in range(n_rows)]
    model = BiNE(n_components, random_state=0, **parameters)
    model.fit(Graph(fitted_rows, row_ids, 7 * np.arange(n_columns)))
    results = {"top": model.recommend(new_rows, 10)[0], "vectors": model.transform(new_rows[:50])}
    write_fixture(f"bine-v1-{name}", model, fitted_rows, new_rows, **results)


if __name__ == "__main__":
    write_come_fixture("spherical", 128, 700)
    write_come_fixture("diag", 32, 900, n_communities=9)
    write_come_fixture("tied", 24, 700, n_communities=12, beta=1.0)
    write_come_fixture("full", 16, 900, n_communities=9)
    write_bine_fixture("dense", 48, 500, 600, 40)
    write_bine_fixture("sparse", 128, 300, 400, 6, centrality="degree", regularization=0.1)
