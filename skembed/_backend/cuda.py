"""The CUDA back end: CuPy arrays, and the shared kernels compiled by numba-cuda."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from skembed._backend import kernels
from skembed._backend.accumulator import allocate_accumulator
from skembed._backend.cpu import CpuBackend
from skembed._backend.cuda_launch import enqueue_kernel
from skembed._backend.primitives import Array, Backend, DeviceError, Result, map_arrays
from skembed._backend.simd import LANES
from skembed._utils.extras import import_extra
from skembed._utils.messages import ErrorMessage, Option
from skembed._utils.resources import check_memory

ROWS_PER_GROUP = 4  # A group is LANES threads. See `cuda_simd`.
MAX_CHUNK_SIZE = 2**27  # In array elements.
MAX_LIVE_CHUNKS = 8  # The number of chunk-sized temporary arrays that can exist at the same time.
CPU_OPTION = Option("device", "cpu")


class CudaBackend(Backend):
    """Run kernels on the caller's current GPU and stream, and host tasks on `n_jobs` threads."""

    def __init__(self, n_jobs: int | None) -> None:
        try:
            self.xp = import_extra("cupy", "cuda")
            import_extra("numba_cuda", "cuda")
            _, total_bytes = self.xp.cuda.runtime.memGetInfo()
        except (ImportError, RuntimeError) as error:
            raise DeviceError(
                ErrorMessage(
                    Option("device", "cuda"),
                    f" requires an NVIDIA GPU, but none is available: {error}. ",
                    "To use the CPU, set ",
                    CPU_OPTION,
                    ".",
                )
            ) from error
        self._host_backend = CpuBackend(n_jobs)
        self._accumulator = allocate_accumulator(self.xp, 0)
        # A power of two, such that a float32 chunk takes at most 1/64 of the GPU's memory.
        self._chunk_size = min(MAX_CHUNK_SIZE, 2 ** (total_bytes // 512).bit_length())

    def check_device_memory(self, n_bytes: float) -> None:
        free_bytes, _ = self.xp.cuda.runtime.memGetInfo()
        available_bytes = free_bytes + self.xp.get_default_memory_pool().free_bytes()
        chunk_bytes = min(n_bytes, self._chunk_size * np.dtype(np.float32).itemsize)
        required_bytes = n_bytes + chunk_bytes * MAX_LIVE_CHUNKS
        remedy = ErrorMessage("Lower ", Option("n_components"), ", or set ", CPU_OPTION, ".")
        check_memory(required_bytes, "On the GPU, this fit", remedy, available_bytes)

    def to_device(self, value: Any) -> Any:
        return map_arrays(lambda array: self.xp.ascontiguousarray(self.xp.asarray(array)), value)

    def to_host(self, array: Array) -> np.ndarray:
        return self.xp.asnumpy(array)

    def copy_to_host(self, array: Array, out: np.ndarray) -> None:
        self.xp.ascontiguousarray(array, out.dtype).get(out=out)

    def zeros(self, shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
        return self.xp.zeros(shape, dtype)

    def launch_kernel(
        self,
        kernel: Any,
        n_rows: int,
        n_words: int,
        *arguments: Any,
        cost: float,
        indptr: Array = None,
    ) -> None:
        # `select_top_k` processes one row per lane, so a group needs LANES rows to be fully used.
        rows_per_group = LANES if kernel is kernels.select_top_k else ROWS_PER_GROUP
        enqueue_kernel(self.xp, kernel, n_rows, rows_per_group, n_words, arguments)

    def launch_graph_kernel(
        self,
        kernel: Any,
        indptr: Array,
        n_entries: int,
        *arguments: Any,
        cost: float,
        n_labels: int = 0,
    ) -> None:
        # All launches are on one stream, so they can share the accumulator.
        accumulator = self._accumulator
        if len(accumulator.used_slots) <= n_entries:
            accumulator = self._accumulator = allocate_accumulator(self.xp, n_entries)
        enqueue_kernel(self.xp, kernel, len(indptr) - 1, LANES, LANES, (accumulator, *arguments))

    @property
    def host(self) -> Backend:
        return self._host_backend

    def map_tasks(self, function: Callable[[int], Result], n_tasks: int) -> list[Result]:
        # The current device and stream are thread-local, so each task applies the caller's.
        device_id = self.xp.cuda.runtime.getDevice()
        stream = self.xp.cuda.get_current_stream()

        def run_task(index: int) -> Result:
            with self.xp.cuda.Device(device_id), stream:
                return function(index)

        return self._host_backend.map_tasks(run_task, n_tasks)

    def close(self) -> None:
        self._host_backend.close()

    def _get_chunk_size(self, n_elements: int) -> int:
        return self._chunk_size

    def _map_chunks(
        self, function: Callable[[slice], Result], chunks: list[slice]
    ) -> Iterator[Result]:
        return map(function, chunks)
