"""The parsing steps that the csv and matrix formats share."""

import re
from dataclasses import replace
from typing import NamedTuple

from skembed._io.edges.delimited import DelimitedText
from skembed._io.edges.layout import Table, read_table
from skembed._io.edges.options import ReadOptions
from skembed._utils.messages import make_ambiguity_error


class ParsedFile(NamedTuple):
    """The result of `parse_delimited_file`.

    Attributes
    ----------
    table : Table
        The data rows.
    options : ReadOptions
        The caller's options, completed with the separator and the endpoint columns of KONECT.
    konect_type : {"bip", "sym", "asym"} or None
        The graph type that the first line of a KONECT file declares.
    """

    table: Table
    options: ReadOptions
    konect_type: str | None


def parse_delimited_file(content: str, options: ReadOptions) -> ParsedFile:
    """Parse the table in `content`, and any KONECT type declaration."""
    text = DelimitedText(content, options.separator, options.comments)
    options = replace(options, separator=text.separator)

    first_comment = text.leading_comments[0] if text.leading_comments else ""
    konect_match = re.match(r"% *(bip|sym|asym)\b", first_comment)
    konect_type = konect_match[1] if konect_match else None
    if konect_type == "bip" and not options.bipartite:
        raise make_ambiguity_error(
            "Line 1: the file declares a bipartite graph.", "bipartite", True
        )
    if konect_type and options.source is None and options.target is None:
        options = replace(options, source=0, target=1)
    return ParsedFile(read_table(text, options), options, konect_type)
