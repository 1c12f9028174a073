"""A fake of CuPy and numba-cuda that runs without a GPU.

A device array wraps a numpy array. A launch decodes its parameters by numba's calling convention,
and runs the kernel as compiled for the CPU. As on a real GPU, an operation that mixes host and
device arrays raises `TypeError`.
"""

import itertools
import re
import sys
import threading
import traceback
from contextlib import nullcontext
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numba
import numpy as np
import pytest
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import sparse

from skembed._backend import CpuBackend, cuda_launch
from skembed._backend.cuda import CudaBackend
from skembed._backend.primitives import map_arrays
from skembed._utils.jit import as_readonly

DEVICE_MEMORY_BYTES = 2**27  # Small, so that the test graphs span several chunks.
STREAM_LOCK = threading.Lock()  # A stream runs one kernel at a time, so they share scratch arrays.
POINTERS = itertools.count(2**40)
ARRAYS_BY_POINTER = {}  # The arguments of the launches in progress.


class Transfer(NamedTuple):
    """The record of one copy between the host and the device.

    `digest` is a hash of the contents. `caller` is the innermost skembed function outside the back
    end, as "module.function".
    """

    is_upload: bool
    shape: tuple[int, ...]
    n_bytes: int
    digest: int
    caller: str


def notify_transfer(array, is_upload):
    """Called for each copy between the host and the device. `record_transfers` replaces it."""


def record_transfers(monkeypatch):
    """Return a list to which each `Transfer` is appended."""
    transfers = []

    def record_transfer(array, is_upload):
        callers = (
            f"{frame.f_globals['__name__']}.{frame.f_code.co_name}"
            for frame, _ in traceback.walk_stack(sys._getframe())
        )
        caller = next(filter(re.compile(r"skembed\.(?!_backend)").match, callers), "")
        digest = hash(array.tobytes())
        transfers.append(Transfer(is_upload, array.shape, array.nbytes, digest, caller))

    monkeypatch.setitem(globals(), "notify_transfer", record_transfer)
    return transfers


