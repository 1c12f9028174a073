"""The choice of each numeric column's scaling: TF-IDF, standardization, or none."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler

from skembed._attributes.tables import Features, as_canonical_csr, get_stored_values, select_columns

# TF-IDF discards the magnitude of a row, which a vocabulary can spare and a few columns cannot.
MIN_VOCABULARY_SIZE = 100
# Adjacent, mutually exclusive columns are one-hot encoded if they cover this fraction of the rows.
MIN_ONE_HOT_COVERAGE = 0.5
# A column of large values is a frequent term if it has this correlation with the number of terms.
MIN_LENGTH_CORRELATION = 0.3
# Bounds the variance of all terms together, in units of one standardized column.
MAX_TERM_VARIANCE = 32


class Scaling(NamedTuple):
    """The fields of `AttributeEncoder` that scale the numeric columns."""

    term_mask: np.ndarray
    term_norm: float
    offsets: np.ndarray
    scales: np.ndarray


class _ColumnStatistics(NamedTuple):
    """Arrays of shape (n_columns,), in which a missing value counts as 0."""

    densities: np.ndarray  # The fraction of positive values.
    mean_squares: np.ndarray
    is_non_negative: np.ndarray
    is_integer: np.ndarray


def fit_scaling(numeric: Features) -> Scaling:
    """Choose and fit the scaling of each column of a dense or canonical CSR matrix.

    Term frequencies are TF-IDF weighted. Indicators and rare small counts keep their scale, so a
    one-hot encoded column has the same weight as the categorical one. All other columns are
    standardized. Terms and sparse columns are not centered.
    """
    n_rows, n_columns = numeric.shape
    statistics = _compute_column_statistics(numeric)
    term_mask = _find_term_columns(numeric, statistics)
    offsets, scales, term_norm = np.zeros(n_columns), np.ones(n_columns), 1.0

    if term_mask.any():
        terms = as_canonical_csr(select_columns(numeric, term_mask))
        scales[term_mask] = TfidfTransformer().fit(terms).idf_
        # The mean norm that the terms would have as indicators.
        term_norm = float(np.sqrt(min(terms.nnz / n_rows, MAX_TERM_VARIANCE)))
    if not term_mask.all():
        is_dense = isinstance(numeric, np.ndarray)
        with np.errstate(invalid="ignore"):  # A column may be entirely NaN.
            scaler = StandardScaler(with_mean=is_dense).fit(select_columns(numeric, ~term_mask))
        is_indicator = (
            statistics.is_non_negative & statistics.is_integer & (statistics.mean_squares <= 1)
        )
        divisors = np.where(is_indicator[~term_mask], 1, scaler.scale_)
        scales[~term_mask] = np.where(np.isnan(scaler.mean_), 0, 1 / divisors)
        if is_dense:
            offsets[~term_mask] = np.nan_to_num(scaler.mean_)
    return Scaling(term_mask, term_norm, offsets, scales)


def _compute_column_statistics(numeric: Features) -> _ColumnStatistics:
    """Return the statistics of a dense or canonical CSR matrix with at least one row."""
    n_rows, n_columns = numeric.shape
    values = get_stored_values(numeric)

    def compute_means(entries: np.ndarray) -> np.ndarray:
        if isinstance(numeric, sparse.csr_array):
            return np.bincount(numeric.indices, entries, n_columns) / n_rows
        return entries.sum(axis=0, where=~np.isnan(values)) / n_rows

    return _ColumnStatistics(
        densities=compute_means(values > 0),
        mean_squares=compute_means(np.square(values, dtype=np.float64)),
        is_non_negative=compute_means(values < 0) == 0,
        is_integer=compute_means(values > np.floor(values)) == 0,
    )


def _find_term_columns(numeric: Features, statistics: _ColumnStatistics) -> np.ndarray:
    """Return the mask of the columns that hold the term frequencies of a bag of words.

    The non-negative, mostly zero columns that are not one-hot encoded show whether the table has a
    vocabulary, and what its values look like. A column is a term if its values are of that type and
    on that scale, or grow with the length of the document, as those of a stop word do.
    """
    densities, mean_squares, is_non_negative, is_integer = statistics
    no_terms = np.zeros(len(densities), dtype=bool)
    is_sparse = is_non_negative & (densities > 0) & (densities < 0.5)
    if is_sparse.sum() < MIN_VOCABULARY_SIZE:
        return no_terms

    matrix = as_canonical_csr(numeric)
    is_sparse &= ~_find_one_hot_columns(matrix, densities)
    if is_sparse.sum() < MIN_VOCABULARY_SIZE:
        return no_terms

    lengths = (matrix > 0) @ is_sparse.astype(np.float64)
    has_counts = is_integer[is_sparse].mean() > 0.5
    typical_maximum = np.median(matrix.max(axis=0).toarray()[is_sparse])
    is_on_scale = mean_squares <= max(typical_maximum, 1) ** 2  # Relative frequencies reach 1.
    variances = np.maximum(mean_squares - matrix.mean(axis=0, dtype=np.float64) ** 2, 0)
    covariances = (lengths - lengths.mean()) @ matrix / len(lengths)
    grows_with_length = covariances > MIN_LENGTH_CORRELATION * np.sqrt(variances) * lengths.std()
    has_term_type = is_non_negative & is_integer if has_counts else is_non_negative
    return has_term_type & (is_on_scale | grows_with_length)


def _find_one_hot_columns(matrix: sparse.csr_array, densities: np.ndarray) -> np.ndarray:
    """Return the mask of the columns of a canonical `matrix` that are levels of a category.

    The columns are split greedily into runs in which no row has two entries. The words of a
    vocabulary soon co-occur, so their runs cover few rows.
    """
    previous_columns = np.roll(matrix.indices, 1)
    previous_columns[matrix.indptr[:-1][np.diff(matrix.indptr) > 0]] = -1
    last_conflicts = np.full(matrix.shape[1], -1, dtype=previous_columns.dtype)
    np.maximum.at(last_conflicts, matrix.indices, previous_columns)

    run_starts = np.empty(len(last_conflicts), dtype=np.int64)
    run_start = 0
    for column, last_conflict in enumerate(last_conflicts.tolist()):
        if last_conflict >= run_start:
            run_start = column
        run_starts[column] = run_start
    return np.bincount(run_starts, densities)[run_starts] >= MIN_ONE_HOT_COVERAGE
