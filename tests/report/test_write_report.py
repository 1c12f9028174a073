"""Tests of the file that `write_report` writes, without a browser."""

import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

from skembed import BiNE, ComE, Graph, datasets, write_report


def read_table(path, table_id):
    """Return the cell texts of a table, as a dict from the first cell to the other cells."""
    table = re.search(f'<table id="{table_id}">(.*?)</table>', path.read_text("utf-8"), re.DOTALL)
    rows = [re.findall("<td[^>]*>(.*?)</td>", row) for row in table[1].split("<tr>")]
    return {cells[0]: cells[1:] for cells in rows if cells}


def test_input_and_parameters_are_listed(cliques, path):
    network, model, table = cliques
    write_report(model, path, network, table.iloc[:50])
    properties = read_table(path, "input")
    assert properties["Edges"] == [f"{network.number_of_edges():,}"]
    assert properties["Compared with “fraud”"] == ["numbers, for 50 of 133 ids"]
    parameters = read_table(path, "parameters")
    assert parameters["n_components"] == ["8"]
    assert parameters["window"] == [f"auto → {model.window_}"]


def test_report_is_reproducible(cliques, path):
    network, model, table = cliques
    write_report(model, path, network, table)
    expected = path.read_bytes()
    write_report(model, path, Graph.from_networkx(network).subgraph(list(network)[::-1]), table)
    assert path.read_bytes() == expected


def test_warm_start_lists_changes_and_omits_unused_labels(path):
    network = nx.ring_of_cliques(6, 10)
    model = ComE(8, warm_start=True, random_state=0).fit(network)
    model.fit(network.subgraph(np.flatnonzero(model.labels_ != 0).tolist()))
    write_report(model, path)
    assert next(iter(read_table(path, "changes").items())) == ("#0", ["removed", "10", "0", "-10"])
    assert list(read_table(path, f"level-{model.default_level_}")) == ["#1", "#2", "#3", "#4", "#5"]


def test_large_report_is_sampled_and_says_so(path):
    adjacency, rng = (
        datasets.make_communities(45_000, 4, random_state=0)[0],
        np.random.default_rng(0),
    )
    incompressible_ids = [rng.bytes(200).hex() for _ in range(45_000)]
    write_report(
        ComE(4, max_iter=1, random_state=0).fit(Graph(adjacency, incompressible_ids)), path
    )
    page = path.read_text("utf-8")
    assert path.stat().st_size < 15e6
    assert re.search(r"sample of 1[45],\d{3} of the 45,000 nodes", page)
    assert "the search covers only the drawn nodes" in page


@pytest.mark.parametrize("estimator_class", [ComE, BiNE])
@pytest.mark.parametrize("n_components", [1, 8])
def test_single_edge_with_isolated_node(estimator_class, n_components, path):
    adjacency = sparse.csr_array([[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    model = estimator_class(n_components, random_state=0).fit(adjacency)
    write_report(model, path, adjacency, by=[np.nan] * 3)
    assert read_table(path, "input")["Edges"] == ["1" if estimator_class is ComE else "2"]


@pytest.mark.parametrize("passes_graph", [True, False])
def test_validation_beats_popularity_on_planted_communities(passes_graph, path):
    matrix = datasets.make_bipartite_communities(400, 300, 8, random_state=0)[0]
    write_report(BiNE(16, random_state=0).fit(matrix), path, matrix if passes_graph else None)
    scores = read_table(path, "validation")
    assert float(scores["BiNE"][0]) > 2 * float(scores["Popularity"][0]) > 0


def test_validation_by_time_does_not_see_test_edges(path):
    # The last 20% of the events go to random items, which no method can predict.
    rng = np.random.default_rng(0)
    users = rng.integers(200, size=3000)
    items = np.append(
        users[:2400] % 10 * 30 + rng.integers(30, size=2400), rng.integers(300, size=600)
    )
    events = pd.DataFrame({"user": users, "item": items, "time": 1.6e9 + 60 * np.arange(3000)})
    graph = Graph.from_edges(events, bipartite=True, time="time")
    write_report(BiNE(16, random_state=0).fit(graph), path, graph)
    scores = read_table(path, "validation")
    assert list(scores) == ["BiNE", "Popularity", "Recent popularity"]
    assert float(scores["BiNE"][0]) < 0.06
    assert "Trend" in read_table(path, "terms")


def test_unfitted_model_raises(path):
    with pytest.raises(NotFittedError):
        write_report(ComE(), path)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"graph": nx.path_graph(3)}, r"shape of the training graph, \(133, 133\)"),
        ({"graph": nx.path_graph(133)}, "None of the ids"),
        ({"by": {"unknown": 1}}, "by has no row for 133"),
        ({"community_names": {"first": "name"}}, "community_names .* got 'first'"),
    ],
)
def test_invalid_argument_leaves_file_unchanged(cliques, path, arguments, expected_message):
    path.write_text("previous")
    with pytest.raises(ValueError, match=expected_message):
        write_report(cliques[1], path, **arguments)
    assert path.read_text() == "previous"
