"""File input: decompression, text decoding and error reporting."""

import importlib
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

from skembed._utils.extras import import_extra
from skembed._utils.messages import ErrorMessage, Placeholder, make_ambiguity_error

_COMPRESSION_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".graphmlz": "gzip"}
_ARROW_CODECS = {".zst": "zstd", ".lz4": "lz4"}
# Ids are not natural language, so charset_normalizer's sampling heuristics are disabled, and it
# returns the first encoding in which the data is valid.
_ENCODING_DETECTION_OPTIONS = {
    "cp_isolation": ["utf_8", "utf_16", "cp1252"],
    "steps": 1,
    "chunk_size": 0,
}
# Editors convert a document between encodings without updating the default declaration, UTF-8.
_XML_ENCODING_PATTERN = re.compile(rb"""(?i)\s*<\?xml\s[^>]*encoding\s*=\s*["'](?!utf)([\w.-]+)""")


@contextmanager
def wrap_parse_errors(path: Path) -> Iterator[None]:
    """Re-raise any parser's exception as a `ValueError` whose message includes `path`.

    Operating system errors, `ImportError` and `MemoryError` propagate unchanged.
    """
    try:
        yield
    except Exception as error:
        # gzip and bz2 report malformed data as an OSError without an errno.
        is_system_error = isinstance(error, OSError) and bool(error.errno)
        if is_system_error or isinstance(error, ImportError | MemoryError):
            raise
        # The message of a KeyError is only the key.
        is_descriptive = str(error) and not isinstance(error, KeyError)
        cause = error if is_descriptive else f"Its content is malformed: {error!r:.200}."
        raise ValueError(ErrorMessage(f"Cannot read {path}. ", cause)) from error


def read_bytes(path: Path) -> tuple[bytes, str]:
    """Return the decompressed content of `path`, and the lowercase suffix of that content."""
    suffix = path.suffix.lower()
    inner_suffix = PurePath(path.stem).suffix.lower()
    if suffix in _COMPRESSION_MODULES:
        module = importlib.import_module(_COMPRESSION_MODULES[suffix])
        return module.decompress(path.read_bytes()), inner_suffix
    if suffix in _ARROW_CODECS:
        pyarrow = import_extra("pyarrow", "io")
        with pyarrow.input_stream(path, _ARROW_CODECS[suffix]) as stream:
            return stream.read(), inner_suffix
    if suffix == ".zip":
        return _read_zip_member(path)
    return path.read_bytes(), suffix


def _read_zip_member(path: Path) -> tuple[bytes, str]:
    """Return the content and the lowercase suffix of the only file in a ZIP archive."""
    with zipfile.ZipFile(path) as archive:
        names = [
            name
            for name in archive.namelist()
            if not (name.startswith("__MACOSX/") or name.endswith("/"))
        ]
        if len(names) != 1:
            raise ValueError(
                f"Expected 1 file in the archive, got {len(names)}: {names!r:.200}. "
                "Extract the file that contains the edges."
            )
        return archive.read(names[0]), PurePath(names[0]).suffix.lower()


def decode_text(data: bytes, encoding: str | None) -> str:
    """Decode `data`, and remove any byte order mark.

    If `encoding` is None, it is the legacy encoding that an XML declaration names, or else one of
    UTF-8, UTF-16 and Windows-1252.
    """
    charset_normalizer = import_extra("charset_normalizer", "io")
    if not encoding and (declaration := _XML_ENCODING_PATTERN.match(data)):
        encoding = declaration[1].decode()
    text: str | None
    if encoding:
        text = data.decode(encoding)
    else:
        best_match = charset_normalizer.from_bytes(data, **_ENCODING_DETECTION_OPTIONS).best()
        text = None if best_match is None else str(best_match)
    if text is None or "\0" in text:
        expected = encoding or "UTF-8, UTF-16 or Windows-1252"
        raise make_ambiguity_error(
            f"Expected text in {expected}, got binary data or another encoding.",
            "encoding",
            Placeholder("NAME"),
        )
    return text.removeprefix("\ufeff")
