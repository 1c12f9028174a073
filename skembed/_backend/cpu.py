"""The CPU back end: numba kernels that release the GIL, run on a pool of Python threads.

numba's own threading layers abort under concurrent callers or fail after a fork. joblib polls for
results every 10 ms, which is longer than most SGD epochs.
"""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from skembed._backend.accumulator import LabelAccumulator, allocate_dense_accumulator
from skembed._backend.kernels import Workspace
from skembed._backend.labels import sort_by_label
from skembed._backend.primitives import Array, Backend, Result, map_arrays
from skembed._backend.simd import LANES
from skembed._utils.jit import as_readonly
from skembed._utils.resources import apply_fit_thread_limits, count_threads

BATCHES_PER_WORKSPACE = 128
CACHE_LINE_BYTES = 64
# Kernels are specialized for tables of 128 dimensions. All other widths share one compilation.
SPECIALIZED_N_WORDS = 64

# The cost of a task, in SGD samples. Below the minimum, dispatching it to a thread takes longer
# than it saves. Above the maximum, it would delay the handling of KeyboardInterrupt.
MIN_TASK_COST = 25_000
MAX_TASK_COST = 1_000_000
TASKS_PER_THREAD = 8
GRAPH_TASKS_PER_THREAD = 2  # Graph kernels are short, so their tasks contend more for the GIL.
MAX_POOL_THREADS = 1024  # The pool starts threads on demand.

# The size of a chunk, in array elements. Small chunks fit in the CPU cache, and large ones reduce
# contention for the GIL.
MIN_CHUNK_SIZE = 2**17
MAX_CHUNK_SIZE = 2**19
TARGET_N_CHUNKS = 256
MAX_BUFFERED_CHUNKS = 256  # Bounds the memory of results that the caller has not yet consumed.


class _ThreadState(threading.local):
    """The state of one back end in one thread."""

    def __init__(self) -> None:
        self.is_in_task = False  # Parallel calls that are nested in a task run serially.
        self.workspaces: dict[int, Workspace] = {}  # Keyed by n_words.
        self.accumulator: LabelAccumulator | None = None


