"""Termination signals that arrive while files are written."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from skembed import ComE, load, save

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Requires POSIX signals.")


@pytest.fixture(scope="module")
def model(planted_partition):
    return ComE(8, max_iter=1, random_state=0).fit(planted_partition[0])


def run_script(script, directory):
    """Run `script` with `directory` as its working and temporary directory."""
    python_path = os.pathsep.join(map(os.path.abspath, sys.path))
    environment = os.environ | {"TMPDIR": str(directory), "PYTHONPATH": python_path}
    return subprocess.run([sys.executable, "-c", script], cwd=directory, env=environment).returncode


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.slow
def test_sigterm_during_save_leaves_only_existing_file(model, tmp_path):
    save(model, tmp_path / "model.skembed")
    expected = read_files(tmp_path)
    script = """
import os, signal, skembed
os.fsync = lambda descriptor: signal.raise_signal(signal.SIGTERM)
skembed.save(skembed.load("model.skembed").set_params(beta=9), "model.skembed")
"""
    assert run_script(script, tmp_path) == -signal.SIGTERM
    assert read_files(tmp_path) == expected


@pytest.mark.slow
def test_sigterm_during_xlsx_export_leaves_no_files(model, tmp_path):
    save(model, tmp_path / "model.skembed")
    (tmp_path / "edges.csv").write_text("source,target\nnew,1\n")
    expected = read_files(tmp_path)
    script = """
import signal, openpyxl.cell
from skembed._cli import main
openpyxl.cell.WriteOnlyCell = lambda *_: signal.raise_signal(signal.SIGTERM)
main("apply model.skembed edges.csv -o . --format xlsx".split())
"""
    assert run_script(script, tmp_path) == 128 + signal.SIGTERM
    assert read_files(tmp_path) == expected


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, signal.default_int_handler])
def test_save_preserves_signal_handler(model, tmp_path, handler):
    original_handler = signal.signal(signal.SIGTERM, handler)
    try:
        save(model, tmp_path / "model")
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, original_handler)


def test_save_works_outside_main_thread(model, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(save, model, tmp_path / "model").result()
    assert load(tmp_path / "model").n_components == 8
