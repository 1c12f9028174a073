"""The Dask back end: embedding tables are sharded, and kernels on them run where their rows are.

The trainer runs once, in the *coordinator* task. Arrays other than tables stay in its process, and
so do the primitives that involve no table. Every row is computed by the CPU back end's kernel, and
sums keep their order, so results are bitwise identical to a local fit's.
"""

import inspect
import itertools
import pickle
import threading
import weakref
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent import futures
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from skembed._backend import CpuBackend, kernels
from skembed._backend.primitives import Array, Result, map_arrays, round_up_dimensions
from skembed._backend.simd import LANES
from skembed._come.proximal import apply_proximal_steps
from skembed._community.assignment import _propose_communities
from skembed._community.label_updates import N_BATCHES
from skembed._embedding.tables import _rescale_rows
from skembed._graph.csr import CsrArrays
from skembed._utils.resources import register_fit
from skembed.dask._payload import Payload, dump_payload
from skembed.dask._shard_task import ArrayArgument, ShardBackend, run_shard_task
from skembed.dask._sharded_array import ShardedArray, partition_rows
from skembed.dask._shards import Layout, ShardGroup, ShardLostError

# The read-only parameter of each kernel whose tables it reads only at the row that it processes.
# Any other read-only table is gathered in full on every shard, for the duration of the launch.
ROW_LOCAL_PARAMETERS = {
    kernels.propagate_rows: "addend",
    kernels.unpack_rows: "table",
    _rescale_rows: "table",
    apply_proximal_steps: "initial_table",
    _propose_communities: "features",
}
MIN_REPLICA_BYTES = 2**16  # A smaller read-only array is sent with every call.


