"""Writers of result tables in the CSV, Parquet, xlsx and word2vec text formats."""

import re
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import batched
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from skembed._cli.messages import format_count
from skembed._graph.ids import factorize_ids
from skembed._utils.extras import import_extra
from skembed._utils.resources import count_threads

if TYPE_CHECKING:
    import pyarrow as pa

# Maps a column name to a 1D array. The masked entries of a masked array are written as nulls.
Table = dict[str, np.ndarray]

INVALID_XML_PATTERN = r"[\0-\10\13-\37\ufffe\uffff]"
_ID_COLUMNS = ("id", "column")
_PARQUET_REMEDY = "Use --format parquet, which preserves any id."
_CELLS_PER_CHUNK = 2**19
_CHUNKS_PER_ROW_GROUP = 32
_PENDING_CHUNKS_PER_THREAD = 4  # Bounds the memory of converted chunks that are not yet written.


def check_id_characters(
    ids: np.ndarray, invalid_pattern: str, format_name: str, reason: str
) -> None:
    """Raise `ValueError`, citing `reason`, if the string of an id matches `invalid_pattern`."""
    pattern = re.compile(invalid_pattern, re.DOTALL)
    for text in map(str, ids.tolist()):
        if pattern.search(text):
            raise ValueError(
                f"{format_name} cannot store the id {text[:60]!r}: {reason}. {_PARQUET_REMEDY}"
            )


