"""Tests of `bine`, `apply` and `update` on event logs, against the Python API."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skembed import BiNE, Graph, load, read_edges, save
from skembed._cli import main
from tests.cli.helpers import FAST_FLAGS, read_output_files, read_table, read_vectors, write_csv

HEADER = ("user", "item", "stars", "date")
# Users 0 to 19 rate the even items if they are even, and the odd items otherwise.
LOG = pd.DataFrame(
    [
        (user, item, 4 + user % 2, f"2030-01-{item + 1:02}")
        for user in range(20)
        for item in range(user % 2, 16, 2)
        if (user + item) % 3
    ],
    columns=HEADER,
)
NEW_EVENTS = [(20, 0, 5, "2030-02-01"), (20, 16, 4, "2030-02-02"), (1, 5, 0, "2030-02-03")]
ITEMS = pd.DataFrame({"id": range(18), "aisle": ["even", "odd"] * 9})


@pytest.fixture
def fitted_model():
    """A model with integer ids, which is saved in the directory "out"."""
    model = BiNE(4, random_state=0).fit(Graph.from_edges(LOG, bipartite=True))
    Path("out").mkdir()
    save(model, "out/model.skembed")
    return model


def assert_recommendations_equal(path, expected):
    actual = read_table(path)
    pd.testing.assert_frame_equal(actual, expected.astype({"id": str}), check_dtype=False)


@pytest.mark.parametrize(
    ("flags", "expected_weight", "expected_description"),
    [
        ("", 5, "weight: 'stars', time: 'date', duplicates: last)"),
        ("--no-time", 2, "weight: 'stars', duplicates: last)"),
        ("--time step", 2, "Read 3 events, from 1 to 3\n"),
        ("--duplicates mean", 3.5, "Read 3 events, from 2030-01-15 to 2030-03-02 09:30\n"),
    ],
)
def test_time_and_duplicates_options(
    capture_fit_arguments, capsys, flags, expected_weight, expected_description
):
    rows = [
        ("a", "x", 5, "2030-03-01", 1),
        ("a", "x", 2, "2030-01-15", 2),
        ("a", "y", 0, "2030-03-02 09:30", 3),
    ]
    write_csv(rows, header=(*HEADER, "step"))
    _, graph = capture_fit_arguments(f"bine edges.csv {FAST_FLAGS} {flags}")
    assert graph.matrix.toarray().tolist() == [[expected_weight, 0]]
    stdout = capsys.readouterr().out
    assert "1 edge, 1 dislike (" in stdout
    assert expected_description in stdout


@pytest.mark.parametrize(("text", "expected"), [("90", 90), ("1.5h", 5400), ("2w", 1_209_600)])
def test_half_life_accepts_units(capture_fit_arguments, text, expected):
    LOG.to_csv("edges.csv", index=False)
    model, _ = capture_fit_arguments(f"bine edges.csv {FAST_FLAGS} --half-life {text}")
    assert model.half_life == expected


def test_bine_with_attributes_matches_python_api(run_command):
    users = pd.DataFrame({"id": range(21), "group": ["a", "b"] * 10 + ["a"]})
    for name, table in {"edges": LOG, "users": users, "items": ITEMS}.items():
        table.to_csv(f"{name}.csv", index=False)
    flags = "--attributes users.csv --column-attributes items.csv --keep-known"
    run_command(f"bine edges.csv {FAST_FLAGS} {flags}")

    graph = Graph.from_edges(
        LOG, bipartite=True, nodes=range(21), attributes=users, column_attributes=ITEMS
    )
    model = BiNE(4, random_state=0).fit(graph)
    assert_array_equal(read_vectors("out/row-vectors.csv"), model.embedding_)
    assert_array_equal(read_vectors("out/column-vectors.csv"), model.column_embedding_)
    assert_recommendations_equal("out/recommendations.csv", model.recommendations(keep_known=True))


@pytest.mark.filterwarnings("always::UserWarning")  # The command prints it to standard error.
def test_attribute_file_that_omits_columns_warns(capture_fit_arguments, capsys):
    LOG.to_csv("edges.csv", index=False)
    ITEMS[1:].to_csv("items.csv", index=False)
    _, graph = capture_fit_arguments(f"bine edges.csv {FAST_FLAGS} --column-attributes items.csv")
    assert "items.csv has no row for 1 column, such as '0'" in capsys.readouterr().err
    assert graph.column_attributes["aisle"].isna().tolist() == [True] + [False] * 17


@pytest.mark.parametrize("header", ["", "user_id\n"])
def test_id_list_has_fitted_and_unknown_rows(run_command, fitted_model, header):
    Path("users.txt").write_text(f"{header}3\nnew user\n\n3\n0\n")
    assert "1 row that the model does not have" in run_command("apply out users.txt --id-list -o .")
    expected = fitted_model.recommendations(rows=[3, "new user", 0], handle_unknown="popular")
    assert_recommendations_equal("new-recommendations.csv", expected)


def test_apply_to_batch_with_only_unknown_columns(run_command, fitted_model):
    write_csv([(3, 99, 5, "2030-02-01"), ("new", 99, 5, "2030-02-01")], header=HEADER)
    assert "Embedding 2 rows (1 new)" in run_command("apply out edges.csv -o out --top 16")
    recommended = read_table("out/new-recommendations.csv").groupby("id")["column"].apply(set)
    assert recommended["new"] == set(range(16))
    assert recommended["3"] == set(range(16)) - set(LOG.query("user == 3")["item"])


def test_apply_embeds_only_new_columns_of_attribute_file(run_command):
    graph = Graph.from_edges(LOG, bipartite=True, column_attributes=ITEMS[:16])
    model = BiNE(4, random_state=0).fit(graph)
    save(model, "model")
    ITEMS.to_csv("items.csv", index=False)
    write_csv([(0, 16, 5, "2030-02-01")], header=HEADER)
    run_command("apply model edges.csv -o out --columns --column-attributes items.csv")

    assert read_table("out/new-column-vectors.csv")["id"].tolist() == ["16", "17"]
    new_graph = read_edges("edges.csv", bipartite=True, column_attributes=ITEMS[16:])
    expected = model.transform_columns(new_graph.T)
    assert_array_equal(read_vectors("out/new-column-vectors.csv"), expected)


def test_update_matches_partial_fit(run_command, fitted_model):
    write_csv(NEW_EVENTS, header=HEADER)
    assert "Added 1 row and 1 column" in run_command("update out edges.csv")

    fitted_model.partial_fit(Graph.from_edges(pd.read_csv("edges.csv"), bipartite=True))
    updated_model = load("out/model.skembed")
    assert updated_model.row_ids_.dtype == np.int64
    assert_array_equal(updated_model.row_ids_, np.arange(21))
    assert_array_equal(updated_model.embedding_, fitted_model.embedding_)
    assert_array_equal(read_vectors("out/column-vectors.csv"), fitted_model.column_embedding_)
    assert_recommendations_equal("out/recommendations.csv", fitted_model.recommendations())


def test_update_with_new_attributes_keeps_those_of_fitted_columns(run_command):
    graph = Graph.from_edges(LOG, bipartite=True, column_attributes=ITEMS[:16])
    save(BiNE(4, random_state=0).fit(graph), "model")
    write_csv(NEW_EVENTS, header=HEADER)
    for name, items in {"all": ITEMS, "new": ITEMS[16:]}.items():
        items.to_csv("items.csv", index=False)
        run_command(f"update model edges.csv -o {name} --column-attributes items.csv --no-plot")
    assert_array_equal(
        read_vectors("new/column-vectors.csv"), read_vectors("all/column-vectors.csv")
    )


def test_update_of_model_file_writes_only_that_file(run_command, fitted_model):
    write_csv(NEW_EVENTS, header=HEADER)
    Path("out/model.skembed").rename("out/shop.bin")
    run_command("update out/shop.bin edges.csv")
    assert list(read_output_files()) == ["shop.bin"]
    assert len(load("out/shop.bin").embedding_) == 21


def test_update_to_other_directory_keeps_model(run_command, fitted_model):
    write_csv(NEW_EVENTS, header=HEADER)
    original_files = read_output_files()
    run_command("update out edges.csv -o next --no-plot")
    assert read_output_files() == original_files
    assert len(load("next/model.skembed").embedding_) == 21


def test_update_that_fails_to_replace_result_keeps_model(fitted_model, monkeypatch):
    def replace_unless_plot(source, target, replace=Path.replace):
        if target.name == "plot.png":
            raise OSError("The disk was removed.")
        return replace(source, target)

    write_csv(NEW_EVENTS, header=HEADER)
    original_model = Path("out/model.skembed").read_bytes()
    monkeypatch.setattr(Path, "replace", replace_unless_plot)
    assert main(["update", "out", "edges.csv"]) == 1
    assert Path("out/model.skembed").read_bytes() == original_model


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("update out edges.csv --format gexf", "--format gexf requires a ComE model"),
        ("apply out edges.csv -o out --id-list --columns", "cannot be combined"),
        ("apply out edges.csv -o out --column-attributes items.csv", "requires --columns"),
        ("apply out edges.csv -o out --columns --attributes items.csv", "as --column-attributes"),
        ("apply out edges.csv -o out", "None of the ids"),
        ("bine edges.csv -o out --attributes items.csv", "no row for 1 row, such as 'a'"),
    ],
)
def test_invalid_options_keep_model(fitted_model, capsys, command, expected_message):
    write_csv([("a", "b", 5, "2030-02-01")], header=HEADER)
    ITEMS.to_csv("items.csv", index=False)
    original_files = read_output_files()
    assert main(shlex.split(command)) == 1
    assert expected_message in capsys.readouterr().err
    assert read_output_files() == original_files
