"""Parsing of delimited text into rows of string cells, with pyarrow's CSV reader."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby, islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from skembed._graph.columns import N_SAMPLE_ROWS, is_number
from skembed._utils.messages import make_ambiguity_error

PADDING = " \t\xa0"  # The characters that are stripped from both ends of a cell.
NEVER_MATCHING_PATTERN = "$."

_SEPARATORS = ("\t", "::", ";", "|", ",")  # In order of precedence.
_UNIT_SEPARATOR = "\x1f"  # Replaces a multibyte separator, which pyarrow does not support.
_LINE_ENDING_PATTERN = r"\r\n?|\n"
# By default, "# text" and "%% text" are comments, and "#hashtag" can be an id.
_DEFAULT_COMMENT_PATTERN = r"[#%]([#%\s]|$)"
_PARALLEL_BLOCK_SIZE = 2**22
_MAX_BLOCK_SIZE = 2**30


class Row(NamedTuple):
    """A row's line number (from 1), and its cells after `trim_cells`."""

    line_number: int
    cells: list[str]


def infer_separator(lines: list[str]) -> str:
    """Return the separator that occurs in the most `lines`, ignoring quoted values and comments.

    The result " " stands for any sequence of spaces and tabs. Raise an ambiguity error for a tie.
    """
    unquoted_text = re.sub(r'(?<![^\s,;|:])"[^"]*"', "x", "\n".join(lines))
    lines = [line.rstrip(" ") for line in unquoted_text.split("\n") if line.strip()] or [""]
    lines = [line for line in lines if not re.match(r"\s*[#%]", line)] or lines

    data_lines = lines[1:] or lines  # The first line may be a header.
    if all(_is_space_separated_numbers(line) for line in data_lines):
        return " "

    line_counts = {separator: sum(separator in line for line in lines) for separator in _SEPARATORS}
    max_count = max(line_counts.values())
    if max_count < len(lines) / 2:
        return " "
    candidates = [separator for separator, count in line_counts.items() if count == max_count]

    # A comma loses a tie if every comma is in a number, or in a name such as "Doe, J".
    if len(candidates) > 1 and not any("," in re.sub(r"\d,\d|, ", "", line) for line in lines):
        candidates = [separator for separator in candidates if separator != ","]
    # "a b 2,5" is either two comma-separated cells, or three cells with a decimal comma.
    if candidates == [","] and all(
        re.fullmatch(r"[^\s,]+ +[^\s,]+ +\d+,\d+", line) for line in lines
    ):
        candidates.append(" ")
    if len(candidates) > 1 and candidates[0] not in ("\t", "::"):
        raise make_ambiguity_error("The separator is ambiguous.", "separator", *candidates)
    return candidates[0]


def _is_space_separated_numbers(line: str) -> bool:
    """Return whether `line` consists of two or more numbers with spaces between them."""
    return bool(re.search(r"\S +\S", line)) and all(map(is_number, line.split()))


