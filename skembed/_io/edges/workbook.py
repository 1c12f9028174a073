"""Conversion of an Excel worksheet to CSV text."""

import csv
import io
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

from skembed._graph.columns import N_SAMPLE_ROWS
from skembed._io.edges.delimited import Row, trim_cells
from skembed._utils.extras import import_extra

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet

WorksheetSamples = dict[
    str, list[Row]
]  # Maps the title of each worksheet to its non-empty sample rows.
_CellRow = tuple["ReadOnlyCell", ...]

# Values of a cell's `data_type` in openpyxl.
_FORMULA_TYPE = "f"
_NUMERIC_TYPE = "n"
_ERROR_TYPE = "e"


def convert_sheet_to_csv(data: bytes, select_sheet: Callable[[WorksheetSamples], str]) -> str:
    """Return one worksheet of the workbook `data` as CSV, with formulas replaced by their values.

    `select_sheet` returns the title of the worksheet.
    """
    openpyxl = import_extra("openpyxl", "io")
    workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True)
    title = select_sheet({sheet.title: _read_sample_rows(sheet) for sheet in workbook.worksheets})
    rows = list(_iterate_rows(workbook[title]))

    if any(cell.data_type == _FORMULA_TYPE for cell in chain.from_iterable(rows)):
        # openpyxl loads either the formulas or their cached values.
        workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        value_rows = list(_iterate_rows(workbook[title]))
        _check_formula_values(rows, value_rows)
        rows = value_rows

    n_columns = max(map(len, rows), default=0)
    stream = io.StringIO()
    writer = csv.writer(stream)
    for row in rows:
        writer.writerow([_format_cell(cell) for cell in row] + [""] * (n_columns - len(row)))
    return stream.getvalue()


def _read_sample_rows(sheet: "ReadOnlyWorksheet") -> list[Row]:
    """Return the non-empty rows among the first `N_SAMPLE_ROWS` rows of `sheet`."""
    rows = []
    for line_number, row in enumerate(islice(_iterate_rows(sheet), N_SAMPLE_ROWS), start=1):
        cells = trim_cells(map(_format_cell, row))
        if cells:
            rows.append(Row(line_number, cells))
    return rows


def _iterate_rows(sheet: "ReadOnlyWorksheet") -> Iterator[_CellRow]:
    """Iterate over all rows of `sheet`, which may differ in length."""
    # Some programs store dimensions that are too small, which would truncate the worksheet.
    sheet.reset_dimensions()
    return sheet.iter_rows()


def _check_formula_values(formula_rows: list[_CellRow], value_rows: list[_CellRow]) -> None:
    """Raise `ValueError` if a formula has no cached value. Both arguments have the same shape."""
    for formula_row, value_row in zip(formula_rows, value_rows, strict=True):
        for cell, value_cell in zip(formula_row, value_row, strict=True):
            # A formula that evaluates to "" also has the value None, but is of string type.
            has_no_value = value_cell.value is None and value_cell.data_type == _NUMERIC_TYPE
            if cell.data_type == _FORMULA_TYPE and has_no_value:
                raise ValueError(
                    f"Line {cell.row}: the formula in {cell.coordinate} has not been computed. "
                    "Open the workbook in a spreadsheet program, and save it."
                )


def _format_cell(cell: "ReadOnlyCell") -> str:
    """Return the value of `cell` as a string. Error values such as #N/A become empty strings."""
    if cell.value is None or cell.data_type == _ERROR_TYPE:
        return ""
    if type(cell.value) is int and not cell.number_format.strip("0"):
        # The number format "000" displays 7 as 007.
        return str(cell.value).zfill(len(cell.number_format))
    return str(cell.value)
