"""Conversion between the node arguments of query methods and matrix indices."""

from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from skembed._graph.ids import IdIndex, Ids, as_ids

Nodes = Hashable | Iterable[Hashable]  # One or several ids, or indices if the model has no ids.


def as_query_ids(nodes: Nodes, ids: Ids) -> np.ndarray:
    """Return one or several nodes as a 1D array. A tuple is one node if `ids` are tuples."""
    is_tuple_id = isinstance(nodes, tuple) and ids is not None and isinstance(ids[0], tuple)
    if is_tuple_id or isinstance(nodes, str) or not isinstance(nodes, Iterable):
        return as_ids([nodes])
    return as_ids(nodes)


def find_node_indices(
    nodes: Nodes, ids: Ids, n_nodes: int, axis_name: str, strict: bool = True
) -> np.ndarray:
    """Return the indices of `nodes` in `ids`, of shape (n_nodes,), as a 1D int64 array.

    If `ids` is None, `nodes` must already be indices. An unknown id raises a ValueError, unless
    `strict` is False and at least one id is known; its index is then -1. `axis_name`, such as
    "row", is used in error messages.
    """
    query_ids = as_query_ids(nodes, ids)
    if ids is None:
        remedy = "To pass ids, fit the model on a Graph."
        return check_indices(query_ids, n_nodes, axis_name, remedy)
    id_index = IdIndex.get_cached(ids)
    if not strict:
        indices = id_index.find_indices(query_ids)
        if (indices >= 0).any():
            return indices
    return id_index.require_indices(query_ids)


def check_indices(values: ArrayLike, n_nodes: int, axis_name: str, remedy: str) -> np.ndarray:
    """Return `values` as a 1D int64 array, all of whose elements must be in [0, n_nodes).

    Error messages use `axis_name`, and end with `remedy` if `values` is not a list of integers.
    """
    indices = np.atleast_1d(values)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise ValueError(
            f"Expected {axis_name} indices as a 1D sequence of integers, got shape {indices.shape} "
            f"and dtype {indices.dtype}. {remedy}"
        )
    out_of_range = indices[(indices < 0) | (indices >= n_nodes)]
    if out_of_range.size:
        raise ValueError(
            f"The {axis_name} index {out_of_range[0]} is outside the range 0 to {n_nodes - 1}."
        )
    return indices.astype(np.int64, copy=False)


def get_node_ids(indices: np.ndarray, ids: Ids) -> np.ndarray:
    """Return the ids at `indices`, or `indices` if `ids` is None: `find_node_indices` inverted."""
    return indices if ids is None else ids[indices]
