"""Tests of the report that the commands write, and of `--by`."""

from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

from skembed._cli import main

FLAGS = "-o out --n-components 8 --no-plot"


@pytest.fixture(autouse=True)
def _write_input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nx.to_pandas_edgelist(nx.ring_of_cliques(3, 10)).to_csv("edges.csv", index=False)
    Path("labels.csv").write_text("id,fraud,country\n1,1,NZ\n2,0,NZ\n15,0,FR\n99,1,FR\n")


def read_report():
    return Path("out/report.html").read_text("utf-8")


@pytest.mark.parametrize("command", ["come", "bine"])
def test_report_names_input_files(command):
    assert main(f"{command} edges.csv {FLAGS} --by labels.csv".split()) == 0
    assert "<td>edges.csv</td>" in read_report()
    assert "2 categories, for 3 of" in read_report()


@pytest.mark.parametrize(("command", "expected_text"), [("come", "3 kept"), ("bine", "NDCG@10")])
def test_update_writes_report(command, expected_text):
    assert main(f"{command} edges.csv {FLAGS} --no-report".split()) == 0
    assert not Path("out/report.html").exists()
    assert main(["update", "out", "edges.csv", "--no-plot"]) == 0
    assert expected_text in read_report()


def test_by_extends_community_summary():
    assert main(f"come edges.csv {FLAGS} --by labels.csv --no-report".split()) == 0
    summary = pd.read_csv("out/community-summary.csv").dropna(subset="fraud")
    assert dict(zip(summary["country"], summary["fraud"], strict=True)) == {"NZ": 0.5, "FR": 0}


def test_by_without_known_ids_fails_before_writing(capsys):
    Path("labels.csv").write_text("id,fraud\nunknown,1\n")
    assert main(f"come edges.csv {FLAGS} --by labels.csv".split()) == 1
    assert "--by has no row for 30 of the 30 nodes" in capsys.readouterr().err
    assert not Path("out").exists()
