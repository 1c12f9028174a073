"""The CPU and CUDA back ends, their SIMD operations, and the kernels on embedding tables."""

from skembed._backend.cpu import CpuBackend
from skembed._backend.primitives import Backend, DeviceError

__all__ = ["Backend", "CpuBackend", "DeviceError", "open_backend"]


def open_backend(device: str, n_jobs: int | None) -> Backend:
    """Create the back end for `device`, which is "cpu" or "cuda", with `n_jobs` host threads.

    The CUDA packages are imported only for "cuda". Raises `DeviceError` if no GPU is available.
    """
    if device == "cpu":
        return CpuBackend(n_jobs)
    from skembed._backend.cuda import CudaBackend

    return CudaBackend(n_jobs)
