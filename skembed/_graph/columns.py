"""Selection of the source, target, weight and time columns of an edge list."""

import re
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, NamedTuple

import numpy as np

from skembed._graph.column_names import (
    choose_named_weight,
    find_named_endpoints,
    find_named_weights,
    format_names,
    is_date_name,
    is_dissimilarity_name,
    is_metadata_column_name,
    is_node_column_name,
    is_node_date_name,
    is_rating_name,
    is_time_name,
    tokenize_name,
)
from skembed._graph.times import MISSING_VALUES, TICKS_PER_SECOND, are_dates, are_serial_dates
from skembed._utils.messages import ErrorMessage, Option, Placeholder, make_ambiguity_error

N_SAMPLE_ROWS = 200  # The number of leading rows from which column types are inferred.
DUPLICATE_METHODS = ("auto", "sum", "last", "mean", "max")
# Cytoscape names an edge "source (interaction) target". The pattern is also valid for Arrow.
CYTOSCAPE_EDGE_PATTERN = re.compile(r"^(?P<source>.+) \([^()]+\) (?P<target>[^(].*)$")

_NUMBER_PATTERN = re.compile(r"[-+]?(\d+([.,' \xa0\u202f’]\d+)*\.?|\.\d+)([eE][-+]?\d+)?")
_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d|\d\d?([./-])\d\d?\1\d\d|\d{4}/\d|\d\d?:\d\d")
_SERIAL_DATE_PATTERN = re.compile(r"\d+([.,]\d+)?")
_MIN_UNIX_SECONDS = 1e8  # 1973
_MAX_UNIX_SECONDS = 4.1e9  # 2100
# The types of the columns that may follow the endpoints in a table without a header.
_TRAILING_COLUMN_TYPES = (["number"], ["time"], ["date"], ["number", "time"], ["number", "date"])


@dataclass(frozen=True)
class EdgeOptions:
    """The parameters shared by `Graph.from_edges` and `read_edges`."""

    source: Hashable = None
    target: Hashable = None
    weight: Hashable = "auto"
    bipartite: bool | None = None
    directed: bool = False
    skip_missing: bool = False
    time: Hashable = "auto"
    duplicates: str = "auto"

    def __post_init__(self) -> None:
        if self.duplicates not in DUPLICATE_METHODS:
            problem = f" must be one of {list(DUPLICATE_METHODS)}, got {self.duplicates!r}."
            raise ValueError(ErrorMessage(Option("duplicates"), problem))

    @property
    def undirected(self) -> bool:
        """Whether the matrix is to be symmetrized."""
        return not (self.bipartite or self.directed)


class EdgeColumns(NamedTuple):
    """The columns from which a graph was built: names, or indices if the table has no header.

    `weight` is None if the edges are unweighted.
    """

    source: Hashable
    target: Hashable
    weight: Hashable


