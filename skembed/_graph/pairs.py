"""Encoding of node pairs as int64 keys, for sorting and set operations."""

import numpy as np


def encode_pairs(
    rows: np.ndarray, columns: np.ndarray, n_columns: int, *, ordered: bool = False
) -> np.ndarray:
    """Return the key `row * n_columns + column` of each pair, given two arrays of shape (n_pairs,).

    Unless `ordered`, the smaller index is taken as the row, so (i, j) and (j, i) have the same key.
    """
    if not ordered:
        rows, columns = np.minimum(rows, columns), np.maximum(rows, columns)
    return rows.astype(np.int64) * n_columns + columns


def find_unique_keys(keys: np.ndarray, excluded_keys: np.ndarray | None = None) -> np.ndarray:
    """Return the sorted unique `keys` that are not in `excluded_keys`.

    `keys` is sorted in place, and `excluded_keys` must already be sorted. Both are 1D.
    """
    keys.sort()
    is_first_occurrence = np.ones(len(keys), dtype=bool)
    is_first_occurrence[1:] = keys[1:] != keys[:-1]
    unique_keys = keys[is_first_occurrence]
    if excluded_keys is None or not excluded_keys.size:
        return unique_keys
    is_excluded = (
        excluded_keys.take(np.searchsorted(excluded_keys, unique_keys), mode="clip") == unique_keys
    )
    return unique_keys[~is_excluded]