class CpuBackend(Backend):
    """Run kernels on up to `n_jobs` threads, including the calling thread."""

    xp = np

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs
        self._pool: ThreadPoolExecutor | None = None
        self._thread_state = _ThreadState()

    def to_device(self, value: Any) -> Any:
        return map_arrays(_ensure_readonly, value)

    def to_host(self, array: Array) -> np.ndarray:
        return array

    def copy_to_host(self, array: Array, out: np.ndarray) -> None:
        out[...] = array

    def zeros(self, shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
        n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        buffer = np.zeros(n_bytes + CACHE_LINE_BYTES, dtype=np.uint8)
        offset = -buffer.ctypes.data % CACHE_LINE_BYTES
        return buffer[offset : offset + n_bytes].view(dtype).reshape(shape)

    def launch_kernel(
        self,
        kernel: Any,
        n_rows: int,
        n_words: int,
        *arguments: Any,
        cost: float,
        indptr: Array = None,
    ) -> None:
        def run_range(start: int, stop: int) -> None:
            kernel(start, stop, self._get_workspace(n_words), *arguments)

        self._run_ranges(run_range, n_rows, cost, indptr, TASKS_PER_THREAD)

    def launch_graph_kernel(
        self,
        kernel: Any,
        indptr: Array,
        n_entries: int,
        *arguments: Any,
        cost: float,
        n_labels: int = 0,
    ) -> None:
        def run_range(start: int, stop: int) -> None:
            workspace, accumulator = self._get_workspace(LANES), self._get_accumulator(n_labels)
            kernel(start, stop, workspace, accumulator, *arguments)

        self._run_ranges(run_range, len(indptr) - 1, cost, indptr, GRAPH_TASKS_PER_THREAD)

    @property
    def host(self) -> Backend:
        return self

    def group_by_label(self, labels: Array, n_labels: int) -> tuple[Array, Array]:
        return self.to_device(sort_by_label(labels, n_labels))

    def _run_ranges(
        self,
        function: Callable[[int, int], None],
        n_rows: int,
        cost: float,
        indptr: Array,
        tasks_per_thread: int,
    ) -> None:
        """Call `function(start, stop)` on a partition of the rows. See `launch_kernel`."""
        n_entries = n_rows if indptr is None else int(indptr[-1] - indptr[0])
        total_cost = cost * n_entries
        if total_cost < 2 * MIN_TASK_COST or self._thread_state.is_in_task:
            function(0, n_rows)
            return

        n_tasks = min(total_cost // MIN_TASK_COST, tasks_per_thread * count_threads(self._n_jobs))
        n_tasks = int(max(n_tasks, total_cost // MAX_TASK_COST))
        boundaries = _partition_rows(n_rows, n_tasks, indptr)
        self.map_tasks(lambda index: function(boundaries[index], boundaries[index + 1]), n_tasks)

    def map_tasks(self, function: Callable[[int], Result], n_tasks: int) -> list[Result]:
        if n_tasks < 2 or self._thread_state.is_in_task:
            return [function(index) for index in range(n_tasks)]
        results: list[Any] = [None] * n_tasks
        pending_tasks = list(reversed(range(n_tasks)))
        error_settings = np.geterr()  # They are thread-local, so each worker applies the caller's.

        def run_worker() -> None:
            self._thread_state.is_in_task = True
            try:
                with np.errstate(**error_settings):
                    for index in _pop_tasks(pending_tasks):
                        results[index] = function(index)
            finally:
                # An exception or KeyboardInterrupt in one worker cancels the remaining tasks.
                pending_tasks.clear()
                self._thread_state.is_in_task = False

        if self._pool is None:
            self._pool = ThreadPoolExecutor(
                MAX_POOL_THREADS, thread_name_prefix="skembed", initializer=apply_fit_thread_limits
            )
        n_workers = min(count_threads(self._n_jobs), n_tasks)
        futures = [self._pool.submit(run_worker) for _ in range(n_workers - 1)]
        run_worker()
        for future in futures:
            if not future.cancel():  # A worker that has not started would find no task.
                future.result()
        return results

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown()

    def _get_chunk_size(self, n_elements: int) -> int:
        return min(max(n_elements // TARGET_N_CHUNKS, MIN_CHUNK_SIZE), MAX_CHUNK_SIZE)

    def _map_chunks(
        self, function: Callable[[slice], Result], chunks: list[slice]
    ) -> Iterator[Result]:
        def map_group(group: list[slice]) -> list[Result]:
            return self.map_tasks(lambda index: function(group[index]), len(group))

        for start in range(0, len(chunks), MAX_BUFFERED_CHUNKS):
            yield from map_group(chunks[start : start + MAX_BUFFERED_CHUNKS])

    def _get_workspace(self, n_words: int) -> Workspace:
        """Return the calling thread's workspace for tables of `n_words` words per row."""
        workspaces = self._thread_state.workspaces
        if n_words not in workspaces:
            is_specialized = n_words == SPECIALIZED_N_WORDS
            workspaces[n_words] = Workspace(
                batch_rows=np.empty(BATCHES_PER_WORKSPACE, dtype=np.int32),
                batch_keys=np.empty(BATCHES_PER_WORKSPACE, dtype=np.uint64),
                batch_edges=np.empty(BATCHES_PER_WORKSPACE, dtype=np.int64),
                sample_indices=np.empty(BATCHES_PER_WORKSPACE * LANES, dtype=np.int32),
                vector=self.zeros((2, n_words)),
                static_width=(0,) * (n_words // LANES) if is_specialized else (),
            )
        return workspaces[n_words]

    def _get_accumulator(self, n_labels: int) -> LabelAccumulator:
        """Return the calling thread's accumulator, with space for the labels in [-1, n_labels)."""
        state = self._thread_state
        if state.accumulator is None or len(state.accumulator.weights) <= n_labels:
            state.accumulator = allocate_dense_accumulator(n_labels)
        return state.accumulator


def _ensure_readonly(array: np.ndarray) -> np.ndarray:
    """Return `array` itself if it is C-contiguous and read-only, and otherwise such an array."""
    if array.flags.c_contiguous and not array.flags.writeable:
        return array
    return as_readonly(array)


def _partition_rows(n_rows: int, n_tasks: int, indptr: np.ndarray | None) -> list[int]:
    """Return the `n_tasks + 1` boundaries that split `range(n_rows)` into ranges of equal cost.

    The cost of a row is its number of entries in `indptr`, of shape (n_rows + 1,), or is constant
    if `indptr` is None.
    """
    fractions = np.arange(n_tasks) / n_tasks
    if indptr is None:
        starts = (fractions * n_rows).astype(np.int64)
    else:
        first_entries = indptr[0] + fractions * (indptr[-1] - indptr[0])
        starts = np.searchsorted(indptr, first_entries.astype(np.int64))
    return [*starts.tolist(), n_rows]


def _pop_tasks(pending_tasks: list[int]) -> Iterator[int]:
    """Pop and yield task indices until the list is empty. Threads may share the list."""
    while True:
        try:
            index = pending_tasks.pop()  # Atomic, unlike a length check followed by a pop.
        except IndexError:
            return
        yield index
