"""One shard's part of a primitive: its CPU back end, and its view of the sharded arrays."""

import threading
from typing import Any, NamedTuple

import numpy as np

from skembed._backend import CpuBackend
from skembed._backend.primitives import map_arrays
from skembed._utils.jit import as_readonly
from skembed.dask._payload import Payload, load_payload
from skembed.dask._sharded_array import ShardedArray
from skembed.dask._shards import Shard, ShardGroup


class ArrayArgument(NamedTuple):
    """An array of a payload. With an id, the shard keeps it, and later calls omit `values`."""

    values: np.ndarray | None
    replica_id: int | None
    is_writable: bool


class ArrayUpdate(NamedTuple):
    """The elements that a shard changed in its copy of a writable array.

    `values` holds the array's `rows`, and `is_changed` is a mask of the same shape.
    """

    rows: slice
    values: np.ndarray
    is_changed: np.ndarray

    def apply_to(self, array: np.ndarray) -> None:
        """Copy the changed elements to `array`."""
        np.copyto(array[self.rows], self.values, where=self.is_changed)


class ShardBackend(CpuBackend):
    """The back end of one call on one shard. It holds the gathered tables until the call ends."""

    def __init__(self, shard: Shard, shard_index: int, group: ShardGroup) -> None:
        super().__init__(group.get_worker().state.nthreads)
        self.shard_index = shard_index
        self._shard = shard
        self._gathered_arrays: dict[int, np.ndarray] = {}
        self._gather_lock = threading.Lock()
        self._borrowed_rows: list[tuple[ShardedArray, slice, np.ndarray, np.ndarray]] = []

    def to_device(self, value: Any) -> Any:
        return super().to_device(map_arrays(self.gather_array, value))

    def gather_array(self, array: Any) -> np.ndarray:
        """Return a read-only copy of all rows of a sharded `array`, or any other array itself."""
        if not isinstance(array, ShardedArray):
            return array
        array_id, n_rows = array.layout.array_id, array.layout.shape[0]
        with self._gather_lock:
            if array_id not in self._gathered_arrays:
                whole_array = ShardedArray(array.group, array.layout)
                self._gathered_arrays[array_id] = whole_array.read_range(0, n_rows)
        return as_readonly(self._gathered_arrays[array_id][: len(array)])

    def get_storage(self, array: Any) -> np.ndarray:
        """Return a sharded `array` with only this shard's rows valid, or any other array itself."""
        if not isinstance(array, ShardedArray):
            return array
        storage = self._shard.get_array(array.layout)[: len(array)]
        return storage if array.is_writable else as_readonly(storage)

    def get_rows(self, array: ShardedArray, start: int, stop: int) -> np.ndarray:
        """Return rows of `array`. If other shards own some, `write_back_rows` stores changes."""
        owned_rows = array.layout.get_owned_rows(self.shard_index)
        if owned_rows.start <= start and stop <= owned_rows.stop:
            return self.get_storage(array)[start:stop]
        rows = array.read_range(start, stop)
        if not array.is_writable:
            return as_readonly(rows)
        self._borrowed_rows.append((array, slice(start, stop), rows, rows.copy()))
        return rows

    def write_back_rows(self) -> None:
        """Send the changes to the results of `get_rows` to their owners."""
        for array, row_slice, rows, original_rows in self._borrowed_rows:
            if _find_changes(original_rows, rows).any():
                array[row_slice] = rows

    def close(self) -> None:
        super().close()
        self._gathered_arrays.clear()
        self._borrowed_rows.clear()


class _LocalShardedArray(ShardedArray):
    """A sharded array during a call on a shard, where slices are writable views."""

    backend: ShardBackend

    def __getitem__(self, key: slice | np.ndarray) -> Any:
        if isinstance(key, slice) and key.step is None:
            return self.backend.get_rows(self, *key.indices(len(self))[:2])
        return super().__getitem__(key)


def run_shard_task(
    shard: Shard,
    shard_index: int,
    group: ShardGroup,
    payload: Payload,
    arguments: list[ArrayArgument],
) -> tuple[Any, list[ArrayUpdate | None]]:
    """Call the function in `payload`, whose arrays are `arguments`, with a `ShardBackend`.

    Returns the function's result, and the update of each argument, or None if it is unchanged.
    """
    arrays = [_load_argument(shard, argument) for argument in arguments]
    with ShardBackend(shard, shard_index, group) as backend:

        def make_local_array(array: ShardedArray) -> ShardedArray:
            local_array = _LocalShardedArray(group, array.layout, len(array), array.is_writable)
            local_array.backend = backend
            return local_array

        result = load_payload(payload._replace(arrays=arrays), make_local_array, backend)(backend)
        backend.write_back_rows()
    updates = [
        _find_update(original, array) if is_writable and original is not None else None
        for (original, _, is_writable), array in zip(arguments, arrays, strict=True)
    ]
    arrays.clear()  # The unpickler is in a reference cycle.
    return result, updates


def _load_argument(shard: Shard, argument: ArrayArgument) -> np.ndarray:
    """Return the array of `argument`, with the layout and the flags that kernels expect."""
    values, replica_id, is_writable = argument
    if values is None:
        assert replica_id is not None
        return shard.arrays[replica_id]
    if is_writable:
        return np.array(values, order="C")
    values = as_readonly(np.require(values, requirements="A"))
    if replica_id is not None:
        shard.arrays[replica_id] = values
    return values


def _find_changes(original: np.ndarray, array: np.ndarray) -> np.ndarray:
    """Return the mask of the elements whose bits differ."""
    bits = np.dtype(f"u{array.itemsize}")
    return original.view(bits) != array.view(bits)


def _find_update(original: np.ndarray, array: np.ndarray) -> ArrayUpdate | None:
    """Return the update that turns `original` into `array`, or None if they are equal."""
    is_changed = _find_changes(original, array)
    if not is_changed.any():
        return None
    is_row_changed = np.asarray(is_changed.any(axis=tuple(range(1, array.ndim))))
    rows = slice(int(is_row_changed.argmax()), len(array) - int(is_row_changed[::-1].argmax()))
    return ArrayUpdate(rows, array[rows], is_changed[rows])
