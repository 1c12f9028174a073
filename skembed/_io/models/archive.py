"""The ZIP archive of a model file, whose members are JSON or numeric arrays in .npy format."""

import json
import math
import zipfile
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from skembed._backend import CpuBackend

_READ_CHUNK_BYTES = 2**20


def write_archive(stream: BinaryIO, members: Mapping[str, Any]) -> None:
    """Write `members`, arrays or JSON values by name, as a reproducible ZIP archive."""
    with zipfile.ZipFile(stream, "w") as archive:
        for name, value in members.items():
            # A new ZipInfo has a constant timestamp.
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                if isinstance(value, np.ndarray):
                    npy.write_array(member, value, version=(1, 0), allow_pickle=False)
                else:
                    # With ASCII escapes, two lone surrogates would be decoded as one character.
                    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
                    member.write(text.encode("utf-8", "surrogatepass"))


def read_json(archive: zipfile.ZipFile, name: str) -> Any:
    """Return the value of the JSON member `name`."""
    return json.loads(archive.read(name).decode("utf-8", "surrogatepass"))


def read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """Return the numeric array of the .npy member `name`, aligned to a cache line."""
    with archive.open(name) as member:
        npy.read_magic(member)
        shape, is_fortran_order, dtype = npy.read_array_header_1_0(member)
        if dtype.kind not in "biuf":
            raise ValueError(f"expected a numeric dtype in {name}, got {dtype}")
        n_bytes = math.prod(shape) * dtype.itemsize
        n_stored_bytes = archive.getinfo(name).file_size - member.tell()
        if n_stored_bytes != n_bytes:
            raise ValueError(f"expected {n_bytes} bytes of data in {name}, got {n_stored_bytes}")

        buffer = CpuBackend(None).zeros((n_bytes,), np.uint8)
        # zipfile verifies the CRC when the last byte is read.
        for offset in range(0, n_bytes, _READ_CHUNK_BYTES):
            buffer.data[offset : offset + _READ_CHUNK_BYTES] = member.read(_READ_CHUNK_BYTES)
    return buffer.view(dtype).reshape(shape, order="F" if is_fortran_order else "C")
