"""Tests of the levels in the results of ComE, and of its update."""

import shlex
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skembed import ComE, Graph, load, save
from skembed._cli import main
from tests.cli.helpers import FAST_FLAGS, read_output_files, read_table, read_vectors, write_csv

CLIQUE_SIZE = 10
N_CLIQUES = 9


def make_nested_cliques():
    """Return 3 groups of 3 cliques. A matching joins each two cliques of a group."""
    network = nx.ring_of_cliques(N_CLIQUES, CLIQUE_SIZE)
    for clique in range(N_CLIQUES):
        next_clique = clique // 3 * 3 + (clique + 1) % 3
        network.add_edges_from(
            (clique * CLIQUE_SIZE + index, next_clique * CLIQUE_SIZE + index)
            for index in range(CLIQUE_SIZE)
        )
    return network


NETWORK = make_nested_cliques()


def write_network(network):
    write_csv(network.edges, header=("source", "target"))


@pytest.fixture
def fitted_model():
    """A model with integer ids and several levels, which is saved in the directory "out"."""
    model = ComE(16, random_state=0).fit(Graph.from_edges(list(NETWORK.edges)))
    assert len(model.hierarchy_) > 1
    Path("out").mkdir()
    save(model, "out/model.skembed")
    return model


@pytest.mark.parametrize("output_format", ["csv", "parquet"])
def test_come_writes_every_level(run_command, fitted_model, output_format):
    write_network(NETWORK)
    run_command(f"come edges.csv -o out --n-components 16 --no-plot --format {output_format}")
    levels = read_table(f"out/hierarchy.{output_format}").drop(columns="id")
    assert_array_equal(levels.T, fitted_model.hierarchy_)

    summary = read_table(f"out/hierarchy-summary.{output_format}")
    assert summary["stability"].between(0, 1).all()
    assert_array_equal(summary["parent"].isna(), summary["level"] == 0)
    for row in summary.itertuples():
        members = levels[levels[f"level_{row.level}"] == row.community]
        assert len(members) == row.size
        if row.level:
            assert set(members[f"level_{row.level - 1}"]) == {row.parent}
    assert summary["size"].sum() == levels.size


@pytest.mark.parametrize("level", [0, -1])
def test_level_selects_communities_summary_and_gexf(run_command, fitted_model, level):
    write_network(NETWORK)
    flags = f"--n-components 16 --no-plot --format gexf --level {level}"
    stdout = run_command(f"come edges.csv -o out {flags}")
    expected = fitted_model.hierarchy_[level]
    assert f"Found {expected.max() + 1} communities" in stdout
    assert_array_equal(read_table("out/communities.csv")["community"], expected)
    assert_array_equal(read_table("out/community-summary.csv")["size"], np.bincount(expected))
    nodes = pd.DataFrame(dict(nx.read_gexf("out/graph.gexf").nodes(data=True)).values())
    assert_array_equal(nodes["community"], expected)
    assert_array_equal(nodes.filter(like="level_").T, fitted_model.hierarchy_)


@pytest.mark.filterwarnings("always::UserWarning")  # The command prints it to standard error.
def test_absent_level_does_not_discard_fit(capsys):
    write_network(NETWORK)
    assert main(shlex.split(f"come edges.csv {FAST_FLAGS} --level 7")) == 0
    assert "--level 7 is out of range" in capsys.readouterr().err
    expected = load("out/model.skembed").hierarchy_[-1]
    assert_array_equal(read_table("out/communities.csv")["community"], expected)


def test_apply_assigns_new_node_at_every_level(run_command, fitted_model):
    write_csv([("new", node, 1) for node in range(40, 50)])
    run_command("apply out edges.csv -o out --level -1")
    expected = fitted_model.hierarchy_[:, 45].tolist()
    assert read_table("out/new-hierarchy.csv").to_numpy().tolist() == [["new", *expected]]
    assert read_table("out/new-communities.csv")["community"].tolist() == expected[-1:]


def test_update_matches_warm_start(run_command, fitted_model):
    network = nx.compose(NETWORK, nx.complete_graph(range(90, 110)))
    network.add_edge(0, 90)
    write_network(network)
    assert "Added 20 nodes" in run_command("update out edges.csv --no-plot")

    fitted_model.set_params(warm_start=True).fit(Graph.from_edges(list(network.edges)))
    assert_array_equal(read_vectors("out/vectors.csv"), fitted_model.embedding_)
    updated_model = load("out/model.skembed")
    assert updated_model.row_ids_.tolist() == list(range(110))
    assert not updated_model.warm_start
    changes = read_table("out/community-changes.csv").set_index("community")
    assert changes.loc[updated_model.labels_[-1], ["change", "size"]].tolist() == ["new", 20]
    pd.testing.assert_frame_equal(
        changes.fillna(-1), fitted_model.community_changes_, check_dtype=False
    )


def test_results_omit_label_of_removed_community(run_command, fitted_model):
    write_network(NETWORK.subgraph(np.flatnonzero(fitted_model.labels_ != 0).tolist()))
    stdout = run_command("update out edges.csv --all-probabilities --format gexf")
    communities = read_table("out/communities.csv")
    labels = sorted(set(communities["community"]))
    assert 0 not in labels
    assert f"Found {len(labels)} communities" in stdout
    assert read_table("out/community-summary.csv")["community"].tolist() == labels
    assert (read_table("out/hierarchy-summary.csv")["size"] > 0).all()
    assert read_table("out/community-changes.csv").set_index("community")["change"][0] == "removed"
    most_probable = communities.filter(regex=r"^p\d").to_numpy().argmax(axis=1)
    assert_array_equal(most_probable, communities["community"])


def test_large_file_of_only_new_edges_does_not_replace_model(run_command, fitted_model, capsys):
    write_network(nx.complete_graph(range(85, 125)))
    original_files = read_output_files()
    assert main(["update", "out", "edges.csv"]) == 1
    assert "pass another directory to --output" in capsys.readouterr().err
    assert "Added 35 nodes to the model, and removed 85" in run_command(
        "update out edges.csv -o next --seed 1"
    )
    assert read_output_files() == original_files


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("update out edges.csv", "whole graph"),
        ("update out edges.csv --keep-known", "--keep-known requires a BiNE model"),
        ("apply out edges.csv -o out --level 7", "--level 7 is out of range"),
    ],
)
def test_failure_keeps_model(fitted_model, capsys, command, expected_message):
    write_csv([("new", 0, 1), ("new", 1, 1)])
    original_files = read_output_files()
    assert main(shlex.split(command)) == 1
    assert expected_message in capsys.readouterr().err
    assert read_output_files() == original_files


@pytest.mark.parametrize("level", [0, -1])
def test_all_probabilities_are_those_of_level(run_command, level):
    write_network(NETWORK)
    run_command(f"come edges.csv {FAST_FLAGS} --level {level} --all-probabilities")
    table, labels = read_table("out/communities.csv"), load("out/model.skembed").hierarchy_[level]
    probabilities = table.filter(regex=r"^p\d").to_numpy()
    assert probabilities.shape[1] == labels.max() + 1
    assert_array_equal(probabilities[np.arange(len(labels)), labels], table["probability"])
