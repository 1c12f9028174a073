"""A cache of values that are derived from read-only arrays."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

_values_by_array_id: dict[int, dict[str, Any]] = {}


def get_cached[Value](array: np.ndarray, key: str, compute_value: Callable[[], Value]) -> Value:
    """Return `compute_value()`, cached under `key` until `array` is garbage-collected.

    Nothing is cached for a writeable array, because an in-place edit would make the value stale.
    """
    array_id = id(array)
    if array.flags.writeable:
        _values_by_array_id.get(array_id, {}).clear()
        return compute_value()
    if array_id not in _values_by_array_id:
        weakref.finalize(array, _values_by_array_id.pop, array_id, None)
    values = _values_by_array_id.setdefault(array_id, {})
    if key not in values:
        values[key] = compute_value()
    return values[key]
