"""The registry of file formats.

Each format has a module of the same name that defines ``read_graph(content, options)``, where
`content` is bytes for a binary format and a string otherwise. The module is imported on first use,
because it may require optional dependencies.
"""

import importlib
from typing import NamedTuple

from skembed._graph.graph import Graph
from skembed._io.edges.files import decode_text
from skembed._io.edges.options import ReadOptions
from skembed._utils.extras import import_extra
from skembed._utils.messages import ErrorMessage, Option


class FileFormat(NamedTuple):
    """The properties of a file format.

    Attributes
    ----------
    suffixes : tuple of str
        The lowercase file suffixes that identify the format.
    has_columns : bool
        Whether the `source` and `target` options apply.
    is_indexed : bool
        Whether nodes are identified by their indices in a stored matrix.
    is_binary : bool
        Whether the reader takes bytes instead of decoded text.
    """

    suffixes: tuple[str, ...] = ()
    has_columns: bool = False
    is_indexed: bool = False
    is_binary: bool = False


FORMATS = {
    "csv": FileFormat(has_columns=True),
    "matrix": FileFormat(has_columns=True),
    "edge_index": FileFormat(),
    "parquet": FileFormat((".parquet", ".pq"), has_columns=True, is_binary=True),
    "xlsx": FileFormat((".xlsx", ".xlsm"), has_columns=True, is_binary=True),
    "jsonl": FileFormat((".jsonl", ".ndjson"), has_columns=True),
    "mtx": FileFormat((".mtx",), is_indexed=True),
    "npz": FileFormat((".npz",), is_indexed=True, is_binary=True),
    "mat": FileFormat((".mat",), is_indexed=True, is_binary=True),
    "adjlist": FileFormat(),
    "multiline_adjlist": FileFormat((".multiline_adjlist",)),
    "lgl": FileFormat((".lgl",)),
    "ncol": FileFormat(),
    "sif": FileFormat((".sif",)),
    "networkx": FileFormat(),
    "pajek": FileFormat((".paj", ".pajek")),
    "gml": FileFormat((".gml",)),
    "graphml": FileFormat((".graphml",)),
    "gexf": FileFormat((".gexf",)),
    "json": FileFormat((".json", ".cyjs"), has_columns=True),
}
_FORMAT_BY_SUFFIX = {suffix: name for name in FORMATS for suffix in FORMATS[name].suffixes}
# Some of these formats would parse as delimited text, but their rows are not edges.
_UNSUPPORTED_SUFFIXES = {
    ".tar", ".tgz", ".xls", ".ods", ".dl", ".dot", ".gdf", ".gr", ".gv", ".tgf",
}  # fmt: skip


def parse_graph(data: bytes, suffix: str, options: ReadOptions) -> Graph:
    """Parse the decompressed content `data` of a file with the lowercase `suffix`."""
    if options.format is None and suffix in _UNSUPPORTED_SUFFIXES:
        raise ValueError(
            f"{suffix} files are not supported. Extract the edge list, or export it as CSV."
        )
    import_extra("pyarrow", "io")  # Report the missing extra before a module imports pyarrow.
    from skembed._io.edges.detection import detect_text_format

    format_name = options.format or _FORMAT_BY_SUFFIX.get(suffix)
    content: bytes | str
    if format_name and FORMATS[format_name].is_binary:
        content = data
    else:
        content = decode_text(data, options.encoding)
        format_name = format_name or detect_text_format(content, suffix, options)

    file_format = FORMATS[format_name]
    if not file_format.has_columns:
        check_no_endpoint_options(options, f"the {format_name} format")
    reader = importlib.import_module(f"{__name__}.{format_name}")
    graph = reader.read_graph(content, options)
    graph._has_inferred_id_order = not file_format.is_indexed
    return graph


def check_no_endpoint_options(options: ReadOptions, description: str) -> None:
    """Raise `ValueError` if `options` selects endpoint columns in the format `description`."""
    if options.source is not None or options.target is not None:
        cause = f" do not apply to {description}, which has no columns."
        raise ValueError(ErrorMessage(Option("source"), " and ", Option("target"), cause))
