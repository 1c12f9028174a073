"""Edge lists and weight matrices in Excel workbooks."""

from dataclasses import replace
from functools import partial

from skembed._graph.graph import Graph
from skembed._io.edges.formats import csv
from skembed._io.edges.header import find_named_header
from skembed._io.edges.options import ReadOptions
from skembed._io.edges.workbook import WorksheetSamples, convert_sheet_to_csv
from skembed._utils.messages import make_ambiguity_error

_MAX_LISTED_SHEETS = 10


def read_graph(data: bytes, options: ReadOptions) -> Graph:
    """Convert one worksheet to CSV, and read that. By default, no row is a comment."""
    text = convert_sheet_to_csv(data, partial(_select_sheet, options=options))
    csv_options = replace(options, separator=",", comments=bool(options.comments))
    return csv.read_graph(text, csv_options)


def _select_sheet(sheets: WorksheetSamples, options: ReadOptions) -> str:
    """Return the title of `options.sheet`, or else of the only worksheet that can contain edges."""
    if options.sheet is not None:
        titles = [title for index, title in enumerate(sheets) if options.sheet in (index, title)]
        cause = f"Expected the name or index of one worksheet, got {options.sheet!r}."
    else:
        header_titles = [title for title in sheets if find_named_header(sheets[title], options)]
        nonempty_titles = [title for title in sheets if sheets[title]]
        titles = header_titles or nonempty_titles or list(sheets)[:1]
        cause = f"Expected 1 worksheet that may contain the edges, got {len(titles)}."
    if len(titles) != 1:
        raise make_ambiguity_error(cause, "sheet", *list(titles or sheets)[:_MAX_LISTED_SHEETS])
    return titles[0]
