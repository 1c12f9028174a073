"""Nearest-neighbor search, compared with scikit-learn's cosine similarity."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity

from skembed import ComE, datasets
from skembed._backend.ranking import make_similarity_table

VECTORS = np.random.default_rng(0).normal(size=(30, 8)).astype(np.float32)
IDS = np.array([f"n{index}" for index in range(30)], dtype=object)
EXCLUSIONS = sparse.csr_array(([1, 1, 1], ([3, 3, 4], [0, 7, 9])), shape=(30, 30))


@pytest.mark.parametrize(
    ("filters", "excluded_indices"),
    [
        ({"allow": ["n1", "n3", "n9", "unknown"]}, set(range(30)) - {1, 9}),
        ({"allow": []}, range(30)),
        ({"block": "n5"}, [5]),
        ({"block": ["unknown"]}, []),
        ({"allow": IDS[:9], "block": ["n1"], "exclusions": EXCLUSIONS}, [0, 1, 7, *range(9, 30)]),
    ],
)
def test_filters_remove_only_their_candidates(backend, filters, excluded_indices):
    table = make_similarity_table(backend, VECTORS, None, IDS, ["n4", "n3"], 30, **filters)
    ranking = np.argsort(-cosine_similarity(VECTORS)[3])[1:]
    expected = [IDS[index] for index in ranking if index not in excluded_indices]
    assert table.loc[table["id"] == "n3", "similar"].tolist() == expected


@pytest.mark.parametrize("n_components", [16, 64])
def test_hub_is_more_similar_to_other_nodes_than_to_its_leaves(n_components):
    core = datasets.make_communities(200, 4, mean_degree=20, random_state=0)[0]
    leaves = sparse.kron(sparse.eye_array(200, 20), np.ones((1, 15)))
    adjacency = sparse.block_array([[core, leaves], [leaves.T, None]])
    table = ComE(n_components, random_state=0).fit(adjacency).similar_nodes(range(20))
    assert np.mean(table["similar"] >= 200) < 0.2