class DaskBackend(CpuBackend):
    """Run the primitives that involve a `ShardedArray` on the shards of `group`.

    The other primitives run in this process, on `n_threads` threads.
    """

    compacts_in_place = True  # Aggregation determines the coordinator's peak memory.

    def __init__(self, group: ShardGroup, n_threads: int) -> None:
        super().__init__(n_threads)
        self._stop_signal: futures.Future[None] = futures.Future()
        self._group = group
        self._array_ids = itertools.count()
        self._replica_ids: dict[int, int] = {}  # Keyed by the `id` of a read-only array.
        self._released_ids: list[int] = []
        self._call_lock = threading.Lock()

    def to_device(self, value: Any) -> Any:
        def make_readonly(array: Array) -> Array:
            if isinstance(array, ShardedArray):
                return array.make_view(len(array), is_writable=False)
            return CpuBackend.to_device(self, array)

        return map_arrays(make_readonly, value)

    def allocate_table(self, n_rows: int, n_dimensions: int) -> Array:
        shape = n_rows + 1, round_up_dimensions(n_dimensions) // 2
        return self._allocate_array(shape, np.uint32, n_rows)

    def allocate_rows(self, n_rows: int, n_columns: int) -> Array:
        return self._allocate_array((n_rows, n_columns), np.float32, n_rows)

    def copy_table(self, table: Array, out: Array = None) -> Array:
        if out is None:
            out = self.allocate_table(len(table) - 1, 2 * table.shape[1])
        return super().copy_table(table, out)

    def gather_rows(self, table: np.ndarray, row_indices: np.ndarray) -> Array:
        out = self.allocate_table(len(row_indices), 2 * table.shape[1])
        table, row_indices = self.to_device((table, row_indices))

        def fill_chunk(rows: slice) -> None:
            out[rows][...] = table[row_indices[rows]]

        self.run_row_chunks(fill_chunk, len(row_indices), table.shape[1])
        return out

    def fold_in(self, graph: CsrArrays, rows: slice, table: Array, norm: float) -> Array:
        if not isinstance(table, ShardedArray):
            return super().fold_in(graph, rows, table, norm)
        n_rows = rows.stop - rows.start
        if n_rows < len(graph.indptr) - 1:  # Fetch only the vectors of these rows' neighbors.
            indptr = graph.indptr[rows.start : rows.stop + 1]
            entries = slice(indptr[0], indptr[-1])
            neighbors, indices = np.unique(graph.indices[entries], return_inverse=True)
            subgraph = CsrArrays(indptr - indptr[0], indices.astype(np.int32), graph.data[entries])
            vectors = table[np.append(neighbors, -1)]
            return super().fold_in(self.to_device(subgraph), slice(0, n_rows), vectors, norm)

        out = self.allocate_rows(n_rows, 2 * table.shape[1])

        def fill_chunk(chunk: slice) -> None:
            out[chunk][...] = self.fold_in(graph, chunk, table, norm)

        self.run_row_chunks(fill_chunk, *out.shape)
        return out

    def launch_kernel(
        self,
        kernel: Any,
        n_rows: int,
        n_words: int,
        *arguments: Any,
        cost: float,
        indptr: Array = None,
    ) -> None:
        self._check_running()
        if not _find_sharded_arrays(arguments):
            super().launch_kernel(kernel, n_rows, n_words, *arguments, cost=cost, indptr=indptr)
            return
        if indptr is not None:
            cost *= int(indptr[-1] - indptr[0]) / max(n_rows, 1)
        bounds = partition_rows(n_rows, len(self._group))

        def launch_rows(backend: ShardBackend) -> None:
            start, stop = bounds[backend.shard_index : backend.shard_index + 2]
            bound_kernel = _bind_kernel(backend, kernel, start, bounds, arguments)
            backend.launch_kernel(bound_kernel, stop - start, n_words, cost=cost)

        self._run_on_shards(dump_payload(launch_rows))

    def launch_graph_kernel(
        self,
        kernel: Any,
        indptr: Array,
        n_entries: int,
        *arguments: Any,
        cost: float,
        n_labels: int = 0,
    ) -> None:
        """See `Backend`. With sharded arguments, `indptr` delimits their rows or their blocks."""
        self._check_running()
        sharded_arrays = _find_sharded_arrays(arguments)
        if sharded_arrays and cost == 0:  # One sequential call, which only small graphs get.
            arguments = map_arrays(_download_array, arguments)
        if not sharded_arrays or cost == 0:
            super().launch_graph_kernel(
                kernel, indptr, n_entries, *arguments, cost=cost, n_labels=n_labels
            )
            return
        bounds, n_blocks = sharded_arrays[0].bounds, len(indptr) - 1
        rows_per_block = 1 if n_blocks == bounds[-1] else N_BATCHES
        block_bounds = [-(-bound // rows_per_block) for bound in bounds]
        cost *= n_entries / n_blocks

        def launch_blocks(backend: ShardBackend) -> None:
            start, stop = block_bounds[backend.shard_index : backend.shard_index + 2]
            bound_kernel = _bind_kernel(backend, kernel, start, bounds, arguments)
            blocks = np.arange(stop - start + 1)
            backend.launch_graph_kernel(bound_kernel, blocks, 0, cost=cost, n_labels=n_labels)

        self._run_on_shards(dump_payload(launch_blocks))

    def _map_chunks(
        self, function: Callable[[slice], Result], chunks: list[slice]
    ) -> Iterator[Result]:
        """Run `function` on the shards if it refers to a sharded array, and otherwise here."""
        self._check_running()
        bounds = partition_rows(chunks[-1].stop if chunks else 0, len(self._group))

        def map_owned_chunks(backend: ShardBackend) -> list[Result]:
            owned_rows = range(*bounds[backend.shard_index : backend.shard_index + 2])
            owned_chunks = [chunk for chunk in chunks if chunk.start in owned_rows]
            with register_fit():
                return list(backend._map_chunks(function, owned_chunks))

        try:
            payload = dump_payload(map_owned_chunks)
        except (TypeError, pickle.PicklingError):
            return super()._map_chunks(function, chunks)
        if not payload.sharded_arrays:
            return super()._map_chunks(function, chunks)
        return itertools.chain.from_iterable(self._run_on_shards(payload))

    def _sum_rows(self, vectors: Array, indptr: Array, members: Array, n_columns: int) -> Array:
        """Let each shard in turn add its rows to the sums. Each group's `members` are ascending."""
        if not isinstance(vectors, ShardedArray):
            return super()._sum_rows(vectors, indptr, members, n_columns)
        out = np.zeros((len(indptr) - 1, n_columns), np.float32)
        members, indptr = members[indptr[0] : indptr[-1]], indptr - indptr[0]
        for shard_index in range(len(self._group)):
            rows = vectors.layout.get_owned_rows(shard_index)
            positions = np.flatnonzero((members >= rows.start) & (members < rows.stop))
            offsets: np.ndarray = np.asarray(np.searchsorted(positions, indptr))
            groups = np.flatnonzero(np.diff(offsets))
            owned_indptr = np.append(offsets[groups], len(positions))
            inputs = self.to_device((vectors, owned_indptr, members[positions]))
            sums = out[groups]
            self._run_on_shards(dump_payload(partial(_add_rows, inputs, sums)), [shard_index])
            out[groups] = sums
        return out

    def close(self) -> None:
        """Release the replicas and the unreferenced arrays. The other arrays stay on the shards."""
        super().close()
        self._released_ids.extend(self._replica_ids.values())
        self._replica_ids.clear()

    def __exit__(self, *exception_info: object) -> None:
        self.close()
        if exception_info[0] is not None:
            self.stop()

    def release_arrays(self) -> None:
        """Free the shards' storage of the arrays that this process no longer references."""
        array_ids = [self._released_ids.pop() for _ in range(len(self._released_ids))]
        if array_ids:
            shard_indices = range(len(self._group))
            self._wait_for(
                [self._group.call_shard(i, "release_arrays", array_ids) for i in shard_indices]
            )

    def _allocate_array(self, shape: tuple[int, int], dtype: Any, n_rows: int) -> ShardedArray:
        """Return a zero-filled array whose first `n_rows` are divided equally among the shards."""
        bounds = partition_rows(n_rows, len(self._group))
        layout = Layout(next(self._array_ids), shape, np.dtype(dtype), bounds)
        array = ShardedArray(self._group, layout)
        weakref.finalize(array, self._released_ids.append, layout.array_id)
        return array

    def _run_on_shards(
        self, payload: Payload, shard_indices: Sequence[int] | None = None
    ) -> list[Any]:
        """Call the function in `payload` on all shards or on the given ones, and return results.

        Each shard works on its own copy of the writable arrays. Its changes are then copied back,
        so shards must change disjoint elements.
        """
        arrays, group = payload.arrays, self._group
        with self._call_lock:
            self.release_arrays()
            outputs = [array for array in arrays if array.flags.writeable]
            arguments = [
                self._make_argument(array, outputs, may_replicate=shard_indices is None)
                for array in arrays
            ]
            inputs = group, payload._replace(arrays=[]), arguments
            responses = self._wait_for(
                [
                    group.call_shard(index, "run_function", run_shard_task, index, *inputs)
                    for index in shard_indices or range(len(group))
                ]
            )
        for _, updates in responses:
            for array, update in zip(arrays, updates, strict=True):
                if update is not None:
                    update.apply_to(array)
        return [result for result, _ in responses]

    def _make_argument(
        self, array: np.ndarray, outputs: list[np.ndarray], may_replicate: bool
    ) -> ArrayArgument:
        """Describe `array`. The shards keep a large constant array until it is freed here."""
        is_constant = not any(np.may_share_memory(array, output) for output in outputs)
        if not (may_replicate and is_constant and array.nbytes >= MIN_REPLICA_BYTES):
            return ArrayArgument(array, None, array.flags.writeable)
        if id(array) in self._replica_ids:
            return ArrayArgument(None, self._replica_ids[id(array)], False)
        self._replica_ids[id(array)] = replica_id = next(self._array_ids)
        weakref.finalize(array, self._replica_ids.pop, id(array), None)
        weakref.finalize(array, self._released_ids.append, replica_id)
        return ArrayArgument(array, replica_id, False)

    def _wait_for(self, coroutines: list[Coroutine]) -> list[Any]:
        """Return the results of `coroutines`, unless `stop` is called first."""
        results = self._group.start_coroutines(coroutines)
        futures.wait([results, self._stop_signal], return_when=futures.FIRST_COMPLETED)  # type: ignore[arg-type]
        if not results.done():
            results.cancel()
        self._check_running()
        return results.result()

    def stop(self) -> None:
        """Make the running primitive and all later ones raise `ShardLostError`, from any thread."""
        with suppress(futures.InvalidStateError):
            self._stop_signal.set_result(None)

    @property
    def is_stopped(self) -> bool:
        """Whether `stop` has been called."""
        return self._stop_signal.done()

    def _check_running(self) -> None:
        if self.is_stopped:
            raise ShardLostError("The fit was cancelled, or one of its workers was lost.")


def _find_sharded_arrays(value: Any) -> list[ShardedArray]:
    """Return the sharded arrays in nested tuples."""
    if isinstance(value, tuple):
        return [array for item in value for array in _find_sharded_arrays(item)]
    return [value] if isinstance(value, ShardedArray) else []


def _download_array(array: Array) -> np.ndarray:
    """Return a read-only copy of a sharded `array`, or any other array itself."""
    return array[0 : len(array)] if isinstance(array, ShardedArray) else array


def _bind_kernel(
    backend: ShardBackend, kernel: Any, offset: int, bounds: tuple[int, ...], arguments: tuple
) -> Callable[..., None]:
    """Return `kernel` with its rows shifted by `offset`, and its last parameters bound.

    `bounds` are those of the rows that the launch processes.
    """
    names = list(inspect.signature(kernel.py_func).parameters)[-len(arguments) :]

    def resolve_array(name: str, array: Array) -> np.ndarray:
        if not isinstance(array, ShardedArray):
            return array
        is_row_local = array.is_writable or name == ROW_LOCAL_PARAMETERS.get(kernel)
        if is_row_local and array.bounds == bounds:
            return backend.get_storage(array)
        if array.is_writable:
            raise ValueError(
                f"Expected {bounds[-1]} rows in the output {name!r}, got {array.bounds[-1]}."
            )
        return backend.gather_array(array)

    local_arguments = [
        map_arrays(partial(resolve_array, name), argument)
        for name, argument in zip(names, arguments, strict=True)
    ]
    return lambda start, stop, *scratch: kernel(
        start + offset, stop + offset, *scratch, *local_arguments
    )


def _add_rows(inputs: tuple, sums: np.ndarray, backend: ShardBackend) -> None:
    """Add the shard's rows to `sums`. `inputs` are the vectors, the indptr and the members."""
    vectors, indptr, members = map_arrays(backend.get_storage, inputs)
    kernel = kernels.sum_table_rows if vectors.dtype == np.uint32 else kernels.sum_rows
    backend.launch_kernel(
        kernel, len(sums), LANES, vectors, indptr, members, sums, cost=2, indptr=indptr
    )
