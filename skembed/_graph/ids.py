"""Node ids of any hashable type: conversion, validation, lookup and reindexing."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import repeat

import numpy as np
from scipy import sparse

from skembed._utils.array_cache import get_cached

Ids = np.ndarray | None  # None for a plain matrix, whose nodes have only indices.

# NumPy's integer and string scalar types, which compare and hash like `int` and `str`.
_NUMPY_SCALAR_TYPES = {np.dtype(code).type for code in np.typecodes["AllInteger"] + "U"}
# Integer ids are factorized with a lookup table if it needs at most this many entries per id.
_MAX_TABLE_ENTRIES_PER_ID = 8


def as_ids(values: Iterable) -> np.ndarray:
    """Copy `values` to a 1D array: int64 if all are integers that fit, and object otherwise.

    Unlike `np.array`, this does not coerce mixed types to strings or unpack tuples.
    """
    dtype_kind = getattr(getattr(values, "dtype", None), "kind", None)
    if dtype_kind == "i" and not isinstance(values, np.ma.MaskedArray):  # A masked id becomes None.
        array = np.asarray(values)
        if array.ndim == 1 and array.dtype.kind == "i":  # Nullable integers may become floats.
            return array.astype(np.int64)
    # `tolist` would convert NumPy's datetimes and timedeltas to integers.
    items = list(values) if dtype_kind in ("m", "M") else _convert_to_list(values)
    item_types = set(map(type, items))
    if item_types & _NUMPY_SCALAR_TYPES:
        items = [item.item() if type(item) in _NUMPY_SCALAR_TYPES else item for item in items]
        item_types = set(map(type, items))
    if not items or (item_types == {int} and min(items) >= -(2**63) and max(items) < 2**63):
        return np.array(items, dtype=np.int64)
    return np.fromiter(items, dtype=object, count=len(items))


def _convert_to_list(values: Iterable) -> list:
    """Return a list of Python objects. Iterating over an Arrow array would yield Arrow scalars."""
    for method_name in ("to_pylist", "tolist", "to_list"):
        method = getattr(values, method_name, None)
        if method is not None:
            return method()
    return list(values)


def find_missing_ids(ids: np.ndarray) -> np.ndarray:
    """Return the indices of None, NaN, NaT and pandas.NA in an array from `as_ids`."""
    if ids.dtype != object or set(map(type, ids)) <= {str, int, tuple}:
        return np.empty(0, dtype=np.int64)
    return np.flatnonzero(
        [node is None or type(node).__name__ == "NAType" or node != node for node in ids]
    )


def check_ids(values: Iterable[Hashable], n_expected: int, axis_name: str) -> np.ndarray:
    """Return `as_ids(values)`, which must be `n_expected` unique, non-missing ids.

    `axis_name`, such as "row" or "column", is used in error messages.
    """
    ids = as_ids(values)
    if len(ids) != n_expected:
        raise ValueError(
            f"The matrix has {n_expected} {axis_name}s, but there are {len(ids)} {axis_name} ids."
        )
    missing_indices = find_missing_ids(ids)
    if missing_indices.size:
        index = missing_indices[0]
        raise ValueError(f"The id of {axis_name} {index} is missing: got {ids[index]!r}.")
    is_strictly_increasing = ids.dtype != object and (ids[1:] > ids[:-1]).all()
    if not is_strictly_increasing and len(set(ids.tolist())) < n_expected:
        duplicate_id, n_occurrences = Counter(ids.tolist()).most_common(1)[0]
        raise ValueError(
            f"The {axis_name} id {duplicate_id!r} appears {n_occurrences} times; "
            "ids must be unique."
        )
    return ids


def factorize_ids(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return int32 `codes` and `unique_ids` such that `unique_ids[codes]` equals `ids`.

    `unique_ids` is sorted if all ids are numbers, and otherwise in order of first appearance.
    """
    if ids.dtype != object:
        return _factorize_integers(ids)
    items = ids.tolist()
    unique_ids = list(dict.fromkeys(items))
    if set(map(type, unique_ids)) <= {int, float}:
        unique_ids.sort()
    code_by_id = dict(zip(unique_ids, range(len(unique_ids)), strict=True))
    codes = np.fromiter(map(code_by_id.__getitem__, items), np.int32, len(items))
    return codes, as_ids(unique_ids)