class DelimitedText:
    """Delimited text, which can be parsed as a sample of rows or as a complete table.

    Parameters
    ----------
    text : str
        The content of the file.
    separator, comments
        See `read_edges`.

    Attributes
    ----------
    separator : str
        The supplied or inferred separator.
    comment_pattern : str
        A regular expression that matches the start of a comment.
    leading_comments : list of str
        The comment lines at the start of the text, with any blank lines before and among them.
    sample_lines : list of str
        Up to `N_SAMPLE_ROWS` lines that follow `leading_comments`.
    """

    def __init__(self, text: str, separator: str | None, comments: bool | None) -> None:
        excel_directive = re.match(r"sep=([\t -~])(?=[\r\n])", text)
        if excel_directive:
            separator = separator or excel_directive[1]
            text = text[excel_directive.end() :]

        if comments is False:
            self.comment_pattern = NEVER_MATCHING_PATTERN
        else:
            self.comment_pattern = "[#%]" if comments else _DEFAULT_COMMENT_PATTERN
        preamble = re.match(
            rf"(\s*(?={self.comment_pattern}).*?({_LINE_ENDING_PATTERN}|\Z))*+", text
        )
        assert preamble  # The pattern matches the empty string.
        self.leading_comments = re.split(_LINE_ENDING_PATTERN, preamble[0])[:-1]

        line_pattern = re.compile(rf"[^\r\n]*({_LINE_ENDING_PATTERN}|\Z)")
        line_matches = islice(line_pattern.finditer(text, preamble.end()), N_SAMPLE_ROWS)
        self.sample_lines = [match[0].rstrip("\r\n") for match in line_matches]

        self.separator = separator or infer_separator(self.sample_lines)
        self._delimiter = self.separator if len(self.separator.encode()) == 1 else _UNIT_SEPARATOR
        self._data = self._normalize_separators(text)

    def get_sample_lines_from(self, line_number: int) -> list[str]:
        """Return the part of `sample_lines` that starts at `line_number` of the text."""
        return self.sample_lines[line_number - len(self.leading_comments) - 1 :]

    def parse_sample_rows(self) -> list[Row]:
        """Parse `sample_lines`, and return the rows that are neither blank nor comments."""
        # The empty first line is skipped. It keeps pyarrow from removing a U+FEFF in the first id.
        data = self._normalize_separators("\n".join(["", *self.sample_lines, ""]))
        n_columns = max(line.count(self._delimiter.encode()) for line in data.splitlines()) + 1
        table = self._parse_ragged_rows(data, 1, n_columns)
        line_numbers = compute_line_numbers(table, len(self.leading_comments) + 1)

        rows = []
        for line_number, record in zip(line_numbers, table.to_pylist(), strict=True):
            cells = trim_cells(record.values())
            if cells and not re.match(self.comment_pattern, cells[0]):
                rows.append(Row(line_number, cells))
        return rows

    def parse_table(self, first_line_number: int, n_columns: int) -> pa.Table:
        """Parse all rows from `first_line_number`, including blank rows and comments.

        That line must be one of `sample_lines`. The result has at least `n_columns` columns.
        """
        first_line = self.get_sample_lines_from(first_line_number)[0]
        first_line = self._normalize_separators(first_line).decode()
        if first_line.endswith(self._delimiter):  # Excel and KONECT add trailing separators.
            n_columns = max(n_columns, first_line.count(self._delimiter) + 1)
        table = self._parse_ragged_rows(self._data, first_line_number - 1, n_columns)
        if b'"' in self._data:
            self._check_quotes(table, first_line_number)
        return table

    def is_repeated_cell(self, value: str) -> bool:
        """Return whether `value` occurs more than once in the text as a complete cell."""
        boundaries = re.escape(self._delimiter) + '\r\n"'
        pattern = f"{re.escape(value)}(?![^{boundaries}])".encode()
        n_occurrences = 0
        for match in re.finditer(pattern, self._data):
            # A lookbehind in the pattern would disable the fast search for a literal prefix.
            preceding_byte = self._data[match.start() - 1 : match.start()]
            if preceding_byte in boundaries.encode():
                n_occurrences += 1
                if n_occurrences > 1:
                    return True
        return False

    def _normalize_separators(self, text: str) -> bytes:
        """Return `text` in UTF-8, with each separator replaced by the single-byte delimiter.

        Spaces before an opening quote are removed. Quoted values are not modified.
        """
        if self.separator == " ":
            text = text.lstrip(" \t")
            replacements = [("\t", " "), ("  ", " "), ("\n ", "\n"), ("\r ", "\r")]
        else:
            text = text.lstrip(" ")
            replacements = [(self.separator, self._delimiter)]
            # The one-character search is fast, and bounds the slower two-character search.
            if text.find(' "', 0, text.rfind('"') + 1) >= 0:
                prefixes = (" ", self._delimiter, "\n", "\r")
                replacements += [(f'{prefix} "', f'{prefix}"') for prefix in prefixes]
        replacements = [(old, new) for old, new in replacements if old != new]
        if not replacements:
            return text.encode()

        segments = text.split('"')  # The segments at even indices are outside quotes.
        unquoted_text = '"'.join(segments[::2])
        for old, new in replacements:
            while old in unquoted_text:
                unquoted_text = unquoted_text.replace(old, new)
        segments[::2] = unquoted_text.split('"')
        return '"'.join(segments).encode()

    def _parse_ragged_rows(self, data: bytes, n_skipped_lines: int, n_columns: int) -> pa.Table:
        """Parse normalized `data`, whose rows may differ in length, into `n_columns` columns.

        Short rows are padded with nulls. If any row is too long, the result has one more column,
        which contains the excess cells joined by spaces.
        """
        with suppress(pa.ArrowInvalid):
            return self._run_csv_reader(data, n_skipped_lines, n_columns)

        # pyarrow requires a constant row length, so parse the rows of each other length separately.
        invalid_rows: list[csv.InvalidRow] = []
        tables = [self._run_csv_reader(data, n_skipped_lines, n_columns, invalid_rows)]
        get_row_length = attrgetter("actual_columns")
        invalid_rows.sort(key=get_row_length)
        for row_length, rows in groupby(invalid_rows, key=get_row_length):
            group_data = "".join(f"\n{row.text}" for row in rows).encode()
            table = self._run_csv_reader(group_data, 1, row_length, invalid_rows=[])
            if row_length > n_columns:
                excess_cells = pc.binary_join_element_wise(*table.columns[n_columns:], " ")
                table = table.select(range(n_columns)).append_column(str(n_columns), excess_cells)
            tables.append(table)
        table = pa.concat_tables(tables, promote_options="default")

        # Restore the order of the rows in `data`.
        invalid_indices = np.array(
            [row.number - n_skipped_lines - 1 for row in invalid_rows], dtype=np.int64
        )
        valid_indices = np.delete(np.arange(len(table)), invalid_indices)
        original_indices = np.concatenate([valid_indices, invalid_indices])
        return table.take(np.argsort(original_indices, kind="stable"))

    def _run_csv_reader(
        self,
        data: bytes,
        n_skipped_lines: int,
        n_columns: int,
        invalid_rows: list[csv.InvalidRow] | None = None,
    ) -> pa.Table:
        """Parse normalized `data` into `n_columns` string columns.

        If `invalid_rows` is None, parse in parallel, and raise `ArrowInvalid` for a row of another
        length. Otherwise append such rows to `invalid_rows`. This uses one thread, because pyarrow
        reports row numbers only in serial mode.
        """

        def collect_invalid_row(row: csv.InvalidRow) -> str:
            assert invalid_rows is not None
            invalid_rows.append(row)
            return "skip"

        is_parallel = invalid_rows is None
        block_size = _PARALLEL_BLOCK_SIZE if is_parallel else min(len(data) + 1, _MAX_BLOCK_SIZE)
        column_names = [str(index) for index in range(n_columns)]
        read_options = csv.ReadOptions(
            use_threads=is_parallel,
            block_size=block_size,
            skip_rows=n_skipped_lines,
            column_names=column_names,
        )
        parse_options = csv.ParseOptions(
            delimiter=self._delimiter,
            # This option is slow, and only affects quoted values that span a block boundary.
            newlines_in_values=data.find(b'"', block_size // 2) >= 0,
            ignore_empty_lines=False,
            invalid_row_handler=None if is_parallel else collect_invalid_row,
        )
        convert_options = csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(column_names, pa.string())
        )
        return csv.read_csv(pa.BufferReader(data), read_options, parse_options, convert_options)

    def _check_quotes(self, table: pa.Table, first_line_number: int) -> None:
        """Raise `ValueError` if an unbalanced quote merged several lines into one cell of `table`.

        A multiline cell is valid only if its correctly quoted form occurs in the text.
        """
        for column in table.columns:
            value_buffers = (chunk.buffers()[2].to_pybytes() for chunk in column.chunks)
            if not any(b"\n" in buffer or b"\r" in buffer for buffer in value_buffers):
                continue
            row_indices = pc.indices_nonzero(pc.match_substring_regex(column, _LINE_ENDING_PATTERN))
            cells = column.take(row_indices).to_pylist()
            offset = 0
            for row_index, cell in zip(row_indices.to_pylist(), cells, strict=True):
                quoted_cell = b'"%b"' % cell.replace('"', '""').encode()
                offset = self._data.find(quoted_cell, offset)
                if offset < 0:
                    line_number = compute_line_numbers(table, first_line_number)[row_index]
                    raise ValueError(f"Line {line_number}: a quoted value is not properly closed.")


def compute_line_numbers(table: pa.Table, first_line_number: int) -> np.ndarray:
    """Return the line number at which each row of `table` starts, of shape (n_rows,).

    A row spans several lines if it has a quoted value that contains line endings.
    """
    lines_per_row = np.ones(len(table), dtype=np.int64)
    for column in table.columns:
        n_line_endings = pc.count_substring_regex(column, _LINE_ENDING_PATTERN)
        lines_per_row += n_line_endings.fill_null(0).to_numpy()
    return first_line_number + np.cumsum(lines_per_row) - lines_per_row


def format_cell(value: object) -> str:
    """Return `value` as the text of a cell. None is empty."""
    return "" if value is None else str(value)


def trim_cells(cells: Iterable[str | None]) -> list[str]:
    """Strip `PADDING` from each of `cells`, and remove trailing empty cells. None is empty."""
    trimmed_cells = [(cell or "").strip(PADDING) for cell in cells]
    while trimmed_cells and not trimmed_cells[-1]:
        trimmed_cells.pop()
    return trimmed_cells
