"""Extraction of the table from delimited text that also has titles, comments and blank rows."""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skembed._graph.building import EdgeLocator
from skembed._graph.columns import N_SAMPLE_ROWS, infer_column_type, is_number
from skembed._io.edges.delimited import (
    PADDING,
    DelimitedText,
    Row,
    compute_line_numbers,
    trim_cells,
)
from skembed._io.edges.header import (
    find_commented_header,
    find_named_header,
    header_omits_index_column,
    is_header_row,
)
from skembed._io.edges.options import ReadOptions
from skembed._utils.messages import ErrorMessage, Option, make_ambiguity_error

_COMMENT_PREFIXES = ("#", "%")


class Table(NamedTuple):
    """The data rows of a delimited file.

    Attributes
    ----------
    column_names : list of length n_columns
        The column names, or the integers 0, 1, 2, ... if the file has no header.
    cells : pyarrow.Table of shape (n_rows, n_columns)
        The cells as strings, including their padding.
    locate_row : callable
        Maps a row index to its location in the file, such as "Line 3".
    """

    column_names: list[Hashable]
    cells: pa.Table
    locate_row: EdgeLocator

    @property
    def has_header(self) -> bool:
        return isinstance(self.column_names[0], str)

    def get_column_samples(self) -> list[list[str]]:
        """Return the first `N_SAMPLE_ROWS` cells of each column, without padding."""
        columns = self.cells[:N_SAMPLE_ROWS].to_pydict().values()
        return [[cell.strip(PADDING) for cell in column] for column in columns]

    def take_rows(self, row_indices: np.ndarray) -> "Table":
        """Return the rows at `row_indices`, which keep their locations in the file."""
        return Table(
            self.column_names,
            self.cells.take(row_indices),
            lambda index: self.locate_row(row_indices[index]),
        )


def read_table(text: DelimitedText, options: ReadOptions) -> Table:
    """Return the table in `text`.

    Titles, comments, blank rows and a row of dashes below the header are skipped. Any other row
    is either part of the result or causes a `ValueError`.
    """
    rows = text.parse_sample_rows()
    if not rows:
        raise ValueError("The file contains no edges.")
    if header_omits_index_column(rows, text):
        rows[0].cells.insert(0, "")

    n_columns = _infer_column_count(rows)
    first_index, has_header = _find_first_row(rows, n_columns, text, options)
    first_row = rows[first_index]
    if has_header:
        n_columns = max(len(first_row.cells), 2)
    _check_title_rows(rows[:first_index], first_row, n_columns, has_header)

    names: list[Hashable] = list(range(n_columns))
    # The header "0,1,2", which pandas writes for unnamed columns, provides no names.
    if has_header and first_row.cells != [str(name) for name in names]:
        names = list(first_row.cells)
    elif options.header is None:
        names = find_commented_header(text, n_columns) or names

    data_line_number = first_row.line_number
    if has_header:
        data_line_number = _find_line_after_header(first_row, rows[first_index + 1 :])
    no_edges_message = f"The file has no edges after the header on line {first_row.line_number}."
    if not any(text.get_sample_lines_from(data_line_number)):
        raise ValueError(no_edges_message)

    cells = text.parse_table(data_line_number, n_columns)

    def locate_row(index: int) -> str:
        return f"Line {compute_line_numbers(cells, data_line_number)[index]}"

    table = Table(names, cells, locate_row)
    first_column_type = infer_column_type([row.cells[0] for row in rows])
    table = _drop_comments_and_blank_rows(table, text, options, first_column_type)
    if len(table.cells) == 0:
        raise ValueError(no_edges_message)
    _check_row_lengths(table, options.skip_missing)
    return _make_rectangular(table)


def _infer_column_count(rows: list[Row]) -> int:
    """Return the most frequent length of the non-empty list `rows`, but at least 2.

    The first row is ignored unless it is the only one. In a tie, the greater length is returned.
    """
    frequencies = Counter(len(row.cells) for row in rows[1:] or rows)
    return max(2, max(frequencies, key=lambda length: (frequencies[length], length)))


def _find_first_row(
    rows: list[Row], n_columns: int, text: DelimitedText, options: ReadOptions
) -> tuple[int, bool]:
    """Return the index in `rows` at which the table starts, and whether that row is a header."""
    if options.header is not False:
        named_header = find_named_header(rows, options)
        if named_header is not None:
            return rows.index(named_header), True

    first_index = next((i for i, row in enumerate(rows) if _can_start_table(row, n_columns)), 0)
    first_row = rows[first_index]
    if options.header is not None:
        return first_index, options.header
    if options.format == "matrix" and not is_number(first_row.cells[0]):
        return first_index, True
    return first_index, is_header_row(first_row, rows[first_index + 1 :], text)


def _can_start_table(row: Row, n_columns: int) -> bool:
    """Return whether `row` has `n_columns` cells, or has more and no comment prefix."""
    if len(row.cells) > n_columns:
        return not row.cells[0].startswith(_COMMENT_PREFIXES)
    return len(row.cells) == n_columns


