"""The id-based methods of a fitted BiNE, compared with its dense score matrix."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skembed import BiNE, Graph, datasets

N_USERS, N_ITEMS = 500, 200
MATRIX, _, ITEM_LABELS = datasets.make_bipartite_communities(
    N_USERS, N_ITEMS, 5, inside=0.9, random_state=0
)
USER_IDS = [f"u{index}" for index in range(N_USERS)]
ITEM_IDS = np.array([f"i{index}" for index in range(N_ITEMS)], dtype=object)
GRAPH = Graph(MATRIX, USER_IDS, ITEM_IDS)
OPTIONAL_ITEM_INDICES = st.none() | st.sets(st.integers(0, N_ITEMS - 1))


@pytest.fixture(scope="module")
def model(device):
    return BiNE(path_weight=1.5, device=device, random_state=0).fit(GRAPH)


def get_item_ids(indices):
    return None if indices is None else ITEM_IDS[list(indices)]


def get_linked_item_ids(user_id):
    return ITEM_IDS[MATRIX[[USER_IDS.index(user_id)]].indices].tolist()


@settings(max_examples=40)
@given(
    row=st.integers(0, N_USERS - 1),
    n=st.integers(1, N_ITEMS + 50),
    allow=OPTIONAL_ITEM_INDICES,
    block=OPTIONAL_ITEM_INDICES,
    keep_known=st.booleans(),
    use_fitted_rows=st.booleans(),
)
def test_recommendations_are_top_eligible_columns(
    model, row, n, allow, block, keep_known, use_fitted_rows
):
    eligible = set(range(N_ITEMS) if allow is None else allow) - (block or set())
    if not keep_known:
        eligible -= set(MATRIX[[row]].indices)
    scores = model.predict(MATRIX[[row]])[0]
    expected = sorted(eligible, key=lambda column: (-scores[column], column))[:n]
    table = model.recommendations(
        None if use_fitted_rows else GRAPH,
        n,
        rows=USER_IDS[row],
        allow=get_item_ids(allow),
        block=get_item_ids(block),
        keep_known=keep_known,
    )
    assert table["column"].tolist() == ITEM_IDS[expected].tolist()
    assert table["score"].tolist() == scores[expected].tolist()
    assert table["rank"].tolist() == list(range(1, len(expected) + 1))
    assert set(table["id"]) <= {USER_IDS[row]}


def test_score_links_matches_recommendations(model):
    table = model.recommendations(n=3).sample(frac=1, random_state=0)
    assert len(table) == 3 * N_USERS
    assert_allclose(model.score_links(table["id"], table["column"]), table["score"], atol=1e-4)


def test_score_links_rejects_unknown_id(model):
    with pytest.raises(ValueError, match="'nobody'"):
        model.score_links(["nobody"], ["i1"])


@pytest.mark.parametrize(
    "make_collection", [list, set, tuple, pd.Series, lambda ids: dict.fromkeys(ids, 7)]
)
def test_column_collection_is_scored_as_one_row(model, make_collection):
    actual = model.recommendations(make_collection([*get_linked_item_ids("u3"), "unknown"]))
    expected = model.recommendations(rows="u3")
    pd.testing.assert_frame_equal(actual.drop(columns="id"), expected.drop(columns="id"))


def test_column_collection_with_only_unknown_ids_is_rejected(model):
    with pytest.raises(ValueError, match="'u3'"):
        model.recommendations(["u3"])


def test_training_edges_are_excluded_for_fitted_row_with_new_edges(model):
    training_items = set(get_linked_item_ids("u3"))
    new_item = min(set(ITEM_IDS) - training_items)
    new_edges = Graph.from_edges([("u3", new_item)], bipartite=True)
    recommended = model.recommendations(new_edges, N_ITEMS)["column"]
    assert sorted(recommended) == sorted(set(ITEM_IDS) - training_items - {new_item})
    assert len(model.recommendations(new_edges, N_ITEMS, keep_known=True)) == N_ITEMS


def test_explanations_cite_linked_columns_of_same_community(model):
    items = [*ITEM_IDS[ITEM_LABELS == 0][:4], *ITEM_IDS[ITEM_LABELS == 1][:4]]
    labels = dict(zip(ITEM_IDS, ITEM_LABELS, strict=True))
    table = model.explanations(items, 2)
    assert set(table["column"]) == set(model.recommendations(items)["column"])
    assert set(table["because"]) <= set(items)
    assert table["because"].map(labels).tolist() == table["column"].map(labels).tolist()


def test_explanation_score_is_single_edge_score_minus_popularity(model):
    table = model.explanations(n=2, of=model.recommendations(rows=["u7", "u2"], n=2))
    assert table["id"].tolist() == ["u7"] * 4 + ["u2"] * 4
    differences = model.predict(np.eye(N_ITEMS)) - model.predict(np.zeros((1, N_ITEMS)))
    contributions = pd.DataFrame(differences, index=ITEM_IDS, columns=ITEM_IDS)
    for (user_id, column), actual in table.groupby(["id", "column"]):
        expected = contributions.loc[get_linked_item_ids(user_id), column].nlargest(2)
        assert actual["because"].tolist() == expected.index.tolist()
        assert_allclose(actual["score"], expected, atol=1e-3)
