"""The coordinator: the task that runs a trainer on a `DaskBackend`, and owns its shards."""

import asyncio
import gc
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import numpy as np
from distributed import Client, Future, Reschedule, Worker, get_worker, wait, worker_client
from distributed.comm import get_address_host

from skembed._backend import Backend
from skembed.dask._backend import DaskBackend
from skembed.dask._payload import dump_payload, load_payload
from skembed.dask._sharded_array import ShardedArray
from skembed.dask._shards import Shard, ShardGroup, ShardLostError

# With this many workers, the coordinator's holds no rows, since it holds the community detection.
MIN_WORKERS_FOR_DEDICATED_COORDINATOR = 4
POLL_INTERVAL_SECONDS = 0.2
DOWNLOAD_BLOCK_BYTES = 2**26


def fit_on_cluster(estimator: Any, graph: Any) -> Any:
    """Return `estimator` fitted to `graph`, with sharded tables. See `run_on_cluster`."""

    def fit_estimator(backend: Backend) -> Any:
        estimator._training_backend = backend
        try:
            return estimator.fit(graph)
        finally:
            del estimator._training_backend

    return run_on_cluster(fit_estimator)


def run_on_cluster[Result](function: Callable[[Backend], Result]) -> Result:
    """Return `function(backend)` for a `DaskBackend` on all workers. Call it inside a Dask task.

    The shards exist for as long as the scheduler keeps that task or its result. If one is lost
    before `function` returns, the task is rescheduled, and starts again on the remaining workers.
    """
    worker = get_worker()
    task_key = worker.get_current_task()
    with worker_client() as client:
        try:
            thread_counts = client.nthreads()
            shards, group = _start_shards(client, worker, sorted(thread_counts))
            backend = DaskBackend(group, _count_coordinator_threads(worker, thread_counts))
            worker.loop.add_callback(_retain_shards, worker, task_key, backend, shards)
            with backend:  # An error stops it, which releases the shards.
                result = function(backend)
            gc.collect()  # Tables in reference cycles would stay on the shards.
            backend.release_arrays()
        except ShardLostError as error:
            _count_failure(client, task_key, error)
            raise Reschedule from None
        return result


def _count_coordinator_threads(worker: Worker, thread_counts: dict[str, int]) -> int:
    """Return the number of threads for the primitives that involve no table.

    The shards wait during those, so their threads on this machine are free. A dedicated coordinator
    uses only its own, because it has the highest peak memory, and each thread adds scratch arrays.
    """
    if len(thread_counts) >= MIN_WORKERS_FOR_DEDICATED_COORDINATOR:
        return worker.state.nthreads
    host = get_address_host(worker.address)
    return sum(count for each, count in thread_counts.items() if get_address_host(each) == host)


def _start_shards(
    client: Client, worker: Worker, addresses: list[str]
) -> tuple[list[Future], ShardGroup]:
    """Start a shard on the workers at `addresses`, and return their futures and their group."""
    if len(addresses) >= MIN_WORKERS_FOR_DEDICATED_COORDINATOR:
        addresses = [address for address in addresses if address != worker.address]
    keys = [f"skembed-shard-{uuid.uuid4().hex}" for _ in addresses]
    shards = [
        client.submit(Shard, key=key, workers=[address], allow_other_workers=True, actor=True)
        for key, address in zip(keys, addresses, strict=True)
    ]
    wait(shards)
    locations = client.who_has(shards)
    if not all(locations.get(key) for key in keys):
        raise ShardLostError("A worker was lost while the fit started.")
    return shards, ShardGroup([locations[key][0] for key in keys], keys)


def _count_failure(client: Client, task_key: Any, error: ShardLostError) -> None:
    """Apply Dask's limit on a task's lost workers, which does not count a `Reschedule`."""
    metadata_key = ["skembed-failures", str(task_key)]
    n_failures = client.get_metadata(metadata_key, 0) + 1
    client.set_metadata(metadata_key, n_failures)
    allowed_failures = dask.config.get("distributed.scheduler.allowed-failures")
    if n_failures > allowed_failures:
        raise RuntimeError(
            f"The fit lost a worker {n_failures} times, but distributed.scheduler.allowed-failures "
            f"is {allowed_failures}. If the workers' logs show that they ran out of memory, add "
            "workers or raise their memory_limit."
        ) from error


async def _retain_shards(
    worker: Worker, task_key: Any, backend: DaskBackend, shards: list[Future]
) -> None:
    """Keep `shards` until the task `task_key` is cancelled, fails or is released, or one is lost.

    The task's result cannot own them, because Dask may spill it to disk or move it.
    """
    try:
        while not backend.is_stopped:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            states = await worker.scheduler.get_task_status(keys=[task_key])
            is_retained = all(state in ("processing", "memory") for state in states.values())
            if not is_retained or any(shard.status != "finished" for shard in shards):
                break
    except (OSError, RuntimeError):
        pass  # The worker has closed its connections.
    finally:
        backend.stop()
        for shard in shards:
            shard.release()


def download_result(client: Client, future: Future) -> Any:
    """Return the result of `future`, with an ndarray in place of each `ShardedArray`."""
    payload = client.submit(dump_payload, future, pure=False).result()
    return load_payload(payload, partial(_download_array, client), None)


def _download_array(client: Client, array: ShardedArray) -> np.ndarray:
    """Copy `array` to the client, one block at a time."""
    out = np.empty(array.shape, array.dtype)
    rows_per_block = DOWNLOAD_BLOCK_BYTES // (array.shape[1] * array.dtype.itemsize)
    for start in range(0, len(array), rows_per_block):
        stop = min(start + rows_per_block, len(array))
        out[start:stop] = client.submit(array.read_range, start, stop, pure=False).result()
    return out
