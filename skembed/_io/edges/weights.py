"""Parsing of string cells as numbers, with either a decimal point or a decimal comma."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skembed._graph.building import EdgeLocator, make_weight_error
from skembed._io.edges.delimited import PADDING
from skembed._io.edges.options import ReadOptions
from skembed._utils.messages import make_ambiguity_error


def parse_weights(cells: pa.ChunkedArray, locate: EdgeLocator, options: ReadOptions) -> np.ndarray:
    """Return `parse_numbers` of `cells`, with 1 for "true" and 0 for "false".

    Raise `ValueError` for the first invalid cell.
    """
    weights = parse_numbers(cells, locate, options)
    if np.isnan(weights).any():
        words = pc.utf8_lower(pc.utf8_trim(cells, PADDING))
        booleans = pc.index_in(words, pa.array(["false", "true"])).cast(pa.float64()).to_numpy()
        weights = np.where(np.isnan(weights), booleans, weights)
    is_invalid = np.isnan(weights)
    if is_invalid.any():
        index = int(is_invalid.argmax())
        raise make_weight_error(cells[index].as_py().strip(PADDING), locate(index))
    return weights


def parse_numbers(cells: pa.ChunkedArray, locate: EdgeLocator, options: ReadOptions) -> np.ndarray:
    """Parse string `cells` into a float64 array of shape (n_cells,), with NaN for invalid cells.

    Unless `options.decimal` is set, use the decimal separator with which all cells are valid, or
    else the one that parses the longest prefix of `cells`. Raise an ambiguity error if both are
    valid and give different values. `locate` maps a cell index to a location for that error.
    """
    # Spreadsheets use semicolons as separators in locales that have a decimal comma.
    default_decimal = "," if options.separator == ";" else "."
    prefers_decimal_point = (options.decimal or default_decimal) == "."
    if prefers_decimal_point:
        with suppress(ValueError), ThreadPoolExecutor(pa.cpu_count()) as executor:
            chunks = executor.map(lambda chunk: chunk.cast(pa.float64()), cells.chunks)
            return np.concatenate(list(chunks))

    cells = pc.utf8_trim(cells, PADDING)
    # Spreadsheets and accounting exports write -5 as "−5", "(5)" or "5-".
    cells = pc.replace_substring_regex(cells, r"^(?:−(.+)|\((.+)\)|(.+)-)$", r"-\1\2\3")
    decimals = [options.decimal] if options.decimal else [".", ","]
    results = [_parse_localized_numbers(cells, decimal) for decimal in decimals]
    valid_results = [numbers for numbers in results if not np.isnan(numbers).any()]
    if not valid_results:
        return max(results, key=lambda numbers: np.argmax(np.isnan(numbers)))
    if len(valid_results) == 1:
        return valid_results[0]

    point_numbers, comma_numbers = valid_results
    differing_indices = np.flatnonzero(point_numbers != comma_numbers)
    if differing_indices.size:
        index = differing_indices[0]
        cell = cells[index].as_py()
        if not prefers_decimal_point or "," in cell:
            cause = f"{cell!r} may be {point_numbers[index]:g} or {comma_numbers[index]:g}"
            raise make_ambiguity_error(f"{locate(index)}: {cause}.", "decimal", ".", ",")
    return point_numbers


def _parse_localized_numbers(cells: pa.ChunkedArray, decimal: str) -> np.ndarray:
    """Parse unpadded `cells` with the decimal separator `decimal` and any thousands separator.

    Return a float64 array of shape (n_cells,), with NaN for invalid cells.
    """
    other_punctuation = "," if decimal == "." else "."
    thousands_pattern = f"[{other_punctuation} '’\xa0\u202f]"
    integer_pattern = rf"(\d+|[1-9]\d{{0,2}}({thousands_pattern}\d{{3}})+)"
    decimal_pattern = re.escape(decimal)
    mantissa_pattern = rf"({integer_pattern}({decimal_pattern}\d*)?|{decimal_pattern}\d+)"
    is_valid = pc.match_substring_regex(cells, rf"^[-+]?{mantissa_pattern}([eE][-+]?\d+)?$")

    normalized_cells = pc.replace_substring_regex(cells, thousands_pattern, "")
    normalized_cells = pc.replace_substring(normalized_cells, decimal, ".")
    return pc.cast(pc.if_else(is_valid, normalized_cells, "nan"), pa.float64()).to_numpy()
