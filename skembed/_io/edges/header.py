"""Header detection for delimited text."""

import re
from collections.abc import Hashable
from itertools import chain

from skembed._graph.column_names import find_named_endpoints, is_node_column_name
from skembed._graph.columns import N_SAMPLE_ROWS, infer_column_type, is_number
from skembed._io.edges.delimited import DelimitedText, Row, trim_cells
from skembed._io.edges.options import ReadOptions
from skembed._utils.messages import make_ambiguity_error

_MAX_TITLE_ROWS = 20


def find_named_header(rows: list[Row], options: ReadOptions) -> Row | None:
    """Return the first of `rows` that is recognizable as a header by its column names, or None.

    Such a row contains every column name in `options`, or conventional source and target names.
    """
    optional_columns = [name for name in (options.weight, options.time) if name != "auto"]
    requested_columns = [options.source, options.target, *optional_columns]
    requested_names = {name.lower() for name in requested_columns if isinstance(name, str)}
    for row in rows[:_MAX_TITLE_ROWS]:
        names = {cell.lower() for cell in row.cells}
        if requested_names and len(row.cells) > 1 and requested_names <= names:
            return row
        has_numbers = any(map(is_number, row.cells[1:3]))  # "from,to,5" is an edge.
        if find_named_endpoints(row.cells, match_ordinals=False) and not has_numbers:
            return row
    return None


def find_commented_header(text: DelimitedText, n_columns: int) -> list[Hashable] | None:
    """Return the `n_columns` column names in the last leading comment of `text`, or None.

    SNAP files have such a header: "# FromNodeId ToNodeId".
    """
    comments = trim_cells(text.leading_comments)
    if not comments:
        return None
    comment = comments[-1].lstrip("#% \t")
    for names in (comment.split(), trim_cells(comment.split(text.separator))):
        if len(names) == n_columns and find_named_endpoints(names):
            return list(names)
    return None


def make_r_name(label: str) -> str:
    """Return the column name that R's `make.names` derives from `label`.

    >>> make_r_name("10"), make_r_name("New York")
    ('X10', 'New.York')
    """
    prefix = "" if re.match(r"[^\W\d_]|\.(?!\d)", label) else "X"
    return prefix + re.sub(r"\W", ".", label)


def header_omits_index_column(rows: list[Row], text: DelimitedText) -> bool:
    """Return whether the first of `rows` is a header without a cell for the row labels.

    R's `write.table` writes such headers. `rows` is the non-empty sample of `text`.
    """
    header_cells = rows[0].cells
    row_labels = [row.cells[0] for row in rows[1:]]
    is_one_cell_short = {len(row.cells) for row in rows[1:]} == {len(header_cells) + 1}
    has_unique_labels = len(set(row_labels)) == len(row_labels)
    has_row_numbers = text.sample_lines[0].startswith('"') and "".join(row_labels).isdigit()
    header_labels = header_cells[: N_SAMPLE_ROWS - 1]
    labels_match_header = header_labels in (row_labels, list(map(make_r_name, row_labels)))
    return is_one_cell_short and has_unique_labels and (has_row_numbers or labels_match_header)


def is_header_row(row: Row, following_rows: list[Row], text: DelimitedText) -> bool:
    """Infer whether `row` is a header, by comparing it with the sample rows that follow it.

    Raise an ambiguity error if it can be either a header or an edge.
    """
    cells = row.cells
    columns = [
        [other.cells[index] for other in following_rows if index < len(other.cells)]
        for index in range(len(cells))
    ]
    # Dates and timestamps count as numeric.
    is_numeric_cell = [infer_column_type([cell]) != "text" for cell in cells]
    is_numeric_column = [infer_column_type(column) != "text" for column in columns]
    has_numeric_ids = all(is_numeric_column[:2])

    # Either the default column names of pandas, or an edge from node 0 to node 1.
    default_names = [str(index) for index in range(len(cells))]
    if cells == default_names:
        return not has_numeric_ids
    # An unnamed index column, as in the output of pandas or in a matrix.
    if not cells[0] and (cells[1:] == default_names[:-1] or all(is_numeric_column[1:])):
        return True
    # A matrix with the same ids on both axes.
    if not is_numeric_cell[0] and len(cells) > 2 and cells[1:] == columns[0]:
        return True

    first_named_index = 0 if cells[0] else 1
    if any(is_numeric_cell[first_named_index:]):
        # A row with numbers is an edge, unless it can be the header of a pivot table.
        has_numeric_body = bool(following_rows) and all(is_numeric_column)
        if is_numeric_cell[0] or len(cells) < 3 or not has_numeric_body:
            return False
    else:
        endpoints = cells[:2]
        sample_ids = set(chain.from_iterable(columns[:2]))
        if not following_rows or len(cells) < 2 or not sample_ids.isdisjoint(endpoints):
            return False
        has_column_names = all(map(is_node_column_name, endpoints))
        if has_column_names and not any(map(is_node_column_name, sample_ids)):
            return True
        if not has_numeric_ids and any(text.is_repeated_cell(cell) for cell in endpoints if cell):
            return False
        if any(is_numeric_column):
            return True
    raise make_ambiguity_error(
        f"Line {row.line_number}: {cells!r:.100} may be a header or an edge.", "header", True, False
    )