def _factorize_integers(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Factorize a 1D integer array, without sorting if its values are small and non-negative."""
    if not len(ids) or ids.min() < 0 or ids.max() > _MAX_TABLE_ENTRIES_PER_ID * len(ids):
        unique_ids, codes = np.unique(ids, return_inverse=True)
        return codes.astype(np.int32), unique_ids
    is_present = np.zeros(ids.max() + 1, dtype=bool)
    is_present[ids] = True
    code_table = np.cumsum(is_present, dtype=np.int32) - 1
    return code_table[ids], np.flatnonzero(is_present)


class IdIndex:
    """A hash index that maps each element of an array from `as_ids` to its index."""

    def __init__(self, ids: np.ndarray) -> None:
        self._index_by_id = dict(zip(ids.tolist(), range(len(ids)), strict=True))

    @cached_property
    def _id_types(self) -> set[type]:
        return set(map(type, self._index_by_id))

    @classmethod
    def get_cached(cls, ids: np.ndarray) -> "IdIndex":
        """Return an index of `ids`, which is cached for their lifetime if they are read-only."""
        return get_cached(ids, "id_index", lambda: cls(ids))

    def find_indices(self, query_ids: np.ndarray, *, distinct: bool = False) -> np.ndarray:
        """Return the int64 index of each of `query_ids`, or -1 for an unknown id.

        An id without an exact match is looked up by `get_equivalent_id`, so 7 matches "7". If
        `distinct`, the query ids denote different nodes, and such a match is discarded if another
        query id matches the same index exactly.
        """
        matches = map(self._index_by_id.get, query_ids.tolist(), repeat(-1))
        indices = np.fromiter(matches, dtype=np.int64, count=len(query_ids))
        is_unknown = indices < 0
        unknown_ids = query_ids[is_unknown].tolist()
        if unknown_ids and len(self._id_types | set(map(type, unknown_ids))) > 1:
            fallback_indices = np.array(
                [self._index_by_id.get(get_equivalent_id(node), -1) for node in unknown_ids]
            )
            if distinct:
                fallback_indices[np.isin(fallback_indices, indices)] = -1
            indices[is_unknown] = fallback_indices
        return indices

    def require_indices(self, query_ids: np.ndarray, remedy: str = "") -> np.ndarray:
        """Like `find_indices`, but raise a ValueError that ends with `remedy` for an unknown id."""
        indices = self.find_indices(query_ids)
        unknown_ids = query_ids[indices < 0].tolist()
        if unknown_ids:
            other_ids = f" (nor are {len(unknown_ids) - 1} more)" if len(unknown_ids) > 1 else ""
            example_id = next(iter(self._index_by_id), None)
            raise ValueError(
                f"The id {unknown_ids[0]!r} is not in the graph{other_ids}, whose ids look like "
                f"{example_id!r}. {remedy}".rstrip()
            )
        return indices


def get_equivalent_id(node: Hashable) -> Hashable:
    """Convert an integral number to its decimal string, or the reverse. Return other ids as is.

    >>> [get_equivalent_id(node) for node in (7, 7.0, "7", "007", 7.5)]
    ['7', '7', 7, '007', 7.5]
    """
    if isinstance(node, str) and re.fullmatch("0|-?[1-9][0-9]{0,99}", node):
        return int(node)
    if isinstance(node, int | float) and node % 1 == 0:
        return str(int(node))
    return node


def convert_id_types(ids: np.ndarray, reference_ids: np.ndarray) -> np.ndarray:
    """Convert 7 to "7" or the reverse, wherever that gives an id the type of all `reference_ids`.

    >>> convert_id_types(as_ids(["7", "007"]), as_ids([1, 2])).tolist()
    [7, '007']
    """
    reference_types = set(map(type, reference_ids.tolist()))
    return as_ids(
        get_equivalent_id(node) if {type(get_equivalent_id(node))} == reference_types else node
        for node in ids.tolist()
    )


def are_ids_equal(first_ids: Ids, second_ids: Ids) -> bool:
    """Return whether neither argument is None, and both hold the same ids in the same order."""
    if first_ids is None or second_ids is None:
        return False
    return first_ids is second_ids or np.array_equal(first_ids, second_ids)


def reindex_columns(matrix: sparse.csr_array, column_ids: Ids, target_ids: Ids) -> sparse.csr_array:
    """Return `matrix`, whose columns are `column_ids`, with the columns `target_ids`.

    Columns that are not in `target_ids` are dropped, and new ones are empty. If either array of ids
    is None, `matrix` is returned unchanged.
    """
    if column_ids is None or target_ids is None or are_ids_equal(column_ids, target_ids):
        return matrix
    column_mapping = find_indices(column_ids, target_ids)
    return remap_entries(matrix, None, column_mapping, (matrix.shape[0], len(target_ids)))


def find_indices(ids: np.ndarray, target_ids: np.ndarray) -> np.ndarray:
    """Return the index in `target_ids` of each of the unique `ids`, or -1 if it is absent.

    Raises a ValueError if both arrays are non-empty and have no id in common.
    """
    indices = IdIndex.get_cached(target_ids).find_indices(ids, distinct=True)
    if len(ids) and len(target_ids) and indices.max() < 0:
        raise ValueError(
            f"None of the ids, such as {ids[:3].tolist()}, is among the fitted or requested ids, "
            f"such as {target_ids[:3].tolist()}."
        )
    return indices


def invert_indices(indices: np.ndarray, n_nodes: int) -> np.ndarray:
    """Return the index in `indices` of each of `n_nodes` nodes, or -1 if it is absent."""
    inverse = np.full(n_nodes, -1)
    inverse[indices] = np.arange(len(indices))
    return inverse


def remap_entries(
    matrix: sparse.csr_array,
    row_mapping: np.ndarray | None,
    column_mapping: np.ndarray | None,
    shape: tuple[int, int],
) -> sparse.csr_array:
    """Return a matrix of `shape` with entry (i, j) moved to (row_mapping[i], column_mapping[j]).

    Entries that map to -1 are dropped. A mapping of None is the identity.
    """
    entries = matrix.tocoo(copy=False)
    rows, columns = entries.coords
    if row_mapping is not None:
        rows = row_mapping.astype(rows.dtype)[rows]
    if column_mapping is not None:
        columns = column_mapping.astype(columns.dtype)[columns]
    is_kept = (rows >= 0) & (columns >= 0)
    return sparse.csr_array((entries.data[is_kept], (rows[is_kept], columns[is_kept])), shape)
