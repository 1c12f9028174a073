"""The content of HTML tables. It is plain text, which the templates escape."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Cell(NamedTuple):
    """A table cell. It sorts by `value`, or by `text` if its column has no values."""

    text: str
    value: float | None = None
    bar_fraction: float = 0.0  # The width of a bar behind the text.


class TableColumn(NamedTuple):
    """A column of cells. `explanation` is the tooltip of its header."""

    header: str
    cells: list[Cell]
    is_numeric: bool = False
    explanation: str = ""


type Table = list[TableColumn]


def format_number(value: float) -> str:
    """Format an integer exactly, and any other number with about three significant digits.

    >>> [format_number(value) for value in (12345.0, 1234.56, 0.69123, float("nan"))]
    ['12,345', '1,235', '0.691', '']
    """
    if np.isnan(value):
        return ""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def make_text_column(header: str, texts: Iterable[str], explanation: str = "") -> TableColumn:
    """Return a column that sorts alphabetically."""
    return TableColumn(header, [Cell(text) for text in texts], explanation=explanation)


def make_number_column(
    header: str,
    values: Iterable[float],
    explanation: str = "",
    *,
    format_spec: str | None = None,
    has_bars: bool = False,
) -> TableColumn:
    """Return a column of `values`, where NaN is an empty cell.

    Bars are proportional to the values, and are omitted if any is negative.
    """
    numbers = np.fromiter(values, np.float64)
    maximum = np.nanmax(numbers, initial=0)
    has_bars = has_bars and bool(maximum > 0) and not (numbers < 0).any()
    cells = []
    for number in numbers.tolist():
        if np.isnan(number):
            cells.append(Cell(""))
        else:
            text = format(number, format_spec) if format_spec else format_number(number)
            cells.append(Cell(text, number, number / maximum if has_bars else 0))
    return TableColumn(header, cells, is_numeric=True, explanation=explanation)
