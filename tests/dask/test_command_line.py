"""The commands `come` and `bine` with --scheduler and --workers."""

import shlex

import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_array_equal

import skembed
from skembed import datasets
from skembed._cli import main

SOURCES, TARGETS = datasets.make_communities(200, 2, random_state=0)[0].nonzero()


@pytest.fixture(autouse=True)
def _write_edge_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    edges = pd.DataFrame({"source": SOURCES, "target": TARGETS})
    edges.to_parquet("edges.parquet")
    edges.to_csv("edges.csv", index=False)


@pytest.mark.parametrize(
    ("command", "table_names"),
    [
        ("come", ["vectors", "communities", "hierarchy"]),
        ("bine --top 3", ["row-vectors", "column-vectors", "recommendations"]),
    ],
)
def test_results_equal_and_replace_those_of_local_command(client, command, table_names):
    arguments = shlex.split(f"{command} edges.parquet -o out --n-components 4")
    assert main([*arguments, "--format", "parquet", "--no-plot", "--no-report"]) == 0
    expected_tables = [pd.read_parquet(f"out/{name}.parquet") for name in table_names]
    expected_model = skembed.load("out/model.skembed")

    assert main([*arguments, "--scheduler", client.scheduler.address, "--save-model"]) == 0
    for name, expected in zip(table_names, expected_tables, strict=True):
        table = pd.read_parquet(f"out/{name}.parquet")
        assert table.shape[1] >= 2
        assert_array_equal(table, expected[table.columns].astype(np.float64))
    assert_array_equal(skembed.load("out/model.skembed").embedding_, expected_model.embedding_)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("edges.parquet -o out --attributes edges.csv", "--attributes is not supported"),
        ("edges.parquet -o out --device cuda", "--device cuda is not supported"),
        ("edges.parquet -o out --format csv", "--format csv is not supported"),
        ("edges.parquet -o out --separator ,", "--separator is not supported"),
        ("edges.csv -o out", "FILE must be a Parquet file or directory"),
        ("missing.parquet -o out", "missing.parquet: No such file"),
        (". -o out", "would modify the input"),
    ],
)
def test_unsupported_argument_is_named(capsys, arguments, message):
    assert main(shlex.split(f"come {arguments} --workers 2")) == 1
    assert message in capsys.readouterr().err


def test_directory_with_other_files_is_not_replaced(tmp_path, capsys):
    (tmp_path / "out/vectors.parquet/notes").mkdir(parents=True)
    assert main(shlex.split("come edges.parquet -o out --workers 2")) == 1
    assert "would delete files" in capsys.readouterr().err


def test_local_cluster_listens_only_on_loopback(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [socket for process in processes for socket in process.net_connections()]
    addresses = {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN}
    assert addresses == {"127.0.0.1"}
