"""Loading of compiled CUDA kernels into CuPy, and conversion of their arguments.

numba-cuda only compiles. Its launcher is bypassed, because it converts every array of every launch
to its own array class, and it needs the compiler's modules even for a cached kernel.
"""

import math
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np

from skembed._backend.primitives import map_arrays
from skembed._backend.simd import LANES
from skembed._utils.kernel_cache import load_or_compile

BATCHES_PER_WORKSPACE = 16
SAMPLES_PER_WORKSPACE = BATCHES_PER_WORKSPACE * LANES
SHARED_MEMORY_BYTES = 48 * 1024  # CUDA's limit on static shared memory per thread block.
MAX_GROUPS_PER_BLOCK = 8
GROUPS_PER_WARP = 2

_COMPILER_PATH = Path(__file__).with_name("cuda_kernels.py")
_LOAD_LOCK = threading.Lock()
_loaded_functions: dict[Hashable, Callable[..., None]] = {}


class Cubin(NamedTuple):
    """The machine code of one kernel, and the name of its entry point."""

    image: bytes
    entry_name: str


def count_groups_per_block(n_words: int) -> int:
    """Return the number of lane groups per thread block, for tables of `n_words` words per row.

    The groups fill whole warps, and their workspaces fit in the block's shared memory.
    """
    batch_bytes = (4 + 8 + 8) * BATCHES_PER_WORKSPACE  # batch_rows, batch_keys and batch_edges.
    sample_bytes = 4 * SAMPLES_PER_WORKSPACE
    vector_bytes = 4 * 2 * n_words
    n_workspaces = SHARED_MEMORY_BYTES // (batch_bytes + sample_bytes + vector_bytes)
    return min(MAX_GROUPS_PER_BLOCK, n_workspaces // GROUPS_PER_WARP * GROUPS_PER_WARP)


def enqueue_kernel(
    cupy: Any, kernel: Any, n_rows: int, rows_per_group: int, n_words: int, arguments: tuple
) -> None:
    """Launch `kernel` on CuPy's current device and stream, without synchronization.

    Each lane group processes `rows_per_group` consecutive rows. `arguments` holds scalars, device
    arrays and tuples of them.
    """
    if n_rows == 0:
        return
    entry_arguments = (n_rows, rows_per_group, arguments)
    parameters: list[Any] = []
    type_key = _flatten_argument(entry_arguments, parameters)

    function_key = (cupy.cuda.runtime.getDevice(), kernel, n_words, type_key)
    with _LOAD_LOCK:
        function = _loaded_functions.get(function_key)
        if function is None:
            major, minor = divmod(int(cupy.cuda.Device().compute_capability), 10)
            cubin = get_cubin(kernel, n_words, _infer_signature(entry_arguments), (major, minor))
            module = cupy.cuda.Module()
            module.load(cubin.image)
            function = _loaded_functions[function_key] = module.get_function(cubin.entry_name)

    n_groups = count_groups_per_block(n_words)
    grid_size = math.ceil(n_rows / (rows_per_group * n_groups))
    function((grid_size,), (LANES, n_groups), tuple(parameters))


def get_cubin(
    kernel: Any, n_words: int, signature: tuple, compute_capability: tuple[int, int]
) -> Cubin:
    """Load a kernel from the disk cache, or compile it. See `cuda_kernels.compile_ptx`."""
    import numba_cuda

    def compile_cubin() -> Cubin:
        from skembed._backend import cuda_kernels

        ptx = cuda_kernels.compile_ptx(kernel, n_words, signature, compute_capability)
        return cuda_kernels.assemble_ptx(ptx, compute_capability)

    key = (numba_cuda.__version__, n_words, signature, compute_capability)
    return load_or_compile(kernel.py_func, _COMPILER_PATH, key, compile_cubin)


def _flatten_argument(value: Any, parameters: list[Any]) -> Hashable:
    """Append the kernel parameters for `value` to `parameters`, in numba's calling convention.

    Returns a key that determines the numba type of `value`, and is much faster to compute.
    """
    if isinstance(value, tuple):
        return type(value), *[_flatten_argument(item, parameters) for item in value]
    if isinstance(value, np.ndarray):
        raise TypeError("Expected a device array as a kernel argument, got a host array.")
    if isinstance(value, int | float | np.generic):
        dtype = np.dtype(type(value))
        parameters.append(dtype.type(value))  # CuPy passes a numpy scalar with its own size.
        return dtype
    # The first two fields, `meminfo` and `parent`, are null pointers.
    fields = (0, 0, value.size, value.itemsize, value.data.ptr, *value.shape, *value.strides)
    parameters.extend(np.array(fields, np.int64).flat)
    return value.dtype, value.ndim, value.flags.c_contiguous


def _infer_signature(arguments: tuple) -> tuple:
    """Return the numba type of each of `arguments`, which are as in `enqueue_kernel`."""

    def make_host_array(array: Any) -> np.ndarray:
        """Return a small host array that has the same numba type as the device array."""
        padded = np.empty((4,) * array.ndim, array.dtype)
        return padded if array.flags.c_contiguous else padded[..., ::2]

    return tuple(map(numba.typeof, map_arrays(make_host_array, arguments)))
