"""The back-end interface: the array primitives that the algorithms run on a device.

An *embedding table* stores one bfloat16 vector per node, in a uint32 array of shape
(n_nodes + 1, n_words). Vectors are zero-padded to 2 * n_words dimensions, a multiple of 32. Word j
of a row holds dimension j in its high half and dimension n_words + j in its low half. The last row
is the *padding row*: it is always zero, and unused slots of a batch of samples point to it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import numpy as np

from skembed._backend import kernels
from skembed._backend.kernels import PANEL_WIDTH
from skembed._backend.simd import LANES
from skembed._graph.csr import CsrArrays

Array = Any  # An array on the back end's device: numpy.ndarray or cupy.ndarray.
Result = TypeVar("Result")

MIN_ROWS_PER_CHUNK = 32
ROWS_PER_SEGMENT = 1024
# The `cost` of kernels, in SGD samples. See `Backend.launch_kernel`.
COST_PER_EDGE = 0.5
MULTIPLY_ADDS_PER_SAMPLE = 1000
COMPARISONS_PER_SAMPLE = 10


def round_up_dimensions(n_dimensions: int) -> int:
    """Round `n_dimensions` up to the number of dimensions that a table row stores."""
    n_panels = (n_dimensions + PANEL_WIDTH - 1) // PANEL_WIDTH
    return n_panels * PANEL_WIDTH


def map_arrays(function: Callable[[Array], Array], value: Any) -> Any:
    """Apply `function` to an array, or to every array in nested tuples and named tuples.

    Scalars and zero-dimensional arrays are returned unchanged.
    """
    if isinstance(value, tuple):
        make_tuple = getattr(value, "_make", tuple)
        return make_tuple([map_arrays(function, item) for item in value])
    if getattr(value, "ndim", 0) > 0:
        return function(value)
    return value


class DeviceError(RuntimeError):
    """The requested device is not available."""


class Backend(ABC):
    """A compute device. Results do not depend on how it partitions rows among threads.

    Use it as a context manager, or call `close`.

    Attributes
    ----------
    xp : module
        The device's array namespace: numpy or cupy.
    compacts_in_place : bool
        Whether graph aggregation saves a copy of its result, at the cost of a serial pass.
    """

    xp: Any
    compacts_in_place = False

    @abstractmethod
    def to_device(self, value: Any) -> Any:
        """Transfer an array, or the arrays in nested tuples, to the device.

        The results are C-contiguous, may share memory with `value`, and must not be modified.
        """

    @abstractmethod
    def to_host(self, array: Array) -> np.ndarray:
        """Transfer a device array to the host. The result may share memory with `array`."""

    @abstractmethod
    def copy_to_host(self, array: Array, out: np.ndarray) -> None:
        """Copy a device array into `out`, a C-contiguous host array of the same shape."""

    @abstractmethod
    def zeros(self, shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
        """Allocate a zero-filled device array that is aligned to a cache line."""

    @abstractmethod
    def launch_kernel(
        self,
        kernel: Any,
        n_rows: int,
        n_words: int,
        *arguments: Any,
        cost: float,
        indptr: Array = None,
    ) -> None:
        """Call `kernel(start, stop, workspace, *arguments)` on a partition of `range(n_rows)`.

        Parameters
        ----------
        kernel : numba dispatcher
            A function that is decorated with `skembed._utils.jit.kernel`.
        n_rows : int
            The number of rows to process.
        n_words : int
            The width of `workspace.vector`, a multiple of `LANES`.
        *arguments
            Scalars, device arrays, and tuples of them.
        cost : float
            The estimated time per row, or per entry if `indptr` is given, in units of one SGD
            sample. It affects only load balancing.
        indptr : device array of shape (n_rows + 1,), optional
            Row i has `indptr[i + 1] - indptr[i]` entries.
        """

    @abstractmethod
    def launch_graph_kernel(
        self,
        kernel: Any,
        indptr: Array,
        n_entries: int,
        *arguments: Any,
        cost: float,
        n_labels: int = 0,
    ) -> None:
        """Call `kernel(start, stop, workspace, accumulator, *arguments)` on the rows of `indptr`.

        Unlike in `launch_kernel`, a row is processed by one scalar thread: the kernel must iterate
        over its rows with `get_lane_range`. `accumulator` is a `LabelAccumulator` with space for
        `n_entries >= indptr[-1]` entries and for the labels in [-1, n_labels). Both are 0 if the
        kernel does not use it. `cost` is per entry. On the CPU, a `cost` of 0 runs all rows in one
        call.
        """

    @property
    @abstractmethod
    def host(self) -> "Backend":
        """The CPU back end for work on small arrays. A CPU back end is its own host."""

    @abstractmethod
    def map_tasks(self, function: Callable[[int], Result], n_tasks: int) -> list[Result]:
        """Return `[function(i) for i in range(n_tasks)]`, evaluated on host threads."""

    @abstractmethod
    def close(self) -> None:
        """Release the back end's threads."""

    @abstractmethod
    def _get_chunk_size(self, n_elements: int) -> int:
        """Return the number of elements per chunk, for an array of `n_elements` elements."""

    @abstractmethod
    def _map_chunks(
        self, function: Callable[[slice], Result], chunks: list[slice]
    ) -> Iterator[Result]:
        """Yield `function(chunk)` for each of `chunks`, in order."""

    def check_device_memory(self, n_bytes: float) -> None:  # noqa: B027
        """Raise `MemoryError` if the device has dedicated memory and `n_bytes` do not fit in it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def run_concurrently(self, *functions: Callable[[], Any]) -> list[Any]:
        """Call independent `functions` on host threads, and return their results in order."""
        return self.map_tasks(lambda index: functions[index](), len(functions))

    def map_row_chunks(
        self, function: Callable[[slice], Result], n_rows: int, n_columns: int
    ) -> Iterator[Result]:
        """Yield `function(rows)` for consecutive row slices of an (n_rows, n_columns) array.

        The slices do not depend on the number of threads, so a reduction over the results is
        bitwise reproducible.
        """
        chunk_size = self._get_chunk_size(n_rows * n_columns)
        rows_per_chunk = max(chunk_size // n_columns, MIN_ROWS_PER_CHUNK)
        chunks = [
            slice(start, min(start + rows_per_chunk, n_rows))
            for start in range(0, n_rows, rows_per_chunk)
        ]
        return self._map_chunks(function, chunks)

    def run_row_chunks(
        self, function: Callable[[slice], None], n_rows: int, n_columns: int
    ) -> None:
        """Call `function` on the slices of `map_row_chunks`, for its side effects."""
        list(self.map_row_chunks(function, n_rows, n_columns))

    def allocate_table(self, n_rows: int, n_dimensions: int) -> Array:
        """Allocate an embedding table of `n_rows` zero vectors, followed by the padding row."""
        n_words = round_up_dimensions(n_dimensions) // 2
        return self.zeros((n_rows + 1, n_words), np.uint32)

    def allocate_rows(self, n_rows: int, n_columns: int) -> Array:
        """Allocate an uninitialized float32 host array, which a cluster shards like a table."""
        return np.empty((n_rows, n_columns), dtype=np.float32)

    def copy_table(self, table: Array, out: Array = None) -> Array:
        """Copy `table` into `out`, or into a new table if `out` is None, and return the copy."""
        if out is None:
            out = self.zeros(table.shape, table.dtype)
        self.run_row_chunks(lambda rows: self.xp.copyto(out[rows], table[rows]), *table.shape)
        return out

    def gather_rows(self, table: np.ndarray, row_indices: np.ndarray) -> Array:
        """Gather `row_indices` of a host table into a new device table.

        Index -1 selects the padding row, and therefore gives a zero vector.
        """
        out = self.zeros((len(row_indices) + 1, table.shape[1]), table.dtype)
        out[:-1] = self.to_device(table)[self.to_device(row_indices)]
        return out

    def unpack_rows(self, table_rows: Array, out: Array = None) -> Array:
        """Convert table rows of shape (n_rows, n_words) to float32 of shape (n_rows, 2 * n_words).

        The result includes the zero-padded dimensions. It is written to `out`, if that is given.
        """
        n_rows, n_words = table_rows.shape
        if out is None:
            out = self.xp.empty((n_rows, 2 * n_words), dtype=np.float32)
        table_rows = self.to_device(table_rows)
        self.launch_kernel(
            kernels.unpack_rows, n_rows, LANES, table_rows, out, cost=n_words / LANES
        )
        return out

    def pack_rows(self, vectors: Array, table_rows: Array) -> None:
        """Round `vectors` to bfloat16, and write them to `table_rows`, of shape (n_rows, n_words).

        `vectors` has shape (n_rows, n_dimensions), with n_dimensions <= 2 * n_words.
        """
        n_rows, n_words = table_rows.shape
        n_padding_columns = 2 * n_words - vectors.shape[1]
        if n_padding_columns:
            vectors = self.xp.pad(vectors, ((0, 0), (0, n_padding_columns)))
        vectors = self.to_device(vectors.astype(np.float32, copy=False))
        self.launch_kernel(kernels.pack_rows, n_rows, LANES, vectors, table_rows, cost=1)

    def propagate(
        self,
        graph: CsrArrays,
        damping: Array,
        source: Array,
        addend: Array,
        target: Array,
        source_scale: float,
        addend_scale: float,
        target_scale: float,
    ) -> None:
        """Multiply `source` by a row-normalized sparse matrix, and accumulate into `target`.

        With P the matrix `graph`, normalized so that each non-empty row sums to 1::

            target = (
                source_scale * damping[:, None] * (P @ source)
                + addend_scale * addend
                + target_scale * target
            )

        `graph` has shape (n_rows, n_columns), and `damping` has shape (n_rows,), or is None for
        ones. `source` is a table of n_columns vectors. `addend` and `target` are tables of n_rows
        vectors. `target` may be the same array as `addend`, but not as `source`.
        """
        if damping is None:
            damping = self.to_device(self.xp.ones(len(target) - 1, np.float32))
        scales = np.float32(source_scale), np.float32(addend_scale), np.float32(target_scale)
        self.launch_kernel(
            kernels.propagate_rows,
            len(target) - 1,
            target.shape[1],
            graph,
            damping,
            self.to_device(source),
            self.to_device(addend),
            target,
            scales,
            cost=COST_PER_EDGE,
            indptr=graph.indptr,
        )

    def fold_in(self, graph: CsrArrays, rows: slice, table: Array, norm: float) -> Array:
        """Compute the weighted mean of the neighbors' vectors, for each of `rows` of `graph`.

        `table` has one vector per column of `graph`. Each mean is rescaled to the L2 norm `norm`,
        unless `norm` is 0. Returns float32 of shape (rows.stop - rows.start, 2 * n_words), which
        is zero for rows without edges.
        """
        n_rows = rows.stop - rows.start
        n_words = table.shape[1]
        out = self.xp.empty((n_rows, 2 * n_words), dtype=np.float32)
        self.launch_kernel(
            kernels.fold_in_rows,
            n_rows,
            n_words,
            graph,
            rows.start,
            self.to_device(table),
            float(norm),
            out,
            cost=COST_PER_EDGE,
            indptr=graph.indptr[rows.start : rows.stop + 1],
        )
        return out

    def prepare_matmul(self, right: np.ndarray) -> Callable[[Array], Array]:
        """Return a function that computes `left @ right` in float32, on the device.

        `right` is a host array of shape (n_inner, n_columns). `left` is a device array with at
        least n_inner columns; further columns are ignored. Unlike BLAS, the product is
        batch-invariant: each of its rows is bitwise independent of the other rows of `left`.
        """
        n_inner, n_columns = right.shape
        n_padded_columns = round_up_dimensions(n_columns)
        n_panels = n_padded_columns // LANES

        # Pack `right` into contiguous column panels, as `kernels.multiply_rows` expects.
        transposed = np.zeros((n_padded_columns, n_inner), dtype=np.float32)
        transposed[:n_columns] = right.T
        transposed_panels = self.to_device(transposed).reshape(n_panels, LANES, n_inner)
        panels = self.zeros((n_panels, n_inner, LANES))
        panels[...] = transposed_panels.transpose(0, 2, 1)
        panels = self.to_device(panels.reshape(-1, LANES))
        cost = n_inner * n_columns / MULTIPLY_ADDS_PER_SAMPLE

        def multiply_matrices(left: Array) -> Array:
            n_rows = len(left)
            out = self.xp.empty((n_rows, n_padded_columns), dtype=np.float32)
            left = self.to_device(left[:, :n_inner].astype(np.float32, copy=False))
            self.launch_kernel(kernels.multiply_rows, n_rows, LANES, left, panels, out, cost=cost)
            return out[:, :n_columns]

        return multiply_matrices

    def group_by_label(self, labels: Array, n_labels: int) -> tuple[Array, Array]:
        """Return the CSR `indptr` and `indices` whose row k lists the rows with label k, in order.

        `labels` has shape (n_rows,) and values in [-1, n_labels).
        """
        xp = self.xp
        keys = labels + np.int64(1)
        indptr = xp.cumsum(xp.bincount(keys, minlength=n_labels + 1))
        # Sorting packed (label, row) keys is several times as fast as a stable argsort.
        keys <<= 32
        keys |= xp.arange(len(labels))
        keys.sort()
        return self.to_device((indptr, keys.astype(np.int32)))

    def reduce_moments(self, vectors: Array, labels: Array, n_labels: int) -> tuple[Array, Array]:
        """Return the sums of `vectors` and of their squares, over the rows of each label.

        `vectors` is float32 of shape (n_rows, n_dimensions), or table rows of shape (n_rows,
        n_dimensions // 2). Both results are float32 of shape (n_labels, n_dimensions). Rows labeled
        -1 are skipped. The order of the additions is fixed.
        """
        xp, n_dimensions = self.xp, vectors.shape[1] * (2 if vectors.dtype == np.uint32 else 1)
        indptr, members = self.group_by_label(labels, n_labels)
        # Large groups are summed in segments, which balances the load and limits rounding errors.
        cuts = xp.arange(int(indptr[0]), len(members), ROWS_PER_SEGMENT)
        segment_indptr = xp.sort(xp.concatenate([indptr, cuts]))
        segment_sums = self._sum_rows(vectors, segment_indptr, members, 2 * n_dimensions)
        segments = xp.arange(len(segment_sums), dtype=np.int32)
        first_segments = xp.searchsorted(segment_indptr, indptr)
        sums = self._sum_rows(segment_sums, first_segments, segments, 2 * n_dimensions)
        return sums[:, :n_dimensions], sums[:, n_dimensions:]

    def _sum_rows(self, vectors: Array, indptr: Array, members: Array, n_columns: int) -> Array:
        """Return the (len(indptr) - 1, n_columns) output of `kernels.sum_rows`."""
        out = self.xp.zeros((len(indptr) - 1, n_columns), dtype=np.float32)
        inputs = self.to_device((vectors, indptr, members))
        kernel = kernels.sum_table_rows if vectors.dtype == np.uint32 else kernels.sum_rows
        self.launch_kernel(kernel, len(out), LANES, *inputs, out, cost=2, indptr=indptr)
        return out

    def select_top_k(self, scores: Array, k: int) -> tuple[Array, Array]:
        """Select the `k` highest scores of each row, in descending order.

        `scores` is float32 of shape (n_rows, n_columns). It must own its memory, or be a view of
        the leading columns of such an array, as the products of `prepare_matmul` are.

        Returns the column indices and the scores, both of shape (n_rows, k). Ties go to the lower
        index. A row with fewer than `k` scores above -inf is padded with index -1 and score -inf.
        """
        n_rows, n_columns = scores.shape
        top_indices = self.xp.full((n_rows, k), -1, dtype=np.int64)
        top_scores = self.xp.full((n_rows, k), -np.inf, dtype=np.float32)
        # The base of a view includes the padding columns, so it is contiguous without a copy.
        padded_scores = scores if scores.base is None else scores.base
        self.launch_kernel(
            kernels.select_top_k,
            n_rows,
            LANES,
            self.to_device(padded_scores),
            n_columns,
            top_indices,
            top_scores,
            cost=n_columns / COMPARISONS_PER_SAMPLE,
        )
        return top_indices, top_scores
