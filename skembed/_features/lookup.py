"""Validation of columns of node ids, and lookup of their feature vectors."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skembed._graph.frames import Column, Frame, get_frame_columns, is_frame
from skembed._graph.ids import IdIndex, as_ids

UNKNOWN_ID_REMEDY = 'To map unknown ids to the neutral vector, set handle_unknown="neutral".'


class FeatureTable(NamedTuple):
    """A feature vector for each node id.

    Attributes
    ----------
    ids : ndarray of shape (n_nodes,)
    features : ndarray of shape (n_nodes, n_features)
    neutral_features : ndarray of shape (1, n_features)
        The features of an isolated node, which unknown ids receive.
    """

    ids: np.ndarray
    features: np.ndarray
    neutral_features: np.ndarray

    def take_rows(self, indices: np.ndarray) -> np.ndarray:
        """Return a copy of the rows at `indices`, with `neutral_features` for the index -1."""
        rows = np.take(np.asarray(self.features), indices, axis=0)
        rows[indices < 0] = self.neutral_features
        return rows


def find_id_indices(
    query_ids: np.ndarray, known_ids: np.ndarray, *, handle_unknown: str
) -> np.ndarray:
    """Return the index of each of the 1D `query_ids` in the 1D `known_ids`.

    An unknown id raises ValueError if `handle_unknown` is "error", and has index -1 otherwise.
    `known_ids` is made read-only, so that its hash index is cached.
    """
    known_ids.flags.writeable = False
    id_index = IdIndex.get_cached(known_ids)
    try:
        indices = id_index.find_indices(query_ids)
    except TypeError as error:
        raise TypeError(f"The node ids in X must be hashable ({error}).") from error

    is_unknown = indices < 0
    if handle_unknown == "error" and is_unknown.any():
        # If every id is unknown, X is probably the wrong column, which "neutral" would conceal.
        remedy = "" if is_unknown.all() else UNKNOWN_ID_REMEDY
        id_index.require_indices(query_ids, remedy)
    return indices


def check_id_columns(X: Frame | Iterable, n_columns: int, estimator_name: str) -> list[np.ndarray]:
    """Return the `n_columns` (1 or 2) columns of X as 1D arrays, preserving each id's type."""
    columns = _split_columns(X, n_columns)
    if columns is None or len(columns) != n_columns:
        expected = "one column" if n_columns == 1 else "two columns"
        actual = f"{type(X).__name__} of shape {X.shape}" if hasattr(X, "shape") else f"{X!r:.80}"
        raise ValueError(
            f"{estimator_name} expects X to be {expected} of node ids, got {actual}. Pass the "
            "graph as the 'graph' parameter, and use a ColumnTransformer to select ids in a table."
        )
    return [as_ids(column) for column in columns]


def _split_columns(X: Column, n_columns: int) -> list[Column] | None:
    """Return the columns of X, or None if X is not tabular.

    `n_columns` only disambiguates sequences, so the caller must check the number of columns.
    """
    if is_frame(X):
        return list(get_frame_columns(X).values())
    if sparse.issparse(X) or isinstance(X, str | bytes | set | dict) or not hasattr(X, "__iter__"):
        return None
    if hasattr(X, "shape") and len(X.shape) != 1:
        return list(np.asarray(X).T) if len(X.shape) == 2 else None
    if n_columns == 1 and (hasattr(X, "dtype") or hasattr(X, "to_pylist")):
        return [X]

    rows = list(X)
    # With one column, a tuple is an id rather than a row.
    row_types = (list, np.ndarray) if n_columns == 1 else (list, np.ndarray, tuple)
    if all(isinstance(row, row_types) and len(row) == n_columns for row in rows):
        return [[row[column] for row in rows] for column in range(n_columns)]
    if n_columns == 1 and not isinstance(rows[0], row_types):
        return [rows]
    return None
