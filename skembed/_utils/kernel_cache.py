"""A numba disk cache that is invalidated by a change in any transitively imported module.

numba's own cache checks only the file that defines a kernel, so it serves stale machine code after
an inlined function or a constant changes in another file.
"""

import hashlib
import pickle
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from numba.core.caching import FunctionCache, IndexDataCacheFile

_PACKAGE_DIRECTORY = Path(__file__).parent.parent
_IMPORT_PATTERN = re.compile(rb"^ *(?:from|import) skembed\b\.?([\w.]*)", re.MULTILINE)


class KernelCache(FunctionCache):
    """The disk cache of one kernel. A read or write error causes a recompilation, not a failure."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        source_stamp = _compute_source_stamp(Path(function.__code__.co_filename))
        self._cache_file = _ValidatedCacheFile(
            self.cache_path, self._impl.filename_base, source_stamp
        )

    def save_overload(self, signature: object, compile_result: object) -> None:
        with suppress(OSError):
            super().save_overload(signature, compile_result)


def load_or_compile[Code](
    function: Callable[..., object],
    compiler_path: Path,
    key: Hashable,
    compile_code: Callable[[], Code],
) -> Code:
    """Return `compile_code()`, cached on disk next to the CPU machine code of `function`.

    An entry is valid for one picklable `key`, and until the source of `function`, the file at
    `compiler_path` or one of their imports changes.
    """
    try:
        cache = FunctionCache(function)
    except (RuntimeError, OSError):  # No cache directory is writable.
        return compile_code()
    source_paths = Path(function.__code__.co_filename), compiler_path
    cache_file = _ValidatedCacheFile(
        cache.cache_path,
        f"{cache._impl.filename_base}.{compiler_path.stem}",
        b"".join(map(_compute_source_stamp, source_paths)),
    )
    code = cache_file.load(key)
    if code is None:
        code = compile_code()
        with suppress(OSError):
            cache_file.save(key, code)
    return code


class _ValidatedCacheFile(IndexDataCacheFile):
    """A cache file whose entries are validated when they are loaded.

    numba writes the index file before the data file. If only the first write succeeds, the index
    refers to stale machine code, so each data file records its own numba version, stamp and key.
    """

    def save(self, key: object, machine_code: object) -> None:
        # Pickled separately, so that another version's machine code is never unpickled.
        super().save(key, (self._make_header(key), self._dump(machine_code)))

    def load(self, key: object) -> Any:
        with suppress(Exception):  # Unpickling a corrupted file can raise any exception.
            header, pickled_code = super().load(key)
            if header == self._make_header(key):
                return pickle.loads(pickled_code)
        return None

    def _make_header(self, key: object) -> tuple[object, ...]:
        return self._version, self._source_stamp, key

    def _load_index(self) -> dict[object, str]:
        with suppress(Exception):
            return super()._load_index()
        return {}


class _SourceFile(NamedTuple):
    """The SHA-256 digest of a source file, and the skembed files that it imports directly."""

    digest: bytes
    imported_paths: list[Path]


@cache
def _compute_source_stamp(path: Path) -> bytes:
    """Return a digest of the file at `path` and of every skembed file it imports transitively."""
    paths = [path]
    for current_path in paths:  # Breadth-first search: `paths` is also the queue.
        for imported_path in _scan_source_file(current_path).imported_paths:
            if imported_path not in paths:
                paths.append(imported_path)
    digests = [_scan_source_file(source_path).digest for source_path in paths]
    return hashlib.sha256(b"".join(digests)).digest()


@cache
def _scan_source_file(path: Path) -> _SourceFile:
    """Hash a file and list its imports. Importing a package counts as importing all its files."""
    source = path.read_bytes()
    imported_paths: set[Path] = set()
    for module_name in _IMPORT_PATTERN.findall(source):
        module_path = _PACKAGE_DIRECTORY.joinpath(*module_name.decode().split("."))
        if module_path.is_dir():
            imported_paths.update(module_path.rglob("*.py"))
        else:
            imported_paths.add(module_path.with_suffix(".py"))
    return _SourceFile(hashlib.sha256(source).digest(), sorted(imported_paths))
