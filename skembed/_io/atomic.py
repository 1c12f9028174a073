"""Atomic file replacement: write to a temporary file, then rename it."""

import errno
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from skembed._utils.termination import unwind_on_termination

# Writes the content of one file to an open stream. The return value is ignored.
Writer = Callable[[BinaryIO], object]


@unwind_on_termination(resend_signal=True)
def write_atomically(writers: Mapping[Path, Writer]) -> None:
    """Replace each path in `writers` with the output of its writer.

    Each file is written to a temporary path in its destination directory. No file is renamed until
    all are synchronized to disk, so a failed write leaves every destination unchanged. An existing
    file keeps its permission bits, and symbolic links are followed. In the main thread, SIGTERM
    removes the temporary files before it ends the process.
    """
    temporary_paths: dict[Path, Path] = {}
    try:
        for path, write_content in writers.items():
            with _set_error_path(path):
                temporary_paths[path] = _make_temporary_path(path)
                with temporary_paths[path].open("xb") as stream:
                    if path.exists():
                        shutil.copymode(path, temporary_paths[path])
                    write_content(stream)
                    stream.flush()
                    os.fsync(stream.fileno())
        for path, temporary_path in temporary_paths.items():
            with _set_error_path(path):
                temporary_path.replace(path.resolve())
    finally:
        for temporary_path in temporary_paths.values():
            with suppress(OSError):
                temporary_path.unlink()


@unwind_on_termination(resend_signal=True)
def check_writable(path: Path) -> None:
    """Raise `OSError` if `write_atomically` cannot start writing `path`, which is not modified."""
    with _set_error_path(path):
        temporary_path = _make_temporary_path(path)
        try:
            # Creating an empty file can succeed on a full disk, so write one byte.
            temporary_path.write_bytes(b"\0")
        finally:
            temporary_path.unlink(missing_ok=True)


def _make_temporary_path(path: Path) -> Path:
    """Return a random path in the directory of `path`, without creating a file.

    Raise `OSError` if `path` exists and is not a writable regular file, because a rename would
    silently replace a device file or a read-only file.
    """
    if path.exists() and not path.is_file():
        raise OSError(errno.EISDIR if path.is_dir() else errno.EINVAL, "Not a regular file")
    if path.exists() and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return path.resolve().with_name(f".skembed-{secrets.token_hex(8)}.tmp")


@contextmanager
def _set_error_path(path: Path) -> Iterator[None]:
    """Re-raise an `OSError` with `path` as its filename, in place of the temporary path."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
