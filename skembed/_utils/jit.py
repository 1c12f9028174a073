"""numba decorators. Kernels release the GIL, do not allocate, and are cached on disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from skembed._utils.kernel_cache import KernelCache
from skembed._utils.pipelines import InlinePipeline, KernelPipeline

# `_nrt=False` disables the numba runtime: no reference counting, and no array allocation.
_JIT_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_INLINE_OPTIONS = _JIT_OPTIONS | {
    "forceinline": True,
    "no_cpython_wrapper": True,
    "pipeline_class": InlinePipeline,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Decorate a JIT-compiled function that is called from Python."""
    dispatcher = numba.njit(nogil=True, pipeline_class=KernelPipeline, **_JIT_OPTIONS)(function)
    # Without a writable cache directory, each process compiles the kernel again.
    with suppress(RuntimeError, OSError):
        dispatcher._cache = KernelCache(function)
    return dispatcher


def inline(function: Callable[..., Any]) -> Any:
    """Decorate a JIT-compiled function that is inlined into kernels. Python cannot call it."""
    return numba.njit(**_INLINE_OPTIONS)(function)


def inline_reduction(function: Callable[..., Any]) -> Any:
    """Like `inline`, but sums may be reordered, so that their loops are vectorized."""
    return numba.njit(fastmath={"reassoc", "contract"}, **_INLINE_OPTIONS)(function)


def as_readonly(array: ArrayLike, dtype: DTypeLike | None = None) -> np.ndarray:
    """Return a C-contiguous, read-only view of `array`, copying only to change layout or dtype.

    numba specializes on layout and writability, so this gives every input one kernel signature.
    """
    view = np.ascontiguousarray(array, dtype=dtype).view()
    view.flags.writeable = False
    return view
