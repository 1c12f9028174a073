"""Tests of the commands' output files, against the Python API and networkx."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skembed import BiNE, ComE, Graph, load, read_edges, save
from skembed._cli import main
from tests.cli.helpers import FAST_FLAGS, KARATE_CLUB, read_table, read_vectors, write_csv

SOUTHERN_WOMEN = Graph.from_networkx(nx.davis_southern_women_graph(), bipartite=True)
FORMULA_IDS = ["=1+1", "+a", "-2+3", "@sum"]
NON_FORMULA_IDS = ["007", "1e3", "-5", "-", "#N/A", "NA", "1" * 25, 'a,"b"', "Chloé", "$\\x{$"]
THREE_COMMUNITIES = f"come edges.csv {FAST_FLAGS} --n-communities 3 --all-probabilities"
# The value of --format, the suffix of the vector table, and the suffix of the other tables.
TABLE_FORMATS = [
    ("csv", "csv", "csv"),
    ("parquet", "parquet", "parquet"),
    ("xlsx", "xlsx", "xlsx"),
    ("word2vec", "txt", "csv"),
]


def write_karate_club(ids):
    """Write the karate club, with `ids` for its first nodes, and one isolated node."""
    network = nx.relabel_nodes(KARATE_CLUB, dict(enumerate(ids)))
    write_csv([*network.edges(data="weight"), ("isolated", "007", 0)])
    return network


@pytest.fixture
def graph_with_special_ids():
    write_karate_club(FORMULA_IDS + NON_FORMULA_IDS)
    return read_edges("edges.csv")


@pytest.mark.parametrize(("output_format", "vector_suffix", "table_suffix"), TABLE_FORMATS)
def test_come_preserves_ids(
    run_command, graph_with_special_ids, output_format, vector_suffix, table_suffix
):
    stdout = run_command(f"{THREE_COMMUNITIES} --format {output_format}")
    assert "35 nodes, 78 edges (source: 'source', target: 'target', weight: 'weight')" in stdout
    assert stdout.count("apostrophe escapes 4 ids") == (1 if table_suffix == "csv" else 0)
    for filename in (f"vectors.{vector_suffix}", f"communities.{table_suffix}"):
        escaped_ids = FORMULA_IDS if filename.endswith("csv") else []
        expected = [
            f"'{node_id}" if node_id in escaped_ids else node_id
            for node_id in graph_with_special_ids.row_ids
        ]
        assert read_table(f"out/{filename}")["id"].tolist() == expected


@pytest.mark.parametrize(("output_format", "vector_suffix", "table_suffix"), TABLE_FORMATS)
def test_come_matches_python_api(
    run_command, graph_with_special_ids, output_format, vector_suffix, table_suffix
):
    graph = graph_with_special_ids
    run_command(f"{THREE_COMMUNITIES} --format {output_format}")
    model = ComE(4, n_communities=3, random_state=0).fit(graph)
    assert_array_equal(read_vectors(f"out/vectors.{vector_suffix}"), model.embedding_)
    assert_array_equal(load("out/model.skembed").embedding_, model.embedding_)

    table = read_table(f"out/communities.{table_suffix}")
    is_assigned = model.labels_ >= 0
    assert_array_equal(table["community"], model.labels_)
    assert table[~is_assigned].iloc[:, 2:].isna().to_numpy().tolist() == [[True] * 6]

    table = table[is_assigned]
    probabilities = model.predict_proba(graph)[is_assigned]
    assert_allclose(table[["p0", "p1", "p2"]], probabilities, atol=1e-6)
    assert_allclose(table["probability"], probabilities.max(axis=1), rtol=1e-6)

    sparse_probabilities = model.predict_proba(graph, sparse_output=True)[is_assigned].toarray()
    has_second = np.count_nonzero(sparse_probabilities, axis=1) > 1
    assert_array_equal(table["second_community"].notna(), has_second)
    table, sparse_probabilities = table[has_second], sparse_probabilities[has_second]
    assert_allclose(table["second_probability"], np.sort(sparse_probabilities)[:, 1], rtol=1e-6)
    assert_array_equal(table["second_community"], np.argsort(sparse_probabilities)[:, 1])


@pytest.mark.parametrize(("output_format", "id_type"), [("parquet", int), ("xlsx", str)])
def test_integer_ids_are_written_exactly(run_command, output_format, id_type):
    large_id = 2**62 + 1
    pd.DataFrame({"source": [large_id, 5], "target": [5, 6]}).to_parquet("edges.parquet")
    run_command(f"come edges.parquet {FAST_FLAGS} --format {output_format}")
    expected = [id_type(node_id) for node_id in (5, 6, large_id)]
    assert read_table(f"out/vectors.{output_format}")["id"].tolist() == expected


def test_gexf_contains_graph_and_communities(run_command):
    expected = write_karate_club([*FORMULA_IDS, *NON_FORMULA_IDS, "<b>&amp;\n</b>"])
    run_command(f"come edges.csv {FAST_FLAGS} --format gexf --n-communities 2")
    actual = nx.read_gexf("out/graph.gexf")
    model = load("out/model.skembed")

    labels = dict(zip(model.row_ids_, model.labels_, strict=True))
    assert dict(actual.nodes(data="community")) == labels
    assert dict(actual.nodes(data="label")) == {node_id: node_id for node_id in labels}
    colors = {str(viz) for _, viz in actual.nodes(data="viz")}
    assert len(colors) == 3  # Two communities, and gray for the isolated node.
    assert not actual.is_directed()
    assert actual.number_of_edges() == 78
    for source, target, weight in expected.edges(data="weight"):
        assert actual[str(source)][str(target)]["weight"] == weight


def test_community_summary_matches_assignments(run_command):
    network = nx.relabel_nodes(KARATE_CLUB, {0: "=Hi", 33: "John A"})
    write_csv(network.edges, header=("source", "target"))
    run_command(f"come edges.csv {FAST_FLAGS} --n-communities 2")
    summary = read_table("out/community-summary.csv")
    assignments = read_table("out/communities.csv")

    top_members = sorted(members.split(", ")[0] for members in summary["members"])
    assert top_members == ["'=Hi", "John A"]
    assert_array_equal(summary["size"], np.bincount(assignments["community"]))
    first_community = assignments.replace({"'=Hi": 0, "John A": 33}).query("community == 0")
    expected = nx.conductance(KARATE_CLUB, [int(node_id) for node_id in first_community["id"]])
    assert_allclose(summary["conductance"], expected, rtol=1e-6)


def test_output_depends_on_seed_but_not_on_n_jobs(run_command):
    def compute_vector_file(flags):
        run_command(f"come edges.csv {FAST_FLAGS} {flags}")
        return Path("out/vectors.csv").read_bytes()

    write_csv(KARATE_CLUB.edges(data="weight"))
    baseline = compute_vector_file("")
    assert compute_vector_file("--n-jobs 1") == baseline
    assert compute_vector_file("--seed 1") != baseline


def test_bine_matches_python_api(run_command):
    row_indices, column_indices = SOUTHERN_WOMEN.matrix.nonzero()
    edges = zip(
        SOUTHERN_WOMEN.row_ids[row_indices], SOUTHERN_WOMEN.column_ids[column_indices], strict=True
    )
    write_csv(edges, header=("user", "item"))
    stdout = run_command("bine edges.csv -o out --n-components 4 --top 9 --seed 3 --gamma 2")
    assert "18 rows, 14 columns, 89 edges (source: 'user', target: 'item', weight: none)" in stdout

    graph = read_edges("edges.csv", bipartite=True)
    model = BiNE(4, gamma=2, random_state=3).fit(graph)
    assert_array_equal(read_vectors("out/row-vectors.csv"), model.embedding_)
    assert_array_equal(read_vectors("out/column-vectors.csv"), model.column_embedding_)
    assert read_table("out/column-vectors.csv")["id"].tolist() == graph.column_ids.tolist()
    pd.testing.assert_frame_equal(
        read_table("out/recommendations.csv"), model.recommendations(graph, 9), check_dtype=False
    )
    assert Path("out/plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "graph", [KARATE_CLUB, nx.to_scipy_sparse_array(KARATE_CLUB)], ids=["ids", "no ids"]
)
def test_apply_matches_string_ids_to_integer_ids(run_command, graph):
    model = ComE(4, random_state=0).fit(graph).set_output(transform="pandas")
    save(model, "model")
    write_csv([("a", 0, 2), (30, "a", 1), ("a", "b", 1), ("c", "007", 1), ("b", 5, 1), (1, 2, 1)])
    stdout = run_command("apply model edges.csv -o out")
    assert "Embedding 4 new nodes" in stdout
    assert "2 nodes, assigned the neutral vector" in stdout

    X = np.zeros((4, 34))
    X[0, [0, 30]] = [2, 1]
    X[2, 5] = 1
    assert read_table("out/new-vectors.csv")["id"].tolist() == ["a", "c", "b", "007"]
    assert_array_equal(read_vectors("out/new-vectors.csv"), model.transform(X))
    assert_array_equal(read_table("out/new-communities.csv")["community"], model.predict(X))
    assert "Embedding 9 nodes" in run_command("apply model edges.csv -o out --all-nodes")


@pytest.mark.parametrize(("flags", "hops"), [("--hops 1", 1), ("", 2), ("--hops 3", 3)])
def test_apply_embeds_new_nodes_within_hops(run_command, flags, hops):
    model = ComE(4, n_communities=2, random_state=0).fit(KARATE_CLUB)
    save(model, "model")
    # Two paths of new nodes: 0 - a - b - c, and 33 - x - y.
    write_csv([("a", 0, 1), ("b", "a", 1), ("c", "b", 1), ("x", 33, 1), ("y", "x", 1)])
    is_reached = np.array([1, 2, 3, 1, 2]) <= hops
    stdout = run_command(f"apply model edges.csv -o out {flags}")

    expected_labels = np.where(is_reached, model.labels_[[0, 0, 0, 33, 33]], -1)
    assert_array_equal(read_table("out/new-communities.csv")["community"], expected_labels)
    assert_array_equal(read_vectors("out/new-vectors.csv").any(axis=1), is_reached)
    expected_counts = [] if is_reached.all() else [str(np.count_nonzero(~is_reached))]
    assert re.findall(r"(\d) nodes?, assigned the neutral vector", stdout) == expected_counts


def test_apply_to_training_file_reproduces_fit(run_command):
    write_csv(KARATE_CLUB.edges(data="weight"))
    run_command(f"come edges.csv {FAST_FLAGS}")
    assert "no new nodes" in run_command("apply out edges.csv -o out")
    for filename in ("vectors.csv", "communities.csv"):
        assert Path("out", f"new-{filename}").read_bytes() == Path("out", filename).read_bytes()


def test_apply_bine_to_new_rows_and_columns(run_command):
    model = BiNE(4, random_state=0).fit(SOUTHERN_WOMEN)
    save(model, "model")
    write_csv([("new row", "E3", 1), ("new row", "E99", 1), ("Nora Fayette", "E99", 1)])
    graph = read_edges("edges.csv", bipartite=True)

    assert "Ignored 2 edges" in run_command("apply model edges.csv -o out --top 2")
    assert_array_equal(read_vectors("out/new-row-vectors.csv"), model.transform(graph))
    actual = read_table("out/new-recommendations.csv")
    pd.testing.assert_frame_equal(actual, model.recommendations(graph, 2), check_dtype=False)

    run_command("apply model edges.csv -o out --columns")
    assert_array_equal(read_vectors("out/new-column-vectors.csv"), model.transform_columns(graph.T))


@pytest.mark.parametrize(
    "graph", [Graph(SOUTHERN_WOMEN.matrix), SOUTHERN_WOMEN.matrix], ids=["ids", "no ids"]
)
def test_apply_excludes_training_edges_from_recommendations(run_command, graph):
    save(BiNE(4, random_state=0).fit(graph), "model")
    write_csv([(0, 13, 1), ("new", 13, 1)])
    run_command("apply model edges.csv -o out --top 14")
    recommended = read_table("out/new-recommendations.csv").groupby("id")["column"].apply(set)
    assert recommended["new"] == set(range(13))
    assert recommended["0"] == set(range(13)) - set(SOUTHERN_WOMEN.matrix[[0]].indices)


@pytest.fixture
def attribute_fit_labels(run_command):
    """Fit the karate club and an isolated node with the "club" attribute; return the labels."""
    write_csv(KARATE_CLUB.edges(data="weight"))
    rows = [*KARATE_CLUB.nodes(data="club"), ("isolated", "Officer")]
    write_csv(rows, header=("id", "club"), path="people.csv")
    stdout = run_command(f"come edges.csv {FAST_FLAGS} --attributes people.csv --n-communities 2")
    assert "--attribute-weight" in stdout
    return read_table("out/communities.csv").set_index("id")["community"]


def test_come_assigns_isolated_node_by_attributes(attribute_fit_labels):
    labels = attribute_fit_labels
    assert labels["isolated"] == labels["33"] != labels["0"]
    assert "Officer" in read_table("out/community-summary.csv")["attributes"][labels["33"]]


def test_apply_requires_and_uses_attributes(run_command, attribute_fit_labels, capsys):
    training_labels = attribute_fit_labels
    write_csv([("edges only", 33, 1)])
    assert main(shlex.split("apply out edges.csv -o out")) == 1
    assert "Pass --attributes." in capsys.readouterr().err

    write_csv([("attributes only", "Mr. Hi")], header=("id", "club"), path="people.csv")
    run_command("apply out edges.csv -o out --attributes people.csv")
    labels = read_table("out/new-communities.csv").set_index("id")["community"]
    expected = {"edges only": training_labels["33"], "attributes only": training_labels["0"]}
    assert labels.to_dict() == expected


def test_demo_reports_its_accuracy_and_writes_no_files(run_command):
    stdout = run_command("demo")
    communities = [
        set(map(int, members.split())) for members in re.findall(r"community \d: (.*)", stdout)
    ]
    faction = {node for node, club in KARATE_CLUB.nodes(data="club") if club == "Mr. Hi"}
    n_correct = 34 - min(len(community ^ faction) for community in communities)
    assert n_correct >= 31
    assert f"{n_correct} of the 34" in stdout
    assert not os.listdir()


@pytest.mark.skipif(os.name != "posix", reason="The examples require a POSIX shell.")
def test_documented_commands_produce_documented_output(run_command):
    page = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text("utf-8")
    commands = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines()
    expected_lines = "".join(re.findall(r"```text\n(.*?)```", page, re.DOTALL)).splitlines()
    assert len(commands) > 5

    stdout = ""
    for command in commands:
        if command.startswith("skembed "):
            # Runs in this process, which avoids importing skembed for each command.
            stdout += run_command(command.removeprefix("skembed "))
        else:
            subprocess.run(command, shell=True, check=True)
    for line in expected_lines:
        assert line in stdout
