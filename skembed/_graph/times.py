"""Conversion of a column of datetimes, date strings or numbers to Unix seconds."""

import re
import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import cache
from typing import Any

import narwhals as nw
import numpy as np

from skembed._graph.column_names import is_date_name
from skembed._graph.ids import as_ids, factorize_ids, find_missing_ids
from skembed._utils.messages import ErrorMessage, Option

MISSING_VALUES = {"", "none", "null", "nan", "na", "n/a", "<na>", "nat"}
TICKS_PER_SECOND = (1, 1e3, 1e6, 1e9)
_MAX_SECONDS = 1e11  # The year 5138. Larger numbers are in a smaller unit.
# A spreadsheet's serial date is the number of days since 1899-12-30.
_UNIX_EPOCH_SERIAL_DATE = 25_569
_SERIAL_DATE_RANGE = (18_264, 73_051)  # The years 1950 to 2099.
_MILLISECONDS_PER_DAY = 86_400_000

_DATE_AND_TIME_PATTERN = re.compile(r"^(.*?)(?:[ T,]+(\d\d?:\d\d.*?))?(?: UTC| GMT)?$", re.DOTALL)
_DATE_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%m-%d-%Y", "%d-%m-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%a, %d %b %Y"),
]
_TIME_OF_DAY_FORMATS = [
    clock + suffix
    for clock in ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S %p", "%I:%M %p")
    for suffix in ("", "%z", " %z")
]


def read_times(
    values: Any, name: Hashable, locate_edge: Callable[[int], str], *, is_requested: bool
) -> np.ndarray | None:
    """Return the column `values`, named `name`, as finite Unix seconds of shape (n_edges,).

    A missing or invalid time raises a ValueError if the caller requested the column. If the column
    was only inferred, the result is None, with a warning.
    """
    try:
        times = parse_times(values, allow_serial_dates=is_date_name(name))
        invalid_indices = np.flatnonzero(~np.isfinite(times))
        if invalid_indices.size:
            raise ValueError(
                f"{locate_edge(int(invalid_indices[0]))}: the time is missing. Fill in the "
                f"{len(invalid_indices):,} missing times, or remove those rows."
            )
    except ValueError as error:
        cause = f"Cannot use the time column {name!r}. {error}"
        if is_requested:
            raise ValueError(cause) from None
        remedy = (" The graph has no times. To omit this warning, use ", Option("time", None), ".")
        warnings.warn(ErrorMessage(cause, *remedy), stacklevel=4)
        return None
    return times


def parse_times(values: Any, *, allow_serial_dates: bool = False) -> np.ndarray:
    """Convert a list, array or Series of any library to float64 Unix seconds, with NaN if missing.

    A datetime without a time zone is in UTC. Numbers are Unix times, whose unit is inferred from
    their magnitude, or dates such as 20240131. If `allow_serial_dates`, they can also be a
    spreadsheet's serial dates, such as 45322.5. Raises a ValueError for any other value.

    >>> parse_times(["1970-01-02", "1970-01-01T01:00+01:00", None]).tolist()
    [86400.0, 0.0, nan]
    """
    if nw.dependencies.is_into_series(values):
        series = nw.from_native(values, series_only=True)
        if isinstance(series.dtype, nw.Datetime) and series.dtype.time_zone is not None:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        if series.dtype.is_numeric() or series.dtype in (nw.Datetime, nw.Duration):
            values = series.to_numpy()
        elif series.dtype == nw.String:
            with suppress(ImportError, NotImplementedError, TypeError, ValueError):
                values = _parse_iso_column(series)
    if type(values) is np.ndarray and values.dtype.kind in "mM":
        durations = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
        return durations / np.timedelta64(1, "s")
    if type(values) is np.ndarray and values.dtype.kind in "iuf":
        return _convert_numbers(values.astype(np.float64), allow_serial_dates)

    codes, unique_values = factorize_ids(as_ids(values))
    is_present = np.array(
        [not (isinstance(value, str) and _is_missing_cell(value)) for value in unique_values], bool
    )
    is_present[find_missing_ids(unique_values)] = False
    times = np.full(len(unique_values), np.nan)
    times[is_present] = _convert_objects(unique_values[is_present].tolist(), allow_serial_dates)
    return times[codes]


def are_dates(sample: Sequence[object]) -> bool:
    """Return whether `sample` has a non-missing value, and all of those are dates or datetimes."""
    cells = [str(value).strip() for value in sample if not _is_missing_cell(str(value))]
    with suppress(ValueError):
        return bool(cells) and _convert_compact_dates(np.array(cells, np.float64)) is not None
    with suppress(ValueError):
        return bool(_parse_date_strings(cells))
    return False


def are_serial_dates(numbers: np.ndarray) -> bool:
    """Return whether the median of the finite `numbers` is a plausible serial date."""
    minimum, maximum = _SERIAL_DATE_RANGE
    return bool(numbers.size and minimum <= np.median(numbers) < maximum)


def _is_missing_cell(cell: str) -> bool:
    return cell.strip().lower() in MISSING_VALUES


