"""The Dask actors that hold the rows of the sharded arrays, and the calls to them."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np
from distributed import Worker, get_worker
from distributed.protocol import to_serialize

from skembed._backend import CpuBackend


class ShardLostError(RuntimeError):
    """A worker that held rows of a sharded array is unreachable, or has released them."""


class Layout(NamedTuple):
    """The description of a sharded array.

    Shard i owns the rows `range(bounds[i], bounds[i + 1])`. A table's padding row follows
    `bounds[-1]`, and belongs to the last shard.
    """

    array_id: int
    shape: tuple[int, int]
    dtype: np.dtype
    bounds: tuple[int, ...]

    def get_owned_rows(self, shard_index: int) -> range:
        """Return the rows of a shard, including the padding row."""
        is_last = shard_index == len(self.bounds) - 2
        return range(
            self.bounds[shard_index], self.shape[0] if is_last else self.bounds[shard_index + 1]
        )


class Shard:
    """A Dask actor that stores one worker's part of a fit.

    Its methods are coroutines, so that it serves rows to other shards while it computes.

    Attributes
    ----------
    arrays : dict of int to ndarray
        By id, the sharded arrays and the replicas of read-only arrays. A sharded array has its full
        shape, because kernels index by global row. The pages of the rows that other shards own are
        never written, so they occupy no physical memory.
    """

    def __init__(self) -> None:
        self.arrays: dict[int, np.ndarray] = {}

    def get_array(self, layout: Layout) -> np.ndarray:
        """Return the storage of a sharded array, which is allocated on first use."""
        if layout.array_id not in self.arrays:
            storage = CpuBackend(1).zeros(layout.shape, layout.dtype)
            self.arrays.setdefault(layout.array_id, storage)
        return self.arrays[layout.array_id]

    async def read_rows(self, layout: Layout, rows: slice | np.ndarray) -> np.ndarray:
        return self.get_array(layout)[rows]

    async def write_rows(self, layout: Layout, key: Any, values: np.ndarray) -> None:
        self.get_array(layout)[key] = values

    async def release_arrays(self, array_ids: list[int]) -> None:
        for array_id in array_ids:
            self.arrays.pop(array_id, None)

    async def run_function(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return `function(self, *arguments)`, evaluated in another thread."""
        return await asyncio.to_thread(function, self, *arguments)


class ShardGroup:
    """The shards of one fit. It can be pickled, and used on any worker of the cluster.

    Calls use the worker's connection pool. Dask's `Actor` proxy would wait indefinitely for a lost
    actor, in any process that does not own the actor's future.

    Parameters
    ----------
    addresses, keys : sequences of str
        The worker and the task key of each `Shard`.
    """

    def __init__(self, addresses: Sequence[str], keys: Sequence[str]) -> None:
        self.addresses, self.keys = tuple(addresses), tuple(keys)
        self._worker: Worker | None = None

    def __reduce__(self) -> tuple:
        return ShardGroup, (self.addresses, self.keys)

    def __len__(self) -> int:
        return len(self.addresses)

    def get_worker(self) -> Worker:
        """Return this process's worker. The first call must come from the thread of a task."""
        if self._worker is None:
            self._worker = get_worker()
        return self._worker

    async def call_shard(self, shard_index: int, method: str, *arguments: Any) -> Any:
        """Call a method of `Shard`. On the same worker, nothing is serialized or copied."""
        worker = self.get_worker()
        address, key = self.addresses[shard_index], self.keys[shard_index]
        if address == worker.address and key in worker.state.actors:
            return await getattr(worker.state.actors[key], method)(*arguments)
        try:
            response = await worker.rpc(address).actor_execute(
                actor=key, function=method, args=[to_serialize(value) for value in arguments]
            )
        except (OSError, KeyError) as error:
            raise ShardLostError(
                f"The worker {address} no longer holds its rows of the model. Fit the model again."
            ) from error
        if response["status"] != "OK":
            raise response["exception"]
        return response["result"]

    def start_coroutines(self, coroutines: Sequence[Coroutine]) -> Future[list[Any]]:
        """Run `coroutines` concurrently on the worker's event loop, until the first one fails."""

        async def gather_results() -> list[Any]:
            return await asyncio.gather(*coroutines)

        event_loop = self.get_worker().loop.asyncio_loop  # type: ignore[attr-defined]
        return asyncio.run_coroutine_threadsafe(gather_results(), event_loop)

    def run_coroutines(self, coroutines: Sequence[Coroutine]) -> list[Any]:
        """Return the results of `start_coroutines`."""
        return self.start_coroutines(coroutines).result()
