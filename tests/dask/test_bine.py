"""DaskBiNE gives the vectors and the recommendations of BiNE."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import skembed
from skembed import BiNE, Graph, datasets
from skembed.dask import DaskBiNE
from tests.dask.helpers import make_string_ids, split_table

RNG = np.random.default_rng(0)
USERS, ITEMS = datasets.make_bipartite_communities(300, 150, 3, random_state=0)[0].nonzero()
# Rated events, some of which are repeats or dislikes.
INDICES = RNG.integers(len(USERS), size=len(USERS))
EVENTS = pd.DataFrame(
    {
        "user": make_string_ids(USERS[INDICES], "user"),
        "item": make_string_ids(ITEMS[INDICES], "item"),
        "rating": RNG.choice([0, 1, 4, 5, 5], len(INDICES)),
        "timestamp": pd.to_datetime(1.7e9 + RNG.integers(10**6, size=len(INDICES)), unit="s"),
    }
)
GRAPH = Graph.from_edges(
    EVENTS, bipartite=True, nodes=(sorted(set(EVENTS["user"])), sorted(set(EVENTS["item"])))
)


@pytest.fixture(scope="module")
def model(client):
    seed = np.random.default_rng(0)
    return DaskBiNE(8, max_iter=3, client=client, random_state=seed).fit(split_table(EVENTS, 2))


@pytest.fixture(scope="module")
def local_model():
    return BiNE(8, max_iter=3, random_state=np.random.default_rng(0)).fit(GRAPH)


@pytest.mark.parametrize("method", ["vectors", "column_vectors"])
def test_vectors_equal_local_vectors(client, model, local_model, method):
    vectors = getattr(model, method)().compute(scheduler=client)
    assert_frame_equal(vectors, getattr(local_model, method)(), check_index_type=False)


@pytest.mark.parametrize(
    "query",
    [
        {
            "n": 3,
            "keep_known": True,
            "block": EVENTS[["user", "item"]][:500].set_axis(["id", "column"], axis=1),
        },
        {"allow": ["item7"]},
    ],
    ids=["blocked_pairs", "allowed_column"],
)
def test_recommendations_equal_local_recommendations(client, model, local_model, query, tmp_path):
    frame = model.recommendations(**query)
    frame.to_parquet(tmp_path, write_index=False, compute_kwargs={"scheduler": client})
    expected = local_model.recommendations(**query)
    assert_frame_equal(pd.read_parquet(tmp_path), expected, check_dtype=False)


def test_invalid_query_raises_immediately(model):
    with pytest.raises(ValueError, match="n == 0"):
        model.recommendations(n=0)


def test_local_model_saves_and_embeds_new_rows(model, local_model, tmp_path):
    skembed.save(model.to_local().set_params(random_state=0), tmp_path / "model.skembed")
    loaded = skembed.load(tmp_path / "model.skembed")
    assert_array_equal(loaded.transform(GRAPH[:20]), local_model.embedding_[:20])


def test_generator_advances_as_in_a_local_fit(model, local_model):
    assert model.random_state.bit_generator.state == local_model.random_state.bit_generator.state


def test_recommendations_keep_ids_beyond_int64(client, tmp_path):
    edges = pd.DataFrame({"user": np.array([1, 2, 2**63], np.uint64), "item": ["a", "b", "a"]})
    model = DaskBiNE(4, max_iter=1, client=client).fit(split_table(edges, 1))
    model.recommendations().to_parquet(tmp_path, compute_kwargs={"scheduler": client})
    table = pd.read_parquet(tmp_path)
    assert table[["id", "column"]].to_numpy().tolist() == [[1, "b"], [2, "a"], [2**63, "b"]]
