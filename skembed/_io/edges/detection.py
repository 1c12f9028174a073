"""Format detection for text files whose suffix is generic, or is shared by several formats."""

import re

from skembed._io.edges.formats.multiline_adjlist import may_be_multiline_adjlist
from skembed._io.edges.options import ReadOptions
from skembed._utils.messages import make_ambiguity_error

_MAX_SIGNATURE_LENGTH = 2**16

# The patterns below are matched against the start of a text with LF line endings. Possessive
# quantifiers prevent exponential backtracking over its lines.
_COMMENTS = r"(?:[#%].*+\s++)*+"
_SEPARATOR = r"[ \t,;|:]"
_ATTRIBUTE_DICT = rf"{_SEPARATOR}\{{(?:'.*)?\}}\s"
_XML_PROLOG = r"(?s:<\?.*?\?>\s*|<!--.*?-->\s*|<!DOCTYPE.*?>\s*)*+"
_SIGNATURES = {
    "mtx": r"(?i)%+ *MatrixMarket\s+matrix\s",
    "pajek": rf"(?i){_COMMENTS}\*(vertices|nodes|network|arcs|edges|links)(list)?[\s,;|]",
    "graphml": rf"{_XML_PROLOG}<graphml\b",
    "gexf": rf"{_XML_PROLOG}<gexf\b",
    "gml": rf"{_COMMENTS}(?:(?:Creator|Version)\b.*+\s++)*+graph\s*\[\s",
    "json": r"""(?:\[\s*)?\{\s*"[^"\n]*"\s*:""",
    "networkx": rf"{_COMMENTS}.*{_ATTRIBUTE_DICT}",
    "multiline_adjlist": rf"{_COMMENTS}(?>.*{_SEPARATOR}\d+[ \t]*\n\s*)++.*{_ATTRIBUTE_DICT}",
}
_TUPLE_EDGE_SIGNATURE = rf"{_COMMENTS}\([^()]*,[^()]*\){_SEPARATOR}\("
# A node and its degree, followed by a line with one cell.
_UNWEIGHTED_MULTILINE_SIGNATURE = rf"{_COMMENTS}(?:\S+[ \t]\d+[ \t]*\n\s*)+[^\s,;|]+[ \t]*\n"
# Two or more blocks of a "# node" line and "neighbor [weight]" lines.
_LGL_BLOCK = rf"#[ \t]+\S+[ \t]*\n\s*(?:[^\s#,;|]+(?:{_SEPARATOR}+[-+\d.,eE]+)?[ \t]*\n\s*)"
_LGL_SIGNATURE = rf"(?:#[ \t]+\S+[ \t]*\n\s*(?=#))*+{_LGL_BLOCK}++(?:{_LGL_BLOCK}*+)++\Z"
_WEIGHT_COMMENT_SIGNATURE = rf"(?i)(?:#.*+\s++)*?#.*\w{_SEPARATOR}+\[?weight\]?[ \t]*\n\s*[^#\s]"
_NCOL_SUFFIXES = (".ncol", ".net")


def detect_text_format(text: str, suffix: str, options: ReadOptions) -> str:
    """Return the name of the format of `text`, by default "csv".

    Raise an ambiguity error if `text` is valid in two formats that describe different graphs.
    """
    prefix = re.sub(r"\r\n?", "\n", text[:_MAX_SIGNATURE_LENGTH]).lstrip()
    if len(text) > _MAX_SIGNATURE_LENGTH:
        prefix = prefix.rpartition("\n")[0] or prefix  # Remove the truncated line.
    prefix += "\n"
    for format_name, signature in _SIGNATURES.items():
        if re.match(signature, prefix):
            return format_name

    default_format = "adjlist" if suffix == ".adjlist" else "csv"
    if default_format == "csv" and re.match(_TUPLE_EDGE_SIGNATURE, prefix):
        return "networkx"
    if options.comments is None and re.match(_LGL_SIGNATURE, prefix):
        cause = "The lines that start with '# ' may be source nodes, as in LGL, or comments."
        raise make_ambiguity_error(cause, "format", "lgl", default_format)
    has_multiline_hint = suffix == ".adjlist" or re.match(_UNWEIGHTED_MULTILINE_SIGNATURE, prefix)
    if has_multiline_hint and may_be_multiline_adjlist(text, options):
        cause = "The number after the first node may be its degree or a neighbor."
        raise make_ambiguity_error(cause, "format", "multiline_adjlist", "adjlist")
    has_ncol_hint = suffix in _NCOL_SUFFIXES or re.match(_WEIGHT_COMMENT_SIGNATURE, prefix)
    if default_format == "csv" and has_ncol_hint and _has_optional_weights(prefix, suffix):
        return "ncol"
    return default_format


def _has_optional_weights(prefix: str, suffix: str) -> bool:
    """Return whether `prefix` has both a line with two cells, and one with a number in a third.

    Except in a file with one of `_NCOL_SUFFIXES`, the ids must be integers, as in Infomap.
    """
    node = r"[^\s#%,;|][^\s,;|]*+" if suffix in _NCOL_SUFFIXES else r"\d++"
    endpoints = rf"(?m)^[ \t]*+{node}[ \t,;|]++{node}"
    return bool(
        re.search(rf"{endpoints}[ \t]*$", prefix)
        and re.search(rf"{endpoints}[ \t,;|]++[-+.\d][-+.,\deE]*+[ \t]*$", prefix)
    )