def _find_line_after_header(header: Row, following_rows: list[Row]) -> int:
    """Return the number of the line that follows `header` and any row of dashes below it."""
    # Database shells print a row of dashes below the header.
    if following_rows and all(set(cell) == {"-"} for cell in following_rows[0].cells):
        return following_rows[0].line_number + 1
    n_header_lines = 1 + "".join(header.cells).count("\n")
    return header.line_number + n_header_lines


def _check_title_rows(
    title_rows: list[Row], first_row: Row, n_columns: int, has_header: bool
) -> None:
    """Raise `ValueError` if any of `title_rows`, which precede `first_row`, may be an edge."""
    for line_number, cells in title_rows:
        has_gap_before_table = first_row.line_number > title_rows[-1].line_number + 1
        is_separate_text = has_gap_before_table and not all(map(is_number, cells))
        differs_from_header = has_header and (len(cells) != n_columns or not all(cells))
        if not (is_separate_text or differs_from_header or cells[0].startswith(_COMMENT_PREFIXES)):
            raise _make_column_count_error(f"Line {line_number}", cells, n_columns, has_header)


def _make_column_count_error(
    location: str, cells: list[str], n_columns: int, has_header: bool
) -> ValueError:
    """Return the error for the row `cells`, which does not belong to a table of `n_columns`."""
    message = (
        f"{location}: expected a row of a table with {n_columns} columns, got {cells!r:.100}. "
        "Check for a missing value, an unquoted separator in an id, or a title that does not "
        "start with '# '."
    )
    if has_header:
        return ValueError(message)
    remedy: list[str | Option] = [
        "If each line lists a node and its neighbors, use ",
        Option("format", "adjlist"),
        ".",
    ]
    if {n_columns, len(cells)} == {2, 3}:
        remedy += [" If a third cell is an optional weight, use ", Option("format", "ncol"), "."]
    return ValueError(ErrorMessage(message, " ", *remedy))


def _is_nonempty(column: pa.ChunkedArray) -> np.ndarray:
    """Return a mask of shape (n_rows,) that is False for null, empty and padding-only cells."""
    return pc.not_equal(pc.utf8_trim(column, PADDING), "").fill_null(False).to_numpy()


def _drop_comments_and_blank_rows(
    table: Table, text: DelimitedText, options: ReadOptions, first_column_type: str
) -> Table:
    """Return `table` without its comments and blank rows.

    If `options.comments` is None, raise an ambiguity error for a row that may be a comment or an
    edge. `first_column_type` is a result of `infer_column_type`.
    """
    # A fast prefilter: the empty string, space, tab, "#" and "%" all sort before "&".
    candidate_indices = pc.indices_nonzero(pc.less(table.cells[0], "&")).to_numpy()
    if candidate_indices.size == 0:
        return table
    candidates = table.cells.take(candidate_indices)
    first_cells = pc.utf8_trim(candidates[0], PADDING)
    is_comment = pc.match_substring_regex(first_cells, f"^{text.comment_pattern}").to_numpy()
    # Shape (n_parsed_columns, n_candidates).
    is_nonempty = np.array([_is_nonempty(column) for column in candidates.columns])

    if options.comments is None:
        n_columns = len(table.column_names)
        has_valid_length = is_nonempty[n_columns - 1] & ~is_nonempty[n_columns:].any(axis=0)
        has_comment_prefix = pc.match_substring_regex(first_cells, "^[#%]").to_numpy()
        may_be_edge = has_valid_length & (text.separator != " ")
        may_be_comment = has_comment_prefix & (~has_valid_length | (first_column_type != "text"))
        is_ambiguous = np.where(is_comment, may_be_edge, may_be_comment)
        if is_ambiguous.any():
            index = int(is_ambiguous.argmax())
            location = table.locate_row(candidate_indices[index])
            cause = f"{first_cells[index].as_py()!r:.60} may be an id or the start of a comment."
            raise make_ambiguity_error(f"{location}: {cause}", "comments", True, False)

    is_blank = ~is_nonempty.any(axis=0)
    dropped_indices = candidate_indices[is_comment | is_blank]
    if dropped_indices.size == 0:
        return table
    return table.take_rows(np.delete(np.arange(len(table.cells)), dropped_indices))


def _check_row_lengths(table: Table, allow_short_rows: bool) -> None:
    """Raise `ValueError` for the first row of `table` that has too many or too few cells."""
    n_columns = len(table.column_names)
    columns = table.cells.columns
    is_invalid = np.any([_is_nonempty(column) for column in columns[n_columns:]], axis=0)
    last_column = columns[n_columns - 1]
    if last_column.null_count and not allow_short_rows:
        is_invalid = is_invalid | last_column.is_null().to_numpy()
    if is_invalid.any():
        index = int(is_invalid.argmax())
        cells = trim_cells(column[index].as_py() for column in columns)
        raise _make_column_count_error(table.locate_row(index), cells, n_columns, table.has_header)


def _make_rectangular(table: Table) -> Table:
    """Return `table` with one column per name, and with empty strings in place of nulls."""
    n_columns = len(table.column_names)
    columns = [
        column.fill_null("") if column.null_count else column
        for column in table.cells.columns[:n_columns]
    ]
    return table._replace(cells=pa.table(columns, table.cells.column_names[:n_columns]))
