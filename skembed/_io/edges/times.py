"""Parsing of string cells as times."""

from collections.abc import Hashable

import numpy as np
import pyarrow as pa

from skembed._graph.building import EdgeLocator
from skembed._graph.columns import N_SAMPLE_ROWS, is_number
from skembed._graph.times import read_times
from skembed._io.edges.delimited import PADDING
from skembed._io.edges.options import ReadOptions
from skembed._io.edges.weights import parse_numbers


def parse_time_cells(
    cells: pa.ChunkedArray, name: Hashable, locate: EdgeLocator, options: ReadOptions
) -> np.ndarray | None:
    """Return `read_times` of the string `cells` in the column `name`."""
    values = _convert_numeric_cells(cells, locate, options)
    return read_times(values, name, locate, is_requested=options.time != "auto")


def _convert_numeric_cells(
    cells: pa.ChunkedArray, locate: EdgeLocator, options: ReadOptions
) -> np.ndarray | pa.ChunkedArray:
    """Convert numbers without a Python object per cell, or return `cells`."""
    if all(is_number(cell.strip(PADDING)) for cell in cells[:N_SAMPLE_ROWS].to_pylist()):
        numbers = parse_numbers(cells, locate, options)
        return cells if np.isnan(numbers).any() else numbers
    return cells