def _convert_objects(values: list, allow_serial_dates: bool) -> np.ndarray:
    """Convert non-missing Python objects to Unix seconds."""
    if all(isinstance(value, timedelta | np.timedelta64) for value in values):
        return np.array([value / np.timedelta64(1, "s") for value in values], np.float64)
    if not any(isinstance(value, date | np.datetime64) for value in values):
        with suppress(TypeError, ValueError):
            numbers = np.array(values, np.float64).reshape(len(values))
            return _convert_numbers(numbers, allow_serial_dates)

    cells = [str(value).strip() for value in values]
    candidates = _parse_date_strings(cells)
    if len(candidates) == 2:
        # Every day is at most 12, so it could be the month.
        first, second = candidates
        if (np.diff(second[np.argsort(first)]) < 0).any():
            example = cells[int(np.argmax(first != second))]
            raise ValueError(
                f"It is unclear whether the day or the month is first in {example!r}. Convert the "
                "column to datetimes, or to the format YYYY-MM-DD."
            )
    return min(candidates, key=np.ptp)


def _convert_numbers(numbers: np.ndarray, allow_serial_dates: bool) -> np.ndarray:
    """Convert a float64 array of Unix times, YYYYMMDD dates or serial dates to Unix seconds."""
    finite_numbers = numbers[np.isfinite(numbers)]
    if not finite_numbers.size:
        return numbers
    if allow_serial_dates and are_serial_dates(finite_numbers):
        return np.round((numbers - _UNIX_EPOCH_SERIAL_DATE) * _MILLISECONDS_PER_DAY) / 1000
    if len(finite_numbers) == len(numbers):
        dates = _convert_compact_dates(numbers)
        if dates is not None:
            return dates
    # The median is insensitive to sentinel values such as 0.
    magnitude = np.median(np.abs(finite_numbers))
    units = (ticks for ticks in TICKS_PER_SECOND if magnitude < _MAX_SECONDS * ticks)
    return numbers / next(units, TICKS_PER_SECOND[-1])


def _convert_compact_dates(numbers: np.ndarray) -> np.ndarray | None:
    """Convert non-empty YYYYMMDD numbers to Unix seconds. Return None unless all are such dates."""
    if not (numbers.min() >= 1900_00_00 and numbers.max() < 2100_00_00) or (numbers % 1).any():
        return None
    unique_numbers, codes = np.unique(numbers, return_inverse=True)
    try:
        return _parse_iso_strings([f"{number:.0f}" for number in unique_numbers])[codes]
    except ValueError:
        return None


def _parse_iso_column(series: nw.Series) -> np.ndarray:
    """Convert ISO 8601 strings to datetime64 in UTC, without a Python object per row.

    Raises an ImportError without pyarrow, and an Arrow error if a value is not such a string.
    """
    import pyarrow as pa

    cells = series.to_arrow()
    # Arrow requires an offset in either no cell or every cell. Its errors are slow, so the first
    # cell is tried alone.
    try:
        data_type = cells[:1].cast(pa.timestamp("us")).type
    except ValueError:
        data_type = cells[:1].cast(pa.timestamp("us", "UTC")).type
    return cells.cast(data_type).to_numpy(zero_copy_only=False)


def _parse_iso_strings(cells: list[str]) -> np.ndarray:
    """Convert ISO 8601 strings to Unix seconds. Raise a ValueError if any is invalid."""
    return np.array([_get_unix_seconds(datetime.fromisoformat(cell)) for cell in cells])


def _get_unix_seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _parse_date_strings(cells: list[str]) -> list[np.ndarray]:
    """Return the Unix seconds of the non-empty `cells` in each format that matches all of them.

    There are two results if the day and the month are interchangeable, and one otherwise. Raises a
    ValueError if no format matches.
    """
    with suppress(ValueError):
        return [_parse_iso_strings(cells)]

    # Dates and times of day have few distinct values, so they are parsed separately.
    parts = [_DATE_AND_TIME_PATTERN.findall(cell)[0] for cell in cells]
    candidates = []
    n_valid_cells = 0  # The length of the longest prefix of `cells` that one format matches.
    parse_time_of_day = cache(_parse_time_of_day)
    for date_format in _DATE_FORMATS:
        parse_date = cache(lambda day, date_format=date_format: _parse_date(day, date_format))
        times = []
        with suppress(ValueError):
            for day, time_of_day in parts:
                times.append(parse_date(day) + parse_time_of_day(time_of_day))
            candidates.append(np.array(times))
        n_valid_cells = max(n_valid_cells, len(times))
    if not candidates:
        raise ValueError(
            "Expected datetimes, numbers, or dates in one format such as YYYY-MM-DD, got "
            f"{cells[n_valid_cells]!r:.60}."
        )
    return candidates


def _parse_date(cell: str, date_format: str) -> float:
    return _get_unix_seconds(datetime.strptime(cell, date_format))


def _parse_time_of_day(cell: str) -> float:
    """Return the seconds since midnight UTC, or 0 if `cell` is empty."""
    if not cell:
        return 0.0
    for time_format in _TIME_OF_DAY_FORMATS:
        with suppress(ValueError):
            return _parse_date(f"1970-01-01 {cell}", f"%Y-%m-%d {time_format}")
    raise ValueError(f"Invalid time of day: {cell!r}.")
