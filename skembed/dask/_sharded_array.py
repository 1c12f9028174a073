"""The handle of a two-dimensional array whose rows are divided among the workers."""

import asyncio
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np

from skembed._backend import CpuBackend
from skembed._community.label_updates import N_BATCHES
from skembed.dask._shards import Layout, ShardGroup

MAX_MESSAGE_BYTES = 2**23
MAX_CONCURRENT_MESSAGES = 2


def partition_rows(n_rows: int, n_shards: int) -> tuple[int, ...]:
    """Return the boundaries of equal row ranges. They split no block of a `NodeBatch`."""
    starts = (n_rows * index // n_shards // N_BATCHES * N_BATCHES for index in range(n_shards))
    return *starts, n_rows


class ShardedArray:
    """An embedding table or a float32 array, of which each shard owns consecutive rows.

    It can be indexed by a slice or by an integer array, on any worker. Indexing returns a read-only
    copy for a slice, except that `table[:-1]` is a view. Assignment also accepts `[:, column]`.
    A pickled handle does not keep the rows alive.

    Parameters
    ----------
    group : ShardGroup
    layout : Layout
    n_rows : int, optional
        The length of a view. By default, that of `layout`.
    is_writable : bool
        Whether kernels may write to it.
    base : ShardedArray, optional
        The array of which this is a view.
    """

    ndim = 2

    def __init__(
        self,
        group: ShardGroup,
        layout: Layout,
        n_rows: int | None = None,
        is_writable: bool = True,
        base: "ShardedArray | None" = None,
    ) -> None:
        self.group, self.layout, self.is_writable, self.base = group, layout, is_writable, base
        self.shape = layout.shape[0] if n_rows is None else n_rows, layout.shape[1]
        self.dtype = layout.dtype

    def __reduce__(self) -> tuple:
        return ShardedArray, (self.group, self.layout, len(self), self.is_writable)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def bounds(self) -> tuple[int, ...]:
        """The boundaries of the shards' rows, without a table's padding row."""
        return self.layout.bounds

    @property
    def addresses(self) -> tuple[str, ...]:
        """The worker of each shard."""
        return self.group.addresses

    def make_view(self, n_rows: int, is_writable: bool) -> Self:
        """Return a handle of the first `n_rows` rows."""
        return type(self)(self.group, self.layout, n_rows, is_writable, self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.read_range(0, len(self)).astype(dtype or self.dtype, copy=False)

    def read_range(self, start: int, stop: int) -> np.ndarray:
        """Return a copy of the rows `range(start, stop)`, aligned to a cache line."""
        out = CpuBackend(1).zeros((max(stop - start, 0), self.shape[1]), self.dtype)
        rows_per_message = max(MAX_MESSAGE_BYTES // (self.shape[1] * self.dtype.itemsize), 1)
        semaphore = asyncio.Semaphore(MAX_CONCURRENT_MESSAGES)

        async def read_shard(shard_index: int, rows: slice) -> None:
            for first in range(rows.start, rows.stop, rows_per_message):
                last = min(first + rows_per_message, rows.stop)
                async with semaphore:
                    out[first - start : last - start] = await self.group.call_shard(
                        shard_index, "read_rows", self.layout, slice(first, last)
                    )

        self.group.run_coroutines([read_shard(*part) for part in self._split_range(start, stop)])
        return out

    def __getitem__(self, key: slice | np.ndarray) -> Any:
        if isinstance(key, slice):
            start, stop, step = key.indices(len(self))
            if key == slice(None, -1) and stop == self.bounds[-1]:
                return self.make_view(stop, self.is_writable)
            rows = self.read_range(start, stop) if step == 1 else self[np.arange(start, stop, step)]
            rows.flags.writeable = False  # A write would not reach the shards.
            return rows

        indices = self._check_indices(key)
        out = np.empty((*indices.shape, self.shape[1]), self.dtype)

        async def read_shard(shard_index: int, is_owned: np.ndarray) -> None:
            out[is_owned] = await self.group.call_shard(
                shard_index, "read_rows", self.layout, indices[is_owned]
            )

        self.group.run_coroutines([read_shard(*part) for part in self._split_indices(indices)])
        return out

    def __setitem__(self, key: Any, values: Any) -> None:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        row_shape = np.empty(self.shape[1])[columns].shape
        parts: list[tuple[int, Any, np.ndarray]]
        if isinstance(rows, slice) and rows.step is None:
            start, stop, _ = rows.indices(len(self))
            values = np.broadcast_to(values, (stop - start, *row_shape))
            parts = [
                (shard_index, owned, values[owned.start - start : owned.stop - start])
                for shard_index, owned in self._split_range(start, stop)
            ]
        else:
            indices = self._check_indices(rows)
            values = np.broadcast_to(values, (*indices.shape, *row_shape))
            parts = [
                (shard_index, indices[is_owned], values[is_owned])
                for shard_index, is_owned in self._split_indices(indices)
            ]
        self.group.run_coroutines(
            [
                self.group.call_shard(index, "write_rows", self.layout, (owned, columns), part)
                for index, owned, part in parts
            ]
        )

    def _check_indices(self, key: Any) -> np.ndarray:
        """Return the non-negative row indices of the integer array `key`."""
        indices = np.asarray(key)
        if isinstance(key, tuple) or indices.dtype.kind not in "iu":
            raise TypeError(f"A sharded array requires a slice or integer rows, got {key!r}.")
        if indices.size and not -len(self) <= indices.min() <= indices.max() < len(self):
            raise IndexError(
                f"Expected row indices in [{-len(self)}, {len(self)}), got "
                f"[{indices.min()}, {indices.max()}]."
            )
        return indices.astype(np.int64) % len(self)

    def _split_range(self, start: int, stop: int) -> Iterator[tuple[int, slice]]:
        """Yield each shard that owns rows in `range(start, stop)`, and those rows."""
        for shard_index, (first, last) in enumerate(pairwise((*self.bounds[:-1], len(self)))):
            if max(start, first) < min(stop, last):
                yield shard_index, slice(max(start, first), min(stop, last))

    def _split_indices(self, indices: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each shard that owns some of the rows `indices`, and the mask of those."""
        owners = np.searchsorted(self.bounds[:-1], indices, side="right") - 1
        for shard_index in np.unique(owners).tolist():
            yield shard_index, owners == shard_index
