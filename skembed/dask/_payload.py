"""The serialization of a function and its arguments, with the arrays apart from the rest."""

import io
import pickle
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from numba.core.dispatcher import Dispatcher

from skembed._backend import Backend
from skembed.dask._sharded_array import ShardedArray


class Payload(NamedTuple):
    """A pickled value, and the arrays to which the pickle refers by their index."""

    data: bytes
    arrays: list[np.ndarray]
    sharded_arrays: list[ShardedArray]


class _Pickler(cloudpickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.arrays: list[np.ndarray] = []
        self.sharded_arrays: list[ShardedArray] = []
        self._references: dict[int, tuple[str, int]] = {}

    def persistent_id(self, value: Any) -> tuple[str, Any] | None:
        if isinstance(value, Backend):
            return "backend", None
        if isinstance(value, Dispatcher):  # A pickled dispatcher would lose its disk cache.
            return "kernel", f"{value.py_func.__module__}:{value.py_func.__name__}"
        if isinstance(value, ShardedArray):
            return self._add_reference("sharded_array", self.sharded_arrays, value)
        if type(value) is np.ndarray and value.ndim > 0 and value.dtype.kind in "biuf":
            return self._add_reference("array", self.arrays, value)
        return None

    def _add_reference(self, kind: str, values: list, value: Any) -> tuple[str, int]:
        if id(value) not in self._references:
            self._references[id(value)] = kind, len(values)
            values.append(value)
        return self._references[id(value)]


def dump_payload(value: Any) -> Payload:
    """Pickle `value`, which may contain closures, kernels, back ends and sharded arrays."""
    stream = io.BytesIO()
    pickler = _Pickler(stream)
    pickler.dump(value)
    return Payload(stream.getvalue(), pickler.arrays, pickler.sharded_arrays)


def load_payload(
    payload: Payload, convert_sharded_array: Callable[[ShardedArray], Any], backend: Backend | None
) -> Any:
    """Invert `dump_payload`, with the sharded arrays converted and `backend` for each back end."""
    sharded_arrays = [convert_sharded_array(array) for array in payload.sharded_arrays]
    loaders: dict[str, Callable[[Any], Any]] = {
        "backend": lambda _: backend,
        "kernel": pkgutil.resolve_name,
        "sharded_array": sharded_arrays.__getitem__,
        "array": payload.arrays.__getitem__,
    }

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: tuple[str, Any]) -> Any:
            kind, key = reference
            return loaders[kind](key)

    return Unpickler(io.BytesIO(payload.data)).load()
