"""Filters, unknown ids, `recommend_rows`, and graphs whose rows and columns are the same nodes."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skembed import BiNE, Graph, datasets

MATRIX = datasets.make_bipartite_communities(300, 120, 4, random_state=0)[0]
USER_IDS = [f"u{index}" for index in range(300)]
ITEM_IDS = [f"i{index}" for index in range(120)]
GRAPH = Graph(MATRIX, USER_IDS, ITEM_IDS)
NETWORK = nx.les_miserables_graph().to_directed()


@pytest.fixture(scope="module")
def model(device):
    return BiNE(path_weight=1.5, device=device, random_state=0).fit(GRAPH)


def test_unknown_ids_in_filters_are_ignored(model):
    pd.testing.assert_frame_equal(model.recommendations(block=["unknown"]), model.recommendations())
    assert model.recommendations(allow=["unknown"]).empty


@pytest.mark.parametrize("X", [None, GRAPH])
def test_block_table_excludes_columns_for_their_row_only(model, X):
    rows = ["u1", "u2", "u1"]
    top_four = {row: model.recommendations(rows=row, n=4)["column"].tolist() for row in rows}
    block = pd.DataFrame(
        {"id": ["u1", "u1", "u1", "unknown"], "column": [*top_four["u1"][:2], "unknown", "i0"]}
    )
    actual = model.recommendations(X, 2, rows=rows, block=block)["column"].tolist()
    assert actual == top_four["u1"][2:] + top_four["u2"][:2] + top_four["u1"][2:]


def test_block_table_requires_id_and_column(model):
    with pytest.raises(ValueError, match=r"'id' and 'column', got \['user', 'item'\]"):
        model.recommendations(block=pd.DataFrame({"user": ["u1"], "item": ["i1"]}))


@pytest.mark.parametrize("X", [None, GRAPH])
def test_unknown_row_gets_popular_columns(model, X):
    with pytest.raises(ValueError, match="'new'"):
        model.recommendations(X, rows=["u1", "new"])
    table = model.recommendations(X, rows=["u1", "new", 7], handle_unknown="popular")
    popular_columns = model.recommendations([])["column"].tolist()
    assert table["id"].tolist() == ["u1"] * 10 + ["new"] * 10 + [7] * 10
    expected = model.recommendations(rows="u1")["column"].tolist() + 2 * popular_columns
    assert table["column"].tolist() == expected


def test_invalid_handle_unknown_is_rejected(model):
    with pytest.raises(ValueError, match="'error' or 'popular', got 'ignore'"):
        model.recommendations(handle_unknown="ignore")


def test_similar_columns_applies_filters(model):
    neighbors = model.similar_columns("i0", 6)["similar"].tolist()
    table = model.similar_columns("i0", allow=neighbors[1:], block=[neighbors[2], "unknown"])
    assert table["similar"].tolist() == [neighbors[1], *neighbors[3:]]


@pytest.mark.parametrize("keep_known", [False, True])
def test_recommend_rows_returns_top_eligible_rows_of_predict(model, keep_known):
    scores = model.predict(MATRIX)[:, 5]
    if not keep_known:
        scores[MATRIX[:, [5]].nonzero()[0]] = -np.inf
    blocked, *expected = np.argsort(-scores)[:8]
    table = model.recommend_rows(["i9", "i5"], 7, block=USER_IDS[blocked], keep_known=keep_known)
    actual = table[table["id"] == "i5"]
    assert actual["row"].tolist() == [USER_IDS[row] for row in expected]
    assert_allclose(actual["score"], scores[expected], atol=1e-4)


@pytest.mark.parametrize(
    "X",
    [
        Graph.from_edges(list(NETWORK.edges), directed=True),
        NETWORK,
        NETWORK.to_undirected(),
        nx.to_scipy_sparse_array(NETWORK),
        nx.to_pandas_adjacency(NETWORK),
    ],
    ids=["Graph", "DiGraph", "undirected", "matrix", "DataFrame"],
)
def test_node_is_not_recommended_to_itself(X):
    model = BiNE(8, random_state=0).fit(X)
    for table in model.recommendations(n=77), model.recommendations(X, 77, keep_known=True):
        assert not (table["id"] == table["column"]).any()
    assert len(table) == 77 * 76
    table = model.recommend_rows(table["id"].unique(), 77)
    assert not (table["id"] == table["row"]).any()


def test_equal_ids_of_bipartite_graph_are_distinct_nodes():
    graph = Graph(nx.to_scipy_sparse_array(NETWORK), bipartite=True)
    table = BiNE(8, random_state=0).fit(graph).recommendations(n=77)
    assert (table["id"] == table["column"]).sum() == 77
