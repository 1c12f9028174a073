"""Tests that errors are single lines, precede training, and preserve existing output files."""

import errno
import gc
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from skembed import BiNE, ComE, Graph, save
from skembed._cli import main
from tests.cli.helpers import FAST_FLAGS, read_output_files

EDGE_LIST = "source,target\na,b\nb,c\nc,a\nc,d\n"
COME_COMMAND = f"come edges.csv {FAST_FLAGS}"


@pytest.fixture(autouse=True)
def _write_edge_list(tmp_path):
    (tmp_path / "edges.csv").write_text(EDGE_LIST)


@pytest.fixture
def get_error_line(capsys, monkeypatch):
    """Return a function that runs a command that must fail before `fit`, and returns its error."""

    def run(command):
        for estimator_class in (ComE, BiNE):
            monkeypatch.setattr(estimator_class, "fit", lambda *_: pytest.fail("fit was called."))
        try:
            exit_status = main(shlex.split(command))
        except SystemExit as error:
            exit_status = error.code
        (line,) = capsys.readouterr().err.splitlines()
        assert exit_status in (1, 2)
        assert line.startswith("skembed: error: ")
        return line

    return run


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("", "COMMAND"),
        ("come edges.csv", "-o"),
        ("come absent.csv -o out", "absent.csv: No such file"),
        (f"{COME_COMMAND} --beta -1", "error: --beta must be"),
        (f"{COME_COMMAND} --seed -1", "error: --seed must be"),
        (f"{COME_COMMAND} --weight cost", "--weight cost is not one of the columns"),
        ("bine edges.csv -o out --top 0", "--top: expected a positive integer, got '0'"),
        ("bine edges.csv -o out --show-ids a z", "--show-ids must contain only node ids"),
        ("come edges.csv -o edges.csv", "is a file"),
        ("bine edges.csv -o edges.csv/subdirectory", "Not a directory"),
        ("apply edges.csv edges.csv -o out", "not a skembed model"),
    ],
)
def test_invalid_arguments(get_error_line, command, expected_message):
    assert expected_message in get_error_line(command)
    assert os.listdir() == ["edges.csv"]


@pytest.mark.parametrize(
    ("content", "flags", "expected_message"),
    [
        ("1 10 1700000000\n2 10 1700000060\n", "", "Use --no-weight or --weight 2."),
        ('from,to,weight\na,b,"1,234"\n', "", "Use --decimal '.' or --decimal ','."),
        ("% bip unweighted\n1 1\n", "", "Use 'skembed bine'."),
        ("user,item\n1,2\n2,1\n", "", "--no-bipartite"),
        ("a b c d\nb c\nc d e\nd e\n", "--no-header", "--input-format adjlist"),
        ("from,to\na b,c\n", "--format word2vec", "'a b'"),
        ("from,to\na\xa0b,c\n", "--format word2vec", "without whitespace"),
        ("from,to\na\x01b,c\n", "--format xlsx", "xlsx cannot store"),
        ("from,to\na\x01b,c\n", "--format gexf", "GEXF cannot store"),
        ("from,to\n_x0041_,c\n", "--format xlsx", "xlsx cannot store"),
        (f"from,to\n{'x' * 32768},c\n", "--format xlsx", "xlsx cannot store"),
        (EDGE_LIST, "--format xlsx --n-communities 16380 --all-probabilities", "16,385 columns"),
        ("from,to\n=a,'=a\n", "", 'collides with the id "\'=a"'),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_edge_file(get_error_line, content, flags, expected_message):
    Path("edges.csv").write_text(content, "utf-8")
    assert expected_message in get_error_line(f"{COME_COMMAND} {flags}")


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("id,age\na,1\nb,2\nc,3\n", "no row for 1 node, such as 'd'"),
        ("id,age\na,1\nb,2\nc,3\nd,4\na,5\n", "'a' appears 2 times"),
        ("id,age,age\na,1,1\nb,2,2\nc,3,3\nd,4,4\n", "got 'age' more than once"),
        ("id,age\n,years\na,1\nb,2\nc,3\nd,4\n", "Line 2: the id is missing"),
        ('id,pay\na,"1,500"\nb,2\nc,3\nd,4\n', "--decimal ','"),
    ],
)
def test_invalid_attribute_file(get_error_line, content, expected_message):
    Path("people.csv").write_text(content)
    line = get_error_line(f"{COME_COMMAND} --attributes people.csv")
    assert expected_message in line
    assert "people.csv" in line


