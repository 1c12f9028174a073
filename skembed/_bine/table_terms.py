"""The table terms: square roots of the product of a row's profile with a table from `paths`."""

import math

import numpy as np

from skembed._backend.kernels import Workspace
from skembed._backend.primitives import Array, Backend, map_arrays
from skembed._backend.simd import LANES, get_lane_range, get_scratch_offset
from skembed._bine.history import take_csr_rows
from skembed._graph.csr import CsrArrays
from skembed._utils.jit import as_readonly, inline, kernel

SPARSE_ACCESS_COST = 6  # The time per table entry, relative to that per column of a dense loop.


def compute_pair_table_terms(
    profiles: CsrArrays, table: CsrArrays, pair_indptr: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Return the unweighted table term of pairs, of shape (n_pairs,), on the host.

    Row i of `profiles` is paired with `columns[pair_indptr[i]:pair_indptr[i + 1]]`.
    """
    pairs = pair_indptr.astype(np.int64, copy=False), columns.astype(np.int64, copy=False)
    sums, values = np.zeros(len(table.indptr), np.float32), np.empty(len(columns), np.float32)
    _fill_pair_terms(*map_arrays(as_readonly, (profiles, table, *pairs)), sums, values)
    return values


def compute_candidate_table_terms(
    backend: Backend, profiles: CsrArrays, table: CsrArrays, candidates: np.ndarray
) -> np.ndarray:
    """Return the unweighted table term of each row of `profiles` with its `candidates`.

    `table` is on the device. `candidates` and the result have shape (n_rows, n_candidates).
    """
    xp, n_columns = backend.xp, len(table.indptr) - 1
    terms = np.empty(candidates.shape, dtype=np.float32)

    def compute_chunk(chunk: slice) -> None:
        rows = np.arange(chunk.start, chunk.stop)
        values, weights = (
            xp.zeros((len(rows), n_columns), np.float32),
            np.ones(len(rows), np.float32),
        )
        add_table_term(backend, take_csr_rows(profiles, rows), table, weights, values)
        columns = backend.to_device(candidates[chunk])
        terms[chunk] = backend.to_host(values[xp.arange(len(rows))[:, None], columns])

    backend.run_row_chunks(compute_chunk, len(candidates), n_columns)
    return terms


def add_table_term(
    backend: Backend, profiles: CsrArrays, table: CsrArrays, weights: np.ndarray, scores: Array
) -> None:
    """Add the table term of each row of `profiles`, times `weights`, to the same row of `scores`.

    `scores` is a contiguous device array that has a column for each column of `table`, or more.
    The CPU uses only the calling thread, so that all rows can share one row of scratch space.
    """
    n_rows, n_columns = scores.shape
    sums = backend.xp.zeros((1 if backend is backend.host else n_rows, n_columns), np.float32)
    inputs = backend.to_device((profiles, table, weights))
    backend.launch_kernel(_add_table_term, n_rows, LANES, *inputs, sums, scores, cost=0)


@inline
def _accumulate_walks(
    profiles: CsrArrays, row: int, table: CsrArrays, sums: np.ndarray
) -> tuple[float, int]:
    """Add the product of a row of `profiles` with `table` to the 1-D array `sums`.

    Return the factor that turns the square root of a sum into the table term, and the number of
    table entries that were read.
    """
    total_weight, n_paths = 1e-30, 0
    for entry in range(profiles.indptr[row], profiles.indptr[row + 1]):
        column, weight = profiles.indices[entry], profiles.data[entry]
        total_weight += weight
        n_paths += table.indptr[column + 1] - table.indptr[column]
        for path in range(np.uint64(table.indptr[column]), np.uint64(table.indptr[column + 1])):
            sums[np.uint32(table.indices[path])] += weight * table.data[path]
    return 1 / math.sqrt(total_weight), n_paths


@kernel
def _fill_pair_terms(
    profiles: CsrArrays,
    table: CsrArrays,
    pair_indptr: np.ndarray,
    columns: np.ndarray,
    sums: np.ndarray,
    values: np.ndarray,
) -> None:
    """Write each pair's table term to `values`. `sums` is zeroed scratch space for one row."""
    for row in range(len(pair_indptr) - 1):
        scale, n_paths = _accumulate_walks(profiles, row, table, sums)
        for pair in range(pair_indptr[row], pair_indptr[row + 1]):
            values[pair] = scale * math.sqrt(sums[columns[pair]])
        if n_paths * SPARSE_ACCESS_COST > len(sums):
            for target in range(len(sums)):
                sums[target] = 0
            continue
        for column in profiles.indices[profiles.indptr[row] : profiles.indptr[row + 1]]:
            for target in table.indices[table.indptr[column] : table.indptr[column + 1]]:
                sums[np.uint32(target)] = 0


@kernel
def _add_table_term(
    start: int,
    stop: int,
    workspace: Workspace,
    profiles: CsrArrays,
    table: CsrArrays,
    weights: np.ndarray,
    sums: np.ndarray,
    scores: np.ndarray,
) -> None:
    """See `add_table_term`. `sums` is scratch space, which is zero before and after the call."""
    for offset in get_lane_range(stop - start):
        row = start + offset
        row_sums, row_scores = sums[get_scratch_offset(row)], scores[row]
        factor, n_paths = _accumulate_walks(profiles, row, table, row_sums)
        scale = np.float32(weights[row] * factor)
        # Both loops give the same result. The dense one is vectorized.
        if n_paths * SPARSE_ACCESS_COST > row_sums.shape[0]:
            for target in range(row_sums.shape[0]):
                row_scores[target] += scale * math.sqrt(row_sums[target])
                row_sums[target] = 0
            continue
        for entry in range(profiles.indptr[row], profiles.indptr[row + 1]):
            column = profiles.indices[entry]
            for path in range(np.uint64(table.indptr[column]), np.uint64(table.indptr[column + 1])):
                index = np.uint32(table.indices[path])
                row_scores[index] += scale * math.sqrt(row_sums[index])
                row_sums[index] = 0  # A target that is reached again must add nothing.
