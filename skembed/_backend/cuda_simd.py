"""The CUDA implementation of `simd`, which documents each operation under the same name.

A *lane group* of 16 threads represents a SIMD vector, with one lane per thread. Thread blocks have
the shape (16, n_groups), so `threadIdx.x` is the lane, `threadIdx.y` is the group, and a warp
contains two groups.
"""

from typing import Any

import numpy as np
from numba import cuda

from skembed._backend.simd import BFLOAT16_HALF_ULP, HIGH_HALF_MASK, LANES

_device_function = cuda.jit(device=True, forceinline=True)


@_device_function
def _get_group_offset() -> int:
    """Return the index within its warp of this group's first thread: 0 or 16."""
    return (cuda.threadIdx.y & 1) * LANES


@_device_function
def _get_group_mask() -> np.uint32:
    """Return the warp mask that selects this group's threads."""
    return np.uint32(0xFFFF << _get_group_offset())


@_device_function
def _get_lane_index(row: int, column: int) -> tuple[np.uint64, np.uint32]:
    """Return the index of this thread's element, in the vector that starts at (row, column)."""
    return np.uint64(row), np.uint32(column + cuda.threadIdx.x)


@_device_function
def _round_to_bfloat16(value: float) -> np.uint32:
    """Return a word whose high half is the bfloat16 nearest to `value`."""
    return np.uint32(np.float32(value).view(np.uint32) + np.uint32(BFLOAT16_HALF_ULP))


@_device_function
def broadcast_scalar(scalar: float) -> np.float32:
    return np.float32(scalar)


@_device_function
def multiply_add(left: float, right: float, addend: float) -> np.float32:
    return cuda.fma(np.float32(left), np.float32(right), np.float32(addend))


@_device_function
def select_less(left: float, right: float, if_less: float, otherwise: float) -> float:
    return if_less if left < right else otherwise


@_device_function
def load(array: Any, row: int, column: int) -> float:
    return array[_get_lane_index(row, column)]


@_device_function
def store(array: Any, row: int, column: int, values: float) -> None:
    array[_get_lane_index(row, column)] = values


@_device_function
def load_packed(table: Any, row: int, column: int) -> tuple[Any, Any]:
    word = table[_get_lane_index(row, column)]
    high = np.uint32(word & HIGH_HALF_MASK).view(np.float32)
    low = np.uint32(word << 16).view(np.float32)
    return high, low


@_device_function
def load_packed_unmasked(table: Any, row: int, column: int) -> tuple[Any, Any]:
    word = table[_get_lane_index(row, column)]
    return np.uint32(word).view(np.float32), np.uint32(word << 16).view(np.float32)


@_device_function
def store_packed(table: Any, row: int, column: int, high: float, low: float) -> None:
    word = (_round_to_bfloat16(high) & HIGH_HALF_MASK) | (_round_to_bfloat16(low) >> 16)
    table[_get_lane_index(row, column)] = word


@_device_function
def copy_indices(source: Any, row: int, column: int, target: Any, offset: int) -> None:
    # Called inside `get_lane_range` loops, so one thread copies all the elements.
    for index in range(np.uint64(LANES)):
        target[offset + index] = source[row, column + index]


@_device_function
def butterfly_add(left: float, right: float, lane_mask: int) -> float:
    is_upper_lane = cuda.threadIdx.x & lane_mask
    local_value = right if is_upper_lane else left
    sent_value = left if is_upper_lane else right
    return local_value + cuda.shfl_xor_sync(_get_group_mask(), sent_value, lane_mask)


@_device_function
def extract_lane(values: float, lane: int) -> float:
    return cuda.shfl_sync(_get_group_mask(), values, _get_group_offset() + lane)


@_device_function
def prefetch_1d(array: Any, index: int) -> None:
    """Do nothing: the GPU hides memory latency by scheduling other warps."""


@_device_function
def prefetch_2d(array: Any, row: int, column: int) -> None:
    """Do nothing: the GPU hides memory latency by scheduling other warps."""


@_device_function
def insert_scheduling_barrier() -> None:
    """Do nothing: a GPU thread has enough registers."""


@_device_function
def specialize_width(array: Any, static_width: Any) -> Any:
    return array


@_device_function
def get_lane_range(stop: int) -> range:
    return range(np.int64(cuda.threadIdx.x), stop, LANES)


@_device_function
def synchronize_lanes() -> None:
    cuda.syncwarp(_get_group_mask())


@_device_function
def get_scratch_offset(first_entry: int) -> int:
    return first_entry


@_device_function
def atomic_add(array: Any, row: int, column: int, value: float) -> None:
    cuda.atomic.add(array, (row, column), value)