class TableFormat(ABC):
    """Base class of output formats. The `check_*` methods are called before training.

    A table is converted in chunks of about `cells_per_chunk` cells, on `n_jobs` threads.
    """

    suffix: str

    def __init__(self, n_jobs: int, cells_per_chunk: int = _CELLS_PER_CHUNK) -> None:
        self._pyarrow = import_extra("pyarrow", "cli")
        self._n_jobs = n_jobs
        self._cells_per_chunk = cells_per_chunk

    def check_ids(self, ids: np.ndarray) -> None:  # noqa: B027
        """Raise `ValueError` if the format cannot represent one of `ids`."""

    def check_size(self, name: str, n_rows: int, n_columns: int) -> None:  # noqa: B027
        """Raise `ValueError` if the table `name` exceeds the size limits of the format."""

    def write_table(self, table: Table, stream: BinaryIO) -> None:
        """Write `table` to `stream`. Id columns and object columns are converted to strings."""
        encoded_columns = {
            name: self._encode_strings(column)
            for name, column in table.items()
            if name in _ID_COLUMNS or column.dtype == object
        }
        self._write_encoded_table(table | encoded_columns, stream)

    @abstractmethod
    def _write_encoded_table(self, table: Table, stream: BinaryIO) -> None:
        """Write `table`, whose id and object columns are results of `_encode_strings`."""

    def _encode_strings(self, column: np.ndarray) -> "pa.Array":
        """Convert `column` to an Arrow string array, escaping each unique value once."""
        codes, unique_values = factorize_ids(column)
        strings = [self._escape_string(str(value)) for value in unique_values.tolist()]
        return self._pyarrow.array(strings, self._pyarrow.large_string()).take(codes)

    def _escape_string(self, text: str) -> str:
        return text

    def _map_chunks[T](self, table: Table, function: "Callable[[pa.Table], T]") -> Iterator[T]:
        """Apply `function` to consecutive row chunks in parallel, and yield the results in order.

        A table without rows has one empty chunk.
        """
        n_rows = max(len(column) for column in table.values())
        rows_per_chunk = max(self._cells_per_chunk // len(table), 1)
        n_threads = count_threads(self._n_jobs)

        def process_chunk(start: int) -> T:
            chunk = {name: column[start : start + rows_per_chunk] for name, column in table.items()}
            return function(self._pyarrow.table(chunk))

        chunk_starts = range(0, max(n_rows, 1), rows_per_chunk)
        with ThreadPoolExecutor(n_threads) as executor:
            for batch in batched(chunk_starts, _PENDING_CHUNKS_PER_THREAD * n_threads):
                yield from executor.map(process_chunk, batch)

    def _format_delimited(self, chunk: "pa.Table", delimiter: str) -> "pa.Buffer":
        """Return `chunk` as delimited UTF-8 text, without a header."""
        csv = import_extra("pyarrow.csv", "cli")
        buffer = self._pyarrow.BufferOutputStream()
        csv.write_csv(chunk, buffer, csv.WriteOptions(include_header=False, delimiter=delimiter))
        return buffer.getvalue()


class CsvFormat(TableFormat):
    """Comma-separated UTF-8. A leading apostrophe prevents spreadsheet formula injection."""

    suffix = ".csv"
    # Matches a leading "=", "+", "@" or "-", except in a signed number or as the only character.
    _FORMULA_PATTERN = re.compile(
        r"(?![+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?\Z)[\t\r\n]*[=+@-].", re.DOTALL
    )

    def check_ids(self, ids: np.ndarray) -> None:
        """Raise `ValueError` if escaping makes two ids equal, and report the escaped ids."""
        if ids.dtype != object:
            return
        strings = [str(node_id) for node_id in ids.tolist()]
        formulas = [text for text in strings if self._FORMULA_PATTERN.match(text)]
        collisions = {self._escape_string(text) for text in formulas}.intersection(strings)
        if collisions:
            escaped_id = min(collisions)
            raise ValueError(
                f"CSV cannot store the id {escaped_id[1:]!r}: its escaped form collides with the "
                f"id {escaped_id!r}. {_PARQUET_REMEDY}"
            )
        if formulas:
            print(
                f"In CSV, a leading apostrophe escapes {format_count(len(formulas), 'id')} that a "
                f"spreadsheet would evaluate as a formula, such as {formulas[0]!r}. Parquet and "
                "xlsx preserve ids unchanged."
            )

    def _escape_string(self, text: str) -> str:
        return f"'{text}" if self._FORMULA_PATTERN.match(text) else text

    def _write_encoded_table(self, table: Table, stream: BinaryIO) -> None:
        stream.write(",".join(table).encode() + b"\n")
        stream.writelines(self._map_chunks(table, lambda chunk: self._format_delimited(chunk, ",")))


class ParquetFormat(TableFormat):
    """Parquet. Integer ids are stored as int64, and all other ids as strings."""

    suffix = ".parquet"

    def _encode_strings(self, column: np.ndarray) -> "pa.Array":
        return super()._encode_strings(column) if column.dtype == object else column

    def _write_encoded_table(self, table: Table, stream: BinaryIO) -> None:
        parquet = import_extra("pyarrow.parquet", "cli")
        arrow_table = self._pyarrow.concat_tables(self._map_chunks(table, lambda chunk: chunk))
        row_group_size = max(_CHUNKS_PER_ROW_GROUP * self._cells_per_chunk // len(table), 1)
        # Vector components rarely repeat, so dictionary encoding costs time and saves no space.
        parquet.write_table(arrow_table, stream, row_group_size, use_dictionary=False)


class XlsxFormat(TableFormat):
    """A workbook with one sheet. Ids are text cells, even if they resemble numbers or formulas."""

    suffix = ".xlsx"
    MAX_ROWS = 1_048_576
    MAX_COLUMNS = 16_384
    MAX_CELL_LENGTH = 32_767

    def __init__(self, n_jobs: int, cells_per_chunk: int = _CELLS_PER_CHUNK) -> None:
        super().__init__(n_jobs, cells_per_chunk)
        self._openpyxl = import_extra("openpyxl", "cli")

    def check_ids(self, ids: np.ndarray) -> None:
        # Excel decodes the escape sequence _x0041_ as "A".
        check_id_characters(
            ids,
            INVALID_XML_PATTERN + rf"|_x[0-9A-Fa-f]{{4}}_|\A\Z|\A.{{{self.MAX_CELL_LENGTH + 1}}}",
            "xlsx",
            f"expected 1 to {self.MAX_CELL_LENGTH:,} characters, without control characters or "
            "_xHHHH_ escape sequences",
        )

    def check_size(self, name: str, n_rows: int, n_columns: int) -> None:
        n_sheet_rows = n_rows + 1  # Includes the header.
        if n_sheet_rows > self.MAX_ROWS or n_columns > self.MAX_COLUMNS:
            raise ValueError(
                f"{name}.xlsx would have {n_sheet_rows:,} rows and {n_columns:,} columns, but a "
                f"sheet is limited to {self.MAX_ROWS:,} rows and {self.MAX_COLUMNS:,} columns. "
                "Use --format parquet or csv."
            )

    def _escape_string(self, text: str) -> str:
        # Ids have passed `check_ids`, so this changes only the text of the community summary.
        return re.sub(INVALID_XML_PATTERN, " ", text)[: self.MAX_CELL_LENGTH]

    def _write_encoded_table(self, table: Table, stream: BinaryIO) -> None:
        workbook = self._openpyxl.Workbook(write_only=True)
        sheet = workbook.create_sheet()
        sheet.freeze_panes = "B2"
        sheet.append(list(table))
        # After an exception, `Workbook.save` leaves the sheet and the archive open, and their
        # finalizers print tracebacks. Both are therefore closed explicitly.
        with closing(sheet):
            for chunk in self._map_chunks(table, lambda chunk: chunk):
                for row in chunk.to_pylist():
                    sheet.append([self._make_cell(sheet, value) for value in row.values()])
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            self._openpyxl.writer.excel.ExcelWriter(workbook, archive).write_data()

    def _make_cell(self, sheet: object, value: object) -> object:
        """Wrap a string in a text cell, and return any other `value` unchanged."""
        if not isinstance(value, str):
            return value
        cell = self._openpyxl.cell.WriteOnlyCell(sheet, value)
        cell.data_type = "s"  # Disables the detection of formulas and error values.
        cell.number_format = "@"  # The cell remains text after it is edited.
        return cell


class Word2vecFormat(TableFormat):
    """The text format of gensim's `KeyedVectors.load_word2vec_format`, for vector tables only."""

    suffix = ".txt"

    def check_ids(self, ids: np.ndarray) -> None:
        check_id_characters(
            ids, r"\s|\A\Z", "word2vec text", "expected a non-empty id without whitespace"
        )

    def _write_encoded_table(self, table: Table, stream: BinaryIO) -> None:
        n_vectors = len(table["id"])
        n_dimensions = len(table) - 1
        stream.write(f"{n_vectors} {n_dimensions}\n".encode())
        stream.writelines(self._map_chunks(table, self._format_lines))

    def _format_lines(self, chunk: "pa.Table") -> bytes:
        # The ids bypass the CSV writer, which would quote them.
        ids = chunk["id"].to_pylist()
        vectors = self._format_delimited(chunk.drop_columns("id"), " ").to_pybytes().splitlines()
        return b"".join(
            b"%b %b\n" % (node_id.encode(), vector)
            for node_id, vector in zip(ids, vectors, strict=True)
        )


# Maps each value of --format to the format of the vector tables and that of the other tables.
FORMATS: dict[str, tuple[Callable[[int], TableFormat], Callable[[int], TableFormat]]] = {
    "csv": (CsvFormat, CsvFormat),
    "parquet": (ParquetFormat, ParquetFormat),
    "xlsx": (XlsxFormat, XlsxFormat),
    "word2vec": (Word2vecFormat, CsvFormat),
    "gexf": (CsvFormat, CsvFormat),
}
