"""Compilation of the shared kernels for CUDA.

A kernel's Python function is recompiled with each function of `simd` replaced by the function of
the same name in `cuda_simd`.
"""

import re
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from cuda.bindings import nvjitlink
from numba import cuda
from numba.core.registry import CPUDispatcher

from skembed._backend import cuda_simd, simd
from skembed._backend.cuda_launch import (
    BATCHES_PER_WORKSPACE,
    SAMPLES_PER_WORKSPACE,
    Cubin,
    count_groups_per_block,
)
from skembed._backend.kernels import Workspace


@cache
def _make_device_function(dispatcher: CPUDispatcher) -> Any:
    """Convert a CPU function, and recursively its callees, to CUDA device functions.

    The function must refer to each callee by a global name. `simd` functions must be imported
    under their own names.
    """
    function = dispatcher.py_func
    namespace = dict(function.__globals__)
    for name in set(function.__code__.co_names) & set(namespace):
        value = namespace[name]
        if callable(value) and value is getattr(simd, name, None):
            namespace[name] = getattr(cuda_simd, name)
        elif isinstance(value, CPUDispatcher):
            namespace[name] = _make_device_function(value)
    return cuda.jit(device=True, forceinline=True)(FunctionType(function.__code__, namespace))


def _make_entry_point(kernel: CPUDispatcher, n_words: int) -> Callable[..., None]:
    """Return the uncompiled CUDA entry point of `kernel`, for tables of `n_words` words per row.

    Each lane group runs `kernel` on `rows_per_group` consecutive rows, with a workspace in shared
    memory.
    """
    device_function = _make_device_function(kernel)
    n_groups = count_groups_per_block(n_words)

    def run_groups(n_rows: int, rows_per_group: int, arguments: tuple) -> None:
        group = cuda.threadIdx.y
        workspace = Workspace(
            cuda.shared.array((n_groups, BATCHES_PER_WORKSPACE), np.int32)[group],
            cuda.shared.array((n_groups, BATCHES_PER_WORKSPACE), np.uint64)[group],
            cuda.shared.array((n_groups, BATCHES_PER_WORKSPACE), np.int64)[group],
            cuda.shared.array((n_groups, SAMPLES_PER_WORKSPACE), np.int32)[group],
            cuda.shared.array((n_groups, 2, n_words), np.float32)[group],
            (),
        )
        start = (cuda.blockIdx.x * n_groups + group) * rows_per_group
        if start < n_rows:
            device_function(start, min(start + rows_per_group, n_rows), workspace, *arguments)

    return run_groups


def compile_ptx(
    kernel: CPUDispatcher, n_words: int, signature: tuple, compute_capability: tuple[int, int]
) -> str:
    """Compile `kernel` to PTX, for tables of `n_words` words per row.

    `signature` holds the numba types of `n_rows`, `rows_per_group` and the tuple of the kernel's
    arguments after its workspace.
    """
    entry_point = _make_entry_point(kernel, n_words)
    return cuda.compile_ptx(entry_point, signature, cc=compute_capability)[0]


def assemble_ptx(ptx: str, compute_capability: tuple[int, int]) -> Cubin:
    """Assemble one kernel. The driver cannot do so if it is older than the PTX compiler."""
    (entry_name,) = re.findall(r"\.entry\s+([^\s(]+)", ptx)
    major, minor = compute_capability
    linker = nvjitlink.create(1, [f"-arch=sm_{major}{minor}"])
    try:
        source = ptx.encode()
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source, len(source), "kernel")
        nvjitlink.complete(linker)
        image = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, image)
    finally:
        nvjitlink.destroy(linker)
    return Cubin(bytes(image), entry_name)
