"""Thread counts, BLAS thread limits and memory limits."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import joblib
import proclimits
from threadpoolctl import OpenBLASController, ThreadpoolController

from skembed._utils.messages import ErrorMessage


class _FitRegistry:
    """The fits that are running in this process, which share its cores and BLAS thread limit."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Clear the registry. A forked child inherits neither the fits nor the lock's owner."""
        self.lock = threading.Lock()
        self.n_running = 0
        self.process_thread_limit = ExitStack()


_fit_registry = _FitRegistry()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_fit_registry.reset)

_get_threadpool_controller = cache(ThreadpoolController)
_get_cpu_count = cache(joblib.cpu_count)


@contextmanager
def register_fit() -> Iterator[None]:
    """Register a running fit, and limit BLAS and OpenMP to one thread until it ends.

    Their thread count changes the order of floating-point sums, and therefore the result. The
    process-wide limit is set by the first of several concurrent fits and restored by the last.
    """
    with _fit_registry.lock:
        if _fit_registry.n_running == 0:
            _fit_registry.process_thread_limit.enter_context(_limit_process_threads())
        _fit_registry.n_running += 1
    try:
        with _get_threadpool_controller().limit(limits=1):  # MKL and OpenMP limits are per thread.
            yield
    finally:
        with _fit_registry.lock:
            _fit_registry.n_running = max(_fit_registry.n_running - 1, 0)
            if _fit_registry.n_running == 0:
                _fit_registry.process_thread_limit.close()


def apply_fit_thread_limits() -> None:
    """Limit BLAS and OpenMP to one thread in a new worker thread, if a fit is running."""
    with _fit_registry.lock:
        if _fit_registry.n_running:
            _get_threadpool_controller().limit(limits=1)


@contextmanager
def _limit_process_threads() -> Iterator[None]:
    """Limit BLAS to one thread in the whole process.

    threadpoolctl lets only one controlling thread set the OpenBLAS limit. A dedicated thread takes
    that role, because the fit that restores the limit may run in another thread than the first.
    """
    controller = _get_threadpool_controller()
    limit_applied = threading.Event()
    release_requested = threading.Event()

    def hold_limit() -> None:
        OpenBLASController.clear_controlling_thread(force=True)
        with controller.limit(limits=1):
            limit_applied.set()
            release_requested.wait()

    controlling_thread = threading.Thread(target=hold_limit, name="skembed-blas", daemon=True)
    try:
        controlling_thread.start()
        limit_applied.wait()
        yield
    finally:
        release_requested.set()
        controlling_thread.join()


def count_threads(n_jobs: int | None) -> int:
    """Return the number of threads for `n_jobs`, where None means 1.

    As in joblib, -1 means all cores and -2 all but one. The cores are capped by OMP_NUM_THREADS and
    divided among the running fits.
    """
    if n_jobs is None:
        return 1
    if n_jobs > 0:
        return n_jobs
    n_cores = _get_cpu_count()
    thread_limit = os.environ.get("OMP_NUM_THREADS", "")  # joblib and Dask set it in their workers.
    if thread_limit.isdecimal():
        n_cores = min(n_cores, int(thread_limit))
    cores_per_fit = n_cores // max(_fit_registry.n_running, 1)
    return max(cores_per_fit + 1 + n_jobs, 1)


@cache
def get_total_memory() -> float:
    """Return the memory of the machine or its container in bytes, or infinity if it is unknown."""
    container_budget = proclimits.get_memory_budget()
    machine_bytes = proclimits.get_machine_memory_bytes() or float("inf")
    return min(machine_bytes, container_budget.limit) if container_budget else machine_bytes


class InsufficientMemoryError(MemoryError, ValueError):
    """Raised before an operation whose estimated memory use exceeds the available memory."""


def check_memory(
    required_bytes: float, operation: str, remedy: str, available_bytes: float | None = None
) -> None:
    """Raise an `InsufficientMemoryError` if `required_bytes` exceeds `available_bytes`.

    `available_bytes` defaults to the total memory. The message starts with `operation`, such as
    "Fitting 100 nodes", and ends with the sentence `remedy`.
    """
    if available_bytes is None:
        available_bytes = get_total_memory()
    if required_bytes > available_bytes:
        sizes = (
            f" needs about {required_bytes / 1e9:,.1f} GB of memory, but only "
            f"{available_bytes / 1e9:,.1f} GB is available. "
        )
        raise InsufficientMemoryError(ErrorMessage(operation, sizes, remedy))
