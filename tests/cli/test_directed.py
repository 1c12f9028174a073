"""Tests of `--directed`, and of the commands that reuse a directed model."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skembed import load, read_edges
from tests.cli.helpers import FAST_FLAGS, read_vectors, write_csv
from tests.come.directed_samples import make_cyclic_flow, make_directed_communities

ADJACENCY, _, _ = make_directed_communities(200, 2)
EDGES = np.transpose(ADJACENCY.nonzero()).tolist()
HEADER = "source", "target"


@pytest.fixture
def fit_output(run_command):
    write_csv(EDGES, HEADER)
    return run_command(f"come edges.csv {FAST_FLAGS} --directed")


def test_fit_keeps_direction(fit_output):
    model, graph = load("out/model.skembed"), read_edges("edges.csv", directed=True)
    assert_array_equal(read_vectors("out/vectors.csv"), model.transform(graph))
    network = graph.to_networkx()
    communities = [graph.row_ids[model.labels_ == label] for label in set(model.labels_)]
    assert f"{len(EDGES):,} directed edges" in fit_output
    assert f"directed modularity {nx.community.modularity(network, communities):.3f}" in fit_output


@pytest.mark.usefixtures("fit_output")
def test_apply_reads_edges_as_directed(run_command):
    write_csv([("sender", 1), (1, "receiver")], HEADER, "new.csv")
    assert "More than" not in run_command("apply out new.csv -o out")
    sender, receiver = read_vectors("out/new-vectors.csv")
    assert_array_equal(sender[:3], receiver[:3])
    assert sender[3] != receiver[3]


@pytest.mark.usefixtures("fit_output")
def test_update_reads_edges_as_directed(run_command):
    write_csv([*EDGES, (1, "receiver")], HEADER)
    assert "Added 1 node" in run_command("update out edges.csv --no-plot --no-report")
    assert load("out/model.skembed").n_entries_ == len(EDGES) + 1


def test_flow_groups_are_reported_and_exported(run_command):
    adjacency = make_cyclic_flow(np.arange(150) % 3)
    write_csv(np.transpose(adjacency.nonzero()).tolist(), HEADER)
    stdout = run_command("come edges.csv -o out --directed --n-communities 3 --format gexf")
    assert "Found 3 groups that the direction of the edges defines" in stdout
    assert nx.read_gexf("out/graph.gexf").is_directed()
    assert "outgoing edge weight" in Path("out/report.html").read_text("utf-8")


def test_times_cause_no_warning(run_command):
    write_csv([(*edge, "2024-01-01") for edge in EDGES], (*HEADER, "date"))
    assert "uses the times only to order duplicates" in run_command(f"come edges.csv {FAST_FLAGS}")