def test_recommendations_exceed_xlsx_row_limit(get_error_line):
    Path("edges.csv").write_text("user,item\n" + "".join(f"{i},{i}\n" for i in range(1025)))
    assert "1,049,601 rows" in get_error_line("bine edges.csv -o out --format xlsx --top 5000")


def test_id_type_unsupported_by_model_file(get_error_line):
    pd.DataFrame({"source": [b"a"], "target": [b"b"]}).to_parquet("edges.parquet")
    assert "strings, integers or tuples" in get_error_line("come edges.parquet -o out")


def test_input_file_is_not_overwritten(get_error_line):
    Path("vectors.csv").write_text(EDGE_LIST)
    assert "would overwrite an input file" in get_error_line(f"come vectors.csv -o {Path.cwd()}")
    assert Path("vectors.csv").read_text() == EDGE_LIST


def test_output_path_is_directory(get_error_line):
    Path("out/model.skembed").mkdir(parents=True)
    assert "model.skembed: Not a regular file" in get_error_line(COME_COMMAND)
    assert os.listdir("out") == ["model.skembed"]


@pytest.mark.parametrize("module_name", ["matplotlib", "pyarrow", "openpyxl"])
def test_missing_optional_dependency(get_error_line, monkeypatch, module_name):
    monkeypatch.setitem(sys.modules, module_name, None)
    assert 'pip install ".[cli]"' in get_error_line("come edges.csv -o out --format xlsx")


def test_apply_with_only_unknown_ids(get_error_line):
    save(ComE(4, random_state=0).fit(Graph.from_edges([(1, 2), (2, 3)])), "model")
    line = get_error_line("apply model edges.csv -o out")
    assert "None of the ids, such as ['a', 'b', 'c']" in line


@pytest.mark.filterwarnings("always::UserWarning")  # The command prints it to standard error.
def test_warning_is_single_line(capsys):
    Path("edges.csv").write_text("source,target\n3,a\n3.0,a\n")
    assert main(COME_COMMAND.split()) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("skembed: warning: ")


def test_progress_bar_is_shown_on_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(COME_COMMAND.split()) == 0
    assert "ComE: 100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("error", "expected_status", "expected_message"),
    [
        (OSError(errno.ENOSPC, "Full"), 1, f"error: {Path('out/model.skembed')}: Full"),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_failure_in_last_file_preserves_all_files(
    capsys, monkeypatch, error, expected_status, expected_message
):
    assert main(COME_COMMAND.split()) == 0
    original_files = read_output_files()

    def fail_on_last_file(file_descriptor):
        temporary_files = list(Path("out").glob(".skembed-*.tmp"))
        if len(temporary_files) == len(original_files):
            raise error

    monkeypatch.setattr(os, "fsync", fail_on_last_file)
    assert main([*COME_COMMAND.split(), "--seed", "1"]) == expected_status
    assert capsys.readouterr().err == f"skembed: {expected_message}\n"
    assert read_output_files() == original_files


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("target", ["openpyxl.cell.WriteOnlyCell", "zipfile.ZipFile.write"])
def test_interrupt_while_writing_xlsx_prints_no_traceback(capsys, monkeypatch, target):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(target, raise_interrupt)
    assert main([*COME_COMMAND.split(), "--format", "xlsx"]) == 130
    gc.collect()  # An unclosed sheet or archive raises in its finalizer.
    assert capsys.readouterr().err == "skembed: interrupted\n"
    assert read_output_files() == {}


def test_process_exit_while_writing_preserves_existing_files():
    assert main(COME_COMMAND.split()) == 0
    original_files = read_output_files()
    script = (
        "import os, runpy, zipfile\n"
        "zipfile.ZipFile.open = lambda *_, **__: os._exit(9)\n"
        "runpy.run_module('skembed', run_name='__main__')"
    )
    process = subprocess.run([sys.executable, "-c", script, *COME_COMMAND.split(), "--seed", "1"])
    assert process.returncode == 9

    files = read_output_files()
    visible_files = {name: data for name, data in files.items() if not name.startswith(".")}
    assert visible_files == original_files
    assert len(files) > len(original_files), "Expected temporary files from the aborted write."
