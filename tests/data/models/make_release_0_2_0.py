"""Write the fixtures of release 0.2.0. Run it with skembed 0.2.0 (commit 74e923e) installed.

Each model file has an .npz file of the same name, with the inputs and the results for the fitted
rows and for out-of-sample rows. Existing fixtures are never overwritten.
"""

from pathlib import Path

import numpy as np
from scipy import sparse

import skembed
from skembed import BiNE, ComE, Graph, datasets

MODELS_DIRECTORY = Path(__file__).parent
FIXTURE_NAMES = ["come-0.2.0-ids", "come-0.2.0-full", "come-0.2.0-counts", "bine-0.2.0-ids"]


def make_graph(inputs, subset):
    """Return the rows of `subset`, "fitted" or "new", with their ids and attributes, if any."""
    matrix = sparse.csr_array(inputs[f"{subset}_weights"].astype(np.float32))
    if f"{subset}_counts" in inputs:
        return Graph(matrix, attributes=sparse.csr_array(inputs[f"{subset}_counts"]))
    if "column_ids" in inputs:
        return Graph(matrix, inputs[f"{subset}_ids"].tolist(), inputs["column_ids"].tolist())
    return matrix


def compute_results(model, inputs):
    """Return the outputs of the model's public methods, by subset and method."""
    results = {}
    for subset in ("fitted", "new"):
        graph = make_graph(inputs, subset)
        results[f"{subset}_vectors"] = model.transform(graph)
        if isinstance(model, ComE):
            results[f"{subset}_labels"] = model.predict(graph)
            results[f"{subset}_probabilities"] = model.predict_proba(graph).astype(np.float32)
        else:
            results[f"{subset}_scores"] = model.predict(graph)
            results[f"{subset}_top_columns"] = model.recommend(graph, 5)[0]
    return results


def write_fixture(name, model, inputs):
    path = MODELS_DIRECTORY / f"{name}.skembed"
    if path.exists():
        return
    model.fit(make_graph(inputs, "fitted"))
    skembed.save(model, path)
    np.savez_compressed(
        MODELS_DIRECTORY / f"{name}.npz", **inputs, **compute_results(model, inputs)
    )


def split_rows(name, array, n_fitted):
    return {f"fitted_{name}": array[:n_fitted], f"new_{name}": array[n_fitted:]}


def make_come_inputs(n_fitted, n_communities, rng):
    """Return a weighted graph with 30 out-of-sample nodes, and the planted labels of all nodes."""
    adjacency, labels = datasets.make_communities(
        n_fitted + 30, n_communities, mean_degree=8, degree_exponent=None, random_state=0
    )
    upper = np.triu(adjacency.toarray() * rng.integers(1, 4, adjacency.shape), 1)
    weights = (upper + upper.T)[:, :n_fitted].astype(np.uint8)
    return split_rows("weights", weights, n_fitted), labels


def main():
    rng = np.random.default_rng(0)

    # More communities than one run of EM fits at a time.
    inputs, _ = make_come_inputs(700, 70, rng)
    ids = np.array([f"nœud {index}" for index in rng.permutation(730)])
    inputs |= split_rows("ids", ids, 700) | {"column_ids": ids[:700]}
    write_fixture("come-0.2.0-ids", ComE(8, n_communities=70, random_state=0), inputs)

    inputs, _ = make_come_inputs(120, 3, rng)
    write_fixture("come-0.2.0-full", ComE(32, covariance_type="full", random_state=0), inputs)

    inputs, labels = make_come_inputs(120, 3, rng)
    counts = rng.poisson(0.05 + 0.4 * np.tile(np.eye(3)[labels], 15)).astype(np.uint8)
    inputs |= split_rows("counts", counts, 120)
    model = ComE(8, covariance_type="tied", attribute_weight=0.5, random_state=0)
    write_fixture("come-0.2.0-counts", model, inputs)

    edges = datasets.make_bipartite_communities(100, 40, 3, mean_degree=8, random_state=0)[0]
    weights = (edges.toarray() * rng.integers(1, 20, edges.shape)).astype(np.uint8)
    ids = np.array([f"user {index}" for index in range(100)])
    inputs = split_rows("weights", weights, 80) | split_rows("ids", ids, 80)
    inputs["column_ids"] = 7 * rng.permutation(40)
    write_fixture("bine-0.2.0-ids", BiNE(8, random_state=0), inputs)


if __name__ == "__main__":
    main()
