"""Invalidation of the kernel cache, and recovery from corrupted or unwritable cache files."""

import errno
import importlib
import shutil
import sys
from pathlib import Path

import pytest
from numba.core.caching import IndexDataCacheFile

import skembed

KERNEL_SOURCE = """
from skembed.inlined import get_offset
from skembed._utils.jit import kernel

@kernel
def add_offset(x):
    return x + get_offset()
"""
INLINED_SOURCE = """
from skembed.constants import OFFSET
from skembed._utils.jit import inline

@inline
def get_offset():
    return OFFSET
"""


@pytest.fixture
def run_kernel(tmp_path, monkeypatch):
    """Return a function that runs a kernel in a temporary package, as a new process would.

    It takes a constant that the kernel imports indirectly, and returns (result, is_cache_hit).
    """
    package = tmp_path / "skembed"
    shutil.copytree(Path(skembed.__file__).parent / "_utils", package / "_utils")
    for name, source in {"__init__": "", "main": KERNEL_SOURCE, "inlined": INLINED_SOURCE}.items():
        (package / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def unload_modules():
        return {name: sys.modules.pop(name) for name in list(sys.modules) if "skembed" in name}

    def run_with_offset(offset):
        (package / "constants.py").write_text(f"OFFSET = {offset}")
        original_modules = unload_modules()
        try:
            importlib.invalidate_caches()
            add_offset = importlib.import_module("skembed.main").add_offset
            return add_offset(0), bool(add_offset.stats.cache_hits)
        finally:
            unload_modules()
            sys.modules.update(original_modules)

    monkeypatch.setattr("numba.core.config.CACHE_DIR", str(tmp_path / "cache"))
    return run_with_offset


def test_only_changes_in_imported_modules_invalidate_cache(run_kernel, tmp_path):
    assert run_kernel(1) == (1, False)
    (tmp_path / "skembed" / "unrelated.py").write_text("OFFSET = 3")
    assert [run_kernel(1), run_kernel(2), run_kernel(2)] == [(1, True), (2, False), (2, True)]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("n_bytes", [0, 30])
def test_truncated_cache_file_is_replaced(run_kernel, tmp_path, pattern, n_bytes):
    run_kernel(1)
    (cache_file,) = (tmp_path / "cache").rglob(pattern)
    cache_file.write_bytes(cache_file.read_bytes()[:n_bytes])
    assert [run_kernel(1), run_kernel(1)] == [(1, False), (1, True)]


@pytest.mark.parametrize("method_name", ["_save_index", "_save_data"])
def test_failed_write_does_not_raise_or_load_stale_code(run_kernel, monkeypatch, method_name):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    run_kernel(1)
    monkeypatch.setattr(IndexDataCacheFile, method_name, raise_disk_full)
    assert [run_kernel(2), run_kernel(2)] == [(2, False), (2, False)]


def test_data_file_of_other_numba_version_is_not_loaded(run_kernel, tmp_path, monkeypatch):
    run_kernel(1)
    (data_file,) = (tmp_path / "cache").rglob("*.nbc")
    old_data = data_file.read_bytes()
    monkeypatch.setattr("numba.__version__", "99.0.0")
    run_kernel(1)
    data_file.write_bytes(old_data)  # As if only the write of the index had succeeded.
    assert [run_kernel(1), run_kernel(1)] == [(1, False), (1, True)]
