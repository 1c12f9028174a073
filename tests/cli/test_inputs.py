"""Tests of the command-line options, and of the edge and attribute files that they select."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

from skembed import BiNE, ComE, load
from skembed._cli import main
from tests.cli.helpers import FAST_FLAGS, read_table, write_csv

ATTRIBUTE_WRITERS = {
    "plain.csv": pd.DataFrame.to_csv,
    "excel.csv.gz": lambda frame, path: frame.to_csv(
        path, sep=";", decimal=",", encoding="cp1252", na_rep="NA"
    ),
    "table.xlsx": pd.DataFrame.to_excel,
    "table.parquet": pd.DataFrame.to_parquet,
}


def test_delimited_text_options(run_command):
    Path("edges.txt").write_bytes("b\tw\ta\nЖ\t1,5\ty\nz\t2\ty\n".encode("cp1251"))
    flags = "--separator tab --header --source 2 --target b --encoding cp1251 --no-comments"
    stdout = run_command(f"come edges.txt {FAST_FLAGS} {flags} --weight 1 --decimal ,")
    assert "3 nodes, 2 edges (source: 'a', target: 'b', weight: 'w')" in stdout
    assert read_table("out/vectors.csv")["id"].tolist() == ["y", "Ж", "z"]
    assert "weight: none" in run_command(f"come edges.txt {FAST_FLAGS} {flags} --no-weight")


def test_input_format_and_integer_ids_options(run_command):
    Path("edges.txt").write_text("1 2 3 4\n2 3\n")
    stdout = run_command(f"come edges.txt {FAST_FLAGS} --input-format adjlist --integer-ids")
    assert "4 nodes, 4 edges" in stdout
    assert load("out/model.skembed").row_ids_.tolist() == [1, 2, 3, 4]


@pytest.mark.filterwarnings("always::UserWarning")  # The command prints it to standard error.
def test_no_bipartite_and_skip_missing_options(capsys):
    write_csv([(1, 2), (2, 3), (3, "")], header=("user", "item"))
    assert main(f"come edges.csv {FAST_FLAGS} --no-bipartite --skip-missing".split()) == 0
    stdout, stderr = capsys.readouterr()
    assert "3 nodes, 2 edges" in stdout
    assert stderr.startswith("skembed: warning: ")


@pytest.mark.parametrize("estimator_class", [ComE, BiNE])
def test_every_parameter_has_flag_that_accepts_its_default(capture_fit_arguments, estimator_class):
    defaults = estimator_class().get_params(deep=False)
    for name in ("random_state", "verbose", "warm_start", "attribute_transformer"):
        defaults.pop(name, None)
    flags = []
    for name, value in defaults.items():
        flag_name = name.replace("_", "-")
        if name == "directed":
            continue  # "auto" is the absence of --directed and of --no-directed.
        if isinstance(value, bool):
            flags.append(f"--{flag_name}" if value else f"--no-{flag_name}")
        else:
            flags.append(f"--{flag_name}={str(value).lower()}")

    write_csv([("a", "b", 1)])
    command = estimator_class.__name__.lower()
    estimator, _ = capture_fit_arguments(f"{command} edges.csv -o out --no-plot {' '.join(flags)}")
    # repr distinguishes 1 from 1.0 and from True.
    actual = {name: repr(getattr(estimator, name)) for name in defaults}
    assert actual == {name: repr(value) for name, value in defaults.items()}


def test_help_does_not_import_numerical_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "skembed", "come", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--n-communities" in process.stdout
    assert not re.search(r"\| +(numpy|sklearn|scipy|numba)\b", process.stderr)


@pytest.mark.parametrize("filename", ATTRIBUTE_WRITERS)
def test_attribute_table_is_matched_by_id(capture_fit_arguments, filename):
    write_csv([(2, 0, 1), (2, 1, 1)])
    expected = pd.DataFrame({"height": [1.5, np.nan, 2, 7], "town": ["Köln", "7", np.nan, "a;b"]})
    ATTRIBUTE_WRITERS[filename](expected.rename_axis("person")[::-1], filename)

    _, graph = capture_fit_arguments(f"come edges.csv {FAST_FLAGS} --attributes {filename}")
    graph = graph.subgraph(["0", "1", "2", "3"])
    assert graph.matrix.sum(axis=0).tolist() == [1, 1, 2, 0]
    assert graph.attributes.to_json(orient="values") == expected.to_json(orient="values")


def test_sparse_attribute_matrix_is_matched_by_row_index(capture_fit_arguments):
    write_csv([(2, 0, 1), (2, 1, 1)])
    expected = [[1.5], [0], [2], [7]]
    sparse.save_npz("matrix.npz", sparse.csr_array(expected))

    _, graph = capture_fit_arguments(f"come edges.csv {FAST_FLAGS} --attributes matrix.npz")
    graph = graph.subgraph(["0", "1", "2", "3"])
    assert graph.matrix.sum(axis=0).tolist() == [1, 1, 2, 0]
    assert graph.attributes.toarray().tolist() == expected


def test_edges_and_attributes_in_one_workbook(capture_fit_arguments):
    sheets = {
        "notes": [["Exported", "today"]],
        "edges": [["Id", "Source", "Target"], [0, "a", "b"]],
        "nodes": [["Staff"], [], [None, "age", "Node ID"], [None, 41, "a"], [None, "#DIV/0!", "b"]],
    }
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save("book.xlsx")

    _, graph = capture_fit_arguments(f"come book.xlsx {FAST_FLAGS} --attributes book.xlsx")
    assert graph.attributes.to_json() == '{"age":{"a":41.0,"b":null}}'


@pytest.mark.filterwarnings("always::UserWarning")  # The command prints it to standard error.
def test_mostly_numeric_attribute_is_read_as_text_with_warning(capture_fit_arguments, capsys):
    write_csv([("a", "b", 1), ("b", "c", 1)])
    Path("people.csv").write_text("id,age,town\na,41,7\nb,about 30,Oslo\nc,29,Rome\n")
    _, graph = capture_fit_arguments(f"come edges.csv {FAST_FLAGS} --attributes people.csv")
    assert graph.attributes["age"].tolist() == ["41", "about 30", "29"]
    (warning,) = capsys.readouterr().err.splitlines()
    assert re.search("Line 3: 'about 30'.*'age' is read as text", warning)