def record_fit(model, X):
    """Fit `model` on a fake GPU with ample memory, and return its transfers and its launches."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setitem(globals(), "DEVICE_MEMORY_BYTES", 2**36)
        launches = install_fakes(monkeypatch)
        transfers = record_transfers(monkeypatch)
        model.set_params(device="cuda", n_jobs=1).fit(X)
    return transfers, launches


def unwrap_arrays(value, is_index=False):
    """Replace each `DeviceArray` in `value` by its numpy array, recursively.

    Raises `TypeError` for a host array, except in an index, which CuPy transfers implicitly.
    """
    if isinstance(value, DeviceArray):
        return value._array
    if type(value) in (tuple, list):
        return type(value)(unwrap_arrays(item, is_index) for item in value)
    if isinstance(value, dict):
        return {name: unwrap_arrays(item, is_index) for name, item in value.items()}
    if isinstance(value, slice):
        return slice(*unwrap_arrays((value.start, value.stop, value.step)))
    if is_index and isinstance(value, np.ndarray):
        notify_transfer(value, is_upload=True)
    elif isinstance(value, np.ndarray) or sparse.issparse(value):
        raise TypeError(f"Expected a device array, got a host {type(value).__name__}.")
    return value


def wrap_arrays(value):
    """Replace each numpy array or scalar in `value` by a `DeviceArray`, recursively."""
    if isinstance(value, tuple | list):
        return tuple(map(wrap_arrays, value))
    if isinstance(value, np.ndarray | np.generic):  # CuPy's reductions return 0-d device arrays.
        return DeviceArray(np.asarray(value))
    return value


def wrap_function(function):
    """Adapt a numpy function so that it takes and returns device arrays."""

    def call_on_device(*args, **kwargs):
        return wrap_arrays(function(*unwrap_arrays(args), **unwrap_arrays(kwargs)))

    return call_on_device


class DeviceArray(NDArrayOperatorsMixin):
    """A fake of `cupy.ndarray`."""

    def __init__(self, array):
        self._array = array

    def __array__(self, *args, **kwargs):
        raise TypeError("Expected a host array, got a device array.")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        return wrap_function(getattr(ufunc, method))(*args, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        return wrap_function(function)(*args, **kwargs)

    def __getattr__(self, name):
        if name.startswith("_") or name == "ctypes":
            raise AttributeError(name)
        value = getattr(self._array, name)
        if callable(value):
            return wrap_function(value)
        if name in ("shape", "strides"):
            return value
        return wrap_arrays(value)

    @property
    def data(self):
        pointer = next(POINTERS)
        ARRAYS_BY_POINTER[pointer] = self._array
        return SimpleNamespace(ptr=pointer)

    def __getitem__(self, index):
        return wrap_arrays(self._array[unwrap_arrays(index, is_index=True)])

    def __setitem__(self, index, value):
        self._array[unwrap_arrays(index, is_index=True)] = unwrap_arrays(value)

    def __len__(self):
        return len(self._array)

    def __bool__(self):
        return bool(self._array)

    def __int__(self):
        return int(self._array)

    def __float__(self):
        return float(self._array)

    def get(self, out=None):
        notify_transfer(self._array, is_upload=False)
        if out is None:
            return self._array.copy()
        assert out.shape == self.shape
        assert out.dtype == self.dtype
        assert out.flags.c_contiguous
        out[...] = self._array
        return out


class DeviceNamespace(ModuleType):
    """A proxy for a numpy module or generator, whose functions take and return device arrays."""

    def __init__(self, wrapped, **overrides):
        super().__init__("cupy")
        vars(self).update(overrides, _wrapped=wrapped)

    def __getattr__(self, name):
        value = getattr(self._wrapped, name)
        if isinstance(value, ModuleType | np.random.Generator):
            return DeviceNamespace(value)
        if callable(value) and not isinstance(value, type):
            return wrap_function(value)
        return value


class Stream:
    """A fake of `cupy.cuda.Stream`. The current stream is thread-local."""

    _thread_state = threading.local()

    def __init__(self, ptr=0):
        self.ptr = ptr

    def __enter__(self):
        self._get_stack().append(self)

    def __exit__(self, *exception_info):
        self._get_stack().pop()

    @classmethod
    def get_current(cls):
        return cls._get_stack()[-1]

    @classmethod
    def _get_stack(cls):
        return vars(cls._thread_state).setdefault("stack", [cls()])


class Launch(NamedTuple):
    """The record of one kernel launch."""

    kernel: Any
    n_words: int
    signature: tuple
    parameter_sizes: list[int]
    stream: int


def decode_argument(numba_type, parameters):
    """Return the argument of `numba_type` whose fields are the next items of `parameters`."""
    if isinstance(numba_type, numba.types.BaseTuple):
        items = [decode_argument(item_type, parameters) for item_type in numba_type]
        is_named = isinstance(numba_type, numba.types.BaseNamedTuple)
        return numba_type.instance_class(*items) if is_named else tuple(items)
    if not isinstance(numba_type, numba.types.Array):
        scalar = next(parameters)
        assert numba.from_dtype(scalar.dtype) == numba_type
        return scalar
    fields = list(itertools.islice(parameters, 5 + 2 * numba_type.ndim))
    array = ARRAYS_BY_POINTER.pop(fields.pop(4))
    assert fields == [0, 0, array.size, array.itemsize, *array.shape, *array.strides]
    assert numba.from_dtype(array.dtype) == numba_type.dtype
    assert array.flags.c_contiguous or numba_type.layout == "A"
    return array


class Module:
    """A fake of `cupy.cuda.Module`. Its image is the tuple of the arguments of `get_cubin`."""

    def __init__(self, launches):
        self._launches = launches

    def load(self, image):
        self._kernel, self._n_words, self._signature, _ = image

    def get_function(self, name):
        return self._launch_kernel

    def _launch_kernel(self, grid_shape, block_shape, parameters):
        """Record the launch, and compute only the rows within the grid."""
        sizes = [parameter.itemsize for parameter in parameters]
        stream = Stream.get_current().ptr
        self._launches.append(Launch(self._kernel, self._n_words, self._signature, sizes, stream))
        remaining_parameters = iter(parameters)
        n_rows, rows_per_group, arguments = (
            decode_argument(numba_type, remaining_parameters) for numba_type in self._signature
        )
        assert not list(remaining_parameters)
        n_covered_rows = int(min(n_rows, grid_shape[0] * block_shape[1] * rows_per_group))
        # With cost=0, the kernel runs once, on the calling thread.
        with STREAM_LOCK:
            CpuBackend(1).launch_kernel(
                self._kernel, n_covered_rows, self._n_words, *arguments, cost=0
            )


class Device(nullcontext):
    """A fake of `cupy.cuda.Device`."""

    compute_capability = "90"


def asarray(value, dtype=None):
    """A fake of `cupy.asarray`, which copies a host array."""
    if isinstance(value, DeviceArray):
        return DeviceArray(np.asarray(value._array, dtype))
    array = np.array(value, dtype)
    notify_transfer(array, is_upload=True)
    return DeviceArray(array)


def asnumpy(value):
    """A fake of `cupy.asnumpy`."""
    return value.get() if isinstance(value, DeviceArray) else np.asarray(value)


def make_cupy_module(launches):
    """Make a fake of the `cupy` module, which appends each `Launch` to `launches`."""
    runtime = SimpleNamespace(
        memGetInfo=lambda: (DEVICE_MEMORY_BYTES, DEVICE_MEMORY_BYTES), getDevice=lambda: 0
    )
    return DeviceNamespace(
        np,
        ndarray=DeviceArray,
        asarray=asarray,
        asnumpy=asnumpy,
        random=SimpleNamespace(
            default_rng=lambda seed: DeviceNamespace(np.random.default_rng(int(seed)))
        ),
        get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0),
        cuda=SimpleNamespace(
            runtime=runtime,
            get_current_stream=Stream.get_current,
            Device=Device,
            Module=partial(Module, launches),
        ),
    )


def install_fakes(monkeypatch):
    """Make device="cuda" use the fakes. Return a list to which each `Launch` is appended."""
    launches = []
    monkeypatch.setitem(sys.modules, "cupy", make_cupy_module(launches))
    monkeypatch.setitem(sys.modules, "numba_cuda", ModuleType("numba_cuda"))
    monkeypatch.setattr(cuda_launch, "get_cubin", lambda *image: cuda_launch.Cubin(image, "entry"))
    monkeypatch.setattr(cuda_launch, "_loaded_functions", {})

    # `CpuBackend.to_device` returns read-only arrays. Doing the same here gives the kernels the
    # same signatures, which avoids recompiling them.
    original_to_device = CudaBackend.to_device

    def to_device_readonly(self, value):
        device_value = original_to_device(self, value)
        return map_arrays(lambda array: DeviceArray(as_readonly(array._array)), device_value)

    monkeypatch.setattr(CudaBackend, "to_device", to_device_readonly)
    return launches