def make_endpoint_error(names: list[Hashable], samples: Sequence[Sequence[object]]) -> ValueError:
    """Return the error for ambiguous endpoint columns. It lists the header or the first row."""
    first_row = names if isinstance(names[0], str) else [sample[0] for sample in samples]
    return ValueError(
        ErrorMessage(
            f"It is unclear which of the columns {format_names(first_row)} are the edge "
            "endpoints. Use ",
            Option("source", Placeholder("COLUMN")),
            " and ",
            Option("target", Placeholder("COLUMN")),
            ", with a column name or a zero-based index.",
        )
    )


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number, with any decimal and thousands separators."""
    return bool(_NUMBER_PATTERN.fullmatch(cell)) and not _DATE_PATTERN.match(cell)


def infer_column_type(sample: Sequence[object]) -> Literal["number", "time", "date", "text"]:
    """Infer a column's type from the non-missing values in `sample`.

    If at least half are numbers, the type is "number", or "time" if all are Unix times in seconds,
    milliseconds, microseconds or nanoseconds. Otherwise it is "date" if all are dates, or "text".
    """
    cells = _get_present_cells(sample)
    n_numbers = sum(map(is_number, cells))
    if 2 * n_numbers < len(cells):
        return "date" if all(map(_DATE_PATTERN.match, cells)) else "text"
    return "time" if _are_unix_times(cells) else "number"


def choose_columns(
    names: list[Hashable], samples: Sequence[Sequence[object]], options: EdgeOptions
) -> tuple[list[int], EdgeColumns]:
    """Return the indices of the source, the target and any weight column, and their names.

    `names` is the header, or `list(range(n_columns))` if there is none. `samples` holds the leading
    values of each column. Columns that `options` does not specify are inferred.
    """
    if len(names) < 2:
        raise ValueError(
            f"An edge list needs a source and a target column, but its columns are {names}."
        )
    source = _find_column(names, options.source, "source")
    target = _find_column(names, options.target, "target")
    weight = None if options.weight == "auto" else _find_column(names, options.weight, "weight")
    time = None if options.time == "auto" else _find_column(names, options.time, "time")
    if source is None and target is None:
        _check_not_cytoscape_table(names, samples)
    if source is None or target is None:
        source, target = _infer_endpoints(names, samples, source, target, (weight, time))
    if options.weight == "auto":
        weight = _infer_weight(names, samples, (source, target), time, options)
    if time in (source, target) or (time is not None and time == weight):
        problem = " must differ from the source, target and weight columns."
        raise ValueError(ErrorMessage(Option("time", options.time), problem))
    if len({source, target, weight}) < 3:
        raise ValueError(
            f"source, target and weight must be different columns of {format_names(names)}, got "
            f"the column indices {source}, {target} and {weight}."
        )
    if weight is None:
        return [source, target], EdgeColumns(names[source], names[target], None)
    return [source, target, weight], EdgeColumns(names[source], names[target], names[weight])


def choose_time_column(
    names: list[Hashable],
    samples: Sequence[Sequence[object]],
    options: EdgeOptions,
    used_indices: Sequence[int],
) -> int | None:
    """Return the index of the column that `options.time` specifies or implies, or None.

    `used_indices` is the first result of `choose_columns`, whose parameters the others are.
    """
    if options.time != "auto":
        return _find_column(names, options.time, "time")
    unused_indices = [
        index
        for index, name in enumerate(names)
        if index not in used_indices and not is_node_date_name(name)
    ]
    candidates = [
        index for index in unused_indices if _is_time_column(names[index], samples[index])
    ]
    # These names have no other meaning, so `read_times` either uses the column or warns.
    candidates = candidates or [
        index
        for index in unused_indices
        if tokenize_name(names[index]) in (["date"], ["datetime"], ["date", "time"], ["timestamp"])
        and _get_present_cells(samples[index])
    ]
    candidates = (
        [index for index in candidates if tokenize_name(names[index]) == ["timestamp"]]
        or [index for index in candidates if is_time_name(names[index], unqualified=True)]
        or candidates
    )
    if len(candidates) > 1:
        candidate_names = [names[index] for index in candidates]
        cause = (
            f"The columns {format_names(candidate_names)} may each be the time, so none is used."
        )
        error = make_ambiguity_error(cause, "time", *candidate_names[:3], None)
        warnings.warn(error.args[0], stacklevel=4)
    return candidates[0] if len(candidates) == 1 else None


def find_cytoscape_column(names: list[Hashable], samples: Sequence[Sequence[object]]) -> int | None:
    """Return the index of a column of Cytoscape edge names, unless the endpoints have columns.

    At least half of its values must be such names. Any other, such as "Total", has no endpoints.
    """
    if find_named_endpoints(names):
        return None
    for index, sample in enumerate(samples):
        cells = _get_present_cells(sample)
        n_edge_names = sum(bool(CYTOSCAPE_EDGE_PATTERN.match(cell)) for cell in cells)
        if cells and 2 * n_edge_names >= len(cells):
            return index
    return None


def _check_not_cytoscape_table(names: list[Hashable], samples: Sequence[Sequence[object]]) -> None:
    """Raise a ValueError if one column holds both endpoints, which the caller has not split."""
    index = find_cytoscape_column(names, samples)
    if index is not None:
        raise ValueError(
            ErrorMessage(
                f"The column {names[index]!r} holds Cytoscape edge names such as "
                f"{samples[index][0]!r:.60}. Split it into two columns, and select them with ",
                Option("source", Placeholder("COLUMN")),
                " and ",
                Option("target", Placeholder("COLUMN")),
                ".",
            )
        )


def _get_present_cells(sample: Sequence[object]) -> list[str]:
    """Return the non-missing values of `sample` as strings."""
    return [str(value) for value in sample if str(value).lower() not in MISSING_VALUES]


def _is_time_column(name: Hashable, sample: Sequence[object]) -> bool:
    """Return whether a column holds dates, or numbers that its name identifies as times.

    A column without a header, whose `name` is an index, may hold Unix times.
    """
    column_type = infer_column_type(sample)
    if column_type in ("date", "text"):
        return are_dates(sample)
    if not isinstance(name, str):
        return column_type == "time"
    if tokenize_name(name) == ["timestamp"]:
        return bool(_get_present_cells(sample))
    if is_date_name(name):
        cells = filter(_SERIAL_DATE_PATTERN.fullmatch, _get_present_cells(sample))
        if are_serial_dates(np.array([cell.replace(",", ".") for cell in cells], np.float64)):
            return True
    return is_time_name(name) and (column_type == "time" or are_dates(sample))


def is_numeric_column(sample: Sequence[object]) -> bool:
    """Return whether `sample` holds booleans, or numbers that are not Unix times."""
    cells = {cell.lower() for cell in _get_present_cells(sample)}
    return cells <= {"true", "false"} or infer_column_type(sample) == "number"


def _are_unix_times(cells: list[str]) -> bool:
    """Return whether `cells` is not empty and holds only plausible Unix times of one unit."""
    if not cells or not all(re.fullmatch(r"\d+(\.\d*)?", cell) for cell in cells):
        return False
    values = [float(cell) for cell in cells]
    return any(
        _MIN_UNIX_SECONDS * ticks <= min(values) and max(values) <= _MAX_UNIX_SECONDS * ticks
        for ticks in TICKS_PER_SECOND
    )


def _find_column(names: list[Hashable], key: Hashable, parameter: str) -> int | None:
    """Return the index of column `key`, the value of `parameter`, or None if `key` is None.

    `key` is tried as an exact name, as a case-insensitive name, and then as an index.
    """
    if key is None:
        return None
    matches = [index for index, name in enumerate(names) if name == key]
    if not matches:
        lowercase_key = str(key).lower()
        matches = [index for index, name in enumerate(names) if str(name).lower() == lowercase_key]
    if len(matches) == 1:
        return matches[0]
    if not matches and isinstance(key, Integral) and 0 <= int(key) < len(names):
        return int(key)
    problem = "matches several" if matches else "is not one"
    cause = f" {problem} of the columns {format_names(names)}."
    raise ValueError(ErrorMessage(Option(parameter, key), cause))


def _find_data_columns(names: list[Hashable]) -> list[int]:
    """Return the indices of all columns but the unnamed row numbers that pandas and R write."""
    return [
        index
        for index, name in enumerate(names)
        if tokenize_name(name) not in ([], ["unnamed", "0"])
    ]


def _infer_endpoints(
    names: list[Hashable],
    samples: Sequence[Sequence[object]],
    source: int | None,
    target: int | None,
    excluded_indices: Sequence[int | None],
) -> tuple[int, int]:
    """Return the indices of the source and target columns, inferring those that are None.

    `source`, `target` and `excluded_indices` are the columns that the caller specified.
    """
    named_pair = find_named_endpoints(names)
    if named_pair and len(names) > 2 and infer_column_type(samples[named_pair[0]]) == "date":
        named_pair = None  # Columns such as "start" and "end" hold a time interval.
    if named_pair and source in (None, named_pair[0]) and target in (None, named_pair[1]):
        return named_pair

    candidates = [
        index
        for index in named_pair or _find_data_columns(names)
        if index not in (source, target, *excluded_indices)
    ]
    n_endpoints = [source, target].count(None)
    inferred = _infer_unnamed_endpoints(names, samples, candidates, n_endpoints)
    return inferred[0] if source is None else source, inferred[-1] if target is None else target


def _infer_unnamed_endpoints(
    names: list[Hashable],
    samples: Sequence[Sequence[object]],
    candidates: list[int],
    n_endpoints: int,
) -> list[int]:
    """Select 1 or 2 endpoints from the column indices `candidates`, by elimination.

    Raises a ValueError unless the remaining candidates are evidently weights, times or types.
    """
    has_extra_columns = len(candidates) > n_endpoints
    if has_extra_columns:
        first_tokens = set(tokenize_name(names[candidates[0]]))
        if first_tokens <= {"id", "index", "no", "row"}:  # An endpoint, or a row number.
            raise make_endpoint_error(names, samples)

    # Eliminate columns by name.
    def is_edge_property(index: int) -> bool:
        name, sample = names[index], samples[index]
        if is_metadata_column_name(name) or find_named_weights([name]):
            return True
        if index in leading or not isinstance(name, str):
            return False
        is_measurement = is_rating_name(name) or is_dissimilarity_name(name)
        return is_numeric_column(sample) if is_measurement else _is_time_column(name, sample)

    leading = candidates[:n_endpoints]
    plausible = [index for index in candidates if not is_edge_property(index)]
    has_one_extra_column = len(candidates) == n_endpoints + 1
    if len(plausible) == n_endpoints and (plausible == leading or has_one_extra_column):
        return plausible

    # Eliminate the trailing columns by the types of their values.
    if (
        has_extra_columns
        and plausible[:n_endpoints] == leading
        and _has_leading_endpoints(names, samples, candidates, n_endpoints)
    ):
        return leading
    raise make_endpoint_error(names, samples)


def _has_leading_endpoints(
    names: list[Hashable],
    samples: Sequence[Sequence[object]],
    candidates: list[int],
    n_endpoints: int,
) -> bool:
    """Return whether the column types imply that the first `n_endpoints` candidates are endpoints.

    `candidates` must hold more than `n_endpoints` column indices.
    """
    column_types = [infer_column_type(samples[index]) for index in candidates]
    if column_types[0] not in (column_types[1], "number", "text"):
        return False  # The first column is a timestamp.
    trailing_types = column_types[n_endpoints:]
    last_name = names[candidates[-1]]
    if not isinstance(last_name, str):  # The table has no header.
        return trailing_types in _TRAILING_COLUMN_TYPES
    last_may_be_endpoint = (
        _is_row_counter(samples[candidates[0]])
        or "id" in tokenize_name(last_name)
        or is_node_column_name(last_name)
    )
    return trailing_types == ["number"] and not last_may_be_endpoint


def _is_row_counter(sample: Sequence[object]) -> bool:
    """Return whether `sample` is consecutively numbered, as in 900, 901, 902 or T1, T2, T3."""
    digit_strings = [re.sub(r"\D", "", str(value)) for value in sample]
    numbers = [int(digits[-18:] or 0) for digits in digit_strings]
    return len(numbers) > 2 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _infer_weight(
    names: list[Hashable],
    samples: Sequence[Sequence[object]],
    endpoints: tuple[int, int],
    time: int | None,
    options: EdgeOptions,
) -> int | None:
    """Return the index of the column named as a weight, or of a numeric third column, or None.

    `time` is the index of the time column if the caller specified it. Columns of times do not
    count toward the third column.
    """
    named_weight = choose_named_weight(names, (*endpoints, time))
    if named_weight is not None:
        return named_weight
    remaining = [
        index
        for index in _find_data_columns(names)
        if index not in (*endpoints, time)
        and not (isinstance(names[index], str) and _is_time_column(names[index], samples[index]))
    ]
    ratings = [
        index
        for index in remaining
        if is_rating_name(names[index]) and is_numeric_column(samples[index])
    ]
    if ratings:
        # Prefer "stars" to "business_stars".
        return min(ratings, key=lambda index: len(tokenize_name(names[index])))
    if not remaining or remaining[0] < max(endpoints):
        return None

    candidate = remaining[0]
    name, sample = names[candidate], samples[candidate]
    column_type = infer_column_type(sample)
    if not isinstance(name, str):
        if column_type == "time":
            cause = f"The third column has no name, and holds Unix times such as {sample[0]}."
            raise make_ambiguity_error(cause, "weight", None, candidate)
        return candidate if column_type == "number" else None
    if len(remaining) > 1 or "id" in tokenize_name(name) or is_dissimilarity_name(name):
        return None
    cells = {cell.lower().removesuffix(".0") for cell in _get_present_cells(sample)}
    if options.bipartite and cells and cells <= {"-1", "0", "1", "true", "false"}:
        is_feedback = tokenize_name(name) == ["label"] or not is_metadata_column_name(name)
        return candidate if is_feedback else None
    return candidate if column_type == "number" and not is_metadata_column_name(name) else None
