"""Tests of `ComE.community_summary(by=)`."""

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from skembed import ComE

IDS = [f"node-{index}" for index in range(40)]


@pytest.fixture(scope="module")
def model():
    """ComE fitted to four cliques, of the nodes 0 to 9, 10 to 19, and so on."""
    network = nx.relabel_nodes(nx.ring_of_cliques(4, 10), dict(enumerate(IDS)))
    return ComE(8, n_communities=4, random_state=0).fit(network)


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        pd.DataFrame.reset_index,
        lambda table: pl.DataFrame(table.reset_index()),
    ],
    ids=["index", "column", "polars"],
)
def test_means_are_matched_by_id(model, convert):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"amount": rng.random(41), "fraud": rng.random(41) < 0.3})
    table = table.set_axis([*IDS, "unknown"]).rename_axis("id").sample(35, random_state=0)
    table.iloc[0, 0] = np.nan
    expected = table.groupby(pd.Series(model.labels_, IDS)).mean()
    assert_allclose(model.community_summary(by=convert(table))[["amount", "fraud"]], expected)


def test_categories_are_ranked_by_over_representation(model):
    countries = ["US"] * 5 + ["NZ"] * 2 + ["FR"] * 3 + ["US"] * 29 + [None]
    summary = model.community_summary(by=pd.Series(countries, IDS, name="country"))
    assert summary["country"][model.labels_[0]] == ["FR", "NZ"]
    assert summary["country"][model.labels_[-1]] == ["US"]


def test_community_without_values_has_missing_mean(model):
    means = model.community_summary(by={"node-0": True, "node-1": False, "node-2": None})["value"]
    assert means.dropna().to_dict() == {model.labels_[0]: 0.5}


def test_name_collision_is_prefixed(model):
    summary = model.community_summary(by=pd.DataFrame({"size": 2.0}, IDS))
    assert summary[["size", "by_size"]].to_numpy().tolist() == [[10, 2]] * 4


def test_table_without_ids_raises_and_array_is_accepted(model):
    table = pd.DataFrame({"amount": np.arange(40.0)})
    with pytest.raises(ValueError, match=r"by has no row for 40 .* pass an array in node order"):
        model.community_summary(by=table)
    summary = model.community_summary(by=table["amount"].to_numpy())
    assert summary["value"][model.labels_[0]] == 4.5
